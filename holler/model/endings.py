"""Where episodes end, by a sparse logistic regression, and what an ending pays."""

from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.index.kdtree import KDTree
from holler.metric.evidence import logistic
from holler.model.steps import Steps
from holler.model.terms import Factor, Product, column, hinge, value_of
from holler.model.trend import fit_trend

VARIANCE = 300.0  # of a coefficient: wide, since most endings are sharp
WEIGHT = 2.0  # of an ending, since they are few
MANY = 20  # endings, from which that weight is taken back out of their odds
MOST_PAIRED = 12  # variables, beyond which products of two are too many
FEWEST_ROWS = 3  # for each input, for a trend of bonuses
MOST_ROWS = 3000


def fit_endings(
    inputs: Floats, ended: NDArray[np.bool_], dim: int, good: bool
) -> dict[Product, float]:
    """The log-odds of an ending. The first ``dim`` inputs are the state.

    Endings are ``good`` if they beat going on.
    """
    if not ended.any():
        return {}
    variances = _priors(inputs[ended], dim)
    design = np.column_stack([column(product, inputs) for product in variances])
    prior = np.array(list(variances.values()))
    # Reweighting by each coefficient's size turns the Gaussian prior into a sparse, Laplace one.
    coefficients, variance = np.zeros(len(prior)), prior
    for _ in range(7):
        coefficients = logistic(design, ended, variance, coefficients, 1e-3, WEIGHT)[0]
        variance = np.sqrt(prior) * np.abs(coefficients) + 1e-6 * prior
    # Where endings follow a rule, a small chance is our own doubt, and not a die that is thrown
    # anew at each step. Left in, it would have the planner wait beside the goal for its luck.
    if good and np.median(design[ended] @ coefficients) > 0:
        coefficients *= 4
    elif np.count_nonzero(ended) >= MANY:
        coefficients[0] -= np.log(WEIGHT)
    found = zip(variances, coefficients, strict=True)
    return {product: value for product, value in found if abs(value) > 1e-3}


def fit_bonuses(endings: Steps, paid: Floats) -> tuple[dict[Product, float], Floats, Floats]:
    """What endings pay: a trend, a bonus to look up at each arrival, and what both leave.

    A goal and a pit are told apart by the nearest arrival, even from one of each. A price or a
    speed of impact shows only in the state before and the action. The better predictor is used.
    """
    inputs, nothing = endings.inputs, np.zeros(len(paid))
    if len(paid) >= FEWEST_ROWS * (inputs.shape[1] + 1):
        arrivals = np.hstack([endings.nexts, endings.features])
        near = KDTree(arrivals).query(arrivals, 2)[1]
        others = np.where(near[:, 0] == np.arange(len(paid)), near[:, 1], near[:, 0])
        some = slice(None, None, 1 + len(paid) // MOST_ROWS)
        trend = fit_trend(inputs[some], paid[some], endings.states.shape[1])
        left = paid - value_of(trend, inputs).clip(paid.min(), paid.max())
        # Generalised cross-validation, to match the neighbour's error on a row that is left out.
        if left.var() < np.var(paid - paid[others]) * (1 - len(trend) / len(paid)) ** 2:
            return trend, nothing, left
    return {}, paid, nothing


def _priors(endings: Floats, dim: int) -> dict[Product, float]:
    """The shapes that an ending may take, each with the variance of its coefficient."""
    plain = [Factor(i) for i in range(endings.shape[1])]
    state = plain[:dim]
    pairs = [
        (a, b) for a, b in combinations_with_replacement(state, 2) if a == b or dim <= MOST_PAIRED
    ]
    # Distances outside the box around the endings seen, since a goal is often such a box.
    sides = [hinge(i, low, -1.0) for i, low in enumerate(endings.min(axis=0)[:dim])]
    sides += [hinge(i, high, 1.0) for i, high in enumerate(endings.max(axis=0)[:dim])]
    return {
        (): 100 * VARIANCE,
        **{(factor,): VARIANCE for factor in state},
        **{(factor,): 0.1 * VARIANCE for factor in plain[dim:]},
        **dict.fromkeys(pairs, VARIANCE),
        **{(factor,): 30 * VARIANCE for factor in sides},
    }
