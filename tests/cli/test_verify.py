import json
import shutil

import pytest
from msgspec.structs import replace

from pytest_llmxai.report import cells, folder, spread
from pytest_llmxai.report.html import payload
from pytest_llmxai.study.errors import StudyError
from tests.report import folders, sample
from tests.report.folders import command, edit, rehash, said

FIRST = "cases.jsonl line 1 (loans / logistic / steady / translator, position 0)"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    return [
        folders.written(root / str(redact), sample.everything(8, redact=redact))
        for redact in (False, True)
    ]


@pytest.fixture
def report(originals, tmp_path):
    return shutil.copytree(originals[0], tmp_path / "copy")


@pytest.fixture
def redacted(originals, tmp_path):
    return shutil.copytree(originals[1], tmp_path / "copy")


def test_a_copy_verifies_and_what_rests_on_hashes_is_listed(report, capsys):
    (report / "junit.xml").write_text("pytest's own")
    assert command("verify", report) == 0
    output = said(capsys)
    assert output.startswith("! Incomplete")
    assert "13 verdicts" in output
    assert "brevity" in output.partition("Checked by hash only")[2]


def test_a_redacted_report_verifies_from_its_rankings(redacted, capsys):
    assert command("verify", redacted) == 0
    assert "redacted" in said(capsys).partition("Checked by hash only")[2]


def reverse_reply(cases):
    cases[0]["reply"] = json.dumps({"ranking": cases[0]["ranking"][::-1]})


def pad_reply(cases):
    cases[0]["reply"] += " "


def lower_score(cases):
    cases[0]["metrics"]["overlap@4"] = 0.125


def reorder_reference(cases):
    cases[0]["reference"].reverse()


def excuse_invalid(cases):
    next(c for c in cases if c["status"] == "invalid").update(status="valid", violations=[])


def leave_out(cases):
    cases[0].update(status="skipped", skip="no_adverse_factor")


def call_not_needed(cases):
    cases[0].update(status="skipped", skip="not_needed")


def flip_claim(cases):
    next(c for c in cases if c["reading"])["reading"]["claims"][0]["direction_right"] = False


def improve_judge(manifest):
    manifest["judges"][0]["trials"][-1]["cleared"] = True


EDITS = {
    "reply": ("cases.jsonl", reverse_reply, f"{FIRST}: ranking[0] is not what the reply gives"),
    "white space in a reply": ("cases.jsonl", pad_reply, FIRST),
    "score": ("cases.jsonl", lower_score, f"{FIRST}: metrics.overlap@4 is 0.125, but the reply"),
    "reference": ("cases.jsonl", reorder_reference, f"{FIRST}: its reference does not follow"),
    "status": ("cases.jsonl", excuse_invalid, 'status is "valid", but the reply gives'),
    "left out": ("cases.jsonl", leave_out, f"{FIRST}: it is left out"),
    "not needed": ("cases.jsonl", call_not_needed, f"{FIRST}: it is skipped"),
    "claim": ("cases.jsonl", flip_claim, "reading.claims[0].direction_right"),
    "deleted case": (
        "cases.jsonl",
        lambda cases: cases.pop(3),
        "lacks a case: loans / logistic / steady / translator, position 3",
    ),
    "repeated case": ("cases.jsonl", lambda cases: cases.append(cases[0]), "is there twice"),
    "broken case": ("cases.jsonl", lambda cases: cases[1].pop("stratum"), "cases.jsonl line 2"),
    "verdict": (
        "summary.json",
        lambda summary: summary["gates"][8].update(verdict="pass"),
        'summary.json: gates[8].verdict is "pass", but the cases give "incomplete"',
    ),
    "mean": (
        "summary.json",
        lambda summary: summary["cells"][5]["metrics"]["overlap@4"].update(mean=0.999),
        "summary.json: cells[5].metrics.overlap@4.mean is 0.999",
    ),
    "completeness": ("summary.json", lambda s: s.update(complete=True), "complete is true"),
    "threshold shown": ("summary.json", lambda s: s["gates"][0].update(min=0.1), "gates[0].min"),
    "threshold used": (
        "manifest.json",
        lambda manifest: manifest["gates"][0].update(min=0.1),
        "manifest.json: gates[0].min is not the study's",
    ),
    "threshold of the study": (
        "manifest.json",
        lambda manifest: manifest["studies"][0]["settings"]["gates"][0].update(min=0.99),
        "manifest.json: gates[0].min is not the study's",
    ),
    "deleted gate": ("manifest.json", lambda m: m["gates"].pop(3), "gates[3] of study loans"),
    "verdict on file": (
        "manifest.json",
        lambda manifest: manifest["verdicts"][8].update(verdict="pass"),
        'manifest.json: verdicts[8].verdict is "pass"',
    ),
    "baseline of its own": (
        "cases.jsonl",
        lambda cases: cases[0].update(baselines={"chance": {"mass@4": 0.0}}),
        f"{FIRST}: it has figures of its own",
    ),
    "short trial": ("manifest.json", lambda m: m["judges"][0]["trials"].pop(0), "judges[0] is not"),
    "judge": ("manifest.json", improve_judge, "judges[0] is not what the judge's replies give"),
}


