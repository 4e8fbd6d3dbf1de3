"""Call on other packages' readers, which may be missing or fail in any way."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from holler.logs.names import tidy
from holler.logs.table import TooLarge


def optional(module: str, extra: str) -> Any:
    """Import a module that one of holler's extras installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(f"this log needs holler's {extra!r} extra: {error}") from None


@contextmanager
def damage(what: str) -> Iterator[None]:
    """Turn whatever a reader raises on a damaged file into a ValueError."""
    try:
        yield
    except TooLarge:
        raise
    except Exception as error:
        raise ValueError(f"it is not a readable {what} ({tidy(error)[:200]})") from error
