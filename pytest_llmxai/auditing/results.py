"""What the batches of one model add up to. Their cases and rows wait on disk."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

from pytest_llmxai.auditing.batches import CellBatch, Checked, Checks, Counts, UnreadLine
from pytest_llmxai.evidence.cases import Case, Cell
from pytest_llmxai.evidence.runs import MOST_STANDING
from pytest_llmxai.evidence.verdicts import Verdict
from pytest_llmxai.logs.held_log import Spool
from pytest_llmxai.report.remediation import Remedy

_PAGE_CASES = 1_000  # of each cell


_PAGE_CHARACTERS = 8 << 20


_PASSED_CASES = 50  # of each cell, the first that are ok among those that were drawn


class CellResults:
    """The lines of one cell that the report names."""

    def __init__(self, cell: Cell, turns: Mapping[int, int], folder: Path) -> None:
        self.cell, self._turns = cell, turns
        self.flagged = Spool(folder, list[Case])
        self.standing: dict[str, str] = {}
        self.without_reason: list[tuple[int, str]] = []
        self._drawn: list[Case] = []

    def add(self, part: CellBatch) -> None:
        self.flagged.append_packed(part.flagged)
        self.standing |= dict.fromkeys(
            part.passed if len(self.standing) < MOST_STANDING else (), "ok"
        )
        self.without_reason += part.without_reason
        self._drawn += part.drawn

    def for_the_page(self, verdicts: Sequence[Verdict]) -> list[Case]:
        """The first that are flagged, any that a verdict names, and a sample that passed."""
        own = [verdict for verdict in verdicts if verdict.cell_key == self.cell.cell_key]
        worst = {at for verdict in own for at in verdict.worst}
        worst |= {cause.example[0] for verdict in own for cause in verdict.causes if cause.example}
        kept: list[Case] = []
        last, characters = max(worst, default=0), 0
        for case in chain.from_iterable(self.flagged):
            has_room = len(kept) < _PAGE_CASES and characters < _PAGE_CHARACTERS
            if has_room or case.position in worst:
                kept.append(case)
                characters += len(case.reply or "")
            elif case.position > last:
                break
        return kept + sorted(self._drawn, key=lambda it: self._turns[it.position])[:_PASSED_CASES]


class ModelResults:
    """They are whole only if nothing is `unread`. Otherwise a judge has yet to read those lines."""

    def __init__(self, checks: Checks, batches: Iterable[Checked], folder: Path) -> None:
        self.counts, self.remedies = Counts(checks), Spool(folder, list[Remedy])
        self.cells = [
            CellResults(*each, folder) for each in zip(checks.cells, checks.drawn, strict=True)
        ]
        self.unread: list[UnreadLine] = []
        for checked in batches:
            self.unread += checked.unread
            if not self.unread:
                self.counts.merge(checked.counts)
                self.remedies.append_packed(checked.remedies)
                for cell, part in zip(self.cells, checked.cells, strict=True):
                    cell.add(part)
