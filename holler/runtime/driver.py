"""Joins the C episode loop to a Gymnasium environment, in C if possible and else by callbacks."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from holler.data.arrays import Floats
from holler.runtime._core import Core
from holler.runtime._run import Run
from holler.runtime.screening import SOUND, Screen, Screened
from holler.runtime.spaces import Actions, Observations, as_flag, as_reward

Env = gym.Env[Any, Any]

UNLIMITED = 2**62

RESET = ("observation", "info")
STEP = ("observation", "reward", "terminated", "truncated", "info")


def as_env(env: Env | str) -> Env:
    """Accept a single environment or its id, and refuse anything else by name."""
    if isinstance(env, str):
        return gym.make(env)
    if isinstance(env, gym.vector.VectorEnv):
        raise TypeError("a vector env is not supported: pass a single one, from gymnasium.make")
    if not isinstance(env, gym.Env):
        raise TypeError(f"expected a single gymnasium.Env or its id, not {type(env).__name__}")
    return env


def bare(env: Env) -> Env | None:
    """The unwrapped environment, or None if a wrapper or a patched method might change it."""
    known = (TimeLimit, OrderEnforcing, PassiveEnvChecker)
    if any({"step", "reset"} & vars(layer).keys() for layer in (*_wrappers(env), env.unwrapped)):
        return None
    return env.unwrapped if all(type(layer) in known for layer in _wrappers(env)) else None


def step_limit(env: Env) -> int | None:
    """The most steps that an episode can have, if a ``TimeLimit`` says so."""
    return min((layer._max_episode_steps for layer in _time_limits(env)), default=None)


def was_reset(env: Env | None) -> bool | None:
    """Whether there is an env and it has begun an episode. None if no ``TimeLimit`` tells."""
    if env is None:
        return False
    return next((layer._elapsed_steps is not None for layer in _time_limits(env)), None)


def _wrappers(env: Env) -> Iterator[Env]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def _time_limits(env: Env) -> list[TimeLimit[Any, Any]]:
    return [layer for layer in _wrappers(env) if isinstance(layer, TimeLimit)]


def _runs_in_c(env: Env) -> bool:
    """Whether stepping the C table is all that ``env.step`` does."""
    return type(bare(env)).__module__.startswith("holler.envs.") and env.render_mode != "human"


class Driver:
    """Runs episodes, and keeps its place between calls."""

    def __init__(self, observations: Observations, actions: Actions, seed: int) -> None:
        self.observations, self.actions = observations, actions
        self.run = Run(observations.size, actions.size, seed)
        self.left_at: list[Any] | None = None  # the live env's fingerprint when we last stopped

    def advance(
        self,
        env: Env,
        core: Core,
        steps: int = UNLIMITED,
        episodes: int = UNLIMITED,
        cap: int = UNLIMITED,
        *,
        greedy: bool = False,
        record: bool = False,
        masked: bool = True,
        screen: Screen | None = None,
    ) -> None:
        """Run until ``steps`` or ``episodes`` are spent, cutting episodes off at ``cap`` steps.

        The env's action masks are read if ``masked``. ``screen`` judges each step.
        """
        if _runs_in_c(env):
            self.run.use_table(env.unwrapped)
            self.left_at = None
            limit = min(step_limit(env) or cap, cap)
            self.run.advance(core, steps, episodes, limit, greedy, record)
            return

        # If anyone else has reset or stepped the env, our last observation no longer holds.
        if self.left_at is not None and self.left_at != _fingerprint(env):
            self.run.abandon()
        live = _LiveEnv(env, self.observations, self.actions, self.run, masked, screen)
        self.left_at = []  # no env's, in case Ctrl-C keeps us from taking its fingerprint
        self.run.use_callbacks(live.reset, live.step)
        try:
            self.run.advance(core, steps, episodes, cap, greedy, record)
        except Exception as error:
            error.add_note(f"This was at step {self.run.steps + 1}; earlier samples are kept.")
            raise
        finally:
            vars(env.unwrapped)["_holler_last_seen"] = live.last_seen
            self.left_at = _fingerprint(env)


def _fingerprint(env: Env) -> list[Any]:
    """Values that any reset or step of the environment is likely to change."""
    return [
        vars(env.unwrapped).get("_holler_last_seen"),
        [layer._elapsed_steps for layer in _time_limits(env)],
        copy.deepcopy(env.unwrapped.np_random).random(),
    ]


def _unpack(result: Any, method: str, names: tuple[str, ...]) -> Any:
    """Name the fault of an environment that was written for the old Gym, or forgot its info."""
    if not (
        isinstance(result, tuple | list)
        and len(result) == len(names)
        and isinstance(result[-1], Mapping)
    ):
        raise TypeError(
            f"the env's {method} must return ({', '.join(names)}), where info is a dict, "
            f"not {result!r:.120}"
        )
    return result


class _LiveEnv:
    """A Python environment, with flat and checked values."""

    def __init__(
        self,
        env: Env,
        observations: Observations,
        actions: Actions,
        run: Run,
        masked: bool,
        screen: Screen | None,
    ) -> None:
        self.env, self.observations, self.actions = env, observations, actions
        self.steps, self.obs, self.masked, self.screen = run.steps, run.obs.copy(), masked, screen
        # Spaces that a log gave hold doubles, and the env may take other numbers.
        self.sent = actions if actions.space is env.action_space else Actions(env.action_space)
        self.ask_mask: Any = None  # sb3-contrib's way to give masks
        if masked and actions.discrete:
            with suppress(AttributeError):
                self.ask_mask = env.get_wrapper_attr("action_masks")

    @property
    def last_seen(self) -> list[float]:
        return self.obs.tolist()

    def reset(self, seed: int) -> tuple[Floats, Any]:
        obs, info = _unpack(self.env.reset(seed=seed), "reset", RESET)
        self.obs = self.observations.flatten(obs, "the observation from reset")
        return self.obs, self._mask(info)

    def step(self, action: list[float]) -> tuple[Floats, Any, float, bool, bool, Screened]:
        result, before = self.env.step(self.sent.unflatten(action)), self.obs
        obs, reward, terminated, truncated, info = _unpack(result, "step", STEP)
        self.steps += 1
        self.obs = self.observations.flatten(obs, f"the observation at step {self.steps}")
        reward = as_reward(reward, f"the reward at step {self.steps}")
        ends = as_flag(terminated, "terminated"), as_flag(truncated, "truncated")
        screen = self.screen
        verdict = screen.judge(before, self.obs, action, reward, *ends) if screen else SOUND
        # Nothing need be allowed once the episode is over.
        over = any(ends) and not np.any(info.get("action_mask"))
        return self.obs, 1 if over else self._mask(info), reward, *ends, verdict

    def _mask(self, info: dict[str, Any]) -> Any:
        mask = info.get("action_mask") if self.masked else None
        if mask is None and callable(self.ask_mask):
            mask = self.ask_mask()
        return 1 if mask is None else self.actions.masks(mask, 1)[0]
