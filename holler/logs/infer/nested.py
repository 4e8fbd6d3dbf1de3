"""Lay out nested arrays as tables: find the runs, and the axis along which time passes."""

import re
from collections.abc import Iterator
from os.path import commonprefix
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holler.logs import names
from holler.logs.infer.joining import stacked
from holler.logs.table import Nested, Table, check_size, make_columns

_NAME_LISTS = {"names", "columns", "featurenames", "statenames", "observationnames", "obsnames"}
_ESSENTIAL = names.OBSERVATION | {"action", "actions", "reward", "rewards", "dones", "terminals"}
_RUN = re.compile(r"(episode|ep|demo|run|traj|trajectory|trial|rollout)[ _-]?\d+", re.IGNORECASE)
_WIDEST_CELL = 16  # a record whose arrays are all longer, and alike, is a run and not a row

Arrays = dict[str, NDArray[Any]]


def tabulate(tree: Nested, axes: str | None) -> Table:
    """Make one table of arrays or records. Runs that are kept apart are episodes."""
    for name in filter(_is_essential, pickled := [*map(names.tidy, tree.pickled)]):
        raise ValueError(f"{name} is pickled, and loading it could run code; save plain arrays")
    notes = [f"{name} is left out: it is pickled" for name in pickled]
    arrays = {name: array for name, array in _leaves(tree.content, axes) if array.ndim}
    for runs in (array.ravel() for array in arrays.values() if array.dtype == object):
        if len(runs) and all(_is_run(run, axes) for run in runs):
            inner = None if axes == "episodes,steps" else axes
            tables = (tabulate(Nested(tree.format, run), inner) for run in runs)
            return stacked({f"run {i}": table for i, table in enumerate(tables, 1)})
    if not arrays:
        advice = "; save a table as table2struct(T, 'ToScalar', true)" * ("MATLAB" in tree.format)
        raise ValueError(f"the file holds no arrays{advice}")
    lists = [arrays.pop(name) for name in list(arrays) if names.key(name) in _NAME_LISTS]
    if (axes := axes or _guess_axes(arrays)) != "steps":
        notes.append(f"the arrays' axes are read as {axes}")
        arrays = _turned(arrays) if axes == "columns,steps" else _unstacked(arrays, axes)
    named = list(_columns(arrays, [*_decoded(lists[0]).ravel()] if lists else [], notes))
    columns = make_columns(named)
    # A struct or a key that holds everything says nothing of one column.
    shared = commonprefix(list(columns)).rfind(".") + 1  # noqa: RUF071
    for column in columns.values():
        column.name = column.name[shared:]
    columns = {column.name: column for column in columns.values()}
    return Table(tree.format, columns, notes=notes, discrete=tree.discrete)


