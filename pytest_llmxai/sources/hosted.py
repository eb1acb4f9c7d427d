"""An LLM at a provider or behind a gateway, and what its calls cost."""

import os
import re
from contextlib import suppress
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from pytest_llmxai.evidence.replies import Reply
from pytest_llmxai.sources import chat
from pytest_llmxai.sources.route import (
    PROVIDERS,
    Route,
    check_param_values,
    check_route,
    default_params,
    fitted_params,
    resolve,
    table_entry,
)
from pytest_llmxai.sources.source import CERTIFICATE_KEYS, Request, Source
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.secrets import Redactor
from pytest_llmxai.study.spec import Llm, Study
from pytest_llmxai.study.text import encodable, one_line

if TYPE_CHECKING:
    from pytest_llmxai.sources.direct import DirectClient


# Where a batch can be uploaded, created, listed and collected with no bucket of the user's.
BATCH_SIZES = {"openai": 50_000, "azure": 100_000}
# Tokens that a provider adds: roles and chat template, and Anthropic's preamble for a schema.
_CALL_OVERHEAD, _MESSAGE_OVERHEAD, _SCHEMA_OVERHEAD = 128, 16, 1024
_URL_SECRET = re.compile(
    r"(?<=//)[^/]*@|(?<=[?&])[\w-]*(?:key|token|secret|sig|code|password)=[^&]*", re.IGNORECASE
)
_LOCATES = re.compile(r"_(BASE|URL|ENDPOINT|HOST|REGION|VERSION|PROJECT|(PROJECT|ACCOUNT)_ID)$")
_OPENAI_MODEL = re.compile(r"(^|/)o\d|gpt-|chat-latest|codex|computer-use|daybreak")
_NOTICE_DAYS = 180

_LONG_PROMPT = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")
_DEARER_TIERS = {"priority": "_priority", "fast": "_priority", "ultrafast": "_ultrafast"}
_UPLIFTS = {
    "https://eu.api.openai.com": "regional_processing_uplift_multiplier_eu",
    "https://us.api.openai.com": "regional_processing_uplift_multiplier_us",
    "https://gov.api.openai.com": "fedramp_uplift_multiplier",
}


class Tariff:
    """List prices with every surcharge and no discount for cached input: never below the bill."""

    def __init__(self, llm: Llm, route: Route, entry: dict[str, Any]) -> None:
        params = llm.params | llm.params.get("extra_body", {})
        self._entry, self._tier = entry, _DEARER_TIERS.get(str(params.get("service_tier")), "")
        uplifts = [entry.get(_UPLIFTS.get((route.endpoint or "").removesuffix("/v1"), ""))]
        if route.place.get("vertex_location", "global") != "global":
            uplifts.append(entry.get("regional_endpoint_uplift_multiplier"))
        by_setting = entry.get("provider_specific_entry", {})  # Anthropic's
        uplifts += [by_setting.get(str(params.get(name))) for name in ("speed", "inference_geo")]
        self._factor = 0.5 if llm.batch else 1.0  # what OpenAI and Azure charge for a batch
        for uplift in filter(None, uplifts):
            self._factor *= uplift
        is_cached_long = re.search(r"'(1h|24h)'", str(params))
        self._cache_lifetimes = ("", "_above_1hr", "_above_12hr") if is_cached_long else ("",)
        if llm.price:
            rates = llm.price.input / 1e6, llm.price.output / 1e6
            self._entry = dict(zip(("input_cost_per_token", "output_cost_per_token"), rates))  # noqa: B905
            self._tier, self._factor = "", 1.0
        self._is_known = bool(llm.price) or self._lists(self._tier)
        found = filter(None, map(_LONG_PROMPT.fullmatch, self._entry))
        self._lengths = [(-1, ""), *((int(each[2]) * 1000, each[1]) for each in found)]

    def cost(self, input_tokens: int, output_tokens: int, written: int = 0) -> float | None:
        """`written` is how many of the input tokens went into the provider's cache."""
        if not self._is_known:
            return None
        lengths = [suffix for size, suffix in self._lengths if input_tokens > size]

        def rate(*names: str) -> float:
            keys = (
                n + length + tier for n in names for length in lengths for tier in ("", self._tier)
            )
            return float(max(self._entry.get(key) or 0 for key in keys))

        total = input_tokens * rate("input_cost_per_token")
        total += output_tokens * rate("output_cost_per_token", "output_cost_per_reasoning_token")
        if written:
            writing = rate(
                *(
                    f"cache_creation_input_token_cost{lifetime}"
                    for lifetime in self._cache_lifetimes
                )
            )
            total += written * max(writing - rate("input_cost_per_token"), 0)
        return total * self._factor

    def billed(
        self, input_tokens: int, output_tokens: int, response: dict[str, Any]
    ) -> float | None:
        """A project's own settings can choose a dearer tier. Later calls then reserve for it."""
        served = _DEARER_TIERS.get(str(response.get("service_tier")), "")
        if served > self._tier and self._lists(served):  # the suffixes sort by price
            self._tier = served
        usage = response["usage"]
        details = usage.get("prompt_tokens_details") or {}
        written = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")
        return self.cost(input_tokens, output_tokens, written if isinstance(written, int) else 0)

    def _lists(self, tier: str) -> bool:
        return all(self._entry.get(f"{side}_cost_per_token{tier}") for side in ("input", "output"))


