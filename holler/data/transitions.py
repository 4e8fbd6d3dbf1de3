"""Steps of experience: what agents collect, logs hold and metrics learn from."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from holler._checks import number

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

MAX_LEVELS = 16  # whole numbers with more distinct values than this measure an amount


class Transitions:
    """An immutable table of steps, each from an observation, by an action, to the next.

    Parameters
    ----------
    observations, next_observations : array_like of shape (n, d)
        Finite numbers. Any other shape (n, ...) is flattened to one row a step.
    actions : array_like of shape (n,) or (n, k)
        One column of integers, booleans or strings holds discrete labels, as does a
        one-dimensional array of at most 16 distinct whole floats. The rest is continuous.
    rewards : array_like of shape (n,), optional
    terminated : array_like of bool, optional
        The task ended at this step: nothing more can be earned.
    truncated : array_like of bool, optional
        The episode was cut short at this step, as by a time limit.
    names : sequence of str, optional
        One for each observed column. A DataFrame of observations brings its own.
    periods : array_like of shape (d,), optional
        A full turn, such as 360, for each column that wraps round, and 0 for the others.
    action_names : sequence of str, optional
        One for each column of actions; labels are one column. A DataFrame brings its own.
    period : float, optional
        The seconds from one step to the next.

    Attributes
    ----------
    actions : ndarray
        Labels of shape (n,) if `discrete`, otherwise floats of shape (n, k).

    Examples
    --------
    >>> log = Transitions([0.0, 1.0, 5.0], ["up", "up", "down"], [1.0, 2.0, 4.0])
    >>> log.episode_lengths
    array([2, 1])
    >>> len(log[1:])
    2
    """

    observations: NDArray[np.float64]
    actions: NDArray[Any]
    next_observations: NDArray[np.float64]
    rewards: NDArray[np.float64] | None
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    names: tuple[str, ...] | None
    periods: NDArray[np.float64]
    action_names: tuple[str, ...] | None = None
    period: float | None = None

    def __init__(
        self,
        observations: ArrayLike,
        actions: ArrayLike,
        next_observations: ArrayLike,
        rewards: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        names: Iterable[str] | None = None,
        *,
        periods: ArrayLike | None = None,
        action_names: Iterable[str] | None = None,
        period: float | None = None,
    ) -> None:
        before = _matrix("observations", observations)
        after = _matrix("next_observations", _aligned(next_observations, observations))
        if after.shape != before.shape:
            raise ValueError(
                f"observations have shape {before.shape}, but next_observations {after.shape}"
            )
        self._adopt(observations=before, next_observations=after)._complete(
            actions,
            rewards,
            terminated,
            truncated,
            _labels(observations) if names is None else names,
            periods,
            action_names,
            period,
        )

    def _complete(
        self,
        actions: ArrayLike,
        rewards: ArrayLike | None,
        terminated: ArrayLike | None,
        truncated: ArrayLike | None,
        names: Iterable[str] | None,
        periods: ArrayLike | None,
        action_names: Iterable[str] | None,
        period: float | None,
    ) -> "Transitions":
        """Check the other fields against the observations, and adopt them."""
        n, d = self.observations.shape
        taken = _actions(actions, n)
        action_names = _labels(actions) if action_names is None else action_names
        return self._adopt(
            actions=taken,
            rewards=None if rewards is None else _vector("rewards", rewards, n),
            terminated=_flags("terminated", terminated, n),
            truncated=_flags("truncated", truncated, n),
            names=_names("observed", names, self.observations),
            periods=_periods(periods, d),
            action_names=_names("action", action_names, taken),
            period=checked_period(period),
        )

    def _adopt(self, **fields: Any) -> "Transitions":
        """Take ownership of valid fields, without a copy."""
        for value in fields.values():
            if isinstance(value, np.ndarray):
                _frozen(value)
        vars(self).update(fields)
        return self

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"Transitions are immutable: build new ones to change {name}")

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Transitions.__annotations__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._adopt(**state)

    def __len__(self) -> int:
        return len(self.observations)

    def __getitem__(self, rows: slice | ArrayLike) -> "Transitions":
        """Select steps by a slice, a mask, or one index or several."""
        index = rows if isinstance(rows, slice) else np.atleast_1d(np.arange(len(self))[rows])  # type: ignore[index]
        if np.ndim(index) > 1:  # type: ignore[arg-type]
            raise IndexError("Transitions are indexed by step alone")
        fields = self.__getstate__()
        for name, value in fields.items():
            if isinstance(value, np.ndarray) and name != "periods":
                fields[name] = np.ascontiguousarray(value[index])
        return object.__new__(Transitions)._adopt(**fields)

    def __repr__(self) -> str:
        kind = "discrete" if self.discrete else "continuous"
        period = f" period={self.period:g}s" if self.period else ""
        return (
            f"<Transitions steps={len(self)} episodes={len(self.episode_lengths)} "
            f"columns={self.observations.shape[1]} actions={kind}{period}>"
        )

    def to_frame(self) -> "DataFrame":
        """Return one row for each step, in columns that `read_log` reads back.

        They are episode, time (or step, with no `period`), the sensors, the actions, ``next_`` and
        each sensor, reward if there is one, terminated and truncated.
        """
        import pandas as pd

        actions = self.actions[:, None] if self.discrete else self.actions
        sensors = self.names or _numbered("obs", self.observations.shape[1])
        steps = steps_into_episode(self)
        own = [
            *zip(sensors, self.observations.T, strict=True),
            *zip(
                self.action_names or _numbered("action", actions.shape[1]), actions.T, strict=True
            ),
            *zip([f"next_{name}" for name in sensors], self.next_observations.T, strict=True),
        ]
        clock = ("time", steps * self.period) if self.period else ("step", steps)
        ends = [("terminated", self.terminated), ("truncated", self.truncated)]
        rewards = [] if self.rewards is None else [("reward", self.rewards)]
        columns: dict[str, Any] = {}
        for name, values in [("episode", self.episodes), clock, *own, *rewards, *ends]:
            while name in columns:  # a sensor may be called "time"
                name += "_"
            columns[name] = values
        return pd.DataFrame(columns)

    def plot(self) -> "Figure":
        """Draw the sensors, actions and rewards over time, with the ends of episodes."""
        from holler.report.timeline import timeline

        return timeline(self)

    @property
    def discrete(self) -> bool:
        """Whether the actions are labels rather than amounts."""
        return self.actions.ndim == 1

    @property
    def changes(self) -> NDArray[np.float64]:
        """Each step's change in the observation, the short way round in a column that wraps."""
        changes = self.next_observations - self.observations
        for column in np.flatnonzero(self.periods):
            changes[:, column] = short_way(changes[:, column], self.periods[column])
        return changes

    @cached_property
    def episodes(self) -> NDArray[np.int64]:
        """Each step's episode, counted from 0.

        An episode ends at a flag, or where a step does not start from the last one's end.
        """
        starts = np.zeros(len(self), dtype=bool)
        starts[1:] = (self.observations[1:] != self.next_observations[:-1]).any(axis=1)
        starts[1:] |= (self.terminated | self.truncated)[:-1]
        return _frozen(np.cumsum(starts, dtype=np.int64))

    @cached_property
    def _extremes(self) -> NDArray[np.float64]:
        return _frozen(extremes(self.observations, self.next_observations))

    @property
    def episode_lengths(self) -> NDArray[np.intp]:
        """The number of steps in each episode, an unfinished last one included."""
        return np.bincount(self.episodes)

    @property
    def episode_returns(self) -> NDArray[np.float64]:
        """The sum of rewards in each episode, an unfinished last one included."""
        if self.rewards is None:
            raise ValueError("these transitions have no rewards, and so no returns")
        return np.bincount(self.episodes, weights=self.rewards).astype(np.float64)


