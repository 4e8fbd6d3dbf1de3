from collections.abc import Mapping
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from holler.baselines.finite._mdp import Mdp
from holler.data.arrays import Floats
from holler.data.stored import Exchange
from holler.runtime._core import Core

RETRIEVALS: dict[str, int]

@disjoint_base
class CapiCore(Core):
    def __new__(
        cls,
        mdp: Mdp,
        settings: Mapping[str, Any],
        lowest_reward: float,
        compiled: tuple[NDArray[np.int32], Floats] | None,
        seed: int,
    ) -> CapiCore: ...
    mdp: Final[Mdp]
    floor: Final[float]
    def cases(self) -> tuple[NDArray[np.int32], Floats]: ...
    def consulted_states(self) -> NDArray[np.bool_]: ...
    def exchange(self, io: Exchange) -> None: ...
    def estimate(self, obs: Floats) -> float: ...
    def project(self, obs: Floats) -> list[dict[str, Any]]: ...
    def neighbours(self, obs: Floats) -> list[tuple[int, float]]: ...
