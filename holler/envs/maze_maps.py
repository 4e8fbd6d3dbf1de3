"""Lays a maze out: at random as in the CAPI paper, or from a text map."""

import os
import re
import textwrap
from collections.abc import Mapping, Sequence
from itertools import islice
from numbers import Real
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from holler.envs._tasks import FLOOR, GOAL, START, WALL

Layout = str | Sequence[str] | os.PathLike[str]
Cells = tuple[NDArray[np.uint8], NDArray[np.float64]]  # their kinds, and rewards for entering

STEP_REWARD, MINE_REWARD, GOAL_REWARD = -0.1, -10.0, 100.0
MAX_SIDE = 1000
MAX_CHARACTERS = 10_000_000

SYMBOLS = {
    ".": (FLOOR, STEP_REWARD),
    " ": (FLOOR, STEP_REWARD),
    "*": (FLOOR, MINE_REWARD),
    "#": (WALL, STEP_REWARD),
    "S": (START, STEP_REWARD),
}
SEPARATOR = re.compile(r"[,;|\t]")
MARKED_LINE = re.compile(r'[^\s,;|"\ufeff][^\r\n]*')


def scatter(size: int, seed: int) -> Cells:
    """A square with one goal, and mines in a fifth of its cells."""
    # NumPy promises that a bit generator's raw stream never changes, unlike a Generator's shuffle.
    order = np.random.PCG64(seed).random_raw(size * size).argsort(kind="stable")
    kinds, rewards = np.full(size * size, START, np.uint8), np.full(size * size, STEP_REWARD)
    goal, mines = order[0], order[1 : 1 + size * size // 5]
    kinds[goal], rewards[goal] = GOAL, GOAL_REWARD
    kinds[mines], rewards[mines] = FLOOR, MINE_REWARD
    return kinds.reshape(size, size), rewards.reshape(size, size)


def read_map(layout: Layout, goals: Mapping[str, float] | None) -> Cells:
    """Read a map from its text, its rows, or a file."""
    symbols = SYMBOLS | _goal_symbols(goals)
    if isinstance(layout, list | tuple) and all(isinstance(row, str) for row in layout):
        rows = [row.rstrip("\r\n") for row in layout]
        text = "\n".join(rows)
        if len(set(map(len, rows))) == 1 and "." not in text and not SEPARATOR.search(text):
            text = text.replace(" ", ".")  # quoted rows have no margins, so every space is floor
        return _parse(text, symbols, "the map")
    if not isinstance(layout, str | os.PathLike):
        raise TypeError(f"layout must be a text, a list of rows or a path, not {layout!r:.80}")
    if isinstance(layout, os.PathLike) or os.path.isfile(layout):  # noqa: PTH113 (may be too long)
        return _parse(_read_file(Path(layout)), symbols, str(layout))
    where = "the map" if "\n" in layout else f"the map {layout[:80]!r} (no file has that name)"
    return _parse(layout, symbols, where)


def _goal_symbols(goals: Mapping[str, float] | None) -> dict[str, tuple[int, float]]:
    if not isinstance(goals, Mapping | None):
        raise TypeError(f"goals must give each letter a worth, as {{'G': 100}} does, not {goals!r}")
    symbols: dict[str, tuple[int, float]] = {}
    for letter, worth in (goals or {}).items():
        if not re.fullmatch("[A-RT-Za-rt-z0-9]", symbol := str(letter)):
            raise ValueError(f"a goal is one letter other than S, or one digit, not {letter!r}")
        if symbol.upper() in symbols:
            raise ValueError(f"goals has {symbol!r} twice: letter case makes no difference")
        if not isinstance(worth, Real) or not abs(float(worth)) <= 1e100:
            raise ValueError(f"the worth of goal {letter!r} must be a finite number, not {worth!r}")
        symbols[symbol.upper()] = GOAL, float(worth)
    return {"G": (GOAL, GOAL_REWARD)} | symbols


def _read_file(path: Path) -> str:
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        data = file.read(MAX_CHARACTERS + 1)
    if len(data) > MAX_CHARACTERS:
        raise ValueError(f"{path} is past the limit of {MAX_CHARACTERS:,} bytes for a map")
    text = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None:
        raise ValueError(f"{path} is not a text file; save it as UTF-8")
    return str(text)


def _parse(text: str, symbols: dict[str, tuple[int, float]], where: str) -> Cells:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"{where} is past the limit of {MAX_CHARACTERS:,} characters")
    if any(islice(MARKED_LINE.finditer(text), MAX_SIDE, None)):
        raise ValueError(f"{where} has too many rows, past the limit of {MAX_SIDE} a side")
    rows = _rows(text)
    if not rows:
        raise ValueError(f"{where} is empty")
    first, width = next((line, len(row)) for line, row in rows.items())
    if max(len(rows), width) > MAX_SIDE:
        raise ValueError(f"{where} is {len(rows)} by {width}, past the limit of {MAX_SIDE} a side")
    for line, row in rows.items():
        if unknown := set(row) - symbols.keys():
            column = min(map(row.index, unknown))
            raise ValueError(
                f"{where}, line {line}, cell {column + 1}: {row[column][:20]!r} is not . (floor), "
                "# (wall), * (mine), S (start), G (goal) or a letter of goals="
            )
        if len(row) != width:
            raise ValueError(
                f"{where}, line {line}: the row has {len(row)} cells, but line {first} has {width}"
            )

    kinds = np.array([[symbols[cell][0] for cell in row] for row in rows.values()], np.uint8)
    rewards = np.array([[symbols[cell][1] for cell in row] for row in rows.values()])
    if GOAL not in kinds:
        raise ValueError(f"{where} has no goal: mark a cell G")
    if START not in kinds:
        kinds[(kinds == FLOOR) & (rewards == STEP_REWARD)] = START
    if START not in kinds:
        raise ValueError(f"{where} has no cell to start in: mark one S or .")
    return kinds, rewards


def _rows(text: str) -> dict[int, list[str]]:
    """The cells on each line that is not blank, by line number."""
    lines = text.lstrip("\ufeff").upper().replace("\xa0", " ").splitlines()
    if any(SEPARATOR.search(line.strip()) for line in lines):
        return _sheet_rows(lines)
    if "." not in text:
        return _spacious_rows(lines)
    lines = textwrap.dedent("\n".join(line.rstrip() for line in lines)).split("\n")
    if all(not line[1::2].strip() and " " not in line[::2] for line in lines):
        lines = [line[::2] for line in lines]  # spaces between the cells
    return {number: list(line) for number, line in enumerate(lines, 1) if line}


def _spacious_rows(lines: list[str]) -> dict[int, list[str]]:
    """Rows of a map whose floor is spaces: all that lies within its outermost marks."""
    marked = {number: line for number, line in enumerate(lines, 1) if line.strip()}
    if not marked:
        return {}
    left = min(len(line) - len(line.lstrip()) for line in marked.values())
    right = max(len(line.rstrip()) for line in marked.values())
    rows = {n: list(lines[n - 1][left:right]) for n in range(min(marked), max(marked) + 1)}
    return {number: row for number, row in rows.items() if row}


def _sheet_rows(lines: list[str]) -> dict[int, list[str]]:
    """Rows as a spreadsheet saves them, without its margins. An empty cell within is an error."""
    cells = ([cell.strip(' "') for cell in SEPARATOR.split(line)] for line in lines)
    rows = {number: row for number, row in enumerate(cells, 1) if any(row)}
    used = [i for row in rows.values() for i, cell in enumerate(row) if cell]
    margins = slice(min(used, default=0), max(used, default=0) + 1)
    return {number: row[margins] for number, row in rows.items()}
