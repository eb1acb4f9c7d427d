"""A study's cells and gates, as known without the data. pytest's collection imports it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from math import inf

from msgspec.structs import replace

from pytest_llmxai.evidence import pick
from pytest_llmxai.evidence.cases import CellKey
from pytest_llmxai.evidence.verdicts import GateSpec
from pytest_llmxai.metrics import baselines
from pytest_llmxai.metrics import catalogue as metrics
from pytest_llmxai.study import limits
from pytest_llmxai.study.errors import StudyError, suggest
from pytest_llmxai.study.segments import group_label, segment_label
from pytest_llmxai.study.spec import Gate, Study, group_column
from pytest_llmxai.study.study_file import BASELINES

MetricRanges = Mapping[str, tuple[float, float]]


def check_cover(study: Study, gates: Sequence[GateSpec]) -> None:
    _check_judges(study)
    fidelity = [gate for gate in gates if gate.metric != "validity"]
    covered = {gate.cell_key for gate in fidelity}
    covered |= {gate.baseline_key for gate in gates if gate.baseline_key}
    # An LLM that every gate expects to fail is declared unfaithful, so no result vouches for it.
    known_to_fail = {gate.llm for gate in fidelity} - {
        g.llm for g in fidelity if g.expect == "pass"
    }
    for key in study.cell_keys:
        _, model, llm, prompt = key
        parts = (study.models[model], study.llms[llm], study.prompts[prompt])
        if key in covered or llm in known_to_fail or not all(part.gated for part in parts):
            continue
        # A part with no gated cell is the likeliest to be only measured.
        places = (("llms", 2), ("prompts", 3), ("models", 1))
        unused = (each for each in places if all(c[each[1]] != key[each[1]] for c in covered))
        table, place = next(unused, places[0])
        raise StudyError(
            f"{study.label}: no gate tests the fidelity of {model} / {llm} / {prompt}, so the run "
            "could be green whatever it replies. Put it under a gate on a metric other than "
            f"validity or, to only measure it, add this line under {_header(table, key[place])}: "
            "gated = false"
        )


def _check_judges(study: Study) -> None:
    """Naming an LLM as one prompt's judge takes it off every other prompt."""
    for name, llm in study.llms.items():
        others = [label for label, prompt in study.prompts.items() if prompt.judge != name]
        if name not in study.explainers and llm.gated and others:
            raise StudyError(
                f'{study.label}: "{name}" is a judge, so it is not tested on prompt '
                f'"{others[0]}". Name it in a gate\'s llms or, if it only judges, add this line '
                f"under {_header('llms', name)}: gated = false"
            )


def _header(table: str, name: str) -> str:
    is_bare = name.isascii() and name.replace("_", "").replace("-", "").isalnum()
    return f"[{table}.{name}]" if is_bare else f'[{table}."{name}"]'


def gate_specs(study: Study, custom: MetricRanges) -> list[GateSpec]:
    """One for each gate on each of its cells. Raises StudyError for one that cannot be decided."""
    specs = []
    for index, gate in enumerate(study.gates):
        where = f"{study.label}: gates[{index}]"
        chosen = [_spec(gate, index, key) for key in study.cell_keys if _selects(gate, key)]
        candidates = [spec for spec in chosen if spec.baseline_key != spec.cell_key]
        if not candidates:
            why = "A baseline is never its own candidate. " if chosen else ""
            raise StudyError(f"{where} selects no cell. {why}Check its models, llms and prompts.")
        for spec in candidates:
            for key in filter(None, (spec.cell_key, spec.baseline_key)):
                top = study.prompts[key[3]].top
                check_metric(study, spec, key[3], None if top == "all" else top, custom)
        _check_threshold(gate, where, custom)
        _check_grouping(study, gate, where)
        specs += candidates
    if specs:
        check_cover(study, specs)
    return specs


