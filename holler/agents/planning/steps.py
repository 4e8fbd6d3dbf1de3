"""Transitions in the model's terms: the columns that matter, rescaled, and features of actions."""

from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from holler.agents.planning._planner import MAX_CHOICES, MAX_STATE, encode
from holler.agents.planning.records import VARIABLE, Records
from holler.agents.spaces import Actions
from holler.data.arrays import Floats
from holler.data.transitions import Transitions, find_period


class Choices:
    """The actions that the agent chooses among, and the features by which the model knows any."""

    def __init__(self, actions: Actions) -> None:
        self.actions = actions
        self.grid = None if actions.discrete else _grid(actions)
        self.flat = (
            np.arange(actions.count, dtype=float)[:, None] if self.grid is None else self.grid
        )
        if len(self.flat) > MAX_CHOICES:
            raise ValueError(f"Agent takes up to {MAX_CHOICES} actions, not {actions.space}")
        self.features = self.features_of(self.flat)

    def features_of(self, flat: Floats) -> Floats:
        """One row for each flat action: an indicator of its label, or its values in [-1, 1]."""
        actions = self.actions
        if actions.count > 2:
            return np.eye(actions.count)[flat[:, 0].astype(int)]
        half = (actions.high - actions.low) / 2
        return (flat + actions.start - actions.low - half) / np.where(half > 0, half, 1)


def _grid(actions: Actions) -> Floats:
    if actions.size > 2 or not np.abs([actions.low, actions.high]).max() < 1e30:
        raise ValueError(
            f"Agent supports Discrete actions, or a bounded Box of one or two, not {actions.space}"
        )
    levels = np.linspace(actions.low, actions.high, 5 if actions.size == 1 else 3)
    as_sent = np.array(list(product(*levels.T))).astype(actions.space.dtype)
    return np.unique(as_sent, axis=0).astype(float)


class Steps(NamedTuple):
    states: Floats
    features: Floats
    nexts: Floats
    rewards: Floats
    terminated: NDArray[np.bool_]
    first: NDArray[np.bool_]  # of its episode

    @classmethod
    def of(cls, log: Transitions, variables: Records, choices: Choices) -> "Steps":
        assert log.rewards is not None
        return cls(
            encode(variables, np.ascontiguousarray(log.observations)),
            choices.features_of(choices.actions.flatten_batch(log.actions, "the action")),
            encode(variables, np.ascontiguousarray(log.next_observations)),
            log.rewards,
            log.terminated,
            np.diff(log.episodes, prepend=-1) > 0,
        )

    @property
    def inputs(self) -> Floats:
        return np.hstack([self.states, self.features])

    def take(self, rows: NDArray[Any]) -> "Steps":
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


def without_glitches(log: Transitions) -> Transitions:
    """Leave out rare readings far beyond the rest, such as a 999 that marks a sensor's fault.

    One of them would set a variable's scale, and shrink all the real data to a point.
    """
    low, high = np.quantile(log.observations, (0.01, 0.99), axis=0)
    reach = np.where(high > low, 20 * (high - low), np.inf)
    readings = np.stack([log.observations, log.next_observations])
    tame = (np.abs(readings - (low + high) / 2) <= reach).all(axis=(0, 2))
    return log[tame] if tame.mean() > 0.9 else log


def find_variables(log: Transitions, columns: Iterable[int]) -> Records:
    """Make each column a variable whose data span [-1, 1], or two if it is an angle that wraps.

    A column that repeats another one step late, as an older frame does, becomes their difference:
    a velocity.
    """
    readings = np.vstack([log.observations, log.next_observations])
    changes = log.next_observations - log.observations
    variables: list[tuple[float, ...]] = []
    for column in columns:
        values = readings[:, column]
        if period := find_period(values, changes[:, column]):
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
