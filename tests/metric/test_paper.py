"""The published recipe, against its pseudocode written out as loops."""

import itertools
import tracemalloc

import numpy as np
import pytest

import holler
from holler import Holler, LogDetMetric, Transitions
from holler.metric.paper import relatedness


def car(episodes, seed=0, **limits):
    return holler.collect("holler/MountainCar2D-v0", episodes=episodes, seed=seed, **limits)


def algorithm_one(log, action, num_pts, passes, decay):
    metric, w = LogDetMetric(decay=decay), np.eye(2)
    for episode in list(np.unique(log.episodes)) * passes:
        steps = log[log.episodes == episode]
        moves, triplets = steps.changes, []
        for j, v in enumerate(moves):
            window = range(max(j - num_pts, 0), min(j + num_pts + 1, len(steps)))
            alike = [k for k in window if k != j and steps.actions[k] == steps.actions[j]]
            related = {k: v @ w @ moves[k] / max(v @ w @ v, moves[k] @ w @ moves[k]) for k in alike}
            if action in (None, steps.actions[j]):
                for pair in itertools.combinations(alike, 2):
                    triplets.append(steps.observations[[j, *sorted(pair, key=related.get)]])
        w = metric.partial_fit(triplets).get_mahalanobis_matrix()
    return w


@pytest.mark.parametrize(
    "settings",
    [
        {"action": 1, "num_pts": 10, "passes": 2, "decay": 0},
        {"action": None, "num_pts": 4, "passes": 1, "decay": 0},
        {"action": None, "num_pts": 40, "passes": 3, "decay": 0.01},
    ],
)
def test_it_follows_the_pseudocode(settings):
    log = car(2, max_episode_steps=45)
    found = Holler("paper", **settings).fit(log).get_mahalanobis_matrix()
    np.testing.assert_allclose(found, algorithm_one(log, **settings), rtol=1e-8)


def test_relatedness_is_one_only_for_equal_moves():
    others = np.array([[3.0, 4.0], [6.0, 8.0], [-4.0, 3.0], [-3.0, -4.0]])
    np.testing.assert_allclose(relatedness(others[0], others), [1, 0.5, 0, -1])


def test_ten_episodes_give_the_papers_matrix_within_a_factor_of_two():
    fits = [Holler("paper", action=1).fit(car(10, seed)) for seed in range(5)]
    w = np.mean([fit.get_mahalanobis_matrix() for fit in fits], axis=0)
    assert np.abs(np.log2(np.diag(w) / [0.119, 0.096])).max() < 1
    assert abs(w[0, 1]) < 0.02


def test_a_metric_for_each_action():
    car_log = car(1)
    words = np.array(["left", "neutral", "right"])[car_log.actions]
    log = Transitions(car_log.observations, words, car_log.next_observations)
    metrics = Holler("paper").fit_per_action(log)
    assert list(metrics) == ["left", "neutral", "right"]
    alone = Holler("paper", action=2).fit(car_log)
    np.testing.assert_array_equal(metrics["right"].components_, alone.components_)
    assert sum(m.n_triplets_ for m in metrics.values()) == Holler("paper").fit(log).n_triplets_


def test_steps_that_go_nowhere_are_skipped():
    moves = np.random.default_rng(0).normal(size=60) * (np.arange(60) % 2)
    path = np.cumsum([0, *moves])
    found = Holler("paper").fit(Transitions(path[:-1], np.zeros(60, int), path[1:]))
    moving = np.flatnonzero(moves)
    others = [np.sum(np.abs(moving - step) <= 10) - 1 for step in moving]
    assert found.n_triplets_ == sum(k * (k - 1) // 2 for k in others)
    assert 0 < found.components_.item() < np.inf


@pytest.mark.parametrize("path", [np.zeros(50), np.arange(50), np.zeros(1)])
def test_no_triplets_is_an_error_and_not_the_identity(path):
    with pytest.raises(ValueError, match="no triplet"):
        Holler("paper").fit(Transitions(path[:-1], np.zeros(len(path) - 1, int), path[1:]))


@pytest.mark.parametrize("metric", [Holler("paper", action=0), Holler()], ids=["paper", "default"])
def test_a_hundred_thousand_steps_take_little_memory(metric):
    rng = np.random.default_rng(0)
    actions = rng.integers(10, size=100_000)
    path = np.cumsum(0.01 * (np.eye(10)[[0, *actions]] + rng.normal(size=(100_001, 10))), axis=0)
    log = Transitions(path[:-1], actions, path[1:])
    tracemalloc.start()
    try:
        metric.fit(log)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("variant", "column", "low", "high"),
    [("Scaled", 1, 50, 200), ("Convoluted", 1, 4, 20), ("Irrelevant", 2, 0, 0.25)],
)
def test_the_revised_recipe_weighs_each_variants_odd_column(variant, column, low, high):
    for seed in range(3):
        log = holler.collect(f"holler/MountainCar{variant}-v0", episodes=5, seed=seed)
        lengths = np.linalg.norm(Holler("revised").fit(log).components_, axis=0)
        assert low < lengths[column] / lengths[0] < high


@pytest.mark.parametrize("path", [np.zeros(50), np.arange(50), np.arange(2)])
def test_the_revised_recipe_refuses_moves_that_never_differ(path):
    with pytest.raises(ValueError, match="no triplet"):
        Holler("revised").fit(Transitions(path[:-1], np.zeros(len(path) - 1, int), path[1:]))
