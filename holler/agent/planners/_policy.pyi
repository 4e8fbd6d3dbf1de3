from typing import Self

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from holler.data.arrays import Floats
from holler.model._networks import Loss, Network, Stepper
from holler.model.scales import ActionScales, Scales, Singles

@disjoint_base
class Policy(Loss):
    def __new__(
        cls, network: Network, scales: Scales, actions: ActionScales, entropy: float = 0
    ) -> Self: ...
    @property
    def network(self) -> Network: ...
    @property
    def scales(self) -> Scales: ...
    @property
    def actions(self) -> ActionScales: ...
    def act(self, obs: Floats, mask: NDArray[np.uint8] | None = None) -> Floats: ...
    def imagine(
        self,
        model: Stepper,
        first: Singles,
        starts: Singles,
        length: int,
        hold: int,
        seed: int,
        greedy: bool = False,
        threads: int = 1,
        most_doubt: float = ...,
    ) -> tuple[Singles, Singles, Singles, NDArray[np.int32], Singles, Singles]: ...
