"""`holler train` on an environment that may be hardware, and what stops it."""

import importlib
import itertools
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
from click.testing import CliRunner
from gymnasium.envs.registration import WrapperSpec

import holler
from holler.cli import main, training
from holler.cli.scoring import is_simulator
from holler.experiments import load
from holler.experiments.names import find_env
from holler.report import diagnostics

RIG = """
import os, signal, sys, time, gymnasium as gym, numpy as np, holler

def note(event):
    with open("events", "a") as file:
        print(event, file=file)

class Rig(gym.Env):
    metadata = {"render_modes": ["rgb_array"]}
    observation_space, action_space = gym.spaces.Box(-9, 9, (2,), float), gym.spaces.Discrete(2)

    def __init__(self, render_mode=None, ends=None, pause=0):
        self.render_mode, self.ends, self.pause = render_mode, ends, pause
        note("open")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        note("reset")
        self.x, self.t = self.np_random.uniform(-1, 1, 2), 0
        return self.x, {}

    def step(self, action):
        note("step")
        time.sleep(self.pause)
        self.x, self.t = 0.9 * self.x + 0.2 * action - 0.1, self.t + 1
        return self.x, -1.0, self.t == self.ends, False, {}

    def render(self):
        return np.full((8, 8, 3), self.t, np.uint8)

    def close(self):
        print("parking", flush=True)
        print("parking", file=sys.stderr, flush=True)
        note("close")

gym.register("Limited-v0", Rig, max_episode_steps=40)
gym.register("Ending-v0", Rig, kwargs={"ends": 30})
gym.register("Slow-v0", Rig, max_episode_steps=40, kwargs={"pause": 0.002})

class Greedy:
    def __init__(self, env, seed):
        self.env = env
    def learn(self, steps):
        self.env.reset()
        for _ in range(64):
            self.env.step(0)
    def predict(self, obs, deterministic=True):
        return 0, None

class Restarting(Greedy):
    def learn(self, steps):
        self.env.reset()
        for _ in range(steps):
            if self.env.step(0)[3]:
                self.env.reset()

class Eager(Greedy):
    def __init__(self, env, seed):
        self.env = env
        self.learn(0)

class Glitching(Rig):
    def step(self, action):
        _, reward, *rest = super().step(action)
        return self.np_random.uniform(-1, 1, 2), -999 if self.t % 8 == 3 else reward, *rest

gym.register("Glitching-v0", Glitching, max_episode_steps=40)

class Jammed(Rig):
    def close(self):
        raise OSError("the port is busy")

class Hounded(holler.Sarsa):
    def save(self, path):
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            signal.raise_signal(number)
        super().save(path)
        note("save")
"""
CLI = [sys.executable, "-P", "-c", "from holler.cli import main; main()"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs SIGHUP")


@pytest.fixture(autouse=True)
def rig(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(diagnostics, "RESOLUTION", 8)
    Path("bench_rig.py").write_text(RIG)
    registered = {*gym.registry}
    yield
    sys.modules.pop("bench_rig", None)
    for name in {*gym.registry} - registered:
        del gym.registry[name]


def train(task, options, agent="sarsa"):
    words = f"train bench_rig:{task} --agent {agent} --out out {options}".split()
    return CliRunner().invoke(main, words, catch_exceptions=False)


def events():
    return Path("events").read_text().split() if Path("events").exists() else []


def episodes():
    """The steps after each reset, as the rig saw them."""
    return [len([*run]) for event, run in itertools.groupby(events()) if event == "step"]


@pytest.mark.parametrize(
    ("task", "options", "learning", "scoring", "scored", "total"),
    [
        ("Limited-v0", "--steps 100", [40, 40, 20], [40, 40], 2, 200),
        ("Limited-v0", "--steps 25", [25], [25], 0, 50),
        ("Limited-v0", "--steps 25 --eval-episodes 3", [25], [40] * 3, 3, 145),
        ("Limited-v0", "--steps 50 --eval-episodes 0", [40, 10], [], 0, 50),
        ("Limited-v0", "--steps 0", [], [], 0, 0),
        ("Limited-v0", "--steps 50 --random-episodes 2", [40, 10], [40] * 3, 1, 180),
        ("Ending-v0", "--steps 100", [30, 30, 30, 10], [30] * 3, 3, 200),
        ("Rig", "--steps 70", [70], [70], 0, 140),
    ],
)
def test_one_copy_takes_no_more_steps_than_were_said(
    task, options, learning, scoring, scored, total
):
    result = train(task, options)
    assert result.exit_code == 0
    assert [event for event in events() if event in ("open", "close")] == ["open", "close"]
    assert episodes() == learning + scoring
    assert result.stderr.startswith(f"At most {total} steps")
    assert holler.load("out/agent.holler").steps == sum(learning)
    assert load("out").trials["extras"][0]["scores"].tolist() == [-n for n in scoring[:scored]]
    page = Path("out/report.html").read_text("utf-8")
    assert ('src="data:image/gif' in page) == bool(scoring)
    assert ("--eval-episodes" in result.stdout) == ("--eval-episodes" in page) == (not scored)
    assert ("A random policy's  " in result.stdout) == ("--random-episodes" in options)
    assert CliRunner().invoke(main, ["report", "out"]).exit_code == 0
    assert Path("out/report.html").read_text("utf-8") == page


def test_the_agent_is_the_one_that_learn_gives():
    train("Limited-v0", "--steps 130 --seed 4")
    by_hand = holler.Sarsa("Limited-v0", seed=4).learn(130)
    assert (holler.load("out/agent.holler").q_values([0, 0]) == by_hand.q_values([0, 0])).all()


def test_a_log_alone_moves_nothing_and_is_still_drawn():
    rng = np.random.default_rng(0)
    x, u = rng.uniform(-1, 1, (200, 2)), rng.integers(2, size=200)
    after = 0.9 * x + 0.2 * u[:, None] - 0.1
    log = holler.Transitions(x, u, after, -abs(after[:, 0]))
    training.train("bench_rig:Limited-v0", "Agent", 0, 0, Path("out"), log)
    assert events() == ["open", "close"]
    assert Path("out/figures/policy.svg").exists()


def test_an_agent_that_overruns_its_steps_is_stopped():
    result = train("Rig", "--steps 100 --eval-episodes 0", agent="bench_rig:Greedy")
    assert episodes() == [64, 36]
    assert re.search(r"Steps +100\n", result.stdout)


def test_an_agent_that_resets_at_each_learn_is_called_once():
    train("Limited-v0", "--steps 430 --eval-episodes 0", agent="bench_rig:Restarting")
    assert episodes() == [40] * 10 + [30]


def test_the_steps_that_an_agent_takes_as_it_is_made_are_bounded_too():
    result = train("Rig", "--steps 10", agent="bench_rig:Eager")
    assert (result.exit_code, episodes(), events()[-1]) == (1, [10], "close")
    assert "raise --steps" in result.stderr


def test_a_rig_that_fails_to_close_keeps_its_scores():
    result = train("Jammed", "--steps 10 --eval-episodes 1")
    assert result.exit_code == 1
    assert "the port is busy" in result.stderr
    assert list(load("out").trials["greedy"]) == [-1000]
    assert Path("out/report.html").exists()


SHIMMY = """
import functools, gymnasium as gym, bench_rig
def make(**args): return bench_rig.Rig(**args)
gym.register("dm_control/suite-task-v0", functools.partial(make))
gym.register("dm_control/adapter-v0", make)
"""


def test_deepmind_controls_tasks_are_simulators_or_name_their_package(monkeypatch):
    Path("shimmy").mkdir()
    Path("shimmy/__init__.py").write_text("from . import registration")
    Path("shimmy/registration.py").write_text(SHIMMY)
    monkeypatch.syspath_prepend(Path.cwd())
    with mock.patch.dict(sys.modules, dm_control=None):
        for name in ("shimmy", "shimmy.registration"):
            sys.modules.pop(name, None)
        with pytest.raises(ValueError, match=r"pip install dm_control$"):
            find_env("dm_control/suite-task-v0")
        del sys.modules["dm_control"]
        Path("dm_control.py").touch()
        importlib.invalidate_caches()
        assert is_simulator(find_env("dm_control/suite-task-v0"))
        assert not is_simulator(find_env("dm_control/adapter-v0"))


def test_the_entry_point_says_what_is_a_simulator():
    cart = "gymnasium.envs.classic_control:CartPoleEnv"
    find_env("bench_rig:Rig")
    gym.register("Mine-v0", cart)
    gym.register("holler/Rig-v0", "bench_rig:Rig")
    gym.register("Heir-v0", type("Heir", (type(gym.make("CartPole-v1").unwrapped),), {}))
    gym.register("Alias-v0", gym.make, kwargs={"id": "Limited-v0"})
    gym.register("Wired-v0", cart, additional_wrappers=(WrapperSpec("W", "bench_rig:W", {}),))
    simulators = ["Mine-v0", cart, "FrozenLake-v1", "holler/Maze-v0", "holler/Pendulum-v1"]
    others = ["holler/Rig-v0", "Heir-v0", "Alias-v0", "Wired-v0", "bench_rig:Rig"]
    assert [name for name in simulators + others if is_simulator(find_env(name))] == simulators


def start(agent="sarsa", prefix=(), **streams):
    """Start learning, and wait until the rig has moved."""
    words = f"train bench_rig:Slow-v0 --agent {agent} --steps 20000 --out out".split()
    child = subprocess.Popen([*prefix, *CLI, *words], **streams)
    wait_for(child, 20)
    return child


def wait_for(child, steps):
    while events().count("step") < steps:
        assert child.poll() is None
        time.sleep(0.02)


def assert_stopped_in_order(child, number):
    assert child.wait(30) == 128 + number
    assert events()[-1] == "close"
    assert events().count("step") - holler.load("out/agent.holler").steps in (0, 1)


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_saves_and_closes_though_nobody_reads_the_output(name):
    child = start(stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    child.stdout.close()
    child.stderr.close()
    child.send_signal(signal.Signals[name])
    assert_stopped_in_order(child, signal.Signals[name])


@posix
def test_a_terminal_that_is_gone_loses_nothing():
    ours, theirs = os.openpty()
    child = start(stdout=theirs, stderr=theirs)
    os.close(theirs)
    os.close(ours)
    child.send_signal(signal.SIGHUP)
    assert_stopped_in_order(child, signal.SIGHUP)


@posix
def test_further_signals_do_not_stop_the_save():
    child = start(agent="bench_rig:Hounded")
    child.terminate()
    assert child.wait(30) == 128 + signal.SIGTERM
    assert events()[-2:] == ["save", "close"]


@posix
def test_a_first_signal_waits_for_the_save():
    before = signal.getsignal(signal.SIGTERM)
    result = train("Limited-v0", "--steps 10", agent="bench_rig:Hounded")
    assert result.exit_code == 128 + signal.SIGTERM
    assert events()[-3:] == ["step", "save", "close"]
    assert signal.getsignal(signal.SIGTERM) == before


@posix
def test_nohup_is_honoured():
    child = start(prefix=["nohup"], stdout=subprocess.DEVNULL)
    child.send_signal(signal.SIGHUP)
    wait_for(child, events().count("step") + 20)
    child.terminate()
    assert_stopped_in_order(child, signal.SIGTERM)


@posix
def test_sigterm_stops_an_experiment_and_its_worker():
    Path("e.toml").write_text(
        'trials = 1\nsteps = 20000\nagents = ["Sarsa"]\n[tasks.t]\nenv = "bench_rig:Slow-v0"\n'
    )
    child = subprocess.Popen([*CLI, "run", "e.toml", "--jobs", "1"], stderr=subprocess.PIPE)
    wait_for(child, 20)
    child.terminate()
    # The pipe ends only when the worker, which shares it, is gone too.
    assert b"Finished trials are kept" in child.communicate(timeout=20)[1]
    assert child.returncode == 128 + signal.SIGTERM


@pytest.mark.filterwarnings("ignore:the reward -999")
@pytest.mark.parametrize("agent", ["sarsa", "bench_rig:Restarting"])
def test_fault_codes_are_in_no_return_of_the_report(agent):
    assert train("Glitching-v0", "--steps 160 --random-episodes 2", agent).exit_code == 0
    ((_, trial),) = load("out").rows()
    found = trial.extras
    returns = *trial.returns, *found["scores"], *found["random_scores"]
    assert {*returns, found["episode_rewards"].sum()} == {-35}
