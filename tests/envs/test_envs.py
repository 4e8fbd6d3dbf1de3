"""What holds for every single environment."""

import copy
import ctypes
import pickle
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence

import holler  # noqa: F401

IDS = [name for name in gym.registry if name.startswith("holler/")]
every_env = pytest.mark.parametrize("name", IDS)


def play(env, steps, seed=0, hold=1):
    """The results of random actions, each held for some steps, with a reset after each end."""
    env.action_space.seed(seed)
    results = []
    for step in range(steps):
        if step % hold == 0:
            action = env.action_space.sample()
        results.append(env.step(action))
        if results[-1][2] or results[-1][3]:
            results.append(env.reset())
    return results


def same(a, b):
    return data_equivalence(tuple(a), tuple(b), exact=True)


@every_env
def test_gymnasium_checker_passes(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*(infinity|symmetric and normalized)")
        check_env(gym.make(name).unwrapped)


@every_env
def test_results_are_plain_and_the_callers_own(name):
    env, untouched = gym.make(name), gym.make(name)
    first, _ = env.reset(seed=1)
    untouched.reset(seed=1)
    kept = first.copy()
    action = env.action_space.sample()
    for _ in range(2):
        result = env.step(action)
        assert same(result, untouched.step(action))
        assert [type(item) for item in result[1:]] == [float, bool, bool, dict]
        result[0][...] = 1
    assert np.array_equal(first, kept)


@every_env
@pytest.mark.parametrize("seed", [3, 2**100])
def test_seeds_repeat_and_no_generator_is_shared(name, seed):
    def starts(env):
        for given in (seed, None, None):
            env.reset(seed=given)
            yield env.unwrapped.state.tobytes()

    alone = list(starts(gym.make(name)))
    assert len(set(alone)) == 3
    in_turn = zip(starts(gym.make(name)), starts(gym.make(name)), strict=True)
    assert list(in_turn) == list(zip(alone, alone, strict=True))


def test_unseeded_envs_differ():
    first, second = (gym.make("holler/CartPole-v1").reset()[0] for _ in range(2))
    assert not np.array_equal(first, second)


@every_env
def test_copies_continue_identically(name):
    env = gym.make(name, max_episode_steps=15)
    env.reset(seed=0)
    play(env, 10)
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = play(env, 30)
    del env
    assert all(same(play(other, 30), expected) for other in copies)


@every_env
def test_observations_stay_in_the_space(name):
    env = gym.make(name, max_episode_steps=-1)
    env.reset(seed=0)
    results = play(env, 2000, hold=35)  # which swings a car as far as the wall and the goal
    assert all(result[0] in env.observation_space for result in results)
    if name == "holler/MountainCar2D-v0":
        positions = [result[0][0] for result in results]
        assert min(positions) == -1 and max(positions) > 0.88


@every_env
def test_bad_actions_are_named_and_change_nothing(name):
    env, untouched = gym.make(name), gym.make(name)
    good = env.action_space.sample()
    with pytest.raises(ResetNeeded, match="reset"):
        env.step(good)
    env.reset(seed=0)
    untouched.reset(seed=0)

    bad = [np.nan, np.inf, None, "left", [0, 1], 10**400, 1j]
    if isinstance(env.action_space, gym.spaces.Discrete):
        bad += [99, -1, 1.5, int(env.action_space.n), np.array([1])]
    for action in bad:
        with pytest.raises(ValueError, match="action") as error:
            env.step(action)
        assert repr(action) in str(error.value)
    assert same(env.step(good), untouched.step(good))


@every_env
def test_a_state_can_be_set_and_read(name):
    env = gym.make(name).unwrapped
    assert env.state is None
    env.reset(seed=1)
    state = env.state
    with pytest.raises(ValueError, match="read-only"):
        env.state[0] = 0

    env.reset(seed=2)
    env.state = state
    assert np.array_equal(env.state, state)
    obs, _ = env.reset(options={"state": state.tolist()})
    assert np.array_equal(env.state, state)
    assert obs in env.observation_space

    for bad in (state[1:], state * np.nan, state + 1e12, "valley", [state]):
        with pytest.raises(ValueError, match="state"):
            env.reset(options={"state": bad})
        with pytest.raises(ValueError, match="state"):
            env.state = bad
    assert np.array_equal(env.state, state)


@every_env
def test_an_unknown_reset_option_is_ignored_by_a_twin_and_named_by_the_rest(name):
    original, options = name.removeprefix("holler/"), {"stat": 1, "high": 0.05, "y_init": 0.5}
    if original not in gym.registry:
        with pytest.raises(ValueError, match="no reset option 'stat'"):
            gym.make(name).reset(options=options)
        return
    wanted, _ = gym.make(original).reset(seed=0, options=options)
    np.testing.assert_allclose(gym.make(name).reset(seed=0, options=options)[0], wanted, 1e-6)
    np.testing.assert_allclose(
        gym.make_vec(name).reset(seed=0, options=options)[0][0], wanted, 1e-6
    )


@every_env
def test_the_table_shows_c_exactly_what_python_sees(name):
    pointer = ctypes.c_void_p
    unwrap = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, ctypes.c_char_p)

    class Table(ctypes.Structure):
        _fields_ = (
            ("model", pointer),
            ("sizes", ctypes.c_int32 * 4),
            ("reset", ctypes.CFUNCTYPE(ctypes.c_int, *[pointer] * 4)),
        )

    env = gym.make(name).unwrapped
    address = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(env.table, b"holler.env")
    table = Table.from_address(address)
    state, obs, _, mask = (np.zeros(size) for size in table.sizes)
    out = np.array([obs.ctypes.data, mask.ctypes.data, 0, 0], np.uintp)
    rng = np.random.SeedSequence(5).generate_state(4, np.uint64)
    assert table.reset(table.model, state.ctypes.data, rng.ctypes.data, out.ctypes.data) == 0
    assert np.array_equal(obs, env.reset(seed=5)[0].ravel())
    assert np.array_equal(state, env.state)


