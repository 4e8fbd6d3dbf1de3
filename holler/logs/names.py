"""Column names: how they are matched, and what they say about their columns."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

UNNAMED = "unnamed"

_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x1f\x7f-\x9f\u200b\ufeff]")
_UNIT = re.compile(
    r"(?<=\S)(\s*(\((?![tk](\+1)?\))[^()]*\)|\[(?!\d+\])[^][]*\])|\s+/\s*\S+"
    r"|/([mµ]?[smVA]|min|h|K|°C?|deg|rad|%))$"
)
_WIDE_BRACKETS = str.maketrans("（）［］", "()[]")
_COMPONENT = re.compile(r"\[\d+\]$")
_NEXT = re.compile(r"['′’]$|(?<![a-z])([tk] ?\+ ?1|tp1|t_?plus_?1)(?!\d)|(?<=_)t1$", re.IGNORECASE)
_LATER = {"next", "nxt", "new", "prime", "after"}
_EARLIER = {"prev", "previous", "old", "last", "before", "current", "cur", "curr", "t", "k"}
OBSERVATION = {"obs", "observation", "observations", "state", "states", "s"}


def tidy(text: object) -> str:
    """Return text on one line, without control characters or spare spaces."""
    return unicodedata.normalize("NFC", " ".join(_CONTROLS.sub(" ", str(text)).split()))


def distinct(header: Sequence[object]) -> list[str]:
    """Name every column, telling apart by position those that have no name or the same one."""
    names = [re.sub(r"^(Unnamed: \d+(\.\d+)*)?$", UNNAMED, tidy(cell)) for cell in header]
    counts = Counter(names)
    return [
        f"{name} (column {i})" if counts[name] > 1 or name == UNNAMED else name
        for i, name in enumerate(names, start=1)
    ]


def dotted(name: object) -> object:
    """Join the levels of a name from a MultiIndex."""
    return ".".join(filter(None, map(str, name))) if isinstance(name, tuple) else name


def natural(name: object) -> str:
    """Return what sorts day2 before day10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name))


@lru_cache(4096)
def key(name: str) -> str:
    """Return what is left of a name without its case, spacing and punctuation."""
    return re.sub(r"[^\w'*]|_", "", unicodedata.normalize("NFKC", name).casefold())


def whole(name: str) -> str:
    """Return the name of the vector that a column such as ``obs[2]`` belongs to."""
    return _COMPONENT.sub("", name)


@lru_cache(4096)
def bare(name: str) -> str:
    """Return a name without its unit, as in ``speed (m/s)``."""
    return _UNIT.sub("", name.translate(_WIDE_BRACKETS))


def unit(name: str) -> str:
    """Return the unit that a name gives."""
    return name[len(bare(name)) :].strip(" /()[]（）［］")


def bare_key(name: str) -> str:
    """Return the `key` of a name without its unit."""
    return key(bare(name))


def phrase(name: str) -> str:
    """Return a name's `words`, with a space between them."""
    return " ".join(words(name))


def words(name: str) -> list[str]:
    """Split ``episodeId``, ``Episode ID`` or ``episode_id`` into lower-case words."""
    text = "no" if name == "#" else unicodedata.normalize("NFKC", bare(name))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def matching(request: str, names: Collection[str]) -> list[str]:
    """Return the columns that a user means: one, a pattern's, a family, a whole's or a part."""
    wanted = key(request)
    for spell in (str, str.casefold, key, bare_key):
        target = spell(tidy(request))
        found = [name for name in names if target and target in (spell(name), spell(whole(name)))]
        if found:
            return _one(request, found)
    if "*" in wanted:  # what stands in for a missing name is not the file's own
        named = (name for name in names if not name.startswith(f"{UNNAMED} (column"))
        return [name for name in named if fnmatchcase(key(name), wanted)]
    family = re.compile(re.escape(wanted) + r"(\d+|s\d*)")
    found = [name for name in names if wanted and family.fullmatch(bare_key(name))]
    found = found or [n for n in names if n.casefold().startswith(f"{request.casefold()}.")]
    ends = [n for n in names if "." in n and bare_key(whole(n).split(".")[-1]) == wanted]
    return found or (_one(request, ends) if wanted and not wanted.isdigit() else [])


def any_of(requests: Iterable[str], names: Collection[str]) -> bool:
    """Whether a user means any of these columns."""
    return any(matching(request, [name]) for request in requests for name in names)


def _one(request: str, found: list[str]) -> list[str]:
    if len({whole(name) for name in found}) > 1:
        raise ValueError(f"{request!r} could be any of the columns {listing(found)}")
    return found


def select(requests: Sequence[str], names: Collection[str], role: str) -> list[str]:
    """Return the columns that a user asked for, or say which one is not there."""
    chosen: list[str] = []
    for request in requests:
        parts = [part for part in request.split(",") if part.strip()]
        if len(parts) > 1 and key(request) not in map(key, names):
            chosen += select(parts, names, role)
        elif found := matching(request, names):
            chosen += found
        else:
            spellings = {bare_key(whole(name)): whole(name) for name in names}
            close = difflib.get_close_matches(key(request), spellings, n=1)
            guess = f" (did you mean {spellings[close[0]]!r}?)" if close else ""
            raise ValueError(
                f"there is no {role} column {request.strip()!r}{guess}; "
                f"the columns are {listing(names)}"
            )
    return list(dict.fromkeys(chosen))


def listing(names: Collection[str], most: int = 30) -> str:
    """Join names for a message, each vector once."""
    sizes = Counter(map(whole, names))
    shown = dict.fromkeys(
        name if sizes[whole(name)] == 1 else f"{whole(name)} ({sizes[whole(name)]} values)"
        for name in names
    )
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(list(shown)[:most]) + more


def counted(number: int, noun: str) -> str:
    """Return ``1 row`` or ``1,200 rows``."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def pair_up(names: Collection[str]) -> dict[str, str]:
    """Map each column that has a next-step twin to it: x to next_x or x', and prev_x to x."""
    tenses: dict[str, dict[int, str]] = {}
    for name in names:
        stem, tense = _stem_and_tense(name)
        tenses.setdefault(stem, {}).setdefault(tense, name)
    pairs = {}
    for stem, found in tenses.items():
        if stem and 1 in found and len(found) > 1:
            pairs[found.get(0) or found[-1]] = found[1]
        elif stem and len(found) > 1 and {"prev", "previous", "old"} & set(words(found[-1])):
            pairs[found[-1]] = found[0]
    return pairs


def _stem_and_tense(name: str) -> tuple[str, int]:
    vector = whole(name)
    text, marks = _NEXT.subn("", bare(vector))
    text = re.sub(r"(?i)^next|next$|['′’]|^n(?=s_?\d*$)", " next ", text)
    parts = words(text) + words(name[len(vector) :])
    stem = [part for part in parts if part not in _LATER]
    tense = 1 if marks or len(stem) < len(parts) else 0
    if tense == 0 and (rest := [part for part in stem if part not in _EARLIER]) not in ([], stem):
        stem, tense = rest, -1
    return " ".join("s" if part in OBSERVATION else part for part in stem), tense
