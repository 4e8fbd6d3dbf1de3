"""What only the readings can tell: unmarked resets, and when an action acts.

Throughout, `linked[i]` says that row i + 1 may follow from row i.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from holler.data.arrays import Floats
from holler.data.logs.table import Mask, Rows
from holler.data.transitions import short_way

_ENOUGH = 30  # steps, below which nothing can be called unusual


def find_resets(states: Floats, periods: Floats, linked: Mask, amounts: Floats) -> Mask:
    """Mark the steps at which two smooth columns jump at once, or the only column does.

    A jump stands alone among the steps around it, which a burst of motion or a sensor's spike does
    not. A bounce or a new set point moves just one column, and seldom has company. A flow
    or a current jumps with the action, whose `amounts` are given for the first rows.
    """
    smooth = [
        jumps
        for values, period in zip(states.T, periods, strict=True)
        if (jumps := _jumps(values, period, linked)) and not _is_switched(values, jumps, amounts)
    ]
    smooth = [jumps for jumps in smooth if not jumps.is_ramp] or smooth  # timers restart in step
    company = np.zeros(len(linked), dtype=np.intp)
    for jumps in smooth:
        company[jumps.rows] += 1
    resets = np.zeros(len(linked), dtype=bool)
    alone = states.shape[1] == 1
    for jumps in smooth:
        rows = jumps.rows[jumps.sizes > (8 if alone else 3)]
        joint = rows if alone else rows[company[rows] > 1]
        resets[joint] |= 2 * len(joint) >= len(rows)
    return resets


class _Jumps(NamedTuple):
    rows: Rows
    sizes: Floats  # as multiples of the steps around; 0 if small beside the column's spread
    is_ramp: bool


def _jumps(values: Floats, period: float, linked: Mask) -> _Jumps | None:
    """Return the steps that stand out in a column, or None if it is not smooth."""
    values = np.ascontiguousarray(values)
    changes = short_way(np.diff(values), period)
    known = linked & ~np.isnan(changes)
    if known.sum() < _ENOUGH:
        return None
    sizes = np.where(known, np.abs(changes), 0)
    scale = np.nanmax(np.abs(values)) or 1  # squares must not overflow
    usual, spread = np.quantile(sizes[known], 0.8), scale * np.nanstd(values / scale)
    if not 0 < usual < spread:
        return None
    rows = np.flatnonzero(sizes > 1.5 * usual)
    around = sliding_window_view(np.pad(sizes, 2), 5)[rows][:, [0, 1, 3, 4]].max(axis=1)
    ratios = sizes[rows] / np.maximum(around, usual)
    is_ramp = np.mean(np.abs(np.diff(changes[known][:10_000])) < 1e-3 * usual) > 0.8
    large = sizes[rows] > spread / 4
    return _Jumps(rows[ratios > 1.5], (ratios * large)[ratios > 1.5], bool(is_ramp))


def _is_switched(values: Floats, jumps: _Jumps, amounts: Floats) -> bool:
    """Whether a column jumps in proportion to each change of action, in its row or the next."""
    changes = np.diff(values[: len(amounts)])
    jumped = np.isin(np.arange(len(changes)), jumps.rows[jumps.sizes > 3])
    for switches in (np.diff(amounts, axis=0), np.diff(amounts[:-1], axis=0, prepend=np.nan)):
        rows = (jumped | switches.any(axis=1)) & np.isfinite(changes + switches.sum(axis=1))
        if jumped[rows].any():
            moves = changes[rows] / np.abs(changes[rows]).max()
            misses = moves - switches[rows] @ np.linalg.lstsq(switches[rows], moves, rcond=1e-9)[0]
            if misses @ misses < 0.2 * (moves @ moves):
                return True
    return False


def action_comes_late(
    states: Floats, changes: Floats, own: Floats, following: Floats, earlier: Floats, hinted: bool
) -> bool:
    """Whether each row holds the action that led to it, not the one taken from it.

    An action cannot move the state before it is taken. So if changes follow the next row's action
    and not their own row's, it was logged late, unless a controller chose it from those changes.
    A controller gives itself away: the state, its last action and the `earlier` change foretell it.
    Where blank cells have `hinted` at it, it is enough that the readings do not disagree.
    """
    if len(states) < _ENOUGH + 5 * (states.shape[1] + own.shape[1]):
        return hinted
    states, changes, own, following, earlier = map(
        _standardised, (states, changes, own, following, earlier)
    )

    def unexplained(targets: Floats, *inputs: Floats) -> Floats:
        design = np.column_stack([states, *inputs])
        rest = targets - design @ np.linalg.lstsq(design, targets, rcond=1e-9)[0]
        return np.mean(rest**2, axis=0) + 1e-9

    with_both = unexplained(changes, own, following)
    needs_own = (1 - with_both / unexplained(changes, following)).max()
    needs_following = (1 - with_both / unexplained(changes, own)).max()
    if hinted:
        return bool(needs_own < max(needs_following, 0.2))
    is_free = unexplained(own).min() > 0.5
    is_random = (unexplained(following, own, earlier) / unexplained(following)).min() > 0.9
    return bool(is_free and is_random and needs_following > 0.5 and needs_own < 0.1)


def _standardised(values: Floats) -> Floats:
    values = values / np.maximum(np.abs(values).max(axis=0), 1e-300)
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 1e-12, spread, 1)
