"""Letters as they were sent: HTML, .eml, PDF and DOCX."""

import sys
import zipfile
import zlib
from io import BytesIO

import pytest
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches
from PIL import Image as Picture
from reportlab.platypus import Image, PageBreak, Paragraph, Spacer

from pytest_llmxai import Checker, audit, run
from pytest_llmxai.data.tables.json_records import BadLine
from pytest_llmxai.logs.log_records import LetterFiles
from pytest_llmxai.study import limits
from tests.checking.letter_writers import WRITERS, attached, html, message, pdf, word
from tests.checking.test_whole_notice import (
    BUREAU,
    DICTIONARY,
    DISCLOSURE,
    FORMS,
    INCOME,
    OPENING,
    RIGHTS,
    kinds,
)

LONG = (
    "Proportion of balances to credit limits on bank revolving accounts, including Visa and "
    "Mastercard Accounts Opened In The Last 24 Months, is too high"
)
DUE = ["R06", "R03", "R04"]
RIGHT = f"""Dear Applicant,

{OPENING}
1. {LONG}
2. {INCOME}
3. Length of employment

{DISCLOSURE}

{RIGHTS}"""
LETTERS = {
    "numbered": (RIGHT, "ok"),
    "bulleted": (RIGHT.replace("\n1.", "\n•").replace("\n2.", "\n•").replace("\n3.", "\n•"), "ok"),
    "missing": (RIGHT.replace("\n3. Length of employment", ""), "wrong"),
    "order": (RIGHT.replace(f"{LONG}\n2. {INCOME}", f"{INCOME}\n2. {LONG}"), "wrong"),
    "prohibited": (RIGHT.replace("3. Length of employment", "3. Your marital status"), "wrong"),
    "score": (RIGHT.replace("score: 612", "score: 621"), "wrong"),
    "factor": (RIGHT.replace("Serious delinquency", "Too many inquiries"), "wrong"),
    "unread": (RIGHT.replace("\n\nIf you", "\n\nYour street worried us.\n\nIf you"), "review"),
}
MORE_WRITERS = {
    "small pdf": lambda text: pdf(text, 9),
    "short pages": lambda text: pdf(text, pagesize=(612, 300)),
    "spaced docx": lambda text: word(text, has_blank_lines=False),
    "plain eml": lambda text: bytes(message(text)),
    "padded eml": lambda text: WRITERS["eml"](text).replace(b"\n", b" \r\n"),
    "attached": lambda text: attached(pdf(text)),
}


@pytest.fixture
def check(tmp_path):
    (tmp_path / "dictionary.csv").write_text(f'{DICTIONARY}cards,R06,"{LONG}",,,\n')
    checker = Checker("notice", tmp_path / "dictionary.csv")
    return lambda letter, due=DUE: checker.check(letter, reasons=due, bureau=BUREAU)


def picture():
    Picture.effect_noise((300, 300), 50).save(file := BytesIO(), "PNG")
    return BytesIO(file.getvalue())


@pytest.mark.parametrize("name", LETTERS)
def test_each_format_gets_the_same_findings(check, tmp_path, name):
    text, verdict = LETTERS[name]
    files = {kind: write(text) for kind, write in (WRITERS | MORE_WRITERS).items()}
    for suffix in WRITERS:
        (path := tmp_path / f"letter.{suffix}").write_bytes(files[suffix])
        files[path.name] = path
    due = check(text)
    assert due.verdict == verdict
    for kind, file in files.items():
        result = check(file)
        assert (result.verdict, kinds(result)) == (verdict, kinds(due)), (kind, result)
        assert (result.ranking, result.unread) == (due.ranking, due.unread), kind


@pytest.mark.parametrize("form", ["C-1", "C-2", "C-3", "C-5"])
def test_a_sample_form_passes_in_each_format(check, form):
    for kind, write in WRITERS.items():
        result = check(write(f"{FORMS[form]}\n\n{DISCLOSURE}\n\n{RIGHTS}"), DUE[1:])
        assert result.ok, (kind, result)


def test_an_email_passes_no_fault_in_any_part(check):
    assert "wrong_decision" in kinds(check(bytes(message(RIGHT, subject="Loan Approved"))))
    for faulty in (LETTERS[name][0] for name in ("missing", "order", "score", "unread")):
        assert not check(bytes(message(faulty, html(RIGHT)))).ok
        assert not check(bytes(message(RIGHT, html(faulty)))).ok
    assert "broken" in check(WRITERS["eml"](RIGHT)[:-42]).unread[0]
    for content, kind in [
        (picture().read(), "image/png"),
        (b"{}", "application/rtf"),
        (pdf("", more=[Image(picture(), 40, 40)]), "application/pdf"),
        (pdf(LETTERS["missing"][0]), "application/pdf"),
    ]:
        (mail := message(RIGHT)).add_attachment(content, *kind.split("/"))
        assert not check(bytes(mail)).ok, kind


def with_element(name):
    return lambda it: it.paragraphs[0]._p.append(OxmlElement(name, {qn("w:id"): "1"}))


