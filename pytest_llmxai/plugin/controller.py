"""A run in pytest's main process: start the engine, see that every test ran, show the result."""

import shutil
import signal
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import pytest

from pytest_llmxai.engine import journal
from pytest_llmxai.engine.process import Engine
from pytest_llmxai.engine.project import label
from pytest_llmxai.engine.selection import GATE_DID_NOT_RUN, PytestOutcome, RunResult, now
from pytest_llmxai.evidence.runs import OwnTest
from pytest_llmxai.plugin import options, output, withdrawal
from pytest_llmxai.plugin.collection import Collected, add_collection_error
from pytest_llmxai.report import files
from pytest_llmxai.report.folder import begin
from pytest_llmxai.report.folder_lock import locked
from pytest_llmxai.store.database import make_ignored_folder
from pytest_llmxai.study import DEFAULT_REPORT
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.text import count, printable

_NO_VERDICT = f"This gate has no verdict. {GATE_DID_NOT_RUN}"

# A test that has run records one of these properties.
_PROOFS_OF_RUNNING = (output.JOURNAL_KEY, "verdict")

_DEFAULT_HANDLERS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}
_ECHO_SECONDS = 0.1  # `timeout` and other wrappers pass on a signal that the group has already had

_DAY = 86_400


class Controller:
    """A pytest plugin, registered in the main process once a study has been collected."""

    def __init__(self, session: pytest.Session, folder: Path) -> None:
        self._session, self._config = session, session.config
        self._shared = journal.SharedFolder(folder)
        self._journal = journal.JournalReader(self._shared)
        self._started_at = now()
        self._progress = output.ProgressLines(self._config)
        self._collected: Collected | None = None
        if self._shared.selection.exists():
            published = self._shared.selection.read_bytes()
            self._collected = msgspec.json.decode(published, type=Collected)
        self._outcomes = Outcomes(self._collected)
        self._keeps_properties = self._config.getini("llmxai_junit_properties")
        self._terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        self._engine: Engine | None = None
        self._result: RunResult | None = None
        self._report_error: str | None = None
        self._is_collected = self._is_cleared = self._is_refused = self._has_begun = False
        self._cleanup, self._hidden = ExitStack(), ExitStack()
        self._interrupts = Interrupts(self._stop, self._give_up)

    def start(self, is_collected: bool, workers: Iterable[Any]) -> None:
        """Return once the engine has found nothing to refuse."""
        goes_on = is_collected or self._config.getoption("continue_on_collection_errors")
        self._is_collected = is_collected
        try:
            if goes_on and self._collected is not None:
                self._start_engine(self._collected)
            self._clear_older_results()
            if self._engine is not None:
                self._engine.wait_until_ready()
        except StudyError as error:
            self._refuse(str(error))
        if not goes_on:
            errors = count(max(1, self._session.testsfailed), "error")
            raise self._session.Interrupted(f"{errors} during collection")
        # xdist has not noticed a worker that died during this wait, and would crash on using it.
        if dead := [each.gateway.id for each in workers if not each.gateway.hasreceiver()]:
            self._refuse(
                f"Worker {dead[0]} died while the models were prepared, perhaps for want of "
                "memory. They are stored now: run again, with a smaller -n if need be."
            )
        if self._engine is not None:
            self._has_begun = True
            self._engine.go()

    def abandon(self) -> None:
        """The run broke off while it was collecting, so what it selected says nothing."""
        self._collected = None
        self.pytest_sessionfinish(self._session, self._session.exitstatus)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._outcomes.add(report)
        # xdist's other workers would go on waiting for replies that nobody now wants.
        if report.failed and 0 < (self._config.option.maxfail or 0) <= len(self._outcomes.red):
            self._stop()
        if not self._keeps_properties and report.nodeid in self._outcomes.ours:
            report.user_properties = []

    @pytest.hookimpl(specname="pytest_runtest_logreport", trylast=True)
    def pytest_runtest_logreport_after_the_terminal(self, report: pytest.TestReport) -> None:
        """The terminal keeps every report, though it shows no setup or teardown that passed."""
        unshown = self._terminal.stats.get("") if self._terminal else None
        if unshown and unshown[-1] is report and report.nodeid in self._outcomes.ours:
            unshown.pop()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        self._interrupts.is_ending = True
        if self._engine is not None and self._has_begun:
            try:
                self._finish(self._engine, exitstatus)
            except StudyError as error:
                # The files that were written before the fault may say that all is well.
                self._report_error, self._is_cleared = str(error), False
        if not self._is_cleared:
            with suppress(StudyError):
                self._clear_older_results()
        if self._result is None or self._result.failed:
            self._turn_red(session)
        elif session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:  # a shard with no instance
            session.exitstatus = pytest.ExitCode.OK

    @pytest.hookimpl(specname="pytest_sessionfinish", trylast=True)
    def pytest_sessionfinish_after_junit(self, session: pytest.Session) -> None:
        if not (self._has_begun and (path := options.junit_file(self._config))):
            return
        try:
            suite = self._result.properties if self._result else []
            output.complete_junit(path, suite, self._journal)
        except OSError as error:
            self._report_error = f"{path} cannot be written: {error.strerror}. Make room."
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(
        self, terminalreporter: pytest.TerminalReporter
    ) -> Generator[None, None, None]:
        # Our own section explains the gates that failed, so pytest's FAILURES need not.
        explained = self._collected.gate_tests if self._collected and self._result else ()
        with output.each_error_once(terminalreporter, self._outcomes.ours) as lines, self._hidden:
            self._hidden.enter_context(
                output.hidden(terminalreporter, "failed", lambda report: report.nodeid in explained)
            )
            yield
        if self._result is not None:
            page = label(self._report_folder() / "report.html", self._config.invocation_params.dir)
            lines += [*self._result.lines, f"Report: {page}"]
        if self._report_error is not None:
            lines.append(f"The run is red, for it has no report. {self._report_error}")
        if lines:
            terminalreporter.section("llmxai", red=self._result is None or self._result.failed)
            for line in lines:
                terminalreporter.line(printable(line))

    @pytest.hookimpl(specname="pytest_terminal_summary", tryfirst=True)
    def pytest_terminal_summary_after_the_failures(self) -> None:
        self._hidden.close()  # the short summary, and other plugins, still get every failure

    def pytest_unconfigure(self) -> None:
        self._journal.close()
        self._cleanup.close()
        self._progress.close()
        self._interrupts.close()

    def _start_engine(self, collected: Collected) -> None:
        selection = collected.selection
        selection.report, selection.exchange = str(self._report_folder()), str(self._shared.folder)
        shows_output = self._config.getoption("capture", "no") == "no"
        self._cleanup.enter_context(_held(self._shared.folder))
        self._engine = Engine(selection, self._progress, shows_output)
        self._cleanup.callback(self._engine.close)

    def _finish(self, engine: Engine, exitstatus: int) -> None:
        is_interrupted = exitstatus == pytest.ExitCode.INTERRUPTED
        problems = []
        if is_interrupted and not self._session.shouldfail:
            problems.append("The run was interrupted.")
        if not self._is_collected:
            problems.append("Part of the run could not be collected.")
        if not self._journal.open():  # the JUnit file takes its scores from it
            problems.append(self._shared.exit_message())
        outcome = self._outcomes.for_engine(problems)
        if is_interrupted or self._outcomes.missing:
            engine.stop()
        for test in self._outcomes.gates_not_run:
            if test not in self._outcomes.red:
                output.add_error(self._config, test, _NO_VERDICT)
        self._result = engine.finish(outcome)

    def _stop(self) -> None:
        if self._engine is not None:
            self._engine.stop()

    def _give_up(self) -> None:
        if self._engine is not None:
            self._engine.give_up()

    def _turn_red(self, session: pytest.Session) -> None:
        """Neither the exit status nor the JUnit file may pass for a run that held."""
        if session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if self._outcomes.red or session.testsfailed or self._is_refused:
            return
        why = self._result.why if self._result else self._report_error
        session.testscollected += 1
        test = f"{next(iter(self._labels()), 'llmxai')}::run"
        output.add_error(self._config, test, why or "The run broke off before its first test.")

    def _labels(self) -> list[str]:
        parts = self._collected.selection.parts if self._collected else []
        return [part.study.label for part in parts]

    def _report_folder(self) -> Path:
        config = self._config
        if config.option.llmxai_report:
            return Path(config.invocation_params.dir, config.option.llmxai_report)
        if self._collected:
            is_filtered = self._collected.selection.run.filtered
        else:  # collection failed, so only the arguments can say
            filters = (config.getoption(name, None) for name in ("keyword", "lf"))
            is_filtered = any(filters) or any("::" in each for each in config.args)
        return options.root(config) / DEFAULT_REPORT / (files.PARTIAL if is_filtered else "")

    def _clear_older_results(self) -> None:
        config, folder = self._config, self._report_folder()
        withdrawal.settle(config, folder)
        with files.writing(folder):
            # pytest writes this file last, so a killed run would leave the older one.
            if (path := options.junit_file(config)) and not path.is_symlink():
                path.unlink(missing_ok=True)
            if not config.option.llmxai_report:
                make_ignored_folder(options.root(config) / DEFAULT_REPORT)
            begin(folder, self._started_at, self._report_error)
        self._is_cleared = True

    def _refuse(self, message: str) -> NoReturn:
        labels = self._labels()
        study = next((each for each in labels if each in message), labels[0] if labels else "")
        self._is_refused = True
        add_collection_error(self._config, study, printable(message))
        raise self._session.Interrupted("the study was refused before any call")


