"""A team's own tests on a study's replies: the `llmxai` marker and its two fixtures."""

from dataclasses import dataclass, field
from statistics import fmean

import pytest

from pytest_llmxai.engine import journal
from pytest_llmxai.evidence.cases import Case, Cell, CellKey
from pytest_llmxai.metrics.catalogue import value_range
from pytest_llmxai.plugin.collection import Target, catalogue_of
from pytest_llmxai.plugin.items import skip_if_left_out
from pytest_llmxai.study.errors import StudyError, suggest

_FIXTURES = ("llmxai_case", "llmxai_cell")
_FILTERS = ("models", "llms", "prompts")


@dataclass(frozen=True)
class CellResult:
    """A cell with its answered cases, valid and invalid, in the sample's order."""

    study: str
    model: str
    llm: str
    prompt: str
    cases: list[Case] = field(repr=False)
    _cell: Cell = field(repr=False)

    def mean(self, metric: str) -> float:
        """As a gate has it: an invalid reply and a null count as the worst score."""
        if metric not in self._cell.metrics:
            raise KeyError(f"{metric} is not recorded. {suggest(metric, self._cell.metrics)}")
        worst, _ = value_range(self._cell, metric)
        scores = (case.metrics[metric] for case in self.cases)
        return fmean(worst if score is None else score for score in scores)


def parametrize(metafunc: pytest.Metafunc, mark: pytest.Mark) -> None:
    used = [name for name in _FIXTURES if name in metafunc.fixturenames]
    where = f"{metafunc.definition.nodeid}: the llmxai marker"
    try:
        if len(used) != 1:
            raise StudyError(f"{where} needs one fixture: {' or '.join(_FIXTURES)}.")
        if len(mark.args) != 1 or not set(mark.kwargs) <= set(_FILTERS):
            raise StudyError(f"{where} takes a study's path, then any of {', '.join(_FILTERS)}.")
        path = metafunc.definition.path.parent / mark.args[0]
        study = catalogue_of(metafunc.config).study(path, metafunc.definition.session)
        cells = [study.cells[key] for key in _chosen_cells(list(study.cells), mark, where)]
    except StudyError as error:
        raise pytest.Collector.CollectError(str(error)) from None
    if used == ["llmxai_cell"]:
        targets = {cell.name: Target(cell) for cell in cells}
    else:
        targets = {
            cell.case_name(slot): Target(cell, slot) for cell in cells for slot in range(cell.cases)
        }
    metafunc.parametrize(used[0], list(targets.values()), ids=list(targets), indirect=True)


def case_for(request: pytest.FixtureRequest) -> Case:
    target = _target(request)
    result = catalogue_of(request.config).case_entry(target.cell, target.slot or 0)
    skip_if_left_out(result)
    assert result.case is not None
    return result.case


def cell_for(request: pytest.FixtureRequest) -> CellResult:
    wanted, catalogue = _target(request).cell, catalogue_of(request.config)
    if catalogue.run.shard:
        pytest.fail("A shard has only part of a cell. Run this test without --llmxai-shard.", False)
    cell = catalogue.wait_for(journal.cell_key(wanted.number), Cell)
    slots = range((cell.size - cell.extra) * cell.repeats)
    cases = (catalogue.case_entry(wanted, slot).case for slot in slots)
    answered = [case for case in cases if case and case.answered]
    if not answered:
        pytest.fail("No case of this cell has a reply to check.", pytrace=False)
    return CellResult(*wanted.key, answered, cell)


def _target(request: pytest.FixtureRequest) -> Target:
    target = getattr(request, "param", None)
    if not isinstance(target, Target):
        remedy = '@pytest.mark.llmxai("study.llmxai.toml")'
        pytest.fail(f"{request.fixturename} needs {remedy} on the test.", pytrace=False)
    if not catalogue_of(request.config).runs_tests:
        pytest.skip("no test is run")
    return target


def _chosen_cells(cells: list[CellKey], mark: pytest.Mark, where: str) -> list[CellKey]:
    for place, group in enumerate(_FILTERS, 1):
        given = mark.kwargs.get(group)
        known = {cell[place] for cell in cells}
        names = known if given is None else [given] if isinstance(given, str) else list(given)
        for name in names:
            if name not in known:
                raise StudyError(f'{where} has "{name}" in {group}. {suggest(name, sorted(known))}')
        cells = [cell for cell in cells if cell[place] in names]
    if not cells:
        raise StudyError(f"{where} selects no cell. Name at least one of each, or leave it out.")
    return cells
