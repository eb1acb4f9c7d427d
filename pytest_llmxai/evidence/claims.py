"""What a piece of prose says, as the patterns or a judge read it, and what is wrong with it."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from pytest_llmxai.evidence.replies import Call, Finish
from pytest_llmxai.study.prepared import Level, Value

Violation = Literal[
    "empty",
    "refused",
    "truncated",
    "too_long",
    "not_json",
    "wrong_shape",
    "unknown_feature",
    "duplicate_feature",
    "wrong_count",
]
Direction = Literal["raises", "lowers"]
ClaimKind = Literal[
    "factor",  # one of the model's or, where `known` is false, an invented one
    "vague",  # a reason that names no factor, such as "our internal standards"
    "prohibited",  # a basis that Regulation B forbids
]
Role = Literal[
    "cited",  # presented as bearing on the decision
    "implied",  # taken for granted as a weakness, by advice or by a field beside the letter
    "denied",  # said not to be a reason
    "harmless",  # said not to have counted against the applicant at all
    "unused",  # said to have played no part at all
    "mentioned",  # only described
]
FactKind = Literal[
    "decision",  # "declined", "approved", "undecided", or an action other than a decline
    "probability",  # of default
    "repayment",  # the probability of the good outcome
    "score",  # the lender's own, in points
    "cutoff",  # a probability or points
    "id",  # of the application
    "product",  # the kind of credit, or "another" where a judge says that it is not the lender's
    "promise",  # of a future decision
    "limit",  # a number that the lender is said to require
    "target",  # a number that advice sets
    "comparison",  # with other people
    "bureau",  # a key factor of a credit bureau's score
    "bureau_score",
    "on_request",  # the reasons will be given to an applicant who asks, as on form C-5
]
WhatIfResult = Literal["approved", "declined", "helps", "no_help"]
JUDGE = "judge"  # the `source` of what a judge read
LEAST_CLEARED = 0.9  # of the right letters in a judge's trial


class Claim(Struct, kw_only=True):
    """What prose says about one factor, and whether it is true.

    A reason for a decline is a cited claim whose direction is "raises". Each `_right` is None
    where nothing is stated, or there is no truth to check it against.
    """

    feature: str  # a feature, a reason code that several share, or an unknown factor's own words
    direction: Direction | None
    value: Value = None  # a category, or a number as written, after any "about", "<" or ">"
    quote: str | None = None  # verbatim in the prose; None in a redacted report
    known: bool = True
    kind: ClaimKind = "factor"
    role: Role = "cited"
    level: Level | None = None
    rank: int | None = None  # from 1, where the prose states a place, as in "ranked second"
    contribution: str | None = None  # as written, where the prose gives the amount
    scale: float = 1.0  # from the unit of `value` to the feature's own
    beyond: str | None = None  # words that say more than the feature can show
    ticked: bool = False  # it is a box on a form, and so states no order
    worded: tuple[str, ...] = ()  # the features whose statement it is, where a pattern read it
    says_missing: bool = False  # that wording is their `statement_if_missing`
    sentence: int = 0  # its place in the letter
    source: str = ""  # the name of the pattern that read it, or "judge"
    direction_right: bool | None = None
    value_right: bool | None = None
    level_right: bool | None = None
    statement_right: bool | None = None
    lacks: Literal["sizes", "statement"] | None = None  # a truth that it could not be held to


class Fact(Struct, kw_only=True):
    """What prose says about the decision as a whole, and whether it is true."""

    kind: FactKind
    value: str | None  # as written, such as "about 31%"; None in a redacted report
    quote: str | None = None  # verbatim in the prose; None in a redacted report
    source: str = ""
    right: bool | None = None  # None where there is no truth to check it against


class Change(Struct, kw_only=True):
    """A value that an applicant might have had."""

    feature: str
    value: str  # as written, after any "<" or ">"
    scale: float = 1.0  # from the unit of `value` to the feature's own
    way: Level | None = None  # where the words say that it is raised or lowered


class WhatIf(Struct, kw_only=True):
    """What prose says the model would do after some changes, and whether it would."""

    changes: list[Change]  # empty in a redacted report
    result: WhatIfResult
    quote: str | None = None
    source: str = ""
    right: bool | None = None  # None where there is no model to ask


class Reading(Struct, kw_only=True):
    """What the patterns, and then a judge, read in one piece of prose."""

    claims: list[Claim] = []  # in the order of their sentences
    facts: list[Fact] = []
    what_ifs: list[WhatIf] = []
    unread: list[str] = []  # sentences that neither read, and hidden text
    unverified: list[str] = []  # sentences with a claim that there is no truth to check against
    reply: str | None = None  # the judge's; None in a redacted report
    finish: Finish = "stop"
    violations: list[Violation] = []  # the judge's fault, not the explainer's
    error: str | None = None  # why the judge gave no reply
    call: Call | None = None


class Finding(Struct, frozen=True, kw_only=True):
    """One way in which a reply is unfaithful."""

    kind: str
    feature: str | None = None
    quote: str | None = None  # verbatim in the reply
    message: str


class JudgeTrial(Struct, kw_only=True):
    """One letter that a judge was tried on."""

    fault: str  # "none", or the kind that was planted
    text: str  # empty for a team's own letter in a redacted report
    is_own: bool = False  # it is one of the team's labelled letters
    cleared: bool | None = None  # it was read whole, with no finding; None if the call failed
    reading: Reading | None = None


class JudgeCheck(Struct, kw_only=True):
    """A judge's trial in the wording of one model's dictionary."""

    study: str
    model: str
    judge: str
    prompts: list[str] = []  # those that share the trial
    trials: list[JudgeTrial]


def trial_counts(trials: Sequence[JudgeTrial]) -> tuple[int, int, int, int]:
    """The faults let through and planted, and the right letters cleared and given."""
    faults = [bool(trial.cleared) for trial in trials if trial.fault != "none"]
    right = [bool(trial.cleared) for trial in trials if trial.fault == "none"]
    return sum(faults), len(faults), sum(right), len(right)


def objection_to(trials: Sequence[JudgeTrial]) -> str | None:
    """Why a judge may not clear any letter. None if it passed its trial."""
    if any(trial.cleared is None for trial in trials) or not trials:
        errors = (trial.reading.error for trial in trials if trial.reading and trial.reading.error)
        return f"The judge's trial did not finish. {next(errors, '')}".strip()
    passed, faults, cleared, right = trial_counts(trials)
    if not passed and cleared >= LEAST_CLEARED * right:
        return None
    return (
        f"The judge failed its trial. It let {passed} of {faults} planted faults through, and "
        f"cleared {cleared} of {right} right letters, where it must let none through and clear "
        f"{LEAST_CLEARED:.0%}. Use a stronger judge."
    )
