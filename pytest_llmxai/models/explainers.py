"""How a model's contributions are measured from chosen rows. Positive raises the risk.

The shap package's permutation explainer needs a table of numbers and draws from numpy's global
state. Here every instance gets the same fixed orders, so its values do not depend on the sample.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from pytest_llmxai.data.columns import Column
from pytest_llmxai.data.tables.table import Floats, Rows
from pytest_llmxai.models.family import Additive, Family, Trees
from pytest_llmxai.study.prepared import Unit

Inputs = Sequence[Column | None]  # some rows, by the model's inputs; None for one that it ignores
_BATCH = 20_000
_EFFORT = 2e9  # steps of TreeSHAP to spend on the constant baseline, which take some seconds
_PREDICTIONS = 5_000  # for one instance, roughly
_FEWEST_WALKS, _MOST_WALKS = 16, 200
_CELLS = 4_000_000  # in one call of the model
_LEADING = 5  # the features whose order matters most

Probability = Callable[[Inputs], Floats]


def take(inputs: Inputs, rows: Rows | slice) -> Inputs:
    return [None if column is None else column.take(rows) for column in inputs]


def length(inputs: Inputs) -> int:
    return next(len(column) for column in inputs if column is not None)


@dataclass(frozen=True)
class Explanation:
    """Contributions, in rows by features."""

    contributions: Floats
    misses: Floats = field(default_factory=lambda: np.empty(0))  # by row, the gap to the output
    tolerance: Floats | None = None  # by row, the gap that an approximate method cannot order


Explain = Callable[[Inputs], Explanation]


@dataclass(frozen=True, kw_only=True)
class Method:
    """What the report says of how contributions are computed."""

    family: str
    words: str
    unit: Unit
    approximate: bool = False


class Explainer:
    """One model's ways to measure contributions. Each `Explain` that it gives can be pickled."""

    method: Method
    own: Explain | None = None  # a reference that the model brings, which needs no rows
    own_words = ""
    takes_background = True  # whether `against` works
    most_rows: int | None = None  # of a background
    typical_rows = 1_000  # that the constant baseline can afford
    batch = 2_000  # rows that are explained between reports of progress
    costly = False  # too slow to compute other references beside the declared one

    def against(self, inputs: Inputs, rows: Rows) -> tuple[Explain, Method]:
        """Contributions measured from the mean over these rows."""
        raise NotImplementedError


class AdditiveExplainer(Explainer):
    """A contribution is a feature's effect less a fixed figure: its mean, or its best."""

    def __init__(
        self, method: Method, effects: Explain, best: Floats | None = None, *, linear: bool = False
    ) -> None:
        """`best` is each feature's lowest effect, with NaN where only rows can show it."""
        self.method, self.effects, self.best, self.linear = method, effects, best, linear
        self.has_best = True

    def against(self, inputs: Inputs, rows: Rows) -> tuple[Explain, Method]:
        total, lowest, highest = 0.0, np.inf, -np.inf
        for effects in self._batches(inputs, rows):
            total += np.ascontiguousarray(effects.T).sum(axis=1)
            lowest, highest = np.fmin(lowest, effects.min(0)), np.fmax(highest, effects.max(0))
        # Where every row has one effect, rounding must not make that effect look adverse.
        return self.less(np.clip(total / len(rows), lowest, highest)), self.method

    def lowest(self, inputs: Inputs, rows: Rows) -> Floats:
        seen: Floats = np.min([it.min(axis=0) for it in self._batches(inputs, rows)], axis=0)
        return seen if self.best is None else np.where(np.isnan(self.best), seen, self.best)

    def less(self, baseline: Floats) -> Explain:
        return partial(_less, self.effects, baseline)

    def _batches(self, inputs: Inputs, rows: Rows) -> Iterator[Floats]:
        for start in range(0, len(rows), _BATCH):
            yield self.effects(take(inputs, rows[start : start + _BATCH])).contributions