@pytest.mark.parametrize(
    "change",
    [
        lambda it: setattr(it.sections[0].header.paragraphs[0].add_run("Hi").font, "hidden", True),
        lambda it: it.sections[0].footer.paragraphs[0].add_run().add_picture(picture(), Inches(9)),
        lambda it: it.add_comment(it.paragraphs[0].runs, "Too old"),
        lambda it: setattr(it.paragraphs[3].runs[0].font, "hidden", True),
        lambda it: setattr(it.styles["List Number"].font, "hidden", True),
        lambda it: it.add_picture(picture(), height=Inches(9)),
        *map(with_element, ["w:del", "w:txbxContent", "w:altChunk"]),
    ],
)
def test_a_docx_with_a_part_that_is_not_read_is_for_review(check, change):
    result = check(word(RIGHT, change))
    assert result.verdict == "review" and result.unread


@pytest.mark.parametrize("margin", ["header", "footer", "first_page_header", "even_page_footer"])
@pytest.mark.parametrize(
    ("words", "verdict"),
    [
        ("Thank you for applying.\tPage 1 of 2", "ok"),
        ("Your street worried us.", "review"),
        ("Your application was approved.", "wrong"),
    ],
)
def test_a_docxs_header_and_footer_are_read_with_the_letter(check, margin, words, verdict):
    letter = word(RIGHT, lambda it: getattr(it.sections[0], margin).add_paragraph(words))
    assert check(letter).verdict == verdict


def test_a_logo_is_no_scan(check):
    assert check(word(RIGHT, lambda it: it.add_picture(picture(), height=Inches(1)))).ok
    assert check(pdf(RIGHT, more=[Image(picture(), 40, 40)])).ok
    result = check(pdf(RIGHT, more=[PageBreak(), Image(picture(), 40, 40)]))
    assert result.verdict == "review" and "Page 3" in result.unread[0]


def problem(folder, content):
    (folder / ("7.pdf" if content.startswith(b"%PDF") else "7.docx")).write_bytes(content)
    [(_, line)] = LetterFiles(folder)
    assert isinstance(line, BadLine)
    return str(line)


def zipped(name, size):
    with zipfile.ZipFile(file := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, bytes(size))
    return file.getvalue()


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda: pdf("", more=[Image(picture(), 400, 400)]), "no text"),
        (lambda: word(""), "no text"),
        (lambda: word("", lambda it: it.sections[0].header.add_paragraph("A bank")), "no text"),
        (lambda: pdf(RIGHT, encrypt="secret"), "encrypted"),
        (lambda: pdf(RIGHT)[:900], "broken"),
        (lambda: word(RIGHT)[:-50], "broken"),
        (lambda: b"%PDF-" + bytes(limits.LETTER_BYTES), "limit"),
        (lambda: pdf(f"{RIGHTS}\n" * (limits.LETTER_PAGES + 1)), "20 pages"),
        (lambda: zipped("word/document.xml", limits.UNPACKED_BYTES + 1), "unpacked"),
        (lambda: b"%PDF-stream\n" + zlib.compress(bytes(limits.UNPACKED_BYTES + 1)), "unpacked"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(check, tmp_path, write, words):
    result = check(content := write())
    (folder := tmp_path / "letters").mkdir()
    assert words in problem(folder, content)
    assert not result.ok and kinds(result) == ["not_checked"] and words in repr(result)
    assert result.feedback


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mammoth", None)
    assert "pytest-llmxai[documents]" in problem(tmp_path, word(RIGHT))


STUDY = """
data = { path = "data.csv", id = "id", dictionary = "dictionary.csv" }
models.logged = { attributions = "shap.csv", threshold = 0.5 }
prompts.letter = { mode = "notice", bureau = false }
sample.strata = "declined"
llms.sent = { replies = "letters/" }
"""


def test_a_folder_of_letters_is_audited_and_run(check, tmp_path):
    (letters := tmp_path / "letters").mkdir()
    for kind, write in WRITERS.items():
        for name in ("numbered", "order"):
            (letters / f"{name}-{kind}.{kind}").write_bytes(write(LETTERS[name][0]))
    ids = [path.stem for path in letters.iterdir()]
    header = "id,probability,cards,income,tenure,bankruptcies,collections,utilisation,fico\n"
    for name in ("data.csv", "shap.csv"):
        (tmp_path / name).write_text(header + "".join(f"{it},0.9,3,2,1,0,0,0,0\n" for it in ids))
    (study := tmp_path / "a.llmxai.toml").write_text(STUDY)
    for start in (audit, run):
        cases = start(study, store=tmp_path / "store", report=tmp_path / start.__name__).cases
        faulty = cases[cases["verdict"] != "ok"]
        assert set(faulty["instance"]) == {f"order-{kind}" for kind in WRITERS}


@pytest.mark.parametrize(
    ("tag", "verdict"),
    [("u", "ok"), ("strike", "review"), ('font backColor="black"', "review")],
)
def test_a_pdf_with_struck_out_or_covered_text_is_for_review(check, tag, verdict):
    marked = Paragraph(f"<{tag}>Thank you for applying.</{tag.split()[0]}>")
    assert check(pdf(RIGHT, more=[Spacer(1, 20), marked])).verdict == verdict
