"""The figures of each cell: its scores, and what its replies cost."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import asdict

from pytest_llmxai.evidence import fields_of, known_sum, pick
from pytest_llmxai.evidence.cases import Case, Cell, CellKey
from pytest_llmxai.evidence.replies import Call
from pytest_llmxai.evidence.runs import CaseCounts, RunEvidence, Scores, Totals
from pytest_llmxai.evidence.verdicts import GateSpec
from pytest_llmxai.modes import task_for
from pytest_llmxai.report.records import (
    Calls,
    CellSummary,
    FeatureCount,
    MetricSummary,
    StratumSummary,
    Usage,
)
from pytest_llmxai.report.spread import Intervals, describe, describe_counts, mean, quantile
from pytest_llmxai.report.totals import HEADLINE_K, counts_of, instances_of, scores_of


def summarise_cells(
    evidence: RunEvidence, cases: Mapping[CellKey, Sequence[Case]]
) -> list[CellSummary]:
    """One entry for each cell. A cell's cases come in the order of their positions."""
    audited = {totals.cell_key: totals for totals in evidence.totals}
    out, intervals = [], Intervals()
    for cell in evidence.cells:
        gates = [gate for gate in evidence.gates if gate.cell_key == cell.cell_key]
        if totals := audited.get(cell.cell_key):
            summary = _counted(cell, totals, gates)
            _add_scores(summary, totals.scores.items(), None)
        else:
            own = cases.get(cell.cell_key, ())
            summary = _counted(cell, counts_of(cell, own), gates)
            _add_scores(summary, scores_of(cell, own), intervals)
            _add_prompts_and_repeats(summary, cell, own)
            if not evidence.run.filtered:
                present = len({(case.position, case.repeat) for case in own})
                due = sum(map(evidence.run.covers, range(cell.size))) * cell.repeats
                summary.absent = max(0, due - present)
        out.append(summary)
    intervals.finish()
    return out


def main_metric(cell: Cell) -> str:
    """The one to show where there is room for one."""
    if cell.reads_prose and cell.task.is_adverse and "faithful" in cell.metrics:
        return "faithful"
    overlap = f"overlap@{min(HEADLINE_K, cell.top)}"
    others = (name for name in cell.metrics if name != "validity")
    return overlap if overlap in cell.metrics else next(others, "validity")


def _counted(cell: Cell, totals: Totals, gates: list[GateSpec]) -> CellSummary:
    k, is_adverse = min(HEADLINE_K, cell.top), cell.task.is_adverse
    is_list = not cell.task.is_answer  # an answer owes no list of reasons
    counts = fields_of(CaseCounts, totals)
    for name in ("violations", "unread_fields", "other_reasons"):
        counts[name] = dict(sorted(counts[name].items()))
    counts["findings"] = dict(sorted(totals.findings.items(), key=lambda it: (-it[1], it[0])))
    counts["ties"] = totals.ties if is_list and cell.has_sizes else {}
    return CellSummary(
        **counts,
        **pick(cell, "source mode table shots top full gated lines extra"),
        absent=0,
        not_needed=totals.cases - totals.valid - totals.invalid - totals.errors - totals.left_out,
        ok=totals.valid + totals.invalid - totals.with_findings - totals.review,
        wrong=totals.with_findings,
        k=k,
        main_metric=main_metric(cell),
        metrics={},
        strata={name: StratumSummary(n, {}) for name, n in sorted(totals.strata.items())},
        overlap_counts=[totals.shared.get(number, 0) for number in range(k + 1)],
        features=_features(cell, totals) if is_list else [],
        agreement=None,
        favourable=totals.favourable if is_adverse and cell.has_sizes else None,
        principal_missed=totals.principal_missed if is_adverse and is_list else None,
        prompt_characters=describe(()),
        fidelity_gated=any(gate.metric != "validity" for gate in gates),
        validity_gated=any(gate.decides_validity for gate in gates),
    )


