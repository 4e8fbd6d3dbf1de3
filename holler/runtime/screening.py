"""Keeps fault codes away from a model, and refuses numbers that are in other units."""

import warnings
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.faults import SMALLEST_CODE, Fault, coded_readings, find_faults, may_be_code
from holler.data.transitions import Transitions
from holler.runtime.spaces import Actions, Observations

OVERSHOOT = 0.25  # of a Box's width: real actuators and sensors pass their bounds by less
# The share of a log that may lie further out: a crash, a glitch, or the tail of unclipped noise.
STRAY_READINGS, STRAY_ACTIONS = 0.1, 0.01
RECENT = 200  # readings against which a live one is judged
NO_REWARD = 1e19  # a live reward beyond this is an overflow; a lesser code may be a true penalty


def faults_in(log: Transitions, observations: Observations, actions: Actions) -> list[Fault]:
    """A log's fault codes. A label that its space allows is never one."""

    def labels(space: Observations | Actions, values: Any, at: Any = slice(None)) -> bool:
        inside = (space.low[at] <= values) & (values <= space.high[at])
        return bool(np.all(space.labelled[at] & inside))

    spaces: dict[str, Observations | Actions] = {"observation": observations, "action": actions}
    if (
        labels(observations, log.observations)
        and labels(observations, log.next_observations)
        and labels(actions, log.actions)
        and np.abs(np.asarray(log.rewards)).max(initial=0) <= SMALLEST_CODE
    ):
        return []  # without a search of what may be thousands of columns
    return [
        fault
        for fault in find_faults(log)
        if fault.part == "reward" or not labels(spaces[fault.part], fault.code, fault.column)
    ]


def report(faults: list[Fault], names: tuple[str, ...] | None) -> None:
    """Tell the caller of ``ingest`` which steps will not be learned from."""
    found = [
        f"{fault.code:g} in {_column(fault.part, fault.column, names)} "
        f"({len(fault.rows)} steps, the first at row {fault.rows[0]})"
        for fault in faults[:5]
    ]
    if found:
        warnings.warn(f"steps with a fault code are left out: {'; '.join(found)}", stacklevel=4)


def require_within(
    space: Observations | Actions, values: Floats, what: str, stray: float = 0
) -> None:
    """Refuse a column if more than the share ``stray`` of its rows are well outside the space."""
    margin = np.where(space.low < space.high, OVERSHOOT * (space.high / 2 - space.low / 2), np.inf)
    margin = np.where(space.categorical, 0, 2 * margin)
    outside: NDArray[np.bool_] = (values < space.low - margin) | (values > space.high + margin)
    for at in np.flatnonzero(
        outside.sum(axis=0) > np.where(space.categorical, 0, stray) * len(values)
    ):
        seen, name = values[:, at], repr(space.names[at]) if space.names else at
        span = f"from {seen.min():g} to {seen.max():g}" if np.ptp(seen) else f"{seen[0]:g}"
        raise ValueError(
            f"column {name} of {what} is {span}, but its space is from {space.low[at]:g} to "
            f"{space.high[at]:g}: convert it to the space's units, or give the space true bounds"
        )


class Screen:
    """Tells, as each live step comes, whether it is free of the codes that instruments write."""

    def __init__(self, observations: Observations) -> None:
        self.sensors = np.flatnonzero(~observations.labelled)
        self.recent: deque[list[float]] = deque(maxlen=RECENT)

    def passes(self, obs: Floats, next_obs: Floats, reward: float) -> bool:
        return not (self.sensors.size and self._coded(obs, next_obs)) and abs(reward) < NO_REWARD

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


def _column(part: str, column: int, names: tuple[str, ...] | None) -> str:
    if part == "observation":
        return repr(names[column]) if names else f"observation column {column}"
    return f"the {part}"
