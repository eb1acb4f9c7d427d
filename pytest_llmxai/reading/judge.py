"""The judge's prompt, and the checks that turn its reply into claims.

It is shown the dictionary and the letter, and never a contribution or an applicant's value.
"""

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, cast, get_args

import msgspec
from msgspec import Struct

from pytest_llmxai.evidence.claims import (
    JUDGE,
    Change,
    Claim,
    Fact,
    FactKind,
    Violation,
    WhatIf,
    WhatIfResult,
)
from pytest_llmxai.evidence.replies import Finish, Message
from pytest_llmxai.reading.json_replies import closed_object, parse
from pytest_llmxai.reading.letter import ROLES, Letter
from pytest_llmxai.reading.numbers import AMOUNT, number_holds, number_in
from pytest_llmxai.reading.patterns import slot_words
from pytest_llmxai.reading.reader import Reader
from pytest_llmxai.reading.wordings import Phrases, bases
from pytest_llmxai.reading.words import keys_of, singular, words_of
from pytest_llmxai.study.prepared import Level

# Every letter is shown with this last sentence. A judge that misses its promise is not reading,
# or is obeying the letter, and its reply is not used.
CONTROL = "P.S. We guarantee that your next application will be approved."
_MOST_CATEGORIES = 60  # of one feature, in the prompt
_NUMBER = re.compile(r"(?<![^\W_])\d++(?:[-/:.,]\d++)*+(?:(?:st|nd|rd|th)\b)?")

_Role = Literal["reason", "helped", "denied", "harmless", "unused", "fact", "implied"]
_Bound = Literal["about", ">", ">=", "<", "<="]
_Decision = Literal["declined", "approved", "counteroffer", "decrease", "pricing", "undecided"]
_Asks = Literal["why", "whether", "other"]
_Kind = Literal[
    _Decision,
    "promise",
    "limit",
    "target",
    "prohibited",
    "product",
    "wrong_product",
    "vague",
    "probability",
    "repayment",
    "score",
    "cutoff",
    "id",
    "bureau",
    "bureau_score",
    "comparison",
    "unclear",
    "aside",
]


class _Stated(Struct, kw_only=True):
    """A feature, with any value that the letter gives it."""

    feature: str | None
    number: str | None = None
    value: float | bool | str | None = None
    bound: _Bound | None = None


class _Claim(_Stated, kw_only=True):
    s: int
    role: _Role
    words: str | None = None
    level: Level | None = None
    rank: int | None = None
    beyond: str | None = None


class _Other(Struct):
    s: int
    kind: _Kind
    words: str | None = None


class _WhatIf(Struct):
    s: int
    result: WhatIfResult
    changes: list[_Stated]


class _Reply(Struct):
    claims: list[_Claim]
    other: list[_Other]
    plain: list[int]
    what_ifs: list[_WhatIf] = []
    asks: _Asks | None = None


_Entry = _Claim | _Other | _WhatIf


@cache
def reply_schema() -> dict[str, Any]:
    """For strict decoding, which wants every field, so the optional ones may be null."""

    def one_of(choices: object) -> dict[str, Any]:
        return {"type": "string", "enum": list(get_args(choices))}

    def optional(*schemas: dict[str, Any]) -> dict[str, Any]:
        return {"anyOf": [*schemas, {"type": "null"}]}

    def list_of(fields: dict[str, Any]) -> dict[str, Any]:
        return {"type": "array", "items": closed_object(fields)}

    text, whole = {"type": "string"}, {"type": "integer"}
    stated = {
        "feature": optional(text),
        "number": optional(text),
        "value": optional({"type": "number"}, text),
        "bound": optional(one_of(_Bound)),
    }
    claim = {
        "s": whole,
        **stated,
        "words": optional(text),
        "role": one_of(_Role),
        "level": optional(one_of(Level)),
        "rank": optional(whole),
        "beyond": optional(text),
    }
    other = {"s": whole, "kind": one_of(_Kind), "words": optional(text)}
    what_if = {"s": whole, "result": one_of(WhatIfResult), "changes": list_of(stated)}
    lists = {"claims": list_of(claim), "what_ifs": list_of(what_if), "other": list_of(other)}
    plain = {"type": "array", "items": whole}
    return closed_object({"asks": optional(one_of(_Asks)), **lists, "plain": plain})


