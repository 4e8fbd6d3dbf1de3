"""Ctrl-C before any line leaves an agent that acts, saves and loads, and counts what it stores."""

import copy
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import holler
from holler.baselines import sarsa

TABULAR = ("CAPI", "ManCAPI", "QLearning")
PACKAGE = Path(holler.__file__).parent
# Where an agent's state changes. An interrupt anywhere else is one at the line that called it.
OWNERS = ("base.py", "driver.py", "rows.py", "agent.py", "fitted_rmax.py", "sarsa.py", "models.py")


def interrupted(agent, call):
    """Copies of the agent, each stopped at the first visit to another line of the call."""
    done = set()
    while True:
        twin, before = copy.deepcopy(agent), len(done)

        def trace(frame, event, _):
            path = Path(frame.f_code.co_filename)
            if path.name not in OWNERS or PACKAGE not in path.parents:
                return None
            if event == "line" and (place := (path, frame.f_lineno)) not in done:
                done.add(place)
                raise KeyboardInterrupt
            return trace

        outer = sys.gettrace()
        try:
            sys.settrace(trace)
            call(twin)
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(outer)
        if len(done) == before:
            return
        yield twin


def task(name):
    if name in TABULAR:
        return gym.Wrapper(gym.make("holler/Maze-v0", size=4))
    env = gym.Wrapper(gym.make("holler/MountainCar2D-v0", max_episode_steps=9))
    env.observation_space = Box(-np.inf, np.inf, (2,))  # so that the baselines refit
    return env


@pytest.mark.parametrize("call", ["learn", "observe", "ingest", "act"])
@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("Agent", 5),
        ("FittedRMax", 15),
        ("Sarsa", 15),
        ("CAPI", 5),
        ("ManCAPI", 5),
        ("QLearning", 5),
    ],
)
def test_each_line_may_be_the_last(name, steps, call):
    log = holler.collect(task(name), steps=3, seed=0)
    step = log.observations[0], log.actions[0], log.rewards[0], log.next_observations[0]
    calls = {
        "learn": lambda agent: agent.learn(2),
        "observe": lambda agent: agent.observe(*step),
        "ingest": lambda agent: agent.ingest(log),
        "act": lambda agent: agent.act(step[0]),
    }
    stops = 0
    for agent in interrupted(getattr(holler, name)(task(name), seed=0).learn(steps), calls[call]):
        loaded = copy.deepcopy(agent)  # by what a file holds
        assert repr(loaded) == repr(agent)
        if name not in TABULAR:
            assert f" {len(agent._core.rows)} samples" in repr(agent)
        np.testing.assert_array_equal(loaded.q_values(step[0]), agent.q_values(step[0]))
        assert agent.action_space.contains(agent.act(step[0]))
        assert agent.steps + 1 == agent.learn(1).steps
        stops += 1
    assert stops > 5


@pytest.mark.parametrize("name", ["FittedRMax", "Sarsa"])
def test_a_log_is_either_not_taken_or_wholly_planned_for(name, monkeypatch):
    monkeypatch.setattr(sarsa, "SETTLED", 30)  # where it forgets its transitions
    log = holler.collect(task(name), steps=40, seed=0)
    new = getattr(holler, name)(task(name), seed=0)
    expected, taken = copy.deepcopy(new).ingest(log).q_values(log.observations), 0
    for agent in interrupted(new, lambda agent: agent.ingest(log)):
        if " 0 samples" not in repr(agent):
            taken += 1
            for each in copy.deepcopy(agent), agent:
                np.testing.assert_allclose(each.q_values(log.observations), expected)
    assert taken > 10


def test_a_model_function_is_asked_again():
    def line(cell, action):
        return [(1, min(cell + action, 3), -1, cell + action >= 3)]

    spaces = {"observation_space": Discrete(4), "action_space": Discrete(2)}
    agents = list(interrupted(holler.CAPI(model=line, seed=0, **spaces), lambda a: a.act(0)))
    assert len(agents) > 30
    for agent in agents:
        assert copy.deepcopy(agent).act(0) in (0, 1) and agent.act(0) in (0, 1)
        assert agent.predict(0)[0] == 1
