import json
import os
import re
import socket
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from pytest_llmxai import Checker
from pytest_llmxai.checking.truths import Truths
from pytest_llmxai.cli import main

ROOT = Path(__file__).parents[2]
STUDY = """
data.dictionary = "dictionary.csv"
sample.strata = "declined"
models.logged = { contributions_path = "shap" }
llms.sent = { replies = "letters.jsonl" }
prompts.notice = { mode = "notice" }
prompts.chat = { mode = "answer" }
"""
LETTER = "We could not approve your application, for these reasons:\n1. Length of employment"
RIGHT = {"reply": LETTER, "reasons": ["months_employed"]}
JSON = {"Content-Type": "application/json"}
PROGRAM = """
import sys
sys.modules.update(dict.fromkeys(["numpy", "pyarrow", "pandas", "pytest", "litellm"]))
{change}
from pytest_llmxai.cli import main
sys.exit(main())
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    (folder / "dictionary.csv").write_text((ROOT / "examples/scorecard/dictionary.csv").read_text())
    (folder / "study.llmxai.toml").write_text(STUDY)
    return folder / "study.llmxai.toml"


@contextmanager
def serving(study, token="", change="", logged=""):
    """The server can import no heavy library. It must write no file, and log only `logged`."""
    files = set(study.parent.iterdir())
    program = [sys.executable, "-c", PROGRAM.format(change=change)]
    with subprocess.Popen(
        [*program, "serve", study, "--port=0", "--prompt=notice"],
        cwd=study.parent,
        env=os.environ | {"LLMXAI_SERVE_TOKEN": token},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.terminate()
        assert server.stdout.read() == "(Press CTRL+C to quit)\n" + logged
    assert server.returncode == 0 and set(study.parent.iterdir()) == files


@pytest.fixture(scope="module")
def client(study):
    with serving(study) as client:
        yield client


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        (RIGHT, "ok"),
        ({"reply": LETTER, "contributions": {"months_employed": -1, "dti": 2}}, "wrong"),
        (RIGHT | {"reply": f"{LETTER}\nAlas, the moon is \ud83d."}, "review"),
        (RIGHT | {"reply": None}, "wrong"),
    ],
)
def test_curl_gets_what_the_checker_gives(client, study, body, verdict):
    command = ["curl", "-sS", "--noproxy", "*", "-H", "Content-Type: application/json"]
    command += ["--data", json.dumps(body), str(client.base_url.join("/check"))]
    given = json.loads(subprocess.check_output(command))
    expected = Checker.from_study(study, "notice").check(**body).as_dict()
    assert given["verdict"] == verdict and given == json.loads(json.dumps(expected))


def test_health(client):
    assert client.get("/health").json() == {"status": "ok"}


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "not JSON"),
        (b'{"reply": "\xe9"}', 400, "UTF-8"),
        (b"[]", 400, '"reply"'),
        (b'{"letter": "a"}', 400, '"reply"'),
        (b'{"reply": "a"}', 400, "Pass the contributions"),
        (b'{"reply": "a", "reply": "b"}', 400, "twice"),
        (b'{"reply": "a", "is_row": true}', 400, '"is_row"'),
        (b'{"reply": "a", "reasons": ["R99"]}', 400, '"R99"'),
        (b'{"reply": "a", "contributions": {"dti": NaN}}', 400, "finite"),
        pytest.param(b'{"reply": %s}' % (b"[" * 32 + b"]" * 32), 400, "nested", id="deep"),
        pytest.param(b"[" * 500_000, 400, "nested", id="deeper"),
        pytest.param(b" " * (3 << 20), 413, "2,097,152 bytes", id="large"),
    ],
)
def test_bad_input_gets_its_cause(client, body, status, cause):
    response = client.post("/check", content=body, headers=JSON)
    assert response.status_code == status and cause in response.json()["error"]


@pytest.mark.parametrize("key", [*Truths.__struct_fields__, "is_row"])
def test_any_value_of_any_argument_gets_a_result_or_a_refusal(client, key):
    plain = [None, True, 10**400, 1e308, float("inf"), "", "x", "\ud83d", [], {}, [[1]], {"a": {}}]
    nested = [{name: it} for name in ("months_employed", "score", "factors") for it in plain]
    for value in [*plain, *nested]:
        body = {"reply": f"{LETTER} of 3"} if key == "contributions" else RIGHT
        response = client.post("/check", content=json.dumps(body | {key: value}), headers=JSON)
        assert response.status_code in (200, 400), value
        json.loads(response.text, parse_constant=pytest.fail)
        assert ("Its keys are" in response.text) == (key == "is_row")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "page.example"}, 403),
        ({"Host": "127.0.0.1.page.example"}, 403),
        ({"Content-Type": "application/json; charset=utf-8"}, 200),
        ({"Content-Type": "text/plain; application/json"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
    ],
)
def test_a_web_page_cannot_use_it(client, headers, status):
    assert client.post("/check", json=RIGHT, headers=headers).status_code == status
    assert client.options("/check").status_code == 405


def test_a_request_that_is_not_http_is_not_logged(study):
    with (
        serving(study) as client,
        socket.create_connection(("127.0.0.1", client.base_url.port)) as it,
    ):
        it.sendall(f"{LETTER}\r\n\r\n".encode())
        assert b" 400 " in it.recv(100)


def test_a_fault_in_the_check_is_logged_without_its_text(study):
    change = "from pytest_llmxai import Checker; Checker.acheck = lambda _, reply, **k: int(reply)"
    with serving(study, "", change, "The check raised ValueError.\n") as client:
        response = client.post("/check", json=RIGHT)
    assert response.status_code == 500 and "approve" not in response.text


def test_a_token_is_required_once_it_is_set(study):
    with serving(study, "made-up") as client:
        assert client.post("/check", json=RIGHT).status_code == 401
        for sent, status in [(b"Bearer made-u", 401), (b"\xe9", 401), (b"Bearer made-up", 200)]:
            headers = {"Authorization": sent, "Host": "checker.example"}
            assert client.post("/check", json=RIGHT, headers=headers).status_code == status


@pytest.mark.parametrize("host", ["0.0.0.0", "", "::"])
def test_another_address_needs_a_token(host, monkeypatch, capsys):
    monkeypatch.setenv("LLMXAI_SERVE_TOKEN", " ")
    assert main(["serve", "absent.llmxai.toml", "--host", host]) == 4
    assert "LLMXAI_SERVE_TOKEN" in capsys.readouterr().err


def test_refusals_to_start_name_the_option(study, client, capsys):
    assert main(["serve", str(study)]) == 4
    assert "Add --prompt" in capsys.readouterr().err
    assert main(["serve", str(study), "--prompt=chat", f"--port={client.base_url.port}"]) == 4
    assert "--port" in capsys.readouterr().err


def test_a_model_file_needs_the_whole_install():
    study = ROOT / "examples/scorecard/service.llmxai.toml"
    command = [sys.executable, "-c", PROGRAM.format(change=""), "serve", study, "--port=0"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 4 and "without --no-deps" in ended.stderr


def test_the_light_install_has_the_package_s_own_requirements():
    whole = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    light = re.findall(r"(?m)^\w.*", (ROOT / "requirements-light.txt").read_text())
    assert light and set(light) < set(whole)
