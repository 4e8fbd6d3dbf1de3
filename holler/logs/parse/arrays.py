"""Read the arrays of NPZ, HDF5 and MATLAB files, as they are nested."""

import struct
import zlib
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

import numpy as np

from holler.logs.parse.libraries import damage, optional
from holler.logs.table import Nested, check_size


def read_npz(path: Path) -> Nested:
    """Read NumPy's archive, whose size has been checked, without its pickles."""
    arrays, pickled = dict[str, Any](), []
    with damage("NPZ file"), np.load(path, allow_pickle=False) as stored:
        for name in stored:
            try:
                array = stored[name]
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                pickled.append(name)
            else:
                fields = array.dtype.names or ()
                arrays |= {field: array[field] for field in fields} or {name: array}
    return Nested("NPZ", arrays, tuple(pickled))


def read_hdf5(path: Path, how: str) -> Nested:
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
            words = ["".join(map(chr, row)) for row in np.atleast_2d(array)]
            return words if array.ndim > 1 else words[0]
        if h5py.check_ref_dtype(item.dtype):
            return [read(item.file[reference]) for reference in array.ravel()]
        return array.astype("S") if h5py.check_string_dtype(item.dtype) else array

    with damage(f"{how} file"), h5py.File(path, "r") as file:
        return Nested(how, read(file))


def read_matlab(path: Path) -> Nested:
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
    return Nested("MATLAB", {k: v for k, v in tree.items() if not k.startswith("__")})
