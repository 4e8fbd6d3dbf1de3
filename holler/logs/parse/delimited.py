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

from holler.logs import cells
from holler.logs.parse.dialect import COMMENT, SEPARATORS, Dialect, find_dialect, has_cells, split
from holler.logs.table import Table, check_size, make_columns

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEAD_LINES = 400
_MAX_LINE = 1_000_000
_BATCH_CELLS = 200_000
_JOINT = "\x1f"  # separates the cells of a cleaned row, so that none needs quotes
_NUMERIC = frozenset("-0123456789")
_SUMMARY = re.compile(
    r"(grand )?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|median|count"
    r"|min(imum)?|max(imum)?|sd|st(d|andard)?\.? ?(dev(iation)?)?",
    re.IGNORECASE,
)
_DIVIDER = re.compile(r"\W*(new )?(episode|run|trial|reset)[ #:=_]*+\d*\W*", re.IGNORECASE)


def read_delimited(path: Path, expected: Sequence[str], decimal: str | None) -> Table:
    """Read a text file whose header is likely to hold one of the `expected` names."""
    with _open_text(path) as file:
        capacity = _count_lines(file)
        file.seek(0)
        lines = islice(file, capacity)  # and no more: the logger may still be writing
        head = list(map(_tidied, islice(lines, _HEAD_LINES)))
        try:
            dialect = find_dialect(head, expected)
        except csv.Error as error:
            raise ValueError(f"the file holds no table ({error})") from None
        dialect.decimal = decimal or dialect.decimal
        rows = _Rows(chain(head, lines), dialect)
        series = _parse(iter(rows), dialect, capacity)
    if _ends_in_sums(series):
        series = [column.iloc[:-1] for column in series]
        rows.notes.append(f"line {rows.lines.pop()} is left out: it holds the columns' sums")
    how = f"text separated by {SEPARATORS[dialect.separator]}"
    if dialect.decimal == "," and any(re.search(r"\d,\d", line) for line in head):
        how += ", with decimal commas"
    if dialect.header_line is None:
        how += "; no header, so columns are numbered from 1"
    elif dialect.first_line > 2:
        how += f"; names on line {dialect.header_line}, data from line {dialect.first_line}"
    columns = make_columns(zip(dialect.header, series, strict=True), dialect.decimal)
    return Table(how, columns, np.array(rows.lines), rows.restarts, notes=rows.notes)


