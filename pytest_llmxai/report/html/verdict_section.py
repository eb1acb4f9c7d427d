"""The top of the page: the run's result, then each gate, the team's own tests and the logs."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from pytest_llmxai.causes import worst_of
from pytest_llmxai.evidence.cases import Lines
from pytest_llmxai.evidence.runs import OwnTest, RunEvidence
from pytest_llmxai.evidence.verdicts import CasePlace, Cause
from pytest_llmxai.report import overview, wording
from pytest_llmxai.report.html import plain
from pytest_llmxai.report.html.elements import Content, Html, cases_address, join, separated, tag
from pytest_llmxai.report.html.payload import TAGS, CaseListing, tags_of
from pytest_llmxai.report.records import CellSummary, GateResult, RunState, Summary
from pytest_llmxai.report.wording import cell_name, figure
from pytest_llmxai.study.text import count

_STATE_TONES: dict[RunState, str] = {
    "passed": "pass",
    "known_failures": "pass",
    "nothing_passed": "expected",
    "undecided": "expected",
    "partial": "incomplete",
    "failed": "fail",
    "incomplete": "incomplete",
}

_GATES_IN_VIEW = 6
_TONES = ("fail", "incomplete", "inconclusive", "surprise", "expected", "pass", "near")
_GRAVITY = {tone: place for place, tone in enumerate(_TONES)}
_LINES = {
    "checked": "checked",
    **wording.UNCHECKED,
    "not_sampled": "not in the sample",
    "no_adverse_factor": "with no adverse factor",
    "no_reply": "holding no reply",
}


def about(summary: Summary, names: str) -> Content:
    """The line above the page's title."""
    kind = "Audit" if summary.audit else "Studies" if summary.studies[1:] else "Study"
    when = plain.moment(summary.run.started_at)
    return separated(" · ", [names and f"{kind} {names}", when]), _privacy(summary)


def _banner(evidence: RunEvidence, summary: Summary) -> Html:
    tone = _STATE_TONES[summary.state]
    totals = (tag("div", tag("dt", name), tag("dd", value)) for name, value in _totals(summary))
    result = tag(
        "div",
        tag(f"h2.badge.{tone}", summary.label),
        tag("p", summary.headline, id="headline"),
        _tested(evidence, summary),
    )
    return join(
        [
            tag(f"div.banner.{tone}", result, tag("dl.totals", totals)),
            bool(summary.cells) and tag("p.lede", separated(" ", _introduction(summary))),
            _findings(summary),
        ]
    )


def _privacy(summary: Summary) -> Content:
    redacted = [study.redact for study in summary.studies]
    if not any(redacted):
        return bool(summary.cells) and tag("span.privacy", "Holds applicants' data")
    return tag("span.privacy.redacted", "Redacted" if all(redacted) else "Partly redacted")


def _totals(summary: Summary) -> Iterator[tuple[str, str]]:
    if summary.gates:
        held = sum(gate.held for gate in summary.gates)
        yield "Gates held", f"{held:,} of {len(summary.gates):,}"
    if summary.audit and summary.lines:
        yield "Lines checked", f"{summary.lines.checked:,} of {summary.lines.total:,}"
    else:
        cases = sum(cell.cases for cell in summary.cells)
        asked = cases - sum(cell.not_needed for cell in summary.cells)
        yield "Cases", f"{asked:,} of {cases:,}" if asked < cases else figure(cases)
    yield "Invalid replies", figure(sum(cell.invalid for cell in summary.cells))
    yield "Errors", figure(sum(cell.errors for cell in summary.cells))


def _tested(evidence: RunEvidence, summary: Summary) -> Content:
    """Each LLM by name, those with a gate that did not hold first."""
    settings = {study.name: study.settings for study in evidence.studies}
    red = {(gate.study, gate.llm) for gate in summary.gates if gate.is_red}
    groups: dict[str, dict[Html, None]] = {"Did not hold for": {}, "Tested": {}}
    for cell in summary.cells:
        _, identity = plain.source(settings.get(cell.study, {}), cell.llm)
        name = join([tag("b", cell.llm), identity and f" ({identity})"])
        groups["Did not hold for" if (cell.study, cell.llm) in red else "Tested"][name] = None
    lines = (
        (f"{'Also tested' if red and lead == 'Tested' else lead}: ", separated(", ", names), ".")
        for lead, names in groups.items()
        if names
    )
    return bool(summary.cells) and tag("p", separated(" ", lines), id="tested")


