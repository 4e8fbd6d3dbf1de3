"""Sarsa(λ) with tile coding, the model-free baseline of the HOLLER paper."""

from typing import Any

import numpy as np
from gymnasium import Space

from holler._checks import number, whole
from holler.baselines import geometry
from holler.baselines._sarsa import SarsaCore
from holler.data.arrays import Floats
from holler.data.stored import Exchange
from holler.index.mahalanobis import Metric
from holler.runtime.base import BaseAgent
from holler.runtime.discounting import discount, horizon
from holler.runtime.driver import UNLIMITED, Env

MAX_WEIGHTS = 2**22
SETTLED = 20_000  # samples, after which the range of an unbounded column is taken as known


class Sarsa(BaseAgent):
    """Sarsa(λ) with replacing traces over tile coding, for Box observations and Discrete actions.

    Parameters
    ----------
    env : gymnasium.Env or str, optional
        The task, or its id. Without it, give ``observation_space`` and ``action_space``.
    metric : matrix or fitted learner, optional
        Lays the tiles in that metric's space. It sets their shape, and ``tiles`` their volume.
    tiles : float, optional
        How many tiles span each column's range: 8, or fewer above 4 dimensions. Where a column
        has no bounds, or a metric is given, the range is that of the first 20,000 samples.
    tilings : int, optional
        The number of overlapping grids: 16, or 32 above 4 dimensions.
    alpha : float
        The step size, shared among the tilings.
    trace_decay : float
        λ.
    epsilon, epsilon_decay : float
        The chance of a random action, and the factor by which each episode shrinks it.
    gamma : float, optional
        The discount: 1 − 1/n for a step limit of n from 10 to 1,000, and 0.99 without a limit.
    seed : int, optional

    Examples
    --------
    >>> agent = holler.Sarsa("MountainCar-v0", seed=0).learn(episodes=200)
    >>> bool(agent.episode_returns[-10:].mean() > -180)
    True
    """

    _core: SarsaCore

    def __init__(
        self,
        env: Env | str | None = None,
        *,
        metric: Metric = None,
        tiles: float | None = None,
        tilings: int | None = None,
        alpha: float = 0.5,
        trace_decay: float = 0.9,
        epsilon: float = 0.1,
        epsilon_decay: float = 0.98,
        gamma: float | None = None,
        seed: int | None = None,
        observation_space: Space[Any] | None = None,
        action_space: Space[Any] | None = None,
    ) -> None:
        super().__init__(
            env, observation_space=observation_space, action_space=action_space, seed=seed
        )
        self._metric, self._factor = geometry.read_metric(metric, self._observations.size)
        dim = self._observations.size if self._factor is None else len(self._factor)
        tiles = min(8, 4096 ** (1 / dim)) if tiles is None else tiles
        tilings = (16 if dim <= 4 else 32) if tilings is None else tilings
        self._tiles = number(tiles, "tiles", 0.01, 1e6)
        self._learning = {
            "tilings": whole(tilings, "tilings", 1, 256),
            "alpha": number(alpha, "alpha", 0, 1),
            "trace_decay": number(trace_decay, "trace_decay", 0, 1),
            "epsilon": number(epsilon, "epsilon", 0, 1),
            "epsilon_decay": number(epsilon_decay, "epsilon_decay", 0, 1),
            "gamma": discount(gamma, self._step_limit),
        }
        self._horizon = horizon(self._learning["gamma"], self._step_limit)
        self._core = self._new_core(*self._projection(np.empty((0, 0)))[:2])
        if metric is not None or geometry.unbounded(self._observations).any():
            self._next_refit = geometry.FIRST_REFIT
        else:
            self._core.forget()

    def _projection(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        middle, half = geometry.extent(self._observations, rows, bounds=self._factor is None)
        factor = geometry.by_range(half) if self._factor is None else self._factor
        radius = geometry.radius(factor, half) or np.abs(factor).max()  # if nothing has moved yet
        return factor * self._tiles / 2 / radius, middle, half

    def _new_core(self, matrix: Floats, origin: Floats) -> SarsaCore:
        n_actions = self._actions.count
        sizes = {
            "n_actions": n_actions,
            "max_tiles": MAX_WEIGHTS // n_actions,
            "horizon": self._horizon,
        }
        return SarsaCore(self._learning | sizes, matrix, origin, self._core_seed)

    def _refit(self) -> int:
        """Lay the tiles anew if the range has grown, and learn again from the samples so far."""
        if not len(rows := self._core.rows) and self._samples >= SETTLED:
            return UNLIMITED  # Ctrl-C came just after they were forgotten
        matrix, origin, half = self._projection(rows)
        if geometry.distortion(self._core.matrix, matrix, half) > 1.2:
            core = self._new_core(matrix, origin)
            core.rng = self._core.rng
            core.feed(rows)
            self._core = core
        if self._samples < SETTLED:
            return min(self._samples * 3 // 2, SETTLED)
        self._core.forget()
        return UNLIMITED

    def _settings(self) -> dict[str, Any]:
        return self._learning | {"metric": self._metric, "tiles": self._tiles}

    def _exchange(self, io: Exchange) -> None:
        self._horizon = io("horizon", self._horizon, within=(1, 1e19))
        matrix, origin = io("matrix", self._core.matrix, None), io("origin", self._core.origin)
        if io.loading:
            self._core = self._new_core(matrix, origin)
        self._core.exchange(io)
