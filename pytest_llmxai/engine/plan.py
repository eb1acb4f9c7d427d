"""A selection's cells and cases, with their prompts and stored replies. It makes no call."""

import time
from collections import defaultdict
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING

from pytest_llmxai.calls.needs import Need
from pytest_llmxai.calls.study_llm import StudyLlm
from pytest_llmxai.engine import custom_metrics, run_history
from pytest_llmxai.engine.cell_plan import CellPlan
from pytest_llmxai.engine.selection import SelectedCell, SelectedStudy, Selection
from pytest_llmxai.engine.study_samples import StudySamples, study_samples
from pytest_llmxai.evidence.cases import Cell, CellKey
from pytest_llmxai.evidence.runs import RunEvidence, StudyRecord
from pytest_llmxai.evidence.verdicts import GateSpec
from pytest_llmxai.gates import gate_specs
from pytest_llmxai.gates.refusals import check_gate
from pytest_llmxai.gates.sizing import group_size
from pytest_llmxai.prompts.prompted_sample import PromptedSample
from pytest_llmxai.sources import source_name
from pytest_llmxai.store.database import Store
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.prepared import ModelCard, Prepared, Progress
from pytest_llmxai.study.segments import labels_of
from pytest_llmxai.study.spec import Study

if TYPE_CHECKING:
    from pytest_llmxai.engine.judging import Judge
    from pytest_llmxai.scoring.what_ifs import Predict


