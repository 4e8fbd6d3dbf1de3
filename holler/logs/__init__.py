"""Read users' logs as Transitions.

    file -- parse/ --> Table -- infer/ --> Transitions, and an account of each guess

Neither half imports the other. They share `table`, `cells` and `names`.
docs/guide/logs.md states every rule.
"""

import os
from collections.abc import Iterable
from typing import Any

from holler.data.transitions import Transitions
from holler.logs.infer.account import describe
from holler.logs.infer.roles import ACTIONS, Request, assign_roles
from holler.logs.infer.steps import StepFinder
from holler.logs.parse.formats import open_table

Names = str | Iterable[str] | None


def read_log(
    source: Any,
    action: Names = None,
    state: Names = None,
    episode: Names = None,
    reward: str | None = None,
    *,
    time: str | None = None,
    decimal: str | None = None,
    skip_bad_rows: bool = False,
    verbose: bool = False,
) -> Transitions:
    """Read a log of a rig or a simulator, with one row for each step.

    Column names match whatever their case, spacing and unit, and ``*`` stands for any letters.

    Parameters
    ----------
    source : path, DataFrame or MinariDataset
        A CSV, TSV, NPZ or Parquet file, or the folder or id of a local Minari data set.
    action : str or list of str, optional
        What the controller set. By default, the column called ``action``.
    state : str or list of str, optional
        The sensors, in the order wanted. By default, every column of numbers with no other role.
    episode : str or list of str, optional
        What tells episodes apart. By default, columns with names like ``episode`` or ``run``.
    reward, time : str, optional
        By default, the columns with such names, if there are any.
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
    request = Request(*map(_listed, (action, state, episode, reward, time)))
    log, account = understand(source, request, decimal, skip_bad_rows)
    if verbose:
        print(account)
    return log


def understand(
    source: Any, request: Request, decimal: str | None, skip_bad_rows: bool
) -> tuple[Transitions, str]:
    """Return a log's transitions, and an account of how it was read."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    try:
        table = open_table(source, request.action or ACTIONS, decimal)
        steps = StepFinder(table, assign_roles(table, request), skip_bad_rows)
        log = steps.transitions()
    except ValueError as error:
        if not isinstance(source, str | os.PathLike):
            raise
        raise ValueError(f"{source}: {error}") from None
    return log, describe(steps, log)


def _listed(names: Names) -> list[str]:
    if names is None:
        return []
    return [str(names)] if isinstance(names, str | int) else [str(name) for name in names]
