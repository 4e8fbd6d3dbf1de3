"""The least that logs must show, for any agent, before a policy can rest on them alone."""

from collections import defaultdict
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.errors import InsufficientData
from holler.data.stored import Exchange
from holler.index.kdtree import KDTree
from holler.runtime.spaces import LARGEST, Mask, Observations

# Logged steps, for each action, that count as near a state. Fewer would forbid an action that a
# random log happened to miss there, and more would allow one that a controller takes elsewhere.
NEIGHBOURS = 30


def require_aim(rewards: Floats, terminated: NDArray[np.bool_]) -> None:
    """Raise ``InsufficientData`` if every policy would seem to earn the same."""
    if not len(rewards):
        raise InsufficientData("the log holds no usable step: record some")
    if not np.ptp(rewards) and not (terminated.any() and rewards[0]):
        raise InsufficientData(
            f"every reward in the log is {rewards[0]:g}{' and nothing ends' * bool(rewards[0])}, "
            "so no policy is better than another: record steps that reach the goal or fail, with "
            "their rewards and their `terminated` flags"
        )


def require_choice(tried: int, n_actions: int) -> None:
    """Raise ``InsufficientData`` if only one of several Discrete actions has been tried."""
    if tried == 1 < n_actions:
        raise InsufficientData(
            "the log always takes the same action, so the others' effects are unknown: "
            "record each of them, at random"
        )


class Logged:
    """The rows of an agent's logs, with Discrete actions, kept while they are all that it has.

    An optimistic learner values most what it has never tried, so its greedy policy would take the
    very actions that the logs avoid.
    """

    def __init__(self, observations: Observations, n_actions: int, *logs: Floats) -> None:
        self.observations, self.n_actions, self.logs = observations, n_actions, logs

    def including(self, rows: Floats) -> "Logged":
        """Add rows laid out as in ``experience.h``."""
        kept = rows[:, [*range(self.observations.size), -4, -3, -2]]
        return Logged(self.observations, self.n_actions, *self.logs, kept)

    def exchange(self, io: Exchange) -> "Logged":
        """Save the rows, or give a copy with the saved ones."""
        rows = io("logged", self.rows, None, within=(-LARGEST, LARGEST))
        if not np.isin(rows[:, -3], range(self.n_actions)).all():
            raise ValueError("a logged action is not in the action space")
        return Logged(self.observations, self.n_actions, rows)

    @cached_property
    def rows(self) -> Floats:
        """Each step's observation, action, reward and ``terminated``."""
        return np.vstack([np.empty((0, self.observations.size + 3)), *self.logs])

    def require_support(self) -> None:
        """Raise ``InsufficientData`` unless the logs can tell a better action from a worse."""
        require_aim(*self._payoffs)
        require_choice(int(self._anywhere.sum()), self.n_actions)

    def narrow(self, obs: Floats, masks: Mask) -> Mask:
        """Keep each mask to the actions logged at like states, or else to those logged at all."""
        for taken in self._anywhere, self._near(obs):
            masks = np.where((masks & taken).any(axis=1, keepdims=True), masks & taken, masks)
        return masks

    def _near(self, obs: Floats) -> NDArray[np.bool_]:
        taken = np.zeros((len(obs), self.n_actions), bool)
        if self.observations.labelled.all():
            for row, state in zip(taken, obs + 0.0, strict=True):  # no negative zeros
                row[list(self._by_state.get(state.tobytes(), ()))] = True
            return taken
        (tree, scales), k = self._index, min(NEIGHBOURS * self.n_actions, len(self.rows))
        for row, state in zip(taken, (obs / scales).clip(-LARGEST, LARGEST), strict=True):
            row[self._actions[tree.query(state, k)[1]]] = True
        return taken

    @cached_property
    def _actions(self) -> NDArray[np.intp]:
        return self.rows[:, -3].astype(np.intp)

    @cached_property
    def _anywhere(self) -> NDArray[np.bool_]:
        return np.isin(range(self.n_actions), self._actions)

    @cached_property
    def _payoffs(self) -> tuple[Floats, NDArray[np.bool_]]:
        return np.quantile(self.rows[:, -2], [0, 1]), np.unique(self.rows[:, -1] != 0)

    @cached_property
    def _by_state(self) -> dict[bytes, set[int]]:
        taken = defaultdict(set)
        for state, action in zip(self.rows[:, :-3] + 0.0, self._actions.tolist(), strict=True):
            taken[state.tobytes()].add(action)
        return taken

    @cached_property
    def _index(self) -> tuple[KDTree, Floats]:
        states = self.rows[:, :-3]
        scales = np.where(np.ptp(states, axis=0) > 1 / LARGEST, np.ptp(states, axis=0), np.inf)
        return KDTree(states / scales), scales
