"""Reading a report folder back, and finding where two of its documents differ."""

import math
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from pytest_llmxai.evidence import fields_of
from pytest_llmxai.evidence.cases import Case
from pytest_llmxai.evidence.runs import SCORING, RunEvidence, RunOutline, Totals
from pytest_llmxai.report import files
from pytest_llmxai.report.manifest import CellValues, Manifest, with_values
from pytest_llmxai.report.records import FORMAT
from pytest_llmxai.study.errors import StudyError

Record = TypeVar("Record")

# Of a report that other rules scored, only what its gates are decided and compared on is read.
# Its readings, findings and judges' checks have the shapes of their day.
_STABLE_IN_MANIFEST = "format scoring files digest versions git answered_by run studies cells gates"
_STABLE_IN_CASE = (
    "study model llm prompt position repeat instance number stratum declined probability status "
    "skip reference contributions tolerance policy optional segments reply finish ranking metrics "
    "best_metrics baselines ties"
)

_ABSENT = "absent"


class Damaged(Exception):
    """A report that cannot be read as it was written. The message names the place."""


class Report(NamedTuple):
    """A report folder as it was read."""

    folder: Path
    manifest: Manifest
    evidence: RunEvidence  # with the cases in the order of cases.jsonl; an audit's has none

    @property
    def is_audit(self) -> bool:
        return files.TOTALS in self.manifest.files

    @property
    def has_todays_scoring(self) -> bool:
        return self.manifest.scoring == SCORING

    def cases(self) -> Iterable[Case]:
        """An audit's cases may not fit in memory, so they are read anew each time."""
        return lines(self.folder, Case) if self.evidence.totals else self.evidence.cases


def load(folder: Path) -> Report:
    """Raises StudyError for what is no report that this version can read."""
    if not (folder / files.MANIFEST).is_file():
        raise StudyError(
            f"{folder} is not a report folder: it has no {files.MANIFEST}. "
            "Name the folder that a run wrote, such as llmxai-report."
        )
    raw = document(folder, files.MANIFEST)
    written_as = raw.get("format")
    if isinstance(written_as, int) and written_as > FORMAT:
        raise StudyError(
            f"{folder} has report format {written_as}, and this pytest-llmxai reads up to "
            f"{FORMAT}. Upgrade it."
        )
    if raw.keys() == set(files.Listing.__struct_fields__):
        raise Damaged("The run did not finish, so it left no evidence. Run it again.")
    # Formats 1 and 2 name no scoring version, and each had rules of its own.
    is_todays = raw.setdefault("scoring", written_as) == SCORING
    if is_todays:
        manifest = record(folder, files.MANIFEST, Manifest)
    else:
        manifest = _part_of(raw, _STABLE_IN_MANIFEST, Manifest, files.MANIFEST)
    report = Report(folder, manifest, evidence := RunEvidence(**fields_of(RunOutline, manifest)))
    if files.VALUES in manifest.files:
        values = record(folder, files.VALUES, list[CellValues])
        if len(values) != len(evidence.cells):
            raise Damaged(f"{files.VALUES} does not have one entry for each cell.")
        evidence.cells = list(map(with_values, evidence.cells, values))
    if not report.is_audit:
        evidence.cases = list(lines(folder, Case) if is_todays else _older_cases(folder))
    elif is_todays:
        evidence.totals = record(folder, files.TOTALS, list[Totals])
    return report


def document(folder: Path, name: str) -> dict[str, Any]:
    """A JSON file as it stands, with no default filled in and no key dropped."""
    return record(folder, name, dict[str, Any])


def record(folder: Path, name: str, kind: type[Record]) -> Record:
    try:
        return _decode((folder / name).read_bytes(), kind, name)
    except OSError as error:
        raise Damaged(f"{name}: {error.strerror}.") from None


def lines(folder: Path, kind: type[Record]) -> Iterator[Record]:
    """Each line of the file of cases."""
    try:
        with (folder / files.CASES).open("rb") as file:
            for number, line in enumerate(file, 1):
                yield _decode(line, kind, f"{files.CASES} line {number}")
    except OSError as error:
        raise Damaged(f"{files.CASES}: {error.strerror}.") from None


def _older_cases(folder: Path) -> Iterator[Case]:
    for line, raw in enumerate(lines(folder, dict[str, Any]), 1):
        raw.setdefault("number", raw.get("position"))
        yield _part_of(raw, _STABLE_IN_CASE, Case, f"{files.CASES} line {line}")


def _part_of(raw: dict[str, Any], keys: str, kind: type[Record], place: str) -> Record:
    return _decode(msgspec.json.encode({k: raw[k] for k in keys.split() if k in raw}), kind, place)


def _decode(content: bytes, kind: type[Record], place: str) -> Record:
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Damaged(f"{place}: {error}.") from None


class Difference(NamedTuple):
    """One place where two documents differ, with what each has there."""

    path: str  # such as gates[0].verdict
    left: Any
    right: Any

    def values(self) -> tuple[str, str]:
        """Both sides for a message. Long text, which may be a reply, is not shown."""
        left, right = _shown(self.left), _shown(self.right)
        return left, "another" if left == right else right


def differences(
    left: Any, right: Any, ignore: Container[str] = (), path: str = ""
) -> Iterator[Difference]:
    """Numbers may differ in their last digits, as they do between processors."""
    if left == right:
        return
    if isinstance(left, dict) and isinstance(right, dict):
        for key in left | right:
            if key not in ignore:
                place = f"{path}.{key}" if path else str(key)
                yield from differences(
                    left.get(key, _ABSENT), right.get(key, _ABSENT), ignore, place
                )
    elif isinstance(left, list | tuple) and isinstance(right, list | tuple):
        if len(left) != len(right):
            yield Difference(path, left, right)
            return
        for index, (one, other) in enumerate(zip(left, right, strict=True)):
            yield from differences(one, other, ignore, f"{path}[{index}]")
    elif not _close(left, right):
        yield Difference(path, left, right)


def _close(left: Any, right: Any) -> bool:
    floats = isinstance(left, float) and isinstance(right, float)
    return floats and math.isclose(left, right, rel_tol=1e-9, abs_tol=1e-9)


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple | dict):
        return f"{'a table' if isinstance(value, dict) else 'a list'} of {len(value)}"
    if isinstance(value, str) and value is not _ABSENT:
        return f'"{value}"' if len(value) <= 70 else f"a text of {len(value):,} characters"
    return "null" if value is None else str(value).lower()
