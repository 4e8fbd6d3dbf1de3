"""A model dressed as a Gymnasium environment."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.random import Generator

from holler.data.arrays import Floats
from holler.data.faults import without_faults
from holler.data.task import RewardFunction, checked_rewards, spaces_of
from holler.data.transitions import Transitions

Step = Callable[[Any], tuple[Floats, bool]]
HISTORY = 2000  # the most steps before a start from which its hidden state is found


class ModelEnv(gym.Env[Floats, Any]):
    """Episodes start at a random row of the log. Actions keep to the range that it covers."""

    def __init__(
        self,
        log: Transitions,
        begin: Callable[[Transitions, Generator], Step],
        reward: RewardFunction | None,
        max_steps: int,
    ) -> None:
        self._log = log = without_faults(log)
        self._begin, self._reward, self._max_steps = begin, reward, max_steps
        self._step: Step | None = None
        self.observation_space, self.action_space = spaces_of(log)
        self._labels = np.unique(log.actions)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        log = self._log
        row = self.np_random.choice(np.flatnonzero(~log.terminated | log.terminated.all()))
        first = max(np.searchsorted(log.episodes, log.episodes[row]), row - HISTORY)
        self._step = self._begin(log[first : row + 1], self.np_random)
        self._observation, self._steps = log.next_observations[row], 0
        return self._observation.copy(), {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        if self._step is None:
            raise gym.error.ResetNeeded("call reset before step")
        space = self.action_space
        if isinstance(space, gym.spaces.Box):
            amounts = np.asarray(action, float).reshape(-1)
            if amounts.shape != space.shape or not np.isfinite(amounts).all():
                raise ValueError(f"the action {action!r} is not in {space}")
            action = np.clip(amounts, space.low, space.high)
        elif isinstance(space, gym.spaces.Discrete) and action in space:
            action = self._labels[action - space.start]
        elif isinstance(space, gym.spaces.MultiDiscrete) and np.asarray(action) in space:
            action = np.asarray(action, float)
        else:
            raise ValueError(f"the action {action!r} is not in {space}")
        before = self._observation
        self._observation, terminated = self._step(action)
        self._steps += 1
        batch = (np.array([part]) for part in (before, action, self._observation))
        reward = checked_rewards(self._reward(*batch), 1).item() if self._reward else 0.0
        return self._observation.copy(), reward, terminated, self._steps >= self._max_steps, {}
