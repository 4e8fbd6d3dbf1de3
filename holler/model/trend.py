"""The smooth part of the model: a few products of inputs and hinges, chosen one at a time.

Most physics is close to a short polynomial, and a wall or a speed limit is a hinge. Such a sum is
learned from few samples, carries over to states that were never visited, and is quick to evaluate.
"""

import numpy as np
from scipy.linalg import solve_triangular

from holler.data.arrays import Floats
from holler.model.terms import Factor, Product, column, hinge

MAX_TERMS = 60
KNOTS = (-0.9, -0.6, -0.3, 0.0, 0.3, 0.6, 0.9)
PRECISION = 1e-3  # an error of this share of an output's spread is not worth another term
# A ridge on the coefficients. Without it, terms that cancel on the data, such as cos² + sin² - 1,
# get huge ones, and the planner finds short cuts just off the data.
RIDGE = 3e-3
EVIDENCE = 20.0  # the gain in 2 × log-likelihood that a term must bring


def fit_trend(inputs: Floats, values: Floats, dim: int) -> dict[Product, float]:
    """Fit ever longer sums, each of which discounts the rows that the last one found wild.

    A collision would bend the whole trend. It is left to the instances instead.
    """
    if len(np.unique(values)) < 2:
        return {(): values[0]} if len(values) else {}
    inputs = np.asfortranarray(inputs)
    most = min(MAX_TERMS, len(values) // 10)
    errors = values - np.median(values)
    for extra in (0, most // 8, most):
        tame = 5 * np.quantile(np.abs(errors), 0.9) + PRECISION * values.std()
        weights = tame / np.maximum(np.abs(errors), tame)
        fitted, errors = _select(inputs, values, weights, dim, extra)
    return fitted


def _select(
    inputs: Floats, values: Floats, weights: Floats, dim: int, extra: int
) -> tuple[dict[Product, float], Floats]:
    """Weighted forward selection: the linear terms, and up to ``extra`` that help most."""
    n = len(values)
    plain = [Factor(i) for i in range(inputs.shape[1])]
    hinges = [hinge(i, knot, 1.0 if knot >= 0 else -1.0) for i in range(dim) for knot in KNOTS]
    linear: list[Product] = [(), *((factor,) for factor in plain)]
    basis = _Basis(values * weights, len(linear) + extra)
    chosen = [term for term in linear if basis.add(weights * column(term, inputs), ridge=0)]

    if extra:
        squares = [(factor, factor) for factor in plain[:dim]]
        smooth = _Candidates(plain, linear[1:] + squares, inputs, weights, basis)
        bent = _Candidates(hinges, linear, inputs, weights, basis)
        enough = n * (PRECISION * np.std(values * weights)) ** 2
        for _ in range(extra):
            error = basis.residual @ basis.residual + enough
            # A hinge that fits no better than a power would extrapolate worse.
            gain, term = max(smooth.best(1.0), bent.best(0.5), key=lambda pair: pair[0])
            if gain <= error * -np.expm1(-EVIDENCE / n) or error <= 2 * enough:
                break
            if not basis.add(weights * column(term, inputs), basis.ridge):
                break
            chosen.append(term)
            smooth.catch_up()
            bent.catch_up()
            smooth.add_parent(term)
    fitted = dict.fromkeys(chosen, 0.0)
    for term, coefficient in zip(chosen, basis.coefficients(), strict=True):
        fitted[term] += coefficient  # a term may be chosen again, which eases its ridge
    return fitted, basis.residual / weights


class _Basis:
    """A ridge regression that grows by one column at a time, by Gram–Schmidt.

    Each column is extended by one entry of its own, which holds its ridge.
    """

    def __init__(self, target: Floats, capacity: int) -> None:
        self.n, self.size = len(target), 0
        self.ridge = RIDGE * np.sqrt(self.n)
        self.shares = np.zeros(capacity)  # of the target, along each row
        self._residual = np.append(target, np.zeros(capacity))
        self._rows = np.empty((capacity, self.n + capacity))
        self._triangle = np.zeros((capacity, capacity))

    @property
    def rows(self) -> Floats:
        return self._rows[: self.size, : self.n]

    @property
    def residual(self) -> Floats:
        return self._residual[: self.n]

    def add(self, values: Floats, ridge: float) -> bool:
        """Add a column, unless the others already span it."""
        k, along = self.size, self.rows @ values
        rest = -along @ self._rows[:k]
        rest[: self.n] += values
        rest[self.n + k] = ridge
        length = np.linalg.norm(rest)
        if length <= 1e-5 * np.linalg.norm(values):
            return False
        self._rows[k] = rest / length
        self._triangle[: k + 1, k] = *along, length
        self.shares[k] = self._rows[k] @ self._residual
        self._residual -= self.shares[k] * self._rows[k]
        self.size += 1
        return True

    def coefficients(self) -> Floats:
        return solve_triangular(self._triangle[: self.size, : self.size], self.shares[: self.size])


class _Candidates:
    """Every parent times every factor, with how much of the residual each would explain."""

    def __init__(
        self,
        factors: list[Factor],
        parents: list[Product],
        inputs: Floats,
        weights: Floats,
        basis: _Basis,
    ) -> None:
        self.factors, self.inputs, self.weights, self.basis = factors, inputs, weights, basis
        self.factor_rows = np.array([factor(inputs) for factor in factors])
        self.parents: list[Product] = []
        capacity = len(parents) + MAX_TERMS
        self.parent_rows = np.empty((capacity, len(inputs)))
        # For each candidate: the squared length of its part outside the basis, and its product
        # with the residual.
        self.new, self.overlap = np.zeros((2, capacity, len(factors)))
        for parent in parents:
            self.add_parent(parent)

    def add_parent(self, parent: Product) -> None:
        k = len(self.parents)
        self.parents.append(parent)
        self.parent_rows[k] = self.weights * column(parent, self.inputs)
        rows = self.factor_rows * self.parent_rows[k]
        inside = np.square(rows @ self.basis.rows.T).sum(axis=1)
        self.new[k] = np.einsum("fn,fn->f", rows, rows) - inside + self.basis.ridge**2
        self.overlap[k] = rows @ self.basis.residual

    def catch_up(self) -> None:
        """Take account of the basis's latest row."""
        k, latest = len(self.parents), self.basis.rows[-1]
        if k < len(self.factors):
            along = (self.parent_rows[:k] * latest) @ self.factor_rows.T
        else:
            along = self.parent_rows[:k] @ (self.factor_rows * latest).T
        self.new[:k] -= along**2
        self.overlap[:k] -= along * self.basis.shares[self.basis.size - 1]

    def best(self, credit: float) -> tuple[float, Product]:
        k = len(self.parents)
        gains = self.overlap[:k] ** 2 / self.new[:k]
        parent, factor = divmod(int(gains.argmax()), len(self.factors))
        return credit * gains[parent, factor], (*self.parents[parent], self.factors[factor])