def _introduction(summary: Summary) -> Iterator[Content]:
    explained = (
        "The explanations in the logs were compared, line by line,"
        if summary.audit
        else "Each LLM explained a sample of credit decisions, and each explanation was compared"
    )
    yield f"{explained} with the factors that drove the model's score."
    yield "A ", tag("i", "gate"), " is a requirement that the team wrote in the study file."
    yield summary.audit and tag("b", overview.REMEDIATION)
    if redacted := [study.name for study in summary.studies if study.redact]:
        which = f" for {', '.join(redacted)}" if len(redacted) < len(summary.studies) else ""
        yield (
            tag("b", f"This report is redacted{which}:"),
            " it has no applicant's id, values or contributions, and no prompt or reply.",
        )
    was_on = summary.run.stop_early or any(gate.stop_early for gate in summary.gates)
    if was_on and not any(cell.not_needed for cell in summary.cells):
        yield tag("b", "The early stop was on, but could not skip any case.")


def _findings(summary: Summary) -> Content:
    """A prompt that altered the contributions is about no real applicant, and is not counted."""
    found: Counter[str] = Counter()
    for cell in summary.cells:
        if not cell.alters_attributions:
            found.update({**cell.findings, "unread": cell.with_unread})
    links = [
        tag(f"a.mark.{tone}", f"{label}: {found[kind]:,}", href=cases_address(finding=kind))
        for kind, (label, tone) in TAGS.items()
        if found[kind]
    ]
    return links and tag("p", tag("b", "Replies by finding "), links, id="reasons")


class _Card(NamedTuple):
    tone: str
    html: Html


def verdicts_section(
    evidence: RunEvidence, summary: Summary, listing: CaseListing, has_phrases: bool
) -> Html:
    """`has_phrases` says whether the page has a table of unread phrases to link to."""
    shown, folded = reading_order(summary.gates)
    cards = [
        *(_gate(at, summary, listing, has_phrases) for at in shown),
        *map(_own_test, summary.run.own_tests),
        *(_log(cell, cell.lines, len(summary.studies) > 1) for cell in summary.cells if cell.lines),
    ]
    return tag(
        "section",
        _banner(evidence, summary),
        (card.html for card in sorted(cards, key=lambda card: _GRAVITY[card.tone])),
        folded
        and tag(
            "details.more.printed",
            tag("summary", f"{count(len(folded), 'more gate')} that passed"),
            (_gate(at, summary, listing, has_phrases).html for at in folded),
        ),
        _plot_key(summary),
        id="verdicts",
        aria_label="Verdicts",
    )


def reading_order(gates: list[GateResult]) -> tuple[list[int], list[int]]:
    """Places of the gates to show, the gravest first, and of passes to fold away."""

    def gravity(at: int) -> tuple[int, bool]:
        return _GRAVITY[plain.tone(gates[at])], gates[at].metric == "validity"

    order = sorted(range(len(gates)), key=gravity)
    passes = [at for at in order[_GATES_IN_VIEW:] if gates[at].held and gates[at].expect == "pass"]
    folded = set(passes)
    return [at for at in order if at not in folded], passes


def _card(tone: str, label: str, *content: Content, rest: Content = None, **data: int) -> _Card:
    badge = tag("p", tag(f"span.badge.{tone}", label))
    return _Card(tone, tag(f"article.gate.{tone}", badge, tag("div", content), rest, **data))


def _gate(at: int, summary: Summary, listing: CaseListing, has_phrases: bool) -> _Card:
    gate = summary.gates[at]
    cell = listing.cells.get(gate.cell_key)
    setting = "did not run" if cell is None else cell.task.setting
    if cell and cell.table != "ranked":
        setting += f", a probe with the table {cell.table}"
    scope: list[Content] = [
        len(summary.studies) > 1 and ("Study ", tag("b", gate.study)),
        ("Model ", tag("b", gate.model)),
        ("Prompt ", tag("b", gate.prompt), f" ({setting})"),
        ("Requires ", tag("b", plain.without_codes(gate.title))),
    ]
    provenance = not summary.audit and summary.provenance[at].text  # an audit asks for no reply
    to_cases = cell is not None and tag("a.to-cases", "See the cases", href=cases_address(gate=at))
    return _card(
        plain.tone(gate),
        plain.outcome(gate),
        tag("h3", plain.sentence(gate, summary.audit)),
        tag("p.scope", separated(" · ", scope)),
        tag("p.message", gate.message),
        tag("p.aside", separated(" ", [provenance, to_cases])),
        rest=(tag("div.gate-plot"), _why(at, gate, listing, has_phrases)),
        data_gate=at,
    )


