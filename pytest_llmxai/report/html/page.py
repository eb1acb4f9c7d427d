"""The whole page, with its closing sections. Its verdicts and tables need no script."""

import hashlib
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pytest_llmxai.evidence.cases import Cell
from pytest_llmxai.evidence.runs import RunEvidence, StudyRecord
from pytest_llmxai.metrics.catalogue import metric_for
from pytest_llmxai.report import overview
from pytest_llmxai.report.html import payload, plain, sections, verdict_section
from pytest_llmxai.report.html.elements import (
    Content,
    Html,
    definitions,
    fragment,
    section,
    separated,
    tag,
)
from pytest_llmxai.report.html.payload import CaseListing
from pytest_llmxai.report.records import ReportTable, Summary
from pytest_llmxai.report.wording import figure
from pytest_llmxai.study.prepared import ModelCard
from pytest_llmxai.study.text import count

_FOLDER = Path(__file__).parent
_LIBRARIES = ("d3.min.js", "plot.umd.min.js")
# Joined into one module, because a page opened from disk cannot import one file from another.
_SCRIPTS = (
    *("text", "payload", "address", "tables"),
    *("panels", "gate_plots", "history_plots", "row_plots", "cell_plots"),
    *("rankings", "letter", "case", "case_order", "case_links", "case_search"),
    *("case_export", "case_list"),
    "start",
)
_STYLES = ("base", "verdicts", "plots", "tables", "cases", "print")

Entry = tuple[Content, Content]


def render_chunks(
    evidence: RunEvidence, summary: Summary, built: Mapping[str, ReportTable]
) -> Iterator[bytes]:
    """The page for evidence that is already redacted, encodable and in its fixed order."""
    libraries = _read(*(f"vendor/{name}" for name in _LIBRARIES))
    script = _read(*(f"scripts/{name}.js" for name in _SCRIPTS))
    style = _read(*(f"styles/{name}.css" for name in _STYLES))
    policy = (
        f"default-src 'none'; script-src {_digest(libraries)} {_digest(script)}; "
        f"style-src {_digest(style)}; base-uri 'none'; form-action 'none'"
    )
    listing = CaseListing(evidence, summary)
    parts = [part for part in _sections(evidence, summary, built, listing) if part[2]]
    names = ", ".join(study.name for study in summary.studies)
    notices = [tag("p", notice) for notice in summary.notices]
    yield fragment(
        "page",
        policy=policy,
        title=f"{summary.label}: explanation fidelity{f' of {names}' if names else ''}",
        style=Html(style.decode()),
        notices=notices and tag("div", notices, id="notices", role="alert"),
        about=verdict_section.about(summary, names),
        links=(tag("a", title, href=f"#{name}") for name, title, _ in parts),
        sections=((content, "\n") for _, _, content in parts),
        licences=_read("vendor/LICENSES.txt").decode(),
    ).encode()
    blocks = payload.blocks(evidence, summary, listing)
    yield next(blocks)
    # The script starts here, so the page works while the bulk of the cases is still being read.
    yield b'<script>%b</script>\n<script type="module" async>%b</script>\n' % (libraries, script)
    yield from blocks
    yield b"</body>\n</html>\n"


def _sections(
    evidence: RunEvidence, summary: Summary, built: Mapping[str, ReportTable], listing: CaseListing
) -> list[tuple[str, str, Content]]:
    """The id, the name and the content of each. One with no content is left out."""
    ran = bool(summary.cells)
    verdicts = verdict_section.verdicts_section(evidence, summary, listing, "unread" in built)
    terms = dict(_of_prompts(evidence.cells)) | dict(_of_metrics(summary))
    return [
        ("verdicts", "Verdicts", verdicts),
        ("groups", "Groups", sections.groups_section(summary)),
        ("limits", "What it does not show", _limits_section(summary)),
        ("cases", "Cases", ran and sections.cases_section(summary, built, listing)),
        ("plots", "Plots", ran and sections.plots_section(listing)),
        ("tables", "Tables", ran and sections.tables_section(summary, built, listing)),
        ("record", "What was tested", _tested_section(evidence, summary)),
        ("terms", "Terms", fragment("terms", more=definitions(terms.items()))),
    ]


def _read(*names: str) -> bytes:
    # A browser hashes a script with its line ends made plain, whatever a checkout made of them.
    return b"\n".join((_FOLDER / name).read_bytes() for name in names).replace(b"\r\n", b"\n")


def _digest(source: bytes) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(source).digest()).decode()}'"


def _limits_section(summary: Summary) -> Html:
    def listed(sentences: list[str]) -> Html:
        return tag("ul.columns", (tag("li", sentence) for sentence in sentences))

    remarks = overview.remarks(summary) if summary.cells else []
    return section(
        "limits",
        "What this run does not show",
        listed(summary.caveats),
        remarks and (tag("h3", "Also on record"), listed(remarks)),
    )


