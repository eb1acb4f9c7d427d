"""Each kind of claim, held to one applicant. The claims are given as a judge would give them."""

import pytest
from msgspec.structs import replace

from pytest_llmxai.evidence.claims import Claim, Fact, Reading
from pytest_llmxai.scoring.marking import claim_findings, mark
from pytest_llmxai.study.prepared import Ranges
from tests.scoring.test_reference import CODES, due

POINTS = {"card": {"unit": "points", "cutoff": 600, "threshold": None}, "applicant": {"score": 580}}
CODED = {"mode": "notice", "dictionary": {"reasons": CODES}}
RULE = {"applicant": {"policy": {"rule": ["a"]}}, "policy": "rule"}


def marked(said, **setting):
    """The messages of its findings, or "unverified", or "ok"."""
    rules, case = due(**setting)
    reading = Reading(**{"facts" if isinstance(said, Fact) else "claims": [said]})
    mark(rules, case, reading)
    found = " ".join(each.message for each in claim_findings(rules, case, reading, True))
    return found or ("unverified" if reading.unverified else "ok")


@pytest.mark.parametrize(
    ("kind", "value", "setting", "outcome"),
    [
        ("probability", "70%", {}, "ok"),
        ("probability", "30%", {}, "The probability of default is 70.00%, and not 30%."),
        ("repayment", "30%", {}, "ok"),
        ("repayment", "70%", {}, "The probability of repayment is 30.00%, and not 70%."),
        ("repayment", "70%", {"applicant": {"probability": None}}, "unverified"),
        ("score", "0.7", {}, "ok"),
        ("score", "70 percent", {}, "ok"),
        ("score", "1", {}, "unverified"),
        ("score", "580", POINTS, "ok"),
        ("score", "590", POINTS, "The score is 580 points, and not 590."),
        ("score", "0.4", {}, "The score is 70.00%, and not 0.4."),
        ("score", "70 por ciento", {}, "ok"),
        ("cutoff", "590", POINTS, "The cutoff is 600 points, and not 590."),
        ("cutoff", "40%", {}, "The cutoff is 50.00%, and not 40%."),
        ("decision", "declined", {"card": {"threshold": None}}, "ok"),
        ("decision", "declined", {"card": {"threshold": None}, "mode": "narrative"}, "unverified"),
        ("decision", "approved", {"card": {"threshold": 0.9}, "mode": "narrative"}, "ok"),
        ("decision", "declined", {"card": {"threshold": 0.9}} | RULE, "ok"),
        ("product", "ours", {}, "unverified"),
        ("product", "auto", {"product": "a tractor lease"}, "unverified"),
        ("product", "auto", {"product": "a car loan"}, "ok"),
        ("id", "#001", {}, "ok"),
        ("id", "2", {}, "The application's id is 1, and not 2."),
        ("id", "A2", {}, "unverified"),
        ("id", "2", {"applicant": {"name": ""}}, "unverified"),
    ],
)
def test_a_stated_fact_is_true_false_or_unverified(kind, value, setting, outcome):
    assert marked(Fact(kind=kind, value=value), **setting) == outcome


def valued(actual):
    return {"applicant": {"values": {"a": actual, "b": 7}}}


