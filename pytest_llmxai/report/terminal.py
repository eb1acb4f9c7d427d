"""A summary as lines for a terminal of 100 columns. No applicant's id or value is in them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from textwrap import wrap

from pytest_llmxai.gates.gate_wording import outcome
from pytest_llmxai.report import files, overview
from pytest_llmxai.report.records import GateResult, Summary
from pytest_llmxai.report.wording import FIX_ERRORS, NO_FIGURE, cell_name, figure, gate_place
from pytest_llmxai.study.text import count, one_line

WIDTH = 100
_GATE_COLUMNS = ("gate", "n", "mean", "at least", "at most", "verdict")
_MOST_GATE_ROWS = 10  # beyond these, the cells of a gate that held share one row
_MOST_CELLS = 4  # beside gates; a run with no gate is there for its cells
_MOST_CELLS_ALONE = 40
_MOST_EXPLAINED = 8


def lines(summary: Summary) -> list[str]:
    """Notices, what held, remarks, what failed with why and what to do, and the result last."""
    blocks = [
        notices(summary.notices),
        _held(summary),
        _measured(summary),
        bullets(overview.remarks(summary, is_brief=True)),
        *_failures(summary),
        paragraph(summary.headline),
    ]
    return [line for block in blocks if block for line in ("", *block)][1:]


def _held(summary: Summary) -> list[str]:
    several = len(summary.studies) > 1
    held = [gate for gate in summary.gates if gate.held]
    gates = [list(same) for _, same in groupby(held, lambda gate: (gate.study, gate.index))]
    has_room = len(gates) + len(held) <= _MOST_GATE_ROWS
    rows = []
    for same in gates:
        first = same[0]
        title = f"{f'{first.study} ' if several else ''}{first.index}: {first.title}"
        if first.group:
            title = title.replace(first.group, f"each {first.by}")
        if has_room:
            rows += [
                [title],
                *([f"   {gate_place(gate, False)}", *_figures([gate])] for gate in same),
            ]
        else:
            rows.append([f"{title} ({_which(same, summary)})", *_figures(same)])
    return list(table(_GATE_COLUMNS, rows)) if rows else []


def _which(gates: Sequence[GateResult], summary: Summary) -> str:
    """What these verdicts share that other cells do not, and how many they are."""

    def is_varied(part: str, records: Iterable[object]) -> bool:
        return len({getattr(record, part) for record in records}) > 1

    parts = [part for part in ("model", "llm", "prompt") if is_varied(part, summary.cells)]
    shared = " / ".join(getattr(gates[0], part) for part in parts if not is_varied(part, gates))
    if not gates[1:]:
        return shared or gates[0].llm
    return f"{len(gates):,} of {shared}" if shared else count(len(gates), "verdict")


def _figures(gates: Sequence[GateResult]) -> list[str]:
    """One row for several verdicts: the span of their means, and their outermost bounds."""
    means = sorted(gate.value for gate in gates if gate.value is not None)
    span = dict.fromkeys(map(figure, (*means[:1], *means[-1:])))
    return [
        figure(min(gate.n for gate in gates)),
        " to ".join(span) or NO_FIGURE,
        figure(min((g.bound for g in gates if g.bound is not None), default=None)),
        figure(max((g.upper_bound for g in gates if g.upper_bound is not None), default=None)),
        outcome(gates[0].verdict, gates[0].expect),
    ]


def _measured(summary: Summary) -> list[str]:
    """The cells whose scores are in no verdict above."""
    cells = [cell for cell in summary.cells if not cell.fidelity_gated or summary.run.shard]
    most = _MOST_CELLS if summary.gates and not summary.run.shard else _MOST_CELLS_ALONE
    several = len(summary.studies) > 1
    rows = [[cell_name(cell, several), *overview.cell_row(cell)] for cell in cells[:most]]
    if cells[most:]:
        rows.append([f"and {len(cells) - most:,} more in the report"])
    title = f"No {'selected ' * summary.run.filtered}fidelity gate covers"
    title = "In this shard" if summary.run.shard else title
    return list(table([title, *overview.CELL_COLUMNS], rows)) if rows else []


def _failures(summary: Summary) -> Iterator[list[str]]:
    several = len(summary.studies) > 1
    failed = [gate for gate in summary.gates if gate.is_red]
    failed.sort(key=lambda gate: gate.verdict != "fail")
    if more := failed[_MOST_EXPLAINED:]:
        yield paragraph(f"The report explains {count(len(more), 'more gate')} that did not hold.")
    for gate in failed[:_MOST_EXPLAINED]:
        verdict = outcome(gate.verdict, gate.expect).upper()
        title = f"{verdict}  gate {gate.index}: {gate.title}, on {cell_name(gate, several)}"
        why = [line for line in overview.why(gate) if line != gate.advice]
        yield [*paragraph(title), *bullets([gate.message, *why[:-1]])]
    todo = bullets(
        dict.fromkeys([*_other_steps(summary), *filter(None, (g.advice for g in failed))])
    )
    # Of a study's larger samples only the largest is named, since it serves every gate.
    by_need = sorted(failed, key=lambda gate: gate.needed or 0)
    largest = {(gate.study, bool(gate.needed)): gate.command for gate in by_need}
    # A command stays on one line, however long, so that it can be copied.
    commands = [f"Next: {one_line(it, 2000)}" for it in dict.fromkeys(largest.values()) if it]
    yield ["What to do", *todo, *commands] if todo else []


def _other_steps(summary: Summary) -> Iterator[str]:
    """What to do about whatever makes the run red outside its gates."""
    if any(cell.errors for cell in summary.cells):
        yield FIX_ERRORS
    if any(cell.ungated_invalid for cell in summary.cells):
        yield (
            "Read the invalid replies in report.html. To allow a few, add a gate with metric = "
            '"validity".'
        )
    if summary.lines and summary.lines.unchecked:
        where = f"{files.UNCHECKED} lists" if summary.audit else "Look up"
        yield f"{where} the lines that could not be checked. Fix the log or the data."
    for test in summary.run.own_tests:
        if test.failed:
            yield f"See why the team's own test fails: pytest {test.name}"


def notices(sentences: Iterable[str], lead: str = "") -> list[str]:
    return [line for notice in sentences for line in paragraph(lead + notice, "! ")]


def bullets(sentences: Iterable[str]) -> list[str]:
    return [line for sentence in sentences for line in paragraph(sentence, "- ")]


def paragraph(text: str, mark: str = "") -> list[str]:
    wrapped = wrap(
        one_line(text, 4000),
        WIDTH - 1,
        initial_indent=mark,
        subsequent_indent=" " * len(mark),
        break_on_hyphens=False,
    )
    return list(map(_no_command, wrapped))


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Aligned columns. A first column that is too wide, or alone, takes a line of its own."""
    texts = [[_indented(text) for text in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*(r for r in texts if r[1:]), strict=True)]
    room = max(0, min(widths[0], WIDTH - sum(widths[1:]) - 2 * len(widths)))
    for name, *figures in texts:
        if len(name) > room or not figures:
            yield _no_command(name)
            name = ""
        if figures:
            aligned = (text.rjust(width) for text, width in zip(figures, widths[1:], strict=True))
            yield _no_command(f"{name.ljust(room)}  {'  '.join(aligned)}")


def _indented(text: str) -> str:
    indent = len(text) - len(text.lstrip(" "))
    return " " * indent + one_line(text, WIDTH - 1 - indent)


def _no_command(line: str) -> str:
    """GitHub Actions acts on a line that starts with two colons, even after spaces."""
    return line.replace("::", "'::", 1) if line.lstrip().startswith("::") else line
