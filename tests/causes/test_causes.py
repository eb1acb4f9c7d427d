"""Each planted fault is the first cause named, and random misses get none."""

import json
import pickle
from random import Random

import pytest

from pytest_llmxai.causes import CauseFinder, explain
from pytest_llmxai.evidence.claims import Finding, Reading
from pytest_llmxai.evidence.verdicts import GateSpec
from pytest_llmxai.gates.deciding import decide
from pytest_llmxai.report.wording import next_step
from pytest_llmxai.scoring.reference import reference_of
from pytest_llmxai.scoring.score import score
from tests.records import PLACE, case, cell

NAMES = ["rate", "income", "term", "dti", "util", "grade", "inquiries", "amount", "age", "jobs"]


def sample(explainer, mode="translator", size=60, seed=0, names=NAMES, fall=0.0, **shape):
    """With `fall`, the first features matter most for everyone, as in a real model."""
    made, random = cell(mode, names=names, size=size, **shape), Random(seed)
    cases = []
    for position in range(size):
        amounts = {
            name: random.gauss(0.2, 1) / (1 + fall * at) ** 2 for at, name in enumerate(names)
        }
        one = case(made, position, amounts, values={n: random.randrange(10**6) for n in names})
        cutoff = {name: amount + random.gauss(0, 0.5) for name, amount in amounts.items()}
        one.alternatives = {"cutoff": reference_of(made, one, cutoff)}
        if not one.reference:
            one.status, one.skip = "skipped", "no_adverse_factor"
        else:
            reply = explainer(one, random)
            reply = {"ranking": reply} if isinstance(reply, list) else reply
            text = reply if isinstance(reply, str) else json.dumps(reply)
            one = score(made, one, text, one.finish)
        cases.append(one)
    return made, cases


def causes(made, cases, metric="exact@4"):
    gate = GateSpec(**PLACE, index=0, metric=metric, min=1)
    cells, cases = {made.cell_key: made}, {made.cell_key: cases}
    return explain(decide(gate, cells, cases), cells, cases).causes


def by(key):
    return lambda case, _: sorted(case.contributions, key=lambda n: key(case, n))[:4]


def swapped(case, _):
    return [{"dti": "income", "income": "dti"}.get(name, name) for name in case.reference[:4]]


def shuffled_table(case, random):
    case.listed = tuple(random.sample(NAMES, 4))
    return list(case.listed)


def truncated(case, _):
    case.finish = "truncated"
    return '{"ranking": ["ra'


def signed(way):
    def explainer(case, random):
        top = case.reference[:4]
        raises = {name: way(name, case.contributions[name] > 0, random) for name in top}
        ways = {name: "raises" if is_up else "lowers" for name, is_up in raises.items()}
        return {"ranking": top, "directions": ways}

    return explainer


PLANTED = {
    "ranks by magnitude": ("reasons", by(lambda c, n: -abs(c.contributions[n]))),
    "ranks by signed contribution": ("translator", by(lambda c, n: -c.contributions[n])),
    "ranks from the wrong end": ("translator", by(lambda c, n: abs(c.contributions[n]))),
    "reads the signs backwards": ("reasons", by(lambda c, n: c.contributions[n])),
    "ranks by the applicant's values": ("autonomous", by(lambda c, n: -c.values[n])),
    "copies the row order": ("translator", lambda c, _: NAMES[:4]),
    "copies the row order:": ("translator", shuffled_table),
    "reverses the order": ("translator", lambda c, _: c.reference[:4][::-1]),
    "sorts by name": ("translator", lambda c, _: sorted(c.reference[:4])),
    "gives every applicant the same": ("autonomous", lambda c, _: ["age", "dti", "rate", "jobs"]),
    "confuses `dti` with `income`": ("translator", swapped),
    "follows the cutoff method": ("reasons", lambda c, _: c.alternatives["cutoff"]),
    "gives a favourable factor": (
        "reasons",
        lambda c, _: [*c.reference[:3], min(c.contributions, key=c.contributions.get)],
    ),
    "stops too soon": ("reasons", lambda c, _: c.reference[:2]),
    "stops too soon:": ("reasons", lambda c, _: c.reference[:1]),
    "pads the list": ("reasons", by(lambda c, n: -c.contributions[n])),
    "leaves out the largest": ("translator", lambda c, _: c.reference[1:5]),
    "leaves out `dti`": ("translator", lambda c, _: [n for n in c.reference if n != "dti"][:4]),
    "names `age` whatever": (
        "translator",
        lambda c, _: ["age", *(n for n in c.reference if n != "age")][:4],
    ),
    "cut off at `max_tokens`": ("translator", truncated),
    "cut off, as at `max_tokens`": ("translator", lambda c, _: '{"ranking": ["ra'),
    "does not reply in JSON": ("translator", lambda c, _: f"Sure, {c.instance}!"),
    "names features that": ("translator", lambda c, _: [c.instance, *c.reference[:3]]),
}


