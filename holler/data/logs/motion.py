"""What only the readings can tell: angles that wrap, unmarked resets, and when an action acts.

Throughout, `linked[i]` says that row i + 1 may follow from row i.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from holler.data.logs.table import Floats, Mask
from holler.data.transitions import short_way

_TURNS = (2 * math.pi, 360.0)
_ENOUGH = 30  # steps, below which nothing can be called unusual


def find_period(values: Floats, changes: Floats) -> float:
    """Return a full turn if a column crosses from one end of it to the other by ordinary steps."""
    changes = changes[~np.isnan(changes)]
    if len(changes) < 2:
        return 0.0
    low, high = np.nanmin(values), np.nanmax(values)
    for turn in _TURNS:
        if max(high - low, -low, high) > 1.002 * turn:
            continue
        crossing = np.abs(changes) > turn / 2
        if crossing.any() and not crossing.all():
            sizes = np.abs(short_way(changes, turn))
            ordinary = 3 * np.quantile(sizes[~crossing], 0.99)
            if np.quantile(sizes, 0.9) < turn / 4 and np.median(sizes[crossing]) <= min(
                ordinary, turn / 5
            ):
                return turn
    return 0.0


def find_resets(states: Floats, periods: Floats, linked: Mask) -> Mask:
    """Mark the steps at which two smooth columns leap at once, or the only column does.

    A leap stands alone among the steps around it, which a burst of motion or a sensor's spike does
    not. A bounce or a new set point moves just one column.
    """
    leaps, stirs = np.zeros((2, len(linked)), dtype=np.intp)
    for values, period in zip(map(np.ascontiguousarray, states.T), periods, strict=True):
        sizes = np.abs(short_way(np.diff(values), period))
        known = linked & ~np.isnan(sizes)
        if known.sum() < _ENOUGH:
            continue
        sizes[~known] = 0
        usual, spread = np.quantile(sizes[known], 0.8), np.nanstd(values)
        if 0 < usual < spread:
            rows = np.flatnonzero(sizes > 1.5 * usual)
            around = sliding_window_view(np.pad(sizes, 2), 5)[rows][:, [0, 1, 3, 4]].max(axis=1)
            ratios = sizes[rows] / np.maximum(around, usual)
            stirs[rows] += ratios > 1.5
            leaps[rows] += (ratios > (3 if states.shape[1] > 1 else 8)) & (sizes[rows] > spread / 4)
    return (leaps > 0) & (stirs >= min(2, states.shape[1]))


def action_comes_late(
    states: Floats, changes: Floats, own: Floats, following: Floats, suspected: bool
) -> bool:
    """Whether each row holds the action that led to it, not the one taken from it.

    An action cannot move the state before it is taken. So if changes follow the next row's action
    and not their own row's, it was logged late, unless a controller chose it from that next row.
    Where blank cells make it `suspected`, it is enough that the readings do not disagree.
    """
    if len(states) < _ENOUGH + 5 * (states.shape[1] + own.shape[1]):
        return suspected
    states, changes, own, following = map(_standardised, (states, changes, own, following))

    def unexplained(targets: Floats, *inputs: Floats) -> Floats:
        design = np.column_stack([states, *inputs])
        rest = targets - design @ np.linalg.lstsq(design, targets, rcond=1e-9)[0]
        return np.mean(rest**2, axis=0) + 1e-9

    with_both = unexplained(changes, own, following)
    needs_own = (1 - with_both / unexplained(changes, following)).max()
    needs_following = (1 - with_both / unexplained(changes, own)).max()
    if suspected:
        return bool(needs_own < max(needs_following, 0.2))
    is_free = unexplained(own).min() > 0.5
    return bool(is_free and needs_following > 0.5 and needs_own < 0.1)


def _standardised(values: Floats) -> Floats:
    values = values / np.maximum(np.abs(values).max(axis=0), 1e-300)
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 1e-12, spread, 1)
