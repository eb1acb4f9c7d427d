"""A checker's judge: its trial, made once and kept, and its readings of single letters."""

import asyncio
import hashlib
import inspect
import itertools
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from pytest_llmxai.checking.arguments import ArgumentError
from pytest_llmxai.child import ENDED, Child, text_of
from pytest_llmxai.evidence.claims import Reading, objection_to
from pytest_llmxai.evidence.replies import Message, Reply
from pytest_llmxai.evidence.scores import Rules
from pytest_llmxai.prompts.context import judge_context
from pytest_llmxai.scoring.trial import Trial
from pytest_llmxai.sources.asking import call_function, type_and_place
from pytest_llmxai.store.database import Store
from pytest_llmxai.store.queries import NO_ONE, add_reply, latest_reply, link_replies
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.spec import Llm, Study
from pytest_llmxai.study.text import encodable

_AT_ONCE = 8  # calls of a trial
_KEPT_SECONDS = float(Llm().max_age_days) * 86_400
_RETRY_SECONDS = 30  # before a trial that could not finish is tried again
_SEVERAL_MODELS = (
    "Several models answer under the judge's name, so no trial holds. If they are one model, list "
    "their names in same_model."
)


@dataclass
class _Tried:
    """A trial, which checks in any thread or loop may wait for."""

    expires: float
    objection: Future[str | None] = field(default_factory=Future)
    models: set[str | None] = field(default_factory=set)  # that answered it
    task: asyncio.Task[None] | None = None


class CheckersJudge:
    """Reads for a checker once it has passed its trial. It stores the trial, and no letter."""

    def __init__(self, labelled: str = "") -> None:
        self._labelled = labelled
        self._begin()

    def _begin(self) -> None:
        """What one process holds. A copy or a fork has no thread, and finds the trial stored."""
        self._process, self._lock = os.getpid(), threading.Lock()
        self._trials: dict[tuple[bytes, str | None], _Tried] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._child: Child | None = None

    async def ask(self, rules: Rules, messages: list[Message], is_trial: bool) -> Reading:
        """One reply, or the error of its call."""
        raise NotImplementedError

    async def read(self, rules: Rules, messages: list[Message]) -> Reading:
        if self._process != os.getpid():
            self._begin()
        objection, models = await self._tried(rules, None)
        if objection:
            return Reading(error=objection)
        reading = await self.ask(rules, messages, False)
        if (model := _model_of(reading)) and models != {model}:  # its name has moved to another
            objection, models = await self._tried(rules, model)
            if objection or models != {model}:
                return Reading(error=objection or _SEVERAL_MODELS)
        return reading

    def read_blocking(self, rules: Rules, messages: list[Message]) -> Reading:
        """One loop serves all blocking checks, since an async client stays bound to its first."""
        if self._process != os.getpid():
            self._begin()
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return asyncio.run_coroutine_threadsafe(self.read(rules, messages), self._loop).result()

    async def _tried(self, rules: Rules, model: str | None) -> tuple[str | None, set[str | None]]:
        """A trial's objection and models. The first check starts it, and may be cancelled."""
        key = (rules.wording_key, model)
        with self._lock:
            tried = self._trials.get(key)
            if tried is None or tried.expires < time.time():
                tried = self._trials[key] = _Tried(time.time() + _KEPT_SECONDS)
                tried.objection.set_running_or_notify_cancel()  # so that no waiter can cancel it
                tried.task = asyncio.create_task(self._try(rules, tried))
        return await asyncio.wrap_future(tried.objection), tried.models

    async def _try(self, rules: Rules, tried: _Tried) -> None:
        async def ask(messages: list[Message] | None) -> Reading | None:
            async with turns:
                return await self.ask(rules, messages, True) if messages else None

        turns, is_finished = asyncio.Semaphore(_AT_ONCE), False
        objection: str | None = "The judge's trial was interrupted."
        try:
            trial = Trial(rules, self._labelled, "labelled")
            readings = await asyncio.gather(*map(ask, trial.messages))
            tried.models = {_model_of(reading) for reading in readings if reading}
            results = trial.results(readings)
            is_finished = all(each.cleared is not None for each in results)
            objection = objection_to(results)
        except StudyError as error:
            tried.objection.set_exception(ArgumentError(str(error)))
        finally:
            if not is_finished:
                tried.expires = time.time() + _RETRY_SECONDS
            if not tried.objection.done():
                tried.objection.set_result(objection)

    def __getstate__(self) -> dict[str, Any]:
        local = ("_lock", "_trials", "_loop", "_child", "_waiting", "_numbers")
        return {name: value for name, value in vars(self).items() if name not in local}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._begin()


