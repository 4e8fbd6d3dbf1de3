import errno
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from toy_experiment import TOML, describe, launcher

import holler
from holler.cli import main
from holler.data.store import Store
from holler.experiments import TrialsFailed, cluster, load, run, runner, workers, write_report
from holler.experiments.trial import Seeds

SEEDS = [Seeds.of(0, index).agent for index in range(4)]
CLI = [sys.executable, "-P", "-c", "from holler.cli import main; main()"]
ENV = os.environ | {"PYTHONPATH": os.pathsep.join(str(Path(p).resolve()) for p in sys.path)}
posix = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(runner, "publish", lambda results: "")


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "publish", lambda results: "")
        return run(describe(), tmp_path_factory.mktemp("reference"), jobs=1).episodes


def started(diary):
    """The seed and process of each trial that has started."""
    lines = diary.read_text().splitlines() if diary.exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def process(command, **options):
    with subprocess.Popen(command, **{"env": ENV} | options) as child:
        try:
            yield child
        finally:
            child.kill()


def test_results_do_not_depend_on_the_workers(tmp_path, reference):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    assert run(describe(), tmp_path, jobs=2).episodes.equals(reference)
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002
    assert list(reference) == ["task", "agent", "trial", "episode", "steps", "return"]
    assert len(reference) == 4 * 6
    assert reference.groupby("trial")["steps"].agg(tuple).nunique() == 4


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "import gymnasium as gym, toy_experiment as toy\n"
        "from holler.experiments import run\n"
        "print('once')\n"
        "class Chatty(toy.Walker):\n"
        "    def observe(self, *step): print('noise')\n"
        "gym.register('Mine-v0', lambda: toy.Corridor())\n"
        "mine = {'episodes': 2, 'tasks': {'Mine-v0': {}}, 'agents': {'a': {'class': Chatty}}}\n"
        "print(len(run(mine, 'out', trials=2, jobs=2)))\n"
    )
    command = [sys.executable, "script.py"]
    done = subprocess.run(command, cwd=tmp_path, env=ENV, capture_output=True, text=True)
    assert done.stdout.split() == ["once", "2"], done.stderr
    assert (tmp_path / "out" / "report.html").exists()


@posix
def test_failed_trials_are_named_and_only_they_are_redone(tmp_path, reference):
    diary, out = tmp_path / "diary", tmp_path / "out"
    faults = [tmp_path / f"raise-{SEEDS[0]}", tmp_path / f"segfault-{SEEDS[2]}"]
    for fault in faults:
        fault.touch()
    with pytest.raises(TrialsFailed, match="trial 0 of 'walker' on 'corridor': ZeroDivisionError"):
        run(describe(diary=str(diary)), out, jobs=1)
    named = (out / "failures.txt").read_text()
    assert "trial 2 of 'walker' on 'corridor': its process crashed (Segmentation fault" in named
    assert "in obey" in named
    assert list(load(out).trials["trial"]) == [1, 3]

    for path in (*faults, diary):
        path.unlink()
    assert run(describe(diary=str(diary)), out, jobs=1).episodes.equals(reference)
    assert [seed for seed, _ in started(diary)] == [SEEDS[0], SEEDS[2]]
    assert not (out / "failures.txt").exists()


@posix
def test_a_trials_own_processes_heed_ctrl_c_and_hide_no_crash(tmp_path):
    diary = tmp_path / "diary"
    agents = {"launcher": {"class": launcher, "args": {"diary": str(diary)}}}
    with pytest.raises(TrialsFailed, match="its process crashed"):
        run(describe(trials=1) | {"agents": agents}, tmp_path / "out")
    ((forked, program, simulator),) = started(diary)
    assert not is_gone(simulator), "the run waited for it"
    os.kill(simulator, signal.SIGKILL)
    assert (forked, program) == (1, -signal.SIGINT)


def test_a_job_waits_in_reserve_only_behind_a_setup_known_to_be_brief():
    held = []
    worker = SimpleNamespace(crashed=False, send=held.append, receive=lambda: held.pop(0))
    setups = [b"brief", b"long", b"new", b"last", b"last", b"last"]
    waiting = deque(enumerate((setup, 0) for setup in setups))
    replies = workers._keep_busy(worker, waiting, {b"brief": True, b"long": False}, 1)
    assert [len(held) for _ in replies] == [1, 0, 0, 0, 0, 0]


def test_a_filtered_run_keeps_the_failures_that_it_did_not_try_again(tmp_path):
    description = describe(trials=1)
    description["agents"]["broken"] = description["agents"]["walker"] | {"args": {"right": "x"}}
    with pytest.raises(TrialsFailed):
        run(description, tmp_path, jobs=1)
    named = (tmp_path / "failures.txt").read_text()
    run(description, tmp_path, agents=["walker"])
    assert (tmp_path / "failures.txt").read_text() == named
    assert "TypeError" in write_report(tmp_path).read_text("utf-8")
    del description["agents"]["broken"]
    run(description, tmp_path)
    assert not (tmp_path / "failures.txt").exists()


