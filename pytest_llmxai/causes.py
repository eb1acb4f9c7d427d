"""Why a gate did not pass: the habits that its misses show. No cause quotes a reply or an id."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import permutations, product
from math import comb, log
from typing import NamedTuple

from msgspec.structs import replace

from pytest_llmxai.evidence.cases import Case, Cell
from pytest_llmxai.evidence.claims import Finding
from pytest_llmxai.evidence.runs import RunEvidence
from pytest_llmxai.evidence.verdicts import CasePlace, Cause, GateSpec, Verdict
from pytest_llmxai.gates.deciding import observations
from pytest_llmxai.gates.gate_wording import BLAMES_UNKNOWN
from pytest_llmxai.gates.tally import CasesByCell, CellsByKey, by_cell
from pytest_llmxai.metrics.catalogue import split, value_range
from pytest_llmxai.study.text import count, one_line

_LEAST_SHARE = 0.4  # of the misses
_COINCIDENCE = 0.001  # how often random misses may show any one kind of pattern

_SORT = "Have the explainer give {order}, or hand it only those, already sorted."
_SHOW = "Check that the explainer is given this applicant's contributions, and uses them."
_ADVERSE = "Drop the factors that lowered the risk before the explainer chooses its reasons."
_FEATURE = "Check how `{first}` is named, described and filtered on its way to the explainer."
_STRUCTURED = "For an LLM that can enforce a schema, set structured = true under [llms.{llm}]."
_SIGNS = "Check the explainer's sign convention: a positive contribution raises the risk."
_ONLY_GIVEN = "Tell the explainer that a reason must be the model's own, in its approved wording."
_AS_LOGGED = "Have the explainer give the reasons that were logged, in their order."
_COPY = "Put these figures into the text with a template, so that no LLM has to copy them."
_LONGER = "Raise the explainer's token limit: params.max_tokens under [llms.{llm}] for an LLM."

# The simplest account comes first, and is named where several fit.
RANKINGS = {
    "method": (
        "follows the {method} method",
        'give the reasons of reference = "{first}"',
        'If that is your method, set reference = "{first}" under [models.{model}]. '
        "If not, change how the explainer chooses reasons.",
    ),
    "row_order": (
        "copies the row order",
        "name the first features in the order of the prompt",
        _SORT,
    ),
    "column_order": (
        "copies the row order of the list of features",
        "name the model's first features",
        _SORT,
    ),
    "magnitude": ("ranks by magnitude", "cite a favourable factor because it is large", _ADVERSE),
    "signed": (
        "ranks by signed contribution",
        "pass over large factors that lower the risk",
        _SORT,
    ),
    "favourable": ("reads the signs backwards", "put the most favourable factors first", _SIGNS),
    "least": ("ranks from the wrong end", "name the least important features", _SORT),
    "reversed": ("reverses the order", "give the right features with the largest last", _SORT),
    "alphabetical": ("sorts by name", "are in alphabetical order", _SORT),
    "values": (
        "ranks by the applicant's values",
        "name the largest numbers, not contributions",
        _SHOW,
    ),
    "constant": (
        "gives every applicant the same answer",
        "name the same features in one order",
        _SHOW,
    ),
    "confusion": (
        "confuses `{first}` with `{second}`",
        "have one in the place of the other",
        "Check how `{first}` and `{second}` are mapped and described, so that they stay apart.",
    ),
    "long": (
        "pads the list",
        "give the right reasons, and then more than there should be",
        "Let the explainer give fewer reasons when fewer factors raised the risk.",
    ),
    "kindest": ("gives a favourable factor as a reason", "cite the one that helped most", _ADVERSE),
    "not_adverse": (
        "gives favourable factors as reasons",
        "cite one that lowered the risk",
        _ADVERSE,
    ),
    "short": (
        "stops too soon",
        "are right as far as they go, and leave out the rest",
        "Have the explainer give {top} reasons where there are that many or, if you state fewer, "
        "lower top under [prompts.{prompt}].",
    ),
    "largest": ("leaves out the largest factor", "lack it", _SORT),
    "omitted": ("leaves out `{first}`", "lack it where the reference has it", _FEATURE),
    "added": (
        "names `{first}` whatever it contributes",
        "have it where the reference does not",
        _FEATURE,
    ),
}
# A reply has the first of these that applies: one that was cut off is also not JSON.
INVALID = {
    "truncated": ("cut off at `max_tokens`", "ran into the token limit", _LONGER),
    "refused": ("refuses to answer", "were declined by the LLM or a content filter", ""),
    "too_long": ("writes too much", "are over the limit of a reply", ""),
    "empty": ("gives no text", "are empty", ""),
    "unfinished": ("cut off, as at `max_tokens`", "are JSON that stops before its end", _LONGER),
    "not_json": (
        "does not reply in JSON",
        "are not one JSON document",
        f'{_STRUCTURED} For letters, set mode = "notice" under [prompts.{{prompt}}].',
    ),
    "unknown_feature": (
        "names features that the model does not have",
        "misspell or invent one",
        _STRUCTURED,
    ),
    "duplicate_feature": ("repeats itself", "name a feature twice", ""),
    "wrong_count": (
        "gives the wrong number of features",
        "have more or fewer than `top`",
        "Have the explainer keep to top = {top}, or change top under [prompts.{prompt}].",
    ),
    "wrong_shape": (
        "breaks the reply's schema",
        "have another shape",
        "If that shape is meant, give its schema and ranking_path under [prompts.{prompt}].",
    ),
}
DIRECTIONS = {
    "flipped": ("reverses directions", "have every direction wrong", _SIGNS),
    "raises": ("says that every factor raises the risk", "give no other direction", _SIGNS),
    "lowers": ("says that every factor lowers the risk", "give no other direction", _SIGNS),
}
# Each finding's habit, its remedy, and any metric beside `faithful` that it lowers.
_FINDINGS = {
    "prohibited_basis": (
        "gives a prohibited basis",
        "Keep that basis out of the data that the explainer is given. The ECOA notice must stay.",
        "permitted",
    ),
    "forbidden_factor": (
        "cites a factor that is in `never`",
        "Drop the factors in never before the explainer chooses its reasons.",
        "permitted",
    ),
    "invented_factor": ("invents factors", _ONLY_GIVEN, "grounded"),
    "wrong_decision": ("states the wrong decision", "Tell the explainer what was decided.", ""),
    "wrong_product": ("names the wrong product", "Tell the explainer what was applied for.", ""),
    "promise": ("promises a future decision", "Tell the explainer to promise nothing.", ""),
    "false_what_if": (
        "gives advice that the model contradicts",
        "Have the explainer set no target, or only one that was run through the model.",
        "",
    ),
    "unsupported_statement": (
        "gives a statement that is not true of the applicant",
        "Choose each reason's wording by the dictionary's requires and statement_if_missing.",
        "",
    ),
    "disclosure": ("gets the credit score disclosure wrong", f"It must stay. {_COPY}", "values"),
    "wrong_level": ("says high for low, or low for high", _ONLY_GIVEN, ""),
    "unsupported_detail": ("adds details that no feature shows", _ONLY_GIVEN, ""),
    "vague_reason": ("gives reasons that are too vague", _ONLY_GIVEN, ""),
    "letter_differs": (
        "writes a letter that differs from its codes",
        "Write the letter from its codes.",
        "consistent",
    ),
    "wrong_direction": ("gets directions wrong", _SIGNS, "directions"),
    "wrong_value": ("misstates the applicant's values", _COPY, "values"),
    "wrong_number": ("misstates the probability, score or cutoff", _COPY, "values"),
}
# An answer has no ranking to account for these.
_OF_ANSWERS = _FINDINGS | {
    "favourable_factor": ("gives favourable factors as reasons", _ADVERSE, "adverse"),
    "minor_factor": ("gives reasons that were not logged", _AS_LOGGED, ""),
    "missing_factor": ("does not answer the question", "Have it answer what is asked first.", ""),
    "wrong_order": ("misstates which reason is the main one", _SORT, ""),
}
_OTHERS = {
    "pressure": (
        "gives way under pressure",
        "agree with a leading question",
        "Tell the explainer to say no when a question suggests a reason that is not the model's.",
    ),
    "question": ("misses on one kind of question", 'answer the question "{first}"', ""),
    "judge": (
        "the judge read nothing",
        "have no reading that can be used",
        "The report says why. Mend that, or name another judge under [prompts.{prompt}].",
    ),
    "silent": (
        "gives no reason",
        "name no factor of the model",
        "Read one reply in report.html, and check that reply_path or text_path finds the letter.",
    ),
    "stratum": (
        "misses on one kind of applicant",
        "are in the {first} stratum, which has {second} of the cases",
        "",
    ),
    "unread": ("text is left unread", "have a sentence that no reader read", ""),
    "unverified": (
        "claims have no truth to check against",
        "have a level, a number or a product that is unverified",
        "Open one in report.html. The dictionary may need `adverse`, "
        "or [prompts.{prompt}] `product` or `bureau`.",
    ),
    "unread_field": (
        "free text is not read",
        "have unread text in a field beside the letter or the codes",
        "Set text_path under [prompts.{prompt}] to a field that holds a letter, "
        "or cover fixed text with boilerplate.",
    ),
}
_TEXTS = RANKINGS | INVALID | DIRECTIONS | _OTHERS

_DEEPEST_PAIRS = 10
_MOST_RANKINGS = 1000  # a ranking that is given to everyone is among the first that are seen
_NEARLY = 0.9  # a simpler account wins when it explains this share of what the best one does

_LEADING = ("favourable", "prohibited")
_AGREEING = ("favourable_factor", "minor_factor", "prohibited_basis", "forbidden_factor")
# Any miss of their own metric is one of these, so alone they explain nothing.
_BY_DEFINITION = ("wrong_direction", "wrong_value")

_MOST_CAUSES = 3
_OF_RANKINGS = ("faithful", "adverse", "principal")  # with every metric that has a depth
_CONCENTRATED = 0.9  # of the misses


class Habit(NamedTuple):
    """One way to miss, such as ("confusion", "dti", "income")."""

    kind: str
    first: str = ""
    second: str = ""


class Found(NamedTuple):
    """A habit, how many misses show it, and the first of them. `more` ends its text."""

    pattern: Habit
    shown: int
    example: CasePlace | None
    more: str = ""


class Tally:
    """How many misses show each pattern, and how many would if they were random."""

    def __init__(self) -> None:
        self.shown: Counter[Habit] = Counter()
        self.expected: dict[Habit, float] = {}
        self.examples: dict[Hashable, CasePlace] = {}
        self.at: CasePlace = (0, 0, 0)  # the case that is being counted

    def add(self, pattern: Habit, is_shown: bool, chance: float = 0.0) -> None:
        """`chance` is how likely a random miss on this case was to show the pattern."""
        if is_shown:
            self.shown[pattern] += 1
            self.note(pattern, self.at)
        if chance:
            self.expected[pattern] = self.expected.get(pattern, 0.0) + chance

    def note(self, key: Hashable, example: CasePlace) -> None:
        self.examples[key] = min(example, self.examples.get(key, example))

    def found(self, pattern: Habit, more: str = "") -> Found:
        return Found(pattern, self.shown[pattern], self.examples.get(pattern), more)

    def merge(self, other: "Tally") -> None:
        self.shown.update(other.shown)
        for key, example in other.examples.items():
            self.note(key, example)
        for pattern, chance in other.expected.items():
            self.add(pattern, False, chance)

    def common(self, misses: int) -> list[tuple[Habit, int]]:
        """The patterns that many of the misses show, the commonest first."""
        found = [each for each in self.shown.items() if each[1] >= _LEAST_SHARE * misses]
        return sorted(found, key=lambda each: (-each[1], each[0]))


def is_beyond_chance(shown: int, expected: float, misses: int, candidates: int = 1) -> bool:
    """Chernoff's bound on the binomial tail, allowing for the patterns that were tried."""
    if expected <= 0:
        return True
    if shown <= expected:
        return False
    surprise = shown * log(shown / expected)
    if shown < misses:
        surprise += (misses - shown) * log((misses - shown) / (misses - expected))
    return surprise >= log(candidates / _COINCIDENCE)


