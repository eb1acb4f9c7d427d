"""What a study's dotted path leads to, in a reply, a service's response or a log's record.

An object is a dict, or a tuple of its pairs. JSON is decoded to pairs, since a dict would hide a
repeated key, which makes a reply invalid.
"""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

DECODER = json.JSONDecoder(object_pairs_hook=tuple)
Convert = Callable[[Any], Any]


class RepeatedKey(ValueError):
    """An object has a key of the path twice. The message is that key."""


def decoded(value: Any, openers: str = "{[") -> Any:
    """The object or list that a text holds, since exports often keep JSON as text."""
    if isinstance(value, str) and value.lstrip().startswith(tuple(openers)):
        with suppress(ValueError, RecursionError):
            return DECODER.decode(value)
    return value


def members(value: Any) -> dict[str, Any]:
    """An object's members. Any other value has none."""
    return dict(value) if isinstance(value, tuple | dict) else {}


def cell_items(cell: Any) -> list[Any]:
    """What one cell lists: between each `;` or `|`, as Python prints a list, or as a list."""
    if not isinstance(cell, str):
        return list(cell) if isinstance(cell, Iterable) else [cell]
    if (text := cell.strip()).startswith("[") and text.endswith("]"):
        quoted = re.findall(r"""(?:^\[|,)\s*(["'])(.*?)\1""", text)
        parts = [item for _, item in quoted] or re.split("[,;|]", text[1:-1])
    else:
        parts = re.split("[;|]", text)
    return list(filter(None, map(str.strip, parts)))


def is_reasoning(part: Any) -> bool:
    """Whether a part of a message is marked as the LLM's thinking, which no applicant sees."""
    fields = members(part)
    is_typed = fields.get("type") in ("reasoning", "thinking", "redacted_thinking")
    return is_typed or fields.get("thought") is True or fields.keys() == {"reasoningContent"}


def follow(
    value: Any, path: str, opener: Convert | None = None, clean: Convert | None = None
) -> list[Any] | None:
    """Every value at a path. None if it leads nowhere, even for one item, which may be a reason.

    A step is a key, a place in a list, `*` for each of its items, or `part_*` for each key that
    starts so. `opener` gives the object or list that a text holds. With `clean`, which gives a
    cell's text, empty cells are left out and a last `*` splits a text into its `cell_items`.
    """
    if not path:
        return [value]
    value = opener(value) if opener else value
    step, _, rest = path.partition(".")
    pairs = value.items() if isinstance(value, dict) else value if isinstance(value, tuple) else ()
    if step.endswith("*") and (listed := _listed(value, pairs, step, rest, clean)) is not None:
        reached = []
        for item in listed:
            if (found := follow(item, rest, opener, clean)) is None and not is_reasoning(item):
                return None
            reached += found or []
        return reached
    if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
        return follow(value[int(step)], rest, opener, clean)
    key = path
    while key:  # a key may hold dots
        if len(found := [inner for name, inner in pairs if name == key]) > 1:
            raise RepeatedKey(key)
        if found:
            return follow(found[0], path[len(key) + 1 :], opener, clean)
        key = key.rpartition(".")[0]
    return None


def _listed(value: Any, pairs: Any, step: str, rest: str, clean: Convert | None) -> Any:
    """The items that a step with `*` stands for, or None. Keys go in the order of their numbers."""
    if step != "*":
        words = map(re.escape, re.split(r"[\s_-]+", step[:-1]))
        start = re.compile(r"[\s\ufeff]*" + r"[\s_-]+".join(words), re.IGNORECASE)
        named = [pair for pair in pairs if start.match(pair[0])]
        cells = [cell for _, cell in sorted(named, key=_number)]
    elif isinstance(value, str) and clean and not rest:
        cells = cell_items(value) or [""]
    else:
        return value if isinstance(value, list) else None
    if cells and clean:
        return [cell if isinstance(cell, tuple) else clean(cell) for cell in cells if clean(cell)]
    return cells or None


def _number(pair: tuple[str, Any]) -> int:
    digits = re.search(r"\d{1,9}", pair[0])
    return int(digits[0]) if digits else 0


def paragraphs(found: list[Any]) -> list[str] | None:
    """The texts that a path led to, alone or in lists. None if it led to anything else."""
    parts = [part for each in found for part in (each if isinstance(each, list) else [each])]
    return parts if all(isinstance(part, str) for part in parts) else None


def reply_at(
    document: Any,
    path: str,
    is_prose: bool,
    opener: Convert = decoded,
    clean: Convert | None = None,
) -> Any:
    """The reply at a `reply_path`, where `is_prose` says that the whole reply is a letter.

    A `*` gathers the paragraphs of a letter, the names of a ranking, or the one choice.
    Raises LookupError if the path leads nowhere, and RepeatedKey.
    """
    if (found := follow(document, path, opener, clean)) is None:
        raise LookupError(path)
    if is_prose and (parts := paragraphs(found)) is not None:
        return "\n\n".join(parts)
    if len(found) != 1:
        return found
    [only] = found
    is_name = "*" in path and isinstance(only, str) and not only.lstrip().startswith(("{", "`"))
    return found if is_name else only
