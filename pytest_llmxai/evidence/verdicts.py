"""A gate on one cell, and what was found."""

from typing import Literal

from msgspec import Struct

from pytest_llmxai.evidence.cases import CellKey, InCell
from pytest_llmxai.study.spec import Stratum

GateOutcome = Literal["pass", "fail", "inconclusive", "incomplete"]
CasePlace = tuple[int, int, int]  # a case's position, repeat and number


class GateSpec(InCell, kw_only=True):
    """One gate of the study on one cell."""

    index: int  # its place among the study's gates, from 0
    metric: str
    min: float | None = None
    confidence: float = 0.95
    baseline: str | None = None
    baseline_prompt: str | None = None
    margin: float | None = None
    stratum: Stratum | None = None
    segment: str | None = None  # such as "region = north"
    by: str | None = None  # the column that it is grouped by
    edges: tuple[float, ...] = ()  # of that column's ranges, if it is grouped by range
    group: str | None = None  # such as "sex: F"; each group has a verdict of its own
    end: int | None = None  # from this position on, instances were drawn only for other groups
    expect: Literal["pass", "fail"] = "pass"
    stop_early: bool = False
    withheld: str | None = None  # why the run gave it no verdict, whatever its cases say

    @property
    def decides_validity(self) -> bool:
        """Whether every invalid reply of its cell is this gate's to judge."""
        return self.metric == "validity" and self.stratum is None and self.segment is None

    @property
    def is_paired(self) -> bool:
        """Whether it compares the cell with a baseline, instance by instance."""
        return bool(self.baseline or self.baseline_prompt)

    @property
    def target(self) -> float:
        """What the mean score, or the mean difference from the baseline, must reach."""
        return 0.0 - (self.margin or 0.0) if self.min is None else self.min

    @property
    def baseline_key(self) -> CellKey | None:
        """The cell that it is paired with, if that is one."""
        if self.baseline in ("constant", "chance") or not self.is_paired:
            return None
        llm, prompt = self.baseline or self.llm, self.baseline_prompt or self.prompt
        return (self.study, self.model, llm, prompt)


class Gain(Struct):
    """How far some cases score above chance, as sums that can be added up."""

    n: int = 0
    total: float = 0.0
    squares: float = 0.0


class GateSums(Struct, kw_only=True):
    """What a gate has counted over its instances. An audit is decided from these alone."""

    n: int = 0
    defined: int = 0  # instances where the metric is not null
    score: float = 0.0  # with what is unknown counted against the candidate, as is `baseline`
    baseline: float = 0.0
    best_score: float = 0.0  # with it counted for the candidate, as is `weakest_baseline`
    weakest_baseline: float = 0.0
    to_beat: float = 0.0  # in an audit, the sum of what a paired gate's candidate must beat
    unread: int = 0
    unlogged: int = 0
    baseline_replies: int = 0
    baseline_usable: int = 0
    left_out: int = 0  # this and the next three are instances that are not among `n`
    unpaired: int = 0
    errored: int = 0
    absent: int = 0
    worst: list[tuple[float, int, int]] = []  # the lowest values, with position and number

    @property
    def is_whole(self) -> bool:
        return not (self.errored or self.absent)

    @property
    def has_broken_baseline(self) -> bool:
        return 2 * self.baseline_usable < self.baseline_replies


class Cause(Struct, frozen=True, kw_only=True):
    """A pattern in the cases that a gate missed on."""

    kind: str
    text: str  # with its counts; no id or value
    cases: int
    of: int  # every miss of the gate, with those that only unread text makes
    example: CasePlace | None = None  # the first case that shows it
    remedy: str = ""  # what to change, where the cause implies it


class GateFigures(GateSpec, kw_only=True):
    """A gate's settings and what was found. For a paired gate the figures are differences.

    They are the same whether its replies were asked for or reused.
    """

    verdict: GateOutcome
    message: str  # the verdict with its figures, in a sentence or two; no id or value
    threshold: float  # `min`, or minus `margin`
    value: float | None = None
    best_value: float | None = None  # the mean with what is unknown counted for the candidate
    bound: float | None = None  # the mean is at least this, at `confidence`
    upper_bound: float | None = None
    n: int = 0
    defined: int = 0  # observations where the metric is not null
    candidate_mean: float | None = None
    baseline_mean: float | None = None
    chance: float | None = None  # a random ranking's mean, where the candidate had to beat it
    unread: int = 0  # instances whose score depends on unread text
    unlogged: int = 0  # instances that the baseline's log lacks, so its score there is unknown
    unpaired: int = 0  # instances left out because the baseline was not asked about them
    left_out: int = 0  # instances with no adverse factor
    needed: int | None = None  # the estimated sample that would decide an inconclusive gate
    worst: list[int] = []  # the positions that scored lowest or lost most, worst first
    worst_numbers: list[int] = []  # the `Case.number` of each of those
    worst_questions: list[str] = []  # of answers, the kind of question that each did worst on
    causes: list[Cause] = []  # the likeliest first
    stopped_at: int | None = None  # the deciding prefix of an early stop


class Verdict(GateFigures, kw_only=True):
    """A gate's figures, with where the replies behind them came from."""

    replies: int = 0
    reused: int = 0
    replaced: int = 0
    oldest_reply: str | None = None

    @property
    def held(self) -> bool:
        return self.verdict == self.expect
