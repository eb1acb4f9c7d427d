"""What is due for an applicant, the keys that set it, and the words that ask for it."""

import msgspec
import pytest

from pytest_llmxai.scoring.notice import instructions, plain_notice
from pytest_llmxai.scoring.reference import model_declines, table_order, unscored
from pytest_llmxai.scoring.rules import check_keys, check_prompt, parse_schema, read_files
from pytest_llmxai.scoring.score import has_sound_ranking, judge_messages
from pytest_llmxai.scoring.statements import true_wording
from pytest_llmxai.scoring.validity import wire_schema
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.prepared import Disclosure
from pytest_llmxai.study.spec import Prompt
from tests.gates.test_refusals import LLM, study
from tests.prompts.studies import checked, found, instance, prepared, rules_of

AMOUNTS = {"a": 1.0, "b": 0.5, "c": 0.25, "d": -0.375, "e": 0.0}
CODES = {"a": "Debt", "b": "Debt", "c": "Late", "d": "Late", "e": "Late"}
OPENING = "We could not approve your application, for these principal reasons:"


def due(applicant=None, dictionary=None, card=None, **prompt):
    rules = rules_of(prepared(AMOUNTS, card, **dictionary or {}), **{"mode": "reasons"} | prompt)
    return rules, unscored(rules, instance(amounts=AMOUNTS, **applicant or {}))


@pytest.mark.parametrize(
    ("applicant", "card", "declines"),
    [
        ({"probability": 0.5}, {}, True),
        ({"probability": 0.49}, {}, False),
        ({"probability": None}, {}, None),
        ({"score": 600}, {"threshold": None}, None),
        ({"score": 600}, {"cutoff": 600}, False),
        ({"score": 599, "probability": 0.1}, {"cutoff": 600}, True),
        ({}, {"cutoff": 600}, True),
    ],
)
def test_a_model_declines_at_its_threshold_and_under_its_cutoff(applicant, card, declines):
    assert model_declines(*due(applicant, card=card)) is declines


@pytest.mark.parametrize(
    ("tolerance", "prompt", "is_close"),
    [
        (0.25, {"top": 2}, True),
        (0.24, {"top": 2}, False),
        (0.25, {"top": 2, "never": ["c"]}, False),
        (9, {"top": 3}, False),
        (9, {"top": 1, "policy": "rule"}, False),
        (0.125, {"top": 2, "mode": "translator"}, True),
        (0.124, {"top": 2, "mode": "translator"}, False),
    ],
)
def test_the_last_reason_is_too_close_within_the_tolerance_of_the_next(tolerance, prompt, is_close):
    applicant = {"tolerance": tolerance, "policy": {"rule": ["Fraud"]}}
    assert due(applicant, **prompt)[1].too_close is is_close


def test_a_codes_tolerance_grows_with_the_root_of_its_features():
    assert due({"tolerance": 0.1}, {"reasons": CODES})[1].tolerance == pytest.approx(0.1 * 3**0.5)


def test_a_probe_changes_the_table_that_a_reply_is_held_to():
    assert due(table="inverted")[1].contributions == {name: -it for name, it in AMOUNTS.items()}
    permuted = due(table="permuted")[1].contributions
    assert permuted != AMOUNTS
    assert sorted(permuted.values()) == sorted(AMOUNTS.values())
    assert (len(due(table="shuffled", top=2)[1].listed), due()[1].listed) == (2, ())
    others = {"alternatives": {"best": AMOUNTS | {"a": 0.0}}}
    assert due(others, top=1)[1].alternatives == {"best": ["b"]}
    assert due(others, table="inverted")[1].alternatives == {}


