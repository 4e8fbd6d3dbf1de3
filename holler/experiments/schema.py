"""The shape of a description, which is the same in a TOML file and in a dict."""

import functools
import io
import re
import tomllib
import unicodedata
from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, cast

from holler._checks import whole
from holler.experiments.names import known

MAX_FILE_BYTES = 1_000_000
MAX_NAME = 200


def _value(expected: str, accepts: Callable[[Any], bool]) -> Callable[[Any, str], Any]:
    """The check of a single setting, from what it must be in words and as a test."""

    def check(value: Any, place: str) -> Any:
        if not accepts(value):
            raise ValueError(f"{place} must be {expected}, not {value!r:.60}")
        return value

    return check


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


_COUNT = functools.partial(whole, low=1)
_NAME = _value(f"one line of text, up to {MAX_NAME} characters", _is_name)
_FLAG = _value("true or false", lambda v: isinstance(v, bool))
_CODE = _value(
    "a name in quotes, or in Python a class or function", lambda v: callable(v) or _is_name(v)
)
_ANY = _value("anything", lambda v: True)
_ARGUMENTS = {"args": Each(_ANY), "grid": Each(_value("a list of values", _is_list))}
_SHARED = {
    "trials": _COUNT,
    "steps": _COUNT,
    "episodes": _COUNT,
    "record": _CODE,
    "evaluation": {
        "every": _COUNT,
        "growth": _value("a number from 1 to 1000", lambda v: _is_number(v) and 1 <= v <= 1000),
        "episodes": _COUNT,
        "function": _CODE,
        "until": _value("a return or a name", lambda v: _is_number(v) or _is_name(v)),
    },
}
_METRIC = {
    "episodes": _COUNT,
    "collect": Each(_ANY),
    "control": _CODE,
    "ingest": _FLAG,
    **_ARGUMENTS,
}
_AGENT = {"class": _CODE, "metric": _METRIC, **_ARGUMENTS, **_SHARED}
_TASK = {
    "env": _CODE,
    "per_trial": Each(_value('"seed" or { uniform = [low, high] }', _is_draw)),
    **_ARGUMENTS,
    **_SHARED,
}
_DESCRIPTION = {
    "title": _NAME,
    "seed": whole,
    "tasks": Each(_TASK),
    "agents": Each({**_AGENT, "tasks": Each({**_AGENT, "skip": _FLAG})}),
    **_SHARED,
}
SHARED_KEYS = tuple(_SHARED)
# Other programs' words, whose nearest spelling here means something else.
_MEANT = {"seeds": "trials", "runs": "trials", "id": "env", "params": "args", "kwargs": "args"}


def checked(value: Any, shape: Any = _DESCRIPTION, place: str = "") -> Any:
    """A copy in the schema's spelling, or a ValueError that names what does not fit."""
    if callable(shape):
        return shape(value, place)
    named = place in ("tasks", "agents")
    if named and isinstance(value, list | tuple) and all(map(_is_name, value)):
        value = {name: {} for name in value}
    if not isinstance(value, Mapping):
        form = f"tables, each as [{place}.NAME], or a list of names" if named else "a table"
        raise ValueError(f"{place or 'a description'} must be {form}, not {value!r:.60}")
    table = {}
    for key, entry in value.items():
        _NAME(key, f"each key of {place or 'a description'}")
        name = key if isinstance(shape, Each) else _key(key, shape, place)
        inner = shape.shape if isinstance(shape, Each) else shape[name]
        path = f"{place}.{name}" if place else name
        if name in table:
            raise ValueError(f"{path} is given twice, in two spellings")
        table[name] = checked(entry, inner, path)
    return table


def _key(key: str, shape: Mapping[str, Any], place: str) -> str:
    try:
        return known("key", key, shape)
    except ValueError as error:
        message = str(error)
    if (meant := _MEANT.get(key.casefold())) in shape:
        message = f"unknown key {key!r}; did you mean {meant!r}?"
    elif key in _DESCRIPTION:
        message = f"{key!r} belongs at the top, above every [table]"
    elif "args" in shape:
        message += f" (an argument is written args.{key})"
    raise ValueError(f"{place}: {message}" if place else message)


def read_toml(path: Path) -> dict[str, Any]:
    """Read an experiment file, however an editor encoded it."""
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"an experiment file has at most {MAX_FILE_BYTES:,} bytes")
    decoded = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if decoded is None:
        raise ValueError("not a text file; save it as UTF-8")
    text = io.StringIO(str(decoded), newline=None).read()
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1 if number else -1]
        unquoted = re.match(r"""\s*\[[^"'#]*[/:]""", line)
        hint = "; put a name with / or : in quotes" if unquoted else ""
        raise ValueError(f"not valid TOML: {error} in {line!r:.100}{hint}") from None
