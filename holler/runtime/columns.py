"""Columns go by name wherever both sides have names, and otherwise by position."""

import re
from collections.abc import Iterable
from typing import Any

Names = tuple[str, ...] | None

# Words for a column's role, which one file has and another lacks.
_ROLE = re.compile(r"^(?:(?:next|obs|observation|state|act|action)s?(?![a-z])[\W_]*)+|[ ._]next$")


def labels(table: Any) -> Names:
    """The names that a pandas Series or DataFrame gives its numbers."""
    if not hasattr(table, "iloc"):
        return None
    found = tuple(table.columns if table.ndim == 2 else table.index)
    return found if all(isinstance(name, str) for name in found) else None


def usable(names: Any, size: int) -> Names:
    """These names, if there is a different one for each of ``size`` columns."""
    found = tuple(map(str, names)) if isinstance(names, Iterable) else ()
    return found if len(found) == len(set(found)) == size else None


def order(ours: Names, theirs: Names, what: str) -> list[int] | slice:
    """Where each of our columns is among theirs. Other names than ours are refused."""
    if ours is None or theirs is None or ours == theirs:
        return slice(None)
    for spell in (str, _key):
        wanted, found = [*map(spell, ours)], [*map(spell, theirs)]
        if len(set(found)) == len(found) and sorted(found) == sorted(wanted):
            return [found.index(name) for name in wanted]
    if _only_count(ours) or _only_count(theirs):
        return slice(None)
    raise ValueError(
        f"{what} has the columns {list(theirs)}, but the agent's are {list(ours)}: "
        "if they are the same ones, give them the same names"
    )


def merged(ours: Names, theirs: Names, what: str) -> Names:
    """The names to keep once their columns have been put in our order."""
    by_position = isinstance(order(ours, theirs, what), slice)
    return theirs if theirs and by_position and (ours is None or _only_count(ours)) else ours


def same_order(ours: Names, theirs: Names, what: str) -> Names:
    """As ``merged``, for columns that cannot be moved."""
    places = order(ours, theirs, what)
    if isinstance(places, list) and places != sorted(places):
        raise ValueError(f"{what} has its columns in the order {theirs}, but the agent's is {ours}")
    return merged(ours, theirs, what)


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", _ROLE.sub("", name.casefold()))


def _only_count(names: tuple[str, ...]) -> bool:
    """Whether names such as ``obs[0]``, ``obs[1]`` say no more than their positions do."""
    vectors = {name.removesuffix(f"[{place}]") for place, name in enumerate(names)}
    one_vector = len(vectors) == 1 and names[0] not in vectors
    return one_vector or not any(_key(name).strip("0123456789") for name in names)
