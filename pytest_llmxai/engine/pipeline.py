"""A run inside the engine's process. `run_selection` is its outline."""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path

from pytest_llmxai.causes import with_causes
from pytest_llmxai.engine import custom_metrics, run_history
from pytest_llmxai.engine.calling import Fetching, Signals, open_calls, take_reply
from pytest_llmxai.engine.cell_plan import CellPlan
from pytest_llmxai.engine.plan import Plan, check_plan
from pytest_llmxai.engine.schedule import CellProgress, Publisher, Schedule
from pytest_llmxai.engine.selection import Selection
from pytest_llmxai.evidence.runs import RunEvidence
from pytest_llmxai.gates.deciding import decide_all
from pytest_llmxai.scoring.score import judge_messages, score
from pytest_llmxai.store.database import Store
from pytest_llmxai.study import limits

Answered = tuple[CellProgress, int, str | None]  # a case's cell and place, and why it has no reply


class ReplyQueue:
    """Takes replies from the store, a log or a call."""

    def __init__(self, fetching: Fetching, before_waiting: Callable[[], None]) -> None:
        self._fetch, self._before_waiting = fetching, before_waiting
        self._tasks: set[asyncio.Task[None]] = set()
        self._queues: dict[object, deque[tuple[CellProgress, int]]] = defaultdict(deque)
        self._under_way: Counter[object] = Counter()
        self._answers: deque[Answered] = deque()
        self._changed = asyncio.Event()
        self._crash: BaseException | None = None

    async def of(self, schedule: Schedule) -> AsyncIterator[Answered]:
        """Each case as it is answered. The caller settles it, which can schedule more."""
        while True:
            for progress, at in schedule.to_start():
                plan = progress.plan
                is_left = at not in plan.scored and not plan.cases[at].skip
                if is_left and (plan.judge or at in plan.missing):
                    self._queues[plan.explainer].append((progress, at))
                else:
                    yield progress, at, None
            self._admit()
            if self._crash is not None:
                raise self._crash
            if self._answers:
                while self._answers:
                    yield self._answers.popleft()
            elif schedule.is_done():
                return
            else:
                self._before_waiting()
                self._changed.clear()
                await self._changed.wait()

    def _admit(self) -> None:
        """Keep enough cases under way to fill each LLM's slots, since each one costs memory."""
        for explainer, queue in self._queues.items():
            while queue and self._under_way[explainer] < _window(queue[0][0].plan):
                self._under_way[explainer] += 1
                self._tasks.add(task := asyncio.create_task(self._answer(*queue.popleft())))
                task.add_done_callback(self._finished)

    async def _answer(self, progress: CellProgress, at: int) -> None:
        error = await self._complete(progress.plan, at, lambda: not progress.is_decided())
        self._under_way[progress.plan.explainer] -= 1
        self._answers.append((progress, at, error))

    async def _complete(self, plan: CellPlan, at: int, is_wanted: Callable[[], bool]) -> str | None:
        """Fetch the case's reply and, if some is unread, its reading. Gives any error."""
        case = plan.cases[at]
        if plan.explainer and (request := plan.missing.get(at)):
            fetched = await self._fetch.new(is_wanted, plan.explainer, request)
            if isinstance(fetched, str):
                return fetched
            take_reply(case, request, *fetched)
            plan.missing.pop(at, None)
        if plan.judge:
            scored = score(plan.cell, case, case.reply, case.finish)
            if messages := judge_messages(plan.cell, scored):
                fetch, fetch_trial = (
                    partial(self._fetch.stored_or_new, it) for it in (is_wanted, lambda: True)
                )
                case.reading = await plan.judge.read(messages, fetch, fetch_trial)
        return None

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            self._crash = self._crash or task.exception()
        self._changed.set()


def _window(plan: CellPlan) -> int:
    explainers = (plan.explainer, plan.judge and plan.judge.explainer)
    llms = [each.llm for each in explainers if each]
    if any(llm.batch for llm in llms):
        return limits.CASES
    return 4 * sum(llm.concurrency for llm in llms)


async def run_selection(selection: Selection, store: Store, signals: Signals) -> RunEvidence:
    """Sample, prompt, reply, score, verdict. Raises StudyError for a run that it refuses."""
    run, plan = selection.run, Plan(selection, store, signals.progress)
    check_plan(plan)
    publisher = Publisher(selection.exchange, plan)
    needs = {} if run.replies == "replay" else plan.needs()
    async with open_calls(needs, store, signals, run, selection.is_salvage) as fetching:
        await signals.wait_for_go()
        replies = ReplyQueue(fetching, publisher.flush)
        await signals.unless_stopped(_reply_and_score(plan, replies, publisher))
    evidence = plan.evidence()
    evidence.verdicts = with_causes(decide_all(evidence), evidence)
    run_history.record(store, evidence, Path(selection.root), is_kept=not selection.is_salvage)
    publisher.finish(evidence.verdicts)
    return evidence


async def _reply_and_score(plan: Plan, replies: ReplyQueue, publisher: Publisher) -> None:
    # One pass is enough, unless an LLM's name comes to stand for another model meanwhile.
    while True:
        schedule = Schedule(plan, publisher.add_case)
        async for progress, at, error in replies.of(schedule):
            _score(progress.plan, at, error)
            schedule.settle(progress, at)
        if not plan.forget_outdated():
            return


def _score(plan: CellPlan, at: int, error: str | None) -> None:
    case = plan.cases[at]
    if error is not None:
        case.error = error
    elif not case.skip and at not in plan.scored:
        # In place, since the gates that may stop the run early hold the case.
        case.take(score(plan.cell, case, case.reply, case.finish, case.reading, plan.predict))
        custom_metrics.apply(plan.metrics, case)
        plan.scored.add(at)
