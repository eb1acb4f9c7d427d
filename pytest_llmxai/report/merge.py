"""Joining the report folders of a run's shards."""

from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from pytest_llmxai.causes import with_causes
from pytest_llmxai.evidence import added, known_sum
from pytest_llmxai.evidence.cases import CellKey
from pytest_llmxai.evidence.claims import JudgeCheck, objection_to
from pytest_llmxai.evidence.runs import SCORING, OwnTest, PastVerdict, RunEvidence, RunRecord
from pytest_llmxai.evidence.verdicts import GateSpec
from pytest_llmxai.gates import deciding
from pytest_llmxai.gates.gate_wording import AWAITS_MERGE
from pytest_llmxai.report import folder
from pytest_llmxai.report.read import Report, differences
from pytest_llmxai.report.records import Summary
from pytest_llmxai.report.verify import verified
from pytest_llmxai.report.wording import listed
from pytest_llmxai.study.errors import StudyError


def merge(
    folders: Sequence[Path],
    out: Path,
    started_at: str,
    keep: Callable[[RunEvidence], None] = lambda _: None,
) -> Summary:
    """Write the report that one run would have written, with a JUnit file of its gates.

    `keep` is given the evidence once its gates are decided, to add them to a store's history.
    """
    for each in folders:
        if each.resolve() == out.resolve():
            raise StudyError(f"{out} is one of the shards. Name another folder with --out.")
    folder.begin(out, started_at)  # a refusal must not leave an older green report in place
    shards = _in_order([verified(each)[0] for each in folders])
    for shard in shards[1:]:
        _check_same_study(shards[0], shard)
    parts = [shard.evidence for shard in shards]
    joined = replace(
        parts[0],
        run=_run([part.run for part in parts]),
        gates=[_gate(same) for same in zip(*(part.gates for part in parts), strict=True)],
        judges=_judges(parts),
        cases=[case for part in parts for case in part.cases],
    )
    _check_one_model(joined)
    joined.verdicts = with_causes(deciding.decide_all(joined), joined)
    keep(joined)
    joined.history = _history([*parts, joined])
    try:
        return folder.write(out, joined, Path.cwd(), [shard.manifest for shard in shards])
    except StudyError:
        folder.begin(out, started_at)  # the files written before the fault may say all is well
        raise


def _in_order(reports: list[Report]) -> list[Report]:
    """Every shard once, and each of them whole."""
    found: dict[int, Report] = {}
    total = 0
    for report in reports:
        run = report.evidence.run
        if run.shard is None:
            raise StudyError(
                f"{report.folder} is not a shard. Run each part with --llmxai-shard I/N."
            )
        number, shards = run.shard
        if not report.has_todays_scoring:
            raise StudyError(
                f"{report.folder} was scored by other rules: its scoring version is "
                f"{report.manifest.scoring}, and today's is {SCORING}. Run each shard again, which "
                "reuses its stored replies, or merge with the release that wrote them all."
            )
        if run.problems or run.filtered:
            why = " ".join(run.problems) or "Only part of the study was selected."
            raise StudyError(f"{report.folder} did not finish. {why} Run shard {number} again.")
        if found and shards != total:
            raise StudyError(
                f"{report.folder} is one of {shards} shards, but {reports[0].folder} is one of "
                f"{total}. Merge the shards of one run."
            )
        if number in found:
            raise StudyError(
                f"Shard {number}/{shards} is repeated: {found[number].folder} and "
                f"{report.folder}. Name each shard once."
            )
        found[number], total = report, shards
    if lacking := [f"{number}/{total}" for number in range(1, total + 1) if number not in found]:
        raise StudyError(f"A shard is missing: {', '.join(lacking)}. Name every shard's folder.")
    return [found[number] for number in sorted(found)]


def _check_same_study(first: Report, other: Report) -> None:
    for found in differences(_identity(first.evidence), _identity(other.evidence)):
        ours, theirs = found.values()
        kind = "study" if found.path.startswith(("studies", "gates")) else "preparation"
        raise StudyError(
            f"{other.folder} is from another {kind} than {first.folder}: {found.path} is {theirs}, "
            f"not {ours}. Run every shard on the same study, data and library versions."
        )


def _identity(evidence: RunEvidence) -> Any:
    """What every shard of one run has in common. Where the study file lay is no part of it."""
    return msgspec.to_builtins(
        {
            "studies": [replace(study, file="", overrides=[]) for study in evidence.studies],
            "models": [replace(card, additivity_error=None) for card in evidence.models],
            "cells": evidence.cells,
            "gates": [replace(gate, withheld=None) for gate in evidence.gates],
        }
    )


def _run(runs: list[RunRecord]) -> RunRecord:
    return replace(
        next((run for run in runs if run.replies == "refresh"), runs[0]),
        started_at=min(run.started_at for run in runs),
        shard=None,
        own_tests=_own_tests(runs),
        calls_made=sum(run.calls_made for run in runs),
        cost=known_sum([run.cost for run in runs]),
        budget=known_sum([run.budget for run in runs]),
    )


def _own_tests(runs: list[RunRecord]) -> list[OwnTest]:
    by_name = ({test.name: replace(test) for test in run.own_tests} for run in runs)
    return list(reduce(added, by_name).values())


def _history(parts: list[RunEvidence]) -> list[PastVerdict]:
    """Shards may have had one store or several. A verdict that two of them know counts once."""
    known = {msgspec.json.encode(past): past for part in parts for past in part.history}
    return sorted(known.values(), key=lambda past: past.time)


def _check_one_model(evidence: RunEvidence) -> None:
    """A run asks older replies again when a model changes behind its name. Shards cannot."""
    names: dict[CellKey, set[str]] = {}
    for case in evidence.cases:
        if case.call and case.call.answered_by:
            names.setdefault(case.cell_key, set()).add(case.call.answered_by)
    llms = {study.name: study.settings.get("llms", {}) for study in evidence.studies}
    for key, found in names.items():
        same = set(llms[key[0]].get(key[2], {}).get("same_model") or ())
        if len(found - same) + bool(found & same) > 1:
            raise StudyError(
                f"The replies of {' / '.join(key)} come from more than one model: "
                f"{listed(sorted(found))}. Run the shards again with --llmxai-replies refresh."
            )


def _gate(same: Sequence[GateSpec]) -> GateSpec:
    others = (gate.withheld for gate in same if gate.withheld not in (None, AWAITS_MERGE))
    return replace(same[0], withheld=next(others, None))


def _judges(parts: list[RunEvidence]) -> list[JudgeCheck]:
    """Each shard that needed a judge has its trial. Those with the same result count once."""
    checks = (check for part in parts for check in part.judges)
    distinct = {(c.study, c.model, c.judge, *c.prompts, objection_to(c.trials)): c for c in checks}
    return list(distinct.values())
