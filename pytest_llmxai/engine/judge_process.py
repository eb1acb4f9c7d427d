"""The process that calls a study's judge for a `Checker`. It stores only the judge's trial."""

import asyncio
import time
from pathlib import Path

import msgspec

from pytest_llmxai import child
from pytest_llmxai.calls.caller import LlmCaller, ReplyRecorder
from pytest_llmxai.calls.pacing import Budget
from pytest_llmxai.calls.study_llm import StudyLlm
from pytest_llmxai.evidence.claims import Reading
from pytest_llmxai.evidence.replies import Call, Message, Reply
from pytest_llmxai.prompts.context import JudgeContext
from pytest_llmxai.sources.source import CallError, Request
from pytest_llmxai.store.database import Store
from pytest_llmxai.store.queries import NO_ONE, add_reply, link_replies
from pytest_llmxai.study.spec import Study

_FRESH_SECONDS = 60  # a caller that has given up on its LLM is replaced after this long


async def _serve(order: tuple[Study, str, str], parent: child.Parent) -> None:
    study, name, folder = order
    store = Store(Path(folder))
    explainer, finder = (StudyLlm(study, name, store, "reuse", time.time()) for _ in range(2))
    source, recorder = explainer.source, ReplyRecorder(store)
    source.is_kept = False
    source.check()
    source.start([], lambda _: None)
    slots = asyncio.Semaphore(source.calls_at_once)
    caller, made_at = LlmCaller(source, slots, Budget(None), recorder), time.monotonic()

    def reading_of(request: Request, reply: Reply) -> Reading:
        same = explainer.llm.same_model
        model = same[0] if reply.answered_by in same else reply.answered_by
        call = Call(request=request.key, answered_by=model)
        return Reading(reply=reply.text, finish=reply.finish, call=call)

    async def read(context: JudgeContext, is_trial: bool) -> Reading:
        nonlocal caller, made_at
        messages = msgspec.convert(context.messages, list[Message])
        request = explainer.request(messages, context.schema, context)
        if is_trial and (stored := finder.stored(request)):
            return reading_of(request, stored.reply)
        if caller.is_stopped and time.monotonic() > made_at + _FRESH_SECONDS:
            caller, made_at = LlmCaller(source, slots, Budget(None), recorder), time.monotonic()
        try:
            async with slots:
                reply = await caller.ask(request, lambda: True)
        except CallError as error:
            return Reading(error=f"{explainer.where}: {error}")
        finder.accepts(reply, is_new=True)  # another model makes the stored trial outdated
        if is_trial and finder.source.is_kept and not store.is_read_only:
            add_reply(store, request.key, reply)
            link_replies(store, [(request.key, NO_ONE)])
        return reading_of(request, reply)

    async def answer(order: msgspec.Raw) -> None:
        number, context, is_trial = msgspec.json.decode(order, type=tuple[int, JudgeContext, bool])
        parent.send("reading", (number, await read(context, is_trial)))

    loop = asyncio.get_running_loop()
    async with asyncio.TaskGroup() as tasks:

        def hear(message: child.Envelope) -> None:
            loop.call_soon_threadsafe(tasks.create_task, answer(message[1]))

        parent.listen(hear)
        await asyncio.Event().wait()


if __name__ == "__main__":
    child.serve(lambda order, parent: asyncio.run(_serve(order, parent)), tuple[Study, str, str])
