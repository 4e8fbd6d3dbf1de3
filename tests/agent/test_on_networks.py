"""holler.Agent where rewards lead the way, so that it learns a policy inside small networks."""

import copy
import sys
import threading
import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

import holler


class Point(gym.Env):
    """Steer each coordinate to 0. The middle of the action space is rest."""

    def __init__(self, actions, dim, mask=None):
        self.action_space, self.observation_space = actions, Box(-9, 9, (dim,), np.float64)
        self.info = {} if mask is None else {"action_mask": np.array(mask)}
        self.taken = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, self.observation_space.shape)
        return self.x, self.info

    def step(self, action):
        assert self.action_space.contains(action)
        self.taken.append(action)
        self.x = 0.99 * self.x + 0.1 * np.asarray(action)
        return self.x, -np.abs(self.x).mean(), False, False, self.info


def point(actions, mask=None):
    return gym.wrappers.TimeLimit(Point(actions, (actions.shape or (1,))[0], mask), 40)


def toward(target):
    return lambda obs, action, next_obs: -np.abs(next_obs - target).mean(axis=1)


@pytest.fixture(autouse=True)
def networks_from_the_start(monkeypatch):
    monkeypatch.setattr("holler.agent.routing.SCOUTING", 0)
    monkeypatch.setattr("holler.agent.routing.SCOUTING_EACH", 0)


@pytest.fixture(scope="module")
def steerer():
    return holler.Agent(point(Box(-1, 1, (3,))), seed=0).learn(200)


def test_three_amounts_are_regulated_smoothly(steerer):
    env = point(Box(-1, 1, (3,)))
    assert holler.evaluate(steerer, env, 5).mean() > -4  # at rest, it is about -17
    assert np.abs(env.unwrapped.x).max() < 0.1 and np.abs(env.unwrapped.taken[-1]).max() < 0.3


def test_past_two_numbers_it_values_given_actions_and_refuses_a_mask(steerer):
    obs = [0.5, 0.5, -0.5]
    good, bad = steerer.q_values(obs, [[-1, -1, 1], [1, 1, -1]])
    assert good > bad and steerer.q_values([obs] * 4, [[0, 0, 0]]).shape == (4, 1)
    with pytest.raises(ValueError, match="give q_values a batch of actions"):
        steerer.q_values(obs)
    with pytest.raises(ValueError, match="cannot be obeyed"):
        steerer.predict(obs, action_mask=[1])


def test_forecasts_and_explanations(steerer):
    obs = steerer.experience.observations[50]
    forecast = steerer.forecast(obs, steerer.experience.actions[50])
    np.testing.assert_allclose(
        forecast.next_observation, steerer.experience.next_observations[50], atol=0.01
    )
    assert forecast.distance == 0 and steerer.forecast([8, 8, 8], [0, 0, 0]).distance > 1
    why = steerer.explain(obs, k=3)
    assert why.action.tolist() == steerer.predict(obs)[0].tolist()
    assert obs.tolist() in why.similar.observations.tolist()  # a nearer action may come first


def test_a_copy_and_a_file_go_on_exactly(steerer, tmp_path):
    steerer.save(tmp_path / "agent.holler")
    one = copy.deepcopy(steerer).learn(33)
    two = holler.load(tmp_path / "agent.holler", env=point(Box(-1, 1, (3,)))).learn(13)
    two = copy.deepcopy(two).learn(20)
    assert one._learner.planned_at > 200
    np.testing.assert_array_equal(one.experience.actions, two.experience.actions)


@pytest.mark.parametrize(
    "actions",
    [MultiDiscrete([3, 3], start=[-1, -1]), Box(-1, 1, (2,), np.int64), Discrete(3, start=-1)],
)
def test_whole_actions_keep_their_labels(actions):
    agent = holler.Agent(env := point(actions), seed=0).learn(120)
    np.testing.assert_array_equal(agent.experience.actions, env.unwrapped.taken)
    assert holler.evaluate(agent, env, 5).mean() > -7


def test_exploration_among_labels_obeys_a_mask():
    agent = holler.Agent(env := point(Discrete(3, start=-1), [1, 0, 1]), seed=0).learn(60)
    assert (
        set(env.unwrapped.taken[20:]) == {-1, 1}
        and agent.predict([0.0], action_mask=[0, 1, 0])[0] == 0
    )


@pytest.mark.parametrize("mask", [[0, 1, 0, 1, 1], [1] * 5])
def test_a_mask_keeps_it_to_the_allowed_grid(mask):
    agent = holler.Agent(env := point(Box(-1, 1, (1,)), mask), seed=0).learn(60)
    holler.evaluate(agent, env, 1)
    assert set(np.ravel(env.unwrapped.taken)) <= set(agent.actions[np.array(mask) == 1].ravel())
    assert agent.predict([0.02])[0] not in agent.actions


def test_a_given_reward_overrules_the_envs_and_is_given_again_after_loading(tmp_path):
    agent = holler.Agent(env := point(Box(-1, 1, (1,))), reward=toward(0.7), seed=0).learn(100)
    holler.evaluate(agent, env, 1)
    assert env.unwrapped.x[0] == pytest.approx(0.7, abs=0.1)
    assert copy.deepcopy(agent).learn(30).steps == 130
    agent.save(tmp_path / "agent.holler")
    loaded = holler.load(tmp_path / "agent.holler", env=point(Box(-1, 1, (1,))))
    assert loaded.predict([0.0])[0] == agent.predict([0.0])[0]
    with pytest.raises(ValueError, match="use_reward"):
        loaded.learn(60)
    loaded.use_reward(toward(0.7))
    assert loaded.learn(10).predict([0.0])[0] > 0.5


