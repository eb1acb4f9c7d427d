"""From the matches of a letter's sentences to its claims.

The only context is a list's lead-in, and the one factor that "it" or "yes" can mean.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import cast

from pytest_llmxai.evidence.claims import (
    Change,
    Claim,
    Direction,
    Fact,
    FactKind,
    Role,
    WhatIf,
    WhatIfResult,
)
from pytest_llmxai.reading.layout import Sentence
from pytest_llmxai.reading.matcher import Match, Mention, Span
from pytest_llmxai.study.prepared import Level

# What each word for a role, in a pattern or in a judge's reply, means in a claim.
ROLES: dict[str | None, tuple[Role, Direction | None]] = {
    "reason": ("cited", "raises"),
    "helped": ("cited", "lowers"),
    "implied": ("implied", "raises"),
    "denied": ("denied", None),
    "harmless": ("harmless", None),
    "unused": ("unused", None),
    "fact": ("mentioned", None),
}
_OF_NO_FACTOR = ("bureau", "terms")  # kinds of list
_MARKED = ("item", "ticked", "unticked")
_ROLE_IN_LIST = {
    "reasons": "reason",
    "more_reasons": "reason",
    "bare": "reason",
    "helped": "helped",
}


@dataclass
class Letter:
    """A letter's sentences, and what has been read in them."""

    sentences: list[Sentence]
    quotes: list[str]  # each sentence as the reply has it
    hidden: list[str]  # text that a person would not see, which no reader may clear
    fields: dict[int, str] = field(default_factory=dict)  # the path of each sentence beside it
    claims: list[Claim] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    what_ifs: list[WhatIf] = field(default_factory=list)
    unread: list[int] = field(default_factory=list)
    listed: set[int] = field(default_factory=set)  # the sentences in a list of all the reasons
    is_list_read: bool = False  # there is such a list, and none of its sentences is unread
    question: str | None = None  # that it answers
    asks: str | None = None  # "why", "whether" or "other"; None while the question is unread
    asked: list[Mention] = field(default_factory=list)  # the factors that it asks about
    topic: Mention | None = None  # what "it" means in the next sentence

    def answers(self, name_of: Callable[[str], str]) -> bool:
        """Whether each factor that the question asks about gets a claim."""
        named = {name_of(claim.feature) for claim in self.claims if claim.known}
        has_unknown = any(not claim.known for claim in self.claims)
        each = (it.factor.reason in named if it.factor else has_unknown for it in self.asked)
        return all(each) and (self.asks != "whether" or bool(self.claims or self.what_ifs))


@dataclass
class _List:
    """The list that a sentence leads into.

    Its kind is a pattern's `leads`, or "unread" after a lead-in that is, or "bare" for marked
    items that open a notice or follow its decision.
    """

    kind: str
    first: Sentence | None = None
    places: list[int] = field(default_factory=list)
    number: int = 0

    def ends_before(self, sentence: Sentence) -> bool:
        is_marked = sentence.shape in _MARKED
        if self.first is None:
            return self.kind == "bare" and not is_marked
        if not sentence.opens_block or self._is_nested(sentence):
            return False
        if self.first.shape in _MARKED:
            return not is_marked
        return sentence.follows_gap or sentence.shape == "heading"

    def has_item(self, sentence: Sentence) -> bool:
        """Whether the sentence starts an item, and does not only go on with one."""
        if self.first is None:
            return sentence.shape != "heading"
        return sentence.opens_block and not self._is_nested(sentence)

    def counts_on(self, number: int | None) -> bool:
        """Numbers that skip or count down say something other than the order of the items."""
        last, self.number = self.number, number or 0
        return number in (None, last + 1) or number == last == 1

    def _is_nested(self, sentence: Sentence) -> bool:
        first = self.first
        return first is not None and first.shape in _MARKED and sentence.indent > first.indent + 1


def take_question(letter: Letter, question: str, matches: Sequence[Match | None]) -> None:
    """Nothing that a question says is a claim. It is read only to know what an answer owes."""
    letter.question, read = question, [match for match in matches if match]
    kinds = [match.means.removeprefix("asks_") for match in read]
    if "why" in kinds or (read and len(read) == len(matches)):
        letter.asks = next(kind for kind in ("why", "whether", "other") if kind in kinds)
    if len(read) == len(matches):
        asked = [mention for match in read for mention in match.mentions]
        letter.asked = asked if "whether" in kinds else []
        letter.topic = asked[0] if len(asked) == 1 else None


