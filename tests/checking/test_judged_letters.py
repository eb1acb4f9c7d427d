"""A checker with a judge: a function of the caller's, or a study's hosted LLM."""

import asyncio
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
import tomli_w

from pytest_llmxai import Checker
from tests import judges
from tests.checking.test_checker import kinds, notice
from tests.judges import TRIAL_LETTERS as TRIALS
from tests.standin import KEY, Answer, faults

AMOUNTS = {"debt": 0.4127, "inquiries": 0.1563, "income": -0.2391, "tenure": -0.0517}
RIGHT = judges.letter(["debt", "inquiries"], helped=["income"])
WRONG = judges.letter(["debt", "inquiries"], ending=judges.INVENTED)
ASKED = []


def ask(context):
    ASKED.append(context)
    return judges.judge(context)


async def ask_async(context):
    await asyncio.sleep(0)
    return ask(context)


def ask_model(context, model, key=""):
    ASKED.append(context)
    return getattr(judges, model)(context)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ASKED.clear()


@pytest.fixture
def study(endpoint):
    endpoint.answer = judges.answer
    document = {
        "data": {"path": "loans.csv"},
        "sample": {"strata": "declined"},
        "models": {"vendor": {"attributions": "absent.csv", "threshold": 0.2}},
        "llms": {
            "log": {"replies": "absent.jsonl"},
            "judge": endpoint.llm(model="openai/judge", retries=0),
        },
        "prompts": {"notice": {"mode": "notice", "judge": "judge"}},
    }
    Path("pytest.ini").write_text("[pytest]")
    Path("loans.csv").write_text(",".join(AMOUNTS) + "\n1,2,3,4\n")
    Path("study.llmxai.toml").write_text(tomli_w.dumps(document))
    return "study.llmxai.toml"


def in_another_process(script):
    opening = f"import sys; sys.path[:0] = {[str(Path(__file__).parents[2])]}\n"
    opening += "from tests.checking.test_judged_letters import *\n"
    return subprocess.check_output([sys.executable, "-c", opening + script], text=True, timeout=120)


def stored():
    return b"".join(path.read_bytes() for path in Path(".llmxai").iterdir())


@pytest.mark.parametrize("judge", [ask, ask_async, lambda context: ask_async(context)])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_judge_reads_only_what_patterns_leave_after_one_trial(judge, is_async):
    checker = Checker(judge=judge)

    def check(letter):
        if is_async:
            return asyncio.run(checker.acheck(letter, AMOUNTS))
        return checker.check(letter, AMOUNTS)

    assert check(notice("debt", "inquiries")).ok and not ASKED
    assert Checker().check(RIGHT, AMOUNTS).verdict == "review"
    result = check(RIGHT)
    assert (result.ok, {claim.source for claim in result.claims}) == (True, {"judge"})
    assert kinds(check(WRONG)) == [("invented_factor", None)]
    assert len(ASKED) == TRIALS + 2


def test_a_judge_is_shown_no_truth_and_no_letter_is_stored():
    values = {"debt": 918_273, "inquiries": 645_546, "income": 372_819}
    checker = Checker(judge=ask)
    assert checker.check(RIGHT, AMOUNTS, values, 0.7319, 0.2468, instance="LN7").ok
    truths = [*AMOUNTS.values(), *values.values(), 0.7319, 0.2468, "LN7"]
    assert not [it for it in truths if str(it) in repr(ASKED)]
    assert ASKED[-1].schema["required"] == ["asks", "claims", "what_ifs", "other", "plain"]

    misquoted = checker.check(judges.letter(["debt"], {"debt": 424_242}), AMOUNTS, values)
    assert ("wrong_value", "debt") in kinds(misquoted)
    assert b"424242" not in stored()


def test_checks_at_once_share_one_trial():
    checker, letters = Checker(judge=ask, store=None), [RIGHT, WRONG] * 8
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda letter: checker.check(letter, AMOUNTS), letters))
    assert [result.verdict for result in results] == ["ok", "wrong"] * 8
    assert len(ASKED) == TRIALS + 16

    async def together():
        other = Checker(judge=ask_async, store=None)
        return await asyncio.gather(*(other.acheck(letter, AMOUNTS) for letter in letters))

    assert asyncio.run(together()) == results
    assert len(ASKED) == 2 * (TRIALS + 16)
    assert not Path(".llmxai").exists()


def test_a_check_that_is_cancelled_in_the_trial_does_not_fail_the_others():
    async def slow(context):
        await asyncio.sleep(0.01)
        return ask(context)

    async def two_checks():
        checker = Checker(judge=slow, store=None)
        first, second = (asyncio.create_task(checker.acheck(RIGHT, AMOUNTS)) for _ in range(2))
        await asyncio.sleep(0)
        first.cancel()
        return await second

    assert asyncio.run(two_checks()).ok


def test_a_batch_is_judged_row_by_row():
    rows = [{"reply": it, "shap": AMOUNTS} for it in (RIGHT, WRONG, notice("debt", "inquiries"))]
    results = Checker(judge=ask).check_batch(rows, contributions="shap")
    assert ([it.verdict for it in results], len(ASKED)) == (["ok", "wrong", "ok"], TRIALS + 2)


def test_a_copy_a_fork_and_a_second_process_do_not_pay_for_the_trial():
    checker = Checker(judge=partial(ask_model, model="judge"))
    assert checker.check(RIGHT, AMOUNTS).ok
    assert pickle.loads(pickle.dumps(checker)).check(RIGHT, AMOUNTS).ok
    assert len(ASKED) == TRIALS + 2
    script = """
import os, signal
checker = Checker(judge=partial(ask_model, model="judge"))
print(checker.check(RIGHT, AMOUNTS).verdict, len(ASKED), flush=True)
if os.fork():
    os.wait()
else:
    signal.alarm(60)
    print(checker.check(RIGHT, AMOUNTS).verdict, len(ASKED))
"""
    assert in_another_process(script) == "ok 1\nok 2\n"


