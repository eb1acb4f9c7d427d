"""`run()` and `audit()`: a whole study from Python, without pytest."""

import io
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_llmxai.engine.custom_metrics import Metric
from pytest_llmxai.engine.process import Engine
from pytest_llmxai.engine.selection import PytestOutcome, RunResult, new_run, whole_study
from pytest_llmxai.evidence.runs import Replies
from pytest_llmxai.report import files
from pytest_llmxai.study import File
from pytest_llmxai.study.errors import StudyError

if TYPE_CHECKING:
    import pandas as pd

_HELD_BYTES = 64 << 20  # more cases than this are read only when they are asked for


class Evidence:
    """What a run found, as its report folder has it.

    `held` is true only when at least one gate was decided and everything held. `summary` is
    summary.json, and `report` is the folder.
    """

    def __init__(self, report: Path, lines: Sequence[str]) -> None:
        self.report, self._lines = report, lines
        # Read now, since the next run replaces the files.
        self.summary: dict[str, Any] = json.loads((report / files.SUMMARY).read_bytes())
        path = report / files.CASES
        self._stamp = path.stat()
        self._cases = path.read_bytes() if self._stamp.st_size < _HELD_BYTES else None
        self.held: bool = self.summary["held"]

    @cached_property
    def gates(self) -> "pd.DataFrame":
        """A row for each verdict, with the fields of `gates` in summary.json."""
        import pandas as pd

        from pytest_llmxai.report.records import GateResult

        return pd.DataFrame(self.summary["gates"], columns=list(GateResult.__struct_fields__))

    @cached_property
    def cases(self) -> "pd.DataFrame":
        """A row for each case, with the fields of cases.jsonl and a column for each metric."""
        import pandas as pd

        path = self.report / files.CASES
        if self._cases is None and not (
            path.exists() and path.stat().st_mtime_ns == self._stamp.st_mtime_ns
        ):
            raise StudyError(f"Another run has replaced {path}. Read `cases` before the next run.")
        lines = path.read_bytes() if self._cases is None else self._cases
        records = map(json.loads, io.BytesIO(lines))
        # The metrics `values` and `directions` share their names with fields of a case.
        return pd.DataFrame(
            record | {f"{n}_score" if n in record else n: v for n, v in record["metrics"].items()}
            for record in records
        )

    def __bool__(self) -> bool:
        """So that `assert run(study)` cannot pass on a run that failed."""
        return self.held

    def __repr__(self) -> str:
        return "\n".join([*self._lines, f"Report: {self.report / files.PAGE}"])


def run(
    study: File,
    *,
    overrides: Mapping[str, object] | Sequence[str] = (),
    replies: Replies = "reuse",
    budget: float | None = None,
    stop_early: bool = False,
    store: File | None = None,
    report: File | None = None,
    metrics: Sequence[Metric] = (),
    progress: Callable[[str], None] | None = None,
) -> Evidence:
    """Run every case and gate of a study, with the store and report that pytest would use.

    The options are those of pytest's `--llmxai-*` flags. `metrics` stands in for the
    `pytest_llmxai_metrics` hook, and `progress` gets the lines that go to stderr by default.
    A study that is refused raises StudyError, before any call. A gate that fails raises nothing.

    The work is done in another process, so this changes nothing in the caller's, and may be
    called from a thread or a running event loop.
    """
    flags = new_run(replies, budget, stop_early)
    with (
        whole_study(study, flags, overrides, store, report, lambda _: metrics) as selection,
        closing(Engine(selection, progress or _to_stderr, shows_output=False)) as engine,
    ):
        return Evidence(Path(selection.report), _drive(engine).lines)


def audit(
    study: File,
    *,
    overrides: Mapping[str, object] | Sequence[str] = (),
    replies: Replies = "reuse",
    budget: float | None = None,
    store: File | None = None,
    report: File | None = None,
    metrics: Sequence[Metric] = (),
    progress: Callable[[str], None] | None = None,
) -> Evidence:
    """Check every line of a study's logs, as `llmxai audit` does. `cases` has those at fault.

    `replies` and `budget` are for the calls of a judge.
    """
    from pytest_llmxai.auditing.start import run_audit

    flags = new_run(replies, budget)
    with whole_study(study, flags, overrides, store, report, lambda _: metrics) as selection:
        return Evidence(Path(selection.report), run_audit(selection, progress or _to_stderr).lines)


def _drive(engine: Engine) -> RunResult:
    engine.wait_until_ready()
    engine.go()
    try:
        engine.wait_until_decided()
    except KeyboardInterrupt:
        engine.stop()  # the calls in flight are paid for, so they are stored first
        with suppress(StudyError):
            engine.finish(PytestOutcome(problems=["The run was interrupted."]))
        raise
    return engine.finish(PytestOutcome())


def _to_stderr(text: str) -> None:
    print(f"llmxai: {text}", file=sys.stderr)
