"""Names, labels and ids as people retype them and spreadsheets save them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from pytest_llmxai.study.paths import cell_items
from pytest_llmxai.study.text import one_line

_BASE = re.compile(
    r"(?:shap)?(?:base(?:line)?|expected|bias|intercept)(?:values?|term)?|unnamed[01]"
)
_WHOLE = re.compile(r"(\d+|\d{1,3}(?:[,' ]\d{3})+)(?:[.,]00?)?")
# What systems write where no rule fired.
_NO_RULE = {"", "0", "0.0", "-", "–", "—", "na", "n/a", "nan", "none", "null", "false", "no"}


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


def folded(name: str) -> str:
    """The same for `Loan Amount`, ` loan_amount` and `LOAN-AMOUNT`."""
    return re.sub(r"[\s_-]+", "_", tidy(name).casefold())


def match(name: str, known: Collection[str]) -> str | None:
    """The one known name that is meant, if there is one."""
    if name in known:
        return name
    wanted = folded(name)
    near = [other for other in known if folded(other) == wanted]
    return near[0] if len(near) == 1 else None


def wording(text: str) -> str:
    """The same for texts that a reader would take for one: `Rent`, `RENT` and `rent.`."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def label_key(label: object) -> str:
    """The same for 1, "1.0" and true, and for texts that differ in case or padding."""
    text = wording(tidy(str(label)))
    if whole := re.fullmatch(r"(-?)0*(\d+)(?:[.,]0+)?", text):
        return whole[1] + whole[2]
    return {"true": "1", "false": "0"}.get(text, text)


def label_keys(labels: object) -> set[str]:
    """Of one label, or of a tuple of them."""
    return set(map(label_key, labels if isinstance(labels, tuple) else [labels]))


def unclaimed(applies: Mapping[str, object], values: Mapping[str, object]) -> list[str]:
    """The columns of a model's `applies` that are given, with a value that it does not list."""
    given = {it: str(values[key]) for it in applies if (key := match(it, [*map(str, values)]))}
    texts = {name: (it, "") if it in ("None", "nan", "<NA>") else it for name, it in given.items()}
    return [name for name, it in texts.items() if not label_keys(it) & label_keys(applies[name])]


@lru_cache(maxsize=4_096)
def is_base_value(name: str) -> bool:
    """Whether a name among contributions is that of their baseline, and so of no feature."""
    return bool(_BASE.fullmatch(re.sub(r"[\W_]", "", name.lower())))


def quoted(names: Collection[object], most: int = 8) -> str:
    shown = ", ".join(f'"{one_line(str(name), 60)}"' for name in list(names)[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def listed_reasons(cell: str) -> list[str]:
    """A cell may list several. Between codes with no spaces, a comma separates them too."""
    is_codes = re.fullmatch(r"(?!\[)[^\s,;|]+(?:, ?[^\s,;|]+)+", cell.strip())
    parts = cell_items(cell.replace(",", ";") if is_codes else cell)
    return list(dict.fromkeys(part for part in parts if part.casefold() not in _NO_RULE))


class IdIndex:
    """Finds the data's row for a logged id: as written or, if only one fits, as a number."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._rows = {name: row for row, name in enumerate(ids)}
        self._respelled: dict[str, int | None] | None = None

    def row(self, logged: str) -> int | None:
        if (row := self._rows.get(logged)) is not None:
            return row
        if self._respelled is None:
            self._respelled = {}
            for name, row in self._rows.items():
                if (plain := _plain(name)) != name:
                    taken = plain in self._respelled or plain in self._rows
                    self._respelled[plain] = None if taken else row
        plain = _plain(logged)
        return self._respelled.get(plain, self._rows.get(plain))


def respelled(logged: Iterable[str], ids: Iterable[str]) -> dict[str, str]:
    """The data's id for each logged id that has one."""
    known = list(ids)
    index = IdIndex(known)
    return {name: known[row] for name in logged if (row := index.row(name)) is not None}


def _plain(name: str) -> str:
    """Without what a spreadsheet adds to or takes from an id that is a number."""
    name = tidy(name).removeprefix("'")
    whole = _WHOLE.fullmatch(name)
    return (re.sub(r"\D", "", whole[1]).lstrip("0") or "0") if whole else name
