"""Time holler beside its peers, in turns, so that a machine's drifting speed affects all alike.

A topic is a module in this folder with a ``main()``, and ``python -m benchmarks TOPIC`` runs it.
Each entry has a set-up function, which is not timed and returns the call that is::

    from benchmarks.harness import Entry, Venv, compare, report

    PEERS = Venv("kdtree", "scipy==1.17.1")

    def ours(n):
        import holler
        points = np.random.default_rng(0).random((n, 2))
        return lambda: holler.KDTree(points)

    def scipy(n): ...

    def main():
        compare(
            "build, d = 2",
            Entry("holler", ours, 100_000, count=100_000),
            Entry("SciPy", scipy, 1000, count=1000, venv=PEERS),
            unit="point",
            target=1.5,
        )
        report("a trial", seconds, "s", at_most=0.5)  # a figure that has no peer

An entry with a `Venv` runs in that environment's Python, which imports the topic afresh. Such a
topic defines its set-up functions at the top level, and imports holler and peers inside them.
"""

import math
import os
import pickle
import shlex
import statistics
import subprocess
import sys
import time
import venv
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

Clock = Callable[[], float]
SetUp = Callable[..., Callable[[], object]]


class Venv:
    """A virtual environment under ``build/``, made on first use.

    Each of `installs` is the arguments of one ``pip install``, such as ``"--no-deps a==1 b==2"``.
    """

    def __init__(self, name: str, *installs: str) -> None:
        self.folder = ROOT / "build" / "peers" / name
        self.installs = installs

    def python(self) -> Path:
        python = self.folder / ("Scripts" if os.name == "nt" else "bin") / "python"
        stamp = self.folder / "installed.txt"
        if not stamp.exists() or stamp.read_text() != repr(self.installs):
            print(f"installing peers in {self.folder}", file=sys.stderr)
            venv.create(self.folder, clear=True, with_pip=True)
            for install in self.installs:
                pip = [str(python), "-m", "pip", "install", "--quiet", "--no-compile"]
                subprocess.run(pip + shlex.split(install), check=True)
            stamp.write_text(repr(self.installs))
        return python


class Entry:
    """One side of a comparison: ``set_up(*args)`` gives a call that does `count` units of work."""

    def __init__(
        self, name: str, set_up: SetUp, *args: object, count: float = 1, venv: Venv | None = None
    ) -> None:
        self.name, self.set_up, self.args, self.count, self.venv = name, set_up, args, count, venv

    @contextmanager
    def timer(self, clock: Clock) -> Iterator[Callable[[], float]]:
        """Set up, and give a function that does the work once and returns its seconds."""
        if self.venv is None:
            call = self.set_up(*self.args)
            yield lambda: _seconds(call, clock)
            return
        command = [str(self.venv.python()), "-m", "benchmarks.harness"]
        with subprocess.Popen(
            command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        ) as worker:

            def ask(message: object = None) -> float:
                assert worker.stdin and worker.stdout
                pickle.dump(message, worker.stdin)
                if not (answer := worker.stdout.readline()):
                    raise RuntimeError(f"{self.name} failed, with the error above")
                return float(answer)

            ask((self.set_up, self.args, clock))
            yield ask


def compare(
    work: str,
    ours: Entry,
    *peers: Entry,
    target: float | None = None,
    unit: str = "call",
    rounds: int = 5,
    clock: Clock = time.process_time,
) -> float:
    """Print and return how many times as fast `ours` is as the fastest of `peers`.

    After one call each to warm up, the entries take `rounds` turns, and the figures are medians.
    The default clock counts processor time on one core. For several threads, pass
    ``time.perf_counter``.
    """
    entries = [ours, *peers]
    with ExitStack() as stack:
        if clock is time.process_time and sys.platform == "linux":
            # Virtual cores can differ twofold in speed, so all entries share one.
            cores = os.sched_getaffinity(0)
            stack.callback(os.sched_setaffinity, 0, cores)
            os.sched_setaffinity(0, {max(cores)})
        timers = [stack.enter_context(entry.timer(clock)) for entry in entries]
        turns = [[timer() for timer in timers] for _ in range(1 + rounds)][1:]
    costs = [
        statistics.median(turn[i] for turn in turns) / entry.count
        for i, entry in enumerate(entries)
    ]
    ratio = min(costs[1:]) / costs[0]
    verdict = "" if target is None else _verdict(f"{target:g}×", ratio >= target)
    figures = ", ".join(f"{e.name} {duration(c)}" for e, c in zip(entries, costs, strict=True))
    print(f"{work:<56} {ratio:8.2f}× {verdict}\n    per {unit}: {figures}", flush=True)
    return ratio


def report(
    work: str,
    value: float,
    unit: str = "",
    *,
    at_most: float | None = None,
    at_least: float | None = None,
) -> None:
    """Print a figure that the topic measured itself, beside its target if it has one."""
    verdict = ""
    if at_most is not None:
        verdict = _verdict(f"at most {at_most:g}", value <= at_most)
    elif at_least is not None:
        verdict = _verdict(f"at least {at_least:g}", value >= at_least)
    print(f"{work:<56} {value:8.4g} {unit} {verdict}", flush=True)


def _verdict(target: str, met: bool) -> str:
    return f" target {target}: {'met' if met else 'MISSED'}"


def duration(seconds: float) -> str:
    step = min(3, max(0, math.ceil(-math.log10(seconds) / 3)))
    return f"{seconds * 1000**step:.3g} {('s', 'ms', 'µs', 'ns')[step]}"


def _seconds(call: Callable[[], object], clock: Clock) -> float:
    start = clock()
    call()
    return clock() - start


def _serve() -> None:
    """Be the worker of one entry: set it up, then time it each time that we are asked."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever the peer prints must not pass for an answer
    set_up, args, clock = pickle.load(sys.stdin.buffer)
    call = set_up(*args)
    print(0, file=answers, flush=True)
    with suppress(EOFError):
        while True:
            pickle.load(sys.stdin.buffer)
            print(_seconds(call, clock), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
