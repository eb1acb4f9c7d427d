"""Calls to one LLM: their limits, the one retry policy, and storing each reply as it arrives."""

import asyncio
import itertools
import random
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from msgspec import Struct

from pytest_llmxai.calls.pacing import Budget, Pacer
from pytest_llmxai.evidence.replies import Reply
from pytest_llmxai.sources.asking import ask
from pytest_llmxai.sources.source import CallError, Request, Source
from pytest_llmxai.store.database import Store, StoreError
from pytest_llmxai.store.queries import add_reply
from pytest_llmxai.study.text import count

T = TypeVar("T")

_SPARE_BYTES = 4 << 20  # a reply takes about 16 KB of SQLite's log

Wanted = Callable[[], bool]

LONGEST_WAIT = 300.0
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.5, 30.0
_LEAST_FAILURES = 8
_CHARACTERS_PER_TOKEN = 3


class RequestLocks:
    """The requests that this run is asking for, so that two runs on one store never both pay.

    They are its own while it holds a file lock, which a kill releases.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._owner = uuid.uuid4().hex
        self._held: set[str] = set()
        self._lock = self._lock_of(self._owner)
        try:
            self._lock.acquire()
        except OSError as error:
            raise store.fault(error) from None
        for (owner,) in store.execute("SELECT DISTINCT owner FROM claims"):
            self._forget_if_dead(owner)
        # Shows before any call that the store can be written, and leads a later run to the lock.
        self.take(self._owner)

    def take(self, request: str) -> bool:
        """False while a living run has it."""
        while True:
            insert = "INSERT OR IGNORE INTO claims VALUES (?, ?)"
            if self._store.change(insert, request, self._owner):
                self._held.add(request)
                return True
            owners = self._store.execute("SELECT owner FROM claims WHERE request = ?", request)
            if not all(self._forget_if_dead(owner) for (owner,) in owners):
                return False

    def release(self, request: str) -> None:
        """Does nothing for a request that this run does not hold."""
        if request in self._held:
            delete = "DELETE FROM claims WHERE request = ? AND owner = ?"
            self._store.execute(delete, request, self._owner)
            self._held.discard(request)

    def close(self) -> None:
        self._lock.release()
        with suppress(StoreError):
            self._forget_if_dead(self._owner)

    def _forget_if_dead(self, owner: str) -> bool:
        lock = self._lock_of(owner)
        try:
            lock.acquire()
            lock.release()
            Path(lock.lock_file).unlink(missing_ok=True)
        except Timeout:
            return False
        except OSError as error:
            raise self._store.fault(error) from None
        self._store.execute("DELETE FROM claims WHERE owner = ?", owner)
        return True

    def _lock_of(self, owner: str) -> FileLock:
        name = f"run-{''.join(filter(str.isalnum, owner))}.lock"
        # It is empty. Where a team has opened its store to others, their runs must try it too.
        return FileLock(self._store.folder / name, timeout=0, mode=0o666)


class Spent(Struct):
    """The replies that a run has paid for."""

    calls: int = 0
    cost: float | None = 0.0  # None once any is unknown


class ReplyRecorder:
    """Stores each paid reply, even when the disk fills or the run is stopping."""

    def __init__(self, store: Store) -> None:
        self.store, self.locks = store, RequestLocks(store)
        self.spent = Spent()
        self.in_flight: set[asyncio.Task[Any]] = set()
        self.fault: StoreError | None = None
        try:
            # Given back when the disk fills, so that the calls in flight can still be stored.
            self._spare = tempfile.TemporaryFile(dir=store.folder)  # noqa: SIM115
            self._spare.write(bytes(_SPARE_BYTES))
        except OSError as error:
            raise store.fault(error) from None

    def check(self) -> None:
        """Nothing more is bought once the store has failed."""
        if self.fault is not None:
            raise StoreError(str(self.fault))

    def fail(self, error: StoreError) -> None:
        self.fault = self.fault or error
        self._spare.close()

    def keep(self, write: Callable[[], None]) -> None:
        """Write something that is paid for."""
        try:
            write()
        except StoreError as error:
            self.fail(error)
            write()

    def count(self, reply: Reply) -> None:
        spent = self.spent
        spent.calls += 1
        spent.cost = None if spent.cost is None or reply.cost is None else spent.cost + reply.cost

    def release(self, key: str) -> None:
        try:
            self.locks.release(key)
        except StoreError as error:
            self.fail(error)

    async def shielded(self, work: Coroutine[Any, Any, T]) -> T:
        """The work goes on if its caller is cancelled, and a run that stops waits for it."""
        task = asyncio.create_task(work)
        self.in_flight.add(task)
        task.add_done_callback(self.in_flight.discard)
        return await asyncio.shield(task)

    async def receive(self, key: str, call: Awaitable[Reply], is_kept: bool) -> Reply:
        def write() -> None:
            with self.store.transaction():
                add_reply(self.store, key, reply)
                self.locks.release(key)

        reply = await call
        try:
            if is_kept:
                self.keep(write)
            return reply
        finally:
            self.count(reply)


class Unwanted(Exception):
    """No case needs this request any more."""


class LlmCaller:
    """Asks one source, retries transient failures, and stops when no call can succeed."""

    def __init__(
        self, source: Source, slots: asyncio.Semaphore, budget: Budget, recorder: ReplyRecorder
    ) -> None:
        self.source, self.slots = source, slots
        self._llm, self._budget, self._recorder = source.llm, budget, recorder
        self._stopped: CallError | None = None  # why no more calls go out
        self._pacer = Pacer(source.llm.rpm, source.llm.tpm)
        self._turn = asyncio.Lock()
        self._failures = 0  # requests in a row that were refused, or used up their retries

    @property
    def is_stopped(self) -> bool:
        return self._stopped is not None

    async def ask(self, request: Request, is_wanted: Wanted) -> Reply:
        """The caller holds one of the slots."""
        failures = pushbacks = 0
        for tries in itertools.count(1):
            try:
                return await self._attempt(request, is_wanted)
            except CallError as error:
                if error.kind == "pushback" and pushbacks < 4 * self._llm.retries:
                    pushbacks += 1
                elif error.kind == "passing" and failures < self._llm.retries:
                    failures += 1
                    await asyncio.sleep(backoff(failures, error))
                else:
                    raise self._give_up(error, tries) from None
        raise AssertionError

    async def _attempt(self, request: Request, is_wanted: Wanted) -> Reply:
        self._check(is_wanted)
        reserved = await self._budget.reserve(self.source, request)
        tokens = len(request.text) // _CHARACTERS_PER_TOKEN
        cost: float | None = 0.0
        try:
            async with self._turn:
                while not self._stopped and (delay := self._pacer.delay(time.monotonic())) > 0:
                    await asyncio.sleep(min(delay, 1.0))
                self._check(is_wanted)
                self._pacer.send(sent_at := time.monotonic(), tokens)
            call = self._recorder.receive(
                request.key, ask(self.source, request), self.source.is_kept
            )
            try:
                reply = await self._recorder.shielded(call)
            except CallError as error:
                cost = None if error.maybe_billed else 0.0
                self._note(error, sent_at)
                raise
            cost, self._failures = reply.cost, 0
            self._pacer.answered(
                (reply.input_tokens or tokens) + (reply.output_tokens or 0) - tokens
            )
            return reply
        finally:
            self._budget.settle(reserved, cost)

    def _check(self, is_wanted: Wanted) -> None:
        self._recorder.check()
        if self._stopped:
            raise self._stopped.copy()
        if not is_wanted():
            raise Unwanted

    def _note(self, error: CallError, sent_at: float) -> None:
        if error.kind == "fatal":
            self._stop(error)
        elif (error.retry_after or 0) > LONGEST_WAIT:
            self._stop(error, f"The provider asks for a wait of {error.retry_after:,.0f} s. ")
        elif error.kind == "pushback":
            self._pacer.pushed_back(time.monotonic(), sent_at, error.retry_after)
            if self._pacer.pauses > 2 * self._llm.retries + 1:
                self._stop(error, f"It went on through {count(self._pacer.pauses, 'pause')}. ")

    def _give_up(self, error: CallError, tries: int) -> CallError:
        if error.kind in ("passing", "pushback") or error.status:
            self._failures += 1
            if self._failures >= max(_LEAST_FAILURES, self._llm.concurrency):
                self._stop(error, f"{self._failures} requests in a row failed. ")
        if self._stopped and error.kind != "failed":
            return self._stopped.copy()
        return error.copy(f"{error} It was tried {tries} times.") if tries > 1 else error

    def _stop(self, error: CallError, why: str = "") -> None:
        message = f"{error} {why}No more calls were sent to this LLM."
        self._stopped = self._stopped or CallError(message, "fatal", detail=error.detail)


def backoff(failures: int, error: CallError) -> float:
    wait = min(_LONGEST_BACKOFF, _FIRST_BACKOFF * 2.0 ** (failures - 1)) * random.uniform(0.5, 1)
    return max(wait, min(error.retry_after or 0.0, LONGEST_WAIT))
