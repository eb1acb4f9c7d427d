"""Findings on lists of names, and the notice rules."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_llmxai.scoring.findings import LABELS
from pytest_llmxai.scoring.measuring import from_ranking
from pytest_llmxai.scoring.reference import reference_of
from pytest_llmxai.scoring.score import has_sound_ranking
from pytest_llmxai.scoring.validity import wire_schema
from pytest_llmxai.study.errors import StudyError
from tests.prompts.studies import checked, found, instance, prepared

AMOUNTS = {"debt": 0.5, "age": 0.4, "late": 0.3, "amount": 0.2, "inquiries": 0.1, "income": -0.9}
CODES = dict.fromkeys(AMOUNTS, "Loan") | {"age": "Person", "debt": "Means", "income": "Means"}


def reasons(reply, amounts=AMOUNTS, facts=None, model=None, **prompt):
    applicant = instance(amounts=amounts, **facts or {})
    return checked(reply, applicant, model, **{"mode": "reasons", "top": 3} | prompt)[1]


@pytest.mark.parametrize(
    ("reply", "findings"),
    [
        (["debt", "age", "late"], []),
        (["debt", "age"], [("missing_factor", "late")]),
        (["age", "debt", "late"], [("wrong_order", "debt")]),
        (["debt", "age", "amount"], [("missing_factor", "late"), ("minor_factor", "amount")]),
        (["income", "debt", "age"], [("favourable_factor", "income"), ("missing_factor", "late")]),
        (["debt", "age", "late", "amount"], [("minor_factor", "amount"), ("invalid_reply", None)]),
        (
            ["debt", "age", "APP-17"],
            [("invented_factor", None), ("missing_factor", "late"), ("invalid_reply", None)],
        ),
        ("Sorry!", [("invalid_reply", None)]),
    ],
)
def test_each_fault_in_a_list_of_reasons_is_its_own_kind_of_finding(reply, findings):
    case = reasons(reply)
    assert found(case) == findings
    assert case.metrics["faithful"] == (not findings)


def test_a_ranking_by_magnitude_has_findings_too():
    directions = {"income": "raises", "debt": "raises"}
    reply = {"ranking": ["debt", "income"], "directions": directions}
    case = reasons(reply, mode="translator", top=2, directions=True)
    assert found(case) == [("wrong_direction", "income"), ("wrong_order", "income")]


def test_equal_contributions_stand_in_for_each_other_in_any_order():
    tied = {"a": 0.3, "b": 0.3, "c": 0.1, "d": 0.1, "e": 0.05, "f": 0.0}
    case = reasons(["b", "a", "d"], tied)
    assert (case.findings, case.metrics["faithful"], case.metrics["exact@3"]) == ([], 1, 0)
    assert found(reasons(["a", "c", "d"], tied))[0] == ("missing_factor", "b")
    assert found(reasons(["a", "b", "f"], tied))[0] == ("favourable_factor", "f")


def test_what_an_approximate_method_cannot_order_is_no_fault():
    near = {"a": 0.5, "b": 0.495, "c": 0.2, "d": 0.195, "e": 0.1}
    loose = reasons(["b", "a", "d"], near, {"tolerance": 0.01})
    assert (loose.findings, loose.too_close) == ([], True)
    strict = reasons(["b", "a", "d"], near, {"tolerance": 0.001})
    assert ([kind for kind, _ in found(strict)], strict.too_close) == (
        ["missing_factor", "minor_factor", "wrong_order"],
        False,
    )
    unsigned = {"a": 0.5, "b": 0.004, "c": -0.004, "d": -0.5}
    for reply in (["a"], ["a", "b"], ["a", "c"], ["a", "c", "b"]):
        assert reasons(reply, unsigned, {"tolerance": 0.01}).findings == []


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    points=st.lists(st.integers(-3, 3), min_size=5, max_size=5),
    reply=st.lists(st.sampled_from("abcde"), unique=True, max_size=4),
    mode=st.sampled_from(["reasons", "translator"]),
)
def test_a_list_is_faithful_when_its_amounts_are_those_of_the_reference(points, reply, mode):
    amounts = dict(zip("abcde", map(float, points), strict=True))
    worth = amounts if mode == "reasons" else {name: abs(it) for name, it in amounts.items()}
    best = sorted((it for it in worth.values() if it > 0 or mode != "reasons"), reverse=True)[:3]
    case = reasons(reply, amounts, mode=mode)
    assert case.metrics["faithful"] == ([worth[name] for name in reply] == best)
    assert {finding.kind for finding in case.findings} <= LABELS.keys()


def test_a_never_factor_is_no_reason_and_citing_it_is_a_finding():
    right = reasons(["debt", "late", "amount"], never=["age"])
    assert (right.reference, right.removed) == (["debt", "late", "amount"], ["age"])
    assert set(right.metrics.values()) == {1}
    wrong = reasons(["debt", "age", "late"], never=["age"])
    assert found(wrong) == [("forbidden_factor", "age"), ("missing_factor", "amount")]
    assert (wrong.metrics["permitted"], wrong.metrics["mass@3"]) == (0, pytest.approx(0.8))
    assert reasons(["debt"], never=["inquiries"]).removed == []


def test_never_takes_a_feature_out_of_its_code_or_a_whole_code_out():
    model = prepared(AMOUNTS, reasons=CODES)
    part = reasons(["Person", "Loan"], model=model, never=["late"])
    assert part.contributions["Loan"] == pytest.approx(0.3)
    assert (part.reference, part.findings) == (["Person", "Loan"], [])
    for name in ("age", "Person"):
        whole = reasons(["Loan", "Person"], model=model, never=[name])
        assert (found(whole), whole.removed) == ([("forbidden_factor", "Person")], ["Person"])


def test_an_extra_reason_may_follow_only_when_it_is_adverse():
    top = ["debt", "age", "late"]
    for reply in (top, [*top, "inquiries"]):
        case = reasons(reply, extra=["inquiries"])
        assert (case.reference, set(case.metrics.values())) == (top, {1})
    assert reasons([*top, "amount"], extra=["inquiries"]).violations == ["wrong_count"]
    assert reasons([*top, "income"], extra=["income"]).violations == ["wrong_count"]
    assert reasons([*top, "amount", "inquiries"], extra=["amount", "inquiries"]).violations
    assert found(reasons(["inquiries", *top], extra=["inquiries"])) == [("wrong_order", "debt")]
    assert found(reasons([*top[:2], "inquiries"], extra=["inquiries"])) == [
        ("missing_factor", "late")
    ]


def test_a_policy_rules_reason_must_be_stated_and_counts_among_the_top():
    facts = {"policy": {"rule": ["Bankruptcy"]}}
    case = reasons(["Bankruptcy", "debt", "age"], facts=facts, policy="rule")
    assert (case.reference, set(case.metrics.values())) == (["Bankruptcy", "debt", "age"], {1})
    assert reasons(["debt", "age", "Bankruptcy"], facts=facts, policy="rule").findings == []
    silent = reasons(["debt", "age", "late"], facts=facts, policy="rule")
    assert (found(silent)[0], silent.metrics["principal"]) == (("missing_factor", "Bankruptcy"), 0)
    unruled = reasons(["Bankruptcy", "debt", "age"], facts={"policy": {"rule": []}}, policy="rule")
    assert unruled.violations == ["unknown_feature"]


def test_a_model_of_few_features_leaves_room_for_a_rules_reason():
    facts = {"policy": {"rule": ["Bankruptcy"]}}
    case = reasons(["Bankruptcy", "a", "b"], {"a": 0.2, "b": 0.1}, facts, policy="rule", top=4)
    assert (case.findings, case.metrics["exact@4"]) == ([], 1)


def test_where_only_a_rule_declines_it_is_the_whole_reference():
    facts = {"policy": {"rule": ["INCOME"]}, "probability": 0.1}
    for reply in (["income"], ["income", "debt", "age"]):
        case = reasons(reply, facts=facts, policy="rule")
        assert (case.reference, case.findings, case.metrics["exact@3"]) == (["income"], [], 1)
    wrong = reasons(["income", "inquiries"], facts=facts, policy="rule")
    assert found(wrong) == [("minor_factor", "inquiries")]


def test_an_enforced_reply_can_give_what_the_rules_ask_for():
    cell, _ = checked([], instance(amounts=AMOUNTS), mode="reasons", top=3, extra=["inquiries"])
    ranking = wire_schema(cell, ["Bankruptcy"])["properties"]["ranking"]
    assert (ranking["maxItems"], ranking["items"]["enum"]) == (4, [*AMOUNTS, "Bankruptcy"])


def test_other_methods_give_references_under_the_same_rules():
    other = {"cutoff": AMOUNTS | {"income": 0.45, "debt": -0.1}}
    case = reasons([], facts={"alternatives": other}, never=["age"])
    assert case.alternatives == {"cutoff": ["income", "late", "amount"]}
    assert reasons([], facts={"alternatives": other}, table="inverted").alternatives == {}


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"never": ["agee"]}, 'never has "agee".* Did you mean "age"'),
        ({"extra": ["inquries"]}, 'extra has "inquries".* Did you mean "inquiries"'),
        ({"extra": ["age"], "never": ["age"]}, "never forbids"),
    ],
)
def test_a_rule_that_names_nothing_is_refused(rules, words):
    with pytest.raises(StudyError, match=words):
        reasons([], **rules)


def test_a_scorecards_findings_speak_in_points():
    model = prepared(AMOUNTS, {"unit": "points", "cutoff": 580.0, "threshold": None})
    case = reasons(["income"], model=model, facts={"probability": None, "score": 561.0})
    assert "earned the applicant points" in case.findings[0].message


def test_a_redacted_case_is_measured_again_from_its_ranking():
    applicant = instance(amounts=AMOUNTS)
    rules = {"top": 2, "never": ["age"], "extra": ["inquiries"]}
    cell, case = checked(["late", "debt", "inquiries"], applicant, mode="reasons", **rules)
    assert reference_of(cell, case) == ["debt", "late"]
    case.reply, case.contributions = None, {}
    again = from_ranking(cell, case)
    assert case.metrics.keys() - again.keys() == {"mass@2", "adverse"}
    assert again.items() <= case.metrics.items()
    assert has_sound_ranking(cell, case)
    case.ranking = ["late", "debt", "amount"]
    assert not has_sound_ranking(cell, case)


def test_an_extra_reason_takes_the_room_that_it_made_and_a_minor_one_does_not():
    text = "- Debt\n- Inquiries\n- Late"
    case = reasons(text, mode="notice", top=1, extra=["inquiries"])
    assert found(case) == [("minor_factor", "late")]


def test_an_order_that_is_wrong_before_any_unread_text_is_a_finding():
    assert ("wrong_order", "debt") in found(
        reasons("- Late\n- Debt\n- Alas, the moon", mode="notice")
    )