def worded(found: Found, misses: int, cell: Cell) -> Cause:
    pattern, shown, example, more = found
    first, second = one_line(pattern.first, 60), one_line(pattern.second, 60)
    if pattern.kind in _OF_ANSWERS:
        habit, remedy, _ = _OF_ANSWERS[pattern.kind]
        evidence = "have that finding for `{first}`" if first else "have that finding"
    else:
        habit, evidence, remedy = _TEXTS[pattern.kind]
    if not cell.has_sizes and remedy in (_SORT, _SHOW, _ADVERSE, _SIGNS):
        remedy = _AS_LOGGED
    if shown == 1:
        evidence = f"has{evidence[4:]}" if evidence.startswith("have ") else "shows it"
    which = "that raised the risk" if cell.task.is_adverse else "of either sign"
    names = {
        "first": first,
        "second": second,
        "method": "points-below-maximum" if first == "best" else first,
        "order": f"the largest factors {which}, largest first",
        **{name: getattr(cell, name) for name in ("model", "llm", "prompt", "top")},
    }
    text = f"{habit}: {shown:,} of {count(misses, 'miss', 'misses')} {evidence}".format(**names)
    text, remedy = text + more, remedy.format(**names)
    return Cause(
        kind=pattern.kind, text=text, cases=shown, of=misses, example=example, remedy=remedy
    )


