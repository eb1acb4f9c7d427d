"""A letter's text as the file that a lender's software would send."""

import re
import textwrap
from email.message import EmailMessage
from functools import cache
from html import escape
from io import BytesIO

import docx
from docx.enum.style import WD_STYLE_TYPE
from markdown_it import MarkdownIt
from reportlab.lib.styles import ParagraphStyle
from reportlab.platypus import PageBreak, Paragraph, SimpleDocTemplate, Spacer

SUBJECT = "Your loan application"


def lines_of(text):
    """Each line's mark, if it is an item of a list, and its words."""
    return [re.fullmatch(r"(?:(\d\.|•|-) )?(.*)", line).groups() for line in text.split("\n")]


def html(text):
    body = MarkdownIt("commonmark", {"breaks": True}).render(text.replace("• ", "- "))
    return f'<!doctype html><meta charset="utf-8"><body>{body}</body>'.encode()


def message(text, page=None, subject=SUBJECT):
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = "loans@example.com", "a@example.com", subject
    mail.set_content("\n".join(textwrap.fill(line, 72) for line in text.split("\n")))
    if page:
        mail.add_alternative(page.decode(), subtype="html")
    return mail


def eml(text):
    return bytes(message(text, html(text)))


def attached(content, kind="application/pdf"):
    mail = message("Dear Applicant,")
    mail.add_attachment(content, *kind.split("/"), filename="letter")
    return bytes(mail)


def pdf(text, size=12, more=(), **options):
    """The legal paragraph is on a second page."""
    story, file = [], BytesIO()
    for mark, words in lines_of(text):
        style = ParagraphStyle("", fontSize=size, leading=size * 1.2, leftIndent=18 * bool(mark))
        story += [PageBreak()] * words.startswith("Notice:")
        story.append(Paragraph(escape(words), style, mark) if words else Spacer(1, size))
    SimpleDocTemplate(file, **options).build([*story, *more])
    return file.getvalue()


@cache
def blank_document():
    """As Word saves it, without the hundred unused table styles of python-docx's template."""
    document, file = docx.Document(), BytesIO()
    for style in list(document.styles):
        if style.type == WD_STYLE_TYPE.TABLE and style.name != "Normal Table":
            style.delete()
    for key, link in list(document.part.rels.items()):
        if link.reltype.endswith("stylesWithEffects"):
            del document.part.rels[key]
    document.save(file)
    return file.getvalue()


def word(text, change=lambda document: None, has_blank_lines=True):
    document, file = docx.Document(BytesIO(blank_document())), BytesIO()
    for mark, words in lines_of(text):
        if words or has_blank_lines:
            document.add_paragraph(words, mark and ("List Number" if mark[1:] else "List Bullet"))
    change(document)
    document.save(file)
    return file.getvalue()


WRITERS = {"txt": str.encode, "html": html, "eml": eml, "pdf": pdf, "docx": word}
