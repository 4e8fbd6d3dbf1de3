"""Turn the chosen columns into arrays, and keep track of the cells that cannot be used."""

from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.transitions import MAX_LEVELS, are_levels
from holler.logs import cells, names
from holler.logs.table import Column, Mask, Rows, Table

_MAX_WORDS = 256
_SHOWN = 10


@dataclass
class BadCells:
    """The cells that a step needs and cannot have. Masks are over the rows in `order`."""

    table: Table
    order: Rows
    found: dict[str, Mask] = field(default_factory=dict)

    def add(self, column: Column, bad: Mask) -> None:
        if bad.any():
            self.found[column.name] = bad | self.found.get(column.name, False)

    def rows(self) -> Mask:
        return np.any([np.zeros(len(self.order), dtype=bool), *self.found.values()], axis=0)

    def error(self) -> ValueError:
        """Name the first few by line and column."""
        count = sum(int(bad.sum()) for bad in self.found.values())
        position = {name: i for i, name in enumerate(self.table.columns)}
        places = sorted(
            (row, position[name], name)
            for name, bad in self.found.items()
            for row in np.sort(self.order[bad])[:_SHOWN]
        )
        shown = []
        for row, _, name in places[:_SHOWN]:
            column = self.table.columns[name]
            text = names.tidy(column.cells.iloc[row])
            what = "has no value" if column.blank[row] else f"holds {text[:40]!r}"
            shown.append(f"{self.table.place(column, row)}, column {name!r} {what}")
        more = f"; and {count - _SHOWN:,} more" if count > _SHOWN else ""
        return ValueError(
            f"{names.counted(count, 'bad cell')}: {'; '.join(shown)}{more} "
            "(skip_bad_rows=True leaves such rows out)"
        )


def unusable(column: Column) -> Mask:
    """Mark the cells that hold neither a number nor, in a column of words, a word."""
    return column.blank if column.kind == "words" else np.isnan(column.numbers)


def readings(columns: list[Column], index: Rows | slice, models: list[Column]) -> dict[str, Floats]:
    """Return each part of the state, in order. A column of words gives a 0 or 1 for each word.

    The words of `models`, the other half of each pair of columns, are counted too.
    """
    parts = {}
    for column, model in zip(columns, models or columns, strict=True):
        if column.kind != "words":
            parts[column.name] = column.numbers[index]
            continue
        codes, found = column.labels
        words = sorted({cells.label(word) for word in found + model.labels[1]})
        if len(words) > MAX_LEVELS:
            raise ValueError(f"the state column {column.name!r} holds text, as in {found[0]!r}")
        spelled = np.array([cells.label(word) for word in found])
        parts |= {f"{column.name}={word}": 1.0 * (spelled == word)[codes[index]] for word in words}
    return parts


def matrix(series: dict[str, Floats]) -> Floats:
    """Put columns side by side, in blocks that stay in the cache."""
    parts = list(series.values())
    rows = np.empty((len(parts[0]), len(parts)))
    for start in range(0, len(rows), 8192):
        block = slice(start, start + 8192)
        np.stack([part[block] for part in parts], axis=1, out=rows[block])
    return rows


def action_array(
    columns: list[Column], rows: Rows, discrete: bool | None
) -> tuple[NDArray[Any], list[str]]:
    """Return labels of shape (n,) or amounts of shape (n, k), and a name for each column.

    Several columns are joined into one label only if some hold words.
    """
    parts = {column.name: _action_part(column, rows) for column in columns}
    words = {name: np.unique(part) for name, part in parts.items() if part.dtype.kind == "U"}
    if discrete is None:
        discrete = all(name in words or are_levels(part) for name, part in parts.items())
    if not discrete or (len(parts) > 1 and not words):
        titles = [[f"{n}={word}" for word in words[n]] if n in words else [n] for n in parts]
        return np.column_stack([*map(amounts, parts.values())]), [*chain(*titles)]
    labels = [part if name in words else part.astype(np.int64) for name, part in parts.items()]
    if any(name not in words and (part % 1).any() for name, part in parts.items()):
        raise ValueError("discrete actions must be words or whole numbers")
    if len(labels) > 1:
        labels = [np.array([", ".join(map(str, row)) for row in zip(*labels, strict=True)])]
    return labels[0], [", ".join(parts)]


def amounts(actions: NDArray[Any]) -> Floats:
    """Return actions as a matrix of numbers, with a 0 or 1 for each word."""
    if actions.dtype.kind == "U":
        return (actions[:, None] == np.unique(actions)[:_MAX_WORDS]).astype(np.float64)
    return actions.reshape(len(actions), -1).astype(np.float64)


def _action_part(column: Column, rows: Rows) -> NDArray[Any]:
    if column.kind == "moments":
        raise ValueError(f"the action column {column.name!r} holds dates or times")
    if column.kind != "words":
        return column.numbers[rows]
    codes, words = column.labels
    if len(words) > _MAX_WORDS or max(map(len, words)) > 100:
        raise ValueError(
            f"the action column {column.name!r} holds free text, such as {words[0][:40]!r}, "
            "not numbers or a few labels"
        )
    return np.array(words)[codes[rows]]
