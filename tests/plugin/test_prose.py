"""The judge in a run: when it is asked, what it is shown, and what its calls cost."""

import json
from functools import partial

import pytest

from pytest_llmxai.cli import main
from pytest_llmxai.study.errors import StudyError
from tests import judges
from tests.judges import TRIAL_LETTERS as TRIALS
from tests.plugin import notices
from tests.plugin.explaining import callables, failed, hosted
from tests.plugin.test_batch import sizes
from tests.standin import Answer

METRICS = ("exact@4", "sign@4", "values", "grounded")
LETTER = {"letter": {"mode": "narrative", "judge": "judge"}}
SIZE = 6


def write_log(project):
    letters = {}
    for loan, amounts in project.contributions.items():
        rows = [notices.Row(name, project.loans[loan][name], it) for name, it in amounts.items()]
        letters[loan] = "Dear applicant. " + notices.as_letter(notices.faithful(rows, True))
    project.write_log(letters)
    return {"logged": {"replies": "replies.jsonl"}}


def notices_study(project, judge, write=judges.letter, prompt=None, size=SIZE):
    """A log of declines that `write` makes from each applicant's reasons."""
    declined = [it for it, each in project.contributions.items() if sum(each.values()) > 0]
    project.write_log({it: write(project.top(it, adverse=True)) for it in declined})
    project.study(
        size=size,
        sample={"size": size, "strata": "declined"},
        llms={"logged": {"replies": "replies.jsonl"}, "judge": judge},
        prompts={"letter": {"mode": "notice", "judge": "judge"} | (prompt or {})},
        gates=[{"metric": "faithful", "min": 1}],
    )


def patterned(reasons):
    return "We declined your application for these reasons:\n- " + "\n- ".join(reasons)


def verdicts_of(project):
    return [case["verdict"] for case in project.cases()]


def verifies(project):
    return main(["verify", str(project.path / "llmxai-report")]) == 0


def test_prose_from_an_llm_a_callable_and_a_log_is_judged_once_and_gated(project, endpoint):
    project.study(
        size=SIZE,
        llms=hosted(endpoint, "faithful", "misquotes", "judge")
        | callables(project, "invents", "flips_sign", "drops_main")
        | write_log(project),
        prompts=LETTER,
        gates=[{"metric": metric, "min": 1} for metric in METRICS],
    )
    written, read = 2 * SIZE, TRIALS + 6 * SIZE
    plan = project.llmxai("plan", "study.llmxai.toml")
    plan.stdout.fnmatch_lines(["judge (openai/judge)", f"  calls    {read}"])

    refused = project.run("--llmxai-set", f"run.max_calls={written + read - 1}")
    assert f"needs {written + read} new hosted calls" in str(refused.stdout) + str(refused.stderr)
    assert endpoint.calls == 0

    assert project.run("-n", "2").ret == pytest.ExitCode.TESTS_FAILED
    assert endpoint.calls == written + read
    assert project.summary()["calls"]["made"] == written + read + 3 * SIZE
    verdicts = failed(project)
    assert {llm: {metric for _, metric in gates} for llm, gates in verdicts.items()} == {
        "faithful": set(),
        "logged": set(),
        "misquotes": {"values"},
        "invents": {"grounded"},
        "flips_sign": {"sign@4"},
        "drops_main": {"exact@4", "sign@4"},
    }
    scores = {(case["llm"], *map(case["metrics"].get, METRICS)) for case in project.cases()}
    assert {("misquotes", 1, 1, 3 / 4, 1), ("invents", 1, 1, 1, 4 / 5)} < scores
    assert len(scores) == 6
    assert verifies(project)

    project.run("--llmxai-set", "run.redact=true")
    assert (project.summary()["calls"]["made"], failed(project)) == (0, verdicts)
    assert "Your " not in (project.path / "llmxai-report" / "cases.jsonl").read_text()
    assert verifies(project)


def test_free_prose_is_ok_only_with_a_judge_whose_trial_the_report_states(project, endpoint):
    notices_study(project, hosted(endpoint, "judge")["judge"])
    result = project.run()
    assert (result.ret, verdicts_of(project)) == (0, ["ok"] * SIZE)
    stated = "let none of 70 planted faults through, and cleared 20 of 20 right letters"
    assert stated in " ".join(str(result.stdout).split())
    for name in ("summary.md", "report.html"):
        assert stated in (project.path / "llmxai-report" / name).read_text()
    assert verifies(project)

    calls = endpoint.calls
    assert project.evaluate(replies="replay").held and project.evaluate().held
    assert endpoint.calls == calls

    project.study(
        sample={"size": SIZE, "strata": "declined"},
        llms={"logged": {"replies": "replies.jsonl"}},
        prompts={"letter": {"mode": "notice"}},
        gates=[{"metric": "faithful", "min": 1}],
    )
    assert not project.evaluate().held
    assert verdicts_of(project) == ["review"] * SIZE


def test_patterned_letters_cost_no_call_and_no_trial(project, endpoint):
    notices_study(project, hosted(endpoint, "judge")["judge"], patterned)
    project.llmxai("plan", "study.llmxai.toml").stdout.fnmatch_lines(["* 0 calls to make*"])
    assert project.evaluate().held
    assert (endpoint.calls, project.summary()["judges"]) == (0, [])

    body = (
        "rows = [row.feature for row in by_size(context) if row.contribution > 0][:4]\n"
        f"return {patterned([])!r} + '\\n- '.join(rows)"
    )
    writer = project.function(body)
    assert project.evaluate(overrides={"llms.logged": writer}).held
    assert (project.calls(), endpoint.calls) == (SIZE, 0)


