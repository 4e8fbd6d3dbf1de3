"""The actions that the agent chooses among."""

import numpy as np

from holler.agent.planners._graph import MAX_CHOICES
from holler.data.arrays import Floats
from holler.runtime.spaces import Actions


class Choices:
    """The actions that the agent chooses among, and the features by which the model knows any."""

    def __init__(self, actions: Actions) -> None:
        self.actions = actions
        self.grid = actions.grid
        if self.grid is None and not actions.discrete:
            raise ValueError(
                "Agent supports Discrete actions, or a bounded Box of one or two, "
                f"not {actions.space}"
            )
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
