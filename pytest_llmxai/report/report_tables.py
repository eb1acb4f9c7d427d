"""A report's tables, and CSV files that a spreadsheet opens without running anything."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from operator import attrgetter
from typing import TypeVar, get_args

from msgspec.json import encode
from msgspec.structs import asdict

from pytest_llmxai.evidence import pick
from pytest_llmxai.evidence.cases import Case, Cell, InCell
from pytest_llmxai.evidence.claims import Violation
from pytest_llmxai.evidence.replies import Call
from pytest_llmxai.metrics.catalogue import split
from pytest_llmxai.modes import task_for
from pytest_llmxai.report.records import CellSummary, MetricSummary, ReportTable, Summary
from pytest_llmxai.study.prepared import Value
from pytest_llmxai.study.text import printable

TableRow = dict[str, Value]
RowMaker = Callable[[Summary], Iterable[TableRow]]
Item = TypeVar("Item")
UncheckedLine = tuple[str, str, str, int, str, str]  # model, LLM, prompt, line, kind, problem

LAYOUTS: dict[str, tuple[RowMaker, str, str]] = {}  # by name: the rows, a title, how to read them
SHAPE = "n mean sd min q1 median q3 max"

_PAPERS_K = 4
_VALID = "Valid replies only, as in the paper."

_ROWS_AT_ONCE = 200
# Excel holds 32,767 characters in a cell, and spills the rest into cells of their own.
_LONGEST = 32_000
_FORMULA = ("=", "+", "-", "@")
_PLAIN = (
    "study model llm prompt instance position repeat stratum probability status skip fenced error"
)
_LISTS = "violations reference ranking"
_CALL = "input_tokens output_tokens cost latency asked_at reused answered_by"
_LAST = "number line score too_close"
_NO_CALL = Call(request="")
_plain, _lists, _calls, _last = (attrgetter(*it.split()) for it in (_PLAIN, _LISTS, _CALL, _LAST))


def build(summary: Summary) -> dict[str, ReportTable]:
    """Every table that has a row, by its name."""
    return {
        name: from_rows(name, title, note, rows)
        for name, (rows_of, title, note) in LAYOUTS.items()
        if (rows := list(rows_of(summary)))
    }


def from_rows(name: str, title: str, note: str, rows: list[TableRow]) -> ReportTable:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    values = [list(map(row.get, columns)) for row in rows]
    return ReportTable(name, title, note, name in _OF_THE_PAPER, columns, values)


def _table(title: str, note: str) -> Callable[[RowMaker], None]:
    """Register the function that gives a table's rows. The table takes the function's name."""
    return lambda rows: LAYOUTS.update({rows.__name__.removeprefix("_"): (rows, title, note)})


def of_cell(cell: InCell, fields: str = "") -> TableRow:
    return pick(cell, f"study model llm prompt {fields}")


def _family(summary: Summary, family: str) -> Iterator[tuple[CellSummary, TableRow, MetricSummary]]:
    """Each cell's metrics of one family, by rising K."""
    for cell in summary.cells:
        for k in sorted(k for name, k in map(split, cell.metrics) if k and name == family):
            yield cell, {**of_cell(cell), "k": k}, cell.metrics[f"{family}@{k}"]


def _by_k(summary: Summary, family: str) -> Iterator[TableRow]:
    for cell, row, scores in _family(summary, family):
        row |= pick(scores.valid, "n mean low high sd")
        if family == "tau":
            row |= {"defined": scores.defined, "valid": cell.valid_in_means}
        yield row | {"with_invalid": scores.mean} | pick(scores, "chance constant")


@_table(
    "Model performance",
    "KS runs from 0 to 100. A scorecard declines a score below its cutoff, in points.",
)
def _models(summary: Summary) -> Iterator[TableRow]:
    for card in summary.models:
        fields = "study model family pr_auc macro_f1 ks threshold contribution unit"
        yield {**pick(card, fields), "features": len(card.features), "cutoff": card.cutoff}


@_table(
    "Cases that are not perfect, though the LLM was shown the contributions",
    f"Cases that score under 1 at each K, and the lowest score. {_VALID}",
)
def _translator_imperfect(summary: Summary) -> Iterator[TableRow]:
    for cell, row, overlap in _family(summary, "overlap"):
        if task_for(cell.mode).is_translation:
            tau = cell.metrics.get(f"tau@{row['k']}")
            yield {
                **row,
                "valid": cell.valid_in_means,
                "overlap_imperfect": overlap.imperfect,
                "overlap_min": overlap.valid.min,
                "tau_defined": tau.defined if tau else None,
                "tau_imperfect": tau.imperfect if tau else None,
                "tau_min": tau.valid.min if tau else None,
            }


@_table(
    "Overlap@4",
    f"{_VALID} with_invalid is the mean when an invalid reply scores 0, as it does in a gate.",
)
def _overlap4_summary(summary: Summary) -> Iterator[TableRow]:
    for cell, row, overlap in _family(summary, "overlap"):
        if row["k"] == _PAPERS_K:
            yield {**of_cell(cell), **pick(overlap.valid, SHAPE), "with_invalid": overlap.mean}


