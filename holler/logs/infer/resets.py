"""Find the resets that a log does not mark, from its readings alone.

Step i leads from row i to row i + 1, and `linked[i]` says that nothing else has cut it.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from holler.data.arrays import Floats
from holler.data.transitions import short_way
from holler.logs.table import Mask, Rows

_FEWEST_STEPS = 30  # below which nothing can be called unusual
_FEWEST_RESETS = 3  # that show where or when the others fall
_FAINT, _CLEAR, _HUGE = 1.0, 2.5, 8.0  # sizes of a jump
_LONGEST_HOLD = 10  # rows; a reading that stands still for longer is at rest, not stale
_SAMPLE = 20_000  # steps, from which to judge what is usual


class _Jumps(NamedTuple):
    """The steps of one column that break its course."""

    column: int
    steps: Rows
    sizes: Floats  # as multiples of the column's unsteadiness around them
    kinks: Rows  # where it only changes speed at a stroke
    is_ramp: bool

    def over(self, size: float) -> Rows:
        return self.steps[self.sizes > size]


def find_resets(
    states: Floats, periods: Floats, linked: Mask, amounts: Floats, marks: Rows
) -> Rows:
    """Return the steps that are resets, beside the `marks` that the log makes itself.

    `amounts` are the actions of the first rows.

    A reset makes two smooth columns jump at once, where a bounce, a kick or a new set point
    makes just one. Clear resets then vouch for faint ones that land, or fall due, as they do.
    """
    linked = linked & (np.r_[False, linked[:-1]] | np.r_[linked[1:], False])  # or it has no course
    switches = np.flatnonzero((np.abs(np.diff(amounts, axis=0)) > 0).any(axis=1)) + 1
    smooth = [
        jumps
        for column, period in enumerate(periods)
        if (jumps := _jumps(states, column, period, linked, switches))
        and not _is_switched(states[:, column], jumps, amounts)
    ]
    smooth = [jumps for jumps in smooth if not jumps.is_ramp] or smooth  # timers restart in step
    resets = smooth[0].over(_HUGE) if len(smooth) == len(periods) == 1 else _joint(smooth, linked)
    if len(resets) < _FEWEST_RESETS:
        return resets
    resets = np.union1d(resets, _landing_alike(states, smooth, resets))
    return np.union1d(resets, _falling_due(np.union1d(resets, marks), linked))


def _jumps(
    states: Floats, column: int, period: float, linked: Mask, switches: Rows
) -> _Jumps | None:
    """Return a column's jumps, or None if it is not smooth.

    A jump lies outside the range of the steps before and after it, which a change of speed does
    not. And those run steadily, which they do not around a spike or in a burst of motion.
    """
    values = np.ascontiguousarray(states[:, column])
    changes = np.diff(values)
    changes = short_way(changes, period) if period else changes
    steps = np.flatnonzero(linked & (np.abs(changes) > 0))
    if len(steps) < max(_FEWEST_STEPS, np.count_nonzero(linked) / 5):
        return None
    # A sensor that is read more often than it updates makes up for the rows that it stood still.
    holds = np.diff(np.cumsum(linked)[steps], prepend=0)
    rates = changes[steps] / np.where(holds > _LONGEST_HOLD, 1, holds)
    rates = np.append(rates, rates[-2])  # so that the last step has one on either side
    bends = np.abs(np.diff(rates))
    some = slice(None, None, len(steps) // _SAMPLE + 1)
    usual, scale = np.quantile(np.abs(rates[some]), 0.8), np.nanmax(np.abs(values))
    if usual >= scale * np.nanstd(values[some] / scale):  # scaled, lest squares overflow
        return None
    least = max(np.quantile(bends[some], 0.8), np.abs(changes[steps]).min(), usual / 20)
    # An action held for one step leaves a blip the size of a usual response to a new action.
    new = np.searchsorted(steps, switches[switches <= steps[-1]])
    if len(new := new[new >= 2]):
        least = max(least, np.quantile(np.abs(rates[new] - rates[new - 2]), 0.6))
    at = np.flatnonzero(bends[:-1] + bends[1:] > 2 * _FAINT * least)
    before, rate, after = rates[at], rates[at + 1], rates[at + 2]
    around = sliding_window_view(np.pad(bends, 2), 6)[at][:, [0, 1, 4, 5]].max(1, initial=least)
    sizes = np.abs(rate - np.clip(rate, np.minimum(before, after), np.maximum(before, after)))
    jumped = sizes > _FAINT * around
    turned = (np.abs(after - before) > 2 * _FAINT * around) & (sizes < _CLEAR * around)
    is_ramp = bool(np.mean(bends[some] < 1e-3 * usual) > 0.8)
    at = steps[at + 1]
    return _Jumps(column, at[jumped], (sizes / around)[jumped], at[turned], is_ramp)


def _is_switched(values: Floats, jumps: _Jumps, amounts: Floats) -> bool:
    """Whether a column jumps in proportion to each change of action, as a flow or a current does.

    The change may be in its own row or the next.
    """
    changes = np.diff(values[: len(amounts)])
    jumped = np.isin(np.arange(len(changes)), jumps.over(_CLEAR))
    for switches in (np.diff(amounts, axis=0), np.diff(amounts[:-1], axis=0, prepend=np.nan)):
        rows = (jumped | switches.any(axis=1)) & np.isfinite(changes + switches.sum(axis=1))
        if jumped[rows].any():
            moves = changes[rows] / np.abs(changes[rows]).max()
            misses = moves - switches[rows] @ np.linalg.lstsq(switches[rows], moves, rcond=1e-9)[0]
            if np.sum(misses**2) < 0.2 * np.sum(moves**2):
                return True
    return False


def _joint(smooth: list[_Jumps], linked: Mask) -> Rows:
    """Return the steps at which two columns clearly jump."""
    company, huge, kinks = np.zeros((3, len(linked)), dtype=np.intp)
    for jumps in smooth:
        company[jumps.over(_CLEAR)] += 1
        huge[jumps.over(_HUGE)] += 1
        kinks[jumps.kinks] += 1
    # In a collision speeds jump, but positions only turn.
    is_joint = (company > 1) & ((company > 2 * kinks) | (huge > kinks))
    found = np.zeros(len(linked), dtype=bool)
    for jumps in smooth:
        clear = jumps.over(_CLEAR)
        if 2 * is_joint[clear].sum() >= len(clear):  # or it jumps often, and has company by chance
            found[clear] = is_joint[clear]
    return np.flatnonzero(found)


def _landing_alike(states: Floats, smooth: list[_Jumps], resets: Rows) -> Rows:
    """Return the steps at which one column jumps, and the state lands where resets put it."""
    restarted = [jumps for jumps in smooth if np.isin(resets, jumps.steps).mean() > 0.4]
    steps = np.concatenate([resets, *(jumps.over(_CLEAR) for jumps in restarted)])
    for jumps in restarted:
        starts, landings = states[resets + 1, jumps.column], states[steps + 1, jumps.column]
        margin = 2 * np.ptp(starts) / len(starts)
        steps = steps[(landings >= starts.min() - margin) & (landings <= starts.max() + margin)]
    return steps


def _falling_due(resets: Rows, linked: Mask) -> Rows:
    """Return the steps at which a time limit ran out, if the known resets show one."""
    ends = np.r_[-1, resets, len(linked)]
    lengths = np.diff(ends)
    limit = np.bincount(lengths).argmax()
    whole = lengths % limit == 0
    if np.count_nonzero(whole[:-1]) < _FEWEST_RESETS or np.mean(whole[lengths >= limit]) < 0.75:
        return resets[:0]
    spans = zip(ends[:-1][whole], ends[1:][whole], strict=True)
    due = np.concatenate([np.arange(first + limit, last, limit) for first, last in spans])
    return due[linked[due]]
