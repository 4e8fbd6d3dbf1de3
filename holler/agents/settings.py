"""Checks on the numbers that set an agent up."""

from numbers import Real
from typing import Any


def number(value: Any, name: str, low: float, high: float) -> float:
    """Read a number from ``low`` to ``high``."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def whole(value: Any, name: str, low: int, high: int) -> int:
    """Read a whole number from ``low`` to ``high``."""
    if not number(value, name, low, high).is_integer():
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    return int(value)


def discount(gamma: Any, step_limit: int | None) -> float:
    """Read ``gamma``. By default it looks as far ahead as an episode lasts, within reason."""
    if gamma is None:
        return 1 - 1 / min(max(step_limit or 100, 10), 1000)
    return number(gamma, "gamma", 0, 1)


def horizon(gamma: float, step_limit: int | None) -> float:
    """How many steps' rewards a value can hold."""
    return 1 / (1 - gamma) if gamma < 1 else float(step_limit or 1000)
