"""Checks on the arrays of a saved agent, made before any of them reaches C."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import DTypeLike, NDArray

Arrays = Mapping[str, NDArray[Any]]


def take(
    arrays: Arrays,
    name: str,
    dtype: DTypeLike,
    *shape: int | None,
    within: tuple[float, float] = (-1e300, 1e300),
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


def prefixed(prefix: str, arrays: Arrays) -> dict[str, NDArray[Any]]:
    """Name one part's arrays, so that several parts can share a file."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def part(prefix: str, arrays: Arrays) -> dict[str, NDArray[Any]]:
    """Undo ``prefixed``."""
    start = f"{prefix}."
    return {name.removeprefix(start): arrays[name] for name in arrays if name.startswith(start)}
