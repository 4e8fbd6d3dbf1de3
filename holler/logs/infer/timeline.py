"""Put rows in order of episode and time, and find where one row does not follow another."""

import re

import numpy as np
import pandas as pd

from holler.data.arrays import Floats
from holler.data.faults import thinned
from holler.logs import moments, names
from holler.logs.request import Request
from holler.logs.table import Column, Mask, Rows, Table

_TIME = re.compile(
    r"((sim|simulation|elapsed|episode|run|wall|unix|epoch|utc|local|date|rel|log|sample) ?)?"
    r"(time|time ?stamp|stamp|zeit|temps|tiempo)s?( ([mμun]?s|sec|secs|seconds|min|h|utc))?"
)
_TIMER = re.compile(r"\b(time|timestamp|stamp)\b")  # a sensor, unless it never goes back
_PERHAPS_TIME = re.compile(
    r"(t|ts|tout|elapsed|uptime|clock|date|epoch|unix|utc)( ([mμun]?s|sec|seconds|min|h))?"
    r"|([mμun]s|secs?|(milli|micro)?seconds|millis|micros|minutes|hours|days)( since .*)?"
    r"|x value|(lauf|uhr|mess)zeit|zeitstempel|datum|tempo|tijd|tid|czas|время|时间|時間|時刻|시간"
)
_COUNTER = re.compile(
    r"(.* )?(steps?|timesteps?|index|idx|counter|count|number|num|no|nr|id|frame|sample|tick|seq"
    rf"|sequence|row|iter|iteration|cycle|scan|record)|[iknt]|{names.UNNAMED}|level 0"
)
_ROLLING = re.compile(r"cycle|count(er)?|seq(uence)?|clock|(milli)?sec(ond)?s?|ms|minutes?|hours?")
_TEMPERATURE = re.compile(r"°|\bdeg|[(\[][CFK][)\]]")
_PAUSE = 1.75  # times the usual step, which jitter seldom reaches and a lost sample does
_UNLIKE, _FEWEST = 1.2, 20  # one file's period over another's, and the steps that show it
_SECONDS = {
    "n(ano)?(s|sec|second)": 1e-9,
    "([uμ]|micro)(s|sec|second)": 1e-6,
    "m(illi)?(s|sec|second)|millitm": 1e-3,
    "s|sec|second": 1.0,
    "min|minute": 60.0,
    "h|hr|hour": moments.HOUR,
    "d|day": moments.DAY,
}


