"""Vector environments beside Gymnasium's SyncVectorEnv, for the tests that compare them."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import holler  # noqa: F401

IDS = [name for name in gym.registry if name.startswith("holler/")]
CAR = "holler/MountainCarNoisy-v0"
AUTORESETS = [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP]
every_env = pytest.mark.parametrize("name", IDS)


def assert_same(got, wanted):
    """Equal in structure, type and every bit."""
    if isinstance(wanted, dict):
        assert got.keys() == wanted.keys()
        assert_same([got[key] for key in wanted], list(wanted.values()))
    elif isinstance(wanted, tuple | list) or getattr(wanted, "dtype", None) == np.dtype(object):
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair)
    elif wanted is None:
        assert got is None
    else:
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        assert got.tobytes() == wanted.tobytes()


def started(name, count, seed=7, **settings):
    envs = gym.make_vec(name, count, **settings)
    envs.reset(seed=seed)
    envs.action_space.seed(seed)
    return envs


def with_sync(name, count, mode=AutoresetMode.NEXT_STEP, **settings):
    ours = gym.make_vec(name, count, autoreset_mode=mode, **settings)
    ours.action_space.seed(0)
    return ours, gym.make_vec(name, count, "sync", {"autoreset_mode": mode}, **settings)


def assert_steps_match(ours, sync, steps):
    """Returns how many episodes terminated."""
    terminations = 0
    for _ in range(steps):
        actions = ours.action_space.sample()
        result = ours.step(actions)
        assert_same(result, sync.step(actions))
        terminations += result[2].sum()
        ended = result[2] | result[3]
        result[0][...] = result[1][...] = result[2][...] = result[3][...] = 1  # they are our own
        if ours.autoreset_mode is AutoresetMode.DISABLED and ended.any():
            assert_same(*(envs.reset(options={"reset_mask": ended}) for envs in (ours, sync)))
    return terminations