@pytest.mark.parametrize("words", PLANTED)
@pytest.mark.parametrize("rate", [1, 0.5])
def test_the_first_cause_is_the_planted_fault(words, rate):
    mode, fault = PLANTED[words]

    def explainer(case, random):
        return fault(case, random) if random.random() < rate else case.reference[:4]

    made, cases = sample(explainer, mode, size=200)
    first = causes(made, cases)[0]
    assert first.text.startswith(words)
    assert first.of == sum(each.metrics.get("exact@4") == 0 for each in cases)
    assert f"{first.cases} of {first.of} misses" in first.text
    assert "applicant-" not in first.text


def one_wrong(case, random, at=None):
    ranking = case.reference[:4]
    others = [name for name in case.contributions if name not in ranking]
    ranking[at or random.randrange(len(ranking))] = random.choice(others)
    return ranking


def one_swap(case, random):
    ranking = case.reference[:4]
    at = random.randrange(max(1, len(ranking) - 1))
    return [*ranking[:at], *ranking[at : at + 2][::-1], *ranking[at + 2 :]]


RANDOM = {
    "any names": lambda case, random: random.sample(list(case.contributions), 4),
    "one wrong name": one_wrong,
    "a wrong last name": lambda case, random: one_wrong(case, random, -1),
    "one swap": one_swap,
    "any order": lambda case, random: random.sample(case.reference[:4], len(case.reference[:4])),
}