class Timeline:
    """The order of a table's rows. Every mask is over the rows in that order.

    Attributes
    ----------
    index : the table's rows, episode by episode and oldest first; a slice if they lie so already
    columns : those that tell the time or count the rows, the most precise first
    times, unit : what the first of them says, and its unit in seconds unless it only counts
    guesses : a note on that unit, if the log does not state it
    starts : the rows that begin an episode, by its id or because a clock went back
    gaps : the rows that come after a pause
    scrambled : whether times are out of order beyond repair
    """

    def __init__(
        self,
        table: Table,
        ids: list[Column],
        time: list[Column],
        others: list[Column],
        request: Request,
    ) -> None:
        self.notes: list[str] = []
        self.scrambled = False
        self._ids = identities(ids, table.rows)
        runs = 1 + np.count_nonzero(self._ids[1:] != self._ids[:-1]) if ids else 1
        is_grouped = not ids or runs == self._ids.max() + 1
        self.index: Rows | slice = slice(None) if is_grouped else self._ids.argsort(kind="stable")
        others = others if request.guesses("time") else []
        if len(found := [*filter(self._is_clock, others)]) > 1:
            found.sort(key=self._precedence)
        self.columns = time + found or [*filter(self._is_unnamed_clock, others)][:1]
        if not is_grouped:
            if request.guesses("order") and (self.columns or runs > table.rows / 3):
                self.notes.append("episodes were interleaved, so rows are grouped by episode")
            else:  # ids that come round again, as when two files are joined
                self.index = slice(None)
        self.times, self.unit = _read_clock(self.columns, request.time_format)
        self.guesses: list[str] = []
        if self.times is not None and not self.unit:
            self._guess_unit(self.times, is_named=bool(time + found))
        if self.times is not None and request.guesses("order"):
            self._sort(self.times, [*table.columns.values(), *table.parts])
        restarted = np.zeros(table.rows, dtype=bool)
        restarted[[row for row in table.restarts if row < table.rows]] = True
        self.starts: Mask = restarted[self.index]
        self.starts[0] = True
        if ids:
            self.starts[1:] |= np.diff(self._ids[self.index]) != 0
        self.gaps: Mask = np.zeros(table.rows, dtype=bool)
        clocks = [] if self.times is None else [self.times]
        for column in self.columns[1:]:  # such as the time in each run, beside the time of day
            if column.kind == "numbers" and not _may_roll_over(column):
                steps = self.steps(column.numbers)
                clocks += [column.numbers] * (_share(steps == 1) > 0.5)  # a counter shows gaps too
                if _share(steps > 0) > 0.75:
                    self.starts[1:] |= np.diff(column.numbers[self.index]) < 0
        for clock in clocks:
            steps = np.diff(clock[self.index])
            self.starts[1:] |= steps < 0
            steps[self.starts[1:]] = np.nan
            if request.guesses("gaps"):
                self.gaps[1:] |= pauses(steps)
        self.gaps &= ~self.starts

    @property
    def period(self) -> float | None:
        """The usual seconds from one row to the next, unless the clock only counts rows."""
        steps = self._seconds(100_001)  # whose mean serves, as a coarse clock has no median
        return (float(f"{np.nanmean(steps):.6g}") or None) if (steps > 0).any() else None

    def put_in_order(self, table: Table, request: Request) -> None:
        """Sort the table. Refuse files that were sampled at different rates, unless told one."""
        table.notes += self.notes + self.guesses * (not request.period)
        if not isinstance(index := self.index, slice):
            table.keep(index)
            self.times, self.index = None if self.times is None else self.times[index], slice(None)
        if request.period or not (table.parts and self.unit):
            return
        parts = pd.Series(self._seconds(table.rows)).groupby((files := table.parts[0]).numbers)
        periods = parts.mean()[parts.count() >= _FEWEST]
        if periods.max() > _UNLIKE * periods.min() > 0:
            fast, slow = (
                f"{period:.3g} s from {table.place(files, parts.groups[file][0])}"
                for file, period in periods.sort_values().iloc[[0, -1]].items()
            )
            raise ValueError(
                f"rows come every {fast}, but every {slow}; "
                f"set period to {periods.max():.3g} to put them on one clock"
            )

    def _seconds(self, rows: int) -> Floats:
        """The time since the row above, for so many rows, or NaN where they are not linked."""
        if self.times is None or not self.unit:
            return np.array([])
        steps = np.diff(self.times[self.index][:rows], prepend=np.nan) * self.unit
        return np.where((self.starts | self.gaps)[:rows], np.nan, steps)

    def steps(self, values: Floats, *, sort: bool = False) -> Floats:
        """Return the known changes of a column within an id: row by row, or once it is sorted."""
        order = np.lexsort((values, self._ids)) if sort else self.index
        steps, ids = np.diff(values[order]), self._ids[order]
        known = (ids[1:] == ids[:-1]) & ~np.isnan(steps)
        return steps if known.all() else steps[known]

    def _is_clock(self, column: Column) -> bool:
        """Names mislead: T may be a temperature, n a speed, and dwell_time a sensor."""
        name = names.phrase(column.name)
        if column.kind == "moments":
            return _share(column.unusable) <= 0.5
        named = any(pattern.fullmatch(name) for pattern in (_TIME, _PERHAPS_TIME, _COUNTER))
        if column.kind != "numbers" or not (named or _TIMER.search(name)):
            return False
        if _share(column.unusable) > 0.5 or _TEMPERATURE.search(column.name):
            return False
        if _TIME.fullmatch(name):
            return True
        steps = self.steps(column.numbers)
        forward = _share(steps[steps != 0] > 0)
        if not named:
            return forward == 1 and _share(steps > 0) > 0.9
        if forward > 0.9 and _PERHAPS_TIME.fullmatch(name) and names.bare(column.name) != "T":
            return True
        ordered = column.numbers[self.index]
        landings = ordered[1:][np.diff(ordered) < 0]  # a counter goes back only to start again
        restarts = forward > 0.98 or _share(landings <= np.nanmin(ordered) + 1) > 0.75
        counts = restarts and is_even(steps, 0.5)
        return counts or is_even(self.steps(column.numbers, sort=True), 0.9)

    def _is_unnamed_clock(self, column: Column) -> bool:
        """Whether a column rises evenly, and its unit, its size or its place says that is time."""
        if column.kind != "numbers" or len(some := column.numbers[:50]) < _FEWEST:
            return False
        is_likely = seconds_in(column.unit or moments.unit_by_size(some)) or column.name == "1"
        return bool(is_likely) and is_even(self.steps(column.numbers), 0.9, 0.2)

    def _guess_unit(self, times: Floats, is_named: bool) -> None:
        """Go by the size of the times, or else take seconds, unless the column may only count."""
        clock = self.columns[0]
        if tells_time(clock) or not _COUNTER.fullmatch(names.phrase(clock.name)):
            some = times[np.argmin(clock.unusable) :][:50]
            unit = moments.unit_by_size(some) or "seconds" * is_named
            self.unit = seconds_in(unit)
            self.guesses += [f"{clock.name} has no unit, and is read in {unit}"] * bool(unit)

    def _precedence(self, column: Column) -> tuple[bool, ...]:
        """Prefer a clock that ticks on most rows, and the time to a counter or an index."""
        is_coarse = _share(self.steps(column.numbers) != 0) < 0.5
        is_index = names.phrase(column.name) == names.UNNAMED
        return is_coarse, is_index, not tells_time(column), _may_roll_over(column)

    def _sort(self, times: Floats, columns: list[Column]) -> None:
        """Sort by time, unless the clock goes back because it was started again."""
        ordered = times[self.index]
        if not (ordered[1:] < ordered[:-1]).any() or not ((steps := self.steps(times)) < 0).any():
            return
        backward = _share(steps[steps != 0] < 0)
        ties = np.count_nonzero((apart := self.steps(times, sort=True)) == 0)
        if 0 < ties < len(apart) / 4 and _repeats(*columns).sum() >= ties:  # rows written twice
            apart = apart[apart > 0]
        is_steady = apart.min() > 0.6 * np.median(np.abs(steps))  # unlike two runs that overlap
        if apart.min() > 0 and (is_steady or 1 / 3 < backward <= 0.75):
            filled = pd.Series(times).groupby(self._ids).ffill().to_numpy()
            self.index = np.lexsort((filled, self._ids))
            self.notes += [f"rows were out of order, so they are sorted by {self.columns[0].name}"]
        elif backward > 0.75:
            self.index = np.arange(len(times))[self.index][::-1]
            self.notes.append("the newest row came first, so rows are reversed")
        else:
            self.scrambled = backward > 0.4 and len(steps) > 20


