"""Whether earlier steps help to predict the next reading, and how many of them.

Every test compares the leave-one-out errors of polynomial regressions. Those fit some tasks badly,
and a smooth misfit is itself predicted by the past. So a gain counts only in a pattern that a task
whose state is all in view does not show.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from holler.agent._actor import DEPTH, WIDEST
from holler.agent.dead_time import dead_time
from holler.data.arrays import Floats
from holler.data.faults import Mask
from holler.data.transitions import Transitions, short_way, steps_into_episode
from holler.metric.sample import Indices, standardised
from holler.model.terms import value_of
from holler.model.trend import fit_trend

FEWEST, MOST = 40, 1500  # rows that a test rests on
SWITCHES = 20  # of the action; after fewer, a collision may pass for its late effect
MOST_TERMS = 160  # of a polynomial; more fit larger tasks, and take longer
ROWS_A_TERM = 4  # with fewer, a gain may be luck
MOST_CHANGES = 3  # of one reading that are remembered
# Errors are mean absolute ones, as a share of a column's changes. A gain is a ratio of two.
FLOOR = 0.01  # added to each, since less is not worth having
UNEXPLAINED = 0.3
# Each bar trades tasks that go without the memory they need against false alarms.
EVEN, SLIGHT, CLEAR, TWICE, LARGE, DECISIVE = 1.05, 1.25, 1.5, 2.0, 2.5, 10.0
MOST_OF = 2 / 3  # of the columns
FADED = 0.25  # an effect is over once it has fallen to this share


class Reach(NamedTuple):
    """How far back a policy looks."""

    columns: tuple[int, ...] = ()  # whose changes it remembers
    changes: int = 0  # how many of each
    actions: int = 0

    @property
    def steps(self) -> int:
        return max(self.changes, self.actions)


def find_reach(
    log: Transitions,
    features: Floats,
    periods: Floats,
    relevant: Callable[[], Sequence[int]],
    last: Reach,
) -> Reach:
    """What to remember, given what is remembered now. ``features`` are those of the actions.

    ``relevant`` gives the columns that are not junk, and is slow.
    """
    if np.count_nonzero(steps_into_episode(log) >= 2) < FEWEST or not features.size:
        return last
    test = _Regressions(log, features, periods)
    if not test.moving.size:
        return last
    if last.columns and _gain(test.plain[0], test.errors(last).min(axis=0)) < SLIGHT:
        last = Reach()

    room = WIDEST - log.observations.shape[1]
    columns = tuple(sorted({*last.columns, *test.hidden(relevant, last)}))[:room]
    delay = dead_time(log, features)
    if not (columns or last.actions or delay or test.is_delayed):
        return Reach()
    reach = Reach(columns, min(len(columns), 1))
    errors = test.errors(reach)
    while columns and reach.changes < min(MOST_CHANGES, room // len(columns)):
        longer, best = reach._replace(changes=reach.changes + 1), errors.min(axis=0)
        poor = best > UNEXPLAINED / (CLEAR if longer.changes <= last.changes else 1)
        if not poor.any():
            break
        if _gain(best[poor], (further := test.errors(longer)).min(axis=0)[poor]) < LARGE:
            break
        reach, errors = longer, further

    actions = int(np.argmin((errors / errors.min(axis=0)).max(axis=1).clip(min=SLIGHT)))
    # Another reach has the networks start afresh, so fewer actions must do quite as well.
    if reach[:2] == last[:2] and actions < last.actions:
        held = errors[min(last.actions, len(errors) - 1)]
        actions = actions if actions and _gain(errors[actions], held) < EVEN else last.actions
    actions = max(actions, min(delay, DEPTH))
    room -= len(columns) * reach.changes
    return reach._replace(actions=min(actions, room // features.shape[1]))


class _Regressions:
    """Of each moving column's change, on the present step and on some of the past."""

    def __init__(self, log: Transitions, features: Floats, periods: Floats) -> None:
        ages = steps_into_episode(log)
        # An episode's first steps lack a past, so they are left out as far as can be afforded.
        rows = np.flatnonzero(ages >= np.clip(min(np.median(ages) // 2, len(log) // 20), 2, DEPTH))
        self.rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST), dtype=int)]
        self.log, self.ages, self.features, self.periods = log, ages[self.rows], features, periods

        seen, wraps = log.observations[self.rows], periods > 0
        angles = 2 * np.pi * seen[:, wraps] / periods[wraps]
        self.readings = standardised(np.hstack([seen[:, ~wraps], np.cos(angles), np.sin(angles)]))
        self.readings = self.readings[:, self.readings.any(axis=0)]
        changes = self._moves(self.rows)
        # A clock's changes differ by rounding alone.
        self.moving = np.flatnonzero(np.ptp(changes, axis=0) > 1e-3 * np.abs(changes).max(axis=0))
        self.targets = standardised(changes[:, self.moving])
        self.is_excited = np.diff(features[self.rows], axis=0).any(axis=1).sum() >= SWITCHES
        lags = int(np.clip(len(self.rows) // (8 * features.shape[1]), 2, DEPTH))
        self.actions = [self._earlier(features.__getitem__, lag) for lag in range(lags + 1)]

    @cached_property
    def plain(self) -> Floats:
        """The errors with no earlier readings."""
        return self._errors(self._present, *self.actions)[1:]

    def errors(self, reach: Reach) -> Floats:
        """With a reach's changes: a row for each number of earlier actions, from 0."""
        if not reach.columns:
            return self.plain
        latest, *older = self._changes(reach.columns, reach.changes)
        known = np.hstack([_polynomial(np.hstack([self.readings, latest])), *older])
        return self._errors(known, *self.actions)[1:]

    @property
    def is_delayed(self) -> bool:
        """Whether earlier actions tell much, and clearly more than the present one does."""
        earlier = _gain(self.plain[0], self.plain.min(axis=0))
        inputs = self.readings.shape[1] + self.features.shape[1]
        if earlier < TWICE or not self.is_excited or len(self.rows) < ROWS_A_TERM * inputs:
            return False
        without, with_it = self._errors(
            np.hstack([self._present, *self.actions[1:]]), self.actions[0]
        )
        return earlier > CLEAR * _gain(without, with_it)

    def hidden(self, relevant: Callable[[], Sequence[int]], last: Reach) -> list[int]:
        """The columns that move at a speed which the observation does not show.

        The slower tests are spared unless some of them are not yet remembered.
        """
        inputs = np.hstack([self._present, *self._changes(self.moving, 2)])
        passive, *rest = self._errors(inputs, *self.actions)
        best = np.min(rest, axis=0)
        # Junk, such as a sinusoid, also follows from its past, but exactly, and nothing steers it.
        helped = (self.plain.min(axis=0) > CLEAR * best) & (passive > CLEAR * FLOOR)
        if helped.any():
            helped &= ~self._without_inertia(best)
        steered = (passive > CLEAR * best) & self.is_excited
        # Beside a known delay, what is left to gain may be misfit.
        at_present = self.plain[: last.actions + 1].min(axis=0)

        def found(plain: Floats, kept: Mask) -> Mask:
            """Those whose gain is decisive, or large in most of the ``kept`` columns."""
            large = helped & (plain > np.maximum(UNEXPLAINED, LARGE * best))
            many = np.sum(large & kept) >= MOST_OF * kept.sum()
            decisive = helped & steered & (np.minimum(plain, at_present) > DECISIVE * best)
            hidden = decisive | many & large & (kept | steered)
            return np.asarray(hidden & (hidden & kept).any())

        plain, new = self.plain[0].copy(), ~np.isin(self.moving, last.columns)
        if not (found(plain, helped | (plain < UNEXPLAINED)) & new).any():
            return []
        kept = np.isin(self.moving, relevant())
        for at in np.flatnonzero(found(plain, kept) & new).tolist():
            plain[at] = min(plain[at], self._sparse_error(at))
            if not (found(plain, kept) & new).any():
                break
        return self.moving[found(plain, kept)].tolist()

    def _without_inertia(self, errors: Floats) -> Mask:
        """The columns that an action clearly moves, but for one step only. A speed would last.

        Their last change, less the last action's part in it, shows only what was misfitted.
        """
        blocks = *self.actions[:3], *self._changes(self.moving, 2), self._present
        design = np.hstack(blocks)
        weights = np.linalg.solve(_gram(design), design.T @ self.targets)
        now, last, _, carried, *_ = _split(weights, blocks)
        at_once, later = (
            np.abs(self.actions[0] @ effect).mean(axis=0) / np.abs(self.targets).mean(axis=0)
            for effect in (now, last + now @ carried)
        )
        return np.asarray(at_once > np.maximum(CLEAR * errors, later / FADED))

    def _sparse_error(self, target: int) -> float:
        """That of the model's own trend, which finds products among more columns than these do."""
        inputs, changes = np.hstack([self.readings, self.actions[0]]), self.targets[:, target]
        inputs /= np.abs(inputs).max(axis=0) + 1e-300
        misses = changes - value_of(fit_trend(inputs, changes, self.readings.shape[1]), inputs)
        return float(np.abs(misses).mean() / np.abs(changes).mean() + FLOOR)

    @cached_property
    def _present(self) -> Floats:
        return _polynomial(self.readings)

    def _changes(self, columns: Sequence[int] | Indices, count: int) -> list[Floats]:
        return [self._earlier(self._moves, lag)[:, columns] for lag in range(1, count + 1)]

    def _moves(self, rows: Indices) -> Floats:
        before, after = self.log.observations[rows], self.log.next_observations[rows]
        return short_way(after - before, self.periods)

    def _earlier(self, look_up: Callable[[Indices], Floats], lag: int) -> Floats:
        """The rows so many steps back, or their mean where the episode is younger."""
        known = self.ages >= lag
        found = look_up(self.rows[known] - lag)
        values = np.zeros((len(self.rows), found.shape[1]))
        if known.any():
            values[known] = standardised(found)
        return values

    def _errors(self, *blocks: Floats) -> Floats:
        """A row for the first block of inputs, and one more as each of the others is added."""
        design, count = np.hstack(blocks), len(self.rows)
        axes = solve_triangular(cholesky(_gram(design), lower=True), design.T, lower=True)
        left, leverage, errors = self.targets, np.full(count, 1 / count), []
        for own in _split(axes, blocks):
            left = left - own.T @ (own @ self.targets)
            leverage = leverage + np.square(own).sum(axis=0)
            misses = np.abs(left) / np.maximum(1 - leverage, 1e-6)[:, None]
            errors.append(np.minimum(misses, 3).mean(axis=0))  # no one wild row decides
        return np.array(errors) / np.abs(self.targets).mean(axis=0) + FLOOR


def _gain(without: Floats, with_it: Floats) -> float:
    return float((without / with_it).max())


def _gram(design: Floats) -> Floats:
    return design.T @ design + 1e-5 * len(design) * np.eye(design.shape[1])


def _split(table: Floats, blocks: Sequence[Floats]) -> list[Floats]:
    """The rows that belong to each block of inputs."""
    return np.split(table, np.cumsum([block.shape[1] for block in blocks[:-1]], dtype=int))


def _polynomial(inputs: Floats) -> Floats:
    """The products of up to three inputs, or of as many as the rows can support."""
    count, size = inputs.shape
    terms = [inputs]
    for degree in (2, 3):
        if size and comb(size + degree, degree) <= min(count / ROWS_A_TERM, MOST_TERMS):
            factors = np.transpose([*combinations_with_replacement(range(size), degree)])
            terms.append(standardised(np.prod([inputs[:, each] for each in factors], axis=0)))
    return np.hstack(terms)
