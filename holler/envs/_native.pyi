from collections.abc import Sequence
from typing import Any, Final, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from typing_extensions import disjoint_base

from holler.data.arrays import Floats

def seed_generators(seeds: Sequence[int]) -> NDArray[np.uint64]: ...

@disjoint_base
class Task:
    table: Final[object]
    def checked_states(self, states: ArrayLike, leading: tuple[int, ...]) -> Floats: ...

@disjoint_base
class Simulator:
    def __new__(
        cls, task: Task, shape: tuple[int, ...] | None, dtype: DTypeLike | None, masked: bool
    ) -> Self: ...
    started: Final[bool]
    state: Final[Floats]
    generator: Final[NDArray[np.uint64]]
    def place(self, state: ArrayLike) -> None: ...
    def reset(self, task: Task) -> tuple[NDArray[Any], dict[str, Any]]: ...
    def show(self) -> tuple[NDArray[Any], dict[str, Any]]: ...
    def step(self, action: Any) -> tuple[NDArray[Any], float, bool, bool, dict[str, Any]]: ...
