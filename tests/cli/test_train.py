import re
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import holler
from holler.cli import main, scoring, training
from holler.experiments import load
from holler.report import animation, board, diagnostics

GIF = 'src="data:image/gif'


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_train_saves_the_agent_and_draws_it(tmp_path, monkeypatch):
    monkeypatch.setattr(diagnostics, "RESOLUTION", 8)
    monkeypatch.setattr(animation, "MAX_FRAMES", 4)
    task = "holler/MountainCar-v0"
    result = cli("train", task, "--agent", "sarsa", "--steps", 450, "--seed", 3, "--out", tmp_path)
    assert re.search(r"Greedy return, 100 episodes +-\d", result.output)
    by_hand, saved = holler.Sarsa(task, seed=3).learn(450), holler.load(tmp_path / "agent.holler")
    np.testing.assert_array_equal(saved.q_values([-0.5, 0]), by_hand.q_values([-0.5, 0]))
    assert list(load(tmp_path).episodes["return"]) == list(by_hand.episode_returns)
    drawn = {path.stem for path in (tmp_path / "figures").iterdir()}
    assert drawn == {"learning-curve", "episode", "value", "policy", "sensor-importance"}
    assert GIF in (tmp_path / "report.html").read_text("utf-8")
    assert re.search(r"A random policy's +-200.0 ± 0.0", result.output)
    found, env = load(tmp_path).trials["extras"][0], gym.make(task)
    seen = found["episode_observations"]
    env.reset(options={"state": seen[0]})
    replayed = [env.step(action)[0] for (action,) in found["episode_actions"]]
    np.testing.assert_allclose(replayed, seen[1:], atol=1e-4)


MODULE = """
import gymnasium as gym, toy_experiment

class Rig(toy_experiment.Corridor):
    metadata = {"render_modes": ["rgb_array"]}  # but it takes no render_mode
    taken = 0

    def step(self, action):
        self.taken += 1
        if self.taken == self.tag:
            raise KeyError("the cable came loose")
        return super().step(action)

gym.register("SoundRig-v0", Rig)
gym.register("LooseRig-v0", Rig, kwargs={"tag": 1500})
"""


def test_train_on_a_users_env_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(diagnostics, "RESOLUTION", 8)
    monkeypatch.setattr(training, "publish", lambda results: "")
    (tmp_path / "my_rigs.py").write_text(MODULE)
    result = cli("train", "my_rigs:SoundRig-v0", "--agent", "sarsa", "--steps", 50, "--out", "out")
    assert result.exit_code == 0
    assert "render_mode" in load("out").trials["extras"][0]["no_animation"]

    result = cli("train", "my_rigs:LooseRig-v0", "--agent", "sarsa", "--out", "out")
    assert result.exit_code == 1
    assert "my_rigs.py, line 11: KeyError: 'the cable came loose'" in result.output
    assert holler.load(tmp_path / "out" / "agent.holler").steps == 1499
    assert holler.load(tmp_path / "out" / "earlier" / "1" / "agent.holler").steps == 50

    cli("train", "my_rigs:SoundRig-v0", "--agent", "sarsa", "--steps", 0, "--out", "out")
    assert holler.load(tmp_path / "out" / "earlier" / "2" / "agent.holler").steps == 1499


def test_train_refuses_a_log_for_an_agent_that_takes_none(tmp_path):
    log = holler.Transitions([[0, 0]], [1], [[1, 1]])
    with pytest.raises(ValueError, match=r"Walker cannot learn from a log"):
        training.train("toy_experiment:Corridor", "toy_experiment:Walker", 9, 0, tmp_path, log)


def test_train_repeats_code_that_draws_from_the_global_generator(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "publish", lambda results: "")
    for out in "ab":
        command = "train toy_experiment:Corridor --agent toy_experiment:Walker --steps 200 --out"
        cli(*command.split(), tmp_path / out)
    pd.testing.assert_frame_equal(load(tmp_path / "a").episodes, load(tmp_path / "b").episodes)


def test_a_cosine_and_its_sine_are_mapped_as_an_angle(tmp_path, monkeypatch):
    monkeypatch.setattr(diagnostics, "RESOLUTION", 8)
    monkeypatch.setattr(animation, "MAX_FRAMES", 1)
    monkeypatch.setattr(scoring, "SCORE_EPISODES", 1)
    monkeypatch.setattr(training, "publish", lambda results: "")
    cli(
        "train",
        "holler/Pendulum-v1",
        "--agent",
        "toy_experiment:Admirer",
        "--steps",
        0,
        "--out",
        tmp_path,
    )
    found = load(tmp_path).trials["extras"][0]
    assert list(found["axes"]) == ["θ", "angular velocity"]
    low, high = found["extent"][:2]
    angles = low + (np.arange(8) + 0.5) / 8 * (high - low)
    np.testing.assert_allclose(found["value"], np.tile(np.sin(angles), (8, 1)), atol=1e-6)
    assert list(found["importance"]) == [0, 1, 0]


