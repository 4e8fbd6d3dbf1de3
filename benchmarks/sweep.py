"""Every documented call and command on three sizes of input, beside a peer or a floor.

``python -m benchmarks sweep`` runs all the rows of ``_calls.py``, and ``sweep:KDTree,read_log``
those whose names hold one of these words. A line gives the processor time on a small input, a large
one and ten times that, each with its ratio to the floor; then the growth over the last tenfold, and
the memory that the largest call adds at its peak (on Linux). A call that takes over twice its floor
with no stated reason, or grows over twice as fast as its job, is marked and profiled.
"""

import cProfile
import ctypes
import gc
import math
import os
import pstats
import re
import statistics
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import chdir, suppress
from pathlib import Path

from benchmarks._calls import ROWS, Spent
from benchmarks.harness import duration

LONG, BRIEF = 0.15, 0.01  # seconds: a call that is not long is repeated for a brief time
FEWEST = 3  # repeats, so that one slow call is never the median
SLACK = 2  # the factor that is allowed over a floor, and over a job's growth

# Why a row, whose whole name matches, may take over twice its floor. None excuses growth.
REASONS = {
    r"Agent\.(predict|act|q_values)": "a graph's policy tries each action in the model",
    r"Agent\.forecast": "it runs the model, and searches the data for their distance",
    r"Agent\.explain": "it makes a forecast for each action, and finds the similar steps",
    r"Agent\.experience": "it first copies the steps out of C",
    r"(Agent|FittedRMax)\.(learn|ingest)": "it plans; deep_rl and fitted_rmax time its peers",
    r".*CAPI\.(learn|ingest)": "it first checks each of Taxi's 3,000 outcomes, and then searches",
    r".*CAPI\.explain": "it builds Python objects for every state that it retrieves",
    r"(Sarsa|QLearning)\.learn|collect|.*act, observe": "each step's values are checked in Python",
    r".*\.save": "it gathers named arrays, and replaces the file atomically",
    r"load\(.*": "every array is checked, and what is derived from them is rebuilt",
    r".*\.export": "it lays out nested C structs, and replaces two files atomically",
    r"value_iteration": "it checks every outcome of the model in Python",
    r"Model\.fit": "it also chooses the order, inputs and curves, and refits to judge itself",
    r"Controller": "it fits a Model, and then tunes in simulation",
    r"Model\.as_env": "each step is a free run of one row, set up in NumPy",
    r"read_log": "it also finds the dialect, the columns' roles, the clock and the episodes",
    r"Transitions(\.to_frame)?": "it also works out the episodes",
    r"Holler\.fit(_per_action)?": "tests of the columns and the check cost as much on a short log",
    r"LogDetMetric\.predict": "scikit-learn's check of the input takes longer than a small batch",
    r"experiments\.load": "it parses and checks each trial's index",
}


def kilobytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def keep_freed_memory():
    """Have glibc reuse blocks of up to 32 MB, whichever rows have run before.

    Left alone it may hand a large result back to the system, and the next call then spends longer
    on new pages than on its work. That looks like growth, since smaller results are always reused.
    """
    trim_threshold, mmap_threshold = -1, -3
    with suppress(OSError, AttributeError, TypeError):  # elsewhere than on Linux with glibc
        ctypes.CDLL(None).mallopt(trim_threshold, 2**28)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def once(call):
    """The processor seconds of a call, and its result."""
    start = time.process_time()
    result = call()
    return result.seconds if isinstance(result, Spent) else time.process_time() - start, result


def seconds(call, first=None):
    """The median of repeats, without the first, which pays for new memory and cold caches."""
    first, times = once(call)[0] if first is None else first, []
    while first < LONG and (sum(times) < BRIEF or len(times) < FEWEST) and len(times) < 200:
        times.append(once(call)[0])
    return statistics.median(times or [first])


def with_peak(call):
    """The seconds of a call, and the megabytes that it adds to the resident memory."""
    gc.collect()
    before = None
    with suppress(OSError, AttributeError, TypeError):  # elsewhere than on Linux with glibc
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
        before = kilobytes("VmRSS")
    first, result = once(call)
    peak = math.nan if before is None else (kilobytes("VmHWM") - before) / 1024
    peak = result.megabytes if isinstance(result, Spent) else peak
    del result  # or the repeats would pay for new memory too
    return seconds(call, first), peak


def hottest(call):
    """The function that a call spends most in, and holler's own that does."""
    with cProfile.Profile() as profile:
        if isinstance(call(), Spent):
            return "in another process"
    own = {where: times[2] for where, times in pstats.Stats(profile).stats.items()}
    ranked = sorted(own, key=own.get, reverse=True)
    top = dict.fromkeys([ranked[0], next((w for w in ranked if "holler" in w[0]), ranked[0])])
    total = sum(own.values())
    return ", ".join(f"{w[2]} ({Path(w[0]).name}:{w[1]}) {own[w] / total:.0%}" for w in top)


def sweep(row):
    """Print a row's line, and return whether it has a gap."""
    sizes = row.small, row.large, 10 * row.large
    calls, ours, floors = [], [], []
    for size in sizes:
        call, floor = row.set_up(size)
        if size == row.small and row.warm:  # or the first would pay for imports
            call(), floor()
        took, peak = with_peak(call) if size == sizes[-1] else (seconds(call), None)
        calls.append(call), ours.append(took), floors.append(seconds(floor))
    ratios = [took / floor for took, floor in zip(ours, floors, strict=True)]
    growth = ours[2] / ours[1]
    why = next((why for name, why in REASONS.items() if re.fullmatch(name, row.name)), "")
    gaps = ["SLOW"] * (max(ratios) > SLACK and not why)
    gaps += ["GROWS"] * (growth > SLACK * max(row.growth, floors[2] / floors[1]))
    cells = "".join(f"{duration(t):>9} {r:6.2f}×" for t, r in zip(ours, ratios, strict=True))
    print(f"{row.name:<32}{cells} {growth:6.1f}× {peak:6.0f} MB  {' '.join(gaps)}".rstrip())
    print(f"    {', '.join(f'{size:,}' for size in sizes)} {row.unit}, beside {row.floor}")
    if why and max(ratios) > SLACK:
        print(f"    slower because {why}")
    if gaps:
        worst = 2 if "GROWS" in gaps else ratios.index(max(ratios))
        print(f"    profile at {sizes[worst]:,}: {hottest(calls[worst])}")
    return bool(gaps)


def main(words=("",)):
    rows = [row for row in ROWS if any(word.lower() in row.name.lower() for word in words)]
    if not rows:
        sys.exit(f"no such row: choose from {', '.join(row.name for row in ROWS)}")
    if sys.platform == "linux":  # virtual cores can differ twofold in speed
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    keep_freed_memory()
    sys.stdout.reconfigure(line_buffering=True)
    warnings.simplefilter("ignore")
    print(f"{'':<32}{'small':>17}{'large':>17}{'ten times':>17}{'growth':>8}{'peak':>10}")
    gaps, failed = [], []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for row in rows:
            try:
                gaps += [row.name] * sweep(row)
            except Exception:
                traceback.print_exc()
                failed.append(row.name)
    print(f"{len(gaps)} of {len(rows)} rows have a gap{': ' * bool(gaps)}{', '.join(gaps)}")
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")