def _why(at: int, gate: GateResult, listing: CaseListing, has_phrases: bool) -> Content:
    causes = gate.causes and tag("ul", (_cause(it, at, gate, listing) for it in gate.causes))
    advice = gate.advice and gate.advice.replace(" in report.html", "")
    command = gate.command and tag("code.command", gate.command)
    is_listed = gate.unread and not gate.held and has_phrases
    to_phrases = is_listed and tag("a", "See the unread phrases", href="#unread")
    worst = () if gate.verdict == "pass" else _worst(at, gate, listing)
    parts = [
        ("Likeliest causes" if gate.causes[1:] else "Likeliest cause", "causes", causes),
        ("Worst cases", "worst", separated(" ", worst)),
        ("What to do", "next", separated(" ", [advice, to_phrases, command])),
    ]
    rows = [(tag("dt", name), tag(f"dd.{kind}", text)) for name, kind, text in parts if text]
    return rows and tag("dl.why", rows)


def _cause(cause: Cause, at: int, gate: GateResult, listing: CaseListing) -> Html:
    text = plain.with_descriptions(cause.text, listing.cells.get(gate.cell_key))
    habit, colon, evidence = text.removesuffix(".").partition(": ")
    example = cause.example and (" An example is ", _link(cause.example, at, gate, listing), ".")
    return tag("li", tag("b", habit), colon, evidence, ".", example)


def _link(case: CasePlace, at: int, gate: GateResult, listing: CaseListing) -> Content:
    position, repeat, number = case
    address = cases_address(gate=at, case=listing.key_of(gate, position, repeat))
    asked = listing.cells[gate.cell_key].question_kind(repeat)
    return tag("a", f"#{number}", href=address), asked and f" (question “{asked}”)"


def _worst(at: int, gate: GateResult, listing: CaseListing) -> Iterator[Html]:
    """Links to the worst cases, with the gravest finding of each."""
    worst = worst_of(gate, gate.worst, listing.by_cell)
    for gravest, cases in groupby(worst, lambda case: tags_of(case)[0]):
        links = (_link((it.position, it.repeat, it.number), at, gate, listing) for it in cases)
        yield tag("span", separated(", ", links), " ", tag("small", TAGS[gravest][0]))


def _own_test(test: OwnTest) -> _Card:
    tone = "fail" if test.failed else "incomplete" if test.not_run else "pass"
    counts = {"passed": test.passed, "failed": test.failed, "did not run": test.not_run}
    return _card(
        tone,
        tone.capitalize(),
        tag("h3.own-test", "The team's own test ", tag("code", test.name)),
        tag("p.message", ", ".join(f"{n:,} {what}" for what, n in counts.items() if n), "."),
    )


def _log(cell: CellSummary, lines: Lines, several: bool) -> _Card:
    def part(field: str, what: str) -> Content:
        number, places = getattr(lines, field), lines.places.get(field, [])
        more = " and more" if number > len(places) else ""
        where = f" (line {', '.join(map(str, places))}{more})" if places else ""
        return number and tag("li", tag("b", f"{number:,}"), f" {what}{where}")

    sentence = f"The log of “{cell.llm}” has {count(lines.total, 'line')}"
    unchecked = f", of which {lines.unchecked:,} could not be checked" if lines.unchecked else ""
    return _card(
        "fail" if lines.unchecked else "near",
        "Not checked" if lines.unchecked else "Log",
        tag("h3", sentence, unchecked, "."),
        tag("p.scope", cell_name(cell, several)),
        tag("ul.lines", (part(field, what) for field, what in _LINES.items())),
        tag("p.message", f"Applicants with a line: {lines.logged:,} of {lines.eligible:,}."),
    )


def _plot_key(summary: Summary) -> Content:
    if all(gate.value is None for gate in summary.gates):
        return None
    if summary.audit:
        return tag(
            "p.aside.key",
            "In each plot the dot is the mean, and the shaded range passes. A bar runs from unread "
            "or missing text counted against the letters to its being counted for them.",
        )
    alone = any(gate.is_sample_only for gate in summary.gates)
    return tag(
        "p.aside.key",
        "In each plot the dot is the mean, and the bar runs from its lower to its upper bound. "
        "A pass needs the whole bar in the shaded range",
        alone and ", or only the dot where the verdict begins “In this sample”",
        ".",
    )
