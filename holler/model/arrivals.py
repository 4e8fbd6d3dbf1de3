"""Where an episode's last step led, when the log holds zeros or the next start in its place."""

import numpy as np

from holler.data.arrays import Floats
from holler.data.transitions import Transitions, replaced
from holler.model.terms import value_of
from holler.model.trend import fit_trends

LEAP = 1.5  # times the largest change of a step that goes on
MOST_ROWS = 1500


def with_true_arrivals(log: Transitions, features: Floats) -> Transitions:
    """If most endings leap as no other step does, have them arrive where the others' trend leads.

    Nothing follows an ending, so envs and loggers feel free to put anything there. A model would
    then look for the goal in the wrong place. ``features`` are those of the actions.
    """
    ended, changes = log.terminated, log.changes
    if not 0 < ended.mean() < 0.5:
        return log
    leaps = np.abs(changes[ended]) > LEAP * np.abs(changes[~ended]).max(axis=0)
    if leaps.any(axis=1).mean() <= 0.5:
        return log
    low, span = log.observations.min(axis=0), np.ptp(log.observations, axis=0)
    inputs = np.hstack([2 * (log.observations - low) / np.where(span, span, 1) - 1, features])
    rows = np.flatnonzero(~ended)[:: 1 + len(log) // MOST_ROWS]
    moves = [value_of(s, inputs[ended]) for s in fit_trends(inputs[rows], changes[rows], len(low))]
    arrivals = log.next_observations.copy()
    arrivals[ended] = log.observations[ended] + np.transpose(moves)
    return replaced(log, next_observations=arrivals)
