"""The part of a run that may call, and the record that each reply leaves in the evidence."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from pytest_llmxai.calls.needs import Need, check_needs
from pytest_llmxai.calls.study_llm import StudyLlm
from pytest_llmxai.engine.selection import DRAIN_SECONDS
from pytest_llmxai.evidence import known_sum
from pytest_llmxai.evidence.cases import Case
from pytest_llmxai.evidence.replies import Call
from pytest_llmxai.evidence.runs import RunRecord
from pytest_llmxai.prompts.answers import token_limit
from pytest_llmxai.scoring.reference import NOT_RUN
from pytest_llmxai.sources.source import Request
from pytest_llmxai.store.database import Store
from pytest_llmxai.store.queries import Stored
from pytest_llmxai.study.prepared import Progress
from pytest_llmxai.study.text import count

if TYPE_CHECKING:
    from pytest_llmxai.calls.fetcher import ReplyFetcher


_FIRST_PROGRESS, _RAREST_PROGRESS = 3.0, 30.0


def take_reply(case: Case, request: Request, stored: Stored, reused: bool) -> None:
    case.reply, case.finish = stored.reply.text, stored.reply.finish
    # A store of an earlier release says "stop" wherever the provider did.
    if case.finish == "stop" and 0 < token_limit(stored.reply.sent) == stored.reply.output_tokens:
        case.finish = "truncated"
    case.call = call_of(request, stored, reused)


def call_of(request: Request, stored: Stored, reused: bool) -> Call:
    reply = stored.reply
    answered_by, sent = _shared(reply.answered_by, msgspec.json.encode(reply.sent))
    return Call(
        request=request.key,
        reused=reused,
        asked_at=_moment(int(reply.asked_at)) if reply.asked_at else None,
        replaced=stored.replaced,
        input_tokens=reply.input_tokens,
        output_tokens=reply.output_tokens,
        cost=reply.cost,
        latency=reply.latency,
        answered_by=answered_by,
        sent=sent,
    )


@lru_cache(maxsize=64)
def _shared(answered_by: str | None, sent: bytes) -> tuple[str | None, dict[str, Any]]:
    """An LLM's calls have these in common, so thousands of cases can hold one copy."""
    return answered_by, msgspec.json.decode(sent)


@lru_cache(maxsize=64)
def _moment(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()


class Signals:
    """The caller's orders to go and to stop, and the way to tell it how the run is going."""

    def __init__(self, progress: Progress, on_ready: Callable[[], None]) -> None:
        self.progress, self._on_ready = progress, on_ready
        self.go, self.stop = asyncio.Event(), asyncio.Event()

    async def wait_for_go(self) -> None:
        self._on_ready()
        await self.go.wait()

    async def unless_stopped(self, work: Coroutine[Any, Any, None]) -> None:
        task, stop = asyncio.create_task(work), asyncio.create_task(self.stop.wait())
        await asyncio.wait((task, stop), return_when=asyncio.FIRST_COMPLETED)
        stop.cancel()
        if not task.cancel():
            task.result()


class Fetching:
    """Gets a request's reply and whether it was reused, or says why there is none."""

    def __init__(self, fetcher: "ReplyFetcher | None", is_salvage: bool = False) -> None:
        self._fetcher, self._is_salvage = fetcher, is_salvage

    async def new(
        self, is_wanted: Callable[[], bool], explainer: StudyLlm, request: Request
    ) -> tuple[Stored, bool] | str:
        if self._fetcher is None:
            return NOT_RUN if self._is_salvage else explainer.no_replay
        return await self._fetcher.fetch(explainer, request, is_wanted)

    async def stored_or_new(
        self, is_wanted: Callable[[], bool], explainer: StudyLlm, request: Request
    ) -> tuple[Stored, bool] | str:
        is_ours = self._fetcher is not None and self._fetcher.has_ordered(request)
        if not is_ours and (stored := explainer.stored(request)):
            return stored, True
        return await self.new(is_wanted, explainer, request)


@asynccontextmanager
async def open_calls(
    needs: dict[StudyLlm, Need],
    store: Store,
    signals: Signals,
    run: RunRecord,
    is_salvage: bool = False,
) -> AsyncIterator[Fetching]:
    """It can call only if there are `needs`. Afterwards `run` has what the calls cost."""
    if not needs:
        yield Fetching(None, is_salvage)
        return
    from pytest_llmxai.calls.fetcher import ReplyFetcher

    check_needs(needs, run.budget)
    # An audit calls once for each model, all under one budget.
    left = run.budget and max(run.budget - (run.cost or 0.0), 0.0)
    fetcher = ReplyFetcher(needs, store, left, signals.progress)
    ticker = asyncio.create_task(_show_progress(fetcher, signals))
    try:
        fetcher.open()
        needs.clear()  # or every request would stay in memory to the end
        yield Fetching(fetcher)
    finally:
        ticker.cancel()
        await _drain(fetcher, signals)
        await fetcher.close()
    run.problems += fetcher.problems
    run.calls_made += fetcher.spent.calls
    run.cost = known_sum([run.cost, fetcher.spent.cost])


async def _drain(fetcher: "ReplyFetcher", signals: Signals) -> None:
    """Send nothing more, but keep the replies that are already paid for."""
    fetcher.halt()
    if in_flight := set(fetcher.in_flight):
        if is_stopped := signals.stop.is_set():
            waiting = count(len(in_flight), "call")
            signals.progress(f"Storing {waiting} in flight. Press Ctrl-C to give them up")
        await asyncio.wait(in_flight, timeout=DRAIN_SECONDS if is_stopped else None)


async def _show_progress(fetcher: "ReplyFetcher", signals: Signals) -> None:
    await signals.go.wait()
    started, pause = time.monotonic(), _FIRST_PROGRESS
    while True:
        await asyncio.sleep(pause)
        pause = min(_RAREST_PROGRESS, pause * 1.5)
        signals.progress(f"{fetcher.status()}, {time.monotonic() - started:,.0f} s")
