"""The rewards of an environment that someone else steps, less those that are fault codes."""

from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from holler.data.arrays import Floats
from holler.data.transitions import Transitions
from holler.runtime.driver import Env
from holler.runtime.screening import Screen
from holler.runtime.spaces import Actions, Observations, as_reward


def paid_returns(log: Transitions, env: Env) -> Floats:
    """The returns of the episodes that were collected in ``env``, as a ``Ledger`` gives them."""
    screen, rewards = _screen_for(env), np.asarray(log.rewards)
    steps = log.observations, log.next_observations, log.actions, rewards.tolist()
    for step in zip(*steps, log.terminated, log.truncated, strict=True):
        screen.judge(*step)
    return np.bincount(log.episodes, screen.paid(rewards)).astype(float)


def _screen_for(env: Env) -> Screen:
    return Screen(Observations(env.observation_space), Actions(env.action_space), guards=False)


class Ledger(gym.Wrapper[Any, Any, Any, Any]):
    """Keeps each episode's rewards. Ledgers that share a ``screen`` pool their evidence."""

    def __init__(self, env: Env, screen: Screen | None = None) -> None:
        super().__init__(env)
        self.screen = screen
        if screen is None:
            with suppress(TypeError, ValueError):  # spaces that only an outside agent takes
                self.screen = _screen_for(env)
        self._rewards: list[list[float]] = [[]]
        self._seen: Floats | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._seen = None
        if self._rewards[-1]:
            self._rewards.append([])
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        result = obs, reward, terminated, truncated, _ = self.env.step(action)
        self._rewards[-1].append(reward := as_reward(reward))
        if self.screen:
            observations, actions = self.screen.spaces
            with suppress(ValueError):  # whoever steps decides what to make of a NaN
                after, done = observations.flatten(obs), actions.flatten(action)
                before, self._seen = after if self._seen is None else self._seen, after
                self.screen.judge(before, after, done, reward, bool(terminated), bool(truncated))
        return result

    def paid(self, episode: int) -> Floats:
        """The rewards of an episode, with 0 for those that are by now known to be fault codes."""
        rewards = np.array(self._rewards[episode])
        return self.screen.paid(rewards) if self.screen else rewards

    def returns(self, episodes: int) -> Floats:
        """The sums of those, for the first few episodes."""
        return np.array([self.paid(episode).sum() for episode in range(episodes)])
