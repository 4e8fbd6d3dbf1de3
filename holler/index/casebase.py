"""States with values, found exactly or by Manhattan distance."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from holler.index._casebase import Cases
from holler.index._kdtree import floats


class CaseBase:
    """A store of cases. Each is a state, which is a vector of numbers, and its value.

    Cases are numbered in order of insertion, and of equally distant ones the earliest comes first.
    Each method takes one state of shape (dim,), or many of shape (..., dim).

    Parameters
    ----------
    dim : int
        How many numbers a state has. Flatten bitmaps first.

    Examples
    --------
    >>> cases = CaseBase(2)
    >>> cases.retain([[0, 0], [3, 4]], [1.5, 9.0])
    >>> cases.retain([0, 0], 1.0)  # the higher value stays
    >>> cases.lookup([0, 0])
    1.5
    >>> cases.nearest([2, 2], k=2)
    (array([3., 4.]), array([1, 0]))
    """

    def __init__(self, dim: int) -> None:
        self._cases = Cases(operator.index(dim))

    @property
    def dim(self) -> int:
        """How many numbers a state has."""
        return self._cases.dim

    @property
    def states(self) -> NDArray[np.float64]:
        """A copy of the states, of shape (len(self), dim)."""
        return self._cases.states()

    @property
    def values(self) -> NDArray[np.float64]:
        """A copy of their values."""
        return self._cases.values()

    def __len__(self) -> int:
        return len(self._cases)

    def __contains__(self, state: ArrayLike) -> bool:
        return not np.isnan(self.lookup(state)).any()

    def __repr__(self) -> str:
        return f"<CaseBase of {len(self):,} cases with {self.dim} coordinates>"

    def __getstate__(self) -> dict[str, Any]:
        return {"version": 1, "states": self.states, "values": self.values}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != 1:
            raise ValueError("this CaseBase was pickled by a newer version of holler")
        self._cases = Cases(state["states"].shape[1])
        self.retain(state["states"], state["values"])

    def retain(self, states: ArrayLike, values: ArrayLike, *, replace: bool = False) -> None:
        """Store cases. If any is refused, none is stored.

        A state that has a case keeps the higher value, or with ``replace`` takes the new one.
        """
        rows, shape = self._rows(states)
        values = floats(values)
        if values.shape not in (shape, ()):
            raise ValueError(f"values must have shape {shape}, one a state, not {values.shape}")
        values = np.broadcast_to(values, shape).flatten()
        _require_finite(values[:, None], "the value")
        self._cases.retain(rows, values, replace)

    def lookup(self, states: ArrayLike, default: float = math.nan) -> Any:
        """The value of each state's own case, or ``default`` where it has none."""
        rows, shape = self._rows(states)
        values = self._cases.lookup(rows, default)
        return values.reshape(shape) if shape else values.item()

    def nearest(self, states: ArrayLike, k: int = 1) -> tuple[Any, Any]:
        """Find the nearest cases by Manhattan distance.

        Returns
        -------
        distances, indices : arrays of shape (..., k)
            As from `KDTree.query`: nearest first, and without the last axis if ``k`` is 1. A
            missing case has the distance inf and the index ``len(self)``.
        """
        rows, shape = self._rows(states)
        distances, indices = self._cases.nearest(rows, operator.index(k))
        if k > 1:
            shape = (*shape, k)
        if not shape:
            return distances.item(), indices.item()
        return distances.reshape(shape), indices.reshape(shape)

    def _rows(self, states: ArrayLike) -> tuple[NDArray[np.float64], tuple[int, ...]]:
        """States as checked rows, and the shape of their batch."""
        array = np.atleast_1d(floats(states))
        if array.shape[-1] != self.dim:
            raise ValueError(f"states must have shape (..., {self.dim}), not {array.shape}")
        rows = array.reshape(-1, self.dim)
        _require_finite(rows, "the state")
        return rows, array.shape[:-1]


def _require_finite(rows: NDArray[np.float64], what: str) -> None:
    if not np.isfinite(rows).all():
        row = np.isfinite(rows).all(axis=1).argmin()
        raise ValueError(f"{what} in row {row} is NaN or infinite")
