from typing_extensions import disjoint_base

from holler.data.stored import Exchange
from holler.runtime._core import Core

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
    def exchange(self, io: Exchange) -> None: ...
