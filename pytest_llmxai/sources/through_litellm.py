"""Calls through litellm, which signs in and translates, over our own HTTP client.

litellm flattens statuses and finish reasons, and repeats some requests. So a call is sent once,
and is judged by the HTTP response itself.
"""

import logging
import os
import re
import warnings
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

import httpx
import msgspec
from yarl import URL

from pytest_llmxai.evidence.replies import Reply
from pytest_llmxai.sources import chat
from pytest_llmxai.sources.direct import DirectClient
from pytest_llmxai.sources.http import Http, Response
from pytest_llmxai.sources.route import (
    CONNECTION_PARAMS,
    PROVIDERS,
    Route,
    as_sent,
    check_param_names,
    no_key,
)
from pytest_llmxai.sources.source import CallError, Request, Source
from pytest_llmxai.study.errors import StudyError, suggest
from pytest_llmxai.study.secrets import SECRET_NAME
from pytest_llmxai.study.text import one_line

_GEMINI = ("top_k", "safety_settings", "thinkingConfig", "labels")
_NATIVE = {
    "anthropic": ("top_k", "output_config"),
    "gemini": _GEMINI,
    "vertex_ai": _GEMINI,
    "bedrock": ("top_k", "guardrailConfig", "performanceConfig", "requestMetadata", "model_id"),
}
_WHOLE_PROMPT = {"truncate": False, "shift": False}  # Ollama cuts a long one by default
_HOP_HEADERS = {"host", "accept-encoding", "connection", "transfer-encoding", "content-length"}
_SECRET_HEADER = re.compile(r"authorization|api-key|security-token")


@dataclass
class _HttpCall:
    """The one HTTP request of a call, and what came of it."""

    http: Http
    request: httpx.Request | None = None
    sent: bytes = b""
    outcome: Response | CallError | None = None


_http_call: ContextVar[_HttpCall] = ContextVar("call")


class _Transport(httpx.AsyncBaseTransport):
    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        call = _http_call.get()
        if call.request is not None:
            raise httpx.RequestError("a call is sent once")
        call.request, call.sent = request, await request.aread()
        if request.url.path.endswith(("/api/chat", "/api/generate")):
            call.sent = msgspec.json.encode(_WHOLE_PROMPT | chat.parse_object(call.sent))
        url = URL(str(request.url), encoded=True)  # as signed, for AWS
        headers = {name: text for name, text in request.headers.items() if name not in _HOP_HEADERS}
        try:
            response = await call.http.send(url, headers, call.sent or None, request.method)
        except CallError as error:
            call.outcome = error
            raise httpx.RequestError("no response") from None
        call.outcome = response
        kind = {"content-type": "application/json"}
        return httpx.Response(response.status, headers=kind, content=response.body)


_HTTP = httpx.AsyncClient(transport=_Transport(), trust_env=False, timeout=None)


@cache
def load() -> Any:
    """litellm, set to read no `.env`, fetch nothing and print nothing. For the worker process."""
    os.environ.update(
        LITELLM_MODE="PRODUCTION",
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
        LITELLM_OFFLINE_MODE="True",
        LITELLM_LOG="CRITICAL",
        EXPERIMENTAL_OPENAI_BASE_LLM_HTTP_HANDLER="True",  # faster than OpenAI's SDK
    )
    # These would change the address or the request without changing the store's key.
    for name in ("DROP_PARAMS", "MODIFY_PARAMS", "ANTHROPIC_DISABLE_URL_SUFFIX"):
        os.environ.pop(f"LITELLM_{name}", None)
    for name in ("USE_LITELLM_PROXY", "OPENAI_LOG"):
        os.environ.pop(name, None)
    import litellm

    litellm.suppress_debug_info, litellm.aclient_session = True, _HTTP
    for name in ("LiteLLM", "LiteLLM Router", "LiteLLM Proxy"):
        logging.getLogger(name).disabled = True
    warnings.filterwarnings("ignore", message="Pydantic serializer warnings")
    return litellm


