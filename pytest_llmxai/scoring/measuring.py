"""A scored case's built-in metrics, with its unread text counted against it and for it."""

from functools import lru_cache
from math import inf

from pytest_llmxai.evidence.claims import Direction
from pytest_llmxai.evidence.scores import Rules, Score
from pytest_llmxai.metrics.catalogue import MetricGroup, MetricValues, metric_for
from pytest_llmxai.metrics.metric import Answer

_WRONG = ""  # stands for a reason that is no factor of the model


def measure(rules: Rules, case: Score) -> MetricValues:
    """The built-in metrics, from a case's status, ranking, claims and findings alone."""
    return measure_both_ways(rules, case)[0]


def from_ranking(rules: Rules, case: Score) -> MetricValues:
    """Those of `measure` that need no contribution, which a redacted case does not have."""
    return _measure(rules, case, _metrics(rules, has_contributions=False))[0]


def measure_both_ways(rules: Rules, case: Score) -> tuple[MetricValues, MetricValues]:
    """The metrics with unread text counted against the reply, and those that differ without."""
    return _measure(rules, case, _metrics(rules))


def _measure(rules: Rules, case: Score, metrics: MetricGroup) -> tuple[MetricValues, MetricValues]:
    if not case.answered:
        return {}, {}
    if case.status != "valid":
        return metrics.worst.copy(), {}
    ranking = case.ranking or []
    as_read = Answer(rules, case, ranking, case.directions)
    if not case.is_doubted:
        return metrics.score(as_read), {}
    is_open = (
        bool(case.unread_places) and not rules.reads_names
    )  # the unread text could change the ranking
    worst = Answer(rules, case, _with_wrong_reasons(case) if is_open else ranking, case.directions)
    hoped = _with_missing_reasons(rules, case) if is_open else ranking
    directions = _with_missing_directions(case, hoped) if case.unread_places else case.directions
    best = Answer(rules, case, hoped, directions, hopeful=True)
    tried = [metrics.score(answer) for answer in (as_read, worst, best)]
    against, best_scores = {}, {}
    for name in metrics.worst:
        lowest, _, highest = sorted((each[name] for each in tried), key=_as_a_gate_counts)
        against[name] = lowest
        if highest != lowest:
            best_scores[name] = highest
    return against, best_scores


def _with_wrong_reasons(case: Score) -> list[str]:
    ranking = list(case.ranking or ())
    for place in sorted(case.unread_places, reverse=True):
        ranking.insert(place, _WRONG)
    return ranking


def _with_missing_reasons(rules: Rules, case: Score) -> list[str]:
    ranking = list(case.ranking or ())
    for place, name in enumerate(case.reference[: max(rules.top, len(case.policy))]):
        if name not in ranking:
            ranking.insert(place, name)
    return ranking


def _with_missing_directions(case: Score, ranking: list[str]) -> dict[str, Direction]:
    true: dict[str, Direction] = {n: "raises" if case.amount(n) > 0 else "lowers" for n in ranking}
    return true | (case.directions or {})


def _as_a_gate_counts(score: float | None) -> float:
    return -inf if score is None else score


def _metrics(rules: Rules, has_contributions: bool = True) -> MetricGroup:
    return _built_in(tuple(rules.metrics), tuple(rules.custom), has_contributions)


@lru_cache(maxsize=64)
def _built_in(
    names: tuple[str, ...], custom: tuple[str, ...], has_contributions: bool
) -> MetricGroup:
    metrics = (metric for name in names if name not in custom and (metric := metric_for(name)))
    return MetricGroup(m for m in metrics if has_contributions or not m.needs_contributions)
