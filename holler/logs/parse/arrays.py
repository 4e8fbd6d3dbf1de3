"""Read named arrays, flat or nested: NPZ, HDF5, MATLAB, and what JSON and Minari hold."""

import re
import struct
import zlib
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from os.path import commonprefix
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holler.logs import names
from holler.logs.parse.libraries import damage, optional
from holler.logs.table import Table, check_size, joined, make_columns

_NAME_LISTS = {"names", "columns", "featurenames", "statenames", "observationnames", "obsnames"}
_ESSENTIAL = names.OBSERVATION | {"action", "actions", "reward", "rewards", "dones", "terminals"}
_RUN = re.compile(r"(episode|ep|demo|run|traj|trajectory|trial|rollout)[ _-]?\d+", re.IGNORECASE)
_WIDEST_CELL = 16  # a record whose arrays are all longer, and alike, is a run and not a row

Arrays = dict[str, NDArray[Any]]


def read_npz(path: Path) -> Table:
    """Read NumPy's archive, whose size has been checked, without its pickles."""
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
                fields = array.dtype.names or ()
                arrays |= {field: array[field] for field in fields} or {name: array}
    for name in filter(_is_essential, pickled):
        raise ValueError(f"{name} is pickled, and loading it could run code; save plain arrays")
    notes = [f"{name} is left out: it is pickled" for name in pickled]
    return from_arrays(_unstacked(arrays), "NPZ", notes)


def read_hdf5(path: Path, how: str) -> Table:
    """Read HDF5, which MATLAB writes from version 7.3, but nothing that it keeps in other files."""
    h5py, size = optional("h5py", "hdf5"), 0

    def read(item: Any) -> Any:
        nonlocal size
        size += getattr(item, "nbytes", 0) + 10_000  # so that a loop of links comes to an end
        check_size(size=size)
        if isinstance(item, h5py.Group):
            own = [name for name in item if type(item.get(name, getlink=True)) is h5py.HardLink]
            return {name: read(item[name]) for name in own if not name.startswith("#")}
        is_opaque = {"MATLAB_empty", "MATLAB_object_decode"} & set(item.attrs)
        if not isinstance(item, h5py.Dataset) or item.external or item.is_virtual or is_opaque:
            return None
        check_size(cells=item.size or 0)
        array = np.asarray(item[()]) if how == "HDF5" else np.asarray(item[()]).T.squeeze()
        if item.attrs.get("MATLAB_class") == b"char":
            return ["".join(map(chr, row)) for row in array] if array.ndim > 1 else _word(array)
        if h5py.check_ref_dtype(item.dtype):
            return [read(item.file[reference]) for reference in array.ravel()]
        return array.astype("S") if h5py.check_string_dtype(item.dtype) else array

    with damage(f"{how} file"), h5py.File(path, "r") as file:
        tree = read(file)
    return from_tree(tree, how)


def _word(codes: NDArray[Any]) -> str:
    return "".join(map(chr, codes.ravel()))


def read_matlab(path: Path) -> Table:
    """Read MATLAB's files up to version 7, in another process: a damaged one can crash SciPy."""
    from joblib.externals.loky import ProcessPoolExecutor
    from scipy.io import loadmat

    with damage("MATLAB file"), path.open("rb") as file:
        tag, size = struct.Struct("<II" if file.read(128).endswith(b"IM") else ">II"), 0
        while len(start := file.read(512)) > tag.size:  # each variable states its unpacked size
            kind, length = tag.unpack_from(start)
            inner = zlib.decompressobj().decompress(start[8:], 8) if kind == 15 else start
            size += tag.unpack_from(inner)[1] if len(inner) >= tag.size else length
            check_size(size=size)
            file.seek(length + tag.size - len(start), 1)
        with ProcessPoolExecutor(1) as pool:
            try:
                tree = pool.submit(loadmat, str(path), simplify_cells=True).result()
            except BrokenExecutor:
                raise ValueError("it crashes SciPy's reader") from None
    return from_tree({k: v for k, v in tree.items() if not k.startswith("__")}, "MATLAB")


def from_tree(tree: Any, how: str) -> Table:
    """Read arrays or records, however they are nested. Runs that are kept apart are episodes."""
    with damage(f"{how} file"):
        arrays = dict(_leaves(tree))
    for found in arrays.values():
        if found.dtype == object and found.size and all(map(_is_run, found.ravel())):
            return joined({f"run {i}": from_tree(run, how) for i, run in enumerate(found.flat, 1)})
    rows = max((len(array) for array in arrays.values() if array.ndim == 1), default=0)
    arrays = {k: v.T if v.shape[1:] == (rows,) != v.shape[:1] else v for k, v in arrays.items()}
    if not (arrays := {name: array for name, array in arrays.items() if array.ndim}):
        advice = "; save a table as table2struct(T, 'ToScalar', true)" * ("MATLAB" in how)
        raise ValueError(f"the file holds no arrays{advice}")
    table = from_arrays(_unstacked(arrays), how, [])
    # A struct or a key that holds everything says nothing of one column.
    shared = len(commonprefix(list(table.columns)).rpartition(".")[0])  # noqa: RUF071
    for column in table.columns.values():
        column.name = column.name[shared and shared + 1 :]
    table.columns = {column.name: column for column in table.columns.values()}
    return table


def _leaves(tree: Any, name: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield each array under its path, as in ``arm.joint.pos``."""
    if getattr(getattr(tree, "dtype", None), "names", None):
        tree = {field: tree[field] for field in tree.dtype.names}
    if isinstance(tree, dict) and tree and all(k.isdigit() or _RUN.fullmatch(k) for k in tree):
        is_numbered = all(map(str.isdigit, tree))  # as pandas writes rows
        if all(_is_run(v) or (is_numbered and not np.ndim(v)) for v in tree.values()):
            tree = [tree[key] for key in (tree if is_numbered else sorted(tree, key=names.natural))]
    if isinstance(tree, dict):
        check_size(columns=len(tree))
        for key, branch in tree.items():
            yield from _leaves(branch, f"{name}.{key}" if name else key)
    elif isinstance(tree, list):
        yield name or "rows", pd.Series(tree, dtype=object).infer_objects().to_numpy()
    else:
        yield name, np.asarray(tree)


def _is_run(record: Any) -> bool:
    if not isinstance(record, dict):
        return False
    arrays = dict(_leaves(record))
    lengths = [len(array) for k, array in arrays.items() if array.ndim and k not in _NAME_LISTS]
    is_row = any(_is_essential(name) and not array.ndim for name, array in arrays.items())
    return len(lengths) > 1 and max(lengths) - 2 < min(lengths) > _WIDEST_CELL and not is_row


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


def from_arrays(arrays: Arrays, how: str, notes: list[str]) -> Table:
    """Make a column of each array of the full length, or of each of its components."""
    arrays = {
        k: np.char.decode(v, errors="replace") if v.dtype.kind == "S" else v
        for k, v in arrays.items()
    }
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
