"""The default recipe, and Holler among scikit-learn's tools."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline

import holler
from holler import Holler, Transitions
from holler.data import archive


@cache
def random_log(task, steps=1000, seed=0):
    return holler.collect(f"holler/{task}", steps=steps, seed=seed)


def seen_through(sensors, log):
    before, after = sensors(log.observations), sensors(log.next_observations)
    return Transitions(before, log.actions, after, log.rewards, log.terminated, log.truncated)


def distances(log):
    points = Holler().fit(log).transform(log)
    return np.linalg.norm(points[:100] - points[-100:], axis=1)


def breadths(metric):
    return 0.03 / np.sqrt(np.diag(metric.get_mahalanobis_matrix()))


@pytest.mark.parametrize("task", ["MountainCarIrrelevant-v0", "CartPole-v1", "Pendulum-v1"])
def test_units_offsets_order_and_copies_change_nothing(task):
    log = random_log(task)
    width = log.observations.shape[1]
    columns = [*np.roll(np.arange(width), 1), 0, 1]
    scales = np.geomspace(1e-6, 1e6, width + 2) * (-1) ** np.arange(width + 2)
    changed = seen_through(lambda x: np.c_[(x[:, columns] + 5) * scales, np.ones(len(x))], log)
    np.testing.assert_allclose(distances(changed), distances(log), rtol=1e-5)


def test_a_sum_of_two_columns_adds_no_direction():
    log = seen_through(lambda x: np.c_[x, x.sum(axis=1)], random_log("MountainCar2D-v0"))
    assert Holler().fit(log).components_.shape == (2, 3)


def test_mixed_sensors_are_unmixed():
    mixing = np.array([[1.0, 1.0], [0.1, -0.05]])
    metric = Holler().fit(seen_through(lambda x: x @ mixing, random_log("MountainCar2D-v0")))
    factor = metric.components_ @ mixing.T  # as it acts on the true state
    assert np.linalg.cond(factor) < 3 < 10 < np.linalg.cond(mixing)


def neighbour_error(factor, train, test):
    errors = []
    for action in np.unique(train.actions):
        known, asked = train[train.actions == action], test[test.actions == action]
        model = KNeighborsRegressor().fit(known.observations @ factor.T, known.changes)
        errors.append(model.predict(asked.observations @ factor.T) - asked.changes)
    return np.mean((np.vstack(errors) / train.changes.std(axis=0)) ** 2)


@pytest.mark.parametrize(
    ("task", "share"), [("CartPole-v1", 0.5), ("MountainCarConvoluted-v0", 0.8), ("Acrobot-v1", 1)]
)
def test_it_predicts_another_log_better_than_standardising(task, share):
    train, test = random_log(task, 2000), random_log(task, 2000, seed=1)
    plain = neighbour_error(np.diag(1 / train.observations.std(axis=0)), train, test)
    assert neighbour_error(Holler().fit(train).components_, train, test) < share * plain


@pytest.mark.parametrize("seed", range(4))
def test_its_own_check_never_favours_standardising(seed):
    errors = Holler().fit(random_log("MountainCarNoisy-v0", 500, seed)).held_out_errors_
    assert errors.keys() == {"learned", "standardised", "euclidean"}
    assert errors["learned"] <= errors["standardised"] + 1e-9


def test_breadth_follows_the_dynamics_and_not_the_spread_of_the_log():
    logs = [random_log("MountainCar2D-v0", 500, seed) for seed in range(6)]
    found = [np.sqrt(breadths(Holler().fit(log)).prod()) for log in logs]
    spreads = [log.observations[:, 0].std() for log in logs]
    assert max(spreads) > 1.5 * min(spreads)
    assert 0.14 < min(found) <= max(found) < 0.28
    position, velocity = breadths(Holler().fit(random_log("MountainCarConvoluted-v0")))
    assert velocity < 0.04 < 0.1 < position  # its actions change every 0.02 of velocity


@pytest.mark.parametrize("task", ["MountainCarScaled-v0", "MountainCarIrrelevant-v0"])
def test_one_episode_is_enough_for_fitted_rmax(task):
    metric = Holler().fit(random_log(task, 500))
    agent = holler.FittedRMax(f"holler/{task}", metric=metric, seed=0).learn(episodes=25)
    assert agent.episode_returns[-5:].mean() > -160


def test_importances():
    metric = Holler().fit(random_log("MountainCarIrrelevant-v0"))
    assert metric.feature_importances_.sum() == pytest.approx(1)
    assert metric.feature_importances_[2] == 0 < 0.2 < metric.feature_importances_[:2].min()
    assert metric.dropped_ == {2: "noise"}
    assert Holler().fit(random_log("CartPole-v1")).feature_importances_.min() > 0.001


def test_a_column_that_only_the_reward_needs_keeps_its_weight():
    log = random_log("MountainCar2D-v0", 2000)
    goals = np.random.default_rng(0).normal(0, 0.1, len(log))
    log = seen_through(lambda x: np.c_[x, goals], log)
    rewards = -np.abs(log.observations[:, 0] - goals)
    metric = Holler().fit(
        log.observations, log.next_observations, actions=log.actions, rewards=rewards
    )
    assert metric.feature_importances_[2] > 0.03


def test_data_frames_pipelines_and_copies():
    log = random_log("MountainCarIrrelevant-v0")
    index, names = np.random.default_rng(0).permutation(len(log)), ["x", "v", "spare"]
    before, after = (
        pd.DataFrame(side, index, names) for side in (log.observations, log.next_observations)
    )
    pipeline = clone(Pipeline([("metric", Holler()), ("model", KNeighborsRegressor())]))
    pipeline.fit(before, after, metric__actions=log.actions)
    assert np.abs(pipeline.predict(before) - after)[["x", "v"]].to_numpy().mean() < 0.03

    metric = pickle.loads(pickle.dumps(pipeline["metric"])).set_output(transform="pandas")
    assert list(metric.feature_names_in_) == names
    mapped = metric.transform(before[names[::-1]])
    assert list(mapped.columns) == ["holler0", "holler1"]
    np.testing.assert_array_equal(mapped.index, index)
    np.testing.assert_allclose(mapped, Holler().fit_transform(log))
    with pytest.raises(ValueError, match="'v'"):
        metric.transform(before.rename(columns={"v": "speed"}))
    with pytest.raises(ValueError, match="2 features, but Holler is expecting 3"):
        metric.transform(log.observations[:, :2])
    assert not hasattr(metric.fit(log), "feature_names_in_")


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_saving(recipe, tmp_path):
    log = random_log("MountainCarIrrelevant-v0")
    log = Transitions(log.observations, log.actions, log.next_observations, names=list("xvn"))
    metric = Holler(recipe, action=np.int64(1)).fit(log)
    metric.save(tmp_path / "metric.holler")
    np.testing.assert_equal(vars(holler.load(tmp_path / "metric.holler")), vars(metric))


def test_a_file_with_a_part_wrong_is_refused(tmp_path):
    path = tmp_path / "metric.holler"
    Holler().fit(random_log("MountainCar2D-v0")).save(path)
    kind, header, arrays = archive.read(path)
    damaged = [(header | {key: [[1, "a"], 2, 3]}, arrays) for key in header]
    damaged += [(header, {"components": bad}) for bad in ([1.0], [[np.nan, 1]], [[1, 2, 3]])]
    for parts in [*damaged, ({}, arrays), (header, {})]:
        archive.write(path, kind, *parts)
        with pytest.raises(ValueError, match="damaged"):
            holler.load(path)


def walk(path, actions=None):
    actions = np.arange(len(path) - 1) % 2 if actions is None else actions
    return Transitions(path[:-1], actions, path[1:])


def test_one_column_that_stands_still_half_the_time():
    rng = np.random.default_rng(0)
    pushes = rng.choice([-1, 1], 400)
    path = np.cumsum([0, *(pushes * rng.uniform(1, 2, 400) * (np.arange(400) % 2))])
    weights = [Holler().fit(walk(unit * path, pushes)).components_.item() for unit in (1, 10)]
    assert 0 < weights[0] == pytest.approx(10 * weights[1])  # which the identity would not be


NOISE = np.random.default_rng(0).normal(size=(201, 2))


@pytest.mark.parametrize(
    ("metric", "log", "message"),
    [
        (Holler(), walk(NOISE[:20]), "too short"),
        (Holler(), walk(NOISE), "no state"),
        (Holler(), walk(np.ones((100, 2))), "no state"),
        (Holler(), walk(np.zeros((40, 600))), "limit is 256"),
        (Holler(), NOISE, "not from a lone ndarray"),
        (Holler("best"), walk(NOISE), "recipe must be"),
        (Holler(eta=0.5), walk(NOISE), "eta is for recipe='paper'"),
        (Holler(action=7), walk(NOISE), r"never takes action 7, only \[0, 1\]"),
        (Holler(action=0), walk(NOISE, NOISE[1:]), "continuous"),
        (Holler("paper"), walk(NOISE, NOISE[1:]), "continuous"),
        (Holler("paper", passes=0), walk(NOISE), "passes"),
    ],
)
def test_bad_input_is_named_and_nothing_is_learned(metric, log, message):
    with pytest.raises(ValueError, match=message):
        metric.fit(log)
    with pytest.raises(NotFittedError):
        metric.transform(NOISE)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(24))
def test_any_log_gives_a_valid_metric_or_a_clear_refusal(seed):
    rng = np.random.default_rng(seed)
    count, width = rng.choice([30, 31, 60, 300]), rng.choice([1, 2, 5, 40])
    actions = rng.integers(rng.choice([1, 3, 100]), size=count)
    moves = rng.normal(size=(count + 1, width)) + np.append(0, actions)[:, None] % 3 - 1
    path = np.cumsum(moves * (rng.random((count + 1, 1)) < rng.choice([0.05, 0.5, 1])), axis=0)
    path = np.round(path) if seed % 3 == 0 else path * 10.0 ** rng.integers(-100, 100, width)
    rewards = [None, np.ones(count), rng.random(count) < 0.2, 1e100 * rng.random(count)][seed % 4]
    amounts = np.c_[actions, actions**2] * 0.1 if seed % 5 == 0 else actions
    log = Transitions(path[:-1], amounts, path[1:], rewards, rng.random(count) < seed % 7 / 10)
    try:
        metric = Holler().fit(log)
    except ValueError as error:
        assert "no state" in str(error)
    else:
        assert np.isfinite(metric.get_mahalanobis_matrix()).all()
        assert np.isfinite(list(metric.held_out_errors_.values())).all()
        assert metric.feature_importances_.sum() == pytest.approx(1)
        assert np.flatnonzero(metric.feature_importances_ == 0).tolist() == sorted(metric.dropped_)