class Outcomes:
    """Follows the cases' tests, the gates' tests, and the team's own tests with the marker."""

    def __init__(self, collected: Collected | None) -> None:
        self._gates = collected.gate_tests if collected else {}
        self._own = dict.fromkeys(collected.own_tests if collected else (), "unreached")
        self.ours = {*(collected.case_tests if collected else ()), *self._gates}
        self.red: set[str] = set()
        self._ran: set[str] = set()

    def add(self, report: pytest.TestReport) -> None:
        test = report.nodeid
        if report.failed:
            self.red.add(test)
        if test in self._own and report.when != "teardown" and report.outcome != "failed":
            self._own[test] = report.outcome if report.skipped or report.when == "call" else ""
        elif test in self.ours and any(
            name in _PROOFS_OF_RUNNING for name, _ in report.user_properties
        ):
            self._ran.add(test)

    @property
    def missing(self) -> int:
        unreached = (test for test, was in self._own.items() if was not in ("passed", "skipped"))
        return len(self.ours) - len(self._ran) + sum(test not in self.red for test in unreached)

    @property
    def gates_not_run(self) -> list[str]:
        return [test for test in self._gates if test not in self._ran]

    def for_engine(self, problems: list[str]) -> PytestOutcome:
        if missing := self.missing:
            problems = [*problems, f"{count(missing, 'selected test')} did not run."]
        withheld = [self._gates[test] for test in self.gates_not_run]
        return PytestOutcome(problems=problems, withheld=withheld, own_tests=self._own_tests())

    def _own_tests(self) -> list[OwnTest]:
        functions: dict[str, Counter[str]] = defaultdict(Counter)
        for test, outcome in self._own.items():
            functions[test.partition("[")[0]]["failed" if test in self.red else outcome] += 1
        found = []
        for name, counts in functions.items():
            passed, failed = counts["passed"], counts["failed"]
            # A test may skip the cases that it does not apply to, but not all of them.
            skipped = counts["skipped"] if passed or failed else 0
            not_run = counts.total() - passed - failed - skipped
            found.append(OwnTest(name=name, passed=passed, failed=failed, not_run=not_run))
        return found


