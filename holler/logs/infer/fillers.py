"""Find what a log holds beside its readings: rows of padding, and copies of the action."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from holler.data.arrays import Floats
from holler.logs import names
from holler.logs.table import Column, Mask, Rows, thinned

_PADDING = re.compile(r"(.* )?is pad(ded|ding)?|padded|padding|pad(ding)? mask")
_REAL = re.compile(r"(attention |loss |valid )?masks?|(is )?valid|filled")

_FEWEST = 20  # rows, below which two columns agree by chance
_ROUNDING = 0.005  # of the action's spread; a looser match is a measurement


def may_mask(name: str) -> bool:
    """Whether a column is named as a mask for padding is."""
    return any(p.fullmatch(names.phrase(names.whole(name))) for p in (_PADDING, _REAL))


def find_padding(columns: Iterable[Column], action: list[Column], ids: Rows) -> dict[str, Mask]:
    """Return, by name, the rows that each mask marks as padding. `ids` are their episodes."""
    masks: dict[str, list[Mask]] = {}
    for column in columns:
        name = names.whole(column.name)
        pads = _PADDING.fullmatch(names.phrase(name))
        if may_mask(name) and np.isin(column.numbers[~column.blank], (0, 1)).all():
            masks.setdefault(name, []).append(column.numbers == bool(pads))
    # A vector masks a window of steps, which is padding only if all of them are.
    padding = {name: np.all(parts, axis=0) for name, parts in masks.items()}
    return {
        name: rows
        for name, rows in padding.items()
        if _PADDING.fullmatch(names.phrase(name)) or _is_filler(rows, action, ids)
    }


def following(rows: Mask, ids: Rows) -> Mask:
    """Mark the rows that come next after these in their episodes."""
    return pd.Series(rows).groupby(ids).shift(fill_value=False).to_numpy()


def _is_filler(rows: Mask, action: list[Column], ids: Rows) -> bool:
    """Whether rows come in stretches with one action, as those of a mask for "not done" do not."""
    stretches = 2 * np.count_nonzero(rows & following(rows, ids)) > np.count_nonzero(rows)
    return bool(stretches) and all(c.cells[rows].nunique() <= 1 < c.cells.nunique() for c in action)


def find_copies(sensors: list[Column], action: list[Column]) -> list[Column]:
    """Return the sensors that only repeat an action, in its own unit or another.

    Feedback also makes an action proportional to a sensor, but then the gain is negative or the
    action creeps as the sensor does. A unit is a positive factor, and a free action jumps.
    """
    copies = []
    for amounts in (amounts for column in action for amounts in _as_numbers(column)):
        some, moves = thinned(amounts), np.abs(thinned(amounts[1:]) - thinned(amounts[:-1]))
        if (moves > 0).any():
            jumps = np.median(moves[moves > 0]) > np.nanstd(some) / 2
            copies += [s for s in sensors if _repeats(thinned(s.numbers), some, jumps)]
    return copies


def _as_numbers(action: Column) -> list[Floats]:
    """An action's values. Either of two words may be the 1."""
    if action.kind != "words":
        return [action.numbers]
    codes, words = action.labels
    return [np.where(codes < 0, np.nan, codes == one) for one in (0, 1) if len(words) == 2]


def _repeats(readings: Floats, amounts: Floats, any_unit: bool) -> bool:
    known = np.isfinite(readings + amounts)
    readings, amounts = readings[known], amounts[known]
    if len(amounts) < _FEWEST or not readings.any():
        return False
    factor = np.abs(amounts).sum() / np.abs(readings).sum() if any_unit else 1
    return bool(np.abs(factor * readings - amounts).mean() < _ROUNDING * amounts.std())
