"""Run what is missing of an experiment, keeping each trial the moment it finishes."""

import functools
import itertools
import pickle
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import cloudpickle

from holler._checks import whole
from holler.data.archive import StrPath
from holler.data.results import Results
from holler.data.store import FAILURES, Entry, Manifest, Store
from holler.experiments import cluster, names, sources, workers
from holler.experiments.description import Cell, expand, select
from holler.experiments.fingerprint import Fingerprint
from holler.experiments.papers import PAPERS
from holler.experiments.report import publish
from holler.experiments.schema import checked, read_toml
from holler.experiments.workers import Failure


class TrialsFailed(RuntimeError):
    """Some trials failed. The others are saved, and the report is written."""


@dataclass
class Experiment:
    """A checked description."""

    title: str
    cells: list[Cell]
    parts: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, source: Mapping[str, Any] | StrPath, trials: int | None, seed: int | None
    ) -> "Experiment":
        """The experiment that a dict or a TOML file describes."""
        if isinstance(source, Mapping):
            description = checked(source)
            return cls(description.get("title", "Experiment"), expand(description, trials, seed))
        path = Path(source)
        names.search_folder(path.parent)
        with names.at(str(path)):
            try:
                table = checked(read_toml(path))
                return cls(table.get("title", path.stem), expand(table, trials, seed))
            except RecursionError:
                raise ValueError("its values are nested too deeply") from None

    @classmethod
    def of_papers(cls, papers: Sequence[str], trials: int | None, seed: int | None) -> "Experiment":
        """These papers' experiments as one, with one report."""
        each = {p: cls.of(import_module(PAPERS[p]).DESCRIPTION, trials, seed) for p in papers}
        title = each[papers[0]].title if len(papers) == 1 else "HOLLER and CAPI, reproduced"
        parts = {p: list(dict.fromkeys(c.task for c in one.cells)) for p, one in each.items()}
        return cls(title, [cell for one in each.values() for cell in one.cells], parts)

    def manifest(self) -> Manifest:
        """What the folder records of it."""
        entries = [Entry(cell.task, cell.agent, cell.trials, cell.key) for cell in self.cells]
        return Manifest(self.title, entries, self.parts)


def run(
    description: Mapping[str, Any] | StrPath,
    out: StrPath,
    *,
    trials: int | None = None,
    seed: int | None = None,
    tasks: Sequence[str] = (),
    agents: Sequence[str] = (),
    jobs: int | None = None,
    client: Any = None,
) -> Results:
    """Run the trials that `out` does not hold yet, and write its report.

    Parameters
    ----------
    description : dict or path
        A TOML file, or a dict of the same shape, in which classes and functions may stand for
        their names.
    out : path
        The folder of results.
    trials, seed : int, optional
        Override the description's.
    tasks, agents : sequence of str, optional
        Run only these.
    jobs : int, optional
        The number of worker processes; by default one for each core.
    client : distributed.Client, optional
        Run on this Dask cluster instead.

    Returns
    -------
    Results
        Every finished trial of the description, from this run or an earlier one.

    Raises
    ------
    ValueError
        If the description is wrong, or the cluster has another Python or holler. No trial has
        started.
    TrialsFailed
        If a trial raised or crashed, after all the others have finished.

    Examples
    --------
    >>> description = {"episodes": 20, "tasks": {"MountainCar-v0": {}}, "agents": {"Sarsa": {}}}
    >>> run(description, "results/sarsa", trials=3).episodes.shape  # doctest: +SKIP
    (60, 6)
    """
    experiment = Experiment.of(description, trials, seed)
    results, _, failure = execute(experiment, out, tasks, agents, jobs, client)
    if failure:
        raise TrialsFailed(failure)
    return results


def execute(
    experiment: Experiment,
    out: StrPath,
    tasks: Sequence[str],
    agents: Sequence[str],
    jobs: int | None,
    client: Any,
) -> tuple[Results, str, str]:
    """Run and report. Return the results, the tables to print, and a sentence if trials failed."""
    jobs = None if jobs is None else whole(jobs, "jobs", 1)
    store, remote = Store(out), client is not None
    if remote:
        cluster.check(client)
    keys = _current_keys(experiment.cells, store, remote)
    experiment = replace(experiment, cells=[replace(c, key=keys[c.key]) for c in experiment.cells])
    chosen = select(experiment.cells, tasks, agents)
    payloads = {cell.key: _pickle(cell, remote) for cell in chosen}
    with store.locked():
        if shelf := store.begin(experiment.manifest()):
            print(f"The experiment changed; its earlier results are in {shelf}", file=sys.stderr)
        failures = _run_missing(store, chosen, payloads, jobs, client)
        left_out = [cell for cell in experiment.cells if cell.key not in payloads]
        failure = _record_failures(store, failures, left_out)
        results = Results.of(store)
        return results, publish(results), failure


