"""Whether a report's figures follow from its replies, and its files are as they were written."""

import csv
import hashlib
import io
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from pytest_llmxai.causes import with_causes
from pytest_llmxai.evidence.runs import SCORING, RunEvidence
from pytest_llmxai.evidence.verdicts import Verdict
from pytest_llmxai.gates.deciding import decide_all
from pytest_llmxai.metrics.catalogue import metric_for
from pytest_llmxai.report import filed_scores, files, manifest, read, rescore
from pytest_llmxai.report.folder import Render, renderings
from pytest_llmxai.report.html.payload import inflated
from pytest_llmxai.report.read import Damaged, Report, differences
from pytest_llmxai.report.records import Summary
from pytest_llmxai.report.report_tables import CaseSheet, blocks
from pytest_llmxai.report.summary import in_order, summarise
from pytest_llmxai.report.wording import listed
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.spec import Gate
from pytest_llmxai.study.text import count

# Another version may word these differently. Their figures are in other fields too.
_WORDING = (
    *("label", "headline", "notices", "caveats", "message", "title", "text"),
    *("advice", "command", "remedy"),
)
_GATE_SETTINGS = "metric min confidence baseline baseline_prompt margin stratum expect"


def _differing_files(
    report: Report, evidence: RunEvidence, summary: Summary
) -> Iterator[tuple[str, str]]:
    """Each file that differs, with the first place where it does."""
    sheet = CaseSheet(report.evidence.cells)
    contents = {
        files.SHEET: lambda: chain([sheet.header()], map(sheet.rows, blocks(report.cases()))),
        **renderings(evidence, summary, with_junit=files.JUNIT in report.manifest.files),
    }
    if evidence.totals:
        del contents[files.PAGE]  # it shows the cases that the audit chose
    for name, render in contents.items():
        if place := _first_difference(report, name, render):
            yield name, place


def _first_difference(report: Report, name: str, render: Render) -> str | None:
    digest = hashlib.sha256()
    for chunk in render():
        digest.update(chunk)
    path = report.folder / name
    if not path.is_file():
        return None if name in report.manifest.files else f"A folder without {name}"
    if digest.hexdigest() == files.sha256(path):
        return None
    filed, made = path.read_bytes(), b"".join(render())
    if name == files.PAGE:
        with suppress(ValueError, zlib.error):
            filed, made = inflated(filed), inflated(made)
        if filed == made:
            return None
    # The rows hold the replies, so they place an edit of one that left its scores alone.
    if name == files.SHEET and (row := _first_other_row(filed, made)):
        for case in islice(report.cases(), row - 1, row):
            return f"The row of {name} for {rescore.case_place(row, case)}"
    lines = zip_longest(filed.split(b"\n"), made.split(b"\n"))
    return f"{name} line {next(n for n, (one, other) in enumerate(lines, 1) if one != other)}"


def _first_other_row(*sheets: bytes) -> int:
    rows = (csv.reader(io.StringIO(sheet.decode(errors="replace"), None)) for sheet in sheets)
    with suppress(csv.Error):
        return next((n for n, (one, other) in enumerate(zip_longest(*rows)) if one != other), 0)
    return 0


class Conclusion(NamedTuple):
    """What a report that verifies says, and how that was checked."""

    how: str
    says: str
    notices: list[str]
    is_green: bool


class Verification(NamedTuple):
    """What checking a report folder found."""

    problems: list[str]  # each names a file and a place in it
    hash_only: list[str]  # what could not be computed again
    conclusion: Conclusion | None = None


def check(folder: Path, presentation: bool = True) -> Verification:
    """Check a folder. With `presentation`, its CSV, Markdown and HTML are also made again."""
    try:
        return _check(read.load(folder), presentation)
    except Damaged as damage:
        return Verification([str(damage)], [])


def verified(folder: Path) -> tuple[Report, Conclusion]:
    """A report to build on. One whose figures do not verify is refused."""
    try:
        report = read.load(folder)
        problems, _, conclusion = _check(report, presentation=False)
    except Damaged as damage:
        raise StudyError(f"{folder} does not verify. {damage}") from None
    if problems or conclusion is None:
        more = (
            f" `llmxai verify {folder}` lists {len(problems) - 1:,} more." if problems[1:] else ""
        )
        raise StudyError(f"{folder} does not verify. {problems[0]}{more}")
    return report, conclusion


def _check(report: Report, presentation: bool) -> Verification:
    problems = [*_changed_files(report), *_changed_gates(report.evidence)]
    if not report.is_audit:
        problems += rescore.missing(report.evidence)
    try:
        if report.has_todays_scoring:
            return _from_replies(report, problems, presentation)
        return _from_filed_scores(report, problems)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # An edit can break any assumption of the scoring, and then the answer is still "no".
        return Verification([*problems, f"No figure follows from what is left: {error!r}."], [])


def _from_filed_scores(report: Report, problems: list[str]) -> Verification:
    filed = filed_scores.summary_of(report)
    problems += filed_scores.mismatches(report, filed)
    how = (
        f"its scoring version is {report.manifest.scoring} and today's is {SCORING}, so no reply "
        f"was scored again; {count(len(filed.gates), 'verdict was', 'verdicts were')} checked "
        "against its filed scores"
    )
    conclusion = Conclusion(how, filed.headline, filed.notices, filed.complete and not filed.is_red)
    return Verification(problems, list(filed_scores.hash_only(report)), conclusion)


