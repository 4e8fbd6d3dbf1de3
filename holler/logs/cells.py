"""What a cell's text means: a number, a vector, a switch, a label or a moment."""

import math
import re
import unicodedata
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from holler.data.arrays import Floats
from holler.logs.names import tidy

MISSING = ("", "nan", "NaN", "NAN", "-nan", "NA", "N/A", "n/a", "null", "NULL", "<NA>", "NaT")
NO_NUMBER = {"none", "-", "--", "–", "—"}  # missing among numbers, yet fair names for an action
TRUTH = dict.fromkeys(("true", "wahr", "vrai", "verdadero"), 1.0) | dict.fromkeys(
    ("false", "falsch", "faux", "falso"), 0.0
)
SWITCH = TRUTH | {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}
SWITCH |= {"on": 1.0, "off": 0.0, "open": 1.0, "closed": 0.0, "shut": 0.0}
SWITCH |= {"ja": 1.0, "nein": 0.0, "ein": 1.0, "aus": 0.0, "oui": 1.0, "non": 0.0}
DAY = 86_400.0

_NUMBER = {
    point: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d+)(?:[{point}]\d*)?|[{point}]\d+)"
        r"(?:[eE][-+]?\d+|D[-+]\d+)?"  # Fortran writes a D
    )
    for point, group in (".,", ",.")
}
_SIMPLE = re.compile(r"-?\d+([.,]\d+)?")
_NEGATIVE = re.compile(r"\(([\d., ]+)\)|([\d., ]+)-")
_DRESS = re.compile(r"""^(="|')|["']$| ?[$€£¥] ?""")  # a currency, or what keeps a cell as text
_UNIT = re.compile(
    r"[-+−]?[\d.,]+(?:[eE][-+]?\d+)?+(?: ?((?:[%°]|[^\W\d_])[^\s\d]{0,7})| ([^\W\d_]\S{0,11}))"
)
_WRAPPER = re.compile(r",\s*(?:dtype|device|grad_fn)=[^,)]*|(?:np\.|torch\.)?[a-z]+\d*\(|[][(){}]")
_VECTOR = re.compile(r"\s*(\[|\(.*(, |;|\..*,|,\))|(np\.\w+|array|tensor)\()", re.DOTALL)
_CLOCK = re.compile(
    r"(?:(\d+) days?,? )?(?:(\d+):)?(\d+):(\d\d)(?:[.,:](\d+))? ?([ap]m)?z?", re.IGNORECASE
)
_ODD_TIME = re.compile(  # after a date: 09-58-00, 09:58:00:250, or 09:58:00 CET
    r"(?<=\d)[ _T](\d\d?)[-.:](\d\d)[-.:](\d\d)(?:[.,:](\d+))?(?: [A-Z]{3,4})?$"
)
_ISO = re.compile(r"\d{4}([-/.])\d\d\1\d\d([T ]\d+(:\d+){0,2}([.,]\d+)? ?(Z|[-+]\d\d:?\d*)?)?")
_DATE = re.compile(r"\d+([-/.])\w+\1\d+|\d[ -][A-Za-z]{3,9}[ -]\d|[A-Za-z]{3,9} +\d+,? \d|\d{8}T\d")


def number(text: str, decimal: str = ".") -> float:
    """Read a number as people and spreadsheets write it, or return NaN."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    text = text.strip()
    if not _NUMBER[decimal].fullmatch(text):
        if _NUMBER[decimal].fullmatch(bare := _DRESS.sub("", text)):
            return number(bare, decimal)
        if negative := _NEGATIVE.fullmatch(bare):
            return -number(negative[1] or negative[2], decimal)
        return math.nan
    for group in ("," if decimal == "." else ".", " ", "'", "’"):
        text = text.replace(group, "")
    return float(text.replace(",", ".").replace("D", "e"))


def is_numeric(text: str) -> bool:
    """Whether a cell holds a number, under either decimal mark, or a vector."""
    if _SIMPLE.fullmatch(text):
        return True
    text = text.removesuffix(unit(text))
    return bool(vector(text)) or not (math.isnan(number(text)) and math.isnan(number(text, ",")))


def unit(text: str) -> str:
    """Return the unit of a cell such as ``12.5 V``, or an empty string."""
    found = _UNIT.fullmatch(text)
    return found[1] or found[2] if found else ""


def vector(cell: object) -> Any:
    """Read a list, tuple, array or tensor, or its text as Python prints it. All else is empty."""
    if isinstance(cell, str) and not _VECTOR.match(cell):
        return []
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(cell, str):
            array = np.asarray(cell.tolist() if isinstance(cell, np.ndarray) else cell, np.float64)
            return array.ravel() if array.ndim else []
        text = _WRAPPER.sub(" ", cell).replace(",", "." if ";" in cell else " ")
        return [float(TRUTH.get(p.lower(), p)) for p in text.replace(";", " ").split()]
    return []


def label(text: object) -> str:
    """Return what makes two words the same label."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold().rstrip(".")


