"""The sentences beside a run's result: notices, remarks, and what the run does not show."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from pytest_llmxai.evidence.cases import Cell
from pytest_llmxai.evidence.runs import PastVerdict
from pytest_llmxai.report import files, outcome
from pytest_llmxai.report.records import CellSummary, GateResult, Summary
from pytest_llmxai.report.wording import (
    NO_FIGURE,
    STATES,
    NextStep,
    age,
    cell_name,
    dollars,
    explanation,
    figure,
    listed,
)
from pytest_llmxai.scoring.findings import LABELS
from pytest_llmxai.study.prepared import ModelCard
from pytest_llmxai.study.text import count

_MOST_GATES = 3

_SAMPLES = {
    "confusion": "The sample is balanced across the model's right and wrong decisions, so a mean "
    "describes the sample, not the portfolio.",
    "declined": "The sample holds declined applicants only, so a mean says nothing of approvals.",
}

REMEDIATION = f"{files.REMEDIATION} lists everyone who needs attention, and what they were due."
CELL_COLUMNS = ("valid", "metric", "mean", "95% interval", "chance", "constant")
_MOST_NAMED = 50
_MOST_IN_BRIEF = 3
_SAID_ELSEWHERE = ("invalid_reply", "favourable_factor")


def notices(summary: Summary, gaps: list[str], lost: list[PastVerdict]) -> list[str]:
    return [
        *(f"Incomplete: {gap}" for gap in gaps),
        *filter(None, map(outcome.unchecked_notice, summary.cells)),
        *_scope(summary),
        *_dropped(summary),
        *_earlier_reds(summary),
        *_lost_groups(lost),
        *_unproven(summary),
        *_unread(summary),
    ]


def _scope(summary: Summary) -> Iterator[str]:
    """Evidence that the run was asked to leave out."""
    if summary.run.filtered:
        yield "Filtered run: only part of the study was selected, so this is not its full evidence."
    if summary.run.shard:
        shard, shards = summary.run.shard
        yield f"Shard {shard} of {shards}: no gate is decided until llmxai merge joins the shards."
    if skipped := sum(cell.not_needed for cell in summary.cells):
        yield (
            f"Stopped early: {count(skipped, 'case')} not needed for a verdict. "
            "The figures describe the cases before each stop."
        )


def _dropped(summary: Summary) -> Iterator[str]:
    if summary.dropped:
        stood = "; ".join(
            f"{study.file} ({STATES[study.state].lower()} on {study.started_at[:10]})"
            for study in summary.dropped
        )
        yield f"This report replaced an earlier one, and no longer covers {stood}."


def _earlier_reds(summary: Summary) -> Iterator[str]:
    """A gate that is run until it passes must not look like one that passed at once."""
    pairs = zip(summary.gates, summary.provenance, strict=True)
    recovered = [(gate, past) for gate, past in pairs if gate.held and past.earlier_red]
    recovered.sort(key=lambda pair: pair[1].earlier_red_otherwise - pair[1].earlier_red)
    for gate, past in recovered[:_MOST_GATES]:
        kinds = {
            "with another prompt or model": past.earlier_red_otherwise,
            "scored by other rules": past.earlier_red_other_scoring,
            "with lines that could not be checked": past.earlier_red_unchecked,
        }
        others = "; ".join(f"{runs:,} of those {kind}" for kind, runs in kinds.items() if runs)
        otherwise = f" ({others})" if others else ""
        yield (
            f"The gate {gate.title}, on {cell_name(gate, len(summary.studies) > 1)}, was red in "
            f"{past.earlier_red:,} of {count(past.earlier_runs, 'earlier run')} on this "
            f"explainer{otherwise}."
        )
    if more := recovered[_MOST_GATES:]:
        gates = count(len(more), "more gate was", "more gates were")
        yield f"{gates} red before on the same explainer. `llmxai history` lists each verdict."


def _lost_groups(red: list[PastVerdict]) -> Iterator[str]:
    if gates := list(dict.fromkeys(past.gate for past in red)):
        more = f" The same holds for {len(gates) - 1:,} more." if gates[1:] else ""
        yield f"The gate {gates[0]} was red before, and this run has no such group.{more}"


def is_logged(card: ModelCard) -> bool:
    return card.origin == "logged" or not card.has_sizes


def _unproven(summary: Summary) -> Iterator[str]:
    if names := [card.model for card in summary.models if is_logged(card)]:
        yield (
            f"The reasons of {listed(names)} were taken as logged: nothing here shows that they "
            "are the model's own."
        )
    if names := [card.model for card in summary.models if card.score_waived]:
        yield (
            f"The study says score = false for {listed(names)}: nothing shows that the model "
            "gives production's scores here."
        )


def _unread(summary: Summary) -> Iterator[str]:
    if unread := sum(cell.with_unread for cell in summary.cells):
        yield (
            f"{count(unread, 'reply holds', 'replies hold')} unread text, which no pattern and no "
            "judge read. It never counts as faithful."
        )
    if unverified := sum(cell.with_unverified for cell in summary.cells):
        yield (
            f"{count(unverified, 'reply holds', 'replies hold')} a claim that there is no truth "
            "to check against. It never counts as faithful."
        )
    for judge in summary.judges:
        if judge.objection:
            yield f'The judge "{judge.judge}" read no letter. {judge.objection}'
    fields: dict[str, Counter[str]] = {}
    for cell in summary.cells:
        fields.setdefault(cell.prompt, Counter()).update(cell.unread_fields)
    for prompt, paths in fields.items():
        for path, replies in paths.most_common(1):
            place, remedy = "a field", "Set the prompt's text_path"
            if path != "*":
                place, remedy = f'the field "{path}"', f'Set text_path = "{path}"'
            yield (
                f'Prose was not read: under prompt "{prompt}", '
                f"{count(replies, 'reply has', 'replies have')} unread text in {place}. "
                f"{remedy} to check the letter, or cover standard wording with boilerplate."
            )


def caveats(summary: Summary, cells: Sequence[Cell]) -> list[str]:
    found = [
        "Fidelity is agreement with the credit model's own attributions. It does not show that "
        "the model is accurate or fair, or that anyone complies with a law.",
        *_of_the_sample(summary),
        *_of_gates(summary),
        *_of_cells(summary, cells),
        *_of_models(summary),
    ]
    return list(dict.fromkeys(found))


def _of_the_sample(summary: Summary) -> Iterator[str]:
    if summary.audit:
        yield "An audit describes the lines of these logs, and no letter that they leave out."
        return
    if any(cell.lines is None or cell.lines.not_sampled for cell in summary.cells):
        yield from (_SAMPLES[study.strata] for study in summary.studies if study.strata in _SAMPLES)
    if any(cell.extra for cell in summary.cells):
        yield "Instances that were added to fill small groups count only for gates with `by`."


def _of_gates(summary: Summary) -> Iterator[str]:
    if summary.uncovered:
        yield (
            f"No fidelity gate covers {len(summary.uncovered):,} of "
            f"{count(len(summary.cells), 'cell')}. Those scores are measured, and held to nothing."
        )
    if any(gate.expect == "fail" for gate in summary.gates):
        yield "A gate that fails as expected records a known weakness. It is not a pass."
    if summary.groups:
        yield (
            "A gap between groups is a difference in how faithfully decisions are explained. "
            "It says nothing of whether the decisions are fair, or of any law on fairness."
        )
    if summary.audit:
        return
    if any(gate.is_sample_only for gate in summary.gates):
        yield (
            "A gate with confidence 0, or with a minimum of 1, judges this sample alone, and its "
            "verdict may not hold on other applicants."
        )
    if len(summary.gates) > 1:
        yield "Each confidence holds for its own gate, not for all the gates at once."


def _of_cells(summary: Summary, cells: Sequence[Cell]) -> Iterator[str]:
    shown = {cell.table for cell in cells if cell.task.is_translation}
    if "ranked" in shown and not shown & {"shuffled", "permuted"}:
        yield (
            "The table of contributions was in rank order, so copying its rows scores 1. "
            "No shuffled or permuted table tested whether the LLM reads the numbers."
        )
    if any(cell.source == "hosted" for cell in summary.cells):
        yield "A hosted LLM can change behind its name. The replies show it as it was when asked."
    if any(cell.judge for cell in cells):
        yield "Sentences that no pattern reads are scored as a judge read them, and it can misread."
    if any(cell.ties.get(cell.k) for cell in summary.cells):
        yield (
            "Some instances have equal contributions across the cutoff. Their order in the "
            "reference is arbitrary, and an LLM that was not shown it cannot know it."
        )
    if any(study.redact for study in summary.studies):
        yield (
            "Ids, values, contributions, prompts and replies are redacted. Most scores can be "
            "checked against the rankings, but not the rankings against the replies."
        )


def _of_models(summary: Summary) -> Iterator[str]:
    for card in summary.models:
        name = f"Model {card.model}{f' of {card.study}' if len(summary.studies) > 1 else ''}"
        if card.origin == "fitted":
            yield "A model that was fitted for the study is not the one in production."
        if card.origin == "attributions":
            yield f"{name}: its attributions were taken as given, with no check that they add up."
        elif card.reconciled is False and not is_logged(card):
            yield f"{name} is not reconciled with production's scores, so it may be fed otherwise."
        if card.approximate:
            yield f"{name} has approximate attributions, so near ties may be in the wrong order."
        if card.contribution == "raw":
            yield f"{name} is ranked by coefficient × value, which differs from its SHAP ranking."
        yield from (f"{name}: {note}" for note in card.notes)


def cell_row(cell: CellSummary) -> list[str]:
    scores = cell.metrics[cell.main_metric]
    return [
        f"{cell.valid}/{cell.valid + cell.invalid + cell.errors}",
        cell.main_metric,
        figure(scores.mean),
        NO_FIGURE if scores.low is None else f"{figure(scores.low)}-{figure(scores.high)}",
        figure(scores.chance),
        figure(scores.constant),
    ]


def why(gate: GateResult) -> list[str]:
    """A gate's causes, its worst cases and the next step."""
    step = NextStep(gate.advice, gate.command) if gate.advice and gate.command else None
    return explanation(gate, step)


