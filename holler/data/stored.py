"""The named arrays of a saved agent, each checked before it reaches C."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Arrays = Mapping[str, NDArray[Any]]
Bounds = tuple[float, float]

FINITE = (-1e300, 1e300)


def take(
    arrays: Arrays,
    name: str,
    dtype: DTypeLike,
    *shape: int | None,
    within: Bounds = FINITE,
) -> NDArray[Any]:
    """Copy a saved array, if it has this type and shape (None is any length) and is in range."""
    if name not in arrays:
        raise ValueError(f"the array {name!r} is missing")
    array = arrays[name]
    fits = array.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    if array.dtype != dtype or not fits:
        raise ValueError(f"the array {name!r} has type {array.dtype} and shape {array.shape}")
    if array.size and not within[0] <= array.min().item() <= array.max().item() <= within[1]:
        raise ValueError(f"the array {name!r} holds numbers out of range")
    return array.copy(order="C")


def fields(records: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Split C structs into one array for each field, so that no file depends on their layout."""
    return {name: records[name].copy() for name in records.dtype.names or ()}


def take_records(
    arrays: Arrays, dtype: np.dtype[Any], *shape: int, within: Bounds = FINITE, **narrower: Bounds
) -> NDArray[Any]:
    """Undo ``fields``. A field named in ``narrower`` has that range in place of ``within``."""
    records = np.zeros(shape, dtype)
    for name in dtype.names or ():
        records[name] = take(arrays, name, dtype[name], *shape, within=narrower.get(name, within))
    return records


class Exchange:
    """Lets one function list the saved fields for both saving and loading: ``x = io("x", x)``.

    Saving, it notes each field in ``arrays`` and gives it back. Loading, it gives the saved one,
    if that is in range and has the type and shape of the one that it replaces.
    """

    def __init__(self, saved: Arrays | None = None) -> None:
        self.loading, self.arrays = saved is not None, dict(saved or {})

    def __call__(self, name: str, value: Any, *lengths: int | None, within: Bounds = FINITE) -> Any:
        """``lengths`` stand in for those of the first axes of ``value``. None is any."""
        array = np.asarray(value)
        if not self.loading:
            self.arrays[name] = array.copy()
            return value
        shape = *lengths, *array.shape[len(lengths) :]
        found = take(self.arrays, name, array.dtype, *shape, within=within)
        return found if shape else found.item()

    def records(
        self, records: NDArray[Any], length: int, within: Bounds = FINITE, **narrower: Bounds
    ) -> NDArray[Any]:
        """The same for C structs, with an array for each of their fields."""
        if not self.loading:
            self.arrays |= fields(records)
            return records
        shape = length, *records.shape[1:]
        return take_records(self.arrays, records.dtype, *shape, within=within, **narrower)

    @contextmanager
    def part(self, prefix: str) -> Iterator["Exchange"]:
        """An exchange of the fields whose names have this prefix."""
        start = f"{prefix}."
        saved = {k.removeprefix(start): v for k, v in self.arrays.items() if k.startswith(start)}
        yield (own := Exchange(saved if self.loading else None))
        self.arrays |= {start + name: array for name, array in own.arrays.items()}
