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
import traceback
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from holler.experiments.trial import Outcome, run_trial

# Ctrl-C is the parent's to handle. Replies get a private stream, so that trials may print.
_BOOT = (
    "import os, signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "streams = os.dup(0), os.dup(1); os.dup2(os.open(os.devnull, os.O_RDONLY), 0); os.dup2(2, 1); "
    "from holler.experiments.workers import serve; serve(*streams)"
)
# One thread each: the cores are already shared out, and sums keep their order.
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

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


class Pool:
    """Worker processes, one for each thread that calls `attempt` at the same time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[subprocess.Popen[bytes]] = []
        self._busy: set[subprocess.Popen[bytes]] = set()
        self._closed = False

    def attempt(self, job: Job) -> Outcome | Failure:
        """Run one trial and wait for it."""
        with self._lock:
            if self._closed:
                return Failure("the run was stopped")
            worker = self._idle.pop() if self._idle else _start_worker()
            self._busy.add(worker)
        assert worker.stdin and worker.stdout
        try:
            pickle.dump(job, worker.stdin)
            worker.stdin.flush()
            reply = pickle.load(worker.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            reply = Failure(f"its process crashed ({_explain_exit(worker.wait())})")
        with self._lock:
            self._busy.remove(worker)
            if worker.returncode is None and not self._closed:
                self._idle.append(worker)
            else:
                _end_worker(worker)
        return reply

    def close(self) -> None:
        """End every worker now, busy or not."""
        with self._lock:
            self._closed = True
            for worker in self._busy:
                worker.kill()
            while self._idle:
                _end_worker(self._idle.pop())


def _start_worker() -> subprocess.Popen[bytes]:
    path = os.pathsep.join(str(entry) or "." for entry in sys.path)
    env = os.environ | dict.fromkeys(_THREADS, "1") | {"PYTHONPATH": path}
    command = [sys.executable, "-P", "-c", _BOOT]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env)


def _end_worker(worker: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), worker:  # leaving closes its pipes and reaps it
        worker.kill()


def _explain_exit(code: int) -> str:
    return (signal.strsignal(-code) or f"signal {-code}") if code < 0 else f"exit code {code}"


@contextmanager
def run_locally(jobs: Sequence[Job], processes: int) -> Iterator[Replies]:
    """Start the jobs, and give each one's position and result as it finishes.

    Leaving the block ends the workers.
    """
    pool, threads = Pool(), ThreadPoolExecutor(processes)
    try:
        futures = {threads.submit(pool.attempt, job): i for i, job in enumerate(jobs)}
        yield ((futures.pop(future), future.result()) for future in as_completed(futures))
    finally:
        pool.close()
        threads.shutdown(cancel_futures=True)


_POOLS: dict[str, Pool] = {}  # on a Dask worker, one for each run that has used it


def _attempt_remotely(job: Job, run: str) -> Outcome | Failure:
    return _POOLS.setdefault(run, Pool()).attempt(job)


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
