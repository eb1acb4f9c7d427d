"""A model that is known only by what production logged, in a log's lines or the data's columns."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from sys import intern
from typing import Any

import numpy as np
from msgspec.structs import replace

from pytest_llmxai.data.columns import read_categories
from pytest_llmxai.data.dataset import Dataset
from pytest_llmxai.data.tables.json_records import BadLine
from pytest_llmxai.data.tables.names import IdIndex, folded, quoted, unclaimed
from pytest_llmxai.data.tables.rows import cleaned
from pytest_llmxai.data.tables.table import Mask
from pytest_llmxai.logs.documents import Pairs
from pytest_llmxai.logs.held_log import Spool
from pytest_llmxai.logs.log_reader import LogReader
from pytest_llmxai.logs.logged_decision import DecisionReader, NoReasons, all_at, named_at
from pytest_llmxai.store.database import Store
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.paths import RepeatedKey
from pytest_llmxai.study.prepared import Instance, ModelCard, Prepared
from pytest_llmxai.study.segments import segment_values
from pytest_llmxai.study.spec import Study


class LoggedPortfolio:
    """Like a `Portfolio`, with a row for each applicant. Reasons and values wait on disk."""

    outcomes, code_files = None, ()

    def __init__(self, study: Study, name: str, store: Store, dataset: Dataset | None) -> None:
        self._study, self._name, self.dataset = study, name, dataset
        self.spec = spec = study.models[name]
        self.where = f"{study.label}: models.{name}"
        self.label = dataset.table.label if dataset else "the log"
        self._reader, self._values_path = DecisionReader(study, name), spec.values_path or "*"
        self._spool, self._sizes = Spool(store.folder, Instance), Counter[str]()
        self.problems: dict[int, str] = {}  # why a row is not scored
        # Each of these has an entry for each row. With no data file, a new id in a log adds one.
        self.ids, self._places, self._declined = list[str](), array("q"), bytearray()
        self._claimed = {model: bytearray() for model in study.models}
        self._texts: dict[str, list[str]] = {column: [] for column in study.segment_columns}
        for instance in dataset.ids if dataset else ():
            self._add_row(instance)
        self._read()
        is_shared = any(model.applies for model in study.models.values())
        claimed = {model: np.array(rows, bool) for model, rows in self._claimed.items()}
        self.applies = claimed[name] | (not is_shared)
        self.claims = np.sum([*claimed.values()], axis=0, dtype=np.int16) if is_shared else None
        self.scored: Mask = np.array(self._places) >= 0
        self.scored[list(self.problems)] = False
        words = self._reader.dictionary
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
        return np.array(self._declined, bool)

    def segment_texts(self, column: str) -> list[str]:
        return self._texts[column]

    def instances(
        self, rows: Iterable[int], strata: Sequence[str] | None = None, *, alternatives: bool = True
    ) -> list[Instance]:
        zeros = dict.fromkeys(self._reader.dictionary.features, 0.0)
        kept = [self._spool[self._places[row]] for row in rows]
        return [
            replace(it, stratum=stratum, contributions=zeros | it.contributions)
            for it, stratum in zip(kept, strata or ["random"] * len(kept), strict=True)
        ]

    def _add_row(self, instance: str) -> int:
        self.ids.append(instance)
        self._places.append(-1)
        for flags in (self._declined, *self._claimed.values()):
            flags.append(False)
        for texts in self._texts.values():
            texts.append("")
        return len(self.ids) - 1

    def _in_lines(self) -> Iterator[tuple[int, Pairs, bool]]:
        """Each line's row and record, and whether that is meant for this model."""
        index, seen = IdIndex(self.ids), dict[str, int]()
        for name in (name for name, it in self._study.llms.items() if it.replies):
            for line in LogReader(self._study, name):
                if not line.instance or line.problem:
                    continue
                row = index.row(line.instance) if self.dataset else seen.get(line.instance)
                if row is None and self.dataset is None:
                    row = seen[line.instance] = self._add_row(line.instance)
                if row is not None:
                    yield row, line.record, self._name in line.models

    def _with_columns(self, dataset: Dataset) -> Iterator[tuple[int, Pairs, bool]]:
        """As `_in_lines`, with the data's columns added, and then the rows with no line."""
        reader, paths = self._reader, (self._reader.path, self._values_path)
        header = tuple((it, it) for it in dataset.table.cells)
        in_data = {it for it in paths if all_at(header, it) or all_at(header, it.split(".")[0])}
        known = self._in_lines() if {*paths} - in_data - {"*"} else ()
        named = (named_at(header, it) for it in paths)
        numbers = {column for name, column in chain(*named) if folded(name) in reader.features}
        numbers |= {*reader.required, *reader.figures.values()}
        columns = {
            it: dataset.column(it) if it in numbers else read_categories(dataset.table, it)
            for it in list(dataset.table.cells)
        }
        records = chain(known, ((row, (), False) for row in range(len(self.ids))))
        while block := list(islice(records, 1_000)):
            rows = np.array([row for row, *_ in block])
            cells = zip(*(it.take(rows).shown() for it in columns.values()), strict=True)
            for (row, line, is_own), own in zip(block, cells, strict=True):
                is_own = is_own or (not line and self._places[row] < 0 and row not in self.problems)
                pairs = (pair for pair in line if pair[0] not in columns)
                yield row, (*zip(columns, own, strict=True), *pairs), is_own

    def _read(self) -> None:
        study, reader = self._study, self._reader
        columns = [*study.policy_columns, *study.notice_columns, *study.segment_columns]
        columns += [
            *(it for model in study.models.values() for it in model.applies),
            *reader.figures.values(),
        ]
        unseen = {reader.path, *columns, self._values_path} - {"*"}
        for row, record, is_own in (
            self._with_columns(self.dataset) if self.dataset else self._in_lines()
        ):
            try:
                values = tuple(named_at(record, self._values_path))
                whole = tuple(dict((*values, *record)).items())
                found = {it: all_at(whole, it) for it in (*unseen, *columns, *reader.required)}
                unseen -= {it for it in unseen if found[it] is not None}
                segments = self._place(row, found)
                if is_own and self._claimed[self._name][row]:
                    self._keep(
                        row,
                        reader.instance(record, values, found, id=self.ids[row], segments=segments),
                    )
            except RepeatedKey as key:
                self.problems[row] = f'"{key}" is repeated. Give it once.'
            except BadLine as error:
                self.problems[row] = intern(str(error))
                self._declined[row] |= not isinstance(error, NoReasons)
        for name, wanted in chain.from_iterable(segment_values(it).items() for it in study.gates):
            held = set(map(str.casefold, set(self._texts[name])))
            unseen |= {f"{name} = {it}" for it in wanted if it.casefold() not in held}
        if unseen:
            raise StudyError(
                f"{self.where} needs {quoted(sorted(unseen))}, which neither the log nor the data "
                "has. Correct that in the study."
            )

    def _place(self, row: int, found: dict[str, Any]) -> dict[str, str]:
        """Note which models claim the row. Gives its text in each column that a gate names."""
        first = {name: cleaned(it[0]) if it else "" for name, it in found.items()}
        for name, model in self._study.models.items():
            self._claimed[name][row] |= not unclaimed(model.applies, first)
        for name, texts in self._texts.items():
            texts[row] = intern(first[name].removesuffix(".0"))
        return {name: texts[row] for name, texts in self._texts.items()}

    def _keep(self, row: int, instance: Instance) -> None:
        self._declined[row] = instance.declined
        if self._places[row] < 0:
            self._places[row] = len(self._spool)
            self._spool.append(instance)
            self._sizes.update({name: abs(it) for name, it in instance.contributions.items()})
        elif self._spool[self._places[row]] != instance:
            raise BadLine("its applicant has lines with different decisions. Give each its own id.")
