"""Read CSV, TSV and their kin with PyArrow, once the lines that hold no data are set aside."""

import csv
import io
import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from holler.logs import cells
from holler.logs.parse.dialect import COMMENT, SEPARATORS, Dialect, find_dialect, has_cells, split
from holler.logs.parse.text import Text
from holler.logs.table import Table, check_size, make_columns

DIVIDER = re.compile(r"\W*(new )?(episode|run|trial|reset)[ #:=_]*+\d*\W*", re.IGNORECASE)

_JOINT = "\x1f"  # separates the cells of a sifted row, so that none needs quotes
_SUMMARY = re.compile(
    r"(grand )?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|median|count"
    r"|min(imum)?|max(imum)?|sd|st(d|andard)?\.? ?(dev(iation)?)?",
    re.IGNORECASE,
)


def read_delimited(text: Text, expected: Sequence[str], decimal: str | None) -> Table:
    """Read a text whose header is likely to hold one of the `expected` names."""
    try:
        dialect = find_dialect(head := text.head, expected, decimal)
    except csv.Error as error:
        raise ValueError(f"the file holds no table ({error})") from None
    check_size(text.count - dialect.first_line, len(dialect.header))
    body = _Body(text, dialect)
    series = _series(body.plain() or body.sifted())
    if _ends_in_sums(series):
        series = [column.iloc[:-1] for column in series]
        body.notes.append(f"line {body.lines[-1]} is left out: it holds the columns' sums")
    how = f"text separated by {SEPARATORS[dialect.separator]}"
    if dialect.decimal == "," and any(re.search(r"\d,\d", line) for line in head):
        how += ", with decimal commas"
    if dialect.header_line is None:
        how += "; no header, so columns are numbered from 1"
    elif dialect.first_line > 2:
        how += f"; names on line {dialect.header_line}, data from line {dialect.first_line}"
    columns = make_columns(zip(dialect.header, series, strict=True), dialect.decimal)
    return Table(how, columns, lambda row: f"line {body.lines[row]}", body.restarts, body.notes)


def _series(columns: list[Any]) -> list["pd.Series[Any]"]:
    """Use up PyArrow's columns one at a time, to save memory."""
    pool = pa.system_memory_pool()  # NumPy's own, so that a freed column's memory is used again
    series = [columns.pop(0).to_pandas(memory_pool=pool) for _ in range(len(columns))]
    pa.default_memory_pool().release_unused()
    return series


def _ends_in_sums(columns: list["pd.Series[Any]"]) -> bool:
    """Whether the last row is a spreadsheet's totals, with no label to say so."""
    filled = [column for column in columns if len(column) > 10 and pd.notna(column.iloc[-1])]
    return any(column.iloc[-1] != 0 for column in filled) and all(
        column.dtype.kind == "f" and np.isclose(column.iloc[:-1].sum(), column.iloc[-1], rtol=1e-3)
        for column in filled
    )


