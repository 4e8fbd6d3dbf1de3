"""Memory, as more columns of an observation: its latest changes, and the latest actions.

So planners see an ordinary log. A history is the last ``DEPTH`` steps, each a row of its
observation and its flat action, oldest first, with NaN for those before the episode began.
"""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from holler.agent._actor import DEPTH, REMEMBERED, WIDEST, recall
from holler.agent.hindsight import Reach
from holler.data.arrays import Floats
from holler.data.stored import Exchange
from holler.data.transitions import Transitions, periods_of, short_way, steps_into_episode
from holler.runtime.spaces import Actions

# Times its largest change, past which a reading has not moved but failed. Less would forget a speed
# that is only new.
LEAP = 10
DROPPED = 10  # calls in a row that give no state back, after which the caller is told

NOT_GIVEN: Any = type("NotGiven", (), {"__repr__": lambda _: "..."})()


@dataclass(frozen=True, eq=False)
class Memory:
    """What a policy remembers of its episode.

    Attributes
    ----------
    columns : tuple of int
        Those of a flat observation whose latest changes it remembers.
    changes, actions : int
        How many changes of each, and how many of its own actions.
    """

    reach: Reach
    table: NDArray[np.void]  # a record of ``recall.h`` for each remembered number
    size: int  # of a flat observation
    space: Actions

    @classmethod
    def of(cls, reach: Reach, log: Transitions, space: Actions) -> Self:
        """With its stand-ins and limits taken from a log that holds no fault codes."""
        seen, size, records = log.observations, log.observations.shape[1], []
        periods = periods_of(log) if reach.columns else log.periods
        for lag in range(1, reach.changes + 1):
            for at in reach.columns:
                changes = short_way(log.next_observations[:, at] - seen[:, at], periods[at])
                leap = max(LEAP * np.abs(changes).max(), np.ptp(seen[:, at]))
                records.append((at, lag, 0, 0.0, periods[at], leap, 0.0))
        for lag in range(1, reach.actions + 1):
            for part, label, values in action_terms(log, space):
                named = label is not None, label or 0.0
                records.append((size + part, lag, *named, 0.0, 0.0, values.mean()))
        return cls(reach, np.array(records, REMEMBERED), size, space)

    def __bool__(self) -> bool:
        return bool(len(self.table))

    def __repr__(self) -> str:
        return f"Memory(columns={self.columns}, changes={self.changes}, actions={self.actions})"

    @property
    def columns(self) -> tuple[int, ...]:
        return self.reach.columns

    @property
    def changes(self) -> int:
        return self.reach.changes

    @property
    def actions(self) -> int:
        return self.reach.actions

    def widen(self, log: Transitions) -> Transitions:
        """The log as the agent's metric and model see it, with the remembered columns last.

        The first steps of each episode, which have too short a past, are left out.
        """
        if (width := log.observations.shape[1]) != self.size:
            raise ValueError(f"the log has {width} state columns, but the agent has {self.size}")
        if not self:
            return log
        steps = np.hstack([log.observations, self.space.flatten_batch(log.actions, "the action")])
        rows = self.informed(log)
        ages, kept = steps_into_episode(log)[rows], log[rows]
        return Transitions(
            recall(self.table, steps, rows - 1, ages, kept.observations),
            kept.actions,
            recall(self.table, steps, rows, ages + 1, kept.next_observations),
            *(kept.rewards, kept.terminated, kept.truncated, log.names and self._names(log.names)),
            periods=np.append(log.periods, np.zeros(len(self.table))),
            action_names=log.action_names,
            period=log.period,
        )

    def informed(self, log: Transitions) -> NDArray[np.intp]:
        """The rows that ``widen`` keeps."""
        return np.flatnonzero(steps_into_episode(log) >= self.reach.steps)

    def recall(self, observations: Floats, histories: Floats) -> Floats:
        """Widen flat observations, each with its history."""
        known = np.cumprod(np.isfinite(histories[:, ::-1]).all(axis=2), axis=1).sum(axis=1)
        latest = np.arange(DEPTH - 1, DEPTH * len(histories), DEPTH)
        steps = histories.reshape(-1, histories.shape[2])
        return recall(self.table, steps, latest, known, observations)

    def _names(self, seen: tuple[str, ...]) -> list[str]:
        names = list(seen)
        taken = self.space.names or [f"action[{i}]" for i in range(self.space.size)]
        for source, lag, is_label, label, *_ in self.table.tolist():
            name = [*(f"change of {name}" for name in seen), *taken][source]
            name += f" = {label + self.space.start:g}" * is_label + f", {lag} back"
            while name in names:
                name += "_"
            names.append(name)
        return names


