"""Keeps fault codes away from a model, and refuses numbers that are in other units."""

import warnings
from collections import Counter, deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.faults import (
    SMALLEST_CODE,
    Fault,
    coded_readings,
    find_faults,
    may_be_code,
    may_be_designed,
)
from holler.data.stored import Exchange
from holler.data.transitions import Transitions, extremes_of
from holler.runtime.spaces import LARGEST, Actions, Observations

OVERSHOOT = 0.25  # of a Box's width: real actuators and sensors pass their bounds by less
WILD = 2  # widths: no policy is asked about such a state but by a mistake of units
# The share of a log that may lie further out: a crash, a glitch, or the tail of unclipped noise.
STRAY_READINGS, STRAY_ACTIONS = 0.1, 0.01
RECENT = 200  # readings against which a live one is judged
NO_REWARD = 1e19  # a live reward beyond this is an overflow
EARLY = 16  # times that a suspect reward is judged at once; then only as their number doubles
# Separate times that one made of nines must come unexplained to be left out of returns. Fewer would
# leave out a true penalty before its region shows, and so flatter a policy.
UNEXPLAINED = 16

# In the order of `Transitions`' arguments. A time-out counts as terminated, since a window with
# gaps could not tell it from them, and it accounts for a penalty as well as any ending.
Step = tuple[Any, ...]
SUSPECT = np.dtype(
    {
        "names": ["reward", "count", "onsets", "code", "unpaid"],
        "formats": ["f8", "i8", "i8", "?", "?"],
    }
)


def faults_in(log: Transitions, observations: Observations, actions: Actions) -> list[Fault]:
    """A log's fault codes. A label that its space allows is never one."""

    def labels(space: Observations | Actions, values: Any, at: Any = slice(None)) -> bool:
        inside = (space.low[at] <= values) & (values <= space.high[at])
        return bool(np.all(space.labelled[at] & inside))

    spaces: dict[str, Observations | Actions] = {"observation": observations, "action": actions}
    if (
        labels(observations, extremes_of(log))
        and labels(actions, log.actions)
        and np.abs(np.asarray(log.rewards)).max(initial=0) <= SMALLEST_CODE
    ):
        return []  # without a search of what may be thousands of columns
    return [
        fault
        for fault in find_faults(log)
        if fault.part == "reward" or not labels(spaces[fault.part], fault.code, fault.column)
    ]


def report(faults: list[Fault], log: Transitions) -> None:
    """Tell the caller of ``ingest`` which steps will not be learned from."""
    if found := "; ".join(fault.describe(log) for fault in faults[:5]):
        warnings.warn(f"steps with a fault code are left out: {found}", stacklevel=4)


def far_outside(
    space: Observations | Actions, values: Floats, widths: float = OVERSHOOT
) -> NDArray[np.bool_]:
    """Mark the values that pass a Box's bounds by so many of its widths, or any other's at all."""
    margin = widths * np.where(space.low < space.high, space.high / 2 - space.low / 2, np.inf)
    margin = np.where(space.categorical, 0, 2 * margin)
    return np.asarray((values < space.low - margin) | (values > space.high + margin))


def require_within(
    space: Observations | Actions,
    values: Floats,
    what: str,
    stray: float = 0,
    widths: float = OVERSHOOT,
) -> None:
    """Refuse a column if more than the share ``stray`` of its rows are well outside the space."""
    outside = far_outside(space, values, widths).sum(axis=0)
    for at in np.flatnonzero(outside > np.where(space.categorical, 0, stray) * len(values)):
        seen, name = values[:, at], repr(space.names[at]) if space.names else at
        span = f"from {seen.min():g} to {seen.max():g}" if np.ptp(seen) else f"{seen[0]:g}"
        raise ValueError(
            f"column {name} of {what} is {span}, but its space is from {space.low[at]:g} to "
            f"{space.high[at]:g}: convert it to the space's units, or give the space true bounds"
        )


class Screened(NamedTuple):
    """On a live step."""

    faulty: bool = False  # it is not to be learned from
    unpaid: bool = False  # its reward is no part of a return
    doubtful: bool = False  # later steps may change that


SOUND = Screened()


