"""The array type that logs, metrics and agents compute with."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