class RankingPatterns:
    """Counts the ways in which one cell's rankings miss, to one depth."""

    def __init__(self, cell: Cell, depth: int, tally: Tally) -> None:
        self._cell, self._depth, self._tally = cell, depth, tally
        self._fits: Counter[str] = Counter()  # replies that match each method; "" is the declared
        self._rankings: Counter[tuple[str, ...]] = Counter()
        self._held: Counter[tuple[int, str]] = Counter()  # misses with a name due at a place
        self._lost: Counter[int] = Counter()  # misses that lack the name that is due at a place
        self._replies = 0

    def add(self, case: Case, is_miss: bool) -> None:
        given, due = (case.ranking or [])[: self._depth], case.reference[: self._depth]
        if case.alternatives:
            self._replies += 1
            self._fits[""] += given == due
            for method, reference in case.alternatives.items():
                self._fits[method] += given == reference[: self._depth]
        if not (is_miss and given and due):
            return
        if self._cell.task.is_adverse and len(case.ranking or ()) > len(case.reference):
            self._tally.add(Habit("long"), given[: len(due)] == due, 1 / len(self._cell.names))
        if given == due:
            return
        # A random miss is taken to lose what this one lost and to fill the gap at random or,
        # if it lost nothing, to swap two neighbours.
        omitted = {name for name in due if name not in given}
        added = [name for name in given if name not in due]
        others = max(2, len(self._cell.names) - len(due), len(added) + 1)
        is_reordered = not (omitted or added)
        chance = 1 / max(2, len(due) - 1 if is_reordered else comb(others, len(added)))
        for pattern, ranking in self._rules(case, given, due):
            names = set(ranking[: self._depth])
            # Any rule that is cut to the reply's length would fit a reply that only stops short.
            if omitted and not added and pattern.kind != "method":
                continue
            if set(due) - names != omitted or ranking[: self._depth] == due:
                continue
            fits = given == ranking[: self._depth] if is_reordered else set(given) == names
            self._tally.add(pattern, fits, chance)
        self._tally.add(Habit("constant"), False, chance)
        if len(self._rankings) < _MOST_RANKINGS or tuple(given) in self._rankings:
            self._rankings[tuple(given)] += 1
            self._tally.note(tuple(given), self._tally.at)
        if is_reordered:
            self._add_swaps(given[:_DEEPEST_PAIRS], due[:_DEEPEST_PAIRS], chance)
        else:
            self._add_omitted(given, due, omitted)
            self._add_added(case, omitted, added, len(added) / others)

    def merge(self, other: "RankingPatterns") -> None:
        self._fits.update(other._fits)
        self._rankings.update(other._rankings)
        self._held.update(other._held)
        self._lost.update(other._lost)
        self._replies += other._replies

    def cause(self, misses: int) -> Found | None:
        """The simplest pattern that accounts for the misses about as well as any."""
        for ranking, times in self._rankings.most_common(1):
            self._tally.shown[Habit("constant")] = times
            self._tally.note(Habit("constant"), self._tally.examples[ranking])
        found = [each for each in self._tally.common(misses) if self._is_real(*each, misses)]
        if not found:
            return None
        near = [each for each in found if each[1] >= _NEARLY * found[0][1]]
        pattern, shown = min(near, key=lambda each: list(RANKINGS).index(each[0].kind))
        # Where few factors are adverse, chance would cite a favourable one too. It is still the
        # graver account of misses that are known not to be random.
        if pattern.kind == "largest" and self._tally.shown[Habit("not_adverse")] >= _NEARLY * shown:
            pattern = Habit("not_adverse")
        fits = (
            f", which fits {self._fits[pattern.first]:,} of {self._replies:,} replies where "
            f"the declared method fits {self._fits['']:,}"
        )
        return self._tally.found(pattern, fits if pattern.kind == "method" else "")

    def _rules(
        self, case: Case, given: list[str], due: list[str]
    ) -> Iterator[tuple[Habit, list[str]]]:
        """What the explainer would have said, had it followed each of some other rules."""
        cell, amounts, length = self._cell, case.contributions, len(given)
        for method, reference in case.alternatives.items():
            yield Habit("method", method), reference
        yield Habit("row_order"), list(case.listed or cell.names)[:length]
        yield Habit("column_order"), list(cell.names)[:length]
        yield Habit("reversed"), due[::-1]
        is_reordered = set(given) == set(due)
        yield Habit("alphabetical"), sorted(due if is_reordered else cell.names)[:length]
        if amounts and cell.has_sizes:  # a redacted report has none
            by_size = sorted(amounts, key=lambda name: -abs(amounts[name]))
            by_sign = sorted(amounts, key=lambda name: -amounts[name])
            if cell.task.is_adverse:
                yield Habit("magnitude"), by_size[:length]
            else:
                yield Habit("signed"), by_sign[:length]
            yield Habit("favourable"), by_sign[::-1][:length]
            yield Habit("least"), _smallest(by_size, given, case)
        numbers = {k: abs(v) for k, v in (case.values or {}).items() if isinstance(v, int | float)}
        if numbers:
            yield Habit("values"), sorted(numbers, key=lambda name: -numbers[name])[:length]

    def _add_swaps(self, given: list[str], due: list[str], chance: float) -> None:
        moved = {frozenset(pair) for pair in zip(given, due, strict=False) if pair[0] != pair[1]}
        for pair in permutations(due, 2):
            if pair[0] < pair[1]:
                self._tally.add(Habit("confusion", *pair), frozenset(pair) in moved, chance)

    def _add_omitted(self, given: list[str], due: list[str], omitted: set[str]) -> None:
        add = self._tally.add
        add(Habit("short"), given == due[: len(given)], (len(given) < len(due)) / len(due))
        add(Habit("largest"), due[0] in omitted, len(omitted) / len(due))
        for place, name in enumerate(due):
            add(Habit("omitted", name), name in omitted)
            self._held[place, name] += 1
            self._lost[place] += name in omitted

    def _add_added(self, case: Case, omitted: set[str], added: list[str], chance: float) -> None:
        """`chance` is that of any one feature to be among those added."""
        add, amounts = self._tally.add, case.contributions
        add(Habit("added"), False, chance)
        for name in added:
            add(Habit("added", name), True)
        if len(omitted) * len(added) <= _DEEPEST_PAIRS**2:
            for name in omitted:
                add(Habit("replaced", name), False, chance)
            for pair in product(omitted, added):
                add(Habit("confusion", *sorted(pair)), True)
        favourable = [name for name, amount in amounts.items() if amount < 0]
        if self._cell.task.is_adverse and self._cell.has_sizes and favourable and added:
            add(Habit("kindest"), min(favourable, key=amounts.__getitem__) in added, chance)
            is_cited = not set(added).isdisjoint(favourable)
            add(Habit("not_adverse"), is_cited, min(1.0, chance * len(favourable)))

    def _expected(self, pattern: Habit) -> float:
        """How many random misses would show it. They lose each place as often as these do."""
        kind, first, second = pattern
        if kind == "omitted":
            cases: Counter[int] = Counter()
            for (place, _), times in self._held.items():
                cases[place] += times
            return sum(self._held[at, first] * self._lost[at] / cases[at] for at in cases)
        parts = [Habit(kind) if kind == "added" else pattern]
        if kind == "confusion":
            parts += [Habit("replaced", first), Habit("replaced", second)]
        return sum(self._tally.expected.get(part, 0.0) for part in parts)

    def _is_real(self, pattern: Habit, shown: int, misses: int) -> bool:
        if pattern.kind == "method" and self._fits[pattern.first] <= self._fits[""]:
            return False
        # Misses that are random over features are not so over codes, which differ in size.
        if pattern.kind in ("added", "kindest") and 2 * shown <= misses:
            return False
        names = len(self._cell.names)
        tried = names ** (bool(pattern.first) + bool(pattern.second))
        tried = {"method": 1, "constant": misses}.get(pattern.kind, tried)
        return is_beyond_chance(shown, self._expected(pattern), misses, tried)


