"""Why a gate did not hold, and what to do next. Light: pytest's workers import it."""

import shlex
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from pytest_llmxai.evidence.verdicts import GateFigures, Verdict
from pytest_llmxai.report.wording import provenance
from pytest_llmxai.study.text import one_line

FIX_ERRORS = "Fix the cause of the errors, and run again. Stored replies are not asked for again."


class NextStep(NamedTuple):
    """What to do about a gate, and the command to run afterwards."""

    advice: str
    command: str


def gate_failure(verdict: Verdict, study_file: str, overrides: Sequence[str] = ()) -> str:
    """The message of a gate's test, a line for each part. It names no applicant."""
    is_from_store = verdict.reused or verdict.replaced
    lines = [f"{verdict.message} {provenance(verdict)}" if is_from_store else verdict.message]
    lines += explanation(verdict, next_step(verdict, study_file, overrides))
    return "\n".join(one_line(line, 2000) for line in lines)


def explanation(gate: GateFigures, step: NextStep | None) -> list[str]:
    """A gate's likeliest causes, its worst cases and the next step, each in a sentence."""
    lines = [
        f"{'Also' if place else 'Likeliest cause'}: {cause.text.removesuffix('.')}."
        + (f" An example is #{cause.example[2]}." if cause.example else "")
        for place, cause in enumerate(gate.causes)
    ]
    if step and gate.worst_numbers:
        asked = (f' (question "{one_line(kind, 60)}")' for kind in gate.worst_questions)
        worst = zip_longest(gate.worst_numbers, asked, fillvalue="")
        lines.append(f"Worst cases: {', '.join(f'#{number}{kind}' for number, kind in worst)}.")
    return [*lines, step.advice, f"Next: {step.command}"] if step else lines


def next_step(
    gate: Verdict, study_file: str, overrides: Sequence[str] = (), is_audit: bool = False
) -> NextStep | None:
    """None for a gate that held."""
    if gate.held:
        return None
    settings = list(overrides)
    remedy = gate.causes[0].remedy if gate.causes else ""
    is_short = gate.value is not None and gate.value < gate.threshold
    if gate.verdict == "incomplete":
        advice = FIX_ERRORS
    elif gate.verdict == "pass":
        advice = f"The study expects this gate to fail. Remove expect from gates[{gate.index}]."
    elif remedy and gate.expect == "pass" and (is_short or not gate.needed):
        advice = remedy
    elif gate.verdict == "inconclusive" and gate.unread and not gate.needed:
        advice = "Cover the text for review with aliases, patterns or boilerplate, or set a judge."
    elif gate.verdict == "inconclusive" and gate.needed and not is_audit:
        advice = "Test more instances, if the data or the log has them. Stored replies are reused."
        settings = [each for each in settings if not each.startswith("sample.size")]
        settings.append(f"sample.size={gate.needed}")
    else:
        advice = "Read the worst cases in report.html, and fix the cause."
    if is_audit:
        return NextStep(advice, shlex.join(["llmxai", "audit", study_file]))
    flags = (word for each in settings for word in ("--llmxai-set", each))
    return NextStep(advice, shlex.join(["pytest", study_file, *flags]))
