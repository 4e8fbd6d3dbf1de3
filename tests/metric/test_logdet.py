"""Algorithm 3, against a numerical minimiser of equation (1) and a plain loop."""

import pickle

import numpy as np
import pytest
from scipy.optimize import brentq, minimize
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from holler import KDTree, LogDetMetric
from holler.data import archive
from holler.metric.update import update


def hinge(w, u, z):
    return u @ w @ u - z @ w @ z + 1


def minimise(before, u, z, eta):
    """Equation (1) over a Cholesky factor, with a slack variable for the hinge."""
    lower = np.tril_indices(len(u))

    def matrix(x):
        factor = np.zeros_like(before)
        factor[lower] = x[:-1]
        return factor @ factor.T

    def objective(x):
        ratio = matrix(x) @ np.linalg.inv(before)
        return np.trace(ratio) - np.linalg.slogdet(ratio)[1] - len(u) + eta * x[-1]

    start = np.append(np.linalg.cholesky(before)[lower], max(hinge(before, u, z), 0))
    limits = {"type": "ineq", "fun": lambda x: [x[-1], x[-1] - hinge(matrix(x), u, z)]}
    return matrix(minimize(objective, start, method="SLSQP", constraints=limits, tol=1e-14).x)


def test_closed_form_minimises_equation_one():
    rng = np.random.default_rng(0)
    cases = set()
    for trial in range(48):
        d, eta = 1 + trial % 4, (0.02, 0.3, 3.0)[trial % 3]
        factor = np.eye(d) + 0.2 * rng.normal(size=(d, d))
        u, z = pair = rng.normal(size=(2, d))
        before = factor.T @ factor
        factor = update(factor, pair[None], eta)
        after = factor.T @ factor
        np.testing.assert_allclose(after, minimise(before, u, z, eta), rtol=1e-4, atol=1e-5)
        cases.add(np.sign(np.round(hinge(after, u, z), 9)))
    assert cases == {-1, 0, 1}  # already satisfied, stopped at the hinge, a whole step


def plain_loop(triplets, rates):
    """Find each step by bisection, and each W by inversion."""
    inverse = np.eye(triplets.shape[2])
    for (anchor, closer, farther), eta in zip(triplets, rates, strict=True):
        u, z = anchor - closer, anchor - farther
        change = np.outer(u, u) - np.outer(z, z)

        def loss(step, inverse=inverse, change=change, u=u, z=z):
            moved = inverse + step * change
            return hinge(np.linalg.inv(moved), u, z) if np.linalg.eigvalsh(moved)[0] > 0 else -1

        if loss(0) > 0:
            inverse = inverse + (eta if loss(eta) >= 0 else brentq(loss, 0, eta)) * change
    return np.linalg.inv(inverse)


def labelled(n, d, scale=1.0, wrong=0.0, seed=0):
    rng = np.random.default_rng(seed)
    triplets = scale * rng.normal(size=(n, 3, d))
    gaps = np.linalg.norm((triplets[:, :1] - triplets[:, 1:]) * np.geomspace(3, 0.3, d), axis=2)
    swap = (gaps[:, 0] > gaps[:, 1]) ^ (rng.random(n) < wrong)
    triplets[swap] = triplets[swap][:, [0, 2, 1]]
    return triplets


@pytest.mark.parametrize("d", [1, 2, 5, 14])
@pytest.mark.parametrize(
    ("scale", "wrong", "eta", "decay"),
    [(0.1, 0.5, 0.05, 0), (1, 0, 0.05, 0), (1, 0.2, 0.01, 0), (1, 0.2, 5, 0), (1, 0.1, 0.1, 0.5)],
)
def test_blocks_equal_a_plain_loop(d, scale, wrong, eta, decay):
    triplets = labelled(400, d, scale, wrong)
    expected = plain_loop(triplets, eta / np.sqrt(1 + decay * np.arange(400)))
    found = LogDetMetric(eta, decay).fit(triplets).get_mahalanobis_matrix()
    np.testing.assert_allclose(found, expected, atol=1e-7 * np.abs(expected).max())


