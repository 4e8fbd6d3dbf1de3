"""Reinforcement learning from very few samples, by learning what is similar."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if find_spec("holler._status") is None:
    raise ImportError("this checkout of holler is not built: run `pip install -e .` in it")

from holler import envs as envs  # registers the holler/… ids with Gymnasium

if TYPE_CHECKING:
    from holler.agents.agent import Agent
    from holler.agents.episodes import collect, evaluate
    from holler.agents.finite.capi import CAPI
    from holler.agents.finite.mancapi import ManCAPI
    from holler.agents.finite.q_learning import QLearning
    from holler.agents.finite.value_iteration import value_iteration
    from holler.agents.fitted_rmax import FittedRMax
    from holler.agents.loading import load
    from holler.agents.sarsa import Sarsa
    from holler.data.logs import read_log
    from holler.data.transitions import Transitions
    from holler.index.casebase import CaseBase
    from holler.index.kdtree import KDTree
    from holler.metric.learner import Holler
    from holler.metric.logdet import LogDetMetric

# Each name is imported on first use, so that a simulator never waits for scikit-learn or pandas.
_HOMES = {
    "Agent": "agents.agent",
    "CAPI": "agents.finite.capi",
    "CaseBase": "index.casebase",
    "FittedRMax": "agents.fitted_rmax",
    "Holler": "metric.learner",
    "KDTree": "index.kdtree",
    "LogDetMetric": "metric.logdet",
    "ManCAPI": "agents.finite.mancapi",
    "QLearning": "agents.finite.q_learning",
    "Sarsa": "agents.sarsa",
    "Transitions": "data.transitions",
    "collect": "agents.episodes",
    "evaluate": "agents.episodes",
    "load": "agents.loading",
    "read_log": "data.logs",
    "value_iteration": "agents.finite.value_iteration",
}

__all__ = [
    "CAPI",
    "Agent",
    "CaseBase",
    "FittedRMax",
    "Holler",
    "KDTree",
    "LogDetMetric",
    "ManCAPI",
    "QLearning",
    "Sarsa",
    "Transitions",
    "collect",
    "evaluate",
    "load",
    "read_log",
    "value_iteration",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'holler' has no attribute {name!r}")
    return getattr(import_module(f"holler.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
