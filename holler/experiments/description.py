"""Expand a description into cells: one agent on one task, with every setting decided."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from holler._checks import whole
from holler.data.store import MAX_TRIALS
from holler.experiments import names
from holler.experiments.fingerprint import Fingerprint, describe
from holler.experiments.resolution import Settings, resolve
from holler.experiments.schema import SHARED_KEYS

DEFAULT_TRIALS = 10
MAX_CELLS = 10_000
MAX_TAG = 40  # characters of a grid's value in a name


@dataclass(frozen=True)
class Cell:
    """The trials of one agent on one task."""

    task: str
    agent: str
    trials: int
    setup: Settings  # all that a trial needs, with names turned into objects
    key: str  # the digest of `setup`
    modules: set[str]  # the user's own, which a remote worker lacks
    lookups: set[str]  # what its code reaches by name, which the digest cannot follow
    families: tuple[str, str]  # the names of the task and agent before grids expanded them


def expand(
    description: Mapping[str, Any], trials: int | None = None, seed: int | None = None
) -> list[Cell]:
    """List the cells of a checked description; `trials` and `seed` override its own."""
    overrides = {} if trials is None else {"trials": whole(trials, "trials", 1)}
    overrides |= {} if seed is None else {"seed": whole(seed, "seed")}
    for kind in ("tasks", "agents"):
        if not description.get(kind):
            raise ValueError(f"there are no {kind}; add a [{kind}.NAME] table")
    tasks, agents = description["tasks"], description["agents"]
    _check_size(len(tasks) * len(agents), 0)
    for name, agent in agents.items():
        with names.at(f"agents.{name}.tasks"):
            agent["tasks"] = names.respell("task", agent.get("tasks", {}), tasks)

    pairs = []
    for task, agent in itertools.product(tasks, agents):
        own = _merge(agents[agent], agents[agent]["tasks"].get(task, {}))
        if not own.get("skip"):
            shared = _merge(*map(_shared, (description, tasks[task], own)), overrides)
            pairs.append((task, agent, own, {"trials": DEFAULT_TRIALS} | shared))
    sizes = [_grid_size(tasks[task], own, own.get("metric", {})) for task, _, own, _ in pairs]
    _check_size(
        sum(sizes), sum(n * pair[3]["trials"] for n, pair in zip(sizes, pairs, strict=True))
    )

    cells: dict[tuple[str, str], Cell] = {}
    for task, agent, own, shared in pairs:
        shared = {"seed": description.get("seed", 0)} | shared
        for cell in _cells(task, tasks[task], agent, own, shared):
            if cells.setdefault((cell.task, cell.agent), cell) is not cell:
                raise ValueError(f"{cell.agent!r} on {cell.task!r} is described twice")
    if not cells:
        raise ValueError("every agent skips every task")
    return list(cells.values())


def select(cells: Sequence[Cell], tasks: Sequence[str], agents: Sequence[str]) -> list[Cell]:
    """The cells that filters name; the name of a grid stands for all of its points."""
    chosen = list(cells)
    for side, (kind, wanted) in enumerate((("task", tasks), ("agent", agents))):
        wanted = [wanted] if isinstance(wanted, str) else wanted
        valid = dict.fromkeys(n for c in cells for n in (c.families[side], getattr(c, kind)))
        if named := {names.known(kind, name, valid) for name in wanted}:
            chosen = [c for c in chosen if {c.families[side], getattr(c, kind)} & named]
    if not chosen:
        raise ValueError("none of those agents runs on any of those tasks")
    return chosen


def _check_size(cells: int, trials: int) -> None:
    if cells > MAX_CELLS:
        raise ValueError(f"there are over {MAX_CELLS:,} pairs of task and agent, grids included")
    if trials > MAX_TRIALS:
        raise ValueError(f"there are {trials:,} trials in all; the limit is {MAX_TRIALS:,}")


def _shared(table: Mapping[str, Any]) -> Settings:
    return {key: table[key] for key in SHARED_KEYS if key in table}


def _merge(*layers: Mapping[str, Any]) -> Settings:
    """Later layers win. A budget replaces one in either unit, and an argument a grid over it."""
    merged: Settings = {}
    for layer in layers:
        if "steps" in layer or "episodes" in layer:
            merged = {k: v for k, v in merged.items() if k not in ("steps", "episodes")}
        for one, other in (("args", "grid"), ("grid", "args")):
            if one in layer and other in merged:
                merged[other] = {k: v for k, v in merged[other].items() if k not in layer[one]}
        for key, value in layer.items():
            if key == "metric":
                value = _merge(merged.get(key, {}), value)
            elif isinstance(value, Mapping):
                value = {**merged.get(key, {}), **value}
            merged[key] = value
    return merged


def _grid_size(*tables: Mapping[str, Any]) -> int:
    return math.prod(len(values) for table in tables for values in table.get("grid", {}).values())


def _points(table: Mapping[str, Any]) -> Iterator[tuple[list[str], Settings]]:
    """Each point of a table's grid: its labels, and the arguments that it stands for."""
    grid, fixed = table.get("grid", {}), table.get("args", {})
    if both := grid.keys() & fixed.keys():
        raise ValueError(f"{min(both)!r} is in both args and grid")
    axes = (zip(_tags(name, values), values, strict=True) for name, values in grid.items())
    for point in itertools.product(*axes):
        arguments = {name: value for name, (_, value) in zip(grid, point, strict=True)}
        yield [tag for tag, _ in point], fixed | arguments


def _tags(name: str, values: Sequence[Any]) -> list[str]:
    """Values go by their number in the list where their text is long or cannot tell them apart."""
    texts = [str(describe(value)) for value in values]
    alike = len(set(texts)) < len(texts) and not all(map(np.isscalar, values))
    if alike or max(map(len, texts)) > MAX_TAG:
        texts = [f"#{i}" for i in range(1, len(texts) + 1)]
    return [f"{name}={text}" for text in texts]


def _label(name: str, settings: list[str]) -> str:
    printable = "".join(c if c.isprintable() else " " for c in ", ".join(settings))
    return f"{name} {printable}" if settings else name


def _cells(
    task: str, task_table: Settings, agent: str, agent_table: Settings, shared: Settings
) -> Iterator[Cell]:
    trials, metric = shared.pop("trials"), agent_table.get("metric", {})
    with names.at(f"agent {agent!r} on task {task!r}"):
        grids = itertools.product(_points(task_table), _points(agent_table), _points(metric))
        for (task_tags, env_args), (agent_tags, args), (metric_tags, metric_args) in grids:
            setup = shared | {
                "env": task_table.get("env", task),
                "env_args": env_args,
                "per_trial": task_table.get("per_trial", {}),
                "class": agent_table.get("class", agent),
                "args": args,
            }
            if "metric" in agent_table:
                setup["metric"] = {k: v for k, v in metric.items() if k != "grid"}
                setup["metric"]["args"] = metric_args
            labels = _label(task, task_tags), _label(agent, agent_tags + metric_tags)
            setup = resolve(setup)
            mark = Fingerprint(setup)
            yield Cell(
                *labels, trials, setup, mark.digest, mark.modules, mark.lookups, (task, agent)
            )
