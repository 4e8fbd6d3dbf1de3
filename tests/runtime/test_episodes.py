"""Collecting logs, scoring policies, and the spaces that pass through both."""

import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.utils.env_checker import data_equivalence

import holler
from holler.runtime import spaces


class Spy(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.seen = []

    def reset(self, **kwargs):
        self.obs, info = super().reset(**kwargs)
        return self.obs, info

    def step(self, action):
        result = super().step(action)
        self.seen.append((self.obs, action, *result[:4]))
        self.obs = result[0]
        return result


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_collect_records_what_the_env_did(task):
    env = Spy(gym.make(task, max_episode_steps=15))
    log = holler.collect(env, episodes=8, seed=0)
    ours = log.observations, log.actions, log.next_observations, log.rewards
    for column, seen in zip(
        (*ours, log.terminated, log.truncated), zip(*env.seen, strict=True), strict=True
    ):
        np.testing.assert_array_equal(column, seen)
    assert len(log.episode_lengths) == 8


def test_collect_repeats_under_a_seed_and_leaves_numpy_alone():
    before = np.random.get_state()  # noqa: NPY002
    first, again, other = (holler.collect("CartPole-v1", steps=50, seed=s) for s in (1, 1, 2))
    np.testing.assert_array_equal(first.observations, again.observations)
    assert not np.array_equal(first.actions, other.actions)
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


def test_persistent_actions_reach_further():
    def reach(policy):
        log = holler.collect("holler/MountainCar2D-v0", steps=3000, seed=0, policy=policy)
        return log.observations.std(axis=0)

    assert (reach("persistent") > 1.5 * reach("random")).all()


def test_random_actions_reach_both_bounds_of_an_integer_box():
    env = gym.Wrapper(gym.make("holler/Pendulum-v1"))
    env.action_space = Box(-2, 2, (1,), np.int64)
    assert set(holler.collect(env, steps=60, seed=0).actions.flat) == {-2, -1, 0, 1, 2}


def test_collect_obeys_masks():
    log = holler.collect(gym.make("holler/Maze-v0", size=4), steps=200, seed=0)
    assert (log.observations != log.next_observations).any(axis=1).all()


def test_evaluate_takes_any_policy_and_equals_a_plain_loop():
    class Lean:
        def predict(self, obs, deterministic):
            return int(obs[2] > 0), None

    env = Spy(gym.make("CartPole-v1"))
    returns = holler.evaluate(Lean(), env, episodes=4, seed=0)
    ends = np.flatnonzero([step[4] for step in env.seen])
    np.testing.assert_array_equal(returns, np.diff(ends, prepend=-1))
    assert all(action == (obs[2] > 0) for obs, action, *_ in env.seen)


@pytest.mark.parametrize("steps", [-1, 2.5, "ten", True])
def test_a_bad_budget_is_refused(steps):
    with pytest.raises(ValueError, match="steps must be a whole number"):
        holler.collect("CartPole-v1", steps=steps)


def test_nested_spaces_survive_flattening_and_saving():
    parts = Tuple([Discrete(3, start=-1), MultiBinary(2), MultiDiscrete([2, 5])])
    space = Dict({"parts": parts, "arm": Box(-np.inf, 2, (2, 2))}, seed=0)
    assert spaces.rebuild(json.loads(json.dumps(spaces.describe(space)))) == space
    codec, obs = spaces.Observations(space), space.sample()
    flat = codec.flatten(obs)
    assert flat.shape == (9,)
    assert data_equivalence(codec.unflatten(flat), obs, exact=True)


def test_a_key_that_is_a_tuple_survives_saving():
    space = Dict({(0, 1): Discrete(2)})
    assert spaces.rebuild(json.loads(json.dumps(spaces.describe(space)))) == space


def test_a_list_of_observations_is_not_taken_for_the_parts_of_one():
    codec, rows = spaces.Observations(Tuple([Discrete(9)] * 2)), [[1, 2], [3, 4]]
    for batch in rows, np.array(rows), [(1, 2), (3, 4)], ([1, 3], [2, 4]):
        assert codec.flatten_batch(batch)[0].tolist() == rows
    assert codec.flatten([1, 2]).tolist() == [1, 2]
    with pytest.raises(ValueError, match="has 3 parts"):
        codec.flatten([1, 2, 3])
    named = spaces.Observations(Dict(x=Discrete(9)))
    assert named.flatten_batch([{"x": 1}, {"x": 3}])[0].tolist() == [[1], [3]]
    pairs = spaces.Observations(Tuple([Box(0, 9, (2,))] * 2))
    assert pairs.flatten(rows).tolist() == [1, 2, 3, 4]


class Valve(gym.Wrapper):
    """A pendulum whose mask allows the two highest of the five torques on the grid."""

    def __init__(self):
        super().__init__(gym.make("Pendulum-v1", max_episode_steps=20))
        self.taken = set()

    def reset(self, **kwargs):
        return super().reset(**kwargs)[0], {"action_mask": [0, 0, 0, 1, 1]}

    def step(self, action):
        self.taken.add(action.item())
        return *super().step(action)[:4], {"action_mask": [0, 0, 0, 1, 1]}


def test_a_mask_over_a_box_is_obeyed():
    env = Valve()
    agent = holler.Agent(env, seed=0)
    holler.evaluate(agent, env, 1)
    assert env.taken == {1}
    holler.evaluate(agent.learn(40), env, 1)
    for policy in "random", "persistent":
        holler.collect(env, 2, seed=0, policy=policy)
    assert env.taken == {1, 2}
    env.action_space = Box(-1, 1, (3,))
    with pytest.raises(ValueError, match="cannot be obeyed"):
        holler.collect(env)


@pytest.mark.parametrize(
    ("low", "high", "rest"), [([-1], [2], [0]), ([1], [3], [1]), ([-1, -5], [2, -2], [0, -2])]
)
def test_with_no_plan_the_action_is_the_nearest_to_none(low, high, rest):
    box = Box(np.float32(low), np.float32(high))
    agent = holler.Agent(observation_space=Box(-1, 1, (1,)), action_space=box)
    assert agent.predict([0])[0].tolist() == rest


def test_with_no_plan_the_c_loop_applies_no_torque():
    class Idle:
        def predict(self, obs):
            return [0], None

    task = "holler/Pendulum-v1"
    np.testing.assert_array_equal(
        holler.evaluate(holler.Agent(task), task, 2), holler.evaluate(Idle(), task, 2)
    )


def test_a_recurrent_policy_gets_its_state_and_the_starts():
    class Counter:
        def __init__(self):
            self.counts = []

        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            assert episode_start.shape == (1,) and episode_start.dtype == bool and deterministic
            self.counts.append(0 if episode_start[0] else state[0] + 1)
            return 0, (self.counts[-1],)

    holler.evaluate(agent := Counter(), gym.make("MountainCar-v0", max_episode_steps=3), 2)
    assert agent.counts == [0, 1, 2, 0, 1, 2]


def test_masks_reach_only_a_policy_that_takes_them():
    class Maskable:
        def predict(self, obs, action_masks=None):
            return int(action_masks.argmax()), None

    class Ours:
        def predict(self, obs, action_mask=None):
            return int(action_mask.argmax()), None

    class Forwarding:
        def predict(self, obs, **options):
            assert {*options} == {"state", "episode_start", "deterministic"}
            return 2, None

    class Contrib(gym.Wrapper):
        def action_masks(self):
            return [False, False, True]

    for agent in Maskable(), Ours(), Forwarding(), holler.Sarsa("MountainCar-v0"):
        env = Spy(Contrib(gym.make("MountainCar-v0", max_episode_steps=3)))
        holler.evaluate(agent, env, 1)
        assert [step[1] for step in env.seen] == [2, 2, 2]
