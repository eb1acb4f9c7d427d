"""A column with the reasons that rules outside the model gave."""

import re

from pytest_llmxai.study.paths import cell_items

# What systems write where no rule fired.
_NO_RULE = {"", "0", "0.0", "-", "–", "—", "na", "n/a", "nan", "none", "null", "false", "no"}


def listed_reasons(cell: str) -> list[str]:
    """A cell may list several. Between codes with no spaces, a comma separates them too."""
    is_codes = re.fullmatch(r"(?!\[)[^\s,;|]+(?:, ?[^\s,;|]+)+", cell.strip())
    parts = cell_items(cell.replace(",", ";") if is_codes else cell)
    return list(dict.fromkeys(part for part in parts if part.casefold() not in _NO_RULE))
