"""`Checker`: one reply against one applicant, by the rules that a study uses."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import isclose
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from msgspec.structs import replace

from pytest_llmxai.checking import arguments
from pytest_llmxai.checking.arguments import ArgumentError
from pytest_llmxai.checking.result import Result
from pytest_llmxai.data.dictionary import DictionaryFile, logged_names
from pytest_llmxai.data.input_files import checked_source, dictionary_source
from pytest_llmxai.data.tables.names import is_base_value, match, quoted, unclaimed
from pytest_llmxai.evidence.claims import Reading
from pytest_llmxai.evidence.replies import Message
from pytest_llmxai.evidence.scores import Rules, Score
from pytest_llmxai.modes import task_for
from pytest_llmxai.scoring import score as scoring
from pytest_llmxai.scoring.findings import finding
from pytest_llmxai.scoring.reference import model_declines, unscored
from pytest_llmxai.scoring.rules import (
    PromptFiles,
    check_keys,
    make_rules,
    on_model,
    parse_schema,
    read_files,
    study_files,
    without_sizes,
)
from pytest_llmxai.study import File
from pytest_llmxai.study.errors import StudyError, suggest
from pytest_llmxai.study.prepared import Dictionary, Instance, Value
from pytest_llmxai.study.spec import ACTIONS, Mode, Model, Prompt, Study
from pytest_llmxai.study.study_file import to_section

if TYPE_CHECKING:
    from pytest_llmxai.checking.checker_judges import CheckersJudge
    from pytest_llmxai.models.applicant import Scorer
    from pytest_llmxai.scoring.what_ifs import Predict


Ask = Callable[..., Any]

_POLICY = "policy"
_MOST_KEPT = 256  # sets of rules, one for each list of features
_APPROVED = "The model approves this applicant, so no reason for a decline is true."
_NO_REASON = "No factor counts against this applicant, so no reason for a decline is true."


class StudyModel:
    """Where the study's model declines and, if it is loaded, its contributions."""

    def __init__(self, study: Study, name: str | None, compute: bool) -> None:
        self._spec, self.id_column = Model(), study.data.id
        self.scorer: Scorer | None = None
        if name is not None or len(study.models) == 1:
            name = chosen(study, "model", name, study.models)
            self._spec, self._where = study.models[name], f"{study.label}: models.{name}"
            if compute and (self._spec.path or self._spec.points):
                from pytest_llmxai.models.applicant import load_scorer

                self.scorer = load_scorer(study, name)
        self.columns = [self.id_column, *self._spec.applies, *self._spec.limit_columns.values()]

    def limits(self, values: Mapping[str, Any]) -> dict[str, Value]:
        """The applicant's own threshold or cutoff. Refuses one whom another model decides."""
        if columns := unclaimed(self._spec.applies, values):
            raise ArgumentError(
                f"{self._where} does not apply to this value of {quoted(columns)}. "
                "Use a checker with the model= that decided this applicant."
            )
        own = self._spec.limit_columns.items()
        return {key: arguments.values_of(values, [it], True).get(it) for key, it in own}

    def instance(self, values: Mapping[str, Any]) -> Instance:
        assert self.scorer is not None
        try:
            return self.scorer.instance(values)
        except StudyError as error:
            raise ArgumentError(str(error)) from None

    def deciding(self, rules: Rules) -> Rules:
        """The rules, with the model's threshold or cutoff."""
        unit = "points" if self._spec.points else rules.unit
        spec = replace(self._spec, **dict.fromkeys(self._spec.limit_columns))
        return replace(rules, threshold=spec.threshold, cutoff=spec.cutoff, unit=unit)


def chosen(study: Study, key: str, name: str | None, known: Mapping[str, object]) -> str:
    """The prompt or model that is named, or else the study's only one."""
    if name is None and len(known) == 1:
        return next(iter(known))
    if name is None or name not in known:
        problem = f"has several {key}s" if name is None else f'has no {key} "{name}"'
        raise ArgumentError(f"{study.label} {problem}. Set {key}=. {suggest(name or '', known)}")
    return name


