"""Look over a log of letters and propose its paths, for `llmxai init`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from pytest_llmxai.data.tables.names import folded, is_base_value
from pytest_llmxai.logs.documents import cell_value, items
from pytest_llmxai.logs.log_records import Records
from pytest_llmxai.logs.logged_decision import all_at, codes_in, named_at
from pytest_llmxai.modes import action_of
from pytest_llmxai.study.paths import RepeatedKey, members

_LINES, _DEEPEST = 1_000, 6
_ONE_OF_MANY = re.compile(r"(?i)^((?:shap|contribution)[_ ](?!values$)|.*\D(?=\d\d?$)).+")
_ID = "(id|no|number|ref)"
# How each role's path may end, the likeliest first.
_ENDINGS = {
    "id": (f"instance|(application|app)_?{_ID}", f"(applicant|loan|account|customer)_?{_ID}", "id"),
    "letter": (
        "(letter|notice)(_?(text|body|sent|html))?",
        "reply|output|response|body|text|content",
    ),
    "contributions": ("(shap|contributions?|attributions?)(_?values)?",),
    "reasons": ("(reasons?(_?codes?)?)(_(code|feature|name))?", "codes"),
    "values": ("values|features|attributes", "application|applicant|inputs?"),
    "score": ("(bureau|credit)_?score|(fico|vantage)(_?score)?",),
    "factors": ("(bureau|fico|vantage|score|key)_?(factors?|reasons?(_?codes?)?)",),
    "action": ("action(_?(taken|type))?|notice_?type", "decision|outcome"),
    "policy": ("knock_?outs?(_?(codes?|reasons?))?|(policy|ko)_?(rules?|reasons?|codes?)|policy",),
}
# Of another origin than the credit model, and so never the truth that a letter is held to.
_NOT_THE_MODELS = r"llm|letter|notice|reply|^output|respon|bureau|fico|vantage|policy|knock|\bko"


def propose(records: Records) -> dict[str, list[str]]:
    """The paths that could serve each role, the likeliest first."""
    fields = defaultdict[str, list[Any]](list)
    for _, record in islice(records, _LINES):
        for path, value in _fields(record):
            fields[path] += [value] if value not in (None, "") else []
    fullest = sorted(fields, key=lambda path: (-len(fields[path]), len(path)))
    names = {it: re.sub(r"[\W_]+", "_", folded(it)).strip("_") for it in fullest}
    return {
        role: [
            path
            for ending in endings
            for path, name in names.items()
            if re.search(f"(^|_)({ending})$", name) and _fits(role, path, fields[path])
        ]
        for role, endings in _ENDINGS.items()
    }


def _fields(holder: Any, above: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Every path with its value. `reason_1`, `shap_age` and a list's objects are given a `*`."""
    for key, cell in members(holder).items() if depth < _DEEPEST else ():
        path, value = above + _ONE_OF_MANY.sub(r"\1*", key), cell_value(cell)
        yield path, value
        yield from _fields(value, f"{above}{key}.", depth + 1)
        for item in items(value):
            yield from _fields(item, f"{above}{key}.*.", depth + 1)


def _fits(role: str, path: str, values: list[Any]) -> bool:
    if role in ("reasons", "contributions") and re.search(_NOT_THE_MODELS, path, re.IGNORECASE):
        return False
    has_objects = any(members(part) for it in values for part in (it, *items(it)))
    if has_objects or role == "values":
        return has_objects and role in ("contributions", "values")
    if role == "contributions":
        return path.endswith("*")
    if role == "letter":
        return any(len(str(it).split()) > 3 for it in values)
    return role != "action" or all(action_of(str(it)) for it in values)


def names_to_word(records: Records, paths: dict[str, str]) -> list[str]:
    """The features or reasons of the whole log, for the rows of a new dictionary."""
    names: set[str] = set()
    for record in (it for _, it in records if members(it)):
        with suppress(RepeatedKey):  # the audit names such a line
            for role in paths.keys() & {"reasons", "policy"}:
                names.update(codes_in(all_at(record, paths[role])))
            if "contributions" in paths:
                names.update(dict(named_at(record, paths["contributions"])))
    # A spreadsheet would take any other start for a formula.
    return sorted(it for it in names if re.match(r"\w", it) and not is_base_value(it))
