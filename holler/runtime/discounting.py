"""How far ahead an agent looks."""

from typing import Any

from holler._checks import number


def discount(gamma: Any, step_limit: int | None) -> float:
    """Read ``gamma``. By default it looks as far ahead as an episode lasts, within reason."""
    if gamma is None:
        return 1 - 1 / min(max(step_limit or 100, 10), 1000)
    return number(gamma, "gamma", 0, 1)


def horizon(gamma: float, step_limit: int | None) -> float:
    """How many steps' rewards a value can hold."""
    return 1 / (1 - gamma) if gamma < 1 else float(step_limit or 1000)
