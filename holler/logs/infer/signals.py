"""Find the signals in a log whose rows are not steps: one for each tag, topic or rate."""

import re
from dataclasses import replace

import numpy as np

from holler.logs import cells, names
from holler.logs.infer.fillers import may_mask
from holler.logs.infer.request import Request
from holler.logs.infer.roles import ACTIONS, RECORDED_AT_EVENTS, why_not_state
from holler.logs.table import Column, Mask, Rows, Table, check_size

_TAG = re.compile(
    r"(tag|variable|var|signal|sensor|channel|topic|point|item|param(eter)?|metric|field|entity)"
    r"(name|id|path|index)?|name|key|measurement"
)
_VALUE = re.compile(r"(v|raw|tag|float)?(value|val)|reading|wert")
_QUALITY = re.compile(r"(opc)?(quality|qual)(code|flag)?|status(code)?|(is)?good")
_OPC_GOOD = 192  # and up; other historians write 0 or 100, or whatever is commonest
_FEWEST = 5  # records, below which a sensor has no rate

Signals = dict[str, tuple[Column, Rows]]  # by name, a column and the rows that hold its records


def find_tags(table: Table, request: Request) -> tuple[Column, Column] | None:
    """Return the columns of tags and of values, if this is a historian's long form."""
    columns, wanted = table.columns.values(), ",".join(request.action or ACTIONS).split(",")
    values = [column for column in columns if _VALUE.fullmatch(names.bare_key(column.name))]
    # Under another name, the values are the last numbers of a narrow table.
    found = values or [c for c in columns if len(columns) <= 4 and c.kind == "numbers"][-1:]
    if not found or any(names.matching(name, [found[0].name]) for name in request.state):
        return None
    tags = [c for c in columns if c.kind == "words" or _TAG.fullmatch(names.key(c.name))]
    named = [column for column in tags if _TAG.fullmatch(names.key(column.name))]
    others = [column.name for column in columns if column not in named + values[:1]]
    if any(names.matching(name, others) for name in wanted):
        return None
    holding = [c for c in tags if any(names.matching(n, c.labels[1][:2000]) for n in wanted)]
    return next(((tag, found[0]) for tag in holding + named * bool(values)), None)


def tagged(table: Table, tag: Column, value: Column) -> tuple[Signals, Mask]:
    """Return a signal for each tag, and mark the rows whose quality is bad."""
    codes, words = tag.labels
    check_size(columns=len(words))
    order = np.argsort(codes, kind="stable")
    groups = np.split(order, np.searchsorted(codes[order], np.arange(len(words))))[1:]
    bad = np.zeros(table.rows, dtype=bool)
    for column in table.columns.values():
        if _QUALITY.fullmatch(names.key(column.name)) and column.kind != "empty":
            grades, spelled = column.labels
            good = [
                i
                for i, word in enumerate(spelled)
                if re.match("(?i)good|ok", word) or _OPC_GOOD <= cells.number(word) < 256
            ]
            usual = int(np.bincount(grades + 1).argmax()) - 1
            bad |= ~np.isin(grades, [-1, *(good or [usual])])
    table.notes.append(f"each {tag.name} is a column, with its readings from {value.name}")
    found = zip(names.distinct(words), groups, strict=True)
    return {name: (replace(value, name=name), rows) for name, rows in found if len(rows)}, bad


def has_slow_columns(table: Table, request: Request) -> bool:
    """Whether an action is written only now and then, or a sensor at a steady lower rate."""
    wanted = ",".join(request.action or ACTIONS).split(",")
    sparse = [c for c in table.columns.values() if np.count_nonzero(c.blank) > 0.4 * table.rows]
    for column in sparse if sparse and not any(map(may_mask, table.columns)) else ():
        rows, name = np.flatnonzero(~column.blank), column.name
        if any(names.matching(action, [name]) for action in wanted):
            owners = [len(set(part.numbers[rows])) == len(part.labels[1]) for part in table.parts]
            if 0 < len(rows) < table.rows / 2 and all(owners):
                return True
        is_sensor = why_not_state(column) in (None, "mostly empty") and len(rows) >= _FEWEST
        if is_sensor and not RECORDED_AT_EVENTS.fullmatch(names.bare_key(name)):
            usual, long = np.quantile(np.diff(rows), (0.5, 0.9))
            if usual >= 2 and long <= 2.5 * usual and np.ptp(rows) > table.rows / 2:
                return True
    return False
