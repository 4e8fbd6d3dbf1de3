"""The stored steps that are most like a given one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from holler.agent.basis import Basis, Forecast
from holler.agent.evidence import Evidence
from holler.data.arrays import Floats
from holler.data.transitions import Transitions
from holler.index.kdtree import KDTree

CONTEXT = 1000  # earlier steps, beside which new ones are searched for fault codes


class Explanation(NamedTuple):
    """What lies behind a choice.

    Attributes
    ----------
    action
        The greedy action.
    q_values : ndarray
    forecasts : list of Forecast
        Like ``q_values``, one for each of ``Agent.actions`` or, without those, of the action alone.
    similar : Transitions
        The stored transitions most like this step, nearest first.
    distances : ndarray
        Theirs, under the learned metric where the plan uses it.
    """

    action: Any
    q_values: Floats
    forecasts: list[Forecast]
    similar: Transitions
    distances: Floats


class Precedents:
    """An index of the stored steps under one plan's keys. Later steps are added as they come."""

    def __init__(self, basis: Basis) -> None:
        evidence = basis.evidence
        self.basis, self.count, self.rows = basis, evidence.count, evidence.rows
        self.tree = KDTree(basis.keys(evidence.log.observations, evidence.actions))

    def catch_up(self, stored: int, evidence_of: Callable[[NDArray[np.intp]], Evidence]) -> None:
        """Index all of the ``stored`` steps, given a way to the evidence of some rows."""
        if stored > self.count:
            first = max(self.count - CONTEXT, 0)
            late = evidence_of(np.arange(first, stored))
            new = late.rows + first >= self.count
            self.tree.add(self.basis.keys(late.log.observations[new], late.actions[new]))
            self.rows, self.count = np.append(self.rows, late.rows[new] + first), stored

    def nearest(self, obs: Floats, action: Floats, k: int) -> tuple[NDArray[np.intp], Floats]:
        """The rows of up to ``k`` steps, and their distances from a widened observation's."""
        key = self.basis.keys(obs[None], action[None])[0].clip(-1e140, 1e140)
        distances, found = self.tree.query(key, min(max(k, 1), len(self.rows)))
        return self.rows[np.ravel(found)[:k]], np.ravel(distances)[:k]