def action_terms(log: Transitions, space: Actions) -> list[tuple[int, float | None, Floats]]:
    """An action's remembered numbers, each with its part, its label if any, and its values.

    A part's first label is told by the absence of the others.
    """
    flat = space.flatten_batch(log.actions, "the action")
    if not space.categorical.all():
        return [(part, None, values) for part, values in enumerate(flat.T)]
    return [
        (part, label, (values == label).astype(float))
        for part, values in enumerate(flat.T)
        for label in (np.arange(space.low[part], space.high[part]) + 1 - space.start).tolist()
    ]


def exchange_reach(io: Exchange, reach: Reach, size: int, space: Actions) -> Reach:
    """Save or load a reach, if it fits the spaces."""
    columns = io("columns", np.array(reach.columns, np.int64), None, within=(0, size - 1))
    changes = io("changes", reach.changes, within=(1, DEPTH) if len(columns) else (0, 0))
    actions = io("actions", reach.actions, within=(0, DEPTH))
    each = np.where(space.categorical, space.high - space.low, 1).sum()
    if size + len(columns) * changes + actions * each > WIDEST:
        raise ValueError("the saved memory is too wide")
    return Reach(tuple(columns.tolist()), changes, actions)


class Histories:
    """Reads the ``state`` that callers carry from one step to the next, and makes the next one."""

    def __init__(self, width: int) -> None:
        self.shape = DEPTH, width
        self.dropped = 0

    def read(self, state: Any, episode_start: ArrayLike | None, count: int) -> Floats:
        """A history for each of so many observations."""
        if state is NOT_GIVEN and episode_start is None:
            raise ValueError(
                "this agent remembers earlier steps, since one observation does not show the "
                "task's state. Begin each episode with `state = None`, and then call `action, "
                "state = agent.predict(obs, state)`. q_values, forecast and explain take `state=` "
                "too. For a policy that needs none, make the agent with `memory=False`"
            )
        histories = np.full((count, *self.shape), np.nan)
        starts = np.ravel(False if episode_start is None else episode_start)
        if starts.dtype.kind not in "biuf" or len(starts) not in (1, count):
            raise ValueError(f"episode_start must be a flag, or one for each of {count} rows")
        if state is None or state is NOT_GIVEN:
            return histories
        if not isinstance(state, np.ndarray) or state.shape != histories.shape:
            raise ValueError(
                f"state must be None, or what predict last returned for these {count} "
                f"observation(s): an array of shape {histories.shape}"
            )
        np.copyto(histories, state, where=(starts == 0)[:, None, None])
        return histories

    def watch(self, state: Any, episode_start: ArrayLike | None) -> None:
        """Warn a caller of ``predict`` who never passes its state back."""
        if state is not None and state is not NOT_GIVEN:
            self.dropped = 0
        elif episode_start is None or not np.all(episode_start):
            self.dropped += 1
            if self.dropped == DROPPED:
                warnings.warn(
                    f"predict was given no state {DROPPED} times in a row, so it took each step "
                    "for the first of an episode. This agent needs its memory: pass back the "
                    "state that predict returns",
                    stacklevel=3,
                )

    @staticmethod
    def after(histories: Floats, observations: Floats, actions: Floats) -> Floats:
        """The histories once these flat actions have been taken."""
        return np.hstack([histories[:, 1:], np.hstack([observations, actions])[:, None]])
