"""Whether a run is green. The exit status and every output take this one answer."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from msgspec.structs import replace

from pytest_llmxai.evidence import added
from pytest_llmxai.evidence.cases import Lines
from pytest_llmxai.evidence.runs import RunRecord
from pytest_llmxai.gates import gate_wording
from pytest_llmxai.gates.gate_wording import AWAITS_MERGE
from pytest_llmxai.report.records import CellSummary, GateResult, RunState
from pytest_llmxai.report.wording import UNCHECKED
from pytest_llmxai.study.text import count

_MOST_NAMED = 3


def all_lines(cells: Sequence[CellSummary]) -> Lines | None:
    """The counts of all logs added up. Line numbers stay with each log's cell."""
    logs = [cell.lines for cell in cells if cell.lines]
    if len(logs) < 2:
        return logs[0] if logs else None
    return reduce(added, (replace(log, places={}) for log in logs))


def unchecked(cells: Sequence[CellSummary]) -> int:
    return sum(cell.lines.unchecked for cell in cells if cell.lines)


def coverage(cells: Sequence[CellSummary]) -> list[str]:
    """For the headline: how many applicants each log leaves out, and how many of its lines ran."""
    sentences = list(dict.fromkeys(filter(None, map(_coverage, cells))))
    if more := sentences[_MOST_NAMED:]:
        return [*sentences[:_MOST_NAMED], f"The report counts {len(more):,} more such gaps."]
    return sentences


def unchecked_notice(cell: CellSummary) -> str | None:
    """The lines that could not be checked, by kind and with their first line numbers."""
    if not (lines := cell.lines) or not lines.unchecked:
        return None
    kinds = [
        f"{number:,} {words}{_places(lines.places.get(kind, []), number)}"
        for kind, words in UNCHECKED.items()
        if (number := getattr(lines, kind))
    ]
    return (
        f'In the log "{cell.llm}", {lines.unchecked:,} of {count(lines.total, "line")} could not '
        f"be checked: {'; '.join(kinds)}."
    )


def _coverage(cell: CellSummary) -> str | None:
    if not (lines := cell.lines):
        return None
    parts = []
    if without := max(0, lines.eligible - lines.logged):
        # Only a cell that is scored on reasons to decline counts favourable factors.
        noun, reply = ("applicant", "reply") if cell.favourable is None else ("decline", "letter")
        parts.append(
            f"covers {lines.logged:,} of {count(lines.eligible, noun)} "
            f"({count(without, f'{noun} has', f'{noun}s have')} no {reply})"
        )
    if lines.not_sampled:
        parts.append(f"had {lines.checked:,} of its {count(lines.total, 'line')} sampled")
    return f'The log "{cell.llm}" {", and ".join(parts)}.' if parts else None


def _places(numbers: list[int], of: int) -> str:
    listed = ", ".join(map(str, numbers[:5])) + (", ..." if of > len(numbers[:5]) else "")
    return f" ({'line' if of == 1 else 'lines'} {listed})" if numbers else ""


class Outcome(NamedTuple):
    """A run's result. `held` and `failed` are both false when a gate, or all, went undecided."""

    state: RunState
    complete: bool
    held: bool
    failed: bool
    headline: str
    gaps: list[str]  # evidence that the run set out to get and did not, in sentences


def outcome(run: RunRecord, cells: Sequence[CellSummary], gates: Sequence[GateResult]) -> Outcome:
    """A run is red for missing evidence, a gate that did not hold, or a fault outside the gates."""
    decided = [gate for gate in gates if gate.withheld != AWAITS_MERGE]
    gaps = list(_gaps(run, cells, decided))
    faults = list(_faults(run, cells))
    missed = sum(not gate.held for gate in decided)
    failed = bool(gaps or faults or missed)
    is_part = bool(run.filtered or run.shard or run.deselected_gates)

    state: RunState
    if failed:
        state = "incomplete" if gaps else "failed"
    elif is_part:
        state = "partial"
    else:
        state = _green(decided)

    of_gates = _of_gates(run, decided, len(gates), is_whole=not gaps, has_faults=bool(faults))
    of_faults = f"The run fails on {', and on '.join(faults)}." if faults else ""
    # Whatever makes the run red comes before any word of gates that held.
    result = [of_gates, of_faults] if gaps or missed else [of_faults, of_gates]
    return Outcome(
        state=state,
        complete=not (gaps or is_part or unchecked(cells)),
        # Deselecting the gate that fails must not make the rest hold.
        held=bool(decided) and not (failed or run.deselected_gates),
        failed=failed,
        headline=" ".join(filter(None, (*result, _deselected(run), *coverage(cells)))),
        gaps=gaps,
    )


def _gaps(run: RunRecord, cells: Sequence[CellSummary], gates: list[GateResult]) -> Iterator[str]:
    yield from run.problems
    total = sum(cell.cases + cell.absent for cell in cells)
    if unanswered := sum(cell.errors + cell.absent for cell in cells):
        yield f"{unanswered:,} of {count(total, 'case')} had an error or did not run."
    if undecided := sum(gate.verdict == "incomplete" for gate in gates):
        yield f"no verdict for {undecided:,} of {count(len(gates), 'gate')}."
    if not_run := sum(test.not_run for test in run.own_tests):
        yield f"{not_run:,} of the team's own tests did not run."
    if not (total or run.problems or run.shard):
        yield "no case ran."


def _faults(run: RunRecord, cells: Sequence[CellSummary]) -> Iterator[str]:
    if invalid := sum(cell.ungated_invalid for cell in cells):
        replies = count(invalid, "invalid reply", "invalid replies")
        yield f"{replies} in cells that no validity gate covers"
    if lines := unchecked(cells):
        yield f"{count(lines, 'logged line')} that could not be checked"
    if names := [test.name for test in run.own_tests if test.failed]:
        more = f" and {len(names) - 1:,} more" if names[1:] else ""
        yield f"the team's own test {names[0]}{more}"


def _green(gates: list[GateResult]) -> RunState:
    verdicts = {gate.verdict for gate in gates}
    if "pass" not in verdicts:
        return "nothing_passed" if gates else "undecided"
    return "known_failures" if "fail" in verdicts else "passed"


def _of_gates(
    run: RunRecord, decided: list[GateResult], selected: int, is_whole: bool, has_faults: bool
) -> str:
    outcomes = Counter(gate_wording.outcome(gate.verdict, gate.expect) for gate in decided)
    found = "; ".join(f"{number:,} {each}" for each, number in outcomes.items())
    if not is_whole:
        return f"The run is incomplete. Gates: {found}." if decided else "The run is incomplete."
    if missed := sum(not gate.held for gate in decided):
        return f"{missed:,} of {count(len(decided), 'gate')} did not hold ({found})."
    if decided:
        which = "selected " if run.filtered or run.deselected_gates else ""
        return f"{'But every' if has_faults else 'Every'} {which}gate held ({found})."
    if selected:
        return "The gates await the merge, so nothing was decided."
    return "" if run.deselected_gates else "No gate was set, so nothing was decided."


def _deselected(run: RunRecord) -> str:
    gates = count(run.deselected_gates, "gate was", "gates were")
    return f"{gates} deselected, and not decided." if run.deselected_gates else ""
