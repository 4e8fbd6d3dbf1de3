"""Exact nearest neighbours among points that keep arriving."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from holler._checks import whole
from holler.index._kdtree import Tree, floats
from holler.index.mahalanobis import Metric, mahalanobis_factor

MOST_COORDINATES = 100_000
MOST_NEIGHBOURS = 10_000_000


class KDTree:
    """An exact kd-tree that stays balanced as points are added, in any order.

    Queries are called, and answer, as those of `scipy.spatial.KDTree`. Points are numbered in
    order of insertion, and of equally distant ones the earliest comes first.

    Parameters
    ----------
    points : array_like of shape (n, m)
        The first points, which are copied. For none, pass ``np.empty((0, m))``.
    metric : array_like of shape (m, m) or fitted learner, optional
        A positive semi-definite W, or an object whose ``get_mahalanobis_matrix()`` gives one.
        The distance is then the root of (x − y)ᵀW(x − y). By default it is Euclidean.
    leafsize, compact_nodes, copy_data, balanced_tree
        SciPy's hints on how to build. They change no answer there, and nothing here.
    boxsize : None
        Periodic boxes are refused.

    Examples
    --------
    >>> tree = KDTree([[0, 0], [3, 4]])
    >>> tree.add([6, 8])
    >>> tree.query([6, 9])
    (1.0, 2)
    >>> tree.query_ball_point([0, 0], r=5)
    [0, 1]
    """

    def __init__(
        self,
        points: ArrayLike,
        metric: Metric = None,
        *,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: None = None,
    ) -> None:
        whole(leafsize, "leafsize", 1)
        if boxsize is not None:
            raise ValueError("boxsize must be None: this tree has no periodic boxes")
        if isinstance(metric, Real):
            raise TypeError(f"the second argument is a metric; did you mean leafsize={metric}?")
        points = floats(points)
        if points.ndim != 2 or points.shape[1] == 0:
            raise ValueError(
                f"points must have shape (n, m), not {points.shape}; "
                "for an empty tree, pass np.empty((0, m))"
            )
        if points.shape[1] > MOST_COORDINATES:
            raise ValueError(f"a point may have at most {MOST_COORDINATES:,} coordinates")
        self._plant(points, None if metric is None else mahalanobis_factor(metric, points.shape[1]))

    @property
    def n(self) -> int:
        """The number of points, which is also ``len(tree)``."""
        return self._tree.n

    @property
    def m(self) -> int:
        """The number of coordinates of a point."""
        return self._tree.m

    @property
    def data(self) -> NDArray[np.float64]:
        """The points as they were given, in a read-only array of shape (n, m)."""
        return self._tree.points()

    def __len__(self) -> int:
        return self._tree.n

    def __repr__(self) -> str:
        return f"<KDTree of {self.n:,} points with {self.m} coordinates>"

    def __getstate__(self) -> dict[str, Any]:
        return {"version": 1, "points": self._tree.points(), "factor": self._tree.factor}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != 1:
            raise ValueError("this KDTree was pickled by a newer version of holler")
        self._plant(state["points"], state["factor"])

    def _plant(self, points: NDArray[np.float64], factor: NDArray[np.float64] | None) -> None:
        self._tree = Tree(points.shape[1], factor)
        self._tree.add(points)

    def add(self, points: ArrayLike) -> None:
        """Add a point of shape (m,), or several, (k, m). If any is refused, none is added."""
        self._tree.add(points)

    def query(
        self,
        x: ArrayLike,
        k: int | Sequence[int] = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = math.inf,
        workers: int = 1,
    ) -> tuple[Any, Any]:
        """Find the nearest points.

        Parameters
        ----------
        x : array_like of shape (..., m)
            One point, or many.
        k : int or sequence of int
            How many neighbours to find, or which ones, counting from 1.
        eps : float
            How far off, as a share, a distance may be. Answers are exact whatever it is.
        p : {1, 2, inf}
            Whether a distance is the sum of the gaps along the axes, Euclidean, or the largest
            gap. With a metric it must be 2.
        distance_upper_bound : float
            Find only points that are nearer than this.
        workers : int
            The number of threads, or -1 for one on each core.

        Returns
        -------
        distances, indices : arrays of shape (..., k)
            Nearest first, and without the last axis if `k` is 1. A missing neighbour has the
            distance inf and the index `n`.

        Examples
        --------
        >>> KDTree([[0, 0], [3, 4]]).query([0, 0], k=3)
        (array([ 0.,  5., inf]), array([0, 1, 2]))
        """
        if not distance_upper_bound >= 0:
            raise ValueError(f"distance_upper_bound must be 0 or more, not {distance_upper_bound}")
        search = math.nextafter(distance_upper_bound, -1), p, eps, workers
        if isinstance(k, int) or not np.iterable(k):
            return self._tree.nearest(x, _rank(k), *search, True)
        columns = [_rank(rank) - 1 for rank in k]
        distances, indices = self._tree.nearest(x, max(columns, default=0) + 1, *search, False)
        return distances[..., columns], indices[..., columns]

    def query_ball_point(
        self,
        x: ArrayLike,
        r: ArrayLike,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int = 1,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """Find the points at a distance of `r` or less.

        Parameters
        ----------
        x, p, eps, workers
            As for `query`.
        r : float or array_like
            The radius, or one for each point of `x`.
        return_sorted : bool, optional
            Lists of indices are sorted unless this is False. Then their order is not defined.
        return_length : bool
            Whether to return the number of points in place of their indices.

        Returns
        -------
        list of int, or array of lists
            The indices for one point, or an object array of shape (...) with a list for each.

        Examples
        --------
        >>> KDTree([[0, 0], [3, 4]]).query_ball_point([[0, 0], [9, 9]], r=5)
        array([list([0, 1]), list([])], dtype=object)
        """
        sort = return_sorted is None or return_sorted
        return self._tree.within(x, r, p, eps, workers, sort, return_length)


def _rank(k: Any) -> int:
    return whole(k, "k", 1, MOST_NEIGHBOURS)
