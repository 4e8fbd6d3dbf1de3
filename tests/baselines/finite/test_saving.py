"""Copies and files of CAPI."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from finite_tasks import random_task

import holler
from holler.data import archive


@pytest.mark.parametrize(
    "args", [{}, {"model": "learn"}, {"retrieval": "compiled"}, {"online": True}, "function"]
)
@pytest.mark.parametrize("seed", [1, 4])
def test_predicting_explaining_and_copying_change_nothing(args, seed):
    env, gamma = random_task(seed)
    if args == "function":
        args = {"model": lambda s, a: env.unwrapped.P[s][a]}
    states = np.arange(env.observation_space.n)[::-1]
    plain, pestered = (
        holler.CAPI(copy.deepcopy(env), gamma=gamma, expansions=3, seed=0, **args) for _ in "ab"
    )
    for round_ in range(12):
        pestered.predict(states)
        pestered.explain(0)
        pestered = (copy.deepcopy(pestered) if round_ % 3 == 2 else pestered).learn(9)
        assert pestered.model_calls == plain.learn(9).model_calls
    np.testing.assert_array_equal(pestered.q_values(states), plain.q_values(states))


def test_a_loaded_agent_needs_no_env_and_refuses_another_maze(tmp_path):
    env, path = gym.make("holler/Maze-v0", size=9), tmp_path / "agent.holler"
    agent, states = holler.CAPI(env, seed=0).learn(60), holler.value_iteration(env).states
    agent.save(path)
    np.testing.assert_array_equal(holler.load(path).q_values(states), agent.q_values(states))
    with pytest.raises(ValueError, match="model is not the one"):
        holler.load(path, env=gym.make("holler/Maze-v0", size=9, layout_seed=1))
    with pytest.raises(ValueError, match="model is not the one"):
        agent.env = gym.make("holler/Maze-v0", size=9, layout_seed=1)


@pytest.mark.parametrize("args", [{}, {"model": "learn"}, {"retrieval": "compiled"}])
def test_fuzzed_files_are_refused_or_harmless(args, tmp_path):
    env, path = gym.make("holler/Maze-v0", size=4, slip=0.2), tmp_path / "agent.holler"
    holler.CAPI(env, seed=0, **args).learn(65).save(path)
    saved, rng, refused = archive.read(path), np.random.default_rng(0), 0
    names = [name for name, array in saved.arrays.items() if "agent." in name and array.size]
    for name in names * 2:
        array = saved.arrays[name].copy()
        value = rng.choice([-1, 0, 1, 3, 16, 2**31 - 1])
        array.flat[rng.integers(array.size, size=2)] = value.astype(array.dtype)
        archive.write(path, saved.kind, saved.header, {**saved.arrays, name: array})
        try:
            agent = holler.load(path)
            agent.ingest(holler.collect(env, steps=50, seed=0)).explain([1, 1])
        except ValueError:
            refused += 1
    assert 0 < refused < 2 * len(names)
