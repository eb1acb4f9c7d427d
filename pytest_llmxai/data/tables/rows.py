"""A table read a row at a time, for logs and small tables. Only Parquet needs pyarrow."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice
from typing import IO, Any, NamedTuple

from pytest_llmxai.data.input_files import InputFile
from pytest_llmxai.data.tables.dialect import (
    NULLS,
    UNCLOSED,
    WRAPPED,
    Dialect,
    column_names,
    find_dialect,
    no_rows,
    not_text,
)
from pytest_llmxai.data.tables.formats import format_of, is_undecoded, open_parquet, opened
from pytest_llmxai.data.tables.names import tidy
from pytest_llmxai.data.tables.workbook import cell_text, read_sheet
from pytest_llmxai.study import limits
from pytest_llmxai.study.errors import StudyError


class Row(NamedTuple):
    """One row of a table. Its cells are text, but for Parquet, where they keep their types."""

    number: int  # as a spreadsheet shows it
    cells: Sequence[Any]  # one for each header, or fewer if the row is a remark
    problem: str | None = None  # why it cannot be read, and the remedy


def stream_rows(
    source: InputFile,
    encoding: str,
    expected: Sequence[str],
    above: list[Sequence[str]] | None = None,
) -> tuple[list[str], Iterator[Row]]:
    """The header, and the rows under it. Empty rows and repeats of the header are left out.

    The rows above the header are added to `above`.
    """
    match format_of(source):
        case "parquet":
            with open_parquet(source) as file:
                return column_names(source.label, file.schema_arrow.names), _parquet_rows(source)
        case "workbook":
            header, body, titles = read_sheet(source, None, expected)
            texts = (list(map(cell_text, row)) for row in body)
            rows: Iterator[Row] = map(Row, count(len(titles) + 2), texts)
        case "text":
            dialect = find_dialect(source, encoding, expected)
            header, titles = dialect.header, dialect.above
            rows = _text_rows(source, encoding, dialect)
    if above is not None:
        above += titles
    names = column_names(source.label, header)
    return names, (row for row in rows if row.problem or _holds_data(row.cells, names))


def read_rows(
    source: InputFile,
    encoding: str,
    expected: Sequence[str],
    starts_row: Callable[[str], bool] = lambda _: False,
) -> tuple[list[str], list[tuple[int, dict[str, str]]]]:
    """A small table: its header, and each row's number with its trimmed text by header.

    A short row is a remark, unless it has several cells and `starts_row` knows the first.
    """
    header, stream = stream_rows(source, encoding, expected)
    rows: list[tuple[int, dict[str, str]]] = []
    characters = 0
    for number, cells, problem in stream:
        characters += sum(len(str(cell)) for cell in cells)
        is_long = characters > limits.SMALL_TABLE_CHARACTERS
        if is_long or len(rows) * len(header) > limits.SMALL_TABLE_CELLS:
            raise StudyError(
                f"{source.label} is over the limit of {limits.SMALL_TABLE_CELLS:,} cells or "
                f"{limits.SMALL_TABLE_CHARACTERS:,} characters. Check that it is the right file."
            )
        if problem:
            raise StudyError(f"{source.label}, row {number}: {problem}")
        if len(cells) >= len(header):
            texts = zip(header, map(cleaned, cells), strict=False)
            rows.append((number, {name: text for name, text in texts if name}))
        elif len(short := re.split("[,;\t|]", cells[0][2:])) > 1 and starts_row(short[0]):
            raise StudyError(
                f"{source.label}, row {number}: it has too few cells. Give it one for each of "
                f"the header's {len(header)}, even if it is empty."
            )
    if not rows:
        raise no_rows(source.label)
    return [name for name in header if name], rows


def cleaned(cell: object) -> str:
    """A cell's text without padding or protective quotes. It is empty for no value."""
    if isinstance(cell, list):
        return "; ".join(map(cleaned, cell))
    text = "" if cell is None or cell != cell else str(cell).strip()
    if text.endswith('"') and (wrapped := re.match(WRAPPED, text)):
        text = wrapped[1].strip()
    return "" if text in NULLS else text


def _holds_data(cells: Sequence[str], names: list[str]) -> bool:
    if len(cells) >= len(names) and all(
        len(cell) < 200 and tidy(cell).lower() == name.lower()
        for cell, name in zip(cells, names, strict=False)
    ):
        return False
    return any(cell and not cell.isspace() for cell in cells)


def _parquet_rows(source: InputFile) -> Iterator[Row]:
    numbers = count(1)
    with open_parquet(source) as file:
        for batch in file.iter_batches(1_000, use_threads=False):
            for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                yield Row(next(numbers), cells)


def _text_rows(source: InputFile, encoding: str, dialect: Dialect) -> Iterator[Row]:
    taken: list[str] = []  # the lines of the row being read
    room, number = limits.ROW_CHARACTERS, 1

    def limited_lines(text: IO[str]) -> Iterator[str]:
        nonlocal room
        while line := text.readline(room + 1):
            if (room := room - len(line)) < 0:
                raise StudyError(
                    f"{source.label}, row {number}: it is over the limit of "
                    f"{limits.ROW_CHARACTERS:,} characters. Check that the file is a table."
                )
            taken.append(line)
            yield line

    with opened(source) as file:
        text = io.TextIOWrapper(file, encoding, "surrogateescape", newline="")
        lines = limited_lines(text)
        list(islice(lines, dialect.lines_above))
        reader = csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=True)
        for number in count(dialect.lines_above + 1):
            taken.clear()
            room = limits.ROW_CHARACTERS
            try:
                cells = next(reader, None)
            except UnicodeError:
                raise StudyError(f"{source.label} {not_text(encoding)}") from None
            except csv.Error:
                limit = csv.field_size_limit()
                yield Row(number, [], f"a cell is over {limit:,} characters long, or {UNCLOSED}")
                continue
            if cells is None:
                return
            written = "".join(taken)
            if is_undecoded(written):
                yield Row(number, [], f"it {not_text(encoding)}")
            elif written.count('"') % 2 and not _is_well_quoted(taken, dialect):
                yield Row(number, [], UNCLOSED)
            elif (fitted := dialect.fitted(cells)) is None:
                yield Row(number, [], dialect.misfit(len(cells)))
            else:
                yield Row(number, fitted)


def _is_well_quoted(lines: list[str], dialect: Dialect) -> bool:
    """An odd quote may be part of the text, as in a size in inches."""
    try:
        list(csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True