def is_moment(text: str) -> bool:
    """Whether a cell looks like a date or a time of day."""
    return bool(_CLOCK.fullmatch(text) or _DATE.search(text))


def seconds(cells: "pd.Series[Any]") -> Floats:
    """Read dates or times of day as seconds from some origin, with NaN for what is neither."""
    if cells.dtype.kind in "mM":
        return (cells - cells.min()).dt.total_seconds().to_numpy(np.float64)
    if _some(_CLOCK.fullmatch, cells):
        return _clock_seconds(cells)
    if (times := _iso_seconds(cells)) is not None:
        return times
    if _some(_ODD_TIME.search, cells) and not _some(_ISO.fullmatch, cells):
        cells = cells.astype(object).replace(_ODD_TIME, r" \1:\2:\3.\g<4>0", regex=True)
    # 01/02 is January or February: the right reading is the one under which time runs evenly.
    with warnings.catch_warnings(action="ignore"):
        forms = _some(guess_datetime_format, cells)
        forms += _some(partial(guess_datetime_format, dayfirst=True), cells)
        forms = ["ISO8601"] if _some(_ISO.fullmatch, cells) else forms
        readings = [_dates(cells, form, form.startswith("%d")) for form in dict.fromkeys(forms)]
        readings = readings or [_dates(cells, "mixed", day_first) for day_first in (True, False)]
    return min(readings, key=lambda t: (np.isnan(t).sum(), np.nansum(np.abs(np.diff(t)))))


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


def _iso_seconds(cells: "pd.Series[Any]", day: str = "") -> Floats | None:
    """Read a column that is ISO 8601 throughout, which PyArrow does ten times as fast as pandas."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowException):
            texts = pa.array(cells).cast(pa.string())
            stamps = pc.binary_join_element_wise(day, texts, "").cast(pa.timestamp("ns", zone))
            return stamps.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e9
    return None


def _some(read: Callable[[str], Any], cells: "pd.Series[Any]") -> list[Any]:
    """Return what `read` makes of those of the first few cells that it can read."""
    return [found for cell in cells.dropna().iloc[:5] if (found := read(str(cell).strip()))]


def _dates(cells: "pd.Series[Any]", form: str, day_first: bool) -> Floats:
    dates = pd.to_datetime(cells, format=form, dayfirst=day_first, utc=True, errors="coerce")
    times = np.array((dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds())
    odd = np.isnan(times) & cells.notna().to_numpy()  # such as midnight, written without its time
    if form != "mixed" and 0 < odd.sum() <= max(len(cells) // 10, 2):
        times[odd] = _dates(cells[odd], "mixed", day_first)
    return times


def _clock_seconds(cells: "pd.Series[Any]") -> Floats:
    def read(cell: object) -> float:
        if not (found := _CLOCK.fullmatch(str(cell).strip())):
            return math.nan
        days, *fields, fraction, half = found.groups()
        if fields[0] is None and not fraction:  # 10:30 is hours and minutes, 10:30.5 is not
            fields = [*fields[1:], "0"]
        hour, minute, second = (int(field or 0) for field in fields)
        if half:
            hour = hour % 12 + 12 * (half.lower() == "pm")
        return int(days or 0) * DAY + hour * 3600 + minute * 60 + float(f"{second}.{fraction or 0}")

    if (times := _iso_seconds(cells, "1970-01-01 ")) is None:
        times = np.fromiter(map(read, cells), np.float64, len(cells))
    known = np.flatnonzero(~np.isnan(times))
    steps = np.diff(times[known])
    if np.count_nonzero(steps < 0) < len(steps) / 3:  # rows in order: carry on past midnight
        turn = 3600 if re.fullmatch(r"\d+:\d\d[.,]\d+", str(cells.iloc[known[0]])) else DAY
        if turn == DAY and times[known].min() >= 3600 and times[known].max() < 13 * 3600:
            turn = DAY / 2  # from 12:59 to 1:00
        times[known[1:]] += turn * np.cumsum(steps < -0.9 * turn)
    return times
