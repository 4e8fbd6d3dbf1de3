from typing import Final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from holler.data.arrays import Floats
from holler.data.stored import Exchange
from holler.runtime._core import Core

def surprises(
    rows: Floats,
    starts: Floats,
    actions: NDArray[np.int32],
    ends: Floats,
    follows: NDArray[np.uint8],
) -> Floats: ...

@disjoint_base
class FittedRMaxCore(Core):
    def __new__(
        cls,
        settings: dict[str, float],
        matrix: Floats,
        origin: Floats,
        box: Floats,
        filter: Floats,
        seed: int,
    ) -> FittedRMaxCore: ...
    filter: Final[Floats]
    def remember(self, rows: Floats) -> None: ...
    def plan(self, updates: int) -> None: ...
    def exchange(self, io: Exchange) -> None: ...