def test_a_rules_reasons_take_the_models_places_and_all_of_them_are_due():
    assert due({"policy": {"rule": ["X", "Y"]}}, policy="rule", top=1)[1].reference == ["X", "Y"]
    rules, alone = due({"policy": {"rule": ["X"]}, "probability": 0.1}, policy="rule", top=3)
    assert (alone.reference, alone.optional) == (["X"], ("a", "b"))
    assert due(top=1, extra=["c"])[1].optional == ("c",)
    counts = wire_schema(rules, ["X", "Y", "Z", "W"])["properties"]["ranking"]
    assert (counts["minItems"], counts["maxItems"]) == (1, 4)


def test_the_instructions_give_each_wording_once_and_none_that_is_forbidden():
    words = {"reasons": CODES, "statements": {"a": "Too much debt", "b": "Too many loans"}}
    assert instructions(due(dictionary=words, never=["c"])[0]).split("\n")[-4:] == [
        "Give each reason word for word as it stands after its name here:",
        "- Debt, mainly a: Too much debt",
        "- Debt, mainly b: Too many loans",
        "- Late: Late",
    ]
    assert "word for word" not in instructions(due(never=list(AMOUNTS))[0])
    assert plain_notice(*due(dictionary=words)) == f"{OPENING}\n1. Too much debt"
    assert plain_notice(*due(dictionary=words, never=["a"]), "") == "1. Too many loans"
    assert plain_notice(*due(dictionary=words), "Your application was approved.") is None


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"mode": "translator", "never": ["a"]}, "never has no meaning for translator"),
        ({"mode": "narrative", "schema": "s"}, "schema has no meaning for prose"),
        ({"mode": "notice", "schema": "s"}, "for a letter that is the whole reply"),
        ({"mode": "reasons", "product": "a loan"}, "product has no meaning"),
        ({"mode": "reasons", "patterns": "p"}, "patterns has no meaning"),
        ({"mode": "reasons", "text_path": "t"}, "text_path needs ranking_path"),
        ({"mode": "reasons", "bureau": {"score": "fico"}}, "without a letter"),
        ({"mode": "narrative", "bureau": {"score": "fico"}}, "without a letter"),
        ({"mode": "notice", "bureau": True}, "bureau names no column"),
        ({"mode": "notice", "bureau": {}}, "bureau names no column"),
        ({"mode": "translator", "action": "pricing"}, "action has no meaning"),
        ({"mode": "notice", "questions": ["why"]}, "questions has no meaning"),
        ({"mode": "answer", "questions": ["wyh"]}, "no built-in question and no sentence"),
        ({"mode": "notice", "labelled": "l"}, "without a judge"),
        ({"mode": "notice", "text_path": "a..b"}, "has an empty key"),
        ({"mode": "autonomous", "table": "shuffled"}, "which shows no table"),
        ({"mode": "translator", "table": "inverted"}, "flips signs"),
        ({"mode": "notice", "judge": "log"}, "is a file of replies"),
        ({"mode": "notice", "judge": "nobody"}, "nobody"),
        ({"mode": "notice", "template": "{{ x }}"}, "is the name of a file"),
        ({"mode": "reasons", "schema": "s"}, "needs both schema and ranking_path"),
    ],
)
def test_a_prompt_whose_keys_disagree_is_refused(keys, words):
    made = study(llms={"new": LLM, "log": {"replies": "r"}}, sample={"strata": "declined"})
    with pytest.raises(StudyError, match=f"^p.*{words}"):
        check_prompt(made, msgspec.convert(keys, Prompt), "p")


def test_keys_that_agree_are_accepted_and_reasons_need_a_sample_of_declines():
    made = study(sample={"strata": "declined"})
    for keys in [
        {"mode": "translator", "table": "inverted", "directions": True, "template": "t.j2"},
        {"mode": "reasons", "schema": "s", "ranking_path": "r", "patterns": "p"},
        {"mode": "reasons", "ranking_path": "r", "text_path": "t"},
        {"mode": "notice", "judge": "new", "labelled": "l", "text_path": "t"},
    ]:
        check_prompt(made, msgspec.convert(keys, Prompt), "p")
    check_prompt(study(), Prompt(mode="autonomous"), "p")
    with pytest.raises(StudyError, match="asks for reasons for a decline"):
        check_prompt(study(), Prompt(mode="reasons"), "p")
    with pytest.raises(StudyError, match=r"^labelled has"):
        check_keys(Prompt(mode="notice", labelled="l"))


