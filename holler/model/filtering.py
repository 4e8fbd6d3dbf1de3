"""Taking sensor noise out of stored trajectories.

A model fitted to noisy readings predicts a pull toward their mean that is not there, and then no
plan in it can reach a distant goal.
"""

import numpy as np

from holler.data.arrays import Floats
from holler.model._dynamics import Dynamics
from holler.model.steps import Steps

GAINS = (1.0, 0.6, 0.35, 0.2, 0.1)


def best_gains(dynamics: Dynamics, steps: Steps) -> Floats:
    """For each variable, the share of a reading in its estimate that predicts best."""
    trials = np.outer(GAINS, np.ones(steps.states.shape[1]))
    errors = [np.square(dynamics.filter(steps, gains)[1]).sum(axis=0) for gains in trials]
    return np.take(GAINS, np.argmin(errors, axis=0))


def filtered(dynamics: Dynamics, steps: Steps, gains: Floats) -> Steps:
    """Blend each reading with the model's prediction of it."""
    nexts = dynamics.filter(steps, gains)[0]
    states = np.where(steps.first[:, None], steps.states, np.roll(nexts, 1, axis=0))
    return steps._replace(states=states, nexts=nexts)
