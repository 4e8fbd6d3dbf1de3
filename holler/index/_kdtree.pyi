from typing import Any, Final, Self, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

def floats(values: ArrayLike) -> NDArray[np.float64]: ...

@final
class Tree:
    def __new__(cls, m: int, factor: NDArray[np.float64] | None) -> Self: ...
    m: Final[int]
    n: Final[int]
    factor: Final[NDArray[np.float64] | None]
    def depth(self) -> int: ...
    def points(self) -> NDArray[np.float64]: ...
    def add(self, points: ArrayLike, /) -> None: ...
    def nearest(
        self,
        points: ArrayLike,
        k: int,
        radius: float,
        p: float,
        eps: float,
        workers: int,
        squeeze: bool,
    ) -> tuple[Any, Any]: ...
    def within(
        self,
        points: ArrayLike,
        radius: ArrayLike,
        p: float,
        eps: float,
        workers: int,
        sort: bool,
        count_only: bool,
    ) -> Any: ...