def remarks(summary: Summary, is_brief: bool = False) -> list[str]:
    """What a reader of the scores needs to know beside them. The terminal has room for less."""
    most = _MOST_IN_BRIEF if is_brief else _MOST_NAMED
    return [
        *_of_replies(summary, most),
        *gaps(summary)[:most],
        *_of_unread(summary),
        *(() if is_brief else references(summary)),
        *_of_reference_rules(summary),
        *_of_judges(summary),
        *(() if is_brief else (*_of_uncovered(summary), *_of_own_tests(summary))),
        *_of_the_run(summary),
    ]


def gaps(summary: Summary) -> list[str]:
    """Each gate's widest gap between groups, the widest first."""
    widest = sorted(summary.groups, key=lambda each: min(g.gap or 0.0 for g in each.groups))
    if len(summary.cells) == 1:
        return [groups.text for groups in widest]
    return [f"{cell_name(groups, len(summary.studies) > 1)}: {groups.text}" for groups in widest]


def references(summary: Summary) -> Iterator[str]:
    """Each model's method and its rows, and how much the choice of method matters."""
    for card in (card for card in summary.models if not is_logged(card)):
        name = f"{card.model}{f' of {card.study}' if len(summary.studies) > 1 else ''}"
        rows = f": {card.reference_words}" if card.reference_words else ""
        sentence = f'The reference of model {name} is "{card.reference}"{rows}.'
        cells = [c for c in _real(summary) if (c.study, c.model) == (card.study, card.model)]
        # Reasons to decline are what a method chooses, so such a cell speaks for the model.
        cell = max(cells, key=lambda c: (c.favourable is not None, c.declined), default=None)
        if cell and cell.other_reasons:
            others = (f'{number:,} under "{way}"' for way, number in cell.other_reasons.items())
            sentence += (
                f" Of {count(cell.declined, 'decline')}, these would get other reasons: "
                f"{' and '.join(others)}."
            )
        yield sentence