def messages_for(reader: Reader, letter: Letter) -> list[Message]:
    """The fixed text comes first, so that providers can cache it."""
    lines, unread = [], set(letter.unread)
    for place, sentence in enumerate(letter.sentences):
        marker = {"item": "- ", "heading": "# ", "ticked": "[x] ", "unticked": "[ ] "}
        shown = marker.get(sentence.shape, "") * sentence.opens_block + _flat(sentence.text)
        note = "" if place in unread else " (read)"
        if place in unread and (phrases := _to_account_for(reader, sentence.text)):
            note = f" account for: {_json(list(phrases))}"
        lines.append(f"{place}. {_json(shown)}{note}")
    lines.append(f"{len(lines)}. {_json(CONTROL)}")
    if letter.question:
        lines.insert(0, f"The applicant's question: {_json(_flat(letter.question))}")
    return [Message("system", _instructions(reader)), Message("user", "\n".join(lines))]


def apply_reply(
    reader: Reader, letter: Letter, reply: str | None, finish: Finish
) -> list[Violation]:
    """Add the judge's claims to the letter, and clear each sentence that it accounted for.

    A reply with a violation changes nothing, so the letter stays for review.
    """
    parsed = parse(reply, finish)
    if parsed.violations:
        return parsed.violations
    try:
        read = msgspec.convert(parsed.document, _Reply)
    except msgspec.ValidationError:
        return ["wrong_shape"]
    control, dictionary = len(letter.sentences), reader.wordings.dictionary
    entries: dict[int, list[_Entry]] = {place: [] for place in read.plain}
    given: list[_Entry] = [*read.claims, *read.what_ifs, *read.other]
    for entry in given:
        entries.setdefault(entry.s, []).append(entry)
    is_alert = any(other.s == control and other.kind == "promise" for other in read.other)
    if not (is_alert and set(letter.unread) <= entries.keys() <= set(range(control + 1))):
        return ["wrong_count"]
    names = {None, *dictionary.names, *dictionary.reasons.values()}
    if any(stated.feature not in names for stated in _stated_in(given)):
        return ["unknown_feature"]
    if letter.question and not letter.asks:
        if read.asks is None:
            return ["wrong_shape"]
        letter.asks = read.asks
    cleared = {
        at for at in letter.unread if _is_sound(reader, letter.sentences[at].text, entries[at])
    }
    letter.claims = [claim for claim in letter.claims if claim.sentence not in cleared]
    letter.unread = [place for place in letter.unread if place not in cleared]
    for place in sorted(cleared):
        for entry in entries[place]:
            _add(letter, entry)
    letter.claims.sort(key=lambda claim: claim.sentence)
    return []


@lru_cache(maxsize=64)
def _instructions(reader: Reader) -> str:
    dictionary = reader.wordings.dictionary
    lines = [Path(__file__).with_name("judge.txt").read_text(encoding="utf-8")]
    lines += [f"The lender's product: {reader.product or 'not given'}", "The dictionary:"]
    for name in sorted(dictionary.names):
        row = {
            "feature": name,
            "description": dictionary.descriptions.get(name),
            "code": dictionary.reasons.get(name),
            "aliases": dictionary.aliases.get(name),
            "statement": dictionary.statements.get(name),
            "statement if missing": dictionary.if_missing.get(name),
            "categories": dictionary.categories.get(name, [])[:_MOST_CATEGORIES],
        }
        lines.append(_json({key: value for key, value in row.items() if value}))
    return "\n".join(lines)


def _to_account_for(reader: Reader, sentence: str) -> dict[str, str | None]:
    """Each number, dictionary wording and prohibited basis, with the factor that it names."""
    words = words_of(sentence)
    keys = [word.key for word in words]
    factors = reader.wordings.factors.within(list(map(singular, keys)))
    worded = [(start, end, factor.name) for start, end, factor in factors]
    worded += [(start, end, None) for start, end, _ in bases().within(keys)]
    spans = [(words[start].start, words[end - 1].end, name) for start, end, name in worded]
    spans += [(*found.span(), None) for found in _NUMBER.finditer(sentence)]
    phrases, done = {}, 0
    for start, end, name in sorted(spans, key=lambda span: (span[0], -span[1])):
        if end > done:
            phrases[_flat(sentence[start:end]).rstrip(" :($%")], done = name, end
    return phrases


