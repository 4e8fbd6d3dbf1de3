"""What every agent promises, whatever its algorithm."""

import copy
import errno
import inspect
import os
import pickle
import signal
import sys
import threading
import time
from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Sequence
from gymnasium.wrappers import TimeLimit, TransformReward

import holler
from holler.data import archive

CONTINUOUS = ["Agent", "FittedRMax", "Sarsa"]
TABULAR = ["CAPI", "ManCAPI", "QLearning"]
ENOUGH = defaultdict(lambda: 1500, Agent=300)  # steps to learn the corridor


class Corridor(gym.Env):
    """Walk right to the end. Label -1 goes left, 0 stays and 1 goes right."""

    action_space = Discrete(3, start=-1)
    observation_space = Box(0, 6, (1,), np.int64)

    def __init__(self):
        self.calls = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = int(self.np_random.integers(3))
        return self.show(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.calls += 1
        self.cell = max(self.cell + action, 0)
        return self.show(), -1.0, self.cell == 6, False, {}

    def show(self):
        return np.array([self.cell])


class Treadmill(Corridor):
    """One state that never ends."""

    def step(self, action):
        return self.show(), -1.0, False, False, {}

    def show(self):
        return np.array([3])


class Faulty(gym.Wrapper):
    def __init__(self, env, fault):
        super().__init__(env)
        self.fault = fault

    def step(self, action):
        result = super().step(action)
        return self.fault(*result) if self.unwrapped.calls == 50 else result


def corridor():
    return TimeLimit(Corridor(), 30)


@pytest.fixture(params=CONTINUOUS + TABULAR)
def kind(request):
    return getattr(holler, request.param)


def native(kind):
    if kind.__name__ in TABULAR:
        return gym.make("holler/Maze-v0", size=6)
    return gym.make("holler/MountainCar2D-v0", max_episode_steps=40)


@pytest.fixture(params=["python", "c"])
def make_env(request, kind):
    return corridor if request.param == "python" else lambda: native(kind)


def assert_same(one, other):
    probes = holler.collect(one.env or other.env, steps=20, seed=0).observations
    np.testing.assert_array_equal(one.episode_returns, other.episode_returns)
    np.testing.assert_array_equal(one.q_values(probes), other.q_values(probes))
    assert one.steps == other.steps


def test_learns_with_true_action_labels_before_and_after_reload(kind, tmp_path):
    agent = kind(corridor(), seed=0).learn(ENOUGH[kind.__name__])
    agent.save(tmp_path / "agent.holler")
    for policy in agent, holler.load(tmp_path / "agent.holler"):
        assert policy.predict(np.array([4]))[0] == 1
        assert policy.predict(np.array([[2], [5]]))[0].tolist() == [1, 1]
        assert holler.evaluate(policy, corridor(), 10).min() >= -6


def test_takes_exactly_the_steps_asked_for(kind):
    env = corridor()
    agent = kind(env, seed=0)
    assert agent.learn(137) is agent
    assert env.unwrapped.calls == agent.steps == 137
    before = len(agent.episode_returns)
    assert len(agent.learn(episodes=3).episode_returns) == before + 3
    assert agent.episode_lengths.sum() == agent.steps


def test_two_calls_equal_one_and_predicting_between_them_changes_nothing(kind, make_env):
    split = kind(make_env(), seed=1).learn(100)
    split.predict(holler.collect(make_env(), steps=30, seed=0).observations)
    holler.evaluate(split, make_env(), 2)
    assert_same(split.learn(100), kind(make_env(), seed=1).learn(200))


def test_saving_and_loading_between_episodes_changes_nothing(kind, make_env, tmp_path):
    kind(make_env(), seed=2).learn(episodes=5).save(tmp_path / "half.holler")
    resumed = holler.load(tmp_path / "half.holler", env=make_env()).learn(episodes=5)
    assert_same(resumed, kind(make_env(), seed=2).learn(episodes=10))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_made_within_an_episode_goes_on_alike(kind, make_env, duplicate):
    agent = kind(make_env(), seed=3).learn(53)
    assert_same(duplicate(agent).learn(60), agent.learn(60))


@pytest.mark.parametrize("name", ["FittedRMax", "Sarsa", "QLearning"])
def test_the_c_path_equals_the_path_through_python(name):
    kind = getattr(holler, name)
    direct, wrapped = kind(native(kind), seed=0), kind(gym.Wrapper(native(kind)), seed=0)
    assert_same(direct.learn(300), wrapped.learn(300))


def test_a_reward_wrapper_is_honoured(kind):
    agent = kind(TransformReward(native(kind), lambda reward: -7.0), seed=0).learn(episodes=2)
    np.testing.assert_array_equal(agent.episode_returns, -7 * agent.episode_lengths)


def test_a_loop_of_your_own_learns_too(kind):
    env = corridor()
    agent = kind(observation_space=env.observation_space, action_space=env.action_space, seed=0)
    obs, _ = env.reset(seed=0)
    steps = ENOUGH[kind.__name__]
    for _ in range(steps):
        action = agent.act(obs)
        next_obs, reward, terminated, truncated, _ = env.step(action)
        agent.observe(obs, action, reward, next_obs, terminated, truncated)
        obs = env.reset()[0] if terminated or truncated else next_obs
    assert agent.steps == steps and agent.episode_returns[-10:].max() >= -6
    assert holler.evaluate(agent, env, 10).min() >= -6
    with pytest.raises(ValueError, match="no env"):
        agent.learn(1)


def test_a_log_alone_gives_a_policy(kind):
    env = corridor()
    agent = kind(env, seed=0).ingest(holler.collect(corridor(), episodes=150, seed=0))
    assert env.unwrapped.calls == agent.steps == 0
    assert agent.predict(np.array([5]))[0] == 1


def test_masks_are_obeyed(kind):
    agent = kind(corridor(), seed=0).learn(200)
    assert {agent.act(np.array([4]), action_mask=[1, 0, 0]) for _ in range(30)} == {-1}
    assert agent.predict(np.array([4]), action_mask=[0, 1, 0])[0] == 0
    with pytest.raises(ValueError, match="allows no action"):
        agent.act(np.array([4]), action_mask=[0, 0, 0])


def test_a_time_out_is_not_an_end(kind):
    agent = kind(TimeLimit(Treadmill(), 5), gamma=0.9, seed=0).learn(3000)
    assert agent.q_values(np.array([3])).max() == pytest.approx(-10, abs=0.3)


BOXES = [(0, 6, np.int32), (-np.inf, np.inf, np.float64), (-3.4e38, 3.4e38, np.float32)]


@pytest.mark.parametrize(
    ("name", "low", "high", "dtype"),
    [(name, *box) for name in CONTINUOUS for box in BOXES]
    + [(name, *BOXES[0]) for name in TABULAR],
)
def test_awkward_boxes_and_a_reused_array(name, low, high, dtype):
    class Awkward(Corridor):
        # Only the last number tells where the agent is; the first has low == high.
        observation_space = Box(
            np.array([[1, low, low], [low] * 3], dtype),
            np.array([[1, high, high], [high] * 3], dtype),
            dtype=dtype,
        )
        array = np.ones((2, 3), dtype)

        def show(self):
            self.array[1, 2] = self.cell
            return self.array

    agent = getattr(holler, name)(TimeLimit(Awkward(), 30), seed=0).learn(ENOUGH[name])
    assert np.isfinite(agent.q_values(Awkward.array)).all()
    assert holler.evaluate(agent, TimeLimit(Awkward(), 30), 10).min() >= -6


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        (lambda *_: 1 / 0, ZeroDivisionError, "step 50"),
        (lambda obs, *rest: (obs * np.nan, *rest), ValueError, "observation at step 50 is nan"),
        (lambda obs, _, *rest: (obs, np.inf, *rest), ValueError, "reward at step 50 is inf"),
        (lambda obs, r, _, *rest: (obs, r, np.nan, *rest), ValueError, "(?s)terminated.*step 50"),
        (lambda *result: result[:4], TypeError, "(?s)step must return.*step 50"),
    ],
)
def test_a_failing_env_costs_no_samples(kind, fault, error, words, tmp_path):
    agent = kind(Faulty(corridor(), fault), seed=0)
    with pytest.raises(error, match=words):
        agent.learn(100)
    agent.save(tmp_path / "kept.holler")
    kept = holler.load(tmp_path / "kept.holler")
    assert_same(kept, kind(corridor(), seed=0).learn(49))
    assert agent.learn(10).steps == 59


