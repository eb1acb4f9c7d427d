"""Which cases a gate counts, and what each adds."""

from random import Random

import pytest
from msgspec.structs import replace

from pytest_llmxai.evidence.cases import Lines
from pytest_llmxai.gates.deciding import observations
from pytest_llmxai.gates.sequential import SequentialTest
from pytest_llmxai.gates.tally import Backstop
from tests.records import Trial, verdict


def seen(trial):
    return [each[1:3] for each in observations(trial.gate, trial.cells, trial.cases)]


def test_repeats_are_averaged_with_an_invalid_reply_as_the_lowest_score():
    trial = Trial([0.5, "invalid", 0, 0.5], metric="tau@4", min=0.5, shape={"repeats": 2})
    trial.own[2].best_metrics = {"tau@4": 1}
    assert seen(trial) == [(-0.25, -0.25), (0.25, 0.75)]


@pytest.mark.parametrize(("least", "most"), [(0.5, 2), (-1, 0.5)])
def test_a_score_outside_its_range_is_no_evidence(least, most):
    trial = Trial([least], min=0.9)
    trial.own[0].best_metrics = {"overlap@4": most}
    assert seen(trial) == []


def test_a_baseline_with_no_score_counts_as_the_lowest():
    trial = Trial([1], metric="tau@4", baseline="constant")
    trial.own[0].baselines = {"constant": {"tau@4": None}}
    assert trial.decide().baseline_mean == -1


def test_a_group_counts_the_positions_before_its_end():
    trial = Trial([1] * 4, min=0.9, by="sex", group="sex: F", end=3)
    for case in trial.own:
        case.segments = ["sex: F"]
    assert trial.decide().n == 3


def test_a_paired_gate_that_allows_no_miss_counts_only_losses():
    found = verdict([1, 0.5, 0.5], [0, 0, 1], margin=-1)
    assert "1 instance scored under 1" in found.message


@pytest.mark.parametrize(
    ("gates", "counted"),
    [
        ([{}], 4),
        ([{"confidence": 0.95}], 0),
        ([{"metric": "faithful", "confidence": 0.95}], 4),
        ([{"metric": "validity"}], 0),
        ([{"llm": "old"}], 0),
        ([{}, {"llm": "old", "confidence": 0.95}], 4),
        ([{}, {"expect": "fail"}], 0),
        ([{}, {"llm": "old", "baseline": "new"}], 0),
        ([{"baseline": "old"}, {"llm": "old", "baseline": "new"}], 4),
    ],
)
def test_a_candidates_cases_under_no_bound_are_compared_with_chance(gates, counted):
    trial = Trial([1] * 4, [1] * 4, confidence=0)
    plain = replace(trial.gate, baseline=None, min=0.9)
    backstop = Backstop(trial.cells[plain.cell_key], [replace(plain, **it) for it in gates])
    for case in trial.own:
        backstop.add(case)
    gain = backstop.gain
    assert (gain.n, gain.total, gain.squares) == pytest.approx((counted, counted / 3, counted / 9))


def test_a_gate_follows_the_cell_that_is_furthest_behind_unless_that_is_a_log():
    trial = Trial([1] * 40, [1] * 40, margin=0.5, stop_early=True)
    new, old = trial.cells
    for lines, settled in [(None, 2), (Lines(), 3)]:
        trial.cells[old].lines = lines
        test = SequentialTest(trial.gate, trial.cells, trial.cases)
        test.advance({new: 3, old: 2})
        assert test.seen == settled
    slow = Trial([1] * 40, min=0.99, stop_early=True)
    test = SequentialTest(slow.gate, slow.cells, slow.cases)
    test.advance({new: 32})
    assert test.horizon(new) == 40


def test_a_filed_report_is_decided_again_with_the_same_figures():
    """`llmxai verify` compares these with what was filed, so no release may move them."""
    draw, found = Random(0).random, []
    for size, share, least in [(12, 0.9, 0.7), (60, 0.9, 0.9), (60, 0.6, 0.5), (300, 0.97, 0.5)]:
        each = verdict([1 if draw() < share else 0.25 for _ in range(size)], min=least)
        found.append((round(each.bound, 4), round(each.upper_bound, 4), each.needed))
    early = verdict([1, 0.75, 1, 0.5] * 100, min=0.6, stop_early=True)
    late = verdict([0] * 4 + [1] * 20, min=0.6)
    found += [(round(it.bound, 4), it.stopped_at, it.needed) for it in (early, late)]
    assert found == [
        (0.6805, 0.9985, 18),
        (0.7971, 0.9233, None),
        (0.4974, 0.6873, 103),
        (0.9475, 0.9819, None),
        (0.6034, 36, None),
        (0.5272, None, 32),
    ]


def test_a_repeat_that_was_not_asked_for_is_not_counted():
    trial = Trial([1], min=0.9)
    trial.own.append(replace(trial.own[0], repeat=1, metrics={"overlap@4": 0}))
    assert seen(trial) == [(1, 1)]


def test_a_teams_own_metric_must_only_beat_its_lowest_score():
    found = verdict([2, 2], [2, 2], "tone", {"custom": {"tone": (1, 5)}}, margin=0, confidence=0)
    assert (found.verdict, found.chance) == ("pass", 1)


def test_a_gate_that_lacks_a_case_is_incomplete():
    trial = Trial([1] * 60, min=0.8)
    del trial.own[0]
    found = trial.decide()
    assert found.verdict == "incomplete" and "1 instance had no score" in found.message
