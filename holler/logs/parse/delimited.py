"""Read CSV, TSV and their kin with PyArrow, a block at a time and on several threads.

A block that is not all plain rows is sifted first. Only its odd lines are looked at one by one.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from holler.logs import cells, names
from holler.logs.parse.dialect import COMMENT, Dialect, find_dialect, has_cells, split, unframed
from holler.logs.parse.text import Text
from holler.logs.request import Request
from holler.logs.table import Rows, Table, check_size, make_columns, threaded

_RUN = r"(new )?(episode|run|trial|reset)"
DIVIDER = re.compile(rf"\W*{_RUN}[ #:=_]*+\d*\W*", re.IGNORECASE)
LEFT_OUT = "line {} is left out: it is no whole row of data"
_SUMMARY = re.compile(
    r"(grand )?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|median|count"
    r"|min(imum)?|max(imum)?|sd|st(d|andard)?\.? ?(dev(iation)?)?",
    re.IGNORECASE,
)
_ODD_FIRST_CELL = (
    rf"^([^A-Za-z\d\xc0-\x{{fefe}}-]|-\D|(?i:{_RUN}[^a-z]*|({_SUMMARY.pattern})[ :]*)$)"
)
_ODD_CELL = r'^[ "\[]|[\x00\r\n]'
_NUMBER = re.compile(r"\W*\d")
_NULLS = [word for word in cells.MISSING if word != "-nan"]  # which slows each negative number
_BLOCK = 1 << 20  # bytes for each 64 columns; fewer cost more calls, and more leave the cache
_SLAB = 1 << 19  # cells that are allocated and freed together: enough for the system's large pages
_LONGEST_FOOTER = 20  # rows

Arrays = list[Any]  # PyArrow's, one for each column
Pieces = Iterator[tuple[int, bytes | str]]  # by line: plain rows, or one odd line


def read_delimited(text: Text, request: Request, separator: str = "") -> Table:
    """Read a text whose header is likely to hold the action's name."""
    try:
        dialect = find_dialect(text.head, request.action_names, request.decimal, separator)
    except csv.Error as error:
        raise ValueError(f"the file holds no table ({error})") from None
    check_size(text.count - dialect.first_line, len(dialect.header))
    body = _Body(dialect, [*text.head, ""][: dialect.first_line])
    blocks = text.blocks(_BLOCK * (1 + body.width // 64), dialect.first_line - 1)
    tried = threaded(body.try_plain, blocks, work := text.count * body.width // 8)
    series = _stacked(threaded(body.parse, body.sift(tried), work), text.count + 1, body.width)
    columns = make_columns(zip(dialect.header, series, strict=True), dialect.decimal)
    for column, unit in zip(names.distinct(dialect.header), dialect.units, strict=False):
        if column in columns:
            columns[column].stated_unit = unit
    table = Table(dialect.description, columns, body.locate, body.restarts(), body.notes)
    ends = [0] * (dialect.header[0] == "1") + [-1] * (not text.is_finished)
    table.open_ends = {row: [*columns][row] for row in ends}
    return table


def _stacked(blocks: Iterable[Arrays], room: int, width: int) -> list["pd.Series[Any]"]:
    """Join blocks into columns. One with a bad cell holds text only in that block."""
    slabs = np.split(np.arange(width), range(0, width, max(_SLAB // room + 1, width // 3)))
    numbers, end = [row for slab in slabs for row in np.empty((len(slab), room))], 0
    pieces: list[list[Any]] = [[] for _ in numbers]
    for block in filter(None, blocks):
        start, end = end, end + len(block[0])
        check_size(end, width)
        if end > len(numbers[0]):  # line ends of two kinds, or a logger that is still writing
            numbers = [np.resize(row, 2 * end) for row in numbers]
        for row, own, part in zip(numbers, pieces, block, strict=True):
            if is_float := part.type == pa.float64():
                row[start:end] = part.to_numpy()
            own.append(row[start:end] if is_float else part.to_pandas())
    pa.default_memory_pool().release_unused()
    return [
        pd.Series(row[:end], copy=False)
        if all(isinstance(piece, np.ndarray) for piece in own)
        else pd.concat(map(pd.Series, own), ignore_index=True)
        for row, own in zip(numbers, pieces, strict=True)
    ]


class _Body:
    """The rows of data under a header, and a record of the lines that are none."""

    def __init__(self, dialect: Dialect, head: list[str]) -> None:
        self.dialect, self.separator, self.width = dialect, dialect.separator, len(dialect.header)
        self.notes: list[str] = []
        *titles, row = (_form(self._tidied(line.encode()).decode()) for line in head)
        self._titles = set(filter(has_cells, titles)) - {row}
        self._names = set(map(names.key, dialect.header)) - {""}
        self._skipped: list[int] = []  # the lines that start no row
        self._breaks: list[int] = []  # those of them that end a run
        self._footer: dict[int, bytes] = {}  # by line, rows that are data only if more data follow
        self._summaries: set[str] = set()  # of this run

    def locate(self, row: int) -> str:
        line, skipped = self.dialect.first_line + row, np.unique(self._skipped)
        return f"line {line + np.searchsorted(skipped - np.arange(len(skipped)), line, 'right')}"

    def restarts(self) -> list[int]:
        above = np.searchsorted(np.unique(self._skipped), self._breaks)
        return (np.array(self._breaks, int) - self.dialect.first_line - above).tolist()

    def _tidied(self, block: bytes) -> bytes:
        """Take out a monitor's frame, the spaces that align columns, and a trailing separator."""
        if self.dialect.frame:
            block = unframed(_unix(block).decode(), self.dialect.frame, self.separator).encode()
        if self.separator == " ":
            codes = np.frombuffer(b"\n" + block.replace(b"\t", b" "), np.uint8)
            block = codes[1:][(codes[1:] != 32) | (codes[:-1] > 32)].tobytes()
        if self.dialect.has_trailer:
            block = _unix(block).replace(f"{self.separator}\n".encode(), b"\n")
        return block

    def try_plain(self, block: bytes) -> Arrays | bytes:
        """Return a block's columns if every line is a row and every cell is tidy, or else it."""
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
                return columns
        return block

    def sift(self, blocks: Iterable[Arrays | bytes]) -> Iterator[Arrays | bytes]:
        """Yield each block's columns, or else its rows, each with as many cells as the header."""
        at = self.dialect.first_line
        for block in blocks:
            if isinstance(block, list):
                yield self._keep_footer()
                yield block
                at += len(block[0])
                continue
            text = _unix(block).replace(b"\0", b"") or b"\n"
            rows, pieces = [], self._pieces(at, text)
            for its, piece in pieces:
                if data := self._row(its, piece, pieces) if isinstance(piece, str) else piece:
                    rows += [self._keep_footer(), data]
            yield b"".join(rows)
            at += text.count(b"\n")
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

    def _pieces(self, at: int, text: bytes) -> Pieces:
        """Cut the odd lines out of a block that starts on line `at`."""
        (starts, odd), end = self._odd_lines(at, text), 0
        for i in [*odd, count := len(starts) - 1]:
            if starts[i] - starts[end] > i - end:  # lines that are not all empty
                yield at + end, text[starts[end] : starts[i]]
            if (end := i + 1) <= count:
                yield at + i, text[starts[i] : starts[end]].decode().lstrip("\ufeff")

    def _odd_lines(self, at: int, text: bytes) -> tuple[Rows, list[int]]:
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
        self._skipped += (at + np.flatnonzero(empty)).tolist()
        return starts, np.flatnonzero(odd & ~empty).tolist()

    def _row(self, at: int, line: str, below: Pieces) -> bytes:
        """Return an odd line as a row of the header's width, unless it is none or may be none."""
        if is_break := _form(line) in self._titles or self._is_divider(line):
            self._drop_footer()  # the last run's, or the next one's title
            self._breaks.append(at)
        if is_break or not has_cells(line) or COMMENT.match(line):
            self._skipped.append(at)
            return b""
        row = self._split(at, line, below)
        keys = [] if any(map(_NUMBER.match, row)) else [*map(names.key, row)]
        if len({*keys} & self._names) > 1:
            raise ValueError(f"line {at} is a header unlike the first; split the file there")
        filled = row + [""] * (self.width - 1 - len(row)) + [cells.ABSENT * self.dialect.is_full]
        quoted = ('"' + cell.replace('"', '""').replace("\n", " ") + '"' for cell in filled)
        joined = (self.separator.join(islice(quoted, self.width)) + "\n").encode()
        if not self._may_be_footer(row, line):
            return joined
        self._footer[at] = joined
        return b""

    def _may_be_footer(self, row: list[str], line: str) -> bool:
        first = next(filter(None, row), "").strip(" :")
        if _SUMMARY.fullmatch(first) and first not in self._summaries:
            self._summaries.add(first)  # if it comes again it is a label, like a fan's "max"
            return True
        is_unfinished = len(row) < self.width and (len(row) == 1 or not line.endswith("\n"))
        return is_unfinished and len(self._footer) < _LONGEST_FOOTER

    def _keep_footer(self) -> bytes:
        rows, self._footer = self._footer, {}
        return b"".join(rows.values())

    def _drop_footer(self) -> None:
        self.notes += map(LEFT_OUT.format, self._footer)
        self._skipped += self._footer
        self._footer, self._summaries = {}, set()

    def _is_divider(self, line: str) -> bool:
        """Whether a line such as ``--- Episode 2 ---`` stands between two runs."""
        is_row = self.separator == " " and len(line.split()) == self.width and line[0].isalpha()
        return bool(DIVIDER.fullmatch(line)) and not is_row

    def _split(self, at: int, line: str, below: Pieces) -> list[str]:
        def more() -> Iterator[str]:
            most = np.inf if (sep := self.separator) == " " else max(self.width - 1, 2)
            for its, piece in below:
                text = piece.decode() if isinstance(piece, bytes) else piece
                if re.split('["\n]', text)[0].count(sep) >= most:
                    raise csv.Error  # or whole rows would vanish into one cell
                self._skipped += range(its, its + text.count("\n"))
                yield text

        try:
            row = split(line, self.separator, more())
        except csv.Error:
            raise ValueError(f"line {at} opens a quote that is not closed") from None
        if "".join(row[self.width :]).strip():
            raise ValueError(f"line {at} has {len(row)} cells, but the header has {self.width}")
        return row


def _unix(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _form(line: str) -> str:
    """What a line of settings keeps from one run to the next: ``Time,09:58`` may say 10:03."""
    return re.sub(r"(?<=[\t,;:/. ])\d+", "0", line) if line[:1].isalpha() else line


def _any_match(column: Any, pattern: str) -> bool:
    return pc.any(pc.match_substring_regex(column, pattern), min_count=0).as_py()
