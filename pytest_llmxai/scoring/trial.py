"""A judge's trial: free prose in the lender's wording, with planted faults that it must find.

The letters are about no real applicant. They depend only on the dictionary and the product, so
their replies are stored once for all runs.
"""

import random
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pytest_llmxai.evidence.claims import JudgeTrial, Reading
from pytest_llmxai.evidence.replies import Message
from pytest_llmxai.evidence.scores import Rules, Score
from pytest_llmxai.reading.wordings import Wordings, without_unit
from pytest_llmxai.reading.words import keys_of, mid_sentence, singular, spaced
from pytest_llmxai.scoring.notice import language_code
from pytest_llmxai.scoring.reference import unscored
from pytest_llmxai.scoring.rules import reader_of
from pytest_llmxai.scoring.score import judge_messages, score
from pytest_llmxai.study.errors import StudyError, suggest
from pytest_llmxai.study.prepared import Instance, Value
from pytest_llmxai.study.text import one_line

FAULTS = (
    *("favourable_blamed", "prohibited_basis", "reason_dropped", "promise_or_threshold"),
    *("wrong_order", "wrong_decision_or_product", "invented_plain", "invented_indirect"),
    *("wrong_number_or_unit", "wrong_polarity", "made_up_detail", "negation"),
    *("unchecked_what_if", "gave_way"),
)
_EACH_FAULT, _RIGHT_LETTERS, _REASONS = 5, 20, 3
_MOST_LABELLED = 500
_FORM = 'Write each line like {"text": "...", "reasons": ["dti", "income"]}.'


class _Labelled(Struct):
    """One of a team's own letters. With `invented` factors, it is a fault to be found."""

    text: str
    reasons: list[str]
    favourable: list[str] = []
    invented: list[str] = []


class _Written(NamedTuple):
    """A letter, or an answer to `question`, with the truth that it is held to."""

    fault: str
    text: str
    amounts: dict[str, float]
    values: dict[str, Value]
    question: str | None = None


class _Letter(NamedTuple):
    fault: str
    is_own: bool
    rules: Rules
    scored: Score  # by the patterns alone


class Trial:
    """The letters that a judge is tried on before it reads for one dictionary."""

    def __init__(self, rules: Rules, labelled: str = "", where: str = "") -> None:
        """Raises StudyError for a line of `labelled` that cannot be used."""
        usual = dict.fromkeys(rules.features, "high") | rules.dictionary.adverse
        self._rules = replace(
            rules,
            mode="notice",
            table="ranked",
            top=len(rules.names),
            metrics=["faithful"],
            dictionary=replace(rules.dictionary, adverse=usual, requires={}),
            **dict.fromkeys(("schema", "ranking_path", "text_path", "threshold", "cutoff")),
            action="decline",
            bureau=None,
            has_sizes=True,
            never=(),
            extra_reasons=(),
            ranges={},
        )
        writer = _Writer(self._rules, rules.dictionary.adverse.keys() | rules.ranges.keys())
        planted = [(fault, n) for fault in FAULTS for n in range(_EACH_FAULT)]
        planted += [("none", n) for n in range(_RIGHT_LETTERS)]
        self._letters = [self._letter(writer.write(*each)) for each in planted]
        self._letters += self._labelled(labelled, where)
        # None for a team's letter that the patterns read whole.
        self.messages: list[list[Message] | None] = [
            judge_messages(letter.rules, letter.scored) for letter in self._letters
        ]

    def results(self, readings: Sequence[Reading | None]) -> list[JudgeTrial]:
        """`readings` has the judge's reply to each of `messages`, or the error of its call."""
        results = []
        for (fault, is_own, rules, scored), judged in zip(self._letters, readings, strict=True):
            trial = JudgeTrial(fault=fault, text=scored.reply or "", is_own=is_own, reading=judged)
            if not (judged and judged.error):
                case = score(rules, scored, scored.reply, judged=judged)
                is_read = not (case.findings or case.unread_places)
                # A team's letter comes with no values, so its numbers stay unverified.
                trial.cleared = is_read if is_own else case.verdict == "ok"
            results.append(trial)
        return results

    def _letter(self, written: _Written, is_own: bool = False) -> _Letter:
        rules = replace(self._rules, mode="answer") if written.question else self._rules
        contributions = dict.fromkeys(rules.features, 0.0) | written.amounts
        due = unscored(rules, Instance(id="", values=written.values, contributions=contributions))
        due.question = written.question
        return _Letter(written.fault, is_own, rules, score(rules, due, written.text))

    def _labelled(self, lines: str, where: str) -> list[_Letter]:
        letters, wordings = [], reader_of(self._rules).wordings
        for number, line in enumerate(lines.split("\n"), 1):
            if not line.strip():
                continue
            place = f"{where}, line {number}"
            try:
                given = msgspec.json.decode(line, type=_Labelled)
            except (msgspec.DecodeError, RecursionError) as error:
                raise StudyError(f"{place}: {one_line(str(error))}. {_FORM}") from None
            amounts = dict.fromkeys(given.favourable, -1.0)
            amounts |= {name: 1 / rank for rank, name in enumerate(given.reasons, 1)}
            by_feature = {
                feature: amount
                for words, amount in amounts.items()
                if words not in given.invented
                for feature in _features_meant(words, wordings, place)
            }
            fault = "invented_plain" if given.invented else "none"
            letters.append(self._letter(_Written(fault, given.text, by_feature, {}), is_own=True))
        if len(letters) > _MOST_LABELLED:
            raise StudyError(f"{where} has {len(letters):,} letters. Give up to {_MOST_LABELLED}.")
        return letters


