"""The vector environments against Gymnasium's SyncVectorEnv, and rollouts against steps."""

import _thread
import copy
import functools
import pickle
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from vectors import (
    AUTORESETS,
    CAR,
    IDS,
    assert_same,
    assert_steps_match,
    every_env,
    started,
    with_sync,
)


@every_env
@pytest.mark.parametrize("mode", AutoresetMode)
def test_equals_sync(name, mode):
    ours, sync = with_sync(name, 3, mode, max_episode_steps=5)
    assert ours.metadata["autoreset_mode"] is mode
    assert ours.observation_space == sync.observation_space
    assert ours.action_space == sync.action_space
    assert_same(ours.reset(seed=7), sync.reset(seed=7))
    assert_steps_match(ours, sync, 40)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("holler/CartPole-v1", {}),
        ("holler/PuddleWorld-v0", {"goal": 1.2}),
        ("holler/Maze-v0", {"size": 4, "slip": 0.2}),
    ],
)
def test_equals_sync_over_several_tiles_as_copies_end_apart(name, parameters, mode):
    ours, sync = with_sync(name, 267, mode, max_episode_steps=14, **parameters)
    assert_same(ours.reset(seed=2**32 - 5), sync.reset(seed=2**32 - 5))
    assert assert_steps_match(ours, sync, 32) > 30


def test_seed_lists_masks_and_options_act_as_in_sync():
    for name, options in [(CAR, {"state": [0.1, 0.02]}), ("holler/CartPole-v1", {"high": 0.0})]:
        pair = with_sync(name, 3, max_episode_steps=4)
        for seed, given in [
            ([5, 2**100, 0], {}),
            ([None, 1, None], options),
            (3, {"reset_mask": np.array([True, False, True])}),
            (None, {"reset_mask": np.array([False, True, False]), **options}),
        ]:
            assert_same(*(envs.reset(seed=seed, options=dict(given)) for envs in pair))
            assert_steps_match(*pair, 4)


@every_env
@pytest.mark.parametrize("mode", AUTORESETS)
def test_random_sequences_of_calls_act_as_in_sync(name, mode):
    rng = np.random.default_rng(IDS.index(name))
    count = int(rng.integers(1, 12))
    ours, sync = with_sync(name, count, mode, max_episode_steps=int(rng.integers(1, 7)))
    assert_same(ours.reset(seed=0), sync.reset(seed=0))
    for call in rng.choice(["step", "rollout", "reset", "pickle"], 16):
        if call == "step":
            assert_steps_match(ours, sync, 2)
        elif call == "rollout":
            for actions, *result, _ in zip(*ours.rollout(steps=3), strict=True):
                assert_same(result, sync.step(actions)[:4])
        elif call == "reset":
            mask = (rng.random(count) < 0.4) | (np.arange(count) == rng.integers(count))
            seed = rng.choice([None, 5])
            assert_same(*(e.reset(seed=seed, options={"reset_mask": mask}) for e in (ours, sync)))
        else:
            ours = pickle.loads(pickle.dumps(ours))


def test_the_registered_limit_applies_unless_lifted():
    assert started("holler/Pendulum-v1", 1).rollout(steps=300).truncated.argmax() == 199
    unstated = started("holler/Pendulum-v1", 1, max_episode_steps=None)
    assert unstated.rollout(steps=300).truncated.argmax() == 199
    endless = started("holler/Pendulum-v1", 1, max_episode_steps=-1)
    assert not endless.rollout(steps=300).truncated.any()


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
@pytest.mark.parametrize(
    ("given", "limit"),
    [
        ({}, 30),
        ({"step_limit": 45}, 45),
        ({"step_limit": -1}, None),
        ({"max_episode_steps": 7}, 7),
        ({"max_episode_steps": 45}, 45),
        ({"max_episode_steps": -1}, None),
        ({"max_episode_steps": None}, 30),
        ({"step_limit": 20, "max_episode_steps": 45}, 20),
        ({"step_limit": -1, "max_episode_steps": 45}, 45),
    ],
)
def test_the_mazes_default_limit_gives_way_to_any_that_is_given(mode, given, limit):
    envs = gym.make_vec("holler/Maze-v0", 1, mode, layout=["S.G"], **given)
    envs.reset(seed=0)
    assert next((t for t in range(1, 60) if envs.step([0])[3][0]), None) == limit


