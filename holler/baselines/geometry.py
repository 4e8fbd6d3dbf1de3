"""The space in which an agent measures distance, where the observations' bounds decide it."""

import numpy as np

from holler.data.arrays import Floats
from holler.index.mahalanobis import Metric, mahalanobis_factor
from holler.runtime.spaces import Observations

PLACEHOLDER = 1e6  # a bound this far out says "unbounded" more often than it gives the range
FARTHEST = 1e12  # as in csrc/index/projection.h
FIRST_REFIT = 16


def read_metric(metric: Metric, size: int) -> tuple[list[list[float]] | None, Floats | None]:
    """Check a metric, and give its matrix as plain data and its factor; or None for both."""
    if metric is None:
        return None, None
    if hasattr(metric, "get_mahalanobis_matrix"):
        metric = metric.get_mahalanobis_matrix()
    factor = mahalanobis_factor(metric, size)
    return np.asarray(metric, float).tolist(), factor


def unbounded(observations: Observations) -> np.ndarray:
    """Which columns have bounds that say nothing of their range."""
    low, high = observations.low, observations.high
    return (np.maximum(np.abs(low), np.abs(high)) >= PLACEHOLDER) | (low == high)


def extent(observations: Observations, rows: Floats, bounds: bool = True) -> tuple[Floats, Floats]:
    """Each column's middle and half its range: by its ``bounds``, or else as seen in ``rows``."""
    size, unknown = observations.size, unbounded(observations) | (not bounds)
    seen = rows[:, : 2 * size].reshape(-1, size) if len(rows) else np.zeros((1, size))
    low = np.where(unknown, seen.min(axis=0), observations.low)
    high = np.where(unknown, seen.max(axis=0), observations.high)
    half = (high - low) / 2
    return low + half, np.where(half > 1e-100, half, 0.0)


def by_range(half: Floats) -> Floats:
    """The factor that maps each column that has a range to [-1, 1], and ignores the others."""
    if not half.any():
        return np.eye(len(half))
    return np.eye(len(half))[half > 0] / half[half > 0, None]


def upright(factor: Floats, half: Floats) -> Floats:
    """Rotate a factor so that its axes follow the columns, the most extended first.

    A column that hardly counts then makes the last axis thin. Were it first, the states would lie
    in a slanted sheet, and the nodes beside that sheet would stay unknown and lure the agent.
    """
    rest, rows = factor, []
    for _ in factor:  # Gram and Schmidt's method, which unlike LAPACK's has the same bits anywhere
        lengths = np.sqrt(np.sum(rest**2, axis=0))
        pivot = np.argmax(lengths * np.where(half > 0, half, 1.0))
        axis = rest[:, [pivot]] / (lengths[pivot] or 1.0)
        rows.append(np.sum(axis * rest, axis=0))
        rest = rest - axis * rows[-1]
        rest[:, pivot] = 0
    return np.array(rows)


def radius(factor: Floats, half: Floats) -> float:
    """Half the side of a cube as large as the columns' ranges are under a factor; 0 if flat."""
    lengths = np.linalg.svd(factor * half, compute_uv=False)
    return float(np.exp(np.log(lengths).mean())) if lengths[-1] > 1e-9 * lengths[0] else 0.0


def _between(old: Floats, new: Floats, half: Floats) -> Floats | None:
    """The map from the new factor's space to the old one's, if they measure the same directions."""
    if old.shape != new.shape or not radius(old, half) or not radius(new, half):
        return None
    old, new = old * half, new * half
    change = old @ np.linalg.pinv(new)
    return change if np.linalg.norm(change @ new - old) < 0.1 * np.linalg.norm(old) else None


def distortion(old: Floats, new: Floats, half: Floats) -> float:
    """The most that a distance grows or shrinks from one factor to another, as a ratio."""
    if (change := _between(old, new, half)) is None:
        return 1.0 if np.array_equal(old, new) else np.inf
    stretches = np.linalg.svd(change, compute_uv=False)
    return float(max(stretches[0], 1 / stretches[-1]))


def blend(old: Floats, new: Floats, half: Floats, share: float) -> Floats | None:
    """The geometric mean of two factors' metrics, with this share for the new one.

    There is none unless they measure the same directions.
    """
    if (change := _between(old, new, half)) is None:
        return None
    _, stretches, axes = np.linalg.svd(change)
    return axes.T * stretches ** (1 - share) @ axes @ new


def bounding_box(observations: Observations, matrix: Floats, origin: Floats) -> Floats:
    """The lowest and highest corner of the observation space, once projected."""
    unknown = unbounded(observations)
    ends = np.where(unknown, 0.0, np.array([observations.low, observations.high]) - origin)
    terms = ends[:, None, :] * matrix
    box = np.array([terms.min(axis=0).sum(axis=1), terms.max(axis=0).sum(axis=1)])
    box[:, matrix[:, unknown].any(axis=1)] = [[-FARTHEST], [FARTHEST]]
    return box.clip(-FARTHEST, FARTHEST)
