"""What `fit` and the distances make of names, fault codes and a pipeline's earlier steps."""

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.pipeline import make_pipeline

import holler
from holler import Holler, Transitions

NAMES = ["x", "v", "spare"]
LOG = holler.collect("holler/MountainCarIrrelevant-v0", steps=1500, seed=0)
X, Y = LOG.observations, LOG.next_observations
SHUFFLED = np.random.default_rng(0).permutation(len(LOG))[:1000]


@pytest.mark.parametrize("rows", [slice(None), SHUFFLED], ids=["in order", "shuffled"])
@pytest.mark.parametrize(
    "before",
    [
        preprocessing.StandardScaler(),
        preprocessing.StandardScaler(with_mean=False),
        preprocessing.StandardScaler().set_output(transform="pandas"),
        preprocessing.MinMaxScaler(),
        preprocessing.RobustScaler(),
        preprocessing.PowerTransformer(),
        preprocessing.QuantileTransformer(n_quantiles=100),
        PCA(),
        PCA(2),
        TruncatedSVD(2),
    ],
    ids=str,
)
def test_a_step_that_transforms_x_alone_is_refused(before, rows):
    with pytest.raises(ValueError, match="transforms X and leaves y alone"):
        make_pipeline(before, Holler()).fit(X[rows], Y[rows], holler__actions=LOG.actions[rows])


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, 2), SHUFFLED])
def test_both_sides_scaled_alike_are_accepted(rows):
    scaler = preprocessing.StandardScaler().fit(X[rows])
    before, after = scaler.transform(X[rows]), np.float32(scaler.transform(Y[rows]))
    assert Holler().fit(before, after, actions=LOG.actions[rows]).dropped_ == {2: "noise"}


def test_starts_that_were_chosen_are_accepted():
    rng = np.random.default_rng(0)
    grid = np.dstack(np.meshgrid(*[np.linspace(-1, 1, 15)] * 2)).reshape(-1, 2)
    for starts in (grid, rng.normal(size=(225, 2))):
        assert not Holler().fit(starts, starts @ [[0.3, 0.2], [-0.2, 0.3]] + 1).dropped_


def test_columns_go_by_name(tmp_path):
    before, after = pd.DataFrame(X, columns=NAMES), pd.DataFrame(Y, columns=NAMES)
    plain, other = Holler().fit(LOG), ["spare", "x", "v"]
    Holler().fit(
        before,
        after[other].assign(note=0),
        actions=LOG.actions,
        rewards=LOG.rewards,
        terminated=LOG.terminated,
    ).save(tmp_path / "metric.holler")
    metric = holler.load(tmp_path / "metric.holler")
    for points in (
        before[other],
        Transitions(before[other], LOG.actions, after),
        LOG,
        pd.DataFrame(X),
    ):
        np.testing.assert_allclose(metric.transform(points), plain.transform(X))
    distance = plain.pair_distance([X[:2]])
    u, v = before.iloc[0], before[other].iloc[1]
    np.testing.assert_allclose(metric.pair_distance([before[other][:2], (u, v)]), [*distance] * 2)
    np.testing.assert_allclose(metric.get_metric()(u, v), distance)
    with pytest.raises(ValueError, match="'v'"):
        metric.transform(Transitions(X, LOG.actions, Y, names=["x", "speed", "spare"]))


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_no_trace_of_a_fault_code_is_left_in_the_metric(recipe):
    def learned(code):
        before, after, rewards = X.copy(), Y.copy(), LOG.rewards.copy()
        before[7::50, 1] = after[6::50, 1] = rewards[30] = code
        return Holler(recipe).fit(before, after, actions=LOG.actions, rewards=rewards)

    one, other = learned(-999), learned(9.9e37)
    np.testing.assert_array_equal(one.components_, other.components_)
    clean = Holler(recipe).fit(LOG).feature_importances_
    np.testing.assert_allclose(one.feature_importances_, clean, atol=0.15)