@pytest.mark.parametrize(("given", "limit"), [(None, 30), (45, 45), (7, 7)])
def test_a_maze_made_from_its_spec_keeps_its_limit(given, limit):
    env = gym.make(gym.make("holler/Maze-v0", given, layout=["S.G"]).spec)
    env.reset(seed=0)
    assert next(t for t in range(1, 60) if env.step(0)[3]) == limit


@every_env
@pytest.mark.parametrize("mode", AUTORESETS)
def test_a_rollout_equals_its_steps(name, mode):
    drawn, replayed, stepped, advanced = (
        started(name, 259, max_episode_steps=11, autoreset_mode=mode) for _ in range(4)
    )
    rollout = drawn.rollout(steps=25)
    assert_same(replayed.rollout(rollout.actions), rollout)
    for actions, *expected, finals in zip(*rollout, strict=True):
        *result, info = stepped.step(actions)
        assert_same(result, expected)
        for i in np.flatnonzero(info.get("_final_obs", False))[::50]:
            assert_same(finals[i], info["final_obs"][i])

    obs, totals = advanced.advance(steps=25)
    assert_same(obs, rollout.observations[-1])
    np.testing.assert_allclose(totals, rollout.rewards.sum(axis=0))


def test_random_actions_are_uniform_and_belong_to_a_copy():
    actions = started("holler/MountainCar4D-v0", 300).rollout(steps=200).actions
    for pairs in (5 * actions[1:] + actions[:-1], 5 * actions[:, 1:] + actions[:, :-1]):
        np.testing.assert_allclose(np.bincount(pairs.ravel()) / pairs.size, 1 / 25, atol=0.004)
    few = started("holler/MountainCar4D-v0", 2)
    assert_same(np.vstack([few.rollout(steps=100).actions for _ in range(2)]), actions[:, :2])

    torques = started("holler/Pendulum-v1", 300).rollout(steps=100).actions
    np.testing.assert_allclose(np.quantile(torques, [0, 0.25, 0.5, 1]), [-2, -1, 0, 2], atol=0.04)


def test_a_rollout_of_several_stretches_is_seamless():
    whole, halves = (started("holler/CartPole-v1", 2**15) for _ in range(2))
    actions = np.random.default_rng(0).integers(2, size=(130, 2**15))
    obs, totals = whole.advance(actions)
    (_, first), (expected, second) = halves.advance(actions[:65]), halves.advance(actions[65:])
    assert_same((obs, totals), (expected, first + second))


@every_env
@pytest.mark.parametrize("isa", ["avx2", "avx512"])
def test_every_instruction_set_gives_the_same_bits(name, isa, monkeypatch):
    results = []
    for wanted in (isa, "baseline"):
        monkeypatch.setenv("HOLLER_ISA", wanted)
        envs = started(name, 301, max_episode_steps=60)
        if envs.instruction_set != wanted:
            pytest.skip(f"this processor has no {wanted}")
        drawn = envs.rollout(steps=70)
        results.append((drawn, envs.advance(drawn.actions), envs.state))
    assert_same(*results)


@every_env
def test_every_thread_count_gives_the_same_bits(name):
    results = []
    for threads in (1, 3):
        envs = started(name, 1100, max_episode_steps=60, threads=threads)
        results.append((envs.advance(steps=10 if "Toy" in name else 200), envs.state))
    assert_same(*results)


@every_env
def test_copies_continue_identically(name):
    envs = started(name, 5, max_episode_steps=5)
    envs.advance(steps=11)
    copies = [copy.deepcopy(envs), pickle.loads(pickle.dumps(envs))]
    expected = envs.rollout(steps=20)
    del envs
    for other in copies:
        assert_same(other.rollout(steps=20), expected)


@pytest.mark.parametrize(
    ("name", "actions", "words"),
    [
        (CAR, [0, 99, 1], r"99 at \[1\]"),
        (CAR, [0, 1, -1], r"-1 at \[2\]"),
        (CAR, [3, 1, 1], r"3 at \[0\]"),
        (CAR, [0, 1, 2**32], "4294967296"),
        (CAR, np.array([0, 1, 2**63], np.uint64), "9223372036854775808"),
        (CAR, [0, 1.5, 1], r"integers.*1\.5"),
        (CAR, [0, np.nan, 1], "integers.*nan"),
        (CAR, [0, 1], r"shape \(3,\), not \(2,\)"),
        (CAR, [[0], [1], [2]], "shape"),
        ("holler/Pendulum-v1", [[0], [np.nan], [0]], r"nan at \[1, 0\]"),
        ("holler/Pendulum-v1", [[0], [0], [-np.inf]], "-inf"),
        ("holler/Pendulum-v1", [0.0, 0.0, 0.0], r"shape \(3, 1\)"),
    ],
)
def test_bad_actions_are_named_and_change_nothing(name, actions, words):
    envs = started(name, 3)
    with pytest.raises(ValueError, match=words):
        envs.step(actions)
    with pytest.raises(ValueError, match="action"):
        envs.rollout([actions, actions])
    assert_same(envs.rollout(steps=3), started(name, 3).rollout(steps=3))


