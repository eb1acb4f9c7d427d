"""The lines of a study's logs, each accounted for, waiting on disk in order of applicant."""

import time
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from pytest_llmxai.auditing.batches import LoggedReply
from pytest_llmxai.data.tables.names import IdIndex
from pytest_llmxai.data.tables.table import Mask, Rows
from pytest_llmxai.engine.drawing import AnyPortfolio, disputed, why_unscored
from pytest_llmxai.evidence.cases import Lines
from pytest_llmxai.evidence.replies import Finish
from pytest_llmxai.logs.held_log import Spool
from pytest_llmxai.logs.log_reader import LogReader
from pytest_llmxai.models.portfolio import Portfolio
from pytest_llmxai.report.remediation import Remedy
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.prepared import Progress
from pytest_llmxai.study.spec import Study

Key = tuple[str, str, str]  # model, LLM and prompt

_PROGRESS_SECONDS = 10
_NOT_IN_DATA = "its id is not in the data."
_NO_REASON = "no factor counts against its applicant, so no reason for a decline is true."
_APPROVED = "the model approves its applicant."


class LoggedLines:
    """Holds a few numbers for each line. The replies wait on disk."""

    def __init__(self, study: Study, names: Sequence[str], folder: Path) -> None:
        self.readers = {name: LogReader(study, name) for name in names}
        self.counts = {key: Lines() for key in product(study.models, names, study.prompts)}
        self.unchecked = Spool(folder, tuple[str, str, str, int, str, str])  # key, line, kind, why
        self.remedies = Spool(folder, Remedy)  # a row for each of those
        self._is_redacted, self._ids = study.run.redact, list[str]()
        # With `applies`, the first model that a line serves counts it, if it is no model's own.
        self._is_shared = any(model.applies for model in study.models.values())
        self._unreadable = array("q")  # the rows that such a line is about
        self.first_problems: dict[str, str] = {}  # of each log that has an unreadable line
        self._replies: Spool[tuple[str, Finish, str | None]] = Spool(
            folder, tuple[str, Finish, str | None]
        )
        self._rows, self._numbers, self._served = array("q"), array("q"), array("i")
        self._cells: dict[tuple[Key, ...], int] = {}  # each set of cells that some line serves

    def read(self, ids: list[str], progress: Progress) -> None:
        index, said, self._ids = IdIndex(ids), time.monotonic(), ids
        for name, reader in self.readers.items():
            replies: Counter[Key] = Counter()
            for done, line in enumerate(reader):
                if time.monotonic() - said > _PROGRESS_SECONDS:
                    said = time.monotonic()
                    progress(f"{name}: {done:,} lines read")
                keys, number = tuple(product(line.models, (name,), line.prompts)), line.number
                if line.problem:
                    self._count(keys, number, "unreadable", line.problem, line.instance)
                    if (row := index.row(line.instance or "")) is not None:
                        self._unreadable.append(row)
                elif line.instance is None:
                    self._count(keys, number, "no_reply")
                else:
                    replies.update(keys)
                    if (row := index.row(line.instance)) is None:
                        self._count(keys, number, "unknown_applicant", _NOT_IN_DATA, line.instance)
                        continue
                    self._replies.append((line.text, line.finish, line.question))
                    self._rows.append(row)
                    self._numbers.append(number)
                    self._served.append(self._cells.setdefault(keys, len(self._cells)))
            for model, llm, prompt in self.counts:
                if llm == name and not replies[model, llm, prompt]:
                    problem = self.first_problems.get(name)
                    raise StudyError(problem) if problem else reader.no_replies(model, prompt)

    def select(self, keys: Sequence[Key], portfolio: AnyPortfolio, eligible: Mask) -> Rows:
        """The lines of one model's cells that can be checked, by row. The others are counted."""
        rows = np.asarray(self._rows)
        chosen, is_disputed = np.zeros(len(rows), bool), disputed(portfolio)
        joint = [at for cells, at in self._cells.items() if cells[0][0] != cells[-1][0]]
        is_own = np.where(is_disputed, keys[0] == next(iter(self.counts)), portfolio.applies)
        is_counted = is_own[rows] | ~np.isin(self._served, joint)
        scored = portfolio.scored & ~is_disputed
        unscored = "unknown_applicant" if isinstance(portfolio, Portfolio) else "unreadable"
        for key in keys:
            own = self._serves(key)
            for place in np.flatnonzero(own & is_counted & ~eligible[rows]):
                row, number = self._rows[place], self._numbers[place]
                kind, why = "declined_but_approved", _APPROVED
                if not scored[row]:
                    kind, why = unscored, why_unscored(portfolio, row, is_disputed[row])
                self._count([key], number, kind, why, self._ids[row])
            own &= eligible[rows]
            lines = self.counts[key]
            lines.checked = int(own.sum())
            lines.total += lines.checked
            lines.logged = int(np.count_nonzero(np.bincount(rows[own])))
            lines.eligible = int(eligible.sum())
            chosen |= own
        places = np.flatnonzero(chosen)
        return places[np.argsort(rows[places], kind="stable")]

    def without_line(self, keys: Sequence[Key], eligible: Mask) -> Rows:
        """The rows that are due a letter, and have no line in any of these cells."""
        served = np.logical_or.reduce([self._serves(key) for key in keys])
        logged = np.append(np.asarray(self._rows)[served], self._unreadable)
        return np.setdiff1d(np.flatnonzero(eligible), logged)

    def rows(self, places: Rows) -> Rows:
        return np.asarray(self._rows)[places]

    def rows_of(self, key: Key, places: Rows) -> Rows:
        return self.rows(places[self._serves(key)[places]])

    def replies(self, keys: Sequence[Key], places: Rows) -> Iterator[tuple[int, LoggedReply]]:
        """Each line's row in the data and its reply, once for each of these cells it serves."""
        served = [[at for at, key in enumerate(keys) if key in cells] for cells in self._cells]
        positions = [0] * len(keys)
        for place in map(int, places):
            logged = self._replies[place]
            for cell in served[self._served[place]]:
                reply = LoggedReply(cell, positions[cell], self._numbers[place], *logged)
                positions[cell] += 1
                yield self._rows[place], reply

    def count_without_reason(self, key: Key, lines: Sequence[tuple[int, str]]) -> None:
        """Selected lines that could not be checked after all, as only contributions can show."""
        self.counts[key].checked -= len(lines)
        self.counts[key].total -= len(lines)
        for number, instance in lines:
            self._count([key], number, "no_adverse_factor", _NO_REASON, instance)

    def close_replies(self) -> None:
        self._replies.close()

    def _serves(self, key: Key) -> Mask:
        return np.isin(self._served, [at for cells, at in self._cells.items() if key in cells])

    def _count(
        self, keys: Sequence[Key], number: int, kind: str, why: str = "", who: str | None = None
    ) -> None:
        if kind == "unreadable" and (log := keys[0][1]) not in self.first_problems:
            self.first_problems[log] = f"{self.readers[log].place(number)}: {why}"
        if why:
            shown = "" if self._is_redacted else who or ""
            self.remedies.append(Remedy(shown, number, "unchecked", f"{kind}: {why}"))
        for key in (it for it in keys if not self._is_shared or it[0] == keys[0][0]):
            self.counts[key].count(kind, [number])
            if why:
                self.unchecked.append((*key, number, kind, why))
