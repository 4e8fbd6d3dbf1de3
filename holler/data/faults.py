"""Fault codes: numbers such as −999 or 9.9e37 that stand in a log where a reading is missing.

One would set its column's scale, and shrink all the real data to a point. A value is a code if
the readings beside it do not lead to it, it lies apart from the rest of its column, and neither
an ending nor the state accounts for it. A value that instruments are known to write needs less
of this evidence.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.transitions import MAX_LEVELS, Transitions, extremes, extremes_of

Mask = NDArray[np.bool_]

_NINES = [10**k - 10.0**-j for k in range(3, 8) for j in range(8 - k)]  # 999, 999.9, 9999, ...
_SHORT_NINES = [-99, -99.9, -99.99]  # not in a reward, where they are a step's pay less 100
# The ends of a register, in whole counts, tenths and hundredths. A true reading may saturate there.
_RAILS = [(2**k - j) / unit for k in (15, 16, 31, 32) for j in (0, 1) for unit in (1, 10, 100)]
_OVERFLOWS = [1e20, 1e30, 9.9e37, 9.91e37, 1e38, np.finfo(np.float32).max]
KNOWN_CODES = np.unique(
    np.append(np.outer([-1, 1], _NINES + _RAILS + _OVERFLOWS), _SHORT_NINES).astype(np.float32)
)
SMALLEST_CODE = 98  # no known one, and so none in a reward, is nearer to 0
# What an open input reads at either end of its converter, and a DS18B20 unplugged or just powered.
_DROPOUTS = (0, 255, 1023, 1023.75, 4095, -127, 85)

# Each bar trades codes that are missed against true events that are lost.
_LEAP = 2  # times a large ordinary move, for a known code
_PLUNGE = 8  # the same, for a dropout
_APART, _FAR_APART = 4, 20  # times the reach of the rest: for a value that recurs, and for any
_CLOSE = 3  # spares a column the search; under `_APART`, since a sample's centre is a little off
_HUGE, _ABSURD = 1e9, 1e19  # beyond most rewards that people design, and beyond all
_RECURRING = 5  # separate runs
_SMOOTH = 0.4  # a typical move over the interquartile range, which is 0.7 for white noise
_CHANCE, _PURITY = 1e-3, 0.2  # that a region of states is a coincidence; its share of events
_STEADY = 4  # returns to a state that bring its event again, for each that does not
_FEWEST = 20  # readings that show what is ordinary, if the code is not a known one
_SAMPLE = 4096  # rows that stand for a long log


class Fault(NamedTuple):
    """The steps at which one column holds one code."""

    part: str  # "observation", "action" or "reward"
    column: int  # within that part
    code: float
    rows: NDArray[np.intp]

    def describe(self, log: Transitions) -> str:
        """Say what was found where, in the log's own names."""
        names = {"observation": log.names, "action": log.action_names}.get(self.part)
        where = repr(names[self.column]) if names else f"{self.part} {self.column}"
        return (
            f"{self.code:g} in {'the reward' if self.part == 'reward' else where} "
            f"({len(self.rows):,} of {len(log):,} steps, the first at row {self.rows[0]})"
        )


def find_faults(log: Transitions) -> list[Fault]:
    """Find the fault codes in a log's observations, actions and rewards.

    Examples
    --------
    >>> seen = np.sin(np.arange(101) / 10)
    >>> seen[40] = -999
    >>> find_faults(Transitions(seen[:-1], [0] * 100, seen[1:]))
    [Fault(part='observation', column=0, code=-999.0, rows=array([39, 40]))]
    """
    if not len(log):
        return []
    columns = list(_columns(log))
    plain = _are_plain(extremes_of(log), log.observations, log.next_observations).tolist()
    if others := [column.after for column in columns[len(plain) :]]:
        plain += _are_plain(extremes(table := np.transpose(others)), table).tolist()
    searched = [column for column, spared in zip(columns, plain, strict=True) if not spared]
    suspects = [(column, *found) for column in searched for found in column.suspects()]
    faults = []
    for column, codes, may_be_true in suspects:
        if may_be_true:
            events = np.isin(column.after, codes)
            # Columns that fail together do not account for each other.
            failing = [c for c, its, _ in suspects if c.holds(its)[events].any()]
            if _accounted_for(log, events, [c for c in columns if c not in failing]):
                continue
        rows = np.flatnonzero(column.holds(codes))
        held = np.where(np.isin(column.after[rows], codes), column.after[rows], column.before[rows])
        order = np.argsort(held, kind="stable")
        values, firsts = np.unique(held[order], return_index=True)
        for code, its in zip(values.tolist(), np.split(rows[order], firsts[1:]), strict=True):
            faults.append(Fault(column.part, column.place, code, its))
    return faults