@pytest.mark.parametrize("name", CONTINUOUS)  # which keep their transitions
def test_no_transition_spans_a_reset(name):
    class Unbounded(Corridor):  # or Sarsa would have no need to keep them
        observation_space = Box(-np.inf, np.inf, (1,))

    agent = getattr(holler, name)(TimeLimit(Unbounded(), 4), seed=0)
    for round_ in range(30):
        agent.learn(round_ % 7)
        if round_ % 3 == 0:
            agent.env.reset()
        elif round_ % 3 == 1:
            holler.evaluate(agent, agent.env, 1)
        else:
            agent.env = TimeLimit(Unbounded(), 4)
    cells, next_cells, choices = agent._core.rows[:, :3].T
    assert len(cells) == agent.steps
    np.testing.assert_array_equal(next_cells, np.maximum(cells + choices - 1, 0))


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (([1], 2, -1.0, [2]), "action 2 is not in Discrete"),
        (([1], 0.5, -1.0, [2]), "action 0.5 is not in Discrete"),
        (([1], 1, np.nan, [2]), "reward is nan"),
        (([1, 2], 1, -1.0, [2]), r"shape \(2,\)"),
        (([1], 1, -1.0, [np.inf]), "next observation is inf"),
        ((["left"], 1, -1.0, [2]), "must be numbers"),
        (([1], 1, -1.0, [2], True, {"lives": 3}), "truncated must be True or False"),
    ],
)
def test_a_bad_step_is_refused(kind, step, words):
    agent = kind(corridor())
    with pytest.raises(ValueError, match=words):
        agent.observe(*step)
    assert agent.steps == 0


