"""Run trials in processes of their own, on this machine or under Dask's workers.

A worker is a fresh interpreter that talks over its standard streams. It never imports the user's
script, so that needs no main guard. It runs one trial at a time, so a crash is pinned on that
trial alone. It ends when its input closes, so it cannot outlive a parent that was killed.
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
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

from holler.data.store import Outcome
from holler.experiments.trial import run_trial

# Ctrl-C is the parent's to handle, but SIG_IGN would pass to the programs that a trial starts.
# Replies get a private stream, so that trials may print.
_BOOT = (
    "import os, signal; signal.signal(signal.SIGINT, lambda *_: None); "
    "streams = os.dup(0), os.dup(1); os.dup2(os.open(os.devnull, os.O_RDONLY), 0); os.dup2(2, 1); "
    "from holler.experiments.workers import serve; serve(*streams)"
)
# One thread each: the cores are already shared out, and sums keep their order.
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_BRIEF = 0.5  # seconds, beside which a pause between trials is worth avoiding

Job = tuple[bytes, int]  # a pickled setup and the number of the trial


class Failure(NamedTuple):
    """Why a trial left no outcome."""

    cause: str
    details: str = ""


Replies = Iterator[tuple[int, Outcome | Failure]]


def serve(requests: int, replies: int) -> None:
    """A worker's main loop."""
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()

    def listen() -> None:
        try:
            with os.fdopen(requests, "rb") as stream:
                while True:
                    jobs.put(pickle.load(stream))
        finally:
            os._exit(0)

    def detach() -> None:
        """A process that a trial forks must heed Ctrl-C, and not hold a dead worker's pipes."""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with open(os.devnull, "r+b") as nowhere:  # noqa: PTH123
            for pipe in requests, replies:
                os.dup2(nowhere.fileno(), pipe, inheritable=False)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=detach)
    threading.Thread(target=listen, daemon=True).start()
    with suppress(BrokenPipeError), os.fdopen(replies, "wb") as stream:
        while True:
            setup, index = jobs.get()
            reply: Outcome | Failure
            try:
                reply = run_trial(pickle.loads(setup), index)
            except BaseException as error:  # sys.exit() in a trial is a failure too
                reply = Failure(f"{type(error).__name__}: {error}", traceback.format_exc())
            sys.stdout.flush()
            pickle.dump(reply, stream)
            stream.flush()


class Worker:
    """A process that runs the jobs that it is sent, in order."""

    def __init__(self) -> None:
        path = os.pathsep.join(str(entry) or "." for entry in sys.path)
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | dict.fromkeys(_THREADS, "1") | {"PYTHONPATH": path},
        )

    @property
    def crashed(self) -> bool:
        """Whether the process is known to have ended."""
        return self.process.returncode is not None

    def send(self, job: Job) -> None:
        with suppress(BrokenPipeError):  # `receive` will say why
            pickle.dump(job, self.process.stdin)
            self.process.stdin.flush()

    def receive(self) -> Outcome | Failure:
        """Wait for the earliest job that has not been answered."""
        try:
            return pickle.load(self.process.stdout)
        except (EOFError, pickle.UnpicklingError):
            return Failure(f"its process crashed ({_explain_exit(self.process.wait())})")

    def end(self) -> None:
        with suppress(BrokenPipeError), self.process:  # leaving closes its pipes and reaps it
            self.process.kill()


def _explain_exit(code: int) -> str:
    return (signal.strsignal(-code) or f"signal {-code}") if code < 0 else f"exit code {code}"


class Pool:
    """Workers, one for each thread that borrows at the same time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._closed = False

    @contextmanager
    def borrow(self) -> Iterator[Worker]:
        with self._lock:
            if self._closed:
                raise CancelledError
            worker = self._idle.pop() if self._idle else Worker()
            self._busy.add(worker)
        try:
            yield worker
        finally:
            with self._lock:
                self._busy.remove(worker)
                if worker.crashed or self._closed:
                    worker.end()
                else:
                    self._idle.append(worker)

    def close(self) -> None:
        """End every worker now, busy or not."""
        with self._lock:
            self._closed = True
            for worker in self._busy:
                worker.process.kill()
            while self._idle:
                self._idle.pop().end()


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


_POOLS: dict[str, Pool] = {}  # on a Dask worker, one for each run that has used it


def _attempt_remotely(job: Job, run: str) -> Outcome | Failure:
    with suppress(CancelledError), _POOLS.setdefault(run, Pool()).borrow() as worker:
        worker.send(job)
        return worker.receive()
    return Failure("the run was stopped")


def _close_remotely(run: str) -> None:
    _POOLS.setdefault(run, Pool()).close()


def _fetch(future: Any) -> Outcome | Failure:
    try:
        return future.result()
    except Exception as error:
        return Failure(f"Dask could not run it: {type(error).__name__}: {error}")
    finally:
        future.release()


@contextmanager
def run_on_dask(jobs: Sequence[Job], client: Any) -> Iterator[Replies]:
    """As `run_locally`. Results come back over the network, and Dask redoes a lost worker's."""
    import distributed

    run = uuid.uuid4().hex
    submitted = client.map(_attempt_remotely, jobs, run=run, key=f"holler-{run}", pure=False)
    futures = {future: i for i, future in enumerate(submitted)}
    try:
        finished = distributed.as_completed(submitted, loop=client.loop)
        yield ((futures.pop(future), _fetch(future)) for future in finished)
    finally:
        if client.status == "running":
            client.cancel(list(futures))
            client.run(_close_remotely, run, on_error="ignore")
