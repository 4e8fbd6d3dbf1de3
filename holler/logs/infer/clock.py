"""Put signals that were recorded at their own times on one clock.

At each tick a signal has its latest record. So nothing is interpolated or comes from the future.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from holler.data.arrays import Floats
from holler.logs import names
from holler.logs.infer import roles
from holler.logs.infer.fillers import QUALITY, doubted, may_mask
from holler.logs.infer.timeline import find_rigs, identities, pauses, tells_time
from holler.logs.request import Request
from holler.logs.table import Column, Mask, Rows, Table, check_size

_TAG = re.compile(
    r"(tag|variable|var|signal|sensor|channel|topic|point|item|param(eter)?|metric|field|entity)"
    r"(name|id|path|index)?|name|key|measurement"
)
_VALUE = re.compile(r"(v|var|raw|tag|float)?(value|val)|reading|wert")
_SETTING = re.compile(r"\b(sp|set ?point|setpt|target|ref(erence)?|mode)\b")
_SILENCE = 10  # ticks with no record at all, after which not even an actuator is held
_STEADY, _FEWEST = 1.2, 20  # a long interval over a usual one, and records that show it
_SHOWS_RATE = 5  # records

Signals = dict[str, tuple[Column, Rows]]  # by name, a column and the rows that hold its records


def on_one_clock(table: Table, request: Request) -> tuple[Table, Request]:
    """Return a table with one row for each step, and the request that reads it."""
    table = _unpaired(table, request)
    tags = _find_tags(table, request)
    is_apart = bool(tags) or table.is_sparse  # so that rows are no steps, whatever the clock says
    is_sparse = is_apart or (request.guesses("rates") and _has_slow_columns(table, request))
    if not (is_sparse or request.period):
        return table, request
    others = [column for column in table.columns.values() if column not in (tags or ())]
    if tags:  # a file or an id that goes with the tag is the tag's own, and not a run's
        own = [c for c in others + table.parts if _goes_with(c, tags[0])]
        table = replace(table, parts=[column for column in table.parts if column not in own])
        others = [column for column in others if column not in own]
    ids, timeline = roles.find_timeline(table, request, others)
    if timeline.times is None and is_apart:
        what = f"each {tags[0].name}" if tags else "files of different lengths"
        raise ValueError(f"name the time column, by which to join {what}")
    is_ready = not timeline.unit or np.isclose(timeline.period or 0, request.period or 0, 0.01, 0)
    has_next = not tags and request.guesses("next") and names.pair_up(table.columns)
    if timeline.times is None or (is_ready and not is_sparse) or (has_next and not request.period):
        return table, request
    if has_next:
        raise ValueError("each row brings its next state, so the period cannot be changed")
    rest = [c for c in others if c not in ids + timeline.columns and c.kind != "empty"]
    signals, bad = _tagged(table, request, *tags) if tags else ({}, np.zeros(table.rows, bool))
    signals = signals or {c.name: (c, np.flatnonzero(~c.blank)) for c in rest}
    if tags and rest and (rig := find_rigs([tags[0], *ids, *timeline.columns], rest)):
        raise ValueError(
            f"each {tags[0].name} has records for several {rig.name!r} at once; name that column "
            f"as the episode, or make it part of the {tags[0].name}"
        )
    table.tally("rows left out, since they have no time", np.isnan(timeline.times).sum())
    clock, unit = _Clock(table, signals, timeline.times, ids, bool(tags)), timeline.unit or 1
    merged = clock.table(request, request.period and request.period / unit, bad)
    name = timeline.columns[0].name
    merged.columns = {name: Column(name, pd.Series(clock.stamps))} | merged.columns
    period = request.period or (timeline.unit and float(f"{clock.step * unit:.6g}"))
    merged.notes += timeline.guesses
    merged.notes.append(
        f"on one clock, with a tick every {period or clock.step:g}{' s' * bool(period)}: each "
        "column has its latest record, and none is interpolated"
    )
    flags = [name for name in request.episode if names.matching(name, merged.columns)]
    return merged, replace(request, time=[name], time_format=None, episode=flags, period=period)


def _unpaired(table: Table, request: Request) -> Table:
    """Give each record its own row, if each signal has its own column of times beside it."""
    clocks, signals = ([*table.columns.values()][start::2] for start in (0, 1))
    if request.time or not len(clocks) == len(signals) > 1 or not all(map(tells_time, clocks)):
        return table
    # Temp Time is to Temp as Flow Time to Flow, but sim_time is not like wall_time, nor t like T.
    words = [set(re.findall(r"[^\W\d_]+", name)) for name in table.columns]
    forms = {frozenset(own - its) for own, its in zip(words[::2], words[1::2], strict=True)}
    if len(forms) > 1 or all(clock.cells.equals(clocks[0].cells) for clock in clocks):
        return table
    owners, rows = np.divmod(np.arange(len(clocks) * table.rows), table.rows)
    times = pd.concat([clock.cells for clock in clocks], ignore_index=True)
    time = replace(clocks[0], cells=times, origin=rows)
    columns = [time] + [c.keep(np.where(owners == i, rows, -1)) for i, c in enumerate(signals)]
    table.columns, table.parts = {c.name: c for c in columns}, [c.keep(rows) for c in table.parts]
    return replace(table, restarts=[], is_sparse=True)


def _goes_with(column: Column, tag: Column) -> bool:
    """Whether a column has only one value for each tag."""
    if column.kind == "moments" or len(set(column.sample)) > len(tag.labels[1]):
        return False
    return column.cells.groupby(tag.labels[0]).nunique().loc[0:].max() == 1


def _find_tags(table: Table, request: Request) -> tuple[Column, Column] | None:
    """Return the columns of tags and of values, if this is a historian's long form."""
    columns, wanted = table.columns.values(), request.action_names
    values = [column for column in columns if _VALUE.fullmatch(names.bare_key(column.name))]
    # Under another name, the values are the last numbers of a narrow table.
    found = values or [c for c in columns if len(columns) <= 4 and c.kind == "numbers"][-1:]
    if not found or names.any_of(request.state, [found[0].name]):
        return None
    tags = [c for c in columns if c.kind == "words" or _TAG.fullmatch(names.key(c.name))]
    named = [column for column in tags if _TAG.fullmatch(names.key(column.name))]
    others = [column.name for column in columns if column not in named + values[:1]]
    if names.any_of(wanted, others):
        return None
    holding = [c for c in tags if names.any_of(wanted, c.labels[1][:2000])]
    return next(((tag, found[0]) for tag in holding + named * bool(values)), None)


