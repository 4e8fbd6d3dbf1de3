"""Limits on single readings past which episodes end, such as the tilt at which a robot has fallen.

A few endings fit many boundaries, and a plan seeks out the gaps in a wrong one. Most tasks end at
such limits, whatever the other readings are, so a model is shown more endings of that kind.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from holler.model.scales import Singles

SHARE = 0.05  # made-up endings for each fence, as a share of the rows; more keep plans further off
DEPTH = 0.1  # how far past a fence they lie on average, in spreads of its column


def find_fences(states: Singles, ended: NDArray[np.bool_]) -> list[tuple[int, int, float]]:
    """The fewest ``(column, side, limit)`` that account for the endings that lie past all else."""
    if ended.all():
        return []
    signed = np.hstack([states, -states])
    beyond, fences = signed[ended] - signed[~ended].max(axis=0), []
    while (beyond > 0).any():
        # Among fences that account for as many, the one that is passed furthest is no accident.
        best = int(np.lexsort([beyond.clip(0).sum(axis=0), (beyond > 0).sum(axis=0)])[-1])
        past = beyond[:, best] > 0
        side, column = (1, -1)[best // states.shape[1]], best % states.shape[1]
        limit = signed[~ended, best].max() + beyond[past, best].min()
        fences.append((column, side, side * float(limit)))
        beyond = beyond[~past]
    return fences


def with_fences(
    outcomes: Singles, ended: NDArray[np.bool_], dim: int, rng: Generator
) -> tuple[Singles, NDArray[np.bool_]]:
    """The outcomes and whether each ended, then copies of some that are moved past each fence."""
    parts, count = [outcomes], int(SHARE * len(outcomes)) + 1
    for column, side, limit in find_fences(outcomes[:, :dim], ended):
        parts.append(rng.choice(outcomes, count))
        parts[-1][:, column] = limit + side * rng.exponential(DEPTH, count)
    rows = np.concatenate(parts)
    return rows, np.append(ended, np.ones(len(rows) - len(ended), bool))