def by_group(gate: GateSpec, labels: Iterable[str]) -> list[GateSpec]:
    """One gate for each of its groups among `labels`. A gate with no `by` comes back alone."""
    if gate.by is None or gate.group is not None:
        return [gate]
    held = {label for label in labels if label.startswith(f"{gate.by}: ")}
    groups = sorted(held)
    if gate.edges:
        texts = (*map(str, (-inf, *gate.edges)), "")
        ranges = (group_label({gate.by: gate.edges}, text) for text in texts)
        groups = [label for label in ranges if label in held]
    if len(groups) > limits.GROUPS:
        raise StudyError(
            f'study "{gate.study}": gates[{gate.index}].by gives {len(groups):,} groups, and the '
            f"limit is {limits.GROUPS}. Group by ranges, as in by = {{ {gate.by} = [25, 62] }}, "
            "or by a column with fewer values."
        )
    return [replace(gate, group=label) for label in groups] or [gate]


def by_filled_group(
    gate: GateSpec, labels: Sequence[Sequence[str]], extra: int, group_size: int
) -> list[GateSpec]:
    """`by_group`, given each instance's labels. The last `extra` fill groups to `group_size`.

    A group ends once it is full: later instances were chosen by another column, not at random.
    """
    gates = by_group(gate, dict.fromkeys(chain.from_iterable(labels)))
    for each in gates if extra else ():
        members = [position for position, held in enumerate(labels) if each.group in held]
        if members[group_size:]:
            each.end = max(members[group_size], len(labels) - extra)
    return gates


def metric_range(metric: str, custom: MetricRanges) -> tuple[float, float]:
    return custom.get(metric) or metrics.builtin_range(metric)


def check_metric(
    study: Study, gate: GateSpec, prompt: str, top: int | None, custom: MetricRanges
) -> None:
    where = f'{study.label}: gates[{gate.index}].metric is "{gate.metric}"'
    asked = study.prompts[prompt]
    if gate.metric not in custom and not metrics.is_builtin(gate.metric):
        known = [*metrics.metrics_of(asked, top), *custom]
        raise StudyError(f"{where}, which nothing defines. {suggest(gate.metric, known)}")
    if gate.metric not in custom and (problem := metrics.metric_problem(gate.metric, asked, top)):
        raise StudyError(f'{where}, which prompt "{prompt}" cannot have: {problem}')
    if gate.baseline in BASELINES and not baselines.supports(str(gate.baseline), gate.metric):
        raise StudyError(f"{where}, which the {gate.baseline} baseline lacks. Use min instead.")


def _selects(gate: Gate, key: CellKey) -> bool:
    wanted = (gate.models, gate.llms, gate.prompts)
    return all(names is None or name in names for names, name in zip(wanted, key[1:], strict=True))


def _spec(gate: Gate, index: int, key: CellKey) -> GateSpec:
    return GateSpec(
        *key,
        index=index,
        **pick(gate, "metric min confidence baseline baseline_prompt stratum expect"),
        margin=None if gate.min is not None else gate.margin or 0.0,
        segment=segment_label(gate),
        by=group_column(gate.by) if gate.by else None,
        edges=next(iter(gate.by.values()), ()) if isinstance(gate.by, dict) else (),
    )


def _check_threshold(gate: Gate, where: str, custom: MetricRanges) -> None:
    low, high = metric_range(gate.metric, custom)
    scale = f"{gate.metric} runs from {low:g} to {high:g}"
    if gate.min is not None and not low <= gate.min <= high:
        raise StudyError(f"{where}.min is {gate.min:g}, but {scale}. Use a value in that range.")
    # Invalid replies count against every other gate, so validity alone may be left open.
    if gate.min == low and gate.metric != "validity":
        raise StudyError(
            f"{where}.min is {gate.min:g}, which every explainer reaches: {scale}. Raise it or, "
            "to only measure, remove the gate and set gated = false on the LLM."
        )
    if gate.margin is not None and not abs(gate.margin) < high - low:
        raise StudyError(f"{where}.margin is {gate.margin:g}, but {scale}. Use a smaller one.")


def _check_grouping(study: Study, gate: Gate, where: str) -> None:
    if isinstance(gate.by, dict) and any(other.by in list(gate.by) for other in study.gates):
        raise StudyError(
            f'{where}.by has ranges of "{group_column(gate.by)}", and another gate takes each of '
            "its values. Give both gates ranges, or neither."
        )
