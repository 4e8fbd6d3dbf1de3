"""Fitted R-max against a plain one solved by value iteration, and on tasks."""

import itertools
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from saved_arrays import learned

import holler
from holler.baselines import fitted_rmax

CAR = "holler/MountainCar2D-v0"
SQUARE = {"observation_space": Box(-1, 1, (2,), float), "action_space": Discrete(2)}


def plain_q_values(log, probes, scales, breadth, spacing, min_fraction, gamma, v_max):
    """Fitted R-max on every node of a square, by brute force and value iteration."""
    starts, moves = log.observations * scales, (log.next_observations - log.observations) * scales
    reach = (scales / spacing).astype(int)
    cells = list(itertools.product(*(range(-n, n + 2) for n in reach)))
    numbers = {cell: number for number, cell in enumerate(cells)}

    def model(point, action):
        successors = np.zeros(len(cells))
        weights = np.exp(-np.sum((starts - point) ** 2, axis=1) / breadth**2)
        weights[log.actions != action] = 0
        kept = []
        for i in np.argsort(-weights, kind="stable"):
            if weights[i] < max(0.01, min_fraction * weights[kept].sum()):
                break
            kept.append(i)
        if (total := weights[kept].sum()) <= 1:
            return v_max, successors
        for i in kept:
            (x, y), (u, v) = np.divmod(np.clip(point + moves[i], -scales, scales) / spacing, 1)
            corners = {(x, y): 1 - max(u, v), (x + 1, y + 1): min(u, v)}
            corners[(x + 1, y) if u > v else (x, y + 1)] = abs(u - v)
            for corner, share in corners.items():
                successors[numbers[corner]] += share * weights[i] / total * ~log.terminated[i]
        return weights[kept] @ log.rewards[kept] / total, successors

    def models(points):
        rewards, successors = zip(*(model(p, a) for p in points for a in range(2)), strict=True)
        return np.reshape(rewards, (-1, 2)), np.reshape(successors, (-1, 2, len(cells)))

    (rewards, successors), values = models(np.array(cells) * spacing), np.zeros(len(cells))
    for _ in range(300):
        values = (rewards + gamma * successors @ values).max(axis=1)
    rewards, successors = models(probes * scales)
    return rewards + gamma * successors @ values


def scattered(rng, count=1200, noise=0.1):
    """Noisy steps all over a square, with an ending on one side and a corner of one action only."""
    starts, actions = rng.uniform(-1, 1, (count, 2)), rng.integers(2, size=count)
    actions[(starts < -0.4).all(axis=1)] = 0
    ends = np.clip(
        starts + 0.2 * np.eye(2)[actions] + rng.normal(-0.05, noise, starts.shape), -1, 1
    )
    return holler.Transitions(starts, actions, ends, -rng.random(count), ends[:, 0] > 0.9)


@pytest.mark.parametrize(
    ("scales", "min_fraction", "noise"),
    [
        ((1, 1), 0.01, 0.1),
        ((1, 1), 0.3, 0.1),
        ((0.5, 2), 0.1, 0.1),
        ((1, 1), 0, 0.1),
        ((1, 1), 0.01, 0.01),
        ((0.5, 2), 0.1, 0.02),
    ],
)
def test_equals_value_iteration_on_a_plain_model(scales, min_fraction, noise):
    """With little noise, successors often share a simplex, and are valued at their mean."""
    rng, scales = np.random.default_rng(0), np.array(scales, float)
    log, probes = scattered(rng, noise=noise), rng.uniform(-1, 1, (100, 2))
    shared = {"min_fraction": min_fraction, "gamma": 0.9, "v_max": 1}
    expected = plain_q_values(log, probes, scales, 0.2, 0.25, **shared)
    agent = holler.FittedRMax(
        metric=np.diag(scales**2),
        model_breadth=0.2,
        resolution_factor=2,
        tolerance=0,
        **shared,
        **SQUARE,
    )
    assert (expected == 1).any() and (expected < -1).any()
    np.testing.assert_allclose(agent.ingest(log).q_values(probes), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("task", "steps", "good"),
    [("MountainCar-v0", 3000, -130), ("CartPole-v1", 7000, 200), ("PuddleWorld-v0", 4000, -40)],
)
def test_the_defaults_learn(task, steps, good):
    agent = holler.FittedRMax(f"holler/{task}", seed=0).learn(steps)
    assert holler.evaluate(agent, f"holler/{task}", 10).mean() > good


def test_a_prize_is_found_where_steps_are_free():
    class Sparse(gym.Wrapper):
        def step(self, action):
            obs, _, terminated, truncated, info = super().step(action)
            return obs, float(terminated), terminated, truncated, info

    agent = holler.FittedRMax(Sparse(gym.make(CAR)), seed=0).learn(episodes=15)
    assert agent.episode_returns[-5:].tolist() == [1] * 5


