"""What a cell's text means: a number, a vector, a switch or a label."""

import math
import re
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np

from holler.logs.names import tidy

MISSING = ("", "nan", "NaN", "NAN", "-nan", "NA", "N/A", "n/a", "null", "NULL", "<NA>", "NaT")
ABSENT = "(no cell)"  # where a line stops before its last columns
NO_NUMBER = {"none", "-", "--", "–", "—", ABSENT}  # missing among numbers, yet fair labels
TRUTH = dict.fromkeys(("true", "wahr", "vrai", "verdadero"), 1.0)
TRUTH |= dict.fromkeys(("false", "falsch", "faux", "falso"), 0.0)
SWITCH = TRUTH | {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}
SWITCH |= {"on": 1.0, "off": 0.0, "open": 1.0, "closed": 0.0, "shut": 0.0}
SWITCH |= {"ja": 1.0, "nein": 0.0, "ein": 1.0, "aus": 0.0, "oui": 1.0, "non": 0.0}

_NUMBER = {
    point: re.compile(
        r"(?:[-+] *)?"
        rf"(?:(?:[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d+)(?:[{point}]\d*)?|[{point}]\d+)"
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
