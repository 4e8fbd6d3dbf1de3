"""CAPI's walks to untried states."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from finite_tasks import TableEnv, share_of_optimal
from gymnasium.wrappers import TimeLimit

import holler


def two_goals():
    rows = ["S" + "." * 11, "..B" + "." * 9, *["." * 12] * 9, "." * 11 + "G"]
    return gym.make("holler/Maze-v0", layout=rows, goals={"B": 10})


def chain():
    """Going back pays a little at once, and staying at the far end pays much more."""
    P = [[[(1, 0, 0.01, False)], [(1, min(s + 1, 9), 10 * (s == 9), False)]] for s in range(10)]
    env = TableEnv(P)
    env.initial_state_distrib = np.eye(10)[0]
    return TimeLimit(env, 20)


@pytest.mark.parametrize("args", [{}, {"model": "learn"}, {"retrieval": "compiled"}], ids=str)
@pytest.mark.parametrize("make", [two_goals, chain])
def test_a_poor_reward_nearby_does_not_hide_a_rich_one(make, args):
    env = make()
    agent = holler.CAPI(env, seed=0, **args).learn(4000)
    assert share_of_optimal(agent, env) > 0.99


def test_compiled_expeditions_give_up_on_a_sealed_room():
    rows = ["S....#.A", ".B...#..", ".....###", ".......G"]
    env = gym.make("holler/Maze-v0", layout=rows, goals={"A": 500, "B": 10})
    agent = holler.CAPI(env, retrieval="compiled", seed=0).learn(3000)
    assert share_of_optimal(agent, env) > 0.99 and agent.episode_lengths[-100:].max() < 25


def test_expeditions_end_once_all_is_tried_and_need_some_epsilon():
    agent = holler.CAPI(two_goals(), seed=0).learn(6000)
    assert agent.episode_returns[-50:].min() > 96
    assert holler.CAPI(two_goals(), epsilon=0, seed=0).learn(6000).episode_returns.max() < 10


@pytest.mark.parametrize("retrieval", ["projection", "compiled"])
def test_a_copy_goes_on_with_the_expedition(retrieval):
    plain, copied = (holler.CAPI(two_goals(), retrieval=retrieval, seed=0) for _ in "ab")
    for _ in range(20):
        copied = copy.deepcopy(copied).learn(77)
    np.testing.assert_array_equal(copied.episode_returns, plain.learn(20 * 77).episode_returns)
    assert plain.episode_returns.max() > 10
