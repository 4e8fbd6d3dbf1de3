"""Make any agent learn in one way, whoever wrote it, and count what that costs."""

import functools
import inspect
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np

from holler.data.store import Outcome
from holler.runtime.base import BaseAgent
from holler.runtime.driver import Env
from holler.runtime.ledger import Ledger


class BudgetSpent(Exception):
    """An agent asked for one step too many."""


class Recorder(Ledger):
    """Count steps and finished episodes, so that no agent reports its own score.

    It stops an agent at `most` steps, since some take more than asked, as whole roll-outs do.
    """

    def __init__(self, env: Env, most: float) -> None:
        super().__init__(env)
        self.steps, self._most = 0, most
        self.on_step: Callable[[], object] = lambda: None
        self.episode_lengths: list[int] = []
        self._finished: list[int] = []

    @property
    def episode_returns(self) -> list[float]:
        """Those of the finished episodes."""
        pairs = zip(self._finished, self.episode_lengths, strict=True)
        return [self.paid(episode)[:length].sum() for episode, length in pairs]

    def step(self, action: Any) -> Any:
        if self.steps >= self._most:
            raise BudgetSpent(f"the agent wants more than its {self.steps:,} steps")
        result = _, _, terminated, truncated, _ = super().step(action)
        self.steps += 1
        self.on_step()
        if terminated or truncated:
            self.episode_lengths.append(len(self._rewards[-1]))
            self._finished.append(len(self._rewards) - 1)
        return result


class Adapter:
    """A user's agent, which has either `learn`, or `act` and `observe`."""

    def __init__(
        self, make: Callable[[Recorder], Any], env: Env, seed: int, most: float = math.inf
    ) -> None:
        env.reset(seed=seed)  # the agent's own resets continue this stream
        env.action_space.seed(seed + 1)
        self.env = Recorder(env, most)
        self.agent = make(self.env)
        self._obs: Any = None
        steps_by_hand = hasattr(self.agent, "act") and hasattr(self.agent, "observe")
        if not (hasattr(self.agent, "learn") or steps_by_hand):
            name = type(self.agent).__name__
            raise TypeError(f"{name} is no agent: it needs learn(), or act() and observe()")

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


class Trainee:
    """An agent, with the steps, episodes and processor time that it has spent, and its scores."""

    def __init__(self, seed: int) -> None:
        self.seed, self.seconds = seed, 0.0
        self.evaluations: list[dict[str, float]] = []
        self.collected = np.zeros(0, np.int64), np.zeros(0)  # earlier episodes' lengths and returns

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Count a block's time as learning."""
        start = time.process_time()
        try:
            yield
        finally:
            self.seconds += time.process_time() - start

    def start(
        self, cls: Callable[..., Any], env: Env, args: Mapping[str, Any], most: float = math.inf
    ) -> None:
        """Make the agent. One from outside holler raises `BudgetSpent` beyond `most` steps."""
        make, adapter = functools.partial(cls, seed=self.seed, **args), None
        with self.timed():
            if not (inspect.isclass(cls) and issubclass(cls, BaseAgent)):
                adapter = Adapter(make, env, self.seed, most)
            if adapter and (adapter.env.steps or not isinstance(adapter.agent, BaseAgent)):
                self.agent, self.counts, self._learn = adapter.agent, adapter.env, adapter.learn
            else:  # holler's agents count for themselves; a wrapper would keep them off the C path
                self.agent = self.counts = make(env)
                self._learn = self.agent.learn

    def spent(self, unit: str = "steps") -> int:
        """The steps taken or episodes finished so far."""
        if unit == "steps":
            return int(self.collected[0].sum()) + self.counts.steps
        return len(self.collected[0]) + len(self.counts.episode_lengths)

    def learn_until(self, target: int, unit: str = "steps") -> None:
        """Learn until this much is spent."""
        while (before := self.spent(unit)) < target:
            with self.timed():
                self._learn(**{unit: target - before})
            if self.spent(unit) == before:
                raise RuntimeError(f"learn() returned after no {unit} of its environment")

    def record(self, measured: Mapping[str, Any]) -> None:
        """Add an evaluation."""
        row = {"steps": self.spent(), "episodes": self.spent("episodes"), "seconds": self.seconds}
        self.evaluations.append(row | {str(k): float(v) for k, v in measured.items()})

    def outcome(
        self, extras: Mapping[str, Any], settings: dict[str, Any], versions: dict[str, str]
    ) -> Outcome:
        """The results so far."""
        arrays = {str(name): np.asarray(value) for name, value in extras.items()}
        for name, value in arrays.items():
            if value.dtype.kind not in "biufU":
                raise TypeError(f"recorded {name!r} must be a number, a string or an array of them")
        return Outcome(
            seed=self.seed,
            steps=self.spent(),
            seconds=self.seconds,
            lengths=np.append(self.collected[0], self.counts.episode_lengths).astype(np.int64),
            returns=np.append(self.collected[1], self.counts.episode_returns),
            evaluations=self.evaluations,
            extras=arrays,
            settings=settings,
            versions=versions,
        )
