"""Opens whatever holler has saved."""

from typing import Any

import holler
from holler.data import archive
from holler.data.versions import blaming
from holler.runtime import spaces
from holler.runtime.base import BaseAgent
from holler.runtime.driver import Env, as_env

# Each is imported only when it is asked for, so a Sarsa loads without scikit-learn.
CLASS_NAMES = [name for name in dir(holler) if name[0].isupper()]


def load(path: archive.StrPath, env: Env | str | None = None) -> Any:
    """Open a saved agent, metric, model or controller. No code in the file is ever run.

    Parameters
    ----------
    path : path-like
    env : gymnasium.Env or str, optional
        Where an agent goes on learning. It must have the spaces that the agent had.

    Examples
    --------
    >>> holler.Sarsa("MountainCar-v0").learn(100).save("car.holler")
    >>> holler.load("car.holler", env="MountainCar-v0").learn(100).steps
    200
    """
    saved = archive.read(path)
    cls: Any = getattr(holler, saved.kind) if saved.kind in CLASS_NAMES else None
    if not hasattr(cls, "_format"):
        raise ValueError(f"{path} holds a {saved.kind!r}, which holler.load does not open")
    cls._format.upgrade(path, saved)
    if not issubclass(cls, BaseAgent):
        with blaming(path):
            return cls._from_archive(saved)

    with blaming(path):
        own = [spaces.rebuild(saved.header[key]) for key in ("observation_space", "action_space")]
    if env is not None:
        spaces.require_fit(env := as_env(env), *own)
    with blaming(path, "is damaged, or does not fit this env"):
        return cls._from_snapshot(saved.header, saved.arrays, env)


def is_agent(name: str) -> bool:
    """Whether one of ``CLASS_NAMES`` is an agent's. This imports the class."""
    return issubclass(getattr(holler, name), BaseAgent)
