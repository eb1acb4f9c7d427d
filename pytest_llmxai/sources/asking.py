"""One attempt at a source: under a deadline, timed, and with its secrets masked."""

import asyncio
import inspect
import time
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import Any, TypeVar

from pytest_llmxai.evidence.replies import Reply
from pytest_llmxai.prompts.answers import without_reasoning
from pytest_llmxai.sources.source import CallError, Request, Source, is_library
from pytest_llmxai.study.secrets import shown
from pytest_llmxai.study.text import encodable, one_line

T = TypeVar("T")


async def ask(source: Source, request: Request) -> Reply:
    asked_at, started = time.time(), time.monotonic()
    reply = cleaned_reply(source, await attempt(source, source.ask(request)), request.text)
    reply.asked_at, reply.latency = asked_at, time.monotonic() - started
    if reply.cost is None and (reply.input_tokens or source.cost(1, 1) == 0):
        reply.cost = source.cost(reply.input_tokens or 0, reply.output_tokens or 0)
    return reply


async def attempt(source: Source, work: Awaitable[T], least_seconds: float = 0) -> T:
    """Whatever goes wrong is raised as a CallError that has no cause, which could hold a key."""
    seconds = max(source.timeout, least_seconds)
    deadline = asyncio.timeout(seconds)
    try:
        async with deadline:
            return await work
    except CallError as error:
        failure = error
    except BaseException as error:
        if isinstance(error, GeneratorExit) or (
            (task := asyncio.current_task()) and task.cancelling()
        ):
            raise
        if deadline.expired():
            late = f"no whole answer within {seconds:g} s. A slow one needs a longer timeout."
            # Work on this machine goes on, and another try would only add to it.
            failure = CallError(
                late, "passing" if source.leaves_machine else "failed", maybe_billed=True
            )
        else:
            trace = "".join(traceback.format_exception(error))
            raised = f"it raised {type_and_place(error)}."
            failure = CallError(raised, "failed", detail=trace, maybe_billed=True)
    failure.__context__ = None
    raise masked_error(source, failure)


def cleaned_reply(source: Source, reply: Reply, prompt: str) -> Reply:
    """A reply as it is stored and scored: with no block of thinking, and no secret."""
    reply.text = source.redactor.reply(without_reasoning(encodable(reply.text)), prompt)
    reply.sent = shown(reply.sent)
    return reply


def masked_error(source: Source, error: CallError) -> CallError:
    error.args = (one_line(source.redactor.message(str(error)), 400),)
    error.detail = source.redactor.message(error.detail)
    return error


def type_and_place(error: BaseException) -> str:
    """All that a CI log may be told of an exception, whose text may quote an applicant."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [each for each in frames if not is_library(each.filename)]
    place = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
    return one_line(f"{type(error).__name__}{place}")


async def call_function(function: Callable[[Any], Any], context: object) -> Any:
    """What a team's function returns, whether it is plain or async."""
    if inspect.iscoroutinefunction(function):
        return await function(context)
    # A thread of its own: a pool would cap the calls in flight, and be held up by one that hangs.
    thread = ThreadPoolExecutor(1)
    called = thread.submit(copy_context().run, function, context)
    thread.shutdown(wait=False)
    answer = await asyncio.wrap_future(called)
    return await answer if inspect.isawaitable(answer) else answer
