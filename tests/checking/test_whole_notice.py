"""Logged reasons, the score disclosure, actions, the sample forms, and statements' conditions."""

import re

import pytest

from pytest_llmxai import Checker

DICTIONARY = """feature,reason,statement,requires,statement_if_missing,adverse
bankruptcies,R01,Bankruptcy,bankruptcies > 0,,
collections,R01,Collection action or judgment,collections > 0,,
utilisation,R02,Balances too high in relation to limits,cards > 0,No revolving accounts,
income,R03,Income insufficient for amount of credit requested,,,low
tenure,R04,Length of employment,,,
fico,R05,Credit score,,,
"""
OPENING = "We could not approve your application, for these principal reasons:"
INCOME = "Income insufficient for amount of credit requested"
REASONS = f"{OPENING}\n1. {INCOME}\n2. Length of employment"
DUE = ["R03", "R04"]
BUREAU = {
    "score": 612,
    "factors": ["Serious delinquency, and public record filed", "Length of employment"],
}
DISCLOSURE = """We also obtained your credit score from this consumer reporting agency and used \
it in making our credit decision. Your credit score is a number that reflects the information in \
your consumer report. Your credit score can change, depending on how the information in your \
consumer report changes.

Your credit score: 612
Date: March 3, 2026
Scores range from a low of 300 to a high of 850.
Key factors that adversely affected your credit score:
Serious delinquency, and public record filed
Length of employment

If you have any questions regarding your credit score, you should contact Example Bureau at:
Address: 1 Main St., Salem, MA 01970
Toll-free Telephone number: 800-555-0100"""
RIGHTS = """Notice: The Federal Equal Credit Opportunity Act prohibits creditors from \
discriminating against credit applicants on the basis of race, color, religion, national origin, \
sex, marital status, age (provided the applicant has the capacity to enter into a binding \
contract); because all or part of the applicant's income derives from any public assistance \
program; or because the applicant has in good faith exercised any right under the Consumer \
Credit Protection Act. The Federal agency that administers compliance with this law concerning \
this creditor is the Bureau of Consumer Financial Protection, 1700 G Street NW, Washington, DC \
20552."""
FORMS = {
    "C-1": f"""Statement of Credit Denial, Termination or Change
Date: March 3, 2026
Applicant's Address: 12 Elm St., Salem, MA 01970
Description of Account, Transaction, or Requested Credit: Loan
Description of Action Taken: Application denied

Part I - Principal Reason(s) for Credit Denial, Termination, or Other Action Taken Concerning Credit
This section must be completed in all instances.
[ ] Credit application incomplete
[x] Length of employment
[x] {INCOME}
[ ] Bankruptcy
[ ] Other, specify: ____

Part II - Disclosure of Use of Information Obtained From an Outside Source
[x] Our credit decision was based in whole or in part on information obtained in a report from \
the consumer reporting agency listed below. You have a right under the Fair Credit Reporting Act \
to know the information contained in your credit file at the consumer reporting agency.
Name: Example Bureau""",
    "C-2": """Dear Applicant: Thank you for your recent application. Your request for a loan \
was carefully considered, and we regret that we are unable to approve your application at this \
time, for the following reason(s):
Your Income:
[x] is below our minimum requirement.
[ ] could not be verified.
Your Application:
[ ] lacks a sufficient number of credit references.
[x] Other: Length of employment""",
    "C-3": f"""Dear Applicant: Thank you for your recent application for a loan. We regret that \
we are unable to approve your request.

Reasons for Denial of Credit

Your application was processed by a credit scoring system that assigns a numerical value to the \
various items of information we consider in evaluating an application. The information you \
provided in your application did not score a sufficient number of points for approval of the \
application. The reasons you did not score well compared with other applicants were:
• {INCOME}
• Length of employment

Your Right to Get Your Consumer Report""",
    "C-4": f"""Dear Applicant: Thank you for your application for a loan. We are unable to offer \
you credit on the terms that you requested for the following reason(s):
- {INCOME}
- Length of employment

We can, however, offer you credit on the following terms: $5,000 at 12.9% APR for 36 months.

If this offer is acceptable to you, please notify us within 30 days at the following address: \
Example Bank, 1 Main St., Salem, MA 01970.""",
    "C-5": """Dear Applicant: Thank you for applying to us for a loan.

After carefully reviewing your application, we are sorry to advise you that we cannot grant a \
loan to you at this time. If you would like a statement of specific reasons why your application \
was denied, please contact our credit service manager shown below within 60 days of the date of \
this letter. We will provide you with the statement of reasons within 30 days after receiving \
your request.

Creditor's Name: Example Bank""",
}


