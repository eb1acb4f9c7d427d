import argparse
import tomllib
from contextlib import closing
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from pytest_llmxai.cli import init
from pytest_llmxai.engine.plan import Plan
from pytest_llmxai.engine.preparer import prepare
from pytest_llmxai.engine.samples import SampleRequest, load_samples
from pytest_llmxai.engine.selection import Selection, new_run, whole_part
from pytest_llmxai.gates.gate_specs import gate_specs
from pytest_llmxai.loading import open_study
from pytest_llmxai.store.database import Store
from pytest_llmxai.study.errors import StudyError
from tests.models.forms import light
from tests.models.lender import FEATURES, loans
from tests.models.test_points import changed, points_of, table

PAIR = ["income", "rate"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(frame, *options, name="loans.csv", **export):
    frame.to_csv(name, index=False, **export)
    return command(name, "--target", "default", *options)


def init_for(frame, model, *options):
    frame.to_csv("loans.csv", index=False)
    return command("loans.csv", "--model", model, *options)


def command(*arguments):
    parser = argparse.ArgumentParser()
    init.add_arguments(parser)
    return init.run_init(parser.parse_args(arguments))


def prepared(file):
    study = open_study(file)
    with closing(Store(Path(".llmxai"))) as store:
        draws = map(SampleRequest, study.models)
        (sample,) = load_samples(study, draws, store, lambda _: None, prepare).values()
    return sample.prepared


def gates_are_accepted(folder):
    """Planning makes every check that comes before the first call."""
    file = folder / "loans.llmxai.toml"
    local = 'model = "local/HuggingFaceTB/SmolLM2-135M-Instruct"'
    file.write_text(file.read_text("utf-8").replace(local, 'callable = "json:dumps"'), "utf-8")
    prepared(file)
    run = new_run("reuse", None)
    selection = Selection(run=run, store=".llmxai", parts=[whole_part(open_study(file), [], run)])
    with closing(Store(Path(".llmxai"))) as store:
        return Plan(selection, store, print)


def written(folder):
    return tomllib.loads((folder / "loans.llmxai.toml").read_text("utf-8"))


def test_the_study_prepares_with_suspect_columns_dropped(folder, capsys):
    frame = loans()
    suspects = {
        "issued": pd.date_range("2020-01-01", periods=400),
        'the "remark" \\ é': [f"needs a car by week {n}" for n in range(400)],
        "recoveries": frame["default"] * frame["income"],
        "policy": 1,
        "children": np.resize(["0", "1", "2", "3+"], 400),
    }
    assert run(frame.assign(**suspects), sep=";", decimal=",") == 0

    data = written(folder)["data"]
    assert (data["id"], data["bad"], data["drop"]) == ("id", ["1"], list(suspects))
    result = prepared(folder / "loans.llmxai.toml")
    assert (result.card.features, len(result.instances)) == (
        FEATURES,
        written(folder)["sample"]["size"],
    )
    assert 'Dropped "issued", which looks like a date.' in capsys.readouterr().out


def test_a_tiny_file_and_another_folder_still_give_a_study_that_prepares(folder):
    run(
        loans(40)[["rate", "income", "default"]],
        "--out",
        "evals/s.llmxai.toml",
        name="my loans.csv",
    )
    assert len(prepared(folder / "evals/s.llmxai.toml").instances) == 12


def test_the_commented_examples_are_a_valid_study(folder):
    run(loans())
    file = folder / "loans.llmxai.toml"
    blocks = [
        "\n".join(line.removeprefix("# ") for line in block[block.index("# [") :].splitlines())
        for block in file.read_text("utf-8").split("\n\n")
        if "# [" in block
    ]
    for name in ("model.joblib", "shap.csv"):
        (folder / name).touch()
    file.write_text("\n".join([file.read_text("utf-8"), *blocks]), "utf-8")
    study = open_study(file)
    assert gate_specs(study, {})
    assert (len(study.models), len(study.llms), len(study.gates)) == (3, 3, 3)


@pytest.mark.parametrize(
    ("labels", "options", "bad", "good"),
    [
        (["no", "yes"], [], ["yes"], None),
        ([1, 0], [], ["0"], None),
        (["bad", "good"], [], ["bad"], ["good"]),
        (["non-default", "default"], [], ["default"], None),
        (["no", "yes"], ["--bad", "no"], ["no"], None),
        (["Fully Paid", "Charged Off", "Current"], [], ["Charged Off"], ["Fully Paid"]),
        (["A", "B", "C"], ["--bad", "B", "C", "--good", "A"], ["B", "C"], ["A"]),
    ],
)
def test_default_is_as_given_or_as_worded_or_the_rarer_value(folder, labels, options, bad, good):
    frame = loans()
    frame.loc[:20, "default"] = len(labels) - 1
    run(frame.assign(default=[labels[at] for at in frame["default"]]), *options)
    data = written(folder)["data"]
    assert (data["bad"], data.get("good")) == (bad, good)


def test_outcomes_that_it_cannot_tell_apart_are_asked_for(folder):
    with pytest.raises(StudyError, match=r'"A", "B", "C".*--bad.*--good'):
        run(loans().assign(default=np.resize(list("ABC"), 400)))
    assert not list(folder.glob("*.toml"))


def test_a_remedy_names_the_commands_own_option(folder):
    frame = loans().assign(city=np.resize(["Köln", "Bonn"], 400))
    with pytest.raises(StudyError, match="set --encoding"):
        run(frame, encoding="cp1252")
    run(frame, "--encoding", "cp1252", encoding="cp1252")
    assert written(folder)["data"]["encoding"] == "cp1252"


def test_a_file_is_never_overwritten(folder):
    (folder / "loans.llmxai.toml").write_text("mine")
    with pytest.raises(StudyError, match="exists already"):
        run(loans())
    assert (folder / "loans.llmxai.toml").read_text() == "mine"


@pytest.mark.parametrize("installed", [True, False])
def test_the_local_extra_is_named_only_when_it_is_missing(monkeypatch, capsys, installed):
    monkeypatch.setattr(init, "find_spec", lambda name: installed)
    run(loans())
    assert ("`local` extra" in capsys.readouterr().out) != installed


@pytest.mark.parametrize(("features", "rows"), [(2, 400), (5, 400), (5, 60), (6, 400), (30, 400)])
def test_no_threshold_is_one_that_chance_reaches(folder, features, rows):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, features))).add_prefix("x")
    run(noise.assign(default=loans(rows)["default"]))
    study = written(folder)
    assert study["prompts"]["translator"]["top"] / features < study["gates"][1]["min"] < 1
    assert gates_are_accepted(folder)


