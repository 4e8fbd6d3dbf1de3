"""Read users' logs as Transitions.

    file -- parse/ --> Table or Nested -- infer/ --> Transitions, and an account of each guess

Neither half imports the other. They share `table`, `cells`, `moments`, `names` and `request`.
docs/reference/logs.md states every rule.
"""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from holler.data.transitions import Transitions
from holler.logs import names
from holler.logs.infer.account import describe
from holler.logs.infer.clock import on_one_clock
from holler.logs.infer.ends import trim
from holler.logs.infer.joining import joined
from holler.logs.infer.nested import tabulate
from holler.logs.infer.odometer import join_wheels
from holler.logs.infer.roles import assign_roles
from holler.logs.infer.steps import StepFinder
from holler.logs.parse.formats import find_parts
from holler.logs.request import Request
from holler.logs.table import Nested, Table, check_size

Names = str | Iterable[str] | None


def read_log(
    source: Any,
    action: Names = None,
    state: Names = None,
    episode: Names = None,
    reward: str | None = None,
    *,
    time: str | None = None,
    next_state: Names = None,
    terminated: Names = None,
    truncated: Names = None,
    period: float | None = None,
    time_format: str | None = None,
    discrete: bool | None = None,
    late_action: bool | None = None,
    no_guess: Names = None,
    axes: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    skip_bad_rows: bool = False,
    verbose: bool = False,
) -> Transitions:
    """Read a log of a rig or a simulator.

    Column names match whatever their case, spacing and unit, and ``*`` stands for any letters.

    Parameters
    ----------
    source : path, DataFrame or MinariDataset, or a list of them
        A file of text, JSON, Excel, MATLAB, HDF5, NPZ or Parquet; a folder of them or a pattern
        such as ``runs/*.csv``; or the folder or id of a local Minari data set.
    action : str or list of str, optional
        What the controller set. By default, the column called ``action``.
    state : str or list of str, optional
        The sensors, in the order wanted. By default, every column of numbers with no other role.
    episode : str or list of str, optional
        What tells episodes apart. By default, columns with names like ``episode`` or ``run``.
    reward, time, next_state, terminated, truncated : str, optional
        By default, the columns with such names, if there are any.
    period : float, optional
        The seconds from one step to the next. A log that tells the time is put on this clock.
    time_format : str, optional
        The clock's unit, such as ``"ms"``, or how its dates are written, such as ``"%d/%m/%Y"``.
    discrete : bool, optional
        Whether the actions are labels rather than amounts.
    late_action : bool, optional
        Whether each row holds the action that led to it, and not the one taken from it.
    no_guess : str or list of str, optional
        What not to look for: angles, blanks, codes, endings, episode, flags, gaps, next, order,
        padding, rates, resets, reward or time.
    axes : {"steps", "columns,steps", "episodes,steps", "steps,episodes"}, optional
        What the first axes of a file's arrays are.
    sheet : str, optional
        Needed only for a workbook with several tables.
    decimal : {".", ","}, optional
        Needed only where a text file leaves open whether 1,234 is about one or a thousand.
    skip_bad_rows : bool, default False
        Leave out rows with missing or unreadable cells, and cut the episode there.
    verbose : bool, default False
        Print how the log was understood.

    Raises
    ------
    ValueError
        If the log is damaged, ambiguous or too large. The message names the cause and the place.

    Examples
    --------
    >>> import pandas as pd
    >>> rig = pd.DataFrame({"run": [1, 1, 1, 2, 2], "level": [0.1, 0.4, 0.3, 0.9, 0.8],
    ...                     "valve": ["open", "shut", "shut", "shut", "open"]})
    >>> log = read_log(rig, action="valve")
    >>> log.names, log.episode_lengths
    (('level',), array([2, 1]))
    """
    named = (action, state, episode, reward, time, next_state, terminated, truncated, no_guess)
    lists: list[Any] = [_listed(item, getattr(source, "columns", ())) for item in named]
    lists += [period, time_format, discrete, late_action, axes, sheet, decimal, skip_bad_rows]
    steps, log = understand(source, Request(*lists))
    if verbose:
        print(describe(steps, log))
    return log


@np.errstate(over="ignore", invalid="ignore")  # a damaged reading may be too large to square
def understand(source: Any, request: Request) -> tuple[StepFinder, Transitions]:
    """Return a log's transitions, after what `describe` needs to say how they were found."""
    try:
        table, request = on_one_clock(_read_table(source, request), request)
        steps = StepFinder(table, assign_roles(table, request), request)
        return steps, steps.transitions()
    except (ValueError, OverflowError, RecursionError) as error:
        if not isinstance(source, str | os.PathLike):
            raise
        raise ValueError(f"{source}: {error}") from None


def _read_table(source: Any, request: Request) -> Table:
    """Read the parts of a source as one table. An error in one of several names it."""
    parts, rows = find_parts(source), 0
    tables: dict[str, Table] = {}
    for title, read in parts.items():
        try:
            found = read(request)
            tables[title] = tabulate(found, request.axes) if isinstance(found, Nested) else found
            trim(tables[title], request)
        except ValueError as error:
            raise ValueError(f"{title}: {error}" if len(parts) > 1 else str(error)) from None
        check_size(rows := rows + tables[title].rows, len(tables[title].columns))
    join_wheels(table := joined(tables, request), request)
    return table


def _listed(given: Any, columns: Iterable[object]) -> list[str]:
    """A tuple is several names, unless it is the name of one column."""
    if isinstance(given, str | int) or (isinstance(given, tuple) and given in list(columns)):
        given = [given]
    return [] if given is None else [str(names.dotted(name)) for name in given]