@pytest.mark.parametrize("what", EDITS)
def test_an_edit_is_placed_even_when_the_hashes_were_updated(report, capsys, what):
    name, change, place = EDITS[what]
    edit(report / name, change)
    rehash(report)
    assert command("verify", report) == 1
    assert place in said(capsys)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("cases.jsonl", lambda cases: cases[0]["messages"][0].update(content="Other words")),
        ("manifest.json", lambda manifest: manifest["versions"].update(pytest="1.0")),
    ],
)
def test_what_cannot_be_recomputed_is_held_by_its_hash(report, capsys, name, change):
    edit(report / name, change)
    assert command("verify", report) == 1
    assert f"{name} changed after it was written" in said(capsys)


@pytest.mark.parametrize("name", ["summary.md", "report.html", "tables/gates.csv"])
def test_a_verdict_changed_where_people_read_it_is_caught(report, capsys, name):
    (report / name).write_bytes((report / name).read_bytes().replace(b"incomplete", b"pass"))
    rehash(report)
    assert command("verify", report) == 1
    assert f"{name} line" in said(capsys)


@pytest.mark.parametrize("name", ["cases.jsonl", "summary.json", "tables/gates.csv"])
def test_a_deleted_file_is_named(report, capsys, name):
    (report / name).unlink()
    assert command("verify", report) == 1
    assert name in said(capsys)


@pytest.mark.parametrize(
    ("change", "place"),
    [
        (lower_score, "metrics.overlap@4 is 0.125, but the ranking gives"),
        (lambda cases: cases[0]["ranking"].reverse(), "but the ranking gives"),
        (lambda cases: cases[0]["ranking"].append("other"), "not one that a valid reply gives"),
    ],
)
def test_an_edit_of_a_redacted_report_is_caught(redacted, capsys, change, place):
    edit(redacted / "cases.jsonl", change)
    rehash(redacted)
    assert command("verify", redacted) == 1
    assert place in said(capsys)


def test_another_versions_wording_rests_on_its_hash_but_its_figures_do_not(report, capsys):
    edit(report / "manifest.json", lambda m: m["versions"].update({"pytest-llmxai": "0.0.1"}))
    edit(report / "summary.json", lambda summary: summary.update(headline="In other words."))
    (report / "summary.md").write_text("In other words.")
    rehash(report)
    assert command("verify", report) == 0
    assert "summary.md: version 0.0.1" in said(capsys).partition("Checked by hash only")[2]
    edit(report / "summary.json", lambda summary: summary["gates"][0].update(value=0.123))
    rehash(report)
    assert command("verify", report) == 1


def test_a_run_that_broke_off_does_not_verify(report, capsys):
    folder.begin(report, sample.STARTED)
    assert command("verify", report) == 1
    assert "did not finish" in said(capsys)


def test_a_newer_format_asks_for_an_upgrade(report):
    edit(report / "manifest.json", lambda manifest: manifest.update(format=99, cells="other"))
    with pytest.raises(StudyError, match=r"format 99.*Upgrade"):
        command("verify", report)


def test_another_folder_is_refused(tmp_path):
    with pytest.raises(StudyError, match="not a report folder"):
        command("verify", tmp_path / "nothing")


def test_another_machines_last_digits_and_compression_still_verify(report, monkeypatch):
    exact = spread.describe_counts

    def nearly(histogram):
        found = exact(histogram)
        return replace(found, sd=found.sd and found.sd - 1e-14)

    monkeypatch.setattr(cells, "describe_counts", nearly)
    monkeypatch.setattr(payload, "_LEVEL", 1)
    assert command("verify", report) == 0