@pytest.fixture
def risk():
    frame = loans()
    model = LogisticRegression().fit(frame[PAIR], frame["default"])
    joblib.dump(model, "model.joblib")
    return model.predict_proba(frame[PAIR])[:, 1]


def test_a_ready_model_gets_productions_score_and_the_threshold_that_decisions_show(folder, risk):
    decision = np.where(risk >= 0.35, "decline", "approve")
    init_for(loans().assign(older=risk**2, logged=risk.round(5), decision=decision), "model.joblib")
    model = written(folder)["models"]["production"]
    assert (model["path"], model["score"]) == ("model.joblib", "logged")
    assert ((risk >= model["threshold"]) == (decision == "decline")).all()
    assert prepared(folder / "loans.llmxai.toml").card.features == PAIR
    assert gates_are_accepted(folder)


def test_without_a_matching_score_it_says_so_and_names_a_near_miss(folder, risk, capsys):
    init_for(loans().assign(pd=0.9 * risk), "model.joblib", "--out", "evals/s.llmxai.toml")
    card = prepared(folder / "evals/s.llmxai.toml").card
    assert (card.score_waived, (risk >= card.threshold).sum()) == (True, 80)
    said = capsys.readouterr().out
    assert "threshold is a guess" in said
    assert '"pd" follows its scores, but differs on 100%' in said


