"""From evidence to a Summary: the one computation behind every output. It decides no gate."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from pytest_llmxai.evidence import fields_of, pick
from pytest_llmxai.evidence.cases import Cell, CellKey, InCell, OfCell
from pytest_llmxai.evidence.claims import JudgeCheck, objection_to, trial_counts
from pytest_llmxai.evidence.runs import PastVerdict, RunEvidence, StudyRecord
from pytest_llmxai.evidence.verdicts import GateFigures, GateSpec, Verdict
from pytest_llmxai.gates.deciding import observations
from pytest_llmxai.gates.gate_wording import AWAITS_MERGE, requirement
from pytest_llmxai.gates.tally import CasesByCell, CellsByKey, by_cell
from pytest_llmxai.metrics.catalogue import value_range
from pytest_llmxai.report import wording
from pytest_llmxai.report.cells import summarise_calls, summarise_cells, summarise_usage
from pytest_llmxai.report.failure import next_step
from pytest_llmxai.report.outcome import all_lines, outcome
from pytest_llmxai.report.overview import caveats, notices
from pytest_llmxai.report.records import (
    CellSummary,
    DroppedStudy,
    GateResult,
    GroupGap,
    Groups,
    JudgeSummary,
    Provenance,
    StudySummary,
    Summary,
)
from pytest_llmxai.report.wording import STATES, figure

Range = tuple[float, float]

_ERROR = 0.05


def in_order(evidence: RunEvidence) -> RunEvidence:
    """Studies by name, their parts as the study file lists them, and cases by position."""
    places = {
        (study.name, section, name): place
        for study in evidence.studies
        for section in ("models", "llms", "prompts")
        for place, name in enumerate(study.settings.get(section, ()))
    }

    def place(study: str, section: str, name: str) -> tuple[int, str]:
        return places.get((study, section, name), 0), name

    def cell_place(cell: OfCell) -> tuple[str, tuple[int, str], tuple[int, str], tuple[int, str]]:
        return (
            cell.study,
            place(cell.study, "models", cell.model),
            place(cell.study, "llms", cell.llm),
            place(cell.study, "prompts", cell.prompt),
        )

    def gate_place(gate: GateSpec) -> tuple[str, int, object]:
        return gate.study, gate.index, cell_place(gate)

    cells = sorted(evidence.cells, key=cell_place)
    rank = {cell.cell_key: number for number, cell in enumerate(cells)}
    return replace(
        evidence,
        studies=sorted(evidence.studies, key=lambda study: study.name),
        models=sorted(evidence.models, key=lambda m: (m.study, place(m.study, "models", m.model))),
        cells=cells,
        gates=sorted(evidence.gates, key=gate_place),
        verdicts=sorted(evidence.verdicts, key=gate_place),
        judges=sorted(
            evidence.judges,
            key=lambda check: (check.study, check.model, check.judge, check.prompts),
        ),
        cases=sorted(evidence.cases, key=lambda c: (rank[c.cell_key], c.position, c.repeat)),
    )


def on_same_explainer(
    gate: GateSpec, cell: Cell, history: Sequence[PastVerdict]
) -> list[PastVerdict]:
    """The times that this gate was decided on this explainer, whatever the seed or sample.

    A gate is known by what it requires, since its place in the study file may have moved.
    A log is also known by its name, so that to edit it does not clear its past.
    """
    same = (gate.study, gate.model, gate.prompt, gate.group, requirement(gate))
    return [
        past
        for past in history
        if (past.study, past.model, past.prompt, past.group, past.gate) == same
        and (
            past.hashes.get("explainer") == cell.hashes.get("explainer")
            or (cell.lines is not None and past.llm == cell.llm)
        )
        and past.verdict != "incomplete"
    ]


def red_in_lost_groups(evidence: RunEvidence) -> Iterator[PastVerdict]:
    """The red verdicts of groups that their gate no longer has, as when a log's lines are gone."""
    cells = {cell.cell_key: cell for cell in evidence.cells}
    present = {(gate.cell_key, gate.group) for gate in evidence.gates}
    grouped = {(gate.cell_key, gate.index): gate for gate in evidence.gates if gate.group}
    for past in evidence.history:
        if past.group and not past.held and (past.cell_key, past.group) not in present:
            gates = (g for g in grouped.values() if g.cell_key == past.cell_key)
            cell = cells.get(past.cell_key)
            if cell and any(
                on_same_explainer(replace(gate, group=past.group), cell, [past]) for gate in gates
            ):
                yield past


