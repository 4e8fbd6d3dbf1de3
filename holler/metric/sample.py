"""A bounded, unit-free sample of a log, which the default recipe works on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.faults import Mask
from holler.data.transitions import Transitions

Indices = NDArray[np.intp]

_RUN = 100  # a long log is sampled in runs of consecutive steps
_MOST_LABELS = 16  # rarer actions share one indicator
_OUTSIZED = 5  # times the range of most rewards; a skewed cost reaches less
_GRID = 2.0**-30  # coarse enough to hide the rounding that a change of units brings


@dataclass(frozen=True)
class Sample:
    """Transitions whose columns have mean 0 and standard deviation 1, or are all 0."""

    states: Floats
    changes: Floats  # in the units of `states`
    controls: Floats  # the actions, as standardised numbers
    labels: Indices | None  # discrete actions, counted from 0
    rewards: list[Floats]  # none, or the log's, and then the everyday ones if events drown them
    ages: Indices  # how many consecutive steps precede each one here: all 0 if few do
    times: Indices  # how many precede it in its whole episode
    scales: Floats  # one unit of `states`, in the log's units

    @classmethod
    def of(cls, log: Transitions, rows: Indices) -> "Sample":
        """Take these rows, which are in order."""
        part = log[rows]
        both = np.vstack([part.observations, part.next_observations])
        both -= both[0]  # so that a constant column is exactly 0
        peaks = _nonzero(np.abs(both).max(axis=0))
        both /= peaks  # so that no square overflows
        spreads = _nonzero(both.std(axis=0))
        index = np.arange(len(rows))
        starts = np.diff(part.episodes, prepend=-1) > 0
        ages = index - np.maximum.accumulate(np.where(starts, index, 0))
        return cls(
            states=_snapped((both[: len(rows)] - both.mean(axis=0)) / spreads),
            changes=_snapped(part.changes / peaks / spreads),
            controls=controls(part.actions),
            labels=np.unique(part.actions, return_inverse=True)[1] if part.discrete else None,
            rewards=_rewards(part),
            ages=ages * (np.mean(ages >= 2) > 0.3),
            times=rows - np.searchsorted(log.episodes, log.episodes[rows]),
            scales=peaks * spreads,
        )

    def __len__(self) -> int:
        return len(self.states)

    def earlier(self, values: Floats, lag: int = 1) -> Floats:
        """Each row's values `lag` steps before, or 0 where its episode had not begun."""
        return np.roll(values, lag, axis=0) * (self.ages >= lag)[:, None]

    def recent(self, values: Floats, doublings: int) -> Floats:
        """Each row's sum of values over its last 2^doublings steps."""
        for doubling in range(doublings):
            values = values + self.earlier(values, 2**doubling)
        return values

    def unscheduled(self, values: Floats) -> Floats:
        """Remove what is usual at each time in an episode, wherever several episodes tell."""
        order = np.argsort(self.times, kind="stable")
        _, firsts, counts = np.unique(self.times[order], return_index=True, return_counts=True)
        means = np.add.reduceat(values[order], firsts) / counts[:, None] * (counts >= 4)[:, None]
        if len(means) == 1:
            return values
        rest = values - means[np.searchsorted(self.times[order[firsts]], self.times)]
        return rest * (rms(rest) > 1e-6 * rms(values))


def in_runs(usable: Mask, limit: int) -> Indices:
    """At most `limit` of the usable rows, in evenly spread runs."""
    rows = np.flatnonzero(usable)
    if len(rows) <= limit:
        return rows
    starts = np.linspace(0, len(rows) - _RUN, limit // _RUN).astype(np.intp)
    return rows[(starts[:, None] + np.arange(_RUN)).ravel()]


def outsized(rewards: Floats) -> Mask:
    """Mark the prizes and penalties that dwarf the other rewards."""
    low, high = np.quantile(rewards, (0.1, 0.9))
    return (np.abs(rewards - np.clip(rewards, low, high)) > _OUTSIZED * (high - low)) & (high > low)


def everyday(rewards: Floats, terminated: Mask) -> Mask:
    """Mark the steps whose reward is neither for an ending nor outsized."""
    usual = ~terminated
    if usual.any():
        usual[usual] = ~outsized(rewards[usual])
    return usual


def _rewards(log: Transitions) -> list[Floats]:
    if log.rewards is None:
        return []
    usual = everyday(log.rewards, log.terminated)
    if not usual.any() or not 0 < log.rewards[usual].std() < log.rewards.std() / 2:
        return [log.rewards]
    # An event takes the last everyday reward, which a model of those nearly explains.
    latest = np.maximum.accumulate(np.where(usual, np.arange(len(log)), usual.argmax()))
    return [log.rewards, log.rewards[latest]]


def controls(actions: NDArray[Any]) -> Floats:
    """Standardise continuous actions, or an indicator of each discrete one."""
    if actions.ndim == 2:
        return standardised(actions - actions[0])
    labels, counts = np.unique(actions, return_counts=True)
    common = labels[np.argsort(-counts, kind="stable")[:_MOST_LABELS]]
    return standardised((actions[:, None] == common) * 1.0)


def standardised(values: Floats) -> Floats:
    """Give each column mean 0 and standard deviation 1, or make it 0 if it is constant."""
    means = values.sum(axis=0) / len(values)  # `mean` takes twice as long on a short log
    centred = values - means
    spreads = rms(centred)
    centred *= 1 / np.where(spreads > 1e-12 * np.abs(means), spreads, np.inf)
    return centred


def rms(values: Floats) -> Floats:
    """The root mean square of each column."""
    return np.sqrt(np.einsum("n...,n...->...", values, values) / len(values))


def products(left: Floats, right: Floats) -> Floats:
    """Each column on the left times each on the right."""
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def squares(values: Floats) -> Floats:
    """Each product of two columns, once."""
    first, second = np.triu_indices(values.shape[1])
    return values[:, first] * values[:, second]


def squared_distances(left: Floats, right: Floats) -> Floats:
    """From each row on the left to each row on the right."""
    table = left @ (-2 * right.T)
    table += np.einsum("nd,nd->n", left, left)[:, None]
    table += np.einsum("nd,nd->n", right, right)
    return table


def _nonzero(scales: Floats) -> Floats:
    return np.where(scales > 0, scales, 1.0)


def _snapped(values: Floats) -> Floats:
    return np.round(values / _GRID) * _GRID
