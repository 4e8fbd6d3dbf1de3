from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from holler.baselines.finite._mdp import Mdp
from holler.data.stored import Exchange
from holler.runtime._core import Core

RETRIEVALS: dict[str, int]
RECORD: np.dtype[np.void]

@disjoint_base
class CapiCore(Core):
    def __new__(
        cls,
        mdp: Mdp,
        settings: Mapping[str, Any],
        lowest_reward: float,
        embedding: NDArray[np.float64] | None,
        seed: int,
    ) -> CapiCore: ...
    @property
    def mdp(self) -> Mdp: ...
    @property
    def floor(self) -> float: ...
    def cases(self) -> tuple[NDArray[np.int32], NDArray[np.float64]]: ...
    def consulted(self) -> NDArray[np.bool_]: ...
    def exchange(self, io: Exchange) -> None: ...
    def estimate(self, obs: NDArray[np.float64]) -> float: ...
    def project(self, obs: NDArray[np.float64]) -> list[dict[str, Any]]: ...
    def neighbours(self, obs: NDArray[np.float64]) -> list[tuple[int, float]]: ...
