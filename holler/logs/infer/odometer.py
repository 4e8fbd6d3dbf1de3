"""Join a time that is spread over columns, such as Date, Time and ms, or sec and nanosec.

They are an odometer's wheels: each counts up within one step of those before it, and comes round.
"""

import re

import numpy as np
import pandas as pd

from holler.data.arrays import Floats
from holler.logs import names
from holler.logs.infer.timeline import seconds_in
from holler.logs.moments import DAY
from holler.logs.request import Request
from holler.logs.table import Column, Table

_CALENDAR = ("year", "month", "day")

Wheel = tuple[list[str], Floats]  # its columns' names, and its seconds


def join_wheels(table: Table, request: Request) -> None:
    """Replace the wheels by one column, unless the user has said how the time is told."""
    if request.time or request.time_format or not request.guesses("time"):
        return
    named = [*request.action_names, *request.state, *request.episode]
    paired = names.pair_up(table.columns)  # hour beside next_hour is state
    free = [c for n, c in table.columns.items() if not (n in paired or names.any_of(named, [n]))]
    # One letter is no unit here: h is a height.
    units = {c.name: seconds_in(names.key(c.name)) or 0 for c in free if c.kind == "numbers"}
    counts = sorted((n for n in units if units[n] and len(n) > 1), key=lambda n: -units[n])
    wheels = [*_stamps(free), *(([n], table.columns[n].numbers * units[n]) for n in counts)]
    titles, total = used, joined = wheels[0] if wheels else ([], np.zeros(0))
    for more, seconds in wheels[1:]:
        ticks, turns = np.diff(total), np.diff(seconds)
        way = np.sign(np.nansum(np.sign(ticks + turns)))  # the newest row may come first
        odd = np.where(ticks == 0, way * turns < 0, way * turns > 0)
        fits = np.fmax.reduce(seconds) < np.abs(ticks[np.abs(ticks) > 0]).min(initial=np.inf)
        if fits and more[0] not in titles and 10 * odd.sum() <= np.count_nonzero(turns):
            titles, total = titles + more, total + seconds
            if ((ticks != 0) & (way * turns < 0)).any():  # which vouches for the slower wheels too
                used, joined = titles, total
    if len(used) > 1 and not np.isnan(joined).all():
        times = pd.Series(pd.to_timedelta((joined - np.nanmin(joined)).round(7), "s"))
        table.columns = {name: c for name, c in table.columns.items() if name not in used}
        table.columns[" + ".join(used)] = Column(" + ".join(used), times)


def _stamps(columns: list[Column]) -> list[Wheel]:
    """Return the best that dates and times of day tell, if there are any."""
    stamps = [c for c in columns if c.kind == "moments" and c.unusable.mean() <= 0.5]
    dates = [([c.name], c.numbers) for c in stamps if not (c.numbers % DAY > 0).any()]
    keys = {names.bare_key(c.name): c for c in columns if c.kind == "numbers"}
    if keys.keys() >= set(_CALENDAR):
        parts = pd.DataFrame({part: keys[part].numbers for part in _CALENDAR})
        days = pd.to_datetime(parts.assign(year=parts.year % 100 + 2000), errors="coerce")
        dates.append(([keys[part].name for part in _CALENDAR], Column("", days).numbers))
    if not (time := next((c for c in stamps if (c.numbers % DAY > 0).any()), None)):
        return dates[:1]
    if dates and re.match(r"\d+:", time.sample[0]):
        return [([*dates[0][0], time.name], dates[0][1] + time.numbers % DAY)]
    return [([time.name], time.numbers)]
