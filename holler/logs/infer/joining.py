"""Join tables by the names of their columns: one below another, or side by side."""

from collections import Counter
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from holler.logs import names
from holler.logs.infer.roles import find_timeline, may_be_sensor
from holler.logs.request import Request
from holler.logs.table import Column, Table, check_size


def joined(tables: dict[str, Table], request: Request) -> Table:
    """Join files. They lie side by side if they share only what tells the time or the episode."""
    first, *_ = parts = list(tables.values())
    if len(parts) == 1:
        return first
    _name_after_files(tables, request)
    table = stacked(tables)
    ids, timeline = find_timeline(table, request, list(table.columns.values()))
    frame = {names.bare_key(c.name) for c in ids + timeline.columns if c not in table.parts}
    _require_same_units(tables, request, frame)
    keys = [set(map(names.bare_key, part.columns)) for part in parts]
    signals = [name for own in keys for name in own - frame]
    is_apart = len(signals) == len(set(signals)) and not any(map(str.isdigit, signals))
    if not (is_apart and all(own > frame for own in keys)):
        found = [c.name for c in table.columns.values() if c.lacking and may_be_sensor(c)]
        if not request.state and all({*map(names.bare_key, found)} - frame - own for own in keys):
            advice = "give a column the same name in each, or name the state"
            raise ValueError(f"no file has all of {names.listing(found)}; {advice}")
        return table
    table.notes.append("the files share no signal, so they are read side by side")
    for column in table.columns.values():
        column.lacking = ""
    blocks = [c.cells.to_numpy() for c in table.columns.values() if names.bare_key(c.name) in frame]
    if any(part.rows != first.rows for part in parts) or any(
        (block.reshape(len(parts), -1) != block[: first.rows]).any() for block in blocks
    ):
        return replace(table, parts=[], is_sparse=True)
    for column in table.columns.values():
        column.keep(np.argmin(column.blank) // first.rows * first.rows + np.arange(first.rows))
    return replace(table, parts=first.parts, restarts=first.restarts)


def stacked(tables: dict[str, Table]) -> Table:
    """Put tables one below another. Names match by their keys, but for such as T beside t."""
    titles, parts = list(tables), list(tables.values())
    if len(parts) == 1:
        return parts[0]
    twice = {k for p in parts for k, n in Counter(map(names.key, p.columns)).items() if n > 1}
    starts = np.cumsum([0, *(part.rows for part in parts)])
    found: dict[tuple[str, str], dict[int, Column]] = {}
    for i, part in enumerate(parts):
        for name, column in part.columns.items():
            found.setdefault((key := names.key(name), name * (key in twice)), {})[i] = column
    check_size(starts[-1], len(found))
    columns = {}
    for alike in found.values():
        whole = pd.concat(_cells(c).set_axis(c.cells.index + starts[i]) for i, c in alike.items())
        mark = max(alike.values(), key=lambda column: column.cells.dtype.kind == "O").decimal
        name, unit = (first := next(iter(alike.values()))).name, first.unit
        lacking = next((title for i, title in enumerate(titles) if i not in alike), "")
        columns[name] = Column(name, whole.reindex(range(starts[-1])), mark, None, lacking, unit)
    owners = np.repeat(np.arange(len(parts)), np.diff(starts))
    places = [part.locate for part in parts]
    inner = [p.parts[0].numbers if p.parts else np.zeros(p.rows) for p in parts]
    return Table(
        f"{len(parts):,} parts: " + "; ".join(dict.fromkeys(part.format for part in parts)),
        columns,
        lambda row: f"{titles[(i := owners[row])]}, {places[i](row - starts[i])}",
        [start + row for start, part in zip(starts, parts, strict=False) for row in part.restarts],
        [f"{title}: {note}" for title, part in tables.items() for note in part.notes],
        parts[0].discrete,
        [Column("file or run", pd.Series(starts[owners] + np.concatenate(inner)))],
    )


def _cells(column: Column) -> "pd.Series[Any]":
    """Return the cells, with numbers read under their own file's decimal mark and unit."""
    if column.cells.dtype.kind != "O" or column.kind != "numbers" or not column.decimal:
        return column.cells
    return column.cells.astype(object).where(column.unusable, column.numbers)


def _name_after_files(tables: dict[str, Table], request: Request) -> None:
    """If the action names a file and no column, each file's name is that of its one signal."""
    stems = [PurePath(title).name.partition(".")[0] for title in tables]
    own = {name for table in tables.values() for name in table.columns}
    if names.any_of(request.action_names, stems) and not names.any_of(request.action_names, own):
        for stem, table in zip(stems, tables.values(), strict=True):
            if len(own) <= 2:
                table.columns[stem] = replace(table.columns.popitem()[1], name=stem)
            else:  # with a quality, as a historian writes it
                table.columns.setdefault("tag", Column("tag", pd.Series([stem] * table.rows)))


def _require_same_units(tables: dict[str, Table], request: Request, frame: set[str]) -> None:
    """Refuse a column that files give in different units, unless it is known to be unused."""
    asked = [*request.action_names, *request.state, *request.reward, *request.next_state]
    seen: dict[str, tuple[Column, str]] = {}
    for title, table in tables.items():
        own = Counter(map(names.bare_key, table.columns))  # a file may have both °C and °F
        for name, column in table.columns.items():
            other, there = seen.setdefault(bare := names.bare_key(name), (column, title))
            units = {names.key(c.unit) for c in (other, column) if c.unit}
            differs = names.key(other.name) != names.key(name) or len(units) > 1
            is_used = not request.state or bare in frame or names.any_of(asked, [name])
            if differs and is_used and own[bare] == 1:
                theirs, ours = (f"{names.bare(c.name)} ({c.unit or '?'})" for c in (other, column))
                raise ValueError(
                    f"the files differ in a unit: {there} has {theirs!r}, but {title} has "
                    f"{ours!r}; convert one, and give both the same name"
                )
