"""Other units are refused, and fault codes never reach a model."""

import functools
import warnings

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
    with pytest.warns(UserWarning, match="in observation 1 .36 of 400 steps"):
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
@pytest.mark.filterwarnings("ignore:the reward")
def test_live_fault_codes_are_counted_but_not_learned_from(name):
    agent = getattr(holler, name)(Flaky(gym.make("MountainCar-v0")), seed=0)
    for _ in range(100):
        agent.learn(1)
    agent.observe([-0.5, 0], 0, -1, [32767, 0])
    assert agent.steps == 101 and len(agent._core.rows) == 101 - 2 * 5 - 2
    assert np.abs(agent._core.rows).max() <= 2


def test_a_policy_deployed_in_other_units_is_refused():
    agent = holler.Sarsa("MountainCar-v0", seed=0).learn(50)
    with pytest.raises(ValueError, match=r"is -500, .* from -1.2 to 0.6"):
        agent.predict([-500, 0])
    agent.predict([-1.9, 0])
    agent.predict([-500, 0])  # an event, now that the units are known to be right


def test_a_policy_is_not_held_to_bounds_that_its_env_ignores():
    env = gym.Wrapper(gym.make("MountainCar-v0"))
    env.observation_space = Box(0, 0.01, (2,))
    assert holler.Sarsa(env, seed=0).learn(50).predict([-0.5, 0])[0] in range(3)


@pytest.mark.parametrize("code", [-999, 32767, 65535, -9999.9])
@pytest.mark.parametrize("name", ["QLearning", "CAPI", "Agent"])
@pytest.mark.filterwarnings("ignore:the reward")
def test_a_live_reward_that_is_a_code_is_not_learned_from(name, code):
    rng = np.random.default_rng(0)
    env = gym.wrappers.TransformReward(
        gym.make("CliffWalking-v1"), lambda reward: code if rng.random() < 0.04 else reward
    )
    agent = getattr(holler, name)(env, seed=0).learn(10_000)
    assert holler.evaluate(agent, "CliffWalking-v1", 1, max_episode_steps=50) == -13
    assert -14 < agent.q_values(36).max() < -11


@pytest.mark.parametrize("name", ["QLearning", "CAPI"])
def test_a_penalty_that_looks_like_a_code_is_learned_from(name):
    env = gym.wrappers.TransformReward(
        gym.make("CliffWalking-v1"), lambda r: r if r == -1 else -999
    )
    agent = getattr(holler, name)(env, seed=0).learn(10_000)
    assert agent.q_values(36)[1] < -900  # off the cliff, which does not end the episode
    assert holler.evaluate(agent, env, 1, max_episode_steps=50) == -13


ALONE = {
    "FittedRMax": "MountainCar-v0",
    "Sarsa": "MountainCar-v0",
    "QLearning": "CliffWalking-v1",
    "CAPI": "CliffWalking-v1",
    "ManCAPI": "CliffWalking-v1",
}


@pytest.mark.parametrize("name", ALONE)
def test_logs_alone_give_no_arbitrary_policy(name, tmp_path):
    env = gym.Wrapper(gym.make(ALONE[name], max_episode_steps=30))  # which hides the model
    log = holler.collect(env, steps=200, seed=0)
    flat, varied = changed(log, rewards=[-1] * 200), changed(log, rewards=-1 - np.arange(200) % 2)
    with pytest.raises(holler.InsufficientData, match="same action"):
        holler.evaluate(getattr(holler, name)(env).ingest(varied[log.actions == 0]), env, 1)
    getattr(holler, name)(env, seed=0).ingest(flat[log.actions != 1]).save(tmp_path / "a")
    agent, seen = holler.load(tmp_path / "a"), log.observations.squeeze()
    with pytest.raises(holler.InsufficientData, match="every reward in the log is -1"):
        agent.predict(seen)
    assert 1 not in agent.ingest(varied[log.actions != 1]).predict(seen)[0]
    assert agent.predict(seen[0], action_mask=np.arange(env.action_space.n) == 1)[0] == 1
    taken = []
    spy = gym.wrappers.TransformAction(env, lambda a: taken.append(a) or a, env.action_space)
    holler.evaluate(agent, spy, 1)
    assert len(taken) == 30 and 1 not in taken


@pytest.mark.parametrize("name", ["FittedRMax", "Sarsa", "QLearning"])
def test_an_optimist_does_not_do_the_opposite_of_a_logged_controller(name, tmp_path):
    rng, levels = np.random.default_rng(0), [0.5]
    for _ in range(600):
        levels.append(0.95 * levels[-1] - 0.1 * np.sign(levels[-1]) + 0.1 * rng.normal())
    space, seen = Box(-1, 1, (1,)), np.array(levels)[:, None]
    if name == "QLearning":
        space, seen = Discrete(200, start=-100), np.floor(20 * seen[:, 0]).astype(int)
    actions = (np.array(levels[:-1]) < 0).astype(int)
    agent = getattr(holler, name)(observation_space=space, action_space=Discrete(2), seed=0)
    agent.ingest(holler.Transitions(seen[:-1], actions, seen[1:], -np.abs(levels[1:])))
    agent.save(tmp_path / "a")
    away = np.abs(levels[:-1]) > 0.04
    for each in agent, holler.load(tmp_path / "a"):
        np.testing.assert_array_equal(each.predict(seen[:-1][away])[0], actions[away])


def test_a_loop_over_the_agents_own_env_is_not_held_to_its_bounds():
    env = gym.Wrapper(gym.make("MountainCar-v0"))
    env.observation_space = Box(0, 0.01, (2,))
    agent = holler.Sarsa(env, seed=0)
    obs = env.reset(seed=0)[0]
    agent.observe(obs, action := agent.act(obs), -1, env.step(action)[0])
    assert agent.steps == 1


