"""The Gymnasium face of an environment written in C."""

import copy
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike, NDArray

from holler.envs._native import Simulator, Task, seed_generators
from holler.envs.canvas import Frame


class NativeEnv(gym.Env[NDArray[Any], Any]):
    """The base of holler's environments. A subclass passes its task, and defines `_draw`.

    Parameters
    ----------
    task : Task
        The owner of the C model.
    observation_space, action_space : gymnasium.Space
        Observations are float32, int8 or int64. An action is one number.
    render_mode : {None, "rgb_array"}
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    #: The parameters of the physics that are attributes too.
    defaults: ClassVar[dict[str, Any]] = {}

    #: Whether some actions are forbidden, and so ``info["action_mask"]`` is given.
    masked: ClassVar[bool] = False

    #: The step limit of a task that cannot register one, because it depends on the parameters.
    step_limit: int | None = None

    def __init__(
        self,
        task: Task,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"render_mode must be None or 'rgb_array', not {render_mode!r}")
        self.observation_space = observation_space
        self.action_space = action_space
        self.render_mode = render_mode
        self._task = task
        self._simulator = Simulator(
            task, observation_space.shape, observation_space.dtype, self.masked
        )

    @property
    def table(self) -> object:
        """A capsule named "holler.env" of the ``const hl_env *``, valid while this object lives."""
        return self._task.table

    @property
    def state(self) -> NDArray[np.float64] | None:
        """A read-only copy of the physical state, or None before a reset. Assign to change it."""
        return read_only(self._simulator.state) if self._simulator.started else None

    @state.setter
    def state(self, state: ArrayLike) -> None:
        self._simulator.place(state)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[Any], dict[str, Any]]:
        """Start an episode: at random, or from ``options["state"]``."""
        options = dict(options or {})
        state = options.pop("state", None)
        if state is not None:
            state = self._task.checked_states(state, ())
        task = self._starting_task(options)

        super().reset(seed=seed)
        if seed is not None:
            self._simulator.generator[:] = seed_generators([seed])[0]
        if state is None:
            return self._simulator.reset(task)
        self._simulator.place(state)
        return self._simulator.show()

    def step(self, action: Any) -> tuple[NDArray[Any], float, bool, bool, dict[str, Any]]:
        """Take one action."""
        return self._simulator.step(action)

    def render(self) -> Any:
        """Draw the state as a (height, width, 3) array, if there is a render mode."""
        return self._frame(self.state)

    def _frame(self, state: NDArray[np.float64] | None) -> Frame | None:
        if self.render_mode is None:
            gym.logger.warn("render() draws nothing unless render_mode='rgb_array' was given")
            return None
        if state is None:
            raise ResetNeeded("call reset() before render()")
        return self._draw(state)

    def _draw(self, state: NDArray[np.float64]) -> Frame:
        raise NotImplementedError

    def _with(self, name: str, value: Any) -> Self:
        """A shallow copy with one attribute changed: a vector env's record of a copy."""
        other = copy.copy(self)
        if name in self.defaults:
            other._task = copy.copy(self._task)
        setattr(other, name, value)
        return other

    def _starting_task(self, options: dict[str, Any]) -> Task:
        """The task whose starts are those that a reset's options ask for."""
        if options:
            raise ValueError(f"{type(self).__name__} has no reset option {next(iter(options))!r}")
        return self._task


def read_only(state: NDArray[np.float64]) -> NDArray[np.float64]:
    """A copy that refuses writes, which would otherwise be lost without a word."""
    state = state.copy()
    state.flags.writeable = False
    return state
