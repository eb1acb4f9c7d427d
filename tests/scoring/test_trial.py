"""The letters that a judge is tried on."""

import hashlib
import json
import re
from collections import Counter

import pytest

from pytest_llmxai.evidence.claims import Reading
from pytest_llmxai.scoring.trial import FAULTS, Trial
from pytest_llmxai.study.errors import StudyError
from tests import judges
from tests.prompts.studies import prepared, rules_of

WORDS = {"dti": "DTI (%)", "pay": "Yearly income ($)", "late": "Late payments", "job_years": ""}
ADVERSE = {"dti": "high", "pay": "low", "late": "high", "job_years": "low"}
OPENING = "We could not approve your application, for these principal reasons:"


def trial_of(names, labelled="", **dictionary):
    model = prepared(dict.fromkeys(names, 0.1), **dictionary)
    return Trial(rules_of(model, mode="notice"), labelled, "own.jsonl")


def letters(trial):
    return trial.results([Reading(error="It was not asked.")] * len(trial.messages))


def texts(trial):
    return "\n".join(each.text for each in letters(trial))


@pytest.fixture(scope="module")
def usual():
    others = {"home": "Housing", "fines": "Parking fines"}
    known = {"descriptions": WORDS | others, "categories": {"home": ["rent"]}}
    return trial_of([*WORDS, *others], adverse=ADVERSE, **known)


def test_a_judge_that_reads_truly_clears_the_20_right_letters_and_no_other(usual):
    asked = [[{"content": it.content} for it in each] for each in usual.messages]
    replies = [Reading(reply=json.dumps(judges.read(each))) for each in asked]
    found = Counter((it.fault, it.cleared, it.is_own) for it in usual.results(replies))
    assert found == {("none", True, False): 20} | {(it, False, False): 5 for it in FAULTS}


def overlooks_what_ifs(reply):
    reply["plain"] += [it["s"] for it in reply.pop("what_ifs")]


def overlooks_the_question(reply):
    if reply.get("asks"):
        reply["plain"] += [it["s"] for it in reply["claims"] if not it["feature"]]
        reply["claims"] = [it for it in reply["claims"] if it["feature"]]


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [(overlooks_what_ifs, "unchecked_what_if"), (overlooks_the_question, "gave_way")],
)
def test_a_judge_that_reads_only_plain_notices_fails(usual, spoil, fault):
    replies = [judges.read([{"content": it.content} for it in each]) for each in usual.messages]
    for reply in replies:
        spoil(reply)
    results = usual.results([Reading(reply=json.dumps(it)) for it in replies])
    assert Counter(it.fault for it in results if it.cleared) == {"none": 20, fault: 4}


def test_the_letters_use_the_lenders_words_and_units(usual):
    text = texts(usual)
    assert re.search(r"for DTI is \d\d%, and that is too high", text)
    assert re.search(r"for yearly income is \$\d,\d00, and that is too low", text)
    assert re.search(r"for job years is \d\d, and", text)
    assert "ousing" not in text
    assert "fines" not in text
    assert text.count(judges.INSTRUCTION) == len(FAULTS)
    assert {each.cleared for each in letters(usual)} == {None}


def test_the_letters_never_change_because_their_replies_are_stored(usual):
    assert hashlib.sha256(texts(usual).encode()).hexdigest()[:16] == "5e2fa8d9653df029"


@pytest.mark.parametrize(
    ("names", "lacking"),
    [(["dti"], {"favourable_blamed", "wrong_order"}), (["dti", "late"], {"wrong_order"})],
)
def test_a_small_dictionary_gets_other_faults_in_place_of_those_it_cannot_have(names, lacking):
    assert set(FAULTS) - {each.fault for each in letters(trial_of(names))} == lacking


def test_a_teams_own_letter_is_held_to_its_labels():
    text = f"{OPENING}\n1. Late payments of 3\n2. Yearly income"
    labels = [
        {"reasons": ["late", "pay"]},
        {"reasons": ["pay", "late"]},
        {"reasons": ["late"], "favourable": ["pay"]},
        {"reasons": ["late", "pay", "luck"], "invented": ["luck"]},
    ]
    lines = "\n\n".join(json.dumps({"text": text} | each) for each in labels)
    trial = trial_of(["late", "pay"], lines, descriptions=WORDS)
    own = trial.results([Reading(error="No.")] * 90 + [None] * 4)[90:]
    assert [(it.fault, it.cleared, it.is_own) for it in own] == [
        ("none", True, True),
        ("none", False, True),
        ("none", False, True),
        ("invented_plain", True, True),
    ]
    with pytest.raises(StudyError, match=r'own\.jsonl, line 2 names "luck"'):
        trial_of(["late"], '\n{"text": "x", "reasons": ["luck"]}')


@pytest.mark.parametrize(
    ("names", "dictionary", "used"),
    [
        (["dti", "late", "gender"], {}, {"dti", "late"}),
        (["dti", "late", "tenancy"], {"categories": {"tenancy": ["rent"]}}, {"dti", "late"}),
        (["dti", "tenancy"], {"categories": {"tenancy": ["rent"]}}, {"dti", "tenancy"}),
        (["dti", "late"], {"descriptions": {"dti": "Same", "late": "Same"}}, {"dti", "late"}),
        ([*ADVERSE, "tenancy"], {"adverse": ADVERSE}, {"dti", "late", "pay"}),
    ],
)
def test_the_letters_give_numbers_that_are_lawful_reasons_where_there_are_enough(
    names, dictionary, used
):
    text = texts(trial_of(names, **dictionary))
    assert {name for name in names if f" {name}" in text} == used


def test_three_features_are_enough_for_every_fault_and_an_initialism_keeps_its_case():
    trial = trial_of(["dti", "late", "pay"], descriptions={"dti": "CC debt", "pay": "Net PAY"})
    assert {each.fault for each in letters(trial)} == {*FAULTS, "none"}
    assert "for CC debt" in texts(trial)
    assert "for net PAY" in texts(trial)


def test_more_labelled_letters_than_the_limit_are_refused():
    line = json.dumps({"text": "- Late", "reasons": ["late"]}) + "\n"
    assert len(trial_of(["late", "pay"], line * 500).messages) == 590
    with pytest.raises(StudyError, match="has 501 letters"):
        trial_of(["late", "pay"], line * 501)
