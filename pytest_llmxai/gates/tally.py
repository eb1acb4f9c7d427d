"""What a gate measures on each instance, and the sums of that over a sample or a whole log."""

from collections.abc import Iterable, Mapping, Sequence
from math import fsum, sqrt
from typing import NamedTuple

from pytest_llmxai.evidence.cases import Case, Cell, CellKey, Repeats
from pytest_llmxai.evidence.verdicts import Gain, GateSpec, GateSums
from pytest_llmxai.gates.betting import ROUNDING
from pytest_llmxai.metrics import baselines
from pytest_llmxai.metrics.catalogue import split, value_range

WORST_SHOWN = 3

CellsByKey = Mapping[CellKey, Cell]
CasesByCell = Mapping[CellKey, Sequence[Case]]

_STANDARD_ERRORS = 1.645  # a random ranking gets this far above chance about one time in twenty


class Pair(NamedTuple):
    """One instance's cases: the candidate's repeats and, where it has any, the baseline's."""

    own: Repeats
    baseline: Repeats = ()


class Observation(NamedTuple):
    """An instance's scores, with repeats averaged and a null counted as the worst.

    `score` and `baseline` count what is unknown against the candidate, and the others for it.
    """

    position: int
    score: float
    best_score: float
    baseline: float | None = None
    weakest_baseline: float | None = None

    @property
    def value(self) -> float:
        """What the gate averages."""
        return self.score - (self.baseline or 0.0)

    @property
    def best_value(self) -> float:
        return self.best_score - (self.weakest_baseline or 0.0)


