"""Serving a Hugging Face repository here, from llama.cpp processes that share its weights."""

import asyncio
import json
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from joblib import cpu_count

from pytest_llmxai.child import Child
from pytest_llmxai.evidence.replies import Reply
from pytest_llmxai.sources import chat
from pytest_llmxai.sources.http import Http
from pytest_llmxai.sources.local.convert import converted
from pytest_llmxai.sources.local.hub import Llama, Snapshot, read_architecture
from pytest_llmxai.sources.source import CallError
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.prepared import Progress
from pytest_llmxai.study.text import one_line

SHORTEN = "Shorten the prompt, lower max_tokens, or choose an LLM with a longer context."
_STOPPED = "llama.cpp stopped. Check that memory is free, and run again."

_MOST_TOKENS_PER_CHARACTER = 3  # a token for each UTF-8 byte of Chinese or Japanese
_MOST_CHARACTERS_PER_TOKEN = 6  # English prose has 4 to 5, a table of numbers about 2
_CHAT_TEMPLATE_TOKENS = 256
_MOST_WORKERS = 8
_MOST_THREADS = 4
_CONTEXT_BYTES = 4 << 30  # for all workers together


class Worker:
    """One llama.cpp server, in a process that cannot outlive this one."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._name, key = settings["name"], secrets.token_urlsafe(32)
        # llama.cpp has two threads for HTTP, and an idle connection would hold one.
        self.headers = {"authorization": f"Bearer {key}", "connection": "close"}
        self._child = Child(f"{__package__}.worker", "llama.cpp", settings | {"key": key})
        self.close = self._child.close

    def wait_until_ready(self) -> None:
        try:
            self.url = f"{self._child.result(str)}/v1/chat/completions"
        except StudyError:
            lines = self._child.printed.decode(errors="replace").splitlines()
            cause = next((line for line in lines if "error" in line.lower()), "".join(lines[-1:]))
            raise StudyError(
                f"{self._name}: llama.cpp did not start: {one_line(cause)}. "
                "Check that memory is free, or choose a smaller LLM."
            ) from None

    async def complete(self, http: Http, body: chat.Document) -> Reply:
        if not self._child.is_running:  # its port may be another program's by now
            raise CallError(_STOPPED, "fatal")
        response = await http.send(self.url, self.headers, json.dumps(body))
        if b"exceed_context_size_error" not in response.body or response.status == 200:
            reply, _ = chat.read_response(*response, body)
            # A reply that the context cut short is no evidence against the LLM.
            if reply.finish != "truncated" or (reply.output_tokens or 0) >= body["max_tokens"]:
                return reply
        raise CallError(f"{chat.CONTEXT_FULL}. {SHORTEN}", "failed")


class Pool:
    """Gives each call to a worker that is idle."""

    def __init__(self, workers: list[Worker]) -> None:
        self.workers, self.http = workers, Http()
        # The worker that finished last is the likeliest to hold the next prompt's beginning.
        self._idle: asyncio.LifoQueue[Worker] = asyncio.LifoQueue()
        for worker in workers:
            worker.wait_until_ready()
            self._idle.put_nowait(worker)

    async def complete(self, body: chat.Document) -> Reply:
        worker = await self._idle.get()
        try:
            return await worker.complete(self.http, body)
        finally:
            self._idle.put_nowait(worker)


@contextmanager
def serve(repo: str, longest_prompt: int, max_tokens: int, progress: Progress) -> Iterator[Pool]:
    """Download, convert and start what is needed. It blocks until the LLM can answer."""
    snapshot = Snapshot(repo, progress)
    llama = read_architecture(snapshot)
    context = _context(snapshot, llama, longest_prompt, max_tokens)
    weights = converted(snapshot, llama)
    slots, threads = share_cores(cpu_count(), context * llama.cache_bytes_per_token)
    progress(f"Starting {snapshot.name}")
    settings = {
        "name": snapshot.label,
        "weights": str(weights),
        "context": context,
        "threads": threads,
    }
    with ExitStack() as stack:
        yield Pool([stack.enter_context(closing(Worker(settings))) for _ in range(slots)])


def share_cores(cores: int, context_bytes: int) -> tuple[int, int]:
    """Workers, and threads for each. Threads wait for each other, so workers come first."""
    workers = max(1, min(cores, _MOST_WORKERS, _CONTEXT_BYTES // context_bytes))
    return workers, min(cores // workers, _MOST_THREADS)


def _context(snapshot: Snapshot, llama: Llama, characters: int, max_tokens: int) -> int:
    limit = llama.max_position_embeddings
    if characters // _MOST_CHARACTERS_PER_TOKEN + max_tokens > limit:
        raise StudyError(
            f"{snapshot.label} holds {limit:,} tokens, too few for a prompt of {characters:,} "
            f"characters and a reply of {max_tokens:,} tokens. {SHORTEN}"
        )
    return min(limit, characters * _MOST_TOKENS_PER_CHARACTER + _CHAT_TEMPLATE_TOKENS + max_tokens)
