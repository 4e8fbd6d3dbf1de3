"""Each task against Gymnasium's, or against its formulas in plain Python."""

import itertools
import math

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import holler  # noqa: F401

TWINS = ["MountainCar-v0", "CartPole-v1", "Acrobot-v1", "Pendulum-v1"]


def make(name, **parameters):
    return gym.make(f"holler/{name}", **parameters).unwrapped


def car_states(count):
    """Random states, a fair share of them at a wall or at top speed."""
    states = np.random.default_rng(0).uniform([-1.3, -0.08], [0.7, 0.08], (count, 2))
    return states.clip([-1.2, -0.07], [0.6, 0.07])


def step_from(env, state, action):
    env.state = state
    obs, reward, terminated, _, _ = env.step(action)
    return np.array(env.state), obs, reward, terminated


def one_step_of_many(name, state, action, **parameters):
    envs = gym.make_vec(f"holler/{name}", 20_000, **parameters)
    envs.reset(seed=0, options={"state": state})
    return envs.step(np.full(envs.num_envs, action))[0], envs.state


def assert_steps_agree(ours, theirs, steps):
    ours.action_space.seed(0)
    ours.reset(seed=0)
    for _ in range(steps):
        action = ours.action_space.sample()
        theirs.reset()
        state, obs, reward, terminated = step_from(theirs, ours.state, action)
        result = ours.step(action)
        np.testing.assert_allclose(ours.state, state, rtol=0, atol=1e-7)
        np.testing.assert_allclose(result[0], obs, rtol=0, atol=1e-6)
        assert result[1:3] == (pytest.approx(reward, abs=1e-6), terminated)
        if terminated:
            ours.reset()


@pytest.mark.parametrize("name", TWINS)
def test_a_twin_declares_what_gymnasium_does(name):
    ours, theirs = gym.make(f"holler/{name}"), gym.make(name)
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    assert ours.spec.max_episode_steps == theirs.spec.max_episode_steps
    assert ours.spec.reward_threshold == theirs.spec.reward_threshold
    assert ours.metadata["render_fps"] == theirs.metadata["render_fps"]


@pytest.mark.parametrize("name", TWINS)
def test_a_twin_draws_the_starts_that_gymnasium_does(name):
    ours, theirs = make(name), gym.make(name).unwrapped
    narrow = {"x_init": 0.5, "y_init": 0.2} if name == "Pendulum-v1" else {"low": 0, "high": 0.01}
    for seed in (0, 7, 2**32 - 1, 2**32, 2**100):
        for given, options in [(seed, None), (None, narrow), *[(None, None)] * 20]:
            ours.reset(seed=given, options=options)
            theirs.reset(seed=given, options=options)
            np.testing.assert_allclose(ours.state, theirs.state, rtol=0, atol=1e-15)


@pytest.mark.parametrize("name", TWINS)
def test_a_twin_steps_as_gymnasium_does(name):
    assert_steps_agree(make(name), gym.make(name).unwrapped, 1500)


@pytest.mark.parametrize("name", TWINS)
def test_assigning_to_a_constant_acts_as_in_gymnasium(name):
    ours, theirs = make(name), gym.make(name).unwrapped
    shared = [constant for constant in ours.defaults if hasattr(theirs, constant)]
    assert len(shared) >= 6
    for i, constant in enumerate(shared):
        assert getattr(ours, constant) == getattr(theirs, constant)
        for env in (ours, theirs):
            setattr(env, constant, getattr(env, constant) * (1.1 + i / 20))
    if name == "CartPole-v1":  # Gymnasium derives these only once
        for env in (ours, theirs):
            env.total_mass = env.masspole + env.masscart
            env.polemass_length = env.masspole * env.length
    assert_steps_agree(ours, theirs, 200)


def test_twins_take_the_arguments_that_gymnasium_does():
    for name, given in [("CartPole-v1", {"sutton_barto_reward": True}), ("Pendulum-v1", {"g": 2})]:
        assert_steps_agree(make(name, **given), gym.make(name, **given).unwrapped, 100)


def test_a_constant_that_cannot_vary_is_refused():
    with pytest.raises(ValueError, match="only 'book'"):
        make("Acrobot-v1").book_or_nips = "nips"


