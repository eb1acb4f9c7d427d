"""Every figure of a report. Each output formats these, and none computes its own."""

from typing import Literal

from msgspec import Struct

from pytest_llmxai.evidence.cases import InCell, Lines
from pytest_llmxai.evidence.runs import SCORING, CaseCounts, RunRecord
from pytest_llmxai.evidence.verdicts import GateFigures
from pytest_llmxai.gates.gate_wording import AWAITS_MERGE
from pytest_llmxai.study.prepared import ModelCard, Value
from pytest_llmxai.study.spec import Mode, Probe

FORMAT = 3

RunState = Literal[
    "passed",
    "known_failures",  # some gates passed, and the others failed as the study expects
    "nothing_passed",  # every gate failed as the study expects
    "undecided",  # there is no gate
    "partial",  # nothing failed in a shard or a filtered run
    "failed",
    "incomplete",
]


class Spread(Struct, kw_only=True):
    """A set of observations. Repeats of an instance are averaged first and count as one."""

    n: int = 0
    mean: float | None = None
    low: float | None = None  # the 95% percentile-bootstrap interval of the mean
    high: float | None = None
    sd: float | None = None
    min: float | None = None
    q1: float | None = None
    median: float | None = None
    q3: float | None = None
    max: float | None = None


class MetricSummary(Spread, kw_only=True):
    """One metric of a cell. An invalid reply scores the worst value, and a null is left out."""

    valid_only: float | None = None  # the mean without invalid replies, as in the paper
    valid: Spread  # all that is known of `valid_only`
    defined: int = 0  # valid replies where the metric is not null
    imperfect: int = 0  # those of them under the best value
    chance: float | None = None  # a random ranking's expected score on the same instances
    constant: float | None = None  # the score of one fixed ranking on the same instances


class StratumSummary(Struct):
    """A cell's means on one kind of instance, such as the declined who defaulted."""

    n: int  # instances with a reply
    means: dict[str, float | None]  # by metric


class FeatureCount(Struct):
    """Valid replies whose top `k` holds a feature, against references whose top `k` does."""

    feature: str
    stated: int
    in_reference: int
    overstated: int  # stated, and not in the reference
    missed: int  # in the reference, and not stated


class CellSummary(CaseCounts, kw_only=True):
    """What a cell scored. It has no timing or cost, so the same replies give the same entry."""

    source: str
    mode: Mode
    table: Probe
    shots: int
    top: int
    full: bool
    gated: bool  # false where the study says that it is only measured
    lines: Lines | None  # set where the replies come from a log
    absent: int  # cases that were due, and have no record
    extra: int  # instances that only fill small groups, and are in no mean here
    not_needed: int  # past an early stop
    ok: int  # with `wrong` and `review`, it adds up to the valid and invalid replies
    wrong: int  # the same as `with_findings`
    k: int  # the cutoff of `overlap_counts` and `features`: 4, or `top` where that is less
    main_metric: str  # the one to show where there is room for one, usually overlap@4
    metrics: dict[str, MetricSummary]
    strata: dict[str, StratumSummary]
    overlap_counts: list[int]  # valid replies that share 0, 1, ... k names with the reference
    features: list[FeatureCount]  # most often wrong first
    agreement: float | None  # with repeats, the share of instances whose answers all agree
    favourable: int | None  # of reasons to decline, valid replies that cite a favourable factor
    principal_missed: int | None  # likewise, valid replies without the largest reason
    prompt_characters: Spread
    fidelity_gated: bool  # a gate on a metric other than validity covers it
    validity_gated: bool

    @property
    def valid_in_means(self) -> int:
        """Valid replies, without those of instances that only fill small groups."""
        return sum(self.overlap_counts)

    @property
    def ungated_invalid(self) -> int:
        """Invalid replies that no validity gate decides on. Each makes the run red."""
        return 0 if self.validity_gated else self.invalid

    @property
    def alters_attributions(self) -> bool:
        """Whether a probe showed contributions that are no applicant's own."""
        return self.table in ("permuted", "inverted")


class GateResult(GateFigures, kw_only=True):
    """A gate's figures, with what the report says of them."""

    title: str  # the requirement in words, such as "overlap@4 at least 0.95"
    held: bool  # the verdict is the one that the study expects
    advice: str | None  # what to do about a gate that did not hold
    command: str | None  # what to run after that
    differences: list[tuple[float, int]]  # for a paired gate: (difference, instances), rising

    @property
    def is_red(self) -> bool:
        """A shard's gates await the merge: they did not hold, and nothing is wrong with them."""
        return not self.held and self.withheld != AWAITS_MERGE

    @property
    def is_sample_only(self) -> bool:
        return self.confidence == 0 or self.min == 1


