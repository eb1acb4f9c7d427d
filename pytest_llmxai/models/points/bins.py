"""The bins of a points table as they are written, and the one that holds each value."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from pytest_llmxai.data.columns import Column, means_missing
from pytest_llmxai.data.tables.names import label_key, quoted, tidy
from pytest_llmxai.data.tables.table import Floats, Mask, Rows
from pytest_llmxai.models.scored import CellError
from pytest_llmxai.study.errors import StudyError

MISSING = {"", "missing", "(missing)", "blank", "(blank)", "empty", "null", "is null"}
MISSING |= {"missing value", "missing values", "no value", "no data", "_missing_", "<missing>"}
_NONE, _SEVERAL = -1, -2
_SAMPLE_ROWS = 20_000
_MOST_COMPARED = 200  # names, and values, in the search for a misspelt category
EdgeOwner = Literal["lower", "upper"]
UNKNOWN = "_unknown_"  # SAS lists it in the bin that takes every other value
# These stand for an empty cell only where no bin above does, since they can be categories.
MAYBE_MISSING = {"na", "n/a", "nan", "<na>"}
_ELSE = re.compile(
    r"(?:else|otherwise|\*|(?:all|any|anything|everything) (?:others?(?: values?)?|else)):?"
)
# Among ranges, these words cannot be the names of categories.
_OTHER_NUMBERS = re.compile(r"others?|rest|default")
_SPECIAL = re.compile(r"(?i)special(?: (?:code|value)s?)?(?:$|\s*[:=]\s*(.+)|\s*\((.+)\))")
_ARRAY = re.compile(r"""\[([^\[\]]*| ?['"].*?['"])\]""")
_QUOTED = re.compile(r"""(?:^|(?<=[\s,(]))(['"])(.*?)\1(?=[\s,)]|$)""")
_BETWEEN_NAMES = re.compile(r"""^in ?(?=[({])|[/&=(){}"“”‘’]| (?:or|and) """)
_SEPARATOR = r"\s*(?:%,%|[,;|]|\bor\b|/(?= ?[a-z]))\s*"
_REWRITES = (
    (r"^(?:\d\d?|[a-z])[.:)] (?=.)|^\{|\}$", ""),  # a number in front keeps bins sorted
    (r"[−–—~]|\bthr(?:ough|u)\b", "-"),
    (r"\bbetween (.+?) and\b", r"\1 -"),
    (r"≤|=<|< =|\b(?:up to|at most|less than or equal to)\b", "<="),
    (r"≥|=>|> =|\b(?:at least|(?:greater|more) than or equal to)\b", ">="),
    (r"%(?!,%)(?<!%,%)|[$€£¥]|\b(?:years?|yrs?|months?|days?|usd|eur|gbp|from)\b\.?|^'", ""),
    (r"(?:\bor|\band|&) (?:more|over|above|higher|older|greater|up)\b|\bplus$", "+"),
    (r"(?:\bor|\band|&) (?:less|fewer|under|below|lower|younger)\b", "!"),
    (r"\b(?:under|below|(?:less|fewer|younger) than)\b", "<"),
    (r"\b(?:over|above|(?:more|greater|older) than)\b", ">"),
    (r"∞|\b(?:infinity|high|max)\b|(?<=[,;]) ?(?=\)$)", "inf"),
    (r"\b(?:low|min)\b|(?<=^\()(?= ?[,;])", "-inf"),
    (r"\b(?:true|yes|y)\b", "1"),
    (r"\b(?:false|no|n)\b(?! value| data|/a)", "0"),
    (r"  +", " "),
    (r"(?<=\d)[ '’](?=\d{3}\b)", ""),
    (r"\s*([<>]=?|\+$)\s*", r"\1"),
)


class Interval(NamedTuple):
    """A range of numbers. A single value is a range from itself to itself."""

    low: float
    high: float
    has_low: bool = True
    has_high: bool = True


class Notation(NamedTuple):
    """A way to read what a bin's text leaves open."""

    mark: str  # the decimal mark
    pairs_are_lists: bool  # [1, 3] is two values, and not a range
    groups_thousands: bool = True  # if not, 100,200 is two values


NOTATIONS = [Notation(mark, lists) for lists in (False, True) for mark in ".,"]
NOTATIONS.append(Notation(".", pairs_are_lists=False, groups_thousands=False))


@dataclass(frozen=True)
class Bin:
    """One row of a points table."""

    text: str
    points: float
    line: int
    count: int | None = None  # the development rows that it held, if the table says

    def is_else(self, is_text: bool) -> bool:
        text = self.text.casefold()
        return bool(_ELSE.fullmatch(text) or (not is_text and _OTHER_NUMBERS.fullmatch(text)))

    @property
    def special(self) -> str | None:
        """The codes of a Special bin, which come before any range. None for another bin."""
        found = _SPECIAL.fullmatch(self.text)
        return found and (found[1] or found[2] or "")

    def labels(self, known: Set[str]) -> set[str]:
        """The categories that it names. `known` ones show if a comma or "or" separates two."""
        text = self.special or self.text
        array = _ARRAY.fullmatch(text)
        inner = array[1] if array else text
        if label_key(text) in known:
            return {label_key(text)}
        if quoted := [it[2] for it in _QUOTED.finditer(inner)]:
            return set(map(label_key, quoted))
        parts = re.split(r"\s*(?:%,%|[,;|])\s*", inner)
        found = set() if inner else {""}
        for key in map(label_key, filter(None, parts)):
            pieces = {label_key(it) for it in _BETWEEN_NAMES.split(key) if it.strip()}
            if key in known:
                found.add(key)
            elif array and len(parts) == 1:
                found |= {key, *map(label_key, key.split())}
            else:
                found |= pieces if pieces and pieces <= {*known, *MISSING} else {key}
        return found

    def spans(self, feature: str, notation: Notation) -> tuple[list[Interval], set[str]] | None:
        """Its ranges, and its words for an empty cell. None if it is not about numbers."""
        if self.is_else(is_text=False) or self.special == "":
            return [], set()
        text = tidy(self.special or self.text)
        if not notation.groups_thousands and re.fullmatch(r"\d+(?:,[1-9]\d\d)+", text):
            text = text.replace(",", ";")
        if array := _ARRAY.fullmatch(text):
            items = re.split(r"[,;]? |;" if notation.mark == "," else r"[,; ]+", array[1].strip())
            if len(items) != 2 or notation.pairs_are_lists or not re.search("[,;]", array[1]):
                text = "; ".join(item.strip("'\"") for item in items)
        text = re.sub(rf"(?<!\w){re.escape(feature.casefold())}(?!\w)", "x", text.casefold())
        for pattern, replacement in _REWRITES:
            text = re.sub(pattern, replacement, text).strip()
        return _spans(text, notation.mark) if text else ([], {""})


def _spans(text: str, mark: str) -> tuple[list[Interval], set[str]] | None:
    spans, words, at = [], set(), 0
    while at < len(text):
        if not (found := next(filter(None, (it.match(text, at) for it in _forms(mark))), None)):
            return None
        parts, at = found.groupdict(""), found.end()
        if "word" in parts:
            words.add(parts["word"])
        elif (span := _span(parts, mark)).low > span.high:
            return None
        else:
            spans.append(span)
    return spans, words


def _span(parts: dict[str, str], mark: str) -> Interval:
    if "value" in parts:
        value, sign = _number(parts["value"], mark), parts["before"] + parts["after"]
        if sign in ("<", "<=", "!"):
            return Interval(-math.inf, value, True, sign != "<")
        return (
            Interval(value, math.inf, sign != ">")
            if sign in (">", ">=", "+")
            else Interval(value, value)
        )
    return Interval(
        _number(parts["low"], mark),
        _number(parts["high"] or "inf", mark),
        parts["opens"] not in ("(", "]", ">", "<"),
        parts["closes"] not in (")", "[", "<"),
    )


def _number(text: str, mark: str) -> float:
    digits = text.replace("," if mark == "." else ".", "").replace(",", ".")
    return float(digits[:-1]) * 1_000 if digits.endswith("k") else float(digits)


@cache
def _forms(mark: str) -> list[re.Pattern[str]]:
    point, group = (r"\.", ",") if mark == "." else (",", r"\.")
    whole = rf"(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?!\d)|\d+)"
    number = rf"[-+]?(?:inf|(?:{whole}(?:{point}\d*)?|{point}\d+)(?:e[-+]?\d+|k)?)"
    low, high = rf"(?P<low>{number})", rf"(?P<high>{number})"
    words = "|".join(map(re.escape, sorted(MISSING - {""} | MAYBE_MISSING | {UNKNOWN})))
    forms = (
        rf"(?P<opens>[\[(\]]) ?{low} ?(?:[,;]|-|to) ?{high} ?(?P<closes>[\])\[])",
        rf"{low}(?P<opens><=?)x(?:(?P<closes><=?){high})?",
        rf"{low}(?P<opens><)(?:-|to) ?(?P<closes><=?)?{high}",
        rf"x?(?P<opens>>=?)?{low} ?(?:-|to|\.\.|(?:and|&|,|but)(?= ?x?<)|(?=<)) ?x?"
        rf"(?P<closes><=?)?{high}",
        rf"(?:x ?)?(?P<before>[<>]=?|==? ?)?(?P<value>{number}) ?(?P<after>[+!])?",
        rf"(?P<word>{words})",
    )
    return [re.compile(rf"{form}(?:{_SEPARATOR}|$)") for form in forms]


class BinnedFeature:
    """Gives a column its points, with the bins read in one notation."""

    def __init__(
        self, label: str, name: str, bins: Sequence[Bin], notation: Notation, column: Column
    ) -> None:
        self._label, self._name, self.bins, self.notation = label, name, bins, notation
        self.edge_goes_to: EdgeOwner | None = None  # the range that takes an edge which two share
        read = [it.spans(name, notation) for it in bins]
        self.unread = [it for it, found in zip(bins, read, strict=True) if found is None]
        self.spans = [found[0] if found else [] for found in read]
        is_text, known = column.kind in ("category", "ordinal"), set(map(label_key, column.levels))
        labels = [it.labels(known) for it in bins]
        self._named: dict[str, list[int]] = {}
        for at, keys in enumerate(labels):
            for key in keys:
                self._named.setdefault(key, []).append(at)
        words = labels if is_text else [found[1] if found else set() for found in read]
        self._else = [
            at for at, it in enumerate(bins) if it.is_else(is_text) or UNKNOWN in labels[at]
        ]
        self._joined = {key: at for key, at in self._named.items() if key not in known}
        self._missing = (
            [at for at, keys in enumerate(words) if keys & MISSING]
            or [at for at, keys in enumerate(words) if keys & MAYBE_MISSING]
            or self._else
        )
        self._points = np.array([it.points for it in bins])

    def points(self, column: Column) -> Floats:
        places = self.places(column)
        if (unplaced := places < 0).any():
            row = int(unplaced.argmax())
            raise CellError(column, row, self._problem(column.take(slice(row, row + 1))))
        return self._points[places]

    def places(self, column: Column) -> Rows:
        """Each row's bin. It is negative where no bin holds the value, or several do."""
        if column.kind in ("number", "flag"):
            return np.where(np.isnan(column.values), _only(self._missing), self._of(column.values))
        codes, places = column.codes(), np.full(len(column.levels) + 1, _only(self._missing))
        for code in np.flatnonzero(np.bincount(codes + 1)[1:]).tolist():
            places[code] = _only(self._holding_text(column.levels[code]))
        return places[codes]

    def doubtful_else(self, column: Column) -> tuple[Bin, int] | None:
        """A bin with a name that no row has, and a row in "else" whose value is like that name."""
        if not self._else or not column.levels:
            return None
        keys, codes = list(map(label_key, column.levels)), column.codes()
        unused = sorted(self._named.keys() - {*keys, *MISSING})
        unused = [it for it in unused if self._named[it] != self._else][:_MOST_COMPARED]
        left = codes[(self.places(column) == self._else[0]) & (codes >= 0)]
        for code, _ in Counter(left.tolist()).most_common(_MOST_COMPARED):
            # A range cannot hold a text such as "36 months", though it was written for it.
            numbers = np.array(re.findall(r"\d+(?:\.\d+)?", keys[code]), dtype=float)
            is_text = not re.fullmatch(r"[-+\d.]+", keys[code])
            for name in unused:
                at = self._named[name][0]
                if _resembles(name, keys[code]) or (
                    is_text and _within(numbers, self.spans[at]).any()
                ):
                    return self.bins[at], int((codes == code).argmax())
        return None

    def joining(self, level: str) -> list[int]:
        """The bins that name a category only among others, as RENT_OTHER does RENT."""
        key = label_key(level)
        if self._else or key in self._named:
            return []
        return [
            at for name, held in self._joined.items() if f"_{key}_" in f"_{name}_" for at in held
        ]

    def _of(self, numbers: Floats) -> Rows:
        places, best = np.full(len(numbers), _only(self._else)), np.zeros(len(numbers))
        for at in range(len(self.bins)):
            priority = self._priority(at, numbers)
            places[(priority == best) & (priority > 0)] = _SEVERAL
            places[priority > best] = at
            best = np.maximum(best, priority)
        return places

    def _priority(self, at: int, numbers: Floats) -> Floats:
        """0 outside the bin. A Special code beats an exact value, which beats a range."""
        priority = np.zeros(len(numbers))
        for span in self.spans[at]:
            rank = 4 if self.bins[at].special is not None else 3 if span.low == span.high else 2
            held = _within(numbers, [span])
            priority[held] = np.maximum(priority[held], rank)
            if self.edge_goes_to and rank == 2:
                given_up = span.high if self.edge_goes_to == "upper" else span.low
                priority[held & (numbers == given_up)] = 1
        return priority

    def _holding_number(self, number: float) -> list[int]:
        priorities = [self._priority(at, np.array([number]))[0] for at in range(len(self.bins))]
        best = max(priorities)
        return [at for at, it in enumerate(priorities) if 0 < it == best] or self._else

    def _holding_text(self, level: str) -> list[int]:
        key = label_key(level)
        if named := self._named.get(key):
            return named
        if means_missing(level):
            return self._missing
        try:
            return self._holding_number(float(key))
        except ValueError:
            return self._else or self.joining(level)

    def _problem(self, cell: Column) -> str:
        """It names the table's rows, and never the applicant's value."""
        (value,) = cell.shown()
        if value is None:
            held = self._missing
        else:
            is_text = isinstance(value, str)
            held = self._holding_text(str(value)) if is_text else self._holding_number(float(value))
        where = f"{quoted([self._name])} in {self._label}"
        if held:
            both = " and ".join(f"row {self.bins[at].line}" for at in held[:2])
            texts = quoted([self.bins[at].text for at in held[:2]])
            return f"two bins of {where} hold the value: {texts} ({both}). Make them distinct."
        if value is None:
            return f'the cell is empty, and no bin of {where} holds that. Add a "Missing" bin.'
        return (
            f"no bin of {where} holds the value. Its bins are "
            f'{quoted([it.text for it in self.bins], 12)}. Close the gap, or add an "else" bin.'
        )


def read_feature(label: str, name: str, bins: Sequence[Bin], column: Column) -> BinnedFeature:
    """Where the bins can be read in several ways, as 20,000 can, the data shows which is meant."""
    is_text = column.kind in ("category", "ordinal")
    ways = [BinnedFeature(label, name, bins, notation, column) for notation in NOTATIONS]
    fewest = min(ways, key=lambda way: len(way.unread))
    if fewest.unread and not is_text:
        raise StudyError(
            f"{label}, row {fewest.unread[0].line}: {quoted([column.header])} holds numbers, but "
            f"the bin {quoted([fewest.unread[0].text])} is not a range of them. Write it like "
            '"[10, 20)", "<= 25", "26-40", "Missing", "else" or "Special: -9, -8". '
            "If a spreadsheet made a date of it, format the column as text."
        )
    ways = [way for way in ways if len(way.unread) == len(fewest.unread)]
    if all(way.spans == fewest.spans for way in ways):
        return fewest
    some = column.take(slice(None, None, 1 + len(column) // _SAMPLE_ROWS))
    placed = [way.places(some) for way in ways]
    # [18, 25] is a range, unless that leaves more rows without exactly one bin.
    fits = [
        (-int((it < 0).sum()), not way.notation.pairs_are_lists, len(np.unique(it)))
        for way, it in zip(ways, placed, strict=True)
    ]
    best = [at for at, fit in enumerate(fits) if fit == max(fits)]
    if max(fits)[0] == 0 and any((placed[at] != placed[best[0]]).any() for at in best):
        raise StudyError(
            f"{label}: the bins of {quoted([name])} can be read with a decimal point or with a "
            "decimal comma. Write their numbers without a mark for thousands."
        )
    return ways[best[0]]


def _resembles(name: str, key: str) -> bool:
    """Whether one is an abbreviation, a part or a misspelling of the other."""
    name, key = (re.sub(r"[\W_]+", " ", it).strip() for it in (name, key))
    if re.findall(r"\d+", name) != re.findall(r"\d+", key) or not key:
        return False
    abridged = {name, key} in ({"yes", "y"}, {"no", "n"})
    return abridged or f" {key} " in f" {name} " or bool(get_close_matches(name, [key], 1, 0.85))


def _only(places: list[int]) -> int:
    return places[0] if len(places) == 1 else _SEVERAL if places else _NONE


def _within(numbers: Floats, spans: Iterable[Interval]) -> Mask:
    held = np.zeros(len(numbers), dtype=bool)
    for low, high, has_low, has_high in spans:
        above = numbers >= low if has_low else numbers > low
        held |= above & (numbers <= high if has_high else numbers < high)
    return held
