"""Put rows in order of episode and time, and find where one row does not follow another."""

import re

import numpy as np
import pandas as pd

from holler.data.arrays import Floats
from holler.logs import cells, names
from holler.logs.infer.request import Request
from holler.logs.table import Column, Mask, Rows, Table, thinned

_TIME = re.compile(
    r"((sim|simulation|elapsed|episode|run|wall|unix|epoch|utc|local|date|rel|log|sample) ?)?"
    r"(time|time ?stamp|stamp|zeit|temps|tiempo)s?( ([mμun]?s|sec|secs|seconds|min|h|utc))?"
)
_TIMER = re.compile(r"\b(time|timestamp|stamp)\b")  # a sensor, unless it never goes back
_PERHAPS_TIME = re.compile(
    r"(t|ts|elapsed|uptime|clock|date|epoch|unix|utc)( ([mμun]?s|sec|seconds|min|h))?"
    r"|[mμun]s|secs?|(milli|micro)?seconds|millis|micros|minutes|hours|days"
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
    "ns|nanos|nanoseconds": 1e-9,
    "[uμ]s|usec|micros|microseconds": 1e-6,
    "ms|msec|millis|milliseconds": 1e-3,
    "s|secs?|seconds": 1.0,
    "min|minutes": 60.0,
    "h|hrs?|hours": 3600.0,
    "d|days": cells.DAY,
}


class Timeline:
    """The order of a table's rows. Every mask is over the rows in that order.

    Attributes
    ----------
    order : the table's rows, episode by episode and oldest first
    index : the same, or a slice if that is their own order, which takes a column with no copy
    columns : those that tell the time or count the rows, the most precise first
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
        if time and time[0].kind not in ("numbers", "moments"):
            raise ValueError(f"the time column {time[0].name!r} holds neither numbers nor dates")
        self._ids = identities(ids, table.rows)
        runs = 1 + np.count_nonzero(self._ids[1:] != self._ids[:-1])
        is_grouped = runs == self._ids.max() + 1
        self.index: Rows | slice = (
            slice(None) if is_grouped else np.argsort(self._ids, kind="stable")
        )
        if len(found := list(filter(self._is_clock, others))) > 1:
            found.sort(key=self._precedence)
        self.columns = time + found
        if not is_grouped:
            if request.guesses("order") and (self.columns or runs > table.rows / 3):
                self.notes.append("episodes were interleaved, so rows are grouped by episode")
            else:  # ids that come round again, as when two files are joined
                self.index = slice(None)
        self.times = self._times(time or found)
        if self.times is not None and request.guesses("order"):
            self._sort(self.times)
        self.order: Rows = np.arange(table.rows)[self.index]
        ordered, restarted = self._ids[self.index], np.zeros(table.rows + 1, dtype=bool)
        restarted[np.minimum(np.array(table.restarts, np.intp), table.rows)] = True
        self.starts: Mask = np.r_[True, ordered[1:] != ordered[:-1]] | restarted[:-1][self.index]
        self.gaps: Mask = np.zeros(table.rows, dtype=bool)
        lesser = [column for column in self.columns[1:] if not _may_roll_over(column)]
        counters = [column.numbers for column in lesser if self._counts(column)]
        for column in lesser:  # such as the time in each run, beside the time of day
            if _share(self.steps(column.numbers) > 0) > 0.75 and column.kind == "numbers":
                self.starts[1:] |= np.diff(column.numbers[self.index]) < 0
        for clock in ([] if self.times is None else [self.times]) + counters:
            steps = np.diff(clock[self.index])
            self.starts[1:] |= steps < 0
            self.gaps[1:] |= pauses(np.where(self.starts[1:], np.nan, steps))
        self.gaps &= ~self.starts & request.guesses("gaps")

    @property
    def period(self) -> float | None:
        """The usual seconds from one row to the next, unless the clock only counts rows."""
        if self.times is None or not (unit := self.unit):
            return None
        steps = np.diff(self.times[self.order[:100_001]])[~(self.starts | self.gaps)[1:100_001]]
        mean = np.nanmean(steps) if (steps > 0).any() else 0  # a coarse clock has no median
        return float(f"{mean * unit:.6g}") or None

    def require_one_period(self, table: Table) -> None:
        """Refuse files that were sampled at different rates, whose steps are not alike."""
        if not table.parts or self.times is None or not (unit := self.unit):
            return
        steps = np.diff(self.times[self.index], prepend=np.nan) * unit
        steps[self.starts | self.gaps] = np.nan
        parts = pd.Series(steps, self.order).groupby(table.parts[0].numbers[self.index])
        periods = parts.mean()[parts.count() >= _FEWEST]
        if periods.max() > _UNLIKE * periods.min() > 0:
            fast, slow = (
                f"{periods.iloc[i]:.3g} s from {table.locate(parts.groups[periods.index[i]][0])}"
                for i in (int(periods.argmin()), int(periods.argmax()))
            )
            raise ValueError(
                f"rows come every {fast}, but every {slow}; "
                f"set period to {periods.max():.3g} to put them on one clock"
            )

    @property
    def unit(self) -> float | None:
        """The clock's unit in seconds, by its name, or by its size if it counts from 1970."""
        clock = self.columns[0]
        if self.times is not clock.numbers or clock.kind == "moments":
            return 1.0
        last = names.words(re.sub(r"[][()/]", " ", clock.name))[-1:]
        for spelling, seconds in _SECONDS.items():
            if re.fullmatch(spelling, "".join(last)):
                return seconds
        name = names.phrase(clock.name)
        if _COUNTER.fullmatch(name) and not _PERHAPS_TIME.fullmatch(name):
            return None
        start = clock.numbers[np.argmax(np.isfinite(clock.numbers))]
        return next((unit for unit in (1e-3, 1e-6, 1e-9) if 1e9 < start * unit < 4e9), 1.0)

    def steps(self, values: Floats, *, sort: bool = False) -> Floats:
        """Return the known changes of a column within an id: row by row, or once it is sorted."""
        order = np.lexsort((values, self._ids)) if sort else self.index
        steps, ids = np.diff(values[order]), self._ids[order]
        return steps[(ids[1:] == ids[:-1]) & ~np.isnan(steps)]

    def _counts(self, column: Column) -> bool:
        """Whether a column goes up by one on most rows."""
        return column.kind == "numbers" and _share(self.steps(column.numbers) == 1) > 0.5

    def _is_clock(self, column: Column) -> bool:
        """Names mislead: T may be a temperature, n a speed, and dwell_time a sensor."""
        name = names.phrase(column.name)
        if column.kind == "moments":
            return bool(np.isnan(column.numbers).mean() <= 0.5)
        named = any(pattern.fullmatch(name) for pattern in (_TIME, _PERHAPS_TIME, _COUNTER))
        if column.kind != "numbers" or not (named or _TIMER.search(name)):
            return False
        if np.isnan(column.numbers).mean() > 0.5 or _TEMPERATURE.search(column.name):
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
        return (restarts and _is_even(steps, 0.5)) or _is_even(
            self.steps(column.numbers, sort=True), 0.9
        )

    def _precedence(self, column: Column) -> tuple[bool, ...]:
        """Prefer a clock that ticks on most rows, and the time to a counter or an index."""
        steps = self.steps(column.numbers)
        name = names.phrase(column.name)
        is_time = column.kind == "moments" or _TIME.fullmatch(name) or _PERHAPS_TIME.fullmatch(name)
        return _share(steps != 0) < 0.5, name == names.UNNAMED, not is_time, _may_roll_over(column)

    def _times(self, clocks: list[Column]) -> Floats | None:
        """Read the best clock, adding the date to a time of day if it stands in its own column."""
        if not clocks:
            return None
        times = cells.unpacked(clocks[0].numbers)
        for date in clocks[1:]:
            is_date = date.kind == "moments" and not np.nanmax(date.numbers % cells.DAY)
            if is_date and clocks[0].kind == "moments" and re.match(r"\d+:", clocks[0].sample[0]):
                return times % cells.DAY + date.numbers
        return times

    def _sort(self, times: Floats) -> None:
        """Sort by time, unless the clock goes back because it was started again."""
        steps = self.steps(times)
        if not (steps < 0).any():
            return
        backward = _share(steps[steps != 0] < 0)
        shortest = self.steps(times, sort=True).min()
        if shortest > 0 and (backward > 1 / 3 or shortest > 0.6 * np.median(np.abs(steps))):
            filled = pd.Series(times).groupby(self._ids).ffill().to_numpy()
            self.index = np.lexsort((filled, self._ids))
            self.notes.append(
                f"rows were out of order, so they are sorted by {self.columns[0].name}"
            )
        elif backward > 0.75:
            self.index = np.arange(len(times))[self.index][::-1]
            self.notes.append("the newest row came first, so rows are reversed")
        else:
            self.scrambled = backward > 0.4 and len(steps) > 20