def _less(effects: Explain, baseline: Floats, inputs: Inputs) -> Explanation:
    found = effects(inputs)
    return replace(found, contributions=np.round(found.contributions - baseline, 12))


@dataclass(frozen=True)
class EncodedModel:
    """An estimator, with the encoding of its inputs and the feature of each encoded column."""

    encode: Callable[[Inputs], Any]
    family: Any  # Additive or Trees
    owners: Rows  # the feature of each encoded column, or -1
    features: int
    sign: int = 1  # -1 if the family's figures rise as the risk falls

    def explanation(self, encoded: Any, values: Floats, base: Floats | float) -> Explanation:
        """Encoded columns summed into their features, then checked against the model's output."""
        sums = self.by_feature(values)
        misses = np.abs(base + sums.sum(axis=1) - self.family.output(encoded))
        return Explanation(self.sign * sums, misses)

    def by_feature(self, values: Floats) -> Floats:
        sums = np.zeros((self.features + 1, len(values)))
        for owner, column in zip(self.owners.tolist(), values.T, strict=True):
            sums[owner] += column
        return sums[:-1].T

    def effects(self, constant: float, inputs: Inputs) -> Explanation:
        encoded = self.encode(inputs)
        return self.explanation(encoded, self.family.effects(encoded), constant)

    def own_shapley(self, inputs: Inputs) -> Explanation:
        encoded = self.encode(inputs)
        return self.explanation(encoded, *self.family.shapley(encoded))

    def interventional(
        self, shapley: Callable[[Any], Floats], base: float, inputs: Inputs
    ) -> Explanation:
        encoded = self.encode(inputs)
        # Gains and losses that cancel must come to zero, which is not adverse.
        return self.explanation(encoded, np.round(shapley(encoded), 12), base)


def exact_explainer(
    parts: Sequence[EncodedModel], sample: Inputs, calibrated: bool = False
) -> Explainer:
    """The mean over a calibrated model's folds. `sample` is any rows that the model scores."""
    family = parts[0].family
    method = Method(family=name_of(family), words=family.words, unit=family.unit)
    if calibrated:
        words = f"{method.words}, of the score before calibration"
        method = replace(method, family=f"calibrated {method.family}", words=words)
    if isinstance(family, Trees):
        return TreeExplainer(method, parts)
    assert isinstance(family, Additive)
    each = []
    for part in parts:
        encoded = part.encode(sample)
        rest = part.family.output(encoded) - part.family.effects(encoded).sum(axis=1)
        each.append(partial(part.effects, float(np.median(rest))))
    best = _best(parts[0]) if len(parts) == 1 else None
    return AdditiveExplainer(method, partial(_mean_of, each), best, linear=family.is_linear)


def name_of(family: Family) -> str:
    return family.name or type(family.estimator).__name__


class TreeExplainer(Explainer):
    """The library's own TreeSHAP, or interventional SHAP where rows are chosen."""

    own_words = "the average over the model's training rows, as its trees record them"
    most_rows = 50_000

    def __init__(self, method: Method, parts: Sequence[EncodedModel]) -> None:
        self.method, self._parts = method, parts
        self.own = partial(_mean_of, [part.own_shapley for part in parts])
        effort = 1 + float(sum(part.family.effort for part in parts))
        self.typical_rows = int(np.clip(_EFFORT / effort, 100, self.typical_rows))
        self.batch = 2 * self.typical_rows
        self.takes_background = all(part.family.takes_background() for part in parts)
        self.costly = effort > _EFFORT / 500

    def against(self, inputs: Inputs, rows: Rows) -> tuple[Explain, Method]:
        each = []
        for part in self._parts:
            encoded = part.encode(take(inputs, rows))
            base = float(np.mean(part.family.output(encoded), dtype=float))
            each.append(partial(part.interventional, part.family.against(encoded), base))
        words = f"interventional {self.method.words}"
        return partial(_mean_of, each), replace(self.method, words=words)


