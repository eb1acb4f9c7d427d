"""Calls straight to a gateway, or to OpenAI or Azure where we can write them as litellm would.

Importing litellm takes seconds, and it costs more for each call than all our other work. It stays
the authority: a test compares these requests with its own, and any other is left to it.
"""

import os
import re
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace
from yarl import URL

from pytest_llmxai.evidence.replies import Reply
from pytest_llmxai.sources import chat
from pytest_llmxai.sources.http import Http, client_context
from pytest_llmxai.sources.route import (
    TOKEN_LIMITS,
    Route,
    as_sent,
    check_param_names,
    choose_key,
    fitted_params,
    table_entry,
)
from pytest_llmxai.sources.source import Request, Source
from pytest_llmxai.study.secrets import NO_KEY
from pytest_llmxai.study.spec import Llm

_FAMILIES = {
    "o": re.compile(r"o[134](-mini)?(-[\d-]{10})?"),
    "gpt": re.compile(r"gpt-[56](\.\d+)?(-(mini|nano|sol|terra|luna|astra))?(-[\d-]{10})?"),
    # litellm guesses a model's kind from such parts of its name, even of a deployment's.
    "plain": re.compile(
        r"(?!.*(o\d|gpt-?[5-9]|latest|audio|search|realtime|codex|claude|mistral|command|router))"
        r"(ft:gpt-[\w.:-]+|[\w.-]+)",
        re.ASCII | re.IGNORECASE,
    ),
}
_COMMON = {*TOKEN_LIMITS, "temperature", "seed", "store", "extra_headers", "extra_body"}
_PARAMETERS = {
    "o": {*_COMMON, "reasoning_effort"},
    "gpt": {*_COMMON, "reasoning_effort", "verbosity"},
    "plain": {*_COMMON, "top_p", "stop", "presence_penalty", "frequency_penalty"},
}
_USUAL_EFFORTS = ("low", "medium", "high")
_MOST_STOPS = 4
_AZURE_ENDPOINT = re.compile(r"https?://[\w.:-]+(/openai/v1)?")
_AZURE_VERSION = re.compile(r"v1|\d{4}-\d\d-\d\d(-preview)?")
_FIRST_WITH_SCHEMAS = "2024-08"  # before this version, litellm asks Azure through a tool
_ADDS_HEADERS = re.compile(r"OPENAI_(ORG|PROJECT|CUSTOM)")


class KnownRequest(NamedTuple):
    """What litellm would make of an LLM's requests."""

    params: dict[str, Any]  # as they are sent
    lacks_system_role: bool  # a system message is then sent as the user's


class DirectClient:
    """Making one checks the parameters and the key, and sends nothing."""

    def __init__(self, source: Source, route: Route, entry: chat.Document) -> None:
        self.source, self.route, self.http = source, route, Http(client_context(source))
        self._given = fitted_params(source.llm, route, entry)
        self.params = {"model": route.name} | self._sent_params()
        self.key = choose_key(source.llm, route, source.where)
        given = {"openai-organization": self._given.get("organization")}
        if self.key and self.key != NO_KEY:
            is_azure = self.route.provider == "azure"
            given |= {"api-key": self.key} if is_azure else {"authorization": f"Bearer {self.key}"}
        given |= self._given.get("extra_headers", {})
        self.headers = {name.lower(): str(value) for name, value in given.items() if value}
        self._json_headers = {"content-type": "application/json"} | self.headers
        lacks_chat = entry.get("mode") == "responses" or "responses/" in self.route.name
        self._is_responses = lacks_chat and self.route.provider in ("openai", "azure")
        self._url = self.url("responses" if self._is_responses else "chat/completions")

    def url(self, path: str) -> URL:
        base = URL(self.route.endpoint or "")
        return base.with_path(
            f"{base.path.rstrip('/').removesuffix('/chat/completions')}/{path}", keep_query=True
        )

    async def complete(self, request: Request) -> tuple[Reply, chat.Document]:
        body = chat.request_body(self.params, request)
        body = chat.from_chat(body) if self._is_responses else body
        response = await self.http.send(self._url, self._json_headers, msgspec.json.encode(body))
        return chat.read_response(*response, body)

    def _sent_params(self) -> chat.Document:
        check_param_names(self.source.llm, self.source.where, is_open=self.route.custom)
        return as_sent(self._given)


