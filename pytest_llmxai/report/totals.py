"""Counting a cell's cases. A run counts them all at once, and an audit adds up batches."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from pytest_llmxai.evidence import added, pick
from pytest_llmxai.evidence.cases import Case, Cell, Repeats
from pytest_llmxai.evidence.runs import Histogram, RunEvidence, Scores, Sum, Totals
from pytest_llmxai.gates.tally import by_cell
from pytest_llmxai.metrics import baselines
from pytest_llmxai.metrics.catalogue import split, value_range
from pytest_llmxai.report.records import ReportTable
from pytest_llmxai.report.report_tables import TableRow, from_rows
from pytest_llmxai.report.spread import mean
from pytest_llmxai.scoring.rules import reader_of

HEADLINE_K = 4

_AT_ONCE = 1000
_MOST_SENTENCES = 5000  # an audit forgets the rarest unread sentences beyond these
_AUDIT_DECIMALS = 4


_MOST_PHRASES = 50  # of each prompt


def totals_of(cell: Cell, cases: Sequence[Case]) -> Totals:
    """An audit's totals of these cases. Its histograms are rounded, so that they stay small."""
    totals = counts_of(cell, cases)
    totals.scores = dict(scores_of(cell, cases))
    for scores in totals.scores.values():
        for histogram in (scores.everything, scores.valid):
            rounded: Counter[float] = Counter()
            for score, times in histogram.counts.items():
                rounded[round(score, _AUDIT_DECIMALS) + 0.0] += times
            histogram.counts = dict(rounded)
    return totals


def add_totals(running: Totals, part: Totals) -> None:
    """As `added`, but it keeps only the commonest unread sentences."""
    added(running, part)
    if len(running.unread) > 2 * _MOST_SENTENCES:
        commonest = sorted(running.unread.items(), key=lambda pair: (-pair[1], pair[0]))
        running.unread = dict(commonest[:_MOST_SENTENCES])


def depths(cell: Cell) -> list[int]:
    """Each K at which the cell is scored or counted."""
    return sorted({min(HEADLINE_K, cell.top), *(split(name)[1] for name in cell.metrics)} - {0})


def _misses_principal(case: Case) -> bool:
    return bool(case.reference) and case.reference[0] not in (case.ranking or ())


def counts_of(cell: Cell, cases: Sequence[Case]) -> Totals:
    """All of the totals but `scores`."""
    answered = [case for case in cases if case.answered]
    valid = [case for case in answered if case.status == "valid"]
    firsts = [repeats[0] for repeats in instances_of(cell, answered)]
    declined = [case for case in firsts if case.declined]
    readings = [case.reading for case in answered if case.reading]
    adverse = valid if cell.task.is_adverse else []
    k = min(HEADLINE_K, cell.top)
    tops = [((case.ranking or [])[:k], case.reference[:k]) for case in _in_means(cell, valid)]
    rightly = [set(stated).intersection(reference) for stated, reference in tops]
    depth = cell.top if cell.task.is_adverse else k
    other_reasons: Counter[str] = Counter()
    for case in declined:
        for method, reference in case.alternatives.items():
            other_reasons[method] += set(reference[:depth]) != set(case.reference[:depth])
    return Totals(
        *cell.cell_key,
        cases=len(cases),
        valid=len(valid),
        invalid=len(answered) - len(valid),
        errors=sum(case.status == "error" for case in cases),
        left_out=sum(case.skip == "no_adverse_factor" for case in cases),
        fenced=sum(case.fenced for case in answered),
        judge_faults=sum(bool(it.violations or it.error) for it in readings),
        violations=_counted(each for case in answered for each in case.violations),
        findings=_counted(kind for case in answered for kind in {f.kind for f in case.findings}),
        with_findings=sum(bool(case.findings) for case in answered),
        review=sum(case.verdict == "review" for case in answered),
        with_unverified=sum(case.has_unverified for case in answered),
        with_unread=sum(bool(case.unread_places) for case in answered),
        unread=_unread_sentences(answered),
        unread_fields=_counted(
            path for case in answered for path in set(known_paths(cell, case.unread_fields))
        ),
        favourable=sum(any(f.kind == "favourable_factor" for f in c.findings) for c in adverse),
        principal_missed=sum(map(_misses_principal, adverse)),
        instances=len(firsts),
        strata=_counted(case.stratum for case in firsts),
        shared=dict(Counter(map(len, rightly))),
        stated=_counted(name for stated, _ in tops for name in set(stated)),
        in_reference=_counted(name for _, reference in tops for name in reference),
        stated_rightly=_counted(name for names in rightly for name in names),
        ties={at: sum(baselines.tie_across(case, at) for case in firsts) for at in depths(cell)},
        too_close=sum(case.too_close for case in firsts),
        removed=sum(bool(case.removed) for case in firsts),
        declined=len(declined),
        other_reasons=dict(other_reasons),
    )


def known_paths(cell: Cell, paths: Iterable[str]) -> Iterator[str]:
    """A key that is not in the team's schema is the LLM's own text, and becomes a star."""
    for path in paths:
        schema = repr(cell.schema)
        yield path if all(repr(key) in schema for key in path.split(".") if key != "*") else "*"


