"""One model of an audit: its cells and gates, and its applicants in batches."""

import pickle
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from pytest_llmxai.auditing.batches import Applicant, Checks, LoggedReply
from pytest_llmxai.auditing.logged_lines import LoggedLines
from pytest_llmxai.engine import custom_metrics
from pytest_llmxai.engine.drawing import (
    AnyPortfolio,
    disputed,
    group_labels,
    strata_of,
    why_unscored,
)
from pytest_llmxai.engine.selection import Selection
from pytest_llmxai.evidence.claims import Reading
from pytest_llmxai.evidence.verdicts import GateSpec
from pytest_llmxai.gates.gate_specs import by_group
from pytest_llmxai.gates.refusals import check_chance
from pytest_llmxai.models.applicant import Scorer
from pytest_llmxai.models.portfolio import Portfolio
from pytest_llmxai.prompts.prompted_sample import CellMaker, new_case
from pytest_llmxai.report.remediation import Remedy, remedy_for
from pytest_llmxai.study.prepared import ModelCard

Judged = dict[tuple[int, int], Reading]  # by cell and position


_BATCH_LINES = 500


_BATCH_CHARACTERS = 1 << 20


_DRAWN = 1_000  # of each cell's lines, from which those that passed are shown


class AuditedModel:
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