def test_a_log_that_does_not_fit_is_refused(kind):
    agent, cells = kind(corridor()), np.array([[0], [1]])
    for log, words in [
        (holler.Transitions(cells, [1, 1], cells + 1), "no rewards"),
        (holler.Transitions(cells, [1, 5], cells + 1, [0, 0]), "action 5"),
        (holler.Transitions(cells, ["up", "on"], cells + 1, [0, 0]), "words"),
        (holler.Transitions(np.eye(2), [1, 1], np.eye(2), [0, 0]), "2 state columns"),
    ]:
        with pytest.raises(ValueError, match=words):
            agent.ingest(log)


def test_unsupported_tasks_are_refused_at_once(kind):
    with pytest.raises(TypeError, match="vector env"):
        kind(gym.make_vec("CartPole-v1", 2))
    with pytest.raises(TypeError, match=r"supports .*Box.* observations"):
        kind(observation_space=Sequence(Discrete(2)), action_space=Discrete(2))
    with pytest.raises(TypeError, match=r"supports .*Discrete.* actions"):
        kind(observation_space=Corridor.observation_space, action_space=Sequence(Discrete(2)))
    with pytest.raises(ValueError, match="images"):
        kind(observation_space=Box(0, 255, (210, 160, 3), np.uint8), action_space=Discrete(2))


def test_loading_refuses_other_spaces_and_instances(kind, tmp_path):
    agent = kind(corridor())
    agent.save(tmp_path / "agent.holler")
    with pytest.raises(ValueError, match="observation space is"):
        holler.load(tmp_path / "agent.holler", env=gym.make("CartPole-v1"))
    with pytest.raises(ValueError, match="observation space is"):
        agent.env = gym.make("CartPole-v1")
    with pytest.raises(TypeError, match=r"holler\.load"):
        agent.load(tmp_path / "agent.holler")


