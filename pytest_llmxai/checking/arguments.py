"""What callers pass to a `Checker`, as plain Python values. It imports none of their libraries."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from math import isfinite
from pathlib import Path
from typing import Any

from pytest_llmxai.data.tables.names import folded, listed_reasons, match, quoted
from pytest_llmxai.logs.letter_files import letter_text
from pytest_llmxai.modes import action_of
from pytest_llmxai.study import limits
from pytest_llmxai.study.errors import StudyError, suggest
from pytest_llmxai.study.paths import cell_items, follow
from pytest_llmxai.study.prepared import Disclosure, Value
from pytest_llmxai.study.spec import ACTIONS
from pytest_llmxai.study.text import encodable, one_line

_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d{0,17})(?:\.\d*)?|\.\d+)")
_ENCODER = json.JSONEncoder(ensure_ascii=False, default=lambda value: value.tolist())


class ArgumentError(StudyError, ValueError):
    """An argument of a `Checker` that cannot be used. The message names it, and the remedy."""


def reply_text(reply: Any) -> str | None:
    """A reply as an LLM would have sent it. None for a thing that is no reply at all."""
    if isinstance(reply, str | bytes | Path):
        return encodable(reply if isinstance(reply, str) else letter_text(reply))
    if _is_missing(reply):
        return ""
    try:
        if isinstance(reply, Mapping):
            return encodable(_ENCODER.encode(dict(reply)))
        if isinstance(reply, list | tuple) or hasattr(reply, "tolist"):
            return encodable(_ENCODER.encode({"ranking": reply}))
    except (TypeError, ValueError, AttributeError, RecursionError):
        pass
    return None


def by_name(row: Any, argument: str) -> Mapping[Any, Any]:
    """A dict, a pandas row, a table of one row, a named tuple or a Spark row."""
    if isinstance(row, Mapping):
        return row
    if is_explanation(row):
        return of_explanation(row)[1]
    if hasattr(row, "columns") and hasattr(row, "iloc"):
        if len(row) != 1:
            raise ArgumentError(f"{argument} has {len(row):,} rows. Pass one, or use check_batch.")
        return {name: column.iloc[0] for name, column in row.items()}
    for method in ("asDict", "_asdict", "to_dict"):
        if hasattr(row, method):
            found: Mapping[Any, Any] = getattr(row, method)()
            if len(found) < len(row):
                raise ArgumentError(f"{argument} has a name twice. Give each feature one entry.")
            return found
    raise ArgumentError(
        f"{argument} is of type {type(row).__name__}, which does not name its features. "
        "Pass a dict or a pandas row, such as dict(zip(names, row))."
    )


def is_explanation(row: Any) -> bool:
    return type(row) is not dict and hasattr(row, "base_values") and hasattr(row, "feature_names")


def of_explanation(row: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The contributions and the values in one row of a `shap.Explanation`."""
    if row.feature_names is None:
        raise ArgumentError("contributions has no feature_names. Explain a DataFrame, or set them.")
    names = list(row.feature_names)
    if row.values.shape not in ((len(names),), (1, len(names))):
        raise ArgumentError(
            f"contributions has the shape {row.values.shape}. Pass one row, as in explanation[0], "
            "and of a model with a column for each class, the bad one, as in explanation[0, :, 1]."
        )
    if len(set(names)) < len(names):
        raise ArgumentError("contributions has a name twice. Give each feature one entry.")
    shown = row.data if row.display_data is None else row.display_data
    values = [] if shown is None else getattr(shown, "values", shown)
    flat = values.ravel() if hasattr(values, "ravel") else values
    return dict(zip(names, row.values.ravel(), strict=True)), dict(zip(names, flat, strict=False))


def amounts_of(contributions: Any) -> dict[str, float]:
    given = by_name(contributions, "contributions")
    if not 0 < len(given) <= limits.FEATURES:
        raise ArgumentError(
            f"contributions has {len(given):,} features. Give from 1 to {limits.FEATURES:,}."
        )
    if set(map(type, given)) != {str} and not all(isinstance(name, str) for name in given):
        raise ArgumentError("contributions must have the features' names as its keys.")
    amounts = list(given.values())
    if set(map(type, amounts)) == {float} and isfinite(sum(amounts)):
        return dict(given)
    return {
        name: number(amount, f'contributions["{one_line(str(name), 60)}"]')
        for name, amount in given.items()
    }


def number(value: Any, argument: str) -> float:
    try:
        if not isinstance(value, str | bytes | bool) and isfinite(value):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    got = value if isinstance(value, float) else f"of type {type(value).__name__}"
    raise ArgumentError(f"{argument} is {got}. It must be a finite number.")


def share(value: Any, argument: str) -> float:
    if not 0 <= (found := number(value, argument)) <= 1:
        raise ArgumentError(f"{argument} must be from 0 to 1. For points, use score and cutoff.")
    return found


