"""The batch API of OpenAI and Azure. The caller stores a batch's id and does the waiting."""

import asyncio
import itertools
import json
import os
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar
from urllib.parse import quote

import aiohttp
import msgspec

from pytest_llmxai.calls.caller import ReplyRecorder, Unwanted, Wanted, backoff
from pytest_llmxai.calls.pacing import Budget
from pytest_llmxai.evidence.replies import Reply
from pytest_llmxai.sources import chat
from pytest_llmxai.sources.asking import attempt, cleaned_reply, masked_error
from pytest_llmxai.sources.chat import QUEUE_FULL, Document
from pytest_llmxai.sources.hosted import BATCH_SIZES, Hosted
from pytest_llmxai.sources.source import CallError, Request, Source
from pytest_llmxai.store import queries
from pytest_llmxai.study import limits
from pytest_llmxai.study.prepared import Progress
from pytest_llmxai.study.text import count, one_line

Results = dict[str, Reply | CallError]

MOST_BYTES = 200_000_000
_RESULT_BYTES = 1 << 30
_TRANSFER_SECONDS = 900
_ENDED = ("completed", "failed", "expired", "cancelled")

T = TypeVar("T")

_FIRST_QUIET, _LONGEST_QUIET = 0.2, 60.0  # seconds with no new request, before a batch is sent
_FIRST_POLL, _SLOWEST_POLL = 0.25, 60.0
_LONGEST_OUTAGE = 1800.0
_ASKED_AGAIN = "The next run asks again."