def checked_period(period: float | None) -> float | None:
    """Read the seconds between steps, if they are given."""
    return None if period is None else number(period, "period", 1e-12, 1e12)


def replaced(log: Transitions, **fields: Any) -> Transitions:
    """A copy with some of the constructor's arguments changed. It shares unchanged readings."""
    if {"observations", "next_observations"} & fields.keys():
        return Transitions(**log.__getstate__() | fields)
    readings = "observations", "next_observations", "_extremes"
    shared = {name: vars(log)[name] for name in readings if name in vars(log)}
    rest = {name: value for name, value in log.__getstate__().items() if name not in shared}
    return object.__new__(Transitions)._adopt(**shared)._complete(**rest | fields)


def extremes(*tables: NDArray[np.float64]) -> NDArray[np.float64]:
    """Two rows: the least and the greatest of each column, in any of these tables."""
    lows = [table.min(axis=0, initial=np.inf) for table in tables]
    highs = [table.max(axis=0, initial=-np.inf) for table in tables]
    return np.array([np.minimum.reduce(lows), np.maximum.reduce(highs)])


def extremes_of(log: Transitions) -> NDArray[np.float64]:
    """Those of a log's readings, before and after its steps. They are found only once."""
    return log._extremes


def steps_into_episode(log: Transitions) -> NDArray[np.intp]:
    """For each step, how many came before it in its episode."""
    lengths = log.episode_lengths
    return np.arange(len(log)) - (np.cumsum(lengths) - lengths)[log.episodes]


