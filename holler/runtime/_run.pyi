from collections.abc import Callable
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from holler.data.arrays import Floats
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
    def observe(self, agent: Core, row: Floats, verdict: tuple[bool, bool, bool]) -> None: ...
    def ingest(self, agent: Core, rows: Floats) -> None: ...
    def abandon(self) -> None: ...
    obs: Final[Floats]
    steps: Final[int]
    n_episodes: Final[int]
    episodes: Final[NDArray[np.void]]
    recorded: Final[Floats]
    running: Final[bool]
    def exchange(self, io: Exchange) -> None: ...
    def exchange_doubts(self, io: Exchange) -> None: ...

@disjoint_base
class CallbackPolicy(Core):
    def __new__(
        cls,
        choose: Callable[[Floats, NDArray[np.uint8]], Floats],
        obs_dim: int,
        action_dim: int,
        n_actions: int,
    ) -> CallbackPolicy: ...
