from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Singles = NDArray[np.float32]

FACTOR: np.dtype[np.void]
MAX_VARIABLES: int
MAX_FEATURES: int

class Network:
    def __init__(
        self, inputs: int, hidden: int, outputs: int, weights: _Singles | None = None
    ) -> None: ...
    @staticmethod
    def random(inputs: int, hidden: int, outputs: int, rng: np.random.Generator) -> Network: ...
    @property
    def outputs(self) -> int: ...
    @property
    def weights(self) -> _Singles: ...
    @property
    def sizes(self) -> tuple[int, int, int]: ...
    @property
    def layers(self) -> list[_Singles]: ...
    def copy(self) -> Network: ...
    def __call__(self, inputs: _Singles) -> _Singles: ...

class Loss: ...

class Difference(Loss):
    def __init__(self, network: Network) -> None: ...

class Likelihood(Loss):
    def __init__(self, is_flag: ArrayLike) -> None: ...

class Optimiser:
    def __init__(
        self, network: Network, loss: Loss, decay: float = 0.0, sparsity: float = 0.0
    ) -> None: ...
    @property
    def gradient(self) -> _Singles: ...
    def learn(
        self, inputs: _Singles, targets: _Singles, batches: ArrayLike, rates: ArrayLike
    ) -> None: ...

class Stepper:
    def __init__(
        self,
        members: Sequence[Network],
        ending: Network | None,
        factors: NDArray[np.void],
        table: _Singles,
    ) -> None: ...
    def outcomes(self, inputs: _Singles, draws: _Singles | None = None) -> _Singles: ...
