"""The commands that take report folders: `llmxai verify`, `merge` and `compare`."""

import math
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from pytest_llmxai.engine import run_history
from pytest_llmxai.engine.project import default_store
from pytest_llmxai.engine.selection import now
from pytest_llmxai.evidence.runs import RunEvidence
from pytest_llmxai.evidence.verdicts import Verdict
from pytest_llmxai.report import files, terminal
from pytest_llmxai.report.compare import CellPair, Question, compare
from pytest_llmxai.report.merge import merge
from pytest_llmxai.report.verify import check, verified
from pytest_llmxai.report.wording import cell_name, explanation, figure
from pytest_llmxai.store.database import Store
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.text import count

_MOST_SHOWN = 8
_COLUMNS = ("metric", "n", "old", "new", "difference", "at least", "at most", "finding")


def run_verify(args: Namespace) -> int:
    problems, hash_only, conclusion = check(args.folder)
    if problems or conclusion is None:
        lines = terminal.paragraph(f"{args.folder} does NOT verify.")
        lines += terminal.bullets(_some_of_each_file(problems))
        print("\n".join(lines))
        return 1
    lines = [
        *terminal.notices(conclusion.notices),
        *terminal.paragraph(f"{args.folder} verifies: {conclusion.how}, and every hash matches."),
        *terminal.paragraph(f"What it says: {conclusion.says}"),
        "Checked by hash only:",
        *terminal.bullets(hash_only),
        f"SHA-256 of {files.MANIFEST}: {files.sha256(args.folder / files.MANIFEST)}",
    ]
    print("\n".join(lines))
    return 0


def _some_of_each_file(problems: list[str]) -> list[str]:
    """One changed score moves many figures, which must not crowd out the other findings."""
    by_file: dict[str, list[str]] = {}
    for problem in problems:
        by_file.setdefault(problem.split()[0].rstrip(":"), []).append(problem)
    shown = [problem for same in by_file.values() for problem in same[:_MOST_SHOWN]]
    more = len(problems) - len(shown)
    return [*shown, f"And {more:,} more."] if more else shown


def run_merge(args: Namespace) -> int:
    def keep(evidence: RunEvidence) -> None:
        with closing(Store(args.store or default_store())) as store:
            run_history.record(store, evidence, Path.cwd())

    summary = merge(args.folders, args.out, now(), keep)
    print("\n".join([*terminal.lines(summary), *terminal.paragraph(f"Report: {args.out}")]))
    return int(summary.failed)


def run_compare(args: Namespace) -> int:
    gated, margin = args.margin is not None, args.margin or 0.0
    if not (args.confidence == 0 or 0.5 <= args.confidence < 1):
        raise StudyError(
            f"--confidence is {args.confidence:g}. Use a share from 0.5 to under 1, such as 0.95, "
            "or 0 to compare plain means."
        )
    if not (math.isfinite(margin) and abs(margin) < 1):
        raise StudyError(f"--margin is {margin:g}. Use a share under 1, such as 0.05.")
    renamed = _old_names("--llm", args.llm), _old_names("--prompt", args.prompt)
    (old, was), (new, now) = verified(args.old), verified(args.new)
    found = compare(old, new, Question(args.metric, *renamed, margin, args.confidence))

    lines = [
        *terminal.notices(was.notices, f"{args.old}: "),
        *terminal.notices(now.notices, f"{args.new}: "),
        *terminal.paragraph(
            f"{args.new} minus {args.old}. Each bound holds at "
            f"{args.confidence * 100:g}% confidence. An invalid reply scores the worst value."
        ),
    ]
    if old.manifest.scoring != new.manifest.scoring:
        rules = (
            f"The runs were scored by different rules: scoring version {old.manifest.scoring} in "
            f"{args.old}, and {new.manifest.scoring} in {args.new}. So a difference in their "
            "scores is no change in the LLM. To compare replies that differ, run both studies "
            "with one release, which reuses the stored replies."
        )
        lines[:0] = terminal.notices([rules])
    for pair in found.pairs:
        lines += ["", *_pair_lines(pair, gated)]
    for folder, cells in ((args.old, found.only_old), (args.new, found.only_new)):
        if cells:
            names = "; ".join(map(cell_name, cells))
            lines += ["", *terminal.paragraph(f"Not compared, as only in {folder}: {names}.")]
    if gated and not now.is_green:
        lines += ["", *terminal.paragraph(f"{args.new} is not green: {now.says}")]
    held = found.held and now.is_green
    if gated and (held or not found.held):
        lines += ["", f"{'Every' if held else 'Not every'} cell is shown to be within {margin:g}."]
    print("\n".join(lines))
    return int(gated and not held)


def _old_names(flag: str, renames: list[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for rename in renames:
        old, _, new = rename.partition("=")
        if not (old and new) or names.setdefault(new, old) != old:
            raise StudyError(f'{flag} is "{rename}". Use OLD=NEW, with each new name once.')
    return names


def _pair_lines(pair: CellPair, gated: bool) -> list[str]:
    title = cell_name(pair.new)
    if pair.old.cell_key != pair.new.cell_key:
        title += f", against {cell_name(pair.old)}"
    findings = [(each, each.verdict if gated else _change(each)) for each in pair.verdicts]
    if pair.other_replies:
        findings = [
            (replace(each, value=None, bound=None, upper_bound=None), "not comparable")
            for each in pair.verdicts
        ]
    rows = [
        [
            v.metric,
            *map(figure, (v.n, v.baseline_mean, v.candidate_mean, v.value, v.bound, v.upper_bound)),
            finding,
        ]
        for v, finding in findings
    ]
    red = ("worse", "fail", "inconclusive", "incomplete")
    reasons = [text for verdict, finding in findings if finding in red for text in _why(verdict)]
    return [
        *terminal.paragraph(title),
        *(terminal.table(_COLUMNS, rows) if rows else ()),
        *terminal.bullets([*_notes(pair), *reasons]),
    ]


def _change(verdict: Verdict) -> str:
    if verdict.bound is None or verdict.upper_bound is None:
        return verdict.verdict
    return (
        "better" if verdict.bound > 0 else "worse" if verdict.upper_bound < 0 else "no change shown"
    )


def _why(verdict: Verdict) -> Iterator[str]:
    yield verdict.message
    yield from explanation(verdict, None)
    if verdict.worst_numbers:
        yield f"Worst cases in the new report: #{', #'.join(map(str, verdict.worst_numbers))}."


def _notes(pair: CellPair) -> Iterator[str]:
    if pair.other_replies:
        instances = count(pair.other_replies, "instance")
        yield f"The replies or references differ, or are redacted, for {instances}."
    elif pair.other_replies == 0:
        yield "Every reply is the same, so both columns have the new report's scores."
    if not pair.has_fidelity:
        why = "No metric but validity was asked for that both cells have"
        if pair.old.top != pair.new.top:
            why += f": top was {pair.old.top} and is {pair.new.top}"
        yield f"Its fidelity was not compared. {why}. Name one with --metric."
    if pair.other_references:
        yield (
            f"The references differ for {count(pair.other_references, 'instance')}, as after "
            "a model is retrained. Each run is scored against its own reference."
        )
    if pair.other_applicants:
        yield (
            f"The old sample lacks {count(pair.other_applicants, 'applicant')} of the new one. "
            "Each is paired with an applicant that only the old one has."
        )
    for side, left_over in (("old", pair.left_over), ("new", pair.left_over_old)):
        if left_over:
            yield f"Not compared, as the {side} cell has too few: {count(left_over, 'instance')}."
