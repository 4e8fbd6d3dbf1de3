"""The actions that the agent chooses among."""

import numpy as np

from holler.agent.planners._graph import MAX_CHOICES
from holler.data.arrays import Floats
from holler.model.scales import ActionScales
from holler.runtime.spaces import Actions

MAX_AMOUNTS = 16


class Choices:
    """The actions that a mask and Q-values speak of, if any, and features that compare any two."""

    def __init__(self, actions: Actions) -> None:
        self.actions = actions
        if not np.abs([actions.low, actions.high]).max() < 1e30:
            raise ValueError(f"Agent needs a bounded space of actions, not {actions.space}")
        labels = (actions.high - actions.low + 1)[actions.categorical].sum()
        if labels > MAX_CHOICES or actions.size > MAX_AMOUNTS:
            raise ValueError(
                f"Agent takes up to {MAX_CHOICES} actions, or a Box of {MAX_AMOUNTS} numbers, "
                f"not {actions.space}"
            )
        self.features = self.features_of(actions.listed)

    @property
    def scales(self) -> ActionScales:
        """The actions as networks see them."""
        low, high = self.actions.low, self.actions.high
        if self.actions.categorical.all():
            return ActionScales(labels=(high - low + 1).astype(np.int64))
        return ActionScales((high + low) / 2, (high - low) / 2)

    def features_of(self, flat: Floats) -> Floats:
        """One row for each flat action: an indicator of its label, or its values in [-1, 1]."""
        actions = self.actions
        if actions.count > 2:
            return np.eye(actions.count)[flat[:, 0].astype(int)]
        half = (actions.high - actions.low) / 2
        return (flat + actions.start - actions.low - half) / np.where(half > 0, half, 1)
