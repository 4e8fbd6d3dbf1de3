"""The checks on a number that a user passes, each written once."""

import math
from numbers import Integral, Real
from typing import Any


def number(value: Any, name: str, low: float, high: float) -> float:
    """Read a number from ``low`` to ``high``."""
    # A Python int may be too large for a float, and a bound too large for a NumPy one.
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_real and low <= (value if isinstance(value, int) else float(value)) <= high):
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def whole(value: Any, name: str, low: int = 0, high: float = math.inf) -> int:
    """Read a whole number from ``low`` to ``high``. A float such as ``1e4`` is one too."""
    # Plain int comes first, since some callers take a microsecond and the ABCs are slow.
    is_whole = type(value) is int or (
        not isinstance(value, bool)
        and (isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer()))
    )
    if not (is_whole and low <= value <= high):
        span = f", {low} or more" if high == math.inf else f" from {low} to {high:,}"
        raise ValueError(f"{name} must be a whole number{span}, not {value!r}")
    return int(value)