@pytest.mark.parametrize("code", [9.9e37, 32767])
@pytest.mark.parametrize("name", ["Sarsa", "Agent"])
def test_a_reward_that_is_a_code_is_no_part_of_a_return(name, code):
    def task():
        rewards = iter([-1] * 7 + [code] + [-1] * 99)
        env = gym.make("MountainCar-v0", max_episode_steps=9)
        return gym.wrappers.TransformReward(env, lambda _: next(rewards))

    told = functools.partial(pytest.warns, UserWarning, match="counts as 0")
    agent, by_hand = getattr(holler, name)(task(), seed=0), getattr(holler, name)(task(), seed=0)
    with told():
        assert agent.learn(18).episode_returns.tolist() == [-8, -9]
    with told():
        assert holler.evaluate(agent, task(), 2).tolist() == [-8, -9]
    log = holler.collect(task(), steps=9, seed=0)
    parts = log.observations, log.actions, log.rewards, log.next_observations
    with told():
        for step in zip(*parts, log.terminated, log.truncated, strict=True):
            by_hand.observe(*step)
    assert by_hand.episode_returns.tolist() == [-8]


def test_a_rare_penalty_that_looks_like_a_code_is_part_of_a_return():
    rewards = iter([-1] * 7 + [-999] + [-1] * 99)
    env = gym.make("MountainCar-v0", max_episode_steps=9)
    env = gym.wrappers.TransformReward(env, lambda _: next(rewards))
    assert holler.evaluate(holler.Sarsa(env), env, 2).tolist() == [-1007, -9]


@pytest.mark.parametrize("is_designed", [True, False])
def test_a_frequent_reward_of_nines_leaves_a_return_only_if_no_region_explains_it(is_designed):
    rng, paid = np.random.default_rng(1), []

    class Task(gym.Wrapper):
        def step(self, action):
            obs, reward, *rest = self.env.step(action)
            paid.append(
                -999 if (obs[0] < -0.62 if is_designed else rng.random() < 0.05) else reward
            )
            return obs, paid[-1], *rest

    class Wanderer:
        def predict(self, obs, **_):
            return rng.integers(3), None

    with warnings.catch_warnings(action="ignore"):
        total = holler.evaluate(Wanderer(), Task(gym.make("holler/MountainCar-v0")), 10).sum()
    left_out = (total - sum(paid)) / 999
    assert paid.count(-999) > 64
    assert left_out == (0 if is_designed else paid.count(-999))


def test_a_code_of_nines_leaves_the_returns_before_it_was_known_too():
    def task(length):
        rewards = iter([-999 if t % 9 == t // 9 % 7 else -1 for t in range(999)])
        env = gym.make("MountainCar-v0", max_episode_steps=length)
        return gym.wrappers.TransformReward(env, lambda _: next(rewards))

    agent = holler.Sarsa(task(9), seed=0).learn(5)
    agent.env = task(9)  # the abandoned episode's code is in no return
    with pytest.warns(UserWarning, match="counts as 0"):
        assert agent.learn(episodes=20).episode_returns.tolist() == [-8] * 20
    with pytest.warns(UserWarning, match="counts as 0"):
        assert holler.evaluate(agent, task(27), 2).tolist() == [-24] * 2


def test_a_penalty_for_running_out_of_time_is_part_of_a_return():
    rng = np.random.default_rng(0)

    class Late(gym.Wrapper):
        def step(self, action):
            _, _, _, truncated, info = self.env.step(action)
            return rng.random(2), -999 * truncated, False, truncated, info

    env = Late(gym.make("holler/PuddleWorld-v0", max_episode_steps=10))
    assert holler.evaluate(holler.Sarsa(env), env, 130).tolist() == [-999] * 130


def test_each_code_that_is_left_out_of_a_return_is_named():
    rewards = iter([-1] * 5 + [32767, -1, 65535, -1, 32767, -1])
    env = gym.make("MountainCar-v0", max_episode_steps=11)
    env = gym.wrappers.TransformReward(env, lambda _: next(rewards))
    with pytest.warns(UserWarning, match="counts as 0") as told:
        assert holler.evaluate(holler.Sarsa(env), env, 1) == -8
    assert [str(each.message).split()[2] for each in told] == ["32767", "65535"]


@pytest.mark.parametrize("saved_at", [13, 14, 100, 300])
@pytest.mark.filterwarnings("ignore:the reward")
def test_a_loaded_agent_judges_codes_as_the_saved_one_would_have(saved_at, tmp_path):
    log = holler.collect("MountainCar-v0", steps=330, seed=0, max_episode_steps=10)
    before, after, rewards = log.observations.copy(), log.next_observations.copy(), log.rewards
    after[13, 1] = before[14, 1] = 32767
    rewards = np.where(np.random.default_rng(0).random(330) < 0.1, -999, rewards)
    steps = [*zip(before, log.actions, rewards, after, log.terminated, log.truncated, strict=True)]
    whole, parted = (holler.Sarsa("MountainCar-v0", seed=0) for _ in "ab")
    for count, step in enumerate(steps):
        if count == saved_at:
            parted.save(tmp_path / "a")
            parted = holler.load(tmp_path / "a")
        whole.observe(*step)
        parted.observe(*step)
    assert parted.episode_returns.tolist() == whole.episode_returns.tolist()
    assert whole.episode_returns.min() == -10
    np.testing.assert_array_equal(parted._core.rows, whole._core.rows)