def _real(summary: Summary) -> list[CellSummary]:
    """The cells about real applicants, which leaves out prompts that altered the contributions."""
    return [cell for cell in summary.cells if not cell.alters_attributions]


def _commonest(counts: Iterable[dict[str, int]]) -> list[tuple[str, int]]:
    return sum(map(Counter, counts), Counter[str]()).most_common()


def _of_replies(summary: Summary, most_kinds: int) -> Iterator[str]:
    real = _real(summary)
    if violations := _commonest(cell.violations for cell in summary.cells):
        listed = ", ".join(f"{name} {times:,}" for name, times in violations)
        yield f"Invalid replies score the worst value. Violations: {listed}."
    ok, faulty, review = (
        sum(getattr(it, name) for it in real) for name in ("ok", "wrong", "review")
    )
    if review or any(cell.mode in ("notice", "narrative", "answer") for cell in real):
        yield f"Verdicts: {ok:,} ok, {faulty:,} wrong, {review:,} for review."
    if faulty:
        replies = sum(cell.valid + cell.invalid for cell in real)
        kinds = [
            f"{LABELS.get(kind, kind).lower()}: {times:,}"
            for kind, times in _commonest(cell.findings for cell in real)
            if kind not in _SAID_ELSEWHERE
        ]
        named = "; ".join([*kinds[:most_kinds], *["..."] * (len(kinds) > most_kinds)])
        yield f"Replies with a finding: {faulty:,} of {replies:,}{f' ({named})' if named else ''}."
    if favourable := sum(cell.favourable or 0 for cell in real):
        yield f"Replies with a reason that was in the applicant's favour: {favourable:,}."
    if missed := sum(cell.principal_missed or 0 for cell in real):
        yield f"Replies that leave out the principal reason: {missed:,}."
    if left_out := sum(cell.left_out for cell in summary.cells):
        yield f"Cases left out because no factor is adverse: {left_out:,}."


