"""What a plan would take, for `llmxai plan`. It makes no call and needs no key."""

import textwrap
from collections.abc import Iterator
from statistics import fmean

from msgspec.structs import replace

from pytest_llmxai.calls.needs import Need, check_needs, new_calls
from pytest_llmxai.calls.study_llm import StudyLlm
from pytest_llmxai.engine.cell_plan import CellPlan
from pytest_llmxai.engine.plan import Plan, check_plan
from pytest_llmxai.evidence import known_sum
from pytest_llmxai.evidence.cases import Cell
from pytest_llmxai.gates.gate_wording import requirement
from pytest_llmxai.gates.sizing import detectable
from pytest_llmxai.report.wording import cell_name, dollars
from pytest_llmxai.scoring.statements import true_wording
from pytest_llmxai.sources.source import Source
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.prepared import Instance, Value
from pytest_llmxai.study.spec import Study
from pytest_llmxai.study.text import count, one_line

_TOKENS_PER_NAME, _TOKENS_PER_SENTENCE, _TOKENS_PER_READING = 8, 45, 250
_ASSUMED_SECONDS = 3.0  # a call, until stored replies say otherwise
_COUNTED_REQUESTS = 300  # evenly spread; the others count by their length


class LlmForecast:
    """The calls, cost and time of one LLM of the study, and what it would be sent."""

    def __init__(self, plan: Plan, name: str, explainer: StudyLlm | None, need: Need) -> None:
        self._name, self._explainer, self._requests = name, explainer, need.all
        self._own = [each for each in plan.cells.values() if each.cell.llm == name]
        self._judged = [each for each in plan.cells.values() if each.cell.judge == name]
        self._llm = (self._own or self._judged)[0].study.llms[name]
        self.cases = [case for each in self._own for case in each.cases if not case.skip]
        self.stored = sum(case.reply is not None for case in self.cases)
        self.calls = new_calls(explainer, need) if explainer else 0
        self.cost: float | None = 0.0
        self._tokens = (0, 0)  # in and out, where they are known
        if explainer and self.calls:
            self._price(explainer.source)

    def lines(self) -> Iterator[str]:
        yield f"{self._name} ({one_line(self._llm.named)})"
        yield f"  cases    {len(self.cases):,}, of which {self.stored:,} have a reply"
        yield f"  calls    {self.calls:,}"
        if self._explainer is None:
            yield "  data     nothing leaves this machine"
            return
        source = self._explainer.source
        if any(self._tokens):
            worst = sum(filter(None, map(source.worst_cost, self._requests)))
            at_most = f", at most {dollars(worst)} if every reply used all of max_tokens"
            yield f"  tokens   {self._tokens[0]:,} in, about {self._tokens[1]:,} out"
            yield f"  cost     {dollars(self.cost)}{at_most if worst else ''}"
        if self.calls:
            yield f"  time     {self._duration(source)}"
        yield _wrapped(self._destination(source), "  data     ")
        yield from (_wrapped(warning, "  warning  ") for warning in source.warnings())

    def _price(self, source: Source) -> None:
        requests = self._requests
        if source.needs_context:  # what it sends on, if anything, is not known
            self.cost = source.worst_cost(requests[0])
            return
        counted = requests[:: -(-len(requests) // _COUNTED_REQUESTS)]
        whole, part = (sum(len(each.text) for each in group) for group in (requests, counted))
        sent = round(sum(source.count_tokens(each.messages) for each in counted) * whole / part)
        guesses = {r.key: _reply_tokens(it.cell) for it in self._own for r in it.missing.values()}
        self._tokens = sent, sum(guesses.get(each.key, _TOKENS_PER_READING) for each in requests)
        # By the mean call, since a long prompt has a price of its own.
        mean = source.cost(*(-(-tokens // len(requests)) for tokens in self._tokens))
        self.cost = mean and mean * len(requests)

    def _duration(self, source: Source) -> str:
        if (llm := self._llm).batch:
            return "up to 24 hours, as a batch"
        latencies = [case.call.latency for case in self.cases if case.call and case.call.latency]
        seconds = max(
            self.calls * fmean(latencies or [_ASSUMED_SECONDS]) / source.calls_at_once,
            60 * self.calls / llm.rpm if llm.rpm else 0,
            60 * sum(self._tokens) / llm.tpm if llm.tpm else 0,
        )
        took = f"{seconds / 60:,.0f} min" if seconds >= 120 else f"{seconds:.0f} s"
        basis = "by its stored replies" if latencies else f"at {_ASSUMED_SECONDS:g} s a call"
        return f"about {took}, {basis}"

    def _destination(self, source: Source) -> str:
        if source.destination and source.needs_context and not self._own:
            return "the judge is given the prose, and may send it anywhere"
        shown = (column for each in (*self._own, *self._judged) for column in _columns_shown(each))
        return source.destination or "leaves this machine: " + (
            one_line(", ".join(dict.fromkeys(shown)), 100_000) or "no column's values"
        )


def forecast(study: Study, plan: Plan) -> Iterator[str]:
    """Each LLM's calls, what each gate can detect, and why a run would be refused, if it would."""
    needs = plan.needs()
    explainers = {each.cell.llm: each.explainer for each in plan.cells.values()}
    explainers |= {judge.explainer.name: judge.explainer for judge in plan.judges}
    llms = [
        LlmForecast(plan, name, it, (it and needs.get(it)) or Need())
        for name, it in explainers.items()
    ]
    yield (
        f"{study.label}: {count(sum(len(each.cases) for each in llms), 'case')}, "
        f"{sum(each.stored for each in llms):,} with a stored or logged reply, "
        f"{count(sum(each.calls for each in llms), 'call')} to make. "
        f"Cost: {dollars(known_sum([each.cost for each in llms]))}."
    )
    for llm in llms:
        yield from ("", *llm.lines())
    yield from ("", "Gates") if plan.gates else ()
    for gate in plan.gates:
        own = plan.cells[gate.cell_key]
        yield f"  {cell_name(gate, False)}: {one_line(requirement(gate))}"
        yield _wrapped(detectable(gate, own.cell, own.whole_sample), "    ")
    try:
        check_plan(plan)
        check_needs(needs, None)
    except StudyError as error:
        yield from ("", f"A run would be refused. {error}")
    yield from _untrue_statements(plan)


def _reply_tokens(cell: Cell) -> int:
    names = 0 if cell.task.is_prose else 1 + cell.top * (1 + cell.directions)
    return names * _TOKENS_PER_NAME + cell.reads_prose * cell.top * _TOKENS_PER_SENTENCE


def _columns_shown(plan: CellPlan) -> Iterator[str]:
    """Found by changing each column and rendering again, so it holds for any template."""
    sample, data = plan.sample, plan.study.data
    instances = sample.prepared.instances

    def shows(instance: Instance, **changes: object) -> bool:
        try:
            return sample.messages(replace(instance, **changes)) != sample.messages(instance)
        except StudyError:
            return True  # the template stumbled on the changed value, so it reads it

    if data.id and shows(instances[0], id=f"{instances[0].id}0"):
        yield data.id
    for name in sample.prepared.card.features:
        # A template may show only the top of the table.
        instance = max(instances, key=lambda each: abs(each.contributions[name]))
        values = instance.values
        if name in values and shows(instance, values=values | {name: _other(values[name])}):
            yield name
    if shows(instances[0], outcome=not instances[0].outcome):
        yield data.target or "the outcome"
    if plan.cell.policy:
        yield plan.cell.policy


def _other(value: Value) -> Value:
    return f"x{value}" if isinstance(value, str) else 7 * abs(value or 0) + 1000


def _untrue_statements(plan: Plan) -> list[str]:
    """The reasons that are due to someone of whom no wording of the dictionary is true."""
    applicants: dict[str, set[str]] = {}
    for each in plan.cells.values():
        cell = each.cell
        for case in each.whole_sample if cell.task.is_adverse and cell.reads_prose else ():
            for name in (it for it in case.reference if not true_wording(cell, case, it)):
                stated = map(cell.dictionary.statements.get, cell.dictionary.members(name))
                words = "".join(f', "{it}"' for it in dict.fromkeys(stated) if it)
                applicants.setdefault(name + words, set()).add(case.instance)
    lines = [f"  {one_line(it)}: {count(len(ids), 'applicant')}" for it, ids in applicants.items()]
    title = (
        "Statements that are not true of everyone who is due them. No letter with one is ok.\n"
        "Add a statement_if_missing, or another statement for the same code."
    )
    return ["", title, *lines] if lines else []


def _wrapped(text: str, lead: str) -> str:
    return textwrap.fill(text, 100, initial_indent=lead, subsequent_indent=" " * len(lead))
