"""A gate followed round by round. The early stop and the verdict take the same steps."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain

from pytest_llmxai.evidence.cases import CellKey
from pytest_llmxai.evidence.verdicts import GateSpec, GateSums
from pytest_llmxai.gates.betting import MeanTest, Shown, Sizes
from pytest_llmxai.gates.tally import CasesByCell, CellsByKey, Measure, Observation, Pair

# In the middle of a long sample one more score changes little, so rounds are joined there.
_JOINED_SHARE = 1 / 32

# A projection from a few scores is rough, so it reaches no further ahead than this or the
# instances seen, whichever is more.
_LEAST_REACH = 32


def spread_order(strata: Sequence[str]) -> list[int]:
    """The places in `strata`, reordered so that a short stratum is spread evenly."""
    return list(chain.from_iterable(_spread(strata)))


def plan_rounds(strata: Sequence[str]) -> list[list[int]]:
    """The places in `strata`, in the rounds after each of which a gate looks."""
    rounds: list[list[int]] = []
    before = 0  # instances before the last round
    for places in _spread(strata):
        if rounds and len(rounds[-1]) + len(places) <= _JOINED_SHARE * min(
            before, len(strata) - before
        ):
            rounds[-1] += places
        else:
            before += len(rounds[-1]) if rounds else 0
            rounds.append(places)
    return rounds


def _spread(strata: Sequence[str]) -> list[list[int]]:
    """One round for each instance of the largest stratum, with at most one of each other."""
    sizes = Counter(strata)
    longest = max(sizes.values(), default=0)
    rounds: list[list[int]] = [[] for _ in range(longest)]
    taken = dict.fromkeys(sizes, 0)
    for place, stratum in enumerate(strata):
        rounds[taken[stratum] * longest // sizes[stratum]].append(place)
        taken[stratum] += 1
    return rounds


class GateRule:
    """What a gate must show: its own target and, if it is paired, a candidate above chance."""

    def __init__(self, measure: Measure, chance: float | None, sizes: Sizes) -> None:
        gate = measure.gate
        self.chance = chance
        self._scale, self._range = measure.scale, measure.range
        self.target = MeanTest(self._scale.to_unit(gate.target), gate.confidence, sizes)
        self.floor = None
        if chance is not None:
            self.floor = MeanTest(self._range.to_unit(chance), gate.confidence, sizes, strict=True)
        self.tests = [self.target, self.floor] if self.floor else [self.target]

    def add(self, strata: Sizes, seen: Sequence[Observation]) -> None:
        unit = self._scale.to_unit
        self.target.add(strata, [unit(o.value) for o in seen], [unit(o.best_value) for o in seen])
        if self.floor:
            unit = self._range.to_unit
            worst, best = [unit(o.score) for o in seen], [unit(o.best_score) for o in seen]
            self.floor.add(strata, worst, best)

    @property
    def shown(self) -> Shown | None:
        found = {test.shown for test in self.tests}
        return "fail" if "fail" in found else None if None in found else "pass"


class SequentialTest:
    """Says when a gate is decided, and how many positions are worth asking for until then.

    `cases` holds every case of the gate's cells, answered or not. They are read as they settle.
    """

    def __init__(self, gate: GateSpec, cells: CellsByKey, cases: CasesByCell) -> None:
        self.gate = gate
        self.measure = Measure(gate, cells)
        self.sums = GateSums()
        self.pairs = self.measure.pairs(cases, self.sums)
        self.used: list[Pair] = []
        self.observations: list[Observation] = []  # one for each of `used`
        self.seen = 0  # positions that are settled
        self.stopped_at: int | None = None

        strata = [pair.own[0].stratum for pair in self.pairs]
        self._rounds = [[self.pairs[place] for place in each] for each in plan_rounds(strata)]
        self._played = 0
        self._instances_by = list(accumulate(map(len, self._rounds)))
        ends = (max(pair.own[0].position for pair in each) + 1 for each in self._rounds)
        self._positions_by = list(accumulate(ends, max))
        chance = self.measure.must_beat([pair.own[0] for pair in self.pairs])
        self.rule = GateRule(self.measure, chance, Counter(strata))
        self._cells = {key: cells[key] for key in (gate.cell_key, gate.baseline_key) if key}

    def advance(self, settled: Mapping[CellKey, int]) -> None:
        """Take in what is settled: for each cell, so many positions from the first."""
        self.seen = min(
            (settled[key] for key, cell in self._cells.items() if cell.lines is None), default=0
        )
        while self.may_stop and all(settled[key] >= self.surely_needed(key) for key in self._cells):
            self._play()

    def finish(self, as_far_as_asked: bool = False) -> None:
        """Take in every case up to the gate's stop or, if told so, up to another gate's."""
        while self.stopped_at is None and self._played < len(self._rounds):
            cases = (case for pair in self._rounds[self._played] for each in pair for case in each)
            if as_far_as_asked and any(case.skip == "not_needed" for case in cases):
                self.stopped_at = len(self.used)
                return
            self._play()

    def horizon(self, key: CellKey) -> int:
        """How many of a cell's positions are worth asking for now."""
        if not self.may_stop or self._cells[key].lines is not None:
            return self.surely_needed(key)
        seen = len(self.observations)
        wait = max((test.soonest() for test in self.rule.tests if not test.shown), default=0)
        wanted = seen + min(wait, max(seen, _LEAST_REACH))
        last = bisect_left(self._instances_by, wanted, self._played, len(self._rounds) - 1)
        return self._positions_by[last]

    def surely_needed(self, key: CellKey) -> int:
        """The positions that the verdict will rest on, whatever their scores turn out to be."""
        cell = self._cells[key]
        if cell.lines is None and self.may_stop:
            return self._positions_by[self._played]
        if cell.lines is None and self.stopped_at is not None:
            return self.stopped_at
        return cell.size

    @property
    def may_stop(self) -> bool:
        """A log is never cut short: its replies cost nothing, and every line is to be checked."""
        is_wanted = self.gate.stop_early and self.gate.confidence > 0
        is_open = self.stopped_at is None and self._played < len(self._rounds)
        return is_wanted and is_open and self.sums.is_whole and self.measure.cell.lines is None

    def replay(self, observations: Sequence[Observation]) -> Shown | None:
        """What the whole sample would show with these, one for each instance in order."""
        rule = GateRule(self.measure, self.rule.chance, _strata(self.pairs))
        by_position = {each.position: each for each in observations}
        for pairs in self._rounds:
            rule.add(_strata(pairs), [by_position[pair.own[0].position] for pair in pairs])
        return rule.shown

    def _play(self) -> None:
        pairs, before = self._rounds[self._played], len(self.used)
        self._played += 1
        for pair in pairs:
            if observation := self.measure.observe(pair, self.sums):
                self.used.append(pair)
                self.observations.append(observation)
        if self.sums.is_whole:
            self.rule.add(_strata(pairs), self.observations[before:])
            if self.may_stop and self.rule.shown and not self.sums.has_broken_baseline:
                self.stopped_at = self._positions_by[self._played - 1]


def _strata(pairs: Sequence[Pair]) -> Sizes:
    return Counter([pair.own[0].stratum for pair in pairs])
