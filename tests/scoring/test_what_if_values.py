"""The value that the model is given for the words of a what-if."""

import pytest
from msgspec.structs import replace

from pytest_llmxai.evidence.claims import Change, WhatIf
from pytest_llmxai.evidence.scores import Prediction
from pytest_llmxai.scoring.what_ifs import mark_what_ifs, what_if_findings
from pytest_llmxai.study.prepared import Ranges
from tests.scoring.test_reference import due


def marked(
    words, actual, *, result="approved", then=0.1, usual=None, applicant=(), policy=None, **change
):
    """The what-if, the values of "a" that the model was asked about, and the findings."""
    rules, case = due(
        {"values": {"a": actual}} | dict(applicant), {"categories": {}}, policy=policy
    )
    rules = replace(rules, ranges={"a": Ranges(*usual)} if usual else {})
    if isinstance(actual, str):
        rules.dictionary.categories["a"] = ["rent", "own"]
    asked = []

    def predict(values):
        asked.append(values["a"])
        return Prediction(probability=0.7 if len(asked) == 1 else then, score=None)

    what_if = WhatIf(changes=[Change(feature="a", value=words, **change)], result=result)
    mark_what_ifs(rules, case, [what_if], predict)
    return what_if, asked[1:], [it.message for it in what_if_findings(rules, case, [what_if])]


@pytest.mark.parametrize(
    ("words", "actual", "keys", "value"),
    [
        ("30%", 52.0, {}, 30),
        ("30%", 5.0, {}, 30),
        ("30%", 0.52, {}, 0.3),
        ("30 por ciento", 0.52, {}, 0.3),
        ("30 Per Cent", 0.52, {}, 0.3),
        ("1%", 1.0, {}, 0.01),
        ("80%", 1.2, {}, 0.8),
        ("2%", 4.5, {}, 2),
        ("-20%", -0.4, {}, -0.2),
        ("0%", None, {}, 0),
        ("30%", 0.5, {"usual": (None, (20, 60))}, 30),
        ("30%", 0.5, {"usual": ((20, 60), None)}, 30),
        ("30%", None, {"usual": ((0.1, 0.3), (0.5, 0.9))}, 0.3),
        ("30%", 0.5, {"scale": 100}, 3000),
        ("30", 0.5, {}, 30),
        ("3", 10, {"scale": 12}, 36),
        ("< 3", 7, {}, 2),
        ("> 3", 1, {}, 4),
        ("< 3", 7.0, {}, 2.999997),
        ("< 30%", 70, {}, 29.99997),
        ("> 0", -2.5, {}, 0.000001),
        ("Own", "rent", {}, "own"),
    ],
)
def test_the_model_gets_the_value_in_the_features_own_unit(words, actual, keys, value):
    what_if, asked, _ = marked(words, actual, **keys)
    assert what_if.right and asked == [pytest.approx(value, abs=1e-9)]


@pytest.mark.parametrize(
    ("words", "actual"),
    [
        *[("10%", 3.0), ("5%", 4.5), ("60%", 3.0), ("0.3%", 0.5), ("30%", 0), ("30%", None)],
        *[("1.500", 900), ("less", 900), ("a boat", "rent")],
    ],
)
def test_a_value_that_could_mean_two_things_is_not_run(words, actual):
    what_if, asked, _ = marked(words, actual)
    assert what_if.right is None and not asked


@pytest.mark.parametrize(
    ("result", "rights"),
    [
        ("approved", [True, False, False, False]),
        ("declined", [False, True, True, True]),
        ("helps", [True, True, False, False]),
        ("no_help", [False, False, True, True]),
    ],
)
def test_each_result_is_held_to_the_models_answer(result, rights):
    risks = (0.1, 0.6, 0.7 - 1e-15, 0.9)
    assert [marked("3", 7, result=result, then=it)[0].right for it in risks] == rights


def test_a_model_that_does_not_give_this_decision_again_shows_nothing():
    assert marked("3", 7, applicant={"probability": 0.71})[0].right is None


@pytest.mark.parametrize(("way", "words"), [("low", "7"), ("low", "8"), ("high", "6")])
def test_a_change_must_go_the_way_that_its_words_say(way, words):
    _, asked, messages = marked(words, 7, way=way)
    assert not asked and messages == [f'"a" is 7, so {words} is no change in that direction.']
    assert marked("7.5", 7, way="high")[0].right


def test_an_approval_is_unverified_where_the_model_did_not_decide():
    assert marked("3", 7, applicant={"policy": {"rule": ["b"]}}, policy="rule")[0].right is None
    assert (
        marked("3", 7, then=0.9, applicant={"policy": {"rule": ["b"]}}, policy="rule")[0].right
        is False
    )


@pytest.mark.parametrize(("points", "helps"), [(590, True), (580, False), (570, False)])
def test_more_points_are_less_risk(points, helps):
    card = {"unit": "points", "cutoff": 600, "threshold": None}
    rules, case = due({"values": {"a": 7}, "probability": None, "score": 580}, card=card)
    what_if = WhatIf(changes=[Change(feature="a", value="3")], result="helps")
    answers = {7: 580, 3: points}
    mark_what_ifs(
        rules, case, [what_if], lambda it: Prediction(probability=None, score=answers[it["a"]])
    )
    assert what_if.right is helps
