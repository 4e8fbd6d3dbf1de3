"""Digest a trial's settings, so that changed ones never pass for the old.

A user's own functions and classes count by their bytecode and by the globals that it reads:
editing an agent changes the digest, and editing a comment or the rest of the script does not.
Installed libraries, and holler, count by name. `sources` covers what code reaches by name.
"""

import contextlib
import dis
import functools
import hashlib
import inspect
import itertools
import os
import random
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec

_PLAIN = type(None), bool, int, float, str
_LIBRARIES = sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]) + os.sep
# Lookups of a name that may be computed.
ANY_MODULE, ANY_ENV, ANY_DATA = "any module", "any environment", "any data file"


def describe(value: Any) -> Any:
    """The settings as JSON values, for people to read."""
    if isinstance(value, np.ndarray | np.generic):
        return describe(value.tolist()) if value.size <= 1000 else f"array of shape {value.shape}"
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, Mapping):
        return {str(key): describe(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [describe(entry) for entry in value]
    if isinstance(value, EnvSpec):
        return value.id
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{_home(named)}:{named.__qualname__}"


def _home(named: Any) -> str:
    """Its module. Ours go by where users import them, so that moving a file changes no digest."""
    module = str(getattr(named, "__module__", None))
    if not module.startswith("holler."):
        return module
    return "holler.envs" if module.startswith("holler.envs.") else "holler"


def is_own(module: str | None) -> bool:
    """Whether a module is the user's, rather than installed."""
    if module in (None, "__main__") or module not in sys.modules:
        return True
    file = getattr(sys.modules[module], "__file__", None) or ""
    return file.endswith(".py") and not is_installed(file)


def is_installed(file: str) -> bool:
    """Whether a file belongs to Python, a library or holler."""
    return file.startswith(_LIBRARIES) or "site-packages" in file or "dist-packages" in file


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


@functools.lru_cache(10_000)
def _scan(code: CodeType, package: str) -> tuple[list[str], set[str], set[str]]:
    """The names that code reads, those that it uses other than before a dot, and its lookups."""
    names = {name for inner in _codes(code) for name in inner.co_names}
    steps = [step for inner in _codes(code) for step in dis.get_instructions(inner)]
    steps = [step for step in steps if step.opname != "EXTENDED_ARG"]
    bare, lookups = set(), set()
    for step, after in itertools.pairwise(steps):
        if step.opname == "IMPORT_NAME":
            lookups.add(step.argval.partition(".")[0] or package)
        elif step.opcode in dis.hasname and after.opname not in ("LOAD_ATTR", "LOAD_METHOD"):
            bare.add(step.argval)
        elif isinstance(step.argval, str) and re.search(r"-v\d+$", step.argval):
            lookups.add(ANY_ENV)
    if names & {"import_module", "__import__", "globals"}:
        lookups.add(ANY_MODULE)
    if any(name.startswith("make") for name in names):  # gym.make, make_vec, make_vec_env
        lookups.add(ANY_ENV)
    return sorted(names), bare, lookups


class Fingerprint:
    """The digest of a value, and the user's own modules that it depends on.

    `lookups` names the top-level modules that it may use in ways which the digest cannot follow.
    """

    def __init__(self, value: Any) -> None:
        self.modules: set[str] = set()
        self.lookups: set[str] = set()
        self._hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each object, so no id is reused
        self._add(value)
        self.digest = self._hash.hexdigest()[:20]

    def _add(self, value: Any) -> None:
        if isinstance(value, np.generic):
            value = value.item()
        if type(value) in _PLAIN or isinstance(value, bytes | complex):
            self._hash.update(f"{value!r},".encode())
            if isinstance(value, str) and (path := re.fullmatch(r"(\w+)[.:]\S+", value)):
                self.lookups.add(path[1])  # "module:name", which a library may load
        elif type(value) in (list, tuple):
            self._hash.update(b"[")
            for entry in value:
                self._add(entry)
            self._hash.update(b"]")
        elif type(value) is dict:
            self._add(sorted(value.items(), key=lambda item: str(describe(item[0]))))
        elif isinstance(value, set | frozenset):
            self._add(sorted(value, key=repr))
        elif id(value) in self._seen:
            self._add(self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            self._add(self._parts(value))

    def _parts(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype != object:
            return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).digest()
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_consts
        if isinstance(value, ModuleType):
            self.lookups.add(value.__name__.partition(".")[0])  # any part of it may be read
            return value.__name__
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
            return type(value)  # its state differs in every process
        if isinstance(value, Space):  # it gains a generator when it is first sampled
            return type(value), vars(value) | {"_np_random": None}
        if isinstance(value, FunctionType | type):
            if not is_own(value.__module__):
                return describe(value)
            self.modules.add(value.__module__)
            return self._class(value) if isinstance(value, type) else self._function(value)
        with contextlib.suppress(Exception):  # what cannot be pickled counts by its type
            if hasattr(value, "__wrapped__"):
                return value.__wrapped__
            recipe = value.__reduce_ex__(4)
            return [list(part) if isinstance(part, Iterator) else part for part in recipe]
        return describe(value)

    def _class(self, cls: type) -> Any:
        # Python keeps line numbers and caches in the other underscored attributes.
        members = vars(cls).items()
        return cls.__bases__, {k: v for k, v in members if k[:2] != "__" or inspect.isfunction(v)}

    def _function(self, function: FunctionType) -> Any:
        names, bare, lookups = _scan(function.__code__, str(function.__module__).partition(".")[0])
        self.lookups |= lookups | {ANY_DATA}
        read, scopes, entered = [], [function.__globals__], set()
        while scopes:  # `settings.SIZE` reads a global of another of the user's modules
            scope = scopes.pop()
            for name, value in ((name, scope[name]) for name in names if name in scope):
                followed = isinstance(value, ModuleType) and name not in bare
                read.append(value.__name__ if followed else value)
                if isinstance(value, ModuleType) and is_own(value.__name__):
                    self.modules.add(value.__name__)
                    scopes += [] if value in entered else [vars(value)]
                    entered.add(value)
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # a variable that is not yet assigned
                read.append(cell.cell_contents)
        return function.__code__, function.__defaults__, function.__kwdefaults__, read