@pytest.fixture
def make(tmp_path):
    (tmp_path / "dictionary.csv").write_text(DICTIONARY)
    return lambda mode="notice", **keys: Checker(mode, tmp_path / "dictionary.csv", **keys)


def kinds(result):
    return [finding.kind for finding in result.findings]


def test_logged_reasons_take_the_place_of_contributions(make):
    checker = make()
    for logged in (DUE, ["income", "tenure"], "r03; R04", [INCOME, "R04"]):
        assert checker.check(REASONS, reasons=logged).ok
    assert kinds(checker.check(REASONS, reasons=DUE[::-1])) == ["wrong_order"]
    assert kinds(checker.check(REASONS, reasons=["R03"])) == ["minor_factor"]
    assert kinds(checker.check(REASONS, reasons=[*DUE, "R05"])) == ["missing_factor"]
    assert "mass@4" not in checker.check(REASONS, reasons=DUE).metrics
    assert make("reasons").check(DUE, reasons=DUE).ok
    assert Checker().check(f"{OPENING}\n1. Your debt", reasons=["debt"]).ok
    with pytest.raises(ValueError, match='"R99", which is no feature'):
        checker.check(REASONS, reasons=["R99"])


def test_logged_reasons_cannot_show_what_helped(make):
    result = make().check(f"{REASONS}\n\nYour fico counted in your favor.", reasons=DUE)
    assert result.verdict == "review" and "contributions" in result.remedies[0]


@pytest.mark.parametrize("form", FORMS)
def test_a_sample_form_passes_when_it_is_rightly_filled_in(make, form):
    checker = make(action="counteroffer" if form == "C-4" else "decline")
    letter = f"{FORMS[form]}\n\n{DISCLOSURE}\n\n{RIGHTS}"
    result = checker.check(letter, reasons=DUE, bureau=BUREAU)
    assert result.ok, result
    assert checker.check(letter, reasons=["R03", "R05"], bureau=BUREAU).ok == (form == "C-5")


def test_a_letter_that_only_offers_its_reasons_in_passing_still_owes_them(make):
    letter = "We declined your application. You may request the specific reasons within 60 days."
    assert "missing_factor" in kinds(make().check(letter, reasons=DUE))


def test_a_disclosure_needs_the_bureaus_figures_and_is_never_to_be_deleted(make):
    letter = f"{REASONS}\n\n{DISCLOSURE}"
    result = make().check(letter, reasons=DUE)
    assert result.verdict == "review" and "bureau = {" in repr(result)
    assert "Keep the credit score disclosure" in result.feedback
    assert "delinquency" not in result.feedback
    assert make(bureau=False).check(letter, reasons=DUE).ok
    assert not make(bureau=False).check(letter.replace("Serious", "Your race,"), reasons=DUE).ok


@pytest.mark.parametrize(
    ("factor", "is_ok"), [("Age of accounts", True), ("Your age", False), ("Age", False)]
)
def test_an_unchecked_key_factor_may_be_the_age_of_accounts_only(make, factor, is_ok):
    disclosure = DISCLOSURE.replace("Serious delinquency, and public record filed", factor)
    assert make(bureau=False).check(f"{REASONS}\n\n{disclosure}", reasons=DUE).ok == is_ok


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("score: 612", "score: 621", ["wrong_number"]),
        ("Serious delinquency", "Too many inquiries", ["wrong_value"]),
        ("filed\nLength of employment", "filed", ["missing_factor"]),
        ("Your credit score: 612\n", "", ["missing_factor"]),
        ("\n2. Length of employment", "", ["missing_factor"]),  # a key factor is no reason
        (
            "score:\nSerious delinquency, and public record filed\n",
            "score: Serious delinquency and public record filed; ",
            [],
        ),
    ],
)
def test_a_disclosure_is_checked_against_the_bureau(make, old, new, found):
    letter = f"{REASONS}\n\n{DISCLOSURE}".replace(old, new)
    result = make().check(letter, reasons=DUE, bureau=BUREAU)
    assert (kinds(result), result.ok) == (found, not found)
    assert "Your credit score: 612" in result.fallback