@pytest.mark.parametrize(
    ("reply", "prompt", "messages"),
    [
        (["late"], {}, ['"debt" is the largest reason, and is left out. State it.']),
        (["debt"], {}, ['"late" is a principal reason, and is left out. State it.']),
        (
            ["late", "debt"],
            {},
            ['"debt" counted more than "late", but comes after it. Put the largest first.'],
        ),
        (
            ["debt", "age"],
            {"top": 2},
            [
                '"age" is given as a reason, but it made no difference to the risk. Leave it out.',
                '"late" is a principal reason, and is left out. State it.',
            ],
        ),
        (
            ["late", "term"],
            {"mode": "translator"},
            [
                '"income" is the largest factor, and is left out. State it.',
                '"debt" is among the top 2 factors, and is left out. State it.',
                '"late" is not among the 2 largest factors. Leave it out.',
                '"term" is not among the 2 largest factors. Leave it out.',
            ],
        ),
        (
            {"ranking": ["income", "debt"], "directions": {"income": "raises", "debt": "lowers"}},
            {"mode": "translator", "directions": True},
            [
                '"income" lowered the risk, and the reply says otherwise.',
                '"debt" raised the risk, and the reply says otherwise.',
            ],
        ),
        (
            {"reasons": []},
            {},
            [
                "The reply does not have the fields that were asked for. "
                'It must be {"ranking": ["NAME"]}, unless the prompt has ranking_path.'
            ],
        ),
        ({}, {"ranking_path": "r"}, ["The reply does not have the fields that were asked for."]),
    ],
)
def test_a_finding_tells_the_writer_what_to_change(reply, prompt, messages):
    _, case = checked(reply, **{"mode": "reasons", "top": 2} | prompt)
    assert [each.message for each in case.findings] == messages


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        ("ApplicantGender", ("prohibited_basis", "sex")),
        ("Age", ("prohibited_basis", "age")),
        ("account age", ("invented_factor", None)),
        ("a", ("invented_factor", None)),
    ],
)
def test_an_unknown_name_is_a_prohibited_basis_or_an_invention(name, finding):
    model = prepared(AMOUNTS, reasons=CODES)
    _, case = checked(["Debt", name], instance(amounts=AMOUNTS), model, mode="reasons")
    assert (found(case)[0], case.findings[0].quote) == (finding, name)
    assert ('Its code is "Debt"' in case.findings[0].message) == (name == "a")


@pytest.mark.parametrize(
    ("reply", "prompt"),
    [
        (["debt"], {"mode": "reasons"}),
        (f"{OPENING}\n1. Debt", {"mode": "notice"}),
        ({"r": ["debt"], "t": "Debt"}, {"mode": "notice", "ranking_path": "r", "text_path": "t"}),
        (
            {"ranking": ["income"], "directions": {"income": "lowers"}},
            {"mode": "translator", "top": 1, "directions": True},
        ),
    ],
)
def test_a_ranking_that_was_changed_after_scoring_is_not_sound(reply, prompt):
    rules, case = checked(reply, **prompt)
    assert has_sound_ranking(rules, case)
    case.ranking = ["luck"]
    assert not has_sound_ranking(rules, case)


def test_a_table_is_in_order_of_size_unless_it_is_shuffled():
    applicant = instance(amounts=AMOUNTS)
    ranked, shuffled = (
        table_order(due(table=table)[0], AMOUNTS, applicant) for table in ("ranked", "shuffled")
    )
    assert ranked == list("abdce") != shuffled
    assert sorted(shuffled) == list("abcde")


