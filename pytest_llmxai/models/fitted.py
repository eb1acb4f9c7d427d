"""Logistic regression and XGBoost, encoded, tuned and fitted here."""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from threadpoolctl import threadpool_limits

from pytest_llmxai.data.columns import Column
from pytest_llmxai.data.dataset import feature_places, gather
from pytest_llmxai.data.row_order import split
from pytest_llmxai.data.tables.names import folded, match, quoted
from pytest_llmxai.data.tables.table import Floats, Mask, Rows
from pytest_llmxai.models.explainers import EncodedModel, Inputs, exact_explainer, take
from pytest_llmxai.models.families import family_of
from pytest_llmxai.models.leaks import leaks
from pytest_llmxai.models.model_files import missing_openmp
from pytest_llmxai.models.scored import Curve, Decisions, DeclineRule, ModelJob, Scored, decide_all
from pytest_llmxai.models.store_keys import tuning_key
from pytest_llmxai.study.errors import StudyError, suggest
from pytest_llmxai.study.prepared import Progress
from pytest_llmxai.study.spec import group_column
from pytest_llmxai.study.text import count, one_line

MOST_CATEGORIES = 100
FOLDS = 5
Params = dict[str, Any]
HeldOut = tuple[Params, Floats]

_PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0)
_DEPTHS = (2, 3, 4)
_ROUNDS = (25, 50, 75, 100, 150, 200)
_BOOSTING = {"learning_rate": 0.1, "min_child_weight": 5, "subsample": 0.8, "colsample_bytree": 0.8}

TUNING_ROWS = 50_000
TYPICAL_ROWS = 10_000
_PROTECTED = re.compile(
    r"(?:^|_)(?:sex|gender|race|ethnic(?:ity)?|religion|colou?r|marital|national(?:ity)?)(?:_|$)"
)


class Encoding:
    """Turns any rows into the matrix that the model takes."""

    def __init__(self, training: Sequence[Column], *, linear: bool) -> None:
        self._steps = [_step(column, linear) for column in training]
        widths = [step(np.empty((0, 1))).shape[1] for step in self._steps]
        self.owners = np.repeat(np.arange(len(training)), widths)  # the input of each column
        self._type = np.float64 if linear else np.float32

    def __call__(self, inputs: Inputs) -> Floats:
        steps = zip(self._steps, inputs, strict=True)
        blocks = [step(it.values[:, None]) for step, it in steps if it is not None]
        encoded: Floats = np.hstack(blocks, dtype=self._type)
        return encoded


def _step(column: Column, linear: bool) -> Callable[[Floats], Floats]:
    seen = column.values
    if column.kind == "category":
        # Missing is a category like any other. One that is rare or new has no column.
        codes, times = np.unique(np.nan_to_num(seen, nan=-1), return_counts=True)
        kept = np.sort(codes[np.argsort(-times, kind="stable")[:MOST_CATEGORIES]])
        return partial(_one_hot, kept)
    if not linear:
        return np.asarray
    median = np.nanmedian(seen)
    scale = np.nan_to_num(seen, nan=median).std() or 1.0
    return partial(_scaled, median, scale, bool(np.isnan(seen).any()))


def _one_hot(kept: Floats, values: Floats) -> Floats:
    return np.asarray(np.nan_to_num(values, nan=-1) == kept)


def _scaled(median: float, scale: float, gaps: bool, values: Floats) -> Floats:
    # Not centred: the intercept takes the mean, and coefficient × this is the raw contribution.
    filled = np.nan_to_num(values, nan=median) / scale
    return np.hstack([filled, np.isnan(values)]) if gaps else filled


class Tuned(Struct):
    params: Params
    threshold: float


def estimator(kind: str, params: Params) -> Any:
    """One thread each, so that no sum depends on the number of cores."""
    if kind == "logistic":
        from sklearn.linear_model import LogisticRegression

        defaults = {"solver": "newton-cholesky", "max_iter": 1000, "random_state": 0}
        return LogisticRegression(**defaults | params)
    from xgboost import XGBClassifier

    return XGBClassifier(**{"random_state": 0} | params | {"n_jobs": 1})


