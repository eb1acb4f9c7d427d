"""A model on every row, on one applicant, and the keys that a study may give it."""

import json
import os
import pickle

import msgspec
import numpy as np
import pytest
import xgboost
from sklearn.naive_bayes import GaussianNB
from threadpoolctl import threadpool_info, threadpool_limits

from pytest_llmxai.data.tables.names import listed_reasons
from pytest_llmxai.models.applicant import load_scorer
from pytest_llmxai.models.model_keys import check_model, check_reconciled
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.spec import Model
from tests.models.forms import as_categories, boosted, encode, logistic
from tests.models.lender import FEATURES, LOGISTIC, NUMBERS, save
from tests.models.test_points import CARD, table

pytestmark = pytest.mark.filterwarnings("ignore")
RULES = {"prompts": {"p": {"mode": "reasons", "policy": "rule"}}}


def test_a_policy_column_declines_and_is_no_feature(lender, frame):
    safe = np.flatnonzero(~lender.portfolio().declined())[:3]
    frame.loc[safe, "rule"] = ["Bankruptcy; Under age", "none", "BK01"]
    lender.write(frame)
    lender.write("feature,aliases,statement\nBK01,insolvent,You went bankrupt\n", "words.csv")
    portfolio = lender.portfolio(LOGISTIC, {"dictionary": "words.csv"}, **RULES)

    assert portfolio.template.card.features == FEATURES
    assert list(portfolio.declined("rule")[safe]) == [True, False, True]
    assert [(it.declined, it.policy["rule"]) for it in portfolio.instances(safe)] == [
        (True, ["Bankruptcy", "Under age"]),
        (False, []),
        (True, ["BK01"]),
    ]
    assert portfolio.template.dictionary.statements == {"BK01": "You went bankrupt"}
    assert portfolio.template.dictionary.aliases == {"BK01": ["insolvent"]}


@pytest.mark.parametrize(
    ("cell", "reasons"),
    [
        ("BK01,FR02, AG03", ["BK01", "FR02", "AG03"]),
        ("Bankruptcy, past or present | Fraud", ["Bankruptcy, past or present", "Fraud"]),
        ("['Fraud alert', \"Late, twice\"]", ["Fraud alert", "Late, twice"]),
        ("[]", []),
        ("N/A", []),
    ],
)
def test_a_policy_cell_may_list_several_reasons(cell, reasons):
    assert listed_reasons(cell) == reasons


def test_a_row_without_an_outcome_is_scored_but_not_sampled(lender, frame):
    lender.write(frame.assign(default=frame["default"].where(frame.index >= 50)))
    lender.write(table(), "points.csv")
    portfolio = lender.portfolio(CARD)
    assert (portfolio.scored.all(), portfolio.pool.min()) == (True, 50)
    assert portfolio.template.card.rows_left_out == 50
    assert [it.outcome for it in portfolio.instances([0, 50])] == [None, frame["default"][50]]
    assert portfolio.template.card.reference_rows == 400


def models(lender, frame, form):
    inputs, outcomes = frame[FEATURES], frame["default"]
    if form == "points":
        lender.write(table(), "points.csv")
        return CARD | {"reference": "cutoff"}
    if form == "trees":
        model = boosted(enable_categorical=True).fit(as_categories(inputs), outcomes)
        return save(lender, model, reference="cutoff")
    if form == "sampled":
        return save(lender, GaussianNB().fit(frame[["income", "rate"]], outcomes))
    return LOGISTIC if form == "fitted" else save(lender, logistic(encode()).fit(inputs, outcomes))


@pytest.mark.parametrize("form", ["points", "trees", "sampled", "fitted", "pipeline"])
def test_one_applicant_gets_the_instance_of_their_row_with_the_files_gone(lender, frame, form):
    frame.loc[9, "rule"] = "BK01"
    lender.write(frame)
    settings = models(lender, frame, form)
    rows = [0, 1, int(frame["late"].isna().argmax())]
    expected = lender.portfolio(settings, **RULES).instances(rows, alternatives=False)
    packed = pickle.dumps(load_scorer(lender.study({"m": settings}, **RULES), "m"))
    for file in lender.folder.iterdir():
        file.unlink()

    assert frame["id"][0].encode() not in packed
    for row, wanted in zip(rows, expected, strict=True):
        found = pickle.loads(packed).instance(frame.iloc[row].rename(str.upper).to_dict())
        assert found.contributions == pytest.approx(wanted.contributions, abs=1e-12)
        assert found.probability == pytest.approx(wanted.probability)
        for field in ("values", "declined", "policy", "score"):
            assert getattr(found, field) == getattr(wanted, field)


def test_one_applicant_takes_one_thread_and_leaves_the_callers_settings(lender, frame, monkeypatch):
    inputs = frame[NUMBERS]
    settings = save(lender, boosted(n_jobs=None).fit(inputs, frame["default"]))
    scorer = load_scorer(lender.study({"m": settings}), "m")
    threads = []

    def noting(predict):
        def noted(booster, *args, **options):
            threads.append(json.loads(booster.save_config())["learner"]["generic_param"]["nthread"])
            return predict(booster, *args, **options)

        return noted

    for name in ("predict", "inplace_predict"):
        monkeypatch.setattr(xgboost.Booster, name, noting(getattr(xgboost.Booster, name)))
    with threadpool_limits(2):
        before = xgboost.get_config(), threadpool_info(), dict(os.environ)
        scorer.instance(inputs.iloc[0].to_dict())
        assert (xgboost.get_config(), threadpool_info(), dict(os.environ)) == before
    assert set(threads) == {"1"}


def test_values_that_cannot_be_scored_are_refused_by_feature(lender, frame):
    scorer = load_scorer(lender.study({"m": models(lender, frame, "points")}), "m")
    values = {"income": 50_000, "rate": "12.5", "home_ownership": "tent", "late": None}
    assert scorer.instance(values).score == 500 + 17.5 + 22 + 2 + 15
    for wrong, message in [
        ({"income": 1}, 'needs a value for "home_ownership", "late", "rate"'),
        (values | {"rate": "high"}, 'needs a plain number for "rate"'),
        (values | {"late": 2.5}, 'no bin of "late"'),
    ]:
        with pytest.raises(StudyError, match=message):
            scorer.instance(wrong)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"points": "p.csv"}, "cutoff is missing"),
        ({"points": "p.csv", "cutoff": 5, "threshold": 0.2}, "threshold has no meaning"),
        ({"path": "m", "cutoff": 5, "threshold": 0.2}, "both threshold and cutoff"),
        ({"path": "m", "threshold": 0.2, "near": 0.1}, "near has no meaning"),
        ({"path": "m", "threshold": 0.2, "score": True}, "Name the column"),
        ({"kind": "logistic", "contribution": "raw", "reference": "best"}, "with nobody"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(keys, message):
    with pytest.raises(StudyError, match=message):
        check_model(msgspec.convert(keys, Model), "models.m")


@pytest.mark.parametrize("model", [{"path": "m", "threshold": 0.2}, CARD])
def test_a_gated_ready_model_needs_a_score_or_a_waiver(lender, model):
    gates = [{"metric": "exact@2", "min": 0.9}]
    with pytest.raises(StudyError, match=r'models\.m .* score = "COLUMN".*score = false'):
        check_reconciled(lender.study({"m": model}, gates=gates))
    for more in ({"score": "pd"}, {"score": False}, {"gated": False}):
        check_reconciled(lender.study({"m": model | more}, gates=gates))
    check_reconciled(lender.study({"m": model}))
    check_reconciled(lender.study({"m": {"attributions": "a", "threshold": 0.2}}, gates=gates))