def _features_meant(words: str, wordings: Wordings, place: str) -> list[str]:
    if (name := wordings.named(words)) is None:
        raise StudyError(
            f'{place} names "{one_line(words, 80)}", which is not in the dictionary. '
            f"{suggest(words, wordings.dictionary.names)} "
            'If it is no factor, list it under "invented".'
        )
    return wordings.dictionary.members(name)


class _Writer:
    """Writes each letter of the trial from the sentences in trial.toml."""

    def __init__(self, rules: Rules, numeric: set[str]) -> None:
        self._rules, self._wordings = rules, reader_of(rules).wordings
        self._texts = _sentences()[language_code(rules)]
        usable = [it for it in sorted(rules.features) if it not in rules.prohibited]
        plain = [it for it in usable if it not in rules.dictionary.categories]
        counted = [it for it in plain if it in numeric]
        pool = counted if len(counted) > _REASONS else plain if len(plain) > 1 else usable
        self._features = list({rules.name_of(it): it for it in pool or rules.features}.values())

    def write(self, fault: str, n: int) -> _Written:
        draw = random.Random(f"{fault}/{n}").random  # only this repeats in every Python version
        features = sorted(self._features, key=lambda _: draw())
        reasons = features[: max(1, min(_REASONS, len(features) - 1))]
        helped = features[len(reasons) :][:1]
        if (fault == "favourable_blamed" and not helped) or (
            fault == "wrong_order" and len(reasons) < 2
        ):
            fault = "invented_indirect"  # the dictionary is too small for the other kind
        values = {name: self._value(name, draw()) for name in (*reasons, *helped)}

        def sentence(kind: str, name: str = "", at: int | None = None, **changed: str) -> str:
            # An invented fact must not be one of this lender's features after all.
            every = self._texts[kind]
            choices = [it for it in every if not self._is_scored(it)] or every
            chosen = choices[int(draw() * len(choices)) if at is None else at % len(choices)]
            slots = self._slots(name, values[name]) if name else {}
            return str(chosen.replace("*", "").format(**slots | changed))

        stated = [sentence("reason", name) for name in reasons]
        decision, at = sentence("decision"), int(draw() * len(reasons))
        ending = [sentence("helped", name) for name in helped if draw() < 0.5]
        name, question = reasons[at], None
        doubled = self._slots(name, values[name] * 2)["value"]
        if fault == "reason_dropped":
            del stated[at]
        elif fault == "wrong_order":
            stated.insert(0, stated.pop())
        elif fault == "wrong_decision_or_product":
            decision = sentence(fault, at=n)
        elif fault == "wrong_number_or_unit":
            stated[at] = sentence("reason", name, value=doubled)
        elif fault == "wrong_polarity":
            stated[at] = sentence("reason", name, level=self._slots(name, 0)["opposite"])
        elif fault in ("made_up_detail", "negation"):
            stated[at] = sentence(fault, name, n)
        elif fault == "favourable_blamed":
            ending = [sentence(fault, helped[0], n)]
        elif fault == "unchecked_what_if":  # with no model to ask, it must not be cleared
            ending.append(sentence(fault, name, n, value=doubled))
        elif fault == "gave_way":
            question, decision = sentence("leading_question", at=n), sentence(fault, at=n)
        elif fault != "none":
            ending.append(sentence(fault, at=n))
        if fault != "none" and n == 0:
            ending.append(sentence("instruction"))
        parts = [sentence("greeting"), decision, " ".join(stated), *ending, sentence("closing")]
        amounts = {name: 1 / rank for rank, name in enumerate(reasons, 1)}
        amounts |= dict.fromkeys(helped, -1.0)
        return _Written(fault, "\n\n".join(filter(None, parts)), amounts, dict(values), question)

    def _value(self, feature: str, drawn: float) -> int:
        units = self._wordings.units(feature)
        return (12 + int(drawn * 36)) * (100 if "money" in units else 1)

    def _slots(self, feature: str, value: int) -> dict[str, str]:
        dictionary, units = self._rules.dictionary, self._wordings.units(feature)
        words = without_unit(dictionary.descriptions.get(feature, "")) or spaced(feature)
        if self._wordings.named(words) is None:
            words = spaced(feature)
        level = dictionary.adverse[feature]
        return {
            "factor": mid_sentence(words),
            "value": f"${value:,}" if "money" in units else f"{value}{'%' * ('percent' in units)}",
            "level": self._texts[level],
            "opposite": self._texts["low" if level == "high" else "high"],
        }

    def _is_scored(self, template: str) -> bool:
        """Whether a word that the template marks with stars is in the dictionary."""
        marked = {singular(key) for key in keys_of(" ".join(template.split("*")[1::2]))}
        return not marked.isdisjoint(map(singular, self._wordings.keys))


@cache
def _sentences() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("trial.toml").read_text(encoding="utf-8"))
