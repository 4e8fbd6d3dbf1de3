"""Find the resets that a log does not mark, and those of a vector environment.

Step i leads from row i to row i + 1, and `linked[i]` says that nothing else has cut it.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from holler.data.arrays import Floats
from holler.data.faults import quantile, thinned
from holler.data.transitions import short_way
from holler.logs.infer import _course
from holler.logs.table import Mask, Rows, threaded

_FEWEST_STEPS = 30  # below which nothing can be called unusual
_FEWEST_RESETS = 3  # that show where or when the others fall
_FAINT, _CLEAR, _HUGE = 1.0, 2.5, 8.0  # sizes of a jump
_LONGEST_HOLD = 10  # rows; a reading that stands still for longer is at rest, not stale
_MOST = 0.75  # of the endings; the others may be where a copy's rows stop
_CHANCE = 1e-3  # that ordinary steps earn 0 so many times running
_LEAP = 2.0  # times a large step: an episode's true last step is often its largest
_SEVERAL = 5  # endings, whose spread means something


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
    columns: list[tuple[Floats, float]], linked: Mask, amounts: Floats, marks: Rows
) -> Rows:
    """Return the steps that are resets, beside the `marks` that the log makes itself.

    `columns` come with their full turns, and `amounts` are the actions of the first rows.

    A reset makes two smooth columns jump at once, where a bounce, a kick or a new set point
    makes just one. Clear resets then vouch for faint ones that land, or fall due, as they do.
    """
    linked = linked & (np.r_[False, linked[:-1]] | np.r_[linked[1:], False])  # or it has no course
    switches = np.flatnonzero((np.abs(np.diff(amounts, axis=0)) > 0).any(axis=1)) + 1
    for floor in (_CLEAR, _FAINT):  # faint jumps are many, and matter only beside clear ones
        found = threaded(partial(_jumps, linked, switches, floor), columns, len(linked))
        smooth = [jumps for jumps in found if jumps]
        steps = np.concatenate([marks[:0], *(jumps.steps for jumps in smooth)])
        if len(columns) > 1 and len(np.unique(steps)) == len(steps):  # no two jump together
            return marks[:0]
        smooth = [jumps for jumps in smooth if not _is_switched(jumps, amounts)]
        smooth = [jumps for jumps in smooth if not jumps.is_ramp] or smooth  # timers restart too
        resets = smooth[0].over(_HUGE) if len(smooth) == len(columns) == 1 else _joint(smooth)
        if len(resets) < _FEWEST_RESETS:
            return resets
    resets = np.union1d(resets, _landing_alike(smooth, resets))
    return np.union1d(resets, _falling_due(np.union1d(resets, marks), linked))


def _jumps(
    linked: Mask, switches: Rows, floor: float, column: tuple[Floats, float]
) -> _Jumps | None:
    """Return a column's jumps of over `floor`, or None if it is not smooth.

    A jump lies outside the range of the steps before and after it, which a change of speed does
    not. And those run steadily, which they do not around a spike or in a burst of motion.
    """
    values, period = column
    steps, rates = _course.rates(values, linked, period, _LONGEST_HOLD)
    if len(steps) < max(_FEWEST_STEPS, np.count_nonzero(linked) / 5):
        return None
    rates[-1] = rates[-3]  # so that the last has one on either side
    speeds, bends = np.abs(thinned(rates[1:])), np.abs(thinned(rates[1:]) - thinned(rates[:-1]))
    usual, scale = quantile(speeds, 0.8), np.nanmax(np.abs(some := thinned(values))) or 1
    if usual >= scale * np.nanstd(some / scale):  # scaled, lest squares overflow
        return None
    at = thinned(steps)
    finest = np.abs(short_way(values[at + 1] - values[at], period)).min()
    least = max(quantile(bends, 0.8), finest, usual / 20)
    # An action held for one step leaves a blip the size of a usual response to a new action.
    new = steps.searchsorted(thinned(switches[switches <= steps[-1]]).astype(steps.dtype))
    if len(new := new[new >= 2]):
        least = max(least, quantile(np.abs(rates[new] - rates[new - 2]), 0.6))
    at = _course.bent(rates, 2 * floor * least)
    near = rates.take(at + np.c_[-3:4], mode="clip")
    before, rate, after = near[2:5]
    around = np.abs(np.diff(near, axis=0))[[0, 1, 4, 5]].max(0, initial=least)
    sizes = np.abs(rate - np.clip(rate, np.minimum(before, after), np.maximum(before, after)))
    jumped = sizes > floor * around
    turned = (np.abs(after - before) > 2 * _FAINT * around) & (sizes < _CLEAR * around)
    is_ramp = bool(np.mean(bends < 1e-3 * usual) > 0.8)
    return _Jumps(values, steps[at][jumped], (sizes / around)[jumped], steps[at][turned], is_ramp)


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
    clear = [jumps.over(_CLEAR) for jumps in smooth]
    steps, company = np.unique(np.concatenate([none, *clear]), return_counts=True)
    huge = np.sum([np.isin(steps, jumps.over(_HUGE)) for jumps in smooth], axis=0)
    kinks = np.sum([np.isin(steps, jumps.kinks) for jumps in smooth], axis=0)
    # In a collision speeds jump, but positions only turn.
    joint = steps[(company > 1) & ((company > 2 * kinks) | (huge > kinks))]
    shares = [(np.intersect1d(own, joint), len(own)) for own in clear]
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


def find_autoresets(
    states: list[Floats], afters: list[Floats], ended: Mask, rewards: Floats | None, sequels: Rows
) -> tuple[Rows, Rows]:
    """Return the rows that only reset, and the endings whose next state is a new start.

    In Gymnasium's NextStep mode the row after an ending leaps to the new start, and earns 0. In
    SameStep mode, as in Stable-Baselines3, the ending's own row leaps.

    `sequels` gives, for each ending, the row that starts from its next state, or -1.
    """
    nothing = np.array([], dtype=np.intp)
    enough = max(_MOST * np.count_nonzero(ended[:-1]), 1)
    ends, sequels = np.flatnonzero(ended)[sequels >= 0], sequels[sequels >= 0]
    others = np.flatnonzero(~ended & ~np.isin(np.arange(len(ended)), sequels))
    if len(sequels) < enough or len(others) == 0:
        return nothing, nothing
    others = thinned(others)
    moves = [
        np.nan_to_num(np.abs(_at(afters, rows) - _at(states, rows)))
        for rows in (others, ends, sequels)
    ]
    # A column that moves at resets alone, as a goal does, counts for much.
    scale = np.maximum(np.quantile(moves[0], 0.99, axis=0), 1e-3 * np.vstack(moves).max(axis=0))
    scale[scale == 0] = np.inf
    ordinary, last, following = (np.linalg.norm(move / scale, axis=1) for move in moves)
    large = np.quantile(ordinary, 0.9)
    leap = np.median(last)
    empty = sequels[~ended[sequels] & (rewards is None or rewards[sequels] == 0)]
    if len(empty) >= enough:
        unlikely = rewards is not None and np.mean(rewards[others] == 0) ** len(empty) < _CHANCE
        if np.median(following) > max(large, leap) or (unlikely and leap <= _LEAP * large):
            return empty, nothing
    by_chance = 1 + 1 / len(ends)  # a few endings may be large steps
    # A short leap shows too, if it gathers states from all over to where episodes start.
    wide, tight = (np.linalg.norm(np.std(_at(x, ends) / scale, axis=0)) for x in (states, afters))
    overwritten = leap > by_chance * large or (len(ends) >= _SEVERAL and wide > _LEAP * tight)
    return nothing, np.flatnonzero(ended) if overwritten else nothing


def find_sequels(states: list[Floats], afters: list[Floats], ended: Mask) -> Rows:
    """For each ending, find the row that starts from its next state, or give -1.

    That is the row below or, as where copies take turns, the only such row.
    """
    ends = np.flatnonzero(ended)
    if len(ends) == 0:
        return ends
    starts, wanted = (
        pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns)), copy=False), index=False)
        for columns in (states, [x[ends] for x in afters])
    )
    alike = starts[starts.isin(wanted)].drop_duplicates(keep=False)
    only = np.append(alike.index, -1)[pd.Index(alike).get_indexer(pd.Index(wanted))]
    below = np.minimum(ends + 1, len(ended) - 1)
    follows = (below > ends) & (starts.to_numpy()[below] == wanted.to_numpy())
    return np.where(follows, below, np.where(only == ends, -1, only)).astype(np.intp)


def _at(columns: list[Floats], rows: Rows) -> Floats:
    return np.column_stack([x[rows] for x in columns])
