import csv
import json
import subprocess
import sys

import psutil
import pytest

import pytest_llmxai
from pytest_llmxai import Metric
from pytest_llmxai.auditing import batches, results
from pytest_llmxai.cli import main
from pytest_llmxai.study.errors import StudyError
from tests.auditing.conftest import FAITHFUL, LOG
from tests.project import wait_for


def counts(summary):
    return {name: it for name, it in summary["lines"].items() if it and name != "places"}


def wrong(line):
    return line | {"reply": line["reply"][1:]}


def test_a_faithful_log_holds_and_the_headline_counts_declines_with_no_letter(lender, project):
    lender.write(lender.right(lender.declined[:60]))
    summary = lender.audit()
    declines = len(lender.declined)
    assert (summary["held"], lender.result.failed, project.cases()) == (True, False, [])
    assert counts(summary) == {"checked": 60, "total": 60, "logged": 60, "eligible": declines}
    assert f"{declines - 60} declines have no letter" in summary["headline"]


def test_four_junk_replies_in_a_thousand_fail_whatever_the_sample_size(lender, project):
    lines = (lender.right() * 11)[:1000]
    for at in (3, 400, 777, 999):
        lines[at] = lines[at] | {"reply": "Sorry."}
    lender.write(lines, gates=[FAITHFUL, {"metric": "validity", "min": 1}])
    gates = lender.audit("sample.size=20")["gates"]
    assert [(it["verdict"], it["value"], it["n"]) for it in gates] == [
        ("pass", 0.996, 1000),
        ("fail", 0.996, 1000),
    ]
    assert sorted(case["line"] for case in project.cases()) == [4, 401, 778, 1000]


def test_a_line_that_cannot_be_checked_is_counted_and_red(lender, project):
    approved = [{"instance": loan, "reply": ["race"]} for loan in lender.approved[:5]]
    lender.write(
        [*lender.right()[:50], '{"instance": "LN', *approved, {"instance": "X9", "reply": []}]
    )
    summary = lender.audit()
    assert (summary["held"], lender.result.failed, project.verdicts()) == (False, True, ["pass"])
    assert counts(summary) == {
        "checked": 50,
        "unreadable": 1,
        "declined_but_approved": 5,
        "unknown_applicant": 1,
        "total": 57,
        "logged": 50,
        "eligible": len(lender.declined),
    }
    assert summary["lines"]["places"]["declined_but_approved"] == [52, 53, 54, 55, 56]
    shown = " ".join(" ".join(lender.result.lines).split())
    assert "line 51: this is not JSON" in shown and "LN0" not in shown and "X9" not in shown
    with (project.path / "llmxai-report/unchecked_lines.csv").open(encoding="utf-8-sig") as file:
        assert sorted(int(row["line"]) for row in csv.DictReader(file)) == list(range(51, 58))


def test_a_letter_to_a_decline_with_no_adverse_factor_is_red(lender, project):
    header, first, *rest = (project.path / "shap.csv").read_text().splitlines()
    loan = first.partition(",")[0]
    project.write("shap.csv", "\n".join([header, f"{loan},0.9{',-0.1' * 8}", *rest]))
    others = [it for it in lender.declined if it != loan][:30]
    lender.write([*lender.right(others), {"instance": loan, "reply": ["race"]}])
    summary = lender.audit()
    lines = summary["lines"]
    assert (lines["checked"], lines["no_adverse_factor"], lines["total"]) == (30, 1, 31)
    assert (lines["places"], summary["held"]) == ({"no_adverse_factor": [31]}, False)


def test_a_second_letter_is_checked_and_gates_compare_the_plain_rate(lender, project):
    lines = lender.right()[:19]
    lender.write(
        [*lines, wrong(lines[0])], gates=[FAITHFUL | {"min": 0.95}, FAITHFUL | {"min": 0.96}]
    )
    assert lender.audit()["lines"]["logged"] == 19
    assert project.verdicts() == ["pass", "fail"]
    [case] = project.cases()
    assert (case["line"], case["findings"][0]["kind"]) == (20, "missing_factor")
    shown = " ".join(lender.result.lines)
    assert 0 < shown.index(f"#{case['number']}") < shown.index(f"#{case['number']} is line 20")


def test_groups_segments_and_paired_gates_are_decided_on_every_line(lender, project):
    north = [loan for loan in lender.declined if project.loans[loan]["region"] == "north"]
    project.write("old.jsonl", "\n".join(map(json.dumps, reversed(lender.right()))))
    lender.write(
        [wrong(line) if line["instance"] in north else line for line in lender.right()],
        llms=LOG | {"old": {"replies": "old.jsonl"}},
        gates=[
            FAITHFUL | {"by": "region", "llms": ["log"]},
            FAITHFUL | {"segment": {"region": "south"}, "llms": ["log"]},
            {"metric": "faithful", "baseline": "old", "margin": 0.1},
        ],
    )
    gates, everyone = lender.audit()["gates"], len(lender.declined)
    south = everyone - len(north)
    assert [(it["group"], it["verdict"], it["n"], it["value"]) for it in gates] == [
        ("region: north", "fail", len(north), 0),
        ("region: south", "pass", south, 1),
        (None, "pass", south, 1),
        (None, "fail", everyone, pytest.approx(-len(north) / everyone)),
    ]
    assert gates[0]["causes"]


