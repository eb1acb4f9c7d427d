"""From the truths that a caller passes to a checker, to what a faithful reply would say."""

from collections.abc import Iterable, Mapping, Sequence
from math import isclose
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from pytest_llmxai.checking import arguments
from pytest_llmxai.checking.arguments import ArgumentError
from pytest_llmxai.checking.checker_rules import POLICY, CheckerRules
from pytest_llmxai.data.dictionary import logged_names
from pytest_llmxai.data.tables.names import is_base_value, match, quoted
from pytest_llmxai.evidence.scores import Rules
from pytest_llmxai.modes import task_for
from pytest_llmxai.scoring.reference import unscored
from pytest_llmxai.study.prepared import Dictionary, Instance, Value
from pytest_llmxai.study.spec import ACTIONS

_LEAVE_OUT = "Leave it out, or use compute=False if another model decided."


class Truths(Struct):
    """The arguments of one check, as they were passed. `Checker.check` explains each."""

    contributions: Any = None
    values: Any = None
    probability: float | None = None
    threshold: float | None = None
    score: float | None = None
    cutoff: float | None = None
    policy: Iterable[str] | None = None
    instance: object = None
    reasons: Iterable[str] | None = None
    bureau: Mapping[str, Any] | None = None
    action: str | None = None
    question: str | None = None