@_table(
    "Distribution of Overlap@4", f"Replies by how many of the reference's top 4 they hold. {_VALID}"
)
def _overlap4_distribution(summary: Summary) -> Iterator[TableRow]:
    for cell in summary.cells:
        if f"overlap@{_PAPERS_K}" in cell.metrics:
            counts = {f"shared_{size}": times for size, times in enumerate(cell.overlap_counts)}
            yield {**of_cell(cell), "valid": cell.valid_in_means, **counts}


@_table("Validity by violation", "A reply can have several violations.")
def _validity(summary: Summary) -> Iterator[TableRow]:
    for cell in summary.cells:
        violations = {name: cell.violations.get(name, 0) for name in get_args(Violation)}
        yield {**of_cell(cell, "cases valid invalid errors fenced"), **violations}


@_table(
    "Overlap@K",
    f"{_VALID} low and high are the 95% bootstrap interval. with_invalid counts an invalid "
    "reply as 0. Our prompts are not the paper's, so the figures are not comparable digit "
    "for digit.",
)
def _overlap_at_k(summary: Summary) -> Iterator[TableRow]:
    return _by_k(summary, "overlap")


@_table(
    "Kendall's τ@K",
    f"τ is defined where both top-K lists share two features or more. {_VALID} with_invalid "
    "counts an invalid reply as -1.",
)
def _tau_at_k(summary: Summary) -> Iterator[TableRow]:
    return _by_k(summary, "tau")


@_table("Prompt lengths", "Tokens are as the provider counted them.")
def _prompt_lengths(summary: Summary) -> Iterator[TableRow]:
    for cell, usage in zip(summary.cells, summary.usage, strict=True):
        if cell.prompt_characters.n:
            lengths = {"characters": cell.prompt_characters, "tokens": usage.prompt_tokens}
            yield of_cell(cell) | {
                f"{unit}_{field}": value
                for unit, spread in lengths.items()
                for field, value in pick(spread, "mean sd min max").items()
            }


_OF_THE_PAPER = tuple(LAYOUTS)  # the tables above; those below are our own


@_table("Result", "The result of the whole run. A release needs held and complete.")
def _result(summary: Summary) -> Iterator[TableRow]:
    row = pick(summary, "state held failed complete headline")
    yield row | {"notices": " ".join(summary.notices)}


@_table("Gates", "For a paired gate, the value and bounds are differences.")
def _gates(summary: Summary) -> Iterator[TableRow]:
    fields = "title verdict expect held value bound upper_bound threshold confidence n"
    for gate in summary.gates:
        row = of_cell(gate, f"{fields} candidate_mean baseline_mean group")
        yield row | {"run_held": summary.held}


@_table("Every metric", "An invalid reply scores the worst value.")
def _metrics(summary: Summary) -> Iterator[TableRow]:
    fields = f"{SHAPE} low high valid_only defined chance constant"
    for cell in summary.cells:
        for name, scores in cell.metrics.items():
            yield {**of_cell(cell), "metric": name, **pick(scores, fields)}


@_table("Results by decision and outcome", "An invalid reply scores the worst value.")
def _strata(summary: Summary) -> Iterator[TableRow]:
    for cell in summary.cells:
        for name, stratum in cell.strata.items():
            row = {**of_cell(cell), "stratum": name, "n": stratum.n, "metric": cell.main_metric}
            yield row | {
                "mean": stratum.means[cell.main_metric],
                "validity": stratum.means.get("validity"),
            }


@_table(
    "Features overstated and missed",
    "Valid replies with the feature in their top K though the reference lacks it "
    "(overstated), or the other way round (missed).",
)
def _features(summary: Summary) -> Iterator[TableRow]:
    for cell in summary.cells:
        yield from (of_cell(cell, "k") | asdict(counted) for counted in cell.features)


@_table(
    "Ties across a cutoff",
    "Instances whose reference has equal contributions on both sides of place K.",
)
def _ties(summary: Summary) -> Iterator[TableRow]:
    for cell in (cell for cell in summary.cells if cell.ties):
        yield of_cell(cell) | {f"tied_at_{k}": tied for k, tied in cell.ties.items()}


@_table(
    "Agreement between repeats",
    "The share of instances whose repeats are all valid and give the same answer.",
)
def _repeats(summary: Summary) -> Iterator[TableRow]:
    return (of_cell(cell, "agreement") for cell in summary.cells if cell.agreement is not None)


@_table(
    "Reasons for a decline",
    "Valid replies that cite a factor in the applicant's favour, or lack the largest reason. "
    "An applicant with no adverse factor is left out.",
)
def _reasons(summary: Summary) -> Iterator[TableRow]:
    fields = "valid favourable principal_missed left_out"
    return (of_cell(cell, fields) for cell in summary.cells if task_for(cell.mode).is_adverse)


@_table(
    "Judges", "The letters that each judge cleared in its trial. It may clear none with a fault."
)
def _judges(summary: Summary) -> Iterator[TableRow]:
    for judge in summary.judges:
        row = pick(judge, "study model judge believed")
        for fault, (cleared, texts) in judge.faults.items():
            yield {**row, "fault": fault, "cleared": cleared, "letters": texts}


