"""HTML from function calls and from the files in fragments/. Any other text is escaped."""

from collections.abc import Iterable
from html import escape
from pathlib import Path
from string import Template
from typing import TypeAlias
from urllib.parse import urlencode

from pytest_llmxai.study.text import printable

Content: TypeAlias = "str | int | Iterable[Content] | None"


class Html(str):
    """Text that is already markup."""

    __slots__ = ()


def tag(kind: str, /, *children: Content, **attributes: str | int | None) -> Html:
    """An element from "name.class.class". An attribute that is None or False is left out."""
    name, *classes = kind.split(".")
    opening = name
    for key, value in {"class": " ".join(filter(None, classes)) or None, **attributes}.items():
        if value is not None and value is not False:
            opening += f" {key.replace('_', '-')}"
            opening += "" if value is True else f'="{as_text(str(value))}"'
    return Html(f"<{opening}>{join(children)}</{name}>")


def fragment(name: str, **slots: Content) -> Html:
    """A file of fixed markup, with each `$slot` filled in."""
    markup = (Path(__file__).with_name("fragments") / f"{name}.html").read_text("utf-8")
    filled = {slot: join(content) for slot, content in slots.items()}
    return Html(Template(" ".join(markup.split())).substitute(filled))


def join(content: Content) -> Html:
    """Nested content as markup. None, a bool and 0 give nothing, so `x and tag(...)` works."""
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return Html(as_text(content))
    if content is None or isinstance(content, int):
        return Html()
    return Html("".join(map(join, content)))


def separated(separator: str, parts: Iterable[Content]) -> Html:
    return Html(as_text(separator).join(filter(None, map(join, parts))))


def as_text(text: str) -> str:
    return escape(text if text.isprintable() else printable(text))


def section(name: str, title: str, *children: Content) -> Html:
    return tag("section", tag("h2", title), children, id=name)


def definitions(entries: Iterable[tuple[Content, Content]]) -> Html:
    return join((tag("dt", term), tag("dd", text)) for term, text in entries)


def cases_address(**choices: str | int) -> str:
    """The address of the list of cases under these choices, as address.js reads it."""
    return f"#cases?{urlencode(choices)}"
