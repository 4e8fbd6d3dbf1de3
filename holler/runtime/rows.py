"""Between ``Transitions`` and the rows of doubles that C stores (``csrc/runtime/experience.h``)."""

import numpy as np

from holler.data.arrays import Floats
from holler.data.stored import Arrays, take
from holler.data.transitions import Transitions
from holler.runtime.spaces import LARGEST, Actions, Observations, require_usable


def to_rows(log: Transitions, observations: Observations, actions: Actions) -> Floats:
    """Lay a log out for an agent, if it fits the agent's spaces."""
    if not isinstance(log, Transitions):
        raise TypeError(f"expected Transitions, as from holler.read_log, not {type(log).__name__}")
    if log.rewards is None:
        raise ValueError("the log has no rewards, and an agent cannot learn without them")
    columns = log.observations.shape[1]
    if columns != observations.size:
        raise ValueError(
            f"the log has {columns} state columns{f' {log.names}' if log.names else ''}, "
            f"but the agent's observations have {observations.size}"
        )
    if log.actions.dtype.kind not in "biuf":
        raise ValueError(
            f"the log's actions are words ({', '.join(np.unique(log.actions)[:5])}): "
            f"replace each with its number in {actions.space}"
        )
    chosen = actions.flatten_batch(log.actions, "the log's action")
    parts = log.observations, log.next_observations, chosen, log.rewards
    rows = np.column_stack([*parts, log.terminated, log.truncated])
    return require_usable(np.ascontiguousarray(rows), "a value in the log")


def from_rows(rows: Floats, observations: Observations, actions: Actions) -> Transitions:
    """Undo ``to_rows``."""
    size = observations.size
    chosen = rows[:, 2 * size : -3]
    return Transitions(
        rows[:, :size],
        actions.unflatten_batch(chosen) if actions.discrete else chosen,
        rows[:, size : 2 * size],
        rewards=rows[:, -3],
        terminated=rows[:, -2] != 0,
        truncated=rows[:, -1] != 0,
    )


def take_rows(arrays: Arrays, obs_size: int, n_actions: int) -> Floats:
    """Copy the saved transitions of an agent with discrete actions."""
    rows = take(arrays, "rows", float, None, 2 * obs_size + 4, within=(-LARGEST, LARGEST))
    if not np.isin(rows[:, 2 * obs_size], range(n_actions)).all():
        raise ValueError("a saved action is not in the action space")
    return rows