@pytest.mark.parametrize(("scale", "eta"), [(0.02, 0.5), (0.02, 20), (0.06, 1)])
def test_wide_blocks_far_from_the_hinge_equal_a_plain_loop(scale, eta):
    triplets = labelled(300, 16, scale, wrong=0.5)
    expected = plain_loop(triplets, np.full(300, eta))
    found = LogDetMetric(eta).fit(triplets).get_mahalanobis_matrix()
    np.testing.assert_allclose(found, expected, atol=1e-7 * np.abs(expected).max())


def test_batches_and_a_saved_file_equal_one_fit(tmp_path):
    triplets = labelled(900, 3, wrong=0.1)
    metric = LogDetMetric(decay=0.01).partial_fit(triplets[:1]).partial_fit(triplets[1:400])
    metric.save(tmp_path / "half.holler")
    metric = LogDetMetric._from_archive(archive.read(tmp_path / "half.holler"))
    metric.partial_fit(triplets[:0]).partial_fit(triplets[400:])
    np.testing.assert_allclose(metric.components_, clone(metric).fit(triplets).components_)
    assert metric.n_triplets_ == 900


def test_it_generalises_to_new_triplets():
    metric = LogDetMetric().fit(labelled(2000, 4))
    fresh = labelled(1000, 4, seed=1)
    assert metric.score(fresh) == np.mean(metric.predict(fresh) == 1) > 0.95
    assert metric.score(fresh[:, [0, 2, 1]]) < 0.05


@pytest.mark.parametrize("eta", [1e-3, 1.0, 1e3])
def test_awkward_columns_leave_a_valid_metric(eta):
    base = labelled(100_000, 3, wrong=0.3)
    triplets = np.dstack([base * [1e-6, 1, 1e6], base[:, :, 1], np.full((len(base), 3), 7.0)])
    w = LogDetMetric(eta).fit(triplets).get_mahalanobis_matrix()
    assert np.isfinite(w).all()
    np.testing.assert_array_equal(w, w.T)
    scales = np.sqrt(np.diag(w))
    assert np.linalg.eigvalsh(w / np.outer(scales, scales)).min() > -1e-12


def test_distances_are_not_squared():
    metric = LogDetMetric()
    metric._adopt(np.linalg.cholesky([[4.0, 1.0], [1.0, 2.0]]).T)
    points = np.array([[0, 0], [1, 1]], dtype=np.uint8)
    distance = pickle.loads(pickle.dumps(metric.get_metric()))
    assert metric.pair_distance([points]) == pytest.approx([8**0.5])
    assert metric.pair_score([points]) == pytest.approx([-(8**0.5)])
    assert np.linalg.norm(np.diff(metric.transform(points), axis=0)) == pytest.approx(8**0.5)
    assert KDTree(points[:1], metric).query(points[1])[0] == pytest.approx(8**0.5)
    assert (distance(*points), distance(*points, squared=True)) == pytest.approx((8**0.5, 8))


@pytest.mark.parametrize(
    ("metric", "triplets", "message"),
    [
        (LogDetMetric(), np.zeros((5, 3, 2)), "no triplet"),
        (LogDetMetric(), np.zeros((0, 3, 2)), "no triplet"),
        (LogDetMetric(), [[[0], [1], [-1]]], "no triplet"),
        (LogDetMetric(), np.zeros((5, 2, 2)), r"shape \(n, 3, d\)"),
        (LogDetMetric(), [[[0], [1], [np.nan]]], "NaN"),
        (LogDetMetric(), 1e200 * labelled(5, 2), "too large"),
        (LogDetMetric(eta=0), labelled(5, 2), "eta"),
        (LogDetMetric(decay=-1), labelled(5, 2), "decay"),
    ],
)
def test_bad_input_is_named_and_nothing_is_learned(metric, triplets, message):
    with pytest.raises(ValueError, match=message):
        metric.fit(triplets)
    with pytest.raises(NotFittedError):
        metric.get_mahalanobis_matrix()