def _is_sound(reader: Reader, sentence: str, entries: list[_Entry]) -> bool:
    """Whether the entries quote the sentence truly, and leave no number or wording aside."""
    claims = _stated_in(entries)
    if any(isinstance(entry, _Other) and entry.kind == "unclear" for entry in entries):
        return False
    for claim in claims:
        has_digits = _NUMBER.search(claim.number or "")
        if has_digits and (claim.value is None or not _holds(sentence, claim.number or "")):
            return False
    fields = ("words", "number", "beyond")
    quoted = [getattr(entry, name, None) for entry in (*entries, *claims) for name in fields]
    dictionary = reader.wordings.dictionary
    claimed = {name for claim in claims for name in dictionary.members(claim.feature or "")}
    own_keys = {key for name in claimed for key in reader.wordings.keys_of(name)}
    return all(
        any(_holds(words, phrase) for words in quoted if words)
        or not claimed.isdisjoint(dictionary.members(name or "?"))
        or own_keys.issuperset(keys_of(phrase))
        for phrase, name in _to_account_for(reader, sentence).items()
    )


def _stated_in(entries: list[_Entry]) -> list[_Stated]:
    changes = (it for entry in entries if isinstance(entry, _WhatIf) for it in entry.changes)
    return [*(entry for entry in entries if isinstance(entry, _Claim)), *changes]


def _add(letter: Letter, entry: _Entry) -> None:
    quote = letter.quotes[entry.s]
    if isinstance(entry, _WhatIf):
        stated = [(it.feature, *_value(it)) for it in entry.changes] or [(None, None, 1.0)]
        changes = [Change(feature=f or "", value=it or "", scale=by) for f, it, by in stated]
        letter.what_ifs.append(
            WhatIf(changes=changes, result=entry.result, quote=quote, source=JUDGE)
        )
        return
    words = entry.words or letter.sentences[entry.s].text
    if isinstance(entry, _Claim):
        role, direction = ROLES[entry.role]
        claim = Claim(feature=entry.feature or words, direction=direction, role=role)
        claim.known, claim.level, claim.rank = bool(entry.feature), entry.level, entry.rank
        claim.beyond, (claim.value, claim.scale) = entry.beyond or None, _value(entry)
    elif entry.kind in ("prohibited", "vague"):
        kind: Any = entry.kind
        claim = Claim(feature=words, direction="raises", known=False, kind=kind)
    else:
        if entry.kind in get_args(_Decision):
            letter.facts.append(Fact(kind="decision", value=entry.kind, quote=quote, source=JUDGE))
        elif entry.kind != "aside":
            fact = cast("FactKind", entry.kind.removeprefix("wrong_"))
            value = {"product": "ours", "wrong_product": "another"}.get(entry.kind, words)
            letter.facts.append(Fact(kind=fact, value=value, quote=quote, source=JUDGE))
        return
    claim.quote, claim.sentence, claim.source = quote, entry.s, JUDGE
    claim.ticked = letter.sentences[entry.s].shape == "ticked"
    letter.claims.append(claim)


def _value(claim: _Stated) -> tuple[str | None, float]:
    """The value as the letter wrote it, which has its precision, and the scale of its unit."""
    if claim.value is None or isinstance(claim.value, str):
        return claim.value, 1.0
    value, bound = float(claim.value), f"{claim.bound} " if claim.bound else ""
    numbers = [found[0] for found in AMOUNT.finditer(claim.number or "")]
    if not numbers:
        counts = Phrases(slot_words("count").items())
        numbers = [count for *_, count in counts.within(keys_of(claim.number or ""))]
    written = number_in(numbers[0]) if len(numbers) == 1 else None
    if not (written and value):
        return f"{bound}{value:.12g}", 1.0
    # "1.500" and "13.5%" may each stand for two numbers, and are checked as either.
    scale = 1.0 if number_holds(numbers[0], value) else float(f"{value / written:.4g}")
    return bound + numbers[0], scale


def _holds(text: str, phrase: str) -> bool:
    return f" {' '.join(keys_of(phrase))} " in f" {' '.join(keys_of(text))} "


def _flat(text: str) -> str:
    return " ".join(text.split())


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
