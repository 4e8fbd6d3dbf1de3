"""Whether a log shows what its actions do.

It does only if each action sometimes moves for a reason other than the readings. Under pure
feedback, any effect of the action can be put down to the state instead, and the other way round.
"""

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.errors import InsufficientData
from holler.data.transitions import Transitions, steps_into_episode
from holler.model.terms import value_of
from holler.model.trend import fit_trend

MOST_LAGS = 10  # steps of memory that a controller is searched for
MOST_FITTED, MOST_TRIED = 1500, 100_000  # rows that a law is fitted on, and that are searched
# What a law leaves of an action, as a share of the action's spread:
RANDOM = 0.5  # from here on it is plainly free
FAINT = 0.05  # below this it may be rounding, or the law's own misfit
FEWEST_JUMPS = 3  # such as changes of a set-point, or moves by hand
EVIDENCE = 6.0  # standard errors by which a dither must move some reading


def require_excitation(log: Transitions, columns: list[int]) -> None:
    """Raise ``InsufficientData`` unless each action's effect can be told from the ``columns``'."""
    actions = log.actions.reshape(len(log), -1).astype(float)
    names = log.action_names or [f"number {i + 1}" for i in range(actions.shape[1])]
    readings, effects = _scaled(log.observations[:, columns]), _scaled(log.changes[:, columns])
    age = steps_into_episode(log)
    for i, (name, action) in enumerate(zip(names, actions.T, strict=True)):
        what = f"the action {name}" if log.action_names or len(names) > 1 else "the action"
        if not np.ptp(action):
            raise InsufficientData(
                f"{what} is always {action[0]:g} in the log, so its effect is unknown: "
                "record it at several values, at random or in steps"
            )
        others = _scaled(np.delete(actions, i, axis=1))
        if not _is_free((action - action.mean()) / action.std(), readings, others, effects, age):
            raise InsufficientData(
                f"in the log, {what} follows from the readings"
                f"{' and the other actions' * (len(names) > 1)}, as under feedback control, so its "
                "effect cannot be told from theirs: record it with random moves of about "
                f"±{action.std():.2g} added, or with at least {FEWEST_JUMPS} steps made by hand or "
                "in the set-point"
            )


def _is_free(
    action: Floats, readings: Floats, others: Floats, effects: Floats, age: NDArray[np.intp]
) -> bool:
    """Whether no law explains an action of unit spread. ``age`` counts steps within episodes.

    The law may bend with the readings, but not with the other actions: a bent one could learn a
    step test's few levels by heart.
    """
    fitted = np.linspace(0, len(action) - 1, min(len(action), MOST_FITTED), dtype=int)
    law = fit_trend(readings[fitted], action[fitted], readings.shape[1])
    causes = np.hstack([readings, others])
    present = np.column_stack([causes, value_of(law, readings)])
    if not _shows_effect(action, present, effects):
        return False

    # A controller may have memory, as a PID does. So may a test signal, such as a sweep, but the
    # readings do not help to predict that.
    lags = int(min(MOST_LAGS, np.median(age), len(action) // (8 * present.shape[1] + 8)))
    rows = np.flatnonzero(age >= lags)[-MOST_TRIED:]
    past = rows[:, None] - np.arange(1, lags + 1)
    everything = np.hstack([present[rows], action[past], causes[past].reshape(len(rows), -1)])
    alone, helped = (_residuals(action[rows], known).std() for known in (action[past], everything))
    return helped + 1e-4 > 0.3 * alone or _shows_effect(action[rows], everything, effects[rows])


def _shows_effect(action: Floats, known: Floats, effects: Floats) -> bool:
    """Whether the part of an action that ``known`` does not explain is enough to learn from."""
    left = _residuals(np.column_stack([action, effects]), known)
    free, size = left[:, 0], left[:, 0].std()
    jumps = np.abs(free) > max(0.1, 8 * 1.4826 * np.median(np.abs(free)))
    if size > RANDOM or np.count_nonzero(jumps[1:] & ~jumps[:-1]) >= FEWEST_JUMPS:
        return True
    correlations = np.abs(free @ left[:, 1:]) / (len(free) * size * left[:, 1:].std(axis=0) + 1e-12)
    return bool(size > FAINT and correlations.max() * np.sqrt(len(free)) > EVIDENCE)


def _residuals(values: Floats, known: Floats) -> Floats:
    design = np.column_stack([np.ones(len(known)), known])
    return values - design @ np.linalg.lstsq(design.T @ design, design.T @ values, rcond=1e-13)[0]


def _scaled(table: Floats) -> Floats:
    """Each column mapped to [-1, 1], where the trend has its knots."""
    low, high = table.min(axis=0), table.max(axis=0)
    return (2 * table - low - high) / np.where(high > low, high - low, 1)
