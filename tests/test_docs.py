"""The examples in the manual, the docstrings and examples/ all run, and its references are true."""

import doctest
import importlib
import inspect
import pkgutil
import re
import runpy
import shlex
import sys
import tomllib
from pathlib import Path

import click
import gymnasium as gym
import numpy as np
import pytest

import holler
from holler.cli import main
from holler.experiments.runner import Experiment

ROOT = Path(__file__).parent.parent
PACKAGE = Path(holler.__file__).parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
NEEDS_MORE_PACKAGES = {"train_stable_baselines3.py", "tclab_control.py"}

MANUAL = {
    page: page.read_text("utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md"))]
}
PAGES = [page for page, text in MANUAL.items() if BLOCK.search(text)]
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
    text, script = MANUAL[page], ""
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


def fenced(language):
    pattern = rf"(?ms)^```{language}\n(.*?)^```"
    return [block for text in MANUAL.values() for block in re.findall(pattern, text)]


def test_the_commands_shown_take_their_options():
    lines = re.findall(r"(?m)(?:^|&& )holler (.*)", "".join(fenced("sh")))
    assert lines
    for name, *arguments in (shlex.split(line, comments=True) for line in lines):
        command = main.commands[name]
        command.make_parser(click.Context(command)).parse_args(arguments)


def test_the_descriptions_shown_are_valid():
    first, *additions = map(tomllib.loads, fenced("toml"))
    for addition in [{}, *additions]:
        assert Experiment.of(first | addition, None, None).cells


@pytest.mark.skipif(not (ROOT / "LICENSE").exists(), reason="needs the whole checkout")
def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in {*MANUAL, *ROOT.glob("*.md")}:
        prose = re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text("utf-8"))
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert not broken


def test_the_reference_has_every_public_name_and_its_true_signature():
    text = MANUAL[ROOT / "docs" / "reference" / "api.md"]
    assert {*holler.__all__} <= {*re.findall(r"`holler\.(\w+)", text)}
    for name, shown in re.findall(r"`(holler\.[\w.]+)\((.*?)\)`", text):
        true = inspect.signature(pkgutil.resolve_name(name))
        written = inspect.signature(eval(f"lambda {shown}: None"))
        assert [p.replace(annotation=p.empty) for p in true.parameters.values()] == [
            *written.parameters.values()
        ], name
