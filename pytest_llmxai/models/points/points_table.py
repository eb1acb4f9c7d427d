"""A points table: reading its rows, and scoring a study's data with it."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from typing import get_args

import numpy as np

from pytest_llmxai.data.columns import Column
from pytest_llmxai.data.dataset import Feature, gather
from pytest_llmxai.data.input_files import InputFile
from pytest_llmxai.data.tables.dialect import TOTAL
from pytest_llmxai.data.tables.names import folded, match, quoted, tidy
from pytest_llmxai.data.tables.rows import read_rows
from pytest_llmxai.data.tables.table import Floats
from pytest_llmxai.models.explainers import AdditiveExplainer, Explanation, Inputs, Method
from pytest_llmxai.models.points.bins import Bin, BinnedFeature, EdgeOwner, read_feature
from pytest_llmxai.models.reconcile import check_direction, compare, reconcile
from pytest_llmxai.models.scored import Decisions, ModelJob, Scored, decide_all
from pytest_llmxai.study import limits
from pytest_llmxai.study.errors import StudyError

HEADERS = {
    "feature": (
        *("feature", "variable", "characteristic", "feature_name", "variable_name", "var_name"),
        *("predictor", "predictors", "name"),
    ),
    "bin": ("bin", "attribute", "range", "band", "value", "bin_range"),
    "points": (
        *("points", "score", "scorecard_points", "score_points", "partial_score"),
        *("score_final", "final_score"),
    ),
}
_EDGES = [
    re.compile(rf"(?:(?:bin|range|value)_?)?(?:{words})(?:_?(?:val(?:ue)?|bound|edge|limit|bin))?")
    for words in ("min(?:imum)?|low(?:er)?|from", "max(?:imum)?|high(?:er)?|upper|to")
]
_NO_EDGE = {"", ".", "-", "na", "n/a", "nan", "none", "null"}
MOST_BINS = 100 * limits.FEATURES
_BASE = re.compile(
    r"\W*(?:intercept|const(?:ant)?|offset|(?:base(?:line)?|start(?:ing)?|initial)"
    r"(?:_?(?:points?|score))?)\W*"
)
# What pandas prints around a list of categories.
_PANDAS = re.compile(r"^<\w+> (?=\[)|(?<=\]) (?:Length: \d+|Categories ).*")
_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d{1,2})?")

_METHOD = Method(family="points table", words="the points of each feature's bin", unit="points")
# What credit bureaus write in place of a number.
_USUAL_CODES = (-99999, -9999, -999, -99, -9, -8, -7, 9999, 99999, 999999)


@dataclass(frozen=True)
class PointsTable:
    """A scorecard as it was written, before its bins are read against the data."""

    label: str
    bins: dict[str, list[Bin]]  # by feature, as the table first spells it
    base: float
    slack: float  # how far a total may be off, if points were rounded to their decimals


def read_points(source: InputFile, encoding: str, is_column: Callable[[str], bool]) -> PointsTable:
    def is_base(name: str) -> bool:
        return not is_column(name) and bool(_BASE.fullmatch(folded(name)))

    header, rows = read_rows(
        source, encoding, HEADERS["feature"], lambda name: is_column(name) or is_base(name)
    )
    if len(rows) > MOST_BINS:
        raise StudyError(
            f"{source.label} has {len(rows):,} rows, and a points table may have {MOST_BINS:,}. "
            "Check that `points` names the scorecard, and not the data."
        )
    counts = match("count", header)
    spelling: dict[str, str] = {}
    bins: dict[str, list[Bin]] = {}
    base, feature, decimals, marks = [], "", 0, set[str]()
    for (line, cells), (name, text, written) in zip(
        rows, _entries(source, header, [cells for _, cells in rows], is_column), strict=True
    ):
        if is_base(name) or (
            not name and folded(text) in ("base_points", "base_score", "intercept")
        ):
            base.append((line, written or text))
        elif not _is_total(name, text) or is_column(name):
            # Merged cells, and a heading above its bins, name a feature only once.
            feature = spelling.setdefault(folded(name), name) if name else feature
            if not text and not written:
                continue
            if not feature:
                raise StudyError(f"{source.label}, row {line}: it names no feature. Add the name.")
            held = int(cells[counts]) if counts and cells[counts].isdecimal() else None
            points = _points(source, line, written)
            marks.update(re.findall(r"[.,]", written))
            bins.setdefault(feature, []).append(Bin(_PANDAS.sub("", text), points, line, held))
            decimals = max(decimals, len(re.sub(r"^[^.,]*[.,]?|0+$", "", written)))
    if len(base) > 1:
        raise StudyError(f"{source.label} has {len(base)} rows of base points. Keep one.")
    slack = (len(bins) + 1) * 0.5 * 10.0**-decimals if decimals > 1 else 0
    constant = sum(_points(source, line, _ungrouped(it, marks)) for line, it in base)
    return PointsTable(source.label, bins, constant, slack)


def _is_total(name: str, text: str) -> bool:
    """A bin that only starts with the word, such as "Total loss", is a category."""
    return bool(re.match(TOTAL, name) if name and not text else re.fullmatch(TOTAL, name or text))


def find_column(header: Collection[str], role: str) -> str | None:
    return next(filter(None, (match(name, header) for name in HEADERS[role])), None)


def _entries(
    source: InputFile,
    header: list[str],
    rows: list[dict[str, str]],
    is_column: Callable[[str], bool],
) -> list[tuple[str, str, str]]:
    """Each row's feature, bin and points. A bin may also be two edges, or follow its feature."""
    found = {role: find_column(header, role) for role in HEADERS}
    edges = [next((it for it in header if form.fullmatch(folded(it))), None) for form in _EDGES]
    names, texts, points, lows, highs = (
        [tidy(cells[column]) if column else "" for cells in rows]
        for column in (*found.values(), *edges)
    )
    for role in ("feature", "points"):
        if not found[role]:
            raise _no_column(source, header, role)
    if all(edges):
        ranges = list(map(_range, lows, highs))
        # Beside two edges, a column of bins may only number them.
        numbered = all(
            re.fullmatch(r"(?i)(?:bin|group)?[ _]?\d*", it) for it in compress(texts, ranges)
        )
        texts = [
            edged or text if numbered else text or edged
            for text, edged in zip(texts, ranges, strict=True)
        ]
    elif not found["bin"]:
        parts = [_feature_and_bin(name, is_column) for name in names]
        names, texts = [name for name, _ in parts], [text for _, text in parts]
        if not any(texts) or any(is_column(name) and not text for name, text in parts):
            raise _no_column(source, header, "bin")
    return list(zip(names, texts, points, strict=True))


