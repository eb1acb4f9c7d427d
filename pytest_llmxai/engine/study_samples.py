"""The samples, logs and templates that the selected cells of one study are run on."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from pytest_llmxai.child import Child
from pytest_llmxai.engine import custom_metrics
from pytest_llmxai.engine.samples import DrawnSample, PrepareRequest, SampleRequest, load_samples
from pytest_llmxai.engine.selection import SelectedStudy
from pytest_llmxai.evidence.cases import CellKey
from pytest_llmxai.gates.gate_specs import gate_specs
from pytest_llmxai.gates.sizing import group_size
from pytest_llmxai.prompts.rendering import Renderer
from pytest_llmxai.store.database import Store
from pytest_llmxai.study.prepared import ModelCard, Progress
from pytest_llmxai.study.spec import Study
from pytest_llmxai.study.study_file import check_case_count

if TYPE_CHECKING:
    from pytest_llmxai.logs.held_log import Log


@dataclass
class StudySamples:
    """What the selected cells of one study are run on. Cells with the same instances share one."""

    samples: dict[CellKey, DrawnSample]
    logs: dict[str, "Log"]  # by LLM
    renderers: dict[str, Renderer]  # by prompt

    def numbers(self) -> dict[str, int]:
        """A number for each applicant, which stands for the id in a redacted report."""
        distinct = {id(sample): sample.prepared for sample in self.samples.values()}
        ids = dict.fromkeys(each.id for drawn in distinct.values() for each in drawn.instances)
        return dict(zip(ids, range(len(ids)), strict=True))

    def cards(self) -> list[ModelCard]:
        """One for each model. It describes the live LLMs' sample, where there is one."""
        cards: dict[str, ModelCard] = {}
        for (_, model, llm, _), sample in self.samples.items():
            if model not in cards or llm not in self.logs:
                cards[model] = sample.prepared.card
        return list(cards.values())


def study_samples(
    part: SelectedStudy, store: Store, progress: Progress, meanwhile: Callable[[], object] = tuple
) -> StudySamples:
    """`meanwhile` is called if there is a wait for samples to be prepared."""
    study, cells = part.study, [each.key for each in part.cells]
    # What is quick to check comes before the fitting.
    renderers = {prompt: Renderer(study, prompt) for *_, prompt in cells}
    logs = {llm: _log(study, llm) for llm in {key[2] for key in cells} if study.llms[llm].replies}
    ranges = custom_metrics.ranges(custom_metrics.unpack(part.metrics))
    grouped = [gate for gate in gate_specs(study, ranges) if gate.by]
    with_groups = {key for gate in grouped for key in (gate.cell_key, gate.baseline_key)}
    size = group_size(study, ranges)
    draws = {}
    for key in cells:
        _, model, llm, prompt = key
        logged = tuple(sorted(logs[llm].instances(model, prompt))) if llm in logs else None
        draws[key] = SampleRequest(model, logged, size if key in with_groups else 0)
    prepare = partial(_prepare_in_a_child, meanwhile)
    samples = load_samples(study, draws.values(), store, progress, prepare)
    sizes = {key: len(samples[draw].prepared.instances) for key, draw in draws.items()}
    check_case_count(study, sizes, f"{study.label}: ")
    return StudySamples({key: samples[draw] for key, draw in draws.items()}, logs, renderers)


def _log(study: Study, llm: str) -> "Log":
    from pytest_llmxai.logs.held_log import Log

    return Log(study, llm)


def _prepare_in_a_child(
    meanwhile: Callable[[], object], order: PrepareRequest, progress: Progress
) -> None:
    name = "The process that prepares the models"
    with closing(Child("pytest_llmxai.engine.preparer", name, order, progress, True)) as child:
        meanwhile()
        child.result(None)