@pytest.mark.parametrize(
    ("claim", "setting", "outcome"),
    [
        ({"value": "missing"}, valued(None), "ok"),
        ({"value": "3"}, valued(None), "is missing, and not 3."),
        ({"value": "0"}, valued(None), "unverified"),
        ({"value": "36"}, valued("36 months"), "ok"),
        ({"value": "60"}, valued("term_36"), "and not 60."),
        ({"value": "60"}, valued("< 36"), "unverified"),
        ({"value": "over 60"}, valued("36 months"), "unverified"),
        ({"value": "yes"}, valued(1), "ok"),
        ({"value": "true"}, valued(2), "ok"),
        ({"value": "no"}, valued(0), "ok"),
        ({"value": "none"}, valued(0), "ok"),
        ({"value": "false"}, valued(1), "and not false."),
        ({"value": "no 5"}, valued(5), "ok"),
        ({"feature": "Debt", "value": "7"}, valued(5) | CODED, "ok"),
        ({"feature": "Debt", "value": "9"}, valued(5) | CODED, "is 5 and 7, and not 9."),
        ({"feature": "Debt", "direction": "lowers"}, CODED | {"codes": False}, '"a" raised'),
        ({"feature": "c", "direction": "raises"}, CODED, "ok"),
        ({"feature": "d", "direction": "raises"}, CODED, '"Late" is given as a reason'),
        ({"feature": "d", "direction": "raises"}, POINTS, "it earned the applicant points"),
        ({"direction": "lowers"}, POINTS, '"a" cost the applicant points'),
        ({"feature": "e", "direction": "lowers"}, {}, "ok"),
        ({"feature": "e", "role": "unused"}, {}, "ok"),
        ({"feature": "e", "role": "harmless"}, {}, "ok"),
        ({"role": "denied"}, {"top": 1}, '"a" raised the risk'),
        ({"role": "denied"}, {"top": 1, "applicant": {"tolerance": 0.5}}, "ok"),
        ({"role": "denied"}, {"applicant": {"tolerance": 1.0}}, "ok"),
        ({"contribution": "-1"}, {}, "ok"),
        ({"contribution": "1.5"}, CODED, "ok"),
        ({"contribution": "3"}, POINTS, "contributed 1 points, and not 3."),
        ({"contribution": "3"}, RULE, "ok"),
        ({"rank": 1}, {}, "ok"),
        ({"rank": 3}, {}, "is not number 3 in size"),
        ({"feature": "c", "rank": 3}, {}, "ok"),
        ({"feature": "c", "rank": 1}, {}, "is not number 1 in size"),
        ({"feature": "d", "rank": 1}, {}, "ok"),
        ({"rank": 9}, {}, "is not number 9 in size"),
        ({"feature": "e", "rank": 2}, {}, "ok"),
        ({"feature": "c", "rank": 3}, {"never": ["a"]}, "is not number 3 in size"),
        (
            {"feature": "e", "level": "low", "direction": "raises"},
            {"dictionary": {"adverse": {"e": "low"}}},
            "ok",
        ),
        ({"rank": 3}, RULE, "ok"),
        ({"rank": 3, "role": "implied"}, {}, "ok"),
        ({}, {"never": ["a"]}, '"a" must never be given'),
        ({}, {"never": ["a"]} | CODED, '"a" must never be given'),
        ({}, {"never": ["Debt"]} | CODED, '"Debt" must never be given'),
        ({}, {"never": ["a"]} | RULE, "ok"),
        ({"role": "mentioned"}, {"never": ["a"]}, "ok"),
        ({"level": "high"}, {}, "unverified"),
        ({"level": "high"}, {"dictionary": {"adverse": {"a": "high"}}}, "ok"),
        ({"level": "low"}, {"dictionary": {"adverse": {"a": "high"}}}, "it is high, not low."),
        ({"feature": "e", "level": "low"}, {"dictionary": {"adverse": {"e": "low"}}}, "unverified"),
        ({"feature": "x", "known": False, "kind": "vague"}, {"mode": "narrative"}, "ok"),
        ({"feature": "sex", "known": False, "kind": "prohibited"}, {}, "cites sex, which is a"),
    ],
)
def test_a_claim_about_a_factor_is_true_false_or_unverified(claim, setting, outcome):
    found = marked(Claim(**{"feature": "a", "direction": None} | claim), **setting)
    assert found == outcome if " " not in outcome else outcome in found


def level_of(claim, ranges, **setting):
    rules, case = due(**setting)
    claim = Claim(**{"feature": "a", "direction": "raises"} | claim)
    mark(replace(rules, ranges=ranges), case, Reading(claims=[claim]))
    return claim.level_right


@pytest.mark.parametrize(
    ("value", "is_high"), [(9, False), (10, None), (15, None), (20, None), (21, True)]
)
def test_a_level_is_told_by_the_values_of_those_whom_the_feature_helps(value, is_high):
    ranges = {"a": Ranges(helped=(10, 20), hurt=(5, 40))}
    assert level_of({"level": "high"}, ranges, **valued(value)) is is_high


def test_a_level_is_unverified_where_the_data_contradicts_the_dictionary():
    setting = {"dictionary": {"adverse": {"a": "high"}}}
    assert level_of({"level": "high"}, {"a": Ranges((1, 2), (3, 4))}, **setting)
    assert level_of({"level": "high"}, {"a": Ranges((3, 4), (1, 2))}, **setting) is None


def test_a_codes_level_is_that_of_the_features_that_push_its_way():
    codes = {"a": "Debt", "d": "Debt", "b": "Other", "c": "Other", "e": "Other"}
    words = {"reasons": codes, "adverse": {"a": "high", "d": "low"}}
    assert level_of({"feature": "Debt", "level": "high"}, {}, mode="notice", dictionary=words)