@posix
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_a_stopped_run_keeps_its_trials_and_leaves_no_workers(tmp_path, reference, stop):
    diary, out, file = tmp_path / "diary", tmp_path / "out", tmp_path / "x.toml"
    file.write_text(TOML.format(diary=diary))
    (hang := tmp_path / f"hang-{SEEDS[2]}").touch()
    command = [*CLI, "run", file, "--out", out, "--jobs", "1"]
    # A shell's background job inherits an ignored SIGINT.
    listening = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.default_int_handler)}
    with process(command, stderr=subprocess.PIPE, text=True, **listening) as child:
        wait_for(lambda: len(started(diary)) == 3 and len(load(out)) == 2)
        with pytest.raises(ValueError, match="another run is writing to"):
            run(file, out)
        child.send_signal(getattr(signal, stop))
        assert "Traceback" not in child.communicate()[1]
    assert child.returncode == {"SIGKILL": -9, "SIGINT": 130}[stop]
    wait_for(lambda: is_gone(started(diary)[0][1]))

    hang.unlink()
    diary.unlink()
    assert run(file, out, jobs=1).episodes.equals(reference)
    assert [seed for seed, _ in started(diary)] == SEEDS[2:]


@posix
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_stopped_trial_closes_its_environment(tmp_path, stop):
    diary, closed = tmp_path / "diary", tmp_path / "closed"
    rig = f'Rig"\nargs.tag = "{closed}"'
    (tmp_path / "x.toml").write_text(TOML.format(diary=diary).replace('Corridor"', rig))
    (tmp_path / f"hang-{SEEDS[0]}").touch()
    (tmp_path / "signal.py").write_text("open('shadowed', 'w')")  # no process may import this
    listening = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.default_int_handler)}
    command = [*CLI, "run", "x.toml", "--jobs", "1"]
    options = {"cwd": tmp_path, "start_new_session": True, "stderr": subprocess.PIPE, "text": True}
    with process(command, **options, **listening) as child:
        wait_for(lambda: started(diary))
        # A terminal or a batch system signals every process of the command.
        (os.kill if stop == "SIGKILL" else os.killpg)(child.pid, getattr(signal, stop))
        said = child.communicate()[1]
    ((_, worker),) = started(diary)
    wait_for(lambda: is_gone(worker))
    assert closed.exists()
    assert not (tmp_path / "shadowed").exists()
    assert not re.search("Traceback|Warning", said)
    assert stop == "SIGKILL" or "the same command does the rest" in said


def test_a_full_disk_or_a_damaged_file_costs_only_its_trials(tmp_path, monkeypatch, reference):
    room = iter(range(3))  # the manifest and two trials

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        run(describe(), tmp_path, jobs=1)
    first, second = sorted((tmp_path / "trials").iterdir())
    kept = second.stat().st_ino
    first.write_bytes(first.read_bytes()[:-5])
    assert run(describe(), tmp_path, jobs=1).episodes.equals(reference)
    assert second.stat().st_ino == kept


def test_a_changed_description_neither_mixes_with_nor_destroys_results(tmp_path, reference):
    run(describe(trials=4), tmp_path, jobs=1)
    changed = run(describe(trials=2, right=1.0), tmp_path, jobs=1)
    assert [settings["args"] for settings in changed.trials["settings"]] == [{"right": 1.0}] * 2
    assert changed.episodes["steps"].max() <= 4
    assert {"holler", "numpy", "gymnasium", "python"} <= changed.trials["versions"][0].keys()
    assert load(tmp_path / "earlier" / "1").episodes.equals(reference)

    files = {path: path.stat().st_ino for path in (tmp_path / "trials").iterdir()}
    assert run(describe(trials=4), tmp_path, jobs=1).episodes.equals(reference)
    assert files == {path: path.stat().st_ino for path in (tmp_path / "trials").iterdir()}