class LitellmClient(DirectClient):
    """The direct client's checks and reading, with litellm in between."""

    def __init__(self, source: Source, route: Route, entry: chat.Document) -> None:
        self._litellm = load()
        super().__init__(source, route, entry)
        self._given |= {
            "model": route.model,
            "api_base": route.endpoint,
            "api_key": self.key,
            "timeout": source.timeout + 1,  # for each read; our own deadline comes first
            "max_retries": 0,
            "no-log": True,
        }
        if self._is_responses or not route.provider.startswith("azure"):
            self._given["client"] = self._litellm.AsyncHTTPHandler(client=_HTTP)
        if "tools" in self._given and route.provider in ("openai", "azure"):
            self._given.setdefault("store", False)  # litellm may then choose the Responses API
        if route.provider == "bedrock" and route.endpoint:  # or the environment's would win
            self._given["aws_bedrock_runtime_endpoint"] = route.endpoint
        if route.provider == "azure" and self.key is None:
            token = self._given["azure_ad_token"] = os.getenv("AZURE_AD_TOKEN", "").strip() or None
            self._litellm.enable_azure_ad_token_refresh = not token
        if route.provider not in PROVIDERS and self.key is None:
            found = self._litellm.validate_environment(route.model, api_base=route.endpoint)
            for variable in filter(SECRET_NAME.search, found["missing_keys"]):
                raise no_key(route, variable, source.where)

    async def complete(self, request: Request) -> tuple[Reply, chat.Document]:
        _http_call.set(call := _HttpCall(self.http))
        # A copy, because litellm rewrites the schema in place for some providers.
        copy = msgspec.structs.replace(request, schema=msgspec.to_builtins(request.schema))
        body = chat.request_body(self._given, copy)
        try:
            if self._is_responses:  # litellm's own bridge to that API would drop our client
                answer = await self._litellm.aresponses(**chat.from_chat(body))
            else:
                answer = await self._litellm.acompletion(**body)
        except Exception as error:
            answer = error
        headers = call.request.headers.items() if call.request else ()
        keys = [text.removeprefix("Bearer ") for n, text in headers if _SECRET_HEADER.search(n)]
        try:
            reply, document = self._read(answer, call)
        except CallError as error:
            error.detail = self.source.redactor.reply(error.detail, "", keys)
            raise
        reply.text = self.source.redactor.reply(reply.text, request.text, keys)
        return reply, document

    def _read(self, answer: Any, call: _HttpCall) -> tuple[Reply, chat.Document]:
        response, sent = call.outcome, chat.parse_object(call.sent) or self.params
        if isinstance(response, CallError):
            raise response
        native = chat.parse_object(response.body) if response else {}
        has_failed = isinstance(answer, Exception) or not getattr(answer, "choices", None)
        if response and (has_failed or "choices" in native):
            return chat.read_response(*response, sent)
        if not has_failed:
            completion = answer.model_dump()
            return chat.reply_in(completion, native, sent), native | {"usage": completion["usage"]}
        # It failed while signing in, or litellm reached the provider by a way of its own.
        said, status = str(answer).partition("Traceback")[0], getattr(answer, "status_code", 500)
        if re.search(r"credential|api[ _]?key|authenticat|No module named", said, re.IGNORECASE):
            raise CallError("signing in failed.", "fatal", detail=said)  # litellm calls it a 500
        headers = getattr(answer, "litellm_response_headers", None) or {}
        error = chat.http_error(int(status or 500), headers, said.encode())
        error.maybe_billed = error.kind == "passing"
        raise error

    def _sent_params(self) -> chat.Document:
        llm, route, where = self.source.llm, self.route, self.source.where
        providers = [getattr(each, "value", each) for each in self._litellm.provider_list]
        if route.provider not in providers:
            raise StudyError(
                f'{where}.model names the provider "{one_line(route.provider)}", which litellm '
                f"does not know. {suggest(route.provider, [*PROVIDERS, *providers])} For a server "
                'that speaks OpenAI\'s protocol, write "openai/" before the name and set api_base.'
            )
        known = self._litellm.get_supported_openai_params(route.name, route.provider) or ()
        check_param_names(
            llm,
            where,
            is_open=route.custom or route.provider not in PROVIDERS,
            also_known=(*known, *_NATIVE.get(route.provider, ())),
            also_reserved=self._litellm.all_litellm_params,
        )
        if "temperature" not in llm.params and isinstance(self._translate({}), str):
            self._given.pop("temperature", None)
        if isinstance(translated := self._translate({}), str):
            raise StudyError(f"{where}.params: {translated} Change or remove the parameter.")
        thinking, most = translated.get("thinking"), chat.max_tokens(self._given)
        if isinstance(thinking, dict) and (budget := thinking.get("budget_tokens") or 0) >= most:
            raise StudyError(
                f"{where}.params: reasoning may take {budget:,} tokens, and max_tokens is "
                f"{most:,}. Set params.max_tokens above that."
            )
        schema = chat.response_format({"type": "object"})
        if llm.structured and isinstance(self._translate(schema), str):
            raise StudyError(f"{where}: {route.model} cannot enforce a schema. Remove structured.")
        return as_sent(translated)

    def _translate(self, more: chat.Document) -> chat.Document | str:
        """The parameters as litellm would send them, or its objection."""
        unread = CONNECTION_PARAMS - {"api_version", "base_model", "allowed_openai_params"}
        given = {name: value for name, value in self._given.items() if name not in unread} | more
        try:
            route = {"model": self.route.name, "custom_llm_provider": self.route.provider}
            return dict(self._litellm.get_optional_params(**route, **given))
        except Exception as error:  # litellm raises many types for a bad value
            said = str(error).removeprefix("litellm.UnsupportedParamsError: ")
            return one_line(said.partition("To drop")[0], 300)