def _best(part: EncodedModel) -> Floats | None:
    if (ends := part.family.extremes()) is None:
        return None
    # Several columns of one feature, such as one-hot flags, are not all at their best together.
    alone = part.by_feature(np.ones((1, len(part.owners))))[0] == 1
    return np.where(alone, (part.sign * part.by_feature(ends)).min(axis=0), np.nan)


def _mean_of(each: Sequence[Explain], inputs: Inputs) -> Explanation:
    found = [explain(inputs) for explain in each]
    return Explanation(
        np.mean([it.contributions for it in found], axis=0),
        np.max([it.misses for it in found], axis=0),
    )


class SampledExplainer(Explainer):
    """For a model whose parts allow nothing exact. `feature_of` has each input's feature, or -1."""

    typical_rows, batch = 100, 4

    def __init__(self, family: str, predict: Probability, feature_of: Rows) -> None:
        words = "model-agnostic SHAP, by sampling"
        self.method = Method(family=family, words=words, unit="probability", approximate=True)
        self._predict, self._feature_of = predict, feature_of
        walks = _PREDICTIONS // (2 * (feature_of.max() + 1))
        self.most_rows = int(np.clip(walks, _FEWEST_WALKS, _MOST_WALKS))

    def against(self, inputs: Inputs, rows: Rows) -> tuple[Explain, Method]:
        return _Walks(self._predict, self._feature_of, take(inputs, np.tile(rows, 2))), self.method


class _Walks:
    """Walk from each background row to the instance, a feature at a time, and credit each step.

    Each order is also walked in reverse, which makes the estimate exact up to pairs of features.
    """

    def __init__(self, predict: Probability, feature_of: Rows, starts: Inputs) -> None:
        self._predict, self._feature_of, self._starts = predict, feature_of, starts
        self._at_start = predict(starts)
        walks, self._features = length(starts), int(feature_of.max()) + 1
        forward = np.random.default_rng(0).random((walks // 2, self._features)).argsort(axis=1)
        self._turn = np.vstack([forward, self._features - 1 - forward])  # when a feature switches
        pieces = min(walks, 1 + walks * self._features * len(feature_of) // _CELLS)
        self._batches = np.array_split(np.arange(walks), pieces)

    def __call__(self, inputs: Inputs) -> Explanation:
        starts = [
            None if start is None or column is None else start.after(column.levels)
            for start, column in zip(self._starts, inputs, strict=True)
        ]
        contributions = np.zeros((length(inputs), self._features))
        tolerance = np.zeros(len(contributions))
        for row in range(len(contributions)):
            paths = np.vstack([self._paths(starts, inputs, row, it) for it in self._batches])
            steps = np.diff(paths, axis=1, prepend=self._at_start[:, None])
            credits = np.take_along_axis(steps, self._turn, axis=1)
            contributions[row] = credits.mean(axis=0)
            tolerance[row] = _tolerance(credits, contributions[row])
        reached = self._at_start.mean() + contributions.sum(axis=1)
        return Explanation(contributions, np.abs(reached - self._predict(inputs)), tolerance)

    def _paths(self, starts: Inputs, inputs: Inputs, row: int, walks: Rows) -> Floats:
        mixed = list(starts)
        for at, (start, column) in enumerate(zip(starts, inputs, strict=True)):
            if start is not None and column is not None:
                switched = self._turn[walks, self._feature_of[at], None] <= range(self._features)
                values = np.where(switched, column.values[row], start.values[walks, None])
                mixed[at] = replace(start, values=values.ravel())
        return self._predict(mixed).reshape(len(walks), self._features)


def _tolerance(credits: Floats, contributions: Floats) -> float:
    """Two standard errors of the gap between neighbours among the most adverse features."""
    by_walk = np.mean(np.split(credits, 2), axis=0)[:, np.argsort(-contributions)[: _LEADING + 1]]
    gaps = np.diff(by_walk, axis=1)
    return float(2 * np.median(gaps.std(axis=0)) / np.sqrt(len(gaps))) if gaps.size else 0.0
