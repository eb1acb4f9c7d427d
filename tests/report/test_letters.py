"""What a report says of letters, their references, groups and audits, and what it keeps back."""

import json
from collections import Counter

import pytest
from msgspec.structs import replace
from scipy.stats import binomtest

from pytest_llmxai.report import folder, junit, terminal
from pytest_llmxai.report.summary import in_order, summarise
from pytest_llmxai.report.verify import check
from pytest_llmxai.report.wording import gate_failure
from tests.report import folders, letters, sample

COMMON = "The moon was in the wrong house for you."
PRIVATE = "Your brother Zebulon owes us an apology."
NUMBERED = "Gremlins chewed through cable X4417."


def mixed(case):
    """Of 40 letters, 10 have a favourable factor, and 8, 1 and 5 have one of three sentences."""
    if case.position < 10:
        return letters.with_a_favourable_factor(case)
    added = {10: PRIVATE} | dict.fromkeys(range(11, 19), COMMON)
    added |= dict.fromkeys(range(19, 24), NUMBERED)
    return f"{letters.faithful(case)}\n\n{added.get(case.position, '')}"


def test_findings_and_unread_text_are_counted_and_no_wording_is_shown(tmp_path):
    summary = folder.write(tmp_path, letters.run(mixed), tmp_path)
    cell = summary.cells[0]
    assert (cell.with_findings, cell.findings["favourable_factor"]) == (10, 10)
    assert (cell.favourable, cell.with_unread, cell.main_metric) == (10, 14, "faithful")
    assert folders.lacking("14 replies hold unread text", tmp_path, summary) == []
    public = " ".join(folders.public_outputs(tmp_path, summary).values())
    assert "moon" not in public
    assert "Zebulon" not in public
    assert "X4417" not in public
    listed = " ".join(row["phrase"] for row in folders.rows(tmp_path / "unread.csv"))
    assert "Zebulon" in listed
    assert check(tmp_path).problems == []


def of_each_verdict(case):
    """Of 40 letters, 10 are wrong, 14 have unread text, and 3 state a number with no truth."""
    return mixed(case) + "Your score was 561." * (case.position >= 37)


@pytest.mark.parametrize("redact", [False, True])
@pytest.mark.parametrize("as_audit", [False, True])
def test_every_output_has_the_three_verdicts(tmp_path, as_audit, redact):
    evidence = letters.run(of_each_verdict, redact=redact)
    evidence, kept = letters.audited(evidence) if as_audit else (evidence, None)
    summary = folder.write(tmp_path, evidence, tmp_path, all_cases=kept)
    counts = {"ok": 13, "wrong": 10, "review": 17}
    cell = folders.document(tmp_path / "summary.json")["cells"][0]
    assert {verdict: cell[verdict] for verdict in counts} == counts
    assert (cell["with_unread"], cell["with_unverified"]) == (14, 3)
    properties = dict(junit.suite_properties(summary))
    prefix = ".".join(("llmxai", *letters.KEY))
    assert {verdict: int(properties[f"{prefix}.{verdict}"]) for verdict in counts} == counts
    outputs = folders.public_outputs(tmp_path, summary)
    for name in ("terminal", "summary.md"):
        assert "13 ok, 10 wrong, 17 for review" in outputs[name]
    filed = Counter(counts | {"ok": 0} if as_audit else counts)  # an audit files no ok letter
    for rows in (folders.rows(tmp_path / "cases.csv"), folders.cases(tmp_path)):
        assert Counter(row["verdict"] for row in rows) == filed
    assert check(tmp_path).problems == []


@pytest.mark.parametrize("as_audit", [False, True])
def test_a_redacted_report_of_letters_holds_none_of_their_text(tmp_path, as_audit):
    evidence = letters.run(mixed, redact=True)
    hidden = {"moon", "Zebulon", "Gremlins", "could not approve"}
    evidence.cases[0].reading.claims[0].contribution = "+0.987654"
    hidden.add("0.987654")
    for case in evidence.cases:
        hidden |= {case.instance, str(case.probability), *map(str, case.contributions.values())}
        hidden |= {*map(str, case.values.values()), *(each.message for each in case.findings)}
    evidence, kept = letters.audited(evidence) if as_audit else (evidence, None)
    summary = folder.write(tmp_path, evidence, tmp_path, all_cases=kept)
    text = "".join(path.read_text("utf-8") for path in tmp_path.rglob("*.*"))
    assert [secret for secret in hidden if secret in text] == []
    assert (summary.cells[0].with_findings, summary.cells[0].with_unread) == (10, 14)
    assert check(tmp_path).problems == []


