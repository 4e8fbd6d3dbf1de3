from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from holler.data.stored import Exchange
from holler.runtime._core import Core

@disjoint_base
class Run:
    ingested: int
    def __new__(cls, obs_dim: int, action_dim: int, seed: int) -> Run: ...
    def use_table(self, env: Any) -> None: ...
    def use_callbacks(
        self,
        reset: Callable[[int], tuple[Any, ...]],
        step: Callable[[list[float]], tuple[Any, ...]],
    ) -> None: ...
    def advance(
        self,
        agent: Core,
        steps: int,
        episodes: int,
        step_limit: int,
        greedy: bool = False,
        record: bool = False,
    ) -> None: ...
    def observe(self, agent: Core, row: NDArray[np.float64], faulty: bool) -> None: ...
    def ingest(self, agent: Core, rows: NDArray[np.float64]) -> None: ...
    def abandon(self) -> None: ...
    @property
    def obs(self) -> NDArray[np.float64]: ...
    @property
    def steps(self) -> int: ...
    @property
    def n_episodes(self) -> int: ...
    @property
    def episodes(self) -> NDArray[np.void]: ...
    @property
    def recorded(self) -> NDArray[np.float64]: ...
    @property
    def running(self) -> bool: ...
    def exchange(self, io: Exchange) -> None: ...

@disjoint_base
class CallbackPolicy(Core):
    def __new__(
        cls,
        choose: Callable[[NDArray[np.float64], NDArray[np.uint8]], NDArray[np.float64]],
        obs_dim: int,
        action_dim: int,
        n_actions: int,
    ) -> CallbackPolicy: ...
