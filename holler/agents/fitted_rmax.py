"""Fitted R-max, the instance-based learner that the HOLLER paper gives its metrics to."""

import math
from typing import Any

import numpy as np
from gymnasium import Space

from holler.agents import geometry
from holler.agents._fitted_rmax import FittedRMaxCore
from holler.agents.base import BaseAgent
from holler.agents.driver import UNLIMITED, Env
from holler.agents.settings import discount, horizon, number, take_rows, whole
from holler.agents.spaces import Floats
from holler.agents.stored import Arrays, take
from holler.index.mahalanobis import Metric

MAX_CHOICES = 1_000_000  # nodes times actions
SWEEPS = 200


class FittedRMax(BaseAgent):
    """Fitted R-max, for Box observations and Discrete actions."""

    _core: FittedRMaxCore

    def __init__(
        self,
        env: Env | str | None = None,
        *,
        metric: Metric = None,
        model_breadth: float | None = None,
        resolution_factor: float | None = None,
        min_fraction: float = 0.01,
        gamma: float | None = None,
        v_max: float | None = None,
        tolerance: float = 0.01,
        planning_steps: int = 1000,
        seed: int | None = None,
        observation_space: Space[Any] | None = None,
        action_space: Space[Any] | None = None,
    ) -> None:
        super().__init__(
            env, observation_space=observation_space, action_space=action_space, seed=seed
        )
        self._metric, self._factor = geometry.read_metric(metric, self._observations.size)
        self._breadth = model_breadth and number(model_breadth, "model_breadth", 1e-100, 1e100)
        self._resolution = resolution_factor and number(
            resolution_factor, "resolution_factor", -300, 300
        )
        self._v_max = v_max and number(v_max, "v_max", -1e100, 1e100)
        self._planning = {
            "min_fraction": number(min_fraction, "min_fraction", 0, 0.5),
            "gamma": discount(gamma, self._step_limit),
            "tolerance": number(tolerance, "tolerance", 0, 1e6),
            "planning_steps": whole(planning_steps, "planning_steps", 1, 10**6),
        }
        self._horizon = horizon(self._planning["gamma"], self._step_limit)
        self._core = self._new_core(*self._projection(np.empty((0, 0)))[:2])
        if metric is None and geometry.unbounded(self._observations).any():
            self._next_refit = geometry.FIRST_REFIT

    def _lengths(self, dim: int) -> tuple[float, float]:
        breadth = self._breadth or (
            0.03 if self._factor is not None else max(0.1, 2 / 400 ** (1 / dim))
        )
        return breadth, breadth / 2 if self._resolution is None else 2.0**-self._resolution

    def _projection(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        middle, half = geometry.extent(self._observations, rows)
        if self._factor is None:
            factor = geometry.unit_volume(None, half)
        else:
            factor, middle = self._factor, np.zeros_like(middle)
        return factor / self._lengths(len(factor))[1], middle, half

    def _new_core(self, matrix: Floats, origin: Floats) -> FittedRMaxCore:
        breadth, spacing = self._lengths(len(matrix))
        settings = self._planning | {
            "n_actions": self._actions.count,
            "max_nodes": MAX_CHOICES // self._actions.count,
            "breadth": breadth / spacing,
            "horizon": self._horizon,
            "v_max": math.nan if self._v_max is None else self._v_max,
        }
        return FittedRMaxCore(settings, matrix, origin, self._core_seed)

    def _refit(self) -> int:
        rows = self._core.rows
        matrix, origin, half = self._projection(rows)
        if geometry.distortion(self._core.matrix, matrix, half) > 1.2:
            core = self._new_core(matrix, origin)
            core.rng = self._core.rng
            core.remember(rows)
            core.plan(SWEEPS)
            self._core = core
        return min(self._samples * 3 // 2, UNLIMITED)

    def _settings(self) -> dict[str, Any]:
        return self._planning | {
            "metric": self._metric,
            "model_breadth": self._breadth,
            "resolution_factor": self._resolution,
            "v_max": self._v_max,
        }

    def _state(self) -> Arrays:
        core = self._core
        shared = {"matrix": core.matrix, "origin": core.origin, "rng": core.rng}
        return core.state() | shared | {"horizon": np.array(self._horizon)}

    def _restore(self, arrays: Arrays) -> None:
        size = self._observations.size
        self._horizon = take(arrays, "horizon", float, within=(1, 1e19)).item()
        matrix = take(arrays, "matrix", float, None, size)
        core = self._new_core(matrix, take(arrays, "origin", float, size))
        core.rng = take(arrays, "rng", np.uint64, 4)
        nodes = take(arrays, "nodes", float, None, len(matrix), within=(-1e15, 1e15))
        core.restore(
            take_rows(arrays, size, core.n_actions),
            nodes,
            take(arrays, "modelled", np.int64, within=(0, len(nodes))).item(),
            take(arrays, "values", float, len(nodes)),
            take(arrays, "q", float, len(nodes), core.n_actions),
            take(arrays, "priorities", float, len(nodes), within=(0, 1e300)),
        )
        self._core = core