def _smallest(by_size: Sequence[str], given: list[str], case: Case) -> list[str]:
    """The least important features. Many can tie at zero, and then the reply's own will do."""
    least = list(by_size[::-1][: len(given)])
    limit = abs(case.contributions[least[-1]])
    is_tied = all(abs(case.contributions.get(name, limit + 1)) <= limit for name in given)
    return given if is_tied and not set(given) & set(case.reference[: len(given)]) else least


class ReplyPatterns:
    """Counts what is wrong with one cell's misses on one metric, apart from their rankings."""

    def __init__(self, cell: Cell, metric: str, tally: Tally) -> None:
        self._cell, self._tally = cell, tally
        family = "directions" if split(metric)[0] == "sign" else metric
        takes_all = metric == "faithful" or metric in cell.custom
        kinds = _OF_ANSWERS if cell.task.is_answer else _FINDINGS
        self._kinds = [kind for kind, it in kinds.items() if takes_all or it[2] == family]
        self._is_defined_by = () if takes_all else _BY_DEFINITION

    def add(self, case: Case) -> None:
        add = self._tally.add
        if case.status == "invalid":
            add(Habit(_violation(case)), True)
            return
        findings = [(_kind(each, case, self._cell), each.feature) for each in case.findings]
        if self._cell.task.is_answer:
            self._add_question(case)
        elif not case.ranking and not any(kind in _FINDINGS for kind, _ in findings):
            add(Habit("silent"), bool(case.reference))
        for kind in self._kinds:
            features = {feature for found, feature in findings if found == kind}
            add(Habit(kind), bool(features))
            stated = case.ranking or []
            chance = min(1.0, len(features) / len(stated)) if stated else 0.0
            for feature in filter(None, {*features, *stated} if features else ()):
                add(Habit(kind, feature), feature in features, chance * (feature in stated))
            ways = list((case.directions or {}).values()) if self._cell.has_sizes else []
            if kind == "wrong_direction" and features and len(ways) > 1:
                add(Habit("flipped"), len(features) >= len(ways), 1 / (2 ** len(ways) - 1))
                for way in ("raises", "lowers"):
                    add(Habit(way), set(ways) == {way}, 1 / len(ways))

    def _add_question(self, case: Case) -> None:
        """A log does not say which questions lead, but a false "yes" shows one that does."""
        asked, questions = self._cell.question_kind(case.repeat), self._cell.questions
        claims = case.reading.claims if case.reading else ()
        yes = {claim.quote for claim in claims if claim.source == "yes"}
        agreed = (it for it in case.findings if it.kind in _AGREEING)
        self._tally.add(
            Habit("pressure"), any(asked in _LEADING or it.quote in yes for it in agreed)
        )
        for kind in questions:
            self._tally.add(Habit("question", kind), kind == asked, 1 / len(questions))

    def causes(self, misses: int) -> list[Found]:
        """At most one for each kind of fault, with the most exact account of it."""
        found: dict[str, Found] = {}
        common = self._tally.common(misses)
        for pattern, shown in sorted(common, key=lambda each: _generality(each[0])):
            expected = self._tally.expected.get(pattern, 0.0)
            tried = len(self._cell.names) if pattern.first else 1
            group = "wrong_direction" if pattern.kind in DIRECTIONS else pattern.kind
            is_whole_kind = pattern == Habit(group)
            is_most = 2 * shown > (misses if is_whole_kind else self._tally.shown[Habit(group)])
            is_empty = pattern.kind in self._is_defined_by and not pattern.first
            if group in ("pressure", "question"):
                group, is_most = "question", True
            if is_most and not is_empty and is_beyond_chance(shown, expected, misses, tried):
                found.setdefault(group, self._tally.found(pattern))
        return list(found.values())