def _open_text(path: Path) -> TextIO:
    # With no sample to judge for style, the first encoding that decodes the whole file wins.
    match = charset_normalizer.from_path(
        path, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise ValueError("the file is not text in UTF-8, UTF-16 with a BOM, or Windows-1252")
    return path.open(encoding=match.encoding)


def _count_lines(file: TextIO) -> int:
    count, unbroken = 1, 0
    while block := file.read(1 << 16):
        count += (breaks := block.count("\n"))
        unbroken = 0 if breaks else unbroken + len(block)
        if unbroken > _MAX_LINE:
            raise ValueError(f"a line is past the limit of {_MAX_LINE:,} characters")
    return count


def _tidied(line: str) -> str:
    return line.replace("\0", "").replace(_JOINT, " ").lstrip("\ufeff")


def _ends_in_sums(columns: list["pd.Series[Any]"]) -> bool:
    """Whether the last row is a spreadsheet's totals, with no label to say so."""
    filled = [column for column in columns if len(column) > 10 and pd.notna(column.iloc[-1])]
    return any(column.iloc[-1] != 0 for column in filled) and all(
        column.dtype.kind == "f" and np.isclose(column.iloc[:-1].sum(), column.iloc[-1], rtol=1e-3)
        for column in filled
    )


class _Rows:
    """The rows of data, each with as many cells as the header, and a record of the rest."""

    def __init__(self, lines: Iterator[str], dialect: Dialect) -> None:
        self.dialect = dialect
        self.lines = array("q")
        self.restarts: list[int] = []
        self.notes: list[str] = []
        self._source = enumerate(lines, start=1)
        self._preamble: set[str] = set()
        self._summaries: set[str] = set()

    def __iter__(self) -> Iterator[str]:
        separator, joints = self.dialect.separator, len(self.dialect.header) - 1
        held: list[tuple[int, str]] = []  # a footer, unless more data follow
        for at, line in self._source:
            if at < self.dialect.first_line:
                self._preamble.add(line)
                continue
            if (
                line[:1] in _NUMERIC
                and line.count(separator) == joints
                and not (held or separator == " " or line in self._preamble)
                and not ('"' in line or "[" in line or "\0" in line or _JOINT in line)
            ):
                self.lines.append(at)  # nearly every row goes this short way
                yield line.rstrip("\n").replace(separator, _JOINT)
                continue
            line = _tidied(line)
            if (line in self._preamble and has_cells(line)) or self._is_divider(line):
                self._leave_out(held)  # the last run's footer, or the next one's title
                self.restarts.append(len(self.lines))
            elif has_cells(line) and not COMMENT.match(line):
                row, is_footer = self._cleaned(at, line)
                held.append((at, row))
                if not is_footer or len(held) > 20:
                    self.lines.extend(at for at, _ in held)
                    yield from (row for _, row in held)
                    held = []
        self._leave_out(held)

    def _leave_out(self, held: list[tuple[int, str]]) -> None:
        self.notes += [f"line {at} is left out: it is no whole row of data" for at, _ in held]
        held.clear()
        self._summaries.clear()

    def _is_divider(self, line: str) -> bool:
        """Whether a line such as ``--- Episode 2 ---`` stands between two runs."""
        if not _DIVIDER.fullmatch(line):
            return False
        is_row = self.dialect.separator == " " and len(line.split()) == len(self.dialect.header)
        return not is_row or not line.lstrip()[0].isalpha()

    def _cleaned(self, at: int, line: str) -> tuple[str, bool]:
        """Return a row of the header's width, and whether it looks like a footer."""
        row, width = self._split(at, line), len(self.dialect.header)
        if "".join(row[width:]).strip():
            raise ValueError(f"line {at} has {len(row)} cells, but the header has {width}")
        first = next(filter(None, row), "").strip(" :")
        unfinished = len(row) < width and (len(row) == 1 or not line.endswith("\n"))
        text = _JOINT.join(row[:width]).replace("\n", " ") + _JOINT * (width - len(row))
        if is_summary := bool(_SUMMARY.fullmatch(first)) and first not in self._summaries:
            self._summaries.add(first)  # if it comes again it is a label, like a fan's "max"
        return text, unfinished or is_summary

    def _split(self, at: int, line: str) -> list[str]:
        separator, width = self.dialect.separator, len(self.dialect.header)
        unclosed = ValueError(f"line {at} opens a quote that is not closed")

        def more() -> Iterator[str]:
            for _, following in self._source:
                if separator != " " and following.partition('"')[0].count(separator) >= max(
                    width - 1, 2
                ):
                    raise unclosed  # or whole rows would vanish into one cell
                yield _tidied(following)

        try:
            return split(line, separator, more())
        except csv.Error:
            raise unclosed from None


class _Cells:
    """One column as it is read. Numbers go into one block, since many pieces fragment memory."""

    def __init__(self, capacity: int) -> None:
        self._numbers = np.empty(capacity)
        self._count = 0
        self._pieces: list[pd.Series[Any]] = []  # from the first piece that is not all numbers

    def add(self, piece: "pd.Series[Any]") -> None:
        fits = piece.dtype.kind == "f" or (piece.dtype.kind == "i" and piece.abs().max() < 2**53)
        if fits and not self._pieces:
            self._numbers[self._count : self._count + len(piece)] = piece
            self._count += len(piece)
        else:  # TRUE among numbers must not pass for a 1
            self._pieces.append(piece.astype(str) if piece.dtype.kind == "b" else piece.copy())

    def series(self) -> "pd.Series[Any]":
        numbers = pd.Series(self._numbers[: self._count], copy=False)
        if not self._pieces:
            return numbers
        return pd.concat([numbers] * bool(self._count) + self._pieces, ignore_index=True)


def _parse(rows: Iterator[str], dialect: Dialect, capacity: int) -> list["pd.Series[Any]"]:
    width = len(dialect.header)
    check_size(capacity - dialect.first_line, width)
    columns = [_Cells(capacity) for _ in range(width)]
    while batch := list(islice(rows, max(_BATCH_CELLS // width, 1000))):
        frame = pd.read_csv(
            io.BytesIO("\n".join([*batch, ""]).encode()),
            sep=_JOINT,
            names=range(width),
            quoting=csv.QUOTE_NONE,
            decimal=dialect.decimal or ".",
            na_values=cells.MISSING,
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
        for column, (_, piece) in zip(columns, frame.items(), strict=True):
            column.add(piece)
    return [column.series() for column in columns]