@pytest.mark.parametrize(
    ("name", "high", "actions"),
    [
        ("Acrobot-v1", [math.pi, math.pi, 4 * math.pi, 9 * math.pi], [0, 1, 2]),
        ("Pendulum-v1", [1e4, 8], [np.array([-5.0]), np.array([0.3]), np.array([99.0])]),
        ("CartPole-v1", [3, 5, 7, 9], [0, 1]),
    ],
)
def test_twins_agree_over_the_whole_space(name, high, actions):
    ours, theirs = make(name), gym.make(name).unwrapped
    states = np.random.default_rng(0).uniform(-1, 1, (300, len(high))) * high
    for state, action in zip(states, itertools.cycle(actions)):
        theirs.reset()
        results = step_from(ours, state, action), step_from(theirs, state, action)
        for got, wanted in zip(*results, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", ["MountainCar2D-v0", "MountainCarScaled-v0", "MountainCar-v0"])
def test_the_car_has_the_physics_of_gymnasiums(name):
    ours, theirs = make(name), gym.make("MountainCar-v0").unwrapped
    for state, action in zip(car_states(1000), itertools.cycle(range(3))):
        (x, v), _, _, ended = step_from(theirs, state, action)
        after, obs, reward, terminated = step_from(ours, state, action)
        np.testing.assert_allclose(after, [x, v], rtol=0, atol=1e-15)
        assert reward == -1
        assert obs in ours.observation_space
        if name == "MountainCar-v0":
            assert terminated == ended
        else:
            scale = 0.01 if "Scaled" in name else 1
            np.testing.assert_allclose(obs, [(x + 0.3) / 0.9, v / 0.07 * scale], rtol=1e-6)
            assert terminated == (x >= 0.5)


def test_starts_are_at_rest_near_the_bottom():
    envs = gym.make_vec("holler/MountainCar4D-v0", 5000)
    envs.reset(seed=0)
    x, dx, y, dy = envs.state.T
    assert stats.kstest(x + math.pi / 6, "uniform", (-0.005, 0.01)).pvalue > 0.01
    assert np.array_equal(x, y)
    assert not dx.any()
    assert not dy.any()

    env = make("MountainCar2D-v0", start_offset=0.003)
    for _ in range(3):
        env.reset()
        assert env.state.tolist() == [-math.pi / 6 + 0.003, 0]


def test_no_space_gives_a_variant_away():
    for variant, dim in [("2D", 2), ("Scaled", 2), ("Convoluted", 2), ("Irrelevant", 3), ("4D", 4)]:
        env = gym.make(f"holler/MountainCar{variant}-v0")
        assert env.observation_space == gym.spaces.Box(-1, 1, (dim,))
        assert env.spec.max_episode_steps == 500


def test_convoluted_actions_rotate_with_velocity():
    ours, standard = make("MountainCarConvoluted-v0"), make("MountainCar2D-v0")
    for state, action in zip(car_states(1000), itertools.cycle(range(3))):
        executed = (action + math.floor(99 * (state[1] + 0.07) / 0.14)) % 3
        expected = step_from(standard, state, executed)[0]
        assert np.array_equal(step_from(ours, state, action)[0], expected)


def test_4d_is_two_cars_with_walls_at_both_ends():
    ours, axis = make("MountainCar4D-v0"), make("MountainCar2D-v0")
    pushes = [(1, 1), (0, 1), (2, 1), (1, 0), (1, 2)]  # neutral, west, east, south, north
    goals = 0
    for state, action in zip(car_states(2000).reshape(-1, 2, 2), itertools.cycle(range(5))):
        expected = np.array([step_from(axis, state[i], pushes[action][i])[0] for i in range(2)])
        expected[(expected[:, 0] == 0.6) & (expected[:, 1] > 0), 1] = 0
        after, obs, _, terminated = step_from(ours, state.ravel(), action)
        assert np.array_equal(after, expected.ravel())
        np.testing.assert_allclose(
            obs, ((expected + np.array([0.3, 0])) / [0.9, 0.07]).ravel(), 1e-6
        )
        assert obs in ours.observation_space
        assert terminated == (expected[:, 0] >= 0.5).all()
        goals += terminated
    assert goals


def test_noise_is_normal_and_independent():
    obs, states = one_step_of_many("MountainCarNoisy-v0", [-0.5, 0.03], 2)
    factor = states[:, 1] / (0.03 + 0.001 - 0.0025 * math.cos(-1.5))
    sensors = obs - (states + np.array([0.3, 0])) / [0.9, 0.07]
    standard = np.column_stack([(factor - 1) / 0.01, sensors / 0.1]).T
    assert all(stats.kstest(column, "norm").pvalue > 0.01 for column in standard)
    np.testing.assert_allclose(np.cov(standard), np.eye(3), atol=0.03)
    np.testing.assert_allclose(states[:, 0], -0.5 + states[:, 1])


def test_the_irrelevant_sensor_is_uniform():
    obs, _ = one_step_of_many("MountainCarIrrelevant-v0", [-0.5, 0.03], 2)
    assert stats.kstest(obs[:, 2], "uniform", (-0.025, 0.05)).pvalue > 0.01
    assert (obs[:, :2] == step_from(make("MountainCar2D-v0"), [-0.5, 0.03], 2)[1]).all()


def test_puddle_world_follows_its_formulas():
    env = make("PuddleWorld-v0", noise=0)
    moves = np.array([[-0.05, 0], [0.05, 0], [0, -0.05], [0, 0.05]])
    for state, action in zip(np.random.default_rng(0).random((2000, 2)), itertools.cycle(range(4))):
        x, y = (state + moves[action]).clip(0, 1)
        distance = min(
            math.hypot(x - np.clip(x, 0.1, 0.45), y - 0.75),
            math.hypot(x - 0.45, y - np.clip(y, 0.4, 0.8)),
        )
        after, _, reward, terminated = step_from(env, state, action)
        assert after.tolist() == [x, y]
        assert reward == pytest.approx(-1 - 400 * max(0.1 - distance, 0))
        assert terminated == (x + y > 1.9)


def test_puddle_world_noise_and_starts():
    _, states = one_step_of_many("PuddleWorld-v0", [0.5, 0.2], 1)
    standard = ((states - [0.55, 0.2]) / 0.01).T
    assert all(stats.kstest(column, "norm").pvalue > 0.01 for column in standard)
    np.testing.assert_allclose(np.cov(standard), np.eye(2), atol=0.03)

    starts, _ = gym.make_vec("holler/PuddleWorld-v0", 20_000).reset(seed=0)
    assert 1.85 < starts.sum(axis=1).max() <= 1.9
    np.testing.assert_allclose(starts.std(axis=0), 12**-0.5, atol=0.01)
