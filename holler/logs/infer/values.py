"""Turn the chosen columns into arrays, and keep track of the cells that cannot be used."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.transitions import MAX_LEVELS, are_levels
from holler.logs import cells, names
from holler.logs.table import Column, Mask, Rows, Table

_MAX_WORDS = 256
_SHOWN = 10
_NO_READING = (-9999.0, -9.9e37, 9.9e37, 9.91e37)  # as data loggers and SCPI instruments write it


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
            shown.append(f"{self.table.place(row)}, column {name!r} {what}")
        more = f"; and {count - _SHOWN:,} more" if count > _SHOWN else ""
        return ValueError(
            f"{names.counted(count, 'bad cell')}: {'; '.join(shown)}{more} "
            "(skip_bad_rows=True leaves such rows out)"
        )


def unusable(column: Column) -> Mask:
    """Mark the cells that hold neither a number nor, in a column of words, a word."""
    return column.blank if column.kind == "words" else np.isnan(column.numbers)


def unread(column: Column) -> Mask:
    """Mark a sensor's unusable cells, and its codes for no reading that lie far from the rest."""
    bad = unusable(column)
    if column.kind != "numbers":
        return bad
    # pandas may round the last digit of a large number either way.
    coded = np.any([np.abs(column.numbers - code) < 1e-12 * abs(code) for code in _NO_READING], 0)
    if coded.any():
        largest = np.abs(column.numbers[~(bad | coded)]).max(initial=0)
        bad = bad | (coded & (np.abs(column.numbers) > 2 * (largest or np.inf)))
    return bad


def state_matrix(
    columns: list[Column], order: Rows, models: list[Column] | None = None
) -> tuple[Floats, list[str]]:
    """Return the state and its names. A column of words gives a 0 or 1 for each word.

    The words of `models`, the other half of each pair of columns, are counted too.
    """
    parts: list[tuple[str, NDArray[Any]]] = []
    for column, model in zip(columns, models or columns, strict=True):
        if column.kind != "words":
            parts.append((column.name, column.numbers))
            continue
        codes, found = column.labels()
        words = sorted({cells.label(word) for word in found + model.labels()[1]})
        if len(words) > MAX_LEVELS:
            raise ValueError(f"the state column {column.name!r} holds text, as in {found[0]!r}")
        spelled = np.array([cells.label(word) for word in found])
        parts += [(f"{column.name}={word}", (spelled == word)[codes]) for word in words]
    matrix = np.empty((len(order), len(parts)))
    for start in range(0, len(order), 8192):  # in blocks that stay in the cache
        rows = order[start : start + 8192]
        matrix[start : start + 8192] = np.transpose([values[rows] for _, values in parts])
    return matrix, [name for name, _ in parts]


def action_array(columns: list[Column], rows: Rows, discrete: bool | None) -> NDArray[Any]:
    """Return labels of shape (n,) or amounts of shape (n, k). Several labels are joined."""
    parts = [_action_part(column, rows) for column in columns]
    if discrete is None:
        discrete = all(part.dtype.kind == "U" or are_levels(part) for part in parts)
    if not discrete:
        return np.column_stack([amounts(part) for part in parts])
    labels = [part if part.dtype.kind == "U" else part.astype(np.int64) for part in parts]
    if len(labels) == 1:
        return labels[0]
    return np.array([", ".join(map(str, row)) for row in zip(*labels, strict=True)])


def action_names(columns: list[Column], actions: NDArray[Any]) -> tuple[str, ...]:
    """Name each column of `actions`. Joined labels get a joined name."""
    found = tuple(column.name for column in columns)
    return (", ".join(found),) if actions.ndim == 1 else found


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
    codes, words = column.labels()
    if len(words) > _MAX_WORDS or max(map(len, words)) > 100:
        raise ValueError(
            f"the action column {column.name!r} holds free text, such as {words[0][:40]!r}, "
            "not numbers or a few labels"
        )
    return np.array(words)[codes[rows]]
