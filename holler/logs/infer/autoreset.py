"""Find the rows that a vector environment writes as it resets itself.

In Gymnasium's NextStep mode the call after an ending only resets: its row leads from the last
state to the new first one, with an ignored action and a reward of 0. In SameStep mode, as in
Stable-Baselines3, the ending's own row leads to the new first state. Either way the log runs on
unbroken through each ending, and the state leaps in one of the two rows.
"""

import numpy as np
import pandas as pd

from holler.data.arrays import Floats
from holler.logs.table import Mask, Rows

_MOST = 0.75  # of the endings; the others may be where a copy's rows stop
_CHANCE = 1e-3  # that ordinary steps earn 0 so many times running
_CLEAR = 2.0  # times a large step: an episode's true last step is often its largest
_SEVERAL = 5  # endings, whose spread means something
_SAMPLE = 20_000  # steps, from which to judge what is ordinary


def find_autoresets(
    states: Floats, afters: Floats, ended: Mask, rewards: Floats | None, sequels: Rows
) -> tuple[Rows, Rows]:
    """Return the rows that only reset, and the endings whose next state is a new start.

    `sequels` gives, for each ending, the row that starts from its next state, or -1.
    """
    nothing = np.array([], dtype=np.intp)
    enough = max(_MOST * np.count_nonzero(ended[:-1]), 1)
    ends, sequels = np.flatnonzero(ended)[sequels >= 0], sequels[sequels >= 0]
    others = np.flatnonzero(~ended & ~np.isin(np.arange(len(ended)), sequels))
    if len(sequels) < enough or len(others) == 0:
        return nothing, nothing
    others = others[:: len(others) // _SAMPLE + 1]
    moves = [np.nan_to_num(np.abs(afters[rows] - states[rows])) for rows in (others, ends, sequels)]
    # A column that moves at resets alone, as a goal does, counts for much.
    scale = np.maximum(np.quantile(moves[0], 0.99, axis=0), 1e-3 * np.vstack(moves).max(axis=0))
    scale[scale == 0] = np.inf
    ordinary, last, following = (np.linalg.norm(move / scale, axis=1) for move in moves)
    large = np.quantile(ordinary, 0.9)
    leap = np.median(last)
    empty = sequels[~ended[sequels] & (rewards is None or rewards[sequels] == 0)]
    if len(empty) >= enough:
        unlikely = rewards is not None and np.mean(rewards[others] == 0) ** len(empty) < _CHANCE
        if np.median(following) > max(large, leap) or (unlikely and leap <= _CLEAR * large):
            return empty, nothing
    by_chance = 1 + 1 / len(ends)  # a few endings may be large steps
    # A short leap shows too, if it gathers states from all over to where episodes start.
    wide, tight = (np.linalg.norm(np.std(x[ends] / scale, axis=0)) for x in (states, afters))
    overwritten = leap > by_chance * large or (len(ends) >= _SEVERAL and wide > _CLEAR * tight)
    return nothing, np.flatnonzero(ended) if overwritten else nothing


def find_sequels(states: Floats, afters: Floats, ended: Mask) -> Rows:
    """For each ending, find the row that starts from its next state, or give -1.

    That is the row below or, as where copies take turns, the only such row.
    """
    ends = np.flatnonzero(ended)
    if len(ends) == 0:
        return ends
    starts, wanted = (
        pd.util.hash_pandas_object(pd.DataFrame(rows, copy=False), index=False)
        for rows in (states, afters[ends])
    )
    alike = starts[starts.isin(wanted)].drop_duplicates(keep=False)
    only = np.append(alike.index, -1)[pd.Index(alike).get_indexer(pd.Index(wanted))]
    below = np.minimum(ends + 1, len(states) - 1)
    follows = (below > ends) & (starts.to_numpy()[below] == wanted.to_numpy())
    return np.where(follows, below, np.where(only == ends, -1, only)).astype(np.intp)
