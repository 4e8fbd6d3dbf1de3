"""The saved-file format: a JSON header and named arrays, checksummed and free of pickle.

    preamble   magic, format version, size of the index, size of the whole file
    index      JSON: the kind, the header, and each array's name, dtype and shape
    arrays     their bytes, little-endian and in C order, back to back
    checksum   SHA-256 of all that comes before

docs/reference/files.md is the specification.
"""

import hashlib
import json
import math
import os
import re
import shutil
import struct
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

VERSION = 1

_MAGIC = b"\x89HOLLER\n"
_PREAMBLE = struct.Struct("<8sIQQ")
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_DTYPE = re.compile(r"\|[biu]1|<[iuf][248]|<U[1-9][0-9]{0,6}")

StrPath = str | os.PathLike[str]


class Archive(NamedTuple):
    """What a saved file holds. The arrays are writable and belong to the caller."""

    kind: str
    header: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


@contextmanager
def atomic(path: StrPath) -> Iterator[BinaryIO]:
    """Give a binary file that replaces `path` only once it has been written whole."""
    if Path(path).exists() and not Path(path).is_file():  # never replace a device or a pipe
        with Path(path).open("wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))  # a link stays a link
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):  # name the file that users know
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def write(
    path: StrPath, kind: str, header: Mapping[str, Any], arrays: Mapping[str, ArrayLike]
) -> None:
    """Save a header of JSON values, and arrays of booleans, numbers or strings."""
    stored = {name: _storable(name, array) for name, array in arrays.items()}
    entries = [{"name": k, "dtype": v.dtype.str, "shape": v.shape} for k, v in stored.items()]
    contents = {"kind": kind, "header": dict(header), "arrays": entries}
    index = json.dumps(contents, default=_plain).encode()
    parts: list[Any] = [
        index,
        *(array.reshape(-1).view(np.uint8).data for array in stored.values()),
    ]
    size = _PREAMBLE.size + sum(map(len, parts)) + _CHECKSUM_SIZE
    checksum = hashlib.sha256()
    with atomic(path) as file:
        for part in (_PREAMBLE.pack(_MAGIC, VERSION, len(index), size), *parts):
            checksum.update(part)
            file.write(part)
        file.write(checksum.digest())


def read(path: StrPath) -> Archive:
    """Load a file, or raise a ValueError that says it is foreign, newer, cut off or damaged."""
    with Path(path).open("rb") as file:
        preamble = file.read(_PREAMBLE.size)
        if not _MAGIC.startswith(preamble[: len(_MAGIC)]):
            raise ValueError(f"{path} is a foreign file, not one that holler saved")
        if len(preamble) < _PREAMBLE.size:
            raise ValueError(f"{path} is half-written: it has only {len(preamble)} bytes")
        _, version, index_size, size = _PREAMBLE.unpack(preamble)
        if version > VERSION:
            raise ValueError(
                f"{path} was saved by a newer holler, in format {version}; "
                f"this one reads format {VERSION}, so upgrade it"
            )
        rest = memoryview(file.read())
    if (found := len(preamble) + len(rest)) < size:
        raise ValueError(f"{path} is half-written: it has {found:,} of its {size:,} bytes")
    body = rest[:-_CHECKSUM_SIZE]
    checksum = hashlib.sha256(preamble)
    checksum.update(body)
    if checksum.digest() != rest[-_CHECKSUM_SIZE:]:
        raise ValueError(f"{path} is damaged: its checksum does not match")
    try:
        return _parse(json.loads(bytes(body[:index_size])), body[index_size:])
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: its index is invalid ({error})") from None


def _plain(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be saved in a header")


def _storable(name: str, values: ArrayLike) -> NDArray[Any]:
    array = np.asarray(values)
    dtype = array.dtype.newbyteorder("<") if array.dtype.kind in "iufU" else array.dtype
    if not _DTYPE.fullmatch(dtype.str):
        raise TypeError(f"array {name!r} cannot be saved: its dtype is {array.dtype}")
    return np.asarray(array, dtype=dtype, order="C")


def _parse(index: Any, data: memoryview) -> Archive:
    """Trust nothing here: anyone can compute a checksum."""
    if not (isinstance(index["kind"], str) and isinstance(index["header"], dict)):
        raise ValueError("no kind or no header")
    arrays: dict[str, NDArray[Any]] = {}
    for entry in index["arrays"]:
        name, dtype, shape = entry["name"], entry["dtype"], entry["shape"]
        if not isinstance(name, str) or name in arrays:
            raise ValueError(f"an array is named {name!r}")
        if not _DTYPE.fullmatch(dtype):
            raise ValueError(f"array {name!r} has dtype {dtype!r}")
        if len(shape) > 32 or not all(type(length) is int and length >= 0 for length in shape):
            raise ValueError(f"array {name!r} has an impossible shape")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size > len(data):
            raise ValueError(f"array {name!r} claims more bytes than the file has")
        arrays[name] = _array(name, data[:size], np.dtype(dtype)).reshape(shape)
        data = data[size:]
    if len(data):
        raise ValueError(f"{len(data):,} bytes belong to no array")
    return Archive(index["kind"], index["header"], arrays)


def _array(name: str, data: memoryview, dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind in "bU":  # the two kinds in which some bit patterns mean nothing
        unit, largest = ("u1", 1) if dtype.kind == "b" else ("<u4", sys.maxunicode)
        if np.frombuffer(data, unit).max(initial=0) > largest:
            raise ValueError(f"array {name!r} holds values outside its dtype")
    return np.frombuffer(data, dtype).astype(dtype.newbyteorder("="))