def _current_keys(cells: Sequence[Cell], store: Store, remote: bool) -> dict[str, str]:
    """Where each digest's trials belong, given the user's files as they are now.

    Which files a trial loads is known only once it has run, so they cannot be in the digest. It
    starts a chain of keys instead, and the first that holds no outdated trial is used.
    """
    is_current = functools.cache(functools.partial(sources.is_current, remote=remote))

    def is_outdated(key: str, index: int) -> bool:
        outcome = store.load(key, index) if store.is_finished(key, index) else None
        files = outcome.settings.get("sources", {}) if outcome else {}
        return not all(itertools.starmap(is_current, files.items()))

    keys = {}
    for cell in sorted(cells, key=lambda cell: cell.trials):  # of equal ones, the longest decides
        edits = sources.edits_since_import(cell.modules)
        key = Fingerprint([cell.key, edits]).digest if edits else cell.key
        while any(is_outdated(key, index) for index in range(cell.trials)):
            key = Fingerprint(key).digest
        keys[cell.key] = key
    return keys


def _pickle(cell: Cell, remote: bool) -> bytes:
    # The code of the user's modules goes along, since a cluster may not have their files.
    sent = cell.modules & sys.modules.keys() if remote else set()
    sent -= cloudpickle.list_registry_pickle_by_value()
    for name in sent:
        cloudpickle.register_pickle_by_value(sys.modules[name])
    try:
        return cloudpickle.dumps((cell.setup, cell.lookups))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise ValueError(
            f"agent {cell.agent!r} on task {cell.task!r} cannot be sent to a worker: {error}"
        ) from error
    finally:
        for name in sent:
            cloudpickle.unregister_pickle_by_value(sys.modules[name])


def _run_missing(
    store: Store,
    cells: Sequence[Cell],
    payloads: Mapping[str, bytes],
    jobs: int | None,
    client: Any,
) -> list[tuple[Cell, int, Failure]]:
    from tqdm import tqdm

    # Cells with equal settings share their trials. Low numbers go first, so that a run that is
    # cut short has something to say about every cell. Descriptions tend to end with their largest
    # tasks, which go first so that no worker is left alone with one at the end.
    asked = {(cell.key, index): cell for cell in cells for index in range(cell.trials)}
    missing = sorted((t for t in reversed(asked) if not store.is_finished(*t)), key=lambda t: t[1])
    if done := len(asked) - len(missing):
        print(f"{done:,} of {len(asked):,} trials are already in {store.folder}", file=sys.stderr)
    if not missing:
        return []
    work = [(payloads[key], index) for key, index in missing]
    running = (
        workers.run_locally(work, jobs) if client is None else cluster.run_on_dask(work, client)
    )
    failures = []
    bar = tqdm(total=len(asked), initial=done, unit="trial", smoothing=0, mininterval=pace())
    with ExitStack() as stack, running as replies, bar:
        # For the report, and aside: trials wait to be saved, and Ctrl-C must not break an import.
        stack.callback((aside := ThreadPoolExecutor(1)).shutdown, cancel_futures=True)
        aside.submit(import_module, "matplotlib.figure")
        for position, reply in replies:
            key, index = missing[position]
            if isinstance(reply, Failure):
                failures.append((asked[key, index], index, reply))
                if len(failures) == 1:  # at once, so that nobody waits hours to hear of it
                    bar.write(f"Failed: {_explain(*failures[0])}", file=sys.stderr)
                bar.set_postfix(failed=len(failures), refresh=False)
            else:
                store.save(key, index, reply)
            bar.update()
    return failures


def pace() -> float:
    """Seconds between updates of a progress bar: few where they would fill a log file."""
    return 0.1 if sys.stderr.isatty() else 10


def _name(cell: Cell, index: int) -> str:
    return f"trial {index} of {cell.agent!r} on {cell.task!r}: "


def _explain(cell: Cell, index: int, failure: Failure) -> str:
    return _name(cell, index) + " ".join(failure.cause.split())[:300]


def _record_failures(
    store: Store, failures: list[tuple[Cell, int, Failure]], left_out: Sequence[Cell]
) -> str:
    """An earlier failure stands until its trial is tried again."""
    failures.sort(key=lambda failure: (failure[0].task, failure[0].agent, failure[1]))
    lines = [_explain(*failure) for failure in failures]
    details = [failure.details for _, _, failure in failures]
    earlier, earlier_details = store.failures()
    waiting = ((c, n) for c in left_out for n in range(c.trials) if not store.is_finished(c.key, n))
    untried = tuple(itertools.starmap(_name, waiting))
    standing = [line for line in earlier if line.startswith(untried)]
    store.save_failures(lines + standing, details + (earlier_details if standing else []))
    if not lines:
        return ""
    count = f"{len(lines):,} trials failed, first" if len(lines) > 1 else "1 trial failed:"
    return f"{count} {lines[0]} (see {store.folder / FAILURES}; the same command tries again)"
