"""Leave out the end rows that only look like readings: unlabelled statistics, or half a number."""

import math
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from holler.data.arrays import Floats
from holler.data.transitions import are_levels
from holler.logs import names
from holler.logs.request import Request
from holler.logs.table import Column, Table

_LONGEST, _FEWEST = 5, 10  # rows of statistics, and rows beside them
_ROUNDING = 0.02  # of a column's spread
_STATISTICS: tuple[Any, ...] = (np.sum, np.mean, partial(np.std, ddof=1), np.min, np.max)


def trim(table: Table, request: Request) -> None:
    """Shorten the table of one file, and note why."""
    held = dict.fromkeys(_footer(table), "a statistic of the rows above")
    for row, name in table.open_ends.items():
        is_unused = row and names.any_of(request.action_names, [name])
        if not is_unused and _is_cut(table.columns.get(name), row):
            held[row % table.rows] = "half a number"
    table.notes += [f"{table.locate(row)} is left out: it holds {held[row]}" for row in held]
    if held:
        table.keep(np.delete(np.arange(table.rows), [*held]))


def _is_cut(column: Column | None, row: int) -> bool:
    """Whether a first or last reading has lost digits, as 9.9 or 11 has beside 1189.9."""
    if not column or column.kind != "numbers" or len(column.cells) <= _FEWEST:
        return False
    end, *near = column.numbers[:: row or 1][:_FEWEST]
    leaps = abs(end - near[0]) > 5 * np.abs(np.diff(near)).max()
    return bool(leaps and 2 * abs(end) < abs(near[0]) and not (row and end % 1))


def _footer(table: Table) -> range:
    """Return the last rows, if each sums up those above and no clock runs on through them."""
    columns = [column.numbers for column in table.columns.values() if column.kind == "numbers"]
    ticks = (np.diff(column[-3:]) for column in columns)
    if table.rows > _FEWEST and not any(a and math.isclose(a, b, rel_tol=1e-3) for a, b in ticks):
        for end in range(max(table.rows - _LONGEST, _FEWEST), table.rows):
            rows = range(end, table.rows)
            held = [*takewhile(bool, (_statistic(columns, end, row) for row in rows))]
            if len(held) == len(rows) and {*held} not in ({np.min}, {np.max}):  # or a peak
                return rows
    return range(0)


def _statistic(columns: list[Floats], end: int, row: int) -> object:
    """Return what a row holds of the rows before `end`, unless it only carries on from them."""
    fitting, telling, leaps = [*_STATISTICS], 0, False
    for column in (column for column in columns if not np.isnan(column[row])):
        if not (fitting and len(above := column[:end][~np.isnan(column[:end])]) > 1):
            return None
        slack = _ROUNDING * above.std()
        fitting = [of for of in fitting if abs(of(above) - column[row]) <= slack]
        telling += bool(fitting) and not are_levels(column)  # a switch is always at an extreme
        leaps |= abs(column[row] - above[-1]) > 5 * slack
    return fitting and leaps and telling > (np.sum not in fitting) and fitting[0]
