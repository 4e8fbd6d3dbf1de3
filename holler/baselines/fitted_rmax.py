"""Fitted R-max, the instance-based learner that the HOLLER paper gives its metrics to."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import Space

from holler._checks import number, whole
from holler.baselines import geometry
from holler.baselines._fitted_rmax import FittedRMaxCore
from holler.baselines.denoising import fit_filter
from holler.data.arrays import Floats
from holler.data.stored import Exchange
from holler.data.transitions import Transitions
from holler.index.mahalanobis import Metric
from holler.runtime.base import BaseAgent
from holler.runtime.discounting import discount, horizon
from holler.runtime.driver import UNLIMITED, Env
from holler.runtime.rows import from_rows
from holler.runtime.spaces import LARGEST

PAPER_BREADTH = 0.03
KERNELS_PER_DIMENSION = 50  # that fill the space by default: each must be explored
MIN_FRACTION, NOISY_MIN_FRACTION = 0.1, 0.03  # more neighbours average out noise, but take time
MOST_NODES = 30_000  # that the default spacing aims for
MAX_CHOICES = 1_000_000  # nodes times actions
FULL_PLAN = 1000  # updates of each choice, after a log is ingested or the metric changes
NOTICEABLE = 1.3  # the factor by which some distance must change for the lattice to be laid anew
FIRST_FIT, FEWEST_SETTLED, LAST_FIT = 128, 4000, 50_000  # samples


class KernelSpace(NamedTuple):
    """The space of the kernel and the lattice: ``factor @ (obs - origin)``."""

    factor: Floats
    origin: Floats
    breadth: float
    spacing: float

    @property
    def matrix(self) -> Floats:
        """The factor in units of the spacing, which C works in."""
        return self.factor / self.spacing

    @property
    def kernel(self) -> Floats:
        """The factor in units of the breadth."""
        return self.factor / self.breadth


class FittedRMax(BaseAgent):
    """Fitted R-max, for Box observations and Discrete actions.

    It models each action by the stored transitions nearby, plans on a lattice, and takes an action
    that has too few of them to be worth the most that anything can be. So it goes wherever it has
    not been, and its greedy policy does too until it has seen all that it can reach.

    Parameters
    ----------
    env : gymnasium.Env or str, optional
        The task, or its id. Without it, give ``observation_space`` and ``action_space``.
    metric : matrix, fitted learner or "learn", optional
        The matrix W of the distance between raw observations. By default each column is mapped to
        [-1, 1] by its bounds or, if it has none, by the range seen so far. "learn" fits `Holler`
        to the agent's own transitions until the metric settles.
    model_breadth : float, optional
        A transition at distance d weighs exp(−d²/model_breadth²). With a given metric it is 0.03,
        which `Holler` scales its matrix for. Otherwise it is 0.2 in two dimensions, and grows.
        Left to choose it, the agent also filters its readings if it finds them noisy.
    resolution_factor : float, optional
        The lattice's spacing is 2 to the minus this. By default it follows the breadth.
    min_fraction : float, optional
        Neighbours are taken, nearest first, until one would add less than this share of weight.
        By default it is 0.1, or 0.03 while the readings are filtered.
    gamma : float, optional
        The discount: 1 − 1/n for a step limit of n from 10 to 1,000, and 0.99 without a limit.
    v_max : float, optional
        The value of an unknown action. By default, the most that the rewards seen could add up to.
    tolerance : float
        How far planning may lag, as a share of the mean size of a reward. 0 is exact.
    planning_steps : int
        How many action values may be updated after a step. The rest wait for the next.
    seed : int, optional

    Examples
    --------
    >>> agent = holler.FittedRMax("holler/MountainCar2D-v0", seed=0).learn(episodes=20)
    >>> bool(agent.episode_returns[-5:].mean() > -130)
    True
    """

    _core: FittedRMaxCore

    def __init__(
        self,
        env: Env | str | None = None,
        *,
        metric: Metric | Literal["learn"] = None,
        model_breadth: float | None = None,
        resolution_factor: float | None = None,
        min_fraction: float | None = None,
        gamma: float | None = None,
        v_max: float | None = None,
        tolerance: float = 0.1,
        planning_steps: int = 700,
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
        matrix, factor = geometry.read_metric(
            None if isinstance(metric, str) else metric, self._observations.size
        )
        self._given = matrix is not None
        self._chosen: dict[str, Any] = {
            "metric": "learn" if self._learning else matrix,
            "model_breadth": _optional(model_breadth, "model_breadth", 1e-50, 1e50),
            "resolution_factor": _optional(resolution_factor, "resolution_factor", -160, 160),
            "min_fraction": _optional(min_fraction, "min_fraction", 0, 0.5),
            "gamma": discount(gamma, self._step_limit),
            "v_max": _optional(v_max, "v_max", -1e100, 1e100),
            "tolerance": number(tolerance, "tolerance", 0, 10),
            "planning_steps": whole(planning_steps, "planning_steps", 1, 10**7),
        }
        self._horizon = horizon(self._chosen["gamma"], self._step_limit)
        self._mean = np.empty((0, self._observations.size)) if factor is None else factor
        self._fits = 0
        self._layout = self._lay_out(factor, np.empty((0, 0)))
        self._core = self._new_core(self._layout)
        self._ranging = metric is None and geometry.unbounded(self._observations).any()
        self._filtering = self._learning or model_breadth is None
        if self._ranging or self._filtering:
            self._next_refit = geometry.FIRST_REFIT

    @property
    def metric(self) -> Floats:
        """The matrix W in use, on raw observations. ``model_breadth`` is in its units."""
        return self._layout.factor.T @ self._layout.factor

    @property
    def model_breadth(self) -> float:
        """The breadth of the kernel in use."""
        return self._layout.breadth

    def _after_ingest(self) -> None:
        super()._after_ingest()
        self._core.plan(FULL_PLAN)

    def _lay_out(self, factor: Floats | None, rows: Floats) -> KernelSpace:
        """Choose what the user has not, for a metric's factor and the transitions so far."""
        breadth, resolution = self._chosen["model_breadth"], self._chosen["resolution_factor"]
        origin, half = geometry.extent(self._observations, rows)
        measured = factor is not None
        factor = geometry.by_range(half) if factor is None else geometry.upright(factor, half)
        dim, side = len(factor), 2 * geometry.radius(factor, half)
        if breadth is None:
            affordable = (side or 2) / min(20, (KERNELS_PER_DIMENSION * dim) ** (1 / dim))
            breadth = PAPER_BREADTH if self._given else affordable
            if measured and not self._given:
                breadth = min(PAPER_BREADTH, affordable)
        if resolution is None:
            # A large space gets a coarser lattice, but by half at most: its bounds may be loose.
            fine = breadth * dim / 12
            across = np.clip(MOST_NODES ** (1 / dim) - 2, 1, 110)  # a node lies beyond each end
            spacing = float(min(np.clip(side / across, fine, 2 * fine), breadth))
        else:
            spacing = 2.0**-resolution
        return KernelSpace(
            factor, np.zeros_like(origin) if self._given else origin, breadth, spacing
        )

    def _new_core(self, layout: KernelSpace, filter_rows: Floats | None = None) -> FittedRMaxCore:
        chosen, matrix = self._chosen, layout.matrix
        settings = chosen | {
            "n_actions": self._actions.count,
            "max_nodes": MAX_CHOICES // self._actions.count,
            "breadth": layout.breadth / layout.spacing,
            "staleness": min(5 * chosen["tolerance"], 0.5),
            "horizon": self._horizon,
            "v_max": math.nan if chosen["v_max"] is None else chosen["v_max"],
        }
        box = geometry.bounding_box(self._observations, matrix, layout.origin)
        if filter_rows is None:
            filter_rows = np.empty((0, len(matrix)))
        if chosen["min_fraction"] is None:
            settings["min_fraction"] = NOISY_MIN_FRACTION if len(filter_rows) else MIN_FRACTION
        return FittedRMaxCore(settings, matrix, layout.origin, box, filter_rows, self._core_seed)

    def _refit(self) -> int:
        """Lay the lattice anew, with every instance, if the metric, a range or the filter moves."""
        rows, layout, mean, fits = self._core.rows, self._layout, self._mean, self._fits
        log = from_rows(rows, self._observations, self._actions)
        half = geometry.extent(self._observations, rows)[1]
        if self._learning and len(rows) >= FIRST_FIT:
            mean, fits = self._average_in(log, half)
        wanted = self._lay_out(mean if len(mean) else None, rows)
        changed = geometry.distortion(layout.kernel, wanted.kernel, half) > NOTICEABLE
        layout, filter_rows = wanted if changed else layout, None
        if self._filtering and len(rows) >= FIRST_FIT:
            filter_rows = fit_filter(log, layout.matrix, layout.origin, self._actions)
        if changed or filter_rows is not None or len(self._core.filter):
            core = self._new_core(layout, filter_rows)
            core.rng = self._core.rng
            core.remember(rows)
            core.plan(FULL_PLAN)
            self._core, self._layout = core, layout
        self._mean, self._fits = mean, fits
        settled = len(rows) >= (LAST_FIT if changed else FEWEST_SETTLED)
        return UNLIMITED if settled and not self._ranging else 2 * self._samples

    def _average_in(self, log: Transitions, half: Floats) -> tuple[Floats, int]:
        """Fit a metric. Give the mean of those that have kept its columns, and their number."""
        from holler.metric.learner import Holler  # imports scikit-learn, which is slow

        try:
            factor = Holler(seed=self._core_seed).fit(log).components_
        except ValueError:  # nothing to learn from yet
            return self._mean, self._fits
        mean = geometry.blend(self._mean, factor, half, 1 / (self._fits + 1))
        return (factor, 1) if mean is None else (mean, self._fits + 1)

    def _settings(self) -> dict[str, Any]:
        return self._chosen

    def _exchange(self, io: Exchange) -> None:
        layout, wide, sizes = self._layout, (-1e200, 1e200), (1e-60, 1e60)
        self._horizon = io("horizon", self._horizon, within=(1, 1e19))
        self._mean = io("mean", self._mean, None, within=wide)
        self._fits = io("fits", np.int64(self._fits), within=(0, 64 * len(self._mean)))
        self._layout = layout = KernelSpace(
            io("factor", layout.factor, None, within=wide),
            io("origin", layout.origin, within=(-LARGEST, LARGEST)),
            io("breadth", layout.breadth, within=sizes),
            io("spacing", layout.spacing, within=sizes),
        )
        dim = len(layout.factor)
        filter_rows = io("filter", self._core.filter, None, dim)
        if len(filter_rows) not in (0, 1 + dim + self._actions.count):
            raise ValueError("the filter does not fit the metric")
        if io.loading:
            self._core = self._new_core(layout, filter_rows)
        self._core.exchange(io)


def _optional(value: Any, name: str, low: float, high: float) -> float | None:
    return None if value is None else number(value, name, low, high)
