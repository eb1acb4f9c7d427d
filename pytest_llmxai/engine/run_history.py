"""What a run's verdicts rested on, and their place among the store's earlier ones."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pytest_llmxai.evidence import pick
from pytest_llmxai.evidence.cases import CellKey
from pytest_llmxai.evidence.runs import SCORING, PastVerdict, RunEvidence, StudyRecord
from pytest_llmxai.evidence.verdicts import Verdict
from pytest_llmxai.gates.gate_wording import requirement
from pytest_llmxai.report.manifest import git_state
from pytest_llmxai.store.database import Store, StoreError
from pytest_llmxai.store.queries import NO_ONE, add_verdicts, link_replies, past_verdicts
from pytest_llmxai.study.prepared import ModelCard
from pytest_llmxai.study.secrets import shown, shown_override
from pytest_llmxai.study.spec import Llm, Study


def study_record(study: Study, hashes: dict[str, str]) -> StudyRecord:
    settings = msgspec.to_builtins(study)
    settings["llms"] = {name: shown(llm) for name, llm in settings["llms"].items()}
    for not_a_setting in ("name", "file", "label", "overrides"):
        del settings[not_a_setting]
    return StudyRecord(
        name=study.name,
        file=study.label,
        settings=settings,
        overrides=list(map(shown_override, study.overrides)),
        redact=study.run.redact,
        hashes=hashes,
    )


def cell_hashes(
    study: Study, key: CellKey, card: ModelCard, files: Mapping[str, str]
) -> dict[str, str]:
    """A hash each of a cell's LLM, prompt, model and sample, and the version of its scoring.

    `files` has hashes by study key.
    """
    _, model, llm, prompt = key

    def of(prefix: str) -> list[str]:
        return [files[name] for name in sorted(files) if name.startswith(prefix)]

    data = card.hashes.get("data")
    own_files = {role: digest for role, digest in card.hashes.items() if role != "data"}
    spec = replace(study.models[model], gated=True)
    parts = {
        "llm": (of(f"llms.{llm}."), study.llms[llm].version),
        "explainer": of(f"llms.{llm}."),  # a new version alone does not clear its past
        "prompt": (replace(study.prompts[prompt], gated=True), of(f"prompts.{prompt}.")),
        "model": (spec, own_files, spec.kind and data),
        "sample": (study.sample, data),
    }
    return {
        name: hashlib.sha256(msgspec.json.encode(part, order="sorted")).hexdigest()[:16]
        for name, part in parts.items()
    } | {"scoring": str(SCORING)}


def record(store: Store, evidence: RunEvidence, root: Path, is_kept: bool = True) -> None:
    """Give the evidence its earlier verdicts. Store its own, and whom its replies are about."""
    cells = {cell.cell_key: cell for cell in evidence.cells}
    explainers = {cell.hashes.get("explainer") for cell in evidence.cells}
    studies = {study.name for study in evidence.studies}
    # An explainer that is renamed keeps its past.
    evidence.history = [
        past
        for past in past_verdicts(store)
        if past.cell_key in cells
        or (past.study in studies and past.hashes.get("explainer", "") in explainers)
    ]
    reached = [verdict for verdict in evidence.verdicts if verdict.withheld is None]
    if store.is_read_only:
        return
    try:
        link_replies(store, _applicants(evidence))
        if reached and is_kept:
            commit = (git_state(root) or {}).get("commit")
            add_verdicts(store, [_past(each, evidence, commit) for each in reached])
    except StoreError as error:
        if str(error) not in evidence.run.problems:
            evidence.run.problems.append(str(error))


def _applicants(evidence: RunEvidence) -> Iterator[tuple[str, str]]:
    """Each request with its applicant's id. A labelled letter may be anyone's, so it has none."""
    for case in evidence.cases:
        for call in filter(None, (case.call, case.reading.call if case.reading else None)):
            yield call.request, case.instance
    for trial in (trial for check in evidence.judges for trial in check.trials):
        if not trial.is_own and trial.reading and trial.reading.call:
            yield trial.reading.call.request, NO_ONE


def _past(verdict: Verdict, evidence: RunEvidence, commit: str | None) -> PastVerdict:
    cell = next(each for each in evidence.cells if each.cell_key == verdict.cell_key)
    study = next(each for each in evidence.studies if each.name == verdict.study)
    llm = msgspec.convert(study.settings["llms"][verdict.llm], Llm)
    return PastVerdict(
        *verdict.cell_key,
        time=evidence.run.started_at,
        commit=commit,
        gate=requirement(verdict),
        explainer=" ".join(filter(None, (llm.named, llm.version))),
        hashes=cell.hashes,
        unchecked=cell.lines.unchecked if cell.lines else 0,
        **pick(verdict, "index metric group value bound upper_bound threshold n verdict held"),
    )
