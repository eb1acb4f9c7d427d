"""Scoring batches of logged replies on every core, and adding them up."""

import os
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from multiprocessing import get_context
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from pytest_llmxai.causes import CauseFinder
from pytest_llmxai.engine import custom_metrics
from pytest_llmxai.evidence.cases import Case, Cell
from pytest_llmxai.evidence.claims import Reading
from pytest_llmxai.evidence.replies import Finish, Message
from pytest_llmxai.evidence.runs import Totals
from pytest_llmxai.evidence.scores import Prediction
from pytest_llmxai.evidence.verdicts import GateSpec, Verdict
from pytest_llmxai.gates.deciding import Census
from pytest_llmxai.prompts.prompted_sample import new_case
from pytest_llmxai.report.remediation import remedy_for
from pytest_llmxai.report.totals import add_totals, totals_of
from pytest_llmxai.scoring.score import judge_messages, score
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.prepared import Instance, Value
from pytest_llmxai.study.spec import Gate

if TYPE_CHECKING:
    from pytest_llmxai.models.applicant import Scorer

_unpacked = lru_cache(maxsize=1)(custom_metrics.unpack)
_scorer: Callable[[bytes], "Scorer"] = lru_cache(maxsize=1)(pickle.loads)

_held: list["Checks"] = []  # in a worker, what it scores by
_WORTH_STARTING = 3  # batches


class LoggedReply(msgspec.Struct, array_like=True):
    """One line of a log, for one cell."""

    cell: int  # its place among the model's cells
    position: int  # among that cell's lines
    line: int
    text: str
    finish: Finish
    question: str | None = None
    judged: Reading | None = None


class Applicant(NamedTuple):
    """An applicant's lines in all of a model's cells."""

    number: int
    instance: Instance
    replies: list[LoggedReply]


@dataclass
class Checks:
    """All that it takes to score and count the replies about one model."""

    cells: list[Cell]
    gates: list[GateSpec]
    written_gates: Sequence[Gate]  # as the study has them, where any has a segment or groups
    metrics: bytes
    model: bytes  # its pickled `Scorer`, where it has one and a reply may hold a what-if
    drawn: list[dict[int, int]]  # for each cell, the turn of each position that a seed drew
    is_redacted: bool

    def predict(self, values: Mapping[str, Value]) -> Prediction | None:
        return _scorer(self.model).predict(values) if self.model else None

    def cases(self, applicant: Applicant) -> Iterator[Case]:
        """Not yet scored."""
        number, instance, replies = applicant
        for reply in replies:
            case = new_case(self.cells[reply.cell], instance, reply.position, self.written_gates)
            case.number, case.line, case.question = number, reply.line, reply.question
            yield case


class Counts:
    """Running totals of cells, gates and causes, whose size does not grow with the log."""

    def __init__(self, checks: Checks) -> None:
        cells = {cell.cell_key: cell for cell in checks.cells}
        self.totals: list[Totals] = [totals_of(cell, []) for cell in checks.cells]
        self._census = Census(checks.cells, checks.gates)
        self._finders = [CauseFinder(gate, cells[gate.cell_key]) for gate in checks.gates]

    def add_to_gates(self, cases: Sequence[Case]) -> None:
        for place, case, seen in self._census.add_instance(cases):
            self._finders[place].add(case, seen.weakest_baseline)

    def merge(self, other: "Counts") -> None:
        self._census.merge(other._census)
        for totals, part in zip(self.totals, other.totals, strict=True):
            add_totals(totals, part)
        for finder, found in zip(self._finders, other._finders, strict=True):
            finder.merge(found)

    def verdicts(self) -> list[Verdict]:
        return list(map(CauseFinder.explain, self._finders, self._census.verdicts()))


class UnreadLine(NamedTuple):
    """What a cell's judge is to be asked about one line."""

    cell: int
    position: int
    instance: str
    messages: list[Message]


class CellBatch(NamedTuple):
    """The lines of one cell in a batch."""

    flagged: bytes  # its cases that are not faithful, packed
    passed: list[str]  # the applicants whose line is ok
    drawn: list[Case]  # those of their cases that were drawn
    without_reason: list[tuple[int, str]]  # the line and id of each with no adverse factor


class Checked(NamedTuple):
    """What became of a batch. One with a line that is `unread` is not counted yet."""

    lines: int
    counts: Counts
    unread: list[UnreadLine]
    cells: Sequence[CellBatch] = ()
    remedies: bytes = b""  # a row for each flagged case, packed


def check_batch(checks: Checks, batch: Sequence[Applicant]) -> Checked:
    counts, metrics = Counts(checks), _unpacked(checks.metrics)
    by_cell: list[list[Case]] = [[] for _ in checks.cells]
    unread = []
    for applicant in batch:
        cases = []
        for case, reply in zip(checks.cases(applicant), applicant.replies, strict=True):
            cell = checks.cells[reply.cell]
            if not case.skip:
                case = score(cell, case, reply.text, reply.finish, reply.judged, checks.predict)
                custom_metrics.apply(metrics, case)
            if cell.judge and not reply.judged and (messages := judge_messages(cell, case)):
                unread.append(UnreadLine(reply.cell, reply.position, case.instance, messages))
            cases.append(case)
            by_cell[reply.cell].append(case)
        if not unread:
            counts.add_to_gates(cases)
    lines, parts, remedies = sum(map(len, by_cell)), [], []
    if unread:
        return Checked(lines, counts, unread)
    counts.totals = list(map(totals_of, checks.cells, by_cell))
    for cell, cases, drawn in zip(checks.cells, by_cell, checks.drawn, strict=True):
        flagged = [case for case in cases if case.verdict in ("wrong", "review")]
        passed = [case for case in cases if case.verdict == "ok"]
        remedies += [remedy_for(cell, case, checks.is_redacted) for case in flagged]
        ids, shown = [it.instance for it in passed], [it for it in passed if it.position in drawn]
        skipped = [(case.line or 0, case.instance) for case in cases if case.skip]
        parts.append(CellBatch(msgspec.msgpack.encode(flagged), ids, shown, skipped))
    return Checked(lines, counts, [], parts, msgspec.msgpack.encode(remedies))


def checked_in_order(checks: Checks, batches: Iterable[Sequence[Applicant]]) -> Iterator[Checked]:
    """In the batches' order, so that sums come out the same on any number of cores."""
    batches = iter(batches)
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    first = list(islice(batches, _WORTH_STARTING))
    if len(first) < _WORTH_STARTING or cores == 1:
        yield from (check_batch(checks, batch) for batch in chain(first, batches))
        return
    # A fork would copy the data and the model, and could inherit a lock that a thread holds.
    pool = ProcessPoolExecutor(cores, get_context("spawn"), _hold, (checks,))
    busy: deque[Future[Checked]] = deque()
    try:
        for batch in chain(first, batches):
            busy.append(pool.submit(_check_packed, msgspec.msgpack.encode(batch)))
            if len(busy) > 2 * cores:
                yield busy.popleft().result()
        yield from (future.result() for future in busy)
    except BrokenProcessPool:
        raise StudyError(
            "A process of the audit was killed, perhaps for want of memory. Run it again."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _hold(checks: Checks) -> None:
    _held.append(checks)


def _check_packed(batch: bytes) -> Checked:
    return check_batch(_held[0], msgspec.msgpack.decode(batch, type=list[Applicant]))
