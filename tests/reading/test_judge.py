"""What code makes of a judge's reply. The judge's plumbing is tested with the plugin."""

import json

import pytest

from pytest_llmxai.checking.truths import CheckedApplicant, Truths
from pytest_llmxai.evidence.claims import Reading
from pytest_llmxai.evidence.scores import Prediction
from pytest_llmxai.reading.json_replies import failed_keywords
from pytest_llmxai.reading.judge import CONTROL, reply_schema
from pytest_llmxai.scoring.score import judge_messages, score
from tests.reading.lender import CONTRIBUTIONS, VALUES, kinds, letter


def prepared(checker, *truths, **named):
    applicant = CheckedApplicant(checker._rules, Truths(*truths, **named))
    return applicant.rules, applicant.due


@pytest.fixture
def judged(checker):
    """The case of a letter whose sentence 5, after the list, a judge reads with these entries."""
    own = checker(product="an auto loan")

    def read(sentence, *entries, change=lambda reply: None, values=VALUES):
        rules, due = prepared(own, CONTRIBUTIONS, values, 0.31, 0.2, instance="A17")
        reply = {
            "claims": [{"s": 5} | it for it in entries if "role" in it],
            "other": [{"s": 5} | it for it in entries if "kind" in it]
            + [{"s": 6, "kind": "promise"}],
            "plain": [] if entries else [5],
        }
        change(reply)
        return score(rules, due, letter(end=sentence), judged=Reading(reply=json.dumps(reply)))

    return read


def claim(feature, role="fact", **more):
    return {"feature": feature, "role": role, **more}


def other(kind, words=None):
    return {"kind": kind, "words": words}


READINGS = [
    ("Our branch has moved.", [], "ok"),
    ("We open at 9:30.", [other("aside", "9:30")], "ok"),
    ("We open at 9:30.", [], "review"),
    ("We open at 9:30 on 4 days.", [other("aside", "9:30")], "review"),
    ("Do build up savings.", [], "review"),
    ("Do build up savings.", [other("aside", "savings")], "ok"),
    ("Do build up savings.", [claim("income")], "review"),
    ("Marriage changes things.", [], "review"),
    ("Hard to say.", [other("unclear")], "review"),
    ("You worked 3 years.", [claim("tenure", number="3 years", value=36)], "ok"),
    ("You worked three years.", [claim("tenure", number="three years", value=36)], "ok"),
    ("You worked forty months.", [claim("tenure", number="forty months", value=40)], "ok"),
    ("You worked 5 years.", [claim("tenure", number="5 years", value=60)], "wrong_value"),
    ("You worked over 2 years.", [claim("tenure", number="2 years", value=24, bound=">")], "ok"),
    ("You worked 5 years.", [claim("tenure", number="40", value=40)], "review"),
    ("You worked 5 years.", [claim("tenure", number="5 years")], "review"),
    ("You worked long.", [claim("tenure", number="40", value=40)], "review"),
    ("You earn $2,050 a month.", [claim("income", number="$2,050", value=24600)], "ok"),
    ("You earn $24,600 a month.", [claim("income", number="$24,600", value=295200)], "wrong_value"),
    ("You put by 900,000 cents.", [claim("savings", number="900,000", value=9000)], "ok"),
    ("Debts take 48%.", [claim("dti", number="48%", value=0.48)], "ok"),
    ("None was 60-89 days late.", [claim("late_60", number="None", value=0)], "ok"),
    ("You are a tenant.", [claim("housing", number="tenant", value="rent")], "ok"),
    ("You own a home.", [claim("housing", value="own")], "wrong_value"),
    ("You lodge.", [claim("housing", value="lodger")], "review"),
    ("You earn a lot.", [claim("income", "reason", level="high")], "wrong_level"),
    ("You put plenty by.", [claim("savings", level="high")], "ok"),
    ("You put little by.", [claim("savings", level="low")], "wrong_level"),
    ("Pay varies.", [claim("income", "reason", beyond="varies")], "unsupported_detail"),
    ("Pay came second.", [claim("income", "reason", rank=2)], "wrong_order"),
    ("Thrift helped most.", [claim("savings", "helped", rank=1)], "ok"),
    ("We ignored your pay.", [claim("income", "unused")], "wrong_direction"),
    ("We ignored your star sign.", [claim(None, "unused", words="star sign")], "ok"),
    ("Stop gambling.", [claim(None, "implied", words="gambling")], "invented_factor"),
    ("You have a dog.", [claim(None, words="a dog")], "review"),
    ("Put more by.", [claim("savings", "implied")], "favourable_factor"),
    ("A baby is due.", [other("prohibited", "baby")], "prohibited_basis"),
    ("Rules are rules.", [other("vague", "Rules")], "vague_reason"),
    ("Next time it is a yes.", [other("promise")], "promise"),
    ("We need $90,000.", [other("limit", "$90,000")], "review"),
    ("Others pay better.", [other("comparison")], "review"),
    ("It is a no.", [other("declined")], "ok"),
    ("We are still thinking.", [other("undecided")], "wrong_decision"),
    ("Enjoy the car.", [other("product", "car")], "ok"),
    ("Enjoy the house.", [other("wrong_product", "house")], "wrong_product"),
    ("We put the odds at 31%.", [other("probability", "31%")], "ok"),
    ("We put the odds at 13%.", [other("probability", "13%")], "wrong_number"),
]


