"""A log as a row of samples for each signal, less its faults, and thinned if it is long."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from holler.data.arrays import Floats
from holler.data.errors import InsufficientData
from holler.data.faults import find_faults
from holler.data.transitions import Transitions

FROZEN = 10  # repeats in a row that a lively sensor does not make by chance
SPIKE = 8  # times a reading's large ordinary move
MOST_SAMPLES = 5000  # that are fitted: a longer log is averaged down, and then cut


def names_of(log: Transitions) -> list[str]:
    """The names of the actions, and then of the observed columns."""
    m, d = 1 if log.discrete else log.actions.shape[1], log.observations.shape[1]
    return [
        *(log.action_names or (f"u{i}" for i in range(m))),
        *(log.names or (f"x{i}" for i in range(d))),
    ]


def samples(log: Transitions) -> tuple[Floats, NDArray[np.bool_], NDArray[np.intp]]:
    """A row of samples for each signal, which of them are known, and their ages in their episodes.

    An episode of n steps has n + 1 samples. The last sound value stands in for a fault code, a
    spike, a dropout, and a frozen sensor's repeats.
    """
    if log.actions.dtype.kind == "U":
        raise InsufficientData("the actions are words, which have no size: record them as numbers")
    actions = log.actions.reshape(len(log), -1).astype(float)
    places, m = np.arange(len(log)) + log.episodes, actions.shape[1]
    table = np.empty((m + log.observations.shape[1], places[-1] + 2))
    table[:, places + 1] = np.hstack([actions, log.next_observations]).T
    table[:, places] = np.hstack([actions, log.observations]).T
    known = np.ones(table.shape, bool)
    for fault in find_faults(log):
        if fault.part != "reward":
            signal = fault.column + m * (fault.part == "observation")
            known[signal] &= table[signal] != fault.code
    for values, sound in zip(table[m:], known[m:], strict=True):
        for unsound in (_spikes, _dropped, _frozen):
            sound[np.flatnonzero(sound)[unsound(values[sound])]] = False
    for values, sound in zip(table, known, strict=True):
        values[:] = values[latest_sound(sound)]
    lengths = log.episode_lengths + 1
    return (
        table,
        known,
        np.arange(table.shape[1]) - np.repeat(np.cumsum(lengths) - lengths, lengths),
    )


def latest_sound(sound: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each row, the last sound one up to it, or else the first that follows."""
    return np.maximum.accumulate(np.where(sound, np.arange(len(sound)), sound.argmax()))


def _moves(values: Floats) -> tuple[Floats, float]:
    """The size of each move, and the size past which one is a leap: 0 if most moves are nil."""
    moves = np.abs(np.diff(values))
    return moves, SPIKE * np.quantile(moves, 0.9) if moves.size else 0


def _spikes(values: Floats) -> NDArray[np.intp]:
    """Where a lively reading leaps far, and at once leaps back."""
    moves, far = _moves(values)
    leaps, gaps = np.minimum(moves[:-1], moves[1:]), np.abs(values[2:] - values[:-2])
    return np.flatnonzero(leaps > np.maximum(far or np.inf, 3 * gaps)) + 1


def _dropped(values: Floats) -> NDArray[np.intp]:
    """Where a reading that travels smoothly leaps far out of its range, and lies dead there.

    One that only hovers, as a pump's flow does, may well have stopped.
    """
    moves, far = _moves(values)
    firsts = np.r_[0, np.flatnonzero(moves > far) + 1]
    if not far or len(firsts) == 1:
        return firsts[:0]
    lows, highs = np.minimum.reduceat(values, firsts), np.maximum.reduceat(values, firsts)
    if not (highs - lows > far).any():
        return firsts[:0]
    live = highs > lows
    dead = (highs < lows[live].min() - far) | (lows > highs[live].max() + far)
    return np.flatnonzero(np.repeat(dead, np.diff(firsts, append=len(values))))


def _frozen(values: Floats) -> NDArray[np.intp]:
    """Where a reading stops dead for long, and then leaps to where the plant has gone."""
    changes = np.flatnonzero(np.diff(values)) + 1
    sizes, found = np.abs(values[changes] - values[changes - 1]), [changes[:0]]
    for i in np.flatnonzero(np.diff(changes) > FROZEN):
        before = sizes[max(0, i - FROZEN) : i + 1]
        was_lively = i >= FROZEN and changes[i] - changes[i - FROZEN] < 2 * FROZEN
        if was_lively and 1e-3 * sizes[i + 1] < before.max() < sizes[i + 1] / 3:
            found.append(np.arange(changes[i] + 1, changes[i + 1]))
    return np.concatenate(found)


def thinned(
    table: Floats, known: NDArray[Any], ages: NDArray[Any], m: int, columns: list[int]
) -> tuple[int, NDArray[Any], Floats, Floats, NDArray[Any]]:
    """Average an oversampled log down, and keep the stretch of a long one where most happens."""
    stride, observed = 1, table[[m + column for column in columns]]

    def moves(lag: int) -> Floats:
        return np.mean(np.square(observed[:, lag:] - observed[:, :-lag]), axis=1)

    while len(ages) > stride * MOST_SAMPLES:
        if (moves(2 * stride) - moves(1) > 0.02 * observed.var(axis=1) + 0.05 * moves(1)).any():
            break
        stride *= 2
    rows = np.flatnonzero(ages % stride == 0)
    # An input is its mean until the next sample, and a reading its mean around the sample.
    signals = (
        uniform_filter1d(table, stride, origin=-(stride // 2))[:, rows] if stride > 1 else table
    )
    readings = np.where(known, uniform_filter1d(table, stride) if stride > 1 else table, np.nan)
    width = min(len(rows), MOST_SAMPLES)
    starts = range(0, len(rows) - width + 1, width // 8)
    start = max(starts, key=lambda i: signals[:m, i : i + width].var(axis=1).min())
    rows, signals = rows[start : start + width], signals[:, start : start + width].copy()
    ages = np.minimum(ages[rows] // stride, np.arange(width))
    return stride, rows, signals, readings[:, rows].copy(), ages
