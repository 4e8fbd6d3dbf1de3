"""Which columns are linked to the action.

The kept set grows from the action. A column joins when it *follows* the action or the kept
columns, in what its own past does not foretell; or when it *drives* a kept column, the reward or
the end of an episode, in what the kept columns do not explain; or when it tells what a
driver will do next, or the time on a schedule.
"""

from collections.abc import Iterator

import numpy as np

from holler.data.arrays import Floats
from holler.data.faults import Mask
from holler.data.transitions import Transitions
from holler.metric.evidence import Regression, Signals, are_noise, coincidence, deviance, needed
from holler.metric.sample import (
    Indices,
    Sample,
    controls,
    everyday,
    products,
    rms,
    squared_distances,
    squares,
    standardised,
)

_MOST_FACTORS = 12  # kept columns whose products are tried
_MOST_BUMPS = 160
_MOST_EVENTS = 200
_LEAST_EFFECT = 4e-4  # a driver's r², times the share of the variance that it explains
_FORETOLD = 0.5  # of the variance of a driver's changes; with less, junk keeps company with junk
_SCHEDULED = 0.05  # of an effect's variance; what a model merely fits poorly is less
_PHASES, _FEWEST_REPEATS = 8, 4  # of an episode, besides its last step; and of whole episodes
_SPIKE = 5  # standard deviations, which Gaussian noise does not reach
_JUMP = 8  # times the median change, which Gaussian ones do not reach either
_SPIKE_CHANCE = 1e-3  # of keeping spiky junk; any less, and two blows would not be enough
_EXACT = 1e-4  # above the rounding of single precision


