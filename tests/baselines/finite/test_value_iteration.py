"""Value iteration, against a linear programme and against episodes."""

import gymnasium as gym
import numpy as np
import pytest
from finite_tasks import random_task
from scipy.optimize import linprog

import holler


def solve_by_linear_programming(P, gamma):
    rows, bounds = [], []
    for s, actions in enumerate(P):
        for outcomes in actions:
            rows.append(-np.eye(len(P))[s])
            bounds.append(-sum(p * reward for p, _, reward, _ in outcomes))
            for p, t, _, terminated in outcomes:
                rows[-1][t] += gamma * p * (not terminated)
    return linprog(np.ones(len(P)), rows, bounds, bounds=(None, None)).x


@pytest.mark.parametrize("seed", range(8))
def test_value_iteration_equals_a_linear_programme(seed):
    env, gamma = random_task(seed)
    expected = solve_by_linear_programming(env.unwrapped.P, gamma)
    assert holler.value_iteration(env, gamma).values == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("slip", [0, 0.3])
def test_the_exact_return_is_the_mean_of_many_episodes(slip):
    env = gym.make("holler/Maze-v0", size=5, slip=slip)
    agent, solution = holler.QLearning(env, seed=0).learn(150), holler.value_iteration(env)
    returns = holler.evaluate(agent, env, 4000)
    assert solution.greedy_return(agent) == pytest.approx(returns.mean(), abs=returns.std() / 16)
    assert returns.mean() < solution.optimal_return - 5
