"""A cell, and its case for each instance."""

from collections.abc import Sequence
from heapq import nsmallest

from msgspec import Struct

from pytest_llmxai.evidence.replies import Call, Message
from pytest_llmxai.evidence.scores import Rules, Score

CellKey = tuple[str, str, str, str]
UNCHECKED = ("unknown_applicant", "unreadable", "declined_but_approved", "no_adverse_factor")
_PLACES_SHOWN = 10


class OfCell:
    """Any record that belongs to one cell."""

    __slots__ = ()
    study: str
    model: str
    llm: str
    prompt: str

    @property
    def cell_key(self) -> CellKey:
        return (self.study, self.model, self.llm, self.prompt)


class InCell(Struct, OfCell):
    """The base of such records."""

    study: str
    model: str
    llm: str
    prompt: str


class Lines(Struct, kw_only=True):
    """What became of each line of a log. The first seven add up to `total`."""

    checked: int = 0
    not_sampled: int = 0
    unknown_applicant: int = 0
    unreadable: int = 0
    declined_but_approved: int = 0  # the line declines someone whom the model approves
    no_adverse_factor: int = 0  # no reason is true of this applicant, so the line's cannot be
    no_reply: int = 0  # spans and observations that are no reply of this LLM
    total: int = 0
    logged: int = 0  # eligible instances that have a line
    eligible: int = 0  # instances that could have had one: with adverse modes, the declines
    places: dict[str, list[int]] = {}  # the first few line numbers of each kind that is red

    def count(self, kind: str, numbers: Sequence[int]) -> None:
        """Add lines of one kind, by their numbers in the log."""
        self.total += len(numbers)
        setattr(self, kind, getattr(self, kind) + len(numbers))
        if kind in UNCHECKED and numbers:
            self.places[kind] = nsmallest(_PLACES_SHOWN, [*self.places.get(kind, ()), *numbers])

    @property
    def unchecked(self) -> int:
        """Lines that could not be checked. Any makes the run red."""
        return sum(getattr(self, kind) for kind in UNCHECKED)


class Cell(Rules, OfCell):
    """One (model, LLM, prompt): the rules of its replies, and how they were sampled."""

    study: str
    model: str
    llm: str
    prompt: str
    source: str = "logged"  # the name under which its source of replies is registered
    shots: int = 0
    full: bool = False  # the prompt asks for every name
    constant: list[str] = []  # the ranking of the constant baseline
    size: int = 0  # instances in the sample
    extra: int = 0  # the last of them, which count only for gates with `by`
    gated: bool = True  # false where the study says that it is only measured
    lines: Lines | None = None  # set where the replies come from a log
    repeats: int = 1  # the cases of each instance, with one for each of `questions`
    questions: tuple[str, ...] = ()  # the built-in ones by name, and the lender's own as they are
    judge: str | None = None
    hashes: dict[str, str] = {}  # of what it rests on: "llm", "prompt", "model" and "sample"

    def question_kind(self, repeat: int) -> str | None:
        return self.questions[repeat % len(self.questions)] if self.questions else None


class Case(Score, OfCell):
    """A cell on one instance. With `repeats`, each repeat has a record of its own."""

    study: str
    model: str
    llm: str
    prompt: str
    position: int  # in the sample's fixed order, from 0
    stratum: str
    declined: bool
    repeat: int = 0
    number: int = 0  # the same for one applicant in every cell and shard of a study
    line: int | None = None  # in the log that the reply came from
    segments: list[str] = []  # each gate's `segment` and `by` group that holds this instance
    messages: list[Message] | None = None
    prompt_characters: int = 0
    call: Call | None = None
    # A redacted report has no contributions, and keeps these two in their place.
    baselines: dict[str, dict[str, float | None]] = {}  # by baseline, then by metric
    ties: tuple[int, ...] = ()  # each K with equal magnitudes across it

    def take(self, scored: Score) -> None:
        for name in Score.__struct_fields__:
            setattr(self, name, getattr(scored, name))

    def __repr__(self) -> str:
        # pytest prints a failing test's fixtures to the log, so this names no applicant.
        return f"Case({' / '.join(self.cell_key)}, position {self.position}, {self.status})"


Repeats = Sequence[Case]  # those of one instance in one cell
