"""Find what a user's names stand for, and refuse misspelt ones with the nearest."""

import dataclasses
import difflib
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

import holler
from holler.loading import CLASS_NAMES, is_agent


def _fold(name: object) -> str:
    return str(name).casefold().replace("-", "").replace("_", "")


def known(what: str, name: str, valid: Collection[str]) -> str:
    """The valid name that `name` is, whatever its letter case and with "-" or "_" alike."""

    def plain(text: str) -> str:  # hyphens stay, since one may be a minus sign
        return text.strip().casefold().replace("_", "-")

    same = [name] if name in valid else [each for each in valid if plain(each) == plain(name)]
    if len(same) != 1:
        raise unknown(what, name, valid)
    return same[0]


def respell(what: str, table: Mapping[str, Any], valid: Collection[str]) -> dict[str, Any]:
    """The table under the valid spellings of its keys."""
    spelt = {}
    for key, value in table.items():
        if (name := known(what, key, valid)) in spelt:
            raise ValueError(f"{what} {name!r} is given twice, in two spellings")
        spelt[name] = value
    return spelt


def unknown(what: str, name: object, valid: Iterable[str]) -> ValueError:
    """The error for a name that is not among the valid ones."""
    folded = {_fold(choice): choice for choice in valid}
    # An id without its namespace means that id, even if another is nearer in spelling.
    namespaced = [choice for choice in folded if choice.endswith(f"/{_fold(name)}")]
    if nearest := namespaced or difflib.get_close_matches(_fold(name)[:200], folded, n=1):
        return ValueError(f"unknown {what} {name!r}; did you mean {folded[nearest[0]]!r}?")
    if not 0 < len(folded) <= 20:
        return ValueError(f"unknown {what} {name!r}")
    return ValueError(f"unknown {what} {name!r}; choose from {', '.join(folded.values())}")


@contextmanager
def at(place: str) -> Iterator[None]:
    """Say where in a description a mistake is."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error.__cause__


def search_folder(folder: Path) -> None:
    """Let "module:name" find modules in this folder, without hiding installed ones."""
    if (entry := str(folder.resolve())) not in sys.path:
        sys.path.append(entry)


def _module(name: str) -> ModuleType:
    if name.endswith(".py") or {"/", "\\"} & {*name}:
        raise ValueError(f"{name!r} is a file; name its module as `import` would, with no .py")
    search_folder(Path.cwd())
    try:
        return import_module(name)
    except Exception as error:  # a user's module can raise anything
        raise ValueError(f"cannot import {name!r}: {type(error).__name__}: {error}") from error


def find_callable(name: str | Callable[..., Any]) -> Callable[..., Any]:
    """The function or class that "module:name" stands for."""
    if callable(name):
        return name
    home, colon, attribute = name.partition(":")
    if not colon:
        raise ValueError(f"{name!r} must have the form 'module:name'")
    module = _module(home)
    if callable(found := getattr(module, attribute, None)):
        return found
    raise unknown(f"name in module {home!r},", attribute, _callables(module))


def _callables(module: ModuleType) -> list[str]:
    return [key for key, value in vars(module).items() if callable(value)]


def find_agent(name: str | Callable[..., Any]) -> Callable[..., Any]:
    """One of holler's agents, in any letter case and with or without hyphens, or a user's."""
    if callable(name) or ":" in name:
        return find_callable(name)
    for known in CLASS_NAMES:
        if _fold(name).removeprefix("holler.") == _fold(known) and is_agent(known):
            return getattr(holler, known)
    raise unknown("agent", name, [*filter(is_agent, CLASS_NAMES), "module:Class"])


def _register_dm_control() -> None:
    """Shimmy registers these tasks as it is imported, and says nothing if it cannot."""
    if missing := [name for name in ("dm_control", "shimmy") if find_spec(name) is None]:
        raise ValueError(f"DeepMind Control's tasks need: pip install {' '.join(missing)}")
    _module("shimmy")


def find_env(name: str | Callable[..., Any]) -> EnvSpec | Callable[..., Any]:
    """A factory, or a registry entry that also works where the id was never registered."""
    if callable(name):
        return name
    home, colon, env_id = name.rpartition(":")
    if _fold(env_id).startswith("dmcontrol/"):
        _register_dm_control()
    factories = _callables(_module(home)) if colon else []
    env_id = known("environment", env_id, [*gym.registry, *factories])
    if env_id not in gym.registry:
        return find_callable(f"{home}:{env_id}")
    spec = gym.registry[env_id]
    if not isinstance(spec.entry_point, str):
        return spec
    try:
        creator: Any = load_env_creator(spec.entry_point)
    except (ImportError, AttributeError, gym.error.Error) as error:
        raise ValueError(f"cannot load {env_id}: {error}") from error
    # No trial uses the vector entry point, so its path stays out of the digest.
    return dataclasses.replace(spec, entry_point=creator, vector_entry_point=None)
