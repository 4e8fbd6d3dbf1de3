from typing import Any

import numpy as np

from holler.data.arrays import Floats

ORDER: int
INPUTS: int
UNITS: int
BENDS: int
LAW: np.dtype[np.void]
RESPONSE: np.dtype[np.void]

def struct(size: int, **shapes: tuple[Any, ...]) -> np.dtype[np.void]: ...
def realise(law: Floats) -> np.void: ...
def prediction_errors(laws: Floats, series: Any) -> Floats: ...
def free_runs(
    law: Floats, series: Any, warmup: int, horizon: int
) -> tuple[Floats, float, Floats]: ...
def run_on(law: Floats, series: Any, states: Floats) -> float: ...