def test_a_prompt_may_ask_for_every_name_and_only_a_list_has_a_format_to_enforce():
    assert [due(top=top, mode="translator")[0].top for top in ("all", 9, 2)] == [5, 5, 2]
    assert due(top=9)[0].top == 9
    assert wire_schema(due(mode="notice")[0]) is None
    assert wire_schema(due(top=1, extra=["c"])[0])["properties"]["ranking"]["maxItems"] == 2


def test_a_minor_reason_is_one_fault_wherever_it_stands():
    _, case = checked(["amount", "debt"], mode="reasons", top=1)
    minor = [it.message for it in case.findings if it.kind in ("minor_factor", "wrong_order")]
    assert minor == ['"amount" is not among the 1 principal reasons. Leave it out.']


def test_unread_text_could_hold_the_right_directions_but_an_unverified_claim_could_not():
    said = "Your debt raised your risk."
    _, unread = checked(f"Zorp. {said}", mode="narrative", top=2)
    assert unread.best_metrics["sign@2"] == 1
    _, unverified = checked(f"{said} Your debt is high.", mode="narrative", top=2)
    assert (unverified.has_unverified, unverified.metrics["sign@2"]) == (True, 0.5)
    assert "sign@2" not in unverified.best_metrics


def test_a_letter_gives_the_directions_that_its_codes_do_not():
    both = {"mode": "notice", "ranking_path": "r", "text_path": "t"}
    assert checked({"r": ["debt"], "t": "- Debt"}, **both)[1].directions == {"debt": "raises"}
    _, case = checked({"r": ["debt"], "t": "- Debt\n- Your race"}, **both)
    assert ("letter_differs", None) in found(case)
    text = "Your a raised your risk. Your d lowered your risk."
    model = prepared(AMOUNTS, reasons=CODES)
    _, case = checked(text, instance(amounts=AMOUNTS), model, mode="notice")
    assert case.directions == {"Debt": "raises"}


def test_each_invented_name_is_a_finding_of_its_own():
    _, case = checked(["debt", "luck", "fate"], mode="reasons")
    assert [it.quote for it in case.findings if it.kind == "invented_factor"] == ["luck", "fate"]


def test_unread_text_does_not_mend_a_direction_that_was_read():
    _, case = checked("Zorp. Your debt lowered your risk.", mode="narrative", top=2)
    assert case.best_metrics["sign@2"] == 0.5


def test_a_factor_that_is_sent_both_ways_has_no_direction():
    _, case = checked("Your debt raised your risk. Your debt lowered your risk.", mode="notice")
    assert case.directions == {}


def test_a_codes_wording_is_that_of_its_largest_adverse_feature_that_is_true():
    statements = {"a": "Too much debt", "b": "Too many loans", "c": "Late", "d": "Very late"}

    def wording(name, **if_missing):
        words = {"reasons": CODES, "statements": statements, "if_missing": if_missing}
        values = dict.fromkeys(AMOUNTS, 1) | {"a": None, "c": None}
        return true_wording(*due({"values": values}, words, mode="notice"), name)

    assert wording("Debt") == "Too many loans"
    assert wording("Debt", a="No debt on file") == "No debt on file"
    assert wording("Late") is None  # its other features did not count against the applicant


def test_the_instructions_have_an_opening_for_each_action_only_if_that_is_a_column():
    assert "OPENING" not in instructions(due(mode="notice")[0])
    by_column = instructions(due(mode="notice", action="taken")[0])
    assert "\nOPENING\n" in by_column and f"OPENING, for the action decline: {OPENING}" in by_column


@pytest.mark.parametrize(
    ("action", "cells", "taken"),
    [
        ("taken", ["Counteroffer"], "counteroffer"),
        ("taken", [], "decline"),
        ("pricing", [], "pricing"),
    ],
)
def test_the_action_is_the_applicants_own_where_it_is_a_column(action, cells, taken):
    assert due({"beside": {"taken": cells}}, mode="notice", action=action)[1].action == taken


