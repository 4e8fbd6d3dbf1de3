"""Agent.model, under each planner."""

import gymnasium as gym
import numpy as np
import pytest

import holler


def test_there_is_none_before_a_plan_or_for_labels():
    assert holler.Agent("Pendulum-v1", seed=0).learn(5).model is None
    assert holler.Agent("FrozenLake-v1", seed=0).learn(50).model is None


@pytest.mark.parametrize("task", ["Pendulum-v1", "MountainCar-v0"])
def test_it_follows_new_episodes_is_saved_and_changes_no_learning(task, tmp_path):
    agent, twin = (
        holler.Agent(task, seed=0).ingest(holler.collect(task, steps=400, seed=0)) for _ in "ab"
    )
    model, log = agent.model, holler.collect(task, steps=600, seed=1)
    assert isinstance(model, holler.Model)
    assert model.score(log, warmup=190) > 0.9
    model.save(path := tmp_path / "model.holler")
    np.testing.assert_array_equal(holler.load(path).simulate(log), model.simulate(log))
    model.fit(log)
    assert agent.model.equations() != model.equations()
    np.testing.assert_array_equal(
        agent.learn(30).experience.actions, twin.learn(30).experience.actions
    )


@pytest.mark.parametrize(
    "space", [gym.spaces.Discrete(3, start=-1), gym.spaces.MultiDiscrete([3, 2], start=[-1, 4])]
)
def test_it_is_the_model_that_forecasts_and_takes_true_labels(space):
    rng, seen = np.random.default_rng(0), gym.spaces.Box(-9, 9, (7,), np.float64)
    space.seed(0)
    x, u = rng.uniform(-1, 1, (300, 7)), np.array([space.sample() for _ in range(300)])
    after = x + 0.1 * u.reshape(300, -1)[:, :1] + 0.1 * np.roll(x, 1, axis=1)
    log = holler.Transitions(x, u, after, -np.abs(after).sum(axis=1))
    agent = holler.Agent(observation_space=seen, action_space=space, seed=0).ingest(log)
    run = agent.model.simulate(log)
    np.testing.assert_allclose(run, after, atol=0.02)
    np.testing.assert_allclose(run[0], agent.forecast(x[0], u[0]).next_observation, atol=1e-5)
    env = agent.model.as_env()
    start = env.reset(seed=0)[0]
    moved = env.step(u[0])[0] - start - 0.1 * np.roll(start, 1)
    np.testing.assert_allclose(moved, 0.1 * np.ravel(u[0])[0], atol=0.05)