def short_way(changes: NDArray[np.float64], periods: Any) -> NDArray[np.float64]:
    """Return changes of angles the short way round. A period of 0 leaves a change alone."""
    if not np.any(periods):
        return changes
    return changes - periods * np.round(changes / np.where(periods, periods, np.inf))


def may_wrap(values: NDArray[np.float64]) -> bool:
    """Whether a column spans enough of some turn for `find_period` to see a step across it."""
    span = np.fmax.reduce(values) - np.fmin.reduce(values)
    return bool(0.8 <= span / (2 * np.pi) <= 1.002 or span >= 128)


def find_period(values: NDArray[np.float64], changes: NDArray[np.float64]) -> float:
    """Return a full turn if a column crosses from one end of it to the other by ordinary steps."""
    if len(changes) < 2:
        return 0.0
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    leap = max(-np.fmin.reduce(changes), np.fmax.reduce(changes))
    turns = [2 * np.pi, 360.0]
    if 128 <= high - low < min(2**32, 2 * leap) and not np.nanmax(values % 1):
        turns.append(2.0 ** int(high - low).bit_length())  # an encoder's counts
    for turn in turns:
        if max(high - low, -low, high) > 1.002 * turn or not leap > turn / 2:
            continue
        changes = changes[~np.isnan(changes)]
        crossing = np.abs(changes) > turn / 2
        if crossing.any() and not crossing.all():
            sizes = np.abs(short_way(changes, turn))
            ordinary = 3 * np.quantile(sizes[~crossing], 0.99)
            if np.quantile(sizes, 0.9) < turn / 4 and np.median(sizes[crossing]) <= min(
                ordinary, turn / 5
            ):
                return turn
    return 0.0


def periods_of(log: Transitions) -> NDArray[np.float64]:
    """A full turn for each column that is said or seen to wrap round, and 0 for the others."""
    periods = log.periods.copy()
    for column, ends in enumerate(extremes_of(log).T):
        if not periods[column] and may_wrap(ends):
            before, after = log.observations[:, column], log.next_observations[:, column]
            periods[column] = find_period(np.append(before, after), after - before)
    return periods


