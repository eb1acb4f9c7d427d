"""A model that is known only by a file of its attributions, in any of that file's layouts."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from pytest_llmxai.data.columns import Column, read_probabilities
from pytest_llmxai.data.dataset import Dataset, Feature, filled_ids, gather, read_ids
from pytest_llmxai.data.input_files import InputFile, too_large
from pytest_llmxai.data.tables.formats import format_of
from pytest_llmxai.data.tables.json_records import BadLine, JsonRecords, is_json
from pytest_llmxai.data.tables.names import folded, is_base_value, match, quoted
from pytest_llmxai.data.tables.table import (
    Floats,
    Rows,
    Table,
    blanked,
    emptied,
    factorize,
    to_arrow,
)
from pytest_llmxai.data.tables.table_files import read_table
from pytest_llmxai.data.tables.written_numbers import read_numbers
from pytest_llmxai.models.explainers import (
    AdditiveExplainer,
    Explain,
    Explanation,
    Inputs,
    Method,
    take,
)
from pytest_llmxai.models.reconcile import check_direction, reconcile
from pytest_llmxai.models.scored import CellError, Decisions, ModelJob, Scored
from pytest_llmxai.study import limits
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.spec import Data
from pytest_llmxai.study.text import count

_FEATURE = re.compile(r"(?:feature|variable)(?:_name)?")
_CONTRIBUTION = re.compile(r"(?:shap|contrib(?:ution)?|attribution|phi)s?(?:_?values?)?")

# What SHAP libraries export beside the features.
_AFFIX = re.compile(
    r"(?i)^(?:shap|contrib(?:ution)?|attr(?:ibution)?|phi)(?:[ _]value)?[ _.:]+"
    r"|[ _.]+(?:shap|contrib(?:ution)?|attribution)(?:[ _]value)?$"
)
_NO_NUMBER = (
    "there is no number. Give every row its probability and a signed contribution for each "
    "feature, 0 where it has none."
)


def read_attributions(source: InputFile, data: Data) -> Table:
    if format_of(source) == "text" and is_json(source):
        table = _json_table(source)
    else:
        settings = Data(encoding=data.encoding, decimal=data.decimal)
        table = read_table(source, settings, ["probability"])
    if (columns := long_columns(table.cells)) is None:
        return table
    if data.id is None:
        raise StudyError(
            f"{table.label} has a row for each applicant and feature. Set data.id to the column "
            "that names the applicant in both files."
        )
    return _widened(table, table.find(data.id, "data.id"), *columns)


def long_columns(header: Collection[str]) -> tuple[str, str] | None:
    """The columns of features and of contributions, if each row is about one feature."""
    features = [it for it in header if _FEATURE.fullmatch(folded(it))]
    amounts = [it for it in header if _CONTRIBUTION.fullmatch(folded(it))]
    # Beside any other column, "value" may be the applicant's own.
    if not amounts and len(header) <= 4 and (value := match("value", header)):
        amounts = [value]
    return (features[0], amounts[0]) if len(features) == len(amounts) == 1 else None


def _widened(table: Table, id_header: str, names: str, amounts: str) -> Table:
    applicant, _ = factorize(filled_ids(table, id_header))
    feature, features = factorize(table.text(names))
    if (feature < 0).any():
        raise StudyError(f"{table.place(names, feature.argmin())}: it is empty. Name the feature.")
    if len(features) > 2 * limits.FEATURES:
        raise StudyError(
            f"{table.label} names {len(features):,} features, and a model may have "
            f"{limits.FEATURES:,}. Check the column {quoted([names])}."
        )
    _, firsts = np.unique(applicant, return_index=True)
    cells = {id_header: table.cells[id_header].take(to_arrow(firsts))}
    if stated := match("probability", table.cells):
        cells[stated] = table.cells[stated].take(to_arrow(firsts))
        given, _ = factorize(table.text(stated))
        if (differs := (given >= 0) & (given != given[firsts][applicant])).any():
            raise StudyError(
                f"{table.place(stated, differs.argmax())}: it is not that of the applicant's "
                "first row. Keep the rows of one model and one decision."
            )
    for code, name in enumerate(features):
        rows, places = np.flatnonzero(feature == code), np.full(len(firsts), -1)
        places[applicant[rows]] = rows
        if (repeated := places[applicant[rows]] != rows).any():
            raise StudyError(
                f"{table.place(names, rows[repeated.argmax()])}: the applicant has this feature "
                "on a later row too. Keep one."
            )
        taken = table.cells[amounts].take(to_arrow(np.maximum(places, 0)))
        cells.setdefault(name, emptied(taken, to_arrow(places < 0)))
    return Table(table.label, cells, table.lines[firsts], table.decimal)


def _json_table(source: InputFile) -> Table:
    columns: dict[str, list[str]] = {}
    lines: list[int] = []
    for line, record in JsonRecords(source):
        if not isinstance(record, tuple):
            problem = record if isinstance(record, BadLine) else "it is not a JSON object."
            raise StudyError(f"{source.label}, row {line}: {problem}")
        if len(lines) * len(columns) * 8 > limits.DATA_BYTES:
            raise too_large(source.label)
        for key, value in record:
            is_nested = isinstance(value, tuple) and _CONTRIBUTION.fullmatch(folded(key))
            for name, cell in value if is_nested else [(key, value)]:
                if name not in columns:
                    columns[name] = [""] * len(lines)
                column = columns[name]
                if len(column) > len(lines) or len(columns) > 2 * limits.FEATURES:
                    raise StudyError(
                        f"{source.label}, row {line}: {quoted([name])} is given twice, or is one "
                        "key too many. Give every row the same keys, once each."
                    )
                column.append("" if cell is None else str(cell).strip())
        lines.append(line)
        for column in columns.values():
            column.extend([""] * (len(lines) - len(column)))
    cells = {name: blanked(pa.chunked_array([to_arrow(it)]), [""]) for name, it in columns.items()}
    return Table(source.label, cells, np.array(lines), ".")


class _Given(AdditiveExplainer):
    """Attributions as given. Moving their baseline is exact only if the model is additive."""

    own_words = "the baseline of the tool that wrote the file"

    def __init__(self, features: list[Feature], additive: bool) -> None:
        method = Method(family="attributions file", words="given in a file", unit="as given")
        super().__init__(method, partial(_summed, [it.inputs for it in features]))
        self.own, self.has_best = self.effects, additive

    def against(self, inputs: Inputs, rows: Rows) -> tuple[Explain, Method]:
        explain, method = super().against(inputs, rows)
        exactness = (
            "That is exact for an additive model, and the file looks like one's"
            if self.has_best
            else "That is approximate: the file shows that the model's features interact"
        )
        words = f"{method.words}, less their mean over the reference rows. {exactness}"
        return explain, replace(method, words=words, approximate=not self.has_best)


def score(job: ModelJob) -> Scored:
    dataset, source, data = job.dataset, job.files["attributions"], job.dataset.settings
    job.progress(f"reading {source.label}")
    table = read_attributions(source, data)
    stated = table.find("probability", "An attributions file's header")
    id_header = data.id and table.find(data.id, f"{dataset.label}: data.id")
    rows = _join(job.whole or dataset, table, id_header)
    table.keep(is_own := (applies := dataset.applies[job.name])[rows])
    rows = np.searchsorted(np.flatnonzero(applies), rows[is_own])
    if not len(rows):
        raise StudyError(f"{table.label} has no row that {job.where} applies to. Add them.")
    others = [stated, id_header, *(match(it, table.cells) for it in dataset.roles)]
    names = {it: _feature_name(it, dataset) for it in table.cells if it not in others}
    names = {it: name for it, name in names.items() if dataset.has(name) or not is_base_value(it)}
    dataset.check_count(len(names))
    features = gather(dataset, _headers(job, list(names.values())), job.spec.groups, job.where)

    inputs = []
    for header in (*names, stated):
        numbers = (read_probabilities if header == stated else read_numbers)(table, header)
        if numbers is None or np.isnan(numbers).any():
            row = 0 if numbers is None else np.isnan(numbers).argmax()
            raise StudyError(f"{table.place(header, row)}: {_NO_NUMBER}")
        del table.cells[header]
        inputs.append(Column(header, "number", np.full(len(dataset), np.nan)))
        inputs[-1].values[rows] = numbers
    decisions = Decisions(inputs[-1].values)
    sums = sum((it.values[rows] for it in inputs[:-1]), np.zeros(len(rows)))
    _check_direction(table, sums, inputs[-1].values[rows])
    remedy = "Export the probability of default with its contributions, and not those of repayment"
    check_direction(job, inputs[-1].values, remedy)
    reconciled, notes = reconcile(job, decisions)
    if len(rows) < len(dataset):
        notes.append(f"Left out {count(len(dataset) - len(rows), 'row')} without attributions.")
    used = {column.header for feature in features for column in feature.columns}
    if unused := [it for it in dataset.candidates().values() if it not in used]:
        notes.append(f"No attributions are given for {quoted(unused, 50)}: they are not features.")
    if not len(pool := np.intersect1d(dataset.usable, rows, assume_unique=True)):
        raise StudyError(f"{table.label} has no row that is bad or good. Remove data.target.")
    examples = job.examples(pool)
    return Scored(
        origin="attributions",
        decide=_decide,
        explainer=_Given(features, _looks_additive(features, inputs, examples)),
        rule=job.rule,
        features=features,
        inputs=inputs,
        decisions=decisions,
        pool=pool,
        training=examples,
        reconciled=reconciled,
        notes=notes,
    )


def _feature_name(header: str, dataset: Dataset) -> str:
    """`shap_income` is about `income`."""
    bare = _AFFIX.sub("", header)
    return bare if bare != header and not dataset.has(header) and dataset.has(bare) else header


def _headers(job: ModelJob, names: list[str]) -> dict[str, str | None]:
    """The data's column for each input. One that was encoded upstream may have none."""
    dataset, label = job.dataset, job.files["attributions"].label
    encoded = {folded(name) for listed in job.spec.groups.values() for name in listed}
    found: dict[str, str | None] = {}
    for name in names:
        if folded(name) in encoded and not dataset.has(name):
            found[name] = None
        elif (header := dataset.feature_header(name, label)) in found.values():
            raise StudyError(f"{label} has two columns for {quoted([header])}. Keep one.")
        else:
            found[dataset.listed.get(header, name)] = header
    return found


