from random import Random

import pytest
from msgspec.structs import replace

from pytest_llmxai.evidence.cases import Lines
from pytest_llmxai.evidence.replies import Call
from pytest_llmxai.evidence.runs import RunEvidence, RunRecord
from pytest_llmxai.gates import deciding as gates
from pytest_llmxai.gates.gate_wording import AWAITS_MERGE
from tests.records import Trial, verdict


def test_a_clear_mean_passes_or_fails_with_its_figures():
    good = verdict([1, 1, 1, 0.75] * 50, min=0.8)
    assert (good.verdict, good.value, good.n) == ("pass", 0.9375, 200)
    assert 0.8 < good.bound < good.value < good.upper_bound
    assert f"{good.bound:.3f}" in good.message
    assert verdict([0.5] * 200, min=0.8).verdict == "fail"


def test_an_inconclusive_gate_names_a_sample_that_decides():
    scores = [1, 1, 1, 0.75]
    found = verdict(scores * 10, min=0.9)
    assert found.verdict == "inconclusive"
    assert f"about {found.needed}" in found.message
    assert verdict(scores * (found.needed // 4 + 1), min=0.9).verdict == "pass"
    assert 40 < found.needed < 160
    assert verdict([1, 0] * 20, min=0.5).needed is None


def test_invalid_replies_count_against_the_gate():
    found = verdict([1, 1, 1, "invalid"] * 50, min=0.9)
    assert (found.verdict, found.value) == ("fail", 0.75)


def test_a_candidate_that_is_better_only_on_its_valid_replies_does_not_pass():
    found = verdict([1, 1, "invalid"] * 100, [0.75] * 300, margin=0.02)
    assert found.verdict in ("fail", "inconclusive")
    assert (found.candidate_mean, found.baseline_mean) == pytest.approx((2 / 3, 0.75))
    assert verdict([1] * 300, [0.75] * 300, margin=0.02).verdict == "pass"


def test_a_null_tau_counts_as_the_worst():
    found = verdict([1, None] * 50, metric="tau@4", min=0.5)
    assert (found.verdict, found.value, found.defined) == ("fail", 0, 50)
    assert found.bound == pytest.approx(2 * verdict([1, 0] * 50, min=0.75).bound - 1)


@pytest.mark.parametrize("gap", ["error", "skipped", 1.5, float("nan")])
def test_one_case_without_evidence_leaves_the_gate_incomplete(gap):
    assert verdict([1] * 99 + [gap], min=0.5).verdict == "incomplete"
    assert verdict([1] * 100, [1] * 99 + [gap], margin=0.5).verdict == "incomplete"


def test_a_missing_record_leaves_the_gate_incomplete():
    trial = Trial([1] * 100, min=0.5, shape={"repeats": 2})
    trial.own[7] = trial.own[6]
    assert trial.decide().verdict == "incomplete"
    trial.cases.clear()
    assert trial.decide().verdict == "incomplete"
    trial.cells.clear()
    assert trial.decide().verdict == "incomplete"


def test_a_metric_that_was_not_recorded_is_no_evidence():
    trial = Trial([1] * 100, min=0.5)
    trial.own[3].metrics = {}
    assert trial.decide().verdict == "incomplete"


def test_a_withheld_gate_has_no_verdict():
    found = verdict([1] * 100, min=0.5, withheld=AWAITS_MERGE)
    assert found.verdict == "incomplete"
    assert AWAITS_MERGE in found.message


def test_repeats_are_one_observation():
    found = verdict([1, 0.5] * 10, min=0.5, shape={"repeats": 2})
    assert (found.n, found.replies) == (10, 20)
    assert found.bound == verdict([0.75] * 10, min=0.5).bound


def test_no_confidence_compares_the_plain_mean():
    assert verdict([0.7] * 3, min=0.7, confidence=0).verdict == "pass"
    assert verdict([0.7, 0.7, 0.6999], min=0.7, confidence=0).verdict == "fail"


def test_a_minimum_of_one_allows_no_miss():
    clean = verdict([1] * 20, min=1)
    assert clean.verdict == "pass"
    assert 0.83 < clean.bound < 0.05 ** (1 / 20)  # the exact binomial bound
    assert f"at least {clean.bound:.3f}" in clean.message
    assert verdict([1] * 199 + [0.999], min=1).verdict == "fail"


def test_a_custom_metric_is_scaled_by_its_range():
    found = verdict([4] * 100, metric="tone", min=3, shape={"custom": {"tone": (1, 5)}})
    assert found.verdict == "pass"
    assert found.bound == pytest.approx(1 + 4 * verdict([0.75] * 100, min=0.5).bound)


@pytest.mark.parametrize(
    ("stratum", "outcome", "n"),
    [("declined", "fail", 100), ("false_positive", "fail", 50), ("approved", "pass", 100)],
)
def test_a_loss_in_one_stratum_cannot_hide(stratum, outcome, n):
    found = verdict([1, 0, 1, 1] * 50, min=0.7, stratum=stratum)
    assert (found.verdict, found.n) == (outcome, n)


def test_an_error_outside_the_stratum_does_not_matter():
    assert verdict([1, 1, "error", 1] * 50, min=0.7, stratum="declined").verdict == "pass"


def test_a_segment_gate_sees_only_its_instances_and_never_passes_on_none():
    trial = Trial([0] * 20 + [1] * 180, min=0, confidence=0, segment="region = north")
    assert trial.decide().verdict == "incomplete"
    for case in trial.own[:40]:
        case.segments = ["region = north"]
    assert (trial.decide().n, trial.decide().value) == (40, 0.5)


def test_applicants_with_no_adverse_factor_are_left_out_and_counted():
    trial = Trial(["skipped"] * 3 + [1] * 50, min=0.5)
    for case in trial.own[:3]:
        case.skip = "no_adverse_factor"
    found = trial.decide()
    assert (found.verdict, found.n) == ("pass", 50)
    assert "no adverse factor: 3" in found.message


def test_a_failed_upgrade_gives_both_means_and_the_positions_that_lost_most():
    scores = [0.5] * 100
    scores[17], scores[3] = 0, 0.25
    found = verdict(scores, [1] * 100, margin=0.05)
    assert (found.verdict, found.threshold, found.worst) == ("fail", -0.05, [17, 3, 0])
    for words in ("0.492", "1.000"):
        assert words in found.message
    assert "applicant-" not in found.message


def test_a_broken_baseline_passes_nothing():
    assert verdict([1] * 100, ["invalid"] * 50 + [1] * 50, margin=0.05).verdict == "pass"
    found = verdict([1] * 100, ["invalid"] * 51 + [1] * 49, margin=0.05)
    assert found.verdict == "incomplete"
    assert "1.000 against 0.490" in found.message


def test_baselines_that_are_no_llm():
    chance = verdict([1] * 100, baseline="chance")
    assert (chance.verdict, chance.baseline_mean) == ("pass", pytest.approx(4 / 6))
    constant = verdict([0.75] * 100, baseline="constant", margin=0)
    assert (constant.verdict, constant.baseline_mean) == ("fail", 1)
    assert verdict([1] * 100, metric="sign@4", baseline="constant").verdict == "incomplete"


def test_reuse_is_counted_but_does_not_change_the_message():
    trial = Trial([1] * 20, min=0.5)
    first = trial.decide()
    for day, case in enumerate(trial.own[:5], 1):
        case.call = Call(request="", reused=True, replaced=2, asked_at=f"2026-01-0{day}T00:00:00Z")
    again = trial.decide()
    assert (again.reused, again.replaced, again.oldest_reply) == (5, 10, "2026-01-01T00:00:00Z")
    assert again.message == first.message


def test_the_order_of_records_does_not_matter():
    random = Random(0)
    trial = Trial([random.random() for _ in range(120)], min=0.3, shape={"repeats": 3})
    evidence = RunEvidence(
        run=RunRecord(started_at=""),
        cells=list(trial.cells.values()),
        gates=[trial.gate],
        cases=random.sample(trial.own, 120),
    )
    assert gates.decide_all(evidence) == [trial.decide()]


def test_a_full_run_never_passes_or_fails_against_its_final_mean():
    assert verdict([1] * 72 + [0.9] * 128, min=0.95).verdict != "pass"
    assert verdict([1] * 72 + [0] * 128, min=0.95).verdict == "fail"
    late = verdict([0] * 8 + [1] * 192, min=0.95)
    assert (late.verdict, late.value) == ("inconclusive", 0.96)
    assert late.bound < 0.95 <= late.upper_bound


@pytest.mark.parametrize(("score", "outcome"), [(0, "fail"), (4 / 6, "inconclusive"), (1, "pass")])
@pytest.mark.parametrize("margin", [0.05, 0.9])
def test_a_candidate_that_matches_its_baseline_must_also_beat_chance(score, outcome, margin):
    found = verdict([score] * 200, [score] * 200, margin=margin)
    assert (found.verdict, found.chance) == (outcome, pytest.approx(4 / 6))
    assert ("above chance" in found.message) == (outcome != "pass")


@pytest.mark.parametrize(
    "settings",
    [
        {"baseline": "chance", "margin": 0.5},
        {"baseline": "constant", "margin": 0.9},
        {"old": [0.25] * 200, "margin": 0, "confidence": 0},
        {"old": [0] * 200, "margin": -0.1},
    ],
)
def test_no_margin_or_baseline_lets_a_candidate_under_chance_pass(settings):
    assert verdict([0.5] * 200, **settings).verdict == "fail"


def test_a_paired_gate_on_a_metric_with_no_chance_needs_more_than_the_lowest_score():
    shape = {"custom": {"tone": (1, 5)}}
    assert verdict([1] * 99, [1] * 99, "tone", shape, margin=0.5).verdict == "fail"
    assert verdict([4] * 99, [4] * 99, "tone", shape, margin=0.5).verdict == "pass"


def test_two_explainers_that_mostly_cite_a_prohibited_basis_do_not_pass_each_other():
    scores = [1, 0, 0, 0] * 50
    assert verdict(scores, scores, "permitted", margin=0.05).verdict == "fail"
    assert verdict([1] * 200, scores, "permitted", margin=0.05).verdict == "pass"


def unread(cases, best=1):
    for case in cases:
        case.best_metrics = {"overlap@4": best}


@pytest.mark.parametrize("settings", [{}, {"confidence": 0}, {"stop_early": True}, {"min": 1}])
def test_unread_text_neither_passes_nor_fails_a_gate(settings):
    trial = Trial([1, 0] * 100, **({"min": 0.9} | settings))
    assert trial.decide().verdict == "fail"
    unread(trial.own[1::2])
    found = trial.decide()
    assert (found.verdict, found.unread, found.needed) == ("inconclusive", 100, None)
    assert (found.value, found.best_value) == (0.5, 1)
    assert "The cause is text" in found.message


def test_a_gate_is_decided_where_unread_text_could_not_change_it():
    good, bad = Trial([1] * 9 * 20 + [0] * 20, min=0.8), Trial([0] * 200, min=0.8)
    unread(good.own[-20:])
    unread(bad.own[::2])
    assert (good.decide().verdict, bad.decide().verdict) == ("pass", "fail")
    assert "Text is unread or unverified on 20 instances" in good.decide().message


def test_the_baselines_unread_text_counts_for_the_baseline():
    trial = Trial([0.75] * 200, [0.25] * 200, margin=0.05)
    assert trial.decide().verdict == "pass"
    unread(trial.old)
    found = trial.decide()
    assert (found.verdict, found.value, found.best_value) == ("inconclusive", -0.25, 0.5)


def keep(trial, cases, positions, is_log):
    """Leave a cell with only these instances, in this order."""
    cell = trial.cells[cases[0].cell_key]
    cases[:] = [cases[position] for position in positions]
    for position, case in enumerate(cases):
        case.position = position
    cell.size, cell.lines = len(cases), Lines() if is_log else None


def test_cells_are_paired_by_applicant_and_not_by_position():
    trial = Trial([1] * 50 + [0.75] * 50, [1] * 50 + [0.75] * 50, margin=0.05)
    keep(trial, trial.old, range(99, -1, -1), is_log=True)
    assert {seen.value for seen in gates.observations(trial.gate, trial.cells, trial.cases)} == {0}


def test_a_log_of_the_easy_applicants_does_not_narrow_a_live_candidate():
    trial = Trial([1] * 100 + [0.5] * 300, [1] * 400, margin=0.05)
    keep(trial, trial.old, range(100), is_log=True)
    found = trial.decide()
    assert (found.verdict, found.n, found.unlogged) == ("fail", 400, 300)  # it is under chance
    for case in trial.own[100:]:
        case.metrics["overlap@4"] = 0.75
    assert trial.decide().verdict == "inconclusive"
    assert "The cause is the baseline's log" in trial.decide().message
    for case in trial.own[100:]:
        case.metrics["overlap@4"] = 1
    assert trial.decide().verdict == "pass"


def test_a_logged_candidate_is_compared_where_the_live_baseline_was_asked():
    trial = Trial([1] * 300, [1] * 300, margin=0.05)
    keep(trial, trial.own, range(300), is_log=True)
    keep(trial, trial.old, range(200, 300), is_log=False)
    found = trial.decide()
    assert (found.verdict, found.n, found.unpaired) == ("pass", 100, 200)
    assert "lacks them: 200 instances" in found.message


def test_instances_that_only_fill_a_group_count_for_that_group_alone():
    trial = Trial([1] * 60 + [0] * 40, min=0.8, shape={"extra": 40})
    for case in trial.own[55:]:
        case.segments = ["sex: F"]
    assert (trial.decide().verdict, trial.decide().n) == ("pass", 60)
    trial.gate.by, trial.gate.group = "sex", "sex: F"
    found = trial.decide()
    assert (found.verdict, found.n, found.worst) == ("fail", 45, [60, 61, 62])
    assert "(sex: F)" in found.message


def decided_with_the_cell(trial):
    evidence = RunEvidence(run=RunRecord(started_at=""), gates=[trial.gate], cases=trial.own)
    evidence.cells = list(trial.cells.values())
    return gates.decide_all(evidence)[0]


@pytest.mark.parametrize("rest", [0.5, 1])
def test_a_gate_on_one_stratum_does_not_make_the_rest_green(rest):
    trial = Trial([1, 1, rest, rest] * 25, min=0.8, stratum="declined")
    assert decided_with_the_cell(trial).verdict == ("pass" if rest == 1 else "inconclusive")
    trial.cells[trial.gate.cell_key].gated = False
    assert decided_with_the_cell(trial).verdict == "pass"


@pytest.mark.parametrize("overlap", [0.5, 1])
def test_a_gate_that_ignores_the_ranking_does_not_make_a_random_one_green(overlap):
    trial = Trial([1] * 40, metric="brevity", min=0.5, shape={"custom": {"brevity": (0, 1)}})
    for case in trial.own:
        case.metrics["overlap@4"] = overlap
    found = decided_with_the_cell(trial)
    assert found.held == (overlap == 1) == ("gated = false" not in found.message)


def test_two_random_rankings_do_not_pass_as_each_others_baseline():
    shape = {"custom": {"brevity": (0, 1)}}
    trial = Trial([1] * 40, [1] * 40, metric="brevity", margin=0.2, shape=shape)
    back = replace(trial.gate, llm="old", baseline="new", index=1)
    cases = [*trial.own, *trial.old]
    for case in cases:
        case.metrics["overlap@4"] = 0.25
    evidence = RunEvidence(run=RunRecord(started_at=""), gates=[trial.gate, back], cases=cases)
    evidence.cells = list(trial.cells.values())
    assert [each.verdict for each in gates.decide_all(evidence)] == ["inconclusive"] * 2


def test_a_plain_mean_that_is_above_chance_by_luck_does_not_pass():
    trial = Trial([0.5, 0.75, 0.5, 1, 0.75, 0.75, 0.5, 1], min=0.7, confidence=0)
    assert (trial.decide().verdict, decided_with_the_cell(trial).verdict) == (
        "pass",
        "inconclusive",
    )
