"""What the control tasks share: constants that are both arguments and attributes."""

from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from holler._checks import number
from holler.envs._native import Task
from holler.envs._tasks import ControlTask
from holler.envs.base import NativeEnv

LARGEST = 1e6  # of any parameter, and 1 / LARGEST is the least positive one
LOW_AND_HIGH = {"low": "start_low", "high": "start_high"}  # Gymnasium's reset options

Parameters = SimpleNamespace
Spaces = tuple[gym.Space[Any], gym.Space[Any]]  # of observations and of actions


class ControlEnv(NativeEnv):
    """A task of ``csrc/envs/tasks.h``, whose parameters a subclass lists in `defaults`.

    As in Gymnasium's own tasks, assigning to a parameter changes the physics at once and leaves
    the spaces alone.
    """

    _kind: ClassVar[str]
    _positive: ClassVar[tuple[str, ...]] = ()
    _not_negative: ClassVar[tuple[str, ...]] = ()
    # The parameter that each of a twin's reset options overrides. Like the original, a twin
    # ignores any other option.
    _start_options: ClassVar[dict[str, str]] = {}
    _task: ControlTask

    def __init__(self, render_mode: str | None = None, **parameters: Any) -> None:
        if unknown := parameters.keys() - self.defaults.keys():
            raise TypeError(
                f"{type(self).__name__} has no parameter {min(unknown)!r}; "
                f"it has {', '.join(self.defaults)}"
            )
        self._parameters = Parameters(**self.defaults)
        self._parameters = self._changed(parameters)
        task = ControlTask(self._kind, self._model(self._parameters))
        super().__init__(task, *self._spaces(self._parameters), render_mode)

    def __getattr__(self, name: str) -> Any:
        if name not in self.defaults:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self._parameters, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.defaults:
            parameters = self._changed({name: value})
            self._task.configure(self._model(parameters))
            self._parameters = parameters
        else:
            super().__setattr__(name, value)

    def _model(self, p: Parameters) -> dict[str, Any]:
        """The fields of the C model. Raises ValueError if the parameters contradict each other."""
        return vars(p)

    def _spaces(self, p: Parameters) -> Spaces:
        raise NotImplementedError

    def _starting_task(self, options: dict[str, Any]) -> Task:
        if not self._start_options:
            return super()._starting_task(options)
        changes = {
            name: options[key] for key, name in self._start_options.items() if key in options
        }
        if not changes:
            return self._task
        return ControlTask(self._kind, self._model(self._changed(changes)))

    def _changed(self, changes: Mapping[str, Any]) -> Parameters:
        checked = {name: self._checked(name, value) for name, value in changes.items()}
        p = Parameters(**vars(self._parameters) | checked)
        if "start_low" in self.defaults and p.start_low > p.start_high:
            raise ValueError(f"low ({p.start_low:g}) must not be above high ({p.start_high:g})")
        return p

    def _checked(self, name: str, value: Any) -> Any:
        if value is None and self.defaults[name] is None:
            return None
        if isinstance(self.defaults[name], bool):
            if value not in (True, False):
                raise ValueError(f"{name} must be True or False, not {value!r}")
            return bool(value)
        least = (
            1 / LARGEST if name in self._positive else 0 if name in self._not_negative else -LARGEST
        )
        return number(value, name, least, LARGEST)


def box(low: ArrayLike, high: ArrayLike) -> gym.spaces.Box:
    """A space of float32 vectors."""
    return gym.spaces.Box(np.array(low, np.float32), np.array(high, np.float32))


def fixed(value_of: Callable[[Any], Any]) -> Any:
    """An attribute of Gymnasium's task that its twin cannot vary, so that a change is an error."""

    def refuse(env: ControlEnv, wanted: Any) -> None:
        if wanted != value_of(env):
            raise ValueError(f"in holler's twin this can be only {value_of(env)!r}, not {wanted!r}")

    return property(value_of, refuse)
