from typing import Final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from holler.data.arrays import Floats

@disjoint_base
class Core:
    rng: NDArray[np.uint64]
    rows: Final[Floats]
    n_actions: Final[int]
    def act(self, obs: Floats, mask: NDArray[np.uint8]) -> Floats: ...
    def q_values(self, obs: Floats, masks: NDArray[np.uint8]) -> Floats: ...
    def feed(self, rows: Floats) -> None: ...
    def greedy(self, obs: Floats, masks: NDArray[np.uint8]) -> Floats: ...