class Hosted(Source):
    """`model = "provider/name"`. A gateway, and most calls to OpenAI and Azure, need no litellm."""

    keys = (*Source.keys, "api_base", "api_key_env", "structured", "batch", *CERTIFICATE_KEYS)

    def __init__(self, llm: Llm, study: Study, where: str) -> None:
        super().__init__(llm, study, where)
        self.route, self.is_kept = resolve(llm), True
        self._is_gateway = bool(llm.api_base) and self.route.provider == "openai"

    @classmethod
    def check_llm(cls, llm: Llm, place: str) -> None:
        if llm.batch and resolve(llm).provider not in BATCH_SIZES:
            providers = " and ".join(BATCH_SIZES)
            raise StudyError(f"{place}.batch works only with {providers} models. Remove it.")

    def identity(self) -> object:
        """It needs no key and no litellm. A change here would lose every stored reply."""
        route = self.route
        described = {
            "model": route.model,
            "endpoint": route.endpoint and _URL_SECRET.sub("", route.endpoint),
            "params": default_params(self.llm) | self.llm.params | route.place,
        }
        if route.provider and route.provider not in PROVIDERS:
            # litellm names each provider's variables after it, but in no one pattern.
            prefix = route.provider.partition("_")[0].upper()
            described["environment"] = {
                name: _URL_SECRET.sub("", value)
                for name, value in sorted(os.environ.items())
                if name.startswith(prefix) and _LOCATES.search(name)
            }
        return described

    def check(self) -> None:
        _ = self.client

    async def ask(self, request: Request) -> Reply:
        reply, document = await self.client.complete(request)
        chat.check_whole_prompt(reply, document, request, self.llm.params.get("num_ctx"))
        return self.completed(reply, document)

    def completed(self, reply: Reply, document: chat.Document) -> Reply:
        """Add what a reply cost, whether it came alone or in a batch."""
        reply.answered_by = reply.answered_by and one_line(self.redactor.reply(reply.answered_by))
        if reply.input_tokens:
            reply.cost = self.tariff.billed(reply.input_tokens, reply.output_tokens or 0, document)
        return reply

    async def close(self) -> None:
        await self.client.http.close()

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        return self.tariff.cost(input_tokens, output_tokens)

    def worst_cost(self, request: Request) -> float | None:
        """No tokenizer makes more than one token of a byte, and each may be written to a cache."""
        tokens = _CALL_OVERHEAD + _MESSAGE_OVERHEAD * len(request.messages)
        tokens += len(encodable(request.text).encode())
        if request.schema is not None:
            tokens += _SCHEMA_OVERHEAD + len(msgspec.json.encode(request.schema))
        return self.tariff.cost(tokens, chat.max_tokens(self.params), written=tokens)

    def warnings(self) -> list[str]:
        with suppress(KeyError, ValueError):
            day = date.fromisoformat(table_entry(self.llm, self.route)["deprecation_date"])
            if (left := (day - date.today()).days) <= _NOTICE_DAYS:
                verb = "retires" if left > 0 else "was retired"
                return [f"{self.route.model} {verb} on {day}, by litellm's table of models."]
        return []

    @cached_property
    def client(self) -> "DirectClient":
        from pytest_llmxai.sources.direct import DirectClient, KnownClient, known_request

        check_route(self.llm, self.route, self.where)
        if self._is_gateway:
            return DirectClient(self, self.route, self.entry)
        if known := known_request(self.llm, self.route, self.entry, self.where):
            return KnownClient(self, self.route, self.entry, known)
        from pytest_llmxai.sources.through_litellm import LitellmClient

        return LitellmClient(self, self.route, self.entry)

    @cached_property
    def entry(self) -> dict[str, Any]:
        """The model's row in litellm's table. A gateway's model with a price needs none."""
        check_param_values(self.llm, self.where)
        is_openai = "base_model" in self.llm.params or _OPENAI_MODEL.search(self.route.name)
        is_own = self._is_gateway and self.llm.price and not is_openai
        return {} if is_own else table_entry(self.llm, self.route)

    @cached_property
    def params(self) -> dict[str, Any]:
        return fitted_params(self.llm, self.route, self.entry)

    @cached_property
    def tariff(self) -> Tariff:
        return Tariff(self.llm, self.route, self.entry)

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor(self.client.key, url=self.route.endpoint)
