"""The values in a log, where an object is a tuple of its pairs, and the reply in a chat message."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from pytest_llmxai.data.tables.json_records import BadLine
from pytest_llmxai.data.tables.names import folded
from pytest_llmxai.prompts.answers import as_reply_text
from pytest_llmxai.study.paths import decoded, is_reasoning, members

Pairs = tuple[tuple[str, Any], ...]
_MOST_PRINTED = 1 << 18  # characters

_ASKERS = ("user", "human", "applicant", "customer")
_WRITERS = ("assistant", "model", "ai")
_ITEMS = ("message", "reasoning", "function_call", "custom_tool_call", "text", "output_text")
_TWO_WORDS = re.compile(r"[^\W\d_]\W{0,3}\s\W{0,3}[^\W\d_]")
_TO_AN_APPLICANT = re.compile(r"(?i)\b(?:your?|we|the applica(?:nt|tion))\b")


def cell_value(cell: Any, openers: str = "{[") -> Any:
    """Like `decoded`, but also as Python prints it, which is how pandas saves a dict or a list."""
    value = decoded(cell, openers)
    if isinstance(value, str) and value.startswith(tuple(f"{mark}'" for mark in openers)):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return as_json(ast.literal_eval(value[:_MOST_PRINTED]))
    return value


def as_json(value: Any) -> Any:
    """A Python or Parquet value, where an object is a dict or a list of pairs."""
    if isinstance(value, dict):
        return tuple((str(key), as_json(inner)) for key, inner in value.items())
    if isinstance(value, list):
        if value and all(isinstance(it, tuple) and len(it) == 2 for it in value):
            return tuple((str(key), as_json(inner)) for key, inner in value)
        return list(map(as_json, value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def in_spelling_of(header: Sequence[str], path: str) -> str:
    """The path with its column as the header spells it, whatever the case."""
    steps = path.split(".")
    for taken in range(len(steps), 0, -1):
        wanted = ".".join(steps[:taken])
        near = [name for name in header if folded(name) == folded(wanted)]
        if wanted in header or len(near) == 1:
            return ".".join([wanted if wanted in header else near[0], *steps[taken:]])
    return path


class LoggedAnswer(NamedTuple):
    value: Any  # text, a list of names, or an object's pairs
    holders: tuple[Any, ...] = ()  # the objects around it, which may say how it ended
    question: str | None = None


def turns_in(output: Any, question: str | None) -> list[LoggedAnswer]:
    """Each answer of a conversation, with what the applicant said last before it."""
    value, found, was_asked = decoded(output), [], False
    turns = items(members(value).get("messages") or value)
    if not any(_role(turn) in _ASKERS for turn in turns):
        return [it._replace(question=question) for it in answers_in(cell_value(output), True)]
    for turn in turns:
        if _role(turn) in _ASKERS:
            said = "".join(str(it.value) for it in _message([turn], True, ()))
            question, was_asked = f"{question} {said}" if was_asked else said, True
        elif _role(turn) not in ("system", "developer", "tool", "function"):
            answers = _message([turn], True, ())
            found += [answer._replace(question=question) for answer in answers]
            was_asked = was_asked and not answers
    return found


def _role(turn: Any) -> str:
    return str(members(turn).get("role", "assistant")).lower()


def answers_in(output: Any, is_prose: bool, holders: tuple[Any, ...] = ()) -> list[LoggedAnswer]:
    """One for each choice that is not just a call of a tool. Any other value is its own answer."""
    value = decoded(output)
    fields, around = members(value), (*holders, value)
    if choices := items(fields.get("choices") or fields.get("candidates")):
        return [found for each in choices for found in answers_in(each, is_prose, around)]
    if "role" in fields or ("parts" in fields and is_prose):
        return _message([value], is_prose, holders)
    if "message" in fields and ("index" in fields or "finish_reason" in fields):
        is_object = members(inner := decoded(fields["message"]))
        return _message([inner], is_prose, around) if is_object else [LoggedAnswer(inner, around)]
    for key in ("output", "message", "content"):  # the Responses API, Converse, Ollama and Gemini
        if _is_wrapped(inner := fields.get(key)) or (is_prose and "parts" in members(inner)):
            return answers_in(inner, is_prose, around)
    turns = [value] if fields.get("type") in _ITEMS[:4] else items(value)
    if not _is_wrapped(turns):
        return [LoggedAnswer(output, holders)]
    # Some tools record the whole conversation. The reply is what follows the last turn.
    roles = list(map(_role, turns))
    asked = max((at for at, role in enumerate(roles) if role not in _WRITERS), default=-1)
    last = turns[asked + 1 :]
    if last and all("role" in members(each) and "type" not in members(each) for each in last):
        return [found for each in last for found in _message([each], is_prose, holders)]
    return _message(last, is_prose, holders)


def texts_in(value: Any) -> Iterator[str]:
    """Every text in a value, and in any JSON that it keeps as text."""
    value = decoded(decoded(value, '"'))
    if isinstance(value, str):
        yield value
    for inner in [pair[1] for pair in value] if isinstance(value, tuple) else items(value):
        yield from texts_in(inner)


def is_like_a_letter(text: str) -> bool:
    """Whether text that lies where no reply is expected could be one all the same."""
    return len(text.split(maxsplit=3)) > 3 and bool(_TO_AN_APPLICANT.search(text))


def _is_wrapped(value: Any) -> bool:
    """Whether it is a message, holds one, or lists messages or their parts."""
    return any(
        "role" in fields or "role" in members(fields.get("message")) or fields.get("type") in _ITEMS
        for fields in map(members, items(value) or [value])
    )


def _message(turns: list[Any], is_prose: bool, holders: tuple[Any, ...]) -> list[LoggedAnswer]:
    """One reply, from a message or from the items that make one up."""
    texts, others, holders = [], [], (*holders, *turns)
    for part in (part for turn in turns for part in _parts(turn) if not is_reasoning(part)):
        fields = members(part)
        text = fields.get("text", fields.get("content")) if fields else part
        if fields.get("type") == "refusal":
            holders += ({"finish_reason": "refusal"},)
        elif isinstance(text, str) and fields.get("type", "text") in ("text", "output_text"):
            texts.append(text)
        else:
            others.append(part)
    text = "".join(texts)
    if not (worded := [part for part in others if _may_hold_reply(part)]):
        return [LoggedAnswer(text, holders)] if text or not others else []
    if is_prose or text or len(worded) > 1:
        raise BadLine(
            "it has a tool call, or another part, that may hold a reply. Set reply_path to that "
            "place, or leave the line out of the export if it holds none."
        )
    return [LoggedAnswer(_arguments(worded[0]), holders)]


def _parts(turn: Any) -> list[Any]:
    fields = members(turn)
    if "role" not in fields and fields.get("type", "message") != "message":
        return [turn]
    content = fields.get("parts", fields.get("content", fields.get("text")))
    is_parts = content == [] or any(map(members, items(content)))
    # A reply that was logged as an object, or as a list of names, is one part.
    parts = items(content) if is_parts else [as_reply_text(content)]
    calls = fields.get("tool_calls")
    refusal = fields.get("refusal") and (("type", "refusal"),)
    every = [*parts, *(items(calls) or [calls]), fields.get("function_call"), refusal]
    return list(filter(None, every))


def _arguments(call: Any) -> Any:
    """What a tool was given. A part that is no call comes back whole."""
    for fields in map(members, (call, *members(call).values())):
        if given := [fields[key] for key in ("arguments", "input", "args") if key in fields]:
            return given[0]
    return call


def _may_hold_reply(part: Any) -> bool:
    """A look-up by an id holds none. Words, a list of names or a field of reasons may."""
    given = decoded(_arguments(part))
    lists = map(items, (given, *members(given).values()))
    return (
        any(map(_TWO_WORDS.search, texts_in(part)))
        or any(isinstance(item, str) for each in lists for item in each)
        or any("reason" in key.lower() for key in members(given))
    )
