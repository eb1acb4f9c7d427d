"""An output shows an address's scheme, host, port and path, and nothing else of it."""

import pytest

from pytest_llmxai.study.addresses import shown_address
from pytest_llmxai.study.secrets import Redactor
from tests.standin import faithful, faults, in_turn

GATE = {"metric": "overlap@4", "min": 0.55}
QUERY = "?accessToken=MARKa1b2%2Fc3&tenant=MARKplain&MARKbare&note=a MARK@b"


def leaks(project, *results):
    """The outputs and the files of the store that hold a marker."""
    files = (*project.path.glob("llmxai-report/**/*.*"), *project.path.glob(".llmxai/*.*"))
    found = [path.name for path in files if b"MARK" in path.read_bytes()]
    return found + [line for it in results for line in it.outlines + it.errlines if "MARK" in line]


@pytest.mark.parametrize("key", ["url", "api_base"])
def test_a_query_is_sent_and_reaches_no_output_even_when_it_is_echoed(key, project, endpoint):
    def echo(asked):
        if endpoint.calls == 1:
            return faults.Status(400, message=f"{asked.path} MARKa1b2/c3 is not of MARKplain")
        return "MARKa1b2/c3 tenant=MARKplain" if endpoint.calls == 2 else faithful(asked)

    endpoint.answer = echo
    params = {
        "extra_headers": {"X-Tenant": "MARK"},
        "extra_body": {"index": "https://MARK:MARK@search.example/a?b=MARK", "userToken": "MARK"},
    }
    llm = endpoint.service(version="1") if key == "url" else endpoint.llm(params=params)
    project.study(llms={"llm": llm | {key: llm[key] + QUERY}}, gates=[GATE])
    results = [project.llmxai("plan", "study.llmxai.toml")]
    results += [project.run("--junitxml=llmxai-report/junit.xml"), project.llmxai("errors")]
    assert "tenant=MARKplain" in endpoint.requests[0].path
    assert "is not of [redacted]" in results[-1].stdout.str()
    assert f"{llm[key]}?[redacted]" in (project.path / "llmxai-report/manifest.json").read_text()
    assert leaks(project, *results) == []


@pytest.mark.parametrize(
    "form",
    [
        "llms.llm.url={}?id=MARK MARK",
        "llms.llm.url = '{}#MARK'",
        'llms.llm.url="{}\\u003Fid=MARK"',
        'llms.llm={{ url = "{}?id=MARK", reply_path = "data.letter" }}',
    ],
)
def test_an_address_in_an_override_is_cut_short(form, project, endpoint):
    project.study(llms={"llm": endpoint.service()}, gates=[GATE])
    url = endpoint.service()["url"]
    assert project.evaluate(
        overrides=[form.format(url)], report=project.path / "llmxai-report"
    ).held
    assert f"{url}?[redacted]" in project.summary()["studies"][0]["overrides"][0]
    assert leaks(project) == []


@pytest.mark.parametrize(
    "token", ["MARK7f3a9c2e5b1d8f60", "MARK-0b9e1c52-77aa-4f0e-9d31-5c2a6e8b4f17"]
)
def test_a_token_in_the_path_reaches_no_output(token, project, endpoint):
    start, _, last = endpoint.llm()["api_base"].rpartition("/")
    llm = endpoint.llm(api_base=f"{start}/{token}/{last}", retries=0)
    project.study(llms={"llm": llm}, gates=[GATE])
    results = [project.run("--junitxml=llmxai-report/junit.xml"), project.llmxai("errors")]
    assert Redactor(url=llm["api_base"]).message(f"{token} is unknown") == "[redacted] is unknown"
    assert f"{start}/?[redacted]" in (project.path / "llmxai-report/manifest.json").read_text()
    assert leaks(project, *results) == []


@pytest.mark.parametrize("path", ["v1", "deployments/gpt-4o-2024-08-06", "adverseactionnotices/v2"])
def test_a_path_of_words_and_versions_is_shown(path):
    assert shown_address(f"https://host/{path}") == f"https://host/{path}"


def test_a_letter_keeps_a_word_or_a_date_that_the_query_has_too(project, endpoint):
    letter = "2027-01-02. Acme Bank cannot approve your mortgage."
    endpoint.answer = in_turn(letter)
    url = f"{endpoint.url}/service?on=2027-01-02&brand=Acme%20Bank&product=mortgage"
    project.study(size=1, llms={"llm": endpoint.service(url=url)})
    assert list(project.evaluate().cases["reply"]) == [letter]
