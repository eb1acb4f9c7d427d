import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_llmxai.evidence.replies import Reply
from pytest_llmxai.sources import asking, check_llm
from pytest_llmxai.sources.service import BodyTemplate
from pytest_llmxai.sources.source import CallError
from pytest_llmxai.study.errors import StudyError
from tests.sources.asking import RANKING, llm_of, source_of, with_context
from tests.standin import KEY, StandIn, faults, in_turn

REQUEST = with_context(purpose="car", income=51234.0, gap=None)
SIGNED = {"headers": {"Authorization": "Bearer ${STANDIN_KEY}", "X-Team": "risk"}}
TEMPLATE = BodyTemplate(
    '{% macro say(x) %}<{{ x }}>{% endmacro %}{"note": "say \\"{{ values.text }}\\"", '
    '"bare": {{ values.text }}, "dumped": {{ values.text | tojson }}, "all": {{ values | json }}, '
    '"macro": "{{ say(values.text) }}", "keys": [{% for key in values %}"{{ key }}"{% endfor %}]}',
    "body",
)


def test_the_default_body_is_the_context_and_headers_come_from_the_environment(endpoint, ask):
    assert ask(endpoint.service(**SIGNED), REQUEST).text == RANKING
    (asked,) = endpoint.requests
    assert (asked.key, asked.headers["x-team"]) == (KEY, "risk")
    assert asked.headers["content-type"] == "application/json"
    assert (asked.body["instance"], asked.body["values"]) == ("A1001", REQUEST.context.values)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text('"\\{}%,:\n\0é<&a1;'))
def test_an_applicant_s_text_stays_text_wherever_a_template_puts_it(text):
    assert json.loads(TEMPLATE.render(with_context(text=text).context)) == {
        "note": f'say "{text}"',
        "bare": text,
        "dumped": text,
        "all": {"text": text},
        "macro": f"<{text}>",
        "keys": ["text"],
    }


def test_numbers_and_gaps_are_json_outside_a_string_and_as_in_a_prompt_inside(
    endpoint, ask, tmp_path
):
    body = '{"a": [{{ values.income }}, {{ values.gap }}], "b": "{{ values.income }} {{ top }}"}'
    (tmp_path / "body.j2").write_text(body, "utf-8-sig")
    endpoint.answer = lambda _: RANKING
    ask(endpoint.service(body="body.j2"), REQUEST)
    assert endpoint.requests[0].body == {"a": [51234, None], "b": "51234 2"}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"a": {{ nobody }}}', "'nobody' is undefined"),
        ('{"a": {{ [nobody] | tojson }}}', "'nobody' is undefined"),
        ('{"a": {{ values[instance] }}}', "a key that is absent"),
        ('{"a": {{ top }},}', "does not give JSON"),
        ("\n{% if %}", "line 2"),
    ],
)
def test_a_bad_template_is_refused_before_any_call(body, cause, endpoint, connect, tmp_path):
    (tmp_path / "body.j2").write_text(body)
    with pytest.raises(StudyError, match=rf"current\.body \(body\.j2\).*{cause}") as raised:
        connect(endpoint.service(body="body.j2")).start([REQUEST], print)
    assert "A1001" not in str(raised.value)


@pytest.mark.parametrize(
    ("response", "path", "text"),
    [
        (faults.Raw(b"Dear Ann", "text/plain"), None, "Dear Ann"),
        (faults.Raw(b"Ch\xe8re", "text/plain; charset=latin-1"), None, "Chère"),
        (faults.Raw(b'"Dear Ann"'), None, "Dear Ann"),
        (faults.Raw(b'["dti"]'), None, '{"ranking": ["dti"]}'),
        (faults.Raw(b'{"a":1,"a":2}'), None, '{"a":1,"a":2}'),
        (faults.Raw(b'{"out": {"a": 1, "a": 2}}', status=201), "out", '{"a": 1, "a": 2}'),
        (faults.Raw(b'{"r": [{"c": "dti"}]}'), "r.*.c", '{"ranking": ["dti"]}'),
        (faults.Raw(b'{"r": [{"c": "Dear Ann"}]}'), "r.0.c", "Dear Ann"),
        (faults.Raw(b'{"r_2": "age", "r_1": "dti"}'), "r_*", '{"ranking": ["dti", "age"]}'),
        (faults.Raw(b'{"letter": null}'), "letter", ""),
    ],
)
def test_the_reply_is_the_response_or_what_reply_path_names(response, path, text, endpoint, ask):
    endpoint.answer = lambda _: response
    assert ask(endpoint.service(reply_path=path), REQUEST).text == text


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        (faults.Raw(b'{"A1001": 1}'), "failed", 'nothing at reply_path "data.letter"'),
        (faults.Status(503, message="A1001 {key}"), "passing", "the service failed"),
        (faults.Status(429, message="A1001"), "pushback", "fewer calls"),
        (faults.Status(400, message="A1001 has no seed"), "failed", "refused the request"),
        (faults.Status(401, message="A1001 {key}"), "fatal", "refused"),
    ],
)
def test_a_failure_names_no_applicant_and_no_header(fault, kind, words, endpoint, ask):
    endpoint.answer = lambda _: fault
    with pytest.raises(CallError, match=words) as raised:
        ask(endpoint.service(**SIGNED), REQUEST)
    error = raised.value
    assert (error.kind, "A1001" in str(error), "A1001" in error.detail) == (kind, False, True)
    assert KEY not in error.detail


