"""Other units are refused, and fault codes never reach a model."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import holler


def changed(log, **fields):
    kept = ["observations", "actions", "next_observations", "rewards", "terminated", "truncated"]
    return holler.Transitions(**{name: getattr(log, name) for name in kept} | fields)


def test_a_log_in_other_units_is_refused_with_both_ranges():
    log, agent = holler.collect("Pendulum-v1", steps=15, seed=0), holler.Agent("Pendulum-v1")
    with pytest.raises(ValueError, match=r"actions is from 0 to 100, .* from -2 to 2"):
        agent.ingest(changed(log, actions=np.linspace(0, 100, 15)[:, None]))
    degrees = {
        name: getattr(log, name) * [1, 1, 57] for name in ("observations", "next_observations")
    }
    with pytest.raises(ValueError, match=r"column 2 of the log's observations .* from -8 to 8"):
        agent.ingest(changed(log, **degrees))
    assert not len(agent.experience)
    assert (
        agent.ingest(changed(log, actions=np.linspace(-2.2, 2.2, 15))).experience.actions.max() > 2
    )


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (-3.4e38, 3.4e38), (0, 0)])
def test_placeholder_bounds_refuse_nothing(bounds):
    agent = holler.Sarsa(observation_space=Box(*bounds, (1,)), action_space=Discrete(2))
    agent.ingest(holler.Transitions([50, 60], [0, 1], [60, 70], [0, 0])).observe([70], 0, 0, [80])
    assert "3 samples" in repr(agent)


def test_states_counted_from_one_are_refused():
    agent = holler.QLearning(observation_space=Discrete(30), action_space=Discrete(2))
    states = np.arange(30)
    agent.ingest(holler.Transitions(states, states % 2, states + 1, -states, states == 29))
    with pytest.raises(ValueError, match=r"from 1 to 30, .* from 0 to 29"):
        agent.ingest(holler.Transitions(states + 1, states % 2, states + 1, -states))


def test_a_loop_in_other_units_is_refused_but_a_later_excursion_is_kept():
    agent, still, wild = holler.Agent("Pendulum-v1"), [1, 0, 0], [1, 0, 200]
    with pytest.raises(ValueError, match=r"is 200, .* from -8 to 8"):
        agent.act(wild)
    with pytest.raises(ValueError, match=r"is 75, .* from -2 to 2"):
        agent.observe(still, [75], 0, still)
    agent.observe(still, [2.1], 0, wild)
    agent.observe(wild, agent.act(wild), 0, still)
    assert len(agent.experience) == agent.steps == 2


@pytest.mark.parametrize("code", [-999, 32767, 9.9e37])
@pytest.mark.parametrize("name", ["FittedRMax", "Sarsa"])
def test_a_log_with_fault_codes_teaches_what_its_other_steps_do(name, code):
    log = holler.collect("MountainCar-v0", steps=400, seed=0)
    before, after, rewards = (
        log.observations.copy(),
        log.next_observations.copy(),
        log.rewards.copy(),
    )
    actions, rows = log.actions.copy(), np.arange(7, 400, 23)
    before[rows, 1] = after[rows - 1, 1] = code
    rewards[100], actions[110] = 9.9e37, -999
    spoilt = holler.Transitions(before, actions, after, rewards, log.terminated, log.truncated)
    ours, clean = (getattr(holler, name)("MountainCar-v0", seed=0) for _ in "ab")
    with pytest.warns(UserWarning, match="in observation column 1 .36 steps"):
        ours.ingest(spoilt)
    clean.ingest(log[np.setdiff1d(range(400), [*rows, *rows - 1, 100, 110])])
    np.testing.assert_array_equal(ours.q_values(log.observations), clean.q_values(log.observations))


def test_a_label_or_a_crash_is_no_fault_code(recwarn):
    states = np.resize([0, 1, 2, 999, 3], 101)
    log = holler.Transitions(
        states[:-1], [0] * 100, states[1:], np.where(states[1:] == 3, -100, 0), states[1:] == 3
    )
    agent = holler.QLearning(observation_space=Discrete(1000), action_space=Discrete(1))
    assert agent.ingest(log).q_values(999) == -100 and not recwarn


class Flaky(gym.Wrapper):
    observation_space = Box(-np.inf, np.inf, (2,))
    calls = 0

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.calls += 1
        obs = [obs[0], -999] if self.calls % 20 == 7 else obs
        return obs, 9.9e37 if self.calls == 50 else reward, *rest


@pytest.mark.parametrize("name", ["FittedRMax", "Sarsa"])
def test_live_fault_codes_are_counted_but_not_learned_from(name):
    agent = getattr(holler, name)(Flaky(gym.make("MountainCar-v0")), seed=0)
    for _ in range(100):
        agent.learn(1)
    agent.observe([-0.5, 0], 0, -1, [32767, 0])
    assert agent.steps == 101 and len(agent._core.rows) == 101 - 2 * 5 - 2
    assert np.abs(agent._core.rows).max() <= 2
