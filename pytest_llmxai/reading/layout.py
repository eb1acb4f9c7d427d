"""From a letter as it is laid out to its sentences."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

LineShape = Literal["text", "heading", "item", "ticked", "unticked"]

_OTHER_LINE_END = re.compile(r"\r\n?|[\x0b\x0c\x85\u2028\u2029]")
# A line that goes on in lower case was only wrapped, unless that letter marks an item.
_LINE_END = re.compile(r"\n(?:(?<=[.!?:\n]\n)|(?![ \t]*+(?![a-z]{1,3}[.)] |x )[a-záéíóúñ]))")
_INLINE_LIST = re.compile(r": \(?1[.)] .*")  # as in "Our reasons: 1. Income 2. Debt"
_INLINE_ITEM = re.compile(r"(?: and)? (?=\(?\d[.)] )")
_TICKED = r"\[ ?[xX✓✔*] ?\]|\([xX✓✔]\)|[☒☑✓✔✅■⊠]\ufe0f?|(?<!\w)_{1,9}+[xX✓]_{1,9}+"
_UNTICKED = r"\[[ _]{0,3}\]|\( {1,3}\)|[☐□❑❏◻⬜]\ufe0f?|(?<!\w)_{2,9}+(?= ?[^\W_])"
_BOX = re.compile(rf"(?P<ticked>{_TICKED})|{_UNTICKED}")
_MARKER = re.compile(
    r"""[ \t\ufeff]*+(?:
      (?P<heading>\#{1,6}+[ \t]++)?(?:
        (?:[-*+–—][ \t]|[•·◦▪●‣○▸►➤])[ \t]*+(?P<bullet>)
      | \(?\#?(?P<number>\d{1,2}+)(?:\.?[ºª]|[.):]|[ ][-|])\)?(?!\d)[ \t]*+
      | \(?(?:[a-hA-H]|i{1,3}+|iv|v)[.)][ \t]++(?P<letter>)
      | [xX][ \t]++(?P<cross>)
      )?)""",
    re.VERBOSE,
)
_CONTENT = re.compile(r"[^\s_=.|:*#–—•·-]")  # a line without any is a rule or an empty blank
_END = re.compile(r"(?<!\.)[.!?。][\"'”’)]{0,4}+\s++")
_ABBREVIATION = re.compile(
    r"(?:\b(?:mr|mrs|ms|dr|sr|sra|srta|st|ave|blvd|inc|ltd|co|corp|vs|approx|dept|apt|ste|ud|av|núm)"
    r"|\b[^\W\d]\.[^\W\d]|(?-i:\b[A-Z]|\bNo(?=\.\s\d))|^\W{0,2}\d{1,2})\.",
    re.IGNORECASE,
)
_LONGEST_CACHED = 1_000  # characters


class Sentence(NamedTuple):
    """A sentence, or a line that stands alone."""

    text: str
    shape: LineShape  # of its block, which is a line, an item of a list or a row of a table
    opens_block: bool
    follows_gap: bool  # a blank line stands before it
    indent: int
    number: int | None  # of its item


def sentences_of(text: str) -> list[Sentence]:
    if not text.isascii():
        text = unicodedata.normalize("NFC", text)
    found: list[Sentence] = []
    follows_gap = True
    text = _INLINE_LIST.sub(lambda line: _INLINE_ITEM.sub("\n", line[0]), text)
    for line in _LINE_END.split(_OTHER_LINE_END.sub("\n", text)):
        split = _line_sentences if len(line) < _LONGEST_CACHED else _line_sentences.__wrapped__
        sentences = split(line, follows_gap)
        found += sentences
        follows_gap = not sentences
    return _with_stems(found)


@lru_cache(maxsize=2_048)
def _line_sentences(line: str, follows_gap: bool) -> list[Sentence]:
    marker = _MARKER.match(line)
    assert marker
    indent, digits = len(line) - len(line.lstrip()), marker["number"]
    number = int(digits) if digits else None
    found: list[Sentence] = []
    for shape, block in _blocks(line, marker):
        for place, text in enumerate(_split(block)):
            is_first = follows_gap and not found
            found.append(Sentence(text, shape, not place, is_first, indent, number))
    return found


def _blocks(line: str, marker: re.Match[str]) -> Iterator[tuple[LineShape, str]]:
    """A line is one block, but for a form that has several tick boxes on it."""
    shape: LineShape = "item" if marker.lastgroup or " | " in line else "text"
    if marker.lastgroup in ("heading", "cross"):
        shape = "heading" if marker.lastgroup == "heading" else "ticked"
    start = marker.end()
    for box in _BOX.finditer(line, start):
        yield shape, line[start : box.start()]
        start, shape = box.end(), "ticked" if box["ticked"] else "unticked"
    yield shape, line[start:]


def _split(block: str) -> list[str]:
    parts, start = [], 0
    stops = list(_END.finditer(block))
    shortened = {found.end() for found in _ABBREVIATION.finditer(block)} if stops else ()
    for stop in stops:
        if stop.start() + 1 not in shortened:
            parts.append(block[start : stop.end()])
            start = stop.end()
    return [part.strip() for part in (*parts, block[start:]) if _CONTENT.search(part)]


def _with_stems(sentences: list[Sentence]) -> list[Sentence]:
    """On a form such as C-2, each box completes the words above it: "Your Income: [x] is ..."."""
    found: list[Sentence] = []
    stem = None
    for sentence in sentences:
        if sentence.shape in ("ticked", "unticked") and sentence.text[0].islower():
            if found and found[-1].text.endswith(":") and found[-1].text.count(" ") < 4:
                stem = found.pop().text
            if stem:
                sentence = sentence._replace(text=f"{stem} {sentence.text}")
        else:
            stem = None
        found.append(sentence)
    return found