@pytest.mark.parametrize(
    ("task", "args", "closed"),
    [
        ("holler/Maze-v0", {"layout": ["S.*.", ".#..", "..#G"]}, [5, 10, 11]),
        ("FrozenLake-v1", {"is_slippery": False}, [5, 7, 11, 12, 15]),
        ("CliffWalking-v1", {"max_episode_steps": 100}, range(37, 48)),
    ],
)
def test_a_boards_arrows_lead_where_the_agent_goes(task, args, closed):
    env = gym.make(task, **args)
    agent = holler.CAPI(env, seed=0).learn(2000)
    recording = animation.Recording(env, observe=True, render=False)
    holler.evaluate(agent, recording, 1)
    found = diagnostics.diagnose(agent, env, recording, None, lambda: None)
    path = found["board_path"].astype(int)
    cells = tuple(path[:-1].T)
    assert len(path) > 4
    assert found["board_arrows"][cells].tolist() == np.diff(path, axis=0).tolist()
    values = [agent.q_values(obs).max() for obs in recording.episodes[0][:-1]]
    assert found["board_values"][cells].tolist() == values
    assert np.flatnonzero(np.isnan(found["board_values"])).tolist() == list(closed)
    assert np.argwhere(found["board_goals"]).tolist() == [path[-1].tolist()]
    assert all(picture.svg for picture in board.pictures(found))


def test_a_grid_too_large_for_arrows_is_mapped_cell_by_cell(tmp_path, monkeypatch):
    monkeypatch.setattr(board, "MOST_CELLS", 399)
    monkeypatch.setattr(scoring, "SCORE_EPISODES", 1)
    monkeypatch.setattr(training, "publish", lambda results: "")
    monkeypatch.setattr(animation, "MAX_FRAMES", 1)
    cli("train", "holler/Maze-v0", "--agent", "q-learning", "--steps", 500, "--out", tmp_path)
    found, agent = load(tmp_path).trials["extras"][0], holler.load(tmp_path / "agent.holler")
    assert list(found["axes"]) == ["column", "row"]
    columns, rows = (
        np.arange(low + 0.5, high, dtype=int) for low, high in found["extent"].reshape(2, 2)
    )
    assert found["value"].tolist() == [
        [agent.q_values([r, c]).max() for c in columns] for r in rows
    ]


def test_mujoco_leaves_no_file_and_actions_with_no_list_are_mapped(tmp_path, monkeypatch):
    pytest.importorskip("mujoco")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(diagnostics, "RESOLUTION", 4)
    monkeypatch.setattr(scoring, "_offers_frames", lambda source: False)
    monkeypatch.setattr(scoring, "step_limit", lambda env: 5)
    monkeypatch.setattr(training, "publish", lambda results: "")
    cli("train", "HalfCheetah-v5", "--steps", 25, "--eval-episodes", 1, "--out", "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert load("out").trials["extras"][0]["value"].shape == (4, 4)


def test_a_folder_that_the_first_release_wrote_still_opens(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "samples" / "train-1", tmp_path / "old")
    assert cli("report", folder).exit_code == 0
    page = (folder / "report.html").read_text("utf-8")
    assert "<dt>Greedy return, 100 episodes</dt><dd>-474.3 ± 47.6</dd>" in page
    assert GIF in page
    drawn = {path.stem for path in (folder / "figures").iterdir()}
    assert drawn == {"learning-curve", "value", "policy", "sensor-importance"}
    results, agent = load(folder), holler.load(folder / "agent.holler")
    assert list(results.episodes["return"]) == list(agent.episode_returns)
    assert list(results.evaluations["steps"]) == [*range(0, 301, 30), 300]


def test_help_imports_no_heavy_library():
    script = "import sys, holler.cli; print(*{'scipy', 'pandas', 'matplotlib'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-P", "-c", script]).split() == []


@pytest.fixture
def no_pygame(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    monkeypatch.setattr(diagnostics, "RESOLUTION", 8)
    monkeypatch.setattr(animation, "MAX_FRAMES", 4)


def page_of(task, agent, out):
    result = cli("train", task, "--agent", agent, "--steps", 20, "--eval-episodes", 2, "--out", out)
    assert "Greedy return, 2 episodes" in result.stdout
    return (out / "report.html").read_text("utf-8")


@pytest.mark.parametrize("task", ["MountainCar-v0", "CartPole-v1", "Acrobot-v1", "Pendulum-v1"])
def test_the_classic_tasks_are_animated_without_pygame(tmp_path, no_pygame, task):
    assert GIF in page_of(task, "Agent", tmp_path)


def test_a_task_that_needs_pygame_names_the_extra(tmp_path, no_pygame):
    page = page_of("FrozenLake-v1", "Agent", tmp_path)
    assert GIF not in page
    assert "extra classic-control" in page


@pytest.mark.parametrize("steps", [0, 30])
def test_a_log_that_supports_no_policy_loses_nothing(tmp_path, monkeypatch, steps):
    def refuse(agent):
        if not agent.steps:
            raise holler.InsufficientData("record more")

    monkeypatch.setattr(holler.Agent, "_require_policy", refuse)
    monkeypatch.setattr(diagnostics, "RESOLUTION", 8)
    monkeypatch.setattr(animation, "MAX_FRAMES", 1)
    log = holler.collect("holler/CartPole-v1", steps=200, seed=0)
    with nullcontext() if steps else pytest.raises(ValueError, match="record more"):
        training.train("holler/CartPole-v1", "Agent", steps, 0, tmp_path, log, 0)
    assert len(holler.load(tmp_path / "agent.holler").experience) == 200 + steps
    assert (tmp_path / "report.html").exists() == bool(steps)
    assert not steps or '<img alt="log"' in (tmp_path / "report.html").read_text("utf-8")
