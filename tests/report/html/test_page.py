"""What the page says before any script runs."""

import hashlib
from collections import Counter
from pathlib import Path

import msgspec
import pytest

from pytest_llmxai.causes import worst_of
from pytest_llmxai.report.history import past_runs
from pytest_llmxai.report.html import page, payload, plain, verdict_section
from tests.report import sample
from tests.report.html import lender
from tests.report.html.pages import Rendered, everything


def one_gate(llm="steady", **settings):
    wanted = [sample.gate(llm, "signed", "validity", min=0.1)]
    wanted += [sample.gate(llm, "signed", "overlap@4", **settings)]
    return sample.build(40, ["logistic"], [llm], ["signed"], wanted)


def with_run(evidence, **changes):
    evidence.run = msgspec.structs.replace(evidence.run, **changes)
    return evidence


@pytest.mark.parametrize(
    ("make", "opening"),
    [
        (lambda: with_run(sample.small(), problems=["Interrupted."]), "Incomplete: Interrupted."),
        (lambda: with_run(sample.small(), filtered=True), "Filtered run"),
        (lambda: sample.shard(sample.small(), 1, 2), "Shard 1 of 2"),
        (lambda: sample.small(errors=[("steady", "signed", 3)]), "Incomplete: 1 of 80 cases"),
    ],
)
def test_a_run_that_is_not_whole_says_so_first_and_is_never_green(make, opening):
    report = Rendered(make())
    assert report.text.startswith(opening)
    assert 'class="banner incomplete"' in report.html


def test_a_run_with_no_gate_is_not_shown_as_a_pass():
    evidence = sample.build(8, ["logistic"], ["steady"], ["signed"], [])
    report = Rendered(evidence)
    assert "Nothing decided No gate was set" in report.text
    assert 'class="banner expected"' in report.html


@pytest.mark.parametrize(
    ("llm", "settings", "banner", "sentence"),
    [
        ("steady", {"min": 0.7}, "Passed", "“steady” meets the requirement for naming the model's"),
        ("tiny", {"min": 0.9}, "Not passed", "“tiny” falls short of the requirement"),
        ("tiny", {"min": 0.9, "expect": "fail"}, "Passed, with known failures", "“tiny” falls"),
        ("steady", {"min": 0.7, "expect": "fail"}, "Not passed", "“steady” meets"),
        ("steady", {"min": 0.97}, "Not passed", "This sample cannot tell whether “steady” meets"),
        ("steady", {"min": 0.7, "confidence": 0}, "Passed", "In this sample, “steady” meets"),
        ("steady", {"baseline": "chance", "margin": -0.1}, "Passed", "“steady” beats a random"),
        ("tiny", {"baseline": "constant", "margin": 0.01}, "Not passed", "“tiny” falls behind one"),
    ],
)
def test_verdicts_are_put_in_plain_words(llm, settings, banner, sentence):
    report = Rendered(one_gate(llm, **settings))
    assert f">{banner}</h2>" in report.html
    assert ('class="banner pass"' in report.html) == report.summary.held
    assert plain.sentence(report.summary.gates[1]).startswith(sentence)
    assert sentence in report.text


def test_only_passes_are_ever_folded_away():
    gates = everything().summary.gates
    shown, folded = verdict_section.reading_order(gates)
    assert sorted(shown + folded) == list(range(len(gates)))
    assert {(gates[at].verdict, gates[at].held) for at in folded} == {("pass", True)}
    assert not gates[shown[0]].held


def test_a_cap_on_the_cases_is_stated(monkeypatch):
    assert "This page holds" not in Rendered(sample.small()).text
    monkeypatch.setattr(payload, "MOST_CASES", 10)
    assert "This page holds 10 of the 80 cases" in Rendered(sample.small()).text


def test_past_the_cap_each_cell_keeps_its_worst_and_verdicts_keep_their_cases(monkeypatch):
    report = everything()
    monkeypatch.setattr(payload, "MOST_CASES", 60)
    listed = payload.CaseListing(report.evidence, report.summary)
    kept = {id(case) for case in listed.cases}
    assert len(kept) == 60

    def named_by(gate):
        positions = [*gate.worst, *(cause.example[0] for cause in gate.causes)]
        return worst_of(gate, positions, listed.by_cell)

    named = {id(case) for gate in report.summary.gates for case in named_by(gate)}
    assert named
    assert named < kept
    for cell, metrics in zip(report.summary.cells, listed.offered, strict=True):
        scores = {True: [], False: []}
        for case in report.cases(cell_key=cell.cell_key, answered=True):
            if id(case) not in named:
                scores[id(case) in kept].append(case.metrics[metrics[0]])
        assert max(scores[True], default=0) <= min(scores[False])


