"""How the groups of a gate with `by` differ, with intervals."""

import math
from collections.abc import Mapping, Sequence

from pytest_llmxai.evidence.cases import Cell, CellKey
from pytest_llmxai.metrics.catalogue import value_range
from pytest_llmxai.report.records import GateResult, GroupGap, Groups
from pytest_llmxai.report.wording import figure

Range = tuple[float, float]


_ERROR = 0.05


def summarise_groups(
    gates: Sequence[GateResult], cells: Mapping[CellKey, Cell], is_audit: bool
) -> list[Groups]:
    split: dict[tuple[int, CellKey], list[GateResult]] = {}
    for gate in gates:
        if gate.group and gate.cell_key in cells:
            split.setdefault((gate.index, gate.cell_key), []).append(gate)
    return [
        _groups(same, None if is_audit else value_range(cells[key], same[0].metric))
        for (_, key), same in split.items()
        if any(gate.n for gate in same)
    ]


def _groups(gates: list[GateResult], scale: Range | None) -> Groups:
    """A mean has Wilson's interval, and a gap has Newcombe's, which is built from two of those.

    They take a score to vary as much as its mean allows, so they stay wide enough where scores pile
    up at the best value. The highest group is only known afterwards, so all pairs share the level.
    """
    groups = [GroupGap(group=g.group or "", n=g.n, mean=g.candidate_mean) for g in gates]
    measured = [(group, group.mean) for group in groups if group.n and group.mean is not None]
    highest, best = max(measured, key=lambda pair: pair[1], default=(None, 0.0))
    pairs = math.comb(len(measured), 2)
    for group, mean in measured:
        if scale:
            group.low, group.high = _wilson(mean, group.n, scale, _ERROR)
        if highest is None or group is highest:
            continue
        group.gap = mean - best
        if scale:
            low, high = _wilson(mean, group.n, scale, _ERROR / pairs)
            best_low, best_high = _wilson(best, highest.n, scale, _ERROR / pairs)
            group.gap_low = group.gap - math.hypot(mean - low, best_high - best)
            group.gap_high = group.gap + math.hypot(high - mean, best - best_low)
    first = gates[0]
    return Groups(
        *first.cell_key,
        index=first.index,
        metric=first.metric,
        by=first.by or "",
        highest=highest.group if highest else None,
        groups=groups,
        text=_widest(first, groups, highest),
    )


def _wilson(mean: float, n: int, scale: Range, error: float) -> Range:
    from statistics import NormalDist

    worst, best = scale
    share = min(1.0, max(0.0, (mean - worst) / (best - worst)))
    weight = NormalDist().inv_cdf(error / 2) ** 2 / n
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(weight * (share * (1 - share) + weight / 4)) / (1 + weight)
    return worst + (best - worst) * (centre - half), worst + (best - worst) * (centre + half)


def _widest(gate: GateResult, groups: list[GroupGap], highest: GroupGap | None) -> str:
    lowest = min(groups, key=lambda group: group.gap or 0.0)
    if highest is None or sum(group.n > 0 for group in groups) < 2:
        return f"{gate.metric} by {gate.by}: fewer than two groups were measured."
    if not lowest.gap:
        return f"{gate.metric} by {gate.by}: every group has the same mean."
    text = f'{gate.metric} is {figure(-lowest.gap)} lower for "{lowest.group}" than for'
    text += f' "{highest.group}"'
    if lowest.gap_low is None or lowest.gap_high is None:
        return f"{text}."
    chance = ", which chance could explain" if lowest.gap_high >= 0 else ""
    interval = f"95% interval {figure(lowest.gap_low)} to {figure(lowest.gap_high)}"
    return f"{text} (a gap of {figure(lowest.gap)}, {interval}){chance}."