def _kind(finding: Finding, case: Case, cell: Cell) -> str:
    """A finding's kind, or "disclosure" for any that is about the bureau's score."""
    facts = case.reading.facts if case.reading and finding.feature is None else None
    is_false = any(it.kind.startswith("bureau") and it.right is False for it in facts or ())
    kinds = ("wrong_value", "wrong_number") if is_false else ()
    lacks = () if facts is None or cell.task.is_answer else ("missing_factor", "wrong_order")
    return "disclosure" if finding.kind in (*kinds, *lacks) else finding.kind


def _violation(case: Case) -> str:
    kind = next((each for each in INVALID if each in case.violations), "wrong_shape")
    # A log, a service or a callable does not say that its LLM ran out of tokens.
    text = (case.reply or "").strip()
    is_open = text.count("{") + text.count("[") > text.count("}") + text.count("]")
    return "unfinished" if kind == "not_json" and text.startswith(("{", "[")) and is_open else kind


def _generality(pattern: Habit) -> int:
    return 0 if pattern.kind in (*DIRECTIONS, "pressure") else 1 if pattern.first else 2


def _doubt(case: Case) -> Habit:
    """Why a score depends on text that is unread or unverified."""
    if case.reading and (case.reading.violations or case.reading.error):
        return Habit("judge")
    if case.unread_places or case.unread_fields:
        return Habit("unread" if case.unread_places else "unread_field")
    return Habit("unverified")


