"""The engine's process: it runs a selection, and then writes the report when it is told to."""

import asyncio
import queue
import shutil
from contextlib import closing
from functools import partial
from pathlib import Path

import msgspec

from pytest_llmxai.child import Envelope, Parent, serve
from pytest_llmxai.engine.calling import Signals
from pytest_llmxai.engine.pipeline import run_selection
from pytest_llmxai.engine.selection import GATE_DID_NOT_RUN, PytestOutcome, RunResult, Selection
from pytest_llmxai.evidence.runs import RunEvidence
from pytest_llmxai.gates.deciding import withhold
from pytest_llmxai.report import folder, junit, terminal
from pytest_llmxai.store.database import Store
from pytest_llmxai.study.errors import StudyError


def _work(selection: Selection, parent: Parent) -> None:
    if selection.exchange:
        parent.tidy_up = partial(shutil.rmtree, selection.exchange, ignore_errors=True)
    loop = asyncio.new_event_loop()
    signals = Signals(parent.progress, partial(parent.send, "ready"))
    endings: queue.SimpleQueue[PytestOutcome] = queue.SimpleQueue()

    def hear(message: Envelope) -> None:
        kind, content = message
        if kind == "report":
            endings.put(msgspec.json.decode(content, type=PytestOutcome))
        else:
            loop.call_soon_threadsafe((signals.go if kind == "go" else signals.stop).set)

    parent.listen(hear)
    with closing(Store(Path(selection.store))) as store:
        evidence = loop.run_until_complete(run_selection(selection, store, signals))
    parent.send("decided", "")
    try:
        parent.send("result", _report(selection, evidence, endings.get()))
    except StudyError as error:
        parent.send("result", str(error))
    endings.get()  # it stays to remove the journal, should pytest be killed before it does


def _report(selection: Selection, evidence: RunEvidence, ending: PytestOutcome) -> RunResult:
    run = evidence.run
    run.problems, run.own_tests = [*ending.problems, *run.problems], ending.own_tests
    if selection.is_salvage:
        calls = (case.call for case in evidence.cases if case.call)
        new = {call.request for call in calls if (call.asked_at or "") >= run.started_at}
        run.calls_made, run.cost = len(new), None
    for at, gate in enumerate(evidence.gates):
        if (gate.cell_key, gate.index) in ending.withheld:
            gate.withheld = GATE_DID_NOT_RUN
            evidence.verdicts[at] = withhold(evidence.verdicts[at], GATE_DID_NOT_RUN)
    summary = folder.write(Path(selection.report), evidence, Path(selection.root))
    return RunResult(
        failed=summary.failed,
        why=" ".join([summary.headline, *summary.notices]),
        lines=terminal.lines(summary),
        properties=junit.suite_properties(summary),
    )


if __name__ == "__main__":
    serve(_work, Selection)