def values_of(
    given: Mapping[Any, Any], features: Collection[str], is_row: bool = False
) -> dict[str, Value]:
    """The features' values, whose names match as they do in a table.

    A row of a batch may have any other columns. Elsewhere, a name that is nearly that of a
    feature with no value is refused, and so are values of which none is a feature's.
    """
    found = {name: given[name] for name in features if name in given}
    if len(found) < min(len(features), len(given)):
        others = {folded(str(name)): name for name in given if name not in found}
        for name in [it for it in features if it not in found]:
            if folded(name) in others:
                found[name] = given[others.pop(folded(name))]
        lacking = [name for name in features if name not in found]
        for key, name in () if is_row else others.items():
            if not found or get_close_matches(key, map(folded, lacking), cutoff=0.85):
                raise ArgumentError(
                    f"values has {quoted([name])}, which is no feature of the contributions. "
                    f"{suggest(str(name), lacking)}"
                )
    return {name: it if type(it) is int else _value(it) for name, it in found.items()}


def names_of(names: Any, argument: str) -> tuple[str, ...]:
    """One name, or several."""
    is_several = isinstance(names, Iterable) and not isinstance(names, str)
    listed = tuple(names) if is_several else (names,)
    if not all(isinstance(name, str) for name in listed):
        raise ArgumentError(f'{argument} must be a list of names, such as ["age"].')
    return listed


def reasons_of(policy: Any) -> tuple[str, ...]:
    """The reasons that policy rules gave: a list of them, or one cell as the data has it."""
    if isinstance(policy, Iterable) and not isinstance(policy, str):
        reasons = (str(it) for it in map(_value, policy) if it is not None)
        return tuple(dict.fromkeys(filter(listed_reasons, reasons)))
    return tuple(listed_reasons(str(_value(policy))))


def cells_of(given: Mapping[Any, Any], columns: Iterable[str]) -> dict[str, list[Value]]:
    """The filled cells of each of these columns that is given, as a study's data has them."""
    row = {str(name): value for name, value in given.items()}
    found: dict[str, list[Value]] = {}
    for column in columns:
        name = column if column.endswith("*") else match(column, row)
        if name and (cells := follow(row, name)) is not None:
            listed = (it for cell in cells for it in cell_items(cell))
            found[column] = [it for it in map(_value, listed) if it is not None]
    return found


def action(given: object) -> str:
    if (found := action_of(str(given))) is None:
        raise ArgumentError(f"action must be one of {quoted(ACTIONS)}.")
    return found


def disclosure(bureau: Any) -> Disclosure:
    if not isinstance(bureau, Mapping) or not bureau or bureau.keys() - {"score", "factors"}:
        raise ArgumentError('bureau must be a dict like {"score": 612, "factors": ["..."]}.')
    score, factors = _value(bureau.get("score")), map(_value, cell_items(bureau.get("factors")))
    return Disclosure(
        None if score is None else number(score, 'bureau["score"]'),
        [str(factor) for factor in factors if factor is not None],
    )


def question(text: object, is_answer: bool) -> str | None:
    if text is not None and not (is_answer and isinstance(text, str)):
        raise ArgumentError('question must be text, and the mode must be "answer".')
    if len(text or "") > limits.REPLY_CHARACTERS:
        raise ArgumentError(f"question is over {limits.REPLY_CHARACTERS:,} characters. Shorten it.")
    return text and encodable(text)


def _value(value: Any) -> Value:
    if _is_missing(value):
        return None
    if isinstance(value, str):
        text = value.strip()
        return _value(float(text)) if _NUMBER.fullmatch(text) else text or None
    if hasattr(value, "dtype") and value.shape == ():
        # By way of its text, a 32-bit 0.1 stays 0.1.
        value = float(str(value)) if value.dtype.kind == "f" else value.item()
    if isinstance(value, int):
        return value
    if not hasattr(value, "__float__") or hasattr(value, "__len__"):
        return str(value)
    return int(value) if float(value).is_integer() and abs(value) < 2**53 else float(value)


def _is_missing(value: Any) -> bool:
    if type(value).__name__ in ("NoneType", "NAType", "NaTType"):
        return True
    return hasattr(value, "__float__") and not hasattr(value, "__len__") and bool(value != value)


def each_row(
    rows: Any, needed: Sequence[str | None], contributions: str | None
) -> Iterator[tuple[Mapping[str, Any], Any]]:
    """The rows of a batch, each with its contributions."""
    if hasattr(rows, "to_pylist"):
        rows = rows.to_pylist()
    elif hasattr(rows, "columns") and hasattr(rows, "iloc"):
        rows = rows.to_dict("records")
    for each in rows:
        row = by_name(each, "each of rows")
        for name in needed:
            if name is not None and name not in row:
                raise ArgumentError(f'rows has no column "{name}". {suggest(name, map(str, row))}')
        yield row, None if contributions is None else _contributions(row, contributions)


def _contributions(row: Mapping[str, Any], name: str) -> Any:
    if name not in row:
        found = {key.removeprefix(name): it for key, it in row.items() if str(key).startswith(name)}
        if not found:
            raise ArgumentError(f'rows has no column "{name}", and none whose name starts so.')
        return found
    cell = row[name]
    if isinstance(cell, list) and all(isinstance(pair, tuple) for pair in cell):
        return dict(cell)  # Arrow gives a map as its pairs
    return {} if cell is None else cell