def test_unread_text_leaves_a_gate_undecided(lender, project):
    def letter(line):
        listed = "".join(f"\n- {name}" for name in line["reply"])
        text = f"We declined your application for these reasons:{listed}\n\nZorp blick fnord."
        return line | {"reply": text}

    lender.write(map(letter, lender.right()), prompts={"letter": {"mode": "notice"}})
    [gate] = lender.audit()["gates"]
    assert (gate["verdict"], gate["value"], gate["best_value"]) == ("inconclusive", 0, 1)
    assert len(project.cases()) == len(lender.declined)


def test_every_finding_is_kept_on_any_number_of_cores_and_verifies(
    lender, project, monkeypatch, capsys
):
    monkeypatch.setattr(results, "_PAGE_CASES", 10)
    lender.write(map(wrong, lender.right()))
    alone, cases = lender.audit(), project.cases()
    assert sorted(case["instance"] for case in cases) == lender.declined
    monkeypatch.setattr(batches, "_WORTH_STARTING", 2)
    shared = lender.audit()
    assert (shared["cells"], project.cases()) == (alone["cells"], cases)
    assert shared["provenance"][0]["earlier_red"] == 1
    assert main(["verify", "llmxai-report"]) == 0
    assert "audit" in capsys.readouterr().out


def test_a_redacted_audit_names_no_applicant(lender, project):
    lender.write(map(wrong, lender.right()))
    lender.audit("run.redact=true")
    files = [it for it in (project.path / "llmxai-report").rglob("*") if it.is_file()]
    assert not [file.name for file in files if b"LN000" in file.read_bytes()]
    assert len(project.cases()) == len(lender.declined)


def test_a_custom_metric_is_gated_and_a_live_llms_gate_is_said_to_be_undecided(lender, project):
    gates = [FAITHFUL, {"metric": "short", "min": 0.99, "llms": ["log"]}]
    lender.write(lender.right(), llms=LOG | {"live": project.function()}, gates=gates)
    summary = lender.audit(metrics=[Metric("short", lambda case: float(len(case.ranking) < 4))])
    short = sum(len(line["reply"]) < 4 for line in lender.right()) / len(lender.declined)
    assert [gate["value"] for gate in summary["gates"]] == [1, pytest.approx(short)]
    assert "1 gate was deselected" in summary["headline"] and not summary["held"]
    assert "it leaves out 1 gate on live LLMs" in " ".join(lender.result.lines)
    assert project.calls() == 0


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"llms": {"live": {"callable": "json:dumps"}}}, "no log to audit"),
        ({"gates": [{"metric": "ours", "min": 0.5}]}, "nothing defines"),
        ({"gates": [{"metric": "overlap@4", "min": 0.1}]}, "chance reaches"),
        ({"llms": {"log": LOG["log"] | {"reply_path": "out"}}}, 'line 1: it has no reply at "out"'),
        (
            {
                "llms": LOG | {"live": {"callable": "json:dumps"}},
                "gates": [{"metric": "faithful", "baseline": "live", "margin": 0.1}],
            },
            "an audit asks for no letter",
        ),
    ],
)
def test_what_an_audit_cannot_decide_is_refused_and_leaves_no_green(
    lender, project, sections, words
):
    lender.write(lender.right(), **sections)
    with pytest.raises(StudyError, match=words):
        lender.audit()
    assert project.summary()["held"] is False


def test_a_killed_audit_leaves_no_green_report_and_no_process(lender, project):
    lender.write(lender.right() * 12, gates=[FAITHFUL, {"metric": "ours", "min": 0.5}])
    project.write(
        "conftest.py",
        "import os, time, pytest_llmxai\n"
        "def ours(case):\n"
        "    if os.path.exists('slow'):\n"
        "        open('scoring', 'w').close()\n"
        "        time.sleep(100)\n"
        "    return 1\n"
        "def pytest_llmxai_metrics():\n"
        "    return [pytest_llmxai.Metric('ours', ours)]\n",
    )
    arguments = ["audit", "study.llmxai.toml", "--report", "out", "--store", "kept"]
    result = project.llmxai(*arguments)
    assert (result.ret, project.summary("out")["held"]) == (0, True)
    assert "checked 1,176 of 1,176 lines" in result.stderr.str()

    project.write("slow", "")
    command = "import sys; from pytest_llmxai.cli import main; sys.exit(main())"
    with subprocess.Popen([sys.executable, "-c", command, *arguments], cwd=project.path) as process:
        wait_for((project.path / "scoring").exists)
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    wait_for(lambda: not any(map(is_alive, children)), 20)
    assert children and project.summary("out")["held"] is False
    assert not (project.path / "out" / "report.html").exists()
    assert not [it for it in (project.path / "kept").iterdir() if it.name.startswith("tmp")]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_clean_audit_does_not_take_the_cases_of_a_later_one(lender):
    lender.write(lender.right())
    clean = pytest_llmxai.audit("study.llmxai.toml")
    lender.write(map(wrong, lender.right()))
    faulty = pytest_llmxai.audit("study.llmxai.toml")
    assert (len(clean.cases), len(faulty.cases)) == (0, len(lender.declined))