def with_another(runs: Sequence[PastVerdict], cell: Cell | None, *parts: str) -> int:
    """How many of these runs differ from this one in any of these parts of what it rests on."""
    now = cell.hashes if cell else {}
    return sum(any(past.hashes.get(part) != now.get(part) for part in parts) for past in runs)


def summarise_groups(
    gates: Sequence[GateResult], cells: Mapping[CellKey, Cell], is_audit: bool
) -> list[Groups]:
    split: dict[tuple[int, CellKey], list[GateResult]] = {}
    for gate in gates:
        if gate.group and gate.cell_key in cells:
            split.setdefault((gate.index, gate.cell_key), []).append(gate)
    return [
        _groups(same, None if is_audit else value_range(cells[key], same[0].metric))
        for (_, key), same in split.items()
        if any(gate.n for gate in same)
    ]


def _groups(gates: list[GateResult], scale: Range | None) -> Groups:
    """A mean has Wilson's interval, and a gap has Newcombe's, which is built from two of those.

    They take a score to vary as much as its mean allows, so they stay wide enough where scores pile
    up at the best value. The highest group is only known afterwards, so all pairs share the level.
    """
    groups = [GroupGap(group=g.group or "", n=g.n, mean=g.candidate_mean) for g in gates]
    measured = [(group, group.mean) for group in groups if group.n and group.mean is not None]
    highest, best = max(measured, key=lambda pair: pair[1], default=(None, 0.0))
    pairs = math.comb(len(measured), 2)
    for group, mean in measured:
        if scale:
            group.low, group.high = _wilson(mean, group.n, scale, _ERROR)
        if highest is None or group is highest:
            continue
        group.gap = mean - best
        if scale:
            low, high = _wilson(mean, group.n, scale, _ERROR / pairs)
            best_low, best_high = _wilson(best, highest.n, scale, _ERROR / pairs)
            group.gap_low = group.gap - math.hypot(mean - low, best_high - best)
            group.gap_high = group.gap + math.hypot(high - mean, best - best_low)
    first = gates[0]
    return Groups(
        *first.cell_key,
        index=first.index,
        metric=first.metric,
        by=first.by or "",
        highest=highest.group if highest else None,
        groups=groups,
        text=_widest(first, groups, highest),
    )


def _wilson(mean: float, n: int, scale: Range, error: float) -> Range:
    from statistics import NormalDist

    worst, best = scale
    share = min(1.0, max(0.0, (mean - worst) / (best - worst)))
    weight = NormalDist().inv_cdf(error / 2) ** 2 / n
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(weight * (share * (1 - share) + weight / 4)) / (1 + weight)
    return worst + (best - worst) * (centre - half), worst + (best - worst) * (centre + half)


def _widest(gate: GateResult, groups: list[GroupGap], highest: GroupGap | None) -> str:
    lowest = min(groups, key=lambda group: group.gap or 0.0)
    if highest is None or sum(group.n > 0 for group in groups) < 2:
        return f"{gate.metric} by {gate.by}: fewer than two groups were measured."
    if not lowest.gap:
        return f"{gate.metric} by {gate.by}: every group has the same mean."
    text = f'{gate.metric} is {figure(-lowest.gap)} lower for "{lowest.group}" than for'
    text += f' "{highest.group}"'
    if lowest.gap_low is None or lowest.gap_high is None:
        return f"{text}."
    chance = ", which chance could explain" if lowest.gap_high >= 0 else ""
    interval = f"95% interval {figure(lowest.gap_low)} to {figure(lowest.gap_high)}"
    return f"{text} (a gap of {figure(lowest.gap)}, {interval}){chance}."


