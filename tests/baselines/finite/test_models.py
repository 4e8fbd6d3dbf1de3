"""Models from an env, a table or a function, and those that are refused."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from finite_tasks import TableEnv
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from gymnasium.wrappers import TimeLimit, TransformReward

import holler


@pytest.mark.parametrize(
    "make", [lambda: gym.make("FrozenLake-v1"), lambda: gym.make("holler/Maze-v0")]
)
def test_a_wrapper_hides_the_model(make):
    wrapped = TransformReward(make(), lambda reward: -reward)
    assert (
        holler.CAPI(wrapped).learn(50).model_calls == 0 < holler.CAPI(make()).learn(50).model_calls
    )
    with pytest.raises(ValueError, match="needs a model"):
        holler.value_iteration(wrapped)


def test_a_step_that_is_overridden_or_patched_hides_the_model():
    class Mirrored(FrozenLakeEnv):
        def step(self, action):
            return super().step(3 - action)

    patched = FrozenLakeEnv(is_slippery=False)
    patched.step = lambda action: FrozenLakeEnv.step(patched, 3 - action)
    for env in TimeLimit(Mirrored(is_slippery=False), 50), TimeLimit(patched, 50):
        assert holler.evaluate(holler.CAPI(env, seed=0).learn(1000), env, 1) == 1


END = [(1.0, 1, 0.0, True)]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ([(0.5, 0, 0, False), (0.4, 1, 0, False)], "sum to 0.9, not 1"),
        ([(1.5, 0, 0, False), (-0.5, 1, 0, False)], "probability 1.5"),
        ([(np.nan, 0, 0, False)], "probability nan"),
        ([(1, 7, 0, False)], r"next state, 7, is not in Discrete\(3\)"),
        ([(1, 0.5, 0, False)], "next state, 0.5, is not in"),
        ([(1, 0, np.inf, False)], "reward is inf"),
        ([(1, 0, False, -1.0)], "terminated must be"),
        ([(1, 0, 0)], "expected a list of"),
        (None, "expected a list of"),
    ],
)
def test_a_malformed_model_is_refused_naming_the_place(answer, words):
    P = [[END, [(1, 1, 0, False)]], [END, answer], [END, END]]
    spaces = {"observation_space": Discrete(3), "action_space": Discrete(2)}
    for attempt in (
        lambda: holler.CAPI(TableEnv(P)),
        lambda: holler.CAPI(model=P, **spaces),
        lambda: holler.CAPI(model=lambda s, a: P[s][a], **spaces).act(0),
    ):
        with pytest.raises(ValueError, match=f"state 1, action 1: .*{words}"):
            attempt()


def test_a_table_with_gaps_is_refused():
    spaces = {"observation_space": Discrete(3), "action_space": Discrete(2)}
    with pytest.raises(ValueError, match=r"state 0, action 1: .*goes on in state 2"):
        holler.CAPI(model={0: {0: END, 1: [(1, 2, 0, False)]}}, **spaces)
    with pytest.raises(ValueError, match="state 0 has the action 5"):
        holler.CAPI(model={0: {5: END}}, **spaces)
    with pytest.raises(ValueError, match="not one of this task's"):
        holler.CAPI(model={0: {0: END}}, **spaces).act(2)


def test_a_table_may_have_tuples_for_states_and_labels_for_actions():
    table = {(0, 0): {-1: [(1, (0, 1), -1, False)]}, (0, 1): {0: [(1, (1, 1), 5, True)]}}
    spaces = {"observation_space": MultiDiscrete([2, 2]), "action_space": Discrete(2, start=-1)}
    agent = holler.CAPI(model=table, **spaces)
    assert agent.q_values([0, 0]).tolist() == [4, -np.inf]
    assert agent.explain([0, 0]).cases[0].actions == [-1, 0]


def endless_line(obs, action):
    there = obs + (1 if action else -1)
    return [(1.0, there, -1.0, there[0] == 10)]


LINE = {"observation_space": Box(-np.inf, np.inf, (1,)), "action_space": Discrete(2)}


def test_a_function_with_endless_states_is_asked_only_nearby(tmp_path, monkeypatch):
    agent = holler.CAPI(model=endless_line, min_reward=-1, **LINE)
    assert agent.predict([0])[0] == 1 and agent.model_calls == 0
    agent.act([0])
    assert 0 < agent.model_calls < 100
    assert copy.deepcopy(agent).predict([500])[0] == 0

    agent.save(tmp_path / "line.holler")
    loaded = holler.load(tmp_path / "line.holler")
    assert loaded.predict([0])[0] == 1
    with pytest.raises(ValueError, match="use_model"):
        loaded.predict([500])
    loaded.use_model(endless_line)
    assert loaded.predict([500])[0] == 0

    with pytest.raises(ValueError, match="below min_reward"):
        holler.CAPI(model=endless_line, min_reward=0, **LINE).act([0])
    monkeypatch.setattr("holler.baselines.finite.case_based.MAX_SURVEYED", 200)
    with pytest.raises(ValueError, match="min_reward="):
        holler.CAPI(model=endless_line, **LINE).act([0])


def test_a_function_that_calls_its_own_agent_is_refused():
    agent = holler.CAPI(model=lambda obs, action: agent.predict(obs + 1), min_reward=-1, **LINE)
    with pytest.raises(ValueError):
        agent.predict([0])