def test_each_tag_marks_as_many_cases_as_the_summary_counts():
    report = everything()
    tags = Counter(tag for case in report.evidence.cases for tag in payload.tags_of(case))
    counted = Counter()
    for cell in report.summary.cells:
        counted.update(cell.findings, error=cell.errors, left_out=cell.left_out)
        counted.update(misread=cell.judge_faults, unread=cell.with_unread, review=cell.review)
    del tags["faithful"]
    assert tags == +counted


def test_the_first_section_has_causes_own_tests_a_logs_lines_and_the_next_command():
    report = lender.report()
    first = report.text[: report.text.index("In each plot")]
    gate = report.summary.gates[report.gate(llm="careless", metric="faithful")]
    assert gate.causes[0].text.partition(": ")[2] in first
    for said in (
        "The study says score = false",
        "pytest lender.llmxai.toml",
        "Fail The team's own test tests/test_letters.py::test_is_polite 58 passed, 2 failed.",
        "has 61 lines, of which 1 could not be checked",
        "1 unreadable (line 17)",
        "Applicants with a line: 60 of 100.",
    ):
        assert said in first
    assert "declining below 580 points" in report.text
    assert "nearest the cutoff: each feature's mean over the 150 approved rows" in report.text


def test_a_cause_names_factors_by_their_descriptions():
    cell = lender.report().evidence.cells[0]
    assert plain.with_descriptions("confuses `dti` with `other`", cell) == (
        "confuses “Debt-to-income ratio” (dti) with “other”"
    )
    codes = {"dti": "Excessive obligations", "income": "R07", "pub_rec": "R07"}
    words = msgspec.structs.replace(cell.dictionary, reasons=codes)
    coded = msgspec.structs.replace(cell, coded=True, names=list(codes.values()), dictionary=words)
    assert plain.with_descriptions("`Excessive obligations` for `R07`", coded) == (
        "“Excessive obligations” for “Yearly income; Public records” (R07)"
    )


def test_a_gates_runs_leave_out_other_gates_on_its_metric():
    report = lender.report()
    gate, (first, *others) = report.summary.gates[0], report.evidence.history
    paired = msgspec.structs.replace(first, gate="faithful no lower than careless")
    moved = [msgspec.structs.replace(past, index=7) for past in others]
    runs = past_runs(gate, first.hashes, [paired, *moved], sample.STARTED)
    assert [run["value"] for run in runs] == [0.7, 0.9, gate.value]
    assert [run["changed"] for run in runs] == [[], ["llm"], ["llm"]]


@pytest.mark.parametrize("redact", [False, True])
def test_only_an_unredacted_page_holds_ids_and_values_even_inside_its_blocks(redact):
    evidence = sample.everything(size=8, redact=redact)
    inflated = payload.inflated(Rendered(evidence).html.encode()).decode()
    case = evidence.cases[0]
    held = [case.instance in inflated, str(case.values["dti"]) in inflated]
    assert held == [not redact] * 2


def test_pages_from_two_builds_of_zlib_are_the_same_once_inflated(monkeypatch):
    first = Rendered(sample.small()).html.encode()
    assert Rendered(sample.small()).html.encode() == first
    monkeypatch.setattr(payload, "_LEVEL", 6)
    second = Rendered(sample.small()).html.encode()
    assert first != second
    assert payload.inflated(first) == payload.inflated(second)


def test_the_plotting_libraries_are_the_builds_that_their_notice_names():
    vendor = Path(page.__file__).with_name("vendor")
    notice = (vendor / "LICENSES.txt").read_text("utf-8")
    scripts = sorted(vendor.glob("*.js"))
    assert len(scripts) == 2
    for script in scripts:
        digest = hashlib.sha256(script.read_text("utf-8").encode()).hexdigest()
        assert f"{digest}  {script.name}" in notice
