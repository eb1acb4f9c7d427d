"""Reports and a store as earlier releases left them. Never write them again: users have their like.

format-1.tar.xz has reports of 80bff70. format-2.tar.xz has a project that 3f5c4fb ran, with its
store and, under `filed`, its reports. All are of stand-in callables on made-up loans.
"""

import tarfile
from pathlib import Path

import pytest

from pytest_llmxai.cli import main
from pytest_llmxai.report import folder
from tests.report import letters
from tests.report.folders import document, edit, rehash, said

FIRST = "plain paired reasons narrative ungated redacted redacted_narrative shard1 shard2"
SECOND = "letters redacted ranked stopped shard1 shard2 merged judged distrusted audit"
REPORTS = [*FIRST.split(), *(f"filed/{name}" for name in SECOND.split())]


@pytest.fixture
def old(project):
    for name in ("format-1.tar.xz", "format-2.tar.xz"):
        with tarfile.open(Path(__file__).with_name(name)) as archive:
            archive.extractall(project.path, filter="data")
    return project.path


def test_each_verifies_by_its_hashes_and_filed_scores_and_says_so(old, capsys, monkeypatch):
    monkeypatch.setattr("pytest_llmxai.report.rescore.score", None)
    for name in REPORTS:
        status, output = main(["verify", name]), said(capsys)
        assert status == 0, output
        filed = document(old / name / "summary.json")
        assert f"its scoring version is {filed['format']} " in output
        assert "no reply was scored again" in output
        assert filed["headline"] in output


@pytest.mark.parametrize("name", ["narrative", "filed/letters", "filed/judged", "filed/audit"])
def test_every_file_is_held_by_its_hash(old, capsys, name):
    for file in document(old / name / "manifest.json")["files"]:
        path = old / name / file
        before = path.read_bytes()
        path.write_bytes(b" " + before)
        assert main(["verify", name]) == 1
        assert f"{file} changed after it was written" in said(capsys)
        path.write_bytes(before)


def pass_all(summary):
    for gate in summary["gates"]:
        gate.update(verdict="pass", held=True)


def set_scores(metric):
    return lambda cases: [case["metrics"].update({metric: 0.125}) for case in cases]


EDITS = [
    ("plain", "summary.json", pass_all, '.verdict is "pass"'),
    ("plain", "summary.json", lambda it: it.update(held=True), "says that nothing failed"),
    ("plain", "manifest.json", lambda it: it["gates"][2].update(min=0.1), "is not the study's"),
    ("paired", "summary.json", lambda it: it["gates"][0].update(bound=0.5), "do not meet"),
    ("paired", "cases.jsonl", set_scores("overlap@4"), "the filed scores give 0.125"),
    ("reasons", "cases.jsonl", lambda it: it.pop(), "lacks a case"),
    ("filed/letters", "summary.json", pass_all, 'the filed scores give "fail"'),
    ("filed/letters", "summary.json", lambda it: it.update(failed=False), "nothing failed"),
    ("filed/redacted", "cases.jsonl", set_scores("faithful"), "the filed scores give 0.125"),
    ("filed/stopped", "summary.json", lambda it: it["gates"][0].update(n=60), "n is 60"),
    ("filed/distrusted", "summary.json", pass_all, 'the filed scores give "incomplete"'),
    ("filed/audit", "summary.json", pass_all, '.verdict is "pass"'),
    ("filed/audit", "summary.json", lambda it: it["gates"][0].update(value=1), "value is 1"),
    ("filed/audit", "cases.jsonl", list.clear, "but totals.json counts 12"),
]


def test_an_edit_is_caught_even_when_the_hashes_were_updated(old, capsys):
    for name, file, change, place in EDITS:
        path = old / name / file
        before = {each: each.read_bytes() for each in (path, old / name / "manifest.json")}
        edit(path, change)
        rehash(old / name)
        assert main(["verify", name]) == 1
        assert place in said(capsys)
        for each, content in before.items():
            each.write_bytes(content)


def test_reports_of_one_scoring_version_are_compared_from_their_filed_scores(old, capsys):
    for pair in ("plain redacted", "filed/letters filed/merged", "filed/judged filed/judged"):
        assert main(["compare", *pair.split()]) == 0
        output = said(capsys)
        assert "no change shown" in output
        assert "different rules" not in output


@pytest.mark.parametrize(("study", "calls"), [("letters", 48), ("ranked", 0)])
def test_the_store_still_answers_and_other_rules_are_no_change_in_the_llm(
    project, old, capsys, study, calls
):
    """The default notice prompt is not the one that the stored letters answered."""
    summary = project.evaluate(study).summary
    assert (summary["complete"], summary["calls"]["made"]) == (True, calls)
    assert summary["scoring"] == document(old / "llmxai-report/manifest.json")["scoring"] > 2

    assert main(["compare", f"filed/{study}", "llmxai-report"]) == 0
    output = said(capsys)
    assert "scored by different rules" in output
    assert "Every reply is the same" in output
    margin = main(["compare", f"filed/{study}", "llmxai-report", "--margin", "0.2"])
    assert margin == summary["failed"]

    capsys.readouterr()
    assert main(["history", "--study", study]) == 0
    changes = said(capsys)
    assert "scoring rules" in changes
    assert "LLM" not in changes
    for past in summary["provenance"]:
        assert past["earlier_runs"]
        assert past["earlier_red_other_scoring"] == past["earlier_red"]


def test_other_replies_under_other_rules_are_neither_better_nor_worse(project, old, capsys):
    project.evaluate("ranked", overrides={"llms.llm.callable": "notices:explain.pads"})
    assert main(["compare", "filed/ranked", "llmxai-report"]) == 0
    output = said(capsys)
    assert "not comparable" in output
    assert "worse" not in output

    project.evaluate("ranked")
    edit(old / "filed/ranked/cases.jsonl", lambda cases: cases[0].update(reply="{}"))
    rehash(old / "filed/ranked")
    assert main(["compare", "filed/ranked", "llmxai-report", "--margin", "0.2"]) == 1


def test_merge_mixes_no_rules(project, old, capsys):
    project.run("letters.llmxai.toml", "--llmxai-shard=2/2", "--llmxai-report=new")
    for shards in ("filed/shard1 new", "shard1 shard2"):
        assert main(["merge", *shards.split()]) == 4
        assert "scored by other rules" in capsys.readouterr().err


def test_a_new_report_replaces_one_and_says_how_its_study_stood(old):
    (old / "study.llmxai.toml").touch()
    summary = folder.write(old / "plain", letters.run(size=20), old)
    assert [(each.name, each.state) for each in summary.dropped] == [("study", "failed")]
    assert main(["verify", "plain"]) == 0
