"""One LLM of a study: what identifies its requests, and which stored replies answer them."""

import hashlib
from typing import TYPE_CHECKING, Any

import msgspec

from pytest_llmxai.evidence.replies import Message, Reply
from pytest_llmxai.evidence.runs import Replies
from pytest_llmxai.sources import source_class
from pytest_llmxai.sources.source import Request
from pytest_llmxai.store.database import Store
from pytest_llmxai.store.queries import Stored, latest_reply
from pytest_llmxai.study.spec import Study

if TYPE_CHECKING:
    from pytest_llmxai.prompts.context import Context


_DAY = 86_400


class StudyLlm:
    """Makes an LLM's requests and finds their stored replies. It never calls.

    A provider can move a name to another model. `model` is the one that gave the newest reply
    seen so far, and the replies of any other count as not stored.
    """

    def __init__(
        self,
        study: Study,
        name: str,
        store: Store,
        replies: Replies,
        started: float,
    ) -> None:
        self.study, self.name, self.llm, self.store = study, name, study.llms[name], store
        self.where = f"{study.label}: llms.{name}"
        self.source = source = source_class(self.llm, self.where)(self.llm, study, self.where)
        self.structured = (
            source.enforces_schema if self.llm.structured is None else self.llm.structured
        )
        described = source.identity()
        self.identity = msgspec.json.encode([described, self.llm.version], order="sorted")
        self.unversioned = msgspec.json.encode(described, order="sorted").decode()
        self.model: str | None = None
        self.replaced: list[str] = []  # the models that a call of this run found replaced
        self._newest = False, -1.0
        self._oldest = 0.0
        if replies == "refresh":
            self._oldest = started
        elif replies == "reuse" and source.ages and self.llm.max_age_days != "never":
            self._oldest = started - self.llm.max_age_days * _DAY

    @property
    def no_replay(self) -> str:
        remedy = "Run once without it." if self.source.is_kept else "Give it a version."
        return (
            f"{self.where}: no reply is stored, and --llmxai-replies=replay never calls. {remedy}"
        )

    def request(
        self,
        messages: list[Message],
        schema: dict[str, Any] | None,
        context: "Context | None",
        repeat: int = 0,
    ) -> Request:
        schema, given = schema if self.structured else None, None
        if context and self.source.needs_context:
            given = msgspec.structs.replace(context, messages=msgspec.to_builtins(messages))
        content = msgspec.json.encode([messages, schema, given, repeat])
        key = hashlib.sha256(self.identity + content).hexdigest()
        return Request(key=key, messages=messages, schema=schema, context=given)

    def stored(self, request: Request) -> Stored | None:
        """The newest reply, if this run may use it."""
        found = latest_reply(self.store, request.key) if self.source.is_kept else None
        return found if found and self.accepts(found.reply) else None

    def accepts(self, reply: Reply, is_new: bool = False) -> bool:
        """Take note of a reply, and say whether it is usable. A new one outranks any stored."""
        asked_at = reply.asked_at or 0.0
        if not is_new and (asked_at < self._oldest or not self.source.is_fresh(reply)):
            return False
        if reply.answered_by and (is_new, asked_at) > self._newest:
            if self.model and not self.is_current(reply.answered_by):
                self.replaced += [self.model] * is_new
            self._newest, self.model = (is_new, asked_at), reply.answered_by
        return self.is_current(reply.answered_by)

    def is_current(self, answered_by: str | None) -> bool:
        same = self.llm.same_model
        return answered_by in (None, self.model) or (answered_by in same and self.model in same)