class Checker:
    """Checks replies one at a time in this process. Without a judge it uses no network.

    It finds what a study finds in the same reply. It can be pickled, and shared between threads.

        checker = Checker(mode="notice", dictionary="features.csv", top=4)
        result = checker.check(letter, contributions={"dti": 0.41, "income": -0.2})

    The arguments are the keys of a study's prompt, and `encoding` is the dictionary's.
    `opening` is the first sentence of `Result.fallback`.

    `judge` is a function, plain or async, that reads what the patterns leave. It gets a context
    with `messages` and `schema`, and returns its LLM's reply. Its trial is kept in the folder
    `store`, so that the next start does not pay for it again.
    """

    _judge: "CheckersJudge | None" = None

    def __init__(
        self,
        mode: Mode = "notice",
        dictionary: File | None = None,
        top: int | Literal["all"] = 4,
        *,
        codes: bool = True,
        directions: bool = False,
        never: Sequence[str] = (),
        extra: Sequence[str] = (),
        policy: str | None = None,
        product: str | None = None,
        action: str = "decline",
        bureau: Literal[False] | None = None,
        patterns: File | None = None,
        boilerplate: File | None = None,
        schema: File | Mapping[str, Any] | None = None,
        ranking_path: str | None = None,
        text_path: str | None = None,
        judge: Ask | None = None,
        labelled: File | None = None,
        store: File | None = ".llmxai",
        encoding: str = "utf-8",
        opening: str | None = None,
    ) -> None:
        paths = {"patterns": patterns, "boilerplate": boilerplate, "labelled": labelled}
        paths["schema"] = None if isinstance(schema, Mapping) else schema
        keys = {
            "mode": mode,
            "top": getattr(top, "item", lambda: top)(),  # numpy has its own whole numbers
            "codes": codes,
            "directions": directions,
            "never": list(arguments.names_of(never, "never")),
            "extra": list(arguments.names_of(extra, "extra")),
            "policy": policy,
            "product": product,
            "action": arguments.action(action),
            "bureau": bureau,
            "ranking_path": ranking_path,
            "text_path": text_path,
            "judge": judge and "given",
            **{key: str(_path(it, key)) for key, it in paths.items() if it is not None},
        }
        try:
            prompt = to_section({key: it for key, it in keys.items() if it is not None}, Prompt)
            check_keys(replace(prompt, schema="given") if schema else prompt)
            files, wording = read_files(prompt, Path), None
            if isinstance(schema, Mapping):
                files = files._replace(schema=parse_schema(json.dumps(schema), "schema"))
            if dictionary is not None:
                path = _path(dictionary, "dictionary")
                wording = DictionaryFile(checked_source(path, str(path), "dictionary"), encoding)
            self._start(prompt, files, wording, "", opening)
            if judge is not None:
                self._judge = _function_judge(judge, store, files)
        except StudyError as error:
            raise ArgumentError(f"Checker: {error}") from None

    @classmethod
    def from_study(
        cls,
        study: File,
        prompt: str | None = None,
        model: str | None = None,
        *,
        overrides: Sequence[str] = (),
        compute: bool = True,
        judge: Ask | None = None,
        store: File | None = None,
        opening: str | None = None,
    ) -> Self:
        """A checker with the dictionary, notice rules and judge of one of a study's prompts.

        `prompt` and `model` may be left out where the study has one. A ready model or a points
        table is loaded now, so that `check` can compute contributions from `values`; with
        `compute=False` it is not. `overrides` are as for `--llmxai-set`. A `judge` takes the
        place of the study's, and `store` of the project's store, which keeps the judge's trial.
        """
        from pytest_llmxai.engine.project import locate
        from pytest_llmxai.loading import open_study

        project = locate(path := _path(study, "study"))
        opened = open_study(path, overrides, project.label)
        name = chosen(opened, "prompt", prompt, opened.prompts)
        asked, where = opened.prompts[name], f"{opened.label}: prompts.{name}"
        if asked.table in ("permuted", "inverted"):
            raise ArgumentError(
                f"{where} is a probe with false contributions. Name another prompt."
            )
        files, source = study_files(opened, name), dictionary_source(opened)
        checker = cls.__new__(cls)
        wording = DictionaryFile(source, opened.data.encoding) if source else None
        checker._start(asked, files, wording, f"{where}.", opening)
        checker._model = held = StudyModel(opened, model, compute)
        if held.scorer:
            checker._fitted = checker._make_rules(held.scorer.template.dictionary)
            checker._fitted = on_model(checker._fitted, held.scorer.template)
        folder = Path(store or project.store).absolute()
        if judge is not None:
            checker._judge = _function_judge(judge, folder, files)
        elif asked.judge is not None:
            from pytest_llmxai.checking.checker_judges import StudyJudge

            checker._judge = StudyJudge(opened, asked.judge, folder, files.labelled)
        return checker

    @property
    def instructions(self) -> str:
        """Text for the writer's prompt, with the form and the wording that patterns read."""
        from pytest_llmxai.scoring.notice import instructions

        return instructions(self._fitted or self._dictionarys_rules())

    def check(
        self,
        reply: object,
        contributions: Any = None,
        values: Any = None,
        probability: float | None = None,
        threshold: float | None = None,
        **more: Any,
    ) -> Result:
        """Check one reply: text, a list of names, a dict for its JSON, or a file's Path or bytes.

        `contributions` is a dict, a pandas row or a row of a `shap.Explanation`, where a positive
        amount raises the risk. The rest is optional, and checks what the reply states of it:
        the applicant's `values`, the `probability` of default and the `threshold` that declines,
        or a scorecard's `score` and `cutoff`, and the applicant's id as `instance`. `policy` has
        the reasons that rules outside the model gave.

        `reasons`, the codes or features in order, takes the place of `contributions`. `bureau`
        is a dict with the `score` and `factors` of the credit score disclosure. `action` is this
        applicant's, and `question` is what they asked, for an answer.

        A bad reply gives findings. Any other bad argument raises a `ValueError`.
        """
        rules, due = self._due(contributions, values, probability, threshold, **more)
        case, question = self._by_patterns(rules, due, reply)
        judged = self._judge.read_blocking(rules, question) if self._judge and question else None
        return self._result(rules, case, reply, judged)

    async def acheck(self, reply: object, *arguments: Any, **named: Any) -> Result:
        """As `check`, but it waits for the judge without blocking the event loop."""
        rules, due = self._due(*arguments, **named)
        case, question = self._by_patterns(rules, due, reply)
        judged = await self._judge.read(rules, question) if self._judge and question else None
        return self._result(rules, case, reply, judged)

    def check_batch(
        self,
        rows: Any,
        reply: str = "reply",
        contributions: str | None = None,
        probability: str | None = None,
        threshold: float | None = None,
    ) -> list[Result]:
        """Check each row of a pandas or Arrow table, or of a list of dicts.

        A row holds the applicant's values, and the columns that are named here. `contributions`
        is a column of dicts, or the start of one column's name for each feature, such as "shap_".
        A row that cannot be checked gets the finding `not_checked`, and stops no other.
        """
        if contributions is None and self._fitted is None:
            raise self._no_contributions()
        results = []
        for row, amounts in arguments.each_row(rows, [reply, probability], contributions):
            try:
                stated = row[probability] if probability else None
                rules, due = self._due(amounts, row, stated, threshold, is_row=True)
                case, question = self._by_patterns(rules, due, row[reply])
                judged = self._judge and question and self._judge.read_blocking(rules, question)
                results.append(self._result(rules, case, row[reply], judged or None))
            except StudyError as error:
                results.append(Result(None, [finding("not_checked", str(error))]))
        return results

    def _start(
        self,
        prompt: Prompt,
        files: PromptFiles,
        dictionary: DictionaryFile | None,
        prefix: str,
        opening: str | None,
    ) -> None:
        self._prompt, self._files, self._dictionary = prompt, files, dictionary
        self._prefix, self._opening = prefix, opening
        self._model: StudyModel | None = None
        self._fitted: Rules | None = None  # the rules on the features of a model that is loaded
        self._kept: dict[tuple[tuple[str, ...], tuple[str, ...], bool], Rules] = {}
        if dictionary and (files.patterns or files.boilerplate):
            self._dictionarys_rules()  # so that a faulty pattern is refused now

    def _due(
        self,
        contributions: Any = None,
        values: Any = None,
        probability: float | None = None,
        threshold: float | None = None,
        *,
        score: float | None = None,
        cutoff: float | None = None,
        policy: Iterable[str] | None = None,
        instance: object = None,
        reasons: Iterable[str] | None = None,
        bureau: Mapping[str, Any] | None = None,
        action: str | None = None,
        question: str | None = None,
        is_row: bool = False,
    ) -> tuple[Rules, Score]:
        """The rules for these features, and what a faithful reply would say of this applicant."""
        if reasons is not None and contributions is not None:
            raise ArgumentError("reasons takes the place of contributions. Pass one of them.")
        if contributions is None and reasons is None and (self._fitted is None or values is None):
            raise self._no_contributions()
        given = {} if values is None else arguments.by_name(values, "values")
        if arguments.is_explanation(contributions):
            contributions, shown = arguments.of_explanation(contributions)
            given = shown if values is None else given
        model, ruled = self._model, self._ruled(given, policy)
        limits = model.limits(given) if model else {}
        if instance is None and model and model.id_column:
            instance = given.get(match(model.id_column, list(map(str, given))))
        facts: dict[str, Any] = {
            "id": "" if instance is None else str(instance),
            "policy": {self._prompt.policy or _POLICY: list(ruled)},
        }
        if probability is not None:
            facts["probability"] = arguments.share(probability, "probability")
        if score is not None:
            facts["score"] = arguments.number(score, "score")

        if reasons is not None:
            names = arguments.reasons_of(reasons)
            rules, amounts = self._in_order(names, given, ruled)
            applicant = Instance(
                **facts, values=self._values(rules, given, True), contributions=amounts
            )
        elif (
            model
            and model.scorer
            and self._fitted
            and (contributions is None or model.scorer.takes(given))
        ):
            rules, computed = self._fitted, model.instance(given)
            applicant = replace(computed, id=facts["id"], policy=facts["policy"])
            self._check_against_model(rules, applicant, contributions, facts)
        else:
            amounts = self._amounts(contributions)
            rules = self._rules_for(tuple(amounts), ruled)
            known = self._values(rules, given, is_row)
            applicant = Instance(**facts, values=known, contributions=amounts)

        own: dict[str, Any] = {}
        if columns := [*rules.required, *self._prompt.columns]:
            own["beside"] = arguments.cells_of(given, columns)
        if action is None and rules.action not in ACTIONS:
            if rules.action not in own["beside"]:
                raise ArgumentError("The action is a column. Add it to values, or pass action=.")
            action = "".join(map(str, own["beside"][rules.action]))
        action = action and arguments.action(action)
        for key, passed in ("threshold", threshold), ("cutoff", cutoff):
            if (limit := limits.get(key) if passed is None else passed) is not None:
                own[key] = (arguments.number if key == "cutoff" else arguments.share)(limit, key)
            elif key in limits and (applicant.probability, applicant.score) != (None, None):
                raise ArgumentError(f"The {key} is a column. Add it to values, or pass {key}=.")
        due = unscored(rules, replace(applicant, **own) if own else applicant, action)
        due.bureau = due.bureau if bureau is None else arguments.disclosure(bureau)
        due.question = arguments.question(question, rules.task.is_answer)
        return rules, due

    def _values(self, rules: Rules, given: Mapping[str, Any], is_row: bool) -> dict[str, Value]:
        if not rules.reads_text:
            return {}
        named = self._prompt.policy, *(self._model.columns if self._model else ())
        if not is_row and (beside := [*filter(None, named), *rules.required]):
            given = {k: given[k] for k in given if k in rules.features or not match(str(k), beside)}
        return arguments.values_of(given, rules.features, is_row or bool(self._prompt.columns))

    def _in_order(
        self, reasons: Sequence[str], given: Mapping[str, Any], policy: tuple[str, ...]
    ) -> tuple[Rules, dict[str, float]]:
        """The rules, and the stand-ins for contributions, where only the reasons are known."""
        if not task_for(self._prompt.mode).is_adverse:
            raise ArgumentError(f"{self._prompt.mode} mode needs contributions, and not reasons.")
        features = self._dictionary.names if self._dictionary else {*reasons, *map(str, given)}
        ordered = features if isinstance(features, list) else sorted(features)
        rules = self._rules_for(tuple(ordered), policy, has_sizes=False)
        try:
            return rules, rules.dictionary.amounts_in_order(logged_names(reasons, rules.dictionary))
        except LookupError as error:
            raise ArgumentError(f"reasons {error.args[0]}") from None

    def _check_against_model(
        self, rules: Rules, computed: Instance, contributions: Any, facts: Mapping[str, Any]
    ) -> None:
        """What the caller says of an applicant must be what the model that we hold says."""
        remedy = "Leave it out, or use compute=False if another model decided."
        for name in ("probability", "score"):
            own = getattr(computed, name)
            if name in facts and own is not None and not isclose(facts[name], own, rel_tol=0.01):
                raise ArgumentError(
                    f"{name} is not what the model gives for these values. {remedy}"
                )
        if contributions is not None:
            amounts = self._amounts(contributions)
            by_feature = {match(name, rules.features): it for name, it in amounts.items()}
            passed = {name: by_feature.get(name, 0.0) for name in rules.features}
            theirs = unscored(rules, replace(computed, contributions=passed, centred=None))
            names = theirs.reference if rules.task.is_adverse else theirs.reference[: rules.top]
            ours = unscored(rules, computed).reference
            if None in by_feature or names != ours[: None if rules.task.is_adverse else rules.top]:
                raise ArgumentError(
                    f"contributions give {quoted(names) or 'no reason'}, and the model gives "
                    f"{quoted(ours[: rules.top]) or 'none'} for these values. A positive "
                    f"contribution raises the risk. {remedy}"
                )

    def _by_patterns(
        self, rules: Rules, due: Score, reply: object
    ) -> tuple[Score, list[Message] | None]:
        """The reply as the patterns score it, and what is left to ask a judge."""
        if due.skip:
            return due, None
        try:
            text = arguments.reply_text(reply)
        except StudyError as error:
            return replace(due, error=f"The letter is unchecked: {error}"), None
        case = scoring.score(rules, due, text, predict=self._predict(rules))
        return case, scoring.judge_messages(rules, case) if self._judge else None

    def _predict(self, rules: Rules) -> "Predict | None":
        scorer = self._model.scorer if self._model and rules is self._fitted else None
        return scorer.predict if scorer else None

    def _result(self, rules: Rules, case: Score, reply: object, judged: Reading | None) -> Result:
        if judged:
            case = scoring.score(
                rules, case, case.reply, judged=judged, predict=self._predict(rules)
            )
        obstacles = []
        is_declined = case.policy or case.action != "decline" or model_declines(rules, case)
        if rules.task.is_adverse and is_declined is False:
            obstacles.append(finding("wrong_decision", _APPROVED))
            case.findings = [it for it in case.findings if it.kind != "wrong_decision"]
        if case.skip:
            obstacles.append(finding("no_adverse_factor", _NO_REASON))
        elif case.error:
            obstacles.append(finding("not_checked", case.error))
        elif case.reply is None:
            message = f"The reply is of type {type(reply).__name__}, not text, a list or a dict."
            case.findings = [finding("invalid_reply", message)]
        return Result((rules, case), obstacles, self._opening)

    def _amounts(self, contributions: Any) -> dict[str, float]:
        """A base value is no feature, as in an attributions file, unless the dictionary has it."""
        amounts = arguments.amounts_of(contributions)
        for name in filter(is_base_value, list(amounts)):
            if len(amounts) > 1 and not (self._dictionary and match(name, self._dictionary.names)):
                del amounts[name]
        return amounts

    def _rules_for(
        self, features: tuple[str, ...], policy: tuple[str, ...], has_sizes: bool = True
    ) -> Rules:
        """`policy` has the reasons that rules gave, which the dictionary may word too."""
        if (rules := self._kept.get((features, policy, has_sizes))) is None:
            dictionary = Dictionary(features=list(features))
            try:
                if self._dictionary:
                    dictionary = self._dictionary.about(features, partial=True, policy=policy)
                rules = self._make_rules(dictionary, self._left_out(dictionary))
            except StudyError as error:
                raise ArgumentError(str(error)) from None
            rules = self._model.deciding(rules) if self._model else rules
            rules = rules if has_sizes else without_sizes(rules)
            # A new dict, since another thread may be reading or pickling this one.
            older = self._kept if len(self._kept) < _MOST_KEPT else {}
            self._kept = older | {(features, policy, has_sizes): rules}
        return rules

    def _make_rules(self, dictionary: Dictionary, left_out: Sequence[str] = ()) -> Rules:
        prompt = replace(
            self._prompt,
            policy=self._prompt.policy or _POLICY,
            never=[it for it in self._prompt.never if it not in left_out],
            extra=[it for it in self._prompt.extra if it not in left_out],
        )
        return make_rules(prompt, self._files, dictionary, self._prefix)

    def _left_out(self, scored: Dictionary) -> list[str]:
        """The names in the notice rules that the dictionary has, and these contributions lack.

        There are none while a contribution is not in the dictionary, since it may be one of them.
        """
        whole = self._whole_dictionary()
        if not all(match(it, whole.features) for it in scored.features):
            return []
        return [it for it in self._unmatched(scored) if it not in self._unmatched(whole)]

    def _unmatched(self, dictionary: Dictionary) -> list[str]:
        known = [*dictionary.features, *dictionary.reasons.values()]
        return [it for it in (*self._prompt.never, *self._prompt.extra) if not match(it, known)]

    def _whole_dictionary(self) -> Dictionary:
        file = self._dictionary
        return file.about(file.names, partial=True) if file else Dictionary()

    def _dictionarys_rules(self) -> Rules:
        """The rules as if the model had every feature of the dictionary and the notice rules."""
        whole = self._whole_dictionary()
        return self._make_rules(replace(whole, features=[*whole.features, *self._unmatched(whole)]))

    def _ruled(self, values: Mapping[str, Any], policy: Iterable[str] | None) -> tuple[str, ...]:
        """The reasons that policy rules gave. That no rule fired is never assumed."""
        if policy is not None or self._prompt.policy is None:
            return () if policy is None else arguments.reasons_of(policy)
        column = match(self._prompt.policy, [it for it in values if isinstance(it, str)])
        if column is None:
            raise ArgumentError(
                f'The prompt has policy = "{self._prompt.policy}", and values has no such column. '
                "Add it, or pass the rules' reasons as policy=[...], which is [] where none fired."
            )
        return arguments.reasons_of(values[column])

    def _no_contributions(self) -> ArgumentError:
        if self._fitted:
            return ArgumentError("Pass the applicant's values, or the contributions.")
        return ArgumentError(
            "Pass the contributions. They are computed from values only by Checker.from_study, "
            "for a model with `path` or `points`, which model= names if the study has several."
        )


def _function_judge(function: Ask, store: File | None, files: PromptFiles) -> "CheckersJudge":
    from pytest_llmxai.checking.checker_judges import FunctionJudge

    if not callable(function):
        raise ArgumentError(f"judge is of type {type(function).__name__}. Give a function.")
    return FunctionJudge(
        function, _path(store, "store").absolute() if store else None, files.labelled
    )


def _path(file: object, argument: str) -> Path:
    if not isinstance(file, str | os.PathLike):
        raise ArgumentError(f"{argument} is of type {type(file).__name__}. Give a file's path.")
    return Path(file).expanduser()