class Interrupts:
    """Handles Ctrl-C, and the SIGTERM with which a CI system cancels a job.

    The first stops the tests, the second gives up the calls in flight, and a third is as usual.
    """

    def __init__(self, stop: Callable[[], None], give_up: Callable[[], None]) -> None:
        self.is_ending = False  # from here on an exception would only cost the run its report
        self._stop, self._give_up = stop, give_up
        self._times: list[float] = []
        is_main = threading.current_thread() is threading.main_thread()
        self._taken = [
            n for n in _DEFAULT_HANDLERS if is_main and signal.getsignal(n) == _DEFAULT_HANDLERS[n]
        ]
        for number in self._taken:
            signal.signal(number, self._handle)

    def close(self) -> None:
        while self._taken:
            number = self._taken.pop()
            signal.signal(number, _DEFAULT_HANDLERS[number])

    def _handle(self, number: int, _: object) -> None:
        __tracebackhide__ = True
        moment = time.monotonic()
        if self._times and moment - self._times[-1] < _ECHO_SECONDS:
            return
        self._times.append(moment)
        if len(self._times) > 2:
            self.close()
            signal.raise_signal(number)
        elif self.is_ending:
            self._give_up()
        else:
            self.is_ending = True
            self._stop()
            raise KeyboardInterrupt(*(["SIGTERM"] if number == signal.SIGTERM else []))


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    """Lock this run's temporary folder, and remove those of killed runs, with their data."""
    with locked(folder):
        for other in set(folder.parent.glob("llmxai-" + "[0-9a-f]" * 24)) - {folder}:
            with suppress(OSError):
                # A run locks its folder before it starts a journal. Until then it is collecting.
                is_old = time.time() - other.stat().st_mtime > _DAY
                if is_old or journal.SharedFolder(other).journal.exists():
                    with locked(other, waits=False) as is_abandoned:
                        if is_abandoned:
                            shutil.rmtree(other)
        yield