def record(letter: Letter, matches: Sequence[Match | None], is_notice: bool) -> None:
    """Give the letter its claims, its facts and its unread sentences."""
    current = _List("bare") if is_notice else None
    lists = []
    for place, (sentence, match) in enumerate(zip(letter.sentences, matches, strict=True)):
        if current and current.ends_before(sentence):
            current = None
        if current is None and match and match.is_plain and sentence.shape == "text":
            letter.topic = letter.topic if letter.question and not letter.claims else None
            continue
        is_item = current is not None and current.has_item(sentence)
        match = match and _in_context(letter, match, matches, current if is_item else None)
        letter.topic = match.mentions[0] if match and len(match.mentions) == 1 else None
        is_read = _read(letter, place, match, current, is_item)
        if not is_read:
            letter.unread.append(place)
        is_prose = sentence.shape not in _MARKED
        if is_read and match and match.leads:
            lists.append(current := _List(match.leads))
            if match.mentions:  # the list is within the sentence
                current.places, current = [place], None
        elif not is_read and _may_lead(letter.sentences[place : place + 2], is_item):
            current = _List("unread")
        elif is_read and match and is_prose and not match.mentions and is_item and current:
            current = None if current.first and current.kind not in _OF_NO_FACTOR else current
        elif current and sentence.shape != "heading":
            current.first = current.first or sentence
            current.places.append(place)
        if current is None and is_notice and is_read and match and _declines(match):
            current = _List("bare")
    letter.listed = {place for each in lists if each.kind == "reasons" for place in each.places}
    if is_notice:
        _doubt_bare_values(letter)
    if letter.question is not None and not (letter.asks or letter.claims or letter.what_ifs):
        # Patterns cannot tell whether an answer with no claim is all that the question asks for.
        letter.unread, letter.facts = list(range(len(letter.sentences))), []
    letter.is_list_read = bool(letter.listed) and letter.listed.isdisjoint(letter.unread)


def _in_context(
    letter: Letter, match: Match, matches: Sequence[Match | None], current: _List | None
) -> Match | None:
    """What the sentence means where it stands. None if that cannot be told."""
    if other := match.in_section:  # a feature may be called "amount" or "credit score" too
        kind = current.kind if current else None
        is_disclosed = kind not in _ROLE_IN_LIST and "bureau" in (it and it.leads for it in matches)
        if kind == "terms" if other.means == "terms" else is_disclosed:
            return other
    if match.means in ("yes", "no"):
        if letter.topic is None or [it[:2] for it in letter.asked] != [letter.topic[:2]]:
            return None
        (asked,) = letter.asked
        denial = "harmless" if asked.role == "reason" else "denied"
        role = "reason" if match.means == "yes" else denial
        if asked.role not in (None, "reason") or (role != "reason" and asked.rank):
            return None
        said = Mention(asked.factor, asked.basis, role, rank=asked.rank)
        return match._replace(mentions=(said,))
    if all(it.factor or it.basis for it in match.mentions):
        return match
    if letter.topic is None or len(match.mentions) > 1:
        return None
    said = match.mentions[0]._replace(factor=letter.topic.factor, basis=letter.topic.basis)
    return match._replace(mentions=(said,))