class FunctionJudge(CheckersJudge):
    """A function of the caller's, plain or async, that is given `messages` and `schema`."""

    def __init__(
        self, function: Callable[..., Any], store: Path | None, labelled: str = ""
    ) -> None:
        super().__init__(labelled)
        self._function, self._store = function, store
        # A digest, since the texts that a function holds may include a key, and this is pickled.
        self._identity = hashlib.sha256(ascii(_described(function)).encode()).digest()
        if store:
            Store(store).close()  # so that a folder that cannot be written is refused now

    async def ask(self, rules: Rules, messages: list[Message], is_trial: bool) -> Reading:
        if not (is_trial and self._store):
            return await self._call(rules, messages)
        key = hashlib.sha256(self._identity + msgspec.json.encode(messages)).hexdigest()
        with closing(Store(self._store)) as store:
            found = latest_reply(store, key)
            if found and (found.reply.asked_at or 0) > time.time() - _KEPT_SECONDS:
                return Reading(reply=found.reply.text)
            reading = await self._call(rules, messages)
            if reading.reply is not None and not store.is_read_only:
                add_reply(store, key, Reply(text=reading.reply, asked_at=time.time()))
                link_replies(store, [(key, NO_ONE)])
        return reading

    async def _call(self, rules: Rules, messages: list[Message]) -> Reading:
        context = judge_context(rules, messages)
        try:
            answer = await call_function(self._function, context)
            text = answer if isinstance(answer, str) else msgspec.json.encode(answer).decode()
        except Exception as error:  # its text may hold a key or an applicant's facts
            return Reading(error=f"The judge raised {type_and_place(error)}.")
        return Reading(reply=encodable(text))


class StudyJudge(CheckersJudge):
    """A study's LLM. It is called from another process, so no library changes the caller's."""

    def __init__(self, study: Study, name: str, store: Path, labelled: str) -> None:
        super().__init__(labelled)
        self._order = (study, name, str(store))

    async def ask(self, rules: Rules, messages: list[Message], is_trial: bool) -> Reading:
        answer: Future[Reading] = Future()
        answer.set_running_or_notify_cancel()  # a check that is cancelled leaves it to be set
        with self._lock:
            if self._child is None:
                self._waiting: dict[int, Future[Reading]] = {}
                self._numbers = itertools.count()
                self._child = Child(
                    "pytest_llmxai.engine.judge_process", "The judge's process", self._order
                )
                threading.Thread(target=self._follow, args=(self._child,), daemon=True).start()
            self._waiting[number := next(self._numbers)] = answer
            self._child.send("read", (number, judge_context(rules, messages), is_trial))
        return await asyncio.wrap_future(answer)

    def _follow(self, child: Child) -> None:
        while (message := child.receive())[0] != ENDED:
            number, reading = msgspec.json.decode(message[1], type=tuple[int, Reading])
            self._waiting.pop(number).set_result(reading)
        child.close()
        with self._lock:  # the next check starts another process
            self._child = None
            for answer in self._waiting.values():
                answer.set_result(Reading(error=text_of(message[1])))


def _model_of(reading: Reading) -> str | None:
    return reading.call.answered_by if reading.call else None


def _described(thing: object, depth: int = 4) -> object:
    """What tells one judge from another: its code, and the texts that it holds, such as a model."""
    if isinstance(thing, str | bool) or not depth:
        return thing if isinstance(thing, str | bool) else None
    held: Sequence[object] = ()
    if inspect.isfunction(thing):
        around = inspect.getclosurevars(thing)
        held = [*around.nonlocals.values(), *around.globals.values(), *(thing.__defaults__ or ())]
        held += [*(thing.__kwdefaults__ or {}).values(), thing.__qualname__, thing.__code__]
    elif inspect.iscode(thing):
        parts = (*thing.co_names, *thing.co_consts)
        settings = [os.environ.get(it) for it in parts if isinstance(it, str) and it.isupper()]
        return [thing.co_code.hex(), settings, *(_described(each, depth) for each in parts)]
    elif isinstance(thing, dict | tuple):
        held = list(thing.values() if isinstance(thing, dict) else thing)
    elif inspect.ismethod(thing):
        held = [thing.__func__, thing.__self__]
    elif isinstance(thing, partial):
        held = [thing.func, *thing.args, *thing.keywords.values()]
    elif not (inspect.ismodule(thing) or inspect.isclass(thing)):
        held = [*getattr(thing, "__dict__", {}).values(), type(thing).__dict__.get("__call__")]
    return [type(thing).__qualname__, *(_described(each, depth - 1) for each in held)]
