"""The rules that a reply is held to, and its score on one instance."""

from functools import cached_property
from math import inf
from typing import Any, Literal

import msgspec
from msgspec import Struct

from pytest_llmxai.evidence.claims import Direction, Finding, Reading, Violation
from pytest_llmxai.evidence.replies import Finish
from pytest_llmxai.modes import Task, task_for
from pytest_llmxai.study.conditions import names_in
from pytest_llmxai.study.prepared import Dictionary, Disclosure, Ranges, Unit, Value
from pytest_llmxai.study.spec import Bureau, Mode, Probe

Status = Literal["valid", "invalid", "error", "skipped"]
# "wrong" has a finding, and "review" has none, but has text that is unread or unverified.
ReplyVerdict = Literal["ok", "wrong", "review"]


class Rules(Struct, kw_only=True, dict=True):
    """All that scoring needs of one prompt on one model."""

    mode: Mode
    table: Probe = "ranked"
    seed: int = 0  # of a table that is shuffled or permuted
    directions: bool = False
    names: list[str]  # what a reply may name: features in column order, or reason codes
    top: int
    metrics: list[str]  # every metric that is recorded, custom ones too
    custom: dict[str, tuple[float, float]] = {}  # the range of each custom metric
    schema: dict[str, Any] | None = None  # the team's own reply format
    ranking_path: str | None = None
    text_path: str | None = None
    dictionary: Dictionary = Dictionary()
    ranges: dict[str, Ranges] = {}  # they tell high from low where the dictionary does not
    boilerplate: str = ""  # the lender's fixed sentences, which make no claim
    patterns: str = ""  # the lender's own, in TOML
    product: str = ""
    coded: bool = False  # `names` are reason codes
    never: tuple[str, ...] = ()  # the features and the whole codes that are no reason
    prohibited: dict[str, str] = {}  # those of them that are a prohibited basis, with that basis
    extra_reasons: tuple[str, ...] = ()  # of `names`; one may follow the principal reasons
    policy: str | None = None  # the column of reasons that rules outside the model gave
    threshold: float | None = None
    cutoff: float | None = None  # of a scorecard, in points
    unit: Unit = "as given"  # of the contributions
    has_sizes: bool = True  # false where contributions only stand for the order of logged reasons
    action: str = "decline"  # one of ACTIONS, or a column that holds them
    bureau: Bureau | bool | None = None

    @cached_property
    def task(self) -> Task:
        return task_for(self.mode)

    @property
    def reads_prose(self) -> bool:
        return self.text_path is not None or self.task.is_prose

    @property
    def reads_names(self) -> bool:
        """Whether a reply holds a list of features or codes, with or without a letter."""
        return self.ranking_path is not None or not self.task.is_prose

    @property
    def reads_text(self) -> bool:
        """Whether a reply may hold text, in a letter or in any other field of its JSON."""
        return self.ranking_path is not None or self.reads_prose

    @property
    def features(self) -> list[str]:
        return self.dictionary.features or self.names

    @cached_property
    def codes(self) -> dict[str, str]:
        """Each feature's reason code, where `names` are codes."""
        reasons = self.dictionary.reasons
        return {name: reasons.get(name, name) for name in self.features if self.coded}

    @cached_property
    def wording_key(self) -> bytes:
        """All that a reader is built from. Rules with the same key share one."""
        wording = self.dictionary, self.coded, self.patterns, self.boilerplate, self.product
        return msgspec.msgpack.encode(wording)

    @cached_property
    def required(self) -> list[str]:
        """What the dictionary's `requires` names beside the features."""
        named = (name for it in self.dictionary.requires.values() for name in names_in(it))
        return [name for name in dict.fromkeys(named) if name not in self.features]

    def name_of(self, feature: str) -> str:
        """A feature as the reference names it."""
        return self.codes.get(feature, feature)

    def describe(self, name: str) -> str:
        """The dictionary's words for one of `names`; empty where it has none."""
        is_code = self.coded and name in self.names
        features = self.dictionary.members(name) if is_code else [name]
        return "; ".join(filter(None, map(self.dictionary.descriptions.get, features)))


class Prediction(Struct, frozen=True):
    """What a model says of one set of values."""

    probability: float | None
    score: float | None


class Score(Struct, kw_only=True):
    """What a faithful reply would say of one instance, and what one reply did say."""

    instance: str
    probability: float | None  # None for a points table, and in a redacted report
    score: float | None = None  # a scorecard's total points
    threshold: float | None = None  # the applicant's own, in place of that of the rules
    cutoff: float | None = None
    action: str = "decline"
    bureau: Disclosure | None = None
    question: str | None = None  # that the reply answers
    values: dict[str, Value] | None = None
    reference: list[str]  # it starts with `policy`, whose reasons may have no contribution
    contributions: dict[str, float]  # as the prompt's table has them, in the order of `names`
    feature_contributions: dict[str, float] | None = None  # for a letter, where names are codes
    tolerance: float = 0.0  # an approximate method cannot order contributions closer than this
    policy: tuple[str, ...] = ()  # the reasons that rules outside the model gave
    optional: tuple[str, ...] = ()  # true reasons that may follow the reference
    listed: tuple[str, ...] = ()  # the first `top` names of a shuffled table
    alternatives: dict[str, list[str]] = {}  # the reference under the model's other methods
    too_close: bool = False  # an approximate method cannot order its last and next reasons
    removed: list[str] = []  # principal reasons that `never` took out of the reference

    status: Status = "error"
    error: str | None = None
    skip: Literal["not_needed", "no_adverse_factor"] | None = None
    reply: str | None = None
    finish: Finish = "stop"
    violations: list[Violation] = []
    fenced: bool = False
    ranking: list[str] | None = None  # as given, even where it is invalid
    directions: dict[str, Direction] | None = None
    reading: Reading | None = None
    predictions: dict[str, Prediction] = {}  # by the changes that a what-if makes, as JSON
    unread_places: tuple[int, ...] = ()  # for each unread sentence, the factors ranked by its end
    unread_fields: tuple[str, ...] = ()  # paths to unread text in a JSON reply, beside its letter
    has_unverified: bool = False
    findings: list[Finding] = []
    verdict: ReplyVerdict | None = None
    metrics: dict[str, float | None] = {}  # with what is for review counted against the reply
    best_metrics: dict[str, float | None] = {}  # those that differ when it is counted for it

    @property
    def answered(self) -> bool:
        return self.status in ("valid", "invalid")

    @property
    def is_doubted(self) -> bool:
        """Whether any of the reply is unread or unverified."""
        return bool(self.unread_places or self.unread_fields or self.has_unverified)

    def amount(self, name: str) -> float:
        """A name's contribution. A policy reason outweighs all, and an unknown name has none."""
        return inf if name in self.policy else self.contributions.get(name, 0.0)
