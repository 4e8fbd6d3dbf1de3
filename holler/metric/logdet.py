"""Algorithm 3 as an estimator, for triplets from any source."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from holler.data.arrays import Floats
from holler.metric.base import Mahalanobis, check_rates, tuples
from holler.metric.update import decayed, triangular, update


class LogDetMetric(Mahalanobis):
    """Learn a Mahalanobis distance online from triplets (anchor, closer, farther).

    Starting from the identity, each triplet in turn moves W to the minimiser of its LogDet
    divergence from the last W, plus η times the hinge loss
    ``max(0, d²(anchor, closer) − d²(anchor, farther) + 1)``.

    Parameters
    ----------
    eta : float
        How much a triplet's loss weighs against changing W.
    decay : float
        Triplet number t, counted from 0, uses ``eta / sqrt(1 + decay * t)``.

    Attributes
    ----------
    components_ : ndarray of shape (d, d)
        The upper triangular G with W = GᵀG.
    n_triplets_ : int
        How many triplets it has seen.

    Examples
    --------
    >>> triplets = [[[0, 0], [0, 2], [1, 0]]] * 20  # the second column should not count
    >>> LogDetMetric().fit(triplets).predict([[[5, 5], [5, 7], [6, 5]]])
    array([1])
    """

    _KIND = "LogDetMetric"

    def __init__(self, eta: float = 0.05, decay: float = 0.0) -> None:
        self.eta = eta
        self.decay = decay

    def fit(self, triplets: ArrayLike, y: None = None) -> Self:
        """Learn afresh, in one pass over an array (n, 3, d)."""
        points = tuples("triplets", triplets, 3)
        return self._learn(points, np.eye(points.shape[2]), 0)

    def partial_fit(self, triplets: ArrayLike, y: None = None) -> Self:
        """Go on learning. Any split into batches gives the result of one `fit`."""
        if not hasattr(self, "components_"):
            return self.fit(triplets)
        points = self._checked_width(tuples("triplets", triplets, 3))
        return self._learn(points, self.components_, self.n_triplets_)

    def decision_function(self, triplets: ArrayLike) -> Floats:
        """Return how much farther each triplet's third point is than its second."""
        check_is_fitted(self)
        points = tuples("triplets", triplets, 3)
        closer, farther = self._lengths(points[:, 1:] - points[:, :1]).T
        return farther - closer

    def predict(self, triplets: ArrayLike) -> NDArray[np.int64]:
        """Return 1 for each triplet whose order the metric agrees with, and −1 for the others."""
        return np.where(self.decision_function(triplets) > 0, 1, -1)

    def score(self, triplets: ArrayLike, y: None = None) -> float:
        """Return the share of triplets whose order the metric agrees with."""
        return float(np.mean(self.decision_function(triplets) > 0))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def _learn(self, points: Floats, factor: Floats, seen: int) -> Self:
        check_rates(self.eta, self.decay)
        pairs = points[:, :1] - points[:, 1:]
        u, z = pairs[:, 0], pairs[:, 1]
        if not seen and not ((u != z).any(axis=1) & (u != -z).any(axis=1)).any():
            raise ValueError(
                "there is no triplet to learn from: none has a closer and a farther point "
                "that any metric could tell apart"
            )
        factor = update(factor, pairs, decayed(self.eta, self.decay, seen, len(pairs)))
        self._adopt(triangular(factor))
        self.n_triplets_ = seen + len(pairs)
        return self

    def _restore(self, header: dict[str, Any]) -> None:
        super()._restore(header)
        if len(self.components_) != self.n_features_in_:
            raise ValueError("its matrix is not square")