def _leaves(tree: Any, axes: str | None, name: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield each array under its path, as in ``arm.joint.pos``."""
    if getattr(getattr(tree, "dtype", None), "names", None):
        tree = {field: tree[field] for field in tree.dtype.names}
    if isinstance(tree, dict) and tree and all(k.isdigit() or _RUN.fullmatch(k) for k in tree):
        is_numbered = all(map(str.isdigit, tree))  # as pandas writes rows
        are_rows = is_numbered and not any(type(v) is list or np.ndim(v) for v in tree.values())
        if are_rows or all(_is_run(branch, axes) for branch in tree.values()):
            tree = [tree[key] for key in (tree if is_numbered else sorted(tree, key=names.natural))]
    if isinstance(tree, dict):
        check_size(columns=len(tree))
        for key, branch in tree.items():
            yield from _leaves(branch, axes, f"{name}.{key}" if name else key)
    elif isinstance(tree, list):
        yield name or "rows", pd.Series(tree, dtype=object).infer_objects().to_numpy()
    else:
        yield name, np.asarray(tree)


def _is_run(record: Any, axes: str | None) -> bool:
    if not isinstance(record, dict) or axes == "steps":
        return False
    arrays = dict(_leaves(record, axes))
    lengths = [len(array) for k, array in arrays.items() if array.ndim and k not in _NAME_LISTS]
    if len(lengths) < 2 or axes == "episodes,steps":
        return len(lengths) > 1
    is_row = any(_is_essential(name) and not array.ndim for name, array in arrays.items())
    return max(lengths) - 2 < min(lengths) > _WIDEST_CELL and not is_row


def _is_essential(name: str) -> bool:
    return not _ESSENTIAL.isdisjoint(names.words(name)[-1:]) and "episode" not in name


def _guess_axes(arrays: Arrays) -> str:
    """Of two axes, time is that with one more observation, or along which they change less."""
    seen = [a for n, a in arrays.items() if a.ndim > 1 and names.key(n) in names.OBSERVATION]
    acted = [a for name, a in arrays.items() if names.key(name).startswith("action")]
    if seen and acted and seen[0].ndim == 3 and seen[0].dtype.kind in "iuf" and seen[0].size:
        states, actions = seen[0], acted[0]
        if actions.ndim > 1 and states.shape[1] - actions.shape[1] in (0, 1):
            longer = np.subtract(states.shape[:2], actions.shape[:2])
            moves = [np.abs(np.diff(states, axis=axis)) for axis in (0, 1)]
            paces = [move.mean() if move.size else np.inf for move in moves]
            time = np.argmax(longer) if longer.any() else np.argmin(paces)
            return "episodes,steps" if time else "steps,episodes"
    rows = max((len(array) for array in arrays.values() if array.ndim == 1), default=0)
    is_turned = any(a.shape[1:] == (rows,) and len(a) < rows for a in arrays.values())
    return "columns,steps" if is_turned else "steps"


def _turned(arrays: Arrays) -> Arrays:
    """Turn round the matrices, but for any that has a row for each step already."""
    rows = max((array.shape[-1] for array in arrays.values()), default=0)
    return {k: a.T if a.ndim == 2 and a.shape[1] >= rows - 1 else a for k, a in arrays.items()}


def _unstacked(arrays: Arrays, axes: str) -> Arrays:
    """Put episodes, or the copies of a vector environment, one below another."""
    time = axes.split(",").index("steps")
    stacks = {k: np.moveaxis(array, time, 0) for k, array in arrays.items() if array.ndim > 1}
    if not stacks:
        raise ValueError(f"no array has the axes {axes}")
    leading = [a for k, a in stacks.items() if names.key(k) in names.OBSERVATION] or stacks.values()
    steps, runs = max(array.shape[:2] for array in leading)
    rows = {
        name: _padded(array, steps).swapaxes(0, 1).reshape(runs * steps, -1)
        for name, array in stacks.items()
        if array.size and array.shape[1] == runs and steps - len(array) in (0, 1)
    }
    return rows | {"trajectory": np.repeat(np.arange(runs), steps)}


def _padded(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """Add a blank for the last observation, from which no step was taken."""
    if len(array) == rows:
        return array
    dtype = np.float64 if array.dtype.kind in "biuf" else object
    return np.concatenate([array.astype(dtype), np.full((1, *array.shape[1:]), np.nan, dtype)])


def _decoded(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind == "S":
        return np.char.decode(array, errors="replace")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _columns(arrays: Arrays, titles: list[str], notes: list[str]) -> Iterator[tuple[str, Any]]:
    """Make a column of each array of the full length, or of each of its components."""
    arrays = {name: array for name, array in arrays.items() if array.size}
    rows, count = max(map(len, arrays.values()), default=0), 0
    for name, array in arrays.items():
        if len(array) < rows - 1:
            if _is_essential(name):
                raise ValueError(f"{name} has {len(array):,} rows, but another array has {rows:,}")
            notes.append(f"{names.tidy(name)} is left out: it has {len(array):,} rows of {rows:,}")
            continue
        check_size(rows, count := count + (width := array.size // len(array)))
        labels = [f"{name}[{i}]" for i in range(width)] if width > 1 else [name]
        if len(titles) == width > 1 and not name.lower().startswith("action"):
            labels = [f"next {title}" if "next" in name.lower() else title for title in titles]
        parts = _padded(_decoded(array), rows).reshape(rows, -1).T
        yield from zip(labels, (pd.Series(part, copy=False) for part in parts), strict=True)
