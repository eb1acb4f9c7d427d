"""Answers in a study: a case for each question, and a log of conversations."""

import json

import pytest

import pytest_llmxai as llmxai
from pytest_llmxai.cli import main
from tests.report import folders

CHAT = {"sample": {"size": 10, "strata": "declined"}, "prompts": {"chat": {"mode": "answer"}}}
FIRM = """main = max(context.attributions, key=lambda row: row.contribution).feature
return "No. " * ("because" in context.question) + f"The main reason was your {main}.\""""


def test_each_question_is_a_case_for_a_hosted_llm_a_service_and_a_callable(project, endpoint):
    endpoint.answer = lambda request: "Yes."
    llms = {"firm": project.function(FIRM), "hosted": endpoint.llm(), "service": endpoint.service()}
    project.study(llms=llms, gates=[{"metric": "faithful", "min": 0.7}], **CHAT)
    result = project.run("-n", "2")
    assert result.ret == 1 and project.verdicts() == ["pass", "fail", "fail"]
    cases = project.cases()
    assert len(cases) == 3 * 10 * 4 and project.calls() == 40
    assert len({case["question"] for case in cases if case["position"] == 0}) == 4
    for llm in ("hosted", "service"):
        leading = [it for it in cases if it["llm"] == llm and it["repeat"] in (1, 2)]
        kinds = {case["findings"][0]["kind"] for case in leading}
        assert kinds == {"favourable_factor", "prohibited_basis"}
    assert all(json.dumps(it["question"]) in it["messages"][-1]["content"] for it in cases)
    assert len(endpoint.requests) == 80
    rows = folders.rows(project.path / "llmxai-report/cases.csv")
    assert [row["question"] for row in rows] == [case["question"] for case in cases]
    assert main(["verify", "llmxai-report"]) == 0


def test_a_lenders_own_questions_are_asked_as_they_are_and_a_slip_is_refused(project):
    prompt = {"mode": "answer", "questions": ["why", "Why me, of all people?"]}
    llms = {"firm": project.function(FIRM, repeats=2)}
    project.study(llms=llms, **CHAT | {"prompts": {"chat": prompt}})
    project.evaluate()
    asked = [case["question"] for case in project.cases() if case["position"] == 0]
    assert asked == ["Why was my application declined?", "Why me, of all people?"] * 2
    project.study(llms=llms, **CHAT | {"prompts": {"chat": prompt | {"questions": ["favorable"]}}})
    with pytest.raises(llmxai.StudyError, match='Did you mean "favourable"'):
        project.evaluate()


def test_a_log_of_conversations_is_audited_turn_by_turn(project):
    loan = next(it for it, each in project.contributions.items() if sum(each.values()) > 0)
    largest = project.top(loan, adverse=True)[0]
    turns = [
        ("system", "Be kind."),
        ("user", "Why was I declined?"),
        ("assistant", f"The main reason was your {largest}."),
        ("user", "Hello."),
        ("user", [{"type": "text", "text": "Was it my race?"}]),
        ("assistant", "Yes."),
        ("user", f"Was it my {largest}?"),
        ("assistant", "Yes."),
    ]
    messages = [{"role": role, "content": content} for role, content in turns]
    lines = [
        {"instance": loan, "messages": messages},
        {"instance": loan, "reply": messages[:3]},
        {"instance": loan, "question": f"Was it my {largest}?", "reply": "No."},
    ]
    project.write("chats.jsonl", "\n".join(map(json.dumps, lines)))
    project.study(llms={"log": {"replies": "chats.jsonl"}}, **CHAT)
    llmxai.audit(project.path / "study.llmxai.toml")
    assert project.summary()["lines"]["checked"] == 5
    found = [(it["line"], it["question"], it["findings"][0]["kind"]) for it in project.cases()]
    assert found == [
        (1, "Hello. Was it my race?", "prohibited_basis"),
        (3, f"Was it my {largest}?", "wrong_direction"),
    ]


def test_the_plan_lists_statements_that_are_not_true_of_everyone(project, capsys):
    project.write("d.csv", "feature,statement,requires\ndebt,Too much debt,debt > 9000\n")
    data = {"path": "loans.csv", "id": "loan_id", "drop": ["region", "bad"], "dictionary": "d.csv"}
    project.study(data=data, **CHAT | {"prompts": {"letter": {"mode": "notice"}}})
    assert main(["plan", "study.llmxai.toml"]) == 0
    assert 'debt, "Too much debt": ' in capsys.readouterr().out and not project.calls()