@every_env
def test_frames_follow_the_state(name):
    env = gym.make(name, render_mode="rgb_array")
    with pytest.raises(ResetNeeded):
        env.render()
    env.reset(seed=0)
    first = env.render()
    assert first.dtype == np.uint8
    assert first.shape[2] == 3
    assert np.array_equal(env.render(), first)
    play(env, 30)
    assert not np.array_equal(env.render(), first)


@pytest.mark.parametrize(
    ("name", "parameters", "error", "words"),
    [
        ("MountainCar2D-v0", {"gravty": 1}, TypeError, "no parameter 'gravty'"),
        ("MountainCar2D-v0", {"gravity": np.nan}, ValueError, "gravity must be a number"),
        ("MountainCar2D-v0", {"force": "1"}, ValueError, "force must be a number"),
        ("MountainCar2D-v0", {"force": 10**400}, ValueError, "force must be a number"),
        ("MountainCar2D-v0", {"max_speed": 0}, ValueError, "max_speed must be"),
        ("MountainCar2D-v0", {"start_offset": 2}, ValueError, "off the track"),
        ("MountainCar2D-v0", {"min_position": 1}, ValueError, "below max_position"),
        ("MountainCarNoisy-v0", {"sensor_noise": -1}, ValueError, "sensor_noise must be"),
        ("CartPole-v1", {"start_low": 1}, ValueError, "must not be above"),
        ("CartPole-v1", {"sutton_barto_reward": "no"}, ValueError, "True or False"),
        ("PuddleWorld-v0", {"puddles": [0, 1]}, ValueError, "two rows"),
    ],
)
def test_bad_parameters_are_named(name, parameters, error, words):
    with pytest.raises(error, match=words):
        gym.make(f"holler/{name}", **parameters)


def test_importing_only_registers():
    code = (
        "import sys, gymnasium; before = set(sys.modules); import holler;"
        "print(*sorted(name for name in set(sys.modules) - before if 'importlib' not in name))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.split() == ["holler", "holler.envs", "lazy_loader"], result.stderr
