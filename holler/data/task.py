"""What makes a task of a log that has no env: its spaces, and a user's reward."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from numpy.typing import ArrayLike

from holler.data.arrays import Floats
from holler.data.errors import InsufficientData
from holler.data.faults import without_faults
from holler.data.transitions import Transitions

MOST_LABELS = 32  # of an action's parts together, past which whole numbers are amounts

RewardFunction = Callable[[Floats, Any, Floats], ArrayLike]  # of (obs, action, next_obs) batches


def require_transitions(log: object) -> Transitions:
    """Refuse anything else by name."""
    if not isinstance(log, Transitions):
        raise TypeError(f"expected Transitions, as from holler.read_log, not {type(log).__name__}")
    return log


def require_log(log: object) -> None:
    """Refuse anything but transitions, or none."""
    if not len(require_transitions(log)):
        raise InsufficientData("the log has no steps: record some")


def spaces_of(log: Transitions) -> "tuple[Box[Any], Box[Any] | Discrete[Any] | MultiDiscrete[Any]]":
    """Words are numbered in order. Whole numbers with gaps, as 0, 50 and 100, are amounts."""
    require_log(log)
    taken = without_faults(log).actions
    observations = Box(-np.inf, np.inf, log.observations.shape[1:], np.float64)
    if taken.dtype.kind == "U":
        return observations, Discrete(len(np.unique(taken)))
    low, high = taken.min(axis=0), taken.max(axis=0)
    if log.discrete and 1 < len(np.unique(taken)) == high - low + 1:
        return observations, Discrete(high - low + 1, start=low)
    counts = high - low + 1
    if (
        np.size(counts) > 1
        and counts.min() > 1
        and counts.sum() <= MOST_LABELS
        and (taken == taken.round()).all()
        and counts.tolist() == [len(np.unique(part)) for part in taken.T]
    ):
        return observations, MultiDiscrete(counts.astype(int), start=low.astype(int))
    # An action that never moved gets some room, so that its effect is known to be unknown.
    low, high = np.atleast_1d(low - (low == high), high + (low == high))
    return observations, Box(low.astype(float), high.astype(float), dtype=np.float64)


def checked_rewards(given: ArrayLike, rows: int) -> Floats:
    """What a user's function gave for a batch."""
    rewards = np.array(given, float)
    if rewards.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"reward must give one number for each of {rows} rows, "
            f"not an array of shape {rewards.shape}"
        )
    if not np.isfinite(rewards).all():
        raise ValueError(f"reward must be finite, but gave {rewards[~np.isfinite(rewards)][0]}")
    return rewards.ravel()