class Plan:
    """Everything that a selection needs, worked out before any call."""

    def __init__(self, selection: Selection, store: Store, progress: Progress) -> None:
        self.run, self._store = selection.run, store
        self.studies: list[StudyRecord] = []
        self.cards: list[ModelCard] = []
        self.cells: dict[CellKey, CellPlan] = {}
        self.gates: list[GateSpec] = []
        self.judges: list[Judge] = []
        samples = [
            study_samples(it, store, progress, partial(_import_ahead, it.study))
            for it in selection.parts
        ]
        self._started = time.time()
        for part, drawn in zip(selection.parts, samples, strict=True):
            self._add(part, drawn)
        self.forget_outdated()

    def forget_outdated(self) -> bool:
        """One cell never mixes two models' replies. Whether any case has to be asked again."""
        return sum(plan.forget_outdated() for plan in self.cells.values()) > 0

    def evidence(self) -> RunEvidence:
        """All but the verdicts. A case that has no reply by now is an error."""
        self.forget_outdated()
        return RunEvidence(
            run=self.run,
            studies=self.studies,
            models=self.cards,
            cells=[plan.cell for plan in self.cells.values()],
            gates=self.gates,
            judges=[judge.check for judge in self.judges if judge.check],
            cases=[
                case if at < plan.needed else plan.not_needed(case)
                for plan in self.cells.values()
                for at, case in enumerate(plan.cases)
            ],
        )

    def needs(self) -> dict[StudyLlm, Need]:
        """What is not stored. A request that several cells or LLMs share is counted once."""
        needs: dict[StudyLlm, Need] = defaultdict(Need)
        asked = [(it.explainer, r) for it in self.cells.values() for r in it.missing.values()]
        for judge in self.judges:
            plans = [plan for plan in self.cells.values() if plan.judge is judge]
            letters = [messages for plan in plans for messages in plan.unread_letters()]
            unwritten = [request.key for plan in plans for request in plan.missing.values()]
            if letters or unwritten:
                asked += [(judge.explainer, request) for request in judge.unstored(letters)]
            # Any letter not yet written may need the judge, and is about as long as a trial's.
            if unwritten:
                usual = judge.request(judge.trial.messages[0] or [])
                needs[judge.explainer].readings |= dict.fromkeys(unwritten, usual)
        counted: set[str] = set()
        for explainer, request in asked:
            if explainer and request.key not in counted:
                counted.add(request.key)
                needs[explainer].requests[request.key] = request
        return dict(needs)

    def _add(self, part: SelectedStudy, drawn: StudySamples) -> None:
        study, metrics = part.study, custom_metrics.unpack(part.metrics)
        ranges = custom_metrics.ranges(metrics)
        all_gates = gate_specs.gate_specs(study, ranges)
        replies, started = self.run.replies, self._started
        explainer = cache(
            partial(StudyLlm, study, store=self._store, replies=replies, started=started)
        )
        prompted: dict[tuple[int, str], PromptedSample] = {}
        hashes = {f"llms.{name}.replies": log.hash for name, log in drawn.logs.items()}
        numbers = drawn.numbers()
        models = {name: _model_on_demand(study, name, self._store) for name in study.models}
        for selected in part.cells:
            _, _, llm, prompt = key = selected.key
            prepared = drawn.samples[key].prepared
            if (sample := prompted.get((id(prepared), prompt))) is None:
                sample = PromptedSample(study, prompt, prepared, drawn.renderers[prompt])
                prompted[id(prepared), prompt] = sample
            cell = sample.cell(key, all_gates, ranges, source_name(study.llms[llm]))
            cases = [sample.case(cell, slot) for slot in self._slots(selected, cell)]
            for case in cases:
                case.number = numbers[case.instance]
            asked = None if llm in drawn.logs else explainer(llm)
            judge = (
                self._judge(explainer(cell.judge), cell, sample.files.labelled)
                if cell.judge
                else None
            )
            plan = CellPlan(
                study, selected, cell, sample, asked, judge, metrics, cases, models[key[1]]
            )
            if asked is None:
                plan.fill_from(drawn.logs[llm], drawn.samples[key])
            else:
                for at in (at for at, case in enumerate(cases) if not case.skip):
                    plan.look_up(at)
            self.cells[key] = plan
            hashes |= sample.hashes
            own = hashes | ({f"llms.{llm}.identity": asked.unversioned} if asked else {})
            cell.hashes = run_history.cell_hashes(study, key, prepared.card, own)
        self.studies.append(run_history.study_record(study, hashes))
        self.cards += drawn.cards()
        for gate in part.gates:
            self.gates += _by_group(study, gate, drawn.samples[gate.cell_key].prepared, ranges)

    def _slots(self, selected: SelectedCell, cell: Cell) -> list[int]:
        every = range(cell.size * cell.repeats)
        wanted = every if selected.slots is None else selected.slots
        return [it for it in wanted if it in every and self.run.covers(it // cell.repeats)]

    def _judge(self, explainer: StudyLlm, cell: Cell, labelled: str) -> "Judge":
        from pytest_llmxai.engine.judging import Judge

        return Judge.shared(self.judges, explainer, cell, labelled)


def _import_ahead(study: Study) -> None:
    """While a sample is prepared, import what follows. That is a sixth of a small run's time."""
    is_asked = any(llm.model or llm.url for llm in study.llms.values())
    for module in (
        "report.summary",
        "report.html.page",
        *("calls.fetcher", "sources.direct") * is_asked,
    ):
        import_module(f"pytest_llmxai.{module}")


def _model_on_demand(study: Study, name: str, store: Store) -> "Predict | None":
    """The model is loaded at the first what-if, since most runs take its sample from the store."""

    @cache
    def loaded() -> "Predict":
        from pytest_llmxai.models.applicant import load_scorer

        return load_scorer(study, name, store).predict

    return (lambda values: loaded()(values)) if study.models[name].can_predict else None


def _by_group(
    study: Study, gate: GateSpec, prepared: Prepared, ranges: gate_specs.MetricRanges
) -> list[GateSpec]:
    if gate.by is None:
        return [gate]
    held = [labels_of([study.gates[gate.index]], each.segments) for each in prepared.instances]
    return gate_specs.by_filled_group(gate, held, prepared.extra, group_size(study, ranges))


def check_plan(plan: Plan) -> None:
    for gate in plan.gates:
        own = plan.cells[gate.cell_key]
        check_gate(own.study, gate, own.cell, own.whole_sample)
        if gate.baseline_key is None:
            continue
        ours, theirs = own.request_keys(), plan.cells[gate.baseline_key].request_keys()
        if ours and theirs and (ours <= theirs or theirs <= ours):
            raise StudyError(
                f'{own.study.label}: gates[{gate.index}] compares "{gate.llm}" and prompt '
                f'"{gate.prompt}" with a baseline that sends the very same requests, so both would '
                "get the same replies. Change the candidate or, to compare an LLM with its past, "
                'give each a "version".'
            )