def _from_replies(report: Report, problems: list[str], presentation: bool) -> Verification:
    if malformed := list(rescore.malformed(report)):
        return Verification([*malformed, *problems], [])
    problems[:0] = [*rescore.misscored(report), *rescore.misread(report)]
    if report.is_audit:
        problems += filed_scores.mismatches(report, filed_scores.summary_of(report))
    evidence = in_order(report.evidence)
    evidence.verdicts = _decided(evidence)
    summary = summarise(evidence, report.manifest.dropped)

    version = report.manifest.versions.get(manifest.PACKAGE)
    is_ours = version == manifest.versions().get(manifest.PACKAGE)
    filed = read.document(report.folder, files.SUMMARY)
    again = msgspec.json.decode(msgspec.json.encode(summary))
    problems += _differing(files.SUMMARY, filed, again, is_ours)
    on_file, decided = (
        msgspec.to_builtins({"verdicts": each.verdicts}) for each in (report.evidence, evidence)
    )
    problems += _differing(files.MANIFEST, on_file, decided, is_ours)
    hash_only = list(_hash_only(evidence))
    if not is_ours:
        hash_only.append(f"The wording of {files.SUMMARY}: version {version} wrote it.")
    if presentation:
        # Given the summary as filed, the last digits of this processor's figures do not matter.
        figures = summary if problems else msgspec.convert(filed, Summary, str_keys=True)
        for name, place in _differing_files(report, evidence, figures):
            if is_ours:
                problems.append(f"{place} is not what {files.CASES} and {files.MANIFEST} give.")
            else:
                hash_only.append(f"{name}: version {version} wrote it, and this one differs.")
    return Verification(problems, hash_only, _conclusion(summary))


def _conclusion(summary: Summary) -> Conclusion:
    replies = count(sum(cell.valid + cell.invalid for cell in summary.cells), "reply", "replies")
    how = f"the scores of {replies} and {count(len(summary.gates), 'verdict')} were computed again"
    if summary.audit:
        how = f"of {replies}, those with findings were scored again and agree with the totals"
    says = f"{summary.label}. {summary.headline}"
    return Conclusion(how, says, summary.notices, summary.complete and not summary.failed)


def _decided(evidence: RunEvidence) -> list[Verdict]:
    if evidence.totals:
        return evidence.verdicts
    verdicts = with_causes(decide_all(evidence), evidence)
    redacted = {study.name for study in evidence.studies if study.redact}
    return [
        replace(verdict, causes=filed.causes) if verdict.study in redacted else verdict
        for verdict, filed in zip(verdicts, evidence.verdicts, strict=True)
    ]


def _differing(name: str, filed: object, again: object, with_wording: bool) -> Iterator[str]:
    for found in differences(filed, again, () if with_wording else _WORDING):
        was, computed = found.values()
        yield f"{name}: {found.path} is {was}, but the cases give {computed}."


def _changed_files(report: Report) -> Iterator[str]:
    listed = report.manifest.files
    if manifest.digest(read.document(report.folder, files.MANIFEST)) != report.manifest.digest:
        yield f"{files.MANIFEST} changed after it was written."
    for name in sorted(files.KNOWN):
        path = report.folder / name
        if name not in listed:
            if name != files.JUNIT and path.exists():
                yield f"{name} is not listed in {files.MANIFEST}."
        elif not path.is_file():
            yield f"{name} is missing."
        elif files.sha256(path) != listed[name]:
            yield f"{name} changed after it was written: its hash is not the one in the manifest."


def _changed_gates(evidence: RunEvidence) -> Iterator[str]:
    """The gates that were decided must be those of the study."""
    asked: dict[tuple[str, int], Gate] = {}
    for study in evidence.studies:
        try:
            written = msgspec.convert(study.settings.get("gates", []), list[Gate])
        except msgspec.ValidationError as error:
            yield f"{files.MANIFEST}: the gates of study {study.name}: {error}."
            return
        asked |= {(study.name, index): gate for index, gate in enumerate(written)}
    for number, gate in enumerate(evidence.gates):
        own = asked.get((gate.study, gate.index))
        for field in _GATE_SETTINGS.split():
            if own is None or (getattr(gate, field) or None) != (getattr(own, field) or None):
                yield f"{files.MANIFEST}: gates[{number}].{field} is not the study's."
                break
    if not (evidence.run.filtered or evidence.run.problems):
        for name, index in sorted(asked.keys() - {(g.study, g.index) for g in evidence.gates}):
            yield f"{files.MANIFEST}: gates[{index}] of study {name} has no verdict."


def _hash_only(evidence: RunEvidence) -> Iterator[str]:
    yield "The contributions, the prompts, the model's performance, and tokens, cost and times."
    if evidence.totals:
        yield (
            "The lines with no finding, which an audit does not keep. So the totals, and the "
            "verdicts, causes and page that rest on them, are taken as written, as are the lines "
            "that could not be checked. Run the audit again to check those."
        )
    elif any(cell.lines for cell in evidence.cells):
        yield "The counts of a log's lines that are no case here."
    if evidence.run.own_tests:
        yield "The results of the team's own tests."
    if evidence.history:
        yield "The earlier verdicts, which come from the store."
    if custom := sorted({name for cell in evidence.cells for name in cell.custom}):
        yield f"Cases' scores on custom metrics, whose code is not here: {', '.join(custom)}."
    if redacted := [study.name for study in evidence.studies if study.redact]:
        yield (
            f"The rankings, violations and claims of {listed(redacted)}: the replies are "
            "redacted, so the scores were computed from those."
        )
        yield (
            "Their references, findings and causes, and the scores and baselines that need the "
            f"redacted contributions{_metrics_needing_contributions(evidence, redacted)}."
        )


def _metrics_needing_contributions(evidence: RunEvidence, studies: list[str]) -> str:
    cells = (cell for cell in evidence.cells if cell.study in studies)
    metrics = (metric_for(name) for cell in cells for name in cell.metrics)
    families = dict.fromkeys(each.family for each in metrics if each and each.needs_contributions)
    return f" ({', '.join(families)})" if families else ""
