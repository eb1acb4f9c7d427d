"""One model on every row of a study's data. Samples are drawn from it, and audits read it all."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import replace as with_fields
from importlib import import_module
from typing import Any

import numpy as np
from msgspec.structs import replace

from pytest_llmxai.data.columns import Column
from pytest_llmxai.data.dataset import Dataset, Feature, read_dataset
from pytest_llmxai.data.dictionary import DictionaryFile
from pytest_llmxai.data.input_files import needs_every_reason, sources
from pytest_llmxai.data.tables.table import Floats, Mask, Rows
from pytest_llmxai.models.background import References
from pytest_llmxai.models.explainers import AdditiveExplainer, Explain, Explanation, Inputs, take
from pytest_llmxai.models.model_keys import origin_of
from pytest_llmxai.models.scored import Curve, Decisions, DeclineRule, ModelJob, Scored
from pytest_llmxai.store.database import Store
from pytest_llmxai.study.conditions import names_in
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.paths import cell_items
from pytest_llmxai.study.prepared import Dictionary, Instance, ModelCard, Prepared, Progress, Ranges
from pytest_llmxai.study.spec import Study
from pytest_llmxai.study.text import count

ADDITIVITY = 1e-4

_MOST_CATEGORIES = 60
_COSTLY = "The model is too large to compute the other references beside the declared one."
_PROGRESS_SECONDS = 2


@dataclass(frozen=True)
class InstanceMaker:
    """All that turns rows into instances. It holds none of the data's rows, and pickles."""

    names: list[str]
    rule: DeclineRule
    explain: Explain
    raw: Explain | None  # coefficient × value, where the study asks for that

    def make(
        self,
        inputs: Inputs,
        features: Sequence[Feature],
        decisions: Decisions,
        policies: Mapping[str, list[list[str]]],
        **others: Sequence[Any],
    ) -> tuple[list[Instance], Explanation]:
        """`others` are more fields of an instance, each by row. The caller checks additivity."""
        explained = self.explain(inputs)
        measured = self.by_name(explained.contributions)
        policy = by_row(policies, len(measured))
        declined = self.rule.declines(decisions).tolist()
        fields: dict[str, Sequence[Any]] = {
            "declined": [
                it or any(rules.values()) for it, rules in zip(declined, policy, strict=True)
            ],
            "values": by_row({it.name: it.shown() for it in features}, len(measured)),
            "contributions": measured,
            "policy": policy,
            "probability": [None] * len(measured),
            **others,
        }
        if self.raw:
            fields["contributions"] = self.by_name(self.raw(inputs).contributions)
            fields["centred"] = measured
        for name, figures in (
            ("probability", decisions.probability),
            ("score", decisions.points),
            ("threshold" if self.rule.cutoff is None else "cutoff", decisions.limits),
            ("tolerance", explained.tolerance),
        ):
            if figures is not None:
                fields[name] = figures.tolist()
        return [Instance(**it) for it in by_row(fields, len(measured))], explained

    def by_name(self, contributions: Floats) -> list[dict[str, float]]:
        rows = np.add(contributions, 0.0).tolist()  # -0.0 becomes 0.0
        return [dict(zip(self.names, row, strict=True)) for row in rows]


def by_row(columns: Mapping[str, Sequence[Any]], rows: int) -> list[dict[str, Any]]:
    if not columns:
        return [{} for _ in range(rows)]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def open_portfolio(
    study: Study,
    model: str,
    store: Store | None,
    progress: Progress,
    dataset: Dataset | None = None,
) -> "Portfolio":
    """Pass another portfolio's `dataset` to read a study's data once for all of its models."""
    files = sources(study, model)
    dataset = dataset or read_dataset(study, files["data"], progress)
    job = ModelJob(
        study=study, name=model, dataset=dataset, files=files, store=store, progress=progress
    )
    return Portfolio(job, score_model(job))


def score_model(job: ModelJob) -> Scored:
    whole, rows = job.dataset, np.flatnonzero(job.dataset.applies[job.name])
    if job.spec.applies:
        job = with_fields(job, dataset=whole.only(rows), whole=whole)
        if not len(job.dataset.usable):
            raise StudyError(f"{job.where} applies to no bad or good row. Remove data.target.")
    # Each origin imports only the libraries that it needs.
    scored: Scored = import_module(f".{origin_of(job.spec).module}", __package__).score(job)
    scored = with_fields(scored, decisions=job.with_limits(scored.decisions, job.dataset.table))
    return scored.among(rows, len(whole)) if job.whole else scored


