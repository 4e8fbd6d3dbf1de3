"""Episodes in which nothing learns: collecting a log, and scoring a policy."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from holler._checks import whole
from holler.data.arrays import Floats
from holler.data.transitions import Transitions
from holler.runtime._run import CallbackPolicy
from holler.runtime.base import BaseAgent, budget
from holler.runtime.driver import UNLIMITED, Driver, Env, as_env, step_limit
from holler.runtime.rows import from_rows
from holler.runtime.screening import Screen
from holler.runtime.spaces import Actions, Mask, Observations, names_with, require_fit

CAP = 10_000  # steps in an episode of an env that has no limit of its own
LONGEST_HOLD = 100

Choose = Callable[[Floats, Mask], Floats]


def collect(
    env: Env | str,
    episodes: int | None = None,
    *,
    steps: int | None = None,
    seed: int | None = None,
    policy: Literal["random", "persistent"] = "random",
    max_episode_steps: int | None = None,
) -> Transitions:
    """Record a random policy, which obeys the env's action masks.

    Parameters
    ----------
    env : gymnasium.Env or str
    episodes, steps : int, optional
        It stops when either is spent. With neither, it records one episode.
    seed : int, optional
    policy : {"random", "persistent"}
        "random" draws an action at each step. "persistent" holds each for a random time, mostly
        short and sometimes long, which reaches further in tasks that have momentum.
    max_episode_steps : int, optional
        Cuts episodes off. Where the env has no ``TimeLimit``, the default is 10,000.

    Examples
    --------
    >>> len(holler.collect("holler/MountainCar2D-v0", steps=300, seed=0))
    300
    """
    if policy not in ("random", "persistent"):
        raise ValueError(f"policy must be 'random' or 'persistent', not {policy!r}")
    steps, episodes = budget(steps, 1 if steps is None and episodes is None else episodes)
    env = as_env(env)
    rng = np.random.default_rng(seed)
    driver = _driver(env, rng)
    choose = _random_policy(driver.actions, rng, persistent=policy == "persistent")
    cap = _cap(env, max_episode_steps)
    driver.advance(env, _policy(driver, choose), steps, episodes, cap, record=True)
    _warn_if_capped(env, driver, max_episode_steps)
    return from_rows(driver.run.recorded, driver.observations, driver.actions)


def evaluate(
    agent: Any,
    env: Env | str,
    episodes: int = 100,
    seed: int | None = 0,
    *,
    max_episode_steps: int | None = None,
) -> Floats:
    """Give the return of each of some greedy episodes. Nothing in the agent changes.

    Parameters
    ----------
    agent : object
        Any agent with Stable-Baselines3's ``predict``. If that takes them, it is given
        ``state``, ``episode_start``, and the env's mask as ``action_masks`` or ``action_mask``.
    env : gymnasium.Env or str
    episodes : int
    seed : int, optional
    max_episode_steps : int, optional
        Cuts episodes off. Where the env has no ``TimeLimit``, the default is 10,000, and a
        warning says if it was reached.

    Examples
    --------
    >>> agent = holler.Sarsa("MountainCar-v0")
    >>> holler.evaluate(agent, "MountainCar-v0", episodes=2)
    array([-200., -200.])
    """
    env, episodes = as_env(env), whole(episodes, "episodes", 0, UNLIMITED)
    if not hasattr(agent, "predict"):
        raise TypeError(f"evaluate needs an agent with a predict method, not {agent!r:.80}")
    driver = _driver(env, np.random.default_rng(seed))
    cap = _cap(env, max_episode_steps)
    screen, in_c = Screen(driver.observations, driver.actions, guards=False), False
    if isinstance(agent, BaseAgent):
        screen.heed(agent._screen)
    if isinstance(agent, BaseAgent) and type(agent).predict.__module__.startswith("holler."):
        enclosed = require_fit(env, agent.observation_space, agent.action_space)
        names_with(env, agent._observations, agent._actions)
        with agent._lock:
            agent._catch_up()
            agent._require_policy()
            if in_c := not (enclosed or agent._needs_predict):
                driver.advance(
                    env, agent._core, episodes=episodes, cap=cap, greedy=True, screen=screen
                )
    if not in_c:
        predictor, begun = PredictAdapter(agent), -1

        def choose(obs: Floats, mask: Mask) -> Floats:
            nonlocal begun
            start, begun = begun < driver.run.n_episodes, driver.run.n_episodes
            given = mask > 0 if driver.actions.discrete or mask.max() > 1 else None
            action = predictor(driver.observations.unflatten(obs), given, start)
            return driver.actions.flatten(action)

        policy, masked = _policy(driver, choose), predictor.takes_masks
        driver.advance(env, policy, episodes=episodes, cap=cap, masked=masked, screen=screen)
    _warn_if_capped(env, driver, max_episode_steps)
    return driver.run.episodes["total_reward"].copy()


class PredictAdapter:
    """Calls a ``predict`` as Stable-Baselines3 does, with those arguments that it takes."""

    def __init__(self, agent: Any) -> None:
        self.predict, self.state = agent.predict, None
        parameters = inspect.signature(agent.predict).parameters
        self.takes = set(parameters)
        if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            # It may hand them on to a plain predict, which would refuse a mask.
            self.takes |= {"state", "episode_start", "deterministic"}
            self.takes |= {"action_mask"} if isinstance(agent, BaseAgent) else set()
        self.takes_masks = bool(self.takes & {"action_masks", "action_mask"})

    def __call__(self, obs: Any, mask: Any, start: bool) -> Any:
        """The greedy action. ``start`` says that this is the first step of an episode."""
        if start and "episode_start" not in self.takes:
            self.state = None  # it has no other way to know
        offered = {"state": self.state, "episode_start": np.array([start]), "deterministic": True}
        if mask is not None:
            offered |= {
                "action_masks": np.array(mask, bool),
                "action_mask": np.array(mask, np.int8),
            }
        action, self.state = self.predict(obs, **{k: offered[k] for k in self.takes & {*offered}})
        return action


def _driver(env: Env, rng: np.random.Generator) -> Driver:
    observations, actions = Observations(env.observation_space), Actions(env.action_space)
    observations.names, actions.names = names_with(env, observations, actions)
    return Driver(observations, actions, int(rng.integers(2**32)))


def _policy(driver: Driver, choose: Choose) -> CallbackPolicy:
    actions = driver.actions
    return CallbackPolicy(choose, driver.observations.size, actions.size, max(actions.choices, 1))


def _random_policy(actions: Actions, rng: np.random.Generator, persistent: bool) -> Choose:
    if not np.isfinite([actions.low, actions.high]).all():
        raise ValueError(f"random actions need finite bounds, and {actions.space} has none")
    action, hold = np.zeros(actions.size), 0

    def choose(obs: Floats, mask: Mask) -> Floats:
        nonlocal action, hold
        # A mask says nothing of the values between those of a Box's grid, so they are avoided.
        limited = 0 in (flags := mask.tobytes()) or 2 in flags
        allowed = actions.listed[mask != 0] if limited else actions.listed
        if hold == 0 or (limited and not (allowed == action).all(axis=1).any()):
            if actions.discrete or limited:
                action = allowed[int(rng.random() * len(allowed))]
            elif np.issubdtype(actions.space.dtype, np.floating):
                action = actions.flatten(actions.unflatten(rng.uniform(actions.low, actions.high)))
            else:
                action = np.floor(rng.uniform(actions.low, actions.high + 1))
            # Log-uniform, since nothing tells us the time scale of the task.
            hold = int(LONGEST_HOLD ** rng.random()) if persistent else 1
        hold -= 1
        return action

    return choose


def _cap(env: Env, max_episode_steps: int | None) -> int:
    if max_episode_steps is None:
        return CAP if step_limit(env) is None else UNLIMITED
    return min(whole(max_episode_steps, "max_episode_steps", 1), UNLIMITED)


def _warn_if_capped(env: Env, driver: Driver, max_episode_steps: int | None) -> None:
    capped = np.count_nonzero(driver.run.episodes["length"] == CAP)
    if capped and max_episode_steps is None and step_limit(env) is None:
        warnings.warn(
            f"{capped} episode(s) did not end, and were stopped at the cap of {CAP} steps; "
            "max_episode_steps= sets another",
            stacklevel=3,
        )
