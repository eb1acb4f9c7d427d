"""The records of results, and how they are copied and added up."""

from collections.abc import Sequence
from math import fsum
from typing import Any, TypeVar

from msgspec import Struct

Amount = TypeVar("Amount", int, float)


def pick(record: object, fields: str) -> dict[str, Any]:
    """Some fields of a record, whose names are separated by spaces."""
    return {field: getattr(record, field) for field in fields.split()}


def fields_of(base: type[Struct], record: Struct) -> dict[str, Any]:
    """The fields that a record has from one of its bases."""
    return {field: getattr(record, field) for field in base.__struct_fields__}


def added(running: Any, part: Any) -> Any:
    """Add `part` to `running`, in place where it can be changed. Text and lists stay as they are.

    Numbers add, and records and tables add entry by entry. `part` must not be used afterwards.
    """
    if isinstance(running, int | float):
        return running + part
    if isinstance(running, dict):
        for key, value in part.items():
            running[key] = added(running[key], value) if key in running else value
    elif isinstance(running, Struct):
        for name in running.__struct_fields__:
            setattr(running, name, added(getattr(running, name), getattr(part, name)))
    return running


def known_sum(amounts: Sequence[Amount | None]) -> Amount | None:
    """None where any is unknown, or there are none."""
    known = [amount for amount in amounts if amount is not None]
    return type(known[0])(fsum(known)) if known and len(known) == len(amounts) else None
