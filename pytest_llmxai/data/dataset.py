"""The lender's table, with the roles that the study gives its columns, and its features."""

import re
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace

import msgspec
import numpy as np
import pyarrow.compute as pc

from pytest_llmxai.data import suspects
from pytest_llmxai.data.columns import Column, read_categories, read_column, read_ordinal
from pytest_llmxai.data.input_files import InputFile, data_settings, score_columns, sources
from pytest_llmxai.data.row_order import FixedOrder
from pytest_llmxai.data.tables.dialect import NULLS
from pytest_llmxai.data.tables.formats import format_of
from pytest_llmxai.data.tables.names import (
    folded,
    label_key,
    label_keys,
    listed_reasons,
    match,
    quoted,
)
from pytest_llmxai.data.tables.table import (
    Cells,
    Floats,
    Mask,
    Rows,
    Table,
    as_mask,
    emptied,
    matching,
    to_arrow,
)
from pytest_llmxai.data.tables.table_files import read_table
from pytest_llmxai.data.tables.written_numbers import read_numbers
from pytest_llmxai.modes import action_of
from pytest_llmxai.study import limits
from pytest_llmxai.study.errors import StudyError, suggest
from pytest_llmxai.study.paths import follow
from pytest_llmxai.study.prepared import Progress, Value
from pytest_llmxai.study.segments import segment_values
from pytest_llmxai.study.spec import ACTIONS, Bureau, Data, Study
from pytest_llmxai.study.text import count

_NO_DECIMALS = r"(?:[.,](?:00?|0{4,}))?"  # three zeros may be thousands

MOST_LABELS = 20

_FEWEST_ROWS = 5


def blank_missing(table: Table, missing: Sequence[str]) -> list[str]:
    """Empties the cells that hold one of these texts, and returns those that no cell held."""
    unused = []
    for text in (it for it in missing if it not in NULLS):
        whole = re.fullmatch(rf"(-?\d+){_NO_DECIMALS}", text)
        pattern = f"^{whole[1] + _NO_DECIMALS if whole else re.escape(text)}$"
        is_used = False
        for header, cells in table.cells.items():
            if (held := matching(table.text(header), pattern)).any():
                table.cells[header], is_used = emptied(cells, to_arrow(held)), True
        if not is_used:
            unused.append(text)
    return unused


def read_outcomes(table: Table, header: str, settings: Data, study: str) -> Floats:
    """1 for bad, 0 for good and NaN for a row that is neither."""
    column = read_categories(table, header)
    keys = [label_key(level) for level in column.levels]
    found = set(keys)
    # A column with many values is no target, and may be one whose values must not be shown.
    values = quoted(column.levels, MOST_LABELS) if len(keys) <= MOST_LABELS else "many values"
    holds = f"{quoted([header])} in {table.label} holds {values or 'nothing'}"
    for key, labels in (("bad", settings.bad), ("good", settings.good)):
        if absent := [label for label in labels if label_key(label) not in found]:
            raise StudyError(
                f"{study}: data.{key} lists {quoted(absent)}, but {holds}. "
                "List only values that it holds."
            )
    bad, good = label_keys(settings.bad), label_keys(settings.good)
    if bad & good:
        raise StudyError(f"{study}: data.bad and data.good share a value. List it in one only.")
    if not bad:
        if not found <= {"0", "1"} and not (good and len(found) == 2):
            raise StudyError(f"{study}: {holds}. List those that mean default under data.bad.")
        bad = found - good if good else {"1"}
    if not good:
        if len(found) > 2:
            raise StudyError(
                f"{study}: {holds}. List those that mean repaid under data.good; "
                "rows with any other are left out."
            )
        good = found - bad
    if not bad & found or not good:
        raise StudyError(f"{study}: {holds}. A target needs both bad and good rows.")
    outcomes = [1.0 if key in bad else 0.0 if key in good else np.nan for key in keys]
    return np.array([*outcomes, np.nan])[column.codes()]