def _join(dataset: Dataset, table: Table, id_header: str | None) -> Rows:
    """The dataset's row for each row of the file."""
    if not id_header:
        if len(table) != len(dataset):
            raise StudyError(
                f"{table.label} has {count(len(table), 'row')}, and {dataset.table.label} has "
                f"{len(dataset):,}. Set data.id to a column that both have."
            )
        return np.arange(len(table))
    ids, known = read_ids(table, id_header), {name: row for row, name in enumerate(dataset.ids)}
    if unknown := [at for at, name in enumerate(ids) if name not in known]:
        raise StudyError(
            f"{table.label}, row {table.lines[unknown[0]]}: the id is not in "
            f"{dataset.table.label} ({count(len(unknown), 'such row')}). Write ids the same "
            "way in both files, leading zeros included, or remove those rows."
        )
    return np.array([known[name] for name in ids], dtype=np.intp)


def _decide(inputs: Inputs) -> Decisions:
    """For a background file, which has the columns of the attributions file."""
    columns = [column for column in inputs if column is not None]
    for column in columns:
        if (gaps := np.isnan(column.values)).any():
            raise CellError(column, int(gaps.argmax()), _NO_NUMBER)
    if (outside := np.abs(columns[-1].values - 0.5) > 0.5).any():
        raise CellError(columns[-1], int(outside.argmax()), "give a probability from 0 to 1.")
    return Decisions(columns[-1].values)


