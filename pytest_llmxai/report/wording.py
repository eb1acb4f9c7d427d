"""The words and number formats that every output shares."""

from collections.abc import Sequence
from datetime import UTC, datetime

from pytest_llmxai.evidence.cases import OfCell
from pytest_llmxai.evidence.verdicts import GateSpec, Verdict
from pytest_llmxai.report.records import RunState
from pytest_llmxai.study.prepared import Value
from pytest_llmxai.study.text import count

STATES: dict[RunState, str] = {
    "passed": "Passed",
    "known_failures": "Passed, with known failures",
    "nothing_passed": "Nothing passed",
    "undecided": "Nothing decided",
    "partial": "Partial evidence",
    "failed": "Not passed",
    "incomplete": "Not passed",
}
STRATA = {
    "true_positive": "Declined, defaulted",
    "false_positive": "Declined, repaid",
    "true_negative": "Approved, repaid",
    "false_negative": "Approved, defaulted",
    "declined": "Declined",
    "approved": "Approved",
    "no_outcome": "Outcome not known",
    "random": "Drawn at random",
}
# Why a line of a log could not be checked, by its field of `Lines`.
UNCHECKED = {
    "unknown_applicant": "of an unknown applicant",
    "unreadable": "unreadable",
    "declined_but_approved": "declining someone whom the model approves",
    "no_adverse_factor": "to someone with no adverse factor",
}

NO_FIGURE = "-"


def figure(value: Value) -> str:
    """A value as every output shows it: a score to three places, and a dash for null."""
    if value is None:
        return NO_FIGURE
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:z.3f}"
    return f"{value:,}" if isinstance(value, int) else value


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:.2g}" if 0.0001 <= amount < 0.01 else f"${amount:,.2f}"


def cell_name(cell: OfCell, with_study: bool = True) -> str:
    return " / ".join(cell.cell_key[0 if with_study else 1 :])


def gate_place(gate: GateSpec, with_study: bool = True) -> str:
    """What tells the verdicts of one gate apart: the cell, and the group."""
    return ", ".join(filter(None, (cell_name(gate, with_study), gate.group)))


def listed(names: Sequence[str]) -> str:
    quoted = [f'"{name}"' for name in dict.fromkeys(names)]
    return " and ".join(filter(None, (", ".join(quoted[:-1]), *quoted[-1:])))


def provenance(verdict: Verdict, now: str | None = None) -> str:
    """How many of a gate's replies were reused, how old they are, and how often replaced."""
    if not verdict.replies:
        return "It rests on no reply."
    parts = [f"{verdict.reused:,} of {count(verdict.replies, 'reply', 'replies')} reused"]
    if verdict.oldest_reply:
        parts.append(f"the oldest {age(verdict.oldest_reply, now)}")
    replaced = count(verdict.replaced, "earlier reply", "earlier replies")
    parts.append(f"{replaced} replaced by asking again" if verdict.replaced else "none replaced")
    return f"{'; '.join(parts)}."


def age(asked_at: str, now: str | None) -> str:
    asked = _moment(asked_at)
    days = ((_moment(now) if now else datetime.now(UTC)) - asked).days
    return f"{count(days, 'day') if days > 0 else 'under a day'} old ({asked:%Y-%m-%d})"


def _moment(text: str) -> datetime:
    return datetime.fromisoformat(text).replace(tzinfo=UTC)
