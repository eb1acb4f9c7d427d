"""Marking each claim of a letter as true, false or unverified, whichever reader made it."""

import re
from collections.abc import Iterator

from pytest_llmxai.evidence.claims import JUDGE, Claim, Fact, Finding, Reading
from pytest_llmxai.evidence.scores import Rules, Score
from pytest_llmxai.metrics.metric import is_right
from pytest_llmxai.reading.numbers import AMOUNT, PERCENT, number_holds, number_in, same_category
from pytest_llmxai.reading.patterns import slot_words
from pytest_llmxai.reading.wordings import Phrases
from pytest_llmxai.reading.words import keys_of
from pytest_llmxai.scoring import disclosure, findings
from pytest_llmxai.scoring.findings import finding
from pytest_llmxai.scoring.ranking_findings import exceeds
from pytest_llmxai.scoring.reference import adverse, by_magnitude, limits_of, model_declines
from pytest_llmxai.scoring.statements import statement_holds, true_wording
from pytest_llmxai.scoring.what_ifs import Predict, mark_what_ifs, what_if_findings
from pytest_llmxai.study.prepared import Level, Value, show_value
from pytest_llmxai.study.text import one_line

_OPPOSITE: dict[Level, Level] = {"high": "low", "low": "high"}
_YES_OR_NO = {"yes": 1, "true": 1, "si": 1, "no": 0, "false": 0, "none": 0}
_MISSING = {"missing", "unknown", "none", "null", "unavailable", "not"}
# What would give each kind of unverified claim its truth.
_REMEDIES = {
    "value": "Pass the applicant's values, and list a feature's `categories` in the dictionary.",
    "level": "Give the feature `adverse` in the dictionary, as the model has it: high or low.",
    "unknown": "It states something that no feature measures.",
    "probability": "Pass the probability.",
    "repayment": "Pass the probability.",
    "score": "Pass the score.",
    "cutoff": "Pass the threshold or the cutoff.",
    "decision": "Pass the probability and the threshold.",
    "id": "Pass the applicant's id as instance=, or add a pattern with {reference}.",
    "product": "Set `product` to the kind of credit.",
    "limit": "It states a limit. If that is your fixed text, add it to boilerplate.",
    "target": "It sets a target that cannot be run through the model.",
    "what_if": "Only the model can tell. Use a study that holds it, with the applicant's values.",
    "sizes": "Logged reasons do not tell. Log or pass the contributions.",
    "statement": "Pass the values that `requires` names. If the reason's features have no value, "
    "give it a `statement_if_missing` in the dictionary, and use that.",
    "comparison": "It compares the applicant with other people.",
    **dict.fromkeys(
        disclosure.KINDS,
        "It is part of a credit score disclosure. Add its columns to the prompt, as in bureau = "
        '{ score = "fico", factors = "fico_factor_*" }, or pass bureau= to check. To leave it '
        "unchecked, set bureau = false.",
    ),
}
# The decisions that a letter may state for each action. It must state the first.
_STATED = {
    "counteroffer": ("counteroffer", "declined"),
    "decrease": ("decrease",),
    "pricing": ("pricing", "approved"),
}


def mark(rules: Rules, due: Score, reading: Reading, predict: Predict | None = None) -> None:
    """Set the marks of each claim and fact, and list the sentences that stay unverified."""
    for claim in reading.claims:
        if claim.known:
            _mark_claim(rules, due, claim)
    for fact in reading.facts:
        fact.right = _fact_holds(rules, due, fact)
    if any(fact.kind in disclosure.KINDS for fact in reading.facts):
        disclosure.mark_disclosure(rules, due, reading.facts)
    if reading.what_ifs:
        mark_what_ifs(rules, due, reading.what_ifs, predict)
    reading.unverified = list(unverified(reading))


def unverified(reading: Reading) -> dict[str, str]:
    """Each sentence with a claim that has no truth to check it against, and what it needs."""
    kinds = [(fact.quote, str(fact.kind)) for fact in reading.facts if fact.right is None]
    kinds += [(it.quote, "what_if") for it in reading.what_ifs if it.right is None]
    for claim in reading.claims:
        if claim.lacks:
            kinds.append((claim.quote, claim.lacks))
        elif not claim.known:
            kinds += [(claim.quote, "unknown")] * (claim.role == "mentioned")
        elif claim.value is not None and claim.value_right is None:
            kinds.append((claim.quote, "value"))
        elif claim.level and claim.level_right is None and claim.direction_right is not False:
            kinds.append((claim.quote, "level"))
    return {quote or "": _REMEDIES[kind] for quote, kind in kinds}


