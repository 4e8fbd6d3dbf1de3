"""Which of the user's files a trial depends on, where its digest cannot tell.

A `Fingerprint` follows references. Code also reaches things by name: an import inside a function,
`gym.make(id)`, a path. A worker therefore notes the user's files that it executes or reads, and
a trial that may have needed them is stored with their digests.
"""

import ast
import functools
import hashlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import gymnasium as gym

from holler.experiments.fingerprint import ANY_DATA, ANY_ENV, ANY_MODULE, Fingerprint, is_installed

_SYSTEM = (
    *("/dev/", "/proc/", "/sys/", "/etc/", "/System/", "/Library/"),
    *(f"{top}/{part}/" for top in ("/usr", sys.base_prefix) for part in ("lib", "share")),
)

_texts: dict[str, bytes] = {}  # of source files, as they were when executed
_data: dict[str, str] = {}  # the digests of other files, as they were when first read
_written: set[str] = set()  # what trials write is no input
_events: set[str] = set()  # "exec" and "open", if this trial did so to a file of the user's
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


def _digest_file(path: Path) -> str:
    if path.is_dir():  # which data files it holds; code and descriptions come and go beside them
        names = [each.name for each in path.iterdir() if each.is_file()]
        return Fingerprint({n for n in names if not re.search(r"^\.|\.(py|toml)$", n)}).digest
    if path.suffix == ".py":
        return _digest(path.read_bytes())
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def _is_data(path: Path) -> bool:
    return path.is_file() or path.is_dir()  # not a device or a pipe, which reading would disturb


def watch() -> None:
    """Note the user's files that this process executes or reads from now on."""
    roots = sorted(_roots(), reverse=True)  # a folder comes before its parent
    _registry.update(gym.registry)

    def locate(file: str) -> tuple[Path, str]:
        """The name is relative, so that a copy of a project is checked against its own files."""
        path = Path(file).resolve()
        inside = (path.relative_to(root) for root in roots if path.is_relative_to(root))
        return path, next(inside, path).as_posix()

    def executed(file: str) -> None:
        if file.endswith(".py") and not is_installed(file):
            path, name = locate(file)
            _texts[name] = path.read_bytes()
            _events.add("exec")

    def opened(file: str, flags: int) -> None:
        if is_installed(file) or file.startswith(_SYSTEM) or re.search(r"\.pyc?(\.\d+)?$", file):
            return
        path, name = locate(file)
        if flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
            _written.update([name, Path(name).parent.as_posix()])
        elif _is_data(path) and not re.search(r"(^|/)\..", name):  # libraries' caches are hidden
            _events.add("open")
            if name not in _data:
                _data[name] = ""  # since reading it comes here again
                _data[name] = _digest_file(path)

    def hear(event: str, details: tuple[Any, ...]) -> None:
        if event in ("exec", "open", "os.listdir", "os.scandir"):
            with suppress(OSError, TypeError, ValueError, AttributeError):  # not a readable path
                if event == "exec":
                    executed(details[0].co_filename)
                elif event == "open":
                    opened(os.fsdecode(details[0]), details[2])
                elif not re.search("importlib|pkgutil", sys._getframe(1).f_code.co_filename):
                    opened(os.fsdecode(details[0] or "."), os.O_RDONLY)

    sys.addaudithook(hear)


@contextmanager
def recording(lookups: set[str]) -> Iterator[dict[str, str]]:
    """Give a dict that the end of the block fills with the digest of each file that it needed.

    A worker loads most files only once, so later trials are judged by their `lookups`.
    """
    _events.clear()
    files: dict[str, str] = {}
    yield files
    reachable = {part for name in _texts for part in name.removesuffix(".py").split("/")}
    reachable |= {ANY_MODULE} if gym.registry == _registry else {ANY_MODULE, ANY_ENV}
    if "exec" in _events or lookups & reachable:
        files |= {name: _digest(text) for name, text in sorted(_texts.items())}
    if "open" in _events or ANY_DATA in lookups:
        files |= {name: digest for name, digest in _data.items() if digest and name not in _written}


def is_current(name: str, digest: str, remote: bool) -> bool:
    """Whether a recorded file is unchanged.

    One that is not here has changed, unless it may be the cluster's or a temporary one.
    """
    found = [path for root in _roots() if _is_data(path := root / name)]
    if found:  # a folder's name, such as ".", may be under several roots
        return digest in map(_digest_file, found if found[0].is_dir() else found[:1])
    return remote or Path(name).is_absolute()


def edits_since_import(modules: set[str]) -> dict[str, str]:
    """Digests of the modules whose files, which workers load, are newer than our copies."""
    edits = {}
    for name in modules & sys.modules.keys() - {"__main__"}:
        spec = getattr(sys.modules[name], "__spec__", None)  # a reload makes a new one
        with suppress(OSError):
            digest = _digest_file(Path(getattr(spec, "origin", None) or ""))
            if name not in _imported or _imported[name][0] is not spec:
                _imported[name] = spec, digest
            elif _imported[name][1] != digest:
                edits[name] = digest
    return edits
