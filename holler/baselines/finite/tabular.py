"""What the agents that tell states apart exactly have in common."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from holler.data.arrays import Floats
from holler.data.stored import Exchange
from holler.runtime.base import BaseAgent
from holler.runtime.spaces import LARGEST


class TabularAgent(BaseAgent):
    """An agent for which two observations are either the same state or unrelated."""

    _observation_kinds = (Discrete, MultiDiscrete, MultiBinary, Box, Tuple, Dict)
    _max_observation_size = 4096
    _exact_observations = True

    def _require_repeating_states(self) -> None:
        if any(np.issubdtype(leaf.dtype, np.floating) for _, leaf in self._observations._leaves):
            raise TypeError(
                f"{type(self).__name__} needs states that repeat, so it supports Discrete, "
                "MultiDiscrete, MultiBinary and integer Box observations, and a Tuple or Dict of "
                f"those, not {self.observation_space}. For continuous observations, use "
                "holler.Agent or holler.FittedRMax"
            )


def exchange_states(io: Exchange, states: Floats) -> Floats:
    """Save or load states, as bytes if that loses nothing: bitmaps are then 8 times smaller."""
    narrow = states.clip(0, 255).astype(np.uint8)
    as_bytes = np.array_equal(narrow, states)
    if io.loading:
        as_bytes = io.arrays.get("states", states).dtype == np.uint8
    saved = io("states", narrow if as_bytes else states, None, within=(-LARGEST, LARGEST))
    return saved.astype(float)
