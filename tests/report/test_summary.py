from random import Random
from statistics import fmean

import pytest
from msgspec.structs import replace

from pytest_llmxai.evidence.runs import RunEvidence, RunRecord
from pytest_llmxai.report import report_tables
from pytest_llmxai.report.summary import in_order, summarise
from tests.report import sample


@pytest.fixture(scope="module")
def evidence():
    return sample.everything()


@pytest.fixture(scope="module")
def summary(evidence):
    return summarise(in_order(evidence))


def one(records, llm, prompt):
    return next(each for each in records if (each.llm, each.prompt) == (llm, prompt))


def cases(evidence, llm, prompt):
    return [case for case in evidence.cases if (case.llm, case.prompt) == (llm, prompt)]


def test_no_figure_depends_on_the_order_of_the_evidence(evidence, summary):
    def shuffled(name):
        return Random(0).sample(getattr(evidence, name), len(getattr(evidence, name)))

    mixed = replace(
        evidence, **{name: shuffled(name) for name in ("cases", "cells", "gates", "verdicts")}
    )
    assert summarise(in_order(mixed)) == summary


def test_a_repeat_run_has_the_same_cells_and_gates(summary):
    again = summarise(in_order(sample.everything(reused=True)))
    assert (again.cells, again.gates) == (summary.cells, summary.gates)
    assert (again.calls.made, summary.calls.reused) == (0, 0)
    assert again.calls.reused == summary.calls.made + 120  # the judge read 120 letters
    assert again.provenance[0].text == (
        "40 of 40 replies reused; the oldest 4 days old (2026-12-29); none replaced."
    )


def test_repeats_are_averaged_first(evidence, summary):
    own = cases(evidence, "shaky", "zero4")
    pairs = list(zip(own[::2], own[1::2], strict=True))
    valid = [[c.metrics["overlap@4"] for c in pair if c.status == "valid"] for pair in pairs]
    cell = one(summary.cells, "shaky", "zero4")
    scores = cell.metrics["overlap@4"]
    assert (cell.cases, scores.n) == (80, 40)
    assert scores.mean == pytest.approx(fmean(sum(each) / 2 for each in valid))
    assert scores.valid_only == pytest.approx(fmean(fmean(each) for each in valid if each))
    agree = [
        len(each) == 2 and a.ranking == b.ranking for each, (a, b) in zip(valid, pairs, strict=True)
    ]
    assert cell.agreement == sum(agree) / 40
    assert one(summary.cells, "steady", "zero4").agreement is None


def test_an_invalid_reply_scores_the_worst_on_a_custom_metric_too():
    evidence = sample.small()
    for case in evidence.cases:
        case.metrics["brevity"] = 1.0
    cell = one(summarise(evidence).cells, "shaky", "signed")
    assert cell.invalid
    assert cell.metrics["brevity"].mean == cell.valid / 40


def test_reasons_ties_and_the_judges_faults_are_counted(evidence, summary):
    reasons = one(summary.cells, "shaky", "reasons")
    valid = [case for case in cases(evidence, "shaky", "reasons") if case.status == "valid"]
    assert reasons.favourable == sum(
        min(map(c.contributions.get, c.ranking), default=1) <= 0 for c in valid
    )
    assert reasons.principal_missed == sum(case.metrics["principal"] == 0 for case in valid)
    assert (reasons.left_out, reasons.not_needed) == (2, 0)
    assert one(summary.cells, "steady", "zero4").ties == {4: 4}  # positions 7, 17, 27 and 37
    assert one(summary.cells, "steady", "letter").judge_faults == 2  # positions 9 and 29
    (judge,) = summary.judges
    assert (judge.believed, judge.faults_let_through, judge.faults_planted) == (True, 0, 70)
    assert (judge.right_cleared, judge.right_letters) == (19, 20)
    assert judge.faults["wrong_polarity"] == (0, 5)


def test_paired_differences_add_up_to_the_gates_value(summary):
    paired = [gate for gate in summary.gates if gate.differences]
    assert len(paired) == 4
    for gate in paired:
        total = sum(difference * times for difference, times in gate.differences)
        assert total / gate.n == pytest.approx(gate.value, abs=1e-6)


def test_a_validity_gate_is_no_fidelity_gate():
    summary = summarise(sample.small())
    assert [cell.llm for cell in summary.uncovered] == ["shaky"]
    assert (summary.complete, summary.held, summary.notices) == (True, True, [])


def test_an_invalid_reply_fails_a_run_unless_a_validity_gate_covers_it():
    evidence = sample.small()
    del evidence.gates[1]
    summary = summarise(sample.decided(evidence))
    assert all(gate.held for gate in summary.gates)
    assert (summary.complete, summary.held) == (True, False)
    assert summary.headline.startswith("The run fails on")


def test_an_expected_failure_holds_only_by_failing():
    evidence = sample.small()
    evidence.gates[0].expect = "fail"
    assert not summarise(sample.decided(evidence)).held
    evidence.gates[0].llm, evidence.gates[0].min = "shaky", 0.99
    assert summarise(sample.decided(evidence)).held


def test_a_case_that_is_absent_leaves_the_run_incomplete():
    evidence = sample.small()
    evidence.gates.clear()
    evidence.cases = [case for case in evidence.cases if case.llm == "steady"]
    summary = summarise(sample.decided(evidence))
    assert (summary.complete, summary.held) == (False, False)
    assert summary.notices == ["Incomplete: 40 of 80 cases had an error or did not run."]


def test_a_run_of_nothing_is_not_green():
    summary = summarise(RunEvidence(run=RunRecord(started_at=sample.STARTED)))
    assert (summary.complete, summary.held) == (False, False)


def test_an_unknown_price_is_null_and_a_shared_call_is_paid_once():
    evidence = sample.small(reused=True)
    steady, shaky = cases(evidence, "steady", "signed"), cases(evidence, "shaky", "signed")
    for case in steady:
        case.call = steady[0].call
    shaky[3].call.cost = None
    summary = summarise(evidence)
    assert [usage.cost for usage in summary.usage] == [steady[0].call.cost, None]
    assert summary.calls.reused == 41


def test_the_caveats_follow_the_models():
    evidence = sample.small()
    evidence.models[0] = replace(evidence.models[0], origin="ready", reconciled=False)
    caveats = " ".join(summarise(evidence).caveats)
    assert "not reconciled" in caveats
    assert "not the portfolio" in caveats
    assert "fitted" not in caveats


def test_instances_that_fill_small_groups_are_counted_but_in_no_mean():
    evidence = sample.small()
    for cell in evidence.cells:
        cell.extra = 10
    summary = summarise(evidence)
    cell = one(summary.cells, "shaky", "signed")
    first = cases(evidence, "shaky", "signed")[:30]
    assert (cell.cases, cell.extra, cell.metrics["overlap@4"].n) == (40, 10, 30)
    assert cell.metrics["overlap@4"].mean == pytest.approx(
        fmean(case.metrics["overlap@4"] for case in first)
    )
    valid, *shared = report_tables.build(summary)["overlap4_distribution"].rows[1][4:]
    assert valid == sum(shared) == sum(case.status == "valid" for case in first)