def refresh_interval(changes: NDArray[np.float64]) -> int:
    """Return the steps between a slow sensor's fresh readings, or 0 unless it is held so."""
    intervals = np.diff(np.flatnonzero(changes))
    if len(intervals) < 10 or (usual := int(np.median(intervals))) < 2:
        return 0
    return usual if np.mean(np.abs(intervals - usual) <= usual // 4) > 0.8 else 0


def _numbered(name: str, count: int) -> list[str]:
    return [f"{name}[{i}]" for i in range(count)] if count > 1 else [name]


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


def _aligned(table: Any, model: Any) -> Any:
    """Put a DataFrame's columns in the order of another that has the same ones."""
    ours, theirs = list(getattr(table, "columns", ())), list(getattr(model, "columns", ()))
    return table[theirs] if ours != theirs and set(ours) == set(theirs) else table


def _numbers(name: str, values: ArrayLike) -> NDArray[np.float64]:
    """Return a private, finite copy."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    if array.ndim == 0:
        raise ValueError(f"{name} must be an array, not {values!r}")
    if not np.isfinite(array).all():
        where = tuple(np.argwhere(~np.isfinite(array))[0])
        found = f"row {where[0]} holds {array[where]}"
        raise ValueError(f"{name} must be finite, but {found}: leave out the steps with NaN or inf")
    return array


def _matrix(name: str, values: ArrayLike) -> NDArray[np.float64]:
    array = _numbers(name, values)
    width = int(np.prod(array.shape[1:]))
    if width == 0:
        raise ValueError(f"{name} have no columns")
    return array.reshape(len(array), width)


def _vector(name: str, values: ArrayLike, length: int) -> NDArray[np.float64]:
    array = _numbers(name, values)
    if array.shape not in ((length,), (length, 1)):
        raise ValueError(f"{name} must have shape ({length},), not {array.shape}")
    return array.reshape(length)


def _flags(name: str, values: ArrayLike | None, n: int) -> NDArray[np.bool_]:
    array = np.zeros(n) if values is None else _vector(name, values, n)
    if (odd := np.flatnonzero((array != 0) & (array != 1))).size:
        raise ValueError(f"{name} must be true or false, but row {odd[0]} holds {array[odd[0]]}")
    return array.astype(bool)


def are_levels(values: NDArray[np.float64]) -> bool:
    """Whether these numbers are whole, and few enough to be labels."""
    if len(np.unique(values[:1000])) > MAX_LEVELS:  # which spares most amounts a long sort
        return False
    levels = np.unique(values)
    whole = (levels == np.round(levels)) & (np.abs(levels) < 2**53)
    return len(levels) <= MAX_LEVELS and bool(whole.all())


def _actions(values: ArrayLike, n: int) -> NDArray[Any]:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "OT":
            items = array.ravel().tolist()
            if len({isinstance(item, str) for item in items}) > 1:
                row = next(i for i, item in enumerate(items) if not isinstance(item, str))
                raise ValueError(f"row {row} holds {items[row]!r} among words")
            array = np.array(array.tolist())
    except ValueError as error:
        raise ValueError(f"actions must be an array of numbers or of words: {error}") from None
    if array.shape[:1] != (n,):
        raise ValueError(f"there are {n} observations, but actions have shape {array.shape}")
    if array.size == n and array.dtype.kind in "biuSU":
        return array.reshape(n).astype(str if array.dtype.kind in "SU" else np.int64)
    amounts = _matrix("actions", array)
    if array.ndim == 1 and are_levels(amounts):
        return amounts.reshape(n).astype(np.int64)
    return amounts


def _labels(table: Any) -> Iterable[str] | None:
    """The names of a DataFrame's columns, if they are all words."""
    names = getattr(table, "columns", None)
    return names if names is not None and all(isinstance(name, str) for name in names) else None


def _names(kind: str, names: Iterable[str] | None, array: NDArray[Any]) -> tuple[str, ...] | None:
    if names is None:
        return None
    result = (names,) if isinstance(names, str) else tuple(map(str, names))
    if len(result) != (d := 1 if array.ndim == 1 else array.shape[1]):
        raise ValueError(f"there are {d} {kind} columns, but {len(result)} names")
    if repeated := [name for name, count in Counter(result).items() if count > 1]:
        raise ValueError(f"two columns are named {repeated[0]!r}")
    return result


def _periods(periods: ArrayLike | None, d: int) -> NDArray[np.float64]:
    array = np.zeros(d) if periods is None else _vector("periods", periods, d)
    if (array < 0).any():
        raise ValueError(f"periods must not be negative, but one is {array.min()}")
    return array
