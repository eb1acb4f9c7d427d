"""The driver that streams a log, from its lines to its report. `Auditor.run` is the outline.

Strata, cells, cases, scores, verdicts and the report come from the code that a run uses.
"""

import asyncio
import pickle
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from pytest_llmxai.auditing.batches import (
    Applicant,
    Checked,
    Checks,
    Counts,
    LoggedReply,
    UnreadLine,
    checked_in_order,
)
from pytest_llmxai.auditing.logged_lines import LoggedLines
from pytest_llmxai.calls.needs import Need
from pytest_llmxai.calls.study_llm import StudyLlm
from pytest_llmxai.data.input_files import InputFile
from pytest_llmxai.engine import custom_metrics, run_history
from pytest_llmxai.engine.calling import Signals, open_calls
from pytest_llmxai.engine.drawing import disputed, group_labels, strata_of, why_unscored
from pytest_llmxai.engine.judging import Judge
from pytest_llmxai.engine.selection import RunResult, Selection
from pytest_llmxai.evidence.cases import Case, Cell
from pytest_llmxai.evidence.claims import Reading
from pytest_llmxai.evidence.runs import MOST_STANDING, RunEvidence
from pytest_llmxai.evidence.verdicts import GateSpec, Verdict
from pytest_llmxai.gates.gate_specs import by_group
from pytest_llmxai.gates.refusals import check_chance
from pytest_llmxai.logs.held_log import Spool
from pytest_llmxai.logs.logged_model import AnyPortfolio, open_any
from pytest_llmxai.models.applicant import Scorer
from pytest_llmxai.models.portfolio import Portfolio
from pytest_llmxai.models.store_keys import model_key
from pytest_llmxai.prompts.prompted_sample import CellMaker, new_case
from pytest_llmxai.report import folder, terminal
from pytest_llmxai.report.remediation import Remedy, remedy_for
from pytest_llmxai.scoring.rules import study_files
from pytest_llmxai.store.database import Store
from pytest_llmxai.store.queries import link_replies
from pytest_llmxai.study.prepared import ModelCard, Progress
from pytest_llmxai.study.text import count

Judged = dict[tuple[int, int], Reading]  # by cell and position

_BATCH_LINES = 500
_BATCH_CHARACTERS = 1 << 20
_PAGE_CASES = 1_000  # of each cell
_PAGE_CHARACTERS = 8 << 20
_PASSED_CASES, _DRAWN = 50, 1_000  # of each cell, the first that are ok among those that are drawn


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
                dataset, model = portfolio.dataset, _Model(selection, name, portfolio, lines)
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

    def _check(self, model: "_Model", lines: LoggedLines, store: Store) -> None:
        checks, evidence, judged = model.checks, self._evidence, Judged()
        while True:
            counts, unread = Counts(checks), list[UnreadLine]()
            flagged = [Spool(store.folder, list[Case]) for _ in checks.cells]
            remedies, drawn = Spool(store.folder, list[Remedy]), list[list[list[Case]]]()
            standing: list[dict[str, str]] = [{} for _ in checks.cells]
            for checked in self._batches(model, judged):
                remedies.append_packed(checked.remedies)
                drawn.append(checked.drawn)
                for known, ids in zip(standing, checked.passed, strict=True):
                    known |= dict.fromkeys(ids if len(known) < MOST_STANDING else (), "ok")
                counts.merge(checked.counts)
                unread += checked.unread
                for cell, spool, packed, skipped in zip(
                    checks.cells, flagged, checked.flagged, checked.without_reason, strict=True
                ):
                    spool.append_packed(packed)
                    lines.count_without_reason(cell.cell_key[1:], () if judged else skipped)
            if not unread:
                break
            # Every unread line is known by now, so an audit that is too costly pays for none.
            judged = asyncio.run(self._judged(model, unread, store))
        verdicts = counts.verdicts()
        for at, (cell, spool) in enumerate(zip(checks.cells, flagged, strict=True)):
            passed = (case for batch in drawn for case in batch[at])
            in_turn = sorted(passed, key=lambda case: checks.drawn[at][case.position])
            evidence.cases += _for_the_page(cell, spool, verdicts) + in_turn[:_PASSED_CASES]
            counts.totals[at].standing = standing[at]
        for missed in model.without_letter():
            remedies.append(missed)
            if len(standing[0]) < 2 * MOST_STANDING:
                standing[0] |= {remedy.instance: remedy.status for remedy in missed}
        if unaccounted := model.unaccounted(is_first=not evidence.models):
            remedies.append(unaccounted)
            evidence.run.problems.append(
                f"{count(len(unaccounted), 'row')} of the data with no line could not be checked, "
                f"and remediation.csv says why. The first is {unaccounted[0].findings}"
            )
        self._remedies.append(remedies)
        evidence.cells += checks.cells
        evidence.gates += checks.gates
        evidence.verdicts += verdicts
        evidence.totals += counts.totals
        self._flagged += flagged

    def _batches(self, model: "_Model", judged: Judged) -> Iterator[Checked]:
        done, total = 0, sum(cell.size for cell in model.checks.cells)
        self._on_checked(done, total)
        for checked in checked_in_order(model.checks, model.batches(judged)):
            yield checked
            self._on_checked(done := done + checked.lines, total)

    async def _judged(self, model: "_Model", unread: list[UnreadLine], store: Store) -> Judged:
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


