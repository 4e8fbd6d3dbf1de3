"""NPZ, Parquet, Minari and DataFrames."""

import json
import os
import re
import sys
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple

from holler import logs, read_log

STATES = np.arange(14.0).reshape(7, 2) / 4
ACTIONS = np.array([0, 1, 2, 0, 1, 2])
ENDS = np.array([0, 0, 1, 0, 0, 0], dtype=bool)


def assert_expected(log):
    np.testing.assert_array_equal(log.observations, STATES[:-1])
    np.testing.assert_array_equal(log.next_observations, STATES[1:])
    np.testing.assert_array_equal(log.actions, ACTIONS, strict=True)


@pytest.fixture
def npz(tmp_path):
    def npz(**arrays):
        np.savez_compressed(tmp_path / "log.npz", **arrays)
        return tmp_path / "log.npz"

    return npz


def test_npz_of_steps(npz):
    path = npz(
        observations=STATES[:-1].astype(">f4"),
        next_observations=STATES[1:],
        actions=ACTIONS[:, None],
        rewards=-ACTIONS,
        terminals=ENDS,
        timeouts=ENDS[::-1],
        qpos=STATES[1:],
        gamma=0.9,
        episode_returns=[1, 2],
    )
    log = read_log(path, "action")
    assert_expected(log)
    assert log.rewards.tolist() == (-ACTIONS).tolist()
    assert (log.terminated.argmax(), log.truncated.argmax()) == (2, 3)


def test_npz_with_a_last_observation_and_names(npz):
    log = read_log(npz(obs=STATES, actions=ACTIONS, names=["x", "v"]))
    assert_expected(log)
    assert log.names == ("x", "v")


def test_npz_with_episode_starts(npz):
    log = read_log(npz(obs=STATES[:6], actions=ACTIONS, episode_starts=[1, 0, 0, 0, 1, 0]))
    assert log.episode_lengths.tolist() == [3, 1]


@pytest.mark.parametrize("time_first", [False, True])
@pytest.mark.parametrize("actions", [4, 5])
def test_npz_of_stacked_episodes(npz, time_first, actions):
    obs = np.arange(30.0).reshape(3, 5, 2)
    arrays = {"obs": obs, "actions": obs[:, :actions, 0].astype(int) % 3}
    log = read_log(npz(**{k: v.swapaxes(0, 1) if time_first else v for k, v in arrays.items()}))
    assert log.episode_lengths.tolist() == [4, 4, 4]
    assert (log.changes == 2).all()
    assert (log.actions == log.observations[:, 0] % 3).all()


def test_the_axes_can_be_given(npz):
    obs = np.arange(30.0).reshape(3, 5, 2)
    path = npz(obs=obs, actions=obs[..., 0] % 3)
    for axes, lengths, change in [("episodes,steps", [4] * 3, 2), ("steps, episodes", [2] * 5, 10)]:
        log = read_log(path, axes=axes)
        assert (log.episode_lengths.tolist(), set(log.changes.flat)) == (lengths, {change})
    assert read_log(path, axes="steps").observations.tolist() == obs.reshape(3, 10)[:2].tolist()
    assert_expected(read_log(npz(obs=STATES.T, actions=ACTIONS[None]), axes="columns,steps"))
    log = read_log(npz(x=obs[..., 0], u=obs[..., 1] % 3), "u", axes="episodes,steps")
    assert log.changes.tolist() == [[2]] * 12
    with pytest.raises(ValueError, match="axes must be 'steps' or"):
        read_log(path, axes="time")


