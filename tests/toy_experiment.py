"""A task and agents as a user would write them, light enough for a worker to import quickly."""

import ctypes
import multiprocessing
import os
import signal
import subprocess
import time
from pathlib import Path

import gymnasium as gym
import numpy as np


class Corridor(gym.Env):
    """Walk right to the end. Each step costs 1, and an episode is cut off after 20."""

    observation_space = gym.spaces.Box(-20, 20, (2,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, length=3, tag=0):
        self.length, self.tag = length, tag

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = -int(self.np_random.integers(2)), 0
        return np.array([self.x, self.t], float), {}

    def step(self, action):
        self.x, self.t = self.x + 2 * int(action) - 1, self.t + 1
        return np.array([self.x, self.t], float), -1.0, self.x == self.length, self.t == 20, {}


class Rig(Corridor):
    """Leaves a file when it is closed."""

    def close(self):
        Path(self.tag).touch()


class Walker:
    """Goes right with a chance that it draws from NumPy's global generator.

    With a `diary` it notes each start there, and obeys the files that it finds beside it.
    """

    def __init__(self, env, seed, right=0.8, diary=None):
        self.right = right
        if diary:
            self.obey(Path(diary), seed)

    def obey(self, diary, seed):
        with diary.open("a") as file:
            print(seed, os.getpid(), file=file)
        if diary.with_name(f"raise-{seed}").exists():
            raise ZeroDivisionError("no luck")
        if diary.with_name(f"segfault-{seed}").exists():
            ctypes.string_at(0)
        while diary.with_name(f"hang-{seed}").exists():
            time.sleep(0.02)

    def act(self, obs):
        return int(np.random.random() < self.right)  # noqa: NPY002

    def observe(self, obs, action, reward, next_obs, terminated, truncated):
        pass

    def predict(self, obs, deterministic=True):
        return 1, None


class Admirer(Walker):
    """Values a state by its second sensor, and does nothing about it."""

    def q_values(self, obs):
        return [obs[1]]

    def predict(self, obs, deterministic=True):
        return [0.0], None


def launcher(env, seed, diary):
    """Notes how two processes of its own take Ctrl-C, and crashes while a third runs."""
    fork = multiprocessing.get_context("fork").Process
    (interrupted := fork(target=signal.raise_signal, args=[signal.SIGINT])).start()
    interrupted.join()
    (simulator := fork(target=time.sleep, args=[30])).start()
    program = subprocess.run(["sh", "-c", "kill -INT $$"])
    Path(diary).write_text(f"{interrupted.exitcode} {program.returncode} {simulator.pid}")
    ctypes.string_at(0)


def describe(trials=4, **args):
    return {
        "trials": trials,
        "episodes": 6,
        "tasks": {"corridor": {"env": Corridor}},
        "agents": {"walker": {"class": Walker, "args": args}},
    }


TOML = """
trials = 4
episodes = 6
[tasks.corridor]
env = "toy_experiment:Corridor"
[agents.walker]
class = "toy_experiment:Walker"
args.diary = "{diary}"
"""
