"""Run trials in loky's processes, which never import the user's script: it needs no main guard.

What is written here keeps the promises that loky alone would break.

A crash fails one trial      loky fails every job of the pool, so each worker is a pool of one
A killed run leaves nothing  loky's workers outlive their parent, so each watches a pipe to it
Ctrl-C is the run's to take  loky's workers would fail their trials and take the next
"""

import multiprocessing
import os
import pickle
import queue
import re
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from multiprocessing import resource_tracker
from typing import Any, NamedTuple

from holler.data.store import Outcome
from holler.experiments import sources
from holler.experiments.trial import run_trial

# One thread each: the cores are already shared out, and sums keep their order.
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_STOPS = [getattr(signal, s) for s in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, s)]
_BRIEF = 0.5  # seconds, beside which a pause between trials is worth avoiding
_GRACE = 0.3  # seconds in which a stopped trial may close its environments; Ctrl-C waits as long

Job = tuple[bytes, int]  # a pickled setup with its lookups, and the number of the trial


class Failure(NamedTuple):
    """Why a trial left no outcome."""

    cause: str
    details: str = ""


Replies = Iterator[tuple[int, Outcome | Failure]]

_spawn_lock = threading.Lock()
_in_trial, _stopping = threading.Lock(), threading.Event()  # of a worker


def _attempt(payload: bytes, index: int) -> Outcome | Failure:
    try:
        with _in_trial:
            setup, lookups = pickle.loads(payload)
            with sources.recording(lookups) as files:
                outcome = run_trial(setup, index)
        if files:
            outcome.settings["sources"] = files
        return outcome
    except BaseException as error:  # sys.exit() in a trial is a failure too
        return Failure(f"{type(error).__name__}: {error}", traceback.format_exc())
    finally:
        sys.stdout.flush()
        if _stopping.is_set():
            os._exit(0)


def _prepare(lifeline: Any) -> None:
    """Make a new worker end with its lifeline, and look like any interpreter to a trial."""
    from joblib.externals.loky import process_executor

    def interrupt(*_: object) -> None:  # SIG_IGN would pass to the programs that a trial starts
        if _stopping.is_set() and _in_trial.locked():
            raise KeyboardInterrupt

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        _stopping.set()
        os.kill(os.getpid(), signal.SIGINT)
        _in_trial.acquire(timeout=_GRACE)
        os._exit(0)

    def detach() -> None:
        """A trial's own process must heed signals, and not hold the pipe that tells of a crash."""
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        with open(os.devnull, "r+b") as nowhere:  # noqa: PTH123
            for pipe in pipes:
                os.dup2(nowhere.fileno(), pipe, inheritable=False)

    handlers = {stop: signal.signal(stop, interrupt) for stop in _STOPS}
    if os.name == "posix":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
        pipes = []
        for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
            with suppress(OSError):  # that of the listing itself
                if descriptor > 2 and os.get_inheritable(descriptor):
                    os.set_inheritable(descriptor, False)
                    pipes.append(descriptor)
        os.register_at_fork(after_in_child=detach)
    os.dup2(2, 1)  # what a trial prints stays out of the run's tables
    del os.environ["PYTHONSAFEPATH"]
    multiprocessing.set_start_method(None, force=True)
    process_executor._MAX_MEMORY_LEAK_SIZE = float("inf")  # a big trial is no leak
    sources.watch()
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _spawning() -> Iterator[None]:
    """Start processes deaf to signals, blind to modules in the current folder, and under Dask."""
    with _spawn_lock, ExitStack() as undo:
        if os.name == "posix":
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        if "PYTHONSAFEPATH" not in os.environ:
            os.environ["PYTHONSAFEPATH"] = "1"
            undo.callback(os.environ.pop, "PYTHONSAFEPATH")
        sys.warnoptions.append("ignore:resource_tracker")  # it tidies up after a kill, and says so
        undo.callback(sys.warnoptions.pop)
        this = multiprocessing.current_process()
        undo.callback(setattr, this, "daemon", this.daemon)
        this.daemon = False  # Dask's workers are daemons, which may have no children
        yield