def test_a_404_stops_a_service_only_if_it_has_answered_nobody(endpoint, connect, run):
    endpoint.answer = in_turn(faults.Status(404), RANKING, faults.Status(404))
    service, kinds = connect(endpoint.service()), []
    for _ in range(3):
        try:
            run(asking.ask(service, REQUEST))
        except CallError as error:
            kinds.append(error.kind)
    assert kinds == ["fatal", "failed"]


def test_an_echoed_header_is_masked_however_plain(endpoint, ask, monkeypatch):
    monkeypatch.setenv("PASS", "opensesame")
    endpoint.answer = lambda asked: asked.headers["x-pass"]
    assert ask(endpoint.service(headers={"X-Pass": "${PASS}"}), REQUEST).text == "[redacted]"


@pytest.mark.parametrize(
    "echo", [r"k3y\/a+b==", r"k3y/a\u002Bb\u003d\u003d", "k3y%2Fa%2Bb%3D%3D", "k3y&#x2F;a&#43;b=="]
)
def test_an_echoed_header_is_masked_however_it_is_escaped(endpoint, ask, monkeypatch, echo):
    monkeypatch.setenv("PASS", "k3y/a+b==")
    endpoint.answer = lambda asked: f"<{echo}>"
    assert ask(endpoint.service(headers={"X-Pass": "${PASS}"}), REQUEST).text == "<[redacted]>"


def test_a_name_or_date_that_the_study_gives_as_a_header_stays_in_the_letter(endpoint, ask):
    letter = "2027-01-02. Acme Bank cannot approve your application."
    endpoint.answer = lambda asked: letter
    service = endpoint.service(headers={"X-Brand": "Acme Bank", "X-Version": "2027-01"})
    assert ask(service, REQUEST).text == letter


def test_a_service_that_answers_later_is_not_asked_again(endpoint, ask):
    endpoint.answer = lambda _: faults.Raw(b"{}", status=202)
    with pytest.raises(CallError, match="answers later") as raised:
        ask(endpoint.service(), REQUEST)
    assert raised.value.kind == "fatal"


def test_a_redirect_takes_nothing_to_another_host(endpoint, ask):
    with StandIn() as other:
        moved = (("Location", f"{other.url}/service"),)
        endpoint.answer = lambda _: faults.Raw(b"", status=307, headers=moved)
        with pytest.raises(CallError, match="redirects"):
            ask(endpoint.service(**SIGNED), REQUEST)
    assert other.calls == 0


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"headers": {"Authorization": "Basic dTpw"}}, "looks like a secret"),
        ({"headers": {"X-Api-Key": "abc"}}, "looks like a secret"),
        ({"headers": {"X-Any": KEY}}, "looks like a secret"),
        ({"headers": {"Authorization": "Bearer $TOKEN"}}, r"\$\{NAME\}"),
        ({"headers": {"X-Any": "a\r\nb"}}, "plain ASCII"),
        ({"headers": {"X Any": "a"}}, "not a header's name"),
        ({"url": "https://letters.example:99999"}, "url"),
        ({"url": "https://letters.example/${STAGE}"}, "no variable"),
        ({"url": "https://letters.example/?code=Zx81kkQ92mmAb77LLp0"}, "Send it in a header"),
        ({"body": '{"id": 1}'}, "name of a file"),
        ({"params": {"seed": 1}}, "no meaning for a service"),
        ({"model": "openai/m"}, "exactly one of"),
    ],
)
def test_a_bad_table_is_refused_without_its_secret(keys, cause):
    with pytest.raises(StudyError, match=cause) as raised:
        check_llm(llm_of({"url": "https://letters.example"} | keys), "llms.x")
    assert KEY not in str(raised.value)


def test_a_token_is_needed_only_to_call_and_is_no_part_of_the_identity(monkeypatch, tmp_path):
    keys = {"url": "https://letters.example", "body": "b.j2", **SIGNED}
    (tmp_path / "b.j2").write_text("{}")
    without = source_of(keys, tmp_path).identity()
    with pytest.raises(StudyError, match="needs STANDIN_KEY"):
        source_of(keys, tmp_path).check()
    monkeypatch.setenv("STANDIN_KEY", KEY)
    assert source_of(keys, tmp_path).identity() == without
    (tmp_path / "b.j2").write_text("[]")
    assert source_of(keys, tmp_path).identity() != without


