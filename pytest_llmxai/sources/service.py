"""A team's own HTTP service, and the JSON body that it is sent."""

import json
import os
import re
import secrets
from collections.abc import Sequence
from email.message import Message
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jinja2
import msgspec
from jinja2.sandbox import ImmutableSandboxedEnvironment

from pytest_llmxai.evidence.replies import Reply
from pytest_llmxai.modes import task_for
from pytest_llmxai.prompts.answers import as_reply_text
from pytest_llmxai.prompts.context import Context
from pytest_llmxai.sources import chat
from pytest_llmxai.sources.source import CERTIFICATE_KEYS, CallError, Request, Source
from pytest_llmxai.study import limits
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.paths import DECODER, reply_at
from pytest_llmxai.study.prepared import Progress, show_value
from pytest_llmxai.study.secrets import NAME_OR_DATE, Redactor, refuse_secret, without
from pytest_llmxai.study.spec import Llm
from pytest_llmxai.study.text import encodable, one_line, read_text

if TYPE_CHECKING:
    from pytest_llmxai.sources.http import Response


_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)
_PUBLIC = ("accept", "content-type")
_KEY_IN_QUERY = re.compile(r"[?&](code|sig|signature)=[^&]{16}", re.IGNORECASE)
_LETTER_TYPE = re.compile(r"text/(plain|(x-)?markdown)|.*(json|html).*|application/octet-stream")
_EVENTS = re.compile(r"\s*+((id|retry|event)?:.*+\s++)*+data:")
_PAGE = re.compile(r"\s*(<[?!][^>]*>\s*)*<(!doctype html|html|head|body)\b", re.IGNORECASE)
_TAG = re.compile(r"</[a-z]\w*>|<(br|p|meta|input)\b", re.IGNORECASE)
_SIGN_IN = re.compile(
    r"""type=["']?password|http-equiv=["']?refresh|SAMLRequest"""
    r"|<(title|h1)[^<>]*>[^<]{0,80}\b(sign|log)[ -]?(in|on)\b",
    re.IGNORECASE,
)


class _Json(str):
    """Text that is JSON already."""


class BodyTemplate:
    """`{{ x }}` is text between a JSON string's quotes, and a JSON value anywhere else.

    Each value leaves a marker as the template is rendered. Values go in last, when it is known
    where the strings are, so none can end a string or add a key.
    """

    def __init__(self, source: str, where: str) -> None:
        self._where, self._marker = where, secrets.token_hex(8)
        self._values: list[Any] = []
        self._places = re.compile(rf'{self._marker}(\d+);|\\.|"')
        environment = ImmutableSandboxedEnvironment(
            undefined=jinja2.StrictUndefined, finalize=self._mark
        )
        environment.filters.update(json=_as_json, tojson=_as_json)
        try:
            self._template = environment.from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise StudyError(f"{where}, line {error.lineno}: {error.message}") from None

    def render(self, context: Context) -> bytes:
        self._values, in_string = [], False

        def fill(found: re.Match[str]) -> str:
            nonlocal in_string
            if found[1] is None:
                in_string ^= found[0] == '"'
                return found[0]
            value = self._values[int(found[1])]
            if in_string:
                is_plain = isinstance(value, str | float | None)
                return _as_json(show_value(value) if is_plain else str(_as_json(value)))[1:-1]
            return value if isinstance(value, _Json) else _as_json(value)

        try:
            text = self._places.sub(fill, self._template.render(msgspec.structs.asdict(context)))
            json.loads(text)
        except json.JSONDecodeError as error:
            cause = f"does not give JSON: {error.msg}, at line {error.lineno} of the result"
        except jinja2.UndefinedError as error:
            is_name = re.fullmatch(r"'\w+' is undefined", str(error))  # a key may be a value
            cause = f"fails: {one_line(str(error)) if is_name else 'it reads a key that is absent'}"
        except Exception as error:
            cause = f"fails with {type(error).__name__}"
        else:
            return encodable(text).encode()
        names = ", ".join(context.__struct_fields__)
        raise StudyError(f"{self._where} {cause}. It can use: {names}.")

    @jinja2.pass_context  # or Jinja would mark constants once, as it compiles
    def _mark(self, _: object, value: Any) -> str:
        if self._marker in str(value):  # a macro's output. An undefined value raises here
            return str(value)
        self._values.append(value)
        return f"{self._marker}{len(self._values) - 1};"