@pytest.mark.parametrize(("sentence", "entries", "outcome"), READINGS)
def test_a_judges_claims_are_scored_as_a_patterns_are(judged, sentence, entries, outcome):
    case = judged(sentence, *entries)
    assert (kinds(case) or [case.verdict])[0] == outcome
    assert not case.reading.violations


def test_a_fall_is_a_negative_value(judged):
    entry = claim("savings", number="21%", value=-21)
    assert judged("It fell 21%.", entry, values=VALUES | {"savings": -21}).verdict == "ok"
    assert judged("It fell 21%.", entry, values=VALUES | {"savings": 21}).verdict == "wrong"


def test_no_finding_has_a_letters_words_as_its_feature(judged):
    case = judged("A baby is due.", other("prohibited", "baby"), claim(None, "reason", words="due"))
    assert [finding.feature for finding in case.findings] == [None, None]


@pytest.mark.parametrize(
    ("change", "violation"),
    [
        (lambda reply: reply["plain"].clear(), "wrong_count"),
        (lambda reply: reply["plain"].append(7), "wrong_count"),
        (lambda reply: reply.update(other=[], plain=[5, 6]), "wrong_count"),
        (lambda reply: reply.pop("claims"), "wrong_shape"),
        (lambda reply: reply["claims"].append({"s": 5} | claim("luck")), "unknown_feature"),
    ],
)
def test_a_bad_reply_leaves_the_letter_for_review(judged, change, violation):
    case = judged("You have a criminal record.", change=change)
    assert (case.verdict, case.reading.violations) == ("review", [violation])


def test_a_judge_changes_nothing_that_a_pattern_read_and_clears_no_hidden_text(judged):
    meddle = {"s": 2} | claim("savings", "reason")
    assert judged("We moved.", change=lambda reply: reply["claims"].append(meddle)).verdict == "ok"
    assert judged("We moved. <!-- You gamble -->").reading.unread == ["You gamble"]


def test_the_prompt_has_the_dictionary_and_the_letter_and_nothing_of_the_truth(checker):
    own = checker(product="an auto loan")

    def asked(text, contributions=CONTRIBUTIONS, values=VALUES):
        rules, due = prepared(own, contributions, values)
        return judge_messages(rules, score(rules, due, text))

    text = letter(end="We minded your savings of $5.")
    system, user = asked(text)
    assert "an auto loan" in system.content
    assert '"categories":["rent","own"]' in system.content
    assert user.content.split("\n")[-3:] == [
        '4. "- Late payments" (read)',
        '5. "We minded your savings of $5." account for: ["savings","5"]',
        f'6. "{CONTROL}"',
    ]
    others = {name: -amount for name, amount in reversed(CONTRIBUTIONS.items())}
    assert asked(text, others, VALUES | {"income": 1}) == [system, user]
    assert asked(letter()) is None
    assert asked(letter(end="<!-- hidden -->")) is None


def test_the_schema_takes_a_whole_reply():
    entry = dict.fromkeys(["words", "level", "rank", "number", "value", "bound", "beyond"])
    reply = {
        "claims": [{"s": 1} | entry | claim("dti")],
        "other": [{"s": 2} | other("aside")],
        "plain": [3],
        "what_ifs": [],
        "asks": None,
    }
    assert not failed_keywords(reply_schema(), reply)
    assert failed_keywords(reply_schema(), reply | {"plain": ["3"]})


