"""Whether a report's verdicts follow from its filed scores, for an audit and an older report.

No reply is read or scored here. The records below are the part of the files that every format
has, so they stay as they are when today's records change.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from pytest_llmxai.evidence.cases import CellKey, InCell
from pytest_llmxai.evidence.verdicts import GateSpec
from pytest_llmxai.gates.betting import ROUNDING, is_bet_on
from pytest_llmxai.gates.deciding import decide_all, observations
from pytest_llmxai.gates.gate_wording import AWAITS_MERGE
from pytest_llmxai.gates.tally import CasesByCell, CellsByKey, Measure, by_cell
from pytest_llmxai.metrics import baselines
from pytest_llmxai.report import files, read
from pytest_llmxai.report.read import Report, differences
from pytest_llmxai.report.wording import cell_name


class FiledGate(Struct):
    """A gate in summary.json."""

    verdict: str
    held: bool
    threshold: float
    n: int
    value: float | None
    bound: float | None
    upper_bound: float | None
    candidate_mean: float | None
    baseline_mean: float | None
    stopped_at: int | None


class FiledSummary(Struct):
    """What summary.json concludes."""

    complete: bool
    held: bool
    headline: str
    notices: list[str]
    gates: list[FiledGate]
    failed: bool | None = None  # format 1 has only `held`

    @property
    def is_red(self) -> bool:
        return not self.held if self.failed is None else self.failed


class _Sum(Struct):
    total: float
    n: int


class _Scores(Struct):
    everything: _Sum


class _Totals(InCell):
    instances: int
    findings: dict[str, int]
    with_unread: int
    scores: dict[str, _Scores]


class _Finding(Struct):
    kind: str


class _Flagged(InCell):
    findings: list[_Finding]
    unread_places: list[int]


def summary_of(report: Report) -> FiledSummary:
    return read.record(report.folder, files.SUMMARY, FiledSummary)


def mismatches(report: Report, filed: FiledSummary) -> Iterator[str]:
    """Where the summary says other than the filed scores give."""
    evidence = report.evidence
    cells = {cell.cell_key: cell for cell in evidence.cells}
    figures = _of_audit(report, cells) if report.is_audit else _of_run(report, filed, cells)
    gates = zip(evidence.gates, filed.gates, figures, strict=True)
    for number, (gate, was, again) in enumerate(gates):
        place = f"{files.SUMMARY}: gates[{number}]"
        if was.verdict == "incomplete":  # it claims nothing, and may rest on a judge's check
            again = {}
        again |= {"threshold": gate.target, "held": was.verdict == gate.expect}
        for found in differences(asdict(was), asdict(was) | again):
            stated, computed = found.values()
            yield f"{place}.{found.path} is {stated}, but the filed scores give {computed}."
        if was.verdict == "pass" and not _meets(gate, was, cells, report.is_audit):
            yield f'{place}.verdict is "pass", but its figures do not meet its threshold.'
    if _is_red(report, filed) and (filed.held or not filed.is_red):
        yield f"{files.SUMMARY}: it says that nothing failed, but a gate or a case did."
    if report.is_audit:
        yield from _miscounted(report)


def hash_only(report: Report) -> Iterator[str]:
    yield (
        "Each reply's reading, findings and scores, the judges' checks, and all else in the "
        "files. To score the replies by today's rules, run the study again."
    )
    if report.is_audit:
        yield "The means of gates on part of a log, or against a baseline."
    elif report.manifest.format == 1:
        yield "The bounds, which an earlier rule gave. Each mean was computed again."
    elif any(gate.baseline in baselines.KINDS for gate in report.evidence.gates):
        yield "The constant and chance baselines, and the bounds of the gates on them."


def _of_run(report: Report, filed: FiledSummary, cells: CellsByKey) -> Iterator[dict[str, Any]]:
    evidence = report.evidence
    cases = by_cell(evidence.cases)
    for gate, was, verdict in zip(evidence.gates, filed.gates, decide_all(evidence), strict=True):
        # The scores of a baseline that is no LLM are not filed, but an early stop rests on them.
        is_unfiled = gate.baseline in baselines.KINDS and was.stopped_at is None
        if report.manifest.format == 1 or is_unfiled:
            yield _means(gate, was, cells, cases)
        else:
            yield {name: getattr(verdict, name) for name in FiledGate.__struct_fields__}


def _means(gate: GateSpec, was: FiledGate, cells: CellsByKey, cases: CasesByCell) -> dict[str, Any]:
    seen = observations(replace(gate, stop_early=False), cells, cases)
    seen = [each for each in seen if was.stopped_at is None or each.position < was.stopped_at]
    if not seen:
        return {"verdict": "incomplete"}
    mean, baseline = fmean(each.score for each in seen), was.baseline_mean or 0.0
    if gate.baseline not in baselines.KINDS:
        baseline = fmean(each.baseline or 0.0 for each in seen)
    return {"n": len(seen), "candidate_mean": mean, "value": mean - baseline}


def _of_audit(report: Report, cells: CellsByKey) -> Iterator[dict[str, Any]]:
    totals = {each.cell_key: each for each in _totals(report)}
    for gate in report.evidence.gates:
        own = totals[gate.cell_key]
        if gate.is_paired or gate.stratum or gate.segment or gate.group or not own.instances:
            yield {}
        else:
            scored, worst = own.scores[gate.metric].everything, Measure(gate, cells).range.low
            yield {"value": (scored.total + worst * (own.instances - scored.n)) / own.instances}


def _meets(gate: GateSpec, was: FiledGate, cells: CellsByKey, is_audit: bool) -> bool:
    if was.value is None or was.bound is None or was.bound > was.value + ROUNDING:
        return False
    threshold = Measure(gate, cells).scale.to_unit(gate.target)
    needs_bound = not is_audit and is_bet_on(threshold, gate.confidence)
    return (was.bound if needs_bound else was.value) >= gate.target - ROUNDING


def _is_red(report: Report, filed: FiledSummary) -> bool:
    gates = zip(report.evidence.gates, filed.gates, strict=True)
    has_missed = any(not was.held and gate.withheld != AWAITS_MERGE for gate, was in gates)
    return has_missed or any(case.status == "error" for case in report.evidence.cases)


def _miscounted(report: Report) -> Iterator[str]:
    """An audit keeps every case with a finding or unread text, so its totals must count those."""
    kept: dict[CellKey, Counter[str]] = defaultdict(Counter)
    for case in read.lines(report.folder, _Flagged):
        kept[case.cell_key].update({finding.kind for finding in case.findings})
        kept[case.cell_key]["unread text"] += bool(case.unread_places)
    for totals in _totals(report):
        found = kept[totals.cell_key]
        counted = Counter({**totals.findings, "unread text": totals.with_unread})
        for kind in sorted((counted - found) | (found - counted)):
            yield (
                f"{files.CASES} has {found[kind]:,} cases of {cell_name(totals)} with {kind}, "
                f"but {files.TOTALS} counts {counted[kind]:,}."
            )


def _totals(report: Report) -> list[_Totals]:
    return read.record(report.folder, files.TOTALS, list[_Totals])