def _tagged(table: Table, request: Request, tag: Column, value: Column) -> tuple[Signals, Mask]:
    """Return a signal for each tag, and mark the rows whose quality is bad."""
    codes, words = tag.labels
    check_size(columns=len(words))
    order = np.argsort(codes, kind="stable")
    groups = np.split(order, np.searchsorted(codes[order], np.arange(len(words))))[1:]
    grades = [c for c in table.columns.values() if QUALITY.fullmatch(names.key(c.name))]
    bad = sum(map(doubted, grades * request.guesses("codes")), np.zeros(table.rows, dtype=bool))
    table.notes.append(f"each {tag.name} is a column, with its readings from {value.name}")
    found = zip(names.distinct(words), groups, strict=True)
    return {name: (replace(value, name=name), rows) for name, rows in found if len(rows)}, bad


def _has_slow_columns(table: Table, request: Request) -> bool:
    """Whether an action is written only now and then, or a sensor at a steady lower rate."""
    sparse = [c for c in table.columns.values() if np.count_nonzero(c.blank) > 0.4 * table.rows]
    for column in sparse if sparse and not any(map(may_mask, table.columns)) else ():
        rows, name = np.flatnonzero(~column.blank), column.name
        if names.any_of(request.action_names, [name]):
            owners = [len(set(part.numbers[rows])) == len(part.labels[1]) for part in table.parts]
            if 0 < len(rows) < table.rows / 2 and all(owners):
                return True
        if roles.may_be_sensor(column) and len(rows) >= _SHOWS_RATE and not roles.is_event(name):
            usual, long = np.quantile(np.diff(rows), (0.5, 0.9))
            if usual >= 2 and long <= 2.5 * usual and np.ptp(rows) > table.rows / 2:
                return True
    return False


