import gymnasium as gym
import numpy as np
import pytest

import holler
from holler.agent.choices import Choices
from holler.agent.evidence import Evidence
from holler.runtime.spaces import Actions


def test_columns_need_no_shape_and_a_later_metric_is_that_of_a_whole_fit(monkeypatch):
    env = gym.make("holler/MountainCarIrrelevant-v0")
    log = holler.collect(env, steps=500, seed=0)
    evidence = Evidence(log, Choices(Actions(env.action_space)))

    def interrupted(examples, rng):
        rng.random()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("holler.metric.shape.learn", interrupted)
        assert evidence.columns == [0, 1]
        with pytest.raises(KeyboardInterrupt):
            _ = evidence.metric
    np.testing.assert_equal(vars(evidence.metric), vars(holler.Holler().fit(log)))
