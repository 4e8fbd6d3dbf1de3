"""A log as named columns, whichever format it came in."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.logs import cells
from holler.logs.names import distinct, key, tidy

MAX_BYTES = 2_000_000_000
MAX_OBJECT_BYTES = 200_000_000  # of a format that is parsed into Python objects, ten times its size
MAX_ROWS = 5_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 100_000_000

Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]


class TooLarge(ValueError):
    """A log is past a limit, which is no sign of damage."""


def check_size(
    rows: int = 0, columns: int = 0, size: int = 0, *, cells: int = 0, objects: int = 0
) -> None:
    """Refuse a log that is past a limit."""
    for found, limit, what in (
        (size, MAX_BYTES, "bytes"),
        (objects, MAX_OBJECT_BYTES, "bytes in this format"),
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (cells or rows * columns, MAX_CELLS, "cells"),
    ):
        if found > limit:
            raise TooLarge(f"the log is past the limit of {limit:,} {what}; use a part of it")


def thinned(values: NDArray[Any]) -> NDArray[Any]:
    """Return enough values to stand for all, from all over."""
    return values[:: len(values) // 20_000 | 1]


@dataclass(eq=False)
class Column:
    """One column's cells, read on demand. A missing cell is NaN or None."""

    name: str
    cells: "pd.Series[Any]"
    decimal: str | None = "."  # the file's decimal mark, if it shows one
    origin: Rows | None = None  # each cell's row in the source, if that is not its own

    @cached_property
    def sample(self) -> list[str]:
        """Some cells that hold something, from all over the column."""
        rows = np.flatnonzero(self.cells.notna())
        texts = map(tidy, self.cells.iloc[rows[:: len(rows) // 300 + 1]])
        return [text for text in texts if text not in cells.MISSING]

    @cached_property
    def kind(self) -> Literal["empty", "numbers", "switch", "moments", "words"]:
        """What the cells hold. A column of numbers stays one however bad many of them are."""
        if self.cells.dtype.kind in "biufmM" and not self.blank.all():
            return "moments" if self.cells.dtype.kind in "mM" else "numbers"
        if not self.sample:
            return "empty"
        texts = [text for text in self.sample if text.lower() not in cells.NO_NUMBER]
        labels = [cells.label(text) for text in texts]
        is_truth = sum(label in cells.TRUTH for label in labels) > 0.75 * len(labels)
        if is_truth or (labels and all(label in cells.SWITCH for label in labels)):
            return "switch"
        for some in (texts, set(texts)):  # a sensor may say ERROR more often than not
            if sum(map(self._is_number, some)) > len(some) / 2:
                return "numbers"
        return "moments" if sum(map(cells.is_moment, texts)) > len(texts) / 2 else "words"

    @cached_property
    def numbers(self) -> Floats:
        """The cells as numbers, with NaN for each that is missing, infinite or unreadable."""
        if self.kind == "moments":
            return cells.seconds(self.cells)
        if self.cells.dtype.kind in "biuf":
            filler = {} if isinstance(self.cells.dtype, np.dtype) else {"na_value": np.nan}
            values = self.cells.to_numpy(np.float64, **filler)  # type: ignore[call-overload]
        elif self.kind == "switch":
            words = cells.SWITCH | {"0": 0.0, "1": 1.0}
            values = self._map(lambda cell: words.get(cells.label(cell), math.nan), math.nan)
        else:
            values = self._map(self._number, math.nan)
        return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values

    @cached_property
    def blank(self) -> Mask:
        """Which cells hold nothing."""
        if self.cells.dtype.kind != "O":
            return self.cells.isna().to_numpy()
        nothing = {*cells.MISSING, *(cells.NO_NUMBER if self.kind != "words" else ())}
        return self._map(lambda cell: str(cell).strip().lower() in nothing, True)

    @cached_property
    def labels(self) -> tuple[Rows, list[str]]:
        """Number the distinct cells, with -1 for blanks, and give each its commonest spelling."""
        codes, found = pd.factorize(self.cells)
        if self.cells.dtype.kind != "O":
            return codes, [_spelled(cell) for cell in found]
        spelled = [_spelled(cell) for cell in found]
        merged = pd.factorize(np.array([cells.label(text) for text in spelled], dtype=object))[0]
        by_count = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")
        commonest = {merged[i]: spelled[i] for i in by_count[::-1]}
        codes = np.where(self.blank, -1, np.append(merged, -1)[codes])
        return codes, [commonest[code] for code in range(len(commonest))]

    def keep(self, rows: Rows) -> None:
        """Free all cells but these. Row -1 gives a blank."""
        self.cells = self.cells.reindex(rows).reset_index(drop=True)
        self.origin = rows if self.origin is None else self.origin[rows]
        for cached in ("numbers", "blank", "labels"):
            vars(self).pop(cached, None)

    def _map(self, read: Callable[[Any], Any], missing: Any) -> NDArray[Any]:
        codes, found = pd.factorize(self.cells)
        return np.array([*map(read, found), missing])[codes]

    def _is_number(self, text: str) -> bool:
        """Under either decimal mark, so that a column which mixes them is not taken for text."""
        bare = text.removesuffix(self._spelling[1])
        return any(math.isfinite(cells.number(bare, mark)) for mark in ".,")

    def _number(self, cell: object) -> float:
        if isinstance(cell, int | float) and abs(cell) < 1e308:
            return float(cell)
        mark, unit = self._spelling
        return cells.number(str(cell).strip().removesuffix(unit), mark)

    @cached_property
    def _spelling(self) -> tuple[str, str]:
        """The column's decimal mark, which is the file's unless it reads fewer cells, and unit."""
        unit = Counter(map(cells.unit, self.sample)).most_common(1)[0][0] if self.sample else ""
        texts = [text.removesuffix(unit) for text in self.sample]
        read = {mark: np.array([cells.number(text, mark) for text in texts]) for mark in ".,"}
        unread = {mark: np.isnan(values).sum() for mark, values in read.items()}
        differ = np.flatnonzero(~np.isclose(read["."], read[","], equal_nan=True))
        if self.decimal is None and unread["."] == unread[","] and len(differ):
            raise ValueError(
                f"{texts[differ[0]]!r} in column {self.name!r} may have a decimal or a thousands "
                "mark; set decimal to ',' or '.'"
            )
        return min(".,", key=lambda mark: (unread[mark], mark != self.decimal)), unit


@dataclass
class Table:
    """Columns of equal length, and what is known of where their rows came from."""

    format: str
    columns: dict[str, Column]
    locate: Callable[[int], str] = "row {}".format  # as the user's editor or data frame counts
    restarts: list[int] = field(default_factory=list)  # rows known to follow no earlier row
    notes: list[str] = field(default_factory=list)
    discrete: bool | None = None  # whether the actions are labels, if the format says
    parts: list[Column] = field(default_factory=list)  # which file or run each row is from
    rows: int = field(init=False)

    def __post_init__(self) -> None:
        self.rows = max((len(column.cells) for column in self.columns.values()), default=0)
        if self.rows == 0:
            raise ValueError("the log has no rows of data")

    def place(self, column: Column, row: int) -> str:
        """Say where a cell came from."""
        return self.locate(row if column.origin is None else column.origin[row])

    def keep(self, rows: Rows) -> None:
        """Drop all rows but these."""
        for column in [*self.columns.values(), *self.parts]:
            column.keep(rows)
        self.restarts, self.rows = np.searchsorted(rows, self.restarts).tolist(), len(rows)


def joined(tables: dict[str, Table]) -> Table:
    """Put tables one below another, matching their columns by name."""
    titles, parts = list(tables), list(tables.values())
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *(part.rows for part in parts)])
    found: dict[str, dict[int, Column]] = {}
    for start, part in zip(starts, parts, strict=False):
        for name, column in part.columns.items():
            alike = found.setdefault(key(name), {})
            (found.setdefault(f"={name}", {}) if start in alike else alike)[start] = column
    check_size(starts[-1], len(found))
    columns = {}
    for alike in found.values():
        pieces = [c.cells.set_axis(c.cells.index + start) for start, c in alike.items()]
        mark = max(alike.values(), key=lambda column: column.cells.dtype.kind == "O").decimal
        name = next(iter(alike.values())).name
        columns[name] = Column(name, pd.concat(pieces).reindex(range(starts[-1])), mark)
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


def make_columns(
    named: Iterable[tuple[object, "pd.Series[Any]"]], decimal: str | None = "."
) -> dict[str, Column]:
    """Name the columns distinctly, and give each part of a vector or a dict a column of its own."""
    pairs = list(named)
    columns: list[Column] = []
    for name, (_, series) in zip(distinct([name for name, _ in pairs]), pairs, strict=True):
        for column in _components(Column(name, series, decimal)):
            columns.append(column)
            check_size(len(series), len(columns))
    for name, column in zip(distinct([column.name for column in columns]), columns, strict=True):
        column.name = name
    return {column.name: column for column in columns}


def _spelled(cell: object) -> str:
    return tidy(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _vector(cell: object) -> Any:
    if isinstance(cell, str):
        return cells.vector(cell)
    try:
        array = np.asarray(cell.tolist() if isinstance(cell, np.ndarray) else cell, np.float64)
    except (TypeError, ValueError, OverflowError):
        return ()
    return array.ravel() if array.ndim else ()


def _components(column: Column) -> Iterator[Column]:
    series = column.cells
    if series.dtype.kind != "O":
        yield column
        return
    present = series.dropna()
    if len(present) and all(isinstance(cell, dict) for cell in present):
        fields = dict.fromkeys(name for cell in present for name in cell)
        check_size(len(series), len(fields))
        for name in fields:
            part = [cell.get(name) if isinstance(cell, dict) else None for cell in series]
            yield from _components(Column(f"{column.name}.{name}", pd.Series(part)))
        return
    some = present.iloc[:: len(present) // 100 + 1]
    width, count = (Counter(len(_vector(cell)) for cell in some).most_common(1) or [(0, 0)])[0]
    if width == 0 or count <= len(some) / 2:
        is_nested = (isinstance(cell, list | dict | set | np.ndarray) for cell in present)
        if series.dtype == object and any(is_nested):
            column.cells = series.map(str, na_action="ignore")
        yield column
        return
    check_size(len(series), width)
    values = np.full((width, len(series)), np.nan)
    unread = {}
    for row, cell in enumerate(series):
        if len(parts := _vector(cell)) == width:
            values[:, row] = parts
        elif isinstance(cell, str) or len(parts):
            unread[row] = str(cell)
    for i, numbers in enumerate(values):
        component = pd.Series(numbers, dtype=object if unread and i == 0 else None, copy=False)
        if unread and i == 0:  # kept, so that the error can show them
            component.iloc[list(unread)] = list(unread.values())
        yield Column(f"{column.name}[{i}]" if width > 1 else column.name, component)
