"""Finite tasks with known solutions, for the tests of the agents that learn them."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.wrappers import TimeLimit

import holler


class TableEnv(gym.Env):
    """Samples from a table of Gymnasium's form."""

    def __init__(self, P):
        self.P = P
        self.observation_space, self.action_space = Discrete(len(P)), Discrete(len(P[0]))
        self.initial_state_distrib = np.full(len(P), 1 / len(P))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = int(self.np_random.choice(np.flatnonzero(self.initial_state_distrib)))
        return self.s, {}

    def step(self, action):
        chance = self.np_random.random()
        for p, self.s, reward, terminated in self.P[self.s][action]:  # noqa: B007, B020
            if (chance := chance - p) < 0:
                break
        return self.s, reward, terminated, False, {}


def random_task(seed):
    rng = np.random.default_rng(seed)
    n, n_actions, branches = rng.integers(2, 25), rng.integers(1, 4), rng.choice([1, 3])
    shift, ending = rng.choice([-2, 0, 2]), rng.choice([0, 0.05, 0.3])

    def outcomes():
        chances = rng.dirichlet(np.ones(rng.integers(1, branches + 1)))
        return [(p, rng.integers(n), shift + rng.normal(), rng.random() < ending) for p in chances]

    P = [[outcomes() for _ in range(n_actions)] for _ in range(n)]
    return TimeLimit(TableEnv(P), 20), float(rng.choice([0.5, 0.9, 0.99]))


def share_of_optimal(agent, env):
    solution = holler.value_iteration(env)
    return 1 - (solution.optimal_return - solution.greedy_return(agent)) / abs(
        solution.optimal_return
    )
