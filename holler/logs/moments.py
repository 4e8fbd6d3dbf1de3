"""Read dates and times of day as seconds.

A stamp is split into its time of day, which has one grammar everywhere, and the rest. The rest is
the date, of which a log has few, so each can be tried in every order of day, month and year.
"""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from holler.data.arrays import Floats

HOUR, DAY = 3600.0, 86_400.0

_STAMP = (
    r"^(?P<before>.*?)T?(?P<hours>\d{1,9}):(?P<minutes>\d\d?)(?::(?P<seconds>\d\d?))?"
    r"(?:[.,:](?P<fraction>\d+))? ?(?:(?P<half>[apAP])\.?[mM]\.?)? ?(?:[Zz]|UTC|[A-Z]{1,3}[TZ])?"
    r"(?:(?P<sign>[-+])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?(?: |$))?(?P<after>.*)$"
)
_NO_COLONS = r"^(\d{8}|.*?\w\W+\w+\W+\d+)[ _T-](\d\d?)[-.]?(\d\d)[-.]?(\d\d)(\D|$)"  # a file name
_DATE = re.compile(
    r"(?i)\d+([-/.])\w+\1\d+|\d[ -][a-z]{3,9}[ -]\d|[a-z]{3,9} +\d+,? \d|\d{8}[T_]\d"
)
_TIME = re.compile(r"(?i)(\d+ days?,? |\d[^a-z:]* )?\d+:\d:?\d[\d:.,]* ?([ap]\.?m\.?)?z?")
_ORIGINS = (0, 11_644_473_600, 62_135_596_800)  # seconds to 1970 from Unix's, Windows' and .NET's
_INTERVALS = (1, 2, 5, 10, 15, 20, 30, 60, 120, 300)  # seconds, as loggers are set
_ORDERS: tuple[dict[str, bool], ...] = ({}, {"dayfirst": True}, {"yearfirst": True})
_EPOCH, _LEAP_YEAR = datetime(1970, 1, 1), datetime(2000, 1, 1)  # for a date without its year


def is_moment(text: str) -> bool:
    """Whether a cell looks like a date or a time of day."""
    return bool(_TIME.fullmatch(text) or _DATE.search(text))


def seconds(cells: "pd.Series[Any]") -> Floats:
    """Return the seconds from some origin, with NaN for a cell that is no date or time."""
    if cells.dtype.kind in "mM":
        return (cells - cells.min()).dt.total_seconds().to_numpy(np.float64)
    texts = pc.utf8_trim_whitespace(pa.array(cells.astype("string[pyarrow]")).cast(pa.string()))
    for day, zone in (("", None), ("", "UTC"), ("1970-01-01 ", None)):
        with suppress(pa.ArrowInvalid):  # PyArrow reads ISO 8601 ten times as fast
            stamps = pc.binary_join_element_wise(day, texts, "").cast(pa.timestamp("ns", zone))
            times = stamps.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e9
            return _unwrapped(times, DAY) if day else times
    if not pc.any(pc.match_substring(texts[:100], ":")).as_py():
        texts = pc.replace_substring_regex(texts, _NO_COLONS, r"\1 \2:\3:\4\5")
    stamps = pc.extract_regex(texts, _STAMP)
    parts = {field.name: pc.struct_field(stamps, field.name) for field in stamps.type}
    untimed = pc.if_else(pc.match_substring_regex(texts, r"\w\W+\w+\W+\d"), texts, None)
    around = pc.binary_join_element_wise(parts["before"], parts["after"], " ")
    codes, dates = pd.factorize(pc.coalesce(around, untimed).to_pandas())
    readings = [np.array([*(_date(text, order) for text in dates), np.nan]) for order in _ORDERS]
    is_dated = bool((np.abs(readings) > 0).any())
    times, turn = _time_of_day(parts, is_dated)
    # 01/02 is January or February: the right reading is the one under which time runs evenly.
    candidates = (days[codes] + times for days in readings)
    times = min(candidates, key=lambda t: (np.isnan(t).sum(), np.nansum(np.diff(t) ** 2)))
    return times if is_dated else _unwrapped(times, turn)


