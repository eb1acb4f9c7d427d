"""`Checker`: one reply against one applicant, by the rules that a study uses."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from msgspec.structs import replace

from pytest_llmxai.checking import arguments
from pytest_llmxai.checking.arguments import ArgumentError
from pytest_llmxai.checking.checker_rules import CheckerRules, StudyModel, chosen
from pytest_llmxai.checking.result import Result
from pytest_llmxai.checking.truths import CheckedApplicant, Truths, no_contributions
from pytest_llmxai.data.dictionary import DictionaryFile
from pytest_llmxai.data.input_files import checked_source, dictionary_source
from pytest_llmxai.evidence.claims import Reading
from pytest_llmxai.evidence.replies import Message
from pytest_llmxai.evidence.scores import Rules, Score
from pytest_llmxai.scoring import score as scoring
from pytest_llmxai.scoring.findings import finding
from pytest_llmxai.scoring.reference import model_declines
from pytest_llmxai.scoring.rules import (
    PromptFiles,
    check_keys,
    parse_schema,
    read_files,
    study_files,
)
from pytest_llmxai.study import File
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.spec import Mode, Prompt
from pytest_llmxai.study.study_file import to_section

if TYPE_CHECKING:
    from pytest_llmxai.checking.checker_judges import CheckersJudge
    from pytest_llmxai.scoring.what_ifs import Predict


Ask = Callable[..., Any]

_APPROVED = "The model approves this applicant, so no reason for a decline is true."
_NO_REASON = "No factor counts against this applicant, so no reason for a decline is true."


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
            self._rules, self._opening = CheckerRules(prompt, files, wording, StudyModel()), opening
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
        held = StudyModel(opened, model, compute)
        checker._rules = CheckerRules(asked, files, wording, held, f"{where}.")
        checker._opening = opening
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

        return instructions(self._rules.of_model or self._rules.of_dictionary())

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
        return self._checked(reply, Truths(contributions, values, probability, threshold, **more))

    async def acheck(self, reply: object, *arguments: Any, **named: Any) -> Result:
        """As `check`, but it waits for the judge without blocking the event loop."""
        rules, case, question = self._by_patterns(reply, Truths(*arguments, **named))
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
        if contributions is None and self._rules.of_model is None:
            raise no_contributions(self._rules)
        results = []
        for row, amounts in arguments.each_row(rows, [reply, probability], contributions):
            try:
                truths = Truths(amounts, row, row[probability] if probability else None, threshold)
                results.append(self._checked(row[reply], truths, is_row=True))
            except StudyError as error:
                results.append(Result(None, [finding("not_checked", str(error))]))
        return results

    def _checked(self, reply: object, truths: Truths, is_row: bool = False) -> Result:
        rules, case, question = self._by_patterns(reply, truths, is_row)
        judged = self._judge.read_blocking(rules, question) if self._judge and question else None
        return self._result(rules, case, reply, judged)

    def _by_patterns(
        self, reply: object, truths: Truths, is_row: bool = False
    ) -> tuple[Rules, Score, list[Message] | None]:
        """The reply as the patterns score it, and what is left to ask a judge."""
        try:
            applicant = CheckedApplicant(self._rules, truths, is_row)
        except StudyError as error:
            raise ArgumentError(str(error)) from None
        rules, due = applicant.rules, applicant.due
        if due.skip:
            return rules, due, None
        try:
            text = arguments.reply_text(reply)
        except StudyError as error:
            return rules, replace(due, error=f"The letter is unchecked: {error}"), None
        case = scoring.score(rules, due, text, predict=self._predict(rules))
        return rules, case, scoring.judge_messages(rules, case) if self._judge else None

    def _predict(self, rules: Rules) -> "Predict | None":
        scorer = self._rules.model.scorer if rules is self._rules.of_model else None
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
