"""The cases that the page lists, and the data that its script reads: deflated JSON in base 64.

Block 0 holds the summary and the list of cases. The others hold the cases themselves, and the
browser inflates one only when a case in it is opened. Base 64 cannot end the element around it.
"""

import re
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Any

import msgspec
from msgspec.structs import replace

from pytest_llmxai.causes import worst_of
from pytest_llmxai.evidence.cases import Case, Cell
from pytest_llmxai.evidence.marked_text import MarkedSpan, marked_spans
from pytest_llmxai.evidence.runs import MOST_STANDING, RunEvidence
from pytest_llmxai.gates.deciding import observations
from pytest_llmxai.gates.tally import by_cell, covers
from pytest_llmxai.metrics.catalogue import value_range
from pytest_llmxai.report import wording
from pytest_llmxai.report.history import past_runs
from pytest_llmxai.report.html import plain
from pytest_llmxai.report.records import CellSummary, GateResult, Summary
from pytest_llmxai.scoring.findings import LABELS, VIOLATION_SENTENCES
from pytest_llmxai.scoring.validity import letter_of

MOST_CASES = 100_000

# A label and a tone for each kind of finding, then for each other state of a case. Gravest first.
TAGS = {
    **{kind: (label, "wrong") for kind, label in LABELS.items()},
    "misread": ("The judge read nothing", "incomplete"),
    "review": ("For review", "inconclusive"),
    "unread": ("Unread text", "inconclusive"),
    "unverified": ("Unverified claim", "inconclusive"),
    "error": ("Error, no evidence", "incomplete"),
    "faithful": ("OK", "right"),
    "too_close": ("Reasons too close to order", "near"),
    "removed": ("A principal reason is never given", "near"),
    "left_out": ("Left out, no adverse factor", "near"),
    "not_needed": ("Not needed, stopped early", "near"),
}
_GRAVITY = {tag: place for place, tag in enumerate(TAGS)}


_CASES_IN_A_BLOCK = 120
_LEVEL = 1
_BLOCK = re.compile(rb'(?<=class="block">)[^<]*')
_NOTES = {
    "misread": "The judge gave no reading that can be used, so its sentences stay unread. "
    "That is no fault of the explainer's.",
    "too_close": "The model's method is approximate, and cannot order the last reason that "
    "counts and the next one.",
    "left_out": "No factor counted against this applicant, so there was no reason to ask for.",
    "not_needed": "The gates were decided before this case, so it was not asked.",
}


class CaseListing:
    """The cases that the page holds, in the order in which it stores them."""

    def __init__(self, evidence: RunEvidence, summary: Summary) -> None:
        self.cells = {cell.cell_key: cell for cell in evidence.cells}
        self.places = {cell.cell_key: place for place, cell in enumerate(summary.cells)}
        self.offered = [_offered(cell, summary.gates) for cell in summary.cells]
        self.by_cell = by_cell(evidence.cases)
        kept = evidence.cases if len(evidence.cases) <= MOST_CASES else self._worst(summary.gates)
        # Cases of one instance and prompt share most of their text, so neighbours deflate well.
        self.cases = sorted(kept, key=lambda c: (c.study, c.model, c.position, c.prompt))

    def key_of(self, gate: GateResult, position: int, repeat: int) -> str:
        """The place of a case in the page's address. The script adds whose it is."""
        return f"{self.places[gate.cell_key]}.{position}{f'.{repeat}' if repeat else ''}"

    def _worst(self, gates: list[GateResult]) -> list[Case]:
        """Those that verdicts and causes name, then an equal number of each cell's worst."""
        named: dict[int, Case] = {}
        for gate in gates:
            positions = [*gate.worst, *(it.example[0] for it in gate.causes if it.example)]
            named |= {id(case): case for case in worst_of(gate, positions, self.by_cell)}
        queues = []
        for key, cases in self.by_cell.items():
            metric = self.offered[self.places[key]][0]
            others = (case for case in cases if id(case) not in named)
            queues.append(sorted(others, key=lambda case: _badness(case, metric)))
        in_turn = (case for turn in zip_longest(*queues) for case in turn if case)
        return [*named.values(), *islice(in_turn, max(0, MOST_CASES - len(named)))]


def tags_of(case: Case) -> tuple[str, ...]:
    """The kinds of a case's findings and its other states, gravest first. It has at least one."""
    if case.status == "skipped":
        return ("left_out" if case.skip == "no_adverse_factor" else "not_needed",)
    if case.status == "error":
        return ("error",)
    tags = {finding.kind for finding in case.findings}
    if case.reading and (case.reading.violations or case.reading.error):
        tags.add("misread")
    if case.unread_places or case.unread_fields:
        tags.add("unread")
    if case.has_unverified:
        tags.add("unverified")
    if case.verdict != "wrong":
        tags.add("faithful" if case.verdict == "ok" else "review")
    if case.too_close:
        tags.add("too_close")
    if case.removed:
        tags.add("removed")
    return tuple(sorted(tags, key=_GRAVITY.__getitem__))


def _badness(case: Case, metric: str) -> tuple[bool, float, int]:
    return case.status == "skipped", case.metrics.get(metric) or 0.0, _GRAVITY[tags_of(case)[0]]


