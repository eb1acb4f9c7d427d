import json
import subprocess
import sys
import time

import httpx
import psutil
import pytest
from huggingface_hub import constants

from pytest_llmxai.child import ENDED
from pytest_llmxai.evidence.replies import Message
from pytest_llmxai.sources import asking
from pytest_llmxai.sources.local import server as server_module
from pytest_llmxai.sources.local.hub import token_counter
from pytest_llmxai.study.errors import StudyError
from tests.sources.asking import request
from tests.sources.local import tiny
from tests.sources.local.calls import REPO, ask, body, replies, start

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def workers(parent=None):
    children = psutil.Process(parent).children()
    return [c for c in children if is_running(c) and c.cmdline()[-1].endswith("local.worker")]


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_it_serves_quietly_on_loopback_behind_a_key_and_then_stops(hub, capfd, monkeypatch):
    monkeypatch.setattr(server_module, "cpu_count", lambda: 2)
    capfd.readouterr()
    with start() as server:
        assert len({reply.text for reply in replies(server, *[body(tiny.TEXT)] * 6)}) == 1
        started = workers()
        assert len(started) == 2
        for worker in started:
            (address,) = [c.laddr for c in worker.net_connections() if c.status == "LISTEN"]
            assert address.ip == "127.0.0.1"
            url = f"http://127.0.0.1:{address.port}/v1/chat/completions"
            assert httpx.post(url, json={}, trust_env=False).status_code == 401
    assert not any(map(is_running, started))
    assert capfd.readouterr() == ("", "")


def test_workers_do_not_outlive_a_killed_parent(hub):
    script = f"""
import sys
from huggingface_hub import constants
constants.HF_HUB_CACHE, constants.HF_ASSETS_CACHE = sys.argv[1:]
constants.HF_HUB_OFFLINE = True
from pytest_llmxai.sources.local import server
server.cpu_count = lambda: 2
with server.serve("{REPO}", 9, 9, str):
    print("ready", flush=True)
    input()
"""
    with start():
        pass
    command = [sys.executable, "-c", script, constants.HF_HUB_CACHE, constants.HF_ASSETS_CACHE]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"ready\n"
        started = workers(parent.pid)
        parent.kill()
    assert len(started) == 2
    give_up = time.monotonic() + 30
    while any(map(is_running, started)) and time.monotonic() < give_up:
        time.sleep(0.02)
    assert not any(map(is_running, started))


def test_a_killed_worker_gives_an_error_and_no_hang(hub):
    with start() as server:
        workers()[0].kill()
        assert server.workers[0]._child.receive()[0] == ENDED
        errors = replies(server, body("Hello"), body("Hello"))
    assert [error.kind for error in errors] == ["fatal", "fatal"]
    assert "llama.cpp stopped" in str(errors[0])


def test_weights_that_do_not_load_give_the_cause(hub):
    hub.files = tiny.files(num_hidden_layers=2)
    with pytest.raises(StudyError, match=r"did not start.*blk\.1"), start():
        pass


def test_a_prompt_far_past_the_context_is_refused_before_the_download(hub):
    with pytest.raises(StudyError, match=r"holds 256 tokens.*5,000 char"), start(characters=5000):
        pass
    assert "model.safetensors" not in hub.asked


def test_a_reply_cut_by_the_context_is_an_error_and_one_cut_by_max_tokens_is_a_reply(hub):
    with start(characters=300) as server:
        bodies = [body("1" * digits, ignore_eos=True) for digits in (300, 250, 200)]
        *errors, reply = replies(server, *bodies)
    assert all("do not fit the context" in str(error) for error in errors)
    assert (reply.finish, reply.output_tokens) == ("truncated", 8)


def test_a_study_s_local_llm_is_free_and_keeps_to_its_token_limit(hub, connect, run):
    params = {"max_completion_tokens": 5, "ignore_eos": True}
    source = connect({"model": f"local/{REPO}", "params": params})
    source.start([hello := request(prompt="Hello")], lambda _: None)
    reply = run(asking.ask(source, hello))
    assert (reply.finish, reply.output_tokens, reply.cost) == ("truncated", 5, 0)
    assert reply.answered_by == f"local/{REPO}"


@pytest.mark.parametrize(
    ("cores", "gibibytes", "expected"),
    [(1, 0.1, (1, 1)), (2, 0.1, (2, 1)), (64, 0.1, (8, 4)), (8, 1.5, (2, 4)), (2, 9, (1, 2))],
)
def test_cores_go_to_workers_while_memory_allows(cores, gibibytes, expected):
    assert server_module.share_cores(cores, int(gibibytes * 2**30)) == expected


def test_smollm_follows_a_schema_and_replies_the_same_whatever_came_before():
    schema = {
        "type": "object",
        "properties": {"city": {"enum": ["Rome", "Oslo", "Paris"]}},
        "required": ["city"],
        "additionalProperties": False,
    }
    options = {
        "response_format": {"type": "json_schema", "json_schema": {"name": "r", "schema": schema}},
        "logprobs": True,
        "max_tokens": 24,
    }
    question = "| int_rate | 13.49 | +0.1234 |\n" * 3 + "Which city is the capital of France?"
    with start(SMOL, len(question), 24) as server:
        first, _, again = (
            ask(server, text, **options).json() for text in (question, question[:70], question)
        )
    assert json.loads(first["choices"][0]["message"]["content"]) == {"city": "Paris"}
    assert first["timings"]["cache_n"] == 0 < again["timings"]["cache_n"]
    assert again["choices"] == first["choices"]
    assert token_counter(SMOL)([Message("user", question)]) == first["usage"]["prompt_tokens"]
