"""Find unmarked resets, and read logs beside pandas, which only parses the cells."""

import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv
from scipy.signal import lfilter

from benchmarks.harness import Entry, compare, report

SEMICOLONS = {"sep": ";", "decimal": ","}
FILES = {  # rows, sensors, decimals kept, and dialect
    "400,000 rows of short decimals": (400_000, 6, 3, {}),
    "the same with semicolons and decimal commas": (400_000, 6, 3, SEMICOLONS),
    "1,000,000 rows at full precision": (1_000_000, 20, None, {}),
}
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
def held(name):
    return 1024 * next(int(row.split()[1]) for row in open("/proc/self/status") if name in row)
holler.read_log(sys.argv[2])  # so that imports do not count
before, log = held("VmRSS"), holler.read_log(sys.argv[1])
print((held("VmHWM") - before) / sum(getattr(part, "nbytes", 0) for part in vars(log).values()))
"""


def ours(path):
    import holler

    return lambda: holler.read_log(path)


def pandas(path, dialect):
    return lambda: pd.read_csv(path, **dialect)


def write(path, rows, sensors, decimals, dialect):
    rng = np.random.default_rng(0)
    action = rng.uniform(-1, 1, rows)
    drives = (action * (i % 3) + rng.normal(size=rows) for i in range(sensors))
    readings = {f"x{i}": lfilter([0, 0.1], [1, -0.98], drive) for i, drive in enumerate(drives)}
    columns = {"time": np.arange(rows) / 100} | readings | {"action": action}
    if decimals:
        pd.DataFrame(columns).round(decimals).to_csv(path, index=False, **dialect)
    else:
        pyarrow.csv.write_csv(pyarrow.table(columns), path)


def peak_memory(path, small):
    if sys.platform == "linux":
        peak = float(subprocess.check_output([sys.executable, "-c", PEAK, path, small]))
        report("peak memory over the result's", peak, "×", at_most=2)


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


def speed():
    with tempfile.TemporaryDirectory() as folder:
        small, path = Path(folder) / "small.csv", Path(folder) / "log.csv"
        write(small, 1000, 6, 3, {})
        seconds = timeit.repeat(ours(small), timer=time.process_time, number=1, repeat=21)
        report("read_log, 1,000 rows", 1000 * np.median(seconds), "ms", at_most=20)
        for name, (*shape, dialect) in FILES.items():
            write(path, *shape, dialect)
            entries = Entry("holler", ours, path), Entry("pandas", pandas, path, dialect)
            compare(f"{name}, processor", *entries, target=1, rounds=3)
            compare(f"{name}, wall", *entries, target=1, rounds=3, clock=time.perf_counter)
            peak_memory(path, small)
        write(path, 200_000, 6, 3, {})
        episodes, steps = np.divmod(np.arange(200_000), 500)
        pd.read_csv(path).assign(episode=episodes, step=steps).to_csv(path, index=False)
        print("200,000 rows in 400 episodes")
        peak_memory(path, small)
        write(path, 400_000, 6, 3, {})
        lines = path.read_text().splitlines(keepends=True)
        small.write_text(
            "".join(line + "# a note\n" * (i % 1000 == 9) for i, line in enumerate(lines))
        )
        entries = Entry("commented", ours, small), Entry("plain", ours, path)
        compare("a comment every 1,000 lines", *entries, rounds=3)


def main():
    for task in TASKS:
        resets(task)
    speed()
