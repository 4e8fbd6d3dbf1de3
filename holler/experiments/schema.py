"""The shape of a description, which is the same in a TOML file and in a dict."""

import tomllib
import unicodedata
from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, cast

from holler.experiments.names import unknown

MAX_FILE_BYTES = 1_000_000
MAX_NAME = 200


class Value(NamedTuple):
    """A single setting: what it must be, in words and as a test."""

    expected: str
    accepts: Callable[[Any], bool]
    convert: Callable[[Any], Any] = lambda value: value


class Each(NamedTuple):
    """A table whose keys the user chooses."""

    shape: Any


def _is_number(value: Any) -> bool:
    return (
        isinstance(value, Real) and not isinstance(value, bool) and abs(cast(float, value)) < 1e300
    )


def _is_list(value: Any) -> bool:
    sequence = hasattr(value, "__len__") and not isinstance(value, str | Mapping | set)
    return sequence and len(value) > 0


def _is_name(value: Any) -> bool:
    if not (isinstance(value, str) and value.strip() and len(value) <= MAX_NAME):
        return False
    return not any(unicodedata.category(c) in ("Cc", "Cs") or c in "\ufffe\uffff" for c in value)


def _is_draw(value: Any) -> bool:
    if not (isinstance(value, Mapping) and list(value) == ["uniform"]):
        return isinstance(value, str) and value == "seed"
    ends = value["uniform"]
    return _is_list(ends) and len(ends) == 2 and all(map(_is_number, ends)) and ends[0] <= ends[1]


def _whole(low: int) -> Value:
    """A float such as 1e4 is whole too."""
    return Value(
        f"a whole number, {low} or more", lambda v: _is_number(v) and v >= low and v == int(v), int
    )


_NAME = Value(f"one line of text, up to {MAX_NAME} characters", _is_name)
_FLAG = Value("true or false", lambda v: isinstance(v, bool))
_CODE = Value(
    "a name in quotes, or in Python a class or function", lambda v: callable(v) or _is_name(v)
)
_ANY = Value("anything", lambda v: True)
_ARGUMENTS = {"args": Each(_ANY), "grid": Each(Value("a list of values", _is_list))}
_SHARED = {
    "trials": _whole(1),
    "steps": _whole(1),
    "episodes": _whole(1),
    "record": _CODE,
    "evaluation": {
        "every": _whole(1),
        "growth": Value("a number from 1 to 1000", lambda v: _is_number(v) and 1 <= v <= 1000),
        "episodes": _whole(1),
        "function": _CODE,
        "until": Value("a return or a name", lambda v: _is_number(v) or _is_name(v)),
    },
}
_METRIC = {
    "episodes": _whole(1),
    "collect": Each(_ANY),
    "control": _CODE,
    "ingest": _FLAG,
    **_ARGUMENTS,
}
_AGENT = {"class": _CODE, "metric": _METRIC, **_ARGUMENTS, **_SHARED}
_TASK = {
    "env": _CODE,
    "per_trial": Each(Value('"seed" or { uniform = [low, high] }', _is_draw)),
    **_ARGUMENTS,
    **_SHARED,
}
_DESCRIPTION = {
    "title": _NAME,
    "seed": _whole(0),
    "tasks": Each(_TASK),
    "agents": Each({**_AGENT, "tasks": Each({**_AGENT, "skip": _FLAG})}),
    **_SHARED,
}
SHARED_KEYS = tuple(_SHARED)


def checked(value: Any, shape: Any = _DESCRIPTION, place: str = "") -> Any:
    """A copy, or a ValueError that names the first key or value that does not fit."""
    if isinstance(shape, Value):
        if not shape.accepts(value):
            raise ValueError(f"{place} must be {shape.expected}, not {value!r:.60}")
        return shape.convert(value)
    if not isinstance(value, Mapping):
        raise ValueError(f"{place or 'a description'} must be a table, not {value!r:.60}")
    table = {}
    for key, entry in value.items():
        checked(key, _NAME, f"each key of {place or 'a description'}")
        if not isinstance(shape, Each) and key not in shape:
            raise ValueError(f"{place + ': ' if place else ''}{unknown('key', key, shape)}")
        inner = shape.shape if isinstance(shape, Each) else shape[key]
        table[key] = checked(entry, inner, f"{place}.{key}" if place else key)
    return table


def read_toml(path: Path) -> dict[str, Any]:
    """Parse an experiment file, however an editor encoded it."""
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"an experiment file has at most {MAX_FILE_BYTES:,} bytes")
    text = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None:
        raise ValueError("not a text file; save it as UTF-8")
    try:
        return tomllib.loads(str(text))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"not valid TOML: {error}") from None