def _offered(cell: CellSummary, gates: list[GateResult]) -> list[str]:
    """The metrics that a cell can show, its leading one first.

    That is the metric of a red gate on its prompt, so that an LLM that failed cannot look best.
    """
    red = [g for g in gates if (g.study, g.prompt) == (cell.study, cell.prompt) and g.is_red]
    red.sort(key=lambda gate: (gate.metric == "validity", gate.verdict != "fail"))
    metrics = (*(gate.metric for gate in red), cell.main_metric, *(gate.metric for gate in gates))
    return [metric for metric in dict.fromkeys(metrics) if metric in cell.metrics]


def blocks(evidence: RunEvidence, summary: Summary, listing: CaseListing) -> Iterator[bytes]:
    """Each block as an element. One is made at a time, so the cases are never all held as text."""
    yield _packed(_index(evidence, summary, listing))
    for start in range(0, len(listing.cases), _CASES_IN_A_BLOCK):
        cases = listing.cases[start : start + _CASES_IN_A_BLOCK]
        yield _packed([(_shown(listing, case), _spans(listing, case)) for case in cases])


def inflated(page: bytes) -> bytes:
    """The page with its blocks spelled out, one a line. Builds of zlib deflate differently."""
    return _BLOCK.sub(lambda block: zlib.decompress(b64decode(block[0], validate=True)), page)


def _packed(data: object) -> bytes:
    text = b64encode(zlib.compress(msgspec.json.encode(data), _LEVEL))
    return b'<script type="application/octet-stream" class="block">%b</script>\n' % text


def _shown(listing: CaseListing, case: Case) -> Case:
    """Amounts that only stand for the order of logged reasons must not be read as sizes."""
    has_sizes = listing.cells[case.cell_key].has_sizes
    return case if has_sizes else replace(case, contributions={}, feature_contributions=None)


def _spans(listing: CaseListing, case: Case) -> list[MarkedSpan] | None:
    letter = case.reading and letter_of(listing.cells[case.cell_key], case)
    if not (case.reading and letter):
        return None
    doubted = [*case.reading.unread, *case.reading.unverified]
    return marked_spans(letter, case.reading.claims, case.findings, doubted)


def _index(evidence: RunEvidence, summary: Summary, listing: CaseListing) -> dict[str, Any]:
    tag_sets: dict[tuple[str, ...], int] = {}
    slots: list[list[int]] = [[] for _ in summary.cells]
    rows = []
    for slot, case in enumerate(listing.cases):
        place = listing.places[case.cell_key]
        slots[place].append(slot)
        tags = tag_sets.setdefault(tags_of(case), len(tag_sets))
        scores = list(map(case.metrics.get, listing.offered[place]))
        who = (case.position, case.repeat, case.number, case.instance, case.stratum)
        rows.append((place, *who, tags, scores, case.segments))
    offered = {metric for metrics in listing.offered for metric in metrics}
    return {
        "summary": summary,
        "cells": [_cell(cell, evidence, listing) for cell in summary.cells],
        "gates": [_gate(gate, evidence, summary, listing, slots) for gate in summary.gates],
        "words": {
            "tags": TAGS,
            "notes": _NOTES,
            "metrics": {metric: plain.skill(metric) for metric in sorted(offered)},
            "violations": VIOLATION_SENTENCES,
            "strata": wording.STRATA,
            "probes": plain.PROBES,
            "references": plain.REFERENCES,
        },
        "blockSize": _CASES_IN_A_BLOCK,
        "tags": list(tag_sets),
        "rows": rows,
        "standing": [totals.standing for totals in evidence.totals],
        "mostStanding": MOST_STANDING,
    }


def _cell(scored: CellSummary, evidence: RunEvidence, listing: CaseListing) -> dict[str, Any]:
    cell = listing.cells[scored.cell_key]
    offered = listing.offered[listing.places[cell.cell_key]]
    return {
        "offered": offered,
        "ranges": {metric: value_range(cell, metric) for metric in offered},
        "descriptions": _descriptions(cell),
        "unit": cell.unit,
        "cutoff": cell.cutoff,
        "sized": cell.has_sizes,
        "questions": cell.questions,
        "adverse": cell.task.is_adverse,
        "altered": scored.alters_attributions,
        "redacted": any(study.redact for study in evidence.studies if study.name == cell.study),
    }


def _descriptions(cell: Cell) -> dict[str, str]:
    names = (*cell.dictionary.descriptions, *cell.names)
    return {name: plain.description(cell, name) for name in names}


def _gate(
    gate: GateResult,
    evidence: RunEvidence,
    summary: Summary,
    listing: CaseListing,
    slots: list[list[int]],
) -> dict[str, Any]:
    words = {
        "tone": plain.tone(gate),
        "label": plain.outcome(gate),
        "sentence": plain.sentence(gate, summary.audit),
    }
    cell = listing.cells.get(gate.cell_key)
    if cell is None:
        return words | {"rows": [], "baselines": {}, "history": []}
    place = listing.places[cell.cell_key]
    is_stopped = gate.stopped_at is not None
    is_observed = (gate.is_paired or is_stopped) and not summary.audit
    seen = observations(gate, listing.cells, listing.by_cell) if is_observed else ()
    baselines = {each.position: each.baseline for each in seen}
    rows = [slot for slot in slots[place] if covers(gate, listing.cases[slot], cell)]
    return words | {
        "cell": place,
        "range": value_range(cell, gate.metric),
        "rows": [it for it in rows if not is_stopped or listing.cases[it].position in baselines],
        "baselines": baselines if gate.is_paired else {},
        "history": past_runs(gate, cell.hashes, evidence.history, summary.run.started_at),
    }