class Portfolio:
    """A model's decision on every row of the data, and the reference of any row on request.

    Arrays have one entry for each row. `pool` and `training` hold row numbers.
    """

    def __init__(self, job: ModelJob, model: Scored) -> None:
        if not model.reconciled:
            model.check_unreconciled()
        self._job, self.model, self.spec = job, model, job.spec
        self.dataset = dataset = job.dataset
        self.where = job.where  # starts a message about the model
        self.label = dataset.table.label  # the data file, as messages show it
        self.ids = dataset.ids
        self.outcomes = dataset.outcomes  # False for a row that is neither bad nor good
        self.risk = model.rule.risk(model.decisions)  # orders rows, with or without probabilities
        self.applies = dataset.applies[job.name]  # the rows that the model claims
        self.claims = dataset.claims  # how many models claim each row, in a study with `applies`
        self.scored: Mask = ~np.isnan(self.risk)
        self.problems: dict[int, str] = {}  # why a row is not scored, where that is known
        self.pool = model.pool  # what the model is measured on, and instances come from
        self.training = model.training  # where examples come from
        self.code_files = model.code_files  # the team's own code, relative to the study file
        self._has_outcome = np.zeros(len(dataset), dtype=bool)
        self._has_outcome[dataset.usable] = True
        self._largest_miss: float | None = None
        names, raw = [feature.name for feature in model.features], self._raw()
        with model.guard():
            self._references = References(job, model)
            self.maker = InstanceMaker(names, model.rule, self._references.declared.explain, raw)
            magnitudes, ranges = self._typical_rows()
        self._template = Prepared(
            card=self._card(),
            instances=[],
            examples=[],
            shots={},
            mean_magnitude=magnitudes,
            dictionary=self._dictionary(),
            ranges=ranges,
        )
        self._beside = {
            name: [dataset.column(dataset.find(name, "the dictionary's `requires`"))]
            for condition in self.template.dictionary.requires.values()
            for name in names_in(condition)
            if name not in names
        } | dataset.notices

    @property
    def template(self) -> Prepared:
        """The card, dictionary and constant baseline, with no instances and no strata."""
        card = replace(self._template.card, additivity_error=self._largest_miss)
        return replace(self._template, card=card)

    def declined(self, *policy_columns: str | None) -> Mask:
        """Rows that the model declines, or a rule in one of these columns, or another action."""
        declined = self.model.rule.declines(self.model.decisions)
        declined |= self.dataset.other_action & self.scored
        for column in filter(None, policy_columns):
            declined |= self.dataset.policies[column].applies & self.scored
        return declined

    def segment_texts(self, column: str, rows: Rows | slice = slice(None)) -> list[str]:
        """Each row's text in a column that a gate names. It is empty for an empty cell."""
        return [str(it or "") for it in self.dataset.segments[column].take(rows).shown()]

    def instances(
        self, rows: Iterable[int], strata: Sequence[str] | None = None, *, alternatives: bool = True
    ) -> list[Instance]:
        """The instances of scored rows, in the order given. Their stratum is "random" by default.

        With `alternatives`, each that is declined has its contributions under the other methods.
        """
        wanted, found = np.fromiter(rows, np.intp), list[Instance]()
        with self.model.guard():
            for batch in self._batches(wanted):
                named = strata[len(found) :][: len(batch)] if strata else ["random"] * len(batch)
                made = self._make(batch, named)
                found += self._with_alternatives(batch, made) if alternatives else made
        return found

    def _make(self, rows: Rows, strata: Sequence[str]) -> list[Instance]:
        dataset, model = self.dataset, self.model
        outcomes = np.full(len(rows), None)
        if self.outcomes is not None:
            outcomes = np.where(self._has_outcome[rows], self.outcomes[rows], outcomes)
        made, explained = self.maker.make(
            take(model.inputs, rows),
            [feature.take(rows) for feature in model.features],
            model.decisions.take(rows),
            {name: policy.reasons(rows) for name, policy in dataset.policies.items()},
            id=[self.ids[row] for row in rows.tolist()],
            stratum=strata,
            outcome=outcomes.tolist(),
            beside=by_row({key: _filled(it, rows) for key, it in self._beside.items()}, len(rows)),
            segments=by_row(
                {it: self.segment_texts(it, rows) for it in dataset.segments}, len(rows)
            ),
        )
        self._check(rows, explained)
        return made

    def _with_alternatives(self, rows: Rows, made: list[Instance]) -> list[Instance]:
        if not (places := [at for at, instance in enumerate(made) if instance.declined]):
            return made
        inputs, others = take(self.model.inputs, rows[places]), {}
        for name, explain in self._references.alternatives.items():
            # The declared reference is sound, so a fault in another one must not stop the run.
            if ((explained := explain(inputs)).misses <= ADDITIVITY).all():
                others[name] = self.maker.by_name(explained.contributions)
        for at, alternatives in zip(places, by_row(others, len(places)), strict=True):
            made[at] = replace(made[at], alternatives=alternatives)
        return made

    def _dictionary(self) -> Dictionary:
        dataset, names = self.dataset, self.maker.names
        dictionary = Dictionary(features=names)
        if source := self._job.files.get("dictionary"):
            dictionary = DictionaryFile(source, dataset.settings.encoding).about(
                names,
                partial=not needs_every_reason(self._job.study),
                policy=[name for policy in dataset.policies.values() for name in policy.names],
            )
        found = {feature.name: feature.categories() for feature in self.model.features}
        # A feature with many categories may hold applicants' own words, so none of them is listed.
        few = {name: sorted(it) for name, it in found.items() if 0 < len(it) <= _MOST_CATEGORIES}
        return replace(dictionary, categories=few | dictionary.categories)

    def _card(self) -> ModelCard:
        dataset, model, spec, pool = self.dataset, self.model, self._job.spec, self.pool
        reference, curve = self._references.declared, None
        if self.outcomes is not None and 0 < self.outcomes[pool].sum() < len(pool):
            curve = Curve(self.outcomes[pool], self.risk[pool])
        method, own = reference.method, spec.limit_columns
        declined = model.rule.declines(model.decisions)[pool]
        notes = [f'Each row has its own {key}, in "{name}".' for key, name in own.items()]
        return ModelCard(
            origin=model.origin,
            family=method.family,
            method=method.words.replace("(value − mean)", "value")
            if self.maker.raw
            else method.words,
            unit=method.unit,
            contribution=spec.contribution,
            approximate=method.approximate,
            additivity_error=None,
            reconciled=model.reconciled,
            score_waived=spec.score is False,
            pr_auc=curve.pr_auc() if curve else None,
            macro_f1=curve.macro_f1(int(declined.sum())) if curve else None,
            ks=curve.ks() if curve else None,
            threshold=None if isinstance(it := model.rule.threshold, str) else it,
            cutoff=None if isinstance(it := model.rule.cutoff, str) else it,
            reference=spec.reference,
            reference_rows=reference.rows,
            reference_words=reference.words,
            features=self.maker.names,
            params=model.params,
            rows=len(pool),
            rows_left_out=int((self.applies & ~self._has_outcome).sum()),
            strata={},
            notes=[*dataset.table.notes, *model.notes, *notes, *[_COSTLY] * model.explainer.costly],
        )

    def _raw(self) -> Explain | None:
        explainer = self.model.explainer
        if self._job.spec.contribution != "raw":
            return None
        if not isinstance(explainer, AdditiveExplainer) or not explainer.linear:
            raise StudyError(
                f'{self.where}.contribution is "raw", which needs a model that is linear in each '
                f"feature, but this one is explained by {explainer.method.words}. Remove the key."
            )
        return explainer.effects

    def _typical_rows(self) -> tuple[dict[str, float], dict[str, Ranges]]:
        """Each feature's mean absolute contribution, and the values at which it helps and hurts."""
        model, explain = self.model, self.maker.raw or self.maker.explain
        typical = self.training[: model.explainer.typical_rows]
        sizes, effects = [], []
        for rows in self._batches(typical):
            explained = explain(take(model.inputs, rows))
            self._check(rows, explained)
            sizes.append(np.abs(explained.contributions))
            centred = self.maker.explain(take(model.inputs, rows)) if self.maker.raw else explained
            effects.append(centred.contributions)
        ranges = {
            feature.name: _ranges(numbers[typical], effect)
            for feature, effect in zip(model.features, np.vstack(effects).T, strict=True)
            if (numbers := feature.numbers()) is not None
        }
        return self.maker.by_name(np.vstack(sizes).mean(axis=0, keepdims=True))[0], ranges

    def _batches(self, rows: Rows) -> Iterator[Rows]:
        step, said = self.model.explainer.batch, time.monotonic()
        for done in range(0, len(rows), step):
            if time.monotonic() - said > _PROGRESS_SECONDS:
                said, words = time.monotonic(), self._references.declared.method.words
                self._job.progress(f"{self._job.name}: {words}, {done:,} of {len(rows):,} rows")
            yield rows[done : done + step]

    def _check(self, rows: Rows, explained: Explanation) -> None:
        if (wrong := ~(explained.misses <= ADDITIVITY)).any():
            raise StudyError(
                f"{self.where}: contributions miss the model's own output by up to "
                f"{explained.misses.max():.2g} on {count(int(wrong.sum()), 'row')}, first on row "
                f"{self.dataset.table.lines[rows[wrong.argmax()]]} of {self.label}. A wrong "
                "reference would make every score wrong. Export the model's contributions and "
                "name them in `attributions`."
            )
        if len(explained.misses):
            self._largest_miss = max(self._largest_miss or 0.0, float(explained.misses.max()))


def _filled(columns: Sequence[Column], rows: Rows) -> list[list[object]]:
    """Each row's values in these columns. A cell of text may list several."""
    cells = zip(*(column.take(rows).shown() for column in columns), strict=True)
    return [[it for cell in row for it in cell_items(cell) if it is not None] for row in cells]


def _ranges(values: Floats, contributions: Floats) -> Ranges:
    # With reference = "best" no contribution is favourable, so the least adverse count as helping.
    helps = contributions < 0 if (contributions < 0).any() else contributions == contributions.min()
    groups = (values[rows & ~np.isnan(values)] for rows in (helps, ~helps & (contributions > 0)))
    middles = (np.quantile(it, (0.25, 0.75)).tolist() if len(it) else None for it in groups)
    return Ranges(*((it[0], it[1]) if it else None for it in middles))
