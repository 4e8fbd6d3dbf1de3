"""Turn the names in a description into objects, and refuse misspelt ones with the nearest."""

import dataclasses
import difflib
import inspect
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

import holler
from holler.agents.loading import AGENTS


def _fold(name: object) -> str:
    return str(name).casefold().replace("-", "").replace("_", "")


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


def search_folder(folder: Path) -> None:
    """Let "module:name" find modules in this folder, without hiding installed ones."""
    if (entry := str(folder.resolve())) not in sys.path:
        sys.path.append(entry)


def _module(name: str) -> ModuleType:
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
    found = {key: value for key, value in vars(_module(home)).items() if callable(value)}
    if attribute not in found:
        raise unknown(f"name in module {home!r},", attribute, found)
    return found[attribute]


def find_agent(name: str | Callable[..., Any]) -> Callable[..., Any]:
    """One of holler's agents, in any letter case and with or without hyphens, or a user's."""
    if callable(name) or ":" in name:
        return find_callable(name)
    for known in AGENTS:
        if _fold(name).removeprefix("holler.") == _fold(known):
            return getattr(holler, known)
    raise unknown("agent", name, [*AGENTS, "module:Class"])


def find_env(name: str | Callable[..., Any]) -> EnvSpec | Callable[..., Any]:
    """A factory, or a registry entry that also works where the id was never registered."""
    if callable(name):
        return name
    home, colon, env_id = name.rpartition(":")
    members = vars(_module(home)) if colon else {}
    if env_id not in gym.registry:
        factories = [key for key, value in members.items() if callable(value)]
        if env_id in factories:
            return members[env_id]
        raise unknown("environment", env_id, [*gym.registry, *factories])
    spec = gym.registry[env_id]
    if not isinstance(spec.entry_point, str):
        return spec
    try:
        creator: Any = load_env_creator(spec.entry_point)
    except (ImportError, AttributeError, gym.error.Error) as error:
        raise ValueError(f"cannot load {env_id}: {error}") from error
    return dataclasses.replace(spec, entry_point=creator)


def check_arguments(target: Any, given: Iterable[str], reserved: Iterable[str] = ()) -> None:
    """Refuse keyword arguments that `target` does not take, or that the runner supplies."""
    given = list(given)
    for name in set(given) & set(reserved):
        raise ValueError(f"argument {name!r} is set by the runner; leave it out")
    extra = []
    if isinstance(target, EnvSpec):
        target, extra = target.entry_point, ["max_episode_steps", "disable_env_checker"]
    if (keywords := _keywords(target)) is not None:
        valid = [name for name in keywords + extra if name not in reserved]
        for name in given:
            if name not in valid:
                raise unknown("argument", name, valid)


def check_agent(cls: Callable[..., Any], args: Iterable[str], metric: bool) -> None:
    """Refuse an agent that cannot be made as a trial will make it."""
    supplied = ["seed", "metric"] if metric else ["seed"]
    check_arguments(cls, args, ["env", *supplied])
    try:
        with suppress(ValueError):  # compiled, with no signature
            inspect.signature(cls).bind(None, **dict.fromkeys([*supplied, *args]))
    except TypeError as error:
        call = ", ".join(["env", *(f"{name}=..." for name in [*supplied, *args])])
        raise ValueError(f"an agent is made as Class({call}), which fails: {error}") from None


def _keywords(target: Any) -> list[str] | None:
    """The keyword arguments that `target` takes, or None if it may take any."""
    # holler's own classes hand **kwargs on to their base; what others do with them is unknown.
    ours = inspect.isclass(target) and target.__module__.startswith("holler.")
    if ours and isinstance(getattr(target, "defaults", None), dict):  # a control task
        return ["render_mode", *target.defaults]
    names: list[str] = []
    for link in target.__mro__ if ours else [target]:
        try:
            parameters = inspect.signature(link).parameters.values()
        except (TypeError, ValueError):  # compiled, with no signature
            return None
        names += [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        if all(p.kind != p.VAR_KEYWORD for p in parameters):
            return names
    return None
