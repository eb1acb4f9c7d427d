"""The differences between two reports, cell by cell. Each is scored against its own reference."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from pytest_llmxai.causes import explain
from pytest_llmxai.evidence.cases import Case, Cell, CellKey, Repeats
from pytest_llmxai.evidence.verdicts import GateSpec, Verdict
from pytest_llmxai.gates.deciding import decide
from pytest_llmxai.gates.tally import by_cell, by_position
from pytest_llmxai.report.cells import main_metric
from pytest_llmxai.report.read import Report
from pytest_llmxai.report.wording import cell_name
from pytest_llmxai.study.errors import StudyError, suggest
from pytest_llmxai.study.spec import Sample

_TRAITS: tuple[Callable[[Case], str], ...] = (
    lambda case: case.instance,
    lambda case: case.stratum,
    lambda _: "",
)


class Question(NamedTuple):
    """What to compare, and how."""

    metrics: Sequence[str] = ()  # none: validity and the main one; "all": all that both have
    llms: Mapping[str, str] = {}  # the old name, by the new one
    prompts: Mapping[str, str] = {}
    margin: float = 0.0
    confidence: float = 0.95


class CellPair(NamedTuple):
    """A cell of the new report beside its partner in the old one."""

    old: Cell
    new: Cell
    verdicts: list[Verdict]  # of a paired gate on each metric, with the old cell as its baseline
    other_references: int  # pairs whose two cases have different references
    other_applicants: int | None  # pairs of two different applicants; None if ids are redacted
    left_over: int  # instances of the new cell that the old one has too few to pair
    left_over_old: int  # the same, of the old cell
    other_replies: int | None  # where the scoring rules differ, pairs whose replies do too

    @property
    def has_fidelity(self) -> bool:
        return any(verdict.metric != "validity" for verdict in self.verdicts)


class Comparison(NamedTuple):
    """Every cell of two reports, paired or not."""

    pairs: list[CellPair]
    only_old: list[Cell]
    only_new: list[Cell]

    @property
    def held(self) -> bool:
        """Whether every cell's fidelity was compared, and shown to be within the margin."""
        return not (self.only_old or self.only_new) and all(
            pair.has_fidelity and not pair.other_replies and all(v.held for v in pair.verdicts)
            for pair in self.pairs
        )


class _Side:
    def __init__(self, role: str, report: Report) -> None:
        evidence = report.evidence
        if evidence.run.shard:
            raise StudyError(f"{report.folder} is one shard. Join the shards with llmxai merge.")
        if report.is_audit:
            raise StudyError(
                f"{report.folder} is an audit, which keeps only the lines with findings. "
                "Run pytest on its study for a report that can be compared."
            )
        self.role, self.folder = role, report.folder
        self.scoring, self.has_todays_scoring = report.manifest.scoring, report.has_todays_scoring
        self.cells = {cell.cell_key: cell for cell in evidence.cells}
        self.studies = {study.name: study for study in evidence.studies}
        self._cases = by_cell(evidence.cases)

    def check_names(self, field: str, names: Sequence[str]) -> None:
        known = dict.fromkeys(getattr(cell, field) for cell in self.cells.values())
        for name in names:
            if name not in known:
                raise StudyError(f'{self.folder} has no {field} "{name}". {suggest(name, known)}')

    def sample(self, cell: Cell) -> dict[str, object]:
        """How the cell's instances were drawn. A log has as many as it has lines."""
        settings, default = self.studies[cell.study].settings.get("sample", {}), Sample()
        drawn = {key: settings.get(key, getattr(default, key)) for key in ("strata", "seed")}
        is_fixed = cell.lines is None and settings.get("size") != "all"
        return drawn | ({"size": cell.size - cell.extra} if is_fixed else {})

    def instances(self, cell: Cell) -> tuple[list[Repeats], int]:
        """Those that can have a score, and how many more the report should have held."""
        size = cell.size - cell.extra
        held = [each for each in by_position(cell, self._cases) if each[0].position < size]
        return [each for each in held if each[0].skip != "no_adverse_factor"], size - len(held)

    def as_gated(
        self, cell: Cell, instances: Sequence[Repeats], missing: int
    ) -> tuple[Cell, list[Case]]:
        """The cell and its cases, renamed to tell the two reports apart."""
        place = {"study": "", "model": "", "llm": self.role, "prompt": ""}
        size = len(instances) + missing
        cases = [
            replace(case, **place, position=position, instance=str(position))
            for position, repeats in enumerate(instances)
            for case in repeats
        ]
        return replace(cell, **place, size=size, extra=0), cases


def compare(old_report: Report, new_report: Report, question: Question) -> Comparison:
    old, new = _Side("old", old_report), _Side("new", new_report)
    for field, renamed in (("llm", question.llms), ("prompt", question.prompts)):
        old.check_names(field, list(renamed.values()))
        new.check_names(field, list(renamed))
    partners = dict(_partners(old, new, question))
    if not partners:
        raise StudyError(
            f"{old.folder} and {new.folder} have no cell in common. Cells are paired by model, "
            "LLM and prompt. Pair a renamed one with --llm OLD=NEW or --prompt OLD=NEW."
        )
    pairs = [
        _pair(old, old.cells[was], new, new.cells[now], question) for now, was in partners.items()
    ]
    shared = [name for pair in pairs for name in _shared_metrics(pair.old, pair.new)]
    for name in question.metrics:
        if name != "all" and name not in shared:
            raise StudyError(f'No pair of cells has the metric "{name}". {suggest(name, shared)}')
    kept = {*partners.values(), *(_in_old(old, new, key) for key in new.cells)}
    return Comparison(
        pairs,
        [cell for key, cell in old.cells.items() if key not in kept],
        [cell for key, cell in new.cells.items() if key not in partners],
    )


