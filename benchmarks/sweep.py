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

LONG, BRIEF = 0.05, 0.01  # seconds: a call that is not long is repeated for a brief time
SLACK = 2  # the factor that is allowed over a floor, and over a job's growth


def kilobytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def once(call):
    """The processor seconds of a call, and its result."""
    start = time.process_time()
    result = call()
    return result.seconds if isinstance(result, Spent) else time.process_time() - start, result


def seconds(call, first=None):
    """The median of repeats, without the first, which pays for new memory and cold caches."""
    first, times = once(call)[0] if first is None else first, []
    while first < LONG and sum(times) < BRIEF and len(times) < 200:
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
    return seconds(call, first), result.megabytes if isinstance(result, Spent) else peak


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
    gaps = ["SLOW"] * (max(ratios) > SLACK and not row.why)
    gaps += ["GROWS"] * (growth > SLACK * max(row.growth, floors[2] / floors[1]))
    cells = "".join(f"{duration(t):>9} {r:6.2f}×" for t, r in zip(ours, ratios, strict=True))
    print(f"{row.name:<32}{cells} {growth:6.1f}× {peak:6.0f} MB  {' '.join(gaps)}".rstrip())
    print(f"    {', '.join(f'{size:,}' for size in sizes)} {row.unit}, beside {row.floor}")
    if row.why and max(ratios) > SLACK:
        print(f"    slower because {row.why}")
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
