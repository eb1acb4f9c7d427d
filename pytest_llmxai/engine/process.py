"""The caller's handle on the engine's process. pytest and `run()` both drive a run through it."""

import threading
from pathlib import Path

from msgspec.structs import replace

from pytest_llmxai.child import ENDED, Child, Envelope, text_of
from pytest_llmxai.engine.journal import SharedFolder
from pytest_llmxai.engine.selection import DRAIN_SECONDS, PytestOutcome, RunResult, Selection
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.prepared import Progress


class Engine:
    """One run, in steps: `wait_until_ready`, `go`, `finish` and `close`.

    The engine is a process of its own, so that litellm and a team's callable change nothing in
    the caller's, and so that limits and the budget do not depend on pytest's workers.
    """

    def __init__(self, selection: Selection, progress: Progress, shows_output: bool) -> None:
        self._selection, self._progress, self._shows_output = selection, progress, shows_output
        self._shared = SharedFolder(Path(selection.exchange)) if selection.exchange else None
        self._is_stopped, self._decided = False, threading.Event()
        if self._shared:
            self._shared.open()
        self._child = Child(
            "pytest_llmxai.engine",
            "The engine",
            selection,
            progress,
            shows_output,
            self._on_message,
            selection.import_path,
        )

    def wait_until_ready(self) -> None:
        """Raises StudyError for whatever can be known to be wrong before a call."""
        kind, content = self._child.receive()
        if kind == ENDED:
            raise StudyError(text_of(content) or "The engine did not start.")

    def go(self) -> None:
        """It makes no call before this."""
        self._child.send("go")

    def stop(self) -> None:
        """Ask it to send nothing more, and to store the calls in flight."""
        self._is_stopped = True
        self._child.send("stop")

    def give_up(self) -> None:
        """Do without the calls in flight."""
        if not self._decided.is_set():
            self._child.kill()

    def wait_until_decided(self) -> None:
        # A callable that blocks the engine's loop keeps it from hearing the stop.
        if not self._decided.wait(DRAIN_SECONDS + 5 if self._is_stopped else None):
            self._child.kill()

    def finish(self, outcome: PytestOutcome) -> RunResult:
        """Have the report written. Raises StudyError if it cannot be."""
        self.wait_until_decided()
        self._child.send("report", outcome)
        try:
            result: RunResult | str = self._child.result(RunResult | str)
        except StudyError as error:
            if self._selection.is_salvage:
                raise
            return self._report_from_store(
                outcome, str(error) or "The calls in flight were given up."
            )
        if isinstance(result, str):
            raise StudyError(result)
        return result

    def close(self) -> None:
        self._child.close()

    def _report_from_store(self, outcome: PytestOutcome, why: str) -> RunResult:
        """A second engine reports what the first one stored before it died."""
        run = replace(self._selection.run, replies="replay")
        selection = replace(self._selection, run=run, exchange=None, is_salvage=True)
        second = Engine(selection, self._progress, self._shows_output)
        try:
            second.wait_until_ready()
            second.go()
            return second.finish(replace(outcome, problems=[why, *outcome.problems]))
        except StudyError:
            raise StudyError(why) from None
        finally:
            second.close()

    def _on_message(self, message: Envelope) -> None:
        if message[0] in ("decided", ENDED):
            self._decided.set()
            if self._shared:
                self._shared.end(text_of(message[1]))