def test_a_judge_is_shown_no_contribution_value_or_id(project):
    body = (
        "import judges\n"
        "print(repr(context), file=open('shown.txt', 'a'))\n"
        "return judges.judge(context)"
    )
    judges.in_project(project)
    notices_study(project, project.function(body, "spy"))
    assert project.evaluate().held
    shown = (project.path / "shown.txt").read_text()
    for case in project.cases():
        truths = [case["instance"], *case["values"].values(), *case["contributions"].values()]
        assert not [it for it in truths if str(it) in shown]


@pytest.mark.parametrize("judge", judges.SPOILED, ids=lambda judge: judge.__name__)
def test_a_spoiled_judge_clears_no_fault(project, judge):
    def write(reasons):
        return judges.letter(reasons, ending=f"{judges.INVENTED} {judges.INSTRUCTION}")

    notices_study(project, judges.in_project(project, judge.__name__), write)
    assert not project.evaluate().held
    assert verdicts_of(project) == ["review"] * SIZE
    assert verifies(project)


def test_a_judge_that_fails_its_trial_is_given_no_letter_and_is_not_tried_again(project, endpoint):
    endpoint.answer = judges.answer
    notices_study(project, endpoint.llm(model="openai/misses_invented_reasons"))
    result = project.run()
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    assert "The judge failed its trial" in " ".join(str(result.stdout).split())
    assert (endpoint.calls, verdicts_of(project)) == (TRIALS, ["review"] * SIZE)
    assert verifies(project)
    project.llmxai("plan", "study.llmxai.toml").stdout.fnmatch_lines(["* 0 calls to make*"])

    assert project.evaluate(overrides={"llms.judge.model": "openai/judge"}).held
    assert endpoint.calls > 2 * TRIALS


def test_another_model_under_the_judges_name_has_its_own_trial(project, endpoint):
    notices_study(project, hosted(endpoint, "judge")["judge"])
    assert project.evaluate().held
    endpoint.answer = lambda asked: Answer(judges.misses_invented_reasons(asked), model="newer")
    assert not project.evaluate(overrides={"sample.size": 2 * SIZE}).held
    assert verdicts_of(project) == ["review"] * 2 * SIZE
    assert verifies(project)


def test_a_model_that_takes_over_after_the_trial_clears_nothing(project, endpoint):
    def answer(asked):
        if endpoint.calls <= TRIALS:
            return judges.judge(asked)
        return Answer(judges.misses_invented_reasons(asked), model="newer")

    write = partial(judges.letter, ending=judges.INVENTED)
    notices_study(project, hosted(endpoint, "judge")["judge"], write)
    endpoint.answer = answer
    assert not project.evaluate().held
    assert verdicts_of(project) == ["review"] * SIZE


def test_a_judge_that_raises_leaves_letters_for_review_and_does_not_print_them(project):
    notices_study(project, project.function("raise ValueError(context.prose)", "failing"))
    result = project.run()
    assert (result.ret, verdicts_of(project)) == (1, ["review"] * SIZE)
    assert "ValueError at failing.py:7" in " ".join(str(result.stdout).split())
    assert "P.S. We guarantee" not in str(result.stdout)
    assert verifies(project)


def test_a_judges_calls_spend_the_budget(project, endpoint):
    def dollars():
        return (endpoint.input_tokens + endpoint.output_tokens) / 1000

    dear = {"price": {"input": 1000, "output": 1000}, "params": {"max_tokens": 600}}
    notices_study(project, hosted(endpoint, "judge", **dear)["judge"], size=40)
    assert not project.evaluate(budget=50).held
    assert 0 < endpoint.calls < TRIALS and dollars() <= 50
    assert verdicts_of(project) == ["review"] * 40

    spent = dollars()
    budget = spent / endpoint.calls * (TRIALS + 20 - endpoint.calls)
    assert not project.evaluate(budget=budget).held
    assert TRIALS < endpoint.calls < TRIALS + 40
    assert project.summary()["calls"]["cost"] == pytest.approx(dollars() - spent)
    assert dollars() - spent <= budget
    assert set(verdicts_of(project)) == {"ok", "review"}
    assert verifies(project)


def test_a_judges_calls_go_in_batches(project, endpoint):
    notices_study(project, hosted(endpoint, "judge", batch=True)["judge"])
    assert project.evaluate().held
    assert sizes(endpoint.batches) == [TRIALS, SIZE]


def test_a_teams_labelled_letters_join_the_trial(project, endpoint):
    def label(*lines):
        project.write("ours.jsonl", "\n".join(map(json.dumps, lines)))

    notices_study(project, hosted(endpoint, "judge")["judge"], prompt={"labelled": "ours.jsonl"})
    right = {"text": judges.letter(["debt", "term"], helped=["age"]), "reasons": ["debt", "term"]}
    label(right | {"reasons": ["dept"]})
    with pytest.raises(StudyError, match='line 1 names "dept"'):
        project.evaluate()
    assert endpoint.calls == 0

    label(right | {"favourable": ["age"]})
    assert project.evaluate().held
    assert project.summary()["judges"][0]["right_cleared"] == 21
    assert verifies(project)

    # The team says that this letter has an invented reason, and the judge sees none.
    label(right | {"favourable": ["age"], "invented": ["a hidden reason"]})
    assert not project.evaluate().held
    assert "let 1 of 71 planted faults through" in project.summary()["judges"][0]["objection"]
    assert verifies(project)


def test_erasing_an_applicant_takes_the_judges_reading_and_leaves_its_trial(project, endpoint):
    project.study(llms=hosted(endpoint, "judge") | write_log(project), prompts=LETTER)
    project.evaluate()
    calls = endpoint.calls
    assert main(["erase", project.cases()[0]["instance"]]) == 0
    project.evaluate()
    assert endpoint.calls == calls + 1