def _range(low: str, high: str) -> str:
    """An empty edge is an open one. A category fills either column, or both."""
    low, high = ("" if it.casefold() in _NO_EDGE else it for it in (low, high))
    if low == high or (
        not (low and high) and not re.search(r"^\W*(?:\d|inf$)", (low + high).lower())
    ):
        return low or high
    return f"{low or '-inf'} to {high or 'inf'}"


def _feature_and_bin(name: str, is_column: Callable[[str], bool]) -> tuple[str, str]:
    cuts = [it.start() for it in re.finditer(":", name)] or [len(name)]
    cut = next((at for at in cuts if is_column(name[:at])), cuts[0])
    return name[:cut].strip(), name[cut + 1 :].strip()


def _no_column(source: InputFile, header: Sequence[str], role: str) -> StudyError:
    return StudyError(
        f'{source.label} has no "{role}" column: its header is {quoted(header)}. '
        'A points table has the columns "feature", "bin" and "points".'
    )


def _ungrouped(base: str, decimal_marks: set[str]) -> str:
    """1,400 is over a thousand, unless the bins' points have that mark before their decimals."""
    grouped = re.match(r"[-+]?[1-9]([.,])\d{3}(?!\d)", base)
    return base.replace(grouped[1], "") if grouped and grouped[1] not in decimal_marks else base


