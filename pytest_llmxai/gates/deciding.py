"""Verdicts. A gate passes only on evidence that is whole."""

from collections.abc import Sequence

from msgspec.structs import replace

from pytest_llmxai.evidence import added, fields_of, pick
from pytest_llmxai.evidence.cases import Case, Cell
from pytest_llmxai.evidence.runs import RunEvidence
from pytest_llmxai.evidence.verdicts import Gain, GateSpec, GateSums, Verdict
from pytest_llmxai.gates import gate_wording
from pytest_llmxai.gates.sequential import GateRule, SequentialTest
from pytest_llmxai.gates.sizing import sample_to_decide
from pytest_llmxai.gates.tally import (
    WORST_SHOWN,
    Backstop,
    CasesByCell,
    CellsByKey,
    Measure,
    Observation,
    Pair,
    beats_chance,
    by_cell,
    ranking_metric,
)
from pytest_llmxai.metrics import baselines
from pytest_llmxai.study.text import count


def decide_all(evidence: RunEvidence) -> list[Verdict]:
    """One verdict for each of the evidence's gates, in their order."""
    cells = {cell.cell_key: cell for cell in evidence.cells}
    cases = by_cell(evidence.cases)
    backstops = {key: Backstop(cell, evidence.gates) for key, cell in cells.items()}
    for key, backstop in backstops.items():
        for case in cases.get(key, ()):
            backstop.add(case)
    gains = {key: backstop.gain for key, backstop in backstops.items()}
    return [decide(gate, cells, cases, gains.get(gate.cell_key)) for gate in evidence.gates]


def decide(
    gate: GateSpec,
    cells: CellsByKey,
    cases: CasesByCell,
    ungated: Gain | None = None,
    as_far_as_asked: bool = False,
) -> Verdict:
    """`ungated` is the cell's `Backstop.gain`. Each bound holds wherever a run was stopped."""
    if obstacle := obstacle_to(gate, cells):
        return _incomplete(_undecided(gate), obstacle)
    test = SequentialTest(gate, cells, cases)
    test.finish(as_far_as_asked)
    verdict = _with_means(gate, test.sums)
    verdict.stopped_at = test.stopped_at
    _add_provenance(verdict, [case for pair in test.used for each in pair for case in each])
    if gap := _gap(test.sums):
        return _incomplete(verdict, gap)
    finding = _judge(verdict, test.rule, test.measure, ungated or Gain(), test.observations)
    if not test.rule.shown and verdict.stopped_at is None:
        finding += f" {_what_would_decide(verdict, test)}"
    verdict.message = gate_wording.decided(verdict, finding, test.measure.cell.size)
    return verdict


def withhold(gate: GateSpec, reason: str) -> Verdict:
    """No verdict, whatever the cases say. It is what deciding a withheld gate gives."""
    return _incomplete(replace(_undecided(gate), withheld=reason), reason)


def observations(gate: GateSpec, cells: CellsByKey, cases: CasesByCell) -> list[Observation]:
    """What a gate rests on, by position, with no betting. After an early stop, the prefix."""
    if not _has_cells(gate, cells):
        return []
    if gate.stop_early:
        test = SequentialTest(gate, cells, cases)
        test.finish()
        return sorted(test.observations)
    measure, sums = Measure(gate, cells), GateSums()
    return list(filter(None, (measure.observe(p, sums) for p in measure.pairs(cases, sums))))


def _undecided(gate: GateSpec) -> Verdict:
    settings = fields_of(GateSpec, gate)
    return Verdict(**settings, verdict="incomplete", message="", threshold=gate.target)


def obstacle_to(gate: GateSpec, cells: CellsByKey) -> str | None:
    """Why a gate has no verdict, as far as can be told without its cases."""
    if gate.withheld is not None:
        return gate.withheld
    if not _has_cells(gate, cells):
        return "A cell that it needs did not run."
    if gate.baseline in baselines.KINDS and not baselines.supports(str(gate.baseline), gate.metric):
        return f"The {gate.baseline} baseline has no {gate.metric}."
    return None


