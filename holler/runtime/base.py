"""The interface that every agent shares.

A subclass names the spaces that it supports, calls ``__init__``, sets ``_core``, and writes
``_settings`` and ``_exchange``. One that refits in Python as data come also sets
``_next_refit`` and writes ``_refit``. One whose saved state changes sets its own ``_format``.
"""

import threading
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete
from numpy.typing import ArrayLike, NDArray

from holler._checks import whole
from holler.data import archive
from holler.data.arrays import Floats
from holler.data.faults import may_be_code
from holler.data.stored import Arrays, Exchange
from holler.data.transitions import Transitions
from holler.data.versions import Format
from holler.runtime import columns, spaces
from holler.runtime._core import Core
from holler.runtime.driver import UNLIMITED, Driver, Env, as_env, step_limit, was_reset
from holler.runtime.progress import progress
from holler.runtime.rows import admit
from holler.runtime.screening import OVERSHOOT, WILD, Screen, far_outside, require_within
from holler.runtime.spaces import Actions, Observations, as_flag, as_reward
from holler.runtime.support import Logged


def budget(steps: Any, episodes: Any) -> tuple[int, int]:
    """Read a budget of steps, of episodes, or of whichever is spent first."""
    if steps is None and episodes is None:
        raise TypeError("give a number of steps or of episodes")
    return (
        UNLIMITED if steps is None else min(whole(steps, "steps"), UNLIMITED),
        UNLIMITED if episodes is None else min(whole(episodes, "episodes"), UNLIMITED),
    )