def claimed(table: Table, applies: Mapping[str, object], where: str) -> Mask:
    rows = np.ones(len(table), dtype=bool)
    for name, labels in applies.items():
        column = read_categories(table, table.find(name, f"{where}.applies"))
        keys, wanted = np.array([*map(label_key, column.levels), ""]), sorted(label_keys(labels))
        rows &= np.isin(keys, wanted)[column.codes()]
        held = keys[np.unique(column.codes())]
        if (absent := [it for it in wanted if it not in held]) or not rows.any():
            raise StudyError(
                f"{where}.applies.{name} lists {quoted(absent or wanted) or 'nothing'}, which "
                f"covers no row of {table.label}. List only values that the model's rows hold."
            )
    return rows


def read_dataset(study: Study, source: InputFile, progress: Progress) -> "Dataset":
    progress(f"reading {source.label}")
    data = data_settings(study)
    expected = [name for name in (data.target, data.id, *(data.features or ())) if name]
    if data.sheet is not None and format_of(source) != "workbook":
        raise StudyError(f"{study.label}: {source.label} has no sheets. Remove data.sheet.")
    table = read_table(source, data, expected)
    unused = blank_missing(table, data.missing)
    for name, model in study.models.items():
        if unused and model.background and not model.attributions:
            background = sources(study, name)["background"]
            others = read_table(background, msgspec.structs.replace(data, sheet=None), expected)
            unused = blank_missing(others, unused)
    if unused:
        raise StudyError(
            f"{study.label}: data.missing lists {quoted(unused)}, which no cell of {source.label} "
            "holds. Write it as the file does, or remove it."
        )
    return Dataset(study, table)


class Policy:
    """Each row's reasons in one `policy` column."""

    def __init__(self, column: Column) -> None:
        self._codes = column.codes()
        self._reasons = [*map(listed_reasons, column.levels), []]
        self.names = sorted({reason for reasons in self._reasons for reason in reasons})
        self.applies: Mask = np.array([bool(it) for it in self._reasons])[self._codes]

    def reasons(self, rows: Rows) -> list[list[str]]:
        return [list(self._reasons[code]) for code in self._codes[rows].tolist()]


