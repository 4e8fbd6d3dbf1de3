"""What every learned metric offers: metric-learn's methods, and saving."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from holler._checks import number, whole
from holler.data import archive
from holler.data.arrays import Floats
from holler.data.transitions import Transitions
from holler.data.versions import Format


class Mahalanobis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A distance ‖G(a − b)‖, whose G is `components_` once fitted."""

    components_: Floats
    n_features_in_: int
    n_triplets_: int

    def transform(self, X: ArrayLike | Transitions) -> Floats:
        """Map observations (n, d) into the space where the learned distance is Euclidean.

        Columns are matched by name, if both X and the log that was learned from have names.
        """
        check_is_fitted(self)
        points = _by_name(X, self._names)
        points = check_array(points, dtype=np.float64, ensure_min_samples=0, input_name="X")
        return self._checked_width(points) @ self.components_.T

    def get_mahalanobis_matrix(self) -> Floats:
        """Return W = GᵀG, of shape (d, d)."""
        check_is_fitted(self)
        return self.components_.T @ self.components_

    def pair_distance(self, pairs: ArrayLike) -> Floats:
        """Return the distance, not squared, within each pair of an array (n, 2, d)."""
        check_is_fitted(self)
        points = tuples("pairs", _by_name(pairs, self._names), 2)
        return self._lengths(points[:, 0] - points[:, 1])

    def pair_score(self, pairs: ArrayLike) -> Floats:
        """Return the similarity within each pair: minus the distance."""
        return -self.pair_distance(pairs)

    def get_metric(self) -> Callable[..., float]:
        """Return a function `distance(u, v, squared=False)`, which later fits leave as it is."""
        check_is_fitted(self)
        return partial(_distance, self.components_.copy(), self._names)

    def save(self, path: archive.StrPath) -> None:
        """Write the fitted metric to a file that `holler.load` reads."""
        check_is_fitted(self)
        header = {"params": self.get_params(), "names": self._names, **self._findings()}
        self._format.write(path, self._KIND, header, {"components": self.components_})

    @classmethod
    def _from_archive(cls, saved: archive.Archive) -> Self:
        metric = cls(**saved.header["params"])
        components = check_array(saved.arrays["components"], dtype=np.float64)
        metric._adopt(components, saved.header["names"])
        metric._restore(saved.header)
        return metric

    _KIND: str
    _format = Format()

    def _findings(self) -> dict[str, Any]:
        """The other fitted attributes, as JSON values."""
        return {"triplets": self.n_triplets_}

    def _restore(self, header: dict[str, Any]) -> None:
        self.n_triplets_ = whole(header["triplets"], "the count of triplets")

    def _adopt(self, components: Floats, names: Any = None) -> None:
        if not np.isfinite(components).all():
            raise ValueError("the metric overflowed: these numbers are too large or too small")
        if names is not None and len(names) != components.shape[1]:
            raise ValueError(f"{len(names)} names do not fit {components.shape[1]} columns")
        self.components_, self.n_features_in_ = components, components.shape[1]
        if names is not None:
            self.feature_names_in_ = np.array([str(name) for name in names], dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _lengths(self, gaps: Floats) -> Floats:
        return np.linalg.norm(self._checked_width(gaps) @ self.components_.T, axis=-1)

    def _checked_width(self, points: Floats) -> Floats:
        if points.shape[-1] != self.n_features_in_:
            raise ValueError(
                f"X has {points.shape[-1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return points

    @property
    def _names(self) -> list[str] | None:
        return list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)


def _by_name(points: Any, names: list[str] | None) -> Any:
    """Put the columns of Transitions, a DataFrame, a Series, or lists of those in this order."""
    if isinstance(points, list | tuple):
        return [_by_name(part, names) for part in points] if names else points
    if isinstance(points, Transitions):
        theirs, points = points.names or (), points.observations
    else:
        theirs = points.columns if hasattr(points, "columns") else getattr(points, "index", ())
    if not names or callable(theirs) or not any(isinstance(name, str) for name in theirs):
        return points
    if missing := [name for name in names if name not in theirs]:
        raise ValueError(f"the metric was learned with a column {missing[0]!r}: X has none")
    return (
        points[:, list(map(theirs.index, names))] if type(points) is np.ndarray else points[names]
    )


def _distance(
    factor: Floats, names: list[str] | None, u: ArrayLike, v: ArrayLike, squared: bool = False
) -> float:
    gap = factor @ np.subtract(_by_name(u, names), _by_name(v, names), dtype=np.float64)
    return float(gap @ gap if squared else np.sqrt(gap @ gap))


def tuples(name: str, values: ArrayLike, size: int) -> Floats:
    """Check an array of pairs or of triplets."""
    points = check_array(
        values,
        dtype=np.float64,
        ensure_2d=False,
        allow_nd=True,
        ensure_min_samples=0,
        input_name=name,
    )
    if points.ndim != 3 or points.shape[1] != size or not points.shape[2]:
        raise ValueError(f"{name} must have shape (n, {size}, d), not {points.shape}")
    return points


def check_rates(eta: object, decay: object) -> None:
    number(eta, "eta", 1e-100, 1e100)
    number(decay, "decay", 0, 1e100)