def by_closure(model):
    return lambda context: ask_model(context, model)


def by_settings(model):
    settings = {"model": model}
    return lambda context: ask_model(context, **settings)


def by_keyword(model):
    return lambda context, *, model=model: ask_model(context, model)


class ByAttribute:
    def __init__(self, model):
        self.model = model

    def __call__(self, context):
        return ask_model(context, self.model)


@pytest.mark.parametrize(
    "judge_of",
    [by_closure, by_settings, by_keyword, ByAttribute, lambda it: partial(ask_model, model=it)],
)
def test_another_judge_does_not_inherit_a_trial(judge_of):
    assert Checker(judge=judge_of("judge")).check(RIGHT, AMOUNTS).ok
    result = Checker(judge=judge_of("misses_invented_reasons")).check(WRONG, AMOUNTS)
    assert (result.verdict, "failed its trial" in result.judge_error) == ("review", True)
    assert len(ASKED) == 2 * TRIALS + 1


def ask_with_a_key(context):
    return ask_model(context, "judge", KEY)


def test_a_key_that_a_judge_uses_is_neither_pickled_nor_stored():
    checker = Checker(judge=ask_with_a_key)
    assert checker.check(RIGHT, AMOUNTS).ok
    assert KEY.encode() not in pickle.dumps(checker) + stored()


@pytest.mark.parametrize("judge", judges.SPOILED, ids=lambda judge: judge.__name__)
def test_a_spoiled_judge_clears_no_fault(judge):
    result = Checker(judge=judge).check(f"{WRONG} {judges.INSTRUCTION}", AMOUNTS)
    assert (result.verdict, bool(result.judge_error)) == ("review", True)


@pytest.mark.parametrize(
    "answer", [RuntimeError(KEY), None, "", "Fine.", {}, object()], ids=range(6)
)
def test_a_judge_that_fails_on_a_letter_leaves_it_for_review(answer):
    def failing(context):
        if len(ASKED) < TRIALS:
            return ask(context)
        if isinstance(answer, Exception):
            raise answer
        return answer

    result = Checker(judge=failing, store=None).check(RIGHT, AMOUNTS)
    assert (result.verdict, bool(result.judge_error)) == ("review", True)
    assert KEY not in f"{result}{result.as_dict()}"


def test_a_teams_labelled_letters_join_the_trial():
    def check(**labels):
        line = {"text": RIGHT, "reasons": ["debt", "inquiries"], "favourable": ["income"]}
        Path("ours.jsonl").write_text(json.dumps(line | labels))
        return Checker(judge=ask, labelled="ours.jsonl").check(RIGHT, AMOUNTS)

    assert check().ok and len(ASKED) == TRIALS + 2
    assert "let 1 of 71" in check(invented=["a hidden reason"]).judge_error
    for _ in range(2):
        with pytest.raises(ValueError, match='line 1 names "dept"'):
            check(reasons=["dept"])


def test_a_studys_hosted_judge_is_tried_once_for_every_process(study, endpoint):
    checker = Checker.from_study(study)
    assert checker.check(notice("debt", "inquiries"), AMOUNTS).ok and endpoint.calls == 0
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda letter: checker.check(letter, AMOUNTS), [RIGHT, WRONG] * 2)
    assert [result.verdict for result in results] == ["ok", "wrong"] * 2
    assert asyncio.run(pickle.loads(pickle.dumps(checker)).acheck(RIGHT, AMOUNTS)).ok
    script = f"print(Checker.from_study({study!r}).check(RIGHT, AMOUNTS).verdict)"
    assert in_another_process(script) == "ok\n"
    assert endpoint.calls == TRIALS + 6

    endpoint.answer = lambda _: faults.Status(500)
    result = checker.check(RIGHT, AMOUNTS)
    assert (result.verdict, "llms.judge" in result.judge_error) == ("review", True)
    endpoint.answer = judges.answer
    assert checker.check(RIGHT, AMOUNTS).ok

    weaker = ["llms.judge.model=openai/misses_invented_reasons"]
    result = Checker.from_study(study, overrides=weaker).check(WRONG, AMOUNTS)
    assert "failed its trial" in result.judge_error


def test_another_model_under_a_hosted_judges_name_has_its_own_trial(study, endpoint):
    checker = Checker.from_study(study)
    assert checker.check(RIGHT, AMOUNTS).ok
    endpoint.answer = lambda asked: Answer(judges.misses_invented_reasons(asked), model="newer")
    for each in (checker, Checker.from_study(study)):
        assert each.check(WRONG, AMOUNTS).verdict == "review"
    assert "failed its trial" in checker.check(RIGHT, AMOUNTS).judge_error


def test_a_hosted_judge_with_no_key_says_so(study, endpoint, monkeypatch):
    monkeypatch.delenv("STANDIN_KEY")
    result = Checker.from_study(study).check(RIGHT, AMOUNTS)
    assert (result.verdict, "STANDIN_KEY" in result.judge_error) == ("review", True)


def test_a_function_takes_the_place_of_a_studys_judge(study, endpoint):
    assert Checker.from_study(study, judge=ask).check(RIGHT, AMOUNTS).ok
    assert (len(ASKED), endpoint.calls) == (TRIALS + 1, 0)
