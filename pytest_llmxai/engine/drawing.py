"""Which rows of a portfolio are a sample's instances, and which are its examples."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from msgspec.structs import replace

from pytest_llmxai.data.dataset import Dataset, read_dataset
from pytest_llmxai.data.input_files import sources
from pytest_llmxai.data.row_order import shuffled
from pytest_llmxai.data.tables.names import respelled
from pytest_llmxai.data.tables.table import Floats, Mask, Rows
from pytest_llmxai.engine.samples import DrawnSample, SampleRequest
from pytest_llmxai.gates.sequential import spread_order
from pytest_llmxai.models.model_keys import logged_path
from pytest_llmxai.models.portfolio import Portfolio, open_portfolio
from pytest_llmxai.store.database import Store
from pytest_llmxai.study import limits
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.prepared import Instance, Progress
from pytest_llmxai.study.segments import group_label
from pytest_llmxai.study.spec import DEFAULT_SIZE, Grouping, Study, group_column
from pytest_llmxai.study.text import count

if TYPE_CHECKING:
    from pytest_llmxai.logs.logged_model import LoggedPortfolio

AnyPortfolio: TypeAlias = "Portfolio | LoggedPortfolio"
_BLOCK = 500


def open_any(
    study: Study, name: str, store: Store, progress: Progress, dataset: Dataset | None
) -> AnyPortfolio:
    """Pass another portfolio's `dataset` to read a study's data once for all of its models."""
    if not logged_path(study.models[name]):
        return open_portfolio(study, name, store, progress, dataset)
    from pytest_llmxai.logs.logged_model import LoggedPortfolio

    if dataset is None and (data := sources(study, name).get("data")):
        dataset = read_dataset(study, data, progress)
    return LoggedPortfolio(study, name, store, dataset)


def draw_sample(
    study: Study,
    portfolio: AnyPortfolio,
    draw: SampleRequest,
    keep: Callable[[list[Instance]], None],
) -> DrawnSample:
    """The instances go to `keep` a block at a time, and the Sample that comes back has none."""
    pool, notes = portfolio.pool, []
    logged, elsewhere = list[str](), list[str]()
    if portfolio.dataset:
        portfolio.dataset.check_claims()
    if draw.logged is not None:
        pool, elsewhere = _logged_rows(portfolio, draw.logged)
        logged = sorted(portfolio.ids[row] for row in pool.tolist())
        if trained_on := int((~np.isin(pool, portfolio.pool)).sum()):
            notes.append(f"The model was fitted on {count(trained_on, 'logged instance')}.")
    strata, is_eligible = strata_of(study, portfolio, pool)
    order = shuffled(portfolio.ids, pool[is_eligible[pool]], str(study.sample.seed))
    size = _size(study, portfolio, draw, len(order))
    # All of a pool stays in plain random order: in rounds, its start would not be like the whole.
    is_whole = study.sample.size == "all" or (study.sample.size is None and draw.logged is not None)
    places = np.argmax(np.array(list(strata.values()))[:, order], axis=0)
    if not is_whole:
        in_rounds = _in_rounds(places)
        order, places = order[in_rounds], places[in_rounds]
        notes += _short_strata(list(strata), places[:size])
    base = range(size) if is_whole else spread_order([list(strata)[it] for it in places[:size]])
    shots = max(prompt.shots for prompt in study.prompts.values())
    examples, by_shots = choose_examples(portfolio.training, portfolio.risk, order[:size], shots)
    extra = _to_fill_groups(study, portfolio, order, size, draw.group_size)
    chosen = [*base, *(place for place in extra if order[place] not in examples)]
    rows, names = order[chosen], [list(strata)[place] for place in places[chosen]]
    if len(rows) > limits.CASES:
        raise StudyError(
            f"{portfolio.where} would test {len(rows):,} instances, and the limit is "
            f"{limits.CASES:,}. Set sample.size, or check a whole log with `llmxai audit`."
        )
    for start in (blocks := range(0, len(rows), _BLOCK)):
        keep(portfolio.instances(rows[start : start + _BLOCK], names[start : start + _BLOCK]))
    shown = portfolio.instances(examples)
    card, counts = portfolio.template.card, Counter(names[:size])
    prepared = replace(
        portfolio.template,
        card=replace(
            card,
            rows=len(pool),
            strata={name: counts[name] for name in strata},
            notes=[*card.notes, *notes],
        ),
        examples=shown,
        shots=by_shots,
        eligible=int(is_eligible.sum()),
        extra=len(rows) - size,
    )
    ineligible = pool[~is_eligible[pool]] if logged else pool[:0]
    approved = [portfolio.ids[row] for row in ineligible.tolist()]
    return DrawnSample(prepared, logged, approved, len(blocks), elsewhere)


def choose_examples(
    candidates: Rows, risk: Floats, cases: Rows, most: int
) -> tuple[list[int], dict[int, list[int]]]:
    """Rows by rising risk, and the places among them for each number of shots up to `most`.

    Shots spread over all candidates and step aside for a case, so that a larger sample keeps
    its examples, and with them its stored replies.
    """
    ranked = candidates[np.argsort(risk[candidates], kind="stable")]
    free = np.flatnonzero(~np.isin(ranked, cases))
    picks: dict[int, list[int]] = {0: []}
    for shots in range(1, min(most, len(free)) + 1):
        left, picks[shots] = free, []
        for aim in np.linspace(len(ranked) - 1, 0, shots):
            nearest = np.abs(left - aim).argmin()
            picks[shots].append(int(left[nearest]))
            left = np.delete(left, nearest)
    used = sorted({place for places in picks.values() for place in places})
    shots_places = {shots: sorted(map(used.index, places)) for shots, places in picks.items()}
    return ranked[used].tolist(), shots_places


def strata_of(study: Study, portfolio: AnyPortfolio, pool: Rows) -> tuple[dict[str, Mask], Mask]:
    """The rows of each stratum that `pool` can fill, and the rows that can be checked at all."""
    strata = _by_decision(study, portfolio)
    is_eligible = np.logical_or.reduce(list(strata.values())) & portfolio.scored
    is_eligible &= ~disputed(portfolio)
    # A log can name declined applicants, who never had a loan to repay.
    dataset = portfolio.dataset
    if len(strata) > 1 and dataset and len(unknown := np.setdiff1d(pool, dataset.usable)):
        has_none = np.isin(np.arange(len(is_eligible)), unknown)
        strata = {name: held & ~has_none for name, held in strata.items()}
        strata["no_outcome"] = has_none
    return strata, is_eligible


def disputed(portfolio: AnyPortfolio) -> Mask:
    """The rows that no model or several claim, in a study with `applies`."""
    claims = portfolio.claims
    return np.zeros(len(portfolio.ids), bool) if claims is None else np.asarray(claims != 1)


def why_unscored(portfolio: AnyPortfolio, row: int, is_disputed: bool) -> str:
    if is_disputed:
        return "no model, or more than one, claims its applicant. Change `applies`."
    if not portfolio.applies[row]:
        return "it names a model that did not decide its applicant."
    return portfolio.problems.get(row, "the model has no contributions for its applicant.")


def _by_decision(study: Study, portfolio: AnyPortfolio) -> dict[str, Mask]:
    declined, outcomes = portfolio.declined(*study.policy_columns), portfolio.outcomes
    if study.sample.strata == "declined":
        return {"declined": declined}
    if study.sample.strata == "random":
        return {"random": np.ones_like(declined)}
    if outcomes is None:
        raise StudyError(
            f"{portfolio.where} needs outcomes. Name their column in data.target, or set "
            'sample.strata to "declined" or "random".'
        )
    return {
        "true_positive": declined & outcomes,
        "false_positive": declined & ~outcomes,
        "true_negative": ~declined & ~outcomes,
        "false_negative": ~declined & outcomes,
    }


def _logged_rows(portfolio: AnyPortfolio, logged: Sequence[str]) -> tuple[Rows, list[str]]:
    """The rows of the logged ids that this model decided, and the ids that others did."""
    spelled = respelled(logged, portfolio.ids)
    known = set(spelled.values())
    rows = np.flatnonzero([name in known for name in portfolio.ids])
    whole = "`llmxai audit` counts such lines and checks the others."
    if portfolio.dataset and (unknown := len(logged) - len(spelled)):
        column = portfolio.dataset.settings.id
        known_by = f'its text in "{column}"' if column else "its data row, from 0"
        remedy = "Add" if column else "Name the id column in data.id, add"
        raise StudyError(
            f"{portfolio.where}: the logged replies name {count(unknown, 'instance')} that "
            f"{portfolio.label} does not have. An instance is known by {known_by}. "
            f"{remedy} those rows to the data, or remove their replies. {whole}"
        )
    is_disputed, is_own = disputed(portfolio), portfolio.applies[rows]
    if len(unscored := rows[is_own & ~portfolio.scored[rows] | is_disputed[rows]]):
        why = why_unscored(portfolio, unscored[0], is_disputed[unscored[0]])
        raise StudyError(
            f"{portfolio.where}: the logged replies name {count(len(unscored), 'instance')} that "
            f"the model does not score. Of the first such line: {why} {whole}"
        )
    return rows[is_own], [portfolio.ids[row] for row in rows[~is_own].tolist()]


def _size(study: Study, portfolio: AnyPortfolio, draw: SampleRequest, available: int) -> int:
    asked = study.sample.size
    if draw.logged is not None:
        asked = min(asked, available) if isinstance(asked, int) else available
    size = available if asked == "all" else DEFAULT_SIZE if asked is None else asked
    if 0 < size <= available:
        return size
    noun = "declined row" if study.sample.strata == "declined" else "row"
    if not available:
        among = " among the logged instances" * (draw.logged is not None)
        raise StudyError(
            f"{portfolio.where} has no {noun}{among} to draw from. Check its threshold or "
            "cutoff, or give it more data."
        )
    raise StudyError(
        f"{portfolio.where} has {count(available, noun)} to draw from, but sample.size is "
        f"{size}. Set sample.size = {available}, or give it more data."
    )


def _in_rounds(strata: Rows) -> Rows:
    """An order of rounds, each with one row from every stratum that still has one."""
    turns = np.empty_like(strata)
    for stratum in range(int(strata.max()) + 1):
        turns[strata == stratum] = np.arange((strata == stratum).sum())
    return np.lexsort((strata, turns))


def _short_strata(names: list[str], sampled: Rows) -> list[str]:
    counts = np.bincount(sampled, minlength=len(names))
    shares = np.bincount(np.arange(len(sampled)) % len(names), minlength=len(names))
    return [
        f"The {name.replace('_', ' ')} stratum has {found} of its {share} instances; "
        "the other strata fill the sample."
        for name, found, share in zip(names, counts, shares, strict=True)
        if found < share
    ]


def _to_fill_groups(
    study: Study, portfolio: AnyPortfolio, order: Rows, size: int, group_size: int
) -> list[int]:
    """The places past the sample that bring each group of a `by` gate up to `group_size`."""
    places: set[int] = set()
    for index, gate in enumerate(study.gates):
        if gate.by is None:
            continue
        seen: Counter[str] = Counter()
        where = f"{study.label}: gates[{index}].by"
        for place, label in enumerate(group_labels(portfolio, gate.by, order, where)):
            seen[label] += 1
            if place >= size and seen[label] <= group_size:
                places.add(place)
        if len(seen) > limits.GROUPS:
            column = group_column(gate.by)
            raise StudyError(
                f'{where}: "{column}" has {len(seen):,} values, and the limit is {limits.GROUPS} '
                f"groups. For numbers, give the edges of ranges: by = {{ {column} = [25, 62] }}."
            )
    return sorted(places)


def group_labels(portfolio: AnyPortfolio, by: Grouping, rows: Rows, where: str) -> list[str]:
    column = group_column(by)
    texts = portfolio.segment_texts(column)
    try:
        labels = {text: group_label(by, text) for text in set(texts)}
    except ValueError:
        raise StudyError(
            f'{where} gives ranges, but "{column}" holds text. Write by = "{column}".'
        ) from None
    return [labels[texts[row]] for row in rows.tolist()]