def _points(source: InputFile, line: int, written: str) -> float:
    bare = re.sub("[−–]", "-", written).replace(" ", "").lstrip("'")
    text = re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", bare)
    if not _NUMBER.fullmatch(text):
        raise StudyError(
            f"{source.label}, row {line}: its points are {quoted([written])}, which is not a "
            "number. Give every bin its points, 0 where it has none."
        )
    return float(text.replace(",", "."))


@dataclass(frozen=True)
class _Scorecard:
    binned: list[BinnedFeature]
    base: float
    places: list[list[int]]  # each feature's inputs

    def decide(self, inputs: Inputs) -> Decisions:
        # A sum of decimals that should equal the cutoff must not fall just below it.
        return Decisions(points=np.round(self.base + np.sum(self._points(inputs), axis=0), 9))

    def give_edges_to(self, side: EdgeOwner | None) -> None:
        for feature in self.binned:
            feature.edge_goes_to = side

    def effects(self, inputs: Inputs) -> Explanation:
        points = self._points(inputs)
        lost = [-np.sum([points[at] for at in places], axis=0) for places in self.places]
        return Explanation(np.column_stack(lost), np.zeros(len(points[0])))

    def _points(self, inputs: Inputs) -> list[Floats]:
        pairs = zip(self.binned, inputs, strict=True)
        return [binned.points(column) for binned, column in pairs if column is not None]


def score(job: ModelJob) -> Scored:
    dataset, source = job.dataset, job.files["points"]
    job.progress(f"reading {source.label}")
    table = read_points(source, dataset.settings.encoding, dataset.has)
    dataset.check_count(len(table.bins))
    inputs, headers = [], {}
    for name, bins in table.bins.items():
        header = dataset.feature_header(name, f"{source.label}, row {bins[0].line},")
        inputs.append(dataset.column(header))
        # The data names the features, so that retyping the table changes no prompt.
        headers[dataset.listed.get(header, header)] = header
    features = gather(dataset, headers, job.spec.groups, job.where, binned=True)
    binned = [
        read_feature(source.label, name, bins, column)
        for (name, bins), column in zip(table.bins.items(), inputs, strict=True)
    ]
    card = _Scorecard(binned, table.base, [it.inputs for it in features])
    decisions, rule = _decide(job, card, inputs, table.slack), job.rule
    reconciled, notes = reconcile(job, decisions, table.slack)

    def check_bins() -> None:
        for feature, column in zip(binned, inputs, strict=True):
            _check_special(table, feature, column)
            _check_units(table, feature, column)
            _check_else(job, table, feature, column)
            _check_joined(table, feature, column)

    _check_cutoff(job, table, job.with_limits(decisions, dataset.table).limits)
    check_direction(job, rule.risk(decisions), "More points must mean less risk: flip their signs")
    return Scored(
        origin="ready",
        decide=card.decide,
        explainer=AdditiveExplainer(_METHOD, card.effects, _best(binned, features)),
        rule=rule,
        features=features,
        inputs=inputs,
        decisions=decisions,
        pool=dataset.usable,
        training=job.examples(dataset.usable),
        reconciled=reconciled,
        check_unreconciled=check_bins,
        notes=notes,
        slack=table.slack,
    )


def _decide(job: ModelJob, card: _Scorecard, inputs: Inputs, slack: float) -> Decisions:
    """Both 0-30 and 30-50 hold 30. Only production's scores can show which of them is meant."""
    try:
        return decide_all(card.decide, inputs, job.dataset.table)
    except StudyError:
        confirmed = {}
        for side in get_args(EdgeOwner):
            card.give_edges_to(side)
            with suppress(StudyError):
                decisions = decide_all(card.decide, inputs, job.dataset.table)
                if (compared := compare(job, decisions, slack)) and compared.agrees:
                    confirmed[side] = decisions
        if len(confirmed) != 1:
            raise
        side, decisions = confirmed.popitem()
        card.give_edges_to(side)
        return decisions


