"""The package as a whole: which way its imports run, and what `import holler` does."""

import graphlib
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import holler

ROOT = Path(__file__).parent.parent
PACKAGE = Path(holler.__file__).parent

# A part may import only itself, lower layers, and the one neighbour that BESIDE gives it.
ORDER = [
    "_c _checks _cores",
    "_status",
    "data index",
    "envs metric logs",
    "runtime model export",
    "agent baselines control",
    "loading",
    "experiments report",
    "cli",
]
BESIDE = {"agent": "baselines", "experiments": "report"}
LAYERS = {part: layer for layer, parts in enumerate(ORDER) for part in parts.split()}


def part_of(name):
    """The part of holler that holds a module or a public name."""
    if name[0].isupper() or name.split(".")[0] not in LAYERS:
        return getattr(holler, name).__module__.split(".")[1]
    return name.split(".")[0]


def code_of(path):
    """A source without its docstrings, or the import of report that plot() and draw() may make."""
    code = re.sub(r'(?s)""".*?"""', "", path.read_text("utf-8"))
    drawing = r"(?m)^(    def (?:plot|draw)\(.*\n(?:\n| {8}.*\n)*?) {8}from holler\.report\b.*\n"
    return re.sub(drawing, r"\1", code)


def imported_parts(code):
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
        for target in imported_parts(code_of(path))
    }
    assert ("agent", "data") in {edge[:2] for edge in edges}
    assert not [
        f"{part}/{name} imports {target}"
        for part, target, name in edges
        if target not in (part, BESIDE.get(part)) and LAYERS[target] >= LAYERS[part]
    ]


def test_no_modules_import_each_other():
    package = ROOT / "holler" if (ROOT / "holler").exists() else PACKAGE
    imports = {}
    for path in [*package.rglob("*.py"), *package.rglob("*.pyx")]:
        name = ".".join(path.relative_to(package).with_suffix("").parts).removesuffix(".__init__")
        found = re.findall(r"(?m)^\s*from holler\.(\S+) c?import (.+)", code_of(path))
        imports[name] = [
            (home, member) for home, members in found for member in members.split(", ")
        ]
    graph = {
        name: {f"{home}.{part}" if f"{home}.{part}" in imports else home for home, part in found}
        for name, found in imports.items()
    }
    assert "runtime.spaces" in graph["runtime.base"]
    graphlib.TopologicalSorter(graph).prepare()  # raises on a cycle


@pytest.mark.skipif(not (ROOT / "csrc").exists(), reason="needs the C sources")
def test_c_includes_run_the_same_way():
    edges = {
        (path.relative_to(ROOT / "csrc").parts[0], folder)
        for path in (ROOT / "csrc").rglob("*.[ch]")
        for folder in re.findall(r'#include "([\w.]+)/', path.read_text("utf-8"))
    }
    assert ("agent", "model") in edges
    assert not [edge for edge in edges if edge[0] != edge[1] and LAYERS[edge[1]] >= LAYERS[edge[0]]]
    # Agents and environments meet only through the table in env.h.
    assert {edge for edge in edges if "envs" in edge} <= {("envs", "envs")}


@pytest.mark.skipif(not (ROOT / "csrc").exists(), reason="needs the C sources")
def test_no_c_files_call_each_other():
    units = {}  # a header and its source are one
    for path in (ROOT / "csrc").rglob("*.[ch]"):
        code = re.sub(r"(?s)/\*.*?\*/", "", path.read_text("utf-8"))
        units[path.with_suffix("")] = units.get(path.with_suffix(""), "") + code
    defined = {
        name: unit
        for unit, code in units.items()
        for name in re.findall(r"(?m)^\w[\w *]*?\b(hl_\w+)\([^;{]*\)\s*\{", code)
    }
    calls = {
        unit: {defined[name] for name in re.findall(r"\bhl_\w+", bodies) if name in defined}
        - {unit}
        for unit, code in units.items()
        for bodies in ["".join(re.findall(r"(?m)(?:^ +|\{).*", code))]
    }
    finite = ROOT / "csrc/baselines/finite"
    assert {finite / "retrieval", finite / "expedition"} <= calls[finite / "capi"]
    graphlib.TopologicalSorter(calls).prepare()  # raises on a cycle


@pytest.mark.skipif(not (ROOT / "csrc").exists(), reason="needs the C sources")
def test_c_knows_nothing_of_python():
    sources = list((ROOT / "csrc").rglob("*.[ch]"))
    assert sources
    assert not [path.name for path in sources if "Python.h" in path.read_text("utf-8")]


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
    names = [getattr(holler, name).__name__.removeprefix("holler.") for name in holler.__all__]
    assert names == holler.__all__


def test_an_unbuilt_checkout_says_how_to_build_it(tmp_path):
    (tmp_path / "holler").mkdir()
    shutil.copy(PACKAGE / "__init__.py", tmp_path / "holler")
    # Without site-packages, where an editable install would lend it the compiled modules.
    script = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import holler"
    done = subprocess.run([sys.executable, "-S", "-c", script], capture_output=True, text=True)
    assert done.stderr.splitlines()[-1] == (
        "ImportError: this checkout of holler is not built: run `pip install -e .` in it"
    )


def test_no_two_classes_share_a_name():
    sources = [path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".pyx")]
    found = (re.findall(r"(?m)^(?:cdef )?class (\w+)", code_of(path)) for path in sources)
    counts = Counter(name for names in found for name in names)
    assert counts["Agent"] == 1
    assert not [name for name, count in counts.items() if count > 1]
