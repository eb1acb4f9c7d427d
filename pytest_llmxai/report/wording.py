"""What every output says alike: figures, names, why a gate did not hold, and what to do."""

import shlex
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import zip_longest
from typing import NamedTuple

from pytest_llmxai.evidence.cases import OfCell
from pytest_llmxai.evidence.verdicts import GateFigures, GateSpec, Verdict
from pytest_llmxai.report.records import RunState
from pytest_llmxai.study.prepared import Value
from pytest_llmxai.study.text import count, one_line

STATES: dict[RunState, str] = {
    "passed": "Passed",
    "known_failures": "Passed, with known failures",
    "nothing_passed": "Nothing passed",
    "undecided": "Nothing decided",
    "partial": "Partial evidence",
    "failed": "Not passed",
    "incomplete": "Not passed",
}
STRATA = {
    "true_positive": "Declined, defaulted",
    "false_positive": "Declined, repaid",
    "true_negative": "Approved, repaid",
    "false_negative": "Approved, defaulted",
    "declined": "Declined",
    "approved": "Approved",
    "no_outcome": "Outcome not known",
    "random": "Drawn at random",
}
# Why a line of a log could not be checked, by its field of `Lines`.
UNCHECKED = {
    "unknown_applicant": "of an unknown applicant",
    "unreadable": "unreadable",
    "declined_but_approved": "declining someone whom the model approves",
    "no_adverse_factor": "to someone with no adverse factor",
}

NO_FIGURE = "-"
FIX_ERRORS = "Fix the cause of the errors, and run again. Stored replies are not asked for again."


def figure(value: Value) -> str:
    """A value as every output shows it: a score to three places, and a dash for null."""
    if value is None:
        return NO_FIGURE
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:z.3f}"
    return f"{value:,}" if isinstance(value, int) else value


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:.2g}" if 0.0001 <= amount < 0.01 else f"${amount:,.2f}"


def cell_name(cell: OfCell, with_study: bool = True) -> str:
    return " / ".join(cell.cell_key[0 if with_study else 1 :])


def gate_place(gate: GateSpec, with_study: bool = True) -> str:
    """What tells the verdicts of one gate apart: the cell, and the group."""
    return ", ".join(filter(None, (cell_name(gate, with_study), gate.group)))


def listed(names: Sequence[str]) -> str:
    quoted = [f'"{name}"' for name in dict.fromkeys(names)]
    return " and ".join(filter(None, (", ".join(quoted[:-1]), *quoted[-1:])))


def provenance(verdict: Verdict, now: str | None = None) -> str:
    """How many of a gate's replies were reused, how old they are, and how often replaced."""
    if not verdict.replies:
        return "It rests on no reply."
    parts = [f"{verdict.reused:,} of {count(verdict.replies, 'reply', 'replies')} reused"]
    if verdict.oldest_reply:
        parts.append(f"the oldest {age(verdict.oldest_reply, now)}")
    replaced = count(verdict.replaced, "earlier reply", "earlier replies")
    parts.append(f"{replaced} replaced by asking again" if verdict.replaced else "none replaced")
    return f"{'; '.join(parts)}."


def age(asked_at: str, now: str | None) -> str:
    asked = _moment(asked_at)
    days = ((_moment(now) if now else datetime.now(UTC)) - asked).days
    return f"{count(days, 'day') if days > 0 else 'under a day'} old ({asked:%Y-%m-%d})"


def _moment(text: str) -> datetime:
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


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