class CheckedApplicant:
    """One applicant's `rules`, and the score that is `due` before any reply.

    With `is_row`, the values are a row of a batch, and may have any other columns.
    """

    def __init__(self, held: CheckerRules, truths: Truths, is_row: bool = False) -> None:
        self._held, self._truths, self._is_row = held, truths, is_row
        contributions, values = truths.contributions, truths.values
        if truths.reasons is not None and contributions is not None:
            raise ArgumentError("reasons takes the place of contributions. Pass one of them.")
        self._has_ranking = contributions is not None or truths.reasons is not None
        if not self._has_ranking and (held.of_model is None or values is None):
            raise no_contributions(held)
        self._given = {} if values is None else arguments.by_name(values, "values")
        if arguments.is_explanation(contributions):
            truths.contributions, shown = arguments.of_explanation(contributions)
            self._given = shown if values is None else self._given
        self._policy, limits = self._policy_reasons(), held.model.limits(self._given)
        self.rules, instance = self._instance()
        own = self._limits(limits, instance)
        if columns := [*self.rules.required, *held.prompt.columns]:
            own["beside"] = arguments.cells_of(self._given, columns)
        instance = replace(instance, **own) if own else instance
        self.due = due = unscored(self.rules, instance, self._action(instance))
        due.bureau = due.bureau if truths.bureau is None else arguments.disclosure(truths.bureau)
        due.question = arguments.question(truths.question, self.rules.task.is_answer)

    def _instance(self) -> tuple[Rules, Instance]:
        """From the model if it can score these values, and else from what was passed."""
        held, facts, scorer = self._held, self._facts(), self._held.model.scorer
        if scorer and held.of_model and (not self._has_ranking or scorer.takes(self._given)):
            computed = replace(scorer.instance(self._given), id=facts["id"], policy=facts["policy"])
            self._check_figures(computed, facts)
            if self._has_ranking:
                self._check_ranking(held.of_model, computed)
            return held.of_model, computed
        if self._truths.reasons is None:
            amounts = self._amounts()
            rules = held.of_features(tuple(amounts), self._policy)
        else:
            reasons = self._reasons()
            named = sorted({*reasons, *map(str, self._given)})
            features = held.dictionary.names if held.dictionary else named
            rules = held.of_features(tuple(features), self._policy, has_sizes=False)
            amounts = _in_order(reasons, rules.dictionary)
        return rules, Instance(**facts, values=self._values(rules), contributions=amounts)

    def _facts(self) -> dict[str, Any]:
        """The fields of the instance that were passed as they are."""
        truths, name, column = self._truths, self._truths.instance, self._held.model.id_column
        if name is None and column:
            name = self._given.get(match(column, list(map(str, self._given))))
        facts: dict[str, Any] = {
            "id": "" if name is None else str(name),
            "policy": {self._held.prompt.policy or POLICY: list(self._policy)},
        }
        if truths.probability is not None:
            facts["probability"] = arguments.share(truths.probability, "probability")
        if truths.score is not None:
            facts["score"] = arguments.number(truths.score, "score")
        return facts

    def _limits(self, in_values: Mapping[str, Value], instance: Instance) -> dict[str, Any]:
        own = {}
        for key, passed in ("threshold", self._truths.threshold), ("cutoff", self._truths.cutoff):
            if (limit := in_values.get(key) if passed is None else passed) is not None:
                own[key] = (arguments.number if key == "cutoff" else arguments.share)(limit, key)
            elif key in in_values and (instance.probability, instance.score) != (None, None):
                raise ArgumentError(f"The {key} is a column. Add it to values, or pass {key}=.")
        return own

    def _action(self, instance: Instance) -> str | None:
        action, column = self._truths.action, self.rules.action
        if action is None and column not in ACTIONS:
            if column not in instance.beside:
                raise ArgumentError("The action is a column. Add it to values, or pass action=.")
            action = "".join(map(str, instance.beside[column]))
        return action and arguments.action(action)

    def _values(self, rules: Rules) -> dict[str, Value]:
        if not rules.reads_text:
            return {}
        prompt, given = self._held.prompt, self._given
        is_row = self._is_row or self._truths.reasons is not None
        named = prompt.policy, *self._held.model.columns
        if not is_row and (beside := [*filter(None, named), *rules.required]):
            given = {k: given[k] for k in given if k in rules.features or not match(str(k), beside)}
        return arguments.values_of(given, rules.features, is_row or bool(prompt.columns))

    def _amounts(self) -> dict[str, float]:
        """A base value is no feature, as in an attributions file, unless the dictionary has it."""
        amounts, dictionary = (
            arguments.amounts_of(self._truths.contributions),
            self._held.dictionary,
        )
        for name in filter(is_base_value, list(amounts)):
            if len(amounts) > 1 and not (dictionary and match(name, dictionary.names)):
                del amounts[name]
        return amounts

    def _reasons(self) -> tuple[str, ...]:
        if not task_for(mode := self._held.prompt.mode).is_adverse:
            raise ArgumentError(f"{mode} mode needs contributions, and not reasons.")
        return arguments.reasons_of(self._truths.reasons)

    def _policy_reasons(self) -> tuple[str, ...]:
        """That no rule fired is never assumed."""
        passed, name = self._truths.policy, self._held.prompt.policy
        if passed is not None or name is None:
            return () if passed is None else arguments.reasons_of(passed)
        if (column := match(name, [it for it in self._given if isinstance(it, str)])) is None:
            raise ArgumentError(
                f'The prompt has policy = "{name}", and values has no such column. '
                "Add it, or pass the rules' reasons as policy=[...], which is [] where none fired."
            )
        return arguments.reasons_of(self._given[column])

    def _check_figures(self, computed: Instance, facts: Mapping[str, Any]) -> None:
        for name in ("probability", "score"):
            own = getattr(computed, name)
            if name in facts and own is not None and not isclose(facts[name], own, rel_tol=0.01):
                raise ArgumentError(
                    f"{name} is not what the model gives for these values. {_LEAVE_OUT}"
                )

    def _check_ranking(self, rules: Rules, computed: Instance) -> None:
        """The contributions or reasons that were passed must give the model's own reasons."""
        if self._truths.reasons is None:
            what, amounts = "contributions", self._amounts()
        else:
            of_model = [it for it in self._reasons() if it not in self._policy]
            what, amounts = "reasons", _in_order(of_model, rules.dictionary)
        by_feature = {match(name, rules.features): it for name, it in amounts.items()}
        passed = {name: by_feature.get(name, 0.0) for name in rules.features}
        depth = None if rules.task.is_adverse else rules.top
        theirs = unscored(rules, replace(computed, contributions=passed, centred=None)).reference
        ours = unscored(rules, computed).reference
        if None in by_feature or theirs[:depth] != ours[:depth]:
            sign = "A positive contribution raises the risk. " * (what == "contributions")
            raise ArgumentError(
                f"{what} give {quoted(theirs[:depth]) or 'no reason'}, and the model gives "
                f"{quoted(ours[: rules.top]) or 'none'} for these values. {sign}{_LEAVE_OUT}"
            )


def _in_order(reasons: Sequence[str], dictionary: Dictionary) -> dict[str, float]:
    try:
        return dictionary.amounts_in_order(logged_names(reasons, dictionary))
    except LookupError as error:
        raise ArgumentError(f"reasons {error.args[0]}") from None


def no_contributions(held: CheckerRules) -> ArgumentError:
    if held.of_model:
        return ArgumentError("Pass the applicant's values, or the contributions.")
    return ArgumentError(
        "Pass the contributions. They are computed from values only by Checker.from_study, "
        "for a model with `path` or `points`, which model= names if the study has several."
    )
