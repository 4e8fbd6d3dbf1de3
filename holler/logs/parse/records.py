"""Read texts in which each value comes with its name: JSON, and a serial monitor's lines."""

import json
import re
from collections import Counter
from itertools import chain, compress
from typing import Any

import numpy as np
import pandas as pd

from holler.logs.cells import is_numeric
from holler.logs.names import any_of
from holler.logs.parse.delimited import DIVIDER, LEFT_OUT
from holler.logs.parse.libraries import damage
from holler.logs.parse.text import Text
from holler.logs.request import Request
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
_BREAK = re.compile(rf"^{DIVIDER.pattern}$|fail|(?<!no )error|time(d )?out", re.IGNORECASE)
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


def read_pairs(text: Text, request: Request) -> Table:
    """Read ``name: value`` or ``name=value``. A row runs on until its names start again."""
    check_size(objects=text.size)
    stamps, texts = zip(*map(_unstamped, text.lines()), strict=True)
    found = [*map(_pairs, texts)]
    counts = Counter(name for pairs in found for name in pairs)
    most = max(counts.values(), default=0)
    regular = {name for name, count in counts.items() if count > min(most / 2, 10 + most / 200)}
    usual = [name for name in counts if counts[name] > 0.9 * most - 1 and name in regular]
    messages = Counter(compress(texts, map(regular.isdisjoint, found)))
    rules = {text for text, count in messages.items() if count > max(0.9 * most - 1, 4)}
    own, notes = [[name for name in pairs if name in usual] for pairs in found], []
    below = (names[0] for t, names in zip(texts, own[1:], strict=False) if names and t in rules)
    if not (start := next(below, None)) and max(map(len, own)) < len(usual):
        # A capture that opens with no greeting may open in mid-row. A controller acts last.
        last, is_greeted = [*chain(*own)][-1], not found[0] and re.search("[a-z]{3}", texts[0])
        ends_row = not is_greeted and any_of(request.action_names, [last])
        start = usual[(usual.index(last) + 1) % len(usual) if ends_row else 0]
        notes.append(f"no line marks where a row starts, so each is read from {start}")
    first = usual.index(start) if start else 0
    places = {name: place for place, name in enumerate(usual[first:] + usual[:first])}
    records: dict[int, dict[str, str]] = {}
    record: dict[str, str] = {}
    restarts, banner, reached = [], set(), -1
    for at, (stamp, said, given) in enumerate(zip(stamps, texts, found, strict=True), start=1):
        if pairs := {name: value for name, value in given.items() if name in regular}:
            order = [places[name] for name in pairs if name in places]
            if not record or record.keys() & pairs or min(order, default=np.inf) < reached:
                record, reached = records.setdefault(at, {}), -1
            record |= pairs | ({"stamp": stamp} if stamp and not record else {})
            reached = max([reached, *order])
            is_cut = any(name.removesuffix(_AGAIN) in usual for name in given.keys() - pairs)
        else:  # the board has started again, or has missed a reading
            is_cut = said not in rules and bool(said in banner or _BREAK.search(said))
            banner |= {said} if not records and re.search(r"\w", said) else set()
        restarts += [len(records)] * is_cut
    for at in {min(records, default=0), max(records, default=0)}:  # the monitor opens in mid-row
        if records and not records[at].keys() >= set(usual):
            restarts = [row - (at == min(records)) for row in restarts]
            notes.append(LEFT_OUT.format(at))
            del records[at]
    table = _table("lines of names and values", records, restarts, notes, request.decimal)
    table.tally("lines left out as messages", messages.total() - messages[""])
    table.open_ends = {} if text.is_finished else {-1: next(reversed(found[-1]), "")}
    return table


def _pairs(line: str) -> dict[str, str]:
    pairs = dict[str, str]()
    for name, value, more in _WHOLE_PAIR.findall(line):
        name, value = name.strip(), value + more
        is_vector = (more or "," in value) and value[0] != "[" and not is_numeric(value)
        pairs[name + _AGAIN * (name in pairs)] = f"[{value}]" if is_vector else value
    return pairs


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
