"""Run trials in new interpreters, which never import the user's script: it needs no main guard.

Each takes its jobs from its standard input, because joblib's pool would break these promises.

A crash fails one trial      the pool fails every job that it holds
A killed run leaves nothing  its workers outlive their parent; ours end when their input closes
Ctrl-C is the run's to take  its workers would fail their trials and take the next
Overhead is under 10%        it starts two more interpreters, and its queues slow every trial
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple

import cloudpickle

from holler.data.store import Outcome
from holler.experiments import sources
from holler.experiments.trial import run_trial

# One thread each: the cores are already shared out, and sums keep their order.
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_STOPS = [getattr(signal, s) for s in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, s)]
_CLOSED = EOFError, OSError, ValueError, pickle.UnpicklingError  # at either end of a pipe
_BRIEF = 0.5  # seconds, beside which a pause between trials is worth avoiding
_GRACE = 0.3  # seconds in which a stopped trial may close its environments; Ctrl-C waits as long
# The pipes move off the standard streams before any import, so that what is printed stays out of
# the replies and of the run's tables.
_BOOT = """import os, pickle, sys
requests, replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0), os.dup2(2, 1), sys.stdout.flush()
sys.path, sys.argv = pickle.load(requests)
from holler.experiments.workers import serve
serve(requests, replies)"""

Job = tuple[bytes, int]  # a pickled setup with its lookups, and the number of the trial


class Failure(NamedTuple):
    """Why a trial left no outcome."""

    cause: str
    details: str = ""


Replies = Iterator[tuple[int, Outcome | Failure]]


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


def serve(requests: BinaryIO, replies: BinaryIO) -> None:
    """A worker's life, which ends when `requests` closes. To a trial it is any interpreter."""
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
    stopping = threading.Event()

    def listen() -> None:
        with suppress(*_CLOSED):
            while True:
                jobs.put(pickle.load(requests))
        stopping.set()
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(_GRACE)
        os._exit(0)

    def interrupt(*_: object) -> None:  # SIG_IGN would pass to the programs that a trial starts
        if stopping.is_set():
            raise KeyboardInterrupt

    def detach() -> None:
        """A trial's own process must heed signals, and not hold the pipes that tell of a crash."""
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        for pipe in requests, replies:
            os.dup2(0, pipe.fileno(), inheritable=False)

    handlers = {stop: signal.signal(stop, interrupt) for stop in _STOPS}
    if os.name == "posix":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
        os.register_at_fork(after_in_child=detach)
    sources.watch()
    with suppress(KeyboardInterrupt, OSError):
        threading.Thread(target=listen, daemon=True).start()
        while not stopping.is_set():
            replies.write(cloudpickle.dumps(_attempt(*jobs.get())))
            replies.flush()
    os._exit(0)


class Worker:
    """A process that runs the jobs that it is sent, in order."""

    def __init__(self) -> None:
        self.crashed = False
        with ExitStack() as undo:
            if os.name == "posix":  # it is deaf to signals until it has its own handlers
                mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
                undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
            self._process: Any = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOT],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | dict.fromkeys(_THREADS, "1"),
            )
        self.send((sys.path, sys.argv))

    def send(self, message: object) -> None:
        with suppress(*_CLOSED):  # `receive` will say why
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def receive(self) -> Outcome | Failure:
        """Wait for the earliest job that has not been answered."""
        with suppress(*_CLOSED):
            return pickle.load(self._process.stdout)
        self.crashed = True
        self.stop()
        code = self.reap(time.monotonic() + _GRACE)
        how = (signal.strsignal(-code) or f"signal {-code}") if code < 0 else f"exit code {code}"
        return Failure(f"its process crashed ({how})")

    def stop(self) -> None:
        """Ask it to end, busy or not."""
        with suppress(OSError):
            self._process.stdin.raw.close()  # the buffer would wait for a thread that is sending

    def reap(self, deadline: float) -> int:
        """Its exit code. If it outlasts the deadline it is killed, children too."""
        try:
            self._process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            import psutil

            with suppress(psutil.Error):
                for child in psutil.Process(self._process.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        child.kill()
            self._process.kill()
        self._process.stdout.close()
        return self._process.wait()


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
        """End every worker, busy or not."""
        with self._lock:
            self._closed, deadline = True, time.monotonic() + _GRACE
            for worker in self._workers:
                worker.stop()
            for worker in self._workers:
                worker.reap(deadline)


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
    if processes is None:
        from joblib import cpu_count  # it knows of containers' and schedulers' limits

        processes = cpu_count()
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
