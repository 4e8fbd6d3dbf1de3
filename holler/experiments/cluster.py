"""Run trials on a Dask cluster, each in a process of its own under one of its workers."""

import pkgutil
import platform
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import holler
from holler.data.store import Outcome
from holler.experiments.workers import Failure, Job, Pool, Replies

_POLL = 0.2  # seconds between looks at whether a run is still wanted; its end is as late

_pools: dict[str, Pool] = {}  # on a Dask worker, one for each run that is using it
_lock = threading.Lock()


def _software(python: object, version: object) -> str:
    """What must agree for a trial's pickled code to load and to mean the same."""
    installed = f"holler {version}" if isinstance(version, str) else "no holler"
    return f"Python {str(python).rpartition('.')[0]} and {installed}"


def _ours() -> str:
    return _software(platform.python_version(), holler.__version__)


def check(client: Any) -> None:
    """Refuse a cluster on which some machine has another Python or holler."""
    # Only the standard library's functions are sent, since ours might not load there.
    questions = [platform.python_version], [pkgutil.resolve_name, "holler:__version__"]
    pythons, versions = (client.run(*question, on_error="return") for question in questions)
    found = {
        f"worker {address}": _software(python, versions[address])
        for address, python in pythons.items()
        if isinstance(python, str) and not isinstance(versions.get(address, OSError()), OSError)
    }
    python, version = client.run_on_scheduler(*questions[0]), None
    with suppress(ImportError):
        version = client.run_on_scheduler(*questions[1])
    for machine, theirs in (found | {"scheduler": _software(python, version)}).items():
        if theirs != _ours():
            raise ValueError(
                f"the Dask {machine} has {theirs}, but this machine has {_ours()}; "
                "install the same on both"
            )


def _close_when_unwanted(run: str, state: Any) -> None:
    """Dask cancels the tasks of a client that has left or died, but cannot stop running ones."""
    while True:
        time.sleep(_POLL)
        with _lock:
            tasks = list(state.tasks.values())
            if not any(run in str(task.key) and task.state != "cancelled" for task in tasks):
                pool = _pools.pop(run)
                break
    pool.close()


def _attempt(job: Job, run: str, software: str) -> Outcome | Failure:
    from distributed import get_worker

    if software != _ours():  # it joined after the check
        raise RuntimeError(f"its worker has {_ours()}, not {software}")
    with _lock:
        if run not in _pools:
            _pools[run], state = Pool(), get_worker().state
            threading.Thread(target=_close_when_unwanted, args=[run, state], daemon=True).start()
        pool = _pools[run]
    with suppress(CancelledError, RuntimeError), pool.borrow() as worker:
        worker.send(job)
        return worker.receive()
    return Failure("the run was stopped")


def _fetch(future: Any, client: Any) -> Outcome | Failure:
    try:
        return future.result()
    except Exception as error:
        if future.status == "error":
            check(client)
        return Failure(f"Dask could not run it: {type(error).__name__}: {error}")
    finally:
        future.release()


@contextmanager
def run_on_dask(jobs: Sequence[Job], client: Any) -> Iterator[Replies]:
    """As `run_locally`. Results come back over the network, and Dask redoes a lost worker's."""
    import distributed

    run = f"holler-{uuid.uuid4().hex}"
    submitted = client.map(_attempt, jobs, run=run, software=_ours(), key=run, pure=False)
    futures = {future: i for i, future in enumerate(submitted)}
    try:
        finished = distributed.as_completed(submitted, loop=client.loop)
        yield ((futures.pop(future), _fetch(future, client)) for future in finished)
    finally:
        if client.status == "running":
            client.cancel(list(futures))