class Dataset:
    """Every row of the data file, with its id, outcome, segments and policy reasons."""

    def __init__(self, study: Study, table: Table) -> None:
        self.label = study.label
        self.settings = data = data_settings(study)
        self.table = table
        self._columns: dict[str, Column] = {}
        if data.features == ():
            raise StudyError(f"{self.label}: data.features is empty. List some, or remove it.")
        if (data.bad or data.good) and not data.target:
            raise StudyError(
                f"{self.label}: data.bad and data.good are values of the outcome. Name its "
                "column in data.target, or remove them."
            )
        self.allowed = self._headers("data.allow", data.allow)
        self.categorical = self._headers("data.categorical", data.categorical)
        self.listed = self._headers("data.features", data.features or ())
        self._ordinal = self._headers("data.ordinal", data.ordinal)
        # The columns that may not be features, each with the key that says so.
        self.barred = dict.fromkeys(self._headers("data.drop", data.drop), "data.drop")
        for key, names in (
            ("data.target", [data.target]),
            ("data.id", [data.id]),
            ("a model's score", score_columns(study)),
            ("a prompt's policy", study.policy_columns),
        ):
            self.barred |= dict.fromkeys(self._headers(key, filter(None, names)), key)
        self.grouping = self._headers("a gate's `segment` or `by`", study.segment_columns)
        # The columns that tell of a decision or its outcome.
        self.roles = [*filter(None, (data.target, *score_columns(study), *study.policy_columns))]
        self.applies: dict[str, Mask] = {}  # by model, the rows that it claims
        for name, model in study.models.items():
            self.applies[name] = claimed(table, model.applies, f"{self.label}: models.{name}")
            self.roles += model.limit_columns.values()
        applying = [column for it in study.models.values() for column in it.applies]
        self.claims = np.sum([*self.applies.values()], axis=0) if applying else None
        self.notices: dict[str, list[Column]] = {}  # by the name in `action` or `bureau`
        self.other_action = np.zeros(len(table), dtype=bool)  # whose notice is of no decline
        for name, prompt in study.prompts.items():
            self._read_action(prompt.action, f"prompts.{name}.action")
            if isinstance(prompt.bureau, Bureau):
                self._read_bureau(prompt.bureau, f"prompts.{name}.bureau")
        # These are features only where the model or data.features names them.
        self._aside = {match(name, table.cells) for name in (*self.roles, *applying)}
        for header in self.listed.keys() & self.barred.keys():
            raise StudyError(
                f"{self.label}: data.features lists {quoted([header])}, which "
                f"{self.barred[header]} names too. Remove it from one of them."
            )
        id_header = data.id and self.find(data.id, "data.id")
        self.ids = read_ids(table, id_header) if id_header else list(map(str, range(len(table))))
        self.in_fixed_order = FixedOrder(self.ids)
        self.usable = np.arange(len(table))  # the rows whose target, if any, is bad or good
        self.outcomes = self._outcomes(data.target) if data.target else None
        self.segments = {
            name: read_categories(table, self.find(name, "a gate"))
            for name in study.segment_columns
        }
        self._check_segments(study)
        self.policies = {
            name: Policy(read_categories(table, self.find(name, "a prompt's policy")))
            for name in study.policy_columns
        }

    def __len__(self) -> int:
        return len(self.ids)

    def only(self, rows: Rows) -> "Dataset":
        """What a model is given of these rows, so that no other row's cells can trouble it."""
        part = copy(self)
        cells = {header: it.take(to_arrow(rows)) for header, it in self.table.cells.items()}
        part.table = replace(self.table, cells=cells, lines=self.table.lines[rows])
        part.ids, part._columns = [self.ids[row] for row in rows.tolist()], {}
        part.in_fixed_order = FixedOrder(part.ids)
        part.usable = np.flatnonzero(np.isin(rows, self.usable))
        part.outcomes = None if self.outcomes is None else self.outcomes[rows]
        return part

    def check_claims(self) -> None:
        if self.claims is not None and (wrong := np.flatnonzero(self.claims != 1)).size:
            models = [name for name, claimed in self.applies.items() if claimed[wrong[0]]]
            raise StudyError(
                f"{self.label}: {self.table.label}, row {self.table.lines[wrong[0]]} is claimed by "
                f"{quoted(models) or 'no model'} ({count(len(wrong), 'such row')}). Change "
                "`applies` so that each row has one model, or remove those rows."
            )

    def find(self, name: str, key: str) -> str:
        return self.table.find(name, f"{self.label}: {key}")

    def has(self, name: str) -> bool:
        return match(name, self.table.cells) is not None

    def column(self, header: str) -> Column:
        if header not in self._columns:
            if name := self._ordinal.get(header):
                named_by = f"{self.label}: data.ordinal.{name}"
                column = read_ordinal(self.table, header, self.settings.ordinal[name], named_by)
            elif header in self.categorical:
                column = read_categories(self.table, header)
            else:
                column = read_column(self.table, header)
            self._columns[header] = column
        return self._columns[header]

    def candidates(self) -> dict[str, str]:
        """The header of each column that the study leaves as a feature, by the feature's name."""
        return {
            self.listed.get(header, header): header
            for header in self.table.cells
            if header not in self.barred
            and (header in self.listed if self.listed else header not in self._aside)
        }

    def feature_header(self, name: str, named_by: str) -> str:
        """The column for a feature that a model or its attributions have."""
        header = self.table.find(name, named_by)
        if header in self.barred or (self.listed and header not in self.listed):
            key = self.barred.get(header, "data.features")
            raise StudyError(
                f"{named_by} uses {quoted([name])}, but {key} in {self.label} keeps it from "
                f"being a feature. A reference without it would be wrong: change {key}."
            )
        return header

    def check_count(self, features: int) -> None:
        if not 0 < features <= limits.FEATURES:
            raise StudyError(
                f"{self.label}: there are {features:,} features, and a model needs from 1 to "
                f"{limits.FEATURES:,}. Choose them with data.features or data.drop."
            )

    def refuse_suspects(self, columns: Iterable[Column], *, twins: bool) -> None:
        declared = {*self.allowed, *self.categorical, *self.listed}
        found = [
            f"{quoted([column.header])} {why}"
            for column in columns
            if column.header not in declared and (why := suspects.objection(column, twins=twins))
        ]
        if found:
            raise StudyError(
                f"{self.label}: in {self.table.label}, {'; '.join(found)}. "
                "Features are sent to the LLM. List each under data.drop (or name the id in "
                "data.id), fix it, or list it under data.allow to use it as it is."
            )

    def _headers(self, key: str, names: Iterable[str]) -> dict[str, str]:
        return {self.find(name, key): name for name in names}

    def _read_action(self, name: str, key: str) -> None:
        if name in ACTIONS:
            self.other_action |= name != "decline"
            return
        column = read_categories(self.table, self.find(name, key))
        actions = np.array([action_of(it) or "" for it in (*column.levels, "")])[column.codes()]
        if (unknown := actions == "").any():
            raise StudyError(
                f"{self.table.place(column.header, unknown.argmax())}: {key} does not know this "
                f"action. Write one of {quoted([*ACTIONS, 'approved'])}, or leave it empty."
            )
        self.other_action |= actions != "decline"
        self.notices[name] = [column]
        self.roles.append(name)

    def _read_bureau(self, bureau: Bureau, key: str) -> None:
        if name := bureau.score:
            header = self.find(name, f"{key}.score")
            if (scores := read_numbers(self.table, header)) is None:
                place = self.table.place(header, matching(self.table.text(header), r"\D").argmax())
                raise StudyError(f"{place}: the score is no number. List it under data.missing.")
            self.notices[name] = [Column(header, "number", scores)]
        if name := bureau.factors:
            several = follow({it: it for it in self.table.cells}, name)
            headers = several or [self.find(name, f"{key}.factors")]
            self.notices[name] = [read_categories(self.table, it) for it in headers]
            self.roles += headers

    def _check_segments(self, study: Study) -> None:
        """A value that no row has would take its applicants out of the gate, unseen."""
        for index, gate in enumerate(study.gates):
            for name, wanted in segment_values(gate).items():
                column = self.segments[name]
                held = {level.casefold() for level in column.levels}
                if np.isnan(column.values).any():
                    held.add("")
                absent = [text for text in wanted if text.casefold() not in held]
                if absent or not wanted:
                    raise StudyError(
                        f"{self.label}: gates[{index}].segment.{name} lists "
                        f"{quoted(absent) or 'nothing'}, which covers no instance in "
                        f"{self.table.label}. List only values that the column holds."
                    )

    def _outcomes(self, target: str) -> Mask:
        header = self.find(target, "data.target")
        outcomes = read_outcomes(self.table, header, self.settings, self.label)
        self.usable = np.flatnonzero(~np.isnan(outcomes))
        return np.asarray(outcomes == 1)


