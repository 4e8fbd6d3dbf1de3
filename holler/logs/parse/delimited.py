"""Read CSV, TSV and their kin with PyArrow, a block at a time and on several threads.

A block that is not all plain rows is sifted first. Only its odd lines are looked at one by one.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from holler.logs import cells
from holler.logs.parse.dialect import COMMENT, Dialect, find_dialect, has_cells, split
from holler.logs.parse.text import Text, lines_of, plain_ends
from holler.logs.request import Request
from holler.logs.table import Rows, Table, check_size, make_columns, threaded

_RUN = r"(new )?(episode|run|trial|reset)"
DIVIDER = re.compile(rf"\W*{_RUN}[ #:=_]*+\d*\W*", re.IGNORECASE)
_SUMMARY = re.compile(
    r"(grand )?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|median|count"
    r"|min(imum)?|max(imum)?|sd|st(d|andard)?\.? ?(dev(iation)?)?",
    re.IGNORECASE,
)
_ODD_FIRST_CELL = rf"(?i)^([^\pL\d-]|-\D|{_RUN}[^\pL]*$|({_SUMMARY.pattern})[ :]*$)"
_ODD_CELL = r'^[ "\[]|[\x00\r\n]'
_LINE_END = re.compile(rb"\r\n?|\n")
_NULLS = [word for word in cells.MISSING if word != "-nan"]  # which slows each negative number
_BLOCK = 1 << 20  # bytes for each 64 columns; fewer cost more calls, and more leave the cache
_LONGEST_FOOTER = 20  # rows

Arrays = list[Any]  # PyArrow's, one for each column


def read_delimited(text: Text, request: Request) -> Table:
    """Read a text whose header is likely to hold the action's name."""
    try:
        dialect = find_dialect(text.head, request.action_names, request.decimal)
    except csv.Error as error:
        raise ValueError(f"the file holds no table ({error})") from None
    check_size(text.count - dialect.first_line, len(dialect.header))
    body = _Body(dialect, text.head[: dialect.first_line - 1])
    blocks, work = text.blocks(_BLOCK * (1 + body.width // 64)), text.count * body.width // 8
    tried = threaded(body.try_plain, body.below_header(blocks), work)
    series = _stacked(threaded(body.parse, body.sift(tried), work), text.count + 1, dialect)
    if _ends_in_sums(series):
        line = body.locate(len(series[0]) - 1)
        body.notes.append(f"{line} is left out: it holds the columns' sums")
        series = [column.iloc[:-1] for column in series]
    columns = make_columns(zip(dialect.header, series, strict=True), dialect.decimal)
    return Table(dialect.description, columns, body.locate, body.restarts(), body.notes)


def _stacked(blocks: Iterable[Arrays], room: int, dialect: Dialect) -> list["pd.Series[Any]"]:
    """Join blocks into columns. One with a bad cell holds text only in that block."""
    numbers, end = np.empty((len(dialect.header), room)), 0
    others: list[dict[int, Any]] = [{} for _ in numbers]  # by their first rows
    for block in filter(None, blocks):
        start, end = end, end + len(block[0])
        if end > numbers.shape[1]:  # line ends of two kinds, or a logger that is still writing
            check_size(end, len(numbers))
            numbers = np.pad(numbers, ((0, 0), (0, end)))
        for row, rest, part in zip(numbers, others, block, strict=True):
            if part.type == pa.float64():
                row[start:end] = part.to_numpy()
            else:
                rest[start] = part
    series = [pd.Series(row[:end], copy=False) for row in numbers]
    for i, rest in enumerate(others):
        parts = [chunk for part in rest.values() for chunk in part.chunks]
        if sum(map(len, parts)) == end and len({part.type for part in parts}) == 1:
            series[i] = pa.chunked_array(parts).to_pandas()
        elif parts:
            series[i] = series[i].astype(object)
            for start, part in rest.items():
                series[i].iloc[start : start + len(part)] = part.to_pylist()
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
    """The rows of data under a header, and a record of the lines that are none."""

    def __init__(self, dialect: Dialect, preamble: list[str]) -> None:
        self.dialect, self.separator, self.width = dialect, dialect.separator, len(dialect.header)
        self.notes: list[str] = []
        self._titles = set(filter(has_cells, lines_of(self._tidied("".join(preamble).encode()))))
        self._at = dialect.first_line  # the line that the next block starts on
        self._skipped: list[int] = []  # the lines that start no row
        self._breaks: list[int] = []  # those of them that end a run
        self._footer: dict[int, bytes] = {}  # by line, rows that are data only if more data follow
        self._summaries: set[str] = set()  # of this run

    def locate(self, row: int) -> str:
        line, skipped = self.dialect.first_line + row, np.unique(self._skipped)
        return f"line {line + np.searchsorted(skipped - np.arange(len(skipped)), line, 'right')}"

    def restarts(self) -> list[int]:
        above = np.searchsorted(np.unique(self._skipped), self._breaks) if self._breaks else 0
        return (np.array(self._breaks, int) - self.dialect.first_line - above).tolist()

    def below_header(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        above = self.dialect.first_line - 1
        for block in blocks:
            start = 0
            while above and (end := _LINE_END.search(block, start)):
                above, start = above - 1, end.end()
            if not above and start < len(block):
                yield block[start:]

    def try_plain(self, block: bytes) -> tuple[bytes, Arrays]:
        """Return a block, and its columns if every line is a row and every cell is tidy."""
        block = self._tidied(block)
        with suppress(pa.ArrowInvalid):
            first, *_ = columns = self._read(block, self.dialect.types, sifted=False)
            words = [column for column in columns if column.type == "string"]
            if not (
                first.null_count
                or len(words) == self.width  # among which a repeated header would pass
                or (first.type == "string" and _any_match(first, _ODD_FIRST_CELL))
                or any(_any_match(column, _ODD_CELL) for column in words)
            ):
                return block, columns
        return block, []

    def sift(self, tried: Iterable[tuple[bytes, Arrays]]) -> Iterator[bytes | Arrays]:
        """Yield each block's columns, or else its rows, each with as many cells as the header."""
        waiting = b""  # a row whose quoted cell may run on into the next block
        for block, columns in chain(tried, [(b"", [])]):
            if columns and not (waiting or self._footer):
                self._at += len(columns[0])
                yield columns
            elif text := waiting + plain_ends(block).replace(b"\0", b""):
                rows, waiting = self._rows(text, may_run_on=bool(block))
                yield rows
        self._drop_footer()

    def parse(self, block: bytes | Arrays) -> Arrays:
        """Return the columns of sifted rows. One with a cell that is no number stays text."""
        if not (isinstance(block, bytes) and block):
            return list(block)
        try:
            columns = self._read(block, self.dialect.types)
        except pa.ArrowInvalid:
            columns = self._read(block, ["string"] * self.width)
        return list(map(self._typed, columns, self.dialect.types))

    def _typed(self, column: Any, kind: str) -> Any:
        if column.type != "string":
            return column
        column = pc.utf8_trim_whitespace(column)
        column = pc.if_else(pc.is_in(column, pa.array(cells.MISSING)), None, column)
        with suppress(pa.ArrowInvalid):
            if self.dialect.decimal != ",":
                return column.cast(kind)
            if kind != "string" and not _any_match(column, r"\."):  # a point may mark thousands
                return pc.replace_substring(column, ",", ".").cast(kind)
        return column

    def _read(self, block: bytes, types: list[str], sifted: bool = True) -> Arrays:
        named = {str(i): kind for i, kind in enumerate(types)}
        return pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=[*named], use_threads=False, block_size=1 << 30),
            pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=sifted),
            pyarrow.csv.ConvertOptions(
                column_types=named,
                null_values=_NULLS,
                strings_can_be_null=True,
                decimal_point=self.dialect.decimal or ".",
            ),
        ).columns

    def _tidied(self, block: bytes) -> bytes:
        """Take out the spaces that align columns, and make the dialect's swaps."""
        if self.separator == " ":
            codes = np.frombuffer(b"\n" + block.replace(b"\t", b" "), np.uint8)
            block = codes[1:][(codes[1:] != 32) | (codes[:-1] > 32)].tobytes()
        for old, new in self.dialect.swaps.items():
            block = plain_ends(block).replace(old.encode(), new.encode())
        return block

    def _odd_lines(self, text: bytes) -> tuple[Rows, list[int]]:
        """Return where lines start, and those that are no whole, unquoted row led by a number."""
        codes = np.frombuffer(text, np.uint8)
        starts = np.r_[0, np.flatnonzero(codes[:-1] == 10) + 1]
        odd = np.add.reduceat(codes == ord(self.separator), starts, dtype=np.intc) != self.width - 1
        odd |= codes.take(starts + (codes[starts] == ord("-")), mode="clip") - ord("0") > 9
        for mark in filter(text.__contains__, b'"['):
            odd[np.searchsorted(starts, np.flatnonzero(codes == mark), "right") - 1] = True
        lengths = np.diff(starts := np.append(starts, len(text)))
        odd |= np.isin(lengths, [len(t.encode()) for t in self._titles if t[0].isdigit()])
        empty = codes[starts[:-1]] == 10  # which PyArrow passes over
        self._skipped += (self._at + np.flatnonzero(empty)).tolist()
        return starts, np.flatnonzero(odd & ~empty).tolist()

    def _rows(self, text: bytes, may_run_on: bool) -> tuple[bytes, bytes]:
        """Return the rows of data in some lines, and the lines that must wait for more."""
        (starts, odd), rows, end = self._odd_lines(text), list[bytes](), 0
        count = len(starts) - 1

        def add(data: bytes) -> None:
            rows.extend([*self._footer.values(), data])
            self._footer.clear()

        def following() -> Iterator[str]:
            nonlocal end
            while (end := end + 1) <= count:
                yield text[starts[end - 1] : starts[end]].decode().lstrip("\ufeff")

        for i in (i for i in [*odd, count] if i >= end):
            if starts[i] - starts[end] > i - end:  # lines that are not all empty
                add(text[starts[end] : starts[i]])
            end, at = i, self._at + i
            if not (line := next(lines := following(), "")) and i == count:
                break
            if line in self._titles or self._is_divider(line):
                self._drop_footer()  # the last run's, or the next one's title
                self._breaks.append(at)
            elif has_cells(line) and not COMMENT.match(line):
                row = self._split(at, line, lines)
                if end > count and may_run_on:
                    break
                quoted = ['"' + cell.replace('"', '""').replace("\n", " ") + '"' for cell in row]
                joined = self.separator.join((quoted + [""] * self.width)[: self.width]) + "\n"
                if self._may_be_footer(row, line):
                    self._footer[at] = joined.encode()
                else:
                    add(joined.encode())
                at += 1
            self._skipped += range(at, self._at + min(end, count))
        else:
            i = count
        self._at += i
        return b"".join(rows), text[starts[i] :]

    def _may_be_footer(self, row: list[str], line: str) -> bool:
        first = next(filter(None, row), "").strip(" :")
        if _SUMMARY.fullmatch(first) and first not in self._summaries:
            self._summaries.add(first)  # if it comes again it is a label, like a fan's "max"
            return True
        is_unfinished = len(row) < self.width and (len(row) == 1 or not line.endswith("\n"))
        return is_unfinished and len(self._footer) < _LONGEST_FOOTER

    def _drop_footer(self) -> None:
        self.notes += [f"line {i} is left out: it is no whole row of data" for i in self._footer]
        self._skipped += self._footer
        self._footer, self._summaries = {}, set()

    def _is_divider(self, line: str) -> bool:
        """Whether a line such as ``--- Episode 2 ---`` stands between two runs."""
        is_row = self.separator == " " and len(line.split()) == self.width and line[0].isalpha()
        return bool(DIVIDER.fullmatch(line)) and not is_row

    def _split(self, at: int, line: str, following: Iterator[str]) -> list[str]:
        def more() -> Iterator[str]:
            for text in following:
                joints = text.partition('"')[0].count(self.separator)
                if self.separator != " " and joints >= max(self.width - 1, 2):
                    raise csv.Error  # or whole rows would vanish into one cell
                yield text

        try:
            row = split(line, self.separator, more())
        except csv.Error:
            raise ValueError(f"line {at} opens a quote that is not closed") from None
        if "".join(row[self.width :]).strip():
            raise ValueError(f"line {at} has {len(row)} cells, but the header has {self.width}")
        return row


def _any_match(column: Any, pattern: str) -> bool:
    return pc.any(pc.match_substring_regex(column, pattern), min_count=0).as_py()