class _Model:
    """One model's cells and gates, and its applicants in batches.

    Raises StudyError for a gate that cannot be decided, before any reply is scored.
    """

    def __init__(
        self, selection: Selection, name: str, portfolio: AnyPortfolio, lines: LoggedLines
    ) -> None:
        (selected,) = selection.parts
        self._study = study = selected.study
        self._name, self._portfolio, self._lines = name, portfolio, lines
        self._keys = [key for key in lines.counts if key[0] == name]
        strata, eligible = strata_of(study, portfolio, np.flatnonzero(portfolio.scored))
        self._names = list(strata)
        self._strata = np.argmax(list(strata.values()), axis=0).astype(np.int8)
        self._places = lines.select(self._keys, portfolio, eligible)
        self._eligible = eligible
        self._gates = [gate for gate in selected.gates if gate.model == name]

        makers = {prompt: CellMaker(study, prompt, portfolio.template) for prompt in study.prompts}
        self.labelled = {prompt: maker.files.labelled for prompt, maker in makers.items()}
        ranges, cells = custom_metrics.ranges(custom_metrics.unpack(selected.metrics)), []
        for key in self._keys:
            cell = makers[key[2]].cell((study.name, *key), self._gates, ranges, "logged")
            cells.append(
                replace(cell, lines=lines.counts[key], size=lines.counts[key].checked, repeats=1)
            )
        gates = [each for gate in self._gates for each in self._by_group(gate)]
        written, model = study.gates if study.segment_columns else (), b""
        reads_text = any(cell.reads_text for cell in cells)
        if isinstance(portfolio, Portfolio) and portfolio.spec.can_predict and reads_text:
            with suppress(pickle.PicklingError, TypeError, AttributeError):  # then: unverified
                model = pickle.dumps(Scorer(portfolio))
        draw = random.Random(study.sample.seed).sample
        turns = (draw(range(cell.size), min(cell.size, _DRAWN)) for cell in cells)
        drawn = [{position: turn for turn, position in enumerate(each)} for each in turns]
        self.checks = Checks(
            cells, gates, written, selected.metrics, model, drawn, study.run.redact
        )

    def without_letter(self) -> Iterator[list[Remedy]]:
        """A row for each applicant who is due reasons, and has no line that gives any."""
        cells = [it for it in self.checks.cells if it.task.is_adverse and not it.task.is_answer]
        keys = [cell.cell_key[1:] for cell in cells]
        rows = self._lines.without_line(keys, self._eligible).tolist() if cells else []
        for start in range(0, len(rows), _BATCH_LINES):
            block = rows[start : start + _BATCH_LINES]
            instances = self._portfolio.instances(block, alternatives=False)
            cases = [new_case(cells[0], instance, 0, ()) for instance in instances]
            for case, row in zip(cases, block, strict=True):
                case.number = row
            yield [remedy_for(cells[0], case, self._study.run.redact) for case in cases]

    def unaccounted(self, is_first: bool) -> list[Remedy]:
        """The rows with no line that have no single model, or reasons that cannot be read."""
        portfolio, is_disputed = self._portfolio, disputed(self._portfolio)
        faulty = np.where(is_disputed, is_first, portfolio.declined() & ~portfolio.scored)
        rows = self._lines.without_line(list(self._lines.counts), faulty).tolist()
        names = (f"#{row}" if self._study.run.redact else portfolio.ids[row] for row in rows)
        whys = (f"unchecked: {why_unscored(portfolio, row, is_disputed[row])}" for row in rows)
        return [Remedy(name, None, "unchecked", why) for name, why in zip(names, whys, strict=True)]

    def card(self, hashes: dict[str, str]) -> ModelCard:
        rows = np.unique(self._lines.rows(self._places))
        counts = Counter(self._strata[rows].tolist())
        return replace(
            self._portfolio.template.card,
            study=self._study.name,
            model=self._name,
            rows=len(rows),
            strata={name: counts[at] for at, name in enumerate(self._names) if counts[at]},
            hashes=hashes,
        )

    def batches(self, judged: Judged) -> Iterator[list[Applicant]]:
        for at, replies in enumerate(self._replies_by_row(judged)):
            strata = [self._names[self._strata[row]] for row in replies]
            instances = self._portfolio.instances(replies, strata)
            batch = list(map(Applicant, replies, instances, replies.values()))
            if at == 0:
                self._check_chance(batch)
            yield batch

    def _replies_by_row(self, judged: Judged) -> Iterator[dict[int, list[LoggedReply]]]:
        # A paired gate needs an applicant's lines together, however many there are.
        is_paired = any(gate.baseline_key for gate in self._gates)
        batch: dict[int, list[LoggedReply]] = {}
        lines = characters = 0
        for row, reply in self._lines.replies(self._keys, self._places):
            is_full = lines >= _BATCH_LINES or characters >= _BATCH_CHARACTERS
            if is_full and not (is_paired and row in batch):
                yield batch
                batch, lines, characters = {}, 0, 0
            reply.judged = judged.get((reply.cell, reply.position))
            batch.setdefault(row, []).append(reply)
            lines, characters = lines + 1, characters + len(reply.text)
        if batch:
            yield batch

    def _by_group(self, gate: GateSpec) -> list[GateSpec]:
        if (by := self._study.gates[gate.index].by) is None:
            return [gate]
        rows = self._lines.rows_of((gate.model, gate.llm, gate.prompt), self._places)
        where = f"{self._study.label}: gates[{gate.index}].by"
        return by_group(gate, set(group_labels(self._portfolio, by, rows, where)))

    def _check_chance(self, batch: list[Applicant]) -> None:
        cases = [case for applicant in batch for case in self.checks.cases(applicant)]
        cells = {cell.cell_key: cell for cell in self.checks.cells}
        for gate in self._gates:
            own = [case for case in cases if case.cell_key == gate.cell_key]
            check_chance(self._study, gate, cells[gate.cell_key], own)


def _for_the_page(
    cell: Cell, flagged: Spool[list[Case]], verdicts: Sequence[Verdict]
) -> list[Case]:
    """The first cases, and those that a verdict names as its worst or as a cause's example."""
    own = [verdict for verdict in verdicts if verdict.cell_key == cell.cell_key]
    worst = {at for verdict in own for at in verdict.worst}
    worst |= {cause.example[0] for verdict in own for cause in verdict.causes if cause.example}
    kept: list[Case] = []
    last, characters = max(worst, default=0), 0
    for case in chain.from_iterable(flagged):
        has_room = len(kept) < _PAGE_CASES and characters < _PAGE_CHARACTERS
        if has_room or case.position in worst:
            kept.append(case)
            characters += len(case.reply or "")
        elif case.position > last:
            break
    return kept
