"""What a study file can say. docs/study.md explains each key."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from pytest_llmxai.study import limits
from pytest_llmxai.study.addresses import shown_address

LOCAL_PREFIX = "local/"
DEFAULT_SIZE = 200
ACTIONS = ("decline", "counteroffer", "decrease", "pricing")
QUESTIONS = ("why", "favourable", "prohibited", "change")

Positive = Annotated[int, Meta(ge=1)]
Natural = Annotated[int, Meta(ge=0)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]
Label = str | int | float | bool
Mode = Literal["translator", "autonomous", "reasons", "narrative", "notice", "answer"]
Probe = Literal["ranked", "shuffled", "permuted", "inverted"]
ReferenceMethod = Literal["average", "cutoff", "best"]
Grouping = str | dict[str, tuple[float, ...]]  # a column, or one with the edges of its ranges
Stratum = Literal[
    "true_positive", "false_positive", "true_negative", "false_negative", "declined", "approved"
]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Data(Section, frozen=True):
    """The lender's table."""

    path: str | None = None
    builtin: Literal["lending_club"] | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    missing: tuple[str, ...] = ()
    target: str | None = None
    bad: tuple[Label, ...] = ()
    good: tuple[Label, ...] = ()
    id: str | None = None
    drop: tuple[str, ...] = ()
    features: tuple[str, ...] | None = None
    allow: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    ordinal: dict[str, tuple[Label, ...]] = {}
    dictionary: str | None = None


class Run(Section, frozen=True):
    """Settings for a whole run of the study."""

    max_calls: Natural = 1000
    redact: bool = False


class Sample(Section, frozen=True):
    """Which instances are tested."""

    # Left out, it is DEFAULT_SIZE for an LLM that is asked, and every line for a log.
    size: Annotated[int, Meta(ge=1, le=limits.CASES)] | Literal["all"] | None = None
    strata: Literal["confusion", "declined", "random"] = "confusion"
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0


class Model(Section, frozen=True):
    """A credit model: fitted here (kind), loaded (path), a table of points, or attributions."""

    kind: Literal["logistic", "xgboost"] | None = None
    params: dict[str, Any] | None = None
    contribution: Literal["centred", "raw"] = "centred"
    path: str | None = None
    attributions: str | None = None
    reasons_path: str | None = None
    contributions_path: str | None = None
    values_path: str | None = None
    applies: dict[str, Label | tuple[Label, ...]] = {}
    threshold: Annotated[float, Meta(gt=0, lt=1)] | str | None = None  # or a column
    points: str | None = None
    cutoff: float | str | None = None
    score: str | bool | None = None  # a column, or false to go unreconciled
    reference: ReferenceMethod = "average"
    near: Annotated[float, Meta(gt=0, le=1)] | None = None
    background: str | None = None
    groups: dict[str, tuple[str, ...]] = {}
    bad_class: Label | None = None
    gated: bool = True

    @property
    def can_predict(self) -> bool:
        """Whether it is the model itself, and not a record of its decisions."""
        return bool(self.kind or self.path or self.points)

    @property
    def limit_columns(self) -> dict[str, str]:
        """The column with each row's own threshold or cutoff, by that key."""
        given = {"threshold": self.threshold, "cutoff": self.cutoff}
        return {key: it for key, it in given.items() if isinstance(it, str)}


class Price(Section, frozen=True):
    """Dollars for a million tokens."""

    input: Amount
    output: Amount


class Llm(Section, frozen=True):
    """An explainer: a hosted or local LLM, a callable, a service, or a log of replies."""

    model: str | None = None
    api_base: str | None = None
    api_key_env: str | None = None
    client_certificate: str | None = None
    client_key: str | None = None
    params: dict[str, Any] = {}
    structured: bool | None = None
    concurrency: Annotated[int, Meta(ge=1, le=1024)] = 16
    rpm: Annotated[float, Meta(gt=0, le=1e12)] | None = None
    tpm: Annotated[float, Meta(gt=0, le=1e12)] | None = None
    timeout: Annotated[float, Meta(gt=0, le=1e6)] = 120.0
    retries: Annotated[int, Meta(ge=0, le=20)] = 3
    repeats: Annotated[int, Meta(ge=1, le=100)] = 1
    max_age_days: Amount | Literal["never"] = 14.0
    price: Price | None = None
    batch: bool = False
    callable: str | None = None
    version: str | None = None
    replies: str | None = None
    instance_path: str | None = None
    reply_path: str | None = None
    question_path: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    body: str | None = None
    html: bool = False  # its letters are HTML
    kind: str | None = None  # a source that another package registers; it reads `params`
    same_model: tuple[str, ...] = ()  # names under which one model answers
    gated: bool = True

    @property
    def named(self) -> str:
        """What the study names to explain with, as an output may show it."""
        return shown_address(
            self.model or self.callable or self.url or self.replies or self.kind or ""
        )


