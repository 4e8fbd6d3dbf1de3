"""Fitted R-max with the paper's settings, beside the direct version in this project's history."""

import copy
import statistics
import sys
import time

from benchmarks.harness import ROOT, Entry, Venv, compare, report

# It searches the kd-tree again for every change to a model, and sweeps from a heap.
DIRECT = Venv("fitted-rmax", f"git+{ROOT.as_uri()}@b5416a70e30ada6ed9510213dcf16d347ec9420b")


def agent(seed):
    import gymnasium as gym

    import holler

    paper = {"model_breadth": 0.03, "resolution_factor": 5, "min_fraction": 0.01}
    env = gym.make("holler/MountainCar2D-v0")
    return holler.FittedRMax(env, metric=[[1, 0], [0, 1]], gamma=1, v_max=0, seed=seed, **paper)


def trials(count):
    return lambda: [agent(seed).learn(episodes=100) for seed in range(count)]


def installed_trials(count):
    sys.path[:] = [path for path in sys.path if path not in ("", str(ROOT))]  # not this checkout
    return trials(count)


def seconds_per_step(start):
    learner = copy.deepcopy(start)
    began = time.process_time()
    learner.learn(episodes=100)
    return (time.process_time() - began) / (learner.steps - start.steps)


def main():
    compare(
        "100 episodes of the standard task",
        Entry("holler", trials, 3, count=3),
        Entry("the direct version", installed_trials, 3, count=3, venv=DIRECT),
        unit="trial",
        target=2,
        rounds=3,
    )
    began = time.process_time()
    trials(5)()
    report("one such trial", (time.process_time() - began) / 5, "s", at_most=0.5)

    starts = agent(0), agent(0).learn(episodes=100), agent(0).learn(episodes=900)
    turns = [[seconds_per_step(start) for start in starts] for _ in range(7)]
    costs = [1e6 * statistics.median(column) for column in zip(*turns, strict=True)]
    for episodes, cost in zip(("1 to 100", "101 to 200", "901 to 1,000"), costs, strict=True):
        report(f"a step in episodes {episodes}", cost, "µs")
    # The first episodes are cheaper, since neighbourhoods have yet to fill.
    growth = statistics.median(turn[2] / turn[1] for turn in turns)
    report("its growth from 100 episodes to 1,000", growth, "×", at_most=1.25)
