"""The space in which an agent measures distance, where the observations' bounds decide it."""

import numpy as np

from holler.agents.spaces import Floats, Observations
from holler.index.mahalanobis import Metric, mahalanobis_factor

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


def extent(observations: Observations, rows: Floats) -> tuple[Floats, Floats]:
    """Each column's middle and half its range: by its bounds, or else as seen in ``rows``."""
    size, unknown = observations.size, unbounded(observations)
    seen = rows[:, : 2 * size].reshape(-1, size) if len(rows) else np.zeros((1, size))
    low = np.where(unknown, seen.min(axis=0), observations.low)
    high = np.where(unknown, seen.max(axis=0), observations.high)
    half = (high - low) / 2
    return low + half, np.where(half > 1e-100, half, 0.0)


def unit_volume(factor: Floats | None, half: Floats) -> Floats:
    """Scale a metric's factor so that it maps the columns' ranges to the volume of [-1, 1]ᵏ.

    Without a factor, each column that has a range is mapped to [-1, 1].
    """
    if not half.any():
        half = np.ones_like(half)
    if factor is None:
        return np.eye(len(half))[half > 0] / half[half > 0, None]
    lengths = np.linalg.svd(factor * half, compute_uv=False)
    lengths = lengths[lengths > 1e-9 * lengths[0]]
    return factor / np.exp(np.log(lengths).mean()) if len(lengths) else factor


def distortion(old: Floats, new: Floats, half: Floats) -> float:
    """The most that a distance grows or shrinks from one projection to another, as a factor."""
    if old.shape != new.shape:
        return np.inf
    old, new = old * half, new * half
    if not half.any():
        return 1.0
    change = new @ np.linalg.pinv(old)
    if np.linalg.norm(change @ old - new) > 0.1 * np.linalg.norm(new):
        return np.inf  # the new one measures a direction that the old one ignores
    stretches = np.linalg.svd(change, compute_uv=False)
    return float(max(stretches[0], 1 / max(stretches[-1], 1e-300)))


def bounding_box(observations: Observations, matrix: Floats, origin: Floats) -> Floats:
    """The lowest and highest corner of the observation space, once projected."""
    unknown = unbounded(observations)
    ends = np.where(unknown, 0.0, np.array([observations.low, observations.high]) - origin)
    terms = ends[:, None, :] * matrix
    box = np.array([terms.min(axis=0).sum(axis=1), terms.max(axis=0).sum(axis=1)])
    box[:, matrix[:, unknown].any(axis=1)] = [[-FARTHEST], [FARTHEST]]
    return box.clip(-FARTHEST, FARTHEST)