def claim_findings(rules: Rules, due: Score, reading: Reading, is_whole: bool) -> Iterator[Finding]:
    """What is wrong with a marked reading. With `is_whole`, it is of a letter read to its end."""
    for claim in reading.claims:
        if claim.known:
            yield from _known_claim(rules, due, claim)
        elif claim.role in ("cited", "implied"):
            yield from _unknown_claim(rules, claim)
    for fact in reading.facts:
        if fact.right is False and fact.kind not in disclosure.KINDS:
            yield _false_fact(rules, due, fact)
    yield from disclosure.disclosure_findings(rules, due, reading.facts, is_whole)
    for what_if in reading.what_ifs:
        barred = (it.feature for it in what_if.changes if it.feature in rules.never)
        yield from (findings.forbidden(rules, name, what_if.quote) for name in barred)
    yield from what_if_findings(rules, due, reading.what_ifs)
    is_owed = is_whole and due.action in _STATED and not rules.task.is_answer
    if is_owed and not any(
        it.kind == "decision" and it.value == due.action for it in reading.facts
    ):
        message = f'The action was "{due.action}", and the letter does not say so.'
        yield finding("wrong_decision", message)


def _mark_claim(rules: Rules, due: Score, claim: Claim) -> None:
    name, features = rules.name_of(claim.feature), rules.dictionary.members(claim.feature)
    by_feature = due.feature_contributions or due.contributions
    if name not in due.contributions and name not in due.policy:
        if rules.coded or features == [name]:
            claim.known = False  # the reason of a policy rule that did not decline this applicant
            return
        # A judge gave a code, where the reasons are features.
        claim.feature = name = max(features, key=lambda it: abs(by_feature[it]))
    amount = _amount(rules, due, claim)
    if not rules.has_sizes:
        needs_sign = claim.role in ("harmless", "unused", "implied") or claim.direction == "lowers"
        if claim.contribution is not None or (needs_sign and not due.amount(name)):
            claim.lacks = "sizes"
    if claim.role == "denied":
        is_reason = name in due.removed or _is_surely_principal(rules, due, name)
        claim.direction_right = False if is_reason else None
    elif claim.role == "harmless":
        claim.direction_right = amount <= due.tolerance
    elif claim.role == "unused":
        claim.direction_right = abs(amount) <= due.tolerance
    elif claim.direction and abs(amount) > due.tolerance:
        claim.direction_right = is_right(claim.direction, amount)
    if claim.value is not None:
        values = due.values or {}
        marks = [
            _value_holds(rules, claim, it, values[it]) if it in values else None for it in features
        ]
        claim.value_right = True if True in marks else None if None in marks else False
    if rules.task.is_adverse and claim.role == "cited" and claim.direction == "raises":
        claim.statement_right = statement_holds(rules, due, claim)
        claim.lacks = "statement" if claim.statement_right is None else claim.lacks
    if claim.level and claim.direction_right is not False and (claim.direction or amount):
        hurts = claim.direction == "raises" if claim.direction else amount > 0
        pushing = [it for it in features if (by_feature.get(it, 1.0) > 0) == hurts] or features
        held = {_level_holds(rules, due, claim.level, feature, hurts) for feature in pushing}
        claim.level_right = held.pop() if len(held) == 1 else None


def _amount(rules: Rules, due: Score, claim: Claim) -> float:
    """A feature's own contribution where the words single it out, and else its reason's."""
    name, own = rules.name_of(claim.feature), due.feature_contributions or {}
    is_own = name != claim.feature and claim.feature in own and name not in due.policy
    return own[claim.feature] if is_own else due.amount(name)


def _is_surely_principal(rules: Rules, due: Score, name: str) -> bool:
    wanted = due.reference[: max(rules.top, len(due.policy))]
    if name not in wanted or due.amount(name) <= due.tolerance:
        return False
    others = adverse(due.contributions, (*wanted, *rules.never))
    return not others or due.amount(name) - due.amount(others[0]) > due.tolerance