class Screen:
    """Tells, as each live step comes, whether it is free of the codes that instruments write.

    Unless it ``guards`` a learner, it only keeps them out of returns.
    """

    def __init__(self, observations: Observations, actions: Actions, guards: bool) -> None:
        self.spaces, self.guards = (observations, actions), guards
        self.sensors = np.flatnonzero(~observations.labelled & guards)
        self.recent: deque[list[float]] = deque(maxlen=RECENT)
        self.steps: deque[Step] = deque(maxlen=RECENT)
        self.events: deque[Step] = deque(maxlen=RECENT)  # older ones, whose rewards may be codes
        self.counts: Counter[float] = Counter()
        self.onsets: Counter[float] = Counter()  # in which a run of steps counts once
        self.codes: set[float] = set()  # the rewards that nothing has yet accounted for
        self.unpaid: set[float] = set()  # those of them that no designer meant
        self.warned: set[float] = set()

    def judge(
        self, obs: Floats, next_obs: Floats, action: Any, reward: float, *ends: bool
    ) -> Screened:
        """Judge a step, with its flat action, ``terminated`` and ``truncated``."""
        misread = bool(self.sensors.size) and self._coded(obs, next_obs)
        overflows = abs(reward) >= NO_REWARD
        doubtful = abs(reward) > SMALLEST_CODE and not overflows and may_be_designed(reward)
        if not (misread or overflows):
            self._note(obs, next_obs, action, reward, any(ends))
            if reward not in self.codes:
                return Screened(doubtful=True) if doubtful else SOUND
        unpaid = overflows or reward in self.unpaid
        if unpaid and (kind := NO_REWARD if overflows else reward) not in self.warned:
            self.warned.add(kind)
            message = f"the reward {reward:g} is taken for a fault code, and counts as 0 in returns"
            warnings.warn(message, stacklevel=3)
        return Screened(self.guards, unpaid, doubtful)

    def paid(self, rewards: Floats) -> Floats:
        """These rewards, with 0 for those that, on the steps so far, are no part of a return."""
        unpaid = (np.abs(rewards) >= NO_REWARD) | np.isin(rewards, [*self.unpaid])
        return np.where(unpaid, 0, rewards)

    def heed(self, other: "Screen") -> None:
        """Take a code that ``other`` leaves out as frequent. Our own steps may still explain it."""
        self.onsets.update(dict.fromkeys(other.unpaid, UNEXPLAINED))

    def exchange(self, io: Exchange) -> None:
        """Save or load the evidence."""
        seen, done = ((float, (space.size,)) for space in self.spaces)
        step = [("obs", *seen), ("action", *done), ("next_obs", *seen)]
        step_kind = np.dtype([*step, ("reward", float), ("ended", bool)])

        def exchanged(name: str, rows: Iterable[Any], kind: np.dtype[Any]) -> list[Any]:
            with io.part(name) as own:
                return own.records(np.array([*rows], kind), None, (-LARGEST, LARGEST)).tolist()

        readings = np.reshape(self.recent, (-1, self.spaces[0].size)).astype(float)
        self.recent = deque(io("recent", readings, None).tolist(), RECENT)
        self.steps = deque(exchanged("steps", self.steps, step_kind), RECENT)
        self.events = deque(exchanged("events", self.events, step_kind), RECENT)
        suspects = [
            (reward, count, self.onsets[reward], reward in self.codes, reward in self.unpaid)
            for reward, count in self.counts.items()
        ]
        for reward, count, onsets, is_code, unpaid in exchanged("suspects", suspects, SUSPECT):
            self.counts[reward], self.onsets[reward] = count, onsets
            self.codes |= {reward} if is_code else set()
            self.unpaid |= {reward} if unpaid else set()

    def _note(self, obs: Floats, next_obs: Floats, action: Any, reward: float, ended: bool) -> None:
        if len(self.steps) == RECENT and (old := self.steps[0])[3] in self.counts:
            self.events += [old, self.steps[1]]  # without the next step it would seem an ending
        self.steps.append((obs, action, next_obs, reward, ended))
        if abs(reward) > SMALLEST_CODE and may_be_code(np.array([reward]))[0]:
            self.counts[reward] += 1
            self.onsets[reward] += len(self.steps) == 1 or self.steps[-2][3] != reward
            if self.counts[reward] < EARLY or self.counts[reward].bit_count() == 1:
                self._judge_reward(reward)

    def _judge_reward(self, reward: float) -> None:
        """A designer's −999 comes with an ending or a region of states, and an instrument's not."""
        parts: list[Any] = [*zip(*self.events, *self.steps, strict=True)]
        faults = faults_in(Transitions(*parts), *self.spaces)
        self.codes.discard(reward)
        self.unpaid.discard(reward)
        if any(fault.part == "reward" and fault.code == reward for fault in faults):
            self.codes.add(reward)
            if self.onsets[reward] >= UNEXPLAINED or not may_be_designed(reward):
                self.unpaid.add(reward)

    def _coded(self, obs: Floats, next_obs: Floats) -> bool:
        before, after = obs.tolist(), next_obs.tolist()  # a short list is quicker than NumPy
        if not self.recent or self.recent[-1] != before:
            self.recent.append(before)
        self.recent.append(after)
        if max(map(abs, before + after)) <= SMALLEST_CODE:
            return False
        suspects = self.sensors[(may_be_code(obs) | may_be_code(next_obs))[self.sensors]]
        return any(
            coded_readings(np.array([seen[at] for seen in self.recent]))[-2:].any()
            for at in suspects
        )