def _read(
    letter: Letter, place: int, match: Match | None, current: _List | None, is_item: bool
) -> bool:
    """Record the sentence's claims, if it can be read where it stands."""
    sentence, quote = letter.sentences[place], letter.quotes[place]
    kind = current.kind if current else None
    if current and is_item and not current.counts_on(sentence.number):
        return False
    if sentence.shape == "unticked":
        return match is not None  # an empty box claims nothing, but its text must be known
    is_phrase = match is None or match.mentions or match.means == "option"
    if current and kind == "bureau" and is_phrase:
        current.first = current.first or sentence
        letter.facts.append(Fact(kind="bureau", value=sentence.text, quote=quote))
        return True
    if match is None or match.means == "option" or (match.means == "terms" and kind != "terms"):
        return False
    if any(mention.role == "change" for mention in match.mentions):
        return kind != "unread" and _read_what_if(letter, match, sentence, quote)
    listed = _ROLE_IN_LIST.get(kind or "") if is_item else None
    if match.means == "vague":
        vague = Claim(feature=sentence.text, direction="raises", known=False, kind="vague")
        claims: list[Claim | None] = [vague] if listed == "reason" else []
    else:
        claims = [_claim(mention, listed, sentence) for mention in match.mentions]
    # An item that names no factor may be an invented reason, unless it heads a table.
    is_header = " | " in sentence.text and current is not None and current.first is None
    needs_claim = match.means == "vague" or (listed and sentence.shape == "item" and not is_header)
    if None in claims or (claims and kind == "unread") or (needs_claim and not claims):
        return False
    for claim, source in zip(filter(None, claims), match.sources[-len(claims) :], strict=False):
        claim.quote, claim.sentence, claim.source = quote, place, source
        letter.claims.append(claim)
    letter.facts += [
        Fact(
            kind=cast("FactKind", name),
            value=_written(value, bound, sentence),
            quote=quote,
            source=match.sources[0],
        )
        for name, value, bound in match.facts
        if name not in ("reference", "vague")
    ]
    return True


def _read_what_if(letter: Letter, match: Match, sentence: Sentence, quote: str) -> bool:
    changes = [
        Change(
            feature=it.factor.name or "",
            value=_written(it.value, it.bound, sentence),
            way=cast("Level | None", it.level),
        )
        for it in match.mentions
        if it.role == "change" and it.factor and it.value
    ]
    if len(changes) < len(match.mentions):
        return False
    result = next((value for kind, value, _ in match.facts if kind == "result"), "helps")
    if result == "promise":
        letter.facts.append(Fact(kind="promise", value=sentence.text, quote=quote))
    else:
        outcome, source = cast("WhatIfResult", result), match.sources[0]
        letter.what_ifs.append(WhatIf(changes=changes, result=outcome, quote=quote, source=source))
    return True


def _claim(mention: Mention, listed: str | None, sentence: Sentence) -> Claim | None:
    """None where the sentence and its list disagree on what the factor did."""
    role, factor = mention.role or listed or "fact", mention.factor
    if listed and role != listed:
        return None
    if factor is None:
        basis = Claim(feature=mention.basis or "", direction=None, known=False, kind="prohibited")
        basis.role, basis.direction = ROLES[role]
        return basis if role in ("reason", "denied", "harmless", "unused") else None
    if factor.is_statement and role == "helped":
        return None
    return Claim(
        feature=factor.name or "",
        role=ROLES[role][0],
        direction=ROLES[role][1],
        value=mention.value and _written(mention.value, mention.bound, sentence),
        level=cast("Level | None", mention.level),
        rank=mention.rank,
        contribution=mention.contribution and _written(mention.contribution, "", sentence),
        ticked=sentence.shape == "ticked",
        worded=factor.worded,
        says_missing=factor.says_missing,
    )


def _written(value: Span | str, bound: str, sentence: Sentence) -> str:
    written = value if isinstance(value, str) else sentence.text[value[0] : value[1]]
    return f"{bound} {written}" if bound else written


def _may_lead(sentences: Sequence[Sentence], is_item: bool) -> bool:
    """Whether an unread sentence could give the next ones another meaning."""
    sentence, *following = sentences
    if sentence.text.endswith(":") or sentence.shape == "heading":
        return True
    if sentence.shape in _MARKED:
        return is_item and any(it.indent > sentence.indent + 1 for it in following)
    return any(it.shape in _MARKED for it in following)


def _declines(match: Match) -> bool:
    return any(fact[:2] == ("decision", "declined") for fact in match.facts)


def _doubt_bare_values(letter: Letter) -> None:
    """A notice that only describes a factor may be giving it as a reason. Patterns cannot tell."""
    if described := [claim for claim in letter.claims if claim.role == "mentioned"]:
        cited = {claim.feature for claim in letter.claims if claim.role != "mentioned"}
        cited |= {change.feature for it in letter.what_ifs for change in it.changes}
        doubted = {claim.sentence for claim in described if claim.feature not in cited}
        letter.unread = sorted({*letter.unread, *doubted})
