"""Run trials in loky's processes, which never import the user's script: it needs no main guard.

Each takes its jobs from a pipe of its own, because loky's pool would break these promises.

A crash fails one trial      the pool fails every job that it holds
A killed run leaves nothing  its workers outlive their parent; ours end when their pipe closes
Ctrl-C is the run's to take  its workers would fail their trials and take the next
Overhead is under 10%        its threads and queues cost most of a millisecond a trial
"""

import multiprocessing
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import NamedTuple

import cloudpickle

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


def _attempt(payload: bytes, index: int) -> Outcome | Failure:
    try:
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


def _serve(requests: Connection, replies: Connection) -> None:
    """A worker's life, which ends when `requests` closes. To a trial it is any interpreter."""
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
    stopping = threading.Event()

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                jobs.put(requests.recv())
        stopping.set()
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(_GRACE)
        os._exit(0)

    def interrupt(*_: object) -> None:  # SIG_IGN would pass to the programs that a trial starts
        if stopping.is_set():
            raise KeyboardInterrupt

    def detach() -> None:
        """A trial's own process must heed signals, and not hold the pipe that tells of a crash."""
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        replies.close()

    handlers = {stop: signal.signal(stop, interrupt) for stop in _STOPS}
    if os.name == "posix":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
        os.set_inheritable(replies.fileno(), False)
        os.register_at_fork(after_in_child=detach)
    os.dup2(2, 1)  # what a trial prints stays out of the run's tables
    del os.environ["PYTHONSAFEPATH"]
    multiprocessing.set_start_method(None, force=True)
    sources.watch()
    with suppress(KeyboardInterrupt, OSError):
        threading.Thread(target=listen, daemon=True).start()
        while not stopping.is_set():
            replies.send_bytes(cloudpickle.dumps(_attempt(*jobs.get())))
    os._exit(0)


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
        this = multiprocessing.current_process()
        undo.callback(setattr, this, "daemon", this.daemon)
        this.daemon = False  # Dask's workers are daemons, which may have no children
        yield


class Worker:
    """A process that runs the jobs that it is sent, in order."""

    def __init__(self) -> None:
        from joblib.externals.loky import backend
        from joblib.externals.loky.backend import resource_tracker as lokys_tracker

        self.crashed = False
        requests, self.requests = multiprocessing.Pipe(duplex=False)
        self._replies, replies = multiprocessing.Pipe(duplex=False)
        for tracker in (resource_tracker, lokys_tracker) if os.name == "posix" else ():
            with _spawning():
                tracker.ensure_running()  # beforehand, because starting one unblocks signals
        with requests, replies, _spawning():
            self.process = backend.get_context("loky").Process(
                target=_serve, args=[requests, replies], env=dict.fromkeys(_THREADS, "1")
            )
            self.process.start()

    def send(self, job: Job) -> None:
        with suppress(OSError):  # `receive` will say why
            self.requests.send(job)

    def receive(self) -> Outcome | Failure:
        """Wait for the earliest job that has not been answered."""
        with suppress(EOFError, OSError):
            return self._replies.recv()
        self.process.join()
        self.crashed, code = True, self.process.exitcode or 0
        how = (signal.strsignal(-code) or f"signal {-code}") if code < 0 else f"exit code {code}"
        return Failure(f"its process crashed ({how})")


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

    def close(self) -> None:
        """End every worker, busy or not. One that outlasts its grace is killed, children too."""
        from joblib.externals.loky.backend.utils import kill_process_tree

        with self._lock:
            self._closed, deadline = True, time.monotonic() + _GRACE
            for worker in self._workers:
                worker.requests.close()
            for worker in self._workers:
                worker.process.join(max(0, deadline - time.monotonic()))
                if worker.process.is_alive():
                    kill_process_tree(worker.process)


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
def run_locally(jobs: Sequence[Job], processes: int | None) -> Iterator[Replies]:
    """Start the jobs, and give each one's position and result as it finishes.

    Leaving the block ends the workers.
    """
    from joblib import cpu_count  # it knows of containers' and schedulers' limits

    pool, waiting, processes = Pool(), deque(enumerate(jobs)), processes or cpu_count()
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
