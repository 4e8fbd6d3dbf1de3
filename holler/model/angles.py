"""Angles that count on past a full turn, as the encoder of a joint with no stops does.

Taken as it is read, each new turn is unknown country. Folded, every turn teaches the same lesson.
"""

import numpy as np
from numpy.random import Generator

from holler.data.arrays import Floats
from holler.data.transitions import Transitions
from holler.metric.evidence import Regression
from holler.metric.sample import products, standardised
from holler.model.readout import fit_readout
from holler.model.scales import Scales, Singles, singles

TURNS = (2 * np.pi, 360.0)
SEEN = 1.25  # turns that a column must have spanned, or else folding gains nothing
MARKS = 8  # round a turn; a step that skips one is a jump
ROWS = 2000  # that are looked at
CLEAR = 0.8  # one fit is clearly better than another if it leaves this share of its squared error
DECOYS = (0.7, 1.4)  # other periods, in turns, which fit as well if the column is no angle


def counted_turns(
    log: Transitions, features: Singles, last: Scales | None, rng: Generator
) -> Floats:
    """For each column, the turn after which all that follows from it repeats, or else 0.

    One that the ``last`` scales folded stays so, until the count of turns is seen to matter.
    """
    turns = np.zeros(log.observations.shape[1])
    rows = slice(None, None, -(-len(log) // ROWS))
    some = log[rows]
    seen, changes = some.observations, some.changes
    spans, strides = np.ptp(seen, axis=0), np.quantile(np.abs(changes), 0.99, axis=0)
    for turn in TURNS:
        for column in np.flatnonzero((spans > SEEN * turn) & (MARKS * strides < turn)).tolist():
            if _marks_passed(log, column, turn / MARKS) < SEEN * MARKS:
                continue
            others = standardised(np.hstack([np.delete(seen, column, axis=1), features[rows]]))
            sample = 2 * np.pi / turn * seen[:, column], others, standardised(changes)
            known = last and np.isclose(last.periods[column], turn)
            if (known or _repeats(*sample)) and not (
                _winds_up(*sample) or _pays_by_the_turn(log, features, column, turn, rng)
            ):
                turns[column] = turn
    return turns


def _marks_passed(log: Transitions, column: int, apart: float) -> int:
    """How many it has moved across. The few levels of a set-point fit any period by chance."""
    before, after = (table[:, column] for table in (log.observations, log.next_observations))
    low, high = np.minimum(before, after), np.maximum(before, after)
    return len(np.unique((high // apart)[(high // apart > low // apart) & (high - low < apart)]))


def _waves(angles: Floats) -> Floats:
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _causes(angles: Floats, others: Floats) -> Floats:
    waves = _waves(angles)
    return np.column_stack([np.ones(len(angles)), others, waves, products(waves, others)])


def _repeats(angles: Floats, others: Floats, changes: Floats) -> bool:
    """Whether some change in each turn is foreseen by a fit to the turns on either side."""
    odd = (angles - angles.min()) // (2 * np.pi) % 2 == 1

    def missed(period: float) -> Floats:
        causes, misses = _causes(angles / period, others), []
        for side in (odd, ~odd):
            gram = causes[side].T @ causes[side] + 1e-3 * side.sum() * np.eye(causes.shape[1])
            weights = np.linalg.solve(gram, causes[side].T @ changes[side])
            misses.append(causes[~side] @ weights - changes[~side])
        return np.square(np.vstack(misses)).mean(axis=0) + 1e-4

    if min(odd.sum(), (~odd).sum()) < 5 * (others.shape[1] + 1):
        return False
    decoys = np.min([missed(period) for period in DECOYS], axis=0)
    return bool((missed(1) < CLEAR * np.minimum(decoys, 1)).any())


def _winds_up(angles: Floats, others: Floats, changes: Floats) -> bool:
    """Whether some change follows the count of turns, as with a spring or a cable."""
    causes = _causes(angles, others)
    without, with_count = (
        Regression(known).residuals(changes).var(axis=0) + 1e-4
        for known in (causes, np.column_stack([causes, angles]))
    )
    return bool((with_count < CLEAR * without).any())


def _pays_by_the_turn(
    log: Transitions, features: Singles, column: int, turn: float, rng: Generator
) -> bool:
    """Whether rewards or endings are far better foreseen with the count of turns."""
    after = log.next_observations
    others = standardised(np.hstack([np.delete(after, column, axis=1), log.changes]))
    folded = singles(others, features, _waves(2 * np.pi / turn * after[:, column]))
    whole = singles(folded, standardised(after[:, [column]]))
    for values in (log.rewards, log.terminated.astype(float)):
        if values is not None and np.ptp(values):
            without, with_count = (
                np.square(fit_readout(inputs, values, None, rng)(inputs) - values).mean()
                for inputs in (folded, whole)
            )
            if without > 4 * with_count + 0.02 * values.var():
                return True
    return False
