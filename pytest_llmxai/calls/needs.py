"""The calls that a run needs, and the reasons to refuse them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from pytest_llmxai.calls.study_llm import StudyLlm
from pytest_llmxai.sources.source import Request
from pytest_llmxai.store.queries import batch_holding
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.text import count


@dataclass
class Need:
    """The calls that one LLM would be sent."""

    requests: dict[str, Request] = field(default_factory=dict)
    # For each letter that is not written yet and may need this judge, a request of its likely size.
    readings: dict[str, Request] = field(default_factory=dict)

    @property
    def all(self) -> list[Request]:
        return [*self.requests.values(), *self.readings.values()]


def check_needs(needs: Mapping[StudyLlm, Need], budget: float | None) -> None:
    calls: Counter[str] = Counter()
    for explainer, need in needs.items():
        if budget is not None and need.all:
            check_price(explainer, need.all[0])
        calls[explainer.study.label] += new_calls(explainer, need) * explainer.source.counts_calls
    for study in (explainer.study for explainer in needs):
        if (needed := calls[study.label]) > study.run.max_calls:
            raise StudyError(
                f"{study.label}: this run needs {count(needed, 'new hosted call')}, and "
                f"run.max_calls is {study.run.max_calls:,}. `llmxai plan` shows their cost. "
                f"To allow them, set run.max_calls = {needed}."
            )


def check_price(explainer: StudyLlm, request: Request) -> None:
    if explainer.source.worst_cost(request) is not None:
        return
    if explainer.llm.kind or not explainer.llm.model:
        raise StudyError(
            f"{explainer.where} is your own pipeline, whose spending --llmxai-budget cannot see. "
            "Set its price = { input = 0, output = 0 } to leave it outside the budget."
        )
    raise StudyError(
        f"{explainer.where}: the price of {explainer.llm.model} is not known, so --llmxai-budget "
        "cannot hold. Set price = { input = ..., output = ... }, in dollars a million tokens."
    )


def new_calls(explainer: StudyLlm, need: Need) -> int:
    """Those that no earlier run has already put in a batch."""
    return len(need.all) - sum(is_batched(explainer, key) for key in need.requests)


def is_batched(explainer: StudyLlm, key: str) -> bool:
    return explainer.llm.batch and batch_holding(explainer.store, key) is not None