class BaseAgent(ABC):
    """What every agent can do.

    Parameters
    ----------
    env : gymnasium.Env or str, optional
        The task, or its id. Without it, give both spaces and use ``act``, ``observe`` or
        ``ingest``.
    observation_space, action_space : gymnasium.Space, optional
    seed : int, optional
        Fixes the agent's choices and the seeds with which it resets ``env``.
    """

    _observation_kinds: ClassVar[tuple[type[Space[Any]], ...]] = (Box,)
    _action_kinds: ClassVar[tuple[type[Space[Any]], ...]] = (Discrete,)
    _max_observation_size: ClassVar[int] = 64
    _exact_observations: ClassVar[bool] = False
    _format: ClassVar[Format] = Format()

    _core: Core

    def __init__(
        self,
        env: Env | str | None = None,
        *,
        observation_space: Space[Any] | None = None,
        action_space: Space[Any] | None = None,
        seed: int | None = None,
    ) -> None:
        if env is not None:
            env = as_env(env)
            if observation_space is None:
                observation_space = env.observation_space
            if action_space is None:
                action_space = env.action_space
        if observation_space is None or action_space is None:
            raise TypeError("give an env, or both observation_space= and action_space=")
        self._require_support("observations", observation_space, self._observation_kinds)
        self._require_support("actions", action_space, self._action_kinds)
        if (size := spaces.size_of(observation_space)) > self._max_observation_size:
            raise ValueError(
                f"{type(self).__name__} takes observations of up to {self._max_observation_size} "
                f"numbers, and these have {size}: it compares whole "
                "observations, so reduce images and the like to a few features first"
                + ("" if self._exact_observations else ", or use CAPI if they repeat exactly")
            )
        self.observation_space, self.action_space = observation_space, action_space
        self._observations = Observations(observation_space, self._exact_observations)
        self._actions = Actions(action_space)
        if env is not None:
            spaces.require_fit(env, observation_space, action_space)
            self._take_names(env)
        self._env = env
        self._step_limit = None if env is None else step_limit(env)

        entropy = np.random.SeedSequence(None if seed is None else whole(seed, "seed"))
        self.seed: int = entropy.entropy  # type: ignore[assignment]
        self._core_seed, episode_seed = map(int, entropy.generate_state(2))
        self._driver = Driver(self._observations, self._actions, episode_seed)
        self._screen = Screen(self._observations, self._actions, guards=True)
        self._logged: Logged | None = None
        if self._actions.discrete:
            self._logged = Logged(self._observations, self._actions.count)
        self._began = False  # a loop of the user's own has given a reading that fits the space
        self._digesting = False  # rows of a log are in, and `_after_ingest` has yet to finish
        self._next_refit = UNLIMITED
        self._lock = threading.RLock()

    @abstractmethod
    def _settings(self) -> dict[str, Any]:
        """The constructor's own arguments as plain data, with those taken from the env resolved."""

    @abstractmethod
    def _exchange(self, io: Exchange) -> None:
        """Pass all that has been learned through ``io``, to save it or to load a new agent."""

    def _refit(self) -> int:
        """Called once ``_samples`` reaches ``_next_refit``. Returns the count for the next call."""
        return UNLIMITED

    @property
    def env(self) -> Env | None:
        """Where ``learn`` takes its steps. Another with the same spaces may be assigned."""
        return self._env

    @env.setter
    def env(self, env: Env | str | None) -> None:
        with self._lock:
            if env is not None:
                self._require_fit(env := as_env(env))
                self._take_names(env)
            if env is not self._env:
                self._driver.run.abandon()
            self._env = env

    @property
    def steps(self) -> int:
        """The number of steps taken through ``learn`` and ``observe``."""
        return self._driver.run.steps

    @property
    def episode_returns(self) -> Floats:
        """The return of each finished episode."""
        with self._lock:
            return self._driver.run.episodes["total_reward"].copy()

    @property
    def episode_lengths(self) -> NDArray[np.int64]:
        """The number of steps in each finished episode."""
        with self._lock:
            return self._driver.run.episodes["length"].copy()

    @property
    def _samples(self) -> int:
        return self.steps + self._driver.run.ingested

    @property
    def _keeps_faults(self) -> bool:
        """Whether it stores steps with fault codes, and keeps them from its model itself."""
        return not self._screen.guards

    @property
    def _logs_alone(self) -> Logged | None:
        """What its logs have shown, if they are all that it has."""
        return self._logged if self._logged and not self.steps and len(self._logged.rows) else None

    def learn(self, steps: int | None = None, *, episodes: int | None = None) -> Self:
        """Learn from exactly ``steps`` more steps, or until ``episodes`` more have ended.

        It goes on with the unfinished episode, so two calls equal one of their sum.
        """
        steps, episodes = budget(steps, episodes)
        if self.env is None:
            raise ValueError(
                "this agent has no env to learn in: pass env= when you make or load it"
            )
        with self._lock, progress(steps) as (longest, count):
            run = self._driver.run
            last_step, last_episode = run.steps + steps, run.n_episodes + episodes
            self._catch_up()
            while run.steps < last_step and run.n_episodes < last_episode:
                stretch = min(last_step - run.steps, self._next_refit - self._samples, longest)
                left, before = last_episode - run.n_episodes, run.steps
                self._driver.advance(self.env, self._core, stretch, left, screen=self._screen)
                count(run.steps - before)
                self._refit_if_due()
        return self

    def act(self, obs: Any, action_mask: ArrayLike | None = None) -> Any:
        """Choose an action for a loop of your own. It may explore; pass the result to ``observe``.

        ``action_mask`` holds 1 for each action that may be chosen, and 0 for the others.
        """
        flat = self._observations.flatten(obs)
        with self._lock:
            self._check_units(flat)
            self._catch_up()
            mask = self._actions.masks(action_mask, 1)[0]
            return self._actions.unflatten(self._core.act(flat, mask))

    def observe(
        self,
        obs: Any,
        action: Any,
        reward: float,
        next_obs: Any,
        terminated: bool = False,
        truncated: bool = False,
    ) -> None:
        """Learn from one step. ``terminated`` is a true end, and ``truncated`` a time-out."""
        reward = as_reward(reward)
        ends = as_flag(terminated, "terminated"), as_flag(truncated, "truncated")
        with self._lock:
            seen = self._observations
            for space, given, what in (seen, obs, "observation"), (self._actions, action, "action"):
                if labels := columns.usable(columns.labels(given), space.size):
                    space.names = columns.merged(space.names, labels, f"the {what}")
            before, after = seen.flatten(obs), seen.flatten(next_obs, "the next observation")
            done = self._actions.flatten(action)
            self._check_units(before)
            if not self._actions.discrete:
                require_within(self._actions, done[None], "the action")
            try:
                self._catch_up()
            finally:  # the step was taken, so a plan that fails must not lose it
                verdict = self._screen.judge(before, after, done, reward, *ends)
                row = np.concatenate([before, after, done, (reward, *ends)])
                self._driver.run.observe(self._core, row, verdict)
            self._refit_if_due()

    def ingest(self, log: Transitions) -> Self:
        """Learn from a log, without any step in the environment.

        Columns go by name if both the log and the agent have names. A log that lies well outside
        the spaces is refused, and steps with a fault code, such as −999, are not learned from.
        """
        with self._lock:
            rows = admit(log, self._observations, self._actions, self._keeps_faults)
            if self._logged and not (self._keeps_faults or self.steps):
                self._logged = self._logged.including(rows)
            self._digesting = True
            self._driver.run.ingest(self._core, rows)
            self._catch_up()
        return self

    def q_values(self, obs: Any) -> Floats:
        """The value of each action, for one observation or for each of a batch."""
        rows, batched = self._observations.flatten_batch(obs)
        with self._lock:
            self._catch_up()
            q = self._core.q_values(rows, self._actions.masks(None, len(rows)))
        return q if batched else q[0]

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        *,
        action_mask: ArrayLike | None = None,
    ) -> tuple[Any, Any]:
        """The greedy action for one observation or for each of a batch. It changes nothing.

        The signature is Stable-Baselines3's. The policy has no memory and no randomness, so
        ``state``, ``episode_start`` and ``deterministic`` make no difference.
        """
        rows, batched = self._observations.flatten_batch(observation)
        with self._lock:
            self._prepare_to_predict(rows)
            actions = self._actions.unflatten_batch(self._greedy(rows, action_mask))
        return (actions if batched else actions[0]), None

    def _prepare_to_predict(self, rows: Floats) -> None:
        self._catch_up()
        self._require_policy()
        self._check_deployed_units(rows)

    @property
    def _needs_predict(self) -> bool:
        """Whether there is more to its greedy policy than the core knows."""
        return bool(self._logs_alone)

    def _greedy(self, rows: Floats, action_mask: ArrayLike | None = None) -> Floats:
        masks = self._actions.masks(action_mask, len(rows))
        if logged := self._logs_alone:
            masks = logged.narrow(rows, masks)
        return self._core.greedy(rows, masks)

    def save(self, path: archive.StrPath) -> None:
        """Write the agent to a file for ``holler.load``. A failure leaves an earlier file whole."""
        self._format.write(path, type(self).__name__, *self._snapshot())

    def load(self, *args: Any, **kwargs: Any) -> None:
        """Refuse, because a load that returned a new agent would leave this one untrained."""
        raise TypeError("load makes a new agent: write `agent = holler.load(path, env=env)`")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._from_snapshot, (*self._snapshot(), self.env)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._samples} samples>"

    def _require_fit(self, env: Env) -> None:
        """Refuse an env in which what has been learned cannot go on."""
        spaces.require_fit(env, self.observation_space, self.action_space)

    def _require_policy(self) -> None:
        """Refuse ``predict`` and ``evaluate`` if the data cannot support a policy."""
        if logged := self._logs_alone:
            logged.require_support()

    def _take_names(self, env: Env) -> None:
        observations, actions = self._observations, self._actions
        observations.names, actions.names = spaces.names_with(env, observations, actions)

    def _check_units(self, flat: Floats) -> None:
        """Refuse a loop whose first reading is well outside the space. Later ones are events.

        If the loop steps the agent's own env, that is the authority on its readings, as in `learn`.
        """
        if not self._began and not self.steps and not may_be_code(flat).any():
            widths = {True: np.inf, False: OVERSHOOT, None: WILD}[was_reset(self.env)]
            require_within(self._observations, flat[None], "the first observation", 0, widths)
            self._began = True

    def _check_deployed_units(self, rows: Floats) -> None:
        """The same for ``predict``, unless the env in which it learned kept to no bounds either."""
        seen = self._observations
        if not self._began and len(rows) and not may_be_code(rows).any():
            if not (self.steps and far_outside(seen, self._driver.run.obs).any()):
                require_within(seen, rows, "the first observation", 0.5, WILD)
            self._began = True

    def _after_ingest(self) -> None:
        self._refit_if_due()

    def _catch_up(self) -> None:
        """Finish an ``ingest`` or a refit, which Ctrl-C may have cut short."""
        if self._digesting:
            self._after_ingest()
            self._digesting = False
        self._refit_if_due()

    def _refit_if_due(self) -> None:
        if self._samples >= self._next_refit:
            self._next_refit = max(self._refit(), self._samples + 1)

    def _snapshot(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        with self._lock:
            header = {
                "observation_space": spaces.describe(self.observation_space),
                "action_space": spaces.describe(self.action_space),
                "seed": self.seed,
                "settings": self._settings(),
                "ingested": self._driver.run.ingested,
                "digesting": self._digesting,
                "logged": bool(self._logs_alone),
                "names": self._observations.names,
                "action_names": self._actions.names,
                "periods": self._observations.periods.tolist(),
                "next_refit": self._next_refit,
                "left_at": self._driver.left_at,
            }
            self._exchange_all(io := Exchange())
            if logged := self._logs_alone:
                logged.exchange(io)
        return header, io.arrays

    def _exchange_all(self, io: Exchange) -> None:
        with io.part("run") as own:
            self._driver.run.exchange(own)
        with io.part("screen") as own:
            if own.arrays or not io.loading:  # an early file has none
                self._screen.exchange(own)
                self._driver.run.exchange_doubts(own)
        with io.part("agent") as own:
            self._exchange(own)

    @classmethod
    def _from_snapshot(cls, header: dict[str, Any], arrays: Arrays, env: Env | None) -> Self:
        agent = cls(
            env,
            observation_space=spaces.rebuild(header["observation_space"]),
            action_space=spaces.rebuild(header["action_space"]),
            seed=header["seed"],
            **header["settings"],
        )
        agent._driver.left_at = header["left_at"]
        agent._driver.run.ingested = whole(header["ingested"], "ingested", 0, UNLIMITED)
        agent._digesting = bool(header.get("digesting"))
        if agent._logged and header.get("logged"):
            agent._logged = agent._logged.exchange(Exchange(arrays))
        elif agent._samples:  # an early file does not say what its logs showed
            agent._logged = None
        agent._restore_columns(header)
        agent._exchange_all(Exchange(arrays))
        agent._next_refit = whole(header["next_refit"], "next_refit", 0, UNLIMITED)
        return agent

    def _restore_columns(self, header: dict[str, Any]) -> None:
        """Take back what logs had said of the columns, if the file has it."""
        seen, done = self._observations, self._actions
        seen.names = columns.usable(header.get("names"), seen.size) or seen.names
        done.names = columns.usable(header.get("action_names"), done.size) or done.names
        periods = spaces.as_floats(header.get("periods", seen.periods), "periods")
        seen.periods = np.abs(periods).reshape(seen.size)
        if self.env is not None:
            self._take_names(self.env)

    def _require_support(self, what: str, space: Any, kinds: tuple[type, ...]) -> None:
        if not isinstance(space, kinds):
            names = " or ".join(kind.__name__ for kind in kinds)
            raise TypeError(f"{type(self).__name__} supports {names} {what}, not {space}")
