"""The units in which networks see observations and actions."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.transitions import Transitions, periods_of, short_way

Singles = NDArray[np.float32]

# How far past the data's range a state may be imagined, as a share of that range. More lets a plan
# reach further, and lets it believe more nonsense.
MARGIN = 0.3


def singles(*parts: NDArray[np.generic]) -> Singles:
    """Columns side by side, as networks take them."""
    return np.ascontiguousarray(np.column_stack(parts), np.float32)


class Scales(NamedTuple):
    """One number for each observed column. All but the first two are in a state's units."""

    centre: Floats
    gain: Floats  # 0 for a column that is constant or left out
    low: Floats
    high: Floats
    unit: Floats  # the usual size of a step's change
    least: Floats  # the bounds of a change, in those units
    most: Floats
    is_flag: Floats  # 1 for a column that switches between two values, which become -1 and 1
    turn: Floats  # the period of an angle that has wrapped or come full circle, or else 0

    @classmethod
    def of(
        cls, log: Transitions, used: NDArray[np.bool_] | None = None, turns: Floats | None = None
    ) -> "Scales":
        """Fit the scales to some transitions, leaving out columns that are not ``used``.

        ``turns`` has the period of each angle that counts on, and is to be folded.
        """
        seen = np.concatenate([log.observations, log.next_observations])
        changes = log.next_observations - log.observations
        low, high = seen.min(axis=0), seen.max(axis=0)
        used = (high > low) & (True if used is None else used)
        is_flag = used & ((seen == low) | (seen == high)).all(axis=0) & changes.any(axis=0)
        turns = np.zeros_like(low) if turns is None else turns
        turn = np.maximum(periods_of(log), turns) * (used & ~is_flag)
        changes = short_way(changes, turn)
        centre = np.where(is_flag | (turn > 0), (low + high) / 2, seen.mean(axis=0)) * (turns == 0)
        # The deviation alone would blow up a column that is still for long and then jumps.
        spread = np.where(is_flag, (high - low) / 2, np.maximum(seen.std(axis=0), (high - low) / 6))
        spread = np.where(turn, turn / np.sqrt(12), spread)
        gain = used / np.where(used, spread, 1)
        changes *= gain
        largest = np.abs(changes).max(axis=0)
        unit = np.maximum(np.sqrt(np.square(changes).mean(axis=0)), largest / 10) + 1e-9
        margin = np.where(is_flag, 0, MARGIN * (high - low))
        low, high = (low - margin - centre) * gain, (high + margin - centre) * gain
        most, turn = 2 * largest / unit, turn * gain
        low, high = np.where(turn, [-turn / 2, turn / 2], [low, high])
        return cls(centre, gain, low, high, unit, -most, most, is_flag.astype(float), turn)

    @property
    def periods(self) -> Floats:
        """The turns, in the units of the observations."""
        return self.turn / np.where(self.gain, self.gain, 1)

    def states(self, observations: Floats) -> Singles:
        """Scale observations."""
        scaled = short_way((observations - self.centre) * self.gain, self.turn)
        return np.clip(scaled, -1e6, 1e6).astype(np.float32)

    def observations(self, states: Singles) -> Floats:
        """Undo the scaling. Columns that were left out take their means."""
        return self.centre + states / np.where(self.gain, self.gain, np.inf)

    def outcomes(self, log: Transitions, features: Singles) -> Singles:
        """For each step: the next state, the action's features and the change, as in C."""
        changes = short_way((log.next_observations - log.observations) * self.gain, self.turn)
        return singles(self.states(log.next_observations), features, changes / self.unit)

    def mean(self, states: Singles) -> Singles:
        """Over the first axis, in which angles may lie on both sides of where they wrap."""
        offsets = short_way(states - states[0].astype(float), self.turn)
        return short_way(states[0] + offsets.mean(axis=0), self.turn).astype(np.float32)


class ActionScales(NamedTuple):
    """Either amounts within ``middle ± reach``, or parts with so many ``labels`` from 0 up."""

    middle: Floats = np.empty(0)
    reach: Floats = np.empty(0)
    labels: NDArray[np.int64] = np.empty(0, np.int64)

    @property
    def parts(self) -> int:
        """The numbers in an action."""
        return len(self.labels) or len(self.middle)

    @property
    def features(self) -> int:
        """The numbers that a network sees of an action."""
        return int(self.labels.sum()) or len(self.middle)

    def encode(self, flat: Floats) -> Singles:
        """Amounts within ±1, or a 1 at each chosen label."""
        if len(self.labels):
            return singles(*(flat[:, [i]] == np.arange(n) for i, n in enumerate(self.labels)))
        return singles((flat - self.middle) / np.where(self.reach, self.reach, 1))

    def decode(self, features: Singles) -> Floats:
        """The flat actions that have these features."""
        if len(self.labels):
            parts = np.split(features, np.cumsum(self.labels)[:-1], axis=1)
            return np.column_stack([part.argmax(axis=1) for part in parts]).astype(float)
        return self.middle + self.reach * features
