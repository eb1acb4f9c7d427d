"""Opening a file that may be gzipped, and telling its format by its content."""

import gzip
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, Literal, cast

from pytest_llmxai.data.input_files import InputFile, too_large
from pytest_llmxai.study import limits
from pytest_llmxai.study.errors import StudyError

Format = Literal["parquet", "workbook", "text"]
MOST_COLUMNS = 10 * limits.FEATURES
_FORMATS: dict[bytes, Format] = {
    b"PAR1": "parquet",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
}


@contextmanager
def opened(source: InputFile) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked as they are read."""
    try:
        with source.path.open("rb") as file:
            zipped = file.peek(2).startswith(b"\x1f\x8b")
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if zipped else file
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise StudyError(f"{source.label} is damaged or cut short. Export it again.") from None


@contextmanager
def seekable(source: InputFile) -> Iterator[IO[bytes]]:
    """For formats that are read from the end. A gzipped file would be unpacked for each jump."""
    with opened(source) as file:
        if not isinstance(file, gzip.GzipFile):
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            while block := file.read(1 << 20):
                copy.write(block)
                if copy.tell() > limits.DATA_BYTES:
                    raise too_large(source.label)
            copy.seek(0)
            yield copy


@contextmanager
def open_parquet(source: InputFile) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        # With a buffer, a large row group is read a page at a time.
        with (
            seekable(source) as raw,
            pyarrow.parquet.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False) as file,
        ):
            check_width(source.label, file.metadata.num_columns)
            yield file
    except (pyarrow.ArrowException, OSError):
        raise StudyError(f"{source.label} is a damaged Parquet file. Export it again.") from None


def check_width(label: str, width: int) -> None:
    if width > MOST_COLUMNS:
        raise StudyError(
            f"{label} has {width:,} columns, over the limit of {MOST_COLUMNS:,}. "
            "Export only those that the model uses."
        )


def format_of(source: InputFile) -> Format:
    with opened(source) as file:
        return _FORMATS.get(file.read(4), "text")


def is_undecoded(text: str) -> bool:
    """Whether text that was read with "surrogateescape" had bytes outside its encoding."""
    return not text.isascii() and bool(re.search("[\udc80-\udcff]", text))
