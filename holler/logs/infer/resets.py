"""Find the resets that a log does not mark, from its readings alone.

Step i leads from row i to row i + 1, and `linked[i]` says that nothing else has cut it.
"""

from typing import NamedTuple

import numpy as np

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

    values: Floats
    steps: Rows
    sizes: Floats  # as multiples of the column's unsteadiness around them
    kinks: Rows  # where it only changes speed at a stroke
    is_ramp: bool

    def over(self, size: float) -> Rows:
        return self.steps[self.sizes > size]


def find_resets(
    series: list[Floats], periods: Floats, linked: Mask, amounts: Floats, marks: Rows
) -> Rows:
    """Return the steps that are resets, beside the `marks` that the log makes itself.

    `amounts` are the actions of the first rows.

    A reset makes two smooth columns jump at once, where a bounce, a kick or a new set point
    makes just one. Clear resets then vouch for faint ones that land, or fall due, as they do.
    """
    linked = linked & (np.r_[False, linked[:-1]] | np.r_[linked[1:], False])  # or it has no course
    switches = np.flatnonzero((np.abs(np.diff(amounts, axis=0)) > 0).any(axis=1)) + 1
    for floor in (_CLEAR, _FAINT):  # faint jumps are many, and matter only beside clear ones
        smooth = [
            jumps
            for values, period in zip(series, periods, strict=True)
            if (jumps := _jumps(values, period, linked, switches, floor))
            and not _is_switched(jumps, amounts)
        ]
        smooth = [jumps for jumps in smooth if not jumps.is_ramp] or smooth  # timers restart too
        resets = smooth[0].over(_HUGE) if len(smooth) == len(series) == 1 else _joint(smooth)
        if len(resets) == 0:
            break
    if len(resets) < _FEWEST_RESETS:
        return resets
    resets = np.union1d(resets, _landing_alike(smooth, resets))
    return np.union1d(resets, _falling_due(np.union1d(resets, marks), linked))


def _jumps(
    values: Floats, period: float, linked: Mask, switches: Rows, floor: float
) -> _Jumps | None:
    """Return a column's jumps of over `floor`, or None if it is not smooth.

    A jump lies outside the range of the steps before and after it, which a change of speed does
    not. And those run steadily, which they do not around a spike or in a burst of motion.
    """
    changes = short_way(np.diff(values), period) if period else np.diff(values)
    moves = np.abs(changes) > 0
    steps = np.flatnonzero(linked & moves)
    if len(steps) < max(_FEWEST_STEPS, np.count_nonzero(linked) / 5):
        return None
    rates = changes.take(np.append(steps, steps[-2]))  # so that the last has one on either side
    some = slice(None, None, len(steps) // _SAMPLE + 1)
    finest = np.abs(rates[:-1][some]).min()
    # A sensor that is read more often than it updates makes up for the rows that it stood still.
    late, holds = np.unique(
        np.searchsorted(steps, np.flatnonzero(linked & ~moves)), return_counts=True
    )
    rates[late] /= np.where(holds < _LONGEST_HOLD, holds + 1, 1)
    rates[-1] = rates[-3]
    bends = np.abs(np.diff(rates))
    usual, scale = np.quantile(np.abs(rates[some]), 0.8), np.nanmax(np.abs(values[some])) or 1
    if usual >= scale * np.nanstd(values[some] / scale):  # scaled, lest squares overflow
        return None
    least = max(np.quantile(bends[some], 0.8), finest, usual / 20)
    # An action held for one step leaves a blip the size of a usual response to a new action.
    new = np.searchsorted(steps, switches[switches <= steps[-1]])
    if len(new := new[new >= 2]):
        least = max(least, np.quantile(np.abs(rates[new] - rates[new - 2]), 0.6))
    sharp = bends > floor * least
    at = np.flatnonzero(sharp[:-1] | sharp[1:])
    at = at[bends[at] + bends[at + 1] > 2 * floor * least]
    before, rate, after = rates[at], rates[at + 1], rates[at + 2]
    beside = at + np.array([[-2], [-1], [2], [3]])
    around = np.where(
        (beside >= 0) & (beside < len(bends)), bends.take(beside, mode="clip"), 0
    ).max(0, initial=least)
    sizes = np.abs(rate - np.clip(rate, np.minimum(before, after), np.maximum(before, after)))
    jumped = sizes > floor * around
    turned = (np.abs(after - before) > 2 * _FAINT * around) & (sizes < _CLEAR * around)
    is_ramp = bool(np.mean(bends[some] < 1e-3 * usual) > 0.8)
    at = steps[at + 1]
    return _Jumps(values, at[jumped], (sizes / around)[jumped], at[turned], is_ramp)


def _is_switched(jumps: _Jumps, amounts: Floats) -> bool:
    """Whether a column jumps in proportion to each change of action, as a flow or a current does.

    The change may be in its own row or the next, or a dead time earlier.
    """
    changes = np.diff(jumps.values[: len(amounts)])
    jumped = np.isin(np.arange(len(changes)), jumps.over(_CLEAR))
    moved = np.diff(amounts, axis=0)
    when, at = np.flatnonzero(moved.any(axis=1)), np.flatnonzero(jumped)
    lags = at - np.r_[-len(moved), when][np.searchsorted(when, at, "right")]
    for lag in {0, 1, *lags[lags == np.median(lags)][:1]} if len(lags) else ():
        switches = np.vstack([np.full((lag, moved.shape[1]), np.nan), moved])[: len(moved)]
        rows = (jumped | switches.any(axis=1)) & np.isfinite(changes + switches.sum(axis=1))
        if jumped[rows].any():
            moves = changes[rows] / np.abs(changes[rows]).max()
            misses = moves - switches[rows] @ np.linalg.lstsq(switches[rows], moves, rcond=1e-9)[0]
            if np.sum(misses**2) < 0.2 * np.sum(moves**2):
                return True
    return False


def _joint(smooth: list[_Jumps]) -> Rows:
    """Return the steps at which two columns clearly jump."""
    none = np.array([], dtype=np.intp)
    steps, company = np.unique(
        np.concatenate([none, *(j.over(_CLEAR) for j in smooth)]), return_counts=True
    )
    huge = np.sum([np.isin(steps, jumps.over(_HUGE)) for jumps in smooth], axis=0)
    kinks = np.sum([np.isin(steps, jumps.kinks) for jumps in smooth], axis=0)
    # In a collision speeds jump, but positions only turn.
    joint = steps[(company > 1) & ((company > 2 * kinks) | (huge > kinks))]
    shares = [(np.intersect1d(j.over(_CLEAR), joint), len(j.over(_CLEAR))) for j in smooth]
    # A column that jumps often has company by chance.
    return np.unique(np.concatenate([none, *(own for own, n in shares if 2 * len(own) >= n)]))


def _landing_alike(smooth: list[_Jumps], resets: Rows) -> Rows:
    """Return the steps at which one column jumps, and the state lands where resets put it."""
    restarted = [jumps for jumps in smooth if np.isin(resets, jumps.steps).mean() > 0.4]
    steps = np.concatenate([resets, *(jumps.over(_CLEAR) for jumps in restarted)])
    for jumps in restarted:
        starts, landings = jumps.values[resets + 1], jumps.values[steps + 1]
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
