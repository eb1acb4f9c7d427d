"""The built-in metrics by name, which of them a prompt can have, and scoring many at once."""

import re
from collections.abc import Iterable
from functools import lru_cache

from pytest_llmxai.evidence.scores import Rules
from pytest_llmxai.metrics import metric as builtin
from pytest_llmxai.metrics.metric import Answer, BuiltinMetric, ByPlaces, Places
from pytest_llmxai.modes import task_for
from pytest_llmxai.study.errors import suggest
from pytest_llmxai.study.spec import Prompt

MetricValues = dict[str, float | None]

DEPTHS = (4, 5, 10, 15, 20)
FAMILIES: dict[str, type[BuiltinMetric]] = {
    family.family: family
    for family in (
        builtin.Validity,
        builtin.Overlap,
        builtin.Tau,
        builtin.Exact,
        builtin.Rank,
        builtin.RankBiasedOverlap,
        builtin.Mass,
        builtin.Sign,
        builtin.Adverse,
        builtin.Principal,
        builtin.Values,
        builtin.Grounded,
        builtin.Directions,
        builtin.Permitted,
        builtin.Consistent,
        builtin.Faithful,
    )
}
_NAME = re.compile(r"([a-z]+)(?:@([1-9][0-9]{0,8}))?")


class MetricGroup:
    """Some built-in metrics, in order."""

    def __init__(self, metrics: Iterable[BuiltinMetric]) -> None:
        self.metrics = list(metrics)
        self.worst: MetricValues = {metric.name: metric.low for metric in self.metrics}
        self._by_places = [metric for metric in self.metrics if isinstance(metric, ByPlaces)]
        self._others = [metric for metric in self.metrics if not isinstance(metric, ByPlaces)]
        # Most replies are right, or wrong in a common way, so the same places come again.
        self._of_places = lru_cache(maxsize=256)(self._score_places)

    def score(self, answer: Answer) -> MetricValues:
        scores = self._of_places(answer.places, answer.length).copy()
        for metric in self._others:
            scores[metric.name] = metric.score(answer)
        return scores

    def _score_places(self, places: Places, length: int) -> MetricValues:
        scores = self.worst.copy()
        for metric in self._by_places:
            scores[metric.name] = metric.of_places(places, length)
        return scores


@lru_cache(maxsize=1024)
def metric_for(name: str) -> BuiltinMetric | None:
    """The built-in metric of this name, such as "overlap@4"."""
    found = _NAME.fullmatch(name)
    family = FAMILIES.get(found[1]) if found else None
    if found is None or family is None or family.has_depth != bool(found[2]):
        return None
    return family(int(found[2] or 0))


def split(metric: str) -> tuple[str, int]:
    """("overlap", 4) for "overlap@4". Any other kind of name comes back whole, with 0."""
    found = metric_for(metric)
    return (found.family, found.depth) if found else (metric, 0)


def is_builtin(metric: str) -> bool:
    return metric_for(metric) is not None


def needs_sizes(metric: str) -> bool:
    return bool((found := metric_for(metric)) and found.needs_contributions)


def metrics_of(prompt: Prompt, top: int | None) -> list[str]:
    """What a prompt records when no gate asks for more. `top` is None while it is unknown."""
    depths = DEPTHS if top is None else [depth for depth in DEPTHS if depth <= top] or [top]
    every = (
        family(depth)
        for family in FAMILIES.values()
        for depth in (depths if family.has_depth else [0])
    )
    return [metric.name for metric in every if _lacks(metric, prompt) is None]


def metric_problem(metric: str, prompt: Prompt, top: int | None) -> str | None:
    """Why a prompt cannot have this metric, with the remedy."""
    found = metric_for(metric)
    if found is None:
        return f'"{metric}" is not a built-in metric. {suggest(metric, metrics_of(prompt, top))}'
    if top is not None and found.depth > top:
        return (
            f"{metric} needs {found.depth} features, but the prompt asks for {top}. "
            f"Use {found.family}@{top}, or raise the prompt's top."
        )
    return _lacks(found, prompt)


def _lacks(metric: BuiltinMetric, prompt: Prompt) -> str | None:
    if task_for(prompt.mode).is_answer and (metric.has_depth or metric.has_constant):
        return f"{metric.name} is of a whole list of reasons, and an answer is none. Use faithful."
    return metric.lacks(prompt)


def builtin_range(metric: str) -> tuple[float, float]:
    found = metric_for(metric) or BuiltinMetric
    return found.low, found.high


def value_range(rules: Rules, metric: str) -> tuple[float, float]:
    """The worst and the best score."""
    return rules.custom.get(metric) or builtin_range(metric)
