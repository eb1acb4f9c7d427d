"""What production logged of one decision, as an instance."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from math import isfinite
from typing import Any

from pytest_llmxai.data.dictionary import DictionaryFile, logged_names
from pytest_llmxai.data.input_files import sources
from pytest_llmxai.data.tables.json_records import BadLine
from pytest_llmxai.data.tables.names import folded, is_base_value, label_key, listed_reasons, quoted
from pytest_llmxai.data.tables.rows import cleaned
from pytest_llmxai.logs.documents import Pairs, cell_value, in_spelling_of
from pytest_llmxai.models.model_keys import logged_path
from pytest_llmxai.modes import action_of
from pytest_llmxai.study.conditions import names_in
from pytest_llmxai.study.paths import cell_items, follow, members
from pytest_llmxai.study.prepared import Instance, Value
from pytest_llmxai.study.spec import ACTIONS, Study

_NUMBER = re.compile(r"-?\$?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?(?:[eE]-\d+)?")


_spelled, _folded = lru_cache(4_096)(in_spelling_of), lru_cache(4_096)(folded)


def all_at(record: Pairs, path: str) -> list[Any] | None:
    """What a path leads to. A list stands for its items."""
    found = follow(record, _spelled(tuple(dict(record)), path), cell_value)
    return found and [it for each in found for it in (each if type(each) is list else [each])]


def named_at(record: Pairs, path: str) -> list[tuple[str, Any]]:
    """An object's members, each `shap_*` without that start, or a list of names with amounts."""
    holder, _, last = path.rpartition(".")
    if last.endswith("*"):
        start, found = _folded(last[:-1]), all_at(record, holder) if holder else [record]
        pairs = chain.from_iterable(members(cell_value(it)).items() for it in found or ())
        return [(key[len(start) :], it) for key, it in pairs if _folded(key).startswith(start)]
    objects = [members(cell_value(it)) for it in all_at(record, f"{path}.*") or ()]
    if objects and all(len(it) == 2 for it in objects):
        named = (sorted(it.values(), key=lambda part: type(part) is not str) for it in objects)
        return [(str(name), amount) for name, amount in named]
    return [pair for it in all_at(record, path) or () for pair in members(cell_value(it)).items()]


def codes_in(cells: Iterable[Any] | None) -> list[str]:
    return [name for cell in cells or () for name in listed_reasons(cleaned(cell))]


class NoReasons(BadLine):
    """A record gives no reason and no contribution, as that of an approval may not."""


class DecisionReader:
    """Reads the records of one logged model. It raises BadLine for one that cannot be used."""

    def __init__(self, study: Study, name: str) -> None:
        self._study, self._spec = study, (spec := study.models[name])
        self.path = logged_path(spec) or ""
        file = DictionaryFile(sources(study, name)["dictionary"], study.data.encoding)
        self.dictionary = words = file.about(file.names, partial=True)
        dropped = set(map(folded, study.data.drop))
        self.features = {folded(it): it for it in words.features if folded(it) not in dropped}
        self.required = {it for test in words.requires.values() for it in names_in(test)}
        self.figures = spec.limit_columns  # the column of each number, by its field of an instance
        if isinstance(spec.score, str):
            self.figures["probability" if spec.cutoff is None else "score"] = spec.score
        self._beside, self._policies = {*study.notice_columns, *self.required}, study.policy_columns
        self._reason = lru_cache(4_096)(self._in_the_dictionary)

    def instance(
        self, record: Pairs, values: Pairs, found: dict[str, Any], **known: Any
    ) -> Instance:
        """`found` has what each of the study's columns leads to, and `known` more fields."""
        policy = {name: codes_in(found[name]) for name in self._policies}
        amounts, has_sizes = self._amounts(record, any(policy.values()))
        cells = {name: self._filled(it) for name, it in found.items() if it is not None}
        beside = {name: it for name, it in cells.items() if name in self._beside}
        figures: dict[str, Any] = {
            key: next(iter(cells.get(it, ())), None) for key, it in self.figures.items()
        }
        if not all(isinstance(it, int | float) for it in figures.values()):
            raise BadLine(f"it needs a number at {quoted(self.figures.values())}.")
        given = (*((name, it[0]) for name, it in found.items() if it), *values)
        by_feature = ((self.features.get(_folded(name)), it) for name, it in given)
        return Instance(
            declined=self._is_declined(beside, figures if has_sizes else {})
            or any(policy.values()),
            values={name: self._value(it) for name, it in by_feature if name},
            contributions={name: it for name, it in amounts.items() if it},
            policy=policy,
            beside=beside,
            **figures,
            **known,
        )

    def _amounts(self, record: Pairs, has_policy: bool) -> tuple[dict[str, float], bool]:
        """Each feature's contribution or a stand-in for it, and whether any has a real size."""
        reasons = codes_in(all_at(record, self.path)) if self._spec.reasons_path else []
        sized = [] if self._spec.reasons_path else named_at(record, self.path)
        sized = [(name, self._value(it)) for name, it in sized if not is_base_value(name)]
        if not (reasons or any(it is not None for _, it in sized) or has_policy):
            raise NoReasons(f'it has no reasons at "{self.path}". Log them with every letter.')
        amounts = self.dictionary.amounts_in_order(list(map(self._reason, reasons)))
        for name, amount in sized:
            if not isinstance(amount, int | float | None) or not isfinite(amount or 0):
                raise BadLine(f'"{self.path}" holds a contribution that is no number.')
            for feature in (shared := self.dictionary.members(self._reason(name))):
                amounts[feature] += (amount or 0) / len(shared)
        return amounts, bool(sized)

    def _is_declined(self, beside: dict[str, list[Value]], own: dict[str, Any]) -> bool:
        """By its action or its own figures. A record with neither is a decline."""
        named = (it.action for it in self._study.prompts.values())
        actions = [it if it in ACTIONS else cleaned(beside.get(it)) for it in named]
        if None in map(action_of, actions):
            raise BadLine(f"its action is none of {quoted([*ACTIONS, 'approved'])}.")
        if any(action_of(it) != "decline" for it in actions):
            return True
        if "score" in own:
            return bool(own["score"] < own.get("cutoff", self._spec.cutoff))
        if "probability" in own and self._spec.threshold:
            return bool(own["probability"] >= own.get("threshold", self._spec.threshold))
        return not any(re.match("(?i)approve|accept", it) for it in actions)

    def _in_the_dictionary(self, reason: str) -> str:
        words = self.dictionary
        # A spreadsheet takes the leading zero from a code.
        same = [it for it in {*words.reasons.values()} if label_key(it) == label_key(reason)]
        try:
            return logged_names(same if len(same) == 1 else [reason], words)[0]
        except LookupError as error:
            what = "has a reason that the dictionary lacks." if self._study.run.redact else error
            raise BadLine(f'"{self.path}" {what}') from None

    def _filled(self, cells: list[Any]) -> list[Value]:
        return [it for it in map(self._value, chain(*map(cell_items, cells))) if it is not None]

    def _value(self, cell: Any) -> Value:
        if isinstance(cell, int | float) and cell == cell:
            return None if str(cell) in self._study.data.missing else cell
        if not (text := cleaned(cell)) or text in self._study.data.missing:
            return None
        if self._study.data.decimal == "," and not re.search("[a-z]", text, re.IGNORECASE):
            text = text.replace(".", "").replace(",", ".")
        number: Value = _NUMBER.fullmatch(text) and json.loads(re.sub("[$,]", "", text))
        return text if number is None else number
