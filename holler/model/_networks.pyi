from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

_Singles = NDArray[np.float32]

FACTOR: np.dtype[np.void]
MAX_VARIABLES: int
MAX_FEATURES: int

@disjoint_base
class Network:
    def __new__(
        cls, inputs: int, hidden: int, outputs: int, weights: _Singles | None = None
    ) -> Self: ...
    @staticmethod
    def random(inputs: int, hidden: int, outputs: int, rng: np.random.Generator) -> Network: ...
    @property
    def outputs(self) -> int: ...
    @property
    def weights(self) -> _Singles: ...
    @property
    def sizes(self) -> tuple[int, int, int]: ...
    @property
    def instructions(self) -> str: ...
    @property
    def layers(self) -> list[_Singles]: ...
    def copy(self) -> Network: ...
    def __call__(self, inputs: _Singles) -> _Singles: ...

@disjoint_base
class Loss: ...

class Squares(Loss):
    def __new__(cls, outputs: int) -> Self: ...

class Difference(Loss): ...

@disjoint_base
class Likelihood(Loss):
    def __new__(cls, is_flag: ArrayLike) -> Self: ...

@disjoint_base
class Optimiser:
    def __new__(
        cls, network: Network, loss: Loss, decay: float = 0.0, sparsity: float = 0.0
    ) -> Self: ...
    @property
    def gradient(self) -> _Singles: ...
    def learn(
        self, inputs: _Singles, targets: _Singles, batches: ArrayLike, rates: ArrayLike
    ) -> None: ...

def learn_together(
    lessons: Sequence[tuple[Optimiser, _Singles, _Singles, ArrayLike, ArrayLike]],
) -> None: ...

@disjoint_base
class Stepper:
    def __new__(
        cls,
        members: Sequence[Network],
        ending: Network | None,
        factors: NDArray[np.void],
        table: _Singles,
    ) -> Self: ...
    def outcomes(self, inputs: _Singles, draws: _Singles | None = None) -> _Singles: ...
