"""A lender's files as tools export them, and studies that name what the files lack."""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w

import pytest_llmxai as llmxai
from pytest_llmxai.cli import main
from pytest_llmxai.loading import open_study
from pytest_llmxai.models.portfolio import open_portfolio

CARD = {"points": "card.csv", "cutoff": 500, "score": "score"}
VENDOR = {"attributions": "shap.csv", "threshold": 0.5}
PLAIN = """feature,bin,points
Base points,,460
debt,<30,50
debt,>=30,0
debt,Missing,10
home,own,20
home,"rent, other",0
"""


@pytest.fixture(autouse=True)
def people(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = itertools.product([5, 10, 30, 45, np.nan], ["own", "rent", "other"], ["north", "south"])
    people = pd.DataFrame(rows, columns=["debt", "home", "region"]).rename_axis("id")
    debt = np.select([people["debt"].isna(), people["debt"] < 30], [10, 50], 0)
    people["score"] = 460 + debt + 20 * (people["home"] == "own")
    people.to_csv("people.csv")
    (tmp_path / "card.csv").write_text(PLAIN)
    return people


@pytest.fixture
def shap(people):
    shap = pd.DataFrame({"debt": (people["debt"].fillna(25) - 20) / 10})
    shap["home"] = np.where(people["home"] == "own", -0.3, 0.2)
    shap["probability"] = (1 / (1 + np.exp(-shap.sum(axis=1)))).round(6)
    shap.reset_index().to_csv("shap.csv", index=False)
    return shap.reset_index()


def save(name, text):
    Path(name).write_bytes(text.encode())


def check(model=CARD, data=(), gate=(), command=None):
    """Each decline's contributions, from a command's report or, more quickly, from the model."""
    save("log.jsonl", "".join(f'{{"instance": {n}, "reply": ["x"]}}\n' for n in range(30)))
    study = {
        "data": {"path": "people.csv", "id": "id", **dict(data)},
        "sample": {"strata": "declined"},
        "models": {"m": model},
        "llms": {"sent": {"replies": "log.jsonl"}},
        "prompts": {"p": {"mode": "reasons", "top": 2}},
        "gates": [{"metric": "faithful", "min": 1, **dict(gate)}],
    }
    save("s.llmxai.toml", tomli_w.dumps(study))
    if command is None:
        portfolio = open_portfolio(open_study(Path("s.llmxai.toml")), "m", None, lambda _: None)
        declines = portfolio.instances(np.flatnonzero(portfolio.declined()))
        return {int(it.id): it.contributions for it in declines}
    command("s.llmxai.toml", report="report")  # it keeps every case, since every reply is wrong
    cases = map(json.loads, Path("report/cases.jsonl").read_text().splitlines())
    return {int(it["instance"]): it["contributions"] for it in cases}


def assert_is_the_card(found, people):
    home = 20 * (people["home"] == "own")
    debt = people["score"] - 460 - home
    assert found.keys() >= set(people.index[people["score"] < 500])
    for row, contributions in found.items():
        expected = {"debt": debt.mean() - debt[row], "home": home.mean() - home[row]}
        assert contributions == pytest.approx(expected)


CARDS = {
    "toad": """,name,value,score
0,debt,[-inf ~ 30),280
1,debt,[30 ~ inf),230
2,debt,nan,240
3,home,own,250
4,home,"rent,other",230
""",
    "scorecardpy": """,,variable,bin,points
basepoints,0,basepoints,,460.0
debt,0,debt,"[-inf,30.0)",50.0
debt,1,debt,"[30.0,inf)",0.0
debt,2,debt,missing,10.0
home,3,home,own,20.0
home,4,home,"rent%,%other",0.0
""",
    "feature:bin": """Feature name,Original feature name,Score - Preliminary,Score - Final
Intercept,Intercept,459,460
debt:<30,debt,50,50
debt:30-1K,debt,0,0
debt:Missing,debt,10,10
home:own,home,20,20
home:RENT_OTHER_NONE,home,0,0
""",
    "edges apart": """VAR_NAME,MIN_VALUE,MAX_VALUE,SCORE
debt,0,29,510
debt,30,99,460
debt,,,470
home,own,own,20
home,rent,rent,0
home,other,other,0
""",
    "lower edge included": """feature,bin,min,max,points
Base points,,,,460
debt,1,,30,50
debt,2,30,,0
debt,Missing,,,10
home,own,,,20
home,else,,,0
""",
    "upper edge included": """feature,lower_bound,upper_bound,points
debt,-inf,10,510
debt,10,inf,460
debt,Missing,,470
home,own,,20
home,rent;other,,0
""",
    "SAS": """Variable,Attribute,Scorecard Points
debt,debt< 30,510
debt,30<= debt,460
debt,_MISSING_,470
home,OWN,20
home,"RENT, _MISSING_, _UNKNOWN_",0
""",
    "a value before a range": PLAIN.replace("debt,>=30,0", 'debt,30,0\ndebt,"[40,inf)",0').replace(
        "<30", '"[-inf,40)"'
    ),
}


def test_an_audit_reports_the_contributions_of_a_points_table(people):
    assert_is_the_card(check(command=llmxai.audit), people)


@pytest.mark.parametrize("form", CARDS)
def test_a_points_table_is_read_as_its_tool_wrote_it(people, form):
    save("card.csv", CARDS[form])
    assert_is_the_card(check(), people)


@pytest.mark.parametrize(
    ("card", "message"),
    [
        (CARDS["lower edge included"], "two bins"),
        (CARDS["feature:bin"], "one category or several"),
        ("feature,points\ndebt,5\nhome:own,3\n", 'no "bin" column'),
    ],
)
def test_what_a_table_leaves_open_is_refused_without_productions_score(card, message):
    save("card.csv", card)
    with pytest.raises(llmxai.StudyError, match=message):
        check(CARD | {"score": False})


def test_a_score_that_no_row_on_an_edge_has_does_not_settle_the_edge(people):
    people.assign(score=people["score"].mask(people["debt"] == 30)).to_csv("people.csv")
    save("card.csv", CARDS["lower edge included"])
    with pytest.raises(llmxai.StudyError, match="two bins"):
        check()


def long(shap, names="feature", amounts="shap_value"):
    melted = shap.melt(["id", "probability"], var_name=names, value_name=amounts)
    return melted.sample(frac=1, random_state=0)


def nested(shap):
    rows = shap.to_dict("records")
    records = ({"shap": {"debt": it.pop("debt"), "home": it.pop("home")}, **it} for it in rows)
    return "\ufeff" + "\r\n\r\n".join(map(json.dumps, records))


LAYOUTS = {
    "long": lambda it: long(it).assign(feature_value=7).to_csv(),
    "melted": lambda it: long(it, "variable", "value").to_csv(index=False, sep=";", decimal=","),
    "lines": lambda it: it.to_json(orient="records", lines=True),
    "long lines": lambda it: long(it).to_json(orient="records", lines=True),
    "nested lines": nested,
    "indented": lambda it: long(it).to_json(orient="records", indent=2),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_attributions_are_the_same_in_every_layout(shap, layout):
    save("shap.csv", LAYOUTS[layout](shap))
    found = check(VENDOR, command=llmxai.audit if layout == "long" else None)
    assert found.keys() >= set(shap.index[shap["probability"] >= 0.5])
    for row, contributions in found.items():
        assert contributions == pytest.approx(dict(shap.loc[row, ["debt", "home"]]))


BROKEN = {
    "there is no number": lambda it: long(it)[1:].to_csv(),
    "on a later row too": lambda it: pd.concat([long(it), long(it)[:1]]).to_csv(),
    "first row": lambda it: long(it).assign(probability=np.linspace(0, 1, 60)).to_csv(),
    "row 30: this is not JSON": lambda it: LAYOUTS["lines"](it)[:-9],
}


@pytest.mark.parametrize("message", BROKEN)
def test_attributions_with_a_gap_or_a_repeat_are_refused(shap, message):
    save("shap.csv", BROKEN[message](shap))
    with pytest.raises(llmxai.StudyError, match=message):
        check(VENDOR)


@pytest.mark.parametrize(("name", "layout"), [("shap.csv", "melted"), ("shap.jsonl", "lines")])
def test_init_knows_attributions_in_any_layout(shap, tmp_path, name, layout):
    save(name, LAYOUTS[layout](shap))
    assert main(["init", "people.csv", "--model", name, "--id", "id", "--threshold", "0.5"]) == 0
    (study,) = tmp_path.rglob("*.llmxai.toml")
    assert f'attributions = "{name}"' in study.read_text()


def test_attributions_of_the_good_class_are_refused(people, shap):
    people.assign(bad=(shap["probability"] < 0.5).astype(int)).to_csv("people.csv")
    with pytest.raises(llmxai.StudyError, match=r"ranks good rows as riskier.*repayment"):
        check(VENDOR, {"target": "bad"})


def test_over_80_percent_of_declines_need_a_named_background(people):
    strict = CARD | {"cutoff": 520}
    with pytest.raises(llmxai.StudyError, match=r'26 of 30 .* add background = "people\.csv"'):
        check(strict)
    assert_is_the_card(check(strict | {"background": "people.csv"}), people)


@pytest.mark.parametrize("command", [llmxai.audit, llmxai.run])
def test_a_misspelt_segment_is_refused_though_the_sample_is_stored(command):
    assert check(gate={"segment": {"region": ["South", "north"]}}, command=command)
    with pytest.raises(llmxai.StudyError, match=r'gates\[0\]\.segment\.region lists "nroth"'):
        check(gate={"segment": {"region": ["south", "nroth"]}}, command=command)


UNMATCHED = {
    'data.missing lists "-99"': {"data": {"missing": ["NULL", "-99"]}},
    "Remove data.sheet": {"data": {"sheet": "2026"}},
    "data.features is empty": {"data": {"features": []}},
    "column in data.target": {"data": {"bad": ["Charged Off"]}},
    "groups.housing lists no column": {"model": CARD | {"groups": {"housing": []}}},
    "bad_class has no meaning": {"model": VENDOR | {"bad_class": 0}},
    "region lists nothing": {"gate": {"segment": {"region": []}}},
}


@pytest.mark.parametrize("message", UNMATCHED)
def test_a_name_or_value_that_matches_nothing_is_refused(shap, message):
    with pytest.raises(llmxai.StudyError, match=message):
        check(**UNMATCHED[message])


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_missing_code_matches_with_decimals_and_in_parquet(people, form):
    getattr(people.fillna(-999).reset_index(), f"to_{form}")("coded", index=False)
    assert_is_the_card(check(data={"path": "coded", "missing": ["-999"]}), people)
