"""Digest a trial's settings, so that changed ones never pass for the old.

A user's own functions and classes count by their bytecode and by the globals that it reads:
editing an agent changes the digest, and editing a comment or the rest of the script does not.
Installed libraries, and holler, count by name.
"""

import contextlib
import hashlib
import inspect
import random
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
_STDLIB = sysconfig.get_path("stdlib")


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
    installed = file.startswith(_STDLIB) or {"site-packages", "dist-packages"} & {*Path(file).parts}
    return file.endswith(".py") and not installed and module.partition(".")[0] != "holler"


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


class Fingerprint:
    """The digest of a value, and the user's own modules that it depends on."""

    def __init__(self, value: Any) -> None:
        self.modules: set[str] = set()
        self._hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each object, so no id is reused
        self._add(value)
        self.digest = self._hash.hexdigest()[:20]

    def _add(self, value: Any) -> None:
        if isinstance(value, np.generic):
            value = value.item()
        if type(value) in _PLAIN or isinstance(value, bytes | complex):
            self._hash.update(f"{value!r},".encode())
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
        names = sorted(set(_names(function.__code__)))
        read, scopes, entered = [], [function.__globals__], set()
        while scopes:  # `settings.SIZE` reads a global of another of the user's modules
            scope = scopes.pop()
            for value in (scope[name] for name in names if name in scope):
                read.append(value)
                if isinstance(value, ModuleType) and is_own(value.__name__):
                    self.modules.add(value.__name__)
                    scopes += [] if value in entered else [vars(value)]
                    entered.add(value)
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # a variable that is not yet assigned
                read.append(cell.cell_contents)
        return function.__code__, function.__defaults__, function.__kwdefaults__, read
