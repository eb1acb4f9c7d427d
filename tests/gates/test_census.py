import pickle

import pytest

from pytest_llmxai.evidence.cases import Lines
from pytest_llmxai.gates.deciding import Census
from tests.records import Trial


def audited(trial, parts=3):
    for cell in trial.cells.values():
        cell.lines = Lines()
    counted = [Census(list(trial.cells.values()), [trial.gate]) for _ in range(parts)]
    for position in range(len(trial.own)):
        lines = [cases[position] for cases in trial.cases.values() if position < len(cases)]
        counted[position % parts].add_instance(lines)
    whole = pickle.loads(pickle.dumps(counted[0]))
    for other in counted[1:]:
        whole.merge(other)
    return whole.verdicts()[0]


@pytest.mark.parametrize(("least", "outcome"), [(0.9, "pass"), (0.901, "fail"), (1, "fail")])
def test_an_audit_compares_the_plain_rate(least, outcome):
    found = audited(Trial([1] * 7 + [0.75, 0.5, 0.75], min=least))
    assert (found.verdict, found.value, found.n, found.worst) == (outcome, 0.9, 10, [8, 7, 9])
    assert "no sampling error" in found.message


def test_unread_text_leaves_an_audit_inconclusive():
    trial = Trial([1] * 9 + [0], min=0.95)
    trial.own[-1].best_metrics = {"overlap@4": 1}
    found = audited(trial)
    assert found.verdict == "inconclusive"
    assert "The cause is text" in found.message


def test_two_logs_are_paired_and_the_candidate_must_beat_chance():
    assert audited(Trial([1] * 10, [1] * 10, margin=0)).verdict == "pass"
    assert audited(Trial([0.5] * 10, [0.5] * 10, margin=0)).verdict == "fail"
    short = audited(Trial([0.75] * 10, [0.75] * 5, margin=0))
    assert (short.verdict, short.unlogged) == ("inconclusive", 5)


def test_a_gate_on_one_stratum_does_not_make_an_audit_of_the_rest_green():
    assert audited(Trial([1, 1, 0, 0] * 5, min=0.9, stratum="declined")).verdict == "inconclusive"


def test_a_line_with_no_score_leaves_an_audit_incomplete():
    assert audited(Trial([1] * 9 + ["error"], min=0.7)).verdict == "incomplete"


def test_an_audit_whose_baseline_has_no_cell_is_incomplete():
    trial = Trial([1] * 10, [1] * 10, margin=0)
    census = Census([trial.cells[trial.gate.cell_key]], [trial.gate])
    assert census.add_instance(trial.own[:1]) == []
    assert [it.verdict for it in census.verdicts()] == ["incomplete"]
