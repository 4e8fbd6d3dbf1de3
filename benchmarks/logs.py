"""Find unmarked resets, and read a million rows beside pandas, which only parses the cells."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from benchmarks.harness import Entry, compare, report

ROWS, SENSORS = 1_000_000, 20
TASKS = [
    "CartPole-v1",
    "MountainCar-v0",
    "Pendulum-v1",
    "PuddleWorld-v0",
    "Acrobot-v1",
    "MountainCarNoisy-v0",
]

PEAK = """
import sys, holler
holler.read_log(sys.argv[1])
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def ours(path):
    import holler

    return lambda: holler.read_log(path)


def pandas(path):
    return lambda: pd.read_csv(path)


def resets(task):
    import holler

    found = missed = false = 0
    for seed in range(100, 110):
        log = holler.collect(f"holler/{task}", steps=4000, seed=seed)
        rows = pd.DataFrame(log.observations).add_prefix("sensor").assign(action=log.actions)
        true = set(np.cumsum(log.episode_lengths)[:-1])
        cuts = set(np.cumsum(holler.read_log(rows).episode_lengths + 1)) - {len(log) - 1, len(log)}
        true -= {len(log) - 1}  # a last row by itself makes no episode to count
        found, missed, false = (
            found + len(true & cuts),
            missed + len(true - cuts),
            false + len(cuts - true),
        )
    print(f"{task}: {found} of {found + missed} unmarked resets found, and {false} false ones")


def main():
    for task in TASKS:
        resets(task)
    rng = np.random.default_rng(0)
    columns = {f"x{i}": rng.normal(size=ROWS).cumsum() for i in range(SENSORS)}
    columns |= {"time": np.arange(ROWS) / 100, "action": rng.integers(3, size=ROWS)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        pyarrow.csv.write_csv(pyarrow.table(columns), path)
        work = f"read_log, {path.stat().st_size / 1e6:.0f} MB of CSV"
        compare(work, Entry("holler", ours, path), Entry("pandas", pandas, path), rounds=1)
        if sys.platform == "linux":
            kibibytes = int(subprocess.check_output([sys.executable, "-c", PEAK, path]))
            report("peak memory, imports included", kibibytes * 1024 / 1e6, "MB", at_most=1000)
