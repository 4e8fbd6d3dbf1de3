"""Read texts in which each value comes with its name: JSON, and a serial monitor's lines."""

import json
import re
from collections import Counter
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from holler.logs.cells import is_numeric
from holler.logs.parse.delimited import DIVIDER, LEFT_OUT
from holler.logs.parse.libraries import damage
from holler.logs.parse.text import Text
from holler.logs.table import Nested, Table, check_size, make_columns

_PAIR = re.compile(
    r"""((?:(?:^|(?<=[,;|\t>]))\ *[^\W\d][\w .]{0,40}?  # a name may hold spaces if a field starts
        |(?<![\w.])[^\W\d][\w.]{0,40}) (?:\ ?[(\[][^][()]{1,12}[])])?)
    ['"]?\ {0,20}(?:=|(?<![\W\dT]\d\d):|:\ )\s{0,20}['"]?
    (\[[^][]*\]|[-+]?\d[^\s,;|=)}'"\\]*+(?:,\d+\b)?|[^\s,;|:=)}'"]++(?!\ ?[:=]))""",
    re.VERBOSE,
)
# A value runs on over further numbers, as in 1,004.5 or a vector, or over a unit of time.
_MORE = r"((?:(?:\.|[, \t]+[-+]?)\d[\d.eE-]*+(?![\w:=/]))++|\ (?:[mµun]s|min)\b(?!\ ?[:=]))?"
_WHOLE_PAIR = re.compile(_PAIR.pattern + _MORE, re.VERBOSE)
_BREAK = re.compile(rf"^{DIVIDER.pattern}$|fail|error|time(d )?out", re.IGNORECASE)
_AGAIN = " (again)"  # after a name that its line holds twice
_ASIDE = re.compile(r"(?m)^(```|//|#).*")  # what is no JSON, yet is found in files of it
_STAMP = re.compile(r"[\s[]*+(\d[-\d/:.T ]{0,30}?(?:,\d{3})?)(?:\]| ->|[,;:]?\s(?!-?\d))")
_BARE_NUMBER = re.compile(r"(?<![^\s,;|])-?\d[\d.]*+(?![^\s,;|])")
_DRESS = re.compile(r"\x1b\[[0-9;]*m|\b(INFO|DEBUG)\b:?")  # a colour, or a message's level


def is_json(text: Text) -> bool:
    with text.open() as file:
        return bool(re.match(r'[\ufeff\s[]*{\s*"', _ASIDE.sub("", file.read(1000))))


def read_json(text: Text) -> Table | Nested:
    """Read one JSON document, or JSON Lines, whose last line may be unfinished."""
    check_size(objects=text.size)
    with text.open() as file:
        content = _ASIDE.sub("", file.read().replace("\ufeff", ""))
    if not re.match(r"\s*{.*} *\n\s*{", content):
        with damage("JSON file"):
            tree = json.loads(content)
            if isinstance(tree, dict) and {"columns", "data"} <= tree.keys():  # pandas' "split"
                tree = [dict(zip(tree["columns"], row, strict=True)) for row in tree["data"]]
        return Nested("JSON", tree)
    records, notes = dict[int, Any](), []
    for at, line in enumerate(lines := content.split("\n"), start=1):
        try:
            records |= {at: {**json.loads(line)}} if line.strip() else {}
        except (ValueError, TypeError, RecursionError):
            if at < len(lines):
                raise ValueError(f"line {at} is not a readable JSON record") from None
            notes.append(LEFT_OUT.format(at))
    return _table("JSON Lines", records, [], notes, ".")


