import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from holler.runtime._core import Core

ENTRY: np.dtype[np.void]

@disjoint_base
class QLearningCore(Core):
    def __new__(
        cls,
        obs_dim: int,
        n_actions: int,
        gamma: float,
        epsilon: float,
        learning_rate: float,
        seed: int,
    ) -> QLearningCore: ...
    def state(self) -> tuple[NDArray[np.float64], NDArray[np.void], NDArray[np.uint64]]: ...
    def restore(
        self, states: NDArray[np.float64], entries: NDArray[np.void], words: NDArray[np.uint64]
    ) -> None: ...
