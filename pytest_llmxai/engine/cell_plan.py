"""One cell of a run: its cases, and which of them still lack a reply."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from pytest_llmxai.calls.study_llm import StudyLlm
from pytest_llmxai.engine import custom_metrics
from pytest_llmxai.engine.calling import take_reply
from pytest_llmxai.engine.samples import DrawnSample
from pytest_llmxai.engine.selection import SelectedCell
from pytest_llmxai.evidence.cases import Case, Cell
from pytest_llmxai.evidence.replies import Message
from pytest_llmxai.prompts.prompted_sample import PromptedSample
from pytest_llmxai.scoring.score import judge_messages, score
from pytest_llmxai.scoring.validity import wire_schema
from pytest_llmxai.sources.source import Request
from pytest_llmxai.study.spec import Study

if TYPE_CHECKING:
    from pytest_llmxai.engine.judging import Judge
    from pytest_llmxai.logs.held_log import Log
    from pytest_llmxai.scoring.what_ifs import Predict


@dataclass(eq=False)
class CellPlan:
    """The selected cases of one cell, in order, and all that is needed to answer them."""

    study: Study
    selected: SelectedCell
    cell: Cell
    sample: PromptedSample
    explainer: StudyLlm | None  # None for a log
    judge: "Judge | None"
    metrics: Sequence[custom_metrics.Metric]
    cases: list[Case]
    predict: "Predict | None"
    missing: dict[int, Request] = field(default_factory=dict)  # by place in `cases`
    scored: set[int] = field(default_factory=set)
    needed: int = sys.maxsize  # the cases after this many are past an early stop

    def request(self, case: Case) -> Request:
        assert self.explainer is not None
        schema = wire_schema(self.cell, case.policy) if self.explainer.structured else None
        instance = self.sample.prepared.instances[case.position]
        context = (
            self.sample.context(instance, case) if self.explainer.source.needs_context else None
        )
        repeat = case.repeat // max(len(self.cell.questions), 1)
        return self.explainer.request(case.messages or [], schema, context, repeat)

    def unread_letters(self) -> Iterator[list[Message]]:
        """What the judge is to be asked about the replies that are already here."""
        for case in self.cases:
            if case.reply is not None and not case.skip:
                scored = score(self.cell, case, case.reply, case.finish)
                yield from filter(None, [judge_messages(self.cell, scored)])

    def request_keys(self) -> set[str]:
        asked = (case.call.request for case in self.cases if case.call)
        return {*asked, *(request.key for request in self.missing.values())}

    @cached_property
    def whole_sample(self) -> list[Case]:
        """A case for each instance, though a shard selects only some."""
        if len(self.cases) == self.cell.size * self.cell.repeats:
            return self.cases[:: self.cell.repeats]
        slots = range(0, self.cell.size * self.cell.repeats, self.cell.repeats)
        return [self.sample.case(self.cell, slot) for slot in slots]

    def is_outdated(self, case: Case) -> bool:
        """Whether it rests on a model that no longer answers under its LLM's name."""
        return bool(
            (self.explainer and case.call and not self.explainer.is_current(case.call.answered_by))
            or (self.judge and case.reading and self.judge.is_outdated(case.reading))
        )

    def forget_outdated(self) -> bool:
        """Make the outdated cases wait for a reply again. Whether there were any."""
        needed = self.cases[: self.needed]
        outdated = [at for at, case in enumerate(needed) if self.is_outdated(case)]
        for at in outdated:
            old, self.cases[at] = self.cases[at], self._blank(self.cases[at])
            self.scored.discard(at)
            if self.explainer is None:
                new = self.cases[at]
                new.reply, new.finish, new.line = old.reply, old.finish, old.line
                new.question = old.question
            else:
                self.look_up(at)
        return bool(outdated)

    def fill_from(self, log: "Log", sample: DrawnSample) -> None:
        """Give the cases their logged replies, and account for every line of the log."""
        kinds = dict.fromkeys(sample.logged, "not_sampled")
        kinds |= dict.fromkeys(sample.elsewhere, "elsewhere")
        kinds |= dict.fromkeys(sample.ineligible, "declined_but_approved")
        kinds |= {case.instance: case.skip or "checked" for case in self.whole_sample}
        self.cell.lines = lines = log.fill(self.cell, self.cases, kinds)
        lines.logged = len(sample.logged) - len(sample.ineligible)
        lines.eligible = sample.prepared.eligible

    def look_up(self, at: int) -> None:
        assert self.explainer is not None
        request = self.request(self.cases[at])
        stored = self.explainer.stored(request)
        if stored:
            take_reply(self.cases[at], request, stored, reused=True)
        else:
            self.missing[at] = request

    def not_needed(self, case: Case) -> Case:
        """The same record whether or not its reply had come, so that timing leaves no trace."""
        blank = self._blank(case)
        blank.status, blank.skip, blank.error = "skipped", blank.skip or "not_needed", None
        return blank

    def _blank(self, case: Case) -> Case:
        blank = self.sample.case(self.cell, case.position * self.cell.repeats + case.repeat)
        blank.number = case.number
        return blank