@pytest.mark.parametrize("dim", [1, 3])
def test_a_log_without_rewards_or_spaces_gives_a_policy_within_its_actions(dim):
    log = holler.collect(point(Box(-0.5, 0.5, (dim,))), 15, seed=0)
    bare = holler.Transitions(log.observations, log.actions, log.next_observations)
    agent = holler.Agent.from_log(bare, reward=toward(0.3), seed=0)
    obs = np.full(dim, -0.5)
    for _ in range(60):
        action = agent.predict(obs)[0]
        assert np.abs(action).max() <= 0.5
        obs = 0.99 * obs + 0.1 * action
    np.testing.assert_allclose(obs, 0.3, atol=0.15)
    with pytest.raises(ValueError, match="no rewards"):
        holler.Agent.from_log(bare)


def test_networks_keep_to_a_logs_actions_too():
    log = holler.collect(point(Box(-0.3, 0.2, (3,))), 10, seed=0)
    agent = holler.Agent(point(Box(-1, 1, (3,))), seed=0).ingest(log)
    chosen = agent.predict(np.random.default_rng(0).uniform(-3, 3, (50, 3)))[0]
    assert -0.3 <= chosen.min() < -0.2 and 0.1 < chosen.max() <= 0.2
    assert agent.forecast(log.observations[0], [1, 1, 1]).distance > 0.5


@pytest.mark.parametrize("seed", range(2))
def test_a_reward_does_not_lure_networks_out_of_a_logs_states(seed):
    log = holler.collect(point(Box(-1, 1, (3,))), 10, seed=seed)
    agent = holler.Agent.from_log(log, reward=lambda obs, action, after: after[:, 0], seed=0)
    obs, visited = np.zeros(3), []
    for _ in range(100):
        visited.append(obs := 0.99 * obs + 0.1 * agent.predict(obs)[0])
    low, high = np.sort(log.next_observations[:, 0])[[0, -1]]
    assert 0.6 * high < np.max(visited, axis=0)[0] < high + 0.04 * (high - low)


def test_in_the_background_steps_go_on_while_a_plan_is_made():
    entered, release = threading.Event(), threading.Event()

    def reward(*batch):
        entered.set()
        assert threading.current_thread() is not threading.main_thread() and release.wait(60)
        return toward(0)(*batch)

    env = point(Box(-1, 1, (1,)))
    agent = holler.Agent(env, reward=reward, background=True, seed=0)
    obs, _ = env.reset(seed=0)
    for _ in range(100):
        after, paid, *ends, _ = env.step(action := agent.act(obs))
        agent.observe(obs, action, paid, after, *ends)
        obs = env.reset()[0] if any(ends) else after
    assert entered.wait(60) and agent.predict([0.5])[0] == 0
    release.set()
    deadline = time.monotonic() + 60
    while agent.predict([0.5])[0] == 0 and time.monotonic() < deadline:
        time.sleep(0.01)
    assert agent.predict([0.5])[0] != 0


def test_learn_in_the_background_ends_with_a_plan_on_every_step():
    agent = holler.Agent(env := point(Box(-1, 1, (1,))), background=True, seed=0).learn(200)
    assert holler.evaluate(agent, env, 5).mean() > -5


@pytest.mark.parametrize("terminal", [True, False])
def test_learn_shows_a_bar_on_a_terminal_alone(terminal, monkeypatch, capsys):
    monkeypatch.setattr("holler.runtime.progress.DELAY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    assert holler.Sarsa("holler/MountainCar-v0").learn(25_000).steps == 25_000
    assert ("Learning" in capsys.readouterr().err) == terminal


def test_an_agent_from_a_log_is_evaluated_in_any_env_that_has_its_actions():
    env = point(Box(-0.5, 0.5, (1,)))
    agent = holler.Agent.from_log(holler.collect(env, 5, seed=0), seed=0)
    assert holler.evaluate(agent, env, 3).mean() > -10
    with pytest.raises(ValueError, match="space"):
        holler.evaluate(agent, point(Box(-0.1, 0.1, (1,))), 1)


def test_a_plan_that_fails_loses_no_step():
    def broken(*batch):
        raise KeyError("mistyped")

    agent = holler.Agent(point(Box(-1, 1, (1,))), reward=broken, seed=0)
    failures = 0
    for x in np.linspace(0, 1, 25):
        try:
            agent.observe([x], [0.4], 0, [x + 0.04])
        except KeyError:
            failures += 1
    assert (failures, len(agent.experience)) == (6, 25)


def test_a_loaded_agent_goes_on_acting_when_it_cannot_plan(tmp_path):
    env = point(Box(-1, 1, (1,)))
    agent = holler.Agent(env, reward=toward(0.3), seed=0).learn(20)
    agent.save(tmp_path / "agent.holler")
    loaded = holler.load(tmp_path / "agent.holler", env=env)
    for _ in range(2):
        with pytest.raises(ValueError, match="use_reward"):
            loaded.learn(500)
    assert loaded.predict([0.1])[0] == agent.predict([0.1])[0]


@pytest.mark.parametrize("actions", [Box(-1, 1, (3,)), MultiDiscrete([3, 2]), Discrete(2)])
def test_a_brief_plan_acts_within_the_space(actions, monkeypatch):
    """It takes every path through C, quickly enough for the sanitizers."""
    for name in (
        "agent.planners.policy.ROUNDS",
        "model.ensemble.STEPS",
        "model.readout.STEPS",
        "agent.objectives.STEPS",
    ):
        monkeypatch.setattr(f"holler.{name}", 8)
    agent = holler.Agent(env := point(actions), seed=0).learn(45)
    holler.evaluate(agent, env, 1)
    assert len(env.unwrapped.taken) == 85 and agent.model is not None
