"""Taking sensor noise out of stored trajectories.

A model fitted to noisy readings predicts a pull toward their mean that is not there, and then no
plan in it can reach a distant goal.
"""

import numpy as np

from holler.data.arrays import Floats
from holler.model._dynamics import Dynamics
from holler.model.steps import Steps

GAINS = (1.0, 0.6, 0.35, 0.2)
MEMORY = 15  # steps


def looks_noisy(errors: Floats, steps: Steps) -> bool:
    """Noise in a reading shows in two errors in a row, with opposite signs."""
    reversal = -np.sum(errors[1:] * errors[:-1] * ~steps.first[1:, None], axis=0)
    size = np.sum(errors**2, axis=0)
    large = size > 0.01 * np.sum((steps.nexts - steps.states) ** 2, axis=0)
    return bool((large & (reversal > 0.25 * size)).any())


def filtered(dynamics: Dynamics, steps: Steps) -> Steps:
    """Blend each reading with the model's prediction of it, at the gains that predict best."""
    errors = [np.square(steps.nexts - _run(dynamics, steps, gain)[1]).sum(axis=0) for gain in GAINS]
    return _run(dynamics, steps, np.take(GAINS, np.argmin(errors, axis=0)))[0]


def _run(dynamics: Dynamics, steps: Steps, gains: Floats | float) -> tuple[Steps, Floats]:
    """Give the estimates and the predictions. Each pass over all rows adds a step of memory."""
    states = steps.states
    for _ in range(MEMORY):
        predicted = dynamics.step(states, steps.features)[0]
        nexts = predicted + gains * (steps.nexts - predicted)
        states = np.where(steps.first[:, None], steps.states, np.roll(nexts, 1, axis=0))
    return steps._replace(states=states, nexts=nexts), predicted