def summarise(evidence: RunEvidence, dropped: Sequence[DroppedStudy] = ()) -> Summary:
    """Every figure of the report, from evidence that is in its fixed order."""
    run, is_audit = evidence.run, bool(evidence.totals)
    # An audit's figures come from its totals, whichever of its cases are at hand.
    cases = by_cell(() if is_audit else evidence.cases)
    cells = {cell.cell_key: cell for cell in evidence.cells}
    summaries = summarise_cells(evidence, cases)
    verdicts = [verdict for _, verdict in zip(evidence.gates, evidence.verdicts, strict=True)]
    gates = [_result(verdict, evidence, cells, cases) for verdict in verdicts]
    result = outcome(run, summaries, gates)
    summary = Summary(
        **pick(result, "complete held failed state headline"),
        label=STATES[result.state],
        audit=is_audit,
        lines=all_lines(summaries),
        run=run,
        calls=summarise_calls(evidence),
        studies=[_study(study, evidence, summaries, gates) for study in evidence.studies],
        dropped=list(dropped),
        models=evidence.models,
        cells=summaries,
        gates=gates,
        provenance=[_provenance(verdict, evidence, cells) for verdict in verdicts],
        groups=summarise_groups(gates, cells, is_audit),
        usage=[summarise_usage(cell, cases.get(key, ())) for key, cell in cells.items()],
        judges=[_judge(check) for check in evidence.judges],
        uncovered=[InCell(*cell.cell_key) for cell in summaries if not cell.fidelity_gated],
    )
    summary.notices = notices(summary, result.gaps, list(red_in_lost_groups(evidence)))
    summary.caveats = caveats(summary, evidence.cells)
    return summary


def _study(
    study: StudyRecord, evidence: RunEvidence, cells: list[CellSummary], gates: list[GateResult]
) -> StudySummary:
    alone = outcome(
        evidence.run,
        [cell for cell in cells if cell.study == study.name],
        [gate for gate in gates if gate.study == study.name],
    )
    return StudySummary(
        **pick(study, "name file overrides redact"),
        strata=study.settings.get("sample", {}).get("strata", ""),
        state=alone.state,
    )


def _result(
    verdict: Verdict, evidence: RunEvidence, cells: CellsByKey, cases: CasesByCell
) -> GateResult:
    differences: Counter[float] = Counter()
    if verdict.baseline_mean is not None and cases:
        seen = observations(replace(verdict, stop_early=False), cells, cases)[: verdict.n]
        differences.update(round(each.value, 6) + 0.0 for each in seen)
    step = None
    for study in evidence.studies:
        if study.name == verdict.study and verdict.withheld != AWAITS_MERGE:
            step = next_step(verdict, study.file, study.overrides, bool(evidence.totals))
    return GateResult(
        **fields_of(GateFigures, verdict),
        title=requirement(verdict),
        held=verdict.held,
        advice=step and step.advice,
        command=step and step.command,
        differences=sorted(differences.items()),
    )


def _provenance(verdict: Verdict, evidence: RunEvidence, cells: CellsByKey) -> Provenance:
    cell = cells.get(verdict.cell_key)
    earlier = on_same_explainer(verdict, cell, evidence.history) if cell else []
    red = [past for past in earlier if not past.held or past.unchecked]
    return Provenance(
        *verdict.cell_key,
        **pick(verdict, "index group replies reused replaced oldest_reply"),
        text=wording.provenance(verdict, evidence.run.started_at),
        earlier_runs=len(earlier),
        earlier_red=len(red),
        earlier_red_otherwise=with_another(red, cell, "prompt", "model"),
        earlier_red_other_scoring=with_another(red, cell, "scoring"),
        earlier_red_unchecked=sum(past.unchecked > 0 for past in red),
    )


def _judge(check: JudgeCheck) -> JudgeSummary:
    planted = Counter(trial.fault for trial in check.trials)
    cleared = Counter(trial.fault for trial in check.trials if trial.cleared)
    let_through, faults, right_cleared, right = trial_counts(check.trials)
    objection = objection_to(check.trials)
    return JudgeSummary(
        **pick(check, "study model judge prompts"),
        believed=objection is None,
        objection=objection,
        faults_let_through=let_through,
        faults_planted=faults,
        right_cleared=right_cleared,
        right_letters=right,
        faults={fault: (cleared[fault], texts) for fault, texts in sorted(planted.items())},
    )
