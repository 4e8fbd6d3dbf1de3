"""Sarsa against the textbook's algorithm, and on tasks."""

import pickle
from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from saved_arrays import learned

import holler
from holler.baselines import sarsa

CAR = "holler/MountainCar2D-v0"


def textbook(log, tiles, tilings, alpha, gamma, trace_decay):
    """Sutton and Barto's Sarsa(λ) with binary features and replacing traces, on a log."""
    weights, traces = defaultdict(float), {}

    def features(obs, action):
        shifts = np.outer(range(tilings), [1, 3]) % tilings / tilings
        cells = np.floor(obs * tiles / 2 + shifts)
        return [(tiling, action, *cell) for tiling, cell in enumerate(cells)]

    def q(obs, action):
        return sum(weights[feature] for feature in features(obs, action))

    for i, (obs, action, after) in enumerate(
        zip(log.observations, log.actions, log.next_observations, strict=True)
    ):
        error = log.rewards[i] - q(obs, action)
        traces |= dict.fromkeys(features(obs, action), 1.0)
        if log.truncated[i] and not log.terminated[i]:
            error += gamma * max(q(after, other) for other in range(3))
        elif not log.terminated[i]:
            error += gamma * q(after, log.actions[i + 1])
        for feature, trace in traces.items():
            weights[feature] += alpha / tilings * error * trace
        decay = 0 if log.terminated[i] or log.truncated[i] else gamma * trace_decay
        traces = {f: trace * decay for f, trace in traces.items() if trace * decay >= 0.01}
    return q


@pytest.mark.parametrize(("gamma", "trace_decay"), [(1, 0.9), (0.9, 0.5), (0.95, 0)])
def test_equals_the_textbook(gamma, trace_decay):
    env = gym.make(CAR, max_episode_steps=60)
    walk = holler.collect(env, episodes=4, seed=0, policy="persistent")
    ends = walk.truncated & (walk.episodes % 2 == 0)
    parts = walk.observations, walk.actions, walk.next_observations, walk.rewards
    log = holler.Transitions(*parts, ends, walk.truncated & ~ends)
    settings = {"tiles": 6, "tilings": 5, "alpha": 0.4, "gamma": gamma, "trace_decay": trace_decay}
    q = textbook(log, **settings)
    expected = [[q(obs, action) for action in range(3)] for obs in log.observations[::5]]
    found = holler.Sarsa(env, **settings).ingest(log).q_values(log.observations[::5])
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("task", "good"), [("MountainCar-v0", -130), ("CartPole-v1", 300), ("Acrobot-v1", -160)]
)
def test_the_defaults_learn(task, good):
    agent = holler.Sarsa(f"holler/{task}", seed=0).learn(80_000)
    assert agent.episode_returns[-20:].mean() > good


def test_a_metric_hides_a_junk_column_and_its_scale_does_not_matter():
    def tiling(scale):
        metric = scale * np.diag([1.0, 1, 0])
        agent = holler.Sarsa("holler/MountainCarIrrelevant-v0", metric=metric, seed=0).learn(3000)
        np.testing.assert_array_equal(*agent.q_values([[-0.2, 0, -1], [-0.2, 0, 1]]))
        return learned(agent)["matrix"]

    np.testing.assert_allclose(tiling(1), tiling(256))


def test_memory_has_a_cap(monkeypatch):
    monkeypatch.setattr(sarsa, "MAX_WEIGHTS", 300)
    agent = holler.Sarsa(CAR, seed=0).learn(2000)
    assert learned(agent)["weights"].size == 300
    copy = pickle.loads(pickle.dumps(agent))
    np.testing.assert_array_equal(*(a.learn(500).q_values([0, 0]) for a in (agent, copy)))


@pytest.mark.parametrize("steps", [100, sarsa.SETTLED + 1])
def test_an_unbounded_task_resumes_exactly_and_keeps_no_samples_once_settled(steps):
    agent = holler.Sarsa("holler/CartPole-v1", seed=0).learn(steps)
    assert len(learned(agent)["rows"]) == (steps if steps < sarsa.SETTLED else 0)
    copy = pickle.loads(pickle.dumps(agent))
    np.testing.assert_array_equal(*(a.learn(900).q_values(np.zeros(4)) for a in (agent, copy)))


@pytest.mark.parametrize(
    "setting", [{"alpha": 2}, {"tilings": 2.5}, {"tiles": 0}, {"gamma": np.nan}, {"epsilon": "1"}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        holler.Sarsa(observation_space=Box(0, 1), action_space=Discrete(2), **setting)
