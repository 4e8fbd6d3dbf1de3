"""What the agents that tell states apart have in common, and Q-learning."""

import gymnasium as gym
import numpy as np
import pytest
from finite_tasks import share_of_optimal
from gymnasium.spaces import Discrete

import holler


@pytest.mark.parametrize(
    ("kind", "args", "slip"),
    [
        (holler.CAPI, {"model": "learn"}, 0),
        (holler.CAPI, {"model": "learn", "learning_rate": 0.5}, 0.2),
        (holler.CAPI, {"retrieval": "compiled"}, 0),
        (holler.CAPI, {"online": True}, 0),
        (holler.ManCAPI, {}, 0),
        (holler.QLearning, {}, 0),
        (holler.QLearning, {}, 0.2),
    ],
)
def test_each_form_solves_a_small_maze(kind, args, slip):
    env = gym.make("holler/Maze-v0", size=7, slip=slip)
    assert (
        share_of_optimal(
            kind(env, seed=0, **args).learn(4000 if kind is holler.CAPI else 30_000), env
        )
        > 0.95
    )


@pytest.mark.parametrize("kind", [holler.CAPI, holler.ManCAPI, holler.QLearning])
def test_an_unreachable_goal_ends_at_the_budget(kind):
    env = gym.make("holler/Maze-v0", layout=["S..#G", "...#."])
    agent = kind(env, seed=0).learn(1000)
    assert agent.steps == 1000 and set(agent.episode_lengths) == {50}
    assert holler.value_iteration(env).greedy_return(agent) == pytest.approx(-5)
    with pytest.raises(ValueError, match="cannot reach the end"):
        holler.value_iteration(env, gamma=1)


@pytest.mark.parametrize("kind", [holler.CAPI, holler.QLearning])
def test_integers_too_large_to_tell_apart_are_refused(kind):
    agent = kind(observation_space=Discrete(2**62), action_space=Discrete(2))
    agent.observe(2**53 - 2, 1, 1.0, 2**53 - 1, True)
    with pytest.raises(ValueError, match=r"limit of 2\*\*53"):
        agent.act(2**53 + 1)


def test_q_learning_never_counts_on_a_masked_action():
    env = gym.make("holler/Maze-v0", layout="S..G", goals={"G": -1})
    q = holler.QLearning(env, gamma=1, seed=0).learn(2000).q_values([0, 0])
    assert q.tolist() == pytest.approx([-np.inf] * 3 + [-1.2])


def test_continuous_observations_are_refused():
    for kind in holler.CAPI, holler.ManCAPI, holler.QLearning:
        with pytest.raises(TypeError, match=r"states that repeat.*holler\.Agent"):
            kind("MountainCar-v0")
