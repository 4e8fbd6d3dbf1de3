"""The runner on 1,000 short trials: its overhead, and how it scales to two workers.

Each run is timed whole, in a fresh interpreter: imports, workers, saving and the report.
``runner:brief`` takes two rounds of the shortest trials, without Dask.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import holler
from benchmarks.harness import report
from holler import experiments
from holler.experiments.trial import Seeds

TRIALS, TASK = 1000, "holler/MountainCar2D-v0"


def describe(episodes):
    return {"trials": TRIALS, "episodes": episodes, "tasks": {TASK: {}}, "agents": {"Sarsa": {}}}


def plain_loop(episodes):
    """The same trials, with nothing saved and no report."""
    for index in range(TRIALS):
        holler.Sarsa(TASK, seed=Seeds.of(0, index).agent).learn(episodes=episodes)


def on_dask(episodes, out):
    from distributed import Client, LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **loopback
    )
    with cluster, Client(cluster) as client:
        experiments.run(describe(episodes), out, client=client)


def timed(call):
    """The wall and processor seconds of a call on this module, its child processes included."""
    command = [sys.executable, "-c", f"from benchmarks.runner import *; {call}"]
    start, before = time.perf_counter(), os.times()
    subprocess.run(command, check=True)
    after = os.times()
    return time.perf_counter() - start, sum(after[2:4]) - sum(before[2:4])


def measure(episodes, rounds, folder, with_dask):
    turns = []
    for turn in range(rounds):
        one, two = (str(Path(folder, f"{turn}-{jobs}")) for jobs in (1, 2))
        turns.append(
            [
                timed(f"plain_loop({episodes})"),
                timed(f"experiments.run(describe({episodes}), {one!r}, jobs=1)"),
                timed(f"experiments.run(describe({episodes}), {two!r}, jobs=2)"),
            ]
        )
    (plain, plain_cpu), (single, single_cpu), (double, _) = np.median(turns, axis=0)
    report(f"a trial of {episodes} episodes in a plain loop", 1000 * plain / TRIALS, "ms")
    report("  overhead of one worker, wall time", 100 * (single / plain - 1), "%", at_most=10)
    report("  overhead of one worker, processor time", 100 * (single_cpu / plain_cpu - 1), "%")
    report("  two workers against one", single / double, "×", at_least=1.7)
    if with_dask:
        dask = str(Path(folder, "dask"))
        cluster, _ = timed(f"on_dask({episodes}, {dask!r})")
        same = all(
            experiments.load(one).episodes.equals(experiments.load(other).episodes)
            for other in (two, dask)
        )
        report("  two Dask workers against one, start-up included", single / cluster, "×")
        report("  identical on one worker, two workers and Dask", same, at_least=1)


def main(words=()):
    brief = "brief" in words
    for episodes, rounds in [(100, 2)] if brief else [(100, 5), (500, 1)]:
        with tempfile.TemporaryDirectory() as folder:
            measure(episodes, rounds, folder, with_dask=not brief)