def test_a_users_own_files_are_not_replaced(tmp_path):
    (tmp_path / "episodes.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"episodes\.csv is not from a run of holler"):
        run(describe(), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_results_in_format_1_still_load():
    results = load(Path(__file__).parents[1] / "samples" / "results-1")
    assert (results.tasks, results.agents, len(results)) == (["corridor"], ["walker"], 1)
    assert list(results.episodes["steps"]) == [4, 7, 4, 6, 4, 7]
    assert list(results.evaluations["episodes"]) == [0, 3, 6]
    assert results.trials["extras"][0] == {"length": 3}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format 2; this holler reads 1"),
        ({"cells": 3}, "is damaged"),
        ({"cells": [{"task": "t", "agent": "a", "trials": 1, "key": "../x"}]}, "is damaged"),
    ],
)
def test_a_newer_or_damaged_manifest_is_refused(tmp_path, change, message):
    manifest = {"format": 1, "title": "x", "cells": [], "parts": {}}
    (tmp_path / "experiment.json").write_text(json.dumps(manifest | change))
    with pytest.raises(ValueError, match=message):
        Store(tmp_path).manifest()


@contextmanager
def dask_cluster(folder, workers):
    """A client and the workers' processes, which lack the tests' modules."""
    distributed = pytest.importorskip("distributed")
    (elsewhere := folder / "elsewhere").mkdir()
    tests = str(Path(__file__).parents[1].resolve())
    path = [entry for entry in ENV["PYTHONPATH"].split(os.pathsep) if entry != tests]
    remote = {"cwd": elsewhere, "env": ENV | {"PYTHONPATH": os.pathsep.join(path)}}
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    dask, card = [sys.executable, "-m", "dask"], folder / "scheduler.json"

    with ExitStack() as stack:
        command = [*dask, "scheduler", *loopback, "--port", "0", "--scheduler-file", card]
        stack.enter_context(process(command, **remote))
        wait_for(lambda: card.exists() and card.read_text().endswith("}"))
        address = json.loads(card.read_text())["address"]
        command = [*dask, "worker", address, *loopback, "--no-nanny", "--nthreads", "1"]
        command += ["--local-directory", elsewhere]
        team = [stack.enter_context(process(command, **remote)) for _ in range(workers)]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
            yield client, team


@posix
def test_dask_survives_a_lost_worker_and_needs_none_of_our_files(tmp_path, reference):
    diary, out, file = tmp_path / "diary", tmp_path / "out", tmp_path / "x.toml"
    file.write_text(TOML.format(diary=diary))
    (hang := tmp_path / f"hang-{SEEDS[1]}").touch()
    with dask_cluster(tmp_path, workers=2) as (client, team):
        address = client.scheduler.address
        arguments = ["run", str(file), "--out", str(out), "--scheduler", address]
        running = threading.Thread(
            target=main, args=[arguments], kwargs={"standalone_mode": False}, daemon=True
        )
        running.start()
        wait_for(lambda: SEEDS[1] in dict(started(diary)))
        stuck = psutil.Process(dict(started(diary))[SEEDS[1]])
        (victim,) = (worker for worker in team if worker.pid == stuck.ppid())
        victim.kill()
        wait_for(lambda: is_gone(stuck.pid))
        hang.unlink()
        running.join(120)
        wait_for(lambda: all(is_gone(pid) for _, pid in started(diary)))

    assert [seed for seed, _ in started(diary)].count(SEEDS[1]) == 2
    assert load(out).episodes.equals(reference)


@posix
def test_the_trials_of_a_dask_client_that_dies_stop(tmp_path, reference):
    diary, file = tmp_path / "diary", tmp_path / "x.toml"
    file.write_text(TOML.format(diary=diary))
    for seed in SEEDS:
        (tmp_path / f"hang-{seed}").touch()
    with dask_cluster(tmp_path, workers=1) as (client, _):
        command = [*CLI, "run", file, "--scheduler", client.scheduler.address]
        with process(command, cwd=tmp_path):
            wait_for(lambda: started(diary))
        wait_for(lambda: is_gone(started(diary)[0][1]))
        assert run(describe(), tmp_path / "out", client=client).episodes.equals(reference)
        assert len(started(diary)) == 1


@posix
def test_a_cluster_with_other_software_is_refused(tmp_path, monkeypatch):
    diary, out = tmp_path / "diary", tmp_path / "out"
    python = "Python {}.{}".format(*sys.version_info)
    ours = f"this machine has {python} and holler {holler.__version__}"

    def refused(theirs):
        with pytest.raises(ValueError, match=re.escape(f"has {theirs}, but {ours}")):
            run(describe(diary=str(diary)), out, client=client)
        assert not diary.exists()

    with dask_cluster(tmp_path, workers=1) as (client, _):
        client.run(exec, "import holler; holler.__version__ = '0.0.1'")
        refused(f"{python} and holler 0.0.1")
        client.run(exec, "import platform; platform.python_version = '3.99.1'.__str__")
        refused("Python 3.99 and holler 0.0.1")
        assert not out.exists()

        checks = iter([lambda client: None, cluster.check])  # as if the worker joined later
        monkeypatch.setattr(cluster, "check", lambda client: next(checks)(client))
        refused("Python 3.99 and holler 0.0.1")
