"""Read CSV, TSV and their kin, a batch at a time, keeping each row's line number."""

import csv
import io
import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer
import numpy as np
import pandas as pd

from holler.data.logs import cells
from holler.data.logs.layout import COMMENT, SEPARATORS, Layout, find_layout, split
from holler.data.logs.table import Table, check_size, make_columns

_HEAD_BYTES = 1 << 20
_HEAD_LINES = 400
_MAX_LINE = 1_000_000
_BATCH_CELLS = 200_000
_JOINT = "\x1f"  # separates the cells of a cleaned row, so that none needs quotes
_SUMMARY = re.compile(r"(grand )?totals?|sum|summe|gesamt|mean|average|avg", re.IGNORECASE)


def read_delimited(path: Path, expected: Sequence[str], decimal: str | None) -> Table:
    """Read a text file whose header is likely to hold one of the `expected` names."""
    with _open_text(path) as file:
        lines = _lines(file)
        head = list(islice(lines, _HEAD_LINES))
        try:
            layout = find_layout(head, expected)
        except csv.Error as error:
            raise ValueError(f"the file holds no table ({error})") from None
        layout.decimal = decimal or layout.decimal
        rows = _Rows(chain(head, lines), layout)
        pieces = _parse(iter(rows), layout)
    series = [_joined(pieces.pop(0)) for _ in layout.header] if rows.lines else []
    how = f"text separated by {SEPARATORS[layout.separator]}"
    how += ", with decimal commas" * (layout.decimal == "," and rows.has_commas)
    if layout.header_line is None:
        how += "; no header, so columns are numbered from 1"
    elif layout.first_line > 2:
        how += f"; names on line {layout.header_line}, data from line {layout.first_line}"
    columns = make_columns(zip(layout.header, series, strict=False), layout.decimal)
    return Table(how, columns, np.array(rows.lines), rows.restarts, notes=rows.notes)


def _open_text(path: Path) -> TextIO:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)  # a large log would not fit in memory as one string
        while not head[-2:].isascii() and (rest := file.read(2)):  # end on a whole character
            head += rest
    match = charset_normalizer.from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise ValueError("the file is not UTF-8, UTF-16 or Windows-1252 text, NPZ or Parquet")
    return path.open(encoding=match.encoding, errors="replace")


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(_MAX_LINE):
        if len(line) == _MAX_LINE:
            raise ValueError(f"a line is past the limit of {_MAX_LINE:,} characters")
        yield line.replace("\0", "").replace(_JOINT, " ").lstrip("\ufeff")


class _Rows:
    """The rows of data, each with as many cells as the header, and a record of the rest."""

    def __init__(self, lines: Iterator[str], layout: Layout) -> None:
        self.layout = layout
        self.lines = array("q")
        self.restarts: list[int] = []
        self.notes: list[str] = []
        self.has_commas = False
        self._source = enumerate(lines, start=1)
        self._preamble: set[str] = set()

    def __iter__(self) -> Iterator[str]:
        held: list[tuple[int, str]] = []  # a footer, unless more data follow
        for line, row, is_footer in self._cleaned():
            held.append((line, row))
            if not is_footer or len(held) > 20:
                for at, text in held:
                    self.lines.append(at)
                    yield text
                held.clear()
        self.notes += [f"line {at} is left out: it is a footer, or unfinished" for at, _ in held]

    def _cleaned(self) -> Iterator[tuple[int, str, bool]]:
        separator, width = self.layout.separator, len(self.layout.header)
        for at, line in self._source:
            if at < self.layout.first_line:
                self._preamble.add(line.strip())
                continue
            if not line.strip(' \t\n,;|"\x1a'):
                continue
            if line.strip() in self._preamble:  # a logger started again, and appended
                self.restarts.append(len(self.lines))
                continue
            if COMMENT.match(line):
                continue
            if separator == " " or '"' in line or "[" in line:
                row = _JOINT.join(self._split(at, line)).replace("\n", " ")
            else:
                row = line.rstrip("\n").replace(separator, _JOINT)
            self.has_commas = self.has_commas or "," in row
            found = row.count(_JOINT) + 1
            if found > width:
                row, *spare = row.rsplit(_JOINT, found - width)
                if "".join(spare).strip():
                    raise ValueError(f"line {at} has {found} cells, but the header has {width}")
            first = row.lstrip(_JOINT).partition(_JOINT)[0].strip(" :")
            unfinished = found < width and (found == 1 or not line.endswith("\n"))
            is_footer = unfinished or bool(_SUMMARY.fullmatch(first))
            yield at, row + _JOINT * (width - found), is_footer

    def _split(self, at: int, line: str) -> list[str]:
        separator, width = self.layout.separator, len(self.layout.header)
        unclosed = ValueError(f"line {at} opens a quote that is not closed")

        def more() -> Iterator[str]:
            for _, following in self._source:
                if separator != " " and following.partition('"')[0].count(separator) >= max(
                    width - 1, 2
                ):
                    raise unclosed  # or whole rows would vanish into one cell
                yield following

        try:
            return split(line, separator, more())
        except csv.Error:
            raise unclosed from None


def _parse(rows: Iterator[str], layout: Layout) -> list[list["pd.Series[Any]"]]:
    """Return each column in pieces: numbers where a whole piece is numbers, and text elsewhere."""
    width = len(layout.header)
    check_size(columns=width)
    pieces: list[list[pd.Series[Any]]] = [[] for _ in range(width)]
    count = 0
    while batch := list(islice(rows, max(_BATCH_CELLS // width, 1000))):
        count += len(batch)
        check_size(count, width)
        frame = pd.read_csv(
            io.BytesIO("\n".join([*batch, ""]).encode()),
            sep=_JOINT,
            names=range(width),
            quoting=csv.QUOTE_NONE,
            decimal=layout.decimal or ".",
            na_values=cells.MISSING,
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            float_precision="round_trip",
            low_memory=False,
        )
        for column, (_, piece) in zip(pieces, frame.items(), strict=True):
            column.append(piece)
    return pieces


def _joined(pieces: list["pd.Series[Any]"]) -> "pd.Series[Any]":
    if len({piece.dtype.kind == "b" for piece in pieces}) > 1:  # TRUE must not pass for a 1
        pieces = [piece.astype(str) if piece.dtype.kind == "b" else piece for piece in pieces]
    return pd.concat(pieces, ignore_index=True)
