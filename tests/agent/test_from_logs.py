"""From logs alone, holler.Agent trusts only what they show, or says what to record."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

import holler


class Line(gym.Env):
    observation_space = Box(-np.inf, np.inf, (1,), np.float64)

    def __init__(self, move, pay, actions, start):
        self.move, self.pay, self.action_space, self.start = move, pay, actions, start
        self.visited = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-self.start, self.start)
        return np.array([self.x]), {}

    def step(self, action):
        self.x = self.move(self.x, float(np.ravel(action)[0]))
        self.visited.append(self.x)
        return np.array([self.x]), self.pay(self.x), False, False, {}


def line(move=lambda x, u: 0.95 * x + 0.5 * u, pay=lambda x: -abs(x), actions=None, start=1):
    return gym.wrappers.TimeLimit(Line(move, pay, actions or Box(-1, 1, (1,)), start), 50)


def changed(log, **fields):
    kept = ["observations", "actions", "next_observations", "rewards", "terminated", "truncated"]
    return holler.Transitions(**{name: getattr(log, name) for name in kept} | fields)


def under_feedback():
    x = np.zeros((601, 1))
    for t, noise in enumerate(np.random.default_rng(0).normal(0, 0.1, 600)):
        x[t + 1] = 0.55 * x[t] + noise
    return holler.Transitions(x[:-1], -0.8 * x[:-1], x[1:], -abs(x[1:, 0]))


def test_a_refusal_keeps_the_samples_and_more_data_lift_it(tmp_path):
    agent = holler.Agent(line(), seed=0).ingest(under_feedback())
    agent.act([0.1]), agent.forecast([0.1], [0.0]), agent.q_values([0.1]), agent.explain([0.1])
    agent.save(tmp_path / "agent.holler")
    for refusing in (
        agent,
        holler.load(tmp_path / "agent.holler"),
        copy.deepcopy(agent),
    ):
        with pytest.raises(holler.InsufficientData, match=r"feedback.*record"):
            refusing.predict([0.1])
        with pytest.raises(holler.InsufficientData):
            holler.evaluate(refusing, line(), 1)
    agent.ingest(holler.collect(line(), steps=300, seed=0))
    assert len(agent.experience) == 900 and holler.evaluate(agent, line(), 10).mean() > -7


def test_learning_lifts_a_refusal():
    agent = holler.Agent(line(), seed=0).ingest(under_feedback()).learn(300)
    assert agent.predict([0.8])[0] < 0 < agent.predict([-0.8])[0]


@pytest.mark.parametrize(
    ("task", "spoil", "words"),
    [
        ("CartPole-v1", lambda log: changed(log, terminated=None), "is 1 and nothing ends"),
        ("CartPole-v1", lambda log: changed(log, rewards=0 * log.rewards), "reward.* is 0"),
        ("CartPole-v1", lambda log: log[log.actions == 1], "always 1"),
        ("CartPole-v1", lambda log: log[:10], "at least 20"),
        ("FrozenLake-v1", lambda log: log[log.rewards == 0], "reward.* is 0"),
        ("CliffWalking-v1", lambda log: log[log.actions == 1], "same action"),
    ],
)
def test_logs_that_cannot_support_a_policy(task, spoil, words):
    log = spoil(holler.collect(task, steps=200, seed=0))
    with pytest.raises(holler.InsufficientData, match=words):
        holler.evaluate(holler.Agent(task, seed=0).ingest(log), task, 1)


def test_a_label_that_the_log_never_took_is_not_chosen_until_it_is_tried():
    def task(actions):
        return line(lambda x, u: 0.9 * x + 0.2 * u - 0.3, lambda x: -abs(x + 2), actions)

    log = holler.collect(task(Discrete(2, start=1)), 6, seed=0)
    agent = holler.Agent(task(Discrete(3)), seed=0).ingest(log)
    assert set(agent.predict(log.observations)[0]) <= {1, 2}
    assert (agent.q_values(log.observations).argmax(axis=1) > 0).all()
    assert agent.predict([0.0], action_mask=[1, 0, 1])[0] == 2
    assert agent.predict([0.0], action_mask=[1, 0, 0])[0] == 0
    assert agent.forecast(log.observations[0], 0).distance > 1
    assert agent.forecast(log.observations[0], 1).distance == 0
    assert agent.learn(100).predict([0.0])[0] == 0


@pytest.mark.parametrize(("low", "high"), [(-0.3, 0.3), (0.1, 0.4), (-1, 0.2)])
def test_continuous_actions_stay_in_the_logged_range(low, high):
    log = holler.collect(line(actions=Box(low, high, (1,))), 6, seed=0)
    agent = holler.Agent(line(), seed=0).ingest(log)
    for each in agent, copy.deepcopy(agent):
        chosen = each.predict(np.linspace(-1, 1, 21)[:, None])[0]
        assert low - 0.1 <= chosen.min() < chosen.max() <= high + 0.1
    assert agent.predict([0.0], action_mask=[0, 0, 0, 0, 1])[0] == 1
    assert agent.forecast(log.observations[0], [1.0]).distance > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_a_reward_does_not_lure_the_policy_out_of_the_logged_states(seed):
    env = line(lambda x, u: 0.98 * x + 0.05 * u, lambda x: x, start=0.1)
    log = holler.collect(env, 10, seed=seed)
    agent, (low, high) = holler.Agent(env, seed=0).ingest(log), np.sort(log.rewards)[[0, -1]]
    env.unwrapped.visited.clear()
    holler.evaluate(agent, env, 3)
    assert 0.7 * high < max(env.unwrapped.visited) < high + 0.04 * (high - low)
    beyond = agent.forecast([2 * high], [1.0])
    assert beyond.reward <= high and beyond.distance > 0.3


def test_a_new_reading_of_a_sensor_that_never_moved_is_far():
    log = holler.collect(line(), 4, seed=0)
    now, after = (np.c_[x, np.full(200, 50)] for x in (log.observations, log.next_observations))
    agent = holler.Agent(observation_space=Box(-99, 99, (2,)), action_space=Box(-1, 1, (1,)))
    agent.ingest(changed(log, observations=now, next_observations=after))
    assert agent.forecast(now[0], [0.0]).distance == 0
    assert agent.forecast([now[0, 0], 80], [0.0]).distance > 1


@pytest.mark.parametrize("code", [-999, 32767])
def test_fault_codes_reach_no_model(code):
    log = holler.collect(line(), 8, seed=0)
    now, after, rewards = (x.copy() for x in (log.observations, log.next_observations, log.rewards))
    rows = np.arange(7, 400, 25)
    now[rows] = after[rows - 1] = code
    rewards[222] = 9.9e37
    with pytest.warns(UserWarning, match=str(code)):
        agent = holler.Agent(line(), seed=0).ingest(
            changed(log, observations=now, next_observations=after, rewards=rewards)
        )
    forecast = agent.forecast([0.5], [-0.5])
    assert forecast.next_observation[0] == pytest.approx(0.225, abs=0.01)
    assert forecast.reward == pytest.approx(-0.225, abs=0.15)
    assert agent.forecast([code], [0.0]).distance > 1
    assert np.abs(agent.explain([code]).similar.observations).max() < 10
    assert holler.evaluate(agent.learn(60), line(), 10).mean() > -7


def test_a_period_that_the_log_gives_is_used():
    u = np.random.default_rng(0).uniform(-0.7, 1, (600, 1))
    x = np.r_[0, np.cumsum(100 * u)][:, None] % 4096
    log = holler.Transitions(x[:-1], u, x[1:], np.cos(x[1:, 0] * np.pi / 2048), periods=[4096])
    agent = holler.Agent(line(), seed=0).ingest(log)
    assert agent.experience.periods.tolist() == [4096]
    assert agent.forecast([4050.0], [1.0]).next_observation[0] % 4096 == pytest.approx(54, abs=2)


class Switches(gym.Env):
    observation_space = Box(-9, 9, (2,), np.float32)

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.x, {}

    def step(self, action):
        assert action in self.action_space
        self.x = (0.95 * self.x + 0.1 * action).astype(np.float32)
        return self.x, -float(np.abs(self.x).sum()), False, False, {}


@pytest.mark.parametrize("space", [MultiDiscrete([3, 3], start=[-1, -1]), Box(-1, 1, (2,))])
def test_an_agent_from_a_log_goes_on_in_the_env(space, tmp_path):
    env = gym.wrappers.TimeLimit(Switches(space), 20)
    agent = holler.Agent.from_log(log := holler.collect(env, steps=100, seed=0), seed=0)
    assert type(agent.action_space) is type(space)
    agent.save(tmp_path / "agent.holler")
    agent.env = env
    for each in agent, holler.load(tmp_path / "agent.holler", env=env):
        assert each.learn(5).steps == 5
        assert holler.evaluate(each, env, 5).mean() > 0.75 * log.episode_returns.mean()
    with pytest.raises(ValueError, match="action space is"):
        agent.env = Switches(Box(-0.5, 0.5, (2,)))


@pytest.mark.parametrize("constant", [-1e6, 1e4])
@pytest.mark.parametrize("given", [False, True])
def test_a_constant_in_every_reward_shifts_values_and_not_the_policy(constant, given, tmp_path):
    env = line(move=lambda x, u: x + 0.1 * u)
    log = holler.collect(env, steps=400, seed=0)
    plain = holler.Agent(env, seed=0).ingest(log)
    pay = (lambda obs, action, after: constant - np.abs(after[:, 0])) if given else None
    shifted = holler.Agent(env, reward=pay, seed=0)
    shifted.ingest(changed(log, rewards=log.rewards + constant * (not given)))
    shifted.save(tmp_path / "agent.holler")
    for agent in (shifted, holler.load(tmp_path / "agent.holler")):
        assert holler.evaluate(agent, env, 10).mean() > holler.evaluate(plain, env, 10).mean() - 0.5
        assert agent.forecast([0.5], [1.0]).reward - constant == pytest.approx(-0.6, abs=0.05)
        values = agent.q_values([0.5]) - constant / (1 - agent.gamma)
        np.testing.assert_allclose(values, plain.q_values([0.5]), atol=0.5)


def offers(arrive, count=600):
    """Selling ends an episode, and pays the price on offer. Waiting brings another."""
    rng = np.random.default_rng(0)
    prices, later = rng.random((2, count, 1))
    sold = rng.integers(2, size=count)
    after = np.where(sold[:, None], arrive(later), later)
    return holler.Transitions(prices, sold, after, np.where(sold, prices[:, 0], -0.02), sold == 1)


@pytest.mark.parametrize("arrive", [np.zeros_like, np.copy])
def test_an_ending_pays_by_the_state_before_it(arrive):
    agent = holler.Agent.from_log(offers(arrive), seed=0)
    for price in (0.1, 0.5, 0.95):
        assert agent.forecast([price], 1).reward == pytest.approx(price, abs=0.02)
    assert agent.predict([[0.3], [0.95]])[0].tolist() == [0, 1]


def test_a_contextual_bandit_is_learned_up_to_its_sharp_edges():
    rng = np.random.default_rng(0)
    seen, arms = rng.uniform(-1, 1, (400, 1)), rng.integers(3, size=400)
    best = np.digitize(seen[:, 0], [-0.2, 0.45])
    log = holler.Transitions(seen, arms, 0 * seen, 1.0 * (arms == best), np.ones(400, bool))
    assert np.mean(holler.Agent.from_log(log, seed=0).predict(seen)[0] == best) > 0.95


@pytest.mark.parametrize("stand_in", [0.0, -0.5])
def test_a_goal_is_found_though_the_log_does_not_say_where_endings_led(stand_in):
    rng = np.random.default_rng(0)
    x, u = rng.uniform(-1, 1, (2, 600, 1))
    after = x + 0.2 * u
    ended = np.abs(after[:, 0]) > 1
    rewards, after[ended] = np.where(ended, 10 * np.sign(after[:, 0]), -0.1), stand_in
    agent = holler.Agent.from_log(holler.Transitions(x, u, after, rewards, ended), seed=0)
    assert (agent.predict(np.linspace(-0.9, 0.9, 10)[:, None])[0] > 0).all()
    assert agent.forecast([0.95], [1.0]).termination > 0.9
