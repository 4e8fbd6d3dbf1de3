"""Transitions in the model's terms: the columns that matter, rescaled, and features of actions."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.transitions import Transitions, periods_of
from holler.model._dynamics import MAX_STATE, encode
from holler.model.records import VARIABLE, Records

SELDOM = 0.05  # of the steps
GRID = 5  # levels, up to which an action is on a grid, and a reading is a switch


class Steps(NamedTuple):
    states: Floats
    features: Floats
    nexts: Floats
    rewards: Floats
    terminated: NDArray[np.bool_]
    first: NDArray[np.bool_]  # of its episode

    @classmethod
    def of(cls, log: Transitions, variables: Records, features: Floats) -> "Steps":
        assert log.rewards is not None
        return cls(
            encode(variables, np.ascontiguousarray(log.observations)),
            features,
            encode(variables, np.ascontiguousarray(log.next_observations)),
            log.rewards,
            log.terminated,
            np.diff(log.episodes, prepend=-1) > 0,
        )

    @property
    def inputs(self) -> Floats:
        return np.hstack([self.states, self.features])

    @property
    def settings(self) -> NDArray[np.bool_]:
        """The variables that seldom move within an episode, as set-points do."""
        return np.asarray(np.mean(self.nexts != self.states, axis=0) < SELDOM)

    @property
    def levels(self) -> NDArray[np.intp]:
        """How many values each variable arrives at."""
        return np.array([len(np.unique(values)) for values in self.nexts.T])

    def take(self, rows: NDArray[Any] | slice) -> "Steps":
        return Steps._make(field[rows] for field in self)

    def thinned(self, count: int) -> "Steps":
        """At most ``count`` steps. Crowded regions go first, so rare events are kept."""
        if len(self.states) <= count:
            return self
        rng = np.random.default_rng(0)
        shuffled = rng.permutation(len(self.states))
        traits = np.column_stack(
            [np.floor(6 * self.states), np.sign(self.rewards), self.terminated, self.first]
        )
        cells = (traits @ rng.random(traits.shape[1]))[shuffled]
        order = np.argsort(cells, kind="stable")
        place_in_cell = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
        return self.take(np.sort(shuffled[order[np.lexsort((order, place_in_cell))[:count]]]))


def find_variables(log: Transitions, columns: Iterable[int]) -> Records:
    """Make each column a variable whose data span [-1, 1], or two if it is an angle that wraps.

    A column that repeats another one step late, as an older frame does, becomes their difference:
    a velocity.
    """
    readings = np.vstack([log.observations, log.next_observations])
    periods = periods_of(log)
    variables: list[tuple[float, ...]] = []
    for column in columns:
        values = readings[:, column]
        if period := periods[column]:
            turn = 2 * np.pi / period
            variables += [(column, column, turn, phase, 0, 1) for phase in (0, -np.pi / 2)]
            continue
        repeated = (log.observations == log.next_observations[:, [column]]).all(axis=0)
        base = repeated.argmax() if repeated.any() and not repeated[column] else column
        if base != column:
            values = values - readings[:, base]
        half = np.ptp(values) / 2
        variables.append((column, base, 0, 0, values.min() + half, half or 1))
    return np.array(variables[:MAX_STATE], VARIABLE)


def observations_of(variables: Records, states: Floats, usual: Floats) -> Floats:
    """Flat observations that have these states, and the ``usual`` one's other columns."""
    readings = np.tile(usual, (len(states), 1))
    for i in np.argsort(variables["base"] != variables["column"], kind="stable"):
        column, base, frequency, phase, centre, scale = variables[i].tolist()
        if not frequency:
            readings[:, column] = (
                centre + scale * states[:, i] + (base != column) * readings[:, base]
            )
        elif phase:  # the sine, which follows its cosine
            readings[:, column] = np.arctan2(states[:, i], states[:, i - 1]) / frequency
    return readings


def next_observation(variables: Records, next_state: Floats, obs: Floats) -> Floats:
    """Write the state that follows a flat observation into a copy of it."""
    after = obs.copy()
    for i, (column, base, frequency, phase, centre, scale) in enumerate(variables.tolist()):
        if base != column:
            after[column] = obs[base]
        elif not frequency:
            after[column] = centre + scale * next_state[i]
        elif phase:  # the sine, which follows its cosine
            turn = np.arctan2(next_state[i], next_state[i - 1]) - frequency * obs[column]
            after[column] += np.angle(np.exp(1j * turn)) / frequency
    return after