def _summed(places: list[list[int]], inputs: Inputs) -> Explanation:
    values = np.column_stack([column.values for column in inputs if column is not None])
    return Explanation(np.column_stack([values[:, it].sum(axis=1) for it in places]))


def _looks_additive(features: list[Feature], inputs: Inputs, rows: Rows) -> bool:
    """Whether rows that share a feature's value also share its attribution."""
    given = _summed([it.inputs for it in features], take(inputs, rows)).contributions
    tolerance = 1e-5 * np.abs(given).max()
    for feature, effects in zip(features, given.T, strict=True):
        values = np.nan_to_num([it.values[rows] for it in feature.columns], nan=np.inf)
        order = np.lexsort(values)
        alike = (values[:, order[1:]] == values[:, order[:-1]]).all(axis=0)
        if (np.abs(np.diff(effects[order]))[alike] > tolerance).any():
            return False
    return True


def _check_direction(table: Table, sums: Floats, probability: Floats) -> None:
    if (
        np.ptp(sums) > 1e-9
        and np.dot(sums - sums.mean(), probability - probability.mean()) < -1e-12
    ):
        raise StudyError(
            f"{table.label}: contributions add up to less as the probability rises, as scorecard "
            "points do. A positive contribution must raise the risk of default: flip their signs."
        )