def unpacked(times: Floats) -> Floats:
    """Read numbers such as 20240305 or 20240305095800 as dates, if all are, and return seconds."""
    for digits, spelling in ((8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        low, high = 1.97 * 10 ** (digits - 1), 2.1 * 10 ** (digits - 1)
        if low <= times[0] < high and low <= times.min() <= times.max() < high:
            texts = pd.Series(times.astype(np.int64).astype(str))
            dates = pd.to_datetime(texts, format=spelling, errors="coerce")
            if dates.notna().all() and not (times % 1).any():
                return seconds(dates)
    return times


def unit_by_size(times: Floats) -> str:
    """Name the unit that a clock's first numbers show by their origin or fractions, if any."""
    for unit, length in {"seconds": 1, "ms": 1e-3, "µs": 1e-6, "100 ns": 1e-7, "ns": 1e-9}.items():
        if any(1e9 < times[0] * length - origin < 4e9 for origin in _ORIGINS):
            return unit
    # Days are whole seconds but no round fractions. So are sixtieths of a second, which lie 24
    # minutes apart as days, and hence only a spreadsheet's or MATLAB's date vouches for long steps.
    step = np.round(np.median(np.abs(np.diff(times))) * DAY) if len(times) > 1 else 0
    misses = np.abs((np.outer([1000, DAY, DAY / 60], times) + 0.5) % 1 - 0.5)
    is_round, in_seconds, in_minutes = (not (row > 0.05).any() for row in misses)
    if 3e4 < times[0] < 6e4 or 7.2e5 < times[0] < 7.5e5:
        is_usual = (in_seconds or in_minutes) and (step < 300 or (step + 1) % 300 < 3)
    else:
        is_usual = in_seconds and step in _INTERVALS
    return "days" if is_usual and not is_round else ""


def _date(text: str, order: dict[str, bool]) -> float:
    """Read what stands beside a time of day: a date, a duration's days, or nothing."""
    text = re.sub(r"[^ -~]|_", " ", text).strip(" ,")
    if days := re.fullmatch(r"(?:(\d{1,9}) days?)?", text):
        return int(days[1] or 0) * DAY
    with suppress(ValueError, ArithmeticError):
        order = {} if text[:4].isdigit() else order  # after a whole year the month comes first
        date = parser.parse(text, default=_LEAP_YEAR, ignoretz=True, **order)
        return (date - _EPOCH).total_seconds()
    return np.nan


def _time_of_day(parts: dict[str, Any], is_dated: bool) -> tuple[Floats, float]:
    """Return the seconds since midnight, or since the hour, and the length of that turn."""

    def field(name: str, prefix: str = "0") -> Floats:
        digits = pc.binary_join_element_wise(prefix, parts[name].fill_null(""), "")
        return digits.cast(pa.float64()).to_numpy()

    def holds(name: str, pattern: str) -> Any:
        return np.asarray(pc.match_substring_regex(parts[name].fill_null(""), pattern))

    hours, minutes, fraction = field("hours"), field("minutes"), field("fraction", "0.")
    if not (is_dated or holds("seconds", ".").any()):
        comes_round = 24 <= hours.max() < 60 and (np.abs(np.diff(hours)) > 50).any()
        if comes_round or holds("fraction", ".").any():  # or else 10:30 is hours and minutes
            return 60 * hours + minutes + fraction, HOUR
    hours = np.where(holds("half", "."), hours % 12 + 12 * holds("half", "[pP]"), hours)
    zone = (60 * field("zone_hours") + field("zone_minutes")) * (1 - 2 * holds("sign", "-"))
    return 60 * (60 * hours + minutes - zone) + field("seconds") + fraction, DAY


def _unwrapped(times: Floats, turn: float) -> Floats:
    """Carry a clock with no date on past midnight, or from 12:59 to 1:00, if rows are in order."""
    steps = np.diff(known := times[~np.isnan(times)])
    if not len(steps) or min(np.mean(steps < 0), np.mean(steps > 0)) > 1 / 3 or known.max() > turn:
        return times
    if turn == DAY and known.min() >= HOUR and known.max() < 13 * HOUR:
        turn = DAY / 2
    leap = max(0.9 * turn - np.median(np.abs(steps)), turn / 2)
    way = 1 if np.sum(steps > 0) >= np.sum(steps < 0) else -1  # the newest may come first
    times[~np.isnan(times)] += way * turn * np.r_[0, np.cumsum(way * steps < -leap)]
    return times