class _Body:
    """The rows of data under a header, the line that each came from, and a record of the rest."""

    def __init__(self, text: Text, dialect: Dialect) -> None:
        self.text, self.dialect = text, dialect
        self.lines: Sequence[int] = range(dialect.first_line, text.count + 1)
        self.restarts: list[int] = []
        self.notes: list[str] = []
        self._source = enumerate(text.lines(), start=1)

    def plain(self) -> list[Any]:
        """Return the columns if every line is a whole row that starts with a number or a date."""
        dialect, encoding = self.dialect, self.text.encoding.replace("_", "-")
        with suppress(pa.ArrowInvalid), self.text.open() as file:
            skipped = {"skip_rows": dialect.first_line - 1, "encoding": encoding}
            columns = self._parse(file, dialect.types, dialect.separator, '"', **skipped)
            first, words = columns[0], [c for c in columns if c.type == "string"]
            if (
                (len(first), first.null_count) == (len(self.lines), 0)
                and (first.type != "string" or _all_match(first, r"^-?\d"))
                and all(_all_match(column, r'^([^ "\[\x00][^\x00]*)?$') for column in words)
            ):
                return columns
        return []

    def sifted(self) -> list[Any]:
        """Return the columns of any other body. One with a cell that is no number stays text."""
        file, lines = io.BytesIO(), array("q")
        for at, row in self._rows(lines):
            lines.append(at)
            file.write(f"{row}\n".encode())
        if not lines:
            raise ValueError("the log has no rows of data")
        self.lines = lines
        types, parse = self.dialect.types, partial(self._parse, separator=_JOINT, quote=False)
        try:
            columns = parse(pa.BufferReader(file.getbuffer()), types)
        except pa.ArrowInvalid:
            columns = parse(pa.BufferReader(file.getbuffer()), ["string"] * len(types))
        return [self._typed(c, kind) for c, kind in zip(columns, types, strict=True)]

    def _typed(self, column: Any, kind: str) -> Any:
        if column.type != "string":
            return column
        column = pc.utf8_trim_whitespace(column)
        column = pc.if_else(pc.is_in(column, pa.array(cells.MISSING)), None, column)
        with suppress(pa.ArrowInvalid):
            if self.dialect.decimal != ",":
                return column.cast(kind)
            if kind != "string" and _all_match(column, "^[^.]*$"):  # a point may mark thousands
                return pc.replace_substring(column, ",", ".").cast(kind)
        return column

    def _parse(
        self, file: IO[bytes], types: list[str], separator: str, quote: Any, **reading: Any
    ) -> list[Any]:
        named = {str(i): kind for i, kind in enumerate(types)}
        return pyarrow.csv.read_csv(
            file,
            pyarrow.csv.ReadOptions(column_names=list(named), **reading),
            pyarrow.csv.ParseOptions(
                delimiter=separator, quote_char=quote, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=named,
                null_values=cells.MISSING,
                strings_can_be_null=True,
                decimal_point=self.dialect.decimal or ".",
            ),
        ).columns

    def _rows(self, kept: Sequence[int]) -> Iterator[tuple[int, str]]:
        """Yield each row of data and its line, with as many cells as the header."""
        separator, width = self.dialect.separator, len(self.dialect.header)
        joints = -1 if separator == " " else width - 1
        preamble, summaries = set(), set()
        held: list[tuple[int, str]] = []  # a footer, unless more data follow
        for at, line in self._source:
            if at < self.dialect.first_line:
                preamble.add(line)
            elif line in preamble and has_cells(line):
                self._restart(held, len(kept))  # the last run's footer, or the next one's title
            elif (
                line[:1] in "-0123456789"
                and line.count(separator) == joints
                and not (held or '"' in line or "[" in line or _JOINT in line)
            ):
                yield at, line.rstrip("\n").replace(separator, _JOINT)
            elif self._is_divider(line):
                self._restart(held, len(kept))
            elif has_cells(line) and not COMMENT.match(line):
                row = self._split(at, line.replace(_JOINT, " "))
                joined = _JOINT.join(row[:width]).replace("\n", " ") + _JOINT * (width - len(row))
                held.append((at, joined))
                unfinished = len(row) < width and (len(row) == 1 or not line.endswith("\n"))
                first = (len(self.restarts), next(filter(None, row), "").strip(" :"))
                if _SUMMARY.fullmatch(first[1]) and first not in summaries:
                    summaries.add(first)  # if it comes again it is a label, like a fan's "max"
                elif not unfinished or len(held) > 20:
                    yield from held
                    held.clear()
        self._restart(held, len(kept))

    def _restart(self, held: list[tuple[int, str]], row: int) -> None:
        self.notes += [f"line {at} is left out: it is no whole row of data" for at, _ in held]
        self.restarts.append(row)
        held.clear()

    def _is_divider(self, line: str) -> bool:
        """Whether a line such as ``--- Episode 2 ---`` stands between two runs."""
        if not DIVIDER.fullmatch(line):
            return False
        is_row = self.dialect.separator == " " and len(line.split()) == len(self.dialect.header)
        return not is_row or not line.lstrip()[0].isalpha()

    def _split(self, at: int, line: str) -> list[str]:
        separator, width = self.dialect.separator, len(self.dialect.header)

        def more() -> Iterator[str]:
            for _, following in self._source:
                joints = following.partition('"')[0].count(separator)
                if separator != " " and joints >= max(width - 1, 2):
                    raise csv.Error  # or whole rows would vanish into one cell
                yield following.replace(_JOINT, " ")

        try:
            row = split(line, separator, more())
        except csv.Error:
            raise ValueError(f"line {at} opens a quote that is not closed") from None
        if "".join(row[width:]).strip():
            raise ValueError(f"line {at} has {len(row)} cells, but the header has {width}")
        return row


def _all_match(column: Any, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(column, pattern), min_count=0).as_py()
