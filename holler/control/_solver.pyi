from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats

ACTIONS: int
OUTPUTS: int
SIGNALS: int
MEMORY: int
POINTS: int
KNOTS: int
FAULTY_READING: int
STUCK_READING: int
PID: np.dtype[np.void]
DESIGN: np.dtype[np.void]

@final
class Solver:
    def __new__(cls, design: NDArray[Any]) -> Solver: ...
    def __setstate__(self, state: bytes) -> None: ...
    @property
    def design(self) -> NDArray[Any]: ...
    @property
    def culprit(self) -> int: ...
    @property
    def move(self) -> list[float] | None: ...
    def reset(self) -> None: ...
    def applied(self, actions: Floats) -> int: ...
    def step(self, readings: Floats, targets: Floats) -> int: ...
    def close_loop(
        self,
        pids: NDArray[Any],
        plant: NDArray[Any],
        targets: Floats,
        loads: Floats,
        readings: Floats,
        actions: Floats,
    ) -> int: ...