@pytest.mark.parametrize(
    ("field", "words"),
    [("letter", 'Set text_path = "letter"'), ("Zebulon's note", "Set the prompt's text_path")],
)
def test_prose_beside_the_codes_is_said_not_to_have_been_read(tmp_path, field, words):
    def write(case):
        return json.dumps({"codes": case.reference, field: "Your zodiac sign was unlucky."})

    schema = {"type": "object", "properties": {"codes": {}, "letter": {}}}
    prompt = {"mode": "reasons", "schema": "reply.json", "ranking_path": "codes"}
    summary = folder.write(tmp_path, letters.run(write, 8, prompt=prompt, schema=schema), tmp_path)
    assert folders.lacking("Prose was not read", tmp_path, summary) == []
    assert folders.lacking(words, tmp_path, summary) == []
    assert "Zebulon" not in " ".join(folders.public_outputs(tmp_path, summary).values())


def test_the_report_says_what_the_reference_is_and_how_much_its_rules_matter(tmp_path):
    def other_methods(number, amounts):
        flipped = {name: -amount for name, amount in amounts.items()}
        return {"cutoff": flipped if number < 6 else amounts, "best": amounts}

    evidence = letters.run(
        prompt={"never": ("dti",)},
        alternatives=other_methods,
        tolerance=lambda number, _: 0.9 if number < 3 else 0.0,
    )
    rows = "each feature's mean over all 3,000 rows of loans.csv"
    evidence.models[0] = replace(evidence.models[0], reference_words=rows, score_waived=True)
    summary = folder.write(tmp_path, evidence, tmp_path)
    removed = sum(case.contributions["dti"] > 0.5 for case in evidence.cases)
    cell = summary.cells[0]
    assert (cell.other_reasons, cell.too_close) == ({"best": 0, "cutoff": 6}, 3)
    assert cell.removed == removed > 0
    outputs = folders.public_outputs(tmp_path, summary)
    for name in ("summary.md", "junit"):
        assert f'"average": {rows}. Of 40 declines' in outputs[name]
        assert '6 under "cutoff"' in outputs[name]
    assert f"removed a principal reason: {removed}." in outputs["summary.md"]
    assert folders.rows(tmp_path / "tables/references.csv")[0]["other_under_cutoff"] == "6"
    assert folders.lacking("score = false", tmp_path, summary) == []
    assert "score = false" in terminal.lines(summary)[0]


def worse_for_women(case):
    is_wrong = case.position % 4 == 0 or case.position == 1
    return (letters.with_a_favourable_factor if is_wrong else letters.faithful)(case)


def test_a_gap_between_groups_has_its_interval_and_claims_nothing_of_law(tmp_path):
    summary = folder.write(tmp_path, letters.run(worse_for_women, 80, gate={"by": "sex"}), tmp_path)
    (groups,) = summary.groups
    women, men = groups.groups
    assert (groups.highest, women.mean, men.mean, men.gap) == ("sex: M", 20 / 40, 39 / 40, None)
    (low, high), (best_low, best_high) = (
        binomtest(right, 40).proportion_ci(method="wilson") for right in (20, 39)
    )
    assert (women.low, women.high) == pytest.approx((low, high))
    assert (women.gap_low, women.gap_high) == pytest.approx(
        (
            -0.475 - ((0.5 - low) ** 2 + (best_high - 0.975) ** 2) ** 0.5,
            -0.475 + ((high - 0.5) ** 2 + (0.975 - best_low) ** 2) ** 0.5,
        )
    )
    assert folders.lacking('0.475 lower for "sex: F"', tmp_path, summary) == ["tables"]
    assert "nothing of whether the decisions are fair" in " ".join(summary.caveats)
    assert check(tmp_path).problems == []


def test_a_red_run_ends_with_what_failed_why_and_what_to_do(tmp_path):
    evidence = letters.run(lambda case: letters.listing(case.reference[::-1]), prompt={"top": 4})
    evidence.studies[0].overrides = ["sample.seed=3"]
    summary = folder.write(tmp_path, evidence, tmp_path)
    (gate,) = summary.gates
    assert "40 of 40" in gate.causes[0].text
    parts = [
        f"Likeliest cause: {gate.causes[0].text}.",
        "Worst cases: #0, #1, #2.",
        "Next: pytest loans.llmxai.toml --llmxai-set sample.seed=3",
    ]
    outputs = folders.public_outputs(tmp_path, summary)
    message = gate_failure(evidence.verdicts[0], "loans.llmxai.toml", ["sample.seed=3"])
    for text in (outputs["terminal"], outputs["junit"], outputs["summary.md"], message):
        places = [text.index(part) for part in parts]
        assert places == sorted(places)
    assert terminal.lines(summary)[-1] == "1 of 1 gate did not hold (1 fail)."