def sound_steps(log: Transitions) -> Mask:
    """Mark the steps that hold no fault code."""
    sound = np.ones(len(log), dtype=bool)
    for fault in find_faults(log):
        sound[fault.rows] = False
    return sound


def without_faults(log: Transitions) -> Transitions:
    """Leave out the steps that hold a fault code."""
    sound = sound_steps(log)
    return log if sound.all() else log[sound]


def may_be_code(values: Floats) -> Mask:
    """Mark the values that instruments are known to write. It is quick, for a live loop."""
    large = np.abs(values) > SMALLEST_CODE
    if large.any():
        with np.errstate(over="ignore"):
            single = values.astype(np.float32)
        large &= KNOWN_CODES[np.searchsorted(KNOWN_CODES[:-1], single)] == single
    return large


def may_be_designed(reward: float) -> bool:
    """Whether a known code is also a prize or a penalty that people choose, as −999 is."""
    return bool(np.float32(abs(reward)) in np.array(_NINES, np.float32))


def coded_readings(series: Floats, ends: Floats | None = None) -> Mask:
    """Mark the codes that one sensor's readings, in order, show by themselves. NaN is skipped.

    Their `extremes`, if they are given as `ends`, spare most series a search.
    """
    if ends is not None and _are_plain(ends[:, None], series[:, None])[0]:
        return np.zeros(len(series), dtype=bool)
    values = series[np.isfinite(series)]
    found = _Column("observation", 0, values).suspects() if len(values) else ()
    return np.isin(series, [code for codes, doubtful in found if not doubtful for code in codes])


def dropouts(series: Floats, ends: Floats, edges: Mask) -> NDArray[np.intp]:
    """Return where a sensor leaps to a value such as 0, and comes back to about where it was.

    `ends` are its `extremes`. At the `edges` of an episode a 0 is a rig at rest.
    """
    held = np.isin(series, [code for code in _DROPOUTS if not (code < ends[0] or code > ends[1])])
    if not 0 < len(at := np.flatnonzero(held)) < len(series) / 2:  # or that is where it rests
        return at[:0]
    rest, runs = series[~held], at - np.arange(len(at))
    moves = np.abs(thinned(rest[1:]) - thinned(rest[:-1]))
    if not len(moves := moves[moves > 0]):
        return at[:0]
    before, after = rest.take([runs - 1, runs], mode="clip")
    course = np.maximum(np.abs(after - before), quantile(moves, 0.95))
    is_rest = np.isin(runs, runs[edges[at] & (series[at] == 0)])
    return at[(np.abs(before - series[at]) > _PLUNGE * course) & ~is_rest]


