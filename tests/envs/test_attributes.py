"""call, get_attr and set_attr of the vector environments, against Gymnasium's SyncVectorEnv."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from vectors import (
    CAR,
    assert_same,
    assert_steps_match,
    every_env,
    started,
    with_sync,
)


@every_env
def test_attributes_read_as_in_sync(name):
    ours, sync = pair = with_sync(name, 3, max_episode_steps=5, render_mode="rgb_array")
    assert ours.get_attr("state") == (None,) * 3
    assert_same(*(envs.reset(seed=[4, 2**70, 0]) for envs in pair))
    assert_steps_match(ours, sync, 8)
    assert_same(ours.get_attr("state"), sync.get_attr("state"))
    assert_same(ours.call("get_wrapper_attr", "state"), sync.get_attr("state"))
    assert_same(ours.call("render"), sync.call("render"))
    for attribute in [
        *("_max_episode_steps", "_elapsed_steps", "np_random_seed", "render_mode"),
        *("action_space", "observation_space", *sync.envs[0].unwrapped.defaults),
    ]:
        assert ours.get_attr(attribute) == sync.get_attr(attribute)
    remade = gym.make(ours.get_attr("spec")[0])
    assert (remade.spec.id, remade.spec.max_episode_steps) == (name, 5)
    with pytest.raises(AttributeError, match="colour"):
        ours.get_attr("colour")


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("name", "parameter", "low", "high", "options"),
    [
        ("holler/CartPole-v1", "start_high", 0.0, 0.2, {"low": -0.2}),
        ("holler/Pendulum-v1", "g", 2.0, 12.0, {"x_init": 0.1}),
        (CAR, "sensor_noise", 0.0, 0.3, {"state": [0.1, 0.0]}),
    ],
)
def test_each_copy_may_have_parameters_of_its_own(name, parameter, low, high, options, mode):
    ours, sync = with_sync(name, 260, mode, max_episode_steps=4)
    values = np.linspace(low, high, 260).tolist()
    for given in (values, high):  # then they are alike again
        for envs in (ours, sync):
            envs.set_attr(parameter, given)
        assert ours.get_attr(parameter) == sync.get_attr(parameter)
        assert_same(ours.reset(seed=1), sync.reset(seed=1))
        assert_steps_match(ours, sync, 6)
        ours = pickle.loads(pickle.dumps(ours))
        some = {"reset_mask": np.arange(260) % 7 == 5, **options}
        assert_same(ours.reset(options=dict(some)), sync.reset(options=dict(some)))
        assert_steps_match(ours, sync, 2)
    assert getattr(ours, parameter) == high


def test_twins_follow_gymnasiums_tasks_through_set_attr():
    results = []
    for envs in (gym.make_vec("holler/Pendulum-v1", 3), gym.make_vec("Pendulum-v1", 3, "sync")):
        envs.reset(seed=0)
        envs.set_attr("g", [9.81, 1.62, 3.71])
        envs.set_attr("m", 2.0)
        envs.set_attr("state", [np.array([angle, 0.5]) for angle in (1.0, 2.0, 3.0)])
        results.append([envs.step(np.ones((3, 1), np.float32))[0] for _ in range(5)])
    np.testing.assert_allclose(*results, atol=1e-5)


def test_a_users_attributes_are_kept_and_called():
    envs = started("holler/Maze-v0", 2)
    envs.set_attr("label", ("a", "b"))
    envs.set_attr("scale", [lambda x, by=2: x * by, abs])
    envs.call("set_wrapper_attr", "goals", [1, 2])
    assert envs.get_attr("label") == ("a", "b")
    assert envs.call("scale", -3) == (-6, 3)
    assert envs.get_attr("goals") == ([1, 2], [1, 2])


def test_a_refusal_names_its_cause_and_changes_nothing():
    envs = started("holler/Pendulum-v1", 2)
    for call, words in [
        (lambda: envs.set_attr("g", [1, 2, 3]), "3 values for 2"),
        (lambda: envs.set_attr("m", [2, -1]), "m must be"),
        (lambda: envs.set_attr("state", [[0, 0], [0, 99]]), r"\[0.0, 99.0\]"),
        (lambda: envs.set_attr("_max_episode_steps", 5), "max_episode_steps= to make_vec"),
        (lambda: envs.call("reset"), "reset_mask"),
        (lambda: envs.get_attr("np_random"), "seed="),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
    assert_same(envs.rollout(steps=3), started("holler/Pendulum-v1", 2).rollout(steps=3))

    envs.set_attr("max_speed", [8, 2])
    with pytest.raises(AttributeError, match="differ in max_speed"):
        _ = envs.max_speed
    with pytest.raises(ValueError, match=r"\[0.0, 3.0\]"):
        envs.reset(options={"state": [0, 3]})
    with pytest.raises(ResetNeeded):
        gym.make_vec(CAR, 2).set_attr("state", np.zeros(2))
