"""Fitted R-max, the instance-based learner that the HOLLER paper gives its metrics to."""

import math
from typing import Any, Literal, Self

import numpy as np
from gymnasium import Space

from holler.agents import geometry
from holler.agents._fitted_rmax import FittedRMaxCore
from holler.agents.base import BaseAgent
from holler.agents.denoising import fit_filter
from holler.agents.driver import UNLIMITED, Env
from holler.agents.rows import from_rows
from holler.agents.settings import discount, horizon, number, take_rows, whole
from holler.agents.spaces import Floats
from holler.agents.stored import Arrays, take
from holler.data.transitions import Transitions
from holler.index.mahalanobis import Metric

PAPER_BREADTH = 0.03
MAX_CHOICES = 1_000_000  # nodes times actions
FULL_PLAN = 1000  # updates of each choice, after a log is ingested or the metric changes
NOTICEABLE = 1.3  # the factor by which some distance must change for the lattice to be laid anew
FIRST_FIT, FEWEST_SETTLED, LAST_FIT = 128, 2000, 50_000  # samples, for metric="learn"


class FittedRMax(BaseAgent):
    """Fitted R-max, for Box observations and Discrete actions."""

    _core: FittedRMaxCore

    def __init__(
        self,
        env: Env | str | None = None,
        *,
        metric: Metric | Literal["learn"] = None,
        model_breadth: float | None = None,
        resolution_factor: float | None = None,
        min_fraction: float = 0.1,
        gamma: float | None = None,
        v_max: float | None = None,
        tolerance: float = 0.1,
        planning_steps: int = 2000,
        seed: int | None = None,
        observation_space: Space[Any] | None = None,
        action_space: Space[Any] | None = None,
    ) -> None:
        super().__init__(
            env, observation_space=observation_space, action_space=action_space, seed=seed
        )
        self._learning = isinstance(metric, str)
        if isinstance(metric, str) and metric != "learn":
            raise ValueError(f"the only metric with a name is 'learn', not {metric!r}")
        matrix, self._factor = geometry.read_metric(
            None if isinstance(metric, str) else metric, self._observations.size
        )
        self._given = matrix is not None
        self._chosen: dict[str, Any] = {
            "metric": "learn" if self._learning else matrix,
            "model_breadth": _optional(model_breadth, "model_breadth", 1e-50, 1e50),
            "resolution_factor": _optional(resolution_factor, "resolution_factor", -160, 160),
            "min_fraction": number(min_fraction, "min_fraction", 0, 0.5),
            "gamma": discount(gamma, self._step_limit),
            "v_max": _optional(v_max, "v_max", -1e100, 1e100),
            "tolerance": number(tolerance, "tolerance", 0, 10),
            "planning_steps": whole(planning_steps, "planning_steps", 1, 10**7),
        }
        self._horizon = horizon(self._chosen["gamma"], self._step_limit)
        self._core = self._new_core(*self._projection(self._factor, np.empty((0, 0))))
        if self._learning or (not self._given and geometry.unbounded(self._observations).any()):
            self._next_refit = geometry.FIRST_REFIT

    @property
    def metric(self) -> Floats:
        """The matrix W in use, on raw observations. ``model_breadth`` is in its units."""
        matrix = self._core.matrix
        factor = matrix * self._lengths(len(matrix))[1]
        return factor.T @ factor

    @property
    def model_breadth(self) -> float:
        """The breadth of the kernel in use."""
        return self._lengths(len(self._core.matrix))[0]

    def ingest(self, log: Transitions) -> Self:
        """Learn from a log, without any step in the environment, and plan until values settle."""
        with self._lock:
            super().ingest(log)
            self._core.plan(FULL_PLAN)
        return self

    def _lengths(self, dim: int) -> tuple[float, float]:
        """The kernel's breadth and the lattice's spacing, in a space of ``dim`` dimensions."""
        breadth, resolution = self._chosen["model_breadth"], self._chosen["resolution_factor"]
        if breadth is None:
            # About 50 kernels for each dimension fill [-1, 1]ᵈ, so exploring it stays affordable.
            breadth = PAPER_BREADTH if self._given else max(0.1, 2 / (50 * dim) ** (1 / dim))
        return breadth, breadth / max(12 / dim, 1.5) if resolution is None else 2.0**-resolution

    def _projection(self, factor: Floats | None, rows: Floats) -> tuple[Floats, Floats]:
        """The matrix and origin that make the lattice's spacing 1."""
        origin, half = geometry.extent(self._observations, rows)
        if factor is None or not self._given:
            factor = geometry.unit_volume(factor, half)
        else:
            origin = np.zeros_like(origin)
        return factor / self._lengths(len(factor))[1], origin

    def _new_core(
        self, matrix: Floats, origin: Floats, filter_rows: Floats | None = None
    ) -> FittedRMaxCore:
        breadth, spacing = self._lengths(len(matrix))
        chosen = self._chosen
        settings = chosen | {
            "n_actions": self._actions.count,
            "max_nodes": MAX_CHOICES // self._actions.count,
            "breadth": breadth / spacing,
            "staleness": min(2.5 * chosen["tolerance"], 0.5),
            "horizon": self._horizon,
            "v_max": math.nan if chosen["v_max"] is None else chosen["v_max"],
        }
        box = geometry.bounding_box(self._observations, matrix, origin)
        if filter_rows is None:
            filter_rows = np.empty((0, len(matrix)))
        return FittedRMaxCore(settings, matrix, origin, box, filter_rows, self._core_seed)

    def _refit(self) -> int:
        """Lay the lattice anew, with every instance, if the metric or a range has changed."""
        old, rows = self._core, self._core.rows
        fitting = self._learning and len(rows) >= FIRST_FIT
        log = from_rows(rows, self._observations, self._actions)
        factor = self._fit_metric(log) if fitting else self._factor
        matrix, origin = self._projection(factor, rows)
        half = geometry.extent(self._observations, rows)[1]
        changed = geometry.distortion(old.matrix, matrix, half) > NOTICEABLE
        if not changed:
            factor, matrix, origin = self._factor, old.matrix, old.origin
        filter_rows = None
        if fitting or len(old.filter):
            filter_rows = fit_filter(log, matrix, origin, self._actions)
        if changed or (fitting and filter_rows is not None):
            core = self._new_core(matrix, origin, filter_rows)
            core.rng = old.rng
            core.remember(rows)
            core.plan(FULL_PLAN)
            self._core, self._factor = core, factor
        if len(rows) >= (LAST_FIT if changed else FEWEST_SETTLED):
            self._learning = False
        waiting = self._learning or geometry.unbounded(self._observations).any()
        return 2 * self._samples if waiting else UNLIMITED

    def _fit_metric(self, log: Transitions) -> Floats | None:
        from holler.metric.learner import Holler  # imports scikit-learn, which is slow

        try:
            return Holler(seed=self._core_seed).fit(log).components_
        except ValueError:  # nothing to learn from yet
            return self._factor

    def _settings(self) -> dict[str, Any]:
        return self._chosen

    def _state(self) -> Arrays:
        core = self._core
        return core.state() | {
            "matrix": core.matrix,
            "origin": core.origin,
            "filter": core.filter,
            "rng": core.rng,
            "horizon": np.array(self._horizon),
            "factor": core.matrix[:0] if self._factor is None else self._factor,
            "learning": np.array(self._learning),
        }

    def _restore(self, arrays: Arrays) -> None:
        size, n_actions = self._observations.size, self._actions.count
        self._horizon = take(arrays, "horizon", float, within=(1, 1e19)).item()
        self._learning = take(arrays, "learning", bool).item()
        factor = take(arrays, "factor", float, None, size)
        self._factor = factor if len(factor) else None
        matrix = take(arrays, "matrix", float, None, size)
        dim = len(matrix)
        filter_rows = take(arrays, "filter", float, None, dim)
        if len(filter_rows) not in (0, 1 + dim + n_actions):
            raise ValueError("the filter does not fit the metric")
        core = self._new_core(matrix, take(arrays, "origin", float, size), filter_rows)
        core.rng = take(arrays, "rng", np.uint64, 4)

        rows = take_rows(arrays, size, n_actions)
        nodes = take(arrays, "nodes", float, None, dim, within=(-1e15, 1e15))
        modelled_at = take(arrays, "modelled_at", np.int32, None, n_actions, within=(0, len(rows)))
        if len(modelled_at) > len(nodes):
            raise ValueError("there are more models than nodes")
        core.restore(
            rows,
            nodes,
            modelled_at,
            take(arrays, "slack", np.float32, *modelled_at.shape),
            take(arrays, "values", float, len(nodes)),
            take(arrays, "q", float, len(nodes), n_actions),
            take(arrays, "priorities", np.uint8, len(nodes), within=(0, 7)),
            take(arrays, "cursor", np.int32, within=(0, max(len(nodes) - 1, 0))).item(),
        )
        self._core = core


def _optional(value: Any, name: str, low: float, high: float) -> float | None:
    return None if value is None else number(value, name, low, high)