def filled_ids(table: Table, header: str) -> Cells:
    cells = table.text(header)
    if cells.null_count:
        raise StudyError(
            f"{table.place(header, as_mask(pc.is_null(cells)).argmax())}: the id is empty. "
            "Give every row an id, or remove the row."
        )
    return cells


def read_ids(table: Table, header: str) -> list[str]:
    cells = filled_ids(table, header)
    if (rounded := matching(cells, r"^\d[.,]\d+[eE]\+\d+$")).any():
        raise StudyError(
            f"{table.place(header, rounded.argmax())}: a spreadsheet has rounded the id to "
            "scientific notation. Export the column as text."
        )
    if matching(cells, r"^\d+[.,]0$").all():
        cells = pc.utf8_slice_codeunits(cells, 0, -2)
    ids: list[str] = cells.to_pylist()
    first: dict[str, int] = {}
    for row, name in enumerate(ids if len(pc.unique(cells)) < len(ids) else ()):
        if (earlier := first.setdefault(name, row)) != row:
            raise StudyError(
                f"{table.place(header, row)}: the id is the same as in row "
                f"{table.lines[earlier]}. Remove the repeat, or name another column in data.id."
            )
    return ids


@dataclass(frozen=True)
class Feature:
    """One factor in a decision. It may be several inputs of the model, such as one-hot flags."""

    name: str
    inputs: list[int]  # places among the model's inputs
    columns: list[Column]  # what a reader is shown
    one_hot: bool = False

    def take(self, rows: Rows | slice) -> "Feature":
        return replace(self, columns=[column.take(rows) for column in self.columns])

    def shown(self) -> list[Value]:
        """Each row's value as a reader is shown it."""
        if len(self.columns) == 1:
            return self.columns[0].shown()
        headers = [column.header for column in self.columns]
        rows = zip(*(column.shown() for column in self.columns), strict=True)
        if self.one_hot:
            return [self._category(headers[it.index(1)]) if 1 in it else "other" for it in rows]
        return [", ".join(map("{} = {}".format, headers, row)) for row in rows]

    def cells(self, shown: object) -> dict[str, object]:
        """Each column's value, from what `shown` gave. Empty if that cannot be told."""
        headers = [column.header for column in self.columns]
        if len(headers) == 1:
            return {headers[0]: shown}
        if self.one_hot:
            flags: dict[str, object] = {it: int(self._category(it) == shown) for it in headers}
            return flags if any(flags.values()) or shown == "other" else {}
        found = re.fullmatch(", ".join(f"{re.escape(it)} = (.*)" for it in headers), str(shown))
        return dict(zip(headers, found.groups() if found else (), strict=False))

    def categories(self) -> list[str]:
        """What `shown` can give, for a feature that is no number. A rare one may name a person."""
        if self.one_hot:
            return [self._category(column.header) for column in self.columns]
        column = self.columns[0]
        if len(self.columns) > 1 or not column.levels:
            return []
        rows = np.bincount(column.codes() + 1, minlength=len(column.levels) + 1)[1:]
        return [level for level, n in zip(column.levels, rows, strict=True) if n >= _FEWEST_ROWS]

    def numbers(self) -> Floats | None:
        """Each row's value, for a feature that is one number."""
        is_number = len(self.columns) == 1 and not self.columns[0].levels
        return self.columns[0].values if is_number else None

    def _category(self, header: str) -> str:
        rest = header[len(self.name) :]
        prefixed = folded(header).startswith(folded(self.name)) and rest[:1] in tuple("_=:. -")
        return (rest[1:].strip() or header) if prefixed else header


