"""Studies whose truth is what production logged."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

import pytest_llmxai as llmxai

DICTIONARY = """feature,reason,statement,requires
income,01,Income too low for the amount requested,
inquiries,02,Too many recent inquiries,
bankruptcies,03,Bankruptcy on file,bankruptcies > 0
no_proof,KO,Identity could not be verified,
"""
SAID = {row["reason"]: row["statement"] for row in csv.DictReader(DICTIONARY.splitlines())}
IN_LINE = 'reasons_path = "decision.reasons"\nvalues_path = "application"'
DATA = 'path = "data.csv"\nid = "id"'


def letter(codes):
    listed = "\n".join(f"{at}. {SAID[code]}" for at, code in enumerate(codes, 1))
    return f"We are unable to approve your application for these reasons:\n\n{listed}"


def line(name, codes=("02", "01"), said=None, **more):
    logged = {"decision": {"reasons": codes}, "application": {"income": 9, "bankruptcies": 1}}
    return {"instance": name, "reply": letter(said or codes)} | logged | more


def write(lines, model=IN_LINE, data="", prompt='mode = "notice"', more=""):
    Path("dictionary.csv").write_text(DICTIONARY)
    Path("log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    Path("study.llmxai.toml").write_text(
        f'[data]\ndictionary = "dictionary.csv"\n{data}\n[models.m]\n{model}\n'
        f'[llms.log]\nreplies = "log.jsonl"\n[prompts.p]\n{prompt}\n{more}'
    )


def remedies(lender):
    lender.audit()
    with Path("llmxai-report/remediation.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len({row["instance"] for row in rows}) == len(rows) or rows[0]["instance"] == "twice"
    return {row["instance"]: f"{row['status']} {row['findings']}" for row in rows}


def statuses(lender):
    return {name: text.split()[0] for name, text in remedies(lender).items()}


def run():
    llmxai.run("study.llmxai.toml")
    return json.loads(Path("llmxai-report/summary.json").read_text())


def test_a_log_and_a_dictionary_are_a_whole_study(lender):
    untrue = line("untrue", ["03"], application={"bankruptcies": 0})
    write([line("a"), line("b", ["KO"]), line("wrong", ["01"], ["02"]), untrue])
    assert statuses(lender) == {"wrong": "wrong", "untrue": "wrong"}
    llmxai.audit("study.llmxai.toml")
    assert lender.project.summary()["lines"]["checked"] == run()["lines"]["checked"] == 4


def test_pytest_gates_a_log_and_reads_it_again_when_it_changes(lender, pytester):
    gate = '[[gates]]\nmetric = "faithful"\nmin = 0.9\nconfidence = 0'
    write([line("a"), line("b")], more=gate)
    assert pytester.runpytest("study.llmxai.toml").ret == 0
    write([line("a"), line("b", ["03"], ["02", "01"])], more=gate)
    assert pytester.runpytest("study.llmxai.toml").ret == 1


@pytest.mark.parametrize(
    ("path", "logged"),
    [
        ('reasons_path = "why"', {"why": "02; 01"}),
        ('reasons_path = "why"', {"why": [2, 1]}),
        ('reasons_path = "why"', {"why": '["inquiries", "Income"]'}),
        ('reasons_path = "why.*.code"', {"why": [{"code": "02"}, {"code": "01"}]}),
        ('reasons_path = "why_*"', {"why_2": "01", "why_1": "02", "why_3": None}),
        ('contributions_path = "s"', {"s": {"income": 1, "inquiries": 2, "bias": 5}}),
        ('contributions_path = "s_*"', {"s_income": "1", "s_02": 2, "s_bankruptcies": -3}),
        ('contributions_path = "s"', {"s": [{"v": 1, "f": "income"}, {"f": "02", "v": 2}]}),
    ],
)
def test_reasons_as_systems_log_them(lender, path, logged):
    write([line("right") | logged, line("wrong", said=["02"]) | logged], path)
    assert statuses(lender) == {"wrong": "wrong"}


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ([line("x", [], ["01"])], "no reasons"),
        ([line("x", ["77"], ["01"])], '"77", which is no feature'),
        ([line("twice", ["01"], ["02"]), line("twice", ["02"])], "different decisions"),
    ],
)
def test_a_line_without_known_reasons_is_unchecked_and_red(lender, bad, words):
    write([line("a"), *bad])
    [text] = remedies(lender).values()
    assert text.startswith("unchecked") and words in text
    assert lender.result.failed and lender.project.summary()["lines"]["checked"] == 1
    with pytest.raises(llmxai.StudyError, match=words):
        run()


def test_reasons_in_the_data_show_who_got_no_letter(lender):
    Path("data.csv").write_text(
        "id,Reason 1,Reason 2,bankruptcies\na,02,01,0\nb,03,,0\nc,01,,0\nd,,,0\ne,77,,0\n"
    )
    write([line("a"), line("b", ["03"])], 'reasons_path = "reason_*"', DATA)
    assert statuses(lender) == {"b": "wrong", "c": "no_letter", "e": "unchecked"}
    assert lender.result.failed and run()["lines"]["eligible"] == 3


def test_contributions_in_the_data_go_by_the_logged_decision(lender):
    Path("data.csv").write_text(
        "id;shap_income;shap_inquiries;pd;cut\na;0,1;0,2;0,4;0,3\nb;1;0;0,4;0,3\nc;1;0;0,4;0,5\n"
    )
    write([line("a")], 'contributions_path = "shap_*"\nscore = "pd"\nthreshold = "cut"', DATA)
    assert statuses(lender) == {"b": "no_letter"}


def test_reasons_in_the_line_take_values_from_the_data(lender):
    Path("data.csv").write_text("id,bankruptcies\na,1\nb,0\nc,0\n")
    write([line(it, ["03"]) for it in "abz"], 'reasons_path = "decision.reasons"', DATA)
    assert statuses(lender) == {"b": "wrong", "z": "unchecked"}


def test_columns_are_paths_in_the_line_or_keys_of_its_values(lender):
    ruled = line("ruled", ["01"], ["KO", "01"], rules=["KO"], application={"state": "TX"})
    lines = [ruled, line("silent", rules=["KO"]), line("odd", kind="maybe"), line("a", rules=[])]
    gate = '[[gates]]\nmetric = "faithful"\nmin = 0.9\nconfidence = 0\nsegment = { state = "TX" }'
    write(lines, prompt='mode = "notice"\npolicy = "rules"\naction = "kind"', more=gate)
    assert statuses(lender) == {"silent": "wrong", "odd": "unchecked"}
    assert [(it["n"], it["value"]) for it in lender.project.summary()["gates"]] == [(1, 1)]


@pytest.mark.parametrize("data", ["", DATA])
def test_each_applicant_counts_once_under_the_model_that_decided(lender, data):
    versions = {"a": "1", "b": "2", "c": "2", "none": "0", "both": "3"}
    models = (
        f"{IN_LINE}\napplies = {{ v = [1, 3] }}\n[models.n]\n{IN_LINE}\napplies = {{ v = [2, 3] }}"
    )
    rows = "".join(f"{name},{it}\n" for name, it in versions.items())
    Path("data.csv").write_text(f"id,v\n{rows}silent,0\n")
    write([line(name, v=it) for name, it in versions.items()], models, data)
    red = ["none", "both", *["silent"] * bool(data)]
    assert statuses(lender) == dict.fromkeys(red, "unchecked")
    summary = lender.project.summary()
    assert [it["lines"]["checked"] for it in summary["cells"]] == [1, 2]
    assert summary["lines"]["total"] == 5 and lender.result.failed
    with pytest.raises(llmxai.StudyError, match="applies"):
        run()
    write([line(name, v=versions[name]) for name in "abc"], models)
    assert [it["lines"]["total"] for it in run()["cells"]] == [1, 2]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"prompt": 'mode = "narrative"'}, "needs contributions"),
        ({"prompt": 'mode = "notice"\npolicy = "rulez"'}, '"rulez", which neither'),
        ({"model": 'reasons_path = "nowhere"'}, '"nowhere", which neither'),
        ({"model": f'{IN_LINE}\ncontributions_path = "s"'}, "exactly one of"),
    ],
)
def test_a_study_that_cannot_be_checked_is_refused(lender, changes, words):
    write([line("a")], **changes)
    with pytest.raises(llmxai.StudyError, match=words):
        lender.audit()


def test_a_table_is_a_log_too(lender):
    write([], 'reasons_path = "reason_*"')
    rows = [("a", letter(["03"]), "3", "", "2"), ("b", letter(["03"]), "3", "", "0")]
    with Path("log.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("instance", "reply", "Reason 1", "Reason 2", "Bankruptcies")])
        csv.writer(file).writerows(rows)
    study = Path("study.llmxai.toml")
    study.write_text(study.read_text().replace("log.jsonl", "log.csv"))
    assert statuses(lender) == {"b": "wrong"}


def test_a_letter_to_someone_who_was_approved_is_red_however_often_it_is_logged(lender):
    approved = line("twice", kind="approved")
    write([line("a"), approved, approved], prompt='mode = "notice"\naction = "kind"')
    assert statuses(lender) == {"twice": "unchecked"}


@pytest.mark.parametrize("codes", [["01"], ["77"]])
def test_a_model_with_no_line_to_check_holds_no_gate(lender, codes):
    models = f"{IN_LINE}\napplies = {{ v = 1 }}\n[models.n]\n{IN_LINE}\napplies = {{ v = 2 }}"
    gate = '[[gates]]\nmetric = "faithful"\nmin = 0.9'
    write([line("a", codes, ["01"], v=2)], models, more=gate)
    assert not lender.audit()["held"] and lender.result.failed


def test_an_audit_of_logged_reasons_loads_no_heavy_library(lender):
    write([line("a")])
    program = (
        "import sys, pathlib\n"
        "from pytest_llmxai.auditing.auditor import Auditor\n"
        "from pytest_llmxai.engine.selection import new_run, whole_study\n"
        "study = pathlib.Path('study.llmxai.toml')\n"
        "run = new_run('reuse', None)\n"
        "with whole_study(study, run, (), None, None, lambda _: ()) as selection:\n"
        "    Auditor(selection, len, max).run()\n"
        "print({'pandas', 'sklearn', 'scipy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
