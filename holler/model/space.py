"""The space in which the graph's nodes are evenly spread, which decides what they resolve."""

import numpy as np

from holler.data.arrays import Floats
from holler.model.steps import Steps

MOST_STRETCH = 2.0


def planning_space(steps: Steps, similarity: Floats) -> Floats:
    """The map from states to places: the learned metric, within bounds.

    The metric is about single steps. A variable that hardly bears on those, like the position of
    a cart, may still decide the return, so no direction is allowed to shrink far.
    """
    base = _decorrelation(steps)
    relative = similarity @ np.linalg.inv(base)
    squares, directions = np.linalg.eigh(relative.T @ relative)
    stretches = np.sqrt(np.maximum(squares, 1e-2 * squares.max()))
    stretches = np.clip(_unit_volume(stretches), 1 / MOST_STRETCH, MOST_STRETCH)
    return np.ascontiguousarray(directions * _unit_volume(stretches) @ directions.T @ base)


def _unit_volume(stretches: Floats) -> Floats:
    return stretches / np.exp(np.log(stretches).mean())


def _decorrelation(steps: Steps) -> Floats:
    """Stretch each direction in which the states are very thin, unless it is only noise.

    Two sensors may read nearly the same mixture, with a whole variable in their difference.
    """
    now, then = (part - part.mean(axis=0) for part in (steps.states, steps.nexts))
    lengths = np.linalg.norm(now, axis=0) + 1e-12
    now, then = now / lengths, then / lengths
    variances, directions = np.linalg.eigh(now.T @ now)
    variances = np.maximum(variances, 1e-6)
    persistent = np.sum((now @ directions) * (then @ directions), axis=0) > variances / 2
    thinness = persistent / (1 + (variances / 0.02) ** 2)
    return directions * variances ** (-thinness / 2) @ directions.T