def _partners(old: _Side, new: _Side, question: Question) -> Iterator[tuple[CellKey, CellKey]]:
    for key in new.cells:
        study, model, llm, prompt = _in_old(old, new, key)
        was = (study, model, question.llms.get(llm, llm), question.prompts.get(prompt, prompt))
        if was in old.cells:
            yield key, was


def _in_old(old: _Side, new: _Side, key: CellKey) -> CellKey:
    """Where each report has one study, its file may have been renamed."""
    is_single = len(old.studies) == len(new.studies) == 1
    return (next(iter(old.studies)) if is_single else key[0], *key[1:])


def _shared_metrics(before: Cell, after: Cell) -> list[str]:
    both = (name for name in after.metrics if name in before.metrics)
    return [name for name in both if before.custom.get(name) == after.custom.get(name)]


def _pair(old: _Side, before: Cell, new: _Side, after: Cell, question: Question) -> CellPair:
    _check_samples(old, before, new, after)
    (earlier, old_missing), (later, new_missing) = old.instances(before), new.instances(after)
    have_ids = not (old.studies[before.study].redact or new.studies[after.study].redact)
    matched, left_over = _match(earlier, later, have_ids)
    firsts = [(was[0], now[0]) for was, now in matched]
    other_replies = None
    if old.scoring != new.scoring:
        other_replies = sum(not _is_same_answer(was, now) for was, now in matched)
        if not other_replies:  # one set of rules would give both the same scores
            matched = [(now, now) for _, now in matched]
    # As in a gate, what a log lacks counts as unknown, so that it narrows nothing.
    tested = [now for _, now in matched] + (left_over if before.lines else [])
    missing = max(old_missing, new_missing)
    baseline, old_cases = old.as_gated(before, [was for was, _ in matched], missing)
    candidate, new_cases = new.as_gated(after, tested, missing)
    cells = {baseline.cell_key: baseline, candidate.cell_key: candidate}
    cases = {baseline.cell_key: old_cases, candidate.cell_key: new_cases}
    wanted = question.metrics or ("validity", main_metric(after))
    gates = [
        GateSpec(
            *candidate.cell_key,
            index=0,
            metric=name,
            baseline=baseline.llm,
            margin=question.margin,
            confidence=question.confidence,
        )
        for name in _shared_metrics(before, after)
        if name in wanted or "all" in wanted
    ]
    verdicts = [decide(gate, cells, cases, as_far_as_asked=True) for gate in gates]
    if new.has_todays_scoring:  # causes come from findings, and older ones are not read
        verdicts = [explain(verdict, cells, cases) for verdict in verdicts]
    return CellPair(
        before,
        after,
        verdicts,
        other_references=sum(was.reference != now.reference for was, now in firsts),
        other_applicants=sum(a.instance != b.instance for a, b in firsts) if have_ids else None,
        left_over=len(later) - len(tested),
        left_over_old=len(earlier) - len(matched),
        other_replies=other_replies,
    )


def _is_same_answer(was: Repeats, now: Repeats) -> bool:
    """Whether both replied alike about the same contributions. A redacted reply is not known."""
    facts = attrgetter("instance", "contributions", "reference", "reply", "finish")
    is_known = all(case.reply is not None or not case.answered for case in (*was, *now))
    return is_known and list(map(facts, was)) == list(map(facts, now))


def _check_samples(old: _Side, before: Cell, new: _Side, after: Cell) -> None:
    was, now = old.sample(before), new.sample(after)
    for key in sorted(was.keys() & now.keys()):
        if was[key] != now[key]:
            raise StudyError(
                f"{old.folder} and {new.folder} cannot be paired: in {cell_name(after)}, the "
                f"instances differ: {was[key]} against {now[key]} for sample.{key}. "
                "Run both with the same sample size, strata and seed."
            )


def _match(
    earlier: list[Repeats], later: list[Repeats], have_ids: bool
) -> tuple[list[tuple[Repeats, Repeats]], list[Repeats]]:
    """Pair the same applicant where both have it, then the rest in order; and what is left.

    A retrained model samples some other applicants. The mean difference of any pairing is the
    difference of the two means, so none has to be left out. Like is paired with like, to narrow it.
    """
    free = dict(enumerate(earlier))
    partners: dict[int, Repeats] = {}
    for trait in _TRAITS[0 if have_ids else 1 :]:
        alike: dict[object, list[int]] = {}
        for place in reversed(free):
            alike.setdefault(trait(free[place][0]), []).append(place)
        for place, repeats in enumerate(later):
            if place not in partners and (places := alike.get(trait(repeats[0]))):
                partners[place] = free.pop(places.pop())
    matched = [(partners[place], later[place]) for place in sorted(partners)]
    return matched, [repeats for place, repeats in enumerate(later) if place not in partners]