def _are_plain(ends: Floats, *tables: Floats) -> Mask:
    """Mark the columns whose extremes and a sample show no known code and no wide gap."""
    some = np.sort(np.vstack([*map(thinned, tables), ends]).T)
    count = some.shape[1]
    # One on each side of the median, which a code that fills nearly half a column leaves unsteady.
    centres = some[:, [count * 9 // 20, count * 11 // 20], None]
    with np.errstate(over="ignore", invalid="ignore"):
        outer = np.sort(np.abs(some[:, None] - centres))[..., count * 3 // 8 :]
        plain: Mask = (outer[..., 1:] <= _CLOSE * outer[..., :-1]).all(axis=(1, 2))
        low, high = ends.astype(np.float32)
    plain &= np.abs(ends).max(axis=0) < _ABSURD  # nor NaN
    in_range = np.searchsorted(KNOWN_CODES, high, "right") > np.searchsorted(KNOWN_CODES, low)
    for column in np.flatnonzero(plain & in_range):
        plain[column] = not any(may_be_code(table[:, column]).any() for table in tables)
    return plain


class _Column:
    """A column's value at each step, and the one that came before it."""

    def __init__(self, part: str, place: int, after: Floats, before: Floats | None = None) -> None:
        self.part, self.place, self.after = part, place, after
        self.before = np.append(after[0], after[:-1]) if before is None else before

    def holds(self, codes: Floats) -> Mask:
        """Mark the steps that these codes spoil."""
        held = np.isin(self.after, codes)
        return held | np.isin(self.before, codes) if self.part == "observation" else held

    def suspects(self) -> list[tuple[Floats, bool]]:
        """Return groups of values, each with whether it may be a true event all the same."""
        with np.errstate(over="ignore", invalid="ignore"):
            unlinked = self.before[1:][self.before[1:] != self.after[:-1]]
            values = np.concatenate([self.after, unlinked, self.before[:1]])
            found = list(self._known_codes(values))
            for codes, _ in found:
                values = values[values != codes[0]]
            return found + list(self._islands(values))

    def _known_codes(self, values: Floats) -> Iterator[tuple[Floats, bool]]:
        codes = np.unique(values[may_be_code(values)])
        if not codes.size or not (rest := values[~np.isin(values, codes)]).size:
            return
        clean = ~(np.isin(self.before, codes) | np.isin(self.after, codes))
        move, smooth = self._ordinary(rest, clean)
        low, high = rest.min(), rest.max()
        for code in codes:
            gap = np.abs(rest - code).min()
            beside = np.append(self.before[self.after == code], self.after[self.before == code])
            beside = beside[~np.isin(beside, codes)]
            leap = np.median(np.abs(beside - code)) if beside.size else gap - (high - low)
            if leap <= _LEAP * move or (gap <= move and not low < code < high):
                continue  # readings lead to it, or it is a limit that they come up to
            rail = np.float32(abs(code)) in np.array(_RAILS, np.float32)
            if abs(code) > _ABSURD:
                yield code[None], False
            elif self.part == "reward":
                if abs(code) > 100:
                    yield code[None], not rail  # people do choose −999 as a penalty
            elif low == high == 0 and codes[-1] > -code / 2:
                continue  # a switch: off, or full scale
            elif smooth or not rail:
                yield code[None], False
            elif gap > high - low:
                yield code[None], True  # a blow may saturate a sensor at once

    def _islands(self, values: Floats) -> Iterator[tuple[Floats, bool]]:
        """Peel off the groups of values beyond wide gaps, from the outside in, up to a true one."""
        centre = quantile(values)
        radii = np.abs(values - centre)
        core = quantile(radii)
        tail = np.sort(radii[radii > _APART * core])
        if not tail.size:
            return
        tail = np.append(np.max(radii * (radii < tail[0])), tail)
        gaps = np.flatnonzero(tail[1:] > _APART * tail[:-1])
        for reach, near in zip(tail[gaps][::-1], tail[gaps + 1][::-1], strict=True):
            codes = np.unique(values[radii >= near])
            rest, count = values[radii <= reach], len(values)
            values, radii = rest, radii[radii <= reach]
            size, far_apart = np.abs(codes).min(), near > _FAR_APART * reach
            if size > _ABSURD and near > _HUGE * reach:
                yield codes, False
                continue
            was, now = np.isin(self.before, codes), np.isin(self.after, codes)
            runs = max(np.count_nonzero(now & ~was), np.count_nonzero(was & ~now))
            wanders = np.count_nonzero(was & now & (self.before != self.after)) > runs / 4
            if wanders or not runs or len(rest) < _FEWEST:
                return
            if size < _HUGE or not far_apart:
                if self.part == "reward" or len(np.unique(thinned(rest))) <= MAX_LEVELS:
                    return  # a prize, or another position of a switch
                calm = np.maximum(abs(self.before - centre), abs(self.after - centre)) <= reach
                _, smooth = self._ordinary(rest, calm)
                repeated = count - len(rest) >= 3 * len(codes) and len(codes) <= MAX_LEVELS
                if smooth + repeated + far_apart < 2 or not (far_apart or runs >= _RECURRING):
                    return
            yield codes, True

    def _ordinary(self, values: Floats, steps: Mask) -> tuple[float, bool]:
        """Return a large move among these steps, and whether each reading leads to the next."""
        moves = np.abs(self.after - self.before)[steps]
        if not moves.any():
            return float(np.ptp(values) or _LEAP * abs(values[0])), False
        low, high = np.quantile(thinned(values), (0.25, 0.75))
        large = np.quantile(thinned(moves[moves > 0]), 0.99)
        return float(large), bool(quantile(moves) < _SMOOTH * (high - low))


def _columns(log: Transitions) -> Iterator[_Column]:
    for place, pair in enumerate(zip(log.next_observations.T, log.observations.T, strict=True)):
        yield _Column("observation", place, *pair)
    if log.actions.dtype.kind != "U":
        for place, values in enumerate(log.actions.reshape(len(log), -1).T):
            yield _Column("action", place, np.asarray(values, dtype=np.float64))
    if log.rewards is not None:
        yield _Column("reward", 0, log.rewards)


def _accounted_for(log: Transitions, events: Mask, columns: list[_Column]) -> bool:
    """Whether these steps are endings, fill a region of the other columns, or keep to states."""
    ends = np.diff(log.episodes, append=log.episodes[-1]) > 0
    ends = log.terminated | (ends & (ends.mean() < 0.5))  # in rows out of order, each one ends
    onsets = np.flatnonzero(events & ~np.append(False, events[:-1]))
    if not onsets.size or ends[events].mean() > 0.9:
        return bool(onsets.size)
    causes = [c.after for c in columns] + [c.before for c in columns if c.part == "observation"]
    others, best = np.flatnonzero(~events), 1.0
    inside = np.ones(len(thinned(others)), dtype=bool)
    for cause in causes if others.size else ():
        # The widest stretch that no onset falls in. The two tails count as one stretch.
        marks, values = np.unique(cause[onsets]), cause[thinned(others)]
        stretches = np.searchsorted(marks, values) % len(marks)
        free = ~np.isin(values, marks)
        avoided = free & (stretches == np.bincount(stretches[free], minlength=1).argmax())
        chance = len(onsets) * (1 - avoided.mean()) ** (len(onsets) - 1)
        best = min(best, chance * len(causes))
        if chance < 10 * _CHANCE:
            inside &= ~avoided
    count = np.count_nonzero(events)
    if best < _CHANCE and count > _PURITY * (count + inside.mean() * len(others)):
        return True
    return _keep_to_states(events, onsets, [c.after for c in columns if c.part == "observation"])


def _keep_to_states(events: Mask, onsets: NDArray[np.intp], readings: list[Floats]) -> bool:
    """Whether the event comes again each time that its very state does, as at a maze's mines."""

    def states(rows: NDArray[np.intp]) -> list[tuple[float, ...]]:
        return [*zip(*(column[rows].tolist() for column in readings), strict=True)]

    marked, others = set(states(onsets)), np.flatnonzero(~events)
    if not marked or events.mean() ** (repeats := len(onsets) - len(marked)) >= _CHANCE:
        return False
    missed = len(others) * np.mean([state in marked for state in states(thinned(others))])
    return bool(repeats > _STEADY * missed)


def thinned(values: NDArray[Any]) -> NDArray[Any]:
    """Return enough values to stand for all, from all over."""
    return values[:: (len(values) // _SAMPLE) | 1]


def quantile(values: Floats, share: float = 0.5) -> float:
    """A value that occurs, so that nothing overflows. It takes a tenth of the time of NumPy's."""
    some = thinned(values)
    return float(np.partition(some, place := int(share * (len(some) - 1) + 0.5))[place])