def test_npz_runs_no_pickle(npz, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    assert_expected(read_log(npz(obs=STATES, actions=ACTIONS, infos=np.array([Trap()] * 6))))
    with pytest.raises(ValueError, match="actions is pickled"):
        read_log(npz(obs=STATES, actions=np.array([Trap()] * 6)))
    assert not (tmp_path / "ran").exists()


def test_npz_refusals(npz):
    with pytest.raises(ValueError, match="actions has 3 rows, but another array has 7"):
        read_log(npz(obs=STATES, actions=ACTIONS[:3]))
    with pytest.raises(ValueError, match="limit of 2,000 columns"):
        read_log(npz(obs=np.zeros((6, 84, 84), np.uint8), actions=ACTIONS))
    with pytest.raises(ValueError, match=r"row 2, column 'obs\[1\]' has no value"):
        read_log(npz(obs=np.where(STATES == 1.25, np.nan, STATES), actions=ACTIONS))


def frames():
    plain = pd.DataFrame({"x": STATES[:, 0], "v": STATES[:, 1], "action": [*ACTIONS, 0]})
    yield plain.set_index(pd.date_range("2024", periods=7, freq="s", tz="UTC"))[::-1]
    yield plain.set_index(np.array([5, 3, 6, 0, 1, 4, 2])).astype({"action": "category"})
    yield plain.convert_dtypes().assign(action=pd.array([*ACTIONS, None], dtype="Int64"))
    yield pd.DataFrame({"obs": list(STATES), "action": plain.action, "info": [{"a": "b"}] * 7})


@pytest.mark.parametrize("frame", list(frames()), ids=["dated", "shuffled", "nullable", "vectors"])
def test_data_frames_and_parquet(frame, tmp_path):
    original = frame.copy()
    assert_expected(read_log(frame))
    pd.testing.assert_frame_equal(frame, original)
    pytest.importorskip("pyarrow")
    frame.to_parquet(tmp_path / "log")
    assert_expected(read_log(tmp_path / "log"))


@pytest.mark.parametrize("kind", ["NPZ", "Parquet"])
def test_damaged_files(npz, kind):
    path = npz(obs=STATES, actions=ACTIONS)
    if kind == "Parquet":
        pytest.importorskip("pyarrow")
        next(frames()).to_parquet(path)
    whole = path.read_bytes()
    for size in range(8, len(whole), len(whole) // 12):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=f"not a readable {kind} file"):
            read_log(path)


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_minari(task, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = gym.make(task, max_episode_steps=15)
    env.action_space.seed(0)
    steps, buffers = [], []
    for seed in range(4):
        before, over, start = env.reset(seed=seed)[0], False, len(steps)
        while not over:
            action = env.action_space.sample()
            after, reward, terminated, truncated, _ = env.step(action)
            steps.append((before, action, after, reward, terminated, truncated))
            before, over = after, terminated or truncated
        seen, actions, _, rewards, ends, cuts = map(list, zip(*steps[start:], strict=True))
        buffers.append(
            minari.data_collector.EpisodeBuffer(
                observations=[*seen, after],
                actions=actions,
                rewards=rewards,
                terminations=ends,
                truncations=cuts,
            )
        )
    with warnings.catch_warnings(action="ignore"):
        dataset = minari.create_dataset_from_buffers("test/random-v0", buffers, env=env)
    fields = ("observations", "actions", "next_observations", "rewards", "terminated", "truncated")
    for source in (dataset, "test/random-v0", tmp_path / "test" / "random-v0"):
        log = read_log(source)
        for field, expected in zip(fields, zip(*steps, strict=True), strict=True):
            np.testing.assert_array_equal(getattr(log, field), expected)
    with pytest.raises(FileNotFoundError, match="No such file or Minari data set"):
        read_log("test/other-v0")
    with pytest.raises(ValueError, match="holds no logs"):
        read_log(tmp_path)


@pytest.mark.parametrize(("half", "other"), [("parse", "infer"), ("infer", "parse")])
def test_parsing_and_inference_are_apart(half, other):
    sources = list((Path(logs.__file__).parent / half).glob("*.py"))
    shared = list(Path(logs.__file__).parent.glob("[!_]*.py"))
    assert len(sources) > 1
    for path in sources + shared:
        assert not re.search(rf"holler\.logs(\.| import .*){other}", path.read_text("utf-8")), path


def test_nested_records_are_flattened(tmp_path):
    arm = [{"joint": {"at": {"x": x}, "v": v}, "maker": "A"} for x, v in STATES]
    frame = pd.DataFrame({"arm": arm, "action": [{"gear": a} for a in [*ACTIONS, 0]]})
    assert_expected(read_log(frame))
    pytest.importorskip("pyarrow")
    frame.to_parquet(tmp_path / "log")
    assert_expected(log := read_log(tmp_path / "log"))
    assert log.names == ("arm.joint.at.x", "arm.joint.v")
    assert read_log(tmp_path / "log", state="arm.joint.at").names == ("arm.joint.at.x",)


@pytest.fixture(params=["hdf5", "arrow"])
def store(request, tmp_path, monkeypatch):
    """Write one episode of six steps as a Minari data set, and return its folder."""
    minari = pytest.importorskip("minari")
    pytest.importorskip("pyarrow")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def store(observation_space, observations, action_space, actions):
        episode = minari.data_collector.EpisodeBuffer(
            observations=observations,
            actions=actions,
            rewards=np.ones(6),
            terminations=np.zeros(6, bool),
            truncations=np.arange(6) == 5,
        )
        spaces = {"observation_space": observation_space, "action_space": action_space}
        with warnings.catch_warnings(action="ignore"):
            minari.create_dataset_from_buffers(
                "rig-v0", [episode], data_format=request.param, **spaces
            )
        return tmp_path / "rig-v0"

    return store


ONE, TWO = (Box(-9, 9, (size,), np.float64) for size in (1, 2))
PARTS = {"x": STATES[:, :1], "v": STATES[:, 1:]}
PUSHES = STATES[:6] / 9


def test_minari_keeps_the_order_of_a_dict_space(store):
    space = Tuple([Dict([("x", ONE), ("v", ONE)])])
    assert_expected(read_log(store(space, (PARTS,), Discrete(3), ACTIONS)))


@pytest.mark.parametrize(
    ("space", "actions", "expected"),
    [
        (Dict([("b", ONE), ("a", ONE)]), {"b": PUSHES[:, :1], "a": PUSHES[:, 1:]}, PUSHES),
        (Tuple([Discrete(3), TWO]), (ACTIONS, PUSHES), np.c_[ACTIONS, PUSHES]),
        (Tuple([Discrete(3)] * 2), (ACTIONS, 2 - ACTIONS), np.c_[ACTIONS, 2.0 - ACTIONS]),
        (ONE, ACTIONS[:, None] * 1.0, ACTIONS[:, None] * 1.0),
    ],
)
def test_minari_actions_with_parts(store, space, actions, expected):
    log = read_log(store(TWO, STATES, space, actions))
    np.testing.assert_array_equal(log.actions, expected, strict=True)


def test_a_minari_state_among_thousands_is_one_column(store):
    log = read_log(store(Discrete(2500), np.arange(7) * 400, Discrete(3), ACTIONS))
    assert log.changes.tolist() == [[400]] * 6


@pytest.mark.parametrize("parts", [False, True])
def test_minari_without_spaces_makes_no_env(store, parts, tmp_path, monkeypatch):
    observed = (Dict(x=ONE, v=ONE), PARTS) if parts else (TWO, STATES)
    folder = store(*observed, Discrete(3), ACTIONS)
    (tmp_path / "named_by_file.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    metadata = json.loads((path := folder / "data" / "metadata.json").read_text())
    metadata["env_spec"] = gym.envs.registration.EnvSpec("Rig-v0", "named_by_file:Rig").to_json()
    path.write_text(json.dumps({k: v for k, v in metadata.items() if not k.endswith("_space")}))
    if parts:
        with pytest.raises(ValueError, match="does not record its spaces"):
            read_log(folder)
    else:
        assert_expected(read_log(folder))
    assert "named_by_file" not in sys.modules
