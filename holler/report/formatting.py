"""Numbers and estimates as the report's tables show them."""

import numpy as np

from holler.report import statistics
from holler.report.statistics import Array, Estimate


def number(value: float, like: float | None = None) -> str:
    """Four significant digits of `like`, or of the value itself, with thousands marked."""
    size = abs(value if like is None else like)
    if not np.isfinite(value):
        return "–"
    if 0 < size < 1e-3 or size >= 1e12:
        return f"{value:.3g}"
    return f"{value:z,.{sum(size < limit for limit in (1000, 100, 10, 0.1)) if size else 0}f}"


def mean_and_error(values: Array) -> str:
    """The mean ± its standard error, or what of that there is."""
    if len(values) == 0:
        return "–"
    mean, error = values.mean(), statistics.standard_error(values)
    return number(mean) if np.isnan(error) else f"{number(mean)} ± {number(error, mean or None)}"


def interval(estimate: Estimate, like: float | None = None) -> str:
    """The value, and in brackets its interval if it has one."""
    value, low, high = (number(x, like or estimate.value or None) for x in estimate)
    return value if np.isnan(estimate.low) else f"{value} [{low}, {high}]"


def p_value(p: float) -> str:
    """Three decimals, or a dash where there was no test."""
    return "–" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def count(n: int, noun: str) -> str:
    """As "1 task" or "2 tasks"."""
    return f"{n:,} {noun}" + "s" * (n != 1)


def clock(steps: int, period: float | None) -> tuple[float, str]:
    """What a step counts for on an axis of so many, and that axis's label."""
    if period is None:
        return 1.0, "steps"
    units = [(86_400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds")]
    size, unit = next((pair for pair in units if steps * period >= 5 * pair[0]), units[-1])
    return period / size, unit


def shortened(text: str, width: int) -> str:
    """Without its middle if it is too long, since names often differ only at their ends."""
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"
