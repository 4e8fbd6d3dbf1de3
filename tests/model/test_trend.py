"""The sparse trend, against the functions that made its data."""

import numpy as np
import pytest

from holler.model.terms import column, hinge, value_of
from holler.model.trend import fit_trend, fit_trends


@pytest.mark.parametrize("seed", range(5))
def test_the_trend_finds_a_sparse_polynomial_despite_wild_rows(seed):
    rng = np.random.default_rng(seed)
    a, b, c = rng.uniform(0.5, 1, 3)

    def truth(x):
        return a * x[:, 0] + b * x[:, 1] * x[:, 2] - c * x[:, 0] ** 2 * x[:, 3]

    inputs, unseen = rng.uniform(-1, 1, (2, 400, 4))
    values = truth(inputs)
    values[:5] += 30
    fitted = fit_trend(inputs, values, dim=4)
    predicted = sum(weight * column(product, unseen) for product, weight in fitted.items())
    np.testing.assert_allclose(predicted, truth(unseen), atol=0.02)


def test_the_trend_stays_tame_beside_a_curve_of_data():
    angles = np.random.default_rng(0).uniform(-np.pi, np.pi, 1000)
    circle = np.c_[np.cos(angles), np.sin(angles)].astype(np.float32).astype(float)
    fitted = fit_trend(circle, np.abs(angles) ** 2 / 10, dim=2)
    beside = sum(weight * column(product, 0.95 * circle) for product, weight in fitted.items())
    assert np.abs(beside).max() < 2


@pytest.mark.parametrize("rows", [1, 7, 45, 333])
def test_outputs_fitted_together_are_each_fitted_as_if_alone(rows, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    inputs = np.random.default_rng(rows).uniform(-1, 1, (rows, 3))
    inputs[:, 2] = inputs[:, 0]  # which the others span
    x, y = inputs.T[:2]
    outputs = np.c_[np.sin(3 * x) * y, np.full(rows, 2.0), np.maximum(y - 0.3, 0), 1 + 2 * x - y]
    together = fit_trends(inputs, outputs, dim=2)
    assert together == [fit_trend(inputs, values, dim=2) for values in outputs.T]
    assert together[1] == {(): 2.0}
    np.testing.assert_allclose(value_of(together[3], inputs), outputs[:, 3], atol=1e-9)
    if rows > 300:
        assert together[2][hinge(1, 0.3, 1.0),] == pytest.approx(1, abs=0.01)