def _best(binned: list[BinnedFeature], features: list[Feature]) -> Floats:
    """A group's members need not all reach their maximum together, so rows must show its best."""
    most = [max(it.points for it in feature.bins) for feature in binned]
    return np.array([-most[it.inputs[0]] if len(it.inputs) == 1 else np.nan for it in features])


def _check_cutoff(job: ModelJob, table: PointsTable, own: Floats | None) -> None:
    low, high = (
        table.base + sum(end(it.points for it in bins) for bins in table.bins.values())
        for end in (min, max)
    )
    cutoffs = np.array([job.spec.cutoff]) if own is None else own
    # `llmxai init` scores with an endless cutoff, before it knows the real one.
    for cutoff in cutoffs[np.isfinite(cutoffs) & ((cutoffs <= low) | (cutoffs > high))]:
        raise StudyError(
            f"{job.where}.cutoff is {cutoff:g} points, but {table.label} gives scores "
            f"from {low:g} to {high:g}. Check the cutoff, or add the scorecard's constant as a "
            'row "Base points".'
        )


def _check_special(table: PointsTable, feature: BinnedFeature, column: Column) -> None:
    """optbinning's table has a Special bin, but does not say which values belong in it."""
    for unlisted in (it for it in feature.bins if it.special == ""):
        coded = False
        if column.kind == "number" and unlisted.count is None:
            odd = np.isin(column.values, _USUAL_CODES)
            rest = column.values[~odd & ~np.isnan(column.values)]
            beyond = (column.values < 0) | (column.values > 3 * rest.max(initial=0))
            coded = bool((odd & beyond).any()) and rest.min(initial=0) >= 0
        if coded or unlisted.count:
            raise StudyError(
                f"{table.label}, row {unlisted.line}: the Special bin of {quoted([column.header])} "
                'seems to be in use, but lists no codes. Write it like "Special: -9, -8", or '
                "remove the row if no value belongs in it."
            )


def _check_else(job: ModelJob, table: PointsTable, feature: BinnedFeature, column: Column) -> None:
    """A category that the table misspells gets the points of "else", without any error."""
    if doubt := feature.doubtful_else(column):
        meant, row = doubt
        raise StudyError(
            f'{job.dataset.table.place(column.header, row)}: the value falls in the "else" bin, '
            f"but looks meant for {quoted([meant.text])} ({table.label}, row {meant.line}). List "
            "that bin's categories as the data spells them, with commas between, or give the "
            "value a bin of its own."
        )


def _check_joined(table: PointsTable, feature: BinnedFeature, column: Column) -> None:
    """small_business may be one category or two."""
    for at in (at for level in column.levels for at in feature.joining(level)):
        raise StudyError(
            f"{table.label}, row {feature.bins[at].line}: {quoted([feature.bins[at].text])} may be "
            "one category or several. Put commas between categories, or name production's "
            "scores in `score` to show which it is."
        )


def _check_units(table: PointsTable, feature: BinnedFeature, column: Column) -> None:
    """Bins in percent and a column of shares put everyone in one bin, without any error."""
    fewest = 2 if any("%" in it.text for it in feature.bins) else 3
    if column.kind != "number" or sum(map(bool, feature.spans)) < fewest:
        return
    distinct = np.unique(column.values[:20_000])
    present = Column(column.header, "number", distinct[~np.isnan(distinct)])
    if len(present) >= 50 and len(places := np.unique(feature.places(present))) == 1:
        raise StudyError(
            f"{table.label}, row {feature.bins[places[0]].line}: every value of "
            f"{quoted([column.header])} falls in this one bin. Write the bins in the unit of the "
            "data, or name production's scores in `score` to show that they are."
        )
