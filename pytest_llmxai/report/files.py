"""The files of a report folder: their names, and which of them are ours to replace."""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from pytest_llmxai.evidence.runs import OwnTest, RunEvidence
from pytest_llmxai.report import report_tables
from pytest_llmxai.report.records import FORMAT, DroppedStudy, RunState
from pytest_llmxai.store.database import OWNER_FILE, OWNER_FOLDER, make_ignored_folder
from pytest_llmxai.study import DEFAULT_REPORT
from pytest_llmxai.study.errors import StudyError

MANIFEST = "manifest.json"
SUMMARY = "summary.json"
MARKDOWN = "summary.md"
CASES = "cases.jsonl"
SHEET = "cases.csv"
TOTALS = "totals.json"  # an audit's
UNCHECKED = "unchecked_lines.csv"  # likewise
REMEDIATION = "remediation.csv"
PASSED = "passed.csv"
UNREAD = "unread.csv"
VALUES = "values.json"
PARTIAL = "partial"  # the folder inside, where a filtered run writes
ASIDE = ".withdrawn"  # holds the older report, whole, until a run has written its own
PAGE = "report.html"
JUNIT = "junit.xml"  # ours after a merge; otherwise pytest's, and left alone
TABLES = {name: f"tables/{name}.csv" for name in report_tables.LAYOUTS}
OF_A_RUN = (
    SUMMARY,
    MARKDOWN,
    PAGE,
    CASES,
    SHEET,
    TOTALS,
    UNCHECKED,
    REMEDIATION,
    PASSED,
    UNREAD,
    VALUES,
    *TABLES.values(),
)
# Whatever a manifest lists, no other path is ever read or removed.
KNOWN = frozenset((*OF_A_RUN, JUNIT))

_DRAFT = ".draft.llmxai"
_REMEDY = "Move it, or choose another folder for the report."


class Listing(msgspec.Struct):
    """What every manifest has, whatever its format. A file with no hash is still being written."""

    format: int
    files: dict[str, str]


def as_json(record: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=2) + b"\n"


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StudyError(
            f"{error.filename or folder}: cannot write the report: {error.strerror}. "
            "Make room or grant access there, or choose another folder for the report."
        ) from None


def studies_in(folder: Path) -> list[str]:
    """The study files that the folder's report covers, or that the reports before it did."""
    return [study.file for study in covered_by(folder / SUMMARY) if "::" not in study.file]


def replaceable(folder: Path, names: Iterable[str]) -> set[str]:
    """The files of the folder's older report. Refuses if one of `names` is someone else's file."""
    ours = _listed(folder)
    if (folder / "tables").is_file():
        raise StudyError(f"{folder / 'tables'} is a file, where a report has a folder. {_REMEDY}")
    for name in names:
        if name not in ours and ((folder / name).exists() or (folder / name).is_symlink()):
            raise StudyError(
                f"{folder / name} would be replaced, but no {MANIFEST} beside it lists it as "
                f"part of a report. {_REMEDY}"
            )
    return ours


def make_private(folder: Path) -> None:
    """Create the folder, and close it to other users unless it is plainly there for more."""
    # A filtered run, or pytest for its JUnit file, may have made the folder on our behalf.
    make_ignored_folder(folder, ours=(PARTIAL, JUNIT))
    ours = {
        MANIFEST,
        PARTIAL,
        ASIDE,
        _DRAFT,
        ".gitignore",
        *(name.partition("/")[0] for name in KNOWN),
    }
    # Our files are the owner's alone even in a folder that is shared, such as /tmp.
    if folder.name == DEFAULT_REPORT or all(path.name in ours for path in folder.iterdir()):
        for each in (folder, *(folder / name for name in ("tables", PARTIAL, ".gitignore"))):
            with suppress(OSError):
                if not each.stat().st_mode & stat.S_ISVTX:
                    each.chmod(OWNER_FOLDER if each.is_dir() else OWNER_FILE)