def test_an_inconclusive_gate_names_the_sample_to_run():
    wanted = [sample.gate("shaky", "translator", "overlap@4", min=0.68)]
    evidence = sample.build(40, ["logistic"], ["shaky"], ["translator"], wanted)
    evidence.studies[0].overrides = ["sample.size=40"]
    (gate,) = summarise(evidence).gates
    assert gate.verdict == "inconclusive"
    assert gate.command == f"pytest loans.llmxai.toml --llmxai-set sample.size={gate.needed}"


def test_the_terminal_names_only_the_largest_sample_that_is_needed():
    wanted = [sample.gate("shaky", "translator", "overlap@4", min=it) for it in (0.68, 0.66)]
    summary = summarise(sample.build(40, ["logistic"], ["shaky"], ["translator"], wanted))
    smaller, larger = sorted(summary.gates, key=lambda gate: gate.needed)
    assert smaller.needed < larger.needed
    assert [it for it in terminal.lines(summary) if "Next" in it] == [f"Next: {larger.command}"]


def test_a_green_run_of_many_gates_fits_one_screen_and_says_nothing_twice():
    prompts = ["translator", "zero4", "few4"]
    wanted = [sample.gate("steady", p, m, min=0.4) for m in ("validity", "rbo@4") for p in prompts]
    evidence = sample.build(24, ["logistic", "xgboost"], ["steady"], prompts, wanted)
    summary = summarise(in_order(evidence))
    lines = [line for line in terminal.lines(summary) if line]
    assert (summary.held, len(summary.gates)) == (True, 12)
    assert len(lines) == len(set(lines)) <= 14


@pytest.fixture
def audit(tmp_path):
    evidence, kept = letters.audited(letters.run(mixed))
    folder.write(tmp_path, evidence, tmp_path, all_cases=iter(kept))
    return tmp_path


def test_an_audit_has_the_figures_of_a_run_on_the_same_letters(audit, capsys):
    filed, run = folders.document(audit / "summary.json"), summarise(letters.run(mixed))
    assert (filed["audit"], filed["lines"]["checked"], filed["failed"]) == (True, 40, True)
    assert filed["gates"][0]["command"] == "llmxai audit loans.llmxai.toml"
    for name, scores in run.cells[0].metrics.items():
        found = filed["cells"][0]["metrics"][name]
        for figure in ("n", "mean", "chance", "constant", "defined", "imperfect"):
            assert found[figure] == pytest.approx(getattr(scores, figure))
        assert (found["median"], found["low"]) == (pytest.approx(scores.median, abs=1e-4), None)
    assert filed["cells"][0]["findings"] == run.cells[0].findings
    assert any("moon" in row["phrase"] for row in folders.rows(audit / "unread.csv"))
    assert len(folders.cases(audit)) == len(folders.rows(audit / "cases.csv")) == 24
    assert folders.command("verify", audit) == 0
    assert "The lines with no finding" in folders.said(capsys).partition("by hash only")[2]


@pytest.mark.parametrize(
    ("name", "change", "place"),
    [
        ("cases.jsonl", lambda cases: cases.pop(0), "but totals.json counts 10"),
        ("cases.jsonl", lambda cases: cases[5].update(findings=[]), "line 6"),
        ("manifest.json", lambda it: it["verdicts"][0].update(verdict="pass"), "gates[0].verdict"),
        ("manifest.json", lambda it: it["verdicts"][0].update(value=0.9), "gates[0].value"),
    ],
)
def test_an_edit_of_an_audit_is_caught(audit, name, change, place):
    folders.edit(audit / name, change)
    folders.rehash(audit)
    assert place in " ".join(check(audit).problems)


@pytest.mark.parametrize(
    ("change", "words"),
    [({"verdict": "pass"}, "do not meet"), ({"value": 0.9}, "filed scores give")],
)
def test_an_audit_that_is_written_from_a_false_verdict_is_caught(tmp_path, change, words):
    evidence, kept = letters.audited(letters.run(mixed))
    evidence.verdicts[0] = replace(evidence.verdicts[0], **change)
    folder.write(tmp_path, evidence, tmp_path, all_cases=kept)
    assert words in " ".join(check(tmp_path).problems)


def test_an_audit_lists_every_line_that_it_could_not_check(tmp_path):
    evidence, kept = letters.audited(letters.run())
    evidence.cells[0].lines.unreadable = 450
    lines = ((*letters.KEY[1:], line, "unreadable", "=not JSON") for line in range(450))
    summary = folder.write(tmp_path, evidence, tmp_path, all_cases=kept, unchecked=lines)
    rows = folders.rows(tmp_path / "unchecked_lines.csv")
    assert [(row["line"], row["problem"]) for row in rows] == [
        (str(line), "'=not JSON") for line in range(450)
    ]
    assert summary.failed
    assert "unchecked_lines.csv" in " ".join(terminal.lines(summary))
    assert check(tmp_path).problems == []
