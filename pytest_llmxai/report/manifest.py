"""manifest.json, which says what a report was made from, and values.json beside it."""

import hashlib
import json
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from platform import python_version
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pytest_llmxai.evidence import fields_of
from pytest_llmxai.evidence.cases import Cell
from pytest_llmxai.evidence.runs import (
    SCORING,
    RunEvidence,
    RunOutline,
)
from pytest_llmxai.models.store_keys import LIBRARIES, library_versions
from pytest_llmxai.report.cells import every_call
from pytest_llmxai.report.records import FORMAT, DroppedStudy
from pytest_llmxai.study.prepared import Ranges

PACKAGE = "pytest-llmxai"


class Manifest(RunOutline, kw_only=True):
    """manifest.json: what the figures were computed from, and the hash of each file."""

    format: int = FORMAT
    scoring: int = SCORING  # the version of the rules that scored the replies
    files: dict[str, str]  # SHA-256 by path in the folder
    digest: str = ""  # SHA-256 of everything else in the manifest
    versions: dict[str, str]
    git: dict[str, Any] | None  # the `commit` of the rootdir, and whether its tree was `dirty`
    answered_by: dict[str, dict[str, list[str]]]  # by study and LLM
    dropped: list[DroppedStudy] = []


def describe(
    evidence: RunEvidence,
    dropped: list[DroppedStudy],
    files: dict[str, str],
    root: Path,
    shards: Sequence[Manifest],
) -> Manifest:
    """A merged report records the versions and the commit that its shards ran with."""
    answered_by: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    names = {(study, llm, call.answered_by or "") for study, llm, call in every_call(evidence)}
    for study, llm, name in sorted(names):
        if name:
            answered_by[study][llm].append(name)
    commits = [shard.git for shard in shards] or [git_state(root)]
    manifest = Manifest(
        files=files,
        versions=_versions_of(shards) if shards else versions(),
        git=commits[0] if all(each == commits[0] for each in commits) else None,
        answered_by=answered_by,
        **fields_of(RunOutline, evidence),
        dropped=dropped,
    )
    manifest.cells = list(map(without_values, evidence.cells))
    manifest.digest = digest(msgspec.json.decode(msgspec.json.encode(manifest)))
    return manifest


def digest(document: dict[str, Any]) -> str:
    """A manifest cannot list its own hash, so this one covers its content."""
    content = {key: value for key, value in document.items() if key not in ("files", "digest")}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def versions() -> dict[str, str]:
    return {"python": python_version()} | library_versions(
        (PACKAGE, "pytest", "litellm", *LIBRARIES)
    )


def _versions_of(shards: Sequence[Manifest]) -> dict[str, str]:
    used: dict[str, set[str]] = defaultdict(set)
    for shard in shards:
        for package, version in shard.versions.items():
            used[package].add(version)
    joined = {package: ", ".join(sorted(found)) for package, found in used.items()}
    return joined | {name: version for name, version in versions().items() if name == PACKAGE}


@lru_cache(maxsize=1)
def git_state(root: Path) -> dict[str, Any] | None:
    """None where there is no git, no repository or no commit."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        status = subprocess.run(command, cwd=root, capture_output=True, check=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return None
    lines = status.stdout.splitlines()
    commit = lines[0].removeprefix(b"# branch.oid ").decode()
    dirty = any(not line.startswith(b"#") for line in lines)
    return None if commit == "(initial)" else {"commit": commit, "dirty": dirty}


class CellValues(Struct):
    """One cell's entry in values.json."""

    categories: dict[str, list[str]]
    ranges: dict[str, Ranges]


def values_of(cell: Cell) -> CellValues:
    return CellValues(cell.dictionary.categories, cell.ranges)


def with_values(cell: Cell, values: CellValues) -> Cell:
    dictionary = replace(cell.dictionary, categories=values.categories)
    return replace(cell, dictionary=dictionary, ranges=values.ranges)


def without_values(cell: Cell) -> Cell:
    """Without the data's categories and ranges. Features' names stay, for a judge's trial."""
    categories: dict[str, list[str]] = {name: [] for name in cell.dictionary.categories}
    return with_values(cell, CellValues(categories, dict.fromkeys(cell.ranges, Ranges(None, None))))
