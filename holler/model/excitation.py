"""Whether a log shows what its actions do.

It does only if each action sometimes moves for a reason other than the readings. Under pure
feedback, any effect of the action can be put down to the state instead, and the other way round.
"""

import numpy as np

from holler.data.arrays import Floats
from holler.data.errors import InsufficientData
from holler.data.transitions import Transitions, extremes, steps_into_episode
from holler.metric.evidence import Regression
from holler.metric.sample import Indices
from holler.model.terms import value_of
from holler.model.trend import fit_trend

MOST_LAGS = 10  # steps of memory that a controller is searched for
MOST_FITTED, MOST_TRIED = 1500, 100_000  # rows that a law is fitted on, and that are searched
GLANCE = 3000  # rows that are enough to show an action to be mostly random
# What a law leaves of an action, as a share of the action's spread:
MOSTLY_RANDOM = 0.75  # so far above the next that no sample errs by as much
RANDOM = 0.5  # from here on it is plainly free
FAINT = 0.05  # below this it may be rounding, or the law's own misfit
FEWEST_JUMPS = 3  # such as changes of a set-point, or moves by hand
BY_HAND = 12  # moves of an action in a whole log, which are too few for a controller's
EVIDENCE = 6.0  # standard errors by which a dither must move some reading


def require_excitation(log: Transitions, columns: list[int]) -> None:
    """Raise ``InsufficientData`` unless each action's effect can be told from the ``columns``'."""
    actions = log.actions.reshape(len(log), -1).astype(float)
    names = log.action_names or [f"number {i + 1}" for i in range(actions.shape[1])]
    for i, (name, action) in enumerate(zip(names, actions.T, strict=True)):
        what = f"the action {name}" if log.action_names or len(names) > 1 else "the action"
        if not np.ptp(action):
            raise InsufficientData(
                f"{what} is always {action[0]:g} in the log, so its effect is unknown: "
                "record it at several values, at random or in steps"
            )
        others = _scaled(np.delete(actions, i, axis=1))
        if not _is_free((action - action.mean()) / action.std(), others, log, columns):
            raise InsufficientData(
                f"in the log, {what} follows from the readings"
                f"{' and the other actions' * (len(names) > 1)}, as under feedback control, so its "
                "effect cannot be told from theirs: record it with random moves of about "
                f"±{action.std():.2g} added, or with at least {FEWEST_JUMPS} steps made by hand or "
                "in the set-point"
            )


def is_step_test(log: Transitions, columns: list[int]) -> bool:
    """Whether each action makes a few moves, at which no reading and no other action jumps alike.

    Once the readings have settled they do explain such an action, so only a model with history,
    which knows what came first, can learn from it.
    """
    actions, within = log.actions.reshape(len(log), -1).astype(float), np.diff(log.episodes) == 0
    if np.count_nonzero(np.diff(actions, axis=0)[within], axis=0).max() > BY_HAND:
        return False
    moves = np.diff(_scaled(np.hstack([actions, log.observations[:, columns]])), axis=0)[within]
    return len(moves) > BY_HAND and all(
        _residuals(own, np.delete(moves, i, axis=1)).std() > RANDOM * own.std()
        for i, own in enumerate(moves.T[: actions.shape[1]])
    )


def _is_free(action: Floats, others: Floats, log: Transitions, columns: list[int]) -> bool:
    """Whether no law explains an action of unit spread.

    The law may bend with the readings, but not with the other actions: a bent one could learn a
    step test's few levels by heart.
    """
    ends, age = extremes(log.observations)[:, columns], steps_into_episode(log)

    def causes(rows: Indices) -> Floats:
        return np.hstack([_scaled(log.observations[rows][:, columns], ends), others[rows]])

    fitted = np.linspace(0, len(action) - 1, min(len(action), MOST_FITTED), dtype=int)
    law = fit_trend(causes(fitted)[:, : len(columns)], action[fitted], len(columns))

    def known(rows: Indices, lags: int) -> Floats:
        """The present causes, the law's action, and so many steps of the past."""
        present, past = causes(rows), rows[:, None] - np.arange(1, lags + 1)
        return np.column_stack(
            [present, value_of(law, present), action[past], *map(causes, past.T)]
        )

    # A controller may have memory, as a PID does.
    width = len(columns) + others.shape[1] + 1
    lags = int(min(MOST_LAGS, np.median(age), len(action) // (8 * width + 8)))
    rows = np.flatnonzero(age >= lags)[-MOST_TRIED:]
    if len(rows) > GLANCE:
        some = np.random.default_rng(0).choice(rows, GLANCE, replace=False)
        if Regression(known(some, lags)).residuals(action[some]).std() > MOSTLY_RANDOM:
            return True

    effects = _scaled(log.changes[:, columns])
    if not _shows_effect(action, known(np.arange(len(action)), 0), effects):
        return False
    # A test signal, such as a sweep, has memory too, but the readings do not help to predict that.
    own_past, everything = action[rows[:, None] - np.arange(1, lags + 1)], known(rows, lags)
    alone, helped = (_residuals(action[rows], given).std() for given in (own_past, everything))
    return helped + 1e-4 > 0.3 * alone or _shows_effect(action[rows], everything, effects[rows])


def _shows_effect(action: Floats, known: Floats, effects: Floats) -> bool:
    """Whether the part of an action that ``known`` does not explain is enough to learn from."""
    left = _residuals(np.column_stack([action, effects]), known)
    free, size = left[:, 0], left[:, 0].std()
    jumps = np.abs(free) > max(0.1, 8 * 1.4826 * np.median(np.abs(free)))
    if size > RANDOM or np.count_nonzero(jumps[1:] & ~jumps[:-1]) >= FEWEST_JUMPS:
        return True
    later = np.array([np.roll(free, lag) for lag in range(MOST_LAGS + 1)])  # there may be dead time
    correlations = np.abs(later @ left[:, 1:]) / (
        len(free) * size * left[:, 1:].std(axis=0) + 1e-12
    )
    return bool(size > FAINT and correlations.max() * np.sqrt(len(free)) > EVIDENCE)


def _residuals(values: Floats, known: Floats) -> Floats:
    design = np.column_stack([np.ones(len(known)), known])
    return values - design @ np.linalg.lstsq(design.T @ design, design.T @ values, rcond=1e-13)[0]


def _scaled(table: Floats, ends: Floats | None = None) -> Floats:
    """Each column mapped to [-1, 1], where the trend has its knots."""
    low, high = extremes(table) if ends is None else ends
    return (2 * table - low - high) / np.where(high > low, high - low, 1)