def remove_report(folder: Path) -> None:
    """Remove the files of a report, and its folders where nothing else is in them."""
    if names := _listed(folder):
        discard_aside(folder)
        for name in (*names, MANIFEST):
            (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            (folder / "tables").rmdir()
        if [path.name for path in folder.iterdir()] == [".gitignore"]:
            (folder / ".gitignore").unlink()
        with suppress(OSError):
            folder.rmdir()


def set_aside(folder: Path) -> bool:
    """Link the folder's report into ASIDE. False if no run finished it, and then ASIDE stays."""
    listing = _listing(folder)
    if not (listing and all(listing.values())):
        return False
    discard_aside(folder)
    for name in (*KNOWN, MANIFEST):
        path, link = folder / name, folder / ASIDE / name
        if path.is_file():
            (folder / ASIDE).mkdir(OWNER_FOLDER, exist_ok=True)
            link.parent.mkdir(OWNER_FOLDER, exist_ok=True)
            try:
                link.hardlink_to(path)
            except OSError:  # the file system has no links
                shutil.copy2(path, link)
    return True


def put_back(folder: Path) -> None:
    """Undo `set_aside`."""
    for name in (*KNOWN, MANIFEST):
        if (folder / ASIDE / name).is_file():
            (folder / ASIDE / name).replace(folder / name)
    discard_aside(folder)


def discard_aside(folder: Path) -> None:
    shutil.rmtree(folder / ASIDE, ignore_errors=True)


def claim(folder: Path, names: Iterable[str]) -> None:
    """List files before they are written, so that they are still ours after a kill."""
    put_manifest(folder, Listing(FORMAT, dict.fromkeys(sorted(names), "")))


def put_manifest(folder: Path, manifest: Any) -> None:
    put_at_once(folder, MANIFEST, as_json(manifest))


def put_at_once(folder: Path, name: str, content: bytes) -> str:
    """As `put`, but a kill leaves either the older file or this one."""
    digest = put(folder, _DRAFT, [content])
    (folder / _DRAFT).replace(folder / name)
    return digest


def put(folder: Path, name: str, chunks: Iterable[bytes]) -> str:
    """Write a file, and return its SHA-256."""
    hashes: dict[str, str] = {}
    with opened(folder, name, hashes) as write:
        for chunk in chunks:
            write(chunk)
    return hashes[name]


@contextmanager
def opened(folder: Path, name: str, hashes: dict[str, str]) -> Iterator[Callable[[bytes], None]]:
    """A new file that only its owner can read. Its SHA-256 goes into `hashes` at the end."""
    path = folder / name
    path.parent.mkdir(OWNER_FOLDER, exist_ok=True)
    path.unlink(missing_ok=True)  # never write through a link
    digest = hashlib.sha256()
    with open(path, "xb", opener=lambda at, flags: os.open(at, flags, OWNER_FILE)) as file:

        def write(chunk: bytes) -> None:
            digest.update(chunk)
            file.write(chunk)

        yield write
    hashes[name] = digest.hexdigest()


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _listed(folder: Path) -> set[str]:
    return _listing(folder).keys() & KNOWN


def _listing(folder: Path) -> dict[str, str]:
    path = folder / MANIFEST
    if not path.exists():
        return {}
    try:
        listed = msgspec.json.decode(path.read_bytes(), type=Listing).files
    except msgspec.DecodeError:
        listed = {}
    if SUMMARY not in listed:
        raise StudyError(f"{path} is not the manifest of a report, or is damaged. {_REMEDY}")
    return listed


def remove_older_junit(folder: Path) -> None:
    """pytest's file of an earlier run, which `run()` or an audit would leave in place."""
    path = folder / JUNIT
    if path.is_file() and not path.is_symlink():
        with path.open("rb") as file:
            is_ours = b'name="llmxai.held"' in file.read(1 << 20)
        if is_ours:
            path.unlink()


class _Study(Struct):
    name: str
    file: str
    state: RunState | None = None  # format 1 has only the run's `held` and `complete`


class _Run(Struct):
    started_at: str
    own_tests: list[OwnTest] = []


class _AnySummary(Struct):
    """The part of a summary.json that every format has."""

    run: _Run
    complete: bool
    held: bool
    studies: list[_Study]
    gates: list[msgspec.Raw]
    dropped: list[DroppedStudy] = []


def covered_by(summary: Path) -> list[DroppedStudy]:
    """The studies and failed own tests that a summary.json covers or carries forward, if any."""
    try:
        older = msgspec.json.decode(summary.read_bytes(), type=_AnySummary)
    except (OSError, ValueError, msgspec.DecodeError):
        return []
    state: RunState = "failed" if older.complete else "incomplete"
    if older.held:
        state = "partial" if not older.complete else "passed" if older.gates else "undecided"
    covered = [
        DroppedStudy(
            name=study.name,
            file=study.file,
            state=study.state or state,
            started_at=older.run.started_at,
        )
        for study in older.studies
    ]
    covered += [
        DroppedStudy(
            name=test.name, file=test.name, state="failed", started_at=older.run.started_at
        )
        for test in older.run.own_tests
        if test.failed
    ]
    return sorted([*older.dropped, *covered], key=lambda study: (study.name, study.file))


def no_longer_covered(
    earlier: list[DroppedStudy], evidence: RunEvidence, root: Path
) -> list[DroppedStudy]:
    """Those that the new report lacks, for as long as they exist."""
    covered = {study.file for study in evidence.studies}
    covered |= {test.name for test in evidence.run.own_tests}
    return [each for each in earlier if each.file not in covered and _exists(each.file, root)]


def _exists(node_id: str, root: Path) -> bool:
    file, *names = node_id.split("::")
    try:
        text = (root / file).read_bytes()
    except OSError:
        return False
    return all(name.encode() in text for name in names)
