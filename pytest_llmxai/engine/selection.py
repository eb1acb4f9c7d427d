"""What pytest or `run()` asks of the engine, and what it gets back."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from msgspec import Struct

from pytest_llmxai.engine import custom_metrics
from pytest_llmxai.engine.project import locate
from pytest_llmxai.evidence.cases import CellKey
from pytest_llmxai.evidence.runs import OwnTest, Replies, RunRecord
from pytest_llmxai.evidence.verdicts import GateSpec
from pytest_llmxai.gates.gate_specs import gate_specs
from pytest_llmxai.gates.gate_wording import AWAITS_MERGE
from pytest_llmxai.study import File
from pytest_llmxai.study.errors import StudyError, suggest
from pytest_llmxai.study.overrides import as_overrides
from pytest_llmxai.study.spec import Study

GATE_DID_NOT_RUN = "Its test was selected, but did not run."
DRAIN_SECONDS = 30.0  # how long a run that is stopped waits for its calls in flight


class SelectedCell(Struct, kw_only=True):
    """A cell with the cases that are wanted of it."""

    key: CellKey
    number: int = 0  # names it in the journal
    slots: list[int] | None = None  # position * repeats + repeat, rising; None for all
    is_checked: bool = False  # a team's own test reads its cases


class SelectedStudy(Struct, kw_only=True):
    """What is selected of one study."""

    study: Study
    cells: list[SelectedCell]  # with those that the gates need
    gates: list[GateSpec]
    metrics: bytes = b""  # the custom ones, packed


class Selection(Struct, kw_only=True):
    """All that one run is to do."""

    run: RunRecord  # with its flags
    store: str
    parts: list[SelectedStudy]
    root: str = ""
    report: str = ""  # the folder to write
    exchange: str | None = None  # the folder of a journal, where tests wait for results
    import_path: list[str] = []  # the caller's, for callables and pickles
    is_salvage: bool = False  # an engine died, and this one only reports what that one stored


class PytestOutcome(Struct, kw_only=True):
    """What the caller knows of the run that the engine cannot."""

    problems: list[str] = []
    withheld: list[tuple[CellKey, int]] = []  # the gates whose tests did not run, by index
    own_tests: list[OwnTest] = []


class RunResult(Struct, kw_only=True):
    """What the caller shows of a report that is written."""

    failed: bool
    why: str  # the headline and notices
    lines: list[str]  # for a terminal
    properties: list[tuple[str, str]]  # for a JUnit suite


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def new_run(replies: Replies, budget: float | None, stop_early: bool = False) -> RunRecord:
    if replies not in get_args(Replies):
        raise StudyError(f'replies cannot be "{replies}". {suggest(replies, get_args(Replies))}')
    if budget is not None and not 0 <= budget < float("inf"):
        raise StudyError(f"budget is {budget}. Give dollars as a number, such as 2.50.")
    dollars = None if budget is None else float(budget)
    return RunRecord(started_at=now(), replies=replies, budget=dollars, stop_early=bool(stop_early))


@contextmanager
def whole_study(
    path: File,
    run: RunRecord,
    overrides: Mapping[str, object] | Sequence[str],
    store: File | None,
    report: File | None,
    metrics_of: Callable[[Study], Sequence[custom_metrics.Metric]],
) -> Iterator[Selection]:
    """All of one study, for `run()` and an audit. A refusal leaves no older green report."""
    from pytest_llmxai.loading import open_study
    from pytest_llmxai.report import folder

    project = locate(Path(path))
    target = Path(report or project.report).absolute()
    folder.begin(target, run.started_at)
    try:
        study = open_study(Path(path), as_overrides(overrides), project.label)
        yield Selection(
            run=run,
            store=str(Path(store or project.store).absolute()),
            parts=[whole_part(study, metrics_of(study), run)],
            root=str(project.root),
            report=str(target),
            import_path=[*project.import_path, *sys.path],
        )
    except StudyError as error:
        folder.begin(target, run.started_at, str(error))
        raise


def whole_part(
    study: Study, metrics: Sequence[custom_metrics.Metric], run: RunRecord
) -> SelectedStudy:
    """Every cell and gate of a study. Raises StudyError for gates that it must not have."""
    gates = gate_specs(study, custom_metrics.ranges(metrics))
    for gate in gates:
        gate.stop_early = run.stop_early
        gate.withheld = AWAITS_MERGE if run.shard else None
    cells = [SelectedCell(key=key) for key in study.cell_keys]
    return SelectedStudy(
        study=study, cells=cells, gates=gates, metrics=custom_metrics.pack(metrics)
    )
