"""The values and policies of CAPI and ManCAPI, against exact solutions."""

import signal
import sys

import gymnasium as gym
import numpy as np
import pytest
from finite_tasks import random_task, share_of_optimal

import holler
from holler.experiments.papers.retrieval import SEALED_ROOM


def excess(agent, solution):
    """How far the most overrated case is above its optimal value."""
    stored = agent.cases.lookup(solution.states.reshape(len(solution.states), -1), -np.inf)
    return (stored - solution.values).max()


@pytest.mark.parametrize("seed", range(60))
def test_no_stored_value_exceeds_the_optimal_one(seed):
    env, gamma = random_task(seed)
    solution, P = holler.value_iteration(env, gamma), env.unwrapped.P
    kind, args = [
        (holler.CAPI, {}),
        (holler.CAPI, {"expansions": 2, "online": True}),
        (holler.CAPI, {"expansions": 1, "model": lambda s, a: P[s][a]}),
        (holler.CAPI, {"retrieval": "compiled"}),
        (holler.ManCAPI, {}),
    ][seed % 5]
    agent = kind(env, gamma=gamma, seed=seed, **args)
    for steps in 3, 10, 30, 100, 400:
        assert excess(agent.learn(steps), solution) <= 1e-8
    assert len(agent.cases) > 0


@pytest.mark.parametrize("seed", range(10))
def test_stored_values_rise_to_the_optimal_ones_even_if_nothing_ends(seed):
    env, _ = random_task(seed)
    agent = holler.CAPI(env, gamma=0.7, seed=0).learn(4000)
    solution = holler.value_iteration(env, 0.7)
    assert agent.q_values(solution.states).max(axis=1) == pytest.approx(solution.values, abs=1e-3)


@pytest.mark.parametrize("slip", [0, 0.2])
def test_a_maze_keeps_the_lower_bound_and_is_solved(slip):
    env = gym.make("holler/Maze-v0", size=12, slip=slip)
    agent = holler.CAPI(env, seed=0).learn(5000 if slip else 500)
    assert excess(agent, holler.value_iteration(env)) <= 1e-8
    assert share_of_optimal(agent, env) > 0.95


def test_the_papers_mancapi_overestimates():
    env = gym.make("holler/Maze-v0", size=12)
    agent = holler.ManCAPI(env, backups="interpolated", seed=0).learn(5000)
    assert excess(agent, holler.value_iteration(env)) > 1


@pytest.mark.parametrize(
    ("name", "args", "most"),
    [
        ("holler/Maze-v0", {"size": 20}, 400),
        ("holler/Maze-v0", {"size": 50}, 5000),
        ("holler/BabyToy-v0", {}, 2000),
    ],
)
def test_the_papers_tasks_take_few_steps(name, args, most):
    shares = []
    for seed in range(5):
        env = gym.make(name, **args, **({"layout_seed": seed} if args else {}))
        shares.append(share_of_optimal(holler.CAPI(env, seed=seed).learn(most), env))
    assert np.median(shares) >= 0.95


@pytest.mark.parametrize(
    ("name", "steps"), [("Taxi", 2000), ("CliffWalking", 1000), ("FrozenLake8x8", 8000)]
)
def test_gymnasiums_tasks_with_default_settings(name, steps):
    env = gym.make(max(key for key in gym.registry if key.startswith(f"{name}-v")))
    agent = holler.CAPI(env, seed=0).learn(steps)
    assert agent.model_calls > 0 and share_of_optimal(agent, env) >= 0.95


def test_the_sealed_room_is_solved_on_both_sides():
    env = gym.make("holler/Maze-v0", **SEALED_ROOM)
    assert share_of_optimal(holler.CAPI(env, seed=0).learn(500), env) > 0.99


def test_only_the_online_form_learns_before_an_episode_ends():
    env = gym.make("holler/Maze-v0", layout="S......G")
    assert len(holler.CAPI(env, seed=0).learn(3).cases) == 0
    assert len(holler.CAPI(env, seed=0, online=True).learn(3).cases) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
def test_ctrl_c_stops_a_long_run_of_backups():
    env = gym.make("holler/Maze-v0", size=100, slip=0.2)
    agent = holler.CAPI(env, expansions=10_000, seed=0)
    cell = holler.value_iteration(env).states[0]
    for _ in range(999):
        agent.observe(cell, 1, 1.0, cell)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            agent.observe(cell, 1, 1.0, cell, True)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert agent.steps == 999 and agent.learn(1).steps == 1000
