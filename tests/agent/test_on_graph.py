"""The graph planner: its threads, the bounds on its work, noisy sensors and its instances."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import holler
from holler._cores import plan_threads, usable_cores
from holler.agent.evidence import Evidence
from holler.agent.planners import graph
from holler.data.transitions import replaced
from holler.model.instances import choose_instances


@pytest.mark.parametrize(("asked", "threads"), [("3", 3), ("2,1", 2), ("0", None), ("x", None)])
def test_threads_follow_the_usual_variable(monkeypatch, asked, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert plan_threads() == (threads or min(usable_cores(), 64))


def test_threads_change_no_bit_of_a_plan(monkeypatch):
    task = "holler/Pendulum-v1"
    log = holler.collect(task, steps=300, seed=0)
    values = []
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        values.append(holler.Agent(task, seed=0).ingest(log).q_values(log.observations))
    assert np.ptp(values[0]) > 1
    np.testing.assert_array_equal(*values)


def test_with_little_effort_to_spend_a_plan_is_small_and_still_steers(monkeypatch):
    rng = np.random.default_rng(0)
    states, labels = rng.uniform(-1, 1, (2000, 2)), rng.integers(32, size=2000)
    moves = 0.1 * np.c_[np.cos(np.arange(32) * np.pi / 16), np.sin(np.arange(32) * np.pi / 16)]
    after = states + moves[labels]
    log = holler.Transitions(states, labels, after, -np.square(after).sum(axis=1))
    monkeypatch.setattr(graph, "EFFORT", 1e6)
    agent = holler.Agent(observation_space=Box(-2, 2, (2,)), action_space=Discrete(32), seed=0)
    assert len(agent.ingest(log)._learner.basis.plan.greedy.graph) <= 450
    far = states[np.linalg.norm(states, axis=1) > 0.5][:100]
    assert ((moves[agent.predict(far)[0]] * far).sum(axis=1) < 0).all()


def test_many_variables_keep_to_the_budget_of_nodes(monkeypatch):
    states = np.random.default_rng(0).choice([-1.0, 0, 1], (3000, 6))
    labels = np.arange(3000) % 2
    after = 0.9 * states + 0.05 * labels[:, None]
    monkeypatch.setattr(graph, "TO_EXPLOIT", (300, 0.5))
    agent = holler.Agent(observation_space=Box(-2, 2, (6,)), action_space=Discrete(2), gamma=0.9)
    agent.ingest(holler.Transitions(states, labels, after, after.sum(axis=1)))
    assert len(agent._learner.basis.plan.greedy.graph) <= 450


def test_acting_filters_noisy_sensors_and_goes_on_alike_after_saving():
    env = gym.make("holler/MountainCarNoisy-v0")
    agent = holler.Agent(env, seed=0).learn(3000)
    twin = copy.deepcopy(agent)
    returns = agent.learn(episodes=10).episode_returns
    np.testing.assert_array_equal(twin.learn(episodes=10).episode_returns, returns)
    assert np.median(returns[-10:]) > max(-135, holler.evaluate(agent, env, 10).mean())


@pytest.mark.parametrize("copies", [1, 4])
def test_instances_find_actions_that_change_meaning_along_one_variable(copies):
    rng = np.random.default_rng(0)
    states, labels = rng.uniform(-1, 1, (2, 1000, 2)), rng.integers(3, size=(2, 1000))
    pushes = (labels + np.floor(20 * states[..., 1])) % 3 - 1
    inputs = np.concatenate([states, np.eye(3)[labels]], axis=2)
    rows = np.r_[:1000, np.tile(np.arange(400), copies - 1)]
    seen, residuals = inputs[0, rows], pushes[0, rows, None]
    metric, chosen = choose_instances(seen, np.eye(2), residuals, np.ones(1))
    gaps, near = holler.KDTree(seen @ metric.T).query(inputs[1] @ metric.T, 24)
    weights = gaps[:, : int(chosen.similar[0])] ** -2.0
    sums = (weights * residuals[near[:, : weights.shape[1]], 0]).sum(axis=1)
    guesses = sums / (weights.sum(axis=1) + chosen.doubt)
    assert np.mean((guesses - pushes[1]) ** 2) < 0.4 * pushes.var()


@pytest.mark.parametrize(
    ("extra", "is_search"),
    [
        (lambda x, noise: 0.01 * noise, True),
        (lambda x, noise: 0.5 * noise, True),
        (lambda x, noise: 0.05 * noise + x, False),
        (lambda x, noise: 0.05 * noise + (np.arange(len(x)) % 150 == 70), False),
        (lambda x, noise: 0.05 * noise - 100 * (noise > 1.5), False),
    ],
)
def test_noise_on_a_cost_of_living_is_no_guide(extra, is_search):
    log = holler.collect("holler/MountainCar-v0", steps=400, seed=0)
    noise = np.random.default_rng(0).normal(size=len(log))
    log = replaced(log, rewards=log.rewards + extra(log.next_observations[:, 0], noise))
    evidence = Evidence(log, holler.Agent("holler/MountainCar-v0")._learner.choices)
    assert evidence.is_search == is_search and evidence.base_reward == 0