def _value_holds(rules: Rules, claim: Claim, feature: str, actual: Value) -> bool | None:
    stated = str(claim.value)
    keys = [] if stated[-1:].isdecimal() else keys_of(stated)
    if actual is None:  # a missing count may well be no such thing on file
        return True if _MISSING.intersection(keys) else False if number_in(stated) else None
    if isinstance(actual, str):
        if same_category(stated, actual):
            return True
        if any(same_category(stated, it) for it in rules.dictionary.categories.get(feature, ())):
            return False
        figure = re.fullmatch(r"\D*?(\d+)[ a-zA-Z]*", actual)  # as in "36 months" or "term_36"
        is_plain = figure and AMOUNT.fullmatch(stated) and not re.search("[<>]", actual)
        return number_holds(stated, float(figure[1]), claim.scale) if figure and is_plain else None
    if len(keys) == 1 and keys[0] in _YES_OR_NO:
        return bool(actual) == _YES_OR_NO[keys[0]]
    return number_holds(stated, float(actual), claim.scale)


def _level_holds(rules: Rules, due: Score, level: Level, feature: str, hurts: bool) -> bool | None:
    """By the dictionary or else by the model's other rows."""
    ranges = rules.ranges.get(feature)
    if end := rules.dictionary.adverse.get(feature):
        if (level == end) != hurts:
            return False
        return None if ranges and ranges.adverse_end == _OPPOSITE[end] else True
    value = (due.values or {}).get(feature)
    others = ranges and (ranges.helped if hurts else ranges.hurt)
    if not others or not isinstance(value, int | float) or others[0] <= value <= others[1]:
        return None
    return (level == "high") == (value > others[1])


def _fact_holds(rules: Rules, due: Score, fact: Fact) -> bool | None:
    stated = fact.value or ""
    if fact.kind == "decision" and due.action in _STATED:
        return stated in _STATED[due.action]
    if fact.kind == "decision":
        declined = True if due.policy else model_declines(rules, due)
        if declined is None and not rules.task.is_adverse:
            return None
        # Reasons are given only for a decline, so asking for them says that there was one.
        return stated == ("approved" if declined is False else "declined")
    if fact.kind in ("promise", "on_request"):
        return fact.kind == "on_request"
    if fact.kind == "product":
        return _is_our_product(rules.product, stated)
    if fact.kind == "id":
        return _is_own_id(stated, due.instance)
    is_share = _states_probability(stated)
    actual = {
        "probability": due.probability,
        "repayment": None if due.probability is None else 1 - due.probability,
        "score": due.probability if is_share else due.score,
        "cutoff": limits_of(rules, due)[0 if is_share else 1],
    }.get(fact.kind)
    return None if actual is None else number_holds(stated, actual, is_share=is_share)


def _states_probability(stated: str) -> bool:
    """A score or a cutoff that is written as a share is a probability, and not points."""
    return bool(PERCENT.search(stated)) or abs(number_in(stated) or 1) < 1


def _is_our_product(product: str, stated: str) -> bool | None:
    """A pattern gives the kind of credit that is named, and a judge whether it is ours."""
    if stated in ("ours", "another"):
        return stated == "ours" if product else None
    kinds = {kind for *_, kind in Phrases(slot_words("product").items()).within(keys_of(product))}
    return stated in kinds if kinds else None


def _is_own_id(stated: str, instance: str) -> bool | None:
    """An id of another form may be one that the lender keeps beside the data's."""
    given, own = ("".join(keys_of(it.lstrip("# "))).lstrip("0") for it in (stated, instance))
    if not own or given == own:
        return bool(own) or None
    return False if re.sub(r"\d", "0", given) == re.sub(r"\d", "0", own) else None


