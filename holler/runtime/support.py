"""The least that logs must show, for any agent, before a policy can rest on them alone."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.errors import InsufficientData
from holler.runtime.spaces import Mask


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


class Logged(NamedTuple):
    """What logs with Discrete actions have shown, for an agent that need not keep their rows."""

    rewards: tuple[float, ...] = ()  # the lowest and the highest
    ended: bool = False
    actions: tuple[int, ...] = ()

    @classmethod
    def restore(cls, saved: Any) -> "Logged":
        """Undo JSON."""
        rewards, ended, actions = saved
        return cls(tuple(map(float, rewards)), bool(ended), tuple(map(int, actions)))

    def including(self, rows: Floats) -> "Logged":
        """Add rows laid out as in ``experience.h``."""
        rewards = np.union1d(self.rewards, rows[:, -3]).tolist()
        actions = np.union1d(self.actions, rows[:, -4]).astype(int).tolist()
        ended = self.ended or bool(rows[:, -2].any())
        return Logged((*rewards[:1], *rewards[-1:]), ended, tuple(actions))

    def require_support(self, n_actions: int) -> None:
        """Raise ``InsufficientData`` unless the logs can tell a better action from a worse."""
        require_aim(np.array(self.rewards), np.array([self.ended]))
        require_choice(len(self.actions), n_actions)

    def narrow(self, masks: Mask) -> Mask:
        """Keep each mask to the logged actions, unless it allows none of them."""
        known = masks & np.isin(range(masks.shape[1]), self.actions)
        return np.where(known.any(axis=1, keepdims=True), known, masks)
