"""Turn the chosen columns into states and actions, and name the cells that cannot be used."""

import re
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.transitions import MAX_LEVELS, are_levels
from holler.logs import cells, names
from holler.logs.table import Column, Mask, Rows, Table, threaded

_MAX_WORDS, _SHOWN = 256, 10
_BLOCK = 1 << 17  # cells that stay in the cache
_ENOUGH = 30  # steps, below which the readings cannot tell when an action was taken


def readings(columns: list[Column], twins: list[Column]) -> dict[str, Floats]:
    """Return each part of the state. A column of words gives a 0 or 1 for each, or its twin's."""
    parts = {}
    for column, twin in zip(columns, twins or columns, strict=True):
        if column.kind != "words":
            parts[column.name] = column.numbers
            continue
        codes, found = column.labels
        words = sorted({cells.label(word) for word in found + twin.labels[1]})
        if len(words) > MAX_LEVELS:
            raise ValueError(f"the state column {column.name!r} holds text, as in {found[0]!r}")
        spelled = np.array([cells.label(word) for word in found])
        parts |= {f"{column.name}={word}": 1.0 * (spelled == word)[codes] for word in words}
    return parts


def moved(series: dict[str, Floats], rows: Mask) -> Floats:
    """Put these rows of the columns side by side, and empty `series` to free its memory."""
    result, size = np.empty((np.count_nonzero(rows), len(series))), _BLOCK // len(series)
    blocks = [slice(start, start + size) for start in range(0, len(rows), size)]
    ends = np.cumsum([0, *(np.count_nonzero(rows[block]) for block in blocks)])

    def fill(i: int) -> None:
        kept = slice(None) if (some := rows[blocks[i]]).all() else some
        parts = [x[blocks[i]][kept] for x in series.values()]
        np.stack(parts, axis=1, out=result[ends[i] : ends[i + 1]])

    list(threaded(fill, range(len(blocks)), len(rows)))
    series.clear()
    return result


def bad_cells(table: Table, found: dict[Column, Mask]) -> ValueError:
    """Name the first few by line and column."""
    count, columns = sum(int(bad.sum()) for bad in found.values()), list(table.columns.values())
    places = sorted(
        (source[row], columns.index(column), row)
        for column, bad in found.items()
        for source in [np.arange(len(bad)) if column.origin is None else column.origin]
        for row in np.flatnonzero(bad)[np.argsort(source[bad])[:_SHOWN]]
    )
    shown = []
    for _, place, row in places[:_SHOWN]:
        text = names.tidy((column := columns[place]).cells.iloc[row])
        what = "has no value" if column.blank[row] else f"holds {text[:40]!r}"
        if column.kind == "numbers" and not column.unusable[row]:
            what += ", which stands for no reading"
        shown.append(f"{table.place(column, row)}, column {column.name!r} {what}")
    more = f"; and {count - _SHOWN:,} more" if count > _SHOWN else ""
    cause = next((f"{c.lacking} has no column {c.name!r}, hence " for c in found if c.lacking), "")
    return ValueError(
        f"{cause}{names.counted(count, 'bad cell')}: {'; '.join(shown)}{more} "
        "(skip_bad_rows=True leaves such rows out)"
    )


def action_array(
    columns: list[Column], rows: Rows | Mask, discrete: bool | None
) -> tuple[NDArray[Any], list[str]]:
    """Return labels of shape (n,) or amounts of shape (n, k), and a name for each column.

    Several columns are joined into one label only if some hold words, or labels are asked for.
    """
    parts = {column.name: _action_part(column, rows) for column in columns}
    words = {name: np.unique(part) for name, part in parts.items() if part.dtype.kind == "U"}
    if discrete is None:
        levels = all(name in words or are_levels(part) for name, part in parts.items())
        discrete = levels and (len(parts) == 1 or bool(words))
    if not discrete:
        titles = [[f"{n}={word}" for word in words[n]] if n in words else [n] for n in parts]
        first, *rest = map(amounts, parts.values())
        return np.hstack([first, *rest]) if rest else first, [*chain(*titles)]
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
    return actions.reshape(len(actions), -1).astype(np.float64, copy=False)


def _action_part(column: Column, rows: Rows | Mask) -> NDArray[Any]:
    if column.kind == "moments":
        raise ValueError(f"the action column {column.name!r} holds dates or times")
    if column.kind != "words":
        return column.numbers[rows]
    codes, words = column.labels
    are_garbled = len(words) > MAX_LEVELS and all(re.match(r"-?\d+[.,]\d", w) for w in words)
    if are_garbled or len(words) > _MAX_WORDS or max(map(len, words)) > 100:
        raise ValueError(
            f"the action column {column.name!r} holds free text, such as {words[0][:40]!r}, "
            "not numbers or a few labels"
        )
    return np.array(words)[codes[rows]]


def action_comes_late(
    states: Floats, changes: Floats, own: Floats, following: Floats, earlier: Floats, hinted: bool
) -> bool:
    """Whether each row holds the action that led to it, not the one taken from it.

    An action cannot move the state before it is taken. So if changes follow the next row's action
    and not their own row's, it was logged late, unless a controller chose it from those changes.
    A controller gives itself away: the state, its last action and the `earlier` change foretell it.
    Where blank cells have `hinted` at it, it is enough that the readings do not disagree.
    """
    if len(states) < _ENOUGH + 5 * (states.shape[1] + own.shape[1]):
        return hinted
    parts = map(_standardised, (states, changes, own, following, earlier))
    states, changes, own, following, earlier = parts

    def unexplained(targets: Floats, *inputs: Floats) -> Floats:
        # Not by BLAS, whose threads would then spin for longer than a long log takes to read.
        design = np.vstack([states, *inputs])
        products = (np.einsum("it,jt", design, other) for other in (design, targets))
        weights = np.linalg.lstsq(next(products), next(products), rcond=1e-13)[0]
        return np.mean((targets - np.einsum("ij,it->jt", weights, design)) ** 2, axis=1) + 1e-9

    with_both = unexplained(changes, own, following)
    needs_own = (1 - with_both / unexplained(changes, following)).max()
    if not (hinted or needs_own < 0.1):
        return False
    needs_following = (1 - with_both / unexplained(changes, own)).max()
    if hinted:
        return bool(needs_own < max(needs_following, 0.2))
    is_free = unexplained(own).min() > 0.5
    is_random = (unexplained(following, own, earlier) / unexplained(following)).min() > 0.9
    return bool(is_free and is_random and needs_following > 0.5)


def _standardised(values: Floats) -> Floats:
    """Return a row for each column, with a mean of 0 and a spread of 1."""
    rows = np.ascontiguousarray(values.T)
    rows = rows / np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-300)
    spread = rows.std(axis=1, keepdims=True)
    return (rows - rows.mean(axis=1, keepdims=True)) / np.where(spread > 1e-12, spread, 1)
