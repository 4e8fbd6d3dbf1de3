"""Editing the user's code runs its trials again, however they reach it, and no others."""

import sys

import gymnasium as gym
import pytest

from holler.experiments import load, run, runner

TASK = """
import importlib, runpy
import gymnasium as gym
from toy_experiment import Corridor
{top}
def paid(pay):
    return gym.wrappers.TransformReward(Corridor(99), lambda reward: pay)
def build():
    {body}
"""
WAYS = {
    "an import in a function": ("", "import pay; return paid(pay.PAY)"),
    "one that is already loaded": ("import pay", "from pay import PAY; return paid(PAY)"),
    "a computed import": ("", "return paid(importlib.import_module('yap'[::-1]).PAY)"),
    "a module as a value": ("import pay", "return paid(getattr(pay, 'PAY'))"),
    "a path": ("", "return paid(runpy.run_path(__file__[:-7] + 'pay.py')['PAY'])"),
    "a data file": (
        "import functools\n@functools.cache\ndef read(): return float(open('pay.txt').read())",
        "return paid(read())",
    ),
    "a data file opened for update": ("", "return paid(float(open('pay.txt', 'r+').read()))"),
    "a folder's data files": ("import glob", "return paid(len(glob.glob('*.coin')))"),
    "an id": ("gym.register('Paid-v0', 'inner:build')", "return gym.make('Paid-v0')"),
    "a computed id": (
        "import pay; gym.register('Paid-v0', lambda: paid(pay.PAY))",
        "return gym.make('0v-diaP'[::-1])",
    ),
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "publish", lambda results: "")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Python misses an edit within a second
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "inner.py").write_text("import pay, task\ndef build(): return task.paid(pay.PAY)")
    yield tmp_path
    forget()


def forget():
    """As a new process would have."""
    for name in ("task", "pay", "inner"):
        sys.modules.pop(name, None)
    gym.registry.pop("Paid-v0", None)


def returns(project, pay, restart=True):
    (project / "pay.py").write_text(f"PAY = {pay}")
    (project / "pay.txt").write_text(str(pay)[0])
    for coin in range(3):
        (path := project / f"{coin}.coin").touch()
        if coin >= int(str(pay)[0]):
            path.unlink()
    if restart:
        forget()
    # Two agents and two trials, so that most trials find their modules already loaded.
    walker = {"class": "toy_experiment:Walker", "grid": {"right": [0.5, 0.9]}}
    tasks = {"mine": {"env": "task:build"}, "other": {"env": "toy_experiment:Corridor"}}
    description = {"trials": 2, "episodes": 1, "tasks": tasks, "agents": {"walker": walker}}
    return paid(run(description, project / "out", jobs=1))


def paid(results):
    return list(results.episodes.query("task == 'mine'")["return"])


def stored(project):
    return {path: path.stat().st_ino for path in (project / "out" / "trials").iterdir()}


@pytest.mark.parametrize("way", WAYS)
def test_an_edit_is_noticed_however_the_module_is_reached(project, way):
    top, body = WAYS[way]
    (project / "task.py").write_text(TASK.format(top=top, body=body))
    assert returns(project, 1) == [20] * 4
    assert returns(project, 3) == [60] * 4
    # Any code of the user's may have been handed what another trial read.
    assert len(files := stored(project)) == 8 + (8 if "data file" in way else 4)
    assert paid(load(project / "out" / "earlier" / "1")) == [20] * 4
    assert returns(project, "1  # as it was") == [20] * 4
    assert stored(project) == files


def test_code_that_a_trial_cannot_reach_may_change(project):
    body = (
        "gym.make('CartPole-v1'); import pandas; open('log', 'a'); open('log'); "
        "return paid(pay.PAY)"
    )
    (project / "task.py").write_text(TASK.format(top="import pay", body=body))
    assert returns(project, 1) == [20] * 4
    assert not any("sources" in each for each in load(project / "out").trials["settings"])
    files = stored(project)
    (project / "log").write_text("an output")
    assert returns(project, "1\nclass Another: pass") == [20] * 4
    assert stored(project) == files


def test_an_edit_is_noticed_by_a_process_that_has_imported_the_module(project):
    (project / "task.py").write_text(TASK.format(top="import pay", body="return paid(pay.PAY)"))
    assert returns(project, 1) == [20] * 4
    assert returns(project, 3, restart=False) == [60] * 4
