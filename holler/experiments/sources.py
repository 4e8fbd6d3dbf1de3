"""Which of the user's source files a trial depends on, where its digest cannot tell.

A `Fingerprint` follows references. Code can also reach a module by name: an import inside a
function, `gym.make(id)`, a path. A worker therefore notes each of the user's files that it
executes, and a trial that reached any by name is stored with the digests of them all.
"""

import ast
import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import gymnasium as gym

from holler.experiments.fingerprint import ANY_ENV, ANY_MODULE, Fingerprint, is_own_file

_texts: dict[str, bytes] = {}  # as they were when executed
_executed: list[str] = []  # since the trial began
_registry: dict[str, Any] = {}  # before any of the user's code
_imported: dict[str, tuple[object, str]] = {}  # a module's spec, and its digest when first seen


def _roots() -> list[Path]:
    return [Path(entry).resolve() for entry in (*sys.path, ".")]


@functools.cache
def _digest(text: bytes) -> str:
    """Comments and layout do not count."""
    try:
        return Fingerprint(ast.dump(ast.parse(text))).digest
    except (SyntaxError, ValueError, RecursionError):
        return Fingerprint(text).digest


def watch() -> None:
    """Note the user's files that this process executes from now on."""
    roots = sorted(_roots(), reverse=True)  # a folder comes before its parent
    _registry.update(gym.registry)

    def hear(event: str, details: tuple[Any, ...]) -> None:
        if event == "exec" and is_own_file(file := getattr(details[0], "co_filename", "")):
            path = Path(file).resolve()
            # Relative, so that a copy of a project is checked against its own files.
            inside = (path.relative_to(root) for root in roots if path.is_relative_to(root))
            name = next(inside, path).as_posix()
            with suppress(OSError):
                _texts[name] = path.read_bytes()
                _executed.append(name)

    sys.addaudithook(hear)


@contextmanager
def recording(lookups: set[str]) -> Iterator[dict[str, str]]:
    """Give a dict that the end of the block fills with the digest of each file that it needed.

    A module runs only once in a worker, so later trials are known to need it by their `lookups`.
    """
    _executed.clear()
    files: dict[str, str] = {}
    yield files
    reachable = {part for name in _texts for part in name.removesuffix(".py").split("/")}
    reachable |= {ANY_MODULE} if gym.registry == _registry else {ANY_MODULE, ANY_ENV}
    if _executed or lookups & reachable:
        files |= {name: _digest(text) for name, text in sorted(_texts.items())}


def is_current(name: str, digest: str, remote: bool) -> bool:
    """Whether a recorded file is unchanged.

    One that is not here has changed, unless it may be the cluster's or a temporary one.
    """
    for root in _roots():
        if (path := root / name).is_file():
            return _digest(path.read_bytes()) == digest
    return remote or Path(name).is_absolute()


def edits_since_import(modules: set[str]) -> dict[str, str]:
    """Digests of the modules whose files, which workers load, are newer than our copies."""
    edits = {}
    for name in modules & sys.modules.keys() - {"__main__"}:
        spec = getattr(sys.modules[name], "__spec__", None)  # a reload makes a new one
        with suppress(OSError):
            digest = _digest(Path(getattr(spec, "origin", None) or "").read_bytes())
            if name not in _imported or _imported[name][0] is not spec:
                _imported[name] = spec, digest
            elif _imported[name][1] != digest:
                edits[name] = digest
    return edits