def gather(
    dataset: Dataset,
    inputs: Mapping[str, str | None],
    groups: Mapping[str, Sequence[str]],
    where: str,
    places: Sequence[int] | None = None,
    binned: bool = False,
) -> list[Feature]:
    """Features in the file's column order, from each input's name and its header, if it has one.

    `places` are the inputs' places in the model, where it also takes columns that it drops.
    With `binned`, every value has to be in a table, so categories may be typed in several ways.
    """
    names = list(inputs)
    position = dict(zip(names, places or range(len(names)), strict=True))
    members: dict[str, list[str]] = {}
    owner: dict[str, str] = {}
    for group, listed in groups.items():
        for name in listed:
            if (meant := match(name, names)) is None:
                raise StudyError(
                    f"{where}.groups.{group} lists {quoted([name])}, which the model does not "
                    f"use. {suggest(name, names)}"
                )
            if owner.setdefault(meant, group) != group:
                raise StudyError(f"{where}.groups lists {quoted([name])} twice. Keep one.")
    for name in names:
        if name in groups and name not in owner:
            raise StudyError(
                f"{where}.groups.{name} has the name of another feature. "
                "Rename the group, or list that feature in it."
            )
        members.setdefault(owner.get(name, name), []).append(name)
    features = []
    for name, parts in members.items():
        headers = [header for part in parts if (header := inputs[part])]
        own = match(name, dataset.table.cells) if name in groups else None
        if len(headers) < len(parts) or (own and own not in dataset.barred and own not in headers):
            headers = [dataset.table.find(name, f"{where}.groups")]
            if headers[0] in dataset.barred:
                dataset.feature_header(name, f"{where}.groups")
        columns = [dataset.column(header) for header in headers]
        one_hot = len(columns) > 1 and _one_hot(columns)
        features.append(Feature(name, [position[part] for part in parts], columns, one_hot))
    dataset.refuse_suspects(
        [it for feature in features for it in feature.columns], twins=not binned
    )
    place = {header: at for at, header in enumerate(dataset.table.cells)}
    return sorted(features, key=lambda it: min(place[column.header] for column in it.columns))


def feature_places(features: Sequence[Feature], inputs: int) -> Rows:
    """The place of each input's feature, or -1 for an input that the model does not use."""
    places = np.full(inputs, -1)
    for at, feature in enumerate(features):
        places[feature.inputs] = at
    return places


def _one_hot(columns: Sequence[Column]) -> bool:
    binary = all(not it.levels and np.isin(it.values, (0, 1)).all() for it in columns)
    return binary and bool(np.max(sum(it.values for it in columns)) <= 1)
