"""Find what a log holds beside its readings: padding, bad records, and copies of the action."""

import re

import numpy as np
import pandas as pd

from holler.data.arrays import Floats
from holler.data.faults import thinned
from holler.logs import names
from holler.logs.infer.timeline import identities
from holler.logs.table import Column, Mask, Table

_PADDING = re.compile(r"(.* )?is pad(ded|ding)?|padded|padding|pad(ding)? mask")
_REAL = re.compile(r"(attention |loss |valid )?masks?|(is )?valid|filled")
QUALITY = re.compile(r"(opc)?(quality|qual)(code|flag)?|status(code)?|(is)?good|validity")
# OPC writes 192 to 255; other historians write 0 or 100, or whatever is commonest.
_GOOD = re.compile(r"good|ok|(19[2-9]|2[0-4]\d|25[0-5])\b", re.IGNORECASE)

_FEWEST = 20  # rows, below which two columns agree by chance
_ROUNDING = 0.005  # of the action's spread; a looser match is a measurement


def may_mask(name: str) -> bool:
    """Whether a column is named as a mask for padding is."""
    return any(p.fullmatch(names.phrase(names.whole(name))) for p in (_PADDING, _REAL))


def drop_padding(
    table: Table, columns: list[Column], action: list[Column], episode: list[Column]
) -> list[str]:
    """Drop the rows that masks among these columns mark as padding, and name those masks."""
    masks: dict[str, Mask] = {}
    for column in columns:
        if may_mask(column.name) and np.isin(column.numbers[~column.blank], (0, 1)).all():
            pads = bool(_PADDING.fullmatch(names.phrase(name := names.whole(column.name))))
            # A vector masks a window of steps, which is padding only if all of them are.
            masks[name] = (column.numbers == pads) & masks.get(name, True)
    for name in [name for name in masks if not _PADDING.fullmatch(names.phrase(name))]:
        if not _is_filler(masks[name], action, episode):
            del masks[name]
    if (padding := np.any([*masks.values()], axis=0)).all():
        raise ValueError(f"every row is padding, by {names.listing(masks)}")
    _drop(table, padding, episode, "rows left out as padding")
    return [column.name for column in columns if names.whole(column.name) in masks]


def drop_bad_quality(
    table: Table, columns: list[Column], used: list[Column], episode: list[Column]
) -> list[str]:
    """Drop the rows in which a historian doubts a reading that is `used`, and name its grades."""
    grades = [column for column in columns if _graded(column, [*table.columns.values()])]
    bad = np.any([doubted(column) for column in grades if _graded(column, used)], axis=0)
    _drop(table, bad, episode, "rows left out for their bad quality")
    return [column.name for column in grades]


def _graded(grade: Column, columns: list[Column]) -> bool:
    """Whether a column grades one of these readings, and not the air, a battery or a product."""
    *owner, last = names.words(grade.name) or [""]
    if not (QUALITY.fullmatch(last) or (owner and last == "q")):
        return False
    is_owned = any(names.words(c.name)[: len(owner)] == owner for c in columns if c is not grade)
    said = [text.lower() for text in grade.sample]
    is_good = max(said.count("good"), said.count("192")) > len(said) / 2
    return is_owned and is_good and all(re.match(r"good|bad|uncertain|\d", text) for text in said)


def doubted(quality: Column) -> Mask:
    """Mark the records whose quality is not good."""
    grades, spelled = quality.labels
    good = [i for i, word in enumerate(spelled) if _GOOD.match(word)]
    return ~np.isin(grades, [-1, *(good or [int(np.bincount(grades + 1).argmax()) - 1])])


def _drop(table: Table, rows: Mask, episode: list[Column], what: str) -> None:
    """Leave rows out, and cut their episodes there."""
    if rows.any():
        table.restarts += np.flatnonzero(_following(rows, episode) & ~rows).tolist()
        table.tally(what, rows.sum())
        table.keep(np.flatnonzero(~rows))


def _following(rows: Mask, episode: list[Column]) -> Mask:
    """Mark the rows that come next after these in their episodes."""
    return pd.Series(rows).groupby(identities(episode, len(rows))).shift().eq(True).to_numpy()


def _is_filler(rows: Mask, action: list[Column], episode: list[Column]) -> bool:
    """Whether rows come in stretches with one action, as those of a mask for "not done" do not."""
    stretches = 2 * np.sum(rows & _following(rows, episode)) > np.sum(rows)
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
