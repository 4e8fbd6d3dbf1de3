"""Open a log of any format as a Table."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holler.logs import names
from holler.logs.parse.delimited import read_delimited
from holler.logs.parse.libraries import damage, optional
from holler.logs.parse.minari import read_minari
from holler.logs.table import Table, check_size, make_columns

_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"\x1f\x8b": "compressed; unpack it first",
    b"\x89HDF": "HDF5; if it belongs to a Minari data set, give that folder",
    b"\x93NUMPY": "one array without names; save named arrays with numpy.savez",
    b"\x89HOLLER": "a saved agent or metric, not a log; open it with holler.load",
    b"MATLAB": "a MATLAB file; export it as CSV",
}
_NAME_LISTS = {"names", "columns", "featurenames", "statenames", "observationnames", "obsnames"}
_ESSENTIAL = names.OBSERVATION | {"action", "actions", "reward", "rewards", "dones", "terminals"}

Arrays = dict[str, NDArray[Any]]


def open_table(source: Any, expected: Sequence[str], decimal: str | None) -> Table:
    """Tell a file's format from its first bytes, and read it."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    if hasattr(source, "iterate_episodes"):
        return _from_minari(source)
    path = Path(source).expanduser()
    if path.is_dir() or (not path.exists() and re.search(r"-v\d+$", path.name)):
        return _from_minari(path)
    check_size(size=path.stat().st_size)
    if not path.is_file():
        raise ValueError("a log must be a regular file, not a pipe or a device")
    with path.open("rb") as file:
        magic = file.read(64)
    for start, what in _UNREADABLE.items():
        if magic.startswith(start):
            raise ValueError(f"the file is {what}")
    if re.match(rb'[\s[]*{\s*"', magic):
        raise ValueError("the file is JSON; save it as CSV, or pass a DataFrame")
    if magic.startswith((b"PK\3\4", b"PK\5\6")):
        return _read_npz(path)
    if magic.startswith(b"PAR1\x15"):
        return _read_parquet(path)
    return read_delimited(path, expected, decimal)


def _from_minari(source: Any) -> Table:
    arrays, discrete = read_minari(source)
    table = _from_arrays(arrays, "Minari", [])
    table.discrete = discrete
    return table


def _from_frame(frame: pd.DataFrame) -> Table:
    check_size(*frame.shape)
    if any(frame.index.names) or frame.index.dtype.kind in "mM":
        frame = frame.reset_index(allow_duplicates=True)
    named = [
        (" ".join(map(str, name)) if isinstance(name, tuple) else name, _plain(series))
        for name, series in frame.items()
    ]
    return Table("a DataFrame", make_columns(named))


def _plain(series: "pd.Series[Any]") -> "pd.Series[Any]":
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object).infer_objects()
    return series.reset_index(drop=True)


def _read_parquet(path: Path) -> Table:
    parquet = optional("pyarrow.parquet", "parquet")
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
    optional("pyarrow", "parquet").default_memory_pool().release_unused()
    return Table("Parquet", make_columns(named))


def _read_npz(path: Path) -> Table:
    with damage("NPZ file"), zipfile.ZipFile(path) as file:
        members = file.infolist()
    if not all(member.filename.endswith(".npy") for member in members):
        raise ValueError("the file is a workbook or a ZIP archive; save the table as CSV")
    check_size(columns=len(members), size=sum(member.file_size for member in members))
    arrays: Arrays = {}
    pickled = []
    with damage("NPZ file"), np.load(path, allow_pickle=False) as stored:
        for name in stored:
            try:
                array = stored[name]
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                pickled.append(names.tidy(name))
            else:
                arrays |= {field: array[field] for field in array.dtype.names or ()} or {
                    name: array
                }
    for name in filter(_is_essential, pickled):
        raise ValueError(f"{name} is pickled, and loading it could run code; save plain arrays")
    notes = [f"{name} is left out: it is pickled" for name in pickled]
    return _from_arrays(_unstacked(arrays), "NPZ", notes)


def _is_essential(name: str) -> bool:
    return not _ESSENTIAL.isdisjoint(names.words(name)[-1:]) and "episode" not in name


def _unstacked(arrays: Arrays) -> Arrays:
    """Turn arrays of shape (episodes, steps, ...) or (steps, copies, ...) into rows."""
    stacked = {name: array for name, array in arrays.items() if array.ndim > 1}
    first = next((a for name, a in stacked.items() if names.key(name) in names.OBSERVATION), None)
    if first is None or first.ndim != 3 or first.dtype.kind not in "iuf" or first.size == 0:
        return arrays
    others = [array for name, array in arrays.items() if names.key(name).startswith("action")]
    if not others or others[0].ndim < 2 or first.shape[1] - others[0].shape[1] not in (0, 1):
        return arrays
    moves = [
        np.abs(np.diff(first, axis=axis)).sum() / max(first.shape[axis] - 1, 1) * first.shape[axis]
        if first.shape[axis] > 1
        else np.inf
        for axis in (0, 1)
    ]
    longer = np.subtract(first.shape[:2], others[0].shape[:2])
    time = int(np.argmax(longer) if longer.any() else np.argmin(moves))
    copies, steps = first.shape[1 - time], first.shape[time]
    rows = {name: array for name, array in arrays.items() if array.dtype.kind == "U"}
    for name, array in stacked.items():
        if array.shape[1 - time] == copies and steps - array.shape[time] in (0, 1):
            padded = _padded(np.moveaxis(array, time, 0), steps)
            rows[name] = padded.swapaxes(0, 1).reshape(copies * steps, -1)
    return rows | {"trajectory": np.repeat(np.arange(copies), steps)}


def _padded(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """Add a blank for the last observation, from which no step was taken."""
    if len(array) == rows:
        return array
    dtype = np.float64 if array.dtype.kind in "biuf" else object
    return np.concatenate([array.astype(dtype), np.full((1, *array.shape[1:]), np.nan, dtype)])


def _from_arrays(arrays: Arrays, how: str, notes: list[str]) -> Table:
    arrays = {k: v.astype(str) if v.dtype.kind == "S" else v for k, v in arrays.items()}
    titles = [arrays.pop(name).ravel() for name in list(arrays) if names.key(name) in _NAME_LISTS]
    arrays = {name: array for name, array in arrays.items() if array.ndim and array.size}
    rows = max(map(len, arrays.values()), default=0)
    named: list[tuple[object, pd.Series[Any]]] = []
    for name, array in arrays.items():
        if len(array) < rows - 1:
            if _is_essential(name):
                raise ValueError(f"{name} has {len(array):,} rows, but another array has {rows:,}")
            notes.append(f"{names.tidy(name)} is left out: it has {len(array):,} rows of {rows:,}")
            continue
        matrix = _padded(array, rows).reshape(rows, -1)
        width = matrix.shape[1]
        check_size(rows, len(named) + width)
        labels = [f"{name}[{i}]" for i in range(width)] if width > 1 else [name]
        if titles and len(titles[0]) == width > 1 and not name.lower().startswith("action"):
            labels = [f"next {title}" if "next" in name.lower() else title for title in titles[0]]
        native = matrix.astype(matrix.dtype.newbyteorder("="), copy=False)
        named += [(label, pd.Series(native[:, i], copy=False)) for i, label in enumerate(labels)]
    return Table(how, make_columns(named), notes=notes)
