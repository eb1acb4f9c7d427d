"""The commands that take a study: `llmxai plan` and `llmxai audit`."""

import io
import sys
import time
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

from pytest_llmxai.auditing import start
from pytest_llmxai.cli.forecast import forecast
from pytest_llmxai.engine.custom_metrics import Metric, flatten
from pytest_llmxai.engine.plan import Plan
from pytest_llmxai.engine.project import label, locate
from pytest_llmxai.engine.selection import Selection, new_run, whole_part, whole_study
from pytest_llmxai.loading import open_study
from pytest_llmxai.metrics.catalogue import is_builtin
from pytest_llmxai.report import files
from pytest_llmxai.report.wording import cell_name
from pytest_llmxai.store.database import Store
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.spec import Study
from pytest_llmxai.study.text import printable

_SECONDS_BETWEEN_LINES = 15


def run_plan(args: Namespace) -> int:
    project = locate(args.study)
    sys.path[:0] = project.import_path
    study = open_study(args.study, args.set, project.label)
    run, folder = new_run(args.replies, None), args.store or project.store
    part = whole_part(study, _needed_metrics(study), run)
    with closing(Store(folder)) as store:
        selection = Selection(run=run, store=str(folder), parts=[part])
        plan = Plan(selection, store, lambda text: print(text, file=sys.stderr))
        lines = [*forecast(study, plan), *(_first_prompts(plan) if args.show else ())]
    print(printable("\n".join(lines)))
    return 0


def _first_prompts(plan: Plan) -> list[str]:
    """The first prompt of each cell. They hold an applicant's values."""
    shown = []
    for each in plan.cells.values():
        for message in next((case.messages for case in each.cases if case.messages), []):
            shown += ["", f"--- {cell_name(each.cell, False)}: {message.role} ---", message.content]
    return shown


def run_audit(args: Namespace) -> int:
    run = new_run(args.replies, args.budget)
    with (
        whole_study(
            args.study, run, args.set, args.store, args.report, _needed_metrics
        ) as selection,
        closing(_AuditProgress()) as shown,
    ):
        result = start.run_audit(selection, shown.say, shown.advance)
    page = label(Path(selection.report, files.PAGE), Path.cwd())
    print("\n".join([*result.lines, f"Report: {page}"]))
    return int(result.failed)


class _AuditProgress:
    """A bar on a terminal, and elsewhere a line now and then."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._said = time.monotonic()

    def say(self, text: str) -> None:
        if self._bar is None:
            print(f"llmxai: {text}", file=sys.stderr)

    def advance(self, done: int, total: int) -> None:
        if self._bar is None and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(desc="checking", total=total, unit=" lines")
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif done == total or time.monotonic() - self._said > _SECONDS_BETWEEN_LINES:
            self._said = time.monotonic()
            self.say(f"checked {done:,} of {total:,} lines")
        if done == total:
            self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None


def _needed_metrics(study: Study) -> Sequence[Metric]:
    """Only pytest can find a conftest.py's metrics, so it is asked only if a gate needs one."""
    if all(is_builtin(gate.metric) for gate in study.gates):
        return ()
    import pytest

    found: list[list[Metric]] = []

    class MetricFinder:
        @pytest.hookimpl(tryfirst=True)
        def pytest_cmdline_main(self, config: pytest.Config) -> int:
            found.append(flatten(config.hook.pytest_llmxai_metrics(config=config)))
            return 0

    file, output = Path(study.file), io.StringIO()
    with redirect_stdout(output), redirect_stderr(output):
        pytest.main([str(file.absolute()), "--collect-only", "--capture=no"], [MetricFinder()])
    if not found:
        raise StudyError(f"pytest cannot start beside {file}:\n{output.getvalue().strip()}")
    return found[0]