def _unread_sentences(cases: Iterable[Case]) -> dict[str, int]:
    return _counted(text for case in cases if case.reading for text in case.reading.unread)


def scores_of(cell: Cell, cases: Sequence[Case]) -> Iterator[tuple[str, Scores]]:
    """One metric at a time, since all of a large cell's histograms would fill memory."""
    instances = instances_of(cell, [case for case in cases if case.answered])
    chance, constant = _baselines(cell, [repeats[0] for repeats in instances])
    by_stratum: dict[str, list[Repeats]] = {}
    for repeats in instances:
        by_stratum.setdefault(repeats[0].stratum, []).append(repeats)
    strata = {stratum: _Columns(members) for stratum, members in sorted(by_stratum.items())}
    for name in cell.metrics:
        worst, best = value_range(cell, name)
        columns = {stratum: each.column(name, worst) for stratum, each in strata.items()}
        everything, valid, by_reply = (
            [score for column in columns.values() for score in column[part]] for part in range(3)
        )
        yield (
            name,
            Scores(
                everything=_histogram(everything),
                valid=_histogram(valid),
                defined=len(by_reply),
                imperfect=len([score for score in by_reply if score < best]),
                strata={stratum: _sum(column[0]) for stratum, column in columns.items()},
                chance=chance[name],
                constant=constant[name],
            ),
        )


def instances_of(cell: Cell, answered: Sequence[Case]) -> list[Repeats]:
    """The instances that count in the cell's means. Cases come in the order of positions."""
    cases = _in_means(cell, answered)
    if cell.repeats == 1:
        return [(case,) for case in cases]
    return [tuple(repeats) for _, repeats in groupby(cases, lambda case: case.position)]


class _Columns:
    """The scores of some instances, read one metric at a time."""

    def __init__(self, instances: list[Repeats]) -> None:
        single = [repeats[0] for repeats in instances if len(repeats) == 1]
        self._valid = [case.metrics for case in single if case.status == "valid"]
        self._invalid = len(single) - len(self._valid)
        self._repeated = [repeats for repeats in instances if len(repeats) > 1]

    def column(self, name: str, worst: float) -> tuple[list[float], list[float], list[float]]:
        """With no null: by instance, by instance without invalid replies, and by valid reply."""
        by_reply = [score for each in self._valid if (score := each.get(name)) is not None]
        everything, valid = by_reply + [worst] * self._invalid, by_reply.copy()
        for repeats in self._repeated:
            given = [case.metrics.get(name) for case in repeats if case.status == "valid"]
            scores = [score for score in given if score is not None]
            by_reply += scores
            for column, invalid in ((valid, 0), (everything, len(repeats) - len(given))):
                if (score := mean(scores + [worst] * invalid)) is not None:
                    column.append(score)
        return everything, valid, by_reply


def _in_means(cell: Cell, cases: Sequence[Case]) -> Sequence[Case]:
    end = cell.size - cell.extra
    return [case for case in cases if case.position < end] if cell.extra else cases


def _baselines(cell: Cell, firsts: Sequence[Case]) -> tuple[dict[str, Sum], dict[str, Sum]]:
    chance, constant = ({name: Sum() for name in cell.metrics} for _ in range(2))
    ranked = tuple(name for name in cell.metrics if baselines.supports("constant", name))
    for start in range(0, len(firsts), _AT_ONCE):
        block = firsts[start : start + _AT_ONCE]
        fixed = [baselines.constant_scores(cell, case, ranked) for case in block]
        for name in cell.metrics:
            added(chance[name], _sum(baselines.chance_scores(cell, block, name)))
            added(constant[name], _sum([scores.get(name) for scores in fixed]))
    return chance, constant


def _sum(scores: Iterable[float | None]) -> Sum:
    defined = [score for score in scores if score is not None]
    return Sum(math.fsum(defined), len(defined))


def _histogram(scores: list[float]) -> Histogram:
    return Histogram(math.fsum(scores), len(scores), dict(Counter(scores)))


def _counted(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(names))


def unread_table(evidence: RunEvidence) -> ReportTable:
    """The commonest forms of unread sentence. They are applicants' text, so no summary has them."""
    audited = {totals.cell_key: totals.unread for totals in evidence.totals}
    cases = by_cell(case for case in evidence.cases if case.reading and case.reading.unread)
    prompts: dict[tuple[str, str, str], tuple[Cell, Counter[str]]] = {}
    for cell in evidence.cells:
        key = cell.cell_key
        if found := audited[key] if key in audited else _unread_sentences(cases.get(key, ())):
            _, times = prompts.setdefault((cell.study, cell.model, cell.prompt), (cell, Counter()))
            times.update(dict(sorted(found.items())))
    rows: list[TableRow] = []
    for cell, times in prompts.values():
        from pytest_llmxai.reading.unread_forms import commonest

        for each in commonest(reader_of(cell), times, _MOST_PHRASES):
            place = pick(cell, "study model prompt")
            rows.append(place | {"phrase": each.form} | pick(each, "count example remedy"))
    note = "Sentences that no reader read, by their form, and what would cover each."
    return from_rows("unread", "Commonest unread phrases", note, rows)
