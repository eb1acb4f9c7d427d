"""From a letter's file to its text. What is not read becomes a comment, which no reader clears."""

import email.policy
import re
import zlib
from io import BytesIO
from pathlib import Path
from statistics import median_low
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

from pytest_llmxai.reading.markup import HTML_DOCUMENT, Visible, visible
from pytest_llmxai.study import limits
from pytest_llmxai.study.errors import StudyError

_EMAIL = re.compile(rb"(?i)(?:[\w-]+:.*\n|[ \t].*\n)*?(?:mime-version|content-type|received):")
_NO_WRAP = re.compile(r":\n|\n(?:\(?(?:\d\d?|[a-h])[.)]|[^\w\s(&]|\[.?\]|_+[xX]?_+) ")
_AFTER_LIST = re.compile(r"(?m)(?<=[\w)])\n(?=[A-Z].*[.:]$)")  # a sentence after a bare line
_NOT_SHOWN = re.compile(r'(?i)<w:(?:(?:vanish|dstrike)/|del |txbxContent|color w:val="f{6})')
_PAGE_NUMBER = re.compile(r"Page \d+(?: of \d+)?")
_MARGIN = re.compile(r".*/(header|footer)\w*\.xml")
_LARGE_IMAGE = re.compile(r' cy="(?:[2-9]|\d\d)\d{6}"')  # over 2.2 inches high


def letter_text(file: Path | bytes) -> str:
    """Raises StudyError, which quotes nothing from the file, if it cannot be checked."""
    try:
        _limit(len(file) if isinstance(file, bytes) else file.stat().st_size, limits.LETTER_BYTES)
        data, kind = (file, "") if isinstance(file, bytes) else (file.read_bytes(), file.suffix)
        if (read := _read(data, kind.lower())) is None:
            return data.decode("utf-8-sig", "backslashreplace")
    except ImportError:
        raise StudyError('it needs an extra: pip install "pytest-llmxai[documents]"') from None
    except Exception as error:  # the libraries raise errors of many kinds
        cause = "it is missing, encrypted, broken or not UTF-8. Save the letter again."
        raise error if isinstance(error, StudyError) else StudyError(cause) from None
    if not read.text.strip():
        raise StudyError("it has no text, and may be a scan. Give the letter that was printed.")
    text = re.sub(r"[\\<~]|&(?=#?\w+;)|(?<=\])\(", r"\\\g<0>", read.text.strip())  # not Markdown
    return "\n\n".join([text, *(f"<!-- {it.replace('>', ' ')} -->" for it in read.hidden)])


def _limit(size: int, limit: int, unit: str = "bytes") -> None:
    if size > limit:
        raise StudyError(f"it is over the limit of {limit:,} {unit}. Give the letter alone.")


def _read(data: bytes, suffix: str) -> Visible | None:
    if (is_pdf := suffix == ".pdf" or data[:5] == b"%PDF-") or suffix == ".docx" or 0 in data[:64]:
        text, hidden = _pdf(data) if is_pdf else _docx(data)
        return Visible(_AFTER_LIST.sub("\n\n", text), hidden)
    if _EMAIL.match(data := data.removeprefix(b"\xef\xbb\xbf")) or suffix == ".eml":
        data = b"\n".join(map(bytes.rstrip, data.splitlines()))  # mail servers may pad lines
        return _email(email.message_from_bytes(data, policy=email.policy.default))
    is_html = suffix in (".html", ".htm") or HTML_DOCUMENT.match(data[:200].decode("latin-1"))
    return visible(f"<html>{data.decode()}") if is_html else None


def _email(part: Any) -> Visible:
    kind, content = part.get_content_type(), part.get_payload(decode=True)
    _limit(len(list(part.walk())), limits.LETTER_PAGES, "parts")
    hidden = ["A part of the email is broken."] * bool(part.defects)
    read = [_email(inner) for inner in part.get_payload()] if part.is_multipart() else []
    if kind in ("text/plain", "text/html"):
        read = [visible("<html>" * (kind == "text/html") + part.get_content())]
    elif content and not (part["content-id"] and kind[:5] == "image" and len(content) < 30_000):
        found = None if kind[:5] == "image" else _read(content, "")  # a small inline one is a logo
        read = [found if found and found.text else Visible("", ["An attachment is not read."])]
    # A letter is often there twice: as text and as HTML, or in the body and attached.
    texts = list({re.sub(r"[\s*•#|-]", "", it.text): it.text for it in read}.values())
    while kind == "multipart/alternative" and texts[1:]:
        hidden.append(f"Another version of the email says: {texts.pop(0)}")
    hidden += [text for it in read for text in it.hidden]
    return Visible("\n\n".join([part.get("subject", ""), *texts]).strip(), hidden)