class Worker:
    """A process that runs the jobs that it is sent, in order."""

    def __init__(self) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        self.crashed, self._lock = False, threading.Lock()
        self._sent: deque[Future[Outcome | Failure]] = deque()
        lifeline, self.lifeline = multiprocessing.Pipe(duplex=False)
        with _spawning():
            self._executor = ProcessPoolExecutor(
                1, initializer=_prepare, initargs=[lifeline], env=dict.fromkeys(_THREADS, "1")
            )
            if os.name == "posix":
                resource_tracker.ensure_running()  # now, because starting it unblocks signals
        with lifeline, _spawning():
            self._latest: Future[Any] = self._executor.submit(int)  # starts the process

    def send(self, job: Job) -> None:
        with self._lock:
            try:
                self._latest = self._executor.submit(_attempt, *job)
            except BrokenExecutor as error:  # `receive` will say why
                self._latest = Future()
                self._latest.set_exception(error)
            self._sent.append(self._latest)

    def receive(self) -> Outcome | Failure:
        """Wait for the earliest job that has not been answered."""
        try:
            return self._sent.popleft().result()
        except BrokenExecutor as error:
            self.crashed = True
            return Failure(f"its process crashed ({_explain_exit(error)})")

    def end(self, deadline: float = 0) -> None:
        """Kill the process and what it started, unless its trial has stopped by the deadline."""
        self.lifeline.close()
        with self._lock:
            wait([self._latest], max(0, deadline - time.monotonic()))
            while not (self._latest.running() or self._latest.done()):
                time.sleep(0.001)  # loky's thread fails if it is shut down with a job in hand
            self._executor.shutdown(kill_workers=True)


def _explain_exit(error: BrokenExecutor) -> str:
    if not (found := re.search(r"\((-?\d+)\)}", str(error))):  # loky tells of it only in words
        return "cause unknown"
    code = int(found[1])
    return (signal.strsignal(-code) or f"signal {-code}") if code < 0 else f"exit code {code}"


class Pool:
    """Workers, one for each thread that borrows at the same time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._workers: list[Worker] = []
        self._idle: list[Worker] = []
        self._closed = False

    @contextmanager
    def borrow(self) -> Iterator[Worker]:
        with self._lock:
            if self._closed:
                raise CancelledError
            if not self._idle:
                self._idle.append(Worker())
                self._workers += self._idle
            worker = self._idle.pop()
        yield worker
        with self._lock:
            if not worker.crashed:
                self._idle.append(worker)
            elif not self._closed:
                self._workers.remove(worker)
                worker.end()

    def close(self) -> None:
        """End every worker now, busy or not."""
        with self._lock:
            self._closed, deadline = True, time.monotonic() + _GRACE
            for worker in self._workers:
                worker.lifeline.close()
            while self._workers:
                self._workers.pop().end(deadline)


def _keep_busy(
    worker: Worker, waiting: deque[tuple[int, Job]], brief: dict[bytes, bool], processes: int
) -> Replies:
    """Feed a worker until it crashes or no job waits.

    It holds one job in reserve, so that it never waits for this process, but only behind a setup
    whose last trial was brief: behind a long one, that job would wait while other workers idled.
    """
    sent: deque[tuple[int, Job]] = deque()

    def feed() -> None:
        with suppress(IndexError):  # the last job may go to another thread at any moment
            sent.append(waiting.popleft())
            worker.send(sent[-1][1])

    while not worker.crashed:
        if not sent:
            feed()
        if not sent:
            return
        position, (setup, _) = sent[0]
        if brief.get(setup) and len(waiting) > processes:
            feed()
        asked = time.monotonic()
        reply = worker.receive()
        brief[setup] = time.monotonic() - asked < _BRIEF
        sent.popleft()
        yield position, reply
    waiting.extendleft(sent)


@contextmanager
def run_locally(jobs: Sequence[Job], processes: int) -> Iterator[Replies]:
    """Start the jobs, and give each one's position and result as it finishes.

    Leaving the block ends the workers.
    """
    pool, waiting = Pool(), deque(enumerate(jobs))
    brief: dict[bytes, bool] = {}
    finished: queue.SimpleQueue[tuple[int, Outcome | Failure] | Exception] = queue.SimpleQueue()

    def supervise() -> None:
        try:
            while waiting:
                with pool.borrow() as worker:
                    for reply in _keep_busy(worker, waiting, brief, processes):
                        finished.put(reply)
        except Exception as error:  # such as a process that cannot be started
            finished.put(error)

    def replies() -> Replies:
        for _ in jobs:
            if isinstance(reply := finished.get(), Exception):
                raise reply
            yield reply

    with ThreadPoolExecutor(processes) as threads, closing(pool):
        for _ in range(min(processes, len(jobs))):
            threads.submit(supervise)
        yield replies()
