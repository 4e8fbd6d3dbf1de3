from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from holler.agents._core import Core
from holler.agents.spaces import Floats

@disjoint_base
class FittedRMaxCore(Core):
    rng: NDArray[np.uint64]
    def __new__(
        cls, settings: dict[str, float], matrix: Floats, origin: Floats, seed: int
    ) -> FittedRMaxCore: ...
    @property
    def matrix(self) -> Floats: ...
    @property
    def origin(self) -> Floats: ...
    @property
    def rows(self) -> Floats: ...
    def remember(self, rows: Floats) -> None: ...
    def plan(self, sweeps: int) -> None: ...
    def state(self) -> dict[str, NDArray[Any]]: ...
    def restore(
        self,
        rows: Floats,
        nodes: Floats,
        modelled: int,
        values: Floats,
        q: Floats,
        priorities: Floats,
    ) -> None: ...