def _of_unread(summary: Summary) -> Iterator[str]:
    redacted = {study.name for study in summary.studies if study.redact}
    studies = {cell.study for cell in summary.cells if cell.with_unread}
    if studies - redacted:
        yield "unread.csv lists the commonest forms of unread sentence, and what would cover each."
    if studies & redacted:
        yield "Unread phrases are redacted. A run with run.redact = false lists them."


def _of_reference_rules(summary: Summary) -> Iterator[str]:
    # The cells of one model and prompt share their instances, which must count once.
    prompts: dict[tuple[str, str, str], list[CellSummary]] = {}
    for cell in _real(summary):
        prompts.setdefault((cell.study, cell.model, cell.prompt), []).append(cell)
    if removed := sum(max(cell.removed for cell in cells) for cells in prompts.values()):
        yield f"Declines where `never` removed a principal reason: {removed:,}."
    if close := sum(max(cell.too_close for cell in cells) for cells in prompts.values()):
        yield f"Cases whose last and next reasons are too close for the method to order: {close:,}."


def _of_judges(summary: Summary) -> Iterator[str]:
    for judge in summary.judges:
        if judge.believed:
            yield (
                f'The judge "{judge.judge}" passed its trial for {judge.study} / {judge.model}. It '
                f"let none of {judge.faults_planted:,} planted faults through, and cleared "
                f"{judge.right_cleared:,} of {judge.right_letters:,} right letters."
            )
    if faults := sum(cell.judge_faults for cell in summary.cells):
        yield f"Replies that needed a judge, and got no reading that can be used: {faults:,}."


def _of_uncovered(summary: Summary) -> Iterator[str]:
    if summary.uncovered:
        several = len(summary.studies) > 1
        names = [cell_name(cell, several) for cell in summary.uncovered[:_MOST_NAMED]]
        if more := len(summary.uncovered) - len(names):
            names.append(f"{more:,} more in summary.json")
        yield f"No fidelity gate covers: {'; '.join(names)}."


def _of_own_tests(summary: Summary) -> Iterator[str]:
    for test in summary.run.own_tests[:_MOST_NAMED]:
        not_run = f", {test.not_run:,} did not run" if test.not_run else ""
        yield f"Own test {test.name}: {test.passed:,} passed, {test.failed:,} failed{not_run}."


def _of_the_run(summary: Summary) -> Iterator[str]:
    for study in summary.studies:
        if study.overrides:
            yield f"Overridden in {study.name}: {'; '.join(study.overrides)}"
    if lines := summary.lines:
        yield f"Lines checked: {lines.checked:,} of {lines.total:,}."
    if summary.audit:
        yield REMEDIATION
    if summary.cells and (summary.judges or not summary.audit):
        calls = summary.calls
        text = f"Calls: {calls.made:,} made, {calls.reused:,} reused. Cost: {dollars(calls.cost)}."
        asked = [source.oldest_reply for source in summary.provenance if source.oldest_reply]
        if asked and calls.reused:
            text += f" The oldest reply is {age(min(asked), summary.run.started_at)}."
        if replaced := max((source.replaced for source in summary.provenance), default=0):
            replies = count(replaced, "earlier reply", "earlier replies")
            text += f" Under one gate, {replies} replaced by asking again."
        yield text
