from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from holler.data.arrays import Floats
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
    rng: NDArray[np.uint64]
    def __new__(
        cls,
        settings: dict[str, float],
        matrix: Floats,
        origin: Floats,
        box: Floats,
        filter: Floats,
        seed: int,
    ) -> FittedRMaxCore: ...
    @property
    def matrix(self) -> Floats: ...
    @property
    def origin(self) -> Floats: ...
    @property
    def box(self) -> Floats: ...
    @property
    def filter(self) -> Floats: ...
    @property
    def rows(self) -> Floats: ...
    def remember(self, rows: Floats) -> None: ...
    def plan(self, updates: int) -> None: ...
    def state(self) -> dict[str, NDArray[Any]]: ...
    def restore(
        self,
        rows: Floats,
        nodes: Floats,
        modelled_at: NDArray[np.int32],
        slack: NDArray[np.float32],
        values: Floats,
        q: Floats,
        priorities: NDArray[np.uint8],
        cursor: int,
    ) -> None: ...
