"""The file through which the engine hands its results to pytest's processes.

Each line is a key, a tab and a JSON record. A later line replaces an earlier one with its key.
"""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from pytest_llmxai.evidence.cases import Case
from pytest_llmxai.evidence.scores import Status
from pytest_llmxai.study.errors import StudyError

Record = TypeVar("Record")
_BLOCK = 1 << 16
_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.05


class CaseEntry(msgspec.Struct, array_like=True):
    """What a case's test needs. The whole case comes only if it is invalid, or a team checks it."""

    status: Status
    error: str | None
    skip: str | None
    metrics: dict[str, float | None]
    case: Case | None = None


class GateEntry(msgspec.Struct):
    """What a gate's test needs. With `by`, it stands for the verdicts of all the groups."""

    held: bool
    message: str
    properties: list[tuple[str, str]]


class SharedFolder:
    """The private folder of one pytest run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.selection = folder / "selection.json"
        self.journal = folder / "journal"
        self.running = folder / "running"  # there until the journal is whole
        self._ended = folder / "ended"

    def write_selection(self, record: object) -> None:
        """Every worker writes the same, so the file is replaced in one step."""
        try:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            draft = self.folder / f"draft-{os.getpid()}"
            draft.write_bytes(msgspec.json.encode(record))
            draft.replace(self.selection)
        except OSError as error:
            raise _unwritable(self.folder, error) from None

    def open(self) -> None:
        try:
            self.journal.touch()
            self.running.write_bytes(b" " * 4096)  # room for a message when the disk is full
        except OSError as error:
            raise _unwritable(self.folder, error) from None

    def end(self, message: str) -> None:
        """Tell the tests that still wait why their results will not come."""
        with suppress(OSError), self.running.open("r+b") as file:
            file.write(message.encode())
        with suppress(OSError):
            self.running.replace(self._ended)

    def exit_message(self) -> str:
        if not self.journal.exists():
            return (
                f"{self.folder} was removed while the run needed it. The replies so far are "
                "stored: run again, with TMPDIR set to a folder that nothing cleans meanwhile."
            )
        said = self._ended.read_text("utf-8", "replace").strip() if self._ended.exists() else ""
        return said or "The run stopped before this test had its result."


def _unwritable(folder: Path, error: OSError) -> StudyError:
    return StudyError(
        f"The temporary folder {folder.parent} cannot be written: {error.strerror}. Free some disk "
        "space, or name another folder in TMPDIR. The replies so far are stored."
    )


def case_key(cell: int, slot: int) -> bytes:
    """`cell` is its place in the selection, and `slot` is position * repeats + repeat."""
    return b"%d %d" % (cell, slot)


def cell_key(cell: int) -> bytes:
    return b"cell %d" % cell


def gate_key(cell: int, index: int) -> bytes:
    return b"gate %d %d" % (cell, index)


class JournalWriter:
    """Keeps what a full disk would not take, so that no line ever has a gap in it."""

    def __init__(self, path: Path) -> None:
        # Not created here: if it is gone, so is the run, and nobody would remove it again.
        self._file = path.open("r+b", buffering=0)
        self._unwritten = bytearray()

    def add(self, key: bytes, record: object) -> None:
        self._unwritten += b"%b\t%b\n" % (key, msgspec.json.encode(record))
        if len(self._unwritten) > _BLOCK:
            self.flush()

    def flush(self) -> None:
        try:
            while self._unwritten:
                del self._unwritten[: self._file.write(self._unwritten)]
        except OSError as error:
            raise _unwritable(Path(self._file.name).parent, error) from None


class JournalReader:
    """Holds only each record's place, so that its memory does not grow with the replies."""

    def __init__(self, shared: SharedFolder) -> None:
        self._shared = shared
        self._parent = os.getppid() if "PYTEST_XDIST_WORKER" in os.environ else None
        self._file: BinaryIO | None = None
        self._places: dict[bytes, int] = {}
        self._end = 0

    def get(self, key: bytes, kind: type[Record]) -> Record | None:
        """The record, if it has been written."""
        if key not in self._places:
            self._read_new_lines()
        if self._file is None or key not in self._places:
            return None
        self._file.seek(self._places[key])
        return msgspec.json.decode(self._file.readline(), type=kind)

    def wait_for(self, key: bytes, kind: type[Record]) -> Record | None:
        """None if the record will never come, since the engine or a worker's pytest has ended."""
        pause, has_ended = _FIRST_PAUSE, False
        while (found := self.get(key, kind)) is None and not has_ended:
            time.sleep(pause)
            pause = min(_LONGEST_PAUSE, pause * 2)
            # Asked before the next read, so that the engine's last lines are never missed.
            has_ended = (
                self._parent not in (None, os.getppid()) or not self._shared.running.exists()
            )
        return found

    def open(self) -> bool:
        """Whether the journal can be read. Once open, it outlasts the removal of its folder."""
        with suppress(FileNotFoundError):
            self._file = self._file or self._shared.journal.open("rb")
        return self._file is not None

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _read_new_lines(self) -> None:
        self.open()
        if self._file is None:
            return
        self._file.seek(self._end)
        for line in self._file:
            if not line.endswith(b"\n"):
                break
            start = line.index(b"\t") + 1
            self._places[line[: start - 1]] = self._end + start
            self._end += len(line)
