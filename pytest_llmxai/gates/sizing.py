"""The sample that a gate needs, and the difference that a sample can detect."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from math import ceil, log1p

from pytest_llmxai.evidence.cases import Case, Cell
from pytest_llmxai.evidence.verdicts import GateSpec
from pytest_llmxai.gates.betting import (
    LARGEST_STAKE,
    ROUNDING,
    MeanTest,
    goal_of,
    is_bet_on,
    largest,
)
from pytest_llmxai.gates.gate_specs import MetricRanges, gate_specs, metric_range
from pytest_llmxai.gates.tally import Scale, covers
from pytest_llmxai.metrics.catalogue import value_range
from pytest_llmxai.study.spec import DEFAULT_SIZE, Study
from pytest_llmxai.study.text import count

Shares = Mapping[float, float]  # scores on [0, 1], with how often each comes

_LARGEST_SAMPLE = 10**9
_ALLOWANCE = 1.3  # where scores vary, this much more than the expected need decides 4 times in 5
_SMALLEST_GROUP = 20
_DISAGREEMENT = 0.2  # how often two noisy explainers are taken to differ by the whole range


def sample_to_show(scores: Shares, threshold: float, confidence: float) -> int | None:
    """The instances that would show such scores to average above the threshold; None if none."""
    total = sum(scores.values())
    gains = [(score - threshold, times / total) for score, times in scores.items() if times]
    mean = sum(gain * share for gain, share in gains)
    if not is_bet_on(threshold, confidence):
        return 1 if mean >= -ROUNDING else None
    # Wealth grows fastest at the stake where its slope is zero.
    stake = largest(
        lambda stake: sum(share * gain / (threshold + stake * gain) for gain, share in gains) > 0,
        LARGEST_STAKE,
    )
    growth = sum(share * log1p(stake * gain / threshold) for gain, share in gains)
    if growth * _LARGEST_SAMPLE < goal_of(confidence):
        return None
    return ceil(goal_of(confidence) / growth * (_ALLOWANCE if len(gains) > 1 else 1))


def sample_to_decide(test: MeanTest) -> int | None:
    """The instances at which an open test would be decided, if scores go on as so far."""
    sizes = []
    for side in (test.above, test.below):
        scores: Counter[float] = Counter()
        for played in side.rounds:
            for score, times in played.scores.items():
                scores[round(score, 3)] += times
        if side.bet and (size := sample_to_show(scores, side.bet.threshold, test.confidence)):
            sizes.append(max(size, ceil(side.seen * _ALLOWANCE) if scores[1] < side.seen else 0))
    return max(min(sizes), test.above.seen + 1) if sizes else None


def steady_sample(gate: GateSpec, metric: Scale, value: float) -> int | None:
    """The fewest instances that pass when each has this score, or this gain on the baseline."""
    scale = metric.for_gate(gate)
    return sample_to_show({scale.to_unit(value): 1}, scale.to_unit(gate.target), gate.confidence)


def group_size(study: Study, custom: MetricRanges) -> int:
    """How many instances each group of a `by` gate should have; 0 if the study has none.

    It is twice what a faultless explainer needs, since real ones miss, up to the sample's size.
    """
    sample = study.sample.size if isinstance(study.sample.size, int) else DEFAULT_SIZE
    sizes = [0]
    for gate in gate_specs(study, custom):
        if gate.by:
            metric = Scale(*metric_range(gate.metric, custom))
            least = steady_sample(gate, metric, 0.0 if gate.is_paired else metric.high) or sample
            sizes.append(min(sample, max(2 * least, _SMALLEST_GROUP)))
    return max(sizes)


def detectable(gate: GateSpec, cell: Cell, cases: Sequence[Case]) -> str:
    """How good an explainer must be for the gate to pass it at this size, in a sentence."""
    size = len({c.position for c in cases if covers(gate, c, cell) and not c.skip})
    scale = Scale(*value_range(cell, gate.metric)).for_gate(gate)
    threshold = scale.to_unit(gate.target)
    start = f"On {count(size, 'instance')}"
    if not is_bet_on(threshold, gate.confidence):
        return f"{start} it compares the plain mean with {gate.target:g}."

    def least_mean(scores: Callable[[float], Shares]) -> float | None:
        def passes(shortfall: float) -> bool:
            needed = sample_to_show(scores(1 - shortfall), threshold, gate.confidence)
            return needed is not None and needed <= size

        return scale.from_unit(1 - largest(passes, 1 - threshold)) if passes(0) else None

    def noisy(mean: float) -> Shares:
        differ = max(_DISAGREEMENT, abs(2 * mean - 1)) if gate.is_paired else 1.0
        return {1: mean - (1 - differ) / 2, 0: 1 - mean - (1 - differ) / 2, 0.5: 1 - differ}

    steady, rough = least_mean(lambda mean: {mean: 1}), least_mean(noisy)
    if steady is None or rough is None:
        return f"{start} it cannot pass."
    what, noise = "mean", "each is all or nothing"
    if gate.is_paired:
        what, noise = "difference", "the two disagree wholly on one instance in five"
    return (
        f"{start} it can detect a difference of {steady - gate.target:.3f} from "
        f"{gate.target:g} if scores are steady, and of {rough - gate.target:.3f} if {noise}: "
        f"a true {what} of {rough:z.3f} is then likely to pass."
    )
