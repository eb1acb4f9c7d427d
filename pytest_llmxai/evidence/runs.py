"""The evidence of a run. Every score and verdict can be computed again from it alone."""

from typing import Any, Literal

from msgspec import Struct, field

from pytest_llmxai.evidence.cases import Case, Cell, InCell
from pytest_llmxai.evidence.claims import JudgeCheck
from pytest_llmxai.evidence.verdicts import GateOutcome, GateSpec, Verdict
from pytest_llmxai.study.prepared import ModelCard

Replies = Literal["reuse", "replay", "refresh"]
# Raise it in any release that may give a reply another reading, finding or score.
SCORING = 3
MOST_STANDING = 50_000  # `Totals.standing` may lack applicants once it has this many


class Sum(Struct):
    """The sum and the number of some scores."""

    total: float = 0.0
    n: int = 0

    @property
    def mean(self) -> float | None:
        return self.total / self.n if self.n else None


class Histogram(Sum):
    """How often each score occurs. An audit rounds the scores here, and keeps `total` exact."""

    counts: dict[float, int] = {}


class Scores(Struct, kw_only=True):
    """One metric over instances, with each instance's repeats averaged first."""

    everything: Histogram  # an invalid reply scores the worst value
    valid: Histogram
    defined: int  # valid replies where the metric is not null
    imperfect: int  # those of them under the best value
    strata: dict[str, Sum]
    chance: Sum = field(default_factory=Sum)
    constant: Sum = field(default_factory=Sum)


class CaseCounts(InCell, kw_only=True):
    """What became of a cell's cases."""

    cases: int
    valid: int
    invalid: int
    errors: int
    left_out: int  # applicants with no adverse factor
    fenced: int
    judge_faults: int  # replies that needed the judge, and got no reading that can be used
    violations: dict[str, int]
    findings: dict[str, int]  # replies with a finding of each kind
    with_findings: int
    review: int
    with_unread: int  # replies with a sentence that no reader read
    with_unverified: int  # replies with a claim that there was no truth to check against
    unread_fields: dict[str, int]  # replies with prose at each path that no `text_path` reads
    # The rest leave out the instances that only fill small groups.
    ties: dict[int, int]  # for each K, instances with equal magnitudes across the cutoff
    too_close: int  # instances whose last and next reasons an approximate method cannot order
    removed: int  # instances where `never` took out a principal reason
    declined: int  # declined instances with a reply
    other_reasons: dict[str, int]  # by method, how many of them it would give other reasons


class Totals(CaseCounts, kw_only=True):
    """All that a report says of a cell, as counts and sums."""

    unread: dict[str, int]  # how often each unread sentence occurs; empty in a redacted report
    favourable: int
    principal_missed: int
    # The rest leave out the instances that only fill small groups.
    instances: int
    strata: dict[str, int]
    shared: dict[int, int]  # valid replies by how many of the reference's top names they hold
    stated: dict[str, int]
    in_reference: dict[str, int]
    stated_rightly: dict[str, int]
    scores: dict[str, Scores] = {}
    # For the page's search, the first applicants that have no case: "ok", "unchecked" or
    # "no_letter". It is empty in a redacted report.
    standing: dict[str, str] = {}


class StudyRecord(Struct, kw_only=True):
    """A study as it was run."""

    name: str
    file: str  # relative to the rootdir
    settings: dict[str, Any]  # the resolved study, with defaults and overrides
    overrides: list[str] = []
    redact: bool = False
    hashes: dict[str, str] = {}  # SHA-256 of templates, schemas and logged replies, by study key


class OwnTest(Struct, kw_only=True):
    """A team's own test function with the `llmxai` marker, over all its parameters."""

    name: str  # its node id, without parameters
    passed: int = 0
    failed: int = 0
    not_run: int = 0  # selected, and skipped or never reached


class PastVerdict(InCell, kw_only=True):
    """A verdict as the store keeps it."""

    time: str  # ISO 8601, UTC
    commit: str | None
    index: int
    metric: str
    group: str | None = None
    gate: str  # the requirement in words
    explainer: str  # the LLM, callable, service or log, in words
    hashes: dict[str, str]  # of what it rested on, as in `Cell.hashes`
    value: float | None
    bound: float | None
    upper_bound: float | None
    threshold: float
    n: int
    verdict: GateOutcome
    held: bool
    unchecked: int = 0  # lines of its log that could not be checked, which made its run red


class RunRecord(Struct, kw_only=True):
    """How a run was started, what it left out, and what it spent."""

    started_at: str  # ISO 8601, UTC
    replies: Replies = "reuse"
    stop_early: bool = False
    budget: float | None = None
    shard: tuple[int, int] | None = None  # (I, N), I from 1; position % N == I - 1
    filtered: bool = False  # part of a study was not selected
    deselected_gates: int = 0
    own_tests: list[OwnTest] = []
    problems: list[str] = []  # sentences on why the run is not whole, such as an interruption
    calls_made: int = 0  # replies that this run paid for, even those past an early stop
    cost: float | None = 0.0  # of those; None if any price is unknown

    def covers(self, position: int) -> bool:
        """Whether the instance at this place in a sample is in the run's shard."""
        return self.shard is None or position % self.shard[1] == self.shard[0] - 1


class RunOutline(Struct, kw_only=True):
    """What was run and what was decided. A report's manifest holds it."""

    run: RunRecord
    studies: list[StudyRecord] = []
    models: list[ModelCard] = []
    cells: list[Cell] = []
    gates: list[GateSpec] = []
    verdicts: list[Verdict] = []  # one for each gate, in the same order
    history: list[PastVerdict] = []  # these cells' earlier verdicts in the store, oldest first
    judges: list[JudgeCheck] = []


class RunEvidence(RunOutline, kw_only=True):
    """All that a report is written from."""

    cases: list[Case] = []  # every case that was selected; one that never ran is an error
    # Only an audit has these, one for each cell. Its `cases` are then some of those with findings.
    totals: list[Totals] = []