def _add_scores(
    summary: CellSummary, scored: Iterable[tuple[str, Scores]], intervals: Intervals | None
) -> None:
    for name, scores in scored:
        valid = describe_counts(scores.valid)
        same = scores.everything == scores.valid
        summary.metrics[name] = metric = MetricSummary(
            **asdict(valid if same else describe_counts(scores.everything)),
            valid_only=valid.mean,
            valid=valid,
            defined=scores.defined,
            imperfect=scores.imperfect,
            chance=None if task_for(summary.mode).is_answer else scores.chance.mean,
            constant=scores.constant.mean,
        )
        for stratum, figures in summary.strata.items():
            figures.means[name] = scores.strata[stratum].mean
        if intervals:
            intervals.add(metric, scores.everything.counts)
            intervals.add(valid, scores.valid.counts)


def _add_prompts_and_repeats(summary: CellSummary, cell: Cell, cases: Sequence[Case]) -> None:
    """What an audit's log does not have: prompts, and repeats."""
    instances = instances_of(cell, [case for case in cases if case.answered])
    lengths = (repeats[0].prompt_characters for repeats in instances)
    summary.prompt_characters = describe(float(length) for length in lengths if length)
    whole = [repeats for repeats in instances if len(repeats) == cell.repeats > 1]
    whole = [] if cell.task.is_answer else whole  # answers to different questions should differ
    summary.agreement = mean(list(map(_agree, whole)))


def _agree(repeats: Sequence[Case]) -> bool:
    """Repeats agree when all are valid and give the same names, order and directions."""
    first = ("valid", repeats[0].ranking, repeats[0].directions)
    return all((case.status, case.ranking, case.directions) == first for case in repeats)


def _features(cell: Cell, totals: Totals) -> list[FeatureCount]:
    seen = {*totals.stated, *totals.in_reference}
    names = [name for name in cell.names if name in seen]
    counts = []
    # A policy rule's reason is in a reference without being one of the cell's names.
    for name in (*names, *sorted(totals.in_reference.keys() - names)):
        stated, due = totals.stated.get(name, 0), totals.in_reference.get(name, 0)
        right = totals.stated_rightly.get(name, 0)
        counts.append(FeatureCount(name, stated, due, stated - right, due - right))
    return sorted(counts, key=lambda feature: -feature.overstated - feature.missed)


def summarise_calls(evidence: RunEvidence) -> Calls:
    reused = sum(call.reused for call in _distinct(call for _, _, call in every_call(evidence)))
    return Calls(made=evidence.run.calls_made, reused=reused, cost=evidence.run.cost)


def every_call(evidence: RunEvidence) -> Iterable[tuple[str, str, Call]]:
    """(study, LLM, call) for each reply and each reading, those of a judge's check too."""
    judges = {cell.cell_key: cell.judge or "" for cell in evidence.cells}
    for case in evidence.cases:
        if case.call:
            yield case.study, case.llm, case.call
        if case.reading and case.reading.call:
            yield case.study, judges[case.cell_key], case.reading.call
    for check in evidence.judges:
        for trial in check.trials:
            if trial.reading and trial.reading.call:
                yield check.study, check.judge, trial.reading.call


def summarise_usage(cell: Cell, cases: Sequence[Case]) -> Usage:
    calls = _distinct(case.call for case in cases)
    readings = _distinct(case.reading.call for case in cases if case.reading)
    latencies = sorted(call.latency for call in calls if call.latency is not None)
    cost = known_sum([call.cost for call in calls])
    return Usage(
        *cell.cell_key,
        replies=len(calls),
        reused=sum(call.reused for call in calls),
        input_tokens=known_sum([call.input_tokens for call in calls]),
        output_tokens=known_sum([call.output_tokens for call in calls]),
        cost=cost,
        cost_per_reply=None if cost is None else cost / len(calls),
        judge_cost=known_sum([call.cost for call in readings]),
        latency_median=quantile(latencies, 0.5) if latencies else None,
        latency_p95=quantile(latencies, 0.95) if latencies else None,
        prompt_tokens=describe(float(call.input_tokens) for call in calls if call.input_tokens),
        answered_by=sorted({call.answered_by for call in calls if call.answered_by}),
    )


def _distinct(calls: Iterable[Call | None]) -> list[Call]:
    """Cases that sent the same request shared one call."""
    return list({call.request: call for call in calls if call}.values())
