"""Open a log of any format, or several, as a Table."""

import csv
import errno
import glob
import io
import os
import re
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from holler.logs import names
from holler.logs.parse import arrays, records
from holler.logs.parse.delimited import read_delimited
from holler.logs.parse.libraries import damage, optional
from holler.logs.parse.minari import is_minari, read_minari
from holler.logs.parse.text import COMPRESSIONS, Text
from holler.logs.table import Table, check_size, joined, make_columns

_UNREADABLE = {
    b"\x93NUMPY": "one array without names; save named arrays with numpy.savez",
    b"\x89HOLLER": "a saved agent or metric, not a log; open it with holler.load",
}
_LOG_SUFFIX = re.compile(
    r"(?i)\.(csv|tsv|txt|dat|log|(nd)?jsonl?|npz|parquet|xls[xm]?|mat|h5|hdf5?|gz|bz2|xz|zst|zip)"
)
_NO_LOG = re.compile(r"(?i)\.|~\$|readme|notes?\.|licen[cs]e")  # hidden, a lock, or for people


class Hints(NamedTuple):
    """What the user has said that helps to find the table in a file."""

    expected: Sequence[str]  # names, of which the header is likely to hold one
    decimal: str | None
    sheet: str | None


def open_table(source: Any, hints: Hints) -> Table:
    """Read a source or a list of them. An error in one of several names it."""
    sources = source if isinstance(source, list | tuple) else [source]
    parts = [part for item in sources for part in _expanded(item)]
    if len(parts) == 1:
        return _open_one(parts[0], hints)
    if not parts:
        raise ValueError("it holds no logs" if sources else "no log is given")
    tables: dict[str, Table] = {}
    for i, part in enumerate(dict.fromkeys(parts) if isinstance(parts[0], Path) else parts):
        name = str(part) if isinstance(part, Path) else f"log {i}"
        try:
            tables[name] = _open_one(part, hints)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        check_size(sum(table.rows for table in tables.values()), len(tables[name].columns))
    return joined(tables)


def _expanded(source: Any) -> list[Any]:
    """Return the files that a folder or a pattern stands for, with day2 before day10."""
    if not isinstance(source, str | os.PathLike):
        return [source]
    if is_minari(path := Path(source).expanduser()):
        return [path]
    if path.is_dir():
        files = (p for p in path.iterdir() if _LOG_SUFFIX.fullmatch(p.suffix) and p.is_file())
        return sorted((p for p in files if not _NO_LOG.match(p.name)), key=names.natural)
    found = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    if not (paths := sorted((p for p in found if not p.is_dir()), key=names.natural)):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(source))
    return paths