def test_declines_alone_ask_for_a_background(folder, risk):
    declines = loans()[risk >= 0.3]
    with pytest.raises(StudyError, match="declined, in --background"):
        init_for(declines, "model.joblib", "--threshold", "0.3")
    with pytest.raises(StudyError, match=r"every row .* was declined.*--threshold.*--background"):
        init_for(declines.assign(status="Declined"), "model.joblib")
    loans().to_csv("all.csv", index=False)
    init_for(declines, "model.joblib", "--threshold", "0.3", "--background", "all.csv")
    assert prepared(folder / "loans.llmxai.toml").card.reference_rows == 400


def test_a_model_without_names_is_not_fed_its_own_score(folder):
    frame = loans()
    model = LogisticRegression().fit(frame[PAIR].to_numpy(), frame["default"])
    joblib.dump(model, "model.joblib")
    frame["pd"] = model.predict_proba(frame[PAIR].to_numpy())[:, 1]
    with pytest.raises(StudyError, match="under --features"):
        init_for(frame, "model.joblib")
    init_for(frame[["id", *PAIR, "pd"]], "model.joblib")
    assert prepared(folder / "loans.llmxai.toml").card.reconciled


@pytest.mark.parametrize("options", [[], ["--cutoff", "560", "--target", "default"]], ids=str)
def test_a_points_table_gets_a_cutoff_and_its_score(folder, options):
    (folder / "card.csv").write_text(table(delimiter=";"), newline="")
    init_for(loans().assign(total=500 + points_of(loans()).sum(axis=1)), "card.csv", *options)
    model = written(folder)["models"]["production"]
    assert (model["points"], model["score"]) == ("card.csv", "total")
    assert model["cutoff"] == 560 or not options
    assert gates_are_accepted(folder)


def test_a_text_file_may_be_a_points_table_or_lightgbms(folder):
    (folder / "card.txt").write_text(table(delimiter="\t"), newline="")
    light().fit(loans()[PAIR], loans()["default"]).booster_.save_model("trees.txt")
    for name, key in [("card.txt", "points"), ("trees.txt", "path")]:
        init_for(loans(), name)
        assert written(folder)["models"]["production"][key] == name
        (folder / "loans.llmxai.toml").unlink()
    (folder / "model.pmml").write_text("<PMML/>")
    with pytest.raises(StudyError, match="It is not a model"):
        init_for(loans(), "model.pmml")


def test_productions_score_shows_that_a_special_bin_is_unused(folder):
    rows = [*changed(late=["< 1", "1-2", "3+", "Missing"]), ("late", "Special", "4")]
    (folder / "card.csv").write_text(table(rows), newline="")
    frame = loans().replace({"late": {0: -9}})
    with pytest.raises(StudyError, match="lists no codes"):
        init_for(frame, "card.csv")
    init_for(frame.assign(total=500 + points_of(loans()).sum(axis=1)), "card.csv")
    assert written(folder)["models"]["production"]["score"] == "total"


@pytest.mark.parametrize(("good", "bad"), [("Fully Paid", "Charged Off"), ("a", "b")])
def test_a_model_with_named_classes_needs_no_target(folder, good, bad):
    frame = loans()
    model = LogisticRegression().fit(frame[PAIR], np.where(frame["default"], bad, good))
    joblib.dump(model, "model.joblib")
    frame["logged"] = model.predict_proba(frame[PAIR])[:, list(model.classes_).index(bad)]
    if bad == "b":
        with pytest.raises(StudyError, match="means default in --bad-class"):
            init_for(frame, "model.joblib")
    init_for(frame, "model.joblib", *["--bad-class", "b"] * (bad == "b"))
    assert written(folder)["models"]["production"]["bad_class"] == bad
    assert prepared(folder / "loans.llmxai.toml").card.reconciled


def test_a_file_of_attributions_needs_no_score(folder, risk):
    given = loans()[["id"]].assign(probability=risk, rate=risk - 0.3, income=0.01)
    given.to_csv("shap.csv", index=False)
    init_for(loans(), "shap.csv", "--threshold", "0.3")
    expected = {"attributions": "shap.csv", "threshold": 0.3, "reference": "average"}
    assert written(folder)["models"]["production"] == expected
    assert gates_are_accepted(folder)


def test_it_needs_a_target_or_a_model():
    loans().to_csv("loans.csv", index=False)
    with pytest.raises(StudyError, match="--target, or your model with --model"):
        command("loans.csv")