def tune(
    kind: str, given: Params | None, inputs: Floats, outcomes: Mask, progress: Progress
) -> Tuned:
    """Rows come in a shuffled order, so dealing each class out in turn makes stratified folds."""
    fold = np.empty(len(outcomes), dtype=np.intp)
    for members in (outcomes, ~outcomes):
        fold[members] = np.arange(members.sum()) % FOLDS

    def held_out(params: Params, number: int) -> list[HeldOut]:
        model = estimator(kind, params).fit(inputs[fold != number], outcomes[fold != number])
        predict = partial(model.predict_proba, inputs[fold == number])
        if kind == "logistic" or given is not None:
            return [(params, predict()[:, 1])]
        return [
            (params | {"n_estimators": rounds}, predict(iteration_range=(0, rounds))[:, 1])
            for rounds in _ROUNDS
        ]

    grid = _grid(kind) if given is None else [given]
    trials: list[Sequence[HeldOut]] = []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, FOLDS)) as threads:
        running = [[threads.submit(held_out, it, n) for n in range(FOLDS)] for it in grid]
        for done, folds in enumerate(running):
            progress(f"cross-validating, setting {done + 1} of {len(grid)}")
            trials += zip(*(future.result() for future in folds), strict=True)

    def pr_auc(trial: Sequence[HeldOut]) -> float:
        return sum(Curve(outcomes[fold == n], it).pr_auc() for n, (_, it) in enumerate(trial))

    best = max(trials, key=pr_auc)
    predictions = np.empty(len(outcomes))
    for number, (_, predicted) in enumerate(best):
        predictions[fold == number] = predicted
    return Tuned(best[0][0], Curve(outcomes, predictions).best_threshold())


def _grid(kind: str) -> list[Params]:
    if kind == "logistic":
        return [{"C": penalty} for penalty in _PENALTIES]
    return [{"max_depth": depth, "n_estimators": _ROUNDS[-1], **_BOOSTING} for depth in _DEPTHS]


def score(job: ModelJob) -> Scored:
    dataset, kind, outcomes = job.dataset, job.spec.kind, job.dataset.outcomes
    assert kind is not None
    if outcomes is None:
        raise StudyError(f"{job.where} needs outcomes. Name their column in data.target.")
    where = f"{job.where}: {dataset.table.label}"
    training, test = split(dataset.ids, dataset.usable, outcomes, where)
    columns, notes = _columns(job, training)
    headers = {name: column.header for name, column in columns.items()}
    groups = {
        group: [name for name in names if match(name, headers) or not dataset.has(name)]
        for group, names in job.spec.groups.items()
    }
    features, inputs = gather(dataset, headers, groups, job.where), list(columns.values())
    _refuse_leaks(job, inputs, outcomes, training)
    encode = Encoding([it.take(training) for it in inputs], linear=kind == "logistic")
    model, tuned = _fit(job, kind, encode(take(inputs, training)), outcomes[training])
    if len(training) > TUNING_ROWS:
        notes.append(f"Cross-validation used {TUNING_ROWS:,} of {len(training):,} training rows.")
    # Predictions do not depend on the number of threads, so they may use every core.
    family = family_of(model if kind == "logistic" else model.set_params(n_jobs=None))
    part = EncodedModel(
        encode, family, feature_places(features, len(inputs))[encode.owners], len(features)
    )
    decide, explainer = (
        partial(_decide, part),
        exact_explainer([part], take(inputs, training[:100])),
    )
    explainer.typical_rows = TYPICAL_ROWS
    return Scored(
        origin="fitted",
        decide=decide,
        explainer=explainer,
        rule=DeclineRule(job.spec.threshold or tuned.threshold),
        features=features,
        inputs=inputs,
        decisions=decide_all(decide, inputs, dataset.table),
        pool=test,
        training=training,
        population=np.sort(training),
        params={
            name: value if isinstance(value, int | float) else str(value)
            for name, value in sorted(tuned.params.items())
        },
        notes=notes,
    )


