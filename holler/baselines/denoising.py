"""Fits a Kalman filter (``csrc/baselines/tracker.h``) to transitions whose sensors are noisy.

Noise in a reading enters two displacements, with opposite signs, and can be many times what an
action does in one step. No metric mends that, but averaging along the trajectory does.
"""

import numpy as np

from holler.baselines._fitted_rmax import surprises
from holler.data.arrays import Floats
from holler.data.transitions import Transitions
from holler.metric.evidence import are_noise
from holler.metric.sample import rms
from holler.runtime.spaces import Actions

MOST_STEPS = 3000
MOST_COEFFICIENTS = 120
ROUNDING = 1e-6  # errors this small are not noise
LEAST_GAIN = 0.1  # the share of a linear model's squared error that a filter must remove
LUCK = 12  # and as much again as this many steps hold, which a fit may remove by chance


def fit_filter(log: Transitions, matrix: Floats, origin: Floats, space: Actions) -> Floats | None:
    """Fit a filter to the projected log, and give its rows; or None if the sensors need none."""
    dim, n_actions = len(matrix), space.count
    if (1 + dim + n_actions) * dim > MOST_COEFFICIENTS:
        return None
    log = log[-MOST_STEPS:]
    starts, ends = ((x - origin) @ matrix.T for x in (log.observations, log.next_observations))
    actions = (log.actions - space.start).astype(np.int32)
    follows = np.diff(log.episodes, prepend=-1) == 0
    causes = np.hstack([starts, np.eye(n_actions)[actions]])
    linear = np.linalg.lstsq(causes, ends, rcond=None)[0]
    errors = ends - causes @ linear
    spread = rms(errors) + ROUNDING
    # Where noise drowns the state, the model predicts the mean, and only the displacements reverse.
    reverses = are_noise(errors, ~follows) | are_noise(ends - starts, ~follows)
    if not (reverses & (spread > 2 * ROUNDING)).any():
        return None

    from scipy.optimize import least_squares

    def scaled_surprises(rows: Floats) -> Floats:
        found = surprises(rows.reshape(-1, dim), starts, actions, ends, follows.view(np.uint8))
        return np.ravel(found / spread)

    first = np.vstack([np.full(dim, 0.5), np.eye(dim), np.zeros((n_actions, dim))])
    low, high = np.full((2, *first.shape), [[[-np.inf]], [[np.inf]]])
    low[0], high[0] = 0.1, 1
    bounds = low.ravel(), high.ravel()
    best = least_squares(
        scaled_surprises, first.ravel(), bounds=bounds, x_scale="jac", ftol=1e-3, max_nfev=20
    )
    rows, left = best.x.reshape(-1, dim), np.mean(best.fun.reshape(-1, dim) ** 2, axis=0)
    helps = (left < 1 - LEAST_GAIN - LUCK / len(log)) & (rows[0] < 0.7)
    if not helps.any() or left.mean() >= 1:
        return None
    # What a linear model misses, it misses alike on each visit. That hurts prediction, but only
    # bends the coordinates that the agent learns in, so it pays to trust the model more.
    rows[0] /= 2 - rows[0]
    return rows
