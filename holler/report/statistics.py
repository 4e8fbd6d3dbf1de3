"""Statistics over trials.

The bootstrap represents a resample by how often it draws each trial. A statistic takes those
counts, one row for each resample, so thousands of resamples cost a few array operations.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000
_BLOCK = 100_000  # counts held at once: few enough to stay in the cache

Array = NDArray[Any]


class Estimate(NamedTuple):
    """A statistic and its 95% interval, which is NaN where one trial is all there is."""

    value: Any
    low: Any
    high: Any


def standard_error(x: ArrayLike) -> float:
    """The standard error of the mean; NaN for fewer than two values."""
    x = np.asarray(x, float)
    return float(x.std(ddof=1) / np.sqrt(len(x))) if len(x) > 1 else np.nan


def welch(a: ArrayLike, b: ArrayLike) -> float:
    """The two-sided p of Welch's t-test; NaN for fewer than two values on a side."""
    from scipy.special import stdtr

    a, b = np.asarray(a, float), np.asarray(b, float)
    if min(len(a), len(b)) < 2:
        return np.nan
    if np.ptp(a) == np.ptp(b) == 0:
        return float(np.isclose(a[0], b[0], rtol=1e-12, atol=0))
    va, vb = standard_error(a) ** 2, standard_error(b) ** 2
    freedom = (va + vb) ** 2 / (va**2 / (len(a) - 1) + vb**2 / (len(b) - 1))
    return float(2 * stdtr(freedom, -abs(a.mean() - b.mean()) / np.sqrt(va + vb)))


def holm(ps: ArrayLike, tests: int | None = None) -> Array:
    """Holm's adjusted p-values. `tests` counts the whole family, where `ps` is part of it."""
    ps = np.asarray(ps, float)
    order = np.argsort(ps)[: np.isfinite(ps).sum()]
    remaining = (tests or len(order)) - np.arange(len(order))
    adjusted = np.full(len(ps), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(ps[order] * remaining), 1)
    return adjusted


def iqm(x: ArrayLike, counts: Array | None = None) -> Any:
    """The interquartile mean: the mean without the lowest and the highest quarter."""
    x = np.asarray(x, float)
    order, cut = np.argsort(x), len(x) // 4
    counts = np.ones(len(x)) if counts is None else counts[..., order]
    ranks = np.clip(np.cumsum(counts, axis=-1), cut, len(x) - cut)
    return np.diff(ranks, prepend=cut) @ x[order] / (len(x) - 2 * cut)


def _improvement(a: Array, b: Array, a_counts: Array, b_counts: Array) -> Any:
    order = np.argsort(b)
    below = np.insert(np.cumsum(b_counts[..., order], axis=-1), 0, 0, axis=-1)
    less, at_most = (np.searchsorted(b[order], a, side) for side in ("left", "right"))
    wins = (below[..., less] + below[..., at_most]) / 2
    return (a_counts * wins).sum(axis=-1) / (len(a) * len(b))


def bootstrap(statistic: Callable[..., Any], *sizes: int) -> Estimate:
    """A percentile interval, resampling each of several groups of trials on its own.

    `statistic` takes one array of counts for each group. The same input gives the same interval.
    """
    value = statistic(*(np.ones(size) for size in sizes))
    if min(sizes) < 2:
        return Estimate(value, value * np.nan, value * np.nan)
    rng = np.random.default_rng(0)
    blocks = np.array_split(
        np.arange(RESAMPLES), min(RESAMPLES, 1 + RESAMPLES * sum(sizes) // _BLOCK)
    )
    values = [statistic(*(_counts(rng, len(block), size) for size in sizes)) for block in blocks]
    return Estimate(value, *np.percentile(np.concatenate(values), [2.5, 97.5], axis=0))


def _counts(rng: np.random.Generator, resamples: int, size: int) -> Array:
    draws = rng.integers(size, size=(resamples, size)) + size * np.arange(resamples)[:, None]
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)


def mean_interval(runs: Array) -> Estimate:
    """The mean over the first axis, which lists trials."""
    return bootstrap(lambda counts: counts @ runs / len(runs), len(runs))


def iqm_interval(*tasks: Array) -> Estimate:
    """The interquartile mean of the scores on one task, or pooled over several."""
    pooled = np.concatenate(tasks)
    return bootstrap(lambda *counts: iqm(pooled, np.concatenate(counts, axis=-1)), *map(len, tasks))


def improvement_interval(pairs: Sequence[tuple[Array, Array]]) -> Estimate:
    """The chance that a trial of one agent beats a trial of another, with ties as halves.

    `pairs` has the two agents' scores on each task, and the chance is averaged over them.
    """

    def statistic(*counts: Array) -> Any:
        each = [_improvement(*pair, *counts[2 * i : 2 * i + 2]) for i, pair in enumerate(pairs)]
        return np.mean(each, axis=0)

    return bootstrap(statistic, *(len(scores) for pair in pairs for scores in pair))