def _open_one(source: Any, hints: Hints) -> Table:
    """Tell a file's format from its first bytes, and read it."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    if hasattr(source, "iterate_episodes") or is_minari(path := Path(source)):
        steps, discrete = read_minari(source)
        table = arrays.from_arrays(steps, "Minari", [])
        table.discrete = discrete
        return table
    check_size(size=path.stat().st_size)
    if not path.is_file():
        raise ValueError("a log must be a regular file, not a pipe or a device")
    with path.open("rb") as file:
        magic = file.read(520)
    for start, what in _UNREADABLE.items():
        if magic.startswith(start):
            raise ValueError(f"the file is {what}")
    if magic.startswith((b"PK\3\4", b"PK\5\6")):
        return _read_zip(path, hints)
    if magic.startswith(b"\xd0\xcf\x11\xe0"):
        return _read_workbook(path, hints, "xlrd")
    if magic.startswith(b"PAR1\x15"):
        return _read_parquet(path)
    if b"\x89HDF" in (magic[:4], magic[512:516]):
        return arrays.read_hdf5(path, "MATLAB 7.3" if magic.startswith(b"MATLAB") else "HDF5")
    if re.match(rb"MATLAB \d\.\d MAT", magic):
        return arrays.read_matlab(path)
    for start, (packing, unpack) in COMPRESSIONS.items():
        if re.match(start, magic):
            return _read_text(Text(partial(unpack, path), packing), hints)
    return _read_text(Text(lambda: path.open("rb")), hints)


def _read_text(text: Text, hints: Hints) -> Table:
    if text.is_json:
        return records.read_json(text)
    if records.holds_pairs(text.head):
        return records.read_pairs(text, hints.decimal)
    return read_delimited(text, hints.expected, hints.decimal)


def _read_zip(path: Path, hints: Hints) -> Table:
    with damage("NPZ file, workbook or ZIP archive"):
        archive = zipfile.ZipFile(path)
    with archive:
        members = [member.filename for member in archive.infolist()]
        check_size(columns=len(members), size=(size := sum(m.file_size for m in archive.filelist)))
        if all(member.endswith(".npy") for member in members):
            return arrays.read_npz(path)
        if "xl/workbook.xml" in members:
            check_size(objects=size)
            return _read_workbook(path, hints, "openpyxl")
        paths = [Path(member) for member in members]
        texts = [p for p in paths if _LOG_SUFFIX.fullmatch(p.suffix) and not _NO_LOG.match(p.name)]
        if not texts:
            raise ValueError("the archive holds no text; save the table as CSV or XLSX")
        texts.sort(key=names.natural)
        opened = {str(p): Text(partial(archive.open, p.as_posix()), "ZIP") for p in texts}
        check_size(sum(text.count for text in opened.values()))
        return joined({name: _read_text(text, hints) for name, text in opened.items()})


def _read_workbook(path: Path, hints: Hints, library: str) -> Table:
    """Read a sheet as the text that it shows, so that titles, units and totals are understood."""
    module = optional(library, "excel")
    with damage("workbook"), path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        if library == "xlrd":
            book = module.open_workbook(path, logfile=io.StringIO())
            frames = pd.read_excel(book, None, header=None, engine="xlrd", keep_default_na=False)
            sheets = {name: frame.itertuples(index=False) for name, frame in frames.items()}
        else:
            book = module.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # which some programs state wrongly
            sheets = {sheet.title: sheet.values for sheet in book.worksheets}
        chosen = [name for name in sheets if name.casefold() == (hints.sheet or name).casefold()]
        texts = {name: _as_text(sheets[name]) for name in chosen}
    tables = [name for name in chosen if len(re.findall(rb"\d\t|\t-?\d", texts[name][:9999])) > 2]
    if len(tables := tables or chosen[:1]) != 1:
        cause = f"has no sheet {hints.sheet!r}" if hints.sheet else "has several tables"
        raise ValueError(f"the workbook {cause}; set sheet to one of {names.listing(sheets)}")
    text = Text(partial(io.BytesIO, texts[tables[0]]))
    table = read_delimited(text, hints.expected, hints.decimal)
    table.format = f"a workbook, sheet {names.tidy(tables[0])}"
    return table


def _as_text(rows: Iterable[Sequence[object]]) -> bytes:
    writer, width = csv.writer(text := io.StringIO(), delimiter="\t"), 0
    for count, row in enumerate(rows):
        filled = [names.tidy(cell) if isinstance(cell, str) else cell for cell in row]
        check_size(count, width := max(width, len(filled)), objects=text.tell())
        writer.writerow(filled + [None] * (width - len(filled)))
    return text.getvalue().encode()


def _from_frame(frame: pd.DataFrame) -> Table:
    check_size(*frame.shape)
    if any(frame.index.names) or frame.index.dtype.kind in "mM" or hasattr(frame.index, "freq"):
        frame = frame.reset_index(allow_duplicates=True)
    named = ((names.dotted(name), _plain(series)) for name, series in frame.items())
    return Table("a DataFrame", make_columns(named))


def _plain(series: "pd.Series[Any]") -> "pd.Series[Any]":
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object).infer_objects()
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.start_time
    return series.reset_index(drop=True)


def _read_parquet(path: Path) -> Table:
    from pyarrow import parquet

    with damage("Parquet file"):
        meta = parquet.read_metadata(path)
        groups = map(meta.row_group, range(meta.num_row_groups))
        values = sum(g.column(i).num_values for g in groups for i in range(g.num_columns))
    check_size(meta.num_rows, values // max(meta.num_rows, 1))
    named = []
    with damage("Parquet file"), parquet.ParquetFile(path) as file:
        for field in dict.fromkeys(file.schema_arrow.names):  # one at a time, to save memory
            part = file.read([field], use_threads=False)
            while (flat := part.flatten()).schema != part.schema:  # one level of structs a time
                part = flat
            part = part.to_pandas(ignore_metadata=True)
            if not field.startswith("__index_level_") or part[field].dtype.kind in "mM":
                named += [(name, _plain(series).copy()) for name, series in part.items()]
    pa.default_memory_pool().release_unused()
    return Table("Parquet", make_columns(named))
