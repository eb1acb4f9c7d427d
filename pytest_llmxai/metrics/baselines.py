"""What can be scored with no LLM: one ranking for everyone, or a random one."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from pytest_llmxai.evidence.cases import Case, Cell
from pytest_llmxai.metrics.catalogue import MetricGroup, MetricValues, metric_for
from pytest_llmxai.metrics.metric import Answer, BuiltinMetric

KINDS = ("constant", "chance")


def supports(kind: str, metric: str) -> bool:
    """Neither writes a reply or prose, and a constant ranking has no directions."""
    return _supported(kind, metric) is not None


def baseline_score(kind: str, cell: Cell, case: Case, metric: str) -> float | None:
    """A baseline's score on a case's instance; None where it has none.

    For `chance` it is the exact expectation, and for τ that is over the rankings that define it.
    """
    if kind == "constant":
        return constant_scores(cell, case, (metric,))[metric]
    found = _supported(kind, metric)
    if found is None or not case.reference:
        return None
    kept = case.baselines.get(kind, {})
    return kept[metric] if metric in kept else found.chance(cell, case)


def constant_scores(cell: Cell, case: Case, metrics: Iterable[str]) -> MetricValues:
    """The fixed ranking's scores on one case, which is faster than asking for each."""
    names = tuple(metrics)
    if not case.reference:
        return dict.fromkeys(names)
    kept = case.baselines.get("constant", {})
    answer = Answer(cell, case, cell.constant[: cell.top], is_reply=False)
    scores = _constant_metrics(names, tuple(kept)).score(answer)
    if len(scores) == len(names):
        return scores
    return {name: kept.get(name, scores.get(name)) for name in names}


def chance_scores(cell: Cell, cases: Sequence[Case], metric: str) -> list[float | None]:
    """Chance on each case. For most metrics only the reference's length matters."""
    found = metric_for(metric)
    if found and found.needs_contributions:
        return [baseline_score("chance", cell, case, metric) for case in cases]
    alike = {len(case.reference): case for case in cases}
    known = {size: baseline_score("chance", cell, case, metric) for size, case in alike.items()}
    return [known[len(case.reference)] for case in cases]


def gate_score(kind: str, cell: Cell, case: Case, metric: str) -> float | None:
    """As `baseline_score`, but chance's null τ count as -1, as the candidate's do."""
    found = _supported(kind, metric)
    if kind == "chance" and found and not found.needs_contributions and case.reference:
        return found.chance_in_gate(cell, case)
    return baseline_score(kind, cell, case, metric)


def tie_across(case: Case, k: int) -> bool:
    """Whether column order alone put the reference's k-th name inside the top k."""
    reference, contributions = case.reference, case.contributions
    if not contributions:
        return k in case.ties
    if not len(case.policy) < k <= len(reference):
        return False
    last = contributions[reference[k - 1]]
    if k < len(reference):
        return abs(contributions[reference[k]]) == abs(last)
    return any(value == last and name not in reference for name, value in contributions.items())


@lru_cache(maxsize=64)
def _constant_metrics(names: tuple[str, ...], kept: tuple[str, ...]) -> MetricGroup:
    return MetricGroup(filter(None, (_supported("constant", n) for n in names if n not in kept)))


@lru_cache(maxsize=1024)
def _supported(kind: str, metric: str) -> BuiltinMetric | None:
    found = metric_for(metric)
    if found and kind in KINDS and (found.has_chance if kind == "chance" else found.has_constant):
        return found
    return None