def test_a_finding_says_what_a_contribution_did():
    messages = [
        checked([it], mode="reasons", top=1)[1].findings[0].message for it in ("age", "term")
    ]
    assert "made no difference to the risk" in messages[0] and "lowered the risk" in messages[1]


@pytest.mark.parametrize(
    "keys",
    [
        {"mode": "notice", "bureau": False, "action": "pricing"},
        {"mode": "reasons", "ranking_path": "r", "text_path": "t", "bureau": {"score": "fico"}},
        {"mode": "answer", "questions": ["why", "Why?", "Tell me"]},
    ],
)
def test_the_keys_of_letters_and_answers_are_accepted(keys):
    assert check_keys(msgspec.convert(keys, Prompt), "p.") is None


def test_a_prompts_schema_is_read_from_its_file_and_is_an_object(tmp_path):
    (tmp_path / "s.json").write_text('{"type": "object"}')
    assert read_files(Prompt(mode="reasons", schema="s.json"), tmp_path.joinpath).schema == {
        "type": "object"
    }
    with pytest.raises(StudyError, match="Write it as one object"):
        parse_schema("true", "schema")


@pytest.mark.parametrize(
    ("beside", "disclosure"),
    [
        ({"fico": [612], "factor_*": ["Late", 14]}, Disclosure(612.0, ["Late", "14"])),
        ({"fico": [612]}, Disclosure(612.0, [])),
        ({"fico": ["none"], "factor_*": ["Late"]}, Disclosure(None, ["Late"])),
        ({"fico": []}, None),
    ],
)
def test_the_bureaus_figures_come_from_the_applicants_columns(beside, disclosure):
    columns = {"score": "fico", "factors": "factor_*"}
    rules, case = due({"beside": beside}, mode="notice", bureau=columns)
    assert case.bureau == disclosure and "credit score disclosure" in instructions(rules)


def test_a_reason_with_no_value_has_its_own_wording_or_no_plain_notice():
    words, applicant = {"statements": {"a": "Too much debt"}}, {"values": dict.fromkeys(AMOUNTS)}
    assert plain_notice(*due(applicant, words, mode="notice", top=1)) is None
    words["if_missing"] = {"a": "No debt on file"}
    rules, case = due(applicant, words, mode="notice", top=1)
    assert plain_notice(rules, case) == f"{OPENING}\n1. No debt on file"
    assert "write instead: No debt on file" in instructions(rules)


def test_a_rules_reason_that_the_dictionary_lacks_is_read_and_may_stand_anywhere():
    applicant = instance(policy={"rule": ["Fraud alert"]})
    keys = {"mode": "notice", "policy": "rule", "top": 2}
    assert checked(f"{OPENING}\n- Debt\n- Fraud alert", applicant, **keys)[1].verdict == "ok"
    (missing,) = checked(f"{OPENING}\n- Debt", applicant, **keys)[1].findings
    assert missing.message.startswith('"Fraud alert" is a policy rule')


def test_a_rule_may_give_a_factor_that_the_model_counted_in_the_applicants_favour():
    applicant = instance(policy={"rule": ["income"]})
    _, case = checked(["debt", "income"], applicant, mode="reasons", policy="rule", top=2)
    assert case.verdict == "ok"


def test_a_judge_is_asked_only_about_unread_text():
    assert judge_messages(*checked(f"{OPENING}\n- Debt", mode="notice")) is None
    assert judge_messages(*checked(["debt"], mode="reasons")) is None
    assert judge_messages(*checked(f"{OPENING}\n- Debt\n\nAlas, the moon.", mode="notice"))


def test_unread_text_counts_as_a_wrong_reason_at_its_place():
    text = f"{OPENING}\n1. Debt\n2. Alas, the moon\n3. Late"
    _, case = checked(text, mode="notice", top=2)
    assert case.unread_places == (1,) and case.metrics["overlap@2"] == 0.5
    assert case.best_metrics["overlap@2"] == 1