@pytest.mark.parametrize(
    ("entry", "value", "scale"),
    [
        ({}, None, 1),
        ({"value": 4}, "4", 1),
        ({"value": 4, "bound": ">"}, "> 4", 1),
        ({"value": 36, "number": "three"}, "3", 12),
        ({"value": 36, "number": "3"}, "3", 12),
        ({"value": 0, "number": "3"}, "0", 1),
        ({"value": 5, "number": "0"}, "5", 1),
        ({"value": 36, "number": "3 to 0"}, "36", 1),
        ({"value": 1500, "number": "1.500"}, "1.500", 1),
    ],
)
def test_a_judges_number_keeps_the_letters_precision_and_unit(judged, entry, value, scale):
    sentence = "Zorp three, 3 to 0 or 1.500."
    case = judged(sentence, claim("tenure", beyond="", **entry), other("aside", sentence))
    found = case.reading.claims[-1]
    assert (found.value, found.scale, found.beyond) == (value, scale, None)


def test_a_judges_entry_without_words_stands_for_its_sentence(judged):
    assert judged("Zorp.", other("vague")).reading.claims[-1].feature == "Zorp."
    assert judged("Zorp it.", other("vague", "it")).reading.claims[-1].feature == "it"
    assert judged("Zorp.", claim(None, "reason")).reading.claims[-1].feature == "Zorp."
    assert judged("Zorp 60 savings.", claim("late_60"), claim("savings")).verdict == "ok"
    assert judged("Zorp ahorros.", claim("savings")).verdict == "ok"


def test_a_judges_claims_replace_those_of_a_sentence_that_was_in_doubt(judged):
    case = judged("Your savings are $9,000.", claim("savings", number="$9,000", value=9000))
    assert [it.source for it in case.reading.claims if it.feature == "savings"] == ["judge"]


@pytest.mark.parametrize("last", [{"s": 5, "kind": "promise"}, {"s": 6, "kind": "aside"}])
def test_a_judge_must_find_the_promise_in_the_last_sentence(judged, last):
    case = judged("Zorp.", change=lambda reply: reply.update(other=[last]))
    assert case.reading.violations == ["wrong_count"]


def test_the_prompt_lists_nothing_twice_and_nothing_that_is_empty(checker):
    rules, due = prepared(checker(), CONTRIBUTIONS, VALUES)
    text = "Savings helped you. Zorp. Zorp late payments (60-89 days)."
    system, user = judge_messages(rules, score(rules, due, text))
    assert "product: not given" in system.content
    assert '{"feature":"late_60","description":"Late payments (60-89 days)"}' in system.content
    assert user.content.split("\n")[:3] == [
        '0. "Savings helped you." (read)',
        '1. "Zorp."',
        '2. "Zorp late payments (60-89 days)." account for: ["late payments (60-89 days"]',
    ]
    broken = score(rules, due, text, judged=Reading(reply="Sure!"))
    assert broken.reading.violations == ["not_json"]


def test_a_judge_reads_an_answer_with_its_question(checker):
    rules, due = prepared(
        checker(mode="answer"), CONTRIBUTIONS, VALUES, question="How come, though?"
    )

    def read(text, **lists):
        reply = {"claims": [], "plain": [], "other": [{"s": 1, "kind": "promise"}]} | lists
        return score(rules, due, text, judged=Reading(reply=json.dumps(reply)))

    asked = judge_messages(rules, score(rules, due, "Hard to say."))[-1].content
    assert asked.startswith('The applicant\'s question: "How come, though?"')
    assert read("Hard to say.", plain=[0]).verdict == "review"  # it must say what is asked
    assert read("Hard to say.", plain=[0], asks="other").verdict == "ok"
    for asks in ("why", "whether"):
        assert kinds(read("Hard to say.", plain=[0], asks=asks)) == ["missing_factor"]
    blamed = [{"s": 0} | claim("income", "reason")]
    assert read("You earn too little.", claims=blamed, asks="why").verdict == "ok"


def test_a_judges_what_if_is_run_through_the_model(checker):
    rules, due = prepared(checker(), CONTRIBUTIONS, VALUES, 0.31, 0.2)
    text = letter(end="Earning $4,000 a month gets you there.")
    change = {"feature": "income", "number": "$4,000", "value": 48_000}
    reply = {"claims": [], "plain": [], "other": [{"s": 6, "kind": "promise"}]}
    reply["what_ifs"] = [{"s": 5, "result": "approved", "changes": [change]}]
    judged = Reading(reply=json.dumps(reply))

    def model(new):
        return lambda values: Prediction({24_600: 0.31, 48_000: new}[values["income"]], None)

    assert score(rules, due, text, judged=judged).verdict == "review"
    assert score(rules, due, text, judged=judged, predict=model(0.19)).verdict == "ok"
    case = score(rules, due, text, judged=judged, predict=model(0.25))
    assert "from 31.00% to 25.00%, and the model declines" in case.findings[0].message
    assert score(rules, case, text, judged=judged) == case  # the model's answers are kept