def _incomplete(verdict: Verdict, reason: str) -> Verdict:
    return replace(verdict, message=gate_wording.incomplete(verdict, reason))


def _has_cells(gate: GateSpec, cells: CellsByKey) -> bool:
    return gate.cell_key in cells and (gate.baseline_key is None or gate.baseline_key in cells)


def _with_means(gate: GateSpec, sums: GateSums) -> Verdict:
    verdict = replace(_undecided(gate), **pick(sums, "n defined unread unlogged unpaired left_out"))
    verdict.worst = [position for _, position, _ in sums.worst]
    verdict.worst_numbers = [number for _, _, number in sums.worst]
    if sums.n:

        def mean(total: float) -> float:
            return round(total / sums.n, 12) + 0.0

        verdict.value = mean(sums.score - sums.baseline)
        verdict.best_value = mean(sums.best_score - sums.weakest_baseline)
        verdict.candidate_mean = mean(sums.score)
        verdict.baseline_mean = mean(sums.baseline) if gate.is_paired else None
    return verdict


def _add_provenance(verdict: Verdict, cases: Sequence[Case]) -> None:
    calls = [case.call for case in cases if case.call]
    verdict.replies = len(cases)
    verdict.reused = sum(call.reused for call in calls)
    verdict.replaced = sum(call.replaced for call in calls)
    verdict.oldest_reply = min((call.asked_at for call in calls if call.asked_at), default=None)


def _judge(
    verdict: Verdict,
    rule: GateRule,
    measure: Measure,
    ungated: Gain,
    seen: list[Observation] | None,
) -> str:
    """Set the verdict and its bounds, and say what they show. An audit has no `seen`."""
    target = rule.target
    verdict.verdict = rule.shown or "inconclusive"
    verdict.bound = measure.scale.from_unit(target.above.bound())
    verdict.upper_bound = measure.scale.from_unit(1 - target.below.bound())
    verdict.chance = rule.chance
    if seen is not None and target.allows_no_miss:
        misses = sum(map(measure.is_miss, seen))
        sentences = [gate_wording.by_misses(verdict, target.shown, misses)]
    elif verdict.confidence == 0:
        sentences = [gate_wording.by_mean(verdict, target.shown, is_census=seen is None)]
    else:
        sentences = [gate_wording.by_bounds(verdict, target.shown)]
    if rule.floor and rule.floor.shown != "pass" and target.shown != "fail":
        has_chance = verdict.metric not in measure.cell.custom
        sentences.append(gate_wording.below_chance(verdict, rule.floor.shown, has_chance))
    if rule.shown == "pass" and verdict.metric != "validity" and not beats_chance(ungated):
        verdict.verdict = "inconclusive"
        sentences.append(gate_wording.not_above_chance(ungated, ranking_metric(measure.cell)))
    return " ".join(sentences)


