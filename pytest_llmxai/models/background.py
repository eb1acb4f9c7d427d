"""Whom an applicant is compared with. It depends on the files alone, and never on a sample."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np
from msgspec.structs import replace

from pytest_llmxai.data.columns import read_like
from pytest_llmxai.data.dataset import blank_missing, claimed
from pytest_llmxai.data.row_order import FixedOrder
from pytest_llmxai.data.tables.names import match
from pytest_llmxai.data.tables.table import Floats, Mask, Rows
from pytest_llmxai.data.tables.table_files import read_table
from pytest_llmxai.models.attribution_file import read_attributions
from pytest_llmxai.models.explainers import AdditiveExplainer, Explain, Inputs, Method
from pytest_llmxai.models.family import Unusable
from pytest_llmxai.models.scored import ModelJob, Scored, decide_all
from pytest_llmxai.study import spec
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.text import count

NEAR = 0.05
# A background with a smaller share of approvals is taken for a file of declines. The limit is
# lower for a file that the study names as its background.
_FEWEST_APPROVED, _FEWEST_APPROVED_IF_NAMED = 0.2, 0.01
_MOST_ROWS_OF_ALTERNATIVE = 2_000


@dataclass(frozen=True)
class Reference:
    """One way to measure contributions, with what the report says of it."""

    explain: Explain
    method: Method
    words: str
    rows: int | None = None


@dataclass(frozen=True)
class _Background:
    label: str
    in_fixed_order: FixedOrder
    inputs: Inputs
    rows: Rows  # those that the model scores
    risk: Floats  # above each row's own limit
    approved: Mask


class References:
    """A model's declared reference, and those that it did not declare."""

    def __init__(self, job: ModelJob, scored: Scored) -> None:
        self._job, self._scored, self._explainer = job, scored, scored.explainer
        self.declared = self._measure(job.spec.reference, self._explainer.most_rows)

    @cached_property
    def alternatives(self) -> dict[str, Explain]:
        """The other methods, as far as the model and the background allow them."""
        found: dict[str, Explain] = {}
        most = self._explainer.most_rows
        for name in () if self._explainer.costly else get_args(spec.ReferenceMethod):
            try:
                if name != self._job.spec.reference:
                    limit = most and min(most, _MOST_ROWS_OF_ALTERNATIVE)
                    found[name] = self._measure(name, limit).explain
            except (StudyError, Unusable):
                continue
        return found

    def _measure(self, name: str, most_rows: int | None) -> Reference:
        explainer, named = self._explainer, self._job.spec.background is not None
        if name == "average" and explainer.own and not named:
            return Reference(explainer.own, explainer.method, explainer.own_words)
        if name == "best":
            return self._best()
        if not explainer.takes_background:
            raise Unusable("cannot be compared with chosen rows.")
        background = self._population(name)
        rows, kind = background.rows, "training row" if self._is_training() else "row"
        which = f"all {count(len(rows), kind)} of {background.label}"
        if name == "cutoff":
            rows = _nearest(background, self._job.spec.near or NEAR)
            which = f"the {count(len(rows), f'approved {kind}')} of {background.label}"
            which += f" nearest {'their own' if self._job.spec.limit_columns else 'the'} cutoff"
        if most_rows is not None:
            if len(rows) > most_rows:
                which = f"a fixed {most_rows:,} of {which}"
            rows = background.in_fixed_order(rows)[:most_rows]
        explain, method = explainer.against(background.inputs, rows)
        return Reference(explain, method, f"each feature's mean over {which}", len(rows))

    def _best(self) -> Reference:
        explainer = self._explainer
        if not isinstance(explainer, AdditiveExplainer) or not explainer.has_best:
            raise StudyError(
                f'{self._job.where}.reference is "best", which needs a model that adds one '
                f"effect for each feature, and this {explainer.method.family} does not. "
                'Use "cutoff" or "average".'
            )
        words = "each feature's most favourable value"
        if explainer.best is not None and not np.isnan(explainer.best).any():
            return Reference(explainer.less(explainer.best), explainer.method, words)
        background = self._population("best")
        explain = explainer.less(explainer.lowest(background.inputs, background.rows))
        words += f" in {count(len(background.rows), 'row')} of {background.label}"
        return Reference(explain, explainer.method, words, len(background.rows))

    def _is_training(self) -> bool:
        return self._scored.population is not None and self._job.spec.background is None

    def _population(self, name: str) -> _Background:
        """The background, if it can stand for all applicants."""
        job, background = self._job, self._background
        named, rows = job.spec.background is not None, len(background.rows)
        ruled_out = [] if named else [it.applies for it in job.dataset.policies.values()]
        approved = int((background.approved & ~np.any(ruled_out, axis=0))[background.rows].sum())
        remedy = (
            f"Name a file of all applicants, approved and declined, in models.{job.name}."
            f"background, and check its {'threshold' if job.spec.cutoff is None else 'cutoff'}."
        )
        fewest = _FEWEST_APPROVED_IF_NAMED if named else _FEWEST_APPROVED
        share = approved / max(rows, 1)
        if share < fewest and (name == "cutoff" or not self._is_training()):
            if not named and share >= _FEWEST_APPROVED_IF_NAMED:
                own = job.files.get("attributions", job.files["data"]).label
                remedy += f' If this file does hold them all, add background = "{own}".'
            raise StudyError(
                f"{job.where}: {rows - approved:,} of {count(rows, 'row')} of {background.label} "
                "are declined, so it cannot be the population that an applicant is compared "
                f"with. {remedy}"
            )
        declines_some = self._scored.rule.declines(self._scored.decisions).any()
        if named and name == "average" and approved == rows and declines_some:
            raise StudyError(
                f"{job.where}: every row of {background.label} is approved, so its average is not "
                f'that of all applicants. {remedy} Or set reference = "cutoff".'
            )
        return background

    @cached_property
    def _background(self) -> _Background:
        job, scored, dataset = self._job, self._scored, self._job.dataset
        table, order = dataset.table, dataset.in_fixed_order
        inputs, decisions = scored.inputs, scored.decisions
        if source := job.files.get("background"):
            job.progress(f"reading {source.label}")
            headers = [column.header for column in inputs if column is not None]
            if scored.origin == "attributions":
                table = read_attributions(source, dataset.settings)
            else:
                table = read_table(source, replace(dataset.settings, sheet=None), headers)
                blank_missing(table, dataset.settings.missing)
            known = {name: it for name, it in job.spec.applies.items() if match(name, table.cells)}
            table.keep(claimed(table, known, job.where))
            inputs = [None if it is None else read_like(table, it, job.where) for it in inputs]
            order = FixedOrder(list(map(str, range(len(table)))))
            decisions = job.with_limits(decide_all(scored.decide, inputs, table), table)
        risk, approved = scored.rule.excess(decisions), ~scored.rule.declines(decisions)
        rows = scored.population if self._is_training() else None
        rows = np.flatnonzero(~np.isnan(risk)) if rows is None else rows
        label = table.label + " that the model applies to" * bool(job.spec.applies)
        return _Background(label, order, inputs, rows, risk, approved)


def _nearest(background: _Background, share: float) -> Rows:
    """The riskiest approved rows, as a share of all rows, with any that tie with the last."""
    approved = background.rows[background.approved[background.rows]]
    wanted = min(len(approved), math.ceil(round(share * len(background.rows), 6)) or 1)
    risk = background.risk[approved]
    nearest: Rows = approved[risk >= np.partition(risk, -wanted)[-wanted]]
    return nearest