def _as_json(value: Any, *_: object, **__: object) -> _Json:
    def plain(other: Any) -> Any:
        return str(other) if isinstance(other, str | jinja2.Undefined) else list(other)

    return _Json(msgspec.json.encode(value, enc_hook=plain).decode())


class Service(Source):
    """`url = "https://..."`. Each case is one POST of JSON."""

    keys = ("url", "headers", "body", "reply_path", "price", "rpm", *CERTIFICATE_KEYS)
    needs_context = True
    _has_answered = False

    @classmethod
    def check_llm(cls, llm: Llm, place: str) -> None:
        if "${" in str(llm.url):
            raise StudyError(f"{place}.url must be as https://host/path, with no variable in it.")
        if found := _KEY_IN_QUERY.search(str(llm.url)):
            raise StudyError(
                f"{place}.url has {found[1]}=, which looks like a secret. Send it in a header, as "
                'headers = { Authorization = "${NAME}" }, from an environment variable.'
            )
        for name, value in llm.headers.items():
            where, literal = f"{place}.headers.{one_line(name)}", _VARIABLE.sub("", value)
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
                raise StudyError(f"{where} is not a header's name. Use letters, digits and -.")
            if re.search(r"\$[{A-Za-z_]|[^ -~]", literal):
                raise StudyError(f"{where} must be plain ASCII, with a variable as ${{NAME}}.")
            try:
                refuse_secret(name if literal == value else "", literal.strip(), where)
            except StudyError:
                raise StudyError(
                    f"{where} looks like a secret, which a study may not hold. Keep it in an "
                    'environment variable, and write "${NAME}" or "Bearer ${NAME}".'
                ) from None
        if llm.body is not None and re.search(r"\n|\{", llm.body):
            raise StudyError(f"{place}.body is the name of a file. Move its text to one.")

    @property
    def destination(self) -> str:  # type: ignore[override]
        sent = f"what {self.llm.body} holds" if self.llm.body else "the id and every feature"
        return f"the service at {one_line(self.llm.named)} is sent {sent}"

    def identity(self) -> object:
        """Headers count as they are written, so a new token keeps the stored replies."""
        return [self.llm.url, self.llm.headers, self._body_text, self.llm.reply_path]

    def is_fresh(self, reply: Reply) -> bool:
        """A store of format 2 may hold a web page, a stream, or only a letter's first part."""
        if self.llm.reply_path:
            return reply.sent == self._parts_read
        return not self._why_no_letter(reply.text, "text/plain")

    def check(self) -> None:
        from pytest_llmxai.sources.http import Http, client_context

        self._http = Http(client_context(self))
        self._headers = {"content-type": "application/json"} | {
            name.lower(): _VARIABLE.sub(lambda found: self._variables[found[1]], value)
            for name, value in self.llm.headers.items()
        }

    def start(self, requests: Sequence[Request], progress: Progress) -> None:
        for request in requests if self._template else ():
            self._body(request)

    async def ask(self, request: Request) -> Reply:
        try:
            body = self._body(request)
        except StudyError as fault:
            raise CallError(str(fault).removeprefix(f"{self.where}."), "failed") from None
        response = await self._http.send(str(self.llm.url), self._headers, body)
        if response.status == 202:
            later = "the service answers later (HTTP 202). Name one that answers in its response."
            raise CallError(later, "fatal", status=202)
        if response.status not in (200, 201, 204):
            error = chat.http_error(*response)
            if response.status == 404 and self._has_answered:  # it lacks just this applicant
                error.kind = "failed"
            words = str(error).replace("the provider", "the service")
            raise error.copy(words.replace("the model or endpoint", "the address or applicant"))
        self._has_answered = True
        secrets = (each for each in self._variables.values() if len(each) >= 6)  # plain ones too
        text = without(self._reply_in(response, request), secrets, request.text)
        return Reply(text=text, answered_by=self.llm.version, sent=self._parts_read)

    async def close(self) -> None:
        await self._http.close()

    @cached_property
    def redactor(self) -> Redactor:
        private = {value for name, value in self._headers.items() if name not in _PUBLIC}
        words = private & {it for it in self.llm.headers.values() if NAME_OR_DATE.fullmatch(it)}
        keys = *(private - words), *self._variables.values()
        return Redactor(*keys, url=self.llm.url, words=sorted(words))

    @cached_property
    def _parts_read(self) -> dict[str, str]:
        """Stored with a reply that was gathered from every key that starts alike."""
        path = self.llm.reply_path or ""
        return {"reply_path": path} if re.search(r"[^.]\*", path) else {}

    @cached_property
    def _variables(self) -> dict[str, str]:
        names = _VARIABLE.findall(" ".join(self.llm.headers.values()))
        values = {name: os.environ.get(name, "").strip() for name in names}
        for name, value in values.items():
            if not re.fullmatch(r"[ -~]+", value):
                raise StudyError(
                    f"{self.where}.headers needs {name}, which is not set, or is not one line of "
                    "ASCII. Export it, or run with --llmxai-replies=replay."
                )
        return values

    @cached_property
    def _body_text(self) -> str | None:
        where = f"{self.where}.body ({self.llm.body})"
        path = self.llm.body and self.study.locate(self.llm.body)
        return read_text(path, where, limits.TEMPLATE_BYTES) if path else None

    @cached_property
    def _template(self) -> BodyTemplate | None:
        text = self._body_text
        return None if text is None else BodyTemplate(text, f"{self.where}.body ({self.llm.body})")

    def _body(self, request: Request) -> bytes:
        assert request.context is not None
        if self._template:
            return self._template.render(request.context)
        return msgspec.json.encode(request.context)

    def _reply_in(self, response: "Response", request: Request) -> str:
        from pytest_llmxai.data.tables.rows import cleaned

        assert request.context is not None
        header, path = Message(), self.llm.reply_path
        header["content-type"] = response.headers.get("content-type", "")
        kind, said = header.get_content_type(), response.body[:20_000].decode(errors="replace")
        try:
            text = response.body.decode(header.get_content_charset("utf-8")).removeprefix("\ufeff")
            if path is not None:
                is_prose = task_for(request.context.mode).is_prose
                return as_reply_text(reply_at(DECODER.decode(text), path, is_prose, clean=cleaned))
            if "json" in kind and isinstance(document := DECODER.decode(text), str | list):
                text = as_reply_text(document)
            if not (why := self._why_no_letter(text, kind)):
                return text
        except (ValueError, LookupError, RecursionError):
            lack = f'has nothing at reply_path "{path}"' if path else "is not what its type says"
            why = self._why_no_letter(said, kind) or f"{lack}."
        raise CallError(f"the response {why}", "failed", detail=said, status=200)

    def _why_no_letter(self, text: str, kind: str) -> str | None:
        """The text counts beside its type, since some frameworks call any text HTML."""
        if kind == "text/event-stream" or _EVENTS.match(text):
            return "is a stream of events. Have the service answer with the whole letter."
        if _PAGE.match(text) or ("html" in kind and _TAG.search(text)):
            if _SIGN_IN.search(text):
                return "is an HTML sign-in page. Check the headers and any proxy."
            if self.llm.reply_path:
                return "is an HTML page, and reply_path needs JSON. Check url and any proxy."
            if not self.llm.html:
                return "is an HTML page. If the letters are HTML, add html = true to this LLM."
        return None if _LETTER_TYPE.fullmatch(kind) else "has a type that is not text or JSON."
