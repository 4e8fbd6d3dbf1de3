"""Columns go by name wherever both sides have names."""

import copy

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import holler

FREE = Box(-np.inf, np.inf, (2,))
SPACES = {"observation_space": FREE, "action_space": Box(-9, 9, (2,))}


def log_of(names, action_names=None, flip=False, **more):
    """The first sensor is 1 and the first action 3, unless the columns are flipped."""
    seen, done = (np.tile(row[:: -1 if flip else 1], (4, 1)) for row in ([1.0, 2.0], [3.0, 4.0]))
    return holler.Transitions(
        seen, done, seen, np.zeros(4), names=names, action_names=action_names, **more
    )


class Rig(gym.Env):
    observation_space, action_space = SPACES.values()

    def __init__(self, *names):
        self.metadata = {"observation_names": names, "action_names": ["u", "v"]}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.array([1, 2]), {}

    def step(self, action):
        return np.array([1, 2]), 0.0, True, False, {}


def in_order(agent):
    log = agent.experience
    return (log.observations == [1, 2]).all() and (log.actions == [3, 4]).all()


def test_an_earlier_logs_names_and_periods_are_kept_and_saved(tmp_path):
    holler.Agent(**SPACES).ingest(log_of(["x", "y"], ["u", "v"], periods=[4096, 0])).save(
        tmp_path / "a"
    )
    agent = holler.load(tmp_path / "a")
    log = agent.ingest(log_of(["Y", "X"], ["v", "u"], True, periods=[360, 0])).experience
    assert in_order(agent) and len(log) == 8
    assert (log.names, log.action_names) == (("x", "y"), ("u", "v"))
    assert log.periods.tolist() == [4096, 360]
    with pytest.raises(ValueError, match=r"\['x', 'z'\].*\['x', 'y'\]"):
        agent.ingest(log_of(["x", "z"]))
    with pytest.raises(ValueError, match=r"\['u', 'w'\].*\['u', 'v'\]"):
        agent.ingest(log_of(None, ["u", "w"]))
    with pytest.raises(ValueError, match="periods"):
        agent.ingest(log_of(None, periods=[360, 0]))
    assert len(agent.experience) == 8


@pytest.mark.parametrize("names", [None, ["obs[0]", "obs[1]"], ["state_0", "state_1"]])
def test_names_that_only_count_go_by_position(names):
    agent = holler.Agent(**SPACES).ingest(log_of(names)).ingest(log_of(["x", "y"]))
    assert in_order(agent.ingest(log_of(names))) and agent.experience.names == ("x", "y")


def test_an_envs_metadata_name_the_columns():
    agent = holler.Agent(Rig("x", "y")).ingest(log_of(["y", "x"], ["v", "u"], True))
    assert in_order(agent) and holler.collect(Rig("x", "y")).names == ("x", "y")
    for other in Rig("y", "x"), Rig("a", "b"):
        with pytest.raises(ValueError, match="the env's observation"):
            holler.evaluate(agent, other, 1)
        with pytest.raises(ValueError, match="the env's observation"):
            agent.env = other
    rescaled = gym.wrappers.TransformObservation(Rig("x", "y"), np.flip, Box(-5, 5, (2,)))
    assert holler.collect(rescaled).names is None


@pytest.mark.parametrize("prefix", ["", "obs.", "observation."])
def test_a_dicts_keys_name_the_columns(prefix, tmp_path):
    space = Dict(speed=Box(0, 9, (2,)), angle=Discrete(9))
    row = {f"{prefix}speed[1]": 3, f"{prefix}angle": 1, f"{prefix}speed[0]": 2}
    frame = pd.DataFrame([row] * 3)
    agent = holler.Agent(observation_space=space, action_space=Discrete(2))
    agent.ingest(holler.Transitions(frame, [0, 1, 0], frame, [0, 0, 0]))
    agent.observe({"speed": [2, 3], "angle": 1}, 0, 0, frame.iloc[0])
    assert len(np.unique(agent.experience.observations, axis=0)) == 1
    assert len(np.unique(agent.experience.next_observations, axis=0)) == 1


@pytest.mark.parametrize("name", ["FittedRMax", "Sarsa"])
def test_pandas_goes_by_name(name):
    log = holler.collect("MountainCar-v0", steps=100, seed=0)
    frame = pd.DataFrame(log.observations, columns=["x", "v"])
    named = holler.Transitions(frame, log.actions, log.next_observations, log.rewards)
    agent = getattr(holler, name)("MountainCar-v0", seed=0).ingest(named)
    twin, flipped = copy.deepcopy(agent), frame[["v", "x"]]
    np.testing.assert_array_equal(agent.q_values(flipped), agent.q_values(log.observations))
    assert agent.act(flipped.iloc[5]) == twin.act(log.observations[5])
    agent.observe(flipped.iloc[5], 0, -9, flipped.iloc[6].add_prefix("next_"), True)
    twin.observe(log.observations[5], 0, -9, log.observations[6], True)
    np.testing.assert_array_equal(agent.q_values(frame), twin.q_values(frame))
    with pytest.raises(ValueError, match=r"\['x', 'speed'\].*\['x', 'v'\]"):
        agent.predict(frame.rename(columns={"v": "speed"}))


def test_a_loop_of_series_names_the_columns():
    agent = holler.Agent(**SPACES)
    for seen, done in ({"x": 1, "y": 2}, {"u": 3, "v": 4}), ({"y": 2, "x": 1}, {"v": 4, "u": 3}):
        agent.observe(pd.Series(seen), pd.Series(done), 0, pd.Series(seen))
    assert in_order(agent)