def _tested_section(evidence: RunEvidence, summary: Summary) -> Html:
    studies = [
        (
            tag("h3", f"Study {study.name} ", tag("code", study.file)),
            tag("dl.terms", definitions(_entries(study, evidence, summary))),
        )
        for study in evidence.studies
    ]
    return section("record", "What was tested", studies or tag("p.empty", "No study ran."))


def _entries(study: StudyRecord, evidence: RunEvidence, summary: Summary) -> Iterator[Entry]:
    def term(kind: str, name: str = "") -> Content:
        return tag("small", kind), f" {name}"

    cells = [cell for cell in evidence.cells if cell.study == study.name]
    for card in summary.models:
        if card.study == study.name:
            yield term("Model", card.model), _model(card)
    for llm in dict.fromkeys(cell.llm for cell in cells):
        yield term("LLM", llm), _llm(llm, study, summary)
    for judge in dict.fromkeys(cell.judge for cell in cells if cell.judge):
        prompts = ", ".join(dict.fromkeys(cell.prompt for cell in cells if cell.judge == judge))
        identity = tag("code", plain.source(study.settings, judge)[1])
        yield term("Judge", judge), (identity, f" reads what the patterns leave, for: {prompts}.")
    for prompt, cell in {cell.prompt: cell for cell in cells}.items():
        yield term("Prompt", prompt), separated(" ", _prompt(cell))
    for override in study.overrides:
        yield term("Overridden for this run"), tag("code", override)


def _model(card: ModelCard) -> Content:
    declines = (
        card.threshold is not None and f", declining from a probability of {figure(card.threshold)}"
        if card.cutoff is None
        else f", declining below {card.cutoff:g} points"
    )
    reference = plain.REFERENCES.get(card.reference, card.reference)
    strata = ", ".join(f"{size:,} {plain.stratum(name)}" for name, size in card.strata.items())
    sentences = [
        f"{card.family} on {count(len(card.features), 'factor')}{declines or ''}.",
        card.has_sizes and f"Contributions: {card.method}; {card.contribution}; unit: {card.unit}.",
        card.reference_words and f"{reference}: {card.reference_words}.",
        card.reconciled and "Reconciled with production's scores.",
        card.score_waived and "Not reconciled with production's scores (score = false).",
        strata and f"Sampled from {count(card.rows, 'row')}: {strata}.",
    ]
    hashes = (
        tag("small", f"SHA-256 of the {role}: ", tag("code", digest))
        for role, digest in card.hashes.items()
    )
    return separated(" ", sentences), hashes


def _llm(llm: str, study: StudyRecord, summary: Summary) -> Content:
    usage = (each for each in summary.usage if (each.study, each.llm) == (study.name, llm))
    answered_by = ", ".join(dict.fromkeys(name for each in usage for name in each.answered_by))
    kind, identity = plain.source(study.settings, llm)
    return (
        identity and (f"{kind}: ", tag("code", identity), "."),
        answered_by not in ("", identity) and (" It answered as ", tag("code", answered_by), "."),
    )


def _prompt(cell: Cell) -> Iterator[Content]:
    factors = "every factor" if cell.full else f"the top {cell.top} factors"
    yield cell.task.description.format(factors=factors, top=cell.top)
    yield cell.shots and f"It sees {count(cell.shots, 'worked example')} first."
    yield plain.PROBES.get(cell.table)
    if cell.reads_prose:
        yield "Exact patterns read the prose. What they leave goes to a judge, or to review."
    for what, names in (("Never a reason", cell.never), ("May be one more", cell.extra_reasons)):
        # A code stands for its features, which `never` lists beside it.
        codes = cell.dictionary.reasons
        named = (
            name for name in names if codes.get(name, name) == name or codes[name] not in names
        )
        listed = "; ".join(plain.description(cell, name) or name for name in named)
        yield listed and f"{what}: {listed}."
    if cell.policy:
        yield "Reasons from policy rules, in the column ", tag("code", cell.policy), ", come first."


def _of_prompts(cells: Sequence[Cell]) -> Iterator[tuple[str, str]]:
    if any(cell.task.is_translation for cell in cells):
        yield "Translator", "A prompt that shows the LLM a table of contributions to rank."
    if any(cell.table != "ranked" for cell in cells):
        yield "Probe", "A prompt whose table was changed on purpose, to see if the LLM reads it."
    if any(cell.judge for cell in cells):
        yield "Judge", "A second LLM that reads what the patterns leave, once it passes a trial."
    if any(cell.reads_prose for cell in cells):
        yield "Unread text", "A sentence that was not understood. It never counts as faithful."


def _of_metrics(summary: Summary) -> Iterator[tuple[str, str]]:
    for name in dict.fromkeys(name for cell in summary.cells for name in cell.metrics):
        if metric := metric_for(name):
            yield f"{metric.family}@K" if metric.depth else metric.family, metric.description
        else:
            yield name, "The team's own measure, computed by its own code."