@pytest.mark.parametrize("stated", ["decline", "counteroffer", "decrease", "pricing"])
@pytest.mark.parametrize("action", ["decline", "counteroffer", "decrease", "pricing"])
def test_a_letter_states_the_action_that_was_taken(make, stated, action):
    letter = make(action=stated).check("", reasons=DUE).fallback
    result = make().check(letter, reasons=DUE, action=action)
    assert set(kinds(result)) == (set() if stated == action else {"wrong_decision"})
    assert result.ok == (stated == action)


def test_a_joint_application_is_ordinary(make):
    letter = REASONS.replace("your application", "your joint application")
    assert make().check(f"Dear Applicants,\n\n{letter}", reasons=DUE).ok


@pytest.mark.parametrize(
    ("statement", "code", "values", "verdict", "fallback"),
    [
        ("Bankruptcy", "R01", {"bankruptcies": 1}, "ok", "Bankruptcy"),
        ("Bankruptcy", "R01", {"bankruptcies": 0, "collections": 2}, "wrong", "Collection action"),
        ("Bankruptcy", "R01", {"bankruptcies": 0, "collections": 0}, "wrong", None),
        ("Bankruptcy", "R01", {}, "review", None),
        (
            "Balances too high in relation to limits",
            "R02",
            {"utilisation": 9, "cards": 1},
            "ok",
            "Balances",
        ),
        (
            "Balances too high in relation to limits",
            "R02",
            {"utilisation": None, "cards": 0},
            "wrong",
            "No revolving",
        ),
        ("No revolving accounts", "R02", {"utilisation": None, "cards": 0}, "ok", "No revolving"),
        ("No revolving accounts", "R02", {"utilisation": 80, "cards": 2}, "wrong", "Balances"),
        (INCOME, "R03", {"income": None}, "review", None),
        ("Your income is too low", "R03", {"income": None}, "review", None),
        ("Your income", "R03", {"income": None}, "ok", None),
    ],
)
def test_a_statement_must_be_true_of_the_applicant(
    make, statement, code, values, verdict, fallback
):
    result = make().check(f"{OPENING}\n1. {statement}", values=values, reasons=[code])
    assert (result.verdict, kinds(result)) == (
        verdict,
        ["unsupported_statement"] * (verdict == "wrong"),
    )
    assert result.fallback is None if fallback is None else f"1. {fallback}" in result.fallback


@pytest.mark.parametrize(
    ("requires", "verdict"),
    [
        ("debt >= 5 and debt<6", "ok"),
        ("debt > 5 or home = Rent", "ok"),
        ("debt > 5 OR home != 'rent'", "wrong"),
        ("debt > 5 and gap > 1", "wrong"),
        ("debt = 5 and gap > 1", "review"),
        ("gap is missing and debt is not missing", "ok"),
        ("__import__('os').getcwd()", None),
        ("debt > home", None),
        ("debt > 5 and", None),
    ],
)
def test_requires_is_parsed_and_never_run(tmp_path, requires, verdict):
    (path := tmp_path / "d.csv").write_text(f"feature,requires\ndebt,{requires}\n")
    if verdict is None:
        with pytest.raises(ValueError, match=r"d\.csv, row 2: requires"):
            Checker(dictionary=path)
        return
    values = {"debt": 5, "home": "rent", "gap": None}
    values = {name: it for name, it in values.items() if name in requires}
    result = Checker(dictionary=path).check(f"{OPENING}\n1. Debt", {"debt": 1.0}, values)
    assert result.verdict == verdict


def test_half_of_form_c5_is_no_notice(make):
    for part in ("If you would like", "We will provide", "After carefully"):
        letter = re.sub(rf"{part}[^.]*\.", "", FORMS["C-5"])
        assert "missing_factor" in kinds(make().check(letter, reasons=DUE))


