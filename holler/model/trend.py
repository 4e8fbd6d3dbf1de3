"""The smooth part of the model: a few products of inputs and hinges, chosen one at a time.

Most physics is close to a short polynomial, and a wall or a speed limit is a hinge. Such a sum is
learned from few samples, carries over to states that were never visited, and is quick to evaluate.
"""

import numpy as np

from holler._cores import plan_threads
from holler.data.arrays import Floats
from holler.model._dynamics import select_terms
from holler.model.terms import Factor, Product, hinge

MAX_TERMS = 60
KNOTS = (-0.9, -0.6, -0.3, 0.0, 0.3, 0.6, 0.9)
PRECISION = 1e-3  # an error of this share of an output's spread is not worth another term
# A ridge on the coefficients. Without it, terms that cancel on the data, such as cos² + sin² - 1,
# get huge ones, and the planner finds short cuts just off the data.
RIDGE = 3e-3
EVIDENCE = 20.0  # the gain in 2 × log-likelihood that a term must bring
HINGE_CREDIT = 0.5  # of its gain: a hinge that fits no better than a power would extrapolate worse


def fit_trend(inputs: Floats, values: Floats, dim: int) -> dict[Product, float]:
    """The trend of one value. The first ``dim`` inputs are the state."""
    return fit_trends(inputs, values[:, None], dim)[0]


def fit_trends(
    inputs: Floats, outputs: Floats, dim: int, grains: Floats | float = 0.0
) -> list[dict[Product, float]]:
    """The trend of each column of ``outputs``. An error within its grain never counts as wild."""
    if not len(outputs):
        return [{} for _ in outputs.T]
    varies = np.ptp(outputs, axis=0) > 0
    values = np.ascontiguousarray(outputs.T[varies], float)
    grains = np.broadcast_to(grains, varies.shape)[varies, None]
    fitted = iter(_robust_sums(inputs, values, dim, grains) if varies.any() else [])
    return [next(fitted) if v else {(): first} for v, first in zip(varies, outputs[0], strict=True)]


def _robust_sums(
    inputs: Floats, values: Floats, dim: int, grains: Floats
) -> list[dict[Product, float]]:
    """Fit ever longer sums to each row of values, discounting what the last one found wild.

    A collision would bend the whole trend. It is left to the instances instead.
    """
    plain = [Factor(i) for i in range(inputs.shape[1])]
    factors = plain + [hinge(i, k, 1.0 if k >= 0 else -1.0) for i in range(dim) for k in KNOTS]
    table = np.array([factor(inputs) for factor in factors], float)
    most, spreads = min(MAX_TERMS, len(inputs) // 10), values.std(axis=1, keepdims=True)
    settings = RIDGE * np.sqrt(len(inputs)), PRECISION, EVIDENCE, HINGE_CREDIT, plan_threads()
    errors = values - np.median(values, axis=1, keepdims=True)
    settled = None  # weights under which every sum stopped short of its allowance
    for extra in (0, most // 8, most):
        tame = 5 * np.quantile(np.abs(errors), 0.9, axis=1, keepdims=True) + PRECISION * spreads
        tame = np.maximum(tame, grains)
        weights = tame / np.maximum(np.abs(errors), tame)
        if settled is not None and np.array_equal(weights, settled):
            break
        chosen, coefficients, errors = select_terms(
            table, dim, len(plain), values, weights, extra, *settings
        )
        settled = weights if extra and (chosen[:, -1, 0] < 0).all() else None

    linear: list[Product] = [(), *((factor,) for factor in plain)]
    sums = []
    for picks, row in zip(chosen.tolist(), coefficients.tolist(), strict=True):
        products = linear + [(factor, factor) for factor in plain[:dim]]
        for parent, factor in picks:
            if parent >= 0:
                products.append((*products[parent], factors[factor]))
        fitted: dict[Product, float] = {}
        for term, coefficient in zip(linear + products[len(linear) + dim :], row, strict=False):
            if coefficient:  # a term may be chosen again, which eases its ridge
                fitted[term] = fitted.get(term, 0.0) + coefficient
        sums.append(fitted)
    return sums