class Scale(NamedTuple):
    """The range of what a gate averages: a metric, or a difference of two scores on it."""

    low: float
    high: float

    def to_unit(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    def from_unit(self, share: float) -> float:
        return round(self.low + share * (self.high - self.low), 12)

    def for_gate(self, gate: GateSpec) -> "Scale":
        return Scale(self.low - self.high, self.high - self.low) if gate.is_paired else self


def by_cell(cases: Iterable[Case]) -> dict[CellKey, list[Case]]:
    """Each cell's cases, in (position, repeat) order."""
    grouped: dict[CellKey, list[Case]] = {}
    for case in cases:
        grouped.setdefault(case.cell_key, []).append(case)
    for group in grouped.values():
        group.sort(key=lambda case: (case.position, case.repeat))
    return grouped


def covers(gate: GateSpec, case: Case, cell: Cell) -> bool:
    """Whether the case's instance is in the gate's stratum, segment and group."""
    decision = "declined" if case.declined else "approved"
    if gate.stratum is not None and gate.stratum not in (case.stratum, decision):
        return False
    if gate.segment is not None and gate.segment not in case.segments:
        return False
    if gate.group is not None:
        return gate.group in case.segments and (gate.end is None or case.position < gate.end)
    return not cell.extra or case.position < cell.size - cell.extra


class Measure:
    """Turns the cases of one gate's cells into observations."""

    def __init__(self, gate: GateSpec, cells: CellsByKey) -> None:
        self.gate = gate
        self.cell = cells[gate.cell_key]
        self.baseline_cell = cells[gate.baseline_key] if gate.baseline_key else None
        self.range = Scale(*value_range(self.cell, gate.metric))
        self.scale = self.range.for_gate(gate)
        # A baseline may be as bad as the candidate, so matching it is not enough.
        self.has_floor = gate.is_paired and not (gate.baseline == "chance" and gate.target > 0)

    def pairs(self, cases: CasesByCell, sums: GateSums) -> list[Pair]:
        """The instances that the gate rests on, in order. It needs no reply to tell."""
        own = by_position(self.cell, cases)
        sums.absent += self.cell.size - len(own)
        partners: dict[str, Sequence[Case]] = {}
        if self.baseline_cell:
            others = by_position(self.baseline_cell, cases)
            sums.absent = max(sums.absent, self.baseline_cell.size - len(others))
            partners = {repeats[0].instance: repeats for repeats in reversed(others)}
        found = (Pair(repeats, partners.get(repeats[0].instance, ())) for repeats in own)
        return [pair for pair in found if self.rests_on(pair, sums)]

    def rests_on(self, pair: Pair, sums: GateSums) -> bool:
        if not covers(self.gate, pair.own[0], self.cell):
            return False
        if any(repeats and repeats[0].skip == "no_adverse_factor" for repeats in pair):
            sums.left_out += 1
            return False
        # What a log lacks stays in as unknown: a log must not narrow what a candidate is tested on.
        if self.baseline_cell and not pair.baseline and self.baseline_cell.lines is None:
            sums.unpaired += 1
            return False
        return True

    def observe(self, pair: Pair, sums: GateSums) -> Observation | None:
        """Add the instance to `sums`. None, and counted apart, where a case is no evidence."""
        own = self._scores(self.cell, pair.own)
        other = self._baseline_scores(pair) if own else None
        if own and other:
            seen = Observation(pair.own[0].position, *own, other[1], other[0])
            self._count(pair, seen, sums)
            return seen
        if any(case.status == "error" for repeats in pair for case in repeats):
            sums.errored += 1
        else:
            sums.absent += 1
        return None

    def chance(self, cases: Sequence[Case]) -> float | None:
        """A random ranking's mean on these instances; None if the metric has no such value."""
        if not cases or not baselines.supports("chance", self.gate.metric):
            return None
        return fsum([self._without_llm("chance", case) for case in cases]) / len(cases)

    def must_beat(self, cases: Sequence[Case]) -> float | None:
        """What a paired gate's candidate must be above; None if the gate has no floor.

        A built-in metric that no random ranking has is a share of things that are right, and
        chance is a coin's. Of a team's own metric only the lowest score is known to be bad.
        """
        if not self.has_floor:
            return None
        if self.gate.metric in self.cell.custom:
            return self.range.low
        chance = self.chance(cases)
        return self.range.from_unit(0.5) if chance is None else chance

    def is_miss(self, seen: Observation) -> bool:
        """Whether the instance pulls the gate down."""
        return seen.value < (0 if self.gate.is_paired else self.range.high) - ROUNDING

    def _count(self, pair: Pair, seen: Observation, sums: GateSums) -> None:
        sums.n += 1
        sums.defined += any(case.metrics.get(self.gate.metric) is not None for case in pair.own)
        sums.score += seen.score
        sums.best_score += seen.best_score
        sums.baseline += seen.baseline or 0.0
        sums.weakest_baseline += seen.weakest_baseline or 0.0
        is_unlogged = self.baseline_cell is not None and not pair.baseline
        sums.unlogged += is_unlogged
        sums.unread += seen.score != seen.best_score or (
            seen.baseline != seen.weakest_baseline and not is_unlogged
        )
        sums.baseline_replies += len(pair.baseline)
        sums.baseline_usable += sum(case.status == "valid" for case in pair.baseline)
        if seen.score < self.range.high - ROUNDING:
            # A sure miss ranks before one that rests on what is unknown.
            ranked = ((seen.value + seen.best_value) / 2, seen.position, pair.own[0].number)
            sums.worst = sorted([*sums.worst, ranked])[:WORST_SHOWN]

    def _baseline_scores(self, pair: Pair) -> tuple[float | None, float | None] | None:
        if self.baseline_cell:
            return self._scores(self.baseline_cell, pair.baseline) if pair.baseline else self.range
        score = self._without_llm(self.gate.baseline, pair.own[0]) if self.gate.baseline else None
        return score, score

    def _without_llm(self, kind: str, case: Case) -> float:
        score = baselines.gate_score(kind, self.cell, case, self.gate.metric)
        return self.range.low if score is None else score

    def _scores(self, cell: Cell, repeats: Sequence[Case]) -> tuple[float, float] | None:
        """The mean with unread text counted against the replies, and with it counted for them."""
        metric, (low, high) = self.gate.metric, self.range
        if len(repeats) < cell.repeats:
            return None
        worst = best = 0.0
        for case in repeats:
            if case.status == "invalid":
                worst, best = worst + low, best + low
                continue
            if case.status != "valid" or metric not in case.metrics:
                return None
            least = case.metrics[metric]
            most = case.best_metrics.get(metric, least)
            least, most = low if least is None else least, low if most is None else most
            # A score outside its range supports no bound.
            if not (low <= least <= high and low <= most <= high):
                return None
            worst, best = worst + least, best + max(least, most)
        return min(high, worst / len(repeats)), min(high, best / len(repeats))


def by_position(cell: Cell, cases: CasesByCell) -> list[Repeats]:
    """Each instance's repeats. A record given twice cannot stand in for a missing repeat."""
    distinct = {(case.position, case.repeat): case for case in cases.get(cell.cell_key, ())}
    grouped: dict[int, list[Case]] = {}
    for position, repeat in sorted(distinct):
        if 0 <= repeat < cell.repeats and 0 <= position < cell.size:
            grouped.setdefault(position, []).append(distinct[position, repeat])
    return list(grouped.values())


class Backstop:
    """Sums how far a cell's ungated cases are above chance.

    A gate on one segment, on a metric such as `permitted`, or with no confidence can pass an
    explainer whose rankings are random. This check keeps such a cell from being green.
    """

    def __init__(self, cell: Cell, gates: Sequence[GateSpec]) -> None:
        own = [g for g in gates if g.cell_key == cell.cell_key and g.metric != "validity"]
        self.gain = Gain()
        self._cell = cell
        self._metric = ranking_metric(cell)
        self._ranking = [gate for gate in own if split(gate.metric)[1] and gate.confidence > 0]
        # Two cells that are each other's baseline are both candidates.
        is_candidate = any(gate.baseline_key for gate in own)
        is_baseline = not is_candidate and any(g.baseline_key == cell.cell_key for g in gates)
        is_known_to_fail = any(gate.expect == "fail" for gate in own)
        self._applies = bool(own) and cell.gated and not (is_baseline or is_known_to_fail)

    def add(self, case: Case) -> None:
        cell, metric = self._cell, self._metric
        if not (self._applies and metric and case.answered):
            return
        if any(covers(gate, case, cell) for gate in self._ranking):
            return
        # Unread text counts for the reply here: the gates themselves hold it against them.
        score = case.best_metrics.get(metric, case.metrics.get(metric))
        chance = baselines.baseline_score("chance", cell, case, metric)
        if score is not None and chance is not None and chance < 1:
            self.gain.n += 1
            self.gain.total += score - chance
            self.gain.squares += (score - chance) ** 2


def ranking_metric(cell: Cell) -> str | None:
    """The overlap that the cell records at the least depth."""
    overlaps = [name for name in cell.metrics if split(name)[0] == "overlap"]
    return next(iter(overlaps), None)


def beats_chance(gain: Gain) -> bool:
    if not gain.n:
        return True
    mean = gain.total / gain.n
    variance = max(0.0, gain.squares / gain.n - mean**2)
    return mean > _STANDARD_ERRORS * sqrt(variance / gain.n) + ROUNDING
