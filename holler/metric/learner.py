"""Holler: a distance between states, learned from transitions."""

from typing import Any, Self

import numpy as np

from holler.data.transitions import Transitions
from holler.metric import paper
from holler.metric.base import Mahalanobis, check_rates


class Holler(Mahalanobis):
    """Learn which states are alike from transitions."""

    _KIND = "Holler"

    def __init__(
        self,
        recipe: str = "paper",
        *,
        action: int | str | None = None,
        eta: float = 0.05,
        decay: float = 0.0,
        seed: int | None = 0,
    ) -> None:
        self.recipe = recipe
        self.action = action
        self.eta = eta
        self.decay = decay
        self.seed = seed

    def fit(self, X: Transitions, y: None = None) -> Self:
        """Learn the metric."""
        check_rates(self.eta, self.decay)
        chosen = np.ones(len(X), bool) if self.action is None else X.actions == self.action
        factor, self.n_triplets_ = paper.learn(X, chosen, self.eta, self.decay)
        self._adopt(factor, X.names)
        return self

    def _findings(self) -> dict[str, Any]:
        return {"triplets": self.n_triplets_}

    def _restore(self, header: dict[str, Any]) -> None:
        self.n_triplets_ = int(header["triplets"])
