"""Predicting what a step does from its nearest neighbours that took the same action."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.index.kdtree import KDTree
from holler.metric.evidence import Regression
from holler.metric.sample import Indices, Sample, rms

_VOTERS = 3
_APART = 1e3  # a coordinate that keeps discrete actions out of each other's neighbourhoods
_RARE = 8  # actions taken less often are treated as one


@dataclass(frozen=True)
class Examples:
    """Steps as a regression problem: from states and actions to outcomes."""

    states: Floats
    actions: Floats  # coordinates, beside states whose total variance is 1
    outcomes: Floats

    @classmethod
    def of(cls, steps: Sample, columns: Indices, outcomes: Floats) -> "Examples":
        """Pose the problem of predicting the outcomes from these columns."""
        states = steps.states[:, columns]
        if steps.labels is not None:
            common = np.bincount(steps.labels)[steps.labels] >= _RARE
            return cls(states, _APART * np.where(common, steps.labels, -1)[:, None], outcomes)
        # No two amounts are the same, so take out their linear effect and ask only for like ones.
        free = Regression(states).residuals(steps.controls)
        effects = np.linalg.solve(
            free.T @ free + 1e-3 * len(free) * np.eye(free.shape[1]), free.T @ outcomes
        )
        actions = steps.controls / (4 * np.sqrt(free.shape[1]))
        return cls(states, actions, outcomes - steps.controls @ effects)

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, rows: NDArray[np.bool_] | slice) -> "Examples":
        return Examples(self.states[rows], self.actions[rows], self.outcomes[rows])

    def nearest(self, factor: Floats, queries: "Examples", count: int) -> Indices:
        """The rows of each query's nearest examples under G."""
        factor = factor / max(float(np.linalg.norm(rms(self.states @ factor.T))), 1e-300)
        tree = KDTree(np.hstack([self.states @ factor.T, self.actions]))
        points = np.hstack([queries.states @ factor.T, queries.actions])
        return tree.query(points, k=count)[1].reshape(len(points), count)

    def error(self, factor: Floats, queries: "Examples") -> float:
        """The mean squared error of predicting the queries' outcomes by their neighbours' mean."""
        predictions = self.outcomes[self.nearest(factor, queries, _VOTERS)].mean(axis=1)
        return float(np.mean((predictions - queries.outcomes) ** 2))
