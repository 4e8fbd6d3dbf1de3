"""Read a log of a million rows and 20 sensors, beside pandas, which only parses the cells."""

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


def main():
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
