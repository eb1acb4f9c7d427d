"""Means, quartiles and seeded percentile-bootstrap intervals that ignore the order of input."""

import math
import struct
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import shake_128
from itertools import accumulate
from operator import itemgetter

from pytest_llmxai.evidence.runs import Histogram
from pytest_llmxai.report.records import Spread

RESAMPLES = 1000
# Beyond this many observations, a formula is about as near the true percentiles as resampling.
MOST_RESAMPLED = 1000
_Z = 1.959963984540054  # the normal distribution's 97.5th percentile
# Up to this many observations in all, plain Python is about as quick as importing numpy.
_FEW_OBSERVATIONS = 6000

Observed = tuple[float, ...]


def mean(values: Sequence[float]) -> float | None:
    return math.fsum(values) / len(values) if values else None


def quantile(ordered: Sequence[float], share: float) -> float:
    """Linear between the two nearest values, as numpy and pandas do."""
    below, part = divmod(share * (len(ordered) - 1), 1)
    low = ordered[int(below)]
    return low + (ordered[int(below) + 1] - low) * part if part else low


def describe(values: Iterable[float]) -> Spread:
    """Everything but the interval."""
    listed = list(values)
    return describe_counts(Histogram(math.fsum(listed), len(listed), Counter(listed)))


def describe_counts(histogram: Histogram) -> Spread:
    """Everything but the interval, from how often each value occurs."""
    if not (n := histogram.n):
        return Spread()
    counts, values = histogram.counts, sorted(histogram.counts)
    ends = list(accumulate(map(counts.__getitem__, values)))

    def quartile(share: float) -> float:
        below, part = divmod(share * (n - 1), 1)
        low, high = (values[bisect_right(ends, min(at, n - 1))] for at in (below, below + 1))
        return low + (high - low) * part

    centre = histogram.total / n
    if len(values) == 1 and math.isclose(centre, values[0]):
        centre = values[0]
    return Spread(
        n=n,
        mean=centre,
        sd=math.sqrt(_moment(counts, centre, 2) / (n - 1)) if n > 1 else None,
        min=values[0],
        q1=quartile(0.25),
        median=quartile(0.5),
        q3=quartile(0.75),
        max=values[-1],
    )


class Intervals:
    """Sets `low` and `high` of spreads. Samples of one size share their draws."""

    def __init__(self) -> None:
        self._waiting: dict[Observed, list[Spread]] = defaultdict(list)

    def add(self, spread: Spread, counts: Mapping[float, int]) -> None:
        if spread.min == spread.max:
            spread.low = spread.high = spread.min
        elif spread.n > MOST_RESAMPLED:
            spread.low, spread.high = _expansion(spread, counts)
        else:
            self._waiting[tuple(sorted(Counter(counts).elements()))].append(spread)

    def finish(self) -> None:
        by_size: dict[int, list[Observed]] = defaultdict(list)
        for sample in self._waiting:
            by_size[len(sample)].append(sample)
        few = sum(map(len, self._waiting)) <= _FEW_OBSERVATIONS
        for sample, sums in (_plain_sums if few else _numpy_sums)(by_size):
            # Rounding hides the order of summation, which differs between processors.
            low, high = (round(quantile(sums, share) / len(sample), 10) for share in (0.025, 0.975))
            for spread in self._waiting[sample]:
                spread.low, spread.high = low, high


def _moment(counts: Mapping[float, int], centre: float, power: int) -> float:
    return math.fsum([times * (value - centre) ** power for value, times in counts.items()])


def _expansion(spread: Spread, counts: Mapping[float, int]) -> tuple[float, float]:
    """The bootstrap's percentiles from the variance and the skew, after Cornish and Fisher."""
    n, centre = spread.n, spread.mean or 0.0
    squares = (spread.sd or 0.0) ** 2 * (n - 1)
    skew = (_Z**2 - 1) / 6 * _moment(counts, centre, 3) / squares / n if squares else 0.0
    half = _Z * math.sqrt(squares) / n
    low, high = centre + skew - half, centre + skew + half
    return round(max(min(counts), low), 10), round(min(max(counts), high), 10)


def _random_bytes(draws: int) -> list[bytes]:
    """Four bytes a draw, from a hash: no release of Python or numpy can change an interval."""
    return [shake_128(b"resample %d" % number).digest(4 * draws) for number in range(RESAMPLES)]


def _plain_sums(by_size: dict[int, list[Observed]]) -> Iterator[tuple[Observed, list[float]]]:
    """The sorted sums of each sample's resamples."""
    longest = max(by_size, default=0)
    streams = [struct.unpack(f"<{longest}I", raw) for raw in _random_bytes(longest)]
    for n, samples in by_size.items():
        resamples = [itemgetter(*[word * n >> 32 for word in stream[:n]]) for stream in streams]
        for sample in samples:
            yield sample, sorted(sum(resample(sample)) for resample in resamples)


def _numpy_sums(by_size: dict[int, list[Observed]]) -> Iterator[tuple[Observed, list[float]]]:
    """The same sums, as how often each value was drawn times the value."""
    import numpy as np

    streams = np.frombuffer(b"".join(_random_bytes(max(by_size))), "<u4").reshape(RESAMPLES, -1)
    for n, samples in by_size.items():
        places = streams[:, :n].astype(np.int64) * n >> 32
        places += np.arange(RESAMPLES)[:, None] * n  # so that one count serves every resample
        counts = np.bincount(places.ravel(), minlength=places.size).reshape(-1, n).astype(float)
        # Unlike `@`, einsum wakes no threads, which cost more than they save at this size.
        sums = np.einsum("sn,rn->sr", np.array(samples, dtype=float), counts)
        yield from zip(samples, np.sort(sums).tolist(), strict=True)
