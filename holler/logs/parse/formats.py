"""Find the files of a log, and tell each one's format from its first bytes."""

import csv
import errno
import glob
import io
import os
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from holler.logs import names
from holler.logs.parse import arrays, records
from holler.logs.parse.delimited import read_delimited
from holler.logs.parse.libraries import damage, optional
from holler.logs.parse.minari import is_minari, read_minari
from holler.logs.parse.text import COMPRESSIONS, Text
from holler.logs.request import Request
from holler.logs.table import Nested, Table, check_size, make_columns

_UNREADABLE = {
    b"\x93NUMPY": "one array without names; save named arrays with numpy.savez",
    b"\x89HOLLER": "a saved agent or metric, not a log; open it with holler.load",
}
_LOG_SUFFIX = re.compile(
    r"(?i)\.(csv|tsv|txt|dat|log|lvm|(nd)?jsonl?|npz|parquet|xls[xm]?|mat|h5|hdf5?"
    r"|gz|bz2|xz|zst|zip)"
)
_WORKBOOK = "xl/workbook.xml"
_NO_LOG = re.compile(r"(?i)\.|~\$|readme|notes?\.|licen[cs]e")  # hidden, a lock, or for people

Reader = Callable[[Request], Table | Nested]


def find_parts(source: Any) -> dict[str, Reader]:
    """Return a reader for each table of a source or of a list of them, under its title."""
    sources = source if isinstance(source, list | tuple) else [source]
    parts: dict[str, Reader] = {}
    for i, part in enumerate(part for item in sources for part in _expanded(item)):
        if texts := isinstance(part, Path) and _archived(part):
            parts |= {f"{part}/{name}": partial(_read_text, its, "ZIP") for name, its in texts}
        else:
            parts[str(part) if isinstance(part, Path) else f"log {i}"] = partial(_read, part)
    if not parts:
        raise ValueError("it holds no logs" if sources else "no log is given")
    return parts


def _expanded(source: Any) -> list[Any]:
    """Return the files that a folder or a pattern stands for, with day2 before day10."""
    if isinstance(source, pd.DataFrame) or hasattr(source, "iterate_episodes"):
        return [source]
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"a log is a path, a DataFrame or a Minari data set, not {type(source)}")
    if is_minari(path := Path(source).expanduser()):
        return [path]
    if path.is_dir():
        return [file for file in _logs(path.iterdir()) if file.is_file()]
    found = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    if not (paths := sorted((p for p in found if not p.is_dir()), key=names.natural)):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(source))
    return paths


def _logs(paths: Iterable[Path]) -> list[Path]:
    found = (p for p in paths if _LOG_SUFFIX.fullmatch(p.suffix) and not _NO_LOG.match(p.name))
    return sorted(found, key=names.natural)


def _members(path: Path) -> list[str]:
    """List a ZIP archive, as an NPZ file and a workbook are too, or nothing for another file."""
    with path.open("rb") as file:
        if file.read(4) not in (b"PK\3\4", b"PK\5\6"):
            return []
        with damage("NPZ file, workbook or ZIP archive"):
            found = {m.filename: m.file_size for m in zipfile.ZipFile(file).infolist()}
    size = sum(found.values())
    check_size(columns=len(found), size=size, objects=size * (_WORKBOOK in found))
    return list(found)


def _archived(path: Path) -> list[tuple[str, Callable[[], Any]]]:
    """Return the texts in a ZIP archive, each with what opens it."""
    with suppress(ValueError):  # which reading the file will raise again, under its title
        if path.is_file() and _WORKBOOK not in (members := _members(path)):
            texts = [text.as_posix() for text in _logs(map(Path, members))]
            return [(n, partial(lambda n: zipfile.ZipFile(path).open(n), n)) for n in texts]
    return []


def _read(source: Any, request: Request) -> Table | Nested:
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    if not isinstance(source, Path) or is_minari(path := source):
        return read_minari(source)
    check_size(size=path.stat().st_size)
    if not path.is_file():
        raise ValueError("a log must be a regular file, not a pipe or a device")
    with path.open("rb") as file:
        magic = file.read(520)
    for start, what in _UNREADABLE.items():
        if magic.startswith(start):
            raise ValueError(f"the file is {what}")
    if _WORKBOOK in (members := _members(path)) or magic.startswith(b"\xd0\xcf\x11\xe0"):
        return _read_workbook(path, request, "openpyxl" if members else "xlrd")
    if members or magic.startswith(b"PK\5\6"):
        if not all(member.endswith(".npy") for member in members):
            raise ValueError("the archive holds no text; save the table as CSV or XLSX")
        return arrays.read_npz(path)
    if magic.startswith(b"PAR1\x15"):
        return _read_parquet(path)
    if b"\x89HDF" in (magic[:4], magic[512:516]):
        return arrays.read_hdf5(path, "MATLAB 7.3" if magic.startswith(b"MATLAB") else "HDF5")
    if re.match(rb"MATLAB \d\.\d MAT", magic):
        return arrays.read_matlab(path)
    for start, (packing, unpack) in COMPRESSIONS.items():
        if re.match(start, magic):
            return _read_text(partial(unpack, path), packing, request)
    return _read_text(partial(path.open, "rb"), "", request)


def _read_text(open_bytes: Callable[[], Any], packing: str, request: Request) -> Table | Nested:
    if records.is_json(text := Text(open_bytes, packing)):
        return records.read_json(text)
    if records.holds_pairs(text.head):
        return records.read_pairs(text, request)
    return read_delimited(text, request)


def _read_workbook(path: Path, request: Request, library: str) -> Table:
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
        chosen = [name for name in sheets if name.casefold() == (request.sheet or name).casefold()]
        texts = {name: _as_text(sheets[name]) for name in chosen}
    tables = [name for name in chosen if len(re.findall(rb"\d\t|\t-?\d", texts[name][:9999])) > 2]
    if len(tables := tables or chosen[:1]) != 1:
        cause = f"has no sheet {request.sheet!r}" if request.sheet else "has several tables"
        raise ValueError(f"the workbook {cause}; set sheet to one of {names.listing(sheets)}")
    separator = "\t" * (b"\t" in (text := texts[tables[0]]))  # or a CSV file lies in one column
    table = read_delimited(Text(partial(io.BytesIO, text)), request, separator)
    table.format = f"a workbook, sheet {names.tidy(tables[0])}"
    void = (c for c in table.columns.values() if c.kind == "empty" or (c.cells == 0).mean() > 0.9)
    asked = [*request.state, *request.action_names]
    if library != "xlrd" and any(names.any_of(asked, [c.name]) or not request.state for c in void):
        _require_results(path, module, tables[0])
    return table


def _require_results(path: Path, openpyxl: Any, sheet: str) -> None:
    """Refuse formulas that a program wrote and did not work out. XlsxWriter stores 0 for each."""
    with damage("workbook"), path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        void = (None, 0) if b"fullCalcOnLoad" in zipfile.ZipFile(file).read(_WORKBOOK) else (None,)
        books = (openpyxl.load_workbook(file, True, data_only=only) for only in (False, True))
        cells = (chain(*islice(book[sheet].rows, 400)) for book in books)
        results = {a.coordinate: b for a, b in zip(*cells, strict=True) if a.data_type == "f"}
    if results and all(cell.data_type == "n" and cell.value in void for cell in results.values()):
        raise ValueError(
            f"the formulas from {next(iter(results))} on have no stored values; save the workbook "
            "in a spreadsheet program, or name a state without them"
        )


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