def _what_would_decide(verdict: Verdict, test: SequentialTest) -> str:
    """More instances, unless what is unknown of these stands in the way."""
    if verdict.unread or verdict.unlogged:
        seen = test.observations
        lowest = [o._replace(best_score=o.score, weakest_baseline=o.baseline) for o in seen]
        highest = [o._replace(score=o.best_score, baseline=o.weakest_baseline) for o in seen]
        if test.replay(lowest) or test.replay(highest):
            return gate_wording.unknown_is_the_cause(verdict)
    # One test that is on course to fail decides the gate; otherwise all of them must pass.
    undecided_tests = [each for each in test.rule.tests if not each.shown]
    failing = [each for each in undecided_tests if each.above.mean < each.threshold]
    sizes = [sample_to_decide(each) for each in failing[:1] or undecided_tests]
    if None not in sizes:
        sample = test.measure.cell.size - test.measure.cell.extra
        covered = sum(each.position < sample for each in test.observations)
        verdict.needed = -(-max(filter(None, sizes)) * sample // max(1, covered))
    return gate_wording.larger_sample(verdict, is_failing=bool(failing))


def _gap(sums: GateSums) -> str | None:
    """Why the observations cannot carry a verdict."""
    if not sums.is_whole:
        lacking = {"ended in an error": sums.errored, "had no score": sums.absent}
        parts = [f"{count(n, 'instance')} {what}" for what, n in lacking.items() if n]
        return f"Of those that it needs, {' and '.join(parts)}."
    if not sums.n:
        why = "none has an adverse factor" if sums.left_out else "the sample holds none for it"
        why = "the baseline's sample has none of them" if sums.unpaired else why
        return f"It has no instance to measure: {why}."
    if sums.has_broken_baseline:
        return (
            f"The baseline is broken: only {sums.baseline_usable:,} of its "
            f"{count(sums.baseline_replies, 'reply', 'replies')} could be scored, "
            "so it would pass anything."
        )
    return None


class Census:
    """One `GateSums` for each gate. Parts that were counted apart can be merged."""

    def __init__(self, cells: Sequence[Cell], gates: Sequence[GateSpec]) -> None:
        self.cells = {cell.cell_key: cell for cell in cells}
        self.gates = list(gates)
        self._backstops = {key: Backstop(cell, gates) for key, cell in self.cells.items()}
        self.sums = [GateSums() for _ in gates]
        self._measures = {
            place: Measure(gate, self.cells)
            for place, gate in enumerate(gates)
            if not obstacle_to(gate, self.cells)
        }

    def add_instance(self, cases: Sequence[Case]) -> list[tuple[int, Case, Observation]]:
        """Count one applicant's lines in all cells. Gives each line with its gate's place."""
        for case in cases:
            self._backstops[case.cell_key].add(case)
        lines, observed = by_cell(cases), []
        for place, measure in self._measures.items():
            gate, sums = measure.gate, self.sums[place]
            baseline = lines.get(gate.baseline_key, ()) if gate.baseline_key else ()
            for case in lines.get(gate.cell_key, ()):
                pair = Pair((case,), baseline)
                if measure.rests_on(pair, sums) and (seen := measure.observe(pair, sums)):
                    sums.to_beat += measure.must_beat(pair.own) or 0.0
                    observed.append((place, case, seen))
        return observed

    def merge(self, other: "Census") -> None:
        for own, theirs in zip(self.sums, other.sums, strict=True):
            added(own, theirs).worst = sorted(own.worst + theirs.worst)[:WORST_SHOWN]
        for key, backstop in self._backstops.items():
            added(backstop.gain, other._backstops[key].gain)

    def verdicts(self) -> list[Verdict]:
        return list(map(self._verdict, self.gates, self.sums))

    def _verdict(self, gate: GateSpec, sums: GateSums) -> Verdict:
        """On every line of a log there is no sampling error, so means are compared."""
        if obstacle := obstacle_to(gate, self.cells):
            return _incomplete(_undecided(gate), obstacle)
        verdict = _with_means(gate, sums)
        verdict.confidence, verdict.replies = 0.0, sums.n + sums.baseline_replies
        measure = Measure(verdict, self.cells)
        if gap := _gap(sums):
            return _incomplete(verdict, gap)
        totals = (sums.score, sums.best_score, sums.baseline, sums.weakest_baseline)
        rule = GateRule(measure, sums.to_beat / sums.n if measure.has_floor else None, {"": 1})
        rule.add({"": 1}, [Observation(0, *(total / sums.n for total in totals))])
        finding = _judge(verdict, rule, measure, self._backstops[gate.cell_key].gain, None)
        if not rule.shown:
            finding += f" {gate_wording.unknown_is_the_cause(verdict)}"
        verdict.message = gate_wording.decided(verdict, finding, sums.n)
        return verdict
