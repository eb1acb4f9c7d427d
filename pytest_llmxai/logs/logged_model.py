"""A model that is known only by what production logged, in a log's lines or the data's columns."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from math import isfinite
from sys import intern
from typing import Any

import numpy as np
from msgspec.structs import replace

from pytest_llmxai.data.columns import read_categories
from pytest_llmxai.data.dataset import Dataset, read_dataset
from pytest_llmxai.data.dictionary import DictionaryFile, logged_names
from pytest_llmxai.data.input_files import sources
from pytest_llmxai.data.policy import listed_reasons
from pytest_llmxai.data.tables.names import folded, is_base_value, label_key, quoted, unclaimed
from pytest_llmxai.data.tables.rows import cleaned
from pytest_llmxai.data.tables.table import Mask
from pytest_llmxai.logs.documents import BadLine, Pairs, cell_value, in_spelling_of
from pytest_llmxai.logs.held_log import Spool
from pytest_llmxai.logs.ids import IdIndex
from pytest_llmxai.logs.log_reader import Line, LogReader
from pytest_llmxai.models.model_keys import logged_path
from pytest_llmxai.models.portfolio import Portfolio, open_portfolio
from pytest_llmxai.modes import action_of
from pytest_llmxai.store.database import Store
from pytest_llmxai.study.conditions import names_in
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.paths import RepeatedKey, cell_items, follow, members
from pytest_llmxai.study.prepared import Instance, ModelCard, Prepared, Progress, Value
from pytest_llmxai.study.segments import segment_values
from pytest_llmxai.study.spec import ACTIONS, Study

_NUMBER = re.compile(r"-?\$?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?(?:[eE]-\d+)?")
_spelled, _folded = lru_cache(4_096)(in_spelling_of), lru_cache(4_096)(folded)


def all_at(record: Pairs, path: str) -> list[Any] | None:
    """What a path leads to. A list stands for its items."""
    found = follow(record, _spelled(tuple(dict(record)), path), cell_value)
    return found and [it for each in found for it in (each if type(each) is list else [each])]


def named_at(record: Pairs, path: str) -> list[tuple[str, Any]]:
    """An object's members, each `shap_*` without that start, or a list of names with amounts."""
    holder, _, last = path.rpartition(".")
    if last.endswith("*"):
        start, found = _folded(last[:-1]), all_at(record, holder) if holder else [record]
        pairs = chain.from_iterable(members(cell_value(it)).items() for it in found or ())
        return [(key[len(start) :], it) for key, it in pairs if _folded(key).startswith(start)]
    objects = [members(cell_value(it)) for it in all_at(record, f"{path}.*") or ()]
    if objects and all(len(it) == 2 for it in objects):
        named = (sorted(it.values(), key=lambda part: type(part) is not str) for it in objects)
        return [(str(name), amount) for name, amount in named]
    return [pair for it in all_at(record, path) or () for pair in members(cell_value(it)).items()]


def codes_in(cells: Iterable[Any] | None) -> list[str]:
    return [name for cell in cells or () for name in listed_reasons(cleaned(cell))]


