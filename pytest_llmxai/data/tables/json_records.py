"""The records of a file of JSON Lines or of JSON documents, each as the tuple of its pairs."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import IO, Any

from pytest_llmxai.data.input_files import InputFile
from pytest_llmxai.data.tables.formats import is_undecoded, opened
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.paths import DECODER, members

MOST_CHARACTERS = 64 << 20  # of one line or document


_TOO_LONG = (
    f"it is over the limit of {MOST_CHARACTERS:,} characters. Export it as JSON Lines, "
    "with fewer records in each line."
)


_BETWEEN = re.compile(r"[\s,]*")


_NOT_UTF8 = "it is not UTF-8. Save the file as UTF-8."


Numbered = Iterator[tuple[int, Any]]  # an object's pairs, or a BadLine


class BadLine(Exception):
    """Why one line cannot be read, with the remedy. It quotes nothing from the line."""

    instance: str | None = None  # whose it is, where a file's name tells


def is_json(source: InputFile) -> bool:
    """Whether the file is JSON and no table. Its first line may be one that was cut short."""
    with opened(source) as file:
        head = file.read(1 << 16).removeprefix(b"\xef\xbb\xbf")
    is_named = source.path.name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
    return is_named or bool(re.match(rb'(?:[^\n]*\n)?\s*\{\s*"|\s*\[\s*[{\]]', head))


def _lines(text: IO[str]) -> Iterator[tuple[int, Any]]:
    for number in count(1):
        if not (line := text.readline(MOST_CHARACTERS)):
            return
        if len(line) == MOST_CHARACTERS:
            while line and not line.endswith("\n"):
                line = text.readline(1 << 20)
            yield number, BadLine(_TOO_LONG)
        elif line := line.lstrip("\ufeff").strip():  # each of several joined files may have a BOM
            try:
                yield number, _unless_undecoded(line, DECODER.decode(line))
            except (ValueError, RecursionError) as error:
                yield number, _not_json(error, "Each line is one object.")


def _documents(text: IO[str]) -> Iterator[tuple[int, Any]]:
    """Values one after another, or in a list. Nothing after a fault can be told apart."""
    buffer, at, number, in_list, ended = "", 0, 1, False, False
    while True:
        gap = _BETWEEN.match(buffer, at)
        assert gap
        number, at = number + gap[0].count("\n"), gap.end()
        if buffer.startswith("]" if in_list else "[", at):
            at, in_list = at + 1, not in_list
            continue
        try:
            value, end = DECODER.raw_decode(buffer, at)
        except (ValueError, RecursionError) as error:
            if ended:
                if in_list or at < len(buffer):
                    yield number, _not_json(error, "The file may be cut short. Export it again.")
                return
            if len(buffer) - at >= MOST_CHARACTERS:
                yield number, BadLine(f"it is not JSON, or {_TOO_LONG} The rest was not read.")
                return
            more = text.read(max(len(buffer) - at, 1 << 20))
            buffer, at, ended = buffer[at:] + more, 0, not more
        else:
            yield number, _unless_undecoded(buffer[at:end], value)
            number, at = number + buffer.count("\n", at, end), end


def _unless_undecoded(written: str, value: Any) -> Any:
    return BadLine(_NOT_UTF8) if is_undecoded(written) else value


def _not_json(error: Exception, remedy: str) -> BadLine:
    cause = error.msg if isinstance(error, json.JSONDecodeError) else "past the limits"
    return BadLine(f"this is not JSON ({cause}). {remedy}")


class JsonRecords:
    """A file of JSON Lines, or of JSON documents."""

    unit = "line"
    header: Sequence[str] = ()
    is_text = False

    def __init__(self, source: InputFile) -> None:
        self._source, self.sha256 = source, source.sha256

    def __iter__(self) -> Numbered:
        with opened(self._source) as file:
            text = io.TextIOWrapper(file, "utf-8-sig", "surrogateescape")
            head = text.read(1 << 16)
            if "\0" in head[:4]:
                raise StudyError(f"{self._source.label} is not UTF-8 text. Save it as UTF-8.")
            text.seek(0)
            spans_lines = re.match(r"\s*(?:\[\s*[{\]]|\{[ \t]*\n)", head)
            for number, value in _documents(text) if spans_lines else _lines(text):
                page = members(value)
                # Langfuse's API gives its records a page at a time.
                is_page = page.keys() == {"data", "meta"} and isinstance(page["data"], list)
                for record in page["data"] if is_page else [value]:
                    yield number, record
