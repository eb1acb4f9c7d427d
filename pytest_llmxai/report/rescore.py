"""Checking the cases of a report: all are there, and each score follows from its reply."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import msgspec
from msgspec.structs import replace

from pytest_llmxai.evidence.cases import Case, Cell, CellKey
from pytest_llmxai.evidence.claims import objection_to
from pytest_llmxai.evidence.runs import RunEvidence, RunRecord
from pytest_llmxai.report import files
from pytest_llmxai.report.read import Report, differences
from pytest_llmxai.report.wording import cell_name
from pytest_llmxai.scoring.measuring import from_ranking
from pytest_llmxai.scoring.reference import reference_of
from pytest_llmxai.scoring.score import has_sound_ranking, score

_LEFT_OUT = "no_adverse_factor"


def case_place(line: int, case: Case) -> str:
    repeat = f", repeat {case.repeat}" if case.repeat else ""
    return f"{files.CASES} line {line} ({cell_name(case)}, position {case.position}{repeat})"


def malformed(report: Report) -> Iterator[str]:
    """What no run would write, and no score could be computed from."""
    evidence = report.evidence
    cells = {cell.cell_key: cell for cell in evidence.cells}
    redacted = _redacted(evidence)
    seen: dict[tuple[CellKey, int], set[int]] = defaultdict(set)
    for line, case in enumerate(report.cases(), 1):
        cell, positions = cells.get(case.cell_key), seen[case.cell_key, case.repeat]
        problem = None
        if cell is None:
            problem = f"its cell is not in {files.MANIFEST}"
        elif case.position in positions:
            problem = "the case is there twice"
        elif not (evidence.totals or _is_due(cell, case, evidence.run)):
            problem = "the run has no such case"
        elif case.status == "skipped" and not (evidence.run.stop_early or case.skip == _LEFT_OUT):
            problem = "it is skipped, but the run did not stop early"
        elif case.contributions or (case.answered and case.study not in redacted):
            problem = _unfit_reference(cell, case) or _unfit(cell, case)
        else:
            problem = _unfit(cell, case)
        positions.add(case.position)
        if problem:
            yield f"{case_place(line, case)}: {problem}."


def missing(evidence: RunEvidence) -> Iterator[str]:
    """The cases that a run lacks, unless it says that it was filtered or broke off."""
    if evidence.run.problems or evidence.run.filtered:
        return
    present = {(case.cell_key, case.position, case.repeat) for case in evidence.cases}
    for cell in evidence.cells:
        due = filter(evidence.run.covers, range(cell.size))
        for position, repeat in product(due, range(cell.repeats)):
            if (cell.cell_key, position, repeat) not in present:
                which = f"position {position}{f', repeat {repeat}' if repeat else ''}"
                yield f"{files.CASES} lacks a case: {cell_name(cell)}, {which}."


def misscored(report: Report) -> Iterator[str]:
    cells = {cell.cell_key: cell for cell in report.evidence.cells}
    redacted = _redacted(report.evidence)
    for line, case in enumerate(report.cases(), 1):
        if not case.answered:
            continue
        cell, again = cells[case.cell_key], replace(case)
        if case.study in redacted:
            source = "ranking"
            again.metrics = case.metrics | from_ranking(cell, case)
        else:
            source, again = "reply", score(cell, case, case.reply, case.finish, case.reading)
            again.metrics |= {name: it for name, it in case.metrics.items() if name in cell.custom}
        if again != case:
            for found in differences(msgspec.to_builtins(case), msgspec.to_builtins(again)):
                filed, computed = found.values()
                # Only a figure or a status is shown: text could be an applicant's.
                shown = found.path.startswith(("metrics", "status"))
                what = f"is {filed}, but the {source} gives {computed}"
                what = what if shown else f"is not what the {source} gives"
                yield f"{case_place(line, case)}: {found.path} {what}."


def misread(report: Report) -> Iterator[str]:
    """Each judge's trial, scored again from its replies. Only one that passed may have read."""
    from pytest_llmxai.scoring.trial import Trial

    evidence, trusted = report.evidence, set()
    for number, check in enumerate(evidence.judges):
        place = (check.study, check.model, check.judge)
        cells = [
            cell
            for cell in evidence.cells
            if (cell.study, cell.model, cell.judge) == place and cell.prompt in check.prompts
        ]
        generated = [trial for trial in check.trials if not trial.is_own]
        if cells:
            due, readings = Trial(cells[0]), [it.reading for it in generated]
            if len(readings) != len(due.messages) or generated != due.results(readings):
                yield f"{files.MANIFEST}: judges[{number}] is not what the judge's replies give."
        if objection_to(check.trials) is None:
            trusted |= {cell.cell_key for cell in cells}
    for line, case in enumerate(report.cases(), 1):
        if case.reading and case.reading.reply is not None and case.cell_key not in trusted:
            yield f"{case_place(line, case)}: a judge read it that has passed no trial."


def _redacted(evidence: RunEvidence) -> set[str]:
    return {study.name for study in evidence.studies if study.redact}


def _is_due(cell: Cell, case: Case, run: RunRecord) -> bool:
    is_sampled = 0 <= case.position < cell.size and 0 <= case.repeat < cell.repeats
    return is_sampled and run.covers(case.position)


def _unfit_reference(cell: Cell, case: Case) -> str | None:
    if case.contributions.keys() != set(cell.names):
        return "its contributions are not those of the cell's features"
    if case.reference != reference_of(cell, case):
        return "its reference does not follow from its contributions"
    if case.baselines or case.ties:
        return "it has figures of its own in place of those that its contributions give"
    return None


def _unfit(cell: Cell, case: Case) -> str | None:
    if case.skip == _LEFT_OUT and case.reference:
        return "it is left out for having no adverse factor, but it has one"
    if case.answered and (case.status == "valid") == bool(case.violations):
        return "its status does not follow from its violations"
    if case.reply is None and case.status == "valid" and not has_sound_ranking(cell, case):
        return "its ranking is not one that a valid reply gives"
    return None
