import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from holler.envs import Messy


def watch(env, seed, steps=150, torque=0.5):
    action = np.array([torque], np.float32)
    return np.array([env.reset(seed=seed)[0], *(env.step(action)[0] for _ in range(steps))])


def pendulum():
    return gym.make("holler/Pendulum-v1")


@pytest.mark.filterwarnings("ignore")
def test_it_is_a_valid_env_whose_space_tells_nothing():
    env = Messy(pendulum())
    check_env(env)
    assert env.observation_space == gym.spaces.Box(-np.inf, np.inf, (15,), np.float64)
    assert np.array_equal(watch(gym.make(env.spec), 1), watch(env, 1))


def test_real_columns_are_rescaled_copies_and_the_rest_ignore_actions():
    env = Messy(pendulum(), seed=3)
    seen, clean = watch(env, 0), watch(pendulum(), 0)
    for i in range(3):
        column = env.sources.index(f"obs[{i}]")
        assert np.corrcoef(seen[:, column], clean[:, i])[0, 1] == pytest.approx(1)
    assert np.array_equal((watch(env, 0, torque=-1) != seen).any(axis=0), env.real)
    assert env.real.sum() == 3
    assert not env.real[:3].all()


def test_junk_is_what_it_is_called():
    env = Messy(pendulum(), junk=5, scale=1, offset=0, shuffle=False)
    assert env.sources[3:] == ("noise", "drift", "clock", "sinusoid", "constant")
    noise, drift, clock, sinusoid, constant = watch(env, 0, 2000)[:, 3:].T
    assert abs(np.corrcoef(noise[1:], noise[:-1])[0, 1]) < 0.1
    assert np.corrcoef(drift[1:], drift[:-1])[0, 1] > 0.85
    np.testing.assert_allclose(clock, np.arange(2001) * clock[1])
    assert clock[1] > 0
    assert sinusoid.std() == pytest.approx(0.5**0.5, abs=0.02)
    assert np.ptp(constant) == 0


def test_scales_are_log_uniform():
    env = Messy(pendulum(), junk=5000, offset=0)
    scales = env.reset()[0][np.array(env.sources) == "constant"]
    np.testing.assert_allclose(np.quantile(np.log10(scales), [0, 0.25, 1]), [-3, -1.5, 3], atol=0.2)


def test_mixing_blends_the_real_columns_and_loses_nothing():
    env = Messy(pendulum(), mix=True, scale=1, offset=0)
    rotation = np.linalg.lstsq(watch(pendulum(), 0), watch(env, 0)[:, env.real], rcond=None)[0]
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-5)
    assert abs(rotation).max() < 0.999


def test_seeds_repeat_episodes_and_layouts():
    env = Messy(pendulum())
    first = watch(env, 5)
    twin = copy.deepcopy(env)
    assert np.array_equal(watch(env, None), watch(twin, None))
    assert np.array_equal(watch(env, 5), first)
    assert np.array_equal(watch(Messy(pendulum()), 5), first)
    assert (watch(env, 6) != first)[:, env.sources.index("noise")].all()
    assert Messy(pendulum(), seed=1).sources != env.sources


def test_other_observations_are_flattened_and_junk_is_optional():
    assert Messy(gym.make("FrozenLake-v1"), junk=0).reset(seed=0)[0].shape == (16,)


@pytest.mark.parametrize("bad", [{"junk": -1}, {"junk": 1.5}, {"scale": 0}, {"offset": np.nan}])
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Messy(pendulum(), **bad)


def test_a_vector_env_is_refused():
    with pytest.raises(TypeError, match="wraps one"):
        Messy(gym.make_vec("holler/Pendulum-v1", 2))
