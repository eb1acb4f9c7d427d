"""The studies that this process has collected, and what its tests want of them."""

import gc
import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec
import pytest
from msgspec.structs import replace

from pytest_llmxai.engine import custom_metrics
from pytest_llmxai.engine.journal import CaseEntry, JournalReader, Record, SharedFolder, case_key
from pytest_llmxai.engine.project import label
from pytest_llmxai.engine.selection import (
    SelectedCell,
    SelectedStudy,
    Selection,
    now,
    whole_part,
)
from pytest_llmxai.evidence.cases import CellKey
from pytest_llmxai.evidence.runs import RunRecord
from pytest_llmxai.evidence.verdicts import GateSpec
from pytest_llmxai.loading import open_study
from pytest_llmxai.plugin import options
from pytest_llmxai.study import SUFFIX
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.spec import DEFAULT_SIZE

_CATALOGUE = pytest.StashKey["Catalogue"]()

_MANY_CASES = 1_000


class Collected(msgspec.Struct):
    """What the process that collects tells the controller: the selection, and its tests' ids."""

    selection: Selection
    case_tests: list[str] = []
    gate_tests: dict[str, tuple[CellKey, int]] = {}
    own_tests: list[str] = []


@dataclass(eq=False)
class CollectedCell:
    """A cell of a collected study, with the number that names it in the journal."""

    key: CellKey
    number: int
    cases: int
    repeats: int

    @cached_property
    def name(self) -> str:
        return "-".join(self.key[1:])

    def case_name(self, slot: int) -> str:
        position, repeat = divmod(slot, self.repeats)
        # One width for all, because --deselect takes an id as a prefix.
        digits = max(3, len(str(self.cases // self.repeats - 1)))
        suffix = f"-r{repeat:0{len(str(self.repeats - 1))}}" if self.repeats > 1 else ""
        return f"{self.name}-{position:0{digits}}{suffix}"


class CollectedStudy(NamedTuple):
    """A study file with all of its cells and gates."""

    whole: SelectedStudy
    cells: dict[CellKey, CollectedCell]


class Target(NamedTuple):
    """What one test needs: a case (`slot`), a verdict (`gate`), or else a whole cell."""

    cell: CollectedCell
    slot: int | None = None
    gate: GateSpec | None = None


def catalogue_of(config: pytest.Config) -> "Catalogue":
    if _CATALOGUE not in config.stash:
        config.stash[_CATALOGUE] = Catalogue(config)
        config.pluginmanager.register(config.stash[_CATALOGUE], "llmxai-catalogue")
    return config.stash[_CATALOGUE]


class Catalogue:
    """A plugin in each process that collects: its studies, and their results for its tests."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._studies: dict[Path, CollectedStudy] = {}
        self._shared: SharedFolder | None = None
        if folder := options.shared_folder(config):
            self._shared = SharedFolder(folder)
            self._reader = JournalReader(self._shared)
            config.add_cleanup(self._reader.close)
        self.validity_gated: set[CellKey] = set()
        self.runs_tests = not options.only_lists(config)
        self.run = RunRecord(
            started_at=now(),
            replies=config.option.llmxai_replies,
            budget=config.option.llmxai_budget,
            stop_early=config.option.llmxai_stop_early,
            shard=config.option.llmxai_shard,
        )

    def wait_for(self, key: bytes, kind: type[Record]) -> Record:
        """A record from the engine's journal. The test fails if it will never come."""
        assert self._shared is not None
        if (found := self._reader.wait_for(key, kind)) is None:
            pytest.fail(self._shared.exit_message(), pytrace=False)
        return found

    def case_entry(self, cell: CollectedCell, slot: int) -> CaseEntry:
        """A case that ended in an error is a pytest error."""
        entry = self.wait_for(case_key(cell.number, slot), CaseEntry)
        if entry.status == "error":
            pytest.fail(entry.error or "The case has no reply.", pytrace=False)
        return entry

    def study(self, path: Path, session: pytest.Session) -> CollectedStudy:
        """Raises StudyError for a study that is wrong."""
        path = Path(os.path.normpath(path))
        if path not in self._studies:
            self._studies[path] = self._load(path, session)
        return self._studies[path]

    def _load(self, path: Path, session: pytest.Session) -> CollectedStudy:
        config = self._config
        shown = label(path, options.root(config))
        if self._shared is None:
            raise StudyError(
                f"{shown}: a worker on another host cannot see the store. Use -n on one machine, "
                "or --llmxai-shard on several."
            )
        study = open_study(path, config.option.llmxai_set, shown, one_of_several=True)
        if any(each.whole.study.name == study.name for each in self._studies.values()):
            name = shown.removesuffix(SUFFIX)
            study = replace(study, name=name if "/" in name else f"./{name}")
        metrics = custom_metrics.flatten(
            session.gethookproxy(path).pytest_llmxai_metrics(config=config)
        )
        whole = whole_part(study, metrics, self.run)
        counts = case_counts(whole, options.store(config))
        first = sum(len(each.cells) for each in self._studies.values())
        cells = {
            key: CollectedCell(key, number, cases, study.cases_per_instance(*key[2:]))
            for number, (key, cases) in enumerate(counts.items(), first)
        }
        if len({cell.name for cell in cells.values()}) < len(cells):
            raise StudyError(f'{shown}: two cells get the same test id. Rename one without "-".')
        return CollectedStudy(whole, cells)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> None:
        self._report_unused_override(session)
        if self.run.shard is not None:
            elsewhere = {item for item in items if not all(map(self._in_shard, _targets(item)))}
            items[:] = [item for item in items if item not in elsewhere]
            self._config.hook.pytest_deselected(items=list(elsewhere))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if sum(hasattr(item, "target") for item in session.items) >= _MANY_CASES:
            gc.freeze()  # they live to the end, and pytest would search them for garbage many times
        collected = self._select(session.items)
        parts = collected.selection.parts
        self.validity_gated = {g.cell_key for p in parts for g in p.gates if g.decides_validity}
        if parts and self.runs_tests and self._shared is not None:
            try:
                self._shared.write_selection(collected)
            except StudyError as error:
                add_collection_error(self._config, parts[0].study.label, str(error))

    def _report_unused_override(self, session: pytest.Session) -> None:
        studies = [each.whole.study for each in self._studies.values()]
        used = {override for study in studies for override in study.overrides}
        unused = [each for each in self._config.option.llmxai_set if each not in used]
        if studies and unused and not session.testsfailed:
            try:
                open_study(Path(studies[0].file), unused, studies[0].label)
            except StudyError as error:
                add_collection_error(self._config, studies[0].label, str(error))

    def _in_shard(self, target: Target) -> bool:
        return target.slot is None or self.run.covers(target.slot // target.cell.repeats)

    def _select(self, items: Sequence[pytest.Item]) -> Collected:
        store, root = str(options.store(self._config)), str(options.root(self._config))
        path = list(map(str, sys.path))
        collected = Collected(
            Selection(run=self.run, store=store, parts=[], root=root, import_path=path)
        )
        # --lf passes over whole files, so it can leave out a study that we never see.
        cache = getattr(self._config, "cache", None)
        if cache and self._config.getoption("lf", False):
            self.run.filtered = bool(cache.get("cache/lastfailed", None))
        # The study's tests and the team's own, by study and test id, so that each counts once.
        ours: dict[str, dict[str, Target]] = defaultdict(dict)
        theirs: dict[str, dict[str, Target]] = defaultdict(dict)
        for item in items:
            for target in _targets(item):
                tests = ours if hasattr(item, "target") else theirs
                tests[target.cell.key[0]][item.nodeid] = target
        for study in self._studies.values():
            name = study.whole.study.name
            self._add_part(collected, study, ours[name], theirs[name])
        return collected

    def _add_part(
        self,
        collected: Collected,
        study: CollectedStudy,
        ours: dict[str, Target],
        theirs: dict[str, Target],
    ) -> None:
        cells = study.cells.values()
        gates = {test: target.gate for test, target in ours.items() if target.gate}
        cases = sum(self._in_shard(Target(c, slot)) for c in cells for slot in range(c.cases))
        self.run.filtered |= len(ours) < cases + len(study.whole.gates)
        self.run.deselected_gates += len(study.whole.gates) - len(gates)
        collected.case_tests += [test for test in ours if test not in gates]
        collected.gate_tests |= {test: (gate.cell_key, gate.index) for test, gate in gates.items()}
        collected.own_tests += theirs

        # A gate says nothing of what a team's own test checks, so that cell runs whole.
        checked = {target.cell.key for target in theirs.values()}
        slots: dict[CellKey, set[int]] = defaultdict(set)
        whole = {gate.baseline_key for gate in gates.values()}
        for target in (*ours.values(), *theirs.values()):
            if target.slot is None:
                whole.add(target.cell.key)
            else:
                slots[target.cell.key].add(target.slot)
        if not cases and not study.whole.gates:  # `llmxai merge` needs even an empty shard
            whole.update(study.cells)
        for gate in gates.values():
            gate.stop_early &= checked.isdisjoint((gate.cell_key, gate.baseline_key))
        selected = [
            SelectedCell(
                key=cell.key,
                number=cell.number,
                slots=None if cell.key in whole else sorted(slots[cell.key]),
                is_checked=cell.key in checked,
            )
            for cell in cells
            if cell.key in whole or cell.key in slots
        ]
        if selected:
            part = replace(study.whole, cells=selected, gates=list(gates.values()))
            collected.selection.parts.append(part)


def _targets(item: pytest.Item) -> list[Target]:
    if isinstance(target := getattr(item, "target", None), Target):
        return [target]
    params = getattr(getattr(item, "callspec", None), "params", {})
    return [each for each in params.values() if isinstance(each, Target)]


def case_counts(part: SelectedStudy, folder: Path) -> dict[CellKey, int]:
    """The data is read only where the study alone cannot say: for a log, "all" or `by`."""
    study, size = part.study, part.study.sample.size
    has_log = any(study.llms[name].replies for name in study.explainers)
    if size == "all" or has_log or any(gate.by for gate in study.gates):
        from pytest_llmxai.engine.study_samples import study_samples
        from pytest_llmxai.store.database import Store

        with closing(Store(folder)) as store:
            drawn = study_samples(part, store, lambda _: None)
        sizes = {key: len(sample.prepared.instances) for key, sample in drawn.samples.items()}
    else:
        sizes = dict.fromkeys(study.cell_keys, size or DEFAULT_SIZE)
    return {key: size * study.cases_per_instance(*key[2:]) for key, size in sizes.items()}


def add_collection_error(config: pytest.Config, label: str, message: str) -> None:
    config.hook.pytest_collectreport(report=pytest.CollectReport(label, "failed", message, []))