@pytest.mark.parametrize(
    ("term", "is_ok"),
    [("Amount: $5,000", True), ("APR: 12.9%", True), ("Your race", False), ("Debt: 9", False)],
)
def test_an_offers_terms_are_no_claims_and_hide_none(term, is_ok):
    letter = f"{OPENING}\n1. Amount\n\nWe can offer you credit on these terms:\n- {term}"
    facts = {"amount": 1.0, "debt": -1.0}, {"amount": 9_000, "debt": 3}
    assert Checker(action="counteroffer").check(letter, *facts).ok == is_ok


def test_a_code_is_true_if_any_of_its_statements_is(tmp_path):
    (path := tmp_path / "d.csv").write_text(
        "feature,reason,statement,requires\na,R1,Bankruptcy,a > 0\nb,R1,Late payments,\n"
    )
    results = [
        Checker(dictionary=path).check(f"{OPENING}\n1. {it}", values={"a": 0}, reasons=["R1"])
        for it in ("R1", "Late payments", "Bankruptcy")
    ]
    assert [result.verdict for result in results] == ["ok", "ok", "wrong"]


def test_no_logged_reason_is_no_ok_letter():
    assert kinds(Checker().check(REASONS, values={"debt": 1}, reasons=[])) == ["no_adverse_factor"]
    assert not Checker().check(REASONS, reasons=[]).ok


@pytest.mark.parametrize(
    "opening",
    [
        "Your request for an increase in your credit limit was carefully considered, and we regret "
        "that we are unable to approve your application at this time.",
        "After carefully reviewing your application, we are sorry to advise you that we cannot "
        "increase your credit limit at this time.",
        "If you have any questions regarding this letter, you should contact us at Example Bank, "
        "1 Main St., Salem, MA 01970, 800-555-0100.",
        "In addition, if you find that any information contained in the report you received is "
        "inaccurate or incomplete, you have the right to dispute the matter with the reporting "
        "agency.",
    ],
)
def test_the_other_sentences_of_the_sample_forms_are_read(make, opening):
    assert make().check(f"{opening}\n\n{REASONS}", reasons=DUE).ok


@pytest.mark.parametrize("header", ["code", "Reason Code"])
def test_a_dictionary_may_have_only_codes_and_statements(tmp_path, header):
    (path := tmp_path / "d.csv").write_text(
        f"{header},statement\nR03,{INCOME}\nR04,Length of employment\n"
    )
    assert Checker(dictionary=path).check(REASONS, reasons=DUE).ok


def test_a_credit_score_is_a_reason_in_the_list_and_a_disclosure_beside_its_factors():
    checker, facts = Checker(), ({"credit_score": 1.0}, {"credit_score": 600})
    letter = f"{OPENING}\n1. Your credit score: 600"
    assert checker.check(letter, *facts).ok
    assert kinds(checker.check(f"{letter}\n\nYour credit score: 612", *facts)) == ["wrong_value"]
    assert checker.check(f"{letter}\n\n{DISCLOSURE}", *facts, bureau=BUREAU).ok
    assert Checker().check(f"{OPENING}\n1. Debt\n\nAPR: 9%", {"debt": 1.0}).unread == ["APR: 9%"]


def test_a_courtesy_ends_a_list_of_plain_lines():
    letter = f"{OPENING}\nDebt\nThank you for applying.\nIncome"
    assert Checker().check(letter, {"debt": 1.0, "income": 0.5}).unread == ["Income"]


def test_an_answer_owes_no_disclosure(make):
    result = make("answer").check(
        "The main reason was your income.", reasons=DUE, bureau=BUREAU, question="Why?"
    )
    assert result.ok, result


def test_a_score_is_unverified_where_the_bureau_gave_only_factors(make):
    result = make().check(
        f"{REASONS}\n\n{DISCLOSURE}", reasons=DUE, bureau={"factors": BUREAU["factors"]}
    )
    assert result.verdict == "review" and result.unverified == ["Your credit score: 612"]


def test_key_factors_may_be_joined_by_and(make):
    joined = DISCLOSURE.replace("filed\nLength", "filed and Length")
    assert make().check(f"{REASONS}\n\n{joined}", reasons=DUE, bureau=BUREAU).ok