@_table(
    "Tokens, cost and latency",
    "Dollars and seconds when each reply was asked, in this run or an earlier one.",
)
def _usage(summary: Summary) -> Iterator[TableRow]:
    fields = "replies reused input_tokens output_tokens cost judge_cost latency_median latency_p95"
    return (of_cell(usage, fields) for usage in summary.usage)


@_table("The team's own tests", "Each counts toward the run's result.")
def _own_tests(summary: Summary) -> Iterator[TableRow]:
    return map(asdict, summary.run.own_tests)


@_table("Likeliest causes", "Patterns in the cases that a gate missed on.")
def _causes(summary: Summary) -> Iterator[TableRow]:
    for gate in summary.gates:
        for cause in gate.causes:
            yield of_cell(gate, "title") | pick(cause, "kind text cases of")


@_table(
    "Gaps between groups",
    "gap is a group's mean minus the highest group's. low and high are the 95% interval of "
    "the mean, and the intervals of a gate's gaps hold together at 95%.",
)
def _groups(summary: Summary) -> Iterator[TableRow]:
    for groups in summary.groups:
        yield from (of_cell(groups, "metric") | asdict(group) for group in groups.groups)


@_table(
    "Lines of the logs",
    "What became of each line. logged counts the eligible applicants who have one.",
)
def _lines(summary: Summary) -> Iterator[TableRow]:
    for cell in summary.cells:
        if cell.lines:
            yield of_cell(cell) | {k: v for k, v in asdict(cell.lines).items() if k != "places"}


@_table("Findings by kind", "Replies with each kind. One can have several.")
def _findings(summary: Summary) -> Iterator[TableRow]:
    for cell in summary.cells:
        if cell.wrong or cell.review:
            counts = pick(cell, "ok review with_findings with_unread with_unverified")
            yield {**of_cell(cell), "replies": cell.valid + cell.invalid, **counts, **cell.findings}


@_table(
    "The reference",
    "Its method and rows. too_close counts instances whose last and next reasons the method "
    "cannot order, and removed those where a rule took out a principal reason. The last "
    "columns count the declines that would get other reasons under each other method.",
)
def _references(summary: Summary) -> Iterator[TableRow]:
    cards = {(card.study, card.model): card for card in summary.models if card.has_sizes}
    for cell in summary.cells:
        if card := cards.get((cell.study, cell.model)):
            yield {
                **of_cell(cell),
                **pick(card, "reference reference_rows unit"),
                **pick(cell, "too_close removed declined"),
                **{f"other_under_{way}": number for way, number in cell.other_reasons.items()},
            }


def table_csv(table: ReportTable) -> list[bytes]:
    return [_csv([table.columns, *table.rows])]


def rows_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> Iterator[bytes]:
    yield _csv([header])
    yield from map(_csv, blocks(rows))


def blocks(items: Iterable[Item]) -> Iterator[list[Item]]:
    """A few rows at a time, so that no file is ever whole in memory."""
    remaining = iter(items)
    while block := list(islice(remaining, _ROWS_AT_ONCE)):
        yield block


class CaseSheet:
    """cases.csv: one row for each line of cases.jsonl. A list is a JSON array."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._metrics = list(dict.fromkeys(name for cell in cells for name in cell.metrics))
        self._has_questions = any(cell.task.is_answer for cell in cells)

    def header(self) -> bytes:
        after = f"{_CALL} reply {_LAST} findings unread verdict".split()
        after += ["question"] * self._has_questions
        return _csv([[*_PLAIN.split(), *_LISTS.split(), *self._metrics, *after]])

    def rows(self, cases: Iterable[Case]) -> bytes:
        return _csv(map(self._row, cases))

    def _row(self, case: Case) -> list[object]:
        kinds = list(dict.fromkeys(finding.kind for finding in case.findings))
        return [
            *_plain(case),
            *(None if names is None else encode(names).decode() for names in _lists(case)),
            *map(case.metrics.get, self._metrics),
            *_calls(case.call or _NO_CALL),
            case.reply,
            *_last(case),
            encode(kinds).decode(),
            len(case.unread_places),
            case.verdict,
            *[case.question] * self._has_questions,
        ]


def _csv(rows: Iterable[Iterable[object]]) -> bytes:
    file = io.StringIO()
    csv.writer(file).writerows(
        [_inert(it) if type(it) in (str, float) else it for it in row] for row in rows
    )
    return file.getvalue().encode()


@lru_cache(maxsize=1_024)  # most of a row's text and scores are in the rows around it too
def _inert(value: str | float) -> str:
    """Text that a spreadsheet keeps in one cell, and does not take for a formula."""
    if isinstance(value, float):
        return repr(value + 0.0)
    text = value if value.isprintable() else printable(value)
    if len(text) > _LONGEST:
        text = f"{text[:_LONGEST]}..."
    return f"'{text}" if text.lstrip().startswith(_FORMULA) else text
