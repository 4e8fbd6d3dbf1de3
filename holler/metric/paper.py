"""The published recipe: the triplets of Algorithms 1 and 2, fed to Algorithm 3."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.transitions import Transitions
from holler.metric.update import decayed, triangular, update

_PAIRS_AT_ONCE = 50_000  # bounds the memory that a long episode takes


class Settings(NamedTuple):
    """What §4.2 of the paper tunes, and the decay of η that it leaves to future work."""

    eta: float
    decay: float
    num_pts: int
    passes: int


def relatedness(u: Floats, v: Floats) -> Floats:
    """Algorithm 2, for displacements mapped by G: their cosine times their ratio of lengths."""
    return np.sum(u * v, axis=-1) / np.maximum(np.sum(u * u, axis=-1), np.sum(v * v, axis=-1))


def triplets(moves: Floats, actions: NDArray[np.intp], num_pts: int) -> Iterator[NDArray[np.intp]]:
    """Algorithm 1, lines 13 to 30: yield one episode's steps as rows (anchor, closer, farther).

    `moves` are displacements mapped by G. Steps whose action is −1 take no part. The less related
    step is called closer: docs/guide/metric.md says why.
    """
    offsets = np.delete(np.arange(-num_pts, num_pts + 1), num_pts)
    left, right = np.triu_indices(len(offsets), 1)
    batch = 1 + _PAIRS_AT_ONCE // len(left)
    padded = np.pad(actions, num_pts, constant_values=-1)
    usable = np.flatnonzero(actions >= 0)
    for start in range(0, len(usable), batch):
        anchors = usable[start : start + batch, None]
        alike = padded[anchors + offsets + num_pts] == actions[anchors]
        others = np.where(alike, anchors + offsets, anchors)
        alike &= (moves[others] != moves[anchors]).any(axis=-1)
        related = relatedness(moves[anchors], moves[others])
        distinct = related[:, left] != related[:, right]
        row, pair = np.nonzero(alike[:, left] & alike[:, right] & distinct)
        first, second = left[pair], right[pair]
        swap = related[row, first] > related[row, second]
        closer, farther = np.where(swap, second, first), np.where(swap, first, second)
        yield np.column_stack([anchors[row, 0], others[row, closer], others[row, farther]])


def learn(log: Transitions, chosen: NDArray[np.bool_], settings: Settings) -> tuple[Floats, int]:
    """Algorithm 1 on the chosen steps: return G and the number of triplets behind it."""
    if not log.discrete:
        raise ValueError("the paper's recipe needs discrete actions, and these are continuous")
    changes = log.changes
    actions = np.unique(log.actions, return_inverse=True)[1]
    actions[~(chosen & changes.any(axis=1))] = -1  # a step that goes nowhere has no direction
    ends = np.cumsum(log.episode_lengths)
    episodes = [
        slice(end - length, end)
        for end, length in zip(ends, log.episode_lengths, strict=True)
        if length >= 3
    ]
    factor, seen = np.eye(changes.shape[1]), 0
    for episode in episodes * settings.passes:
        states = log.observations[episode]
        for steps in triplets(changes[episode] @ factor.T, actions[episode], settings.num_pts):
            pairs = states[steps[:, :1]] - states[steps[:, 1:]]
            factor = update(factor, pairs, decayed(settings.eta, settings.decay, seen, len(pairs)))
            seen += len(pairs)
    if not seen:
        raise ValueError(
            "there is no triplet to learn from: the paper's recipe needs three different moves "
            f"by one action within {settings.num_pts} steps of each other in one episode"
        )
    return triangular(factor), seen // settings.passes
