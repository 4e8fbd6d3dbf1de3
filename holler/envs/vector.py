"""Many copies of an environment, stepped together in C."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pkgutil import resolve_name
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from holler._checks import whole
from holler._cores import usable_cores
from holler.envs._batch import Batch
from holler.envs._native import seed_generators
from holler.envs.base import NativeEnv, read_only

MAX_COPIES = 2**22
MAX_OBSERVED = 2**25  # numbers in one batch of observations
MAX_STEPS = 2**31 - 1
MAX_ROLLOUT_BYTES = 2**32

# What a single environment has, but the C batch keeps for its copies, and the way to reach each.
KEPT_IN_C = {
    "step": "call step()",
    "reset": "call reset(), with options={'reset_mask': ...} for some of the copies",
    "close": "call close()",
    "np_random": "seed the copies with reset(seed=...)",
    "np_random_seed": "seed the copies with reset(seed=...)",
    "_max_episode_steps": "give max_episode_steps= to make_vec",
    "step_limit": "give step_limit= to make_vec",
    "_elapsed_steps": "call reset()",
}
VECTOR_KEYWORDS = {
    "num_envs",
    "vectorization_mode",
    "max_episode_steps",
    "autoreset_mode",
    "threads",
}

Array = NDArray[Any]
Flags = NDArray[np.bool_]
Step = tuple[Array, NDArray[np.float64], Flags, Flags, dict[str, Any]]


class Rollout(NamedTuple):
    """What each call of `step` would have been given and have returned, stacked by step."""

    actions: Array
    observations: Array
    rewards: NDArray[np.float64]
    terminated: Flags
    truncated: Flags
    #: The observations before any reset in the same step: `observations` itself in other modes.
    final_observations: Array


class NativeVectorEnv(VectorEnv[Any, Any, Any]):
    """What ``gymnasium.make_vec`` gives for holler's ids. It equals ``SyncVectorEnv`` bit for bit.

    Parameters
    ----------
    single : type
        The class of one copy, which the id stands for.
    num_envs : int
        The number of copies.
    max_episode_steps : int, optional
        The step limit, or -1 for none; by default, the id's. A ``step_limit`` that is given to the
        maze applies as well.
    autoreset_mode : gymnasium.vector.AutoresetMode or str
        When a copy that has ended is reset.
    threads : int, optional
        The most threads to use; by default, one for each processor. Small jobs take just one.
    **parameters
        Those of the single environment.

    Examples
    --------
    >>> import gymnasium as gym, holler
    >>> envs = gym.make_vec("holler/CartPole-v1", 64)
    >>> observations, _ = envs.reset(seed=0)
    >>> envs.rollout(steps=100).observations.shape
    (100, 64, 4)
    """

    def __init__(
        self,
        single: type[NativeEnv],
        /,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        threads: int | None = None,
        **parameters: Any,
    ) -> None:
        env = single(**parameters)
        self._copies = [env]  # their attributes: one for all, or one for each once they differ
        most = min(MAX_COPIES, MAX_OBSERVED // math.prod(env.observation_space.shape or ()))
        self.num_envs = whole(num_envs, "num_envs", 1, most)
        limit = env.step_limit or MAX_STEPS
        if max_episode_steps is not None and parameters.get("step_limit") is None:
            limit, env.step_limit = MAX_STEPS, None
        if max_episode_steps not in (None, -1):
            limit = min(limit, whole(max_episode_steps, "max_episode_steps", 1, MAX_STEPS))
        self._limit = None if limit == MAX_STEPS else limit
        threads = usable_cores() if threads is None else whole(threads, "threads", 1, MAX_STEPS)

        modes = [mode.value for mode in AutoresetMode]
        if autoreset_mode not in (*AutoresetMode, *modes):
            raise ValueError(f"autoreset_mode must be one of {modes}, not {autoreset_mode!r}")
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {**env.metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode = env.render_mode
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self.observation_space = batch_space(env.observation_space, self.num_envs)
        self.action_space = batch_space(env.action_space, self.num_envs)

        self._has_info = env.masked or self.autoreset_mode is AutoresetMode.SAME_STEP
        spaces, mode = (env.observation_space, env.action_space), self.autoreset_mode.value
        self._batch = Batch(env._task, self.num_envs, *spaces, limit, mode, threads)
        fresh = np.random.default_rng().integers(2**64, size=(self.num_envs, 4), dtype=np.uint64)
        self._set_generators(np.arange(self.num_envs), fresh)
        self._seeds = np.full(self.num_envs, None, object)

    def __getattr__(self, name: str) -> Any:
        if name not in self._parameter_names():
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        first, *others = (getattr(env, name) for env in self._copies)
        if any(other != first for other in others):
            raise AttributeError(f"the copies differ in {name}: call get_attr({name!r})")
        return first

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._parameter_names():
            self._assign(name, [value])
        else:
            super().__setattr__(name, value)

    @property
    def instruction_set(self) -> str:
        """The vector instructions in use: "baseline", "avx2" or "avx512"."""
        return self._batch.instruction_set

    @property
    def state(self) -> NDArray[np.float64] | None:
        """A read-only copy of the physical states, a row for each copy, or None before a reset."""
        rows = self._batch.arrays["state"][:, : self.num_envs].T
        return read_only(rows) if self._batch.started else None

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Array, dict[str, Any]]:
        """Start every copy, or those in ``options["reset_mask"]``.

        Copy i takes ``seed + i``, or ``seed[i]``. ``options["state"]`` is one state for all, or a
        row for each copy.
        """
        options = dict(options or {})
        chosen = self._chosen(options.pop("reset_mask", None))
        states = self._states(options.pop("state", None))
        tasks = [env._starting_task(options) for env in self._copies] if options else None
        if seed is not None:
            self._seed(seed, chosen)
        self._batch.reset(tasks, chosen, states)
        arrays = self._batch.arrays
        return arrays["obs"].copy(), self._info(arrays["mask"], chosen)

    def step(self, actions: ArrayLike) -> Step:
        """Take one action in each copy."""
        return self._step_with_info(actions) if self._has_info else self._batch.step(actions)

    def rollout(self, actions: ArrayLike | None = None, *, steps: int | None = None) -> Rollout:
        """Take many steps without returning to Python, and record them.

        Parameters
        ----------
        actions : array_like, optional
            A row of actions for each step.
        steps : int, optional
            Instead, the number of steps to take with uniformly random actions.

        Returns
        -------
        Rollout
        """
        steps, arrays = self._plan(actions, steps)
        latest = self._batch.arrays["obs"]
        layouts: dict[str, tuple[Any, np.dtype[Any]]] = {
            "obs": (latest.shape, latest.dtype),
            "rewards": ((self.num_envs,), np.dtype(float)),
            "terminated": ((self.num_envs,), np.dtype(bool)),
            "truncated": ((self.num_envs,), np.dtype(bool)),
        }
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            layouts["final_obs"] = layouts["obs"]
        if actions is None:
            layouts["drawn"] = self.action_space.shape, np.dtype(self.action_space.dtype)

        size = steps * sum(math.prod(shape) * kind.itemsize for shape, kind in layouts.values())
        if size > MAX_ROLLOUT_BYTES:
            raise ValueError(
                f"this rollout would record {size / 2**30:,.1f} GiB, and the limit is "
                f"{MAX_ROLLOUT_BYTES // 2**30}: take several shorter ones, or call advance()"
            )
        arrays |= {name: np.empty((steps, *shape), kind) for name, (shape, kind) in layouts.items()}
        self._batch.run(steps, arrays, None)
        chosen = arrays["drawn"] if actions is None else np.asarray(actions)
        results = (arrays[name] for name in ("obs", "rewards", "terminated", "truncated"))
        return Rollout._make([chosen, *results, arrays.get("final_obs", arrays["obs"])])

    def advance(
        self, actions: ArrayLike | None = None, *, steps: int | None = None
    ) -> tuple[Array, NDArray[np.float64]]:
        """Take the steps that `rollout` would take, without the cost of recording them.

        Returns
        -------
        observations : ndarray
            Those of the last step.
        total_rewards : ndarray
            Each copy's sum over all the steps, across episodes.
        """
        total_rewards = np.zeros(self.num_envs)
        self._batch.run(*self._plan(actions, steps), total_rewards)
        return self._batch.arrays["obs"].copy(), total_rewards

    def render(self) -> tuple[Any, ...]:
        """Draw every copy."""
        return tuple(env._frame(state) for env, state in zip(cycle(self._copies), self._rows()))

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Each copy's attribute `name`, or what it returns if it is a method."""
        match name:
            case "render":
                return self.render(*args, **kwargs)
            case "get_wrapper_attr":
                return self.get_attr(*args, **kwargs)
            case "set_wrapper_attr":
                attribute, value = args
                self.set_attr(attribute, [value] * self.num_envs)
                return (True,) * self.num_envs
            case "state":
                return tuple(self._rows())
            case "np_random_seed":
                return tuple(self._seeds)
            case "_elapsed_steps":
                return tuple(self._batch.arrays["steps"].tolist())
            case "_max_episode_steps":
                return (self._limit,) * self.num_envs
            case "spec" if self.spec is not None:
                kwargs = {k: v for k, v in self.spec.kwargs.items() if k not in VECTOR_KEYWORDS}
                spec = dataclasses.replace(self.spec, kwargs=kwargs, max_episode_steps=self._limit)
                return (spec,) * self.num_envs
            case "step" | "reset" | "close" | "np_random":
                raise ValueError(f"the copies have no {name} of their own: {KEPT_IN_C[name]}")
        found = (getattr(env, name) for env in islice(cycle(self._copies), self.num_envs))
        return tuple(each(*args, **kwargs) if callable(each) else each for each in found)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Each copy's attribute `name`, as `call` gives it."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of every copy: to one value, or from a list or tuple with one for each.

        If any value is refused, none is set. Copies whose parameters differ step one at a time.
        """
        if not isinstance(values, list | tuple):
            values = [values]
        elif len(values) != self.num_envs:
            raise ValueError(f"there are {len(values)} values for {self.num_envs} copies")
        if name in KEPT_IN_C:
            raise ValueError(f"the copies' {name} cannot be set: {KEPT_IN_C[name]}")
        if name != "state":
            self._assign(name, values)
        elif self._batch.started:
            states = self._batch.checked_states(list(islice(cycle(values), self.num_envs)))
            self._batch.arrays["state"][:, : self.num_envs] = states.T
        else:
            raise ResetNeeded("call reset() before setting the state")

    def _assign(self, name: str, values: Sequence[Any]) -> None:
        if all(value is values[0] for value in values):
            values = values[:1]
        pairs = islice(zip(cycle(self._copies), cycle(values)), max(len(self._copies), len(values)))
        copies = [env._with(name, value) for env, value in pairs]
        if name in self._parameter_names():
            alike = len({tuple(getattr(env, key) for key in env.defaults) for env in copies}) == 1
            self._batch.use([env._task for env in (copies[:1] if alike else copies)])
        self._copies = copies

    def _parameter_names(self) -> Any:
        """The names of the task's parameters."""
        return self._copies[0].defaults if "_copies" in vars(self) else ()

    def _rows(self) -> Any:
        states = self.state
        return [None] * self.num_envs if states is None else states

    def _step_with_info(self, actions: ArrayLike) -> Step:
        latest = self._batch.arrays
        same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
        finals = [np.empty_like(latest["obs"]), np.empty_like(latest["mask"])] if same_step else []
        obs, rewards, terminated, truncated, info = self._batch.step(actions, *finals)
        info |= self._info(latest["mask"], np.ones(self.num_envs, bool))

        ended = terminated | truncated
        if same_step and ended.any():
            final_obs = np.full(self.num_envs, None, object)
            final_obs[ended] = np.fromiter(finals[0][ended], object)
            info |= {
                "final_obs": final_obs,
                "_final_obs": ended,
                "final_info": self._info(finals[1], ended),
                "_final_info": ended.copy(),
            }
        return obs, rewards, terminated, truncated, info

    def _info(self, masks: Array, present: Flags) -> dict[str, Any]:
        if not self._copies[0].masked:
            return {}
        return {"action_mask": masks * present[:, None], "_action_mask": present.copy()}

    def _plan(self, actions: ArrayLike | None, steps: int | None) -> tuple[int, dict[str, Array]]:
        """The length of a rollout, and its actions if they are given."""
        if self.autoreset_mode is AutoresetMode.DISABLED:
            raise ValueError("many steps at once need an autoreset_mode other than DISABLED")
        if (actions is None) == (steps is None):
            raise TypeError("give either actions or steps")
        if actions is None:
            return whole(steps, "steps", 1, MAX_STEPS), {}
        actions = np.asarray(actions)
        if actions.shape in ((), self.action_space.shape) or not len(actions):
            raise ValueError(
                f"the actions need a row for each step, not shape {actions.shape}; "
                "for random actions, give steps="
            )
        return len(actions), {"actions": self._batch.checked_actions(actions, (len(actions),))}

    def _chosen(self, reset_mask: ArrayLike | None) -> Flags:
        if reset_mask is None:
            return np.ones(self.num_envs, bool)
        chosen = np.array(reset_mask)
        if chosen.dtype != bool or chosen.shape != (self.num_envs,):
            raise ValueError(
                f"reset_mask must be {self.num_envs} booleans, "
                f"not {chosen.dtype} of shape {chosen.shape}"
            )
        if not (self._batch.started or chosen.all()):
            raise ResetNeeded("the first reset must be of every copy")
        return chosen

    def _states(self, states: ArrayLike | None) -> NDArray[np.float64] | None:
        if states is None:
            return None
        if np.ndim(states) != 2:
            states = np.tile(self._copies[0]._task.checked_states(states, ()), (self.num_envs, 1))
        return self._batch.checked_states(states)

    def _seed(self, seed: Any, chosen: Flags) -> None:
        copies = np.flatnonzero(chosen).tolist()
        if np.ndim(seed) == 0:
            first = whole(seed, "seed")
            super().reset(seed=first)
            seeds = [first + i for i in copies]
        elif len(seed) == self.num_envs:
            copies = [i for i in copies if seed[i] is not None]
            seeds = [whole(seed[i], "seed") for i in copies]
        else:
            raise ValueError(f"there are {len(seed)} seeds for {self.num_envs} copies")
        self._set_generators(np.array(copies, int), seed_generators(seeds))
        self._seeds[copies] = np.array(seeds, object)

    def _set_generators(self, copies: Array, words: NDArray[np.uint64]) -> None:
        self._batch.arrays["generator"][:, copies] = words.T
        # The words are random already, so a nonlinear shuffle of their bits gives another stream.
        scrambled = (words ^ words >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        self._batch.arrays["action_generator"][:, copies] = scrambled.T


def __getattr__(name: str) -> Callable[..., NativeVectorEnv]:
    """The entry point of each task, such as ``maze.Maze``: a spec must name it to go in JSON."""
    if "." not in name:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    single = resolve_name(f"holler.envs.{name}")
    entry_point = f"{__name__}:{name}"
    specs = (spec for spec in gym.registry.values() if spec.vector_entry_point == entry_point)
    registered = next((spec.max_episode_steps for spec in specs), None)

    def make(max_episode_steps: int | None = None, **settings: Any) -> NativeVectorEnv:
        # As in gymnasium.make, None stands for the id's limit.
        limit = registered if max_episode_steps is None else max_episode_steps
        return NativeVectorEnv(single, max_episode_steps=limit, **settings)

    return make
