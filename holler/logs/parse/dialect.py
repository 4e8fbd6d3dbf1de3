"""Find the separator, the header and the decimal mark from the first lines of a text file."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from statistics import median_high

import numpy as np

from holler.logs import cells, moments, names
from holler.logs.table import check_size

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
COMMENT = re.compile(r'\s*"?(#(?!N/A|NV|[A-Z/0]+[!?]|\d|#+[,;\t])|%|//|```)')

_OPEN_QUOTE = re.compile(r'(^|[,;\t|])"[^"]*$')
_PLAIN_NUMBER = re.compile(r"[-+]?[\d.,]*(?:[\d.][eE][-+]?\d+)?")
_ONES = str.maketrans("23456789", "1" * 8)
_FRAMES = (  # what a serial monitor, a logger or a protocol puts round each row
    r"\[?(?P<stamp>[-\d/. T]+:\d\d[\d:.,]+)(?:\]| -?>| (?:- )?(?:INFO|DEBUG)[ :-]*) (?P<row>.*)",
    r"b'(?P<row>.*?)(?:\\r)?(?:\\n)?'",
    r"<(?P<row>.*)>",
)
_LUMP = re.compile(r"\d[;\t|]|[;\t|]-?\d|^\d+ +-?\d+$|\d,[A-Za-z].*,")  # several cells in one
_DIGITS = re.compile(r"[0-9]+")
_ENOUGH = 30  # lines of one form; more would only cost time
_BRACKETED = re.compile(r"\[[^][]*\]")


@dataclass
class Dialect:
    """How a text file is laid out."""

    separator: str
    header: list[str]
    first_line: int  # of data, counted from 1
    decimal: str | None
    types: list[str]  # for each column, as PyArrow names them
    units: list[str]
    is_full: bool  # whether rows usually fill the last column
    has_trailer: bool  # whether a separator ends each row
    frame: str  # one of _FRAMES, or nothing
    description: str


def split(line: str, separator: str, more: Iterable[str] = ()) -> list[str]:
    """Split a line into cells, taking `more` lines if a quoted cell runs on."""
    if '"' in line:
        lines = chain([line.strip(" ") if separator == " " else line], more)
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    if "[" in line:  # a vector written without quotes
        line = _BRACKETED.sub(lambda found: found[0].replace(separator, "\0"), line)
    parts = line.split() if separator == " " else line.rstrip("\n").split(separator)
    return [part.replace("\0", separator) for part in parts] if "\0" in line else parts


def unframed(text: str, frame: str, separator: str = "") -> str:
    """Take the frame off each line. With a `separator`, its stamp stays as the first cell."""
    kept = rf'"\g<stamp>"{separator}' if separator and "stamp" in frame else ""
    return re.sub(rf"(?m)^{frame}$", kept + r"\g<row>", text) if frame else text


def has_cells(line: str) -> bool:
    """Whether a line holds more than separators."""
    return bool(line.strip(' \t\n,;|"\x1a'))


def find_dialect(
    head: Sequence[str], expected: Sequence[str], decimal: str | None, separator: str
) -> Dialect:
    """Work out the dialect. The header is likely to hold one of the `expected` names."""
    lines = {i: line for i, line in _unwrapped(head) if has_cells(line)}
    if not lines:
        raise ValueError("the file is empty")
    ends = [*lines.values()][-4:-1] or lines.values()  # the very last may be unfinished
    frame = next((f for f in _FRAMES if all(re.match(f"{f}$", line) for line in ends)), "")
    lines = {i: unframed(line, frame) for i, line in lines.items()}
    comments = {i for i, line in lines.items() if COMMENT.match(line)}
    body = [i for i in lines if i not in comments] or list(lines)
    typical = body[len(body) // 2 :][-_ENOUGH:]
    lines = {i: lines[i] for i in sorted({*_unlike(lines), *typical})}
    body = [i for i in body if i in lines]
    separator = separator or _separator([lines[i] for i in typical])
    for i in comments & lines.keys():  # numpy.savetxt writes its header as a comment
        sign = r"^\s*[#/%]+ *" if separator == " " else r"^\s*[#/]+ *(?=[^\t,;])"
        lines[i] = re.sub(sign, "", lines[i])
    rows = {i: [cell.strip() for cell in split(line, separator)] for i, line in lines.items()}
    width = median_high(_filled(rows[i]) for i in typical)
    check_size(columns=width)
    numeric = median_high(_numeric(rows[i]) for i in typical)
    data = [i for i in body if _numeric(rows[i]) > numeric / 2 and _filled(rows[i]) > width / 2]
    at = _header_line(rows, data, width, expected)
    if at is None and not data:
        raise ValueError("the file holds no table of numbers")
    if at is None:
        first = next((i for i in data[:2] if len(rows[i]) >= width), data[0])  # one may be cut
        header = [str(i + 1) for i in range(max(_width(rows[i]) for i in data))]
    else:
        below, last = [i for i in body if i > at], [rows[i] for i in data[-_ENOUGH:]]
        first = next((i for i in below[:4] if not _is_units(rows[i], last)), at + 1)
        table = [rows[i] for i in data if i >= first]
        if separator == " " and table and _filled(rows[at]) > (most := max(map(len, table))):
            rows[at] = _spaced_names(lines[at], at, most)
        header = _header(rows[at], table)
    table = [rows[i] for i in data if i >= first]
    mark, types = _numbers(table, len(header), separator, decimal)
    units = [cell.strip("()[]") for cell in rows.get(at + 1, ())] if at and first > at + 1 else []
    is_full = width >= len(header)
    trailer = all(len(rows[i]) > len(header) and not rows[i][-1] for i in typical[:2])
    if "stamp" in frame:
        header, types, units = ["stamp", *header], ["string", *types], ["", *units]
    how = f"text separated by {SEPARATORS[separator]}"
    if mark == "," and any(re.search(r"\d,\d", line) for line in head):
        how += ", with decimal commas"
    if at is None:
        how += f"; no header, so columns are numbered from 1; data from line {first}"
    elif first > 2:
        how += f"; names on line {at}, data from line {first}"
    trailer |= separator == " "
    return Dialect(separator, header, first, mark, types, units, is_full, trailer, frame, how)


def _separator(lines: list[str]) -> str:
    used = [s for s in SEPARATORS if any(s in line for line in lines)] or ["\t"]
    if " " in used and "\t" in used and all(map(_is_tabbed, lines)):
        used.remove(" ")
    return max(used, key=lambda s: _fit([split(line, s) for line in lines]))


def _numbers(
    table: list[list[str]], width: int, separator: str, mark: str | None
) -> tuple[str | None, list[str]]:
    """Return the decimal mark, if it is given or the rows show it, and each column's type."""
    columns = [[row[i] for row in table if i < len(row)] for i in range(width)]
    types, texts = [_type(column[:_ENOUGH]) for column in columns], [*chain(*table)]
    if mark := mark or _decimal_mark(texts):
        return mark, types
    if separator != "," and any(map(_passes_a_thousand, columns)):
        return None, ["string"] * width  # so that the user is asked
    has_points = any("." in text and cells.is_numeric(text) for text in texts)
    return "." if has_points else "," if separator == ";" else None, types