class KnownClient(DirectClient):
    """Calls to OpenAI or Azure, written as litellm would write them."""

    def __init__(
        self, source: Source, route: Route, entry: chat.Document, known: KnownRequest
    ) -> None:
        self._known = known
        super().__init__(source, route, entry)
        version = self.route.place.get("api_version")
        if version == "v1":
            key = self._json_headers.pop("api-key")
            self._json_headers.setdefault("authorization", f"Bearer {key}")
            is_whole = str(self.route.endpoint).endswith("/openai/v1")
            self._url = self._url if is_whole else self.url("openai/v1/chat/completions")
        elif version:
            path = f"openai/deployments/{self.route.name}/chat/completions"
            self._url = self.url(path).with_query({"api-version": version})

    async def complete(self, request: Request) -> tuple[Reply, chat.Document]:
        if self._known.lacks_system_role:
            turns = [
                it if it.role != "system" else replace(it, role="user") for it in request.messages
            ]
            request = replace(request, messages=turns)
        return await super().complete(request)

    def _sent_params(self) -> chat.Document:
        return self._known.params


def known_request(llm: Llm, route: Route, entry: dict[str, Any], where: str) -> KnownRequest | None:
    """None if only litellm can tell. Raises StudyError for a missing key."""
    if not _is_known_route(route) or choose_key(llm, route, where) in (None, NO_KEY):
        return None
    name = str(llm.params.get("base_model", route.name)).removeprefix("azure/")
    family = _family(name)
    if (
        family is None
        or (route.name != name and _family(route.name) != "plain")
        or entry.get("mode", "chat") != "chat"
        or not _are_known_params(llm.params, family, route)
        or (llm.structured and not _takes_schema(name, route, entry))
    ):
        return None
    params = fitted_params(llm, route, entry)
    if family != "plain":
        if route.provider == "azure":  # litellm fills the gaps of Azure's row from OpenAI's
            entry = table_entry(Llm(), replace(route, provider="openai", name=name)) | entry
        effort = params.get("reasoning_effort", entry.get("default_reasoning_effort"))
        if not _takes_effort(effort, entry) or ("temperature" in llm.params and effort != "none"):
            return None
        if effort != "none":
            params.pop("temperature", None)
        if "max_tokens" in params:
            params["max_completion_tokens"] = params.pop("max_tokens")
    lacks_system = _family(route.name) == "o" and not entry.get("supports_system_messages")
    return KnownRequest(as_sent(params), lacks_system)


def _family(name: str) -> str | None:
    return next((family for family, names in _FAMILIES.items() if names.fullmatch(name)), None)


def _is_known_route(route: Route) -> bool:
    endpoint = route.endpoint or ""
    if any(map(_ADDS_HEADERS.match, os.environ)) or re.search(r"[?#@]", endpoint):
        return False
    if route.provider != "azure":
        return route.provider == "openai"
    found, version = _AZURE_ENDPOINT.fullmatch(endpoint), route.place["api_version"]
    return bool(found and _AZURE_VERSION.fullmatch(version) and (version == "v1" or not found[1]))


def _are_known_params(params: dict[str, Any], family: str, route: Route) -> bool:
    located = {"api_version", "base_model"} if route.provider == "azure" else set()
    return (
        params.keys() <= _PARAMETERS[family] | located
        and not params.keys() >= set(TOKEN_LIMITS)
        and not (isinstance(stops := params.get("stop"), list) and len(stops) > _MOST_STOPS)
        and all(each and isinstance(each, str) for each in params.get("extra_headers", {}).values())
    )


def _takes_schema(name: str, route: Route, entry: dict[str, Any]) -> bool:
    is_old = route.place.get("api_version", "v1") < _FIRST_WITH_SCHEMAS
    is_listed = not entry or entry.get("supports_response_schema", False)
    return is_listed and not is_old and "gpt-3" not in f"{name} {route.name}"


def _takes_effort(effort: object, entry: dict[str, Any]) -> bool:
    """Whether litellm's table has a model that reasons at this effort, which may be its default."""
    if not entry.get("supports_reasoning"):
        return False
    return effort is None or (
        effort in (*_USUAL_EFFORTS, "none", "minimal")
        and effort in entry.get("reasoning_effort_levels", [effort])
        and entry.get(f"supports_{effort}_reasoning_effort", effort in _USUAL_EFFORTS)
    )
