"""How far each cell is asked, and handing each result to the pytest test that waits for it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from pytest_llmxai.engine import journal
from pytest_llmxai.engine.cell_plan import CellPlan
from pytest_llmxai.engine.plan import Plan
from pytest_llmxai.evidence.cases import Case
from pytest_llmxai.evidence.verdicts import Verdict
from pytest_llmxai.gates.sequential import SequentialTest
from pytest_llmxai.report.junit import gate_properties
from pytest_llmxai.report.wording import gate_failure
from pytest_llmxai.study.secrets import shown_override

Publish = Callable[[CellPlan, Case], None]


class CellProgress:
    """How many of one cell's cases are started, settled and published."""

    def __init__(self, plan: CellPlan) -> None:
        self.plan, self.key = plan, plan.cell.cell_key
        self.tests: list[SequentialTest] = []  # of the gates that may stop it early
        self.started = self.published = 0
        plan.needed = len(plan.cases)
        self.settled: set[int] = set()
        self._prefix = 0

    def whole_positions(self) -> int:
        while self._prefix in self.settled:
            self._prefix += 1
        return self._prefix // self.plan.cell.repeats

    def is_decided(self) -> bool:
        return bool(self.tests) and all(test.stopped_at is not None for test in self.tests)

    def worth_asking(self) -> int:
        cell, explainer = self.plan.cell, self.plan.explainer
        if not self.tests or explainer is None:
            return len(self.plan.cases)
        # Further ahead than the calls in flight buys no speed, and may buy needless replies.
        reach = self.whole_positions() + max(1, explainer.llm.concurrency // cell.repeats)
        return cell.repeats * max(
            max(min(test.horizon(self.key), reach), test.surely_needed(self.key))
            for test in self.tests
        )

    def surely_needed(self) -> int:
        if self.plan.explainer is None:  # a log costs nothing, so all of it is checked
            return len(self.plan.cases)
        return self.plan.cell.repeats * max(test.surely_needed(self.key) for test in self.tests)


class Schedule:
    """Says which cases to start, and publishes each once a verdict is sure to rest on it."""

    def __init__(self, plan: Plan, publish: Publish) -> None:
        self._publish = publish
        self._cells = {key: CellProgress(each) for key, each in plan.cells.items()}
        if plan.run.stop_early:
            cells = {key: each.cell for key, each in plan.cells.items()}
            cases = {key: each.cases for key, each in plan.cells.items()}
            for gate in plan.gates:
                test = SequentialTest(gate, cells, cases)
                for progress in self._of(test):
                    progress.tests.append(test)
        self._moved = list(reversed(self._cells.values()))

    def to_start(self) -> Iterator[tuple[CellProgress, int]]:
        """The cases that have become worth starting. Settling one meanwhile can add more."""
        while self._moved:
            progress = self._moved.pop()
            while progress.started < progress.worth_asking():
                progress.started += 1
                yield progress, progress.started - 1

    def settle(self, progress: CellProgress, at: int) -> None:
        if not progress.tests:
            self._publish(progress.plan, progress.plan.cases[at])
            progress.published += 1
            return
        progress.settled.add(at)
        touched: dict[CellProgress, None] = {}
        for test in progress.tests:
            test.advance({each.key: each.whole_positions() for each in self._of(test)})
            touched |= dict.fromkeys(self._of(test))
        for each in touched:
            self._release(each)
        self._moved += touched

    def is_done(self) -> bool:
        return all(each.published == len(each.plan.cases) for each in self._cells.values())

    def _release(self, progress: CellProgress) -> None:
        """A reply that may yet fall past the deciding prefix is held back."""
        plan, needed = progress.plan, progress.surely_needed()
        while progress.published < needed and progress.published in progress.settled:
            self._publish(plan, plan.cases[progress.published])
            progress.published += 1
        if progress.is_decided() and progress.published == needed:
            plan.needed, progress.published = needed, len(plan.cases)
            for case in plan.cases[needed:]:
                self._publish(plan, plan.not_needed(case))

    def _of(self, test: SequentialTest) -> list[CellProgress]:
        keys = (test.gate.cell_key, test.gate.baseline_key)
        return [self._cells[key] for key in keys if key is not None]


class Publisher:
    """Writes the journal."""

    def __init__(self, exchange: str | None, plan: Plan) -> None:
        self._plan = plan
        self._writer = (
            journal.JournalWriter(journal.SharedFolder(Path(exchange)).journal)
            if exchange
            else None
        )
        # An LLM's stored replies wait for a new one, which may show that its model has changed.
        self._held: dict[object, list[tuple[CellPlan, Case]]] = {
            each.explainer: [] for each in plan.cells.values() if each.missing
        }
        for each in plan.cells.values():
            self._add(journal.cell_key(each.selected.number), each.cell)

    def add_case(self, plan: CellPlan, case: Case) -> None:
        if case.call and plan.explainer in self._held:
            if case.call.reused:
                self._held[plan.explainer].append((plan, case))
                return
            self._release(plan.explainer)
        if not plan.is_outdated(case):
            whole = case if plan.selected.is_checked or case.status == "invalid" else None
            result = journal.CaseEntry(case.status, case.error, case.skip, case.metrics, whole)
            slot = case.position * plan.cell.repeats + case.repeat
            self._add(journal.case_key(plan.selected.number, slot), result)

    def finish(self, verdicts: Sequence[Verdict]) -> None:
        for explainer in list(self._held):
            self._release(explainer)
        for (key, index), groups in groupby(verdicts, lambda each: (each.cell_key, each.index)):
            plan, found = self._plan.cells[key], list(groups)
            shown = [each for each in found if not each.held] or found
            label, overrides = plan.study.label, list(map(shown_override, plan.study.overrides))
            result = journal.GateEntry(
                held=shown[0].held,
                message="\n\n".join(gate_failure(each, label, overrides) for each in shown),
                properties=gate_properties(shown[0]),
            )
            self._add(journal.gate_key(plan.selected.number, index), result)
        self.flush()

    def flush(self) -> None:
        if self._writer:
            self._writer.flush()

    def _release(self, explainer: object) -> None:
        for plan, case in self._held.pop(explainer):
            self.add_case(plan, case)

    def _add(self, key: bytes, record: object) -> None:
        if self._writer:
            self._writer.add(key, record)
