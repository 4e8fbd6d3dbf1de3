"""The named arrays of a saved object, each checked before it reaches C."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]
Bounds = tuple[float, float]

FINITE = (-1e300, 1e300)


class Exchange:
    """Lets one function list the saved fields for both saving and loading: ``x = io("x", x)``.

    Saving, it notes each field in ``arrays`` and gives it back. Loading, it gives the saved one,
    if that is in range and has the type and shape of the one that it replaces.
    """

    def __init__(self, saved: Arrays | None = None) -> None:
        self.loading, self.arrays = saved is not None, dict(saved or {})

    def __call__(self, name: str, value: Any, *lengths: int | None, within: Bounds = FINITE) -> Any:
        """``lengths`` stand in for those of the first axes of ``value``. None is any."""
        given = np.asarray(value)
        if not self.loading:
            self.arrays[name] = given.copy()
            return value
        if name not in self.arrays:
            raise ValueError(f"the array {name!r} is missing")
        array, shape = self.arrays[name], (*lengths, *given.shape[len(lengths) :])
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        if array.dtype != given.dtype or not fits:
            raise ValueError(f"the array {name!r} has type {array.dtype} and shape {array.shape}")
        if array.size and not within[0] <= array.min().item() <= array.max().item() <= within[1]:
            raise ValueError(f"the array {name!r} holds numbers out of range")
        return array.copy(order="C") if shape else array.item()

    def field(
        self, owner: object, name: str, kind: type, *shape: int | None, within: Bounds = FINITE
    ) -> Any:
        """The same for an attribute, whose owner is None when loading."""
        value: NDArray[Any] = np.asarray(0 if self.loading else getattr(owner, name), kind)
        return self(name, value if shape else value.item(), *shape, within=within)

    def records(
        self, records: NDArray[Any], length: int | None, within: Bounds = FINITE, **narrower: Bounds
    ) -> NDArray[Any]:
        """The same for C structs, with an array for each field, so no file depends on their layout.

        A field named in ``narrower`` has that range in place of ``within``.
        """
        found = {}
        for name in records.dtype.names or ():
            found[name] = self(name, records[name], length, within=narrower.get(name, within))
            length = len(found[name])
        if self.loading:
            records = np.zeros((length or 0, *records.shape[1:]), records.dtype)
            for name, column in found.items():
                records[name] = column
        return records

    @contextmanager
    def part(self, prefix: str) -> Iterator["Exchange"]:
        """An exchange of the fields whose names have this prefix."""
        start = f"{prefix}."
        saved = {k.removeprefix(start): v for k, v in self.arrays.items() if k.startswith(start)}
        yield (own := Exchange(saved if self.loading else None))
        self.arrays |= {start + name: array for name, array in own.arrays.items()}