def holds_pairs(head: list[str]) -> bool:
    """Whether more lines repeat a name with its number than hold numbers alone, as rows do."""
    lines = [_unstamped(line[:2000])[1] for line in head[:1] + head[len(head) // 2 :][-30:]]
    if not any(":" in line or "=" in line for line in lines):
        return False
    lines = [line for line in lines if not re.search(r"\w\(\[", line)]  # array([1], dtype=int8)
    named = [{n for n, value in _PAIR.findall(line) if re.search(r"\d", value)} for line in lines]
    counts = Counter(name for found in named for name in found)
    repeating = sum(any(counts[name] > 1 for name in found) for found in named)
    return repeating > sum(bool(_BARE_NUMBER.search(_PAIR.sub(" ", line))) for line in lines)


def read_pairs(text: Text, decimal: str | None) -> Table:
    """Read ``name: value`` or ``name=value``. A row runs on until its names start again."""
    check_size(objects=text.size)
    lines = [_Line.of(line) for line in text.lines()]
    counts = Counter(name for line in lines for name in line.pairs)
    most = max(counts.values(), default=0)
    regular = {name for name, count in counts.items() if count > min(most / 2, 10 + most / 200)}
    usual = [name for name in counts if counts[name] > 0.9 * most - 1 and name in regular]
    messages = Counter(line.text for line in lines if regular.isdisjoint(line.pairs))
    rules = {text for text, count in messages.items() if count > max(0.9 * most - 1, 4)}
    places = _places(lines, usual, rules)
    records: dict[int, dict[str, str]] = {}
    record: dict[str, str] = {}
    restarts, banner, reached = [], set(), -1
    for at, line in enumerate(lines, start=1):
        if pairs := {name: value for name, value in line.pairs.items() if name in regular}:
            own = [places[name] for name in pairs if name in places]
            if not record or record.keys() & pairs or min(own, default=np.inf) < reached:
                record, reached = records.setdefault(at, {}), -1
            record |= pairs | ({"stamp": line.stamp} if line.stamp and not record else {})
            reached = max([reached, *own])
            is_cut = any(name.removesuffix(_AGAIN) in usual for name in line.pairs.keys() - pairs)
        else:  # the board has started again, or has missed a reading
            is_cut = line.text not in rules and bool(
                line.text in banner or _BREAK.search(line.text)
            )
            banner |= {line.text} if not records and re.search(r"\w", line.text) else set()
        restarts += [len(records)] * is_cut
    count = messages.total() - messages[""]
    notes = [f"lines left out as messages: {count:,}"] * bool(count)
    for at in {min(records, default=0), max(records, default=0)}:  # the monitor opens in mid-row
        if records and not records[at].keys() >= set(usual):
            restarts = [row - (at == min(records)) for row in restarts]
            notes.append(LEFT_OUT.format(at))
            del records[at]
    table = _table("lines of names and values", records, restarts, notes, decimal)
    table.last_cell = None if text.is_finished else next(reversed(lines[-1].pairs), None)
    return table


class _Line(NamedTuple):
    """A monitor's line."""

    stamp: str
    text: str
    pairs: dict[str, str]

    @classmethod
    def of(cls, line: str) -> "_Line":
        (stamp, text), pairs = _unstamped(line), dict[str, str]()
        for name, value, more in _WHOLE_PAIR.findall(text):
            name, value = name.strip(), value + more
            is_vector = (more or "," in value) and value[0] != "[" and not is_numeric(value)
            pairs[name + _AGAIN * (name in pairs)] = f"[{value}]" if is_vector else value
        return cls(stamp, text, pairs)


def _places(lines: list[_Line], usual: list[str], rules: set[str]) -> dict[str, int]:
    """Number the names of every row in their order, from the one below a rule or an empty line."""
    below = (b.pairs for a, b in pairwise(lines) if a.text in rules)
    first = next((usual.index(name) for pairs in below for name in pairs if name in usual), 0)
    return {name: place for place, name in enumerate(usual[first:] + usual[:first])}


def _unstamped(line: str) -> tuple[str, str]:
    """Split a line into the time that a monitor put before it, if any, and the rest."""
    stamp = _STAMP.match(line := _DRESS.sub("", line))
    return (stamp[1], line[stamp.end() :].strip()) if stamp else ("", line.strip())


def _table(
    how: str, records: dict[int, Any], restarts: list[int], notes: list[str], decimal: str | None
) -> Table:
    lines, rows = list(records), list(records.values())
    check_size(len(rows), len({name for row in rows for name in row}))
    columns = make_columns(pd.DataFrame(rows).items(), decimal)
    return Table(how, columns, lambda row: f"line {lines[row]}", restarts, notes)
