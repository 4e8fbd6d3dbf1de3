"""Give an agent from outside holler the little that a trial needs, and count its samples."""

import functools
import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import gymnasium as gym

from holler.runtime.base import BaseAgent
from holler.runtime.spaces import as_reward


class Recorder(gym.Wrapper[Any, Any, Any, Any]):
    """Count steps and finished episodes, so that no agent reports its own score."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.steps = 0
        self.episode_lengths: list[int] = []
        self.episode_returns: list[float] = []
        self._length, self._return = 0, 0.0

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._length, self._return = 0, 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        result = _, reward, terminated, truncated, _ = self.env.step(action)
        self.steps += 1
        self._length += 1
        self._return += as_reward(reward)
        if terminated or truncated:
            self.episode_lengths.append(self._length)
            self.episode_returns.append(self._return)
        return result


class Adapter:
    """A user's agent, which has either `learn`, or `act` and `observe`."""

    def __init__(self, make: Callable[[Recorder], Any], env: gym.Env[Any, Any], seed: int) -> None:
        env.reset(seed=seed)  # the agent's own resets continue this stream
        env.action_space.seed(seed + 1)
        self.env = Recorder(env)
        self.agent = make(self.env)
        self._obs: Any = None
        steps_by_hand = hasattr(self.agent, "act") and hasattr(self.agent, "observe")
        if not (hasattr(self.agent, "learn") or steps_by_hand):
            name = type(self.agent).__name__
            raise TypeError(f"{name} is no agent: it needs learn(), or act() and observe()")

    steps = property(lambda self: self.env.steps)
    episode_lengths = property(lambda self: self.env.episode_lengths)
    episode_returns = property(lambda self: self.env.episode_returns)

    def learn(self, steps: int | None = None, episodes: int | None = None) -> None:
        """Take this many more steps, or finish this many more episodes."""
        if hasattr(self.agent, "learn"):
            self.agent.learn(episodes=episodes) if steps is None else self.agent.learn(steps)
        elif steps is not None:
            for _ in range(steps):
                self._step()
        else:
            for _ in range(episodes or 0):
                while not self._step():
                    pass

    def _step(self) -> bool:
        # Copies, because an environment may write every observation into one array.
        obs = deepcopy(self.env.reset()[0]) if self._obs is None else self._obs
        action = self.agent.act(obs)
        next_obs, reward, terminated, truncated, _ = self.env.step(action)
        next_obs = deepcopy(next_obs)
        self.agent.observe(obs, action, reward, next_obs, terminated, truncated)
        self._obs = None if terminated or truncated else next_obs
        return self._obs is None


def make_learner(
    cls: Callable[..., Any], env: gym.Env[Any, Any], seed: int, /, **args: Any
) -> tuple[Any, BaseAgent | Adapter]:
    """An agent, and what makes it learn and counts its steps and episodes."""
    make = functools.partial(cls, seed=seed, **args)
    if not (inspect.isclass(cls) and issubclass(cls, BaseAgent)):
        adapter = Adapter(make, env, seed)
        if not isinstance(adapter.agent, BaseAgent) or adapter.steps:
            return adapter.agent, adapter
    # holler's agents count for themselves, and a wrapper would keep them off the C path.
    agent = make(env)
    return agent, agent
