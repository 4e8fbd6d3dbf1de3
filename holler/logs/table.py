"""A log as named columns, whichever format it came in."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holler._cores import usable_cores
from holler.data.arrays import Floats
from holler.data.transitions import extremes
from holler.logs import cells, moments, names

MAX_BYTES = 2_000_000_000
MAX_OBJECT_BYTES = 200_000_000  # of a format that is parsed into Python objects, ten times its size
MAX_ROWS = 5_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 100_000_000
_MOST_THREADS, _WORTH_A_THREAD = 8, 30_000  # each holds a few MB; rows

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


def threaded(work: Callable[[Any], Any], items: Iterable[Any], size: int) -> Iterator[Any]:
    """Map `work` over parts of a log of `size` short rows, with few parts in memory at once."""
    if (threads := min(usable_cores(), _MOST_THREADS, size // _WORTH_A_THREAD)) < 2:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads, initializer=np.seterr, initargs=("ignore",)) as pool:
        pending: deque[Future[Any]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            while len(pending) > threads or (pending and pending[0].done()):
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


@dataclass(eq=False)
class Column:
    """One column's cells, read on demand. A missing cell is NaN or None."""

    name: str
    cells: "pd.Series[Any]"
    decimal: str | None = "."  # the file's decimal mark, if it shows one
    origin: Rows | None = None  # each cell's row in the source, if that is not its own
    lacking: str = ""  # a file, of several, that has no such column
    stated_unit: str = ""  # by a row of units

    @cached_property
    def sample(self) -> list[str]:
        """Some cells that hold something, from all over the column, as the file spells them."""
        rows = np.flatnonzero(self.cells.notna())
        some = self.cells.iloc[rows[:: len(rows) // 300 + 1]]
        texts = (_spelled(cell, self.decimal or ".") for cell in some)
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
        return "moments" if sum(map(moments.is_moment, texts)) > len(texts) / 2 else "words"

    @cached_property
    def numbers(self) -> Floats:
        """The cells as numbers, with NaN for each that is missing, infinite or unreadable."""
        if self._is_finite:
            return self.cells.to_numpy()
        if self.kind == "moments":
            return moments.seconds(self.cells)
        if self.cells.dtype.kind in "biuf":
            values = self.cells.astype(np.float64).to_numpy()
        elif self.kind == "switch":
            words = cells.SWITCH | {"0": 0.0, "1": 1.0}
            values = self._map(lambda cell: words.get(cells.label(cell), math.nan), math.nan)
        else:
            values = self._map(self._number, math.nan)
        return np.where(np.isinf(values), np.nan, values)

    @cached_property
    def blank(self) -> Mask:
        """Which cells hold nothing."""
        if self._is_finite:
            return np.zeros(len(self.cells), dtype=bool)
        if self.cells.dtype.kind != "O" or self.kind == "moments":
            return self.cells.isna().to_numpy()
        nothing = {*cells.MISSING, cells.ABSENT, *(cells.NO_NUMBER if self.kind != "words" else ())}
        return self._map(lambda cell: str(cell).strip().lower() in nothing, True)

    @property
    def unusable(self) -> Mask:
        """Which cells hold neither a number nor, in a column of words, a word."""
        return self.blank if self._is_finite or self.kind == "words" else np.isnan(self.numbers)

    @cached_property
    def labels(self) -> tuple[Rows, list[str]]:
        """Number the distinct cells, with -1 for blanks, and give each its commonest spelling."""
        codes, found = pd.factorize(self.cells)
        spelled = [_spelled(cell) for cell in found]
        if self.cells.dtype.kind != "O":
            return codes, spelled
        merged = pd.factorize(np.array([cells.label(text) for text in spelled], dtype=object))[0]
        by_count = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")
        commonest = {merged[i]: spelled[i] for i in by_count[::-1]}
        codes = np.where(self.blank, -1, np.append(merged, -1)[codes])
        return codes, [commonest[code] for code in range(len(commonest))]

    @property
    def unit(self) -> str:
        """The unit that the column's name, the row of units or the cells give, if any."""
        return names.unit(self.name) or self.stated_unit or self._cells_unit

    def keep(self, rows: Rows) -> "Column":
        """Keep only these cells, in this order. Row -1 gives a blank."""
        self.cells = self.cells.reindex(rows).reset_index(drop=True)
        self.origin = rows if self.origin is None else self.origin[rows]
        for cached in ("numbers", "blank", "labels", "extremes"):
            vars(self).pop(cached, None)
        return self

    def release(self) -> None:
        """Forget all but the name, to free the cells' memory."""
        self.__dict__ = {"name": self.name}

    @cached_property
    def extremes(self) -> Floats:
        """The least and the greatest number, which rule out much. One bad cell spoils them."""
        return extremes(self.cells.to_numpy() if self.cells.dtype == np.float64 else self.numbers)

    @property
    def _is_finite(self) -> bool:
        return self.cells.dtype == np.float64 and bool(np.isfinite(self.extremes).all())

    def _map(self, read: Callable[[Any], Any], missing: Any) -> NDArray[Any]:
        codes, found = pd.factorize(self.cells)
        return np.array([*map(read, found.tolist()), missing])[codes]

    def _is_number(self, text: str) -> bool:
        """Under either decimal mark, so that a column which mixes them is not taken for text."""
        bare = text.removesuffix(self._cells_unit)
        return any(math.isfinite(cells.number(bare, mark)) for mark in ".,")

    def _number(self, cell: object) -> float:
        if isinstance(cell, int | float) and abs(cell) < 1e308:
            return float(cell)
        return cells.number(str(cell).strip().removesuffix(self._cells_unit), self._mark)

    @cached_property
    def _cells_unit(self) -> str:
        units = Counter(map(cells.unit, self.sample if self.cells.dtype.kind == "O" else ()))
        return max(units, key=units.__getitem__, default="")

    @cached_property
    def _mark(self) -> str:
        """The column's decimal mark, which is the file's unless it reads fewer cells."""
        texts = [text.removesuffix(self._cells_unit) for text in self.sample]
        read = {mark: np.array([cells.number(text, mark) for text in texts]) for mark in ".,"}
        unread = {mark: np.isnan(values).sum() for mark, values in read.items()}
        differ = np.flatnonzero(~np.isclose(read["."], read[","], equal_nan=True))
        if self.decimal is None and unread["."] == unread[","] and len(differ):
            raise ValueError(
                f"{texts[differ[0]]!r} in column {self.name!r} may have a decimal or a thousands "
                "mark; set decimal to ',' or '.'"
            )
        return min(".,", key=lambda mark: (unread[mark], mark != self.decimal))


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
    is_sparse: bool = False  # whether each row is known to hold only some of the signals
    open_ends: dict[int, str] = field(default_factory=dict)  # cells where a text may be cut off

    def __post_init__(self) -> None:
        if self.rows == 0:
            raise ValueError("the log has no rows of data")

    @property
    def rows(self) -> int:
        return next((len(column.cells) for column in self.columns.values()), 0)

    def place(self, column: Column, row: int) -> str:
        """Say where a cell came from."""
        return self.locate(row if column.origin is None else column.origin[row])

    def tally(self, what: str, count: Any) -> None:
        """Note how often something was found, unless it never was."""
        self.notes += [f"{what}: {count:,}"] * bool(count)

    def keep(self, rows: Rows) -> None:
        """Keep only these rows, in this order."""
        for column in [*self.columns.values(), *self.parts]:
            column.keep(rows)
        self.restarts = np.searchsorted(rows, self.restarts).tolist()


class Nested(NamedTuple):
    """Arrays or records in dicts and lists, as a file nests them, with no row or column yet."""

    format: str
    content: Any
    pickled: tuple[str, ...] = ()  # the names of arrays that were not loaded
    discrete: bool | None = None


def make_columns(
    named: Iterable[tuple[object, "pd.Series[Any]"]], decimal: str | None = "."
) -> dict[str, Column]:
    """Name the columns distinctly, and give each part of a vector or a dict a column of its own."""
    pairs, parts = list(named), []
    for name, (_, series) in zip(names.distinct([name for name, _ in pairs]), pairs, strict=True):
        for part in _components(name, series):
            parts.append(part)
            check_size(len(series), len(parts))
    titled = zip(names.distinct([name for name, _ in parts]), parts, strict=True)
    return {name: Column(name, series, decimal) for name, (_, series) in titled}


def _spelled(cell: object, decimal: str = ".") -> str:
    if not isinstance(cell, float):
        return names.tidy(cell)
    return str(int(cell) if cell.is_integer() else cell).replace(".", decimal)


def _components(name: str, series: "pd.Series[Any]") -> Iterator[tuple[str, "pd.Series[Any]"]]:
    present = series.dropna() if series.dtype.kind == "O" else series.iloc[:0]
    if len(present) and all(isinstance(cell, dict) for cell in present):
        fields = dict.fromkeys(key for cell in present for key in cell)
        check_size(len(series), len(fields))
        for key in fields:
            part = [cell.get(key) if isinstance(cell, dict) else None for cell in series]
            yield from _components(f"{name}.{key}", pd.Series(part))
        return
    widths = [len(cells.vector(cell)) for cell in present.iloc[:: len(present) // 100 + 1]]
    width = max(widths, key=widths.count, default=0)
    if width == 0 or widths.count(width) <= len(widths) / 2:
        nested = (isinstance(cell, list | dict | set | np.ndarray) for cell in present)
        is_nested = series.dtype == object and any(nested)
        yield name, series.map(str, na_action="ignore") if is_nested else series
        return
    check_size(len(series), width)
    values, unread = np.full((width, len(series)), np.nan), {}
    for row, cell in enumerate(series):
        if len(parts := cells.vector(cell)) == width:
            values[:, row] = parts
        elif isinstance(cell, str) or len(parts):
            unread[row] = str(cell)
    columns = [pd.Series(numbers, copy=False) for numbers in values]
    if unread:  # kept, so that the error can show them
        columns[0] = columns[0].astype(object)
        columns[0].update(pd.Series(unread))
    yield from ((f"{name}[{i}]" if width > 1 else name, part) for i, part in enumerate(columns))
