"""Turn a ``metric=`` argument into a linear map under which that metric is Euclidean."""

from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray


class MetricLearner(Protocol):
    """A fitted learner, such as `holler.Holler` or one of metric-learn's."""

    def get_mahalanobis_matrix(self) -> ArrayLike: ...


Metric: TypeAlias = ArrayLike | MetricLearner | None

# The asymmetry or negative eigenvalue, in a matrix with a unit diagonal, that is put down to
# rounding. It admits a matrix that was computed in float32.
ROUNDING = 1e-5


def mahalanobis_factor(metric: Metric, dim: int) -> NDArray[np.float64]:
    """Check a metric on `dim` coordinates, and return G such that its matrix is W = GᵀG.

    The distance between x and y is then the length of G(x − y). G has a row for each direction
    that W measures, so fewer than `dim` if W is singular, and never none.
    """
    matrix = _symmetric_matrix(metric, dim)
    # On a unit diagonal, a column in small units is not mistaken for rounding error.
    scale = np.sqrt(matrix.diagonal())
    used = np.flatnonzero(scale)
    rest = matrix[np.ix_(used, used)] / scale[used] / scale[used, None]
    np.fill_diagonal(rest, 1.0)

    # Cholesky's method with pivoting copes with a singular matrix and, unlike LAPACK, gives the
    # same bits on every machine.
    rows = []
    while rest.diagonal().max() > 4 * len(used) * np.finfo(float).eps:
        pivot = rest.diagonal().argmax()
        if np.abs(rest[pivot]).max() > 2 * rest[pivot, pivot]:
            break  # what is left is not positive: rounding error, or a fault
        rows.append(rest[pivot] / np.sqrt(rest[pivot, pivot]))
        rest -= np.outer(rows[-1], rows[-1])
        rest[pivot] = rest[:, pivot] = 0.0
    if np.abs(rest).max() > ROUNDING or matrix[scale == 0].any():
        raise ValueError("the metric's matrix is not positive semi-definite")
    factor = np.zeros((len(rows), dim))
    factor[:, used] = rows * scale[used]
    return factor


def _symmetric_matrix(metric: Metric, dim: int) -> NDArray[np.float64]:
    if hasattr(metric, "get_mahalanobis_matrix"):
        metric = metric.get_mahalanobis_matrix()  # type: ignore[union-attr]
    matrix = np.asarray(metric)
    if matrix.dtype.kind not in "biuf":
        raise TypeError(
            "metric must be None, a matrix of real numbers, or a fitted learner with "
            f"get_mahalanobis_matrix(), not {metric!r}"
        )
    matrix = matrix.astype(np.float64)
    if matrix.shape != (dim, dim):
        raise ValueError(f"the metric's matrix must have shape {(dim, dim)}, not {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise ValueError("the metric's matrix holds NaN or infinity")
    if not matrix.any():
        raise ValueError("the metric's matrix is zero, so every distance would be 0")
    if matrix.diagonal().min() < 0 or not matrix.diagonal().any():
        raise ValueError("the metric's matrix is not positive semi-definite")
    scale = np.sqrt(matrix.diagonal())
    if (np.abs(matrix - matrix.T) > ROUNDING * np.outer(scale, scale)).any():
        raise ValueError("the metric's matrix is not symmetric: pass W = GᵀG, not a factor G")
    return matrix / 2 + matrix.T / 2
