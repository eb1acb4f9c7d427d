"""What an HTTP response means: a reply in OpenAI's chat or Responses protocol, or a failure."""

import json
import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from pytest_llmxai.evidence.replies import Reply
from pytest_llmxai.prompts.answers import BROKEN, finish_of, reasons_in
from pytest_llmxai.sources.source import CallError, Kind, Request, estimate_tokens
from pytest_llmxai.study.text import encodable

Document = dict[str, Any]

_RENAMED = {
    "messages": "input",
    "max_tokens": "max_output_tokens",
    "max_completion_tokens": "max_output_tokens",
}
_FINISHES = {"max_output_tokens": "length", "content_filter": "content_filter"}

# A content filter that stops the prompt answers with an error, but it is a refusal.
_FILTERED = re.compile(
    rb'"(content_filter|content_policy_violation|invalid_prompt)\\?"|content filtering policy'
)
_NOT_PARAMETERS = {
    *("messages", "system", "contents", "system_instruction", "systemInstruction", "input"),
    *("instructions", "prompt", "inputs", "schema", "json_schema", "jsonSchema", "tools"),
    *("response_schema", "response_json_schema", "extra_headers", "properties"),
}

QUEUE_FULL = "the account's queue of batches has no room for it"
CONTEXT_FULL = "the prompt and reply do not fit the context"
_SPENT = re.compile(
    r"insufficient_quota|billing_hard_limit|budget_exceeded|credit balance is too low"
    r"|reached your specified [\w ]*usage limits|PerDay|tokens per day"
)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)|invalid_api_key")
_BAD_SETTING = re.compile(
    r"(unsupported|unknown)_(parameter|value)|model_not_found|invalid_json_schema"
    r"|FAILED_PRECONDITION|model identifier is invalid|on-demand throughput|chat template"
)
_PARAMETER = re.compile(r"\b(temperature|top_[pk]|seed|response_format|reasoning_effort)\b")
_TOKEN_LIMIT = re.compile(r"max_?(completion_|output_|new_)?tokens", re.IGNORECASE)
_CONTEXT = re.compile(r"context[ _](length|size|window|limit)|prompt is too long")
_CONTEXT_SIZE = re.compile(r"maximum context length (?:is|of) (\d{1,9})")
# Only a code that is listed is shown, since a server may put anything in that field.
_CODE = re.compile(
    r"\b((invalid_request|authentication|permission|not_found|rate_limit|overloaded|api|server)_error"
    r"|(context_length|rate_limit|token_limit)_exceeded|insufficient_quota|model_not_found"
    r"|(unsupported|unknown|invalid)_(parameter|value|request|api_key|json_schema)"
    r"|INVALID_ARGUMENT|PERMISSION_DENIED|RESOURCE_EXHAUSTED|FAILED_PRECONDITION|UNAVAILABLE"
    r"|DeploymentNotFound|(BadRequest|NotFound)Error)\b"
)


def from_chat(chat_body: Document) -> Document:
    """Unless it is told otherwise, this API keeps each prompt."""
    body: Document = {"store": False} | {_RENAMED.get(n, n): v for n, v in chat_body.items()}
    body["model"] = body["model"].replace("responses/", "")
    if effort := body.pop("reasoning_effort", None):
        body["reasoning"] = {"effort": effort}
    if verbosity := body.pop("verbosity", None):
        body["text"] = {"verbosity": verbosity}
    if wanted := body.pop("response_format", None):
        form = {"type": wanted["type"], **wanted.get("json_schema", {})}
        body["text"] = body.get("text", {}) | {"format": form}
    return body


def as_completion(response: Document) -> Document:
    items, usage = response["output"], response.get("usage") or {}
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    message = {
        "content": parts,
        "refusal": "".join(part.get("refusal", "") for part in parts),
        "tool_calls": [{"function": item} for item in items if item["type"] == "function_call"],
    }
    reason = (response.get("incomplete_details") or {}).get("reason", "")
    finish = "stop" if response["status"] == "completed" else _FINISHES.get(reason, "error")
    counts = {
        "prompt_tokens": usage.get("input_tokens"),
        "completion_tokens": usage.get("output_tokens"),
        "prompt_tokens_details": usage.get("input_tokens_details"),
    }
    return response | {"choices": [{"message": message, "finish_reason": finish}], "usage": counts}


