"""Read texts in which each value comes with its name: JSON, and a serial monitor's lines."""

import json
import re
from collections import Counter
from typing import Any

import pandas as pd

from holler.logs.parse.delimited import DIVIDER, LEFT_OUT
from holler.logs.parse.libraries import damage
from holler.logs.parse.text import Text
from holler.logs.table import Nested, Table, check_size, make_columns

_PAIR = re.compile(
    r"""((?:(?:^|(?<=[,;|\t>]))\ *[^\W\d][\w .]{0,40}?  # a name may hold spaces if a field starts
        |(?<![\w.])[^\W\d][\w.]{0,40}) (?:\ ?[(\[][^][()]{1,12}[])])?)
    ['"]?\ {0,20}(?:=|(?<!\d\d):|:\ )\s{0,20}['"]?
    (\[[^][]*\]|[-+]?\d[^\s,;|=)}'"]*+(?:,\d+\b)?|[^\s,;|:=)}'"]++(?!\ ?[:=]))""",
    re.VERBOSE,
)
_STAMP = re.compile(r"[\s[]*+(\d[-\d/:.T ]{0,30}?(?:,\d{3})?)(?:\]| ->|[,;:]?\s(?!-?\d))")
_BARE_NUMBER = re.compile(r"(?<![^\s,;|])-?\d[\d.]*+(?![^\s,;|])")
_DRESS = re.compile(r"\x1b\[[0-9;]*m|\b(INFO|DEBUG)\b:?")  # a colour, or a message's level


def is_json(text: Text) -> bool:
    with text.open() as file:
        return bool(re.match(r'[\ufeff\s[]*{\s*"', file.read(200)))


def read_json(text: Text) -> Table | Nested:
    """Read one JSON document, or JSON Lines, whose last line may be unfinished."""
    check_size(objects=text.size)
    with text.open() as file:
        content = file.read().replace("\ufeff", "")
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
    """Read ``name: value`` or ``name=value``. A row runs on until one of its names comes again."""
    check_size(objects=text.size)
    lines = [(line, *_unstamped(line)) for line in text.lines()]
    found = [{name.strip(): value for name, value in _PAIR.findall(rest)} for *_, rest in lines]
    counts = Counter(name for pairs in found for name in pairs)
    most = max(counts.values())
    regular = {name for name, count in counts.items() if count > min(most / 2, 10 + most / 200)}
    records: dict[int, dict[str, str]] = {}
    record: dict[str, str] = {}
    restarts, banner, messages = [], set(), 0
    for at, ((line, stamp, rest), pairs) in enumerate(zip(lines, found, strict=True), start=1):
        pairs = {name: value for name, value in pairs.items() if name in regular}
        if DIVIDER.fullmatch(line) or rest in banner:  # the board has started again
            restarts.append(len(records))
            record = {}
        elif not pairs:
            messages += bool(rest)
            banner |= {rest} if not records and re.search(r"\w", rest) else set()
        elif record and record.keys().isdisjoint(pairs):
            record |= pairs
        else:
            record = records[at] = pairs | ({"stamp": stamp} if stamp else {})
    notes = [f"lines left out as messages: {messages:,}"] * bool(messages)
    usual = {name for name in regular if counts[name] > 0.9 * most - 1}
    for at in {min(records, default=0), max(records, default=0)}:  # the monitor opens in mid-row
        if records and not usual <= records[at].keys():
            restarts = [row - (at == min(records)) for row in restarts]
            notes.append(LEFT_OUT.format(at))
            del records[at]
    return _table("lines of names and values", records, restarts, notes, decimal)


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
