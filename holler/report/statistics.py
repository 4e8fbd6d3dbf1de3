"""Statistics over trials.

The tests compare them with `scipy.stats`, whose import alone would add a tenth to a short run.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000
_BATCH = 100_000  # resampled values held at once: few enough to stay in the cache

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
    a, b = np.asarray(a, float), np.asarray(b, float)
    if min(len(a), len(b)) < 2:
        return np.nan
    if np.ptp(a) == np.ptp(b) == 0:
        return float(np.isclose(a[0], b[0], rtol=1e-12, atol=0))
    from scipy.special import stdtr

    error = np.hypot(standard_error(a), standard_error(b))
    freedom = 1 / sum((standard_error(x) / error) ** 4 / (len(x) - 1) for x in (a, b))
    return float(2 * stdtr(freedom, -abs(a.mean() - b.mean()) / error))


def holm(ps: ArrayLike, tests: int | None = None) -> Array:
    """Holm's adjusted p-values. `tests` counts the whole family, where `ps` is part of it."""
    ps = np.asarray(ps, float)
    order = np.argsort(ps)[: np.isfinite(ps).sum()]
    remaining = (tests or len(order)) - np.arange(len(order))
    adjusted = np.full(len(ps), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(ps[order] * remaining), 1)
    return adjusted


def iqm(x: ArrayLike) -> Any:
    """The interquartile mean along the last axis: without the lowest and the highest quarter."""
    x = np.sort(x)  # several times faster than the partition in `scipy.stats.trim_mean`
    cut = x.shape[-1] // 4
    return x[..., cut : x.shape[-1] - cut].mean(axis=-1)


def _bootstrap(statistic: Callable[..., Any], *samples: Array) -> Estimate:
    """A seeded percentile interval, resampling each of several samples on its own."""
    value = statistic(*samples)
    if min(map(len, samples)) < 2:
        return Estimate(value, value * np.nan, value * np.nan)
    rng, batch = np.random.default_rng(0), 1 + _BATCH // sum(map(len, samples))
    found = [
        statistic(*(rng.choice(x, (min(batch, RESAMPLES - done), len(x))) for x in samples))
        for done in range(0, RESAMPLES, batch)
    ]
    return Estimate(value, *np.percentile(np.concatenate(found, axis=-1), [2.5, 97.5], axis=-1))


def _counts(draws: Array, size: int) -> Array:
    """How often each whole number below `size` is in each row."""
    rows = np.arange(draws.size // draws.shape[-1]).reshape(*draws.shape[:-1], 1)
    counts = np.bincount((draws + size * rows).ravel(), minlength=size * rows.size)
    return counts.reshape(*draws.shape[:-1], size)


def mean_interval(runs: Array) -> Estimate:
    """The mean over the first axis, which lists trials."""
    n = len(runs)  # trials are drawn by number, so that no curve is copied for each resample
    return _bootstrap(lambda trials: runs.T @ (_counts(trials, n).T / n), np.arange(n))


def iqm_interval(*tasks: Array) -> Estimate:
    """The interquartile mean of the scores on one task, or pooled over several."""
    return _bootstrap(lambda *scores: iqm(np.concatenate(scores, axis=-1)), *tasks)


def improvement_interval(pairs: Sequence[tuple[Array, Array]]) -> Estimate:
    """The chance that a trial of one agent beats a trial of another, with ties as halves.

    `pairs` has the two agents' scores on each task, and the chance is averaged over them.
    """

    def chance(a: Array, b: Array) -> Any:
        """From ranks found once; `scipy.stats.mannwhitneyu` would sort every resample."""
        ours, theirs = (_counts(ranks, a.shape[-1] + b.shape[-1]) for ranks in (a, b))
        wins = ours * (2 * theirs.cumsum(axis=-1) - theirs)
        return wins.sum(axis=-1) / (2 * a.shape[-1] * b.shape[-1])

    ranks = [np.sort(np.concatenate(pair)).searchsorted(x) for pair in pairs for x in pair]
    return _bootstrap(lambda *r: np.mean([*map(chance, r[::2], r[1::2])], axis=0), *ranks)
