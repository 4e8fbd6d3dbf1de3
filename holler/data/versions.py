"""The version of each kind of saved object, and the way up from its earlier ones."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from numpy.typing import ArrayLike, NDArray

from holler._checks import whole
from holler.data import archive

Migration = Callable[[dict[str, Any], dict[str, NDArray[Any]]], None]


class Format:
    """One kind's history. Its version starts at 1, and each migration adds 1.

    The n-th migration edits the header and arrays of version n, in place, into those of version
    n + 1, so a loader only ever sees the newest.
    """

    def __init__(self, *migrations: Migration) -> None:
        self.migrations, self.version = migrations, len(migrations) + 1

    def write(
        self,
        path: archive.StrPath,
        kind: str,
        header: Mapping[str, Any],
        arrays: Mapping[str, ArrayLike],
    ) -> None:
        """Save an object under the newest version."""
        archive.write(path, kind, {**header, "format": self.version}, arrays)

    def upgrade(self, path: archive.StrPath, saved: archive.Archive) -> None:
        """Bring what was read from ``path`` to the newest version, or refuse a newer one."""
        with blaming(path):
            found = whole(saved.header.pop("format", 1), "its format", 1)
        if found > self.version:
            raise ValueError(
                f"{path} was saved by a newer holler, in {saved.kind} format {found}; "
                f"this one reads format {self.version}, so upgrade it"
            )
        with blaming(path):
            for migrate in self.migrations[found - 1 :]:
                migrate(saved.header, saved.arrays)


@contextmanager
def blaming(path: archive.StrPath, fault: str = "is damaged") -> Iterator[None]:
    """Name the file in any error that its contents cause."""
    try:
        yield
    except (
        ArithmeticError,
        AssertionError,
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"{path} {fault}: {error}") from error
