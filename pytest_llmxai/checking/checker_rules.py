"""The model that a checker holds, and its rules for whichever features it is given."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from pytest_llmxai.checking import arguments
from pytest_llmxai.checking.arguments import ArgumentError
from pytest_llmxai.data.dictionary import DictionaryFile
from pytest_llmxai.data.tables.names import match, quoted, unclaimed
from pytest_llmxai.evidence.scores import Rules
from pytest_llmxai.scoring.rules import PromptFiles, make_rules, on_model, without_sizes
from pytest_llmxai.study.errors import suggest
from pytest_llmxai.study.prepared import Dictionary, Value
from pytest_llmxai.study.spec import Model, Prompt, Study

if TYPE_CHECKING:
    from pytest_llmxai.models.applicant import Scorer

POLICY = "policy"  # stands for the column where the prompt names none
_MOST_KEPT = 256  # sets of rules, one for each list of features


class StudyModel:
    """Where the study's model declines and, if it is loaded, its contributions."""

    def __init__(
        self, study: Study | None = None, name: str | None = None, compute: bool = False
    ) -> None:
        self._spec, self.id_column = Model(), study.data.id if study else None
        self.scorer: Scorer | None = None
        if study and (name is not None or len(study.models) == 1):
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


class CheckerRules:
    """One prompt's rules. Without a loaded model, each check may bring other features."""

    def __init__(
        self,
        prompt: Prompt,
        files: PromptFiles,
        dictionary: DictionaryFile | None,
        model: StudyModel,
        prefix: str = "",
    ) -> None:
        self.prompt, self.dictionary, self.model = prompt, dictionary, model
        self._files, self._prefix = files, prefix
        self._kept: dict[tuple[tuple[str, ...], tuple[str, ...], bool], Rules] = {}
        self.of_model: Rules | None = None  # on the features of the model, if it is loaded
        if model.scorer:
            template = model.scorer.template
            self.of_model = on_model(self._make(template.dictionary), template)
        elif dictionary and (files.patterns or files.boilerplate):
            self.of_dictionary()  # so that a faulty pattern is refused now

    def of_features(
        self, features: tuple[str, ...], policy: tuple[str, ...], has_sizes: bool = True
    ) -> Rules:
        """`policy` has the reasons that rules gave, which the dictionary may word too."""
        if (rules := self._kept.get((features, policy, has_sizes))) is None:
            dictionary = Dictionary(features=list(features))
            if self.dictionary:
                dictionary = self.dictionary.about(features, partial=True, policy=policy)
            rules = self.model.deciding(self._make(dictionary, self._left_out(dictionary)))
            rules = rules if has_sizes else without_sizes(rules)
            # A new dict, since another thread may be reading or pickling this one.
            older = self._kept if len(self._kept) < _MOST_KEPT else {}
            self._kept = older | {(features, policy, has_sizes): rules}
        return rules

    def of_dictionary(self) -> Rules:
        """The rules as if the model had every feature of the dictionary and the notice rules."""
        whole = self._whole_dictionary()
        return self._make(replace(whole, features=[*whole.features, *self._unmatched(whole)]))

    def _make(self, dictionary: Dictionary, left_out: Sequence[str] = ()) -> Rules:
        prompt = replace(
            self.prompt,
            policy=self.prompt.policy or POLICY,
            never=[it for it in self.prompt.never if it not in left_out],
            extra=[it for it in self.prompt.extra if it not in left_out],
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
        return [it for it in (*self.prompt.never, *self.prompt.extra) if not match(it, known)]

    def _whole_dictionary(self) -> Dictionary:
        file = self.dictionary
        return file.about(file.names, partial=True) if file else Dictionary()