class _Clock:
    """The records of all signals along one axis of time, on which runs lie end to end."""

    stamps: Floats  # each tick's time, as the log tells it

    def __init__(
        self, source: Table, signals: Signals, times: Floats, ids: list[Column], long: bool
    ) -> None:
        self.source, self.times, restarts = source, times, [] if long else source.restarts
        dated = {name: rows[~np.isnan(times[rows])] for name, (_, rows) in signals.items()}
        self.runs = _runs([*dated.values()], times, identities(ids, source.rows), restarts)
        spans = pd.Series(times).groupby(self.runs).agg(["min", "max"]).fillna(0).to_numpy()
        room = np.ptp(spans, axis=1) + np.ptp(spans, axis=1).max()
        self.axis = times - spans[self.runs, 0] + (np.cumsum(room) - room)[self.runs]
        self.records = {
            n: r[np.argsort(self.axis[r], kind="stable")] for n, r in dated.items() if len(r)
        }
        self.columns = {n: replace(signals[n][0]).keep(rows) for n, rows in self.records.items()}

    def table(self, request: Request, step: float | None, bad: Mask) -> Table:
        """Return each signal at each tick, but for ticks at which a needed one is unknown."""
        action = names.select(roles.action_requests(request, self.columns), self.columns, "action")
        named = [*request.reward, *request.terminated, *request.truncated, *request.episode]
        events = [n for n in self.columns if roles.is_event(n) or names.any_of(named, [n])]
        usable = [n for n, column in self.columns.items() if not roles.why_not_state(column)]
        sensors = names.select(request.state, self.columns, "state")
        sensors = sensors or [name for name in usable if name not in action + events]
        for name in [n for n in sensors if len(self.records[n]) == 1 and not request.state]:
            self.source.notes.append(f"{name} is left out: it has one record")  # a garbled tag
            sensors.remove(name)
            del self.columns[name], self.records[name]
        if not sensors:
            raise ValueError("no column is left to be the state")
        ticks, runs = self._ticks(lead := max(sensors, key=lambda n: len(self.records[n])), step)
        # The odd pair of readings at one time are two moments, as in the hour that autumn repeats.
        ties = np.diff(self.axis[self.records[lead]]) == 0
        ties &= np.diff(self.columns[lead].numbers) != 0
        bad[self.records[lead][1:][ties]] |= ties.mean() < 0.01
        check_size(len(ticks), len(self.columns))
        latest = {n: self._latest(n, ticks, runs, n in action, bad) for n in self.columns}
        needed = [n for n in sensors if request.state or np.mean(latest[n] >= 0) >= 0.5] + action
        known = np.all([latest[name] >= 0 for name in needed], axis=0)
        if not known.any():
            raise ValueError(f"at no time are all of {names.listing(needed)} known")
        for name, column in self.columns.items():
            if name in events and column.kind in ("numbers", "switch"):
                self.columns[name] = Column(name, pd.Series(self._totals(name, ticks)[known]))
            else:
                self.columns[name] = replace(column).keep(latest[name][known])
        self.stamps = self.stamps[known]
        stretches = Column("stretch of records", pd.Series((runs + np.cumsum(~known))[known]))
        self.source.tally("records of bad quality", bad.sum())
        self.source.tally("ticks left out, since a value is not known then", np.sum(~known))
        return replace(self.source, columns=self.columns, restarts=[], parts=[stretches])

    def _ticks(self, lead: str, step: float | None) -> tuple[Floats, Rows]:
        """Tick with the fastest sensor, or every `step`. Return the ticks and their runs."""
        rows = self.records[lead]
        rows = rows[np.diff(self.axis[rows], append=np.inf) > 0]
        beats = self.axis[rows]
        if not (intervals := np.diff(beats)[np.diff(self.runs[rows]) == 0]).size:
            raise ValueError(f"the log is too short: {lead} has no two records in a run")
        middle = np.quantile(intervals, 0.5, method="lower")
        usual = float(intervals[np.isclose(intervals, middle, 0.01, 0)].mean())  # for more digits
        self.step = step or usual
        self.slack = 1e-6 * usual + 4 * np.spacing(np.nanmax(np.abs([self.times, self.axis])))
        every = np.concatenate([*self.records.values()])
        every = every[np.argsort(self.axis[every], kind="stable")]
        silent = np.diff(self.axis[every], prepend=0) > _SILENCE * usual
        self.runs[every] += np.cumsum(silent)
        # Topics are written one after another, so a tick waits for those that always follow it.
        ticks = beats.copy()
        for own in self.records.values():
            before = np.searchsorted(beats, self.axis[own] + self.slack) - 1
            follows = (before >= 0) & (self.axis[own] - beats[before] < usual / 2)
            if follows.mean() > 0.9:
                np.maximum.at(ticks, before[follows], self.axis[own][follows])
        runs, self.stamps = self.runs[rows], self.times[rows]
        if step:
            first = np.flatnonzero(np.diff(runs, prepend=-1))
            counts = (np.maximum.reduceat(ticks, first) - ticks[first] + self.slack) // step + 1
            check_size(counts.sum())
            first = np.repeat(first, counts.astype(np.intp))
            since = (np.arange(len(first)) - np.searchsorted(first, first)) * step
            ticks, runs, self.stamps = ticks[first] + since, runs[first], self.stamps[first] + since
        return ticks, runs

    def _latest(self, name: str, ticks: Floats, runs: Rows, is_action: bool, bad: Mask) -> Rows:
        """Return the record that holds at each tick, or -1 in a gap or after one of bad quality."""
        rows = self.records[name]
        times = self.axis[rows]
        at = np.searchsorted(times, ticks + self.slack) - 1
        holds = (at >= 0) & (self.runs[rows][at] == runs) & ~bad[rows][at]
        intervals = np.where(np.diff(self.runs[rows]) == 0, np.diff(times), np.nan)
        if (known := intervals[intervals > 0]).size:
            usual, long = np.quantile(known, (0.5, 0.9))
            is_setting = self.columns[name].kind != "numbers" or _SETTING.search(names.phrase(name))
            # What is set may be written only when it changes, and then a pause is no gap.
            if not (is_action or is_setting) or (len(known) >= _FEWEST and long < _STEADY * usual):
                is_last = np.append(pauses(intervals) | np.isnan(intervals), True)
                holds &= ~is_last[at] | (ticks - times[at] < long - min(usual, self.step) / 4)
        return np.where(holds, at, -1)

    def _totals(self, name: str, ticks: Floats) -> Any:
        """Add up rewards, or raise flags, from each tick to the next."""
        after = np.searchsorted(ticks - self.step / 1000, self.axis[self.records[name]]) - 1
        if roles.is_first_flag(name):
            after = np.searchsorted(ticks + self.slack, self.axis[self.records[name]])
        return np.bincount(after + 1, self.columns[name].numbers, len(ticks) + 2)[1:-1]


def _runs(records: list[Rows], times: Floats, ids: Rows, restarts: list[int]) -> Rows:
    """Number the runs: one starts with each id, and where a signal's own time goes back."""
    earlier = np.full(len(times), -1)  # the last record of a signal whose time goes back here
    laps, totals = np.zeros(len(times), np.intp), set()
    for rows in records:
        rows = rows[np.argsort(ids[rows], kind="stable")]
        back = np.flatnonzero((np.diff(times[rows]) < 0) & (np.diff(ids[rows]) == 0))
        if len(back) < len(rows) / 3:  # or they are shuffled, or newest first
            earlier[rows[back + 1]] = np.maximum(earlier[rows[back + 1]], rows[back])
            laps[rows] = np.searchsorted(back, np.arange(len(rows)))
            totals.add(len(back))
    if len(totals) == 1 and not restarts:  # all go back alike, wherever their records lie
        return pd.factorize(ids * len(times) + laps)[0]
    starts = [0]
    for row in np.flatnonzero(earlier >= 0).tolist():
        starts += [row] * int(earlier[row] >= starts[-1])
    counts = np.searchsorted(sorted(starts + restarts), np.arange(len(times)), "right")
    return pd.factorize(ids * (counts[-1] + 1) + counts)[0]