class Search:
    """The growth of the kept set. Arrays are indexed by the log's columns."""

    def __init__(self, log: Transitions, sound: Mask, steps: Sample, columns: Indices) -> None:
        self.log, self.sound, self.steps = log, sound, steps
        self.kept: list[int] = []
        self.drivers: list[int] = []
        self.open = columns
        # The chance of keeping a given junk column. A short log earns more benefit of the doubt.
        self.chance = float(np.clip((50 / len(steps)) ** 2, 1e-4, 0.1))
        self.moves = standardised(steps.changes)
        self.has_past = steps.ages.any()
        # The smallest r² that counts. Rows out of order hide how slow a signal is.
        self.least = 0.03 if self.has_past else 0.3
        self.drifts, self.surprises = self._own_residuals(columns)
        self.exact = rms(self.surprises) == 0

    def grow(self) -> None:
        """Move columns from `open` to `kept`, until none is left that has a link."""
        own = self._own_signals(self.open)
        columns = self.open
        reached = self._keep(self._followers(own, columns, self._action_signals(), 0.0))
        if not reached:  # the action may never vary, or its effects may average zero
            self._keep(self._coupled())
        while self.open.size and (
            self._keep(self._followers(own, columns, self._kept_signals(), self.least))
            or self._keep(self._driver())
            or self._keep(self._trigger())
            or self._keep(self._herald())
            or self._keep(self._timer())
        ):
            pass

    def _keep(self, columns: Indices) -> bool:
        self.kept += columns.tolist()
        self.open = np.setdiff1d(self.open, columns)
        return bool(columns.size)

    def _own_residuals(self, columns: Indices) -> tuple[Floats, Floats]:
        """What each column's value leaves of its change, and what its recent past leaves too."""
        steps = self.steps
        drifts, surprises = np.zeros_like(self.moves), np.zeros_like(self.moves)
        rows = steps.ages >= 2 * self.has_past
        values, moves = steps.states[:, columns], self.moves[:, columns]
        own = np.dstack([values, steps.earlier(moves, 1), steps.earlier(moves, 2), moves])
        drifts[:, columns] = Regression(own[..., :1]).robust_residuals(own[..., 3:])[..., 0]
        model = Regression(own[rows, :, :3])
        misses = model.residuals(own[rows, :, 3:])
        left = model.robust_residuals(misses) * (rms(misses) > _EXACT)
        surprises[np.ix_(rows, columns)] = left[..., 0]
        return drifts, surprises

    def _own_signals(self, columns: Indices) -> Signals:
        """Five series for each column, in which an outside influence on it would show."""
        drifts, surprises = self.drifts[:, columns], self.surprises[:, columns]
        values = self.steps.states[:, columns]
        speeds = self.steps.earlier(self.moves[:, columns])
        series = [self.moves[:, columns], drifts, surprises, surprises * values, surprises * speeds]
        # Whatever restarts with each episode keeps time with the state, and is no part of it.
        return Signals(self.steps.unscheduled(np.hstack(series)))

    def _action_signals(self) -> Floats:
        steps = self.steps
        now = steps.controls
        before = steps.earlier(now)
        return np.hstack([now, now - before, steps.earlier(now - before), steps.recent(now, 3)])

    def _kept_signals(self) -> Floats:
        steps, factors = self.steps, self._factors()
        values, surprises = steps.states[:, self.kept], self.surprises[:, self.kept]
        return np.hstack(
            [
                values,
                steps.recent(values, 4),
                self.moves[:, self.kept],
                self.moves[:, self.kept] * (values + steps.changes[:, self.kept] / 2),
                surprises,
                steps.earlier(surprises),
                squares(factors),
                products(factors, steps.controls),
            ]
        )

    def _followers(self, own: Signals, columns: Indices, causes: Floats, least: float) -> Indices:
        """The open columns that depend on these causes, with an r² of at least `least`."""
        if not causes.size:
            return self.open[:0]
        evidence, r2 = own.against(Signals(self.steps.unscheduled(causes)))
        floors = np.tile(np.where(self.exact[columns], 0.98, least), 5)[:, None]
        best: Floats = (evidence * (r2 >= floors)).reshape(5, len(columns), -1).max(axis=(0, 2))
        found = (best > needed(self.chance, 5 * causes.shape[1])) & np.isin(columns, self.open)
        return columns[found][np.argsort(-best[found])]

    def _coupled(self) -> Indices:
        """The open columns that move one another."""
        columns = self.open[~self.exact[self.open]]
        if len(columns) < 2:
            return columns[:0]
        steps, count = self.steps, len(columns)
        values, moves = steps.states[:, columns], self.moves[:, columns]
        effects = np.hstack([moves, self.drifts[:, columns]])
        causes = np.hstack([values, values + steps.changes[:, columns]])
        evidence, r2 = Signals(steps.unscheduled(effects)).against(
            Signals(steps.unscheduled(causes))
        )
        best = (evidence * (r2 > self.least)).reshape(2, count, 2, count).max(axis=(0, 2))
        links = best > needed(self.chance, 8 * count)
        np.fill_diagonal(links, False)
        return columns[links.any(axis=0) | links.any(axis=1)]

    def _features(self) -> Floats:
        """As much of a quadratic model on the kept columns as the log can bear."""
        values, factors = self.steps.states[:, self.kept], self._factors()
        actions = self.steps.controls
        features = np.hstack([values, actions])
        for more in (products(factors, actions), squares(factors), actions**2):
            if features.shape[1] + more.shape[1] <= len(values) / 4:
                features = np.hstack([features, more])
        return features

    def _bumps(self) -> Floats:
        """Broad Gaussian features, which can fit any smooth function of the kept columns."""
        points = np.hstack([self.steps.states[:, self.kept], self.steps.controls / 2])
        centres = points[:: max(4, len(points) // _MOST_BUMPS)]
        return np.exp(squared_distances(points, centres) / (-4 * points.shape[1]))

    def _factors(self) -> Floats:
        return self.steps.states[:, self.kept[:_MOST_FACTORS]]

    def _driver(self) -> Indices:
        """The open column, if any, that best explains what a model on the kept ones misses."""
        steps = self.steps
        targets = self._effects()
        if not targets.size:
            return self.open[:0]
        values = steps.states[:, self.open]
        partners = np.hstack([self._factors(), self.steps.controls])
        terms = np.hstack([values, values**2, values**2 * values, products(partners, values)])
        # The model is rich, or junk would stand in for a term that it lacks.
        whole = np.hstack([self._features(), self._bumps()]), targets, terms
        best = np.zeros(len(self.open))
        # Differences turn a slow driver into many samples: long ones, if it is lost in noise.
        for lag in (0, 1, 16):
            if (rows := steps.ages[lag:] >= lag).sum() < len(steps) / 4:
                break
            known, wanted, tried = ((x[lag:] - x[:-lag])[rows] for x in whole) if lag else whole
            model = Regression(known)
            misses = model.robust_residuals(wanted)
            shares = rms(misses) ** 2 / np.maximum(wanted.var(axis=0), 1e-12)
            if shares.max() < _LEAST_EFFECT:
                break
            evidence, r2 = Signals(model.residuals(tried)).against(Signals(misses))
            evidence *= max(1 - known.shape[1] / len(known), 0)  # the fit used up samples
            evidence[(r2 * r2 * shares < _LEAST_EFFECT) | (r2 < self.least)] = 0
            best = np.maximum(best, evidence.max(axis=1).reshape(-1, len(best)).max(axis=0))
            if lag and shares.max() < 0.1:
                break
        tests = 3 * targets.shape[1] * (partners.shape[1] + 3)
        found = self.open[(best == best.max()) & (best > needed(self.chance, tests))]
        self.drivers += found.tolist()
        return found

    def _herald(self) -> Indices:
        """The open column, if any, that tells a driver's next change, as a target's speed does."""
        outside = [column for column in self.kept if column in self.drivers or self.exact[column]]
        if not outside:
            return self.open[:0]
        model = Regression(self.steps.states[:, outside])
        misses = model.residuals(self.moves[:, outside])
        values = model.residuals(self.steps.states[:, self.open])
        evidence, r2 = Signals(values).against(Signals(misses))
        best = (evidence * (r2 * rms(misses) ** 2 > _FORETOLD)).max(axis=1)
        found = self.open[(best == best.max()) & (best > needed(self.chance, len(outside)))]
        self.drivers += found.tolist()
        return found

    def _timer(self) -> Indices:
        """An open clock, if effects keep to a schedule that the kept columns cannot tell.

        A clock is too slow for the other tests, but each episode repeats the experiment.
        """
        steps = self.steps
        times = standardised(steps.times[:, None].astype(float))
        is_clock = np.abs(times[:, 0] @ standardised(steps.states)) > 0.999 * len(steps)
        clocks = self.open[is_clock[self.open]]
        repeats = len(steps) / (steps.times.max() + 1)
        if not clocks.size or repeats < _FEWEST_REPEATS or is_clock[self.kept].any():
            return clocks[:0]
        effects = standardised(np.column_stack([self.moves[:, self.kept], *steps.rewards]))
        known = np.hstack([self._features(), self._bumps()])
        phases = np.eye(_PHASES + 1)[_PHASES * steps.times // steps.times.max()]
        timed = np.hstack([known, phases, products(phases, self._factors())])
        if timed.shape[1] > len(steps) / 2:
            return clocks[:0]
        without, with_time = (
            Regression(causes).residuals(effects).var(axis=0) / (1 - causes.shape[1] / len(steps))
            for causes in (known, timed)
        )
        return clocks[: int(np.any((without > _SCHEDULED) & (with_time < without / 2)))]

    def _effects(self) -> Floats:
        """A graded reward, and the changes in the kept columns save those that only drive."""
        moves = self.moves[:, [column for column in self.kept if column not in self.drivers]]
        graded = [rewards for rewards in self.steps.rewards if len(np.unique(rewards)) > 2]
        return np.hstack([moves, *(standardised(rewards[:, None]) for rewards in graded)])

    def _trigger(self) -> Indices:
        """The open column, if any, that best explains why some kind of event happens."""
        log = self.log
        for events, among in _events(log, self.sound):
            sides = _spread(among & events), _spread(among & ~events)
            if min(map(len, sides)) < 4:
                continue
            rows = np.concatenate(sides)
            after = standardised(log.next_observations[rows] - log.next_observations[rows[0]])
            factors = after[:, self.kept[:_MOST_FACTORS]]
            known = np.hstack([after[:, self.kept], squares(factors), controls(log.actions[rows])])
            base = deviance(known, events[rows])
            # A chi-squared value with one degree of freedom a term, and a good part of the whole.
            enough = max(needed(self.chance, 10) + 2.5 * (factors.shape[1] + 2), base / 4)
            if base < enough:
                continue
            gains = np.empty(len(self.open))
            for place, column in enumerate(self.open):
                value = after[:, [column]]
                trial = np.hstack([known, value, value**2, value * factors])
                gains[place] = base - deviance(trial, events[rows])
            if gains.max() > enough:
                return self.open[[gains.argmax()]]
        return self.open[:0]

    def strikes(self, column: int) -> bool:
        """Whether a column's rare spikes come with rare events in the kept columns or the reward.

        The other tests clip such values, and so miss a blow or a contact that seldom happens.
        """
        steps = self.steps
        sizes = np.abs(steps.states[:, column])
        spikes = np.flatnonzero((sizes > _SPIKE) & (steps.earlier(sizes[:, None])[:, 0] <= _SPIKE))
        return self._are_eventful(spikes)

    def switches(self, column: int) -> bool:
        """The same for a column's lasting jumps, as when a contact closes."""
        return self._are_eventful(np.flatnonzero(jumps(self.steps.changes[:, column])))

    def _are_eventful(self, rows: Indices) -> bool:
        if not rows.size or not self.kept:
            return False
        steps = self.steps
        effects = np.column_stack([self.moves[:, self.kept], *steps.rewards])
        misses = Regression(self._features()).residuals(standardised(effects))
        rarities = np.hstack([misses, steps.earlier(misses), steps.states[:, self.kept]])
        return coincidence(np.abs(rarities), rows) < _SPIKE_CHANCE

    def is_noisy(self) -> bool:
        """Whether much of some effect is unexplained, as with a noisy sensor."""
        features, effects = self._features(), self._effects()
        misses = Regression(features).robust_residuals(effects)
        shares = rms(misses) ** 2
        # Noise in the process or the reward does not reverse, and hides a link just as well.
        rough = are_noise(misses, self.steps.ages == 0, echo=0.3)
        # An actuator's own sensor shows the next row's action, which is unforeseen but not noise.
        foresight = Regression(np.hstack([features, np.roll(self.steps.controls, -1, axis=0)]))
        noise = rms(foresight.robust_residuals(effects)) ** 2
        return bool(np.any((shares > 0.3) & rough & (noise > 0.1 * shares)))


def jumps(changes: Floats) -> Mask:
    """Mark the changes that dwarf the usual one: all of them, in a column that is mostly still."""
    return np.abs(changes) > _JUMP * np.median(np.abs(changes))


def _events(log: Transitions, sound: Mask) -> Iterator[tuple[Mask, Mask]]:
    """Yield each kind of event, and the steps among which it is to be told apart."""
    yield log.terminated & ~_timed_out(log), sound
    if (rewards := log.rewards) is None:
        return
    usual = sound.copy()
    usual[sound] = everyday(rewards[sound], log.terminated[sound])
    for among in (sound, usual):
        if len(levels := np.unique(rewards[among])) == 2:
            yield rewards > levels[0], among
            break
    yield ~usual, sound & ~log.terminated  # an outsized reward
    if (endings := sound & log.terminated).any():  # a good ending, or a bad one
        middle = np.median(rewards[endings])
        yield rewards >= middle if middle == rewards[endings].max() else rewards > middle, endings


def _timed_out(log: Transitions) -> Mask:
    """The last steps of the longest episodes, if several tie: logs often call those terminal."""
    lengths = log.episode_lengths
    flags = np.zeros(len(log), dtype=bool)
    if len(longest := np.flatnonzero(lengths == lengths.max())) > 1:
        flags[np.cumsum(lengths)[longest] - 1] = True
    return flags


def _spread(flags: Mask) -> Indices:
    rows = np.flatnonzero(flags)
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), 2 * _MOST_EVENTS)).astype(np.intp)]