def tells_time(column: Column) -> bool:
    """Whether a clock does more than count."""
    name = names.phrase(column.name)
    return column.kind == "moments" or bool(_TIME.fullmatch(name) or _PERHAPS_TIME.fullmatch(name))


def _read_clock(clocks: list[Column], form: str | None) -> tuple[Floats | None, float | None]:
    """Return the first clock's times and unit: as given, or as the log states it."""
    if not clocks:
        return None, None
    if (clock := clocks[0]).cells.dtype.kind not in "mM" and form and "%" in form:
        texts = pd.Series([*clock.labels[1], None]).iloc[clock.labels[0]]
        if (read := pd.to_datetime(texts, format=form, errors="coerce", utc=True)).isna().all():
            raise ValueError(f"the time column {clock.name!r} does not fit {form!r}")
        return moments.seconds(read), 1.0
    if clock.kind not in ("numbers", "moments"):
        raise ValueError(f"the time column {clock.name!r} holds neither numbers nor dates")
    if form and not ("%" in form or seconds_in(form)):
        raise ValueError(f"time_format must be a unit such as 'ms', or hold a %, not {form!r}")
    if clock.kind == "moments":
        return clock.numbers, 1.0
    if not form and (times := moments.unpacked(clock.numbers)) is not clock.numbers:
        return times, 1.0
    units = [form or "", clock.unit, *names.phrase(clock.name).split(" since ")[0].split()[-1:]]
    return clock.numbers, next(filter(None, map(seconds_in, units)), None)


