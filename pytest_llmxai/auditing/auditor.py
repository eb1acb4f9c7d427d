"""The driver that streams a log, from its lines to its report. `Auditor.run` is the outline.

Strata, cells, cases, scores, verdicts and the report come from the code that a run uses.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path

from pytest_llmxai.auditing.audited_model import AuditedModel, Judged
from pytest_llmxai.auditing.batches import (
    Checked,
    UnreadLine,
    checked_in_order,
)
from pytest_llmxai.auditing.logged_lines import LoggedLines
from pytest_llmxai.auditing.results import ModelResults
from pytest_llmxai.calls.needs import Need
from pytest_llmxai.calls.study_llm import StudyLlm
from pytest_llmxai.data.input_files import InputFile
from pytest_llmxai.engine import run_history
from pytest_llmxai.engine.calling import Signals, open_calls
from pytest_llmxai.engine.drawing import open_any
from pytest_llmxai.engine.judging import Judge
from pytest_llmxai.engine.selection import RunResult, Selection
from pytest_llmxai.evidence.cases import Case
from pytest_llmxai.evidence.runs import MOST_STANDING, RunEvidence
from pytest_llmxai.logs.held_log import Spool
from pytest_llmxai.models.store_keys import model_key
from pytest_llmxai.report import folder, terminal
from pytest_llmxai.report.remediation import Remedy
from pytest_llmxai.scoring.rules import study_files
from pytest_llmxai.store.database import Store
from pytest_llmxai.store.queries import link_replies
from pytest_llmxai.study.prepared import Progress
from pytest_llmxai.study.text import count


class Auditor:
    """One audit, in the process that holds the data and the models."""

    def __init__(
        self, selection: Selection, progress: Progress, on_checked: Callable[[int, int], None]
    ) -> None:
        self._selection, (self._selected,) = selection, selection.parts
        self._study, self._progress, self._on_checked = self._selected.study, progress, on_checked
        self._evidence = RunEvidence(run=selection.run)
        self._flagged: list[Spool[list[Case]]] = []  # for each cell
        self._remedies: list[Spool[list[Remedy]]] = []  # for each model

    def run(self) -> RunResult:
        selection, study, evidence = self._selection, self._study, self._evidence
        logs = list(dict.fromkeys(cell.key[2] for cell in self._selected.cells))
        hashes = {
            k: it for name in study.prompts for k, it in study_files(study, name).hashes.items()
        }
        with closing(Store(Path(selection.store))) as store:
            lines = LoggedLines(study, logs, store.folder)
            hashes |= {f"llms.{name}.replies": log.hash for name, log in lines.readers.items()}
            evidence.studies.append(run_history.study_record(study, hashes))
            dataset, digest = None, cache(InputFile.sha256)
            for name in study.models:
                portfolio = open_any(study, name, store, self._progress, dataset)
                if not evidence.models:
                    lines.read(portfolio.ids, self._progress)
                dataset, model = portfolio.dataset, AuditedModel(selection, name, portfolio, lines)
                self._check(model, lines, store)
                evidence.models.append(card := model.card(model_key(study, name, digest).hashes))
                for cell in model.checks.cells:
                    cell.hashes = run_history.cell_hashes(study, cell.cell_key, card, hashes)
                del model, portfolio  # or they would be held while the next is loaded
            lines.close_replies()
            for remedy in islice(lines.remedies, MOST_STANDING):
                evidence.totals[0].standing[remedy.instance] = remedy.status
            run_history.record(store, evidence, Path(selection.root))
        self._progress("writing the report")
        summary = folder.write(
            Path(selection.report),
            evidence,
            Path(selection.root),
            all_cases=chain.from_iterable(chain.from_iterable(self._flagged)),
            unchecked=lines.unchecked,
            remedies=chain(
                chain.from_iterable(chain.from_iterable(self._remedies)), lines.remedies
            ),
        )
        shown, before_headline = terminal.lines(summary), -len(terminal.paragraph(summary.headline))
        for note in self._notes(lines):
            shown[before_headline:before_headline] = [*terminal.paragraph(note), ""]
        return RunResult(failed=summary.failed, why=summary.headline, lines=shown, properties=[])

    def _check(self, model: AuditedModel, lines: LoggedLines, store: Store) -> None:
        checks, evidence = model.checks, self._evidence
        results = ModelResults(checks, self._batches(model, {}), store.folder)
        if results.unread:  # all are known by now, so an audit that is too costly pays for none
            judged = asyncio.run(self._judged(model, results.unread, store))
            results = ModelResults(checks, self._batches(model, judged), store.folder)
        verdicts = results.counts.verdicts()
        for each, totals in zip(results.cells, results.counts.totals, strict=True):
            lines.count_without_reason(each.cell.cell_key[1:], each.without_reason)
            evidence.cases += each.for_the_page(verdicts)
            totals.standing = each.standing
            self._flagged.append(each.flagged)
        self._add_rows_with_no_line(model, results)
        self._remedies.append(results.remedies)
        evidence.cells += checks.cells
        evidence.gates += checks.gates
        evidence.verdicts += verdicts
        evidence.totals += results.counts.totals

    def _add_rows_with_no_line(self, model: AuditedModel, results: ModelResults) -> None:
        standing = results.cells[0].standing
        for missed in model.without_letter():
            results.remedies.append(missed)
            if len(standing) < 2 * MOST_STANDING:
                standing |= {remedy.instance: remedy.status for remedy in missed}
        if unaccounted := model.unaccounted(is_first=not self._evidence.models):
            results.remedies.append(unaccounted)
            self._evidence.run.problems.append(
                f"{count(len(unaccounted), 'row')} of the data with no line could not be checked, "
                f"and remediation.csv says why. The first is {unaccounted[0].findings}"
            )

    def _batches(self, model: AuditedModel, judged: Judged) -> Iterator[Checked]:
        done, total = 0, sum(cell.size for cell in model.checks.cells)
        self._on_checked(done, total)
        for checked in checked_in_order(model.checks, model.batches(judged)):
            yield checked
            self._on_checked(done := done + checked.lines, total)

    async def _judged(self, model: AuditedModel, unread: list[UnreadLine], store: Store) -> Judged:
        """The readings of the lines that patterns left. The evidence gains the judges' trials."""
        replies, run = self._evidence.run.replies, self._evidence.run
        llm = cache(
            partial(StudyLlm, self._study, store=store, replies=replies, started=time.time())
        )
        judges: list[Judge] = []
        by_cell = {
            at: Judge.shared(judges, llm(cell.judge), cell, model.labelled[cell.prompt])
            for at, cell in enumerate(model.checks.cells)
            if cell.judge
        }
        needs: dict[StudyLlm, Need] = defaultdict(Need)
        for judge in judges if replies != "replay" else ():
            letters = [line.messages for line in unread if by_cell[line.cell] is judge]
            for request in judge.unstored(letters) if letters else ():
                needs[judge.explainer].requests[request.key] = request
        signals, judged, left = Signals(self._progress, lambda: None), Judged(), unread
        signals.go.set()
        async with open_calls(dict(needs), store, signals, run) as fetching:
            fetch = partial(fetching.stored_or_new, lambda: True)
            while left:  # once, unless a judge's name comes to stand for another model meanwhile
                readings = await asyncio.gather(
                    *(by_cell[it.cell].read(it.messages, fetch, fetch) for it in left)
                )
                judged.update(zip((line[:2] for line in left), readings, strict=True))
                left = [it for it in unread if by_cell[it.cell].is_outdated(judged[it[:2]])]
        self._evidence.judges += [judge.check for judge in judges if judge.check]
        if not store.is_read_only:
            calls = ((judged[line[:2]].call, line.instance) for line in unread)
            link_replies(store, ((call.request, instance) for call, instance in calls if call))
        return judged

    def _notes(self, lines: LoggedLines) -> Iterator[str]:
        missed = (verdict for verdict in self._evidence.verdicts if not verdict.held)
        worst = {(verdict.cell_key, at) for verdict in missed for at in verdict.worst}
        for name, reader in lines.readers.items():
            named = dict.fromkeys(
                f"#{case.number} is {reader.unit} {case.line}"
                for case in self._evidence.cases
                if case.llm == name and (case.cell_key, case.position) in worst
            )
            if named:
                yield f'Of the worst cases in the log "{name}", {", ".join(list(named)[:9])}.'
        yield from lines.first_problems.values()
        if others := self._evidence.run.deselected_gates:
            yield (
                f"An audit asks for no letter, so it leaves out {count(others, 'gate')} on live "
                'LLMs. While a gate is left out, "held" in summary.json is false. Run pytest to '
                "decide them, or audit a study whose gates are all on logs."
            )
