"""Opens whatever holler has saved."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import holler
from holler.data import archive
from holler.runtime import spaces
from holler.runtime.driver import Env, as_env

AGENTS = ("Agent", "FittedRMax", "Sarsa", "QLearning", "CAPI", "ManCAPI")
METRICS = ("Holler", "LogDetMetric")


def load(path: archive.StrPath, env: Env | str | None = None) -> Any:
    """Open a saved agent or metric. No code in the file is ever run.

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
    if saved.kind in METRICS:
        return getattr(holler, saved.kind)._from_archive(saved)
    if saved.kind not in AGENTS:
        raise ValueError(f"{path} holds a {saved.kind!r}, which is neither an agent nor a metric")

    agent_class = getattr(holler, saved.kind)
    with _blaming(path):
        own = [spaces.rebuild(saved.header[key]) for key in ("observation_space", "action_space")]
    if env is not None:
        spaces.require_same(env := as_env(env), *own)
    with _blaming(path):
        return agent_class._from_snapshot(saved.header, saved.arrays, env)


@contextmanager
def _blaming(path: archive.StrPath) -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or does not fit this env: {error}") from error
