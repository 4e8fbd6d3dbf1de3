"""Taking sensor noise out of stored trajectories.

A model fitted to noisy readings predicts a pull toward their mean that is not there, and then no
plan in it can reach a distant goal.
"""

import numpy as np

from holler.data.arrays import Floats
from holler.model._dynamics import Dynamics
from holler.model.steps import Steps

GAINS = (1.0, 0.6, 0.35, 0.2, 0.1)
DOUBLINGS = 6  # of the number of later readings that revise a state


def best_gains(dynamics: Dynamics, steps: Steps) -> Floats:
    """For each variable, the share of a reading in its estimate that predicts best."""
    trials = np.outer(GAINS, np.ones(steps.states.shape[1]))
    errors = [np.square(dynamics.filter(steps, gains)[1]).sum(axis=0) for gains in trials]
    return np.take(GAINS, np.argmin(errors, axis=0))


def filtered(dynamics: Dynamics, steps: Steps, gains: Floats) -> tuple[Steps, Steps]:
    """The steps as estimated from the readings up to each, and as smoothed with hindsight.

    An estimate's error fades at the next step, which a fit would take for a pull toward the usual
    path. That of a smoothed state, after Rauch, Tung and Striebel, does not.
    """
    nexts, surprises = dynamics.filter(steps, gains)
    states = np.where(steps.first[:, None], steps.states, np.roll(nexts, 1, axis=0))
    places = np.arange(len(states))
    ages = places - np.maximum.accumulate(places * steps.first)
    # The share of a state's revision that the one before takes: all, while that is mostly noise.
    shares = np.where(ages[:, None] * gains < 1 - gains, 1, 1 - gains)
    updates = nexts - (steps.nexts - surprises)
    revisions, carried = shares * updates, shares * ~np.append(steps.first[1:], True)[:, None]
    for lag in 2 ** np.arange(DOUBLINGS):
        revisions[:-lag] += carried[:-lag] * revisions[lag:]
        carried[:-lag] *= carried[lag:].copy()
    later = np.roll(revisions * ~steps.first[:, None], -1, axis=0)
    later[-1] = 0
    smoothed = steps._replace(states=states + revisions, nexts=nexts + later)
    return steps._replace(states=states, nexts=nexts), smoothed