def test_a_file_that_cannot_be_loaded_or_saved_says_why(kind, tmp_path, monkeypatch):
    agent, path = kind(corridor(), seed=0).learn(5), tmp_path / "agent.holler"
    agent.save(path)
    whole = path.read_bytes()
    for content, words in [
        (whole[: len(whole) // 2], "half-written"),
        (pickle.dumps(agent), "foreign"),
        (whole[:8] + b"\xff" + whole[9:], "newer"),
    ]:
        (tmp_path / "other").write_bytes(content)
        with pytest.raises(ValueError, match=words):
            holler.load(tmp_path / "other")

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        agent.learn(5).save(path)
    assert holler.load(path).steps == 5


def test_random_calls_with_reloads_equal_the_same_calls_without(kind, tmp_path):
    rng, path, env = np.random.default_rng(0), tmp_path / "agent.holler", native(kind)
    log = holler.collect(env, steps=200, seed=0)
    steps = [*zip(log.observations, log.actions, log.rewards, log.next_observations, strict=True)]
    calls = [
        lambda agent, n: agent.learn(n % 6).steps,
        lambda agent, n: agent.ingest(log[n : n + n % 6]).steps,
        lambda agent, n: agent.act(log.observations[n]),
        lambda agent, n: agent.observe(*steps[n], truncated=n % 3 == 0),
        lambda agent, n: agent.predict(log.observations[n : n + n % 6])[0],
    ]
    kept, reloaded = kind(env, seed=0), kind(env, seed=0)
    for call, n in zip(rng.choice(calls, 60), rng.integers(len(log), size=60), strict=True):
        np.testing.assert_equal(call(reloaded, n), call(kept, n))
        if n % 4 == 0:
            reloaded.save(path)
            reloaded = holler.load(path, env=env)
    assert_same(reloaded, kept)


def damaged(array, rng):
    spoilt = array.copy()
    if array.size and rng.random() < 0.7:
        values = [0, 1] if array.dtype.kind in "bu" else [-1, 0, 99, 2**31 - 1]
        values += [np.nan, np.finfo(array.dtype).max / 1e9, 0.5] if array.dtype.kind == "f" else []
        spoilt.flat[rng.integers(array.size)] = np.array(rng.choice(values)).astype(array.dtype)
        return spoilt
    return [spoilt.ravel()[:-1], spoilt > 0, spoilt[None]][rng.integers(3)]


def test_damaged_arrays_are_refused_or_harmless(kind, make_env, tmp_path):
    path, rng, refused = tmp_path / "agent.holler", np.random.default_rng(0), 0
    kind(make_env(), seed=0).learn(70).save(path)
    saved = archive.read(path)
    # Every agent has the same screen, so one stands for all.
    names = [name for name in saved.arrays if kind is holler.Sarsa or "screen." not in name]
    for name in names * 2:
        arrays = {**saved.arrays, name: damaged(saved.arrays[name], rng)}
        archive.write(path, saved.kind, saved.header, arrays)
        try:
            agent = holler.load(path, env=make_env())
        except ValueError as error:
            assert "damaged" in str(error)
            refused += 1
        else:
            agent.learn(3)
    assert refused


def places(tree):
    """Each container in a JSON value, with each of its keys."""
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def test_damaged_headers_are_refused_or_harmless(kind, tmp_path):
    path, rng, env = tmp_path / "agent.holler", np.random.default_rng(0), native(kind)
    kind(env, seed=0).learn(35).save(path)
    saved, refused = archive.read(path), 0
    junk = [None, True, -1, 0, 2**70, 1.5, np.nan, "Dict", [], [[1]], {}]
    for tree, key in [*places(saved.header)] * 2:
        true, tree[key] = tree[key], junk[rng.integers(len(junk))]
        archive.write(path, *saved)
        tree[key] = true
        try:
            agent = holler.load(path, env=env)
        except ValueError as error:
            assert "damaged" in str(error) or "space is" in str(error)
            refused += 1
        else:
            agent.learn(2)
    assert refused


def test_the_cap_on_an_episode_is_the_stated_one():
    with pytest.warns(UserWarning, match="cap of 10000"):
        assert holler.evaluate(holler.Sarsa(Treadmill()), Treadmill(), 1).tolist() == [-10_000]


def test_an_episode_that_never_ends_is_cut_off(kind, monkeypatch):
    monkeypatch.setattr("holler.runtime.episodes.CAP", 100)
    agent = kind(Treadmill())
    with pytest.warns(UserWarning, match="cap of 100 steps"):
        assert holler.evaluate(agent, Treadmill(), 1).tolist() == [-100]
    assert holler.evaluate(agent, Treadmill(), 1, max_episode_steps=7).tolist() == [-7]


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
@pytest.mark.parametrize("call", ["learn", "evaluate"])
def test_ctrl_c_stops_a_long_call_and_leaves_the_agent_usable(kind, call):
    agent = kind(native(kind), seed=0).learn(1)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.04)
        with pytest.raises(KeyboardInterrupt):
            agent.learn(10**12) if call == "learn" else holler.evaluate(agent, agent.env, 10**12)
    finally:
        signal.signal(signal.SIGALRM, previous)
    steps = agent.steps
    assert agent.learn(5).steps == steps + 5


def test_threads_may_share_an_agent(kind):
    agent = kind(native(kind), seed=0)
    obs = native(kind).reset(seed=0)[0]

    def work():
        for _ in range(10):
            agent.learn(5).predict(obs)
            time.sleep(0)

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same(agent, kind(native(kind), seed=0).learn(150))


@pytest.mark.skipif("dtype" not in inspect.signature(Discrete).parameters, reason="old Gymnasium")
def test_a_discrete_space_keeps_its_number_type(tmp_path):
    seen, done = Discrete(156, start=100, dtype=np.uint8), Discrete(3, start=-1, dtype=np.int8)
    holler.QLearning(observation_space=seen, action_space=done).save(tmp_path / "a")
    agent = holler.load(tmp_path / "a")
    assert (agent.observation_space, agent.action_space) == (seen, done)
    assert agent.predict(255)[0] in done
