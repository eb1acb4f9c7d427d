"""Whether a value as prose writes it is the applicant's, to the precision written."""

import re
from math import isclose

from pytest_llmxai.reading.words import keys_of, singular

AMOUNT = re.compile(
    r"(?P<minus>[-−])?\+?[$€£]?(?P<late_minus>[-−])?"
    r"(?P<digits>\d{1,3}(?:[\u00a0\u202f]\d{3}(?!\d))++|\d{1,30}+(?:[.,]\d{1,30}+){0,9}+|\.\d{1,30}+)"
    r"(?:\s?(?P<unit>%|(?:k|thousand|mil|million|millones|percent|per cent|por ciento)\b))?",
    re.IGNORECASE,
)
PERCENT = re.compile("%|per ?cent|por ciento", re.IGNORECASE)
_SCALES = {"k": 1e3, "thousand": 1e3, "mil": 1e3, "million": 1e6, "millones": 1e6}
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+(?:\D\d+)?") for mark in ",."}
_PLAIN = re.compile(r"\d+|[1-9]\d{0,2}(?:,\d{3})+")
_COARSEST = 0.2  # the share of a number that rounding may hide: "1 million" is not 550,000
_ROUGHEST = 0.05  # the share that "about" may hide
LARGEST_SHARE = 5  # a value from here up is in percent already


def number_holds(
    stated: str, actual: float, scale: float = 1.0, *, is_share: bool = False
) -> bool | None:
    """Whether "24,600", "about 48%" or "> 3" is true of a number. None without a number in it.

    `scale` turns the stated unit into the actual one, as 12 does years into months. With
    `is_share`, the actual number is known to run from 0 to 1.
    """
    found = AMOUNT.search(stated)
    if found is None:
        return None
    unit, bound = (found["unit"] or "").lower(), stated[: found.start()].strip()
    sign = -1 if found["minus"] or found["late_minus"] else 1
    is_percent = PERCENT.match(unit)
    for number, decimals in readings_of(found["digits"]):
        number *= sign
        size = _SCALES.get(unit, 1.0) * scale
        if is_percent and scale in (1, -1):
            size *= 0.01 if is_share or _is_share(actual, number, bound) else 1.0
        gap = actual / size - number
        slack = 0.5 * 10.0**-decimals
        if number and not is_percent:
            slack = min(slack, _COARSEST * abs(number))
        if bound == "about":
            slack = max(slack, 0.5 * 10.0**-decimals, _ROUGHEST * abs(number))
        # People count whole years, so "3 years" is true of 44 months.
        is_counted = scale > 1 and not decimals and unit == "" and 0 <= gap < 1 and number < 100
        is_near = is_counted or abs(gap) <= slack * (1 + 1e-9)
        if {">": gap > 0, ">=": gap >= 0, "<": gap < 0, "<=": gap <= 0}.get(bound, is_near):
            return True
    return False


def readings_of(digits: str) -> list[tuple[float, int]]:
    """The number and its decimal places. "1.500" is read both ways, as Spanish groups with dots."""
    if _PLAIN.fullmatch(digits):
        return [(float(digits.replace(",", "")), 0)]
    digits = re.sub(r"\s", "", digits)
    groupings = [mark for mark, grouped in _GROUPED.items() if grouped.fullmatch(digits)]
    plain = [digits.replace(mark, "").replace(",", ".") for mark in groupings]
    if "," not in groupings:
        plain.append(digits.replace(",", "."))
    return [(float(it), len(it.partition(".")[2])) for it in plain if it.count(".") < 2]


def readings_in(text: str) -> int:
    """In how many ways the first number of a text can be read."""
    found = AMOUNT.search(text)
    return len(readings_of(found["digits"])) if found else 0


def number_in(text: str) -> float | None:
    """The first number of a text, with its sign and its thousands or millions."""
    found = AMOUNT.search(text)
    readings = readings_of(found["digits"]) if found else []
    if not (found and readings):
        return None
    sign = -1 if found["minus"] or found["late_minus"] else 1
    return sign * readings[0][0] * _SCALES.get((found["unit"] or "").lower(), 1.0)


def same_category(stated: str, actual: str) -> bool:
    """Up to case, punctuation and plural."""
    return [*map(singular, keys_of(stated))] == [*map(singular, keys_of(actual))]


def _is_share(actual: float, percent: float, bound: str) -> bool:
    """Data holds 13.5 or 0.135. Rounding 0.55 as a percentage would let "1%" state it."""
    if bound not in ("", "about"):
        return abs(actual) < LARGEST_SHARE and abs(percent) >= LARGEST_SHARE
    may_be_share = abs(actual) < 1 or abs(percent) == 1 or abs(percent) > 20 * abs(actual)
    return may_be_share and not isclose(actual, percent)
