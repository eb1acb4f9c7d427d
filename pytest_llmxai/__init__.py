"""Test LLM explanations of credit decisions against the model's own attributions."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_llmxai.api import Evidence, audit, run
    from pytest_llmxai.checking.checker import Checker
    from pytest_llmxai.checking.result import Result
    from pytest_llmxai.engine.custom_metrics import Metric
    from pytest_llmxai.evidence.cases import Case
    from pytest_llmxai.evidence.replies import Reply
    from pytest_llmxai.plugin.marker import CellResult
    from pytest_llmxai.prompts.context import Context
    from pytest_llmxai.sources.source import CallError, Request, Source
    from pytest_llmxai.study.errors import StudyError

# Loaded on first use: pytest imports this package in every project, with or without a study.
_HOMES = {
    "CallError": "sources.source",
    "Case": "evidence.cases",
    "CellResult": "plugin.marker",
    "Checker": "checking.checker",
    "Result": "checking.result",
    "Context": "prompts.context",
    "Evidence": "api",
    "Metric": "engine.custom_metrics",
    "Reply": "evidence.replies",
    "Request": "sources.source",
    "Source": "sources.source",
    "StudyError": "study.errors",
    "audit": "api",
    "run": "api",
}
__all__ = [
    "CallError",
    "Case",
    "CellResult",
    "Checker",
    "Context",
    "Evidence",
    "Metric",
    "Reply",
    "Request",
    "Result",
    "Source",
    "StudyError",
    "audit",
    "run",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
