"""The experiments of Taylor, Kulis and Sha: six mountain cars, with and without a metric."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from holler.data.results import Results
    from holler.report.page import Section

TASKS = {
    "standard": "2D",
    "scaled": "Scaled",
    "noisy": "Noisy",
    "convoluted": "Convoluted",
    "irrelevant": "Irrelevant",
    "4d": "4D",
}
UNDISCOUNTED = {"gamma": 1, "v_max": 0}
SETTINGS_2D = {"model_breadth": 0.03, "resolution_factor": 5, "min_fraction": 0.01}
SETTINGS_4D = {"model_breadth": 0.3, "resolution_factor": 3, "min_fraction": 0.3}


def kernel(agent: Any, env: Any) -> dict[str, Any]:
    """Record the matrix K of a Fitted R-max agent's last kernel, exp(−xᵀKx)."""
    return {"kernel": agent.metric / agent.model_breadth**2}


def _fitted_rmax(**args: Any) -> dict[str, Any]:
    return {"class": "FittedRMax", "args": UNDISCOUNTED | args, "record": kernel}


def _euclidean() -> dict[str, Any]:
    return _fitted_rmax(metric=np.eye(2), **SETTINGS_2D) | {
        "tasks": {
            "irrelevant": {"args": {"metric": np.eye(3)}},
            "4d": {"args": SETTINGS_4D | {"metric": np.eye(4)}},
        }
    }


def _paper(episodes: int, **metric: Any) -> dict[str, Any]:
    """The published recipe, which learns from the neutral action alone."""
    return _fitted_rmax(**SETTINGS_2D) | {
        "metric": {"episodes": episodes, "args": {"recipe": "paper", "action": 1}, **metric},
        "tasks": {"4d": {"args": SETTINGS_4D, "metric": {"args": {"action": 0}}}},
    }


def _sarsa() -> dict[str, Any]:
    """Sarsa as the agents that the paper cites set it."""
    plane = {"tilings": 10, "alpha": 0.5, "trace_decay": 0.9, "epsilon": 0.01, "epsilon_decay": 1}
    space = {
        "tilings": 16,
        "alpha": 0.2,
        "trace_decay": 0.95,
        "epsilon": 0.5,
        "epsilon_decay": 0.99,
    }
    return {"class": "Sarsa", "args": plane | {"gamma": 1}, "tasks": {"4d": {"args": space}}}


DESCRIPTION: dict[str, Any] = {
    "title": "HOLLER on six mountain cars",
    "trials": 10,
    "episodes": 100,
    "tasks": {
        name: {
            "env": f"holler/MountainCar{variant}-v0",
            "per_trial": {"start_offset": {"uniform": [-0.005, 0.005]}},
        }
        | ({"episodes": 250} if name == "4d" else {})
        for name, variant in TASKS.items()
    },
    "agents": {
        "euclidean": _euclidean(),
        "paper-1": _paper(1),
        "paper-5": _paper(5),
        "paper-10": _paper(10),
        "isotropic-5": _paper(5, control="isotropic"),
        "sarsa": _sarsa(),
        "standardised": _fitted_rmax()
        | {"metric": {"episodes": 1, "ingest": True, "control": "standardised"}},
        "holler-1": _fitted_rmax() | {"metric": {"episodes": 1, "ingest": True}},
        "holler-online": _fitted_rmax(metric="learn"),
        "agent": {"class": "Agent"},
    },
}


def sections(results: Results) -> list[Section]:
    """Table 1, Figures 1 to 3 and the learned metrics."""
    from holler.experiments.papers import mountain_car_report  # imports Matplotlib

    return mountain_car_report.sections(results)