def _decide(part: EncodedModel, inputs: Inputs) -> Decisions:
    return Decisions(part.family.probabilities(part.encode(inputs))[:, 1])


def _columns(job: ModelJob, training: Rows) -> tuple[dict[str, Column], list[str]]:
    dataset, notes = job.dataset, []
    candidates = dataset.candidates()
    # Gates are grouped by such a column to compare applicants, and not to score them on it.
    grouped = {dataset.find(group_column(it.by), "a gate") for it in job.study.gates if it.by}
    asked = grouped - dataset.listed.keys() - dataset.allowed.keys()
    if kept_out := [it for it in candidates if it in asked and _PROTECTED.search(folded(it))]:
        notes.append(f"Gates are grouped by {quoted(kept_out)}, so the model is not fitted on it.")
    dataset.check_count(len(candidates) - len(kept_out))
    columns = {name: dataset.column(it) for name, it in candidates.items() if name not in kept_out}
    idle = [name for name, column in columns.items() if not column.varies(training)]
    dataset.check_count(len(columns) - len(idle))
    if idle:
        notes.append(f"Dropped {count(len(idle), 'empty or constant column')}: {quoted(idle, 50)}.")
    return {name: it for name, it in columns.items() if name not in idle}, notes


def _refuse_leaks(job: ModelJob, columns: list[Column], outcomes: Mask, training: Rows) -> None:
    unlisted = [column for column in columns if column.header not in job.dataset.allowed]
    if leaking := [it.header for it in unlisted if leaks(it, outcomes, training)]:
        raise StudyError(
            f"{job.where}: {quoted(leaking, 50)} alone almost separates bad from good, so it "
            "looks like a leak from after the decision. List it under data.drop, or under "
            "data.allow if it is known when deciding."
        )


def _tuned(job: ModelJob, kind: str, inputs: Floats, outcomes: Mask) -> Tuned:
    """The study's own settings, or else stored ones, or else those that cross-validation finds."""
    given = job.spec.params
    if given is not None and isinstance(job.spec.threshold, float):
        return Tuned(given, job.spec.threshold)
    key = tuning_key(kind, given, inputs, outcomes)
    if job.store and (stored := job.store.get(key)):
        return msgspec.msgpack.decode(stored, type=Tuned)
    tuned = tune(kind, given, inputs, outcomes, lambda step: job.progress(f"{job.name}: {step}"))
    if job.store:
        job.store.put(key, msgspec.msgpack.encode(tuned))
    return tuned


def _fit(job: ModelJob, kind: str, inputs: Floats, outcomes: Mask) -> tuple[Any, Tuned]:
    given = job.spec.params
    try:
        known = estimator(kind, {}).get_params()
    except Exception as error:
        if remedy := missing_openmp(error):
            raise StudyError(f"{job.where} cannot be fitted. {remedy}") from None
        raise
    for name in (given or {}).keys() - known.keys():
        raise StudyError(f'{job.where}.params has no "{name}". {suggest(name, known)}')
    for name in (given or {}).keys() & {"objective", "booster", "missing"}:
        raise StudyError(
            f"{job.where}.params.{name} would change what the contributions mean. "
            "Remove it, or fit the model yourself and name its file in `path`."
        )

    try:
        with threadpool_limits(1, "blas"):
            tuned = _tuned(job, kind, inputs[:TUNING_ROWS], outcomes[:TUNING_ROWS])
            job.progress(f"{job.name}: fitting on {count(len(inputs), 'row')}")
            return estimator(kind, tuned.params).fit(inputs, outcomes), tuned
    except (ValueError, TypeError) as error:
        if not given:
            raise
        raise StudyError(
            f"{job.where}.params cannot be fitted: {one_line(str(error))} "
            "Fix them, or remove them to tune the model."
        ) from None
