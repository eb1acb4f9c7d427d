"""Advice such as "at 30% you would have been approved", run through the model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import isclose

import msgspec

from pytest_llmxai.evidence.claims import Change, Finding, WhatIf
from pytest_llmxai.evidence.scores import Prediction, Rules, Score
from pytest_llmxai.reading import numbers
from pytest_llmxai.scoring.findings import finding
from pytest_llmxai.scoring.reference import model_declines
from pytest_llmxai.study.prepared import Value, show_value

# The model's answer for these values of all its features. None if it cannot score them.
Predict = Callable[[Mapping[str, Value]], Prediction | None]

_JUST_PAST = 1e-6  # of a bound, as in "under 30%"


def mark_what_ifs(
    rules: Rules, due: Score, what_ifs: Sequence[WhatIf], predict: Predict | None
) -> None:
    """The model's answers are kept in `due`, so that a report can be scored again without it."""
    due.predictions = dict(due.predictions)
    for what_if in what_ifs:
        changed = _changed(rules, due, what_if.changes)
        if changed is None:
            continue
        if _wrong_way(due, what_if.changes, changed):
            what_if.right = False
            continue
        for values in ({}, changed):
            if predict and _key(values) not in due.predictions:
                known = {name: (due.values or {}).get(name) for name in rules.features}
                if answer := predict(known | values):
                    due.predictions[_key(values)] = answer
        now, then = due.predictions.get(_key({})), due.predictions.get(_key(changed))
        if now and then and _is_this_decision(due, now):
            what_if.right = _holds(rules, due, what_if.result, now, then)


def what_if_findings(rules: Rules, due: Score, what_ifs: Sequence[WhatIf]) -> Iterator[Finding]:
    for what_if in (it for it in what_ifs if it.right is False):
        changed = _changed(rules, due, what_if.changes) or {}
        if name := _wrong_way(due, what_if.changes, changed):
            actual, wanted = show_value((due.values or {})[name]), show_value(changed[name])
            message = f'"{name}" is {actual}, so {wanted} is no change in that direction.'
        else:
            now, then = due.predictions[_key({})], due.predictions[_key(changed)]
            stated = " and ".join(f'"{name}" at {show_value(it)}' for name, it in changed.items())
            if then.score is not None:
                figures = f"the score goes from {now.score:g} to {then.score:g}"
            else:
                figures = f"the risk goes from {now.probability:.2%} to {then.probability:.2%}"
            decision = "declines" if _declines(rules, due, then) else "approves"
            message = f"With {stated}, {figures}, and the model {decision}."
        yield finding("false_what_if", message, what_if.changes[0].feature, what_if.quote)


def _holds(rules: Rules, due: Score, result: str, now: Prediction, then: Prediction) -> bool | None:
    if result in ("helps", "no_help"):
        is_lower = _risk(then) < _risk(now) and not isclose(_risk(then), _risk(now), abs_tol=1e-12)
        return is_lower == (result == "helps")
    declines = _declines(rules, due, then)
    if declines is None or (not declines and (due.policy or not _declines(rules, due, now))):
        return None  # what decided lies outside the model, and may still decide so
    return declines == (result == "declined")


def _declines(rules: Rules, due: Score, answer: Prediction) -> bool | None:
    scored = msgspec.structs.replace(due, probability=answer.probability, score=answer.score)
    return model_declines(rules, scored)


def _risk(answer: Prediction) -> float:
    return -(answer.score or 0.0) if answer.probability is None else answer.probability


def _is_this_decision(due: Score, now: Prediction) -> bool:
    """The values as they are shown may not be all that the model was given."""
    pairs = (due.probability, now.probability), (due.score, now.score)
    return all(a is None or b is None or isclose(a, b, rel_tol=1e-4) for a, b in pairs)


def _changed(rules: Rules, due: Score, changes: Sequence[Change]) -> dict[str, Value] | None:
    """The new value of each feature. None if one is unclear, or is given twice."""
    changed = {it.feature: _new_value(rules, due, it) for it in changes}
    return changed if len(changed) == len(changes) and None not in changed.values() else None


def _new_value(rules: Rules, due: Score, change: Change) -> Value:
    values = due.values or {}
    if change.feature not in rules.features or change.feature not in values:
        return None
    actual, categories = values[change.feature], rules.dictionary.categories.get(change.feature, ())
    if categories or isinstance(actual, str):
        return next((it for it in categories if numbers.same_category(change.value, it)), None)
    if (number := numbers.number_in(change.value)) is None or numbers.readings_in(change.value) > 1:
        return None
    number *= change.scale
    is_percent = numbers.PERCENT.search(change.value)
    if is_percent and change.scale == 1:
        ranges = rules.ranges.get(change.feature)
        usual = (*(ranges.helped or ()), *(ranges.hurt or ())) if ranges else ()
        if (number := _in_own_unit(number, max(map(abs, (*usual, actual or 0))))) is None:
            return None
    past = {"<": -1, ">": 1}.get(change.value.partition(" ")[0], 0)
    is_count = type(actual) is int and not is_percent
    # 12.3% must be 0.123 to its last digit, since that may be the edge of a bin.
    return round(number, 12) + past * (1 if is_count else _JUST_PAST * (abs(number) or 1))


def _in_own_unit(percent: float, largest: float) -> float | None:
    """Data holds 13.5 or 0.135. None where the feature's `largest` known value could be either."""
    size, limit = abs(percent), numbers.LARGEST_SHARE
    if not size or largest >= limit or (largest > 1 and size < limit):
        return percent
    is_share = size >= 1 if largest <= 1 else size > 20 * largest
    return percent / 100 if largest and is_share else None


def _wrong_way(due: Score, changes: Sequence[Change], changed: Mapping[str, Value]) -> str | None:
    """A feature that is to be lowered to a higher value, or raised to a lower one."""
    for change in changes:
        actual, wanted = (due.values or {}).get(change.feature), changed.get(change.feature)
        if not (change.way and isinstance(actual, int | float) and isinstance(wanted, int | float)):
            continue
        if (wanted - actual) * (1 if change.way == "high" else -1) <= 0:
            return change.feature
    return None


def _key(changed: Mapping[str, Value]) -> str:
    return msgspec.json.encode(changed, order="sorted").decode()
