"""What a source of replies is: what it is asked, what it answers, and how it can fail."""

import os
import re
import sysconfig
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from pytest_llmxai.evidence.replies import Message, Reply
from pytest_llmxai.study.prepared import Progress
from pytest_llmxai.study.secrets import Redactor
from pytest_llmxai.study.spec import Llm, Study

if TYPE_CHECKING:
    from pytest_llmxai.prompts.context import Context


Kind = Literal["passing", "pushback", "failed", "fatal"]
CERTIFICATE_KEYS = ("client_certificate", "client_key")
_LIBRARIES = ("<", f"{Path(__file__).parents[1]}{os.sep}", sysconfig.get_path("stdlib"))
_TOKEN = re.compile(r"[^A-Za-z\d\n]?[A-Za-z]{1,9}|\d{1,3}| ?[!-/:-@[-`{-~]{1,3}\n*|\s+|.")


class Request(Struct, frozen=True, kw_only=True):
    """One prompt, as a source is asked it."""

    key: str  # in the store: 64 hex digits
    messages: list[Message]
    schema: dict[str, Any] | None = None  # set where the provider is to enforce it
    context: "Context | None" = None  # set for a source that needs it

    @property
    def text(self) -> str:
        return "\n".join([message.content for message in self.messages])


class CallError(Exception):
    """A call that gave no evidence.

    The message reaches CI logs, so it holds our own words alone. What the other side said goes in
    `detail`, which stays in the store. The kind is "passing" (transient, so worth another try),
    "pushback" (all calls are to slow down), "failed" (this request will never work) or "fatal"
    (no request will).
    """

    def __init__(
        self,
        message: str,
        kind: Kind,
        *,
        detail: str = "",
        status: int | None = None,
        retry_after: float | None = None,
        maybe_billed: bool = False,
    ) -> None:
        super().__init__(message)
        self.kind, self.detail, self.status = kind, detail, status
        self.retry_after, self.maybe_billed = retry_after, maybe_billed

    def copy(self, message: str = "") -> "CallError":
        """The same failure, to be raised again, perhaps in other words."""
        return CallError(message or str(self), **vars(self))


class Source(ABC):
    """One `[llms.x]` table of a study. Only `ask` must be written.

    Deadlines, retries, limits, the budget, the store and the masking of keys are done around it.
    Another package registers a subclass under the entry points `pytest_llmxai.sources`, and a
    study names it in `kind`.
    """

    # The keys of the table that it takes.
    keys: tuple[str, ...] = ("model", "params", "price", "rpm", "tpm")
    leaves_machine = True
    counts_calls = True  # toward run.max_calls
    ages = True  # a reply older than max_age_days is asked again
    needs_context = False
    enforces_schema = False  # where the study does not set `structured`
    shares_cores = False  # with every other source that says so
    destination = ""  # for `llmxai plan`, unless the prompt is all that leaves

    def __init__(self, llm: Llm, study: Study, where: str) -> None:
        self.llm, self.study, self.where = llm, study, where
        self.is_kept = llm.version is not None  # whether its replies are stored and reused
        self.timeout = llm.timeout

    @abstractmethod
    async def ask(self, request: Request) -> Reply:
        """Make one attempt. Raise CallError to say whether another is worth making."""

    @classmethod  # noqa: B027
    def check_llm(cls, llm: Llm, place: str) -> None:
        """Raise StudyError for a bad key. pytest's collection runs it, so it should be quick."""

    def identity(self) -> object:
        """JSON values for all that decides a reply, but for the request and `version`."""
        return [self.llm.kind, self.llm.model, self.llm.params]

    def is_fresh(self, reply: Reply) -> bool:
        """Whether a stored reply to the same request still stands."""
        return True

    def check(self) -> None:  # noqa: B027
        """Raise StudyError for what would fail every call. It runs only if calls are needed."""

    def start(self, requests: Sequence[Request], progress: Progress) -> None:  # noqa: B027
        """Get ready for these requests, once every source has passed its check."""

    async def close(self) -> None:  # noqa: B027
        """Release what `start` and `ask` opened."""

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        """Dollars for a call of this size, or None if the price is not known."""
        if (price := self.llm.price) is None:
            return None
        return (input_tokens * price.input + output_tokens * price.output) / 1e6

    def worst_cost(self, request: Request) -> float | None:
        """The most that a call can cost. None if a budget cannot bound it."""
        return 0.0 if self.cost(1, 1) == 0 else None

    def count_tokens(self, messages: Sequence[Message]) -> int:
        return estimate_tokens(messages)

    def warnings(self) -> list[str]:
        """Sentences for `llmxai plan`."""
        return []

    @property
    def calls_at_once(self) -> int:
        return self.llm.concurrency

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor()


def is_library(file: str) -> bool:
    """Whether a file is Python's, an installed package's or our own."""
    return file.startswith(_LIBRARIES) or "site-packages" in file or "dist-packages" in file


def estimate_tokens(messages: Sequence[Message]) -> int:
    """Near the count of OpenAI's tokenizers, which cut text at much the same places."""
    return 3 + sum(4 + len(_TOKEN.findall(message.content)) for message in messages)
