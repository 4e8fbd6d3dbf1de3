"""Agent.export: the C is compiled, and compared with predict step by step."""

import ctypes
import re
import shutil
import subprocess

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

import holler
from holler.agent.on_graph import GraphBasis
from holler.agent.on_networks import NetworkBasis

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
FLAGS = [
    "-std=c99",
    "-O2",
    "-Wall",
    "-Wextra",
    "-Wpedantic",
    "-Wshadow",
    "-Wvla",
    "-Werror",
    "-shared",
    "-fPIC",
]
INTERFACE = {"H", "OBSERVATIONS", "ACTIONS", "observation_names", "action_names", "act"}


def compiled(agent, folder):
    """A function from an observation to the status and the action, which is NaN if left alone."""
    source, header = agent.export(folder / "policy.c")
    assert not re.search(r"alloc\(|stdlib|stdio", source.read_text() + header.read_text())
    assert {*re.findall(r"(?i)\bpolicy_(\w+)", header.read_text())} == INTERFACE
    subprocess.run(["cc", *FLAGS, source, "-lm", "-o", folder / "policy.so"], check=True)
    function = ctypes.CDLL(str(folder / "policy.so")).policy_act

    def act(obs):
        seen = np.array(obs, np.float32)
        action = np.full(int(np.prod(agent.action_space.shape)), np.nan, np.float32)
        return function(
            ctypes.c_void_p(seen.ctypes.data), ctypes.c_void_p(action.ctypes.data)
        ), action

    return act


def both(agent, act, observations):
    """The actions of C, and those of Python."""
    observations = np.asarray(observations, np.float32)
    statuses, actions = zip(*map(act, observations), strict=True)
    assert not any(statuses)
    return np.array(actions), agent.predict(observations)[0].reshape(len(actions), -1)


@pytest.mark.parametrize("task", ["MountainCar-v0", "Acrobot-v1", "holler/MountainCarNoisy-v0"])
def test_closed_loops_take_the_same_actions(task, tmp_path, monkeypatch):
    monkeypatch.setattr("holler.agent.routing.FINE_COLUMNS", 6)  # Acrobot stays on the graph
    agent, env = holler.Agent(task, seed=0).learn(500), gym.make(task)
    assert isinstance(agent._learner.basis, GraphBasis)
    act, visited = compiled(agent, tmp_path), [env.reset(seed=1)[0]]
    for _ in range(600):
        obs, _, *ends, _ = env.step(int(act(visited[-1])[1][0]))
        visited.append(env.reset()[0] if any(ends) else obs)
    far = np.random.default_rng(0).normal(
        np.mean(visited, 0), 2 * np.std(visited, 0), (300, len(obs))
    )
    ours, theirs = both(agent, act, [*visited, *far])
    assert len(np.unique(ours)) > 1 and np.mean(ours == theirs) > 0.995


def steered(space, actions, dim):
    """From a log in which each reading is best brought to 0."""
    x = np.random.default_rng(0).uniform(-1, 1, (len(actions), dim))
    pushes = actions.reshape(len(x), -1) - actions.mean(axis=0)
    after = x + 0.1 * pushes[:, np.arange(dim) % pushes.shape[1]]
    log = holler.Transitions(x, actions, after, -np.abs(after).sum(axis=1))
    seen = Box(-np.inf, np.inf, (dim,), np.float64)
    return holler.Agent(observation_space=seen, action_space=space, seed=0).ingest(log), x


RNG = np.random.default_rng(0)
NARROW_LOGS = {
    "amounts": (Box(-5.1, 0.1, (3,), np.float64), RNG.uniform(-1.1, 0.1, (300, 3))),
    "one amount": (Box(-2, 2, (1,)), RNG.uniform(-0.7, 0.6, (300, 1))),
    "whole amounts": (Box(0, 9, (3,), np.int64), RNG.integers(2, 6, (300, 3))),
    "labels": (Discrete(5, start=-2), RNG.integers(-1, 2, 300)),
    "parts": (MultiDiscrete([4, 3], start=[-1, 5]), RNG.integers([0, 5], [3, 7], (300, 2))),
}


@pytest.mark.parametrize(
    ("kind", "dim", "basis"),
    [
        *((kind, 7, NetworkBasis) for kind in NARROW_LOGS if kind != "one amount"),
        *((kind, 2, GraphBasis) for kind in ("one amount", "labels")),
    ],
)
def test_a_policy_from_a_log_keeps_to_its_actions(kind, dim, basis, tmp_path):
    space, logged = NARROW_LOGS[kind]
    agent, x = steered(space, logged, dim)
    assert isinstance(agent._learner.basis, basis)
    act = compiled(agent, tmp_path)
    ours, theirs = both(agent, act, np.vstack([x, 5 * x, 1e30 * x]))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    assert (
        np.ptp(ours) and (logged.min(axis=0) <= ours).all() and (ours <= logged.max(axis=0)).all()
    )
    status, action = act([0] * (dim - 1) + [np.nan])
    assert status == 1 and np.isnan(action).all()


def test_labelled_observations_become_a_table(tmp_path):
    agent = holler.Agent("Blackjack-v1", seed=0).learn(3000)
    act, states = compiled(agent, tmp_path), list(np.ndindex(32, 11, 2))
    actions = [act(state)[1][0] for state in states]
    assert actions == [agent.predict(state)[0] for state in states] and set(actions) == {0, 1}
    assert [act(state)[0] for state in [(32, 0, 0), (4, -1, 0), (4, 2, 0.5)]] == [1, 1, 1]


def test_a_table_from_a_log_keeps_to_the_actions_of_each_state(tmp_path):
    states, actions = np.tile([5, 5, 6, 6], 20), np.tile([2, 3, 1, 2], 20)
    log = holler.Transitions(states, actions, np.roll(states, -1), -1.0 * actions)
    spaces = {"observation_space": Discrete(2, start=5), "action_space": Discrete(3, start=1)}
    act = compiled(holler.Agent(**spaces, seed=0).ingest(log), tmp_path)
    assert [act(state)[1][0] for state in (5, 6)] == [2, 1]


def test_names_stay_text(tmp_path):
    names = ['*/ #error "??/', "hl_é\n%s\\"]
    x, u = RNG.uniform(-1, 1, (100, 2)), RNG.uniform(-1, 1, (100, 1))
    log = holler.Transitions(x, u, x + 0.1 * u, -np.abs(x[:, 0]), names=names, action_names=["*/"])
    compiled(holler.Agent.from_log(log, seed=0), tmp_path)
    library = ctypes.CDLL(str(tmp_path / "policy.so"))
    found = (ctypes.c_char_p * 2).in_dll(library, "policy_observation_names")
    assert [name.decode() for name in found] == names


def test_no_file_is_written_without_a_policy(tmp_path):
    log = holler.collect("MountainCar-v0", steps=200, seed=0)
    for agent, cause in [
        (holler.Agent("MountainCar-v0").ingest(log), "every reward in the log is -1"),
        (holler.Agent("Pendulum-v1").learn(5), "no policy yet"),
        (holler.Agent("FrozenLake-v1"), "no policy yet"),
    ]:
        with pytest.raises(holler.InsufficientData, match=cause):
            agent.export(tmp_path / "policy.c")
    assert not list(tmp_path.iterdir())
