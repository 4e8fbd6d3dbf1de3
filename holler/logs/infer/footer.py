"""Leave out last rows that only look like readings: unlabelled statistics, or half a number."""

import math
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from holler.data.arrays import Floats
from holler.data.transitions import are_levels
from holler.logs import names
from holler.logs.request import Request
from holler.logs.table import Table

_LONGEST, _FEWEST = 5, 10  # rows of statistics, and rows above them
_ROUNDING = 0.02  # of a column's spread
_STATISTICS: dict[str, Callable[[Floats], Any]] = {
    "sums": np.sum,
    "means": np.mean,
    "deviations": partial(np.std, ddof=1),
    "minima": np.min,
    "maxima": np.max,
}
_EXTREMES = {"minima", "maxima"}


def drop_footer(table: Table, request: Request) -> None:
    """Shorten the table of one file, and note why."""
    held = ["half a number"] if _stops_short(table, request) else _statistics(table)
    end = table.rows - len(held)
    for row, what in enumerate(held, start=end):
        table.notes.append(f"{table.locate(row)} is left out: it holds {what}")
    if held:
        table.keep(np.arange(end))


def _stops_short(table: Table, request: Request) -> bool:
    """Whether a text stops within a reading's whole part, as 11 does after 1189.9."""
    column = table.columns.get(table.last_cell or "")
    if not column or table.rows <= _FEWEST or names.any_of(request.action_names, [column.name]):
        return False
    *above, last = np.abs(column.numbers[-_FEWEST:]) if column.kind == "numbers" else (0, 0)
    return bool(last % 1 == 0 and 0 < 5 * last < min(above))


def _statistics(table: Table) -> list[str]:
    """Say what each of the last rows holds, if they all sum up the rows above."""
    columns = [column.numbers for column in table.columns.values() if column.kind == "numbers"]
    steps = (np.diff(column[-3:]) for column in columns)
    if table.rows <= _FEWEST or any(a and math.isclose(a, b, rel_tol=1e-3) for a, b in steps):
        return []  # a clock runs on
    for count in range(min(_LONGEST, table.rows - _FEWEST), 0, -1):
        held = [*takewhile(bool, (_statistic(columns, -count, row) for row in range(-count, 0)))]
        # A log may well reach one extreme, or both if it has only a few levels.
        is_chance = set(held) <= _EXTREMES and (
            set(held) < _EXTREMES or all(map(are_levels, columns))
        )
        if len(held) == count and not is_chance:
            return [f"the columns' {what}" for what in held]
    return []


def _statistic(columns: list[Floats], end: int, row: int) -> str:
    """Name what a row holds of the rows before `end`, unless it only carries on from them."""
    fitting, moving, leaps = list(_STATISTICS), 0, False
    for column in (column for column in columns if not np.isnan(column[row])):
        if not (fitting and len(above := column[:end][~np.isnan(column[:end])]) > 1):
            return ""
        slack = _ROUNDING * above.std()
        fitting = [name for name in fitting if abs(_STATISTICS[name](above) - column[row]) <= slack]
        moving, leaps = moving + bool(slack), leaps or abs(column[row] - above[-1]) > 5 * slack
    return fitting[0] if fitting and leaps and moving > (fitting[0] != "sums") else ""