class Batches:
    """The batch API of OpenAI and Azure. A method tries once, and raises CallError if it fails."""

    def __init__(self, source: Hosted) -> None:
        self._source, self._client = source, source.client
        self._is_azure = source.route.provider == "azure"
        self._path = "/chat/completions" if self._is_azure else "/v1/chat/completions"

    def split(self, requests: Sequence[Request], most: int | None = None) -> list[list[Request]]:
        """The requests in order, in as few batches as the limits allow."""
        most = most or BATCH_SIZES[self._source.route.provider]
        parts: list[list[Request]] = []
        size = 0
        for request in requests:
            length = len(self._line(request))
            if not parts or len(parts[-1]) == most or size + length > MOST_BYTES:
                parts.append([])
                size = 0
            parts[-1].append(request)
            size += length
        return parts

    async def submit(self, requests: Sequence[Request], token: str) -> str:
        """If this fails with `maybe_billed`, the batch may exist: `find` it before trying again."""
        form = aiohttp.FormData({"purpose": "batch"})
        lines = b"".join(map(self._line, requests))
        form.add_field("file", lines, content_type="application/jsonl", filename="requests.jsonl")
        file = await self._object("files", form)
        for _ in range(_TRANSFER_SECONDS):
            if file.get("status") not in ("pending", "running"):  # Azure imports it before its use
                break
            await asyncio.sleep(1)
            file = await self._object(f"files/{file['id']}")
        order = {"completion_window": "24h", "endpoint": self._path, "input_file_id": file["id"]}
        order["metadata"] = {"llmxai": token}
        return str((await self._object("batches", aiohttp.JsonPayload(order)))["id"])

    async def find(self, token: str) -> str | None:
        """The newest batch that was submitted with this token."""
        query = {"limit": "100"}
        while True:
            page = await self._object("batches", query=query, needed="data")
            for batch in page["data"]:
                if (batch.get("metadata") or {}).get("llmxai") == token:
                    return str(batch["id"])
            if not (page.get("has_more") and page["data"]):
                return None
            query["after"] = page["data"][-1]["id"]

    async def poll(self, batch_id: str) -> Results | None:
        """None while it runs. An expired or cancelled batch keeps what it finished."""
        batch = await self._object(f"batches/{quote(batch_id, safe='')}", needed="status")
        if batch["status"] not in _ENDED:
            return None
        sent = {key: line["body"] for key, line in await self._lines(batch.get("input_file_id"))}
        results: Results = dict.fromkeys(sent, masked_error(self._source, _unanswered(batch)))
        for name in ("error_file_id", "output_file_id"):
            for key, line in await self._lines(batch.get(name)):
                if line.get("response") or batch["status"] == "completed":
                    results[key] = self._outcome(batch, line, sent.get(key, self._client.params))
        return results

    def _line(self, request: Request) -> bytes:
        body = chat.request_body(self._client.params, request)
        line = {"custom_id": request.key, "method": "POST", "url": self._path, "body": body}
        return msgspec.json.encode(line) + b"\n"

    def _outcome(self, batch: Document, line: Document, sent: Document) -> Reply | CallError:
        response = line.get("response") or {}
        content = json.dumps(response.get("body") or {"error": line.get("error")}).encode()
        try:
            read = chat.read_response(response.get("status_code") or 400, {}, content, sent)
        except CallError as error:
            return masked_error(self._source, error)
        prompt = "\n".join(message["content"] for message in sent.get("messages", ()))
        reply = cleaned_reply(self._source, self._source.completed(*read), prompt)
        reply.asked_at = float(batch["created_at"])
        return reply

    async def _lines(self, file_id: str | None) -> Iterator[tuple[str, Document]]:
        try:
            file = await self._call(f"files/{file_id}/content") if file_id else b""
        except CallError as error:
            if error.status != 404:
                raise
            file = b""  # providers delete files in time, and waiting will not bring one back
        lines = map(chat.parse_object, file.splitlines())
        return ((line["custom_id"], line) for line in lines if line.get("custom_id"))

    async def _object(
        self, path: str, body: object = None, query: Document | None = None, needed: str = "id"
    ) -> Document:
        if needed not in (found := chat.parse_object(await self._call(path, body, query))):
            unread = "the endpoint's answer is not of a batch API. Check api_base and any proxy."
            raise CallError(unread, "passing", maybe_billed=True)
        return found

    async def _call(self, path: str, body: object = None, query: Document | None = None) -> bytes:
        async def send() -> bytes:
            version = self._source.route.place.get("api_version", "v1")
            is_v1 = str(self._source.route.endpoint).endswith("/openai/v1")
            prefix = f"openai/{'v1/' * (version == 'v1')}" if self._is_azure and not is_v1 else ""
            url = self._client.url(prefix + path).update_query(query or {})
            url = url if version == "v1" else url.update_query({"api-version": version})
            headers = self._client.headers
            if self._is_azure and self._client.key is None:
                headers = headers | {
                    "authorization": f"Bearer {await asyncio.to_thread(self._entra)}"
                }
            method = "GET" if body is None else "POST"
            response = await self._client.http.send(url, headers, body, method, _RESULT_BYTES)
            if not 200 <= response.status < 300:
                raise chat.http_error(*response)
            return response.body

        return await attempt(self._source, send(), _TRANSFER_SECONDS * path.startswith("files"))

    def _entra(self) -> str:
        if token := os.environ.get("AZURE_AD_TOKEN", "").strip():
            return token
        from azure import identity  # type: ignore[import-not-found, unused-ignore]

        params, secret = self._source.params, os.environ.get("AZURE_CLIENT_SECRET")
        tenant, client = (
            params.get(n) or os.getenv(f"AZURE_{n.upper()}") for n in ("tenant_id", "client_id")
        )
        if tenant and client and secret:
            credential = identity.ClientSecretCredential(tenant, client, secret)
        else:
            credential = identity.DefaultAzureCredential(managed_identity_client_id=client)
        scope = params.get("azure_scope", "https://cognitiveservices.azure.com/.default")
        return str(credential.get_token(scope).token)