class Bureau(Section, frozen=True):
    """The columns with a credit bureau's score, and with its key factors."""

    score: str | None = None
    factors: str | None = None  # one column that lists them, or several, as in "factor_*"


class Prompt(Section, frozen=True):
    """What the LLM is shown and asked for."""

    mode: Mode
    top: Positive | Literal["all"] = 4
    shots: Annotated[int, Meta(ge=0, le=limits.SHOTS)] = 0
    template: str | None = None
    system: str | None = None
    outcome: bool = False
    directions: bool = False
    table: Probe = "ranked"
    codes: bool = True
    judge: str | None = None
    schema: str | None = None
    ranking_path: str | None = None
    text_path: str | None = None
    never: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    policy: str | None = None
    boilerplate: str | None = None
    patterns: str | None = None
    product: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    labelled: str | None = None  # the team's own letters with their readings, to check a judge
    action: str = "decline"  # one of ACTIONS, or a column that holds them
    bureau: Bureau | bool | None = None  # false: there is a disclosure, and it is not checked here
    questions: Annotated[tuple[str, ...], Meta(min_length=1, max_length=100)] | None = None
    gated: bool = True

    @property
    def columns(self) -> list[str]:
        """Those that `action` and `bureau` name."""
        bureau = self.bureau if isinstance(self.bureau, Bureau) else Bureau()
        names = self.action not in ACTIONS and self.action, bureau.score, bureau.factors
        return [name for name in names if name]

    @property
    def asked(self) -> tuple[str, ...]:
        """The questions that each applicant asks. Only answers have any."""
        return self.questions or QUESTIONS if self.mode == "answer" else ()


class Gate(Section, frozen=True):
    """A threshold on a metric, or a comparison with a baseline."""

    metric: str
    min: float | None = None
    models: tuple[str, ...] | None = None
    llms: tuple[str, ...] | None = None
    prompts: tuple[str, ...] | None = None
    confidence: Annotated[float, Meta(ge=0, lt=1)] = 0.95
    baseline: str | None = None
    baseline_prompt: str | None = None
    margin: float | None = None
    stratum: Stratum | None = None
    segment: dict[str, Label | tuple[Label, ...]] = {}
    by: Grouping | None = None
    expect: Literal["pass", "fail"] = "pass"


class StudyFile(Section, frozen=True):
    """A pytest-llmxai study."""

    data: Data
    models: dict[str, Model]
    llms: dict[str, Llm]
    prompts: dict[str, Prompt]
    run: Run = Run()
    sample: Sample = Sample()
    gates: tuple[Gate, ...] = ()


class Study(StudyFile, frozen=True, kw_only=True):
    """A study file that has been read and checked."""

    name: str
    file: str  # absolute
    label: str  # the file as messages show it
    overrides: tuple[str, ...] = ()

    def locate(self, path: str) -> Path:
        return Path(path).expanduser() if path.startswith("~/") else Path(self.file).parent / path

    @property
    def segment_columns(self) -> list[str]:
        """The columns that gates take a `segment` of, or group `by`."""
        grouped = (group_column(gate.by) for gate in self.gates if gate.by)
        return sorted({*(column for gate in self.gates for column in gate.segment), *grouped})

    @property
    def policy_columns(self) -> list[str]:
        return sorted({prompt.policy for prompt in self.prompts.values() if prompt.policy})

    @property
    def notice_columns(self) -> list[str]:
        """The columns that prompts name in `action` and `bureau`."""
        return sorted({name for prompt in self.prompts.values() for name in prompt.columns})

    def cases_per_instance(self, llm: str, prompt: str) -> int:
        """Each question is a case, and is repeated as any other. A log has its own questions."""
        questions = 0 if self.llms[llm].replies else len(self.prompts[prompt].asked)
        return self.llms[llm].repeats * max(questions, 1)

    @property
    def cell_keys(self) -> list[tuple[str, str, str, str]]:
        """In the order in which each LLM is asked, so that tests wait for replies as they come."""
        return [
            (self.name, model, llm, prompt)
            for model in self.models
            for prompt in self.prompts
            for llm in self.explainers
        ]

    @property
    def explainers(self) -> list[str]:
        """The LLMs that make cells. A judge makes none unless a gate names it too."""
        judges = {prompt.judge for prompt in self.prompts.values()}
        named = {name for gate in self.gates for name in (*(gate.llms or ()), gate.baseline)}
        return [name for name in self.llms if name not in judges or name in named]


def group_column(by: Grouping) -> str:
    return by if isinstance(by, str) else next(iter(by))