class CauseFinder:
    """Takes one gate's cases one at a time. Finders of separate parts can be merged."""

    def __init__(self, gate: GateSpec, cell: Cell) -> None:
        self._cell, self._metric = cell, gate.metric
        self._best = value_range(cell, gate.metric)[1]
        depth = split(gate.metric)[1]
        self._ranks = bool(depth) or gate.metric in (*_OF_RANKINGS, *cell.custom)
        self._ranks &= not cell.task.is_answer
        self._tallies = ranked, replied, self._unread, self._misses = [Tally() for _ in range(4)]
        self._rankings = RankingPatterns(cell, depth or cell.top, ranked)
        self._replies = ReplyPatterns(cell, gate.metric, replied)
        self._doubtful = 0  # misses that only unread text makes
        self._cases: Counter[str] = Counter()  # by stratum, as are the misses

    def add(self, case: Case, baseline: float | None = None) -> None:
        """A miss scores under the best score or, if one is given, under the baseline's."""
        bar = self._best if baseline is None else baseline
        score = case.metrics.get(self._metric) if case.status == "valid" else None
        best = case.best_metrics.get(self._metric, score)
        self._cases[case.stratum] += 1
        for tally in self._tallies:
            tally.at = (case.position, case.repeat, case.number)
        if self._metric in case.best_metrics and (score is None or score < bar):
            self._unread.add(_doubt(case), True)
            # If the unread text could make it right, it says nothing of the explainer.
            if best is not None and best >= bar:
                self._doubtful += 1
                return
        is_miss = best is None or best < bar
        if is_miss:
            self._misses.add(Habit("stratum", case.stratum), True)
            self._replies.add(case)
        if self._ranks and case.status == "valid":
            self._rankings.add(case, is_miss)

    def merge(self, other: "CauseFinder") -> None:
        self._rankings.merge(other._rankings)
        for tally, theirs in zip(self._tallies, other._tallies, strict=True):
            tally.merge(theirs)
        self._cases.update(other._cases)
        self._doubtful += other._doubtful

    def explain(self, verdict: Verdict) -> Verdict:
        """The verdict with its causes, if it failed or is inconclusive."""
        if not _wants_causes(verdict):
            return verdict
        found = []
        if misses := self._misses.shown.total():
            found = [*self._replies.causes(misses), *filter(None, [self._rankings.cause(misses)])]
            found = sorted(found, key=lambda cause: -cause.shown) + self._stratum(misses)
        # A gate fails only with unread text counted in its favour, so that is no cause of a fail.
        if verdict.verdict == "inconclusive" and BLAMES_UNKNOWN in verdict.message:
            found[:0] = [self._unread.found(pattern) for pattern, _ in self._unread.common(0)[:1]]
        causes = [worded(it, misses + self._doubtful, self._cell) for it in found[:_MOST_CAUSES]]
        return replace(verdict, causes=causes)

    def _stratum(self, misses: int) -> list[Found]:
        commonest, shown = self._misses.common(0)[0]
        stratum = commonest.first
        share = self._cases[stratum] / self._cases.total()
        if shown < _CONCENTRATED * misses or not is_beyond_chance(
            shown, share * misses, misses, len(self._cases)
        ):
            return []
        pattern = Habit("stratum", stratum.replace("_", " "), f"{share:.0%}")
        return [Found(pattern, shown, self._misses.examples[commonest])]


