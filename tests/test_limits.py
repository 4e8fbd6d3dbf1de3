"""Past a size that docs/reference/limits.md states, holler refuses before it allocates."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary

from holler import CAPI, Agent, CaseBase, FittedRMax, KDTree, ManCAPI, QLearning, Sarsa
from holler.envs import Messy

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")

HUGE, HEADROOM = 10**9, 200_000_000
LAKE, POLE = "FrozenLake-v1", "holler/CartPole-v1"


@pytest.fixture(autouse=True)
def memory_cap():
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + HEADROOM, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


def maze(**parameters):
    return gym.make("holler/Maze-v0", **parameters)


def poles(count):
    envs = gym.make_vec(POLE, count)
    envs.reset(seed=0)
    return envs


def spaces(observations=None, actions=None):
    return {
        "observation_space": observations or Box(0, 1, (2,), int),
        "action_space": actions or Discrete(2),
    }


@pytest.mark.parametrize(
    ("attempt", "limit"),
    [
        (lambda: Agent(**spaces(MultiBinary(HUGE))), "64 numbers"),
        (lambda: FittedRMax(**spaces(Box(0, 1, (65,)))), "64 numbers"),
        (lambda: Agent("holler/BabyToy-v0"), "use CAPI"),
        (lambda: CAPI(**spaces(MultiBinary(HUGE))), "4096 numbers"),
        (lambda: Agent(**spaces(actions=Discrete(33))), "32 actions"),
        (lambda: Agent(**spaces(actions=Box(0, 1, (40,)))), "16 numbers"),
        (lambda: QLearning(**spaces(actions=Discrete(HUGE))), "4096 actions"),
        (lambda: Sarsa(POLE).act([1e101] * 4), "1e+100"),
        (lambda: Sarsa(POLE, tilings=HUGE), "256"),
        (lambda: CAPI(LAKE, expansions=HUGE), "10000"),
        (lambda: ManCAPI(LAKE, neighbours=HUGE), "64"),
        (lambda: CaseBase(1).nearest([0], HUGE), "1024"),
        (lambda: KDTree(np.empty((0, HUGE))), "100,000"),
        (lambda: KDTree([[0]]).query([0], HUGE), "10,000,000"),
        (lambda: maze(size=HUGE), "1,000"),
        (lambda: maze(layout="." * 10_000_001), "10,000,000"),
        (lambda: maze(layout=".\n" * 4_000_000), "1000 a side"),
        (lambda: poles(HUGE), "4,194,304"),
        (lambda: gym.make_vec("holler/BabyToy-v0", 10**6), "58,254"),
        (lambda: poles(1000).rollout(steps=10**7), "limit is 4"),
        (lambda: poles(1).advance(steps=2**31), "2,147,483,647"),
        (lambda: Messy(gym.make(POLE), junk=HUGE), "10,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_limit_is_named_under_a_memory_cap(attempt, limit):
    with pytest.raises(ValueError) as error:
        attempt()
    assert limit in str(error.value)