def test_a_learner_and_its_matrix_are_the_same_metric():
    learner = holler.Holler().fit(holler.collect(CAR, seed=0))
    one, other = (
        holler.FittedRMax(CAR, metric=metric, seed=0).learn(episodes=15)
        for metric in (learner, learner.get_mahalanobis_matrix())
    )
    np.testing.assert_array_equal(one.episode_returns, other.episode_returns)
    np.testing.assert_allclose(one.metric, learner.get_mahalanobis_matrix())
    assert one.episode_returns[-5:].mean() > -160


def test_learning_the_metric_drops_junk_keeps_every_sample_and_stops(monkeypatch):
    agent = holler.FittedRMax("holler/MountainCarIrrelevant-v0", metric="learn", seed=0).learn(9000)
    assert agent.metric[2, 2] == 0 and agent.episode_returns[-5:].mean() > -130
    assert len(learned(agent)["rows"]) == 9000 and not len(learned(agent)["filter"])
    monkeypatch.setattr(holler.Holler, "fit", lambda *_: pytest.fail("it refitted"))
    agent.learn(9000)


def test_noisy_sensors_are_filtered_and_a_copy_goes_on_alike_through_a_refit():
    agent = holler.FittedRMax("holler/MountainCarNoisy-v0", metric="learn", seed=1).learn(2100)
    assert len(learned(agent)["filter"])
    copy = pickle.loads(pickle.dumps(agent))
    for name, array in learned(agent.learn(2400)).items():
        np.testing.assert_array_equal(array, learned(copy.learn(4500 - copy.steps))[name], name)
    assert agent.episode_returns[-10:].mean() > -190


def test_a_full_lattice_stops_growing_and_still_resumes_exactly(monkeypatch):
    monkeypatch.setattr(fitted_rmax, "MAX_CHOICES", 900)
    agent = holler.FittedRMax(CAR, seed=0).learn(400)
    assert len(learned(agent)["nodes"]) == 300
    copy = pickle.loads(pickle.dumps(agent))
    np.testing.assert_array_equal(*(learned(a.learn(400))["q"] for a in (agent, copy)))


@pytest.mark.parametrize("seed", range(6))
def test_random_calls_with_reloads_equal_the_same_calls_without(seed):
    rng = np.random.default_rng(seed)
    size, scale = 1 + seed % 3, 10.0 ** rng.integers(-9, 60)
    spaces = {"observation_space": Box(-np.inf, np.inf, (size,)), "action_space": Discrete(2)}
    metric = [None, "learn", np.eye(size)][seed // 2]
    kept, reloaded = (holler.FittedRMax(metric=metric, seed=0, **spaces) for _ in range(2))
    for step in range(150):
        obs, after = scale * rng.normal(size=(2, size)).round(1)
        action = kept.act(obs)
        assert reloaded.act(obs) == action
        outcome = rng.normal(), after, rng.random() < 0.1
        for agent in kept, reloaded:
            agent.observe(obs, action, *outcome)
        if step % 40 == 7:
            reloaded = pickle.loads(pickle.dumps(reloaded))
    assert np.isfinite(kept.q_values(obs)).all()
    np.testing.assert_array_equal(learned(kept)["q"], learned(reloaded)["q"])


@pytest.mark.parametrize(
    "setting",
    [
        {"metric": "best"},
        {"metric": np.eye(3)},
        {"model_breadth": 0},
        {"min_fraction": 1},
        {"v_max": np.inf},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        holler.FittedRMax(**SQUARE, **setting)


def test_a_faint_column_that_leans_on_another_does_not_tilt_the_lattice():
    lengths = np.array([0.36, 0.44, 0.035])
    leaning = np.array([[1, -0.18, 0], [-0.18, 1, -0.88], [0, -0.88, 1]])
    metric = leaning * np.outer(lengths, lengths)
    agent = holler.FittedRMax(
        "holler/MountainCarIrrelevant-v0", metric=metric, resolution_factor=5, gamma=1, seed=0
    )
    np.testing.assert_allclose(agent.metric, metric, atol=1e-15)
    assert agent.learn(episodes=40).episode_returns[-20:].mean() > -160


@pytest.mark.parametrize("seed", range(6))
def test_noise_is_found_even_while_it_drowns_the_state(seed):
    task = "holler/MountainCarNoisy-v0"
    agent = holler.FittedRMax(task, seed=0).ingest(holler.collect(task, episodes=1, seed=seed))
    assert len(learned(agent)["filter"])
