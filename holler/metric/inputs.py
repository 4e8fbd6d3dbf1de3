"""Transitions from scikit-learn's X and y, which must be in the same coordinates.

A pipeline transforms X and leaves y alone. Every column then seems to change in step with its
own value, and junk passes for state.
"""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from holler.data.arrays import Floats
from holler.data.transitions import Transitions
from holler.metric.evidence import Regression

_ROWS = 3000  # that are searched for a map from y to X
_EXACT = 1e-4  # standard deviations: above the rounding of single precision
_SHARED = 0.25  # of y's values that X holds too, if both come from the same episodes
_UNLIKE = 0.4  # a shift of the mean in standard deviations, or a change of those by this share


def as_transitions(X: Any, y: Any = None, actions: Any = None, *payoffs: Any) -> Transitions:
    """Check the arguments of `Holler.fit`."""
    if isinstance(X, Transitions):
        if not all(given is None for given in (actions, *payoffs)):
            raise ValueError("Transitions bring their own actions, rewards and terminated")
        return X
    if y is None:
        raise ValueError(
            "Holler requires y to be passed, but the target y is None: it learns from "
            "Transitions, or from fit(observations, next_observations, actions=...), "
            f"not from a lone {type(X).__name__}"
        )
    X, y = _table(X, "X"), _table(y, "y")
    if hasattr(X, "columns") and set(X.columns) < set(getattr(y, "columns", ())):
        y = y[list(X.columns)]
    if np.prod(np.shape(X)[1:]) == np.prod(np.shape(y)[1:]):
        actions = np.zeros(len(X), dtype=np.int64) if actions is None else actions
        log = Transitions(X, actions, y, *payoffs)
        if not _transformed(log.observations, log.next_observations):
            return log
    raise ValueError(
        f"X {np.shape(X)} and y {np.shape(y)} are not the same columns in the same units, as when "
        "a pipeline's scaler or PCA transforms X and leaves y alone. Put Holler first: it needs "
        "no scaling. If y does hold the next observations, pass holler.Transitions(X, actions, y)"
    )


def _table(values: Any, name: str) -> Any:
    """Refuse what scikit-learn refuses, in its words. `Transitions` checks a DataFrame, by name."""
    if hasattr(values, "columns"):
        return values
    return check_array(
        values, ensure_2d=False, allow_nd=True, ensure_all_finite=False, input_name=name
    )


def _transformed(X: Floats, y: Floats) -> bool:
    """Whether X has been through a map that y has not."""
    if len(X) < 10:
        return False
    # Medians, since a fault code would swamp a standard deviation, and a reset a mean.
    near = np.median(np.abs(X[1:] - y[:-1]), axis=0) <= _EXACT * np.median(np.abs(X - X[0]), axis=0)
    if near.all() or all(np.isin(*pair).mean() > _SHARED for pair in zip(y.T, X.T, strict=True)):
        return False
    starts = X[1:_ROWS]
    if _maps(y[: len(starts)], starts) and not _maps(X[: len(starts)], starts):
        return True
    # In rows out of order, only the mark that a scaler leaves on X can tell.
    spreads = np.maximum(X.std(axis=0), y.std(axis=0))
    shifts = np.maximum(abs(X.mean(axis=0) - y.mean(axis=0)), abs(X.std(axis=0) - y.std(axis=0)))
    return any(_scaled(column) for column in X.T[shifts > _UNLIKE * spreads])


def _maps(sources: Floats, targets: Floats) -> bool:
    """Whether one affine map gives most rows of the targets exactly. Resets are the exceptions."""
    targets = targets / np.maximum(targets.std(axis=0), 1e-300)
    for _ in range(6):
        if len(sources) < 2 * (sources.shape[1] + 2):
            break
        misses = np.abs(Regression(sources).residuals(targets)).max(axis=1)
        if np.median(misses) < _EXACT:
            return True
        best = misses <= np.quantile(misses, 0.8)
        sources, targets = sources[best], targets[best]
    return False


def _scaled(values: Floats) -> bool:
    """Whether a statistic of these values is exactly 0 or 1, though they are no regular grid."""
    gaps = np.diff(np.unique(values))
    if len(gaps) < 2 or np.allclose(gaps, gaps[0], atol=0):
        return False
    spread, quartiles = values.std(), np.quantile(values, (0.25, 0.75))
    ones = np.array([spread, np.ptp(quartiles), np.abs(values).max()])
    return bool(abs(values.mean()) < 1e-6 * spread or (abs(ones - 1) < 1e-9).any())
