from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from holler.data.arrays import Floats
from holler.runtime._core import Core

@disjoint_base
class SarsaCore(Core):
    rows: Floats
    rng: NDArray[np.uint64]
    def __new__(
        cls, settings: dict[str, float], matrix: Floats, origin: Floats, seed: int
    ) -> SarsaCore: ...
    @property
    def matrix(self) -> Floats: ...
    @property
    def origin(self) -> Floats: ...
    def forget(self) -> None: ...
    def state(self) -> dict[str, NDArray[Any]]: ...
    def restore(
        self,
        keys: NDArray[np.uint64],
        weights: Floats,
        eligible: NDArray[np.int32],
        traces: Floats,
        open_obs: Floats,
        open_error: Floats,
        prior: Floats,
        epsilon: float,
    ) -> None: ...
