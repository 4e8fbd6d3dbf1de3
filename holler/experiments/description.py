"""Expand a description into cells: one agent on one task, with every setting decided."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import holler
from holler.experiments import names
from holler.experiments.controls import CONTROLS
from holler.experiments.fingerprint import Fingerprint, describe
from holler.experiments.schema import SHARED_KEYS, checked

DEFAULT_TRIALS = 10
MAX_CELLS = 10_000
MAX_TRIALS = 200_000

Table = dict[str, Any]


@dataclass(frozen=True)
class Cell:
    """The trials of one agent on one task."""

    task: str
    agent: str
    trials: int
    setup: Table  # all that a trial needs, with names turned into objects
    key: str  # the digest of `setup`
    modules: frozenset[str]  # the user's own, which a remote worker lacks
    families: tuple[str, str]  # the names of the task and agent before grids expanded them

    @classmethod
    def of(cls, task: str, agent: str, trials: int, setup: Table, *families: str) -> "Cell":
        """Check a setup, resolve its names and digest it."""
        setup = _resolve(setup)
        mark = Fingerprint(setup)
        task_family, agent_family = families or (task, agent)
        modules = frozenset(mark.modules)
        return cls(task, agent, trials, setup, mark.digest, modules, (task_family, agent_family))


def expand(
    description: Mapping[str, Any], trials: int | None = None, seed: int | None = None
) -> list[Cell]:
    """Check a whole description and list its cells; `trials` and `seed` override its own."""
    overrides = {k: v for k, v in {"trials": trials, "seed": seed}.items() if v is not None}
    description, overrides = checked(description), checked(overrides)
    for kind in ("tasks", "agents"):
        if not description.get(kind):
            raise ValueError(f"there are no {kind}; add a [{kind}.NAME] table")
    tasks, agents = description["tasks"], description["agents"]
    _check_size(len(tasks) * len(agents), 0)
    for name, agent in agents.items():
        for task in sorted(agent.get("tasks", {}).keys() - tasks.keys()):
            raise ValueError(f"agents.{name}.tasks: {names.unknown('task', task, tasks)}")

    pairs = []
    for task, agent in itertools.product(tasks, agents):
        own = _merge(agents[agent], agents[agent].get("tasks", {}).get(task, {}))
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
        for name in wanted:
            if name not in valid:
                raise names.unknown(kind, name, valid)
        if wanted:
            chosen = [c for c in chosen if {c.families[side], getattr(c, kind)} & {*wanted}]
    if not chosen:
        raise ValueError("none of those agents runs on any of those tasks")
    return chosen


def _check_size(cells: int, trials: int) -> None:
    if cells > MAX_CELLS:
        raise ValueError(f"there are over {MAX_CELLS:,} pairs of task and agent, grids included")
    if trials > MAX_TRIALS:
        raise ValueError(f"there are {trials:,} trials in all; the limit is {MAX_TRIALS:,}")


def _shared(table: Mapping[str, Any]) -> Table:
    return {key: table[key] for key in SHARED_KEYS if key in table}


def _merge(*layers: Mapping[str, Any]) -> Table:
    """Later layers win. A budget replaces one in either unit, and an argument a grid over it."""
    merged: Table = {}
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


def _points(table: Mapping[str, Any]) -> Iterator[tuple[list[str], Table]]:
    """Each point of a table's grid: its labels, and the arguments that it stands for."""
    grid, fixed = table.get("grid", {}), table.get("args", {})
    for name in sorted(grid.keys() & fixed.keys()):
        raise ValueError(f"{name!r} is in both args and grid")
    for values in itertools.product(*grid.values()):
        point = dict(zip(grid, values, strict=True))
        yield [f"{name}={describe(value)!s:.40}" for name, value in point.items()], fixed | point


def _label(name: str, settings: list[str]) -> str:
    printable = "".join(c if c.isprintable() else " " for c in ", ".join(settings))
    return f"{name} {printable}" if settings else name


def _cells(
    task: str, task_table: Table, agent: str, agent_table: Table, shared: Table
) -> Iterator[Cell]:
    trials, metric = shared.pop("trials"), agent_table.get("metric", {})
    with _at(f"agent {agent!r} on task {task!r}"):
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
            yield Cell.of(*labels, trials, setup, task, agent)


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error.__cause__


def _resolve(setup: Table) -> Table:
    """Everything that can be refused without running a trial is refused here."""
    if ("steps" in setup) == ("episodes" in setup):
        raise ValueError("give one budget, as either steps or episodes")
    setup = setup | {
        "env": names.find_env(setup["env"]),
        "class": names.find_agent(setup["class"]),
        "holler": holler.__version__,
    }
    for name in sorted(setup["env_args"].keys() & setup["per_trial"].keys()):
        raise ValueError(f"{name!r} is in both args and per_trial")
    names.check_arguments(setup["env"], [*setup["env_args"], *setup["per_trial"]])
    names.check_agent(setup["class"], setup["args"], "metric" in setup)
    if "record" in setup:
        setup["record"] = names.find_callable(setup["record"])
    if "function" in (evaluation := setup.get("evaluation", {})):
        setup["evaluation"] = evaluation | {"function": names.find_callable(evaluation["function"])}
    elif isinstance(evaluation.get("until"), str):
        raise ValueError("evaluation.until must be a number, or name a result of its function")
    elif (
        "evaluation" in setup
        and not hasattr(cls := setup["class"], "predict")
        and isinstance(cls, type)
    ):
        raise ValueError(f"{cls.__name__} cannot be evaluated, because it has no predict()")
    if "metric" in setup:
        with _at("metric"):
            setup["metric"] = _resolve_metric(setup)
    return setup


def _resolve_metric(setup: Table) -> Table:
    metric = {"episodes": 1} | setup["metric"]
    if metric["episodes"] >= setup.get("episodes", math.inf):
        raise ValueError(f"collecting {metric['episodes']} episodes leaves none for the agent")
    names.check_arguments(holler.Holler, metric["args"], ["seed"])
    names.check_arguments(holler.collect, metric.get("collect", {}), ["env", "seed", "episodes"])
    if control := metric.get("control"):
        if callable(control) or ":" in control:
            metric["control"] = names.find_callable(control)
        elif control not in CONTROLS:
            raise names.unknown("control", control, CONTROLS)
    return metric