def _docx(data: bytes) -> Visible:
    import mammoth

    file = ZipFile(BytesIO(data))
    _limit(sum(it.file_size for it in file.filelist), limits.UNPACKED_BYTES, "bytes unpacked")
    page = mammoth.convert(file.fp, convert_image=lambda _: [], ignore_empty_paragraphs=False)
    hidden = [it.message for it in page.messages if "ignored" in it.message]
    margins: dict[str, list[str]] = {"header": [], "footer": []}
    for name in file.namelist():
        xml, margin = file.read(name).decode(errors="replace"), _MARGIN.fullmatch(name)
        if margin:
            margins[margin[1]].append(_margin_text(xml))
        if re.search("/(comments|diagrams|charts)", name) and ":t>" in xml:
            hidden.append("A comment or chart is not read.")
        elif (margin or "/document" in name) and (
            _NOT_SHOWN.search(xml) or _LARGE_IMAGE.search(xml)
        ):
            hidden.append("Hidden or deleted text, a text box or a large image is not read.")
        hidden += ["A style hides text."] * ("/styles" in name and "<w:vanish/>" in xml)
    # A paragraph is a line, unless it is a table's cell. An empty one is a blank line.
    html = re.sub(r"(?<=<t[dh]>)<p>|</p>(?=</t[dh]>)", "", page.value).replace("<p></p>", "<hr>")
    shown = visible("<html>" + re.sub("(</?)p>", r"\1div>", html))
    parts = dict.fromkeys([*margins["header"], shown.text, *margins["footer"]])
    return Visible("\n\n".join(parts) if shown.text.strip() else "", shown.hidden + hidden)


def _margin_text(xml: str) -> str:
    """Of a header or footer, which mammoth leaves out. A tab starts a new line."""
    marks = {"p": "\n", "br": "\n", "tab": "\n", "ptab": "\n", "noBreakHyphen": "-"}
    nodes = ((it.tag.rpartition("}")[2], it.text) for it in ElementTree.fromstring(xml).iter())
    text = "".join((words or "") if tag == "t" else marks.get(tag, "") for tag, words in nodes)
    return "\n".join(filter(None, map(str.strip, _PAGE_NUMBER.sub("", text).splitlines())))


def _pdf(data: bytes) -> Visible:
    import pdfplumber

    size, lines, hidden = 0, [], []
    for stream in re.findall(rb"(?s)stream\r?\n(x[\x01^\x9c\xda].*?)(?:endstream|\Z)", data):
        size += len(zlib.decompressobj().decompress(stream, limits.UNPACKED_BYTES + 1))
        _limit(size, limits.UNPACKED_BYTES, "bytes unpacked")
    _limit(len(pages := pdfplumber.open(BytesIO(data)).pages), limits.LETTER_PAGES, "pages")
    for page in pages:
        found = page.extract_text_lines(x_tolerance_ratio=0.15)
        lines += [it for it in found if not _PAGE_NUMBER.fullmatch(it["text"])]
        images = sum(it["width"] * it["height"] for it in page.images) / page.width / page.height
        if (
            (images > 1 / 8 if found else page.objects.keys() & {"image", "curve"})
            or any(it["data"]["Subtype"].name != "Link" for it in page.annots)
            or any(it["non_stroking_color"] in ((1,), (1, 1, 1)) for it in page.chars)
            or any(_alters(it, found, page.height) for it in (*page.lines, *page.rects))
        ):
            hidden.append(f"Page {page.page_number} has an image, form, comment or hidden text.")
    return Visible(_unwrapped(lines), hidden)


def _alters(shape: Any, lines: list[Any], page_height: float) -> bool:
    """Whether a drawn shape is a tick box, or may strike out or cover a line of text."""
    if 5 < shape["width"] < 16 and 5 < shape["height"] < 16:
        return True
    is_mark = shape["width"] > 5 and (shape["fill"] or shape["height"] < 3)
    return (is_mark and shape["height"] < page_height / 2) and any(
        shape["top"] - 2 < (it["top"] + it["bottom"]) / 2 < shape["bottom"] + 2
        and max(shape["x0"], it["x0"]) < min(shape["x1"], it["x1"])
        for it in lines
    )


def _unwrapped(lines: list[Any]) -> str:
    """A line was wrapped if the next word had no room on it. A wide step is a blank line."""
    right, steps, text = max([400, *(it["x1"] for it in lines)]), [], ""
    for above, line in zip(lines[:1] + lines, lines, strict=False):
        words = re.sub(r"^(?:[\uf0b7\uf0a7]|\(cid:127\)) ?", "• ", line["text"])
        width = line["chars"][: len(words.split()[0]) + 1][-1]["x1"] - line["x0"]
        step = (line["top"] - above["top"]) / (line["bottom"] - line["top"])  # in letter heights
        is_full = above["x1"] + width > right and not _NO_WRAP.search(f"{above['text']}\n{words}")
        steps.append((0 if is_full and step < 1.8 else step or -1, words))
    usual = median_low([step for step, _ in steps if step > 0.8] or [0])
    for step, words in steps:
        text += ("\n" * (1 + (step > 1.3 * usual)) if step else " " * (text[-1:] != "-")) + words
    return text
