import numpy as np
from numpy.typing import NDArray

def rates(
    values: NDArray[np.float64], linked: NDArray[np.bool_], period: float, longest_hold: int
) -> tuple[NDArray[np.intc], NDArray[np.float64]]: ...
def bent(rates: NDArray[np.float64], limit: float) -> NDArray[np.intp]: ...