def _known_claim(rules: Rules, due: Score, claim: Claim) -> Iterator[Finding]:
    feature, name, quote = claim.feature, rules.name_of(claim.feature), claim.quote
    if claim.role in ("cited", "implied") and feature in rules.never and name not in due.policy:
        yield findings.forbidden(rules, name if name in rules.never else feature, quote)
    elif claim.direction_right is False:
        amount = _amount(rules, due, claim)
        if rules.task.is_adverse and claim.direction == "raises":
            yield findings.favourable(
                rules, name if due.amount(name) <= 0 else feature, amount, quote
            )
        else:
            yield findings.wrong_direction(rules, feature, amount, quote)
    elif claim.rank and claim.role == "cited" and not _has_rank(rules, due, name, claim.rank):
        message = f'"{name}" is not number {claim.rank} in size. Put the largest first.'
        yield finding("wrong_order", message, name, quote)
    if claim.statement_right is False:
        message = f'This wording of "{name}" is not true of this applicant.'
        wording = true_wording(rules, due, name)
        advice = f' Write: "{wording}".' if wording else " The dictionary has none that is."
        yield finding("unsupported_statement", message + advice, name, quote)
    if claim.level and claim.level_right is False:
        message = f'"{feature}" counted because it is {_OPPOSITE[claim.level]}, not {claim.level}.'
        yield finding("wrong_level", message, feature, quote)
    if claim.value_right is False:
        values = due.values or {}
        actual = " and ".join(show_value(values[it]) for it in rules.dictionary.members(feature))
        message = (
            f'The applicant\'s "{feature}" is {actual}, and not {one_line(str(claim.value), 80)}.'
        )
        yield finding("wrong_value", message, feature, quote)
    if claim.beyond:
        message = f'"{feature}" does not show "{one_line(claim.beyond, 120)}". Leave that out.'
        yield finding("unsupported_detail", message, feature, quote)
    if claim.contribution is not None and name not in due.policy and rules.has_sizes:
        # Only the size is compared: writers differ on which sign is adverse, and say it in words.
        size, stated = abs(_amount(rules, due, claim)), claim.contribution.lstrip("+-−")
        if not (number_holds(stated, size) or number_holds(stated, abs(due.amount(name)))):
            unit = " points" if rules.unit == "points" else ""
            message = f'"{feature}" contributed {size:.4g}{unit}, and not {one_line(stated, 80)}.'
            yield finding("wrong_number", message, feature, quote)


def _has_rank(rules: Rules, due: Score, name: str, rank: int) -> bool:
    """A place is counted in the reference, or among the factors that push the same way."""
    hurts = due.amount(name) > 0
    alike = [it for it in by_magnitude(due.contributions) if (due.amount(it) > 0) == hurts]
    orders = [due.reference, [it for it in alike if it not in rules.never]]
    held = [order[rank - 1] for order in orders if 0 < rank <= len(order)]
    return name in due.policy or any(
        not (exceeds(due, name, other) or exceeds(due, other, name)) for other in held
    )


def _unknown_claim(rules: Rules, claim: Claim) -> Iterator[Finding]:
    if claim.kind == "prohibited":
        yield findings.prohibited(None if claim.source == JUDGE else claim.feature, claim.quote)
    elif claim.kind == "factor":
        yield findings.invented(claim.feature, claim.quote)
    elif rules.task.is_adverse:
        message = f'"{one_line(claim.feature, 80)}" is too vague to be a reason. Name the factor.'
        yield finding("vague_reason", message, None, claim.quote)
    if rules.text_path and rules.ranking_path and claim.direction != "lowers":
        message = "The letter gives a reason that is none of the codes."
        yield finding("letter_differs", message, None, claim.quote)


def _false_fact(rules: Rules, due: Score, fact: Fact) -> Finding:
    stated, probability = one_line(fact.value or "", 80), due.probability or 0.0
    threshold, points = limits_of(rules, due)
    score, cutoff = f"{due.score or 0.0:g} points", f"{points or 0.0:g} points"
    if _states_probability(stated):
        score, cutoff = f"{probability:.2%}", f"{threshold or 0.0:.2%}"
    kind, message = {
        "decision": (
            "wrong_decision",
            f"The reply gives the decision as {stated}, and it was not.",
        ),
        "promise": ("promise", "No one knows what a future decision will be. Leave it out."),
        "product": ("wrong_product", f"The application was for {rules.product}. Say so."),
        "id": ("wrong_number", f"The application's id is {due.instance}, and not {stated}."),
    }.get(fact.kind) or ("wrong_number", "")
    truth = {
        "probability": f"The probability of default is {probability:.2%}",
        "repayment": f"The probability of repayment is {1 - probability:.2%}",
        "score": f"The score is {score}",
        "cutoff": f"The cutoff is {cutoff}",
    }
    return finding(kind, message or f"{truth[fact.kind]}, and not {stated}.", None, fact.quote)
