"""How long an action takes to show in any reading.

This asks only whether an effect is there, and not how much of a step it explains. So it sees
through sensor noise, and needs only a few switches of the action.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import chdtri

from holler.data.arrays import Floats
from holler.data.faults import Mask
from holler.data.transitions import Transitions, steps_into_episode
from holler.metric.evidence import Regression
from holler.metric.sample import Indices, standardised

LONGEST = 64  # steps that are looked back
MOST_ROWS, MOST_NUMBERS, ROWS_A_NUMBER = 5000, 256, 20  # the numbers are the earlier actions'
SHORTEST = 3  # a force takes two steps to show in a position
CHANCE, SURE = 1e-3, 1e-9  # below which an effect is taken to have begun, and to be there at all


def dead_time(log: Transitions, features: Floats) -> int:
    """The most steps that pass before one of the actions' ``features`` has any effect, or 0."""
    ages, width = steps_into_episode(log), features.shape[1]
    lags = int(min(LONGEST, np.median(ages), min(MOST_NUMBERS, len(log) / ROWS_A_NUMBER) / width))
    rows = np.flatnonzero(ages >= lags)[-MOST_ROWS:]
    if lags <= SHORTEST:
        return 0
    readings = standardised(log.observations[rows])
    # Clipping would bend the part of a change that the readings tell, which is most of a runaway's.
    targets = _tamed(Regression(readings).residuals(log.changes[rows]))
    # A controller's earlier actions echo earlier readings, and so would seem to foretell the noise.
    known = [readings, *(standardised(log.changes[rows - 1 - lag]) for lag in range(SHORTEST))]
    design = np.hstack([*(standardised(features[rows - lag]) for lag in range(lags + 1)), *known])
    count, size = design.shape
    if count < 2 * size:
        return 0
    inverse = np.linalg.inv(design.T @ design + 1e-6 * count * np.eye(size))
    effects = inverse @ (design.T @ targets)
    noise = np.square(targets - design @ effects).sum(axis=0) / (count - size)
    effects /= np.sqrt(np.maximum(noise, 1e-3))

    def matter(terms: Indices, chance: float) -> Mask:
        """Wald's test, for each reading, of the first term, the first two, and so on."""
        factor = cholesky(inverse[np.ix_(terms, terms)], lower=True)
        evidence = np.square(solve_triangular(factor, effects[terms], lower=True)).cumsum(axis=0)
        return np.asarray(evidence > chdtri(np.arange(1, lags + 2), chance)[:, None])

    longest = 0
    for terms in np.arange((lags + 1) * width).reshape(-1, width).T:
        begun = matter(terms, CHANCE / targets.shape[1])
        delay = int(begun.any(axis=1).argmax())
        if delay >= SHORTEST and (begun[delay] & matter(terms[::-1], SURE)[lags - delay]).any():
            longest = max(longest, delay)
    return longest


def _tamed(changes: Floats) -> Floats:
    """Clipped, since collisions would hide a prompt effect and pass for a late one."""
    low, high = np.quantile(changes, (0.05, 0.95), axis=0)
    margin = np.where(high > low, high - low, np.inf)
    return standardised(changes.clip(low - margin, high + margin))
