"""The records of a log in any format, before it is known where their ids and replies are."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_llmxai.data.input_files import InputFile
from pytest_llmxai.data.tables.formats import format_of
from pytest_llmxai.data.tables.json_records import BadLine, JsonRecords, Numbered, is_json
from pytest_llmxai.data.tables.rows import stream_rows
from pytest_llmxai.logs.documents import as_json, is_like_a_letter
from pytest_llmxai.logs.letter_files import letter_text
from pytest_llmxai.study import limits
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.text import read_text

_TEXTS = ("", ".txt", ".text", ".md", ".json")
_DOCUMENTS = (".html", ".htm", ".eml", ".pdf", ".docx")
_SYSTEM_FILE = re.compile(
    r"(?i)thumbs\.db|desktop\.ini|__macosx|\.(?:ds_store|_.*|git.*|keep|ipynb_checkpoints|.*\.swp)"
)
_ID = re.compile(r"(?!\d+[-/.]\d+[-/.]\d+$)\S*\d\S*")  # and no date


class TableRecords:
    """A CSV file, a workbook or a Parquet file."""

    unit = "row"

    def __init__(self, source: InputFile, encoding: str, expected: Sequence[str]) -> None:
        self._source, self._encoding, self._expected = source, encoding, expected
        self.is_text = format_of(source) != "parquet"  # its cells cannot be lists or objects
        self.header, self.sha256 = stream_rows(source, encoding, expected)[0], source.sha256

    def __iter__(self) -> Numbered:
        above: list[Sequence[str]] = []
        header, rows = stream_rows(self._source, self._encoding, self._expected, above)
        for number, titles in enumerate(above, 1):
            filled = [cell.strip() for cell in titles if cell.strip()]
            if any(map(is_like_a_letter, filled)) or (filled[1:] and _ID.fullmatch(filled[0])):
                yield number, BadLine("it is above the header, and may hold a reply. Move it down.")
        for number, cells, problem in rows:
            values = cells if self.is_text else map(as_json, cells)
            yield number, BadLine(problem) if problem else tuple(zip(header, values, strict=False))


class LetterFiles:
    """A folder with a file for each applicant, named by the id, in the order of the names."""

    unit = "file"
    header: Sequence[str] = ()
    is_text = False

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names = sorted(path.relative_to(folder).as_posix() for path in _files(folder, set()))

    def __iter__(self) -> Numbered:
        for number, name in enumerate(self._names, 1):
            path = self._folder / name
            try:
                if (suffix := path.suffix.lower()) not in _TEXTS + _DOCUMENTS or not path.is_file():
                    raise StudyError("it is no text, HTML, .eml, PDF or DOCX file. Move it away.")
                most = 4 * limits.REPLY_CHARACTERS
                text = read_text(path, "it", most) if suffix in _TEXTS else letter_text(path)
                yield number, (("instance", path.stem), ("reply", text))
            except StudyError as error:
                (bad := BadLine(str(error))).instance = path.stem
                yield number, bad

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for _, record in self:
            digest.update(ascii(record).encode())
        return digest.hexdigest()


def _files(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Links are followed once. A folder that cannot be listed stands for its files."""
    seen.add(folder.resolve())
    try:
        paths = sorted(path for path in folder.iterdir() if not _SYSTEM_FILE.fullmatch(path.name))
    except OSError:
        yield folder
        return
    for path in paths:
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _files(path, seen)


Records = JsonRecords | TableRecords | LetterFiles


def open_records(source: InputFile, encoding: str, expected: Sequence[str]) -> Records:
    """`expected` names help to find a table's header."""
    if source.path.is_dir():
        return LetterFiles(source.path)
    try:
        if format_of(source) == "text" and is_json(source):
            return JsonRecords(source)
    except OSError as error:
        raise StudyError(
            f"{source.label} cannot be read: {error.strerror}. Check the path; "
            "those in a study start from the study file's folder."
        ) from None
    return TableRecords(source, encoding, expected)
