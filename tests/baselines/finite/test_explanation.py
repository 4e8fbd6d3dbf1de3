"""Which cases are retrieved, and how that is shown."""

import gymnasium as gym
import numpy as np
import pytest
from matplotlib.figure import Figure

import holler
from holler.experiments.papers.retrieval import QUERY, SEALED_ROOM, taught


def in_room(case):
    return case.state[0] < 6 and case.state[1] > 8


def test_projection_stays_out_of_the_sealed_room_and_manhattan_does_not():
    env = gym.make("holler/Maze-v0", **SEALED_ROOM)
    ours, theirs = (taught(kind, env).explain(QUERY) for kind in (holler.CAPI, holler.ManCAPI))
    assert sum(map(in_room, theirs.cases)) >= 3 and theirs.value < 50 and ours.value > 98
    assert ours.cases and not any(map(in_room, ours.cases))
    assert ours.value == pytest.approx(ours.cases[0].estimate)
    for case in ours.cases:
        walked, rewards = [env.reset(options={"state": QUERY})[0]], []
        for action in case.actions:
            obs, reward, *_ = env.step(action)
            walked.append(obs)
            rewards.append(reward)
        np.testing.assert_array_equal(walked, case.path)
        assert case.estimate == pytest.approx(sum(rewards) + case.value)
    nearest = np.sort(abs(taught(holler.ManCAPI, env).cases.states - QUERY).sum(axis=1))[:4]
    assert [case.distance for case in theirs.cases] == nearest.tolist()
    values = [case.value for case in theirs.cases]
    assert theirs.value == pytest.approx(np.average(values, weights=1 / nearest))

    axes = ours.draw(env, Figure().add_subplot())
    assert len(axes.lines) == 2 * len(ours.cases)
    with pytest.raises(TypeError, match="Maze"):
        ours.draw(gym.make("FrozenLake-v1"))