def request_body(params: Document, request: Request) -> Document:
    turns = [{"role": each.role, "content": encodable(each.content)} for each in request.messages]
    return {**params, "messages": turns, **response_format(request.schema)}


def response_format(schema: Document | None) -> Document:
    described = {"name": "reply", "schema": schema, "strict": True}
    return {"response_format": {"type": "json_schema", "json_schema": described}} if schema else {}


def max_tokens(params: Document) -> int:
    names = "max_completion_tokens", "max_tokens", "max_output_tokens"
    return next(filter(None, map(params.get, names)), 0)


def read_response(
    status: int, headers: Any, content: bytes, sent: Document
) -> tuple[Reply, Document]:
    """The reply in a response, and the response as a document. Raises CallError if it has none."""
    document = parse_object(content)
    if status == 400 and _FILTERED.search(content):
        return Reply(text="", finish="refused", sent=sent_params(sent)), document
    if status != 200 or document.get("error"):
        raise http_error(status, headers, content, max_tokens(sent))
    try:
        document = document if "choices" in document else as_completion(document)
        return reply_in(document, document, sent), document
    except (LookupError, TypeError, AttributeError):
        kind = " (text/html)" if "html" in headers.get("content-type", "") else ""
        unread = f"the endpoint's answer{kind} is not a reply. Check api_base and any proxy."
        said = content[:20_000].decode(errors="replace")
        raise CallError(unread, "passing", detail=said, maybe_billed=True) from None


def reply_in(completion: Document, native: Document, sent: Document) -> Reply:
    """`native` is the provider's own response, which keeps facts that a translation loses."""
    choice = completion["choices"][0]
    broken = BROKEN & reasons_in((choice, native))
    if broken or choice.get("error") or native.get("done") is False:
        cause = f'the provider broke off the reply with the reason "{min(broken or {"error"})}".'
        raise CallError(cause, "passing", detail=str(choice.get("error") or ""), maybe_billed=True)
    message = choice["message"]
    refusal = (message.get("provider_specific_fields") or message).get("refusal")
    name = native.get("model") or native.get("modelVersion") or completion.get("model")
    reply = Reply(
        text=_answer(message) or str(refusal or ""),
        finish="refused" if refusal else finish_of((choice, completion, native, sent)),
        answered_by=str(name) if name else None,
        sent=sent_params(sent),
    )
    usage = completion.get("usage") or {}
    if (given_tokens := usage.get("prompt_tokens") or 0) > 0:  # some fill in zeros for unknown
        # Some servers count reasoning, which is billed as output, in the total alone.
        rest = (usage.get("total_tokens") or 0) - given_tokens
        reply.input_tokens = int(given_tokens)
        reply.output_tokens = int(max(usage.get("completion_tokens") or 0, rest, 0))
    return reply