@pytest.mark.parametrize("where", [0, 2**19 + 1, -1])
def test_one_bad_action_among_a_million_is_found(where):
    actions = np.zeros((1001, 1000), int)
    actions.flat[where] = 3
    with pytest.raises(ValueError, match="action 3"):
        started(CAR, 1000, threads=3).advance(actions)


def test_actions_may_have_any_layout():
    expected = started(CAR, 3).step(np.array([0, 1, 1]))
    unaligned = np.frombuffer(b"\0" + np.array([0, 1, 1]).tobytes(), np.int64, offset=1)
    strided = np.array([1, 9, 1, 9, 0])[::-2]
    for actions in [[0, 1, 1], [False, True, True], strided, strided.astype(">i2"), unaligned]:
        assert_same(started(CAR, 3).step(actions), expected)


def test_misuse_is_named_and_changes_nothing():
    envs = gym.make_vec(CAR, 2)
    with pytest.raises(ResetNeeded):
        envs.step([0, 0])
    with pytest.raises(ResetNeeded, match="every copy"):
        envs.reset(options={"reset_mask": [True, False]})
    envs.reset(seed=7)
    for call, words in [
        (lambda: envs.reset(seed=[1, -1]), "seed must be"),
        (lambda: envs.reset(seed=1.5), "seed must be"),
        (lambda: envs.reset(seed=[1]), "1 seeds for 2"),
        (lambda: envs.reset(seed=1, options={"reset_mask": [0, 1]}), "booleans"),
        (lambda: envs.reset(seed=1, options={"state": [[0, 0], [9, 0]]}), r"\[9.0, 0.0\]"),
        (lambda: envs.rollout(steps=0), "steps must be"),
        (lambda: envs.rollout(steps=10**9), "GiB"),
        (lambda: envs.rollout(100), "steps="),
        (lambda: envs.rollout([0, 1]), "a row for each step"),
        (lambda: gym.make_vec(CAR, 0), "num_envs"),
        (lambda: gym.make_vec(CAR, 10**10), "num_envs"),
        (lambda: gym.make_vec("holler/BabyToy-v0", 10**6), "num_envs"),
        (lambda: gym.make_vec(CAR, 2, autoreset_mode="same"), "one of.*SameStep"),
        (lambda: gym.make_vec(CAR, 2, threads=0), "threads"),
        (lambda: gym.make_vec(CAR, 2, max_episode_steps=0), "max_episode_steps"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
    assert_same(envs.rollout(steps=3), started(CAR, 2).rollout(steps=3))


def test_without_autoreset_an_ended_copy_is_not_stepped():
    envs = started(CAR, 2, max_episode_steps=1, autoreset_mode="Disabled")
    envs.step([0, 0])
    with pytest.raises(ResetNeeded, match="reset_mask"):
        envs.step([0, 0])
    with pytest.raises(ValueError, match="DISABLED"):
        envs.rollout(steps=2)


def test_assigning_to_a_parameter_changes_every_copy():
    envs = started("holler/Pendulum-v1", 3)
    envs.g = 2
    assert envs.g == 2
    assert_same(envs.rollout(steps=5), started("holler/Pendulum-v1", 3, g=2).rollout(steps=5))


def test_ctrl_c_ends_a_long_call():
    envs = started(CAR, 1000)
    timer = threading.Timer(0.05, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        envs.advance(steps=10**9)
    assert envs.step(envs.action_space.sample())[0] in envs.observation_space


def test_frames_equal_those_of_sync():
    pair = with_sync("holler/Pendulum-v1", 2, render_mode="rgb_array")
    for envs in pair:
        envs.reset(seed=0)
    assert_same(*(envs.render() for envs in pair))


def test_a_maze_is_made_under_a_patched_make(monkeypatch):
    monkeypatch.setattr(gym, "make", functools.partial(gym.make, layout=["S.G"]))
    env = gym.make("holler/Maze-v0", max_episode_steps=45)
    env.reset(seed=0)
    assert next(t for t in range(1, 60) if env.step(0)[3]) == 45