def find_interleaving(timeline: Timeline, others: list[Column]) -> Column | None:
    """Find the column that tells apart several rigs, each of which logs a row at every tick."""
    if timeline.times is None or _share(timeline.steps(timeline.times) == 0) < 0.4:
        return None
    ticks = timeline.times[timeline.index]
    tick = np.r_[0, np.cumsum(np.diff(ticks) != 0)]
    rows_per_tick = len(ticks) / (1 + tick[-1])
    for column in others:
        if column in timeline.columns or _may_roll_over(column):
            continue
        if 1 < len(set(column.sample)) <= 2 * rows_per_tick:
            codes = column.labels[0][timeline.index]
            # Under a coarse clock, a fine sensor does not repeat within a tick either.
            recurs = codes.max() < min(2 * rows_per_tick, len(ticks) / 2)
            if recurs and not pd.Series(tick * (codes.max() + 2) + codes).duplicated().any():
                return column
    return None


def identities(columns: list[Column], rows: int) -> Rows:
    """Number episodes as they first appear. A blank id repeats the one above."""
    ids = np.zeros(rows, dtype=np.intp)
    for column in columns:
        if (codes := column.labels[0]).min() < 0:
            codes = codes[np.maximum.accumulate(np.where(codes >= 0, np.arange(rows), 0))]
        changes = np.flatnonzero(np.r_[True, (ids[1:] != ids[:-1]) | (codes[1:] != codes[:-1])])
        firsts = pd.factorize(ids[changes] * (codes.max() + 2) + codes[changes] + 1)[0]
        ids = np.repeat(firsts, np.diff(changes, append=rows))
    return ids


def _may_roll_over(column: Column) -> bool:
    """Whether a column may go back in mid-episode, as a packet counter or a second hand does."""
    return bool(_ROLLING.fullmatch(names.bare_key(column.name)))


def _share(mask: Mask) -> float:
    return float(mask.mean()) if len(mask) else 0.0


def _is_even(steps: Floats, share: float) -> bool:
    usual = np.median(steps := thinned(steps)) if len(steps) else 0
    return bool(usual > 0) and _share(np.abs(steps - usual) < 0.01 * usual) > share


def pauses(steps: Floats) -> Mask:
    """Mark steps of a clock that are too long to be jitter: one missed sample is enough."""
    moving = steps > 0  # a coarse clock stands still between its ticks
    lengths = steps[moving]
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