def seconds_in(unit: str) -> float | None:
    """Return the length of a unit of time such as ``ms``, ``Minutes`` or ``100 ms``."""
    for text, seconds in _SECONDS.items():
        if found := re.fullmatch(rf"(\d*) ?(?:{text})s?\.?", unit.casefold()):
            return int(found[1] or 1) * seconds
    return None


def find_rigs(keys: list[Column], others: list[Column]) -> Column | None:
    """Find the column that tells apart several rigs, whose rows agree in the `keys`."""
    rigs = 1 / (1 - _repeats(*keys).mean())
    # Under a coarse clock, a fine sensor or a second hand does not repeat within a tick either.
    for column in others if rigs > 1.25 else ():
        if 1 < len(set(column.sample)) <= 2 * rigs and not _may_roll_over(column):
            recurs = column.cells.nunique() <= min(2 * rigs, len(column.cells) / 2)
            if recurs and not _repeats(*keys, column).any():
                return column
    return None


def identities(columns: list[Column], rows: int) -> Rows:
    """Number episodes as they first appear. A blank id repeats the one above."""
    ids = np.broadcast_to(np.intp(0), rows)
    for column in columns:
        codes = column.labels[0][np.maximum.accumulate(~column.blank * np.arange(rows))]
        ids = pd.factorize(ids * (rows + 1) + codes)[0]
    return ids


def _repeats(*columns: Column) -> Mask:
    """Mark the rows that an earlier one equals in all these columns."""
    return pd.concat([column.cells for column in columns], axis=1).duplicated().to_numpy()


def _may_roll_over(column: Column) -> bool:
    """Whether a column may go back in mid-episode, as a packet counter or a second hand does."""
    return bool(_ROLLING.fullmatch(names.bare_key(column.name)))


def _share(mask: Mask) -> float:
    return int(np.count_nonzero(mask)) / max(len(mask), 1)


def is_even(steps: Floats, share: float, jitter: float = 0.01) -> bool:
    usual = np.median(steps := thinned(steps)) if len(steps) else 0
    return bool(usual > 0) and _share(np.abs(steps - usual) < jitter * usual) > share


def pauses(steps: Floats) -> Mask:
    """Mark steps of a clock that are too long to be jitter: one missed sample is enough."""
    moving = steps > 0  # a coarse clock stands still between its ticks
    lengths = steps if moving.all() else steps[moving]
    usual = np.quantile(thinned(lengths), 0.5, method="lower") if len(lengths) else 0
    if lengths.max(initial=0) <= _PAUSE * usual:
        return np.zeros_like(moving)
    # The rate may change within a log, so a long step is measured against those around it.
    near = np.convolve(lengths > _PAUSE ** (1 / 3) * usual, np.ones(21, bool))[10:-10]
    nearby = pd.Series(lengths[near]).rolling(21, center=True, min_periods=11).median().to_numpy()
    ratios = np.ones(len(lengths))
    ratios[near] = lengths[near] / np.fmax(nearby, usual)
    limit = max(_PAUSE, np.quantile(thinned(ratios), 0.75, method="lower") ** 3)
    doubles = np.count_nonzero((ratios > limit) & (ratios < 2.5))
    if doubles > max(20, len(ratios) / 10):  # a clock that rounds, not lost samples
        limit = 2.5
    moving[moving] = ratios > limit
    return moving