def _unanswered(batch: Document) -> CallError:
    if batch["status"] != "failed":
        ended = f"batch {batch['id']} ended as {batch['status']} without this reply"
        return CallError(ended, "passing", maybe_billed=batch["status"] == "completed")
    error = chat.http_error(400, {}, msgspec.json.encode(batch.get("errors")))
    cause = str(error).replace(" (HTTP 400)", "").replace("HTTP 400, ", "")
    return error.copy(f"batch {batch['id']} was rejected: {cause}")


class BatchCaller:
    """Gathers requests into batches, and collects those that an earlier run left."""

    def __init__(
        self, source: Source, budget: Budget, recorder: ReplyRecorder, progress: Progress
    ) -> None:
        assert isinstance(source, Hosted)
        self.source, self._api = source, Batches(source)
        self.slots = asyncio.Semaphore(limits.CASES)
        self._budget, self._recorder, self._progress = budget, recorder, progress
        self._store = recorder.store
        self._quiet = _FIRST_QUIET
        self._most: int | None = None  # requests in a batch, once the account's queue was full
        self._gathered: list[Request] = []
        self._gathering: asyncio.Task[Results] | None = None
        self._earlier: dict[str, asyncio.Task[Results | None]] = {}  # by token

    async def ask(self, request: Request, is_wanted: Wanted) -> Reply:
        self._recorder.check()
        results = None
        if token := queries.token_of(self._store, request.key):
            if token not in self._earlier:
                self._earlier[token] = asyncio.create_task(self._collect(token))
            results = await self._earlier[token]
        result = (
            await self._buy(request, is_wanted) if results is None else results.get(request.key)
        )
        if result is None:
            raise _failure("", "the batch ended without this reply", _ASKED_AGAIN)
        if isinstance(result, CallError):
            raise result.copy()  # since the batch's requests share it
        return result

    async def _buy(self, request: Request, is_wanted: Wanted) -> Reply | CallError | None:
        reserved = await self._budget.reserve(self.source, request)
        cost: float | None = 0.0
        try:
            if not is_wanted():
                raise Unwanted
            self._gathered.append(request)
            self._gathering = self._gathering or asyncio.create_task(self._gather())
            result = (await self._gathering).get(request.key)
            if isinstance(result, Reply):
                cost = result.cost
            elif result is None or result.maybe_billed:
                cost = None
            return result
        finally:
            self._budget.settle(reserved, cost)

    async def _gather(self) -> Results:
        """Submit what has been asked for once no more comes."""
        seen = 0
        while seen < len(self._gathered):
            seen = len(self._gathered)
            await asyncio.sleep(self._quiet)
        # A judge's requests trickle in as the prose is written, and should not be a batch each.
        self._quiet = min(_LONGEST_QUIET, self._quiet * 2)
        requests, self._gathered, self._gathering = self._gathered, [], None
        results: Results = {}
        waiting = self._api.split(requests, self._most)
        while waiting:
            # Where the account's queue was full, batches are halved and go one after another.
            self._recorder.check()
            now, waiting = (waiting[:1], waiting[1:]) if self._most else (waiting, [])
            for part, found in zip(now, await asyncio.gather(*map(self._run, now)), strict=True):
                results |= found
                if QUEUE_FULL not in str(error := found.get(part[0].key)):
                    continue
                left = [*part, *itertools.chain(*waiting)]
                results |= {each.key: error for each in left if error}
                self._most = -(-len(part) // 2)
                waiting = self._api.split(left, self._most) if len(part) > 1 else []
        return results

    async def _run(self, requests: list[Request]) -> Results:
        token, keys = uuid.uuid4().hex, [each.key for each in requests]
        queries.open_batch(self._store, token, keys)
        try:
            # Ctrl-C waits for the id, as it does for a reply.
            batch_id = await self._recorder.shielded(self._submit(token, requests))
        except CallError as error:
            return dict.fromkeys(keys, error)
        try:
            return await self._wait(token, batch_id)
        except CallError as error:
            return dict.fromkeys(keys, _uncollected(batch_id, error))

    async def _submit(self, token: str, requests: list[Request]) -> str:
        tries = 0

        async def once() -> str:
            nonlocal tries
            tries += 1
            found = await self._api.find(token) if tries > 1 else None
            return found or await self._api.submit(requests, token)

        try:
            batch_id = await self._retried(once)
        except CallError as error:
            if tries > 1 or error.kind == "passing" or error.maybe_billed:
                remedy = "The next run looks for it before it submits another."
                raise _failure("the batch may not have arrived: ", error, remedy, True) from None
            queries.close_batch(self._store, token, {})
            raise _failure("the batch was not accepted: ", error, _ASKED_AGAIN) from None
        self._recorder.keep(partial(queries.set_batch_id, self._store, token, batch_id))
        self._progress(f"Submitted a batch of {count(len(requests), 'request')}")
        return batch_id

    async def _collect(self, token: str) -> Results | None:
        """An earlier run's batch. None if that run was killed before the provider had it."""
        find = partial(self._retried, partial(self._api.find, token))
        batch_id = queries.batch_id(self._store, token)
        try:
            if batch_id is None and (batch_id := await find()):
                queries.set_batch_id(self._store, token, batch_id)
            try:
                if batch_id is not None:
                    return await self._wait(token, batch_id)
            except CallError as error:
                # A wrong key or address fails the listing too, and must not cost a paid batch.
                if _is_transient(error) or await find():
                    raise
        except CallError as error:
            raise _uncollected(batch_id or "of an earlier run", error) from None
        queries.close_batch(self._store, token, {})
        if batch_id is None:
            return None
        # Not asked again at once, for run.max_calls has not counted these requests.
        raise _failure("the provider no longer knows batch ", one_line(batch_id), _ASKED_AGAIN)

    async def _wait(self, token: str, batch_id: str) -> Results:
        self._progress(
            f"Waiting for batch {one_line(batch_id)}. If you stop now, the next run collects it"
        )
        pause, started = _FIRST_POLL, time.monotonic()
        watched, failing_since = 0.0, None
        while True:
            try:
                results = await self._retried(partial(self._api.poll, batch_id))
                if results is not None:
                    break
                watched, failing_since = time.monotonic() - started, None
            except CallError as error:
                # Hours of waiting are not given up for an outage of minutes.
                failing_since = failing_since or time.monotonic()
                outage = time.monotonic() - failing_since
                if not _is_transient(error) or outage >= min(watched, _LONGEST_OUTAGE):
                    raise
            await asyncio.sleep(pause)
            pause = min(_SLOWEST_POLL, pause * 1.5)
        replies = {key: each for key, each in results.items() if isinstance(each, Reply)}
        if queries.close_batch(self._store, token, replies):
            for reply in replies.values():
                self._recorder.count(reply)
        errors = ((key, each) for key, each in results.items() if isinstance(each, CallError))
        return results | {key: _failure("", e, _ASKED_AGAIN, e.maybe_billed) for key, e in errors}

    async def _retried(self, call: Callable[[], Awaitable[T]]) -> T:
        for tries in itertools.count(1):
            try:
                return await call()
            except CallError as error:
                if not _is_transient(error) or tries > self.source.llm.retries:
                    raise
                await asyncio.sleep(backoff(tries, error))
        raise AssertionError


def _is_transient(error: CallError) -> bool:
    return error.kind in ("passing", "pushback")


def _uncollected(batch: str, error: CallError) -> CallError:
    remedy = "The next run tries again. To do without the batch, set batch = false."
    return _failure(f"batch {one_line(batch)} could not be collected: ", error, remedy, True)


def _failure(start: str, cause: CallError | str, remedy: str, is_billed: bool = False) -> CallError:
    message, detail = f"{start}{str(cause).rstrip('. ')}. {remedy}", getattr(cause, "detail", "")
    return CallError(message, "failed", detail=detail, maybe_billed=is_billed)
