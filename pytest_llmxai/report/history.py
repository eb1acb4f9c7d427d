"""A gate beside its earlier verdicts: which are its own, and what changed between them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from pytest_llmxai.evidence import pick
from pytest_llmxai.evidence.cases import Cell
from pytest_llmxai.evidence.runs import PastVerdict, RunEvidence
from pytest_llmxai.evidence.verdicts import GateSpec, Verdict
from pytest_llmxai.gates.gate_wording import requirement
from pytest_llmxai.gates.tally import CellsByKey
from pytest_llmxai.report import wording
from pytest_llmxai.report.records import GateResult, Provenance

# What a verdict rests on, by its key in `Cell.hashes`.
PARTS = {
    "llm": "LLM",
    "prompt": "prompt",
    "model": "model",
    "sample": "sample",
    "scoring": "scoring rules",
}


_MOST_RUNS = 20


_NUMBER = re.compile(r"-?\d[\d.]*")


def changed(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """The `PARTS` that differ between the hashes of two runs."""
    return [part for part in PARTS if before.get(part) != after.get(part)]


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


def provenance_of(verdict: Verdict, evidence: RunEvidence, cells: CellsByKey) -> Provenance:
    cell = cells.get(verdict.cell_key)
    earlier = on_same_explainer(verdict, cell, evidence.history) if cell else []
    red = [past for past in earlier if not past.held or past.unchecked]
    changes = [set(changed(past.hashes, cell.hashes)) for past in red if cell]
    return Provenance(
        *verdict.cell_key,
        **pick(verdict, "index group replies reused replaced oldest_reply"),
        text=wording.provenance(verdict, evidence.run.started_at),
        earlier_runs=len(earlier),
        earlier_red=len(red),
        earlier_red_otherwise=sum(bool(parts & {"prompt", "model"}) for parts in changes),
        earlier_red_other_scoring=sum("scoring" in parts for parts in changes),
        earlier_red_unchecked=sum(past.unchecked > 0 for past in red),
    )


def past_runs(
    gate: GateResult, hashes: dict[str, str], history: Sequence[PastVerdict], now: str
) -> list[dict[str, Any]]:
    """The gate's latest runs that have a mean, oldest first. `hashes` are this run's."""
    runs = [
        (past.time, past.hashes, past)
        for past in history
        if past.value is not None and _is_same_gate(past, gate)
    ]
    points, before = [], None
    for time, rested_on, found in [*runs[1 - _MOST_RUNS :], (now, hashes, gate)]:
        figures = pick(found, "value bound upper_bound threshold verdict held")
        points.append({"time": time, "changed": changed(before or rested_on, rested_on)} | figures)
        before = rested_on
    return points if runs else []


def _is_same_gate(past: PastVerdict, gate: GateResult) -> bool:
    """A gate that moved in the study file is the same gate, and so is one with a new threshold."""
    if (past.cell_key, past.metric, past.group) != (gate.cell_key, gate.metric, gate.group):
        return False
    return past.gate == gate.title or (
        past.index == gate.index and _NUMBER.sub("", past.gate) == _NUMBER.sub("", gate.title)
    )
