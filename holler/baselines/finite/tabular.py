"""What the agents that tell states apart exactly have in common."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.stored import Arrays, take
from holler.runtime.base import BaseAgent
from holler.runtime.spaces import LARGEST, describe


class TabularAgent(BaseAgent):
    """An agent for which two observations are either the same state or unrelated."""

    _observation_kinds = (Discrete, MultiDiscrete, MultiBinary, Box, Tuple, Dict)
    _max_observation_size = 4096
    _exact_observations = True

    def _require_repeating_states(self) -> None:
        if _holds_floats(describe(self.observation_space)):
            raise TypeError(
                f"{type(self).__name__} needs states that repeat, so it supports Discrete, "
                "MultiDiscrete, MultiBinary and integer Box observations, and a Tuple or Dict of "
                f"those, not {self.observation_space}. For continuous observations, use "
                "holler.Agent or holler.FittedRMax"
            )

    def _take_states(self, arrays: Arrays) -> Floats:
        """Read back what ``compact`` gave."""
        dtype = np.uint8 if "states" in arrays and arrays["states"].dtype == np.uint8 else float
        size, bounds = self._observations.size, (-LARGEST, LARGEST)
        return take(arrays, "states", dtype, None, size, within=bounds).astype(float)


def compact(states: Floats) -> NDArray[Any]:
    """States as bytes if that loses nothing, which makes a file of bitmaps 8 times smaller."""
    narrow = states.clip(0, 255).astype(np.uint8)
    return narrow if np.array_equal(narrow, states) else states


def _holds_floats(description: dict[str, Any]) -> bool:
    if "parts" not in description:
        return np.dtype(description["dtype"]).kind == "f"
    named = description["kind"] == "Dict"
    return any(_holds_floats(part[1] if named else part) for part in description["parts"])