def check_whole_prompt(reply: Reply, native: Document, request: Request, context: object) -> None:
    """Ollama cuts a long prompt to its context, or to half of it, and only its count tells."""
    is_ollama = "done" in native or native.get("system_fingerprint") == "fp_ollama"
    if not is_ollama or (seen := reply.input_tokens or 0) < 64:
        return
    sizes = [context] if isinstance(context, int) else [1024 << power for power in range(9)]
    is_at_limit = any(abs(seen - size) <= 4 or abs(seen - size // 2) <= 4 for size in sizes)
    is_short = estimate_tokens(request.messages) > 1.1 * seen
    if (is_at_limit and is_short) or len(request.text) > 7 * seen:
        raise CallError(
            f"Ollama cut the prompt to {seen:,} tokens. Raise params.num_ctx, or the server's "
            "OLLAMA_CONTEXT_LENGTH.",
            "failed",
        )


def sent_params(sent: Document) -> Document:
    return {
        name: sent_params(value) if isinstance(value, dict) else value
        for name, value in sent.items()
        if name not in _NOT_PARAMETERS
    }


def _answer(message: Document) -> str:
    calls = [each["function"] for each in message.get("tool_calls") or ()]
    if calls := calls or list(filter(None, [message.get("function_call")])):
        given = (each["arguments"] for each in calls)
        return "\n".join(each if isinstance(each, str) else json.dumps(each) for each in given)
    content = message.get("content") or ""
    listed = content if isinstance(content, list) else [content]
    parts = ({"text": each} if isinstance(each, str) else each for each in listed)
    return "".join(it["text"] for it in parts if it.get("type", "text") in ("text", "output_text"))


def parse_object(body: bytes) -> dict[str, Any]:
    """A JSON object, or an empty one for anything else."""
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def http_error(
    status: int, headers: Mapping[str, str], body: bytes, most: int | None = None
) -> CallError:
    """`most` is the max_tokens that was sent, if the request was a chat."""
    text = body[:20_000].decode(errors="replace")
    kind, meaning, remedy = _meaning(
        status, text, "" if most is None else _said(parse_object(body)), most or 0
    )
    code = "".join(f", {found[0]}" for found in _CODE.findall(text)[-1:])
    return CallError(
        f"{meaning} (HTTP {status}{code}). {remedy}".strip(),
        kind,
        detail=text,
        status=status,
        retry_after=_retry_after(headers, text),
        maybe_billed=status in (200, 408, 502, 504, 524),  # the model may have answered meanwhile
    )


def _meaning(status: int, text: str, said: str, most: int) -> tuple[Kind, str, str]:
    if "token_limit_exceeded" in text and status == 400:
        return "failed", QUEUE_FULL, ""
    if status == 402 or (status in (400, 403, 429) and _SPENT.search(text)):
        return "fatal", "the quota or credit is spent", ""
    if status == 407:
        remedy = "Give HTTPS_PROXY or HTTP_PROXY a user and password, or add the host to NO_PROXY."
        return "fatal", "the proxy wants a sign-in", remedy
    if status in (400, 495, 496) and re.search(r"SSL certificate (was sent|error)", text):  # nginx
        remedy = "Name one that it trusts in client_certificate."
        return "fatal", "the server wants a client certificate", remedy
    if status in (401, 403) or _BAD_KEY.search(text):
        return "fatal", "the key or role was refused", ""
    if status in (404, 405):
        return "fatal", "the model or endpoint was not found", ""
    if 300 <= status < 400:
        return "fatal", "the endpoint redirects", "Give the study its final address."
    if status == 429 and "Request too large" in text:
        return "failed", "the request alone is over the rate limit", "Lower params.max_tokens."
    if status in (429, 529):
        return "pushback", "the provider asks for fewer calls", ""
    if status in (408, 409, 424, 425) or not 400 <= status < 500:
        return "passing", "the provider failed", ""
    size = _CONTEXT_SIZE.search(said)
    if size and int(size[1]) <= most:
        remedy = f"Set params.max_tokens lower, such as {int(size[1]) // 4}."
        return "fatal", f"max_tokens is {most:,}, too large for the model's context", remedy
    if _CONTEXT.search(said):
        return "failed", CONTEXT_FULL, "Lower params.max_tokens, or give the LLM a longer context."
    if _TOKEN_LIMIT.search(said):
        return "fatal", "the provider refuses max_tokens", "Set params.max_tokens to what it takes."
    if named := _PARAMETER.search(said):
        return "fatal", f"the provider refuses {named[0]}", "Change it in params."
    if _BAD_SETTING.search(text):
        return "fatal", "the provider refuses the model or a parameter", ""
    return "failed", "the provider refused the request", ""


def _said(document: dict[str, Any]) -> str:
    """The start of the error's message. Further on, some servers quote the whole request."""
    error = document.get("error") or document
    if isinstance(error, dict):
        error = error.get("message") or error.get("Message") or error.get("detail")
    return error.partition("{")[0][:400] if isinstance(error, str) else ""


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    in_body = re.search(r'"retryDelay":\s*"([\d.]+)s"', text)  # Google's way
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif ":" in (value := headers.get("retry-after") or (in_body[1] if in_body else "")):
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        else:
            seconds = float(value)
    except ValueError:
        return None
    return max(seconds, 0) if math.isfinite(seconds) else None