class LoggedPortfolio:
    """Like a `Portfolio`, with a row for each applicant. Reasons and values wait on disk."""

    outcomes, code_files = None, ()

    def __init__(self, study: Study, name: str, store: Store, dataset: Dataset | None) -> None:
        self._study, self._name, self.dataset = study, name, dataset
        self.spec = spec = study.models[name]
        self.where, self._path = f"{study.label}: models.{name}", logged_path(spec) or ""
        self.label = dataset.table.label if dataset else "the log"
        self._values_path = spec.values_path or "*"
        file = DictionaryFile(sources(study, name)["dictionary"], study.data.encoding)
        self._dictionary = words = file.about(file.names, partial=True)
        dropped = set(map(folded, study.data.drop))
        self._features = {folded(it): it for it in words.features if folded(it) not in dropped}
        self._required = {it for test in words.requires.values() for it in names_in(test)}
        self._reason = lru_cache(4_096)(self._in_the_dictionary)
        self._beside, self._figures = {*study.notice_columns, *self._required}, spec.limit_columns
        if isinstance(spec.score, str):
            self._figures["probability" if spec.cutoff is None else "score"] = spec.score
        self._columns = [*study.policy_columns, *study.notice_columns, *study.segment_columns]
        self._columns += [*(it for model in study.models.values() for it in model.applies)]
        self._columns += self._figures.values()
        logged = (line.instance or "" for line in self._lines())
        self.ids = dataset.ids if dataset else list(dict.fromkeys(logged))
        self.problems: dict[int, str] = {}  # why a row is not scored
        self._spool, self._sizes = Spool(store.folder, Instance), Counter[str]()
        self._texts = {column: [""] * len(self.ids) for column in study.segment_columns}
        self._read()
        self.pool = self.training = np.flatnonzero(self.scored)
        self.risk = np.zeros(len(self.ids))
        card = ModelCard(
            origin="logged",
            family="Logged decisions",
            method=f"{'reasons' if spec.reasons_path else 'contributions'} as logged",
            unit="as given",
            contribution="centred",
            has_sizes=not spec.reasons_path,
            threshold=None if isinstance(spec.threshold, str) else spec.threshold,
            cutoff=None if isinstance(spec.cutoff, str) else spec.cutoff,
            features=words.features,
            rows=len(self.pool),
        )
        usual = {it: self._sizes[it] / max(len(self.pool), 1) for it in words.features}
        self.template = Prepared(card=card, mean_magnitude=usual, dictionary=words)

    def declined(self, *_: str) -> Mask:
        return self._declined

    def segment_texts(self, column: str) -> list[str]:
        return self._texts[column]

    def instances(
        self, rows: Iterable[int], strata: Sequence[str] | None = None, *, alternatives: bool = True
    ) -> list[Instance]:
        zeros = dict.fromkeys(self._dictionary.features, 0.0)
        kept = [self._spool[self._places[row]] for row in rows]
        return [
            replace(it, stratum=stratum, contributions=zeros | it.contributions)
            for it, stratum in zip(kept, strata or ["random"] * len(kept), strict=True)
        ]

    def _lines(self) -> Iterator[Line]:
        logs = (LogReader(self._study, name) for name, it in self._study.llms.items() if it.replies)
        return (line for log in logs for line in log if line.instance and not line.problem)

    def _records(self) -> Iterator[tuple[int, Pairs, bool]]:
        """A row, all that is known of it, and whether that is meant for this model."""
        dataset, index, paths = self.dataset, IdIndex(self.ids), (self._path, self._values_path)
        header = tuple((it, it) for it in dataset.table.cells) if dataset else ()
        in_data = {it for it in paths if all_at(header, it) or all_at(header, it.split(".")[0])}
        read = self._lines() if {*paths} - in_data - {"*"} else ()
        lines = ((index.row(it.instance or ""), it) for it in read)
        known = ((row, it.record, self._name in it.models) for row, it in lines if row is not None)
        if dataset is None:
            yield from known
            return
        named = (named_at(header, it) for it in paths)
        numbers = {column for name, column in chain(*named) if folded(name) in self._features}
        numbers |= {*self._required, *self._figures.values()}
        columns = {
            it: dataset.column(it) if it in numbers else read_categories(dataset.table, it)
            for it in list(dataset.table.cells)
        }
        # The lines come first, so that a row is taken alone only where it has none.
        records = chain(known, ((row, (), False) for row in range(len(self.ids))))
        while block := list(islice(records, 1_000)):
            rows = np.array([row for row, *_ in block])
            cells = zip(*(it.take(rows).shown() for it in columns.values()), strict=True)
            for (row, line, is_own), own in zip(block, cells, strict=True):
                is_own = is_own or (not line and self._places[row] < 0 and row not in self.problems)
                pairs = (pair for pair in line if pair[0] not in columns)
                yield row, (*zip(columns, own, strict=True), *pairs), is_own

    def _read(self) -> None:
        study, size = self._study, len(self.ids)
        self._places, self._declined = np.full(size, -1), np.zeros(size, bool)
        claimed = {name: np.zeros(size, bool) for name in study.models}
        unseen = {self._path, *self._columns, self._values_path} - {"*"}
        for row, record, is_own in self._records():
            try:
                values = tuple(named_at(record, self._values_path))
                whole = tuple(dict((*values, *record)).items())
                found = {it: all_at(whole, it) for it in (*unseen, *self._columns, *self._required)}
                unseen -= {it for it in unseen if found[it] is not None}
                first = {name: cleaned(it[0]) if it else "" for name, it in found.items()}
                for name, model in study.models.items():
                    claimed[name][row] |= not unclaimed(model.applies, first)
                for name, texts in self._texts.items():
                    texts[row] = intern(first[name].removesuffix(".0"))
                if is_own and claimed[self._name][row]:
                    self._keep(row, self._instance(row, record, values, found))
            except RepeatedKey as key:
                self.problems[row] = f'"{key}" is repeated. Give it once.'
            except BadLine as error:
                self.problems[row] = intern(str(error))
        for name, wanted in chain.from_iterable(segment_values(it).items() for it in study.gates):
            held = set(map(str.casefold, set(self._texts[name])))
            unseen |= {f"{name} = {it}" for it in wanted if it.casefold() not in held}
        if unseen:
            raise StudyError(
                f"{self.where} needs {quoted(sorted(unseen))}, which neither the log nor the data "
                "has. Correct that in the study."
            )
        is_shared = any(model.applies for model in study.models.values())
        self.applies = claimed[self._name] | (not is_shared)
        self.claims = np.sum([*claimed.values()], axis=0, dtype=np.int16) if is_shared else None
        self.scored: Mask = self._places >= 0
        self.scored[list(self.problems)] = False

    def _keep(self, row: int, instance: Instance) -> None:
        self._declined[row] = instance.declined
        if self._places[row] < 0:
            self._places[row] = len(self._spool)
            self._spool.append(instance)
            self._sizes.update({name: abs(it) for name, it in instance.contributions.items()})
        elif self._spool[self._places[row]] != instance:
            raise BadLine("its applicant has lines with different decisions. Give each its own id.")

    def _instance(self, row: int, record: Pairs, values: Pairs, found: dict[str, Any]) -> Instance:
        study, spec = self._study, self.spec
        policy = {name: codes_in(found[name]) for name in study.policy_columns}
        reasons = codes_in(all_at(record, self._path)) if spec.reasons_path else []
        sized = [] if spec.reasons_path else named_at(record, self._path)
        sized = [(name, self._value(it)) for name, it in sized if not is_base_value(name)]
        if not (reasons or any(it is not None for _, it in sized) or any(policy.values())):
            raise BadLine(f'it has no reasons at "{self._path}". Log them with every letter.')
        self._declined[row] = True
        amounts = self._dictionary.amounts_in_order(list(map(self._reason, reasons)))
        for name, amount in sized:
            if not isinstance(amount, int | float | None) or not isfinite(amount or 0):
                raise BadLine(f'"{self._path}" holds a contribution that is no number.')
            for feature in (shared := self._dictionary.members(self._reason(name))):
                amounts[feature] += (amount or 0) / len(shared)
        cells = {name: self._filled(it) for name, it in found.items() if it is not None}
        beside = {name: it for name, it in cells.items() if name in self._beside}
        own = {key: next(iter(cells.get(it, ())), None) for key, it in self._figures.items()}
        if not all(isinstance(it, int | float) for it in own.values()):
            raise BadLine(f"it needs a number at {quoted(self._figures.values())}.")
        figures: dict[str, Any] = {"threshold": spec.threshold, "cutoff": spec.cutoff} | own
        named = (it.action for it in study.prompts.values())
        actions = [it if it in ACTIONS else cleaned(beside.get(it)) for it in named]
        if None in map(action_of, actions):
            raise BadLine(f"its action is none of {quoted([*ACTIONS, 'approved'])}.")
        declined = not any(re.match("(?i)approve|accept", it) for it in actions)
        if sized and "score" in own:
            declined = figures["score"] < figures["cutoff"]
        elif sized and "probability" in own and spec.threshold:
            declined = figures["probability"] >= figures["threshold"]
        declined |= any(action_of(it) != "decline" for it in actions) or any(policy.values())
        given = (*((name, it[0]) for name, it in found.items() if it), *values)
        known = ((self._features.get(_folded(name)), it) for name, it in given)
        return Instance(
            id=self.ids[row],
            declined=declined,
            values={name: self._value(it) for name, it in known if name},
            contributions={name: it for name, it in amounts.items() if it},
            segments={name: texts[row] for name, texts in self._texts.items()},
            policy=policy,
            beside=beside,
            **{key: figures[key] for key in own},
        )

    def _in_the_dictionary(self, reason: str) -> str:
        words = self._dictionary
        # A spreadsheet takes the leading zero from a code.
        same = [it for it in {*words.reasons.values()} if label_key(it) == label_key(reason)]
        try:
            return logged_names(same if len(same) == 1 else [reason], words)[0]
        except LookupError as error:
            what = "has a reason that the dictionary lacks." if self._study.run.redact else error
            raise BadLine(f'"{self._path}" {what}') from None

    def _filled(self, cells: list[Any]) -> list[Value]:
        return [it for it in map(self._value, chain(*map(cell_items, cells))) if it is not None]

    def _value(self, cell: Any) -> Value:
        if isinstance(cell, int | float) and cell == cell:
            return None if str(cell) in self._study.data.missing else cell
        if not (text := cleaned(cell)) or text in self._study.data.missing:
            return None
        if self._study.data.decimal == "," and not re.search("[a-z]", text, re.IGNORECASE):
            text = text.replace(".", "").replace(",", ".")
        number: Value = _NUMBER.fullmatch(text) and json.loads(re.sub("[$,]", "", text))
        return text if number is None else number


AnyPortfolio = Portfolio | LoggedPortfolio


def open_any(
    study: Study, name: str, store: Store, progress: Progress, dataset: Dataset | None
) -> AnyPortfolio:
    """Pass another portfolio's `dataset` to read a study's data once for all of its models."""
    if not logged_path(study.models[name]):
        return open_portfolio(study, name, store, progress, dataset)
    if dataset is None and (data := sources(study, name).get("data")):
        dataset = read_dataset(study, data, progress)
    return LoggedPortfolio(study, name, store, dataset)