class Provenance(InCell, kw_only=True):
    """Where the replies behind a gate came from."""

    index: int
    group: str | None
    replies: int
    reused: int
    replaced: int
    oldest_reply: str | None
    text: str  # the above in a sentence
    earlier_runs: int  # in which the store saw this gate decided on this explainer
    earlier_red: int  # those in which it did not hold, or its log had unchecked lines
    earlier_red_otherwise: int  # those of them with another prompt or model
    earlier_red_other_scoring: int  # those of them that other rules scored
    earlier_red_unchecked: int  # those of them with unchecked lines


class GroupGap(Struct, kw_only=True):
    """One group of a gate with `by`. An audit has no sampling error, so no interval."""

    group: str
    n: int
    mean: float | None
    low: float | None = None  # the 95% interval of the mean
    high: float | None = None
    gap: float | None = None  # its mean minus the highest group's; null for that group
    gap_low: float | None = None  # the intervals of all gaps hold together at 95%
    gap_high: float | None = None


class Groups(InCell, kw_only=True):
    """How the groups of one gate differ on one cell."""

    index: int
    metric: str
    by: str
    highest: str | None  # the group that the gaps are measured from
    groups: list[GroupGap]
    text: str  # the widest gap, in a sentence


class Usage(InCell, kw_only=True):
    """What a cell's replies cost when they were asked, in this run or an earlier one."""

    replies: int
    reused: int
    input_tokens: int | None  # a total is null where any of its parts is unknown
    output_tokens: int | None
    cost: float | None
    cost_per_reply: float | None
    judge_cost: float | None  # of the judge's readings; null without a judge
    latency_median: float | None
    latency_p95: float | None
    prompt_tokens: Spread
    answered_by: list[str]  # the model names that the provider gave


class JudgeSummary(Struct, kw_only=True):
    """How a judge did in its trial."""

    study: str
    model: str
    judge: str
    prompts: list[str]
    believed: bool
    objection: str | None  # why it is not
    faults_let_through: int
    faults_planted: int
    right_cleared: int
    right_letters: int
    faults: dict[str, tuple[int, int]]  # for each planted fault: (letters cleared, letters)


class StudySummary(Struct, kw_only=True):
    """A study that the report covers."""

    name: str
    file: str
    strata: str  # how the sample was drawn: "confusion", "declined" or "random"
    overrides: list[str]
    redact: bool
    state: RunState  # of this study alone


class DroppedStudy(Struct, kw_only=True):
    """A study or a failed own test that the folder's earlier report had, and how it stood."""

    name: str
    file: str
    state: RunState
    started_at: str


class Calls(Struct, kw_only=True):
    """The replies that the run asked for, and those that it took from the store."""

    made: int = 0
    reused: int = 0
    cost: float | None = None  # of the calls made; null where a price is unknown


class Summary(Struct, kw_only=True):
    """summary.json: what a run found."""

    format: int = FORMAT
    scoring: int = SCORING  # the version of the rules that scored the replies
    complete: bool = False  # every case and gate of every study has its evidence
    held: bool = False  # there are gates, all were decided, and nothing failed
    failed: bool = True  # the exit status is 1; with no gate, this and `held` are both false
    state: RunState = "incomplete"
    label: str  # the state in words, as on the page's banner
    headline: str  # the result in a sentence or two
    notices: list[str] = []  # what a reader must know beside it; each output shows them first
    audit: bool = False  # every line of the logs was checked, so nothing has a sampling error
    lines: Lines | None = None  # of all logs together; null without a log
    run: RunRecord
    calls: Calls
    studies: list[StudySummary] = []
    dropped: list[DroppedStudy] = []
    models: list[ModelCard] = []
    cells: list[CellSummary] = []
    gates: list[GateResult] = []
    provenance: list[Provenance] = []  # one for each gate, in the same order
    groups: list[Groups] = []
    usage: list[Usage] = []  # one for each cell, in the same order
    judges: list[JudgeSummary] = []
    uncovered: list[InCell] = []  # cells that no fidelity gate covers
    caveats: list[str] = []  # what the run does not show, in sentences


class ReportTable(Struct):
    """tables/NAME.csv. Format a value for reading with `wording.figure`."""

    name: str
    title: str
    note: str  # how to read it
    paper: bool  # the paper has this table
    columns: list[str]  # a table of cells starts with study, model, llm, prompt
    rows: list[list[Value]]
