"""From evidence to a Summary: the one computation behind every output. It decides no gate."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from pytest_llmxai.evidence import fields_of, pick
from pytest_llmxai.evidence.cases import InCell, OfCell
from pytest_llmxai.evidence.claims import JudgeCheck, objection_to, trial_counts
from pytest_llmxai.evidence.runs import RunEvidence, StudyRecord
from pytest_llmxai.evidence.verdicts import GateFigures, GateSpec, Verdict
from pytest_llmxai.gates.deciding import observations
from pytest_llmxai.gates.gate_wording import AWAITS_MERGE, requirement
from pytest_llmxai.gates.tally import CasesByCell, CellsByKey, by_cell
from pytest_llmxai.report.cells import summarise_calls, summarise_cells, summarise_usage
from pytest_llmxai.report.groups import summarise_groups
from pytest_llmxai.report.history import provenance_of, red_in_lost_groups
from pytest_llmxai.report.outcome import all_lines, outcome
from pytest_llmxai.report.overview import caveats, notices
from pytest_llmxai.report.records import (
    CellSummary,
    DroppedStudy,
    GateResult,
    JudgeSummary,
    StudySummary,
    Summary,
)
from pytest_llmxai.report.wording import STATES, next_step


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
        provenance=[provenance_of(verdict, evidence, cells) for verdict in verdicts],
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