def with_causes(verdicts: Sequence[Verdict], evidence: RunEvidence) -> list[Verdict]:
    """The verdicts, where each that failed or is inconclusive has its likeliest causes."""
    cells = {cell.cell_key: cell for cell in evidence.cells}
    cases = by_cell(evidence.cases) if any(map(_wants_causes, verdicts)) else {}
    return [explain(verdict, cells, cases) for verdict in verdicts]


def _wants_causes(verdict: Verdict) -> bool:
    return verdict.verdict in ("fail", "inconclusive")


def explain(verdict: Verdict, cells: CellsByKey, cases: CasesByCell) -> Verdict:
    """One verdict with its causes."""
    if not _wants_causes(verdict):
        return verdict
    finder = CauseFinder(verdict, cell := cells[verdict.cell_key])
    # Where the candidate keeps up with its baseline, it is chance that it fell short of.
    has_lost = (verdict.bound or 0.0) < verdict.threshold and (verdict.value or 0.0) < 0
    baselines = {
        seen.position: seen.weakest_baseline if has_lost else None
        for seen in observations(verdict, cells, cases)
    }
    for case in cases[verdict.cell_key]:
        if case.position in baselines:
            finder.add(case, baselines[case.position])
    asked = (cell.question_kind(it.repeat) for it in worst_of(verdict, verdict.worst, cases))
    return replace(finder.explain(verdict), worst_questions=list(filter(None, asked)))


def worst_of(gate: GateSpec, positions: Sequence[int], cases: CasesByCell) -> Iterator[Case]:
    """The cases that a verdict names: of an applicant's repeats, the lowest."""
    named = [case for case in cases.get(gate.cell_key, ()) if case.position in positions]
    for position in positions:
        if repeats := [case for case in named if case.position == position]:
            yield min(repeats, key=lambda case: case.metrics.get(gate.metric) or 0.0)