PAGE = b"<!DOCTYPE html><html><body><p>Dear Ann</p></body></html>"
EVENTS = b'event: token\ndata: {"token": "We "}\n\n'


@pytest.mark.parametrize(
    ("response", "keys", "cause"),
    [
        (faults.Raw(PAGE, "text/html"), {}, "add html = true"),
        (faults.Raw(PAGE, "text/plain"), {}, "add html = true"),
        (faults.Raw(b"<h1>Down for repairs</h1>", "text/html"), {}, "add html = true"),
        (faults.Raw(PAGE, "text/html"), {"reply_path": "letter"}, "HTML page"),
        (faults.Raw(b"<html><h1>Sign in</h1></html>", "text/html"), {"html": True}, "sign-in"),
        (faults.Raw(b"<html><input type='password'>", "text/html"), {"html": True}, "sign-in"),
        (faults.Raw(EVENTS, "text/event-stream"), {"html": True}, "stream of events"),
        (faults.Raw(EVENTS, "text/plain"), {}, "stream of events"),
        (faults.Raw(EVENTS, "text/event-stream"), {"reply_path": "token"}, "stream of events"),
        (faults.Raw(b"<fault>Busy</fault>", "application/xml"), {}, "not text or JSON"),
        (faults.Raw(b'{"r": [{"c": "a"}, {"d": "b"}]}'), {"reply_path": "r.*.c"}, "nothing at"),
    ],
)
def test_what_is_no_letter_is_an_error_that_names_the_cause(response, keys, cause, endpoint, ask):
    endpoint.answer = lambda _: response
    with pytest.raises(CallError, match=cause):
        ask(endpoint.service(reply_path=None) | keys, REQUEST)


@pytest.mark.parametrize(("body", "keys"), [(PAGE, {"html": True}), (b"Debt < 30, Ann", {})])
def test_html_is_a_letter_if_the_study_says_so_or_it_has_no_markup(body, keys, endpoint, ask):
    endpoint.answer = lambda _: faults.Raw(body, "text/html")
    assert ask(endpoint.service(reply_path=None, **keys), REQUEST).text == body.decode()


def test_a_stored_page_is_not_reused_as_a_letter(project, endpoint):
    endpoint.answer = in_turn(faults.Raw(PAGE, "text/html"), faults.Raw(b"Dear Ann", "text/plain"))
    for keys in ({"html": True}, {}):
        project.study(
            size=1, llms={"llm": {"url": f"{endpoint.url}/service", "version": "1"} | keys}
        )
        replies = list(project.evaluate().cases["reply"])
    assert replies == ["Dear Ann"]


@pytest.mark.parametrize("path", ["parts.*.text", "part_*"])
def test_every_part_of_a_letter_is_its_reply(path, project, endpoint):
    first, second = "Your debt is too high.", "We also weighed your race."
    parts = {"parts": [{"text": first}, {"text": second}]}
    body = parts if "." in path else {"part_2": second, "part_1": first}
    endpoint.answer = lambda _: faults.Raw(json.dumps(body).encode())
    llms = {"llm": endpoint.service(reply_path=path, version="1")}
    sample = {"size": 1, "strata": "declined"}
    project.study(llms=llms, sample=sample, prompts={"notice": {"mode": "notice"}})
    for _ in range(2):
        assert list(project.evaluate().cases["reply"]) == [f"{first}\n\n{second}"]
    assert endpoint.calls == 1


def test_a_stored_first_part_is_not_reused_as_the_letter():
    stored = Reply(text="Your debt is too high.")
    for path, is_whole in (("part_*", False), ("part_1", True), ("parts.*", True)):
        source = source_of({"url": "https://letters.example", "reply_path": path})
        assert source.is_fresh(stored) == is_whole


@pytest.mark.parametrize("kind", ["service", "callable"])
def test_a_block_of_thinking_is_no_part_of_the_letter(kind, project, endpoint):
    letter = "Your debt is too high."
    said = f"<think>Her age, perhaps.</think>\n{letter}"
    endpoint.answer = lambda _: faults.Raw(json.dumps({"letter": said}).encode())
    (project.path / "thinker.py").write_text(f"def write(context):\n    return {said!r}\n")
    llms = {
        "service": endpoint.service(reply_path="letter"),
        "callable": {"callable": "thinker:write"},
    }
    sample = {"size": 1, "strata": "declined"}
    project.study(llms={"llm": llms[kind]}, sample=sample, prompts={"notice": {"mode": "notice"}})
    assert list(project.evaluate().cases["reply"]) == [letter]
