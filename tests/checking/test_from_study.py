import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import tomli_w
from sklearn.linear_model import LogisticRegression

from pytest_llmxai import Checker
from tests.checking.test_checker import AMOUNTS, DEBT, INCOME, INQUIRIES, kinds, notice

POINTS = """feature,bin,points
dti,<= 30,300
dti,> 30,200
income,<= 50,250
income,> 50,310
"""
CARD = {"points": "points.csv", "cutoff": 520, "score": False}
LOANS = pd.DataFrame({"dti": [10, 20, 40, 50] * 10, "income": [40, 60] * 20, "rule": ""})


@pytest.fixture
def study(tmp_path, dictionary):
    def study(model, **prompts):
        LOANS.to_csv(tmp_path / "loans.csv", index=False)
        document = {
            "data": {"path": "loans.csv", "dictionary": "features.csv"},
            "sample": {"strata": "declined"},
            "models": {"card": model},
            "llms": {"log": {"replies": "absent.jsonl"}, "judge": {"callable": "json:dumps"}},
            "prompts": prompts or {"notice": {"mode": "notice"}},
        }
        (tmp_path / "study.llmxai.toml").write_text(tomli_w.dumps(document))
        return tmp_path / "study.llmxai.toml"

    return study


def test_a_points_table_gives_the_contributions_and_travels_with_the_checker(study, tmp_path):
    (tmp_path / "points.csv").write_text(POINTS)
    packed = pickle.dumps(Checker.from_study(study(CARD)))
    for file in tmp_path.glob("*.csv"):
        file.unlink()
    checker = pickle.loads(packed)
    # 50 points under the mean on dti, and 30 on income.
    assert checker.check(notice(DEBT, INCOME), values={"dti": 45, "income": 20}).ok
    swapped = checker.check(notice(INCOME, DEBT), values=pd.Series({"dti": 45, "income": 20}))
    assert kinds(swapped) == [("wrong_order", "Debt")]
    approved = {"dti": 5, "income": 20}  # 550 points
    assert kinds(checker.check(notice(INCOME), values=approved))[0] == ("wrong_decision", None)
    with pytest.raises(ValueError, match="income"):
        checker.check(notice(DEBT), values={"dti": 45})


def test_that_no_policy_rule_fired_is_never_assumed(study, tmp_path):
    (tmp_path / "points.csv").write_text(POINTS)
    checker = Checker.from_study(study(CARD, notice={"mode": "notice", "policy": "rule"}))
    approved, declined = {"dti": 5, "income": 20}, {"dti": 45, "income": 20}
    for arguments in ({"values": declined}, {"contributions": AMOUNTS}):
        with pytest.raises(ValueError, match='policy = "rule", and values has no such column'):
            checker.check(notice(DEBT, INCOME), **arguments)
    for cell in (None, "", float("nan"), 0, []):
        assert checker.check(notice(DEBT, INCOME), values=declined | {"rule": cell}).ok
        assert checker.check(
            notice(DEBT, INCOME), values=declined, policy=cell if cell is not None else ()
        ).ok
    for cell in ("BK", ["BK"], np.array(["BK"]), "['BK']"):
        ruled = checker.check("", values=approved | {"rule": cell})
        assert ruled.expected == ["BK"] and checker.check(
            ruled.fallback, values=approved, policy=cell
        )


def test_a_ready_model_gives_the_contributions(study, tmp_path):
    model = LogisticRegression().fit(LOANS[["dti", "income"]], LOANS.dti > 30)
    model.coef_, model.intercept_ = np.array([[0.1, -0.1]]), np.array([2.0])
    joblib.dump(model, tmp_path / "model.joblib")
    path = study({"path": "model.joblib", "threshold": 0.5, "score": False})
    checker = Checker.from_study(path, prompt="notice")
    # From the means of 30 and 50, dti adds 0.1 * 5 and income 0.1 * 20.
    assert checker.check(notice(INCOME, DEBT), values={"dti": 35, "income": 30}).ok
    assert checker.check("", values={"dti": 60, "income": 55}).expected == ["Debt"]


def test_what_is_passed_must_agree_with_the_model_that_is_held(study, tmp_path):
    (tmp_path / "points.csv").write_text(POINTS)
    checker, declined = Checker.from_study(study(CARD)), {"dti": 45, "income": 60}
    assert checker.check(notice(DEBT), {"dti": 50, "income": -30}, declined, score=510).ok
    with pytest.raises(ValueError, match="A positive contribution raises the risk"):
        checker.check(notice(INCOME), {"dti": -50, "income": 30}, declined)
    with pytest.raises(ValueError, match="contributions give"):
        checker.check(notice(DEBT), {"dti": 50, "income": -30, "inquiries": 9}, declined)
    with pytest.raises(ValueError, match="score is not what the model gives"):
        checker.check(notice(DEBT), None, declined, score=400)
    approved = checker.check(notice(INCOME), {"dti": -50, "income": 30}, {"dti": 5, "income": 20})
    assert set(kinds(approved)) == {("wrong_decision", None)}
    other = Checker.from_study(study(CARD), compute=False)
    assert other.check(notice(INCOME), {"dti": -50, "income": 30}, declined).ok


def test_reasons_that_are_passed_must_be_those_of_the_model_that_is_held(study, tmp_path):
    (tmp_path / "points.csv").write_text(POINTS)
    checker, declined = Checker.from_study(study(CARD)), {"dti": 45, "income": 60}
    assert checker.check(notice(DEBT), values=declined, reasons=["Debt"]).ok
    for reasons in (["income"], ["dti", "income"], []):
        with pytest.raises(ValueError, match=r'reasons give .*, and the model gives "Debt"'):
            checker.check(notice(INCOME), values=declined, reasons=reasons)
    approved = checker.check(notice(INCOME), values={"dti": 5, "income": 20}, reasons=["income"])
    assert set(kinds(approved)) == {("wrong_decision", None)}
    assert checker.check(notice(INCOME), reasons=["income"]).ok


def test_the_rules_and_threshold_apply_to_contributions_that_are_passed(study):
    prompt = {"mode": "notice", "never": ["inquiries"], "policy": "rule"}
    checker = Checker.from_study(study({"attributions": "absent.csv", "threshold": 0.2}, a=prompt))
    assert checker.check(notice(DEBT), AMOUNTS, probability=0.3, policy=[]).ok
    assert not checker.check(notice(DEBT), AMOUNTS, probability=0.1, policy=[]).ok
    forbidden = checker.check(notice(DEBT, INQUIRIES), AMOUNTS, policy=[])
    assert kinds(forbidden)[0][0] == "forbidden_factor"
    assert kinds(checker.check(notice(DEBT), AMOUNTS, {"Rule": "BK"})) == [("missing_factor", "BK")]
    with pytest.raises(ValueError, match="Pass the contributions"):
        checker.check(notice(DEBT), values={"dti": 45})


@pytest.mark.parametrize(
    ("prompt", "words"),
    [(None, "several prompts"), ("judgd", '"judged"'), ("probe", "a probe")],
)
def test_a_prompt_that_a_checker_cannot_follow_is_refused(study, prompt, words):
    path = study(
        {"attributions": "absent.csv", "threshold": 0.2},
        judged={"mode": "notice", "judge": "judge"},
        probe={"mode": "reasons", "table": "inverted"},
    )
    with pytest.raises(ValueError, match=words):
        Checker.from_study(path, prompt)
