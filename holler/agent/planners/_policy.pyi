import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.model._networks import Loss, Network, Stepper
from holler.model.scales import ActionScales, Scales, Singles

class Policy(Loss):
    def __init__(
        self, network: Network, scales: Scales, actions: ActionScales, entropy: float = 0
    ) -> None: ...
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
    ) -> tuple[Singles, Singles, Singles, NDArray[np.int32], Singles, Singles]: ...

class Wander:
    def __init__(self, seed: int) -> None: ...
    def act(
        self,
        policy: Policy,
        hold: int,
        spread: float,
        obs: Floats,
        mask: NDArray[np.uint8] | None = None,
    ) -> Floats: ...