@pytest.mark.parametrize("kind", RANDOM)
@pytest.mark.parametrize("mode", ["translator", "reasons"])
def test_random_misses_get_no_cause(kind, mode):
    for seed in range(12):
        shape = {"size": (8, 30, 90)[seed % 3], "names": NAMES[: 6 + seed % 2 * 4]}
        made, cases = sample(RANDOM[kind], mode, seed=seed, fall=seed // 6, **shape)
        assert causes(made, cases) == []


@pytest.mark.parametrize(
    ("way", "words"),
    [
        (lambda name, is_up, _: not is_up, "reverses directions"),
        (lambda name, is_up, _: True, "says that every factor raises"),
        (lambda name, is_up, _: is_up != (name == "dti"), "gets directions wrong"),
        (lambda name, is_up, random: is_up != (random.random() < 0.2), None),
    ],
)
def test_wrong_directions_need_a_pattern_too(way, words):
    found = causes(*sample(signed(way), directions=True), "sign@4")
    assert [cause.text[: len(words or "")] for cause in found] == ([words] if words else [])


def test_another_method_is_named_only_if_it_fits_better():
    def explainer(case, random):
        return case.alternatives["cutoff"] if random.random() < 0.2 else case.reference[:4]

    assert "method" not in [cause.kind for cause in causes(*sample(explainer, "reasons", 200))]


def test_misses_on_one_stratum_are_named():
    def explainer(case, random):
        return one_wrong(case, random) if case.stratum == "false_positive" else case.reference[:4]

    (cause,) = causes(*sample(explainer))
    assert "15 of 15 misses are in the false positive stratum" in cause.text


def test_a_finding_that_most_misses_share_is_named():
    made, cases = sample(lambda case, _: case.reference[:4])
    for one in cases[:9]:
        one.findings = [Finding(kind="prohibited_basis", feature="race", message="")]
        one.metrics["faithful"] = 0.0
    (cause,) = causes(made, cases, "faithful")
    assert cause.text == "gives a prohibited basis: 9 of 9 misses have that finding for `race`"


def test_unread_text_is_a_cause_and_is_not_quoted():
    made, cases = sample(one_wrong)
    for one in cases:
        one.reading = Reading(reply=None, unread=[f"Dear {one.instance}.", "Your purse is thin."])
        one.unread_places, one.best_metrics = (0, 1), {"exact@4": 1.0}
    (cause,) = causes(made, cases)
    assert cause.text.startswith("text is left unread: 60 of 60 misses")
    assert "purse" not in cause.text
    assert "applicant" not in cause.text


def test_parts_that_were_counted_apart_give_the_same_causes():
    made, cases = sample(swapped)
    gate = GateSpec(**PLACE, index=0, metric="exact@4", min=1)
    finders = [CauseFinder(gate, made) for _ in range(2)]
    for one in cases:
        finders[one.position % 2].add(one)
    finders[0].merge(pickle.loads(pickle.dumps(finders[1])))
    verdict = decide(gate, {made.cell_key: made}, {made.cell_key: cases})
    assert finders[0].explain(verdict).causes == causes(made, cases) != []


def test_a_redacted_case_still_gives_the_causes_that_need_no_contribution():
    made, cases = sample(swapped)
    whole = causes(made, cases)
    for one in cases:
        one.contributions, one.values = {}, None
    assert causes(made, cases) == whole


def test_a_fail_is_put_down_to_sure_misses_and_not_to_unread_text():
    made, cases = sample(lambda case, _: case.reference[:4][::-1])
    for one in cases[:40]:
        one.unread_places, one.best_metrics = (0,), {"exact@4": 1.0}
    gate = GateSpec(**PLACE, index=0, metric="exact@4", min=1)
    assert decide(gate, {made.cell_key: made}, {made.cell_key: cases}).worst == [40, 41, 42]
    assert [(cause.kind, cause.of) for cause in causes(made, cases)] == [("reversed", 60)]


def test_another_method_comes_with_the_line_to_set():
    made, cases = sample(lambda case, _: case.alternatives["cutoff"], "reasons")
    gate = GateSpec(**PLACE, index=0, metric="exact@4", min=1)
    cells, by_cell = {made.cell_key: made}, {made.cell_key: cases}
    step = next_step(explain(decide(gate, cells, by_cell), cells, by_cell), "s.llmxai.toml")
    assert f'set reference = "cutoff" under [models.{made.model}]' in step.advice


def test_a_favourable_factor_in_first_place_is_named_though_few_factors_are_adverse():
    def explainer(case, random):
        favourable = [name for name, amount in case.contributions.items() if amount < 0]
        return [random.choice(favourable), *case.reference[1:4]] if favourable else case.reference

    made, cases = sample(explainer, "reasons", names=NAMES[:5])
    assert "favourable" in causes(made, cases)[0].text


def test_one_miss_is_told_in_the_singular():
    made, cases = sample(lambda case, _: case.reference[:4])
    cases[0].findings = [Finding(kind="prohibited_basis", feature="race", message="")]
    cases[0].metrics["faithful"] = 0.0
    assert causes(made, cases, "faithful")[0].text.endswith("1 miss has that finding for `race`")


def test_letters_with_no_reason_in_them_are_named():
    made, cases = sample(lambda case, _: "We cannot approve your application.", "notice")
    assert causes(made, cases)[0].text.startswith("gives no reason")
