"""The package as a whole: which way its imports run, and what `import holler` does."""

import graphlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import holler

ROOT = Path(__file__).parent.parent
PACKAGE = Path(holler.__file__).parent

# A part may import only itself and lower layers.
ORDER = ["_c _cores", "_status", "data index", "envs metric", "agents", "experiments", "cli"]
LAYERS = {part: layer for layer, parts in enumerate(ORDER) for part in parts.split()}


def part_of(name):
    """The part of holler that holds a module or a public name."""
    return holler._HOMES.get(name, name).split(".")[0]


def imported_parts(source):
    code = re.sub(r'(?s)""".*?"""', "", source)
    assert not re.search(r"(?m)^\s*from \.", code), "imports are absolute"
    names = re.findall(r"(?m)^\s*(?:from|c?import) holler\.(\w+)", code)
    for listed in re.findall(r"(?m)^\s*from holler c?import (\([^)]*\)|[\w, ]+)", code):
        names += re.findall(r"\w+", re.sub(r" as \w+", "", listed))
    return {part_of(name) for name in names if name != "__version__"}


def test_imports_run_one_way():
    package = ROOT / "holler" if (ROOT / "holler").exists() else PACKAGE
    sources = [path for path in package.rglob("*") if path.suffix in (".py", ".pyx", ".pxd")]
    edges = {
        (part_of(path.relative_to(package).parts[0]), target, path.name)
        for path in sources
        if path != package / "__init__.py"
        for target in imported_parts(path.read_text("utf-8"))
    }
    assert ("agents", "data") in {edge[:2] for edge in edges}
    assert not [
        f"{part}/{name} imports {target}"
        for part, target, name in edges
        if part != target and LAYERS[target] >= LAYERS[part]
    ]


def test_no_modules_import_each_other():
    package = ROOT / "holler" if (ROOT / "holler").exists() else PACKAGE
    imports = {}
    for path in [*package.rglob("*.py"), *package.rglob("*.pyx")]:
        name = ".".join(path.relative_to(package).with_suffix("").parts).removesuffix(".__init__")
        found = re.findall(r"(?m)^\s*from holler\.(\S+) c?import (.+)", path.read_text("utf-8"))
        imports[name] = [
            (home, member) for home, members in found for member in members.split(", ")
        ]
    graph = {
        name: {f"{home}.{part}" if f"{home}.{part}" in imports else home for home, part in found}
        for name, found in imports.items()
    }
    assert "agents.spaces" in graph["agents.base"]
    graphlib.TopologicalSorter(graph).prepare()  # raises on a cycle


@pytest.mark.skipif(not (ROOT / "csrc").exists(), reason="needs the C sources")
@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [("agents", "envs"), ("envs", "agents|index"), ("index", "agents|envs")],
)
def test_c_agents_and_environments_meet_only_through_their_tables(folder, forbidden):
    sources = list((ROOT / "csrc" / folder).rglob("*.[ch]"))
    include = re.compile(rf'#include ["<](\.\./)*(({forbidden})/|Python\.h)')
    assert sources
    assert not [path.name for path in sources if include.search(path.read_text("utf-8"))]


def test_simulators_and_the_kd_tree_import_no_heavy_library(tmp_path):
    script = """
import sys, gymnasium, holler
gymnasium.make("holler/MountainCar2D-v0").reset(seed=0)
holler.KDTree([[0.0]]).query([1.0])
print(*sorted({"scipy", "sklearn", "pandas", "matplotlib"} & set(sys.modules)))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == []


def test_every_public_name_can_be_imported():
    assert sorted(holler.__all__) == sorted(holler._HOMES)
    assert [getattr(holler, name).__name__ for name in holler.__all__] == holler.__all__


def test_an_unbuilt_checkout_says_how_to_build_it(tmp_path):
    (tmp_path / "holler").mkdir()
    shutil.copy(PACKAGE / "__init__.py", tmp_path / "holler")
    # Without site-packages, where an editable install would lend it the compiled modules.
    script = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import holler"
    done = subprocess.run([sys.executable, "-S", "-c", script], capture_output=True, text=True)
    assert done.stderr.splitlines()[-1] == (
        "ImportError: this checkout of holler is not built: run `pip install -e .` in it"
    )
