"""The examples in the manual, in the docstrings and in examples/ all run."""

import doctest
import importlib
import re
import runpy
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import holler

ROOT = Path(__file__).parent.parent
PACKAGE = Path(holler.__file__).parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
NEEDS_MORE_PACKAGES = {"train_stable_baselines3.py"}

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]
SCRIPTS = [
    path for path in sorted(ROOT.glob("examples/*.py")) if path.name not in NEEDS_MORE_PACKAGES
]
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>>" in path.read_text("utf-8")
]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    """Run in an empty folder, and forget any environment that an example registers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example"])
    registered = set(gym.registry)
    yield
    for name in set(gym.registry) - registered:
        del gym.registry[name]


def python_of(page):
    """The page's Python blocks as one script, with each line at its number on the page."""
    text, script = page.read_text("utf-8"), ""
    for block in BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script


@pytest.mark.parametrize("path", PAGES + SCRIPTS, ids=lambda path: path.name)
def test_pages_and_scripts_run(path, tmp_path_factory):
    script = path
    if path in PAGES:
        script = tmp_path_factory.mktemp("page") / f"{path.name}.py"
        script.write_text(python_of(path), "utf-8")
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.skipif(np.__version__ < "2", reason="the examples show NumPy 2's way of printing")
@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples_show_what_they_print(name):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assumed = {"gym": gym, "gymnasium": gym, "holler": holler, "np": np}
    module = importlib.import_module(name)
    assert not doctest.testmod(module, extraglobs=assumed, optionflags=flags).failed