def _type(texts: list[str]) -> str:
    """Choose how to parse a column. An id of many digits would lose some as a float."""
    if not all(_PLAIN_NUMBER.fullmatch(text) or text in cells.MISSING for text in texts):
        return "string"
    return "int64" if any(len(text) > 15 and text.isdigit() for text in texts) else "float64"


def _unwrapped(head: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Number the lines, and join those that a quoted cell runs over, as a wrapped name does."""
    start = 0
    while start < len(head):
        end = start
        if head[start].count('"') % 2 and _OPEN_QUOTE.search(head[start]):
            end = next((i for i in range(start + 1, len(head)) if head[i].count('"') % 2), start)
        yield start + 1, "".join(head[start : end + 1]).replace("\n", " ", end - start)
        start = end + 1


def _unlike(lines: dict[int, str]) -> Iterator[int]:
    """Yield the first of each lot of lines that differ only in their numbers."""
    seen = Counter[str]()
    for i, line in lines.items():
        seen[form := _DIGITS.sub("0", line.replace("-", ""))] += 1
        if seen[form] <= _ENOUGH:
            yield i


def _spaced_names(line: str, at: int, width: int) -> list[str]:
    """Split a header whose names hold spaces, like those between its columns."""
    for gap in (r"\s\s+", r"(?<=\S)\s++(?![([])"):
        if len(found := re.split(gap, line.strip())) == width:
            return found
    raise ValueError(
        f"line {at} has more names than the rows have cells; put quotes round a name with spaces"
    )


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _width(row: list[str]) -> int:
    return next((i for i in range(len(row), 0, -1) if row[i - 1]), 0)


def _numeric(row: list[str]) -> int:
    return sum(map(cells.is_numeric, row))


def _is_tabbed(line: str) -> bool:
    """Whether tabs part a line so that its spaces lie within dates or words, and not numbers."""
    texts = [cell.strip() for cell in line.strip().split("\t")]
    spaced = (text for text in texts if " " in text and re.search(r"\d", text))
    return len(texts) > 1 and all(map(moments.is_moment, spaced))


def _fit(rows: list[list[str]]) -> tuple[bool, int]:
    """Score a separator: the right one leaves numbers whole, the wrong one in pieces or lumps."""
    texts = [cell.strip() for row in rows for cell in row[:200]]
    score = sum(2 if cells.is_numeric(text) else -1 for text in texts if re.search(r"\d", text))
    lumps = sum(bool(_LUMP.search(text)) for text in texts)
    return median_high(map(len, rows)) > 1, score - 2 * lumps


def _header_line(
    rows: dict[int, list[str]], data: list[int], width: int, expected: Sequence[str]
) -> int | None:
    """Pick the row of names from among titles, settings, group names and units."""
    start = data[0] if data else math.inf
    wanted = {key.rstrip("*") for key in map(names.key, expected) if not key.isdigit()} - {""}

    def is_expected(cell: str) -> bool:
        short = names.bare_key(cell)
        return not wanted.isdisjoint((names.key(cell), short, short.rstrip("0123456789")))

    numeric, ranks = set(data), []
    for i, row in rows.items():
        if (i > start and i in numeric) or _filled(row) <= width / 2:
            continue
        found = {cell for cell in row if not _PLAIN_NUMBER.fullmatch(cell) and is_expected(cell)}
        if found and i >= start:  # a tag in a long form comes again, in other rows
            found -= {cell for j in data if rows[j] != row for cell in rows[j]}
        if i < start or found:
            missing, spare = max(width - 1 - _filled(row), 0), max(_filled(row) - width, 0)
            ranks.append((not found, i in numeric, missing, spare, _numeric(row) > 0, i))
    first = [cell for cell in rows[data[0]] if cell] if data else []
    if data and first == list(map(str, range(len(first)))):  # the names that pandas gives an array
        ranks.append((True, True, 0, 0, True, data[0]))
    return min(ranks)[-1] if ranks else None


def _is_units(row: list[str], data: list[list[str]]) -> bool:
    """Whether a row is all words that the data do not use, but for the 1 of a pure number."""
    used = {(i, cell) for other in data for i, cell in enumerate(other) if cell.isalpha()}
    if not used.isdisjoint(enumerate(row)):
        return False
    texts = [cell for cell in row if cell not in (*cells.MISSING, "1")]
    ones = row.count("1")
    return len(texts) > ones and not any(re.match(r"[-+−(\[]?\.?\d(?!/[a-z])", t) for t in texts)


def _header(row: list[str], data: list[list[str]]) -> list[str]:
    """Fit the header to the data, whose first or last columns may have no name."""
    width = max([_width(row), *(_width(other[: len(row)]) for other in data)])
    counted = [other[0] for other in data[:_ENOUGH] if _width(other) == len(row) + 1]
    numbers = [str(i) for i in range(len(data[:_ENOUGH]) + 1)]
    if counted and counted in (numbers[1:], numbers[:-1]):  # the rows' names, from R or pandas
        return ["", *row]
    return row[:width]


def _decimal_mark(texts: list[str]) -> str | None:
    """Return the mark that more cells need in order to be numbers at all."""
    alike = re.sub(r"\d{5,}", "1" * 5, "\0".join(texts[:5000])).translate(_ONES)
    forms = Counter(alike.split("\0"))  # of which there are few, whatever the digits
    texts = [text.removesuffix(cells.unit(text)) for text in forms]
    points, commas = (
        np.isfinite([cells.number(t, m) for t in texts]) @ [*forms.values()] for m in ".,"
    )
    return None if points == commas else "." if points > commas else ","


def _passes_a_thousand(texts: list[str]) -> bool:
    """Whether a column goes between the likes of 992 and 1.004, which is then no fraction."""
    pairs = (sorted(pair, key=len) for pair in pairwise(text.lstrip("-") for text in texts))
    return any(re.fullmatch(r"[1-9]\d\d [1-9][.,]\d\d\d", " ".join(pair)) for pair in pairs)
