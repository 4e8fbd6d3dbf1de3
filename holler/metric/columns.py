"""Which observed columns to drop, and why. Where a log cannot tell, a column stays."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from holler.data.arrays import Floats
from holler.data.faults import Mask, sound_steps
from holler.data.transitions import Transitions
from holler.metric.evidence import Regression
from holler.metric.links import Search, jumps
from holler.metric.sample import Indices, Sample, in_runs, standardised

MOST_COLUMNS = 256
FEWEST_STEPS = 30  # with fewer, only constants and copies are dropped
_SHORT, _SHORT_IF_NOISY = 400, 1000  # logs in which a link may well be missed
_MOST_STEPS = 3000
_FEWEST_SETTINGS = 5  # changes between episodes, below which a set-point's effect may not show
_MANY_JUMPS = 16  # enough to judge a column by, though a few of them dwarf the rest


class Relevance(NamedTuple):
    """The kept columns' numbers, in order, and a reason for dropping each of the others."""

    kept: Indices
    dropped: dict[int, str]


def relevance(log: Transitions) -> Relevance:
    """Find the columns that the dynamics, the reward or the end of an episode depend on.

    The answer does not depend on the columns' units, offsets or order, except that the first of
    several copies is the one kept. Any policy may have made the log. Steps that hold a fault
    code are left out.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> pushes = rng.choice([-1, 1], 500)
    >>> seen = np.column_stack([np.arange(501), np.cumsum([0, *pushes]), rng.normal(size=501)])
    >>> relevance(Transitions(seen[:-1], pushes, seen[1:]))
    Relevance(kept=array([1]), dropped={0: 'a clock', 2: 'noise'})
    """
    return sift(log, sound_steps(log))[0]


def sift(log: Transitions, sound: Mask) -> tuple[Relevance, Sample]:
    """Judge the columns on a sample of the sound steps. The others mark the time in an episode."""
    width = log.observations.shape[1]
    if width > MOST_COLUMNS:
        raise ValueError(f"there are {width:,} observed columns, and the limit is {MOST_COLUMNS}")
    if not sound.any():
        raise ValueError("there are no transitions to learn from")
    steps = Sample.of(log, in_runs(sound, _MOST_STEPS))
    dropped = _redundant(log, sound, steps)
    if len(steps) >= FEWEST_STEPS and len(dropped) < width:
        search = Search(log, sound, steps, np.setdiff1d(np.arange(width), list(dropped)))
        search.grow()
        dropped |= _unlinked(search) if search.open.size else {}
    kept = np.setdiff1d(np.arange(width), list(dropped))
    return Relevance(kept, dict(sorted(dropped.items()))), steps


def _redundant(log: Transitions, sound: Mask, steps: Sample) -> dict[int, str]:
    """Find the constants, and the copies of an earlier column in any units."""
    dropped = {}
    for column in np.flatnonzero(~(steps.states.any(axis=0) | steps.changes.any(axis=0))):
        sides = log.observations[sound, column], log.next_observations[sound, column]
        if all((side == sides[0][0]).all() for side in sides):
            dropped[int(column)] = "constant"
    if len(steps) < 3:  # any two columns lie on a line
        return dropped
    both = standardised(np.vstack([steps.states, steps.states + steps.changes]))
    for first, second in np.argwhere(np.triu(np.abs(both.T @ both) > (1 - 1e-6) * len(both), 1)):
        one, other = steps.changes[:, first], steps.changes[:, second]
        if abs(one @ other) >= 0.99 * max(one @ one, other @ other) and first not in dropped:
            twin = log.names[first] if log.names else f"column {first}"
            dropped.setdefault(int(second), f"a copy of {twin}")
    return dropped


def _unlinked(search: Search) -> dict[int, str]:
    """Give a reason for each column that the search never kept, where it can be trusted."""
    noisy = search.is_noisy()
    reasons = {int(column): _verdict(search, column, noisy) for column in search.open}
    doubtful = len(search.steps) < _SHORT and (
        noisy or (not search.kept and None in reasons.values())
    )
    # Where little is seen through poor sensors, a faint signal can pass for noise.
    return {c: why for c, why in reasons.items() if why and not (doubtful and why == "noise")}


def _verdict(search: Search, column: int, noisy: bool) -> str | None:
    """Say why an unlinked column is dropped, unless a link might have been missed."""
    steps, count = search.steps, len(search.steps)
    values, changes = steps.states[:, column], steps.changes[:, column]
    drifts = search.drifts[:, column]
    usual = np.median(changes)
    if np.mean(np.abs(changes - usual) < 0.01 * abs(usual)) > 0.75:
        return "a clock"
    # In ranks, since one wild value would otherwise decide.
    ranks = rankdata(np.round([values, values + changes], 7), axis=None)
    now, later = standardised(ranks.reshape(2, -1).T).T
    pasts = standardised(np.column_stack([now, steps.recent(now[:, None], 3)]))
    if values.any() and np.abs(later @ pasts).max() < 3 * np.sqrt(count):
        return None if search.strikes(column) else "noise"
    if _moves_seldom(values, changes):
        return None
    if not search.kept or not values.any() or (noisy and count < _SHORT_IF_NOISY):
        return None
    if not changes.any():
        tried = np.count_nonzero(np.diff(values)) >= _FEWEST_SETTINGS
        return "fixed within episodes, and without effect" if tried else None
    if search.exact[column]:
        return "a signal that repeats by itself"
    if _keeps_time(search, column):
        return None
    resolution = np.diff(np.unique(values)).min(initial=np.inf) / changes.std()
    if np.std(search.surprises[:, column]) < min(resolution, 0.1 * np.std(drifts)):
        return "a signal that repeats by itself"  # exactly, but for the log's rounding
    # A column with more memory than a drift has may be physical, and its link too faint.
    if noisy or count < _SHORT:
        pasts = standardised(np.column_stack([values, steps.recent(values[:, None], 3)]))
        older = Regression(pasts[:, :1]).residuals(pasts[:, 1:])
        memory = abs(standardised(older)[:, 0] @ drifts) / np.linalg.norm(drifts)
        if memory > 3 or np.std(search.surprises[:, column]) < 0.6 * np.std(drifts):
            return None
    return None if search.switches(column) else "drifts by itself, without effect"


def _moves_seldom(values: Floats, changes: Floats) -> bool:
    """Whether a few lasting jumps make a column's spread, which is too few to judge it by."""
    if not changes.any() or np.sum(changes**2) ** 2 >= 8 * np.sum(changes**4):
        return False
    usual = np.median(np.abs(changes))
    if usual and np.count_nonzero(jumps(changes)) >= _MANY_JUMPS:
        return False
    return bool(np.ptp(np.quantile(values, (0.25, 0.75))) >= usual * np.sqrt(len(values)) / 2)


def _keeps_time(search: Search, column: int) -> bool:
    """Whether the kept columns explain most of a column's changes, though on little evidence.

    A rig that cycles, as under a thermostat, gives few independent samples in any length.
    """
    steps = search.steps
    drifts = steps.unscheduled(search.drifts[:, [column]])
    causes = np.hstack([steps.states[:, search.kept], steps.controls])
    misses = Regression(steps.unscheduled(causes)).residuals(drifts)
    return bool(len(steps) >= _SHORT and misses.var() < 0.5 * drifts.var())
