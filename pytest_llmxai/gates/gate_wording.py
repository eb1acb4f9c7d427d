"""Gates and verdicts in words. They name no applicant, and are the same on a repeat run."""

from pytest_llmxai.evidence.verdicts import Gain, GateOutcome, GateSpec, Verdict
from pytest_llmxai.study.text import count, one_line

AWAITS_MERGE = "This run is one shard. The gate is decided by `llmxai merge`."
BLAMES_UNKNOWN = "The cause is "  # in a message, where to know more of the cases could decide


def requirement(gate: GateSpec) -> str:
    """What a gate asks for, such as "overlap@4 at least 0.95"."""
    text = f"{gate.metric} at least {gate.target:g}"
    if gate.is_paired:
        side = "at most {:g} below" if gate.target < 0 else "at least {:g} above"
        distance = side.format(abs(gate.target)) if gate.target else "no lower than"
        text = f"{gate.metric} {distance} {baseline_name(gate)}"
    scope = " and ".join(_scope(gate))
    return f"{text}, for {scope}" if scope else text


def outcome(verdict: GateOutcome, expect: GateOutcome) -> str:
    """The verdict, and whether a failure was the one that the study declares."""
    if expect == "pass":
        return verdict
    return "fail, as expected" if verdict == expect else f"{verdict}, but a fail was expected"


def baseline_name(gate: GateSpec) -> str:
    prompt = gate.baseline_prompt and f"prompt {gate.baseline_prompt}"
    return " with ".join(filter(None, (gate.baseline, prompt)))


def incomplete(verdict: Verdict, reason: str) -> str:
    seen = f" So far: {_means(verdict)}." if verdict.n else ""
    return f"{_subject(verdict)} has no verdict. {reason}{seen}"


def decided(verdict: Verdict, finding: str, size: int) -> str:
    """The figures, what they show, and all that the verdict leaves out."""
    notes = {
        "It is null on {}, counted as the worst.": verdict.n - verdict.defined,
        "Text is unread or unverified on {}.": verdict.unread,
        "The baseline's log lacks {}.": verdict.unlogged,
        "Left out with no adverse factor: {}.": verdict.left_out,
        "Left out because the baseline's sample lacks them: {}.": verdict.unpaired,
    }
    sentences = [f"{_subject(verdict)}: {_means(verdict)}.", finding]
    sentences += [note.format(count(n, "instance")) for note, n in notes.items() if n]
    if verdict.stopped_at is not None:
        sentences.append(f"Stopped early, after {verdict.stopped_at:,} of {size:,}.")
    return " ".join(sentences)


def by_bounds(verdict: Verdict, shown: str | None) -> str:
    goal = f"{verdict.threshold:g}"
    low, high = _figure(verdict.bound, verdict), _figure(verdict.upper_bound, verdict)
    if shown == "pass":
        return f"It is at least {low} {_level(verdict)}, which meets {goal}."
    if shown == "fail":
        return f"It is at most {high} {_level(verdict)}, which is below {goal}."
    return f"Its bounds {_level(verdict)} are {low} and {high}, on either side of {goal}."


def by_mean(verdict: Verdict, shown: str | None, is_census: bool) -> str:
    relation = {"pass": "meets", "fail": "is below", None: "may be on either side of"}[shown]
    why = "an audit has no sampling error" if is_census else "no bound was asked for"
    return f"The plain mean {relation} {verdict.threshold:g}; {why}."


def by_misses(verdict: Verdict, shown: str | None, misses: int) -> str:
    if shown != "pass":
        scored = "scored" if shown else "may have scored"
        return (
            f"{count(misses, 'instance')} {scored} under {verdict.threshold:g}, "
            "and no miss is allowed."
        )
    support = f", which supports a mean of at least {_figure(verdict.bound, verdict)}"
    return f"No miss in this sample{f'{support} {_level(verdict)}' if verdict.confidence else ''}."


def below_chance(verdict: Verdict, shown: str | None, has_chance: bool) -> str:
    floor = "chance" if has_chance else "the lowest score"
    relation = "does not beat" if shown == "fail" else "is not shown to beat"
    return (
        f"A paired gate also needs a candidate above {floor}, and its mean of "
        f"{verdict.candidate_mean:z.3f} {relation} {verdict.chance:z.3f}."
    )


def unknown_is_the_cause(verdict: Verdict) -> str:
    causes = {
        "text that is unread or unverified": verdict.unread,
        "the baseline's log, which lacks instances": verdict.unlogged,
    }
    remedies = {
        "Cover the wording that the report lists, or set a judge.": verdict.unread,
        "Give the baseline a log of every instance, or use min.": verdict.unlogged,
    }
    return (
        f"{BLAMES_UNKNOWN}{', and '.join(text for text, n in causes.items() if n)}: that puts it "
        f"between {_figure(verdict.value, verdict)} and {_figure(verdict.best_value, verdict)}. "
        + " ".join(text for text, n in remedies.items() if n)
    )


def larger_sample(verdict: Verdict, is_failing: bool) -> str:
    is_partly_unknown = bool(verdict.unread or verdict.unlogged)
    lead = "This sample cannot tell, however what is unknown is counted. " * is_partly_unknown
    if verdict.needed is not None:
        course = " At this mean it would fail." if is_failing else ""
        return f"{lead}A sample of about {verdict.needed:,} would decide.{course}"
    if is_partly_unknown:
        return f"{lead}It needs more instances, with less of them unknown."
    return "It is too near for a larger sample to be likely to decide."


def not_above_chance(gain: Gain, metric: str | None) -> str:
    return (
        f"But the explainer is not shown to beat chance: on {count(gain.n, 'case')} that no gate "
        f"with a confidence holds to the reference, {metric} is {gain.total / gain.n:+z.3f} "
        f"from a random ranking's. Add a gate on {metric} for the whole sample, or set "
        "gated = false on the LLM."
    )


def _scope(gate: GateSpec) -> list[str]:
    group = one_line(gate.group) if gate.group else gate.by and f"each {gate.by}"
    return list(filter(None, (gate.stratum, gate.segment, group)))


def _subject(verdict: Verdict) -> str:
    scope = ", ".join(_scope(verdict))
    return f"{verdict.metric} ({scope})" if scope else verdict.metric


def _means(verdict: Verdict) -> str:
    mean = f"{_figure(verdict.value, verdict)} on {count(verdict.n, 'instance')}"
    if not verdict.is_paired:
        return f"mean {mean}"
    return (
        f"mean {verdict.candidate_mean:.3f} against {verdict.baseline_mean:.3f} for "
        f"{baseline_name(verdict)}, a difference of {mean}"
    )


def _level(verdict: Verdict) -> str:
    return f"at {verdict.confidence * 100:g}% confidence"


def _figure(value: float | None, verdict: Verdict) -> str:
    """Three decimals, or as many more as tell the figure from the threshold."""
    number = value or 0.0
    apart = (d for d in range(3, 8) if round(number, d) != round(verdict.threshold, d))
    return f"{number:z.{next(apart, 3)}f}"
