"""The published recipe: the triplets of Algorithms 1 and 2, fed to Algorithm 3."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from holler.data.transitions import Transitions
from holler.metric.update import Floats, decayed, triangular, update

NUM_PTS = 10  # steps either side of an anchor that may join its triplets
PASSES = 2

_ANCHORS_AT_ONCE = 256  # bounds the memory that a long episode takes
_OFFSETS = np.delete(np.arange(-NUM_PTS, NUM_PTS + 1), NUM_PTS)
_FIRST, _SECOND = np.triu_indices(len(_OFFSETS), 1)


def relatedness(u: Floats, v: Floats) -> Floats:
    """Algorithm 2, for displacements mapped by G: their cosine times their ratio of lengths."""
    return np.sum(u * v, axis=-1) / np.maximum(np.sum(u * u, axis=-1), np.sum(v * v, axis=-1))


def triplets(moves: Floats, actions: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    """Algorithm 1, lines 13 to 30: yield one episode's steps as rows (anchor, closer, farther).

    `moves` are displacements mapped by G. Steps whose action is −1 take no part. The less related
    step is called closer: docs/metric.md says why.
    """
    padded = np.pad(actions, NUM_PTS, constant_values=-1)
    usable = np.flatnonzero(actions >= 0)
    for start in range(0, len(usable), _ANCHORS_AT_ONCE):
        anchors = usable[start : start + _ANCHORS_AT_ONCE, None]
        alike = padded[anchors + _OFFSETS + NUM_PTS] == actions[anchors]
        others = np.where(alike, anchors + _OFFSETS, anchors)
        alike &= (moves[others] != moves[anchors]).any(axis=-1)
        related = relatedness(moves[anchors], moves[others])
        distinct = related[:, _FIRST] != related[:, _SECOND]
        row, pair = np.nonzero(alike[:, _FIRST] & alike[:, _SECOND] & distinct)
        first, second = _FIRST[pair], _SECOND[pair]
        swap = related[row, first] > related[row, second]
        closer, farther = np.where(swap, second, first), np.where(swap, first, second)
        yield np.column_stack([anchors[row, 0], others[row, closer], others[row, farther]])


def learn(
    log: Transitions, chosen: NDArray[np.bool_], eta: float, decay: float
) -> tuple[Floats, int]:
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
    for episode in episodes * PASSES:
        states = log.observations[episode]
        for steps in triplets(changes[episode] @ factor.T, actions[episode]):
            pairs = states[steps[:, :1]] - states[steps[:, 1:]]
            factor = update(factor, pairs, decayed(eta, decay, seen, len(pairs)))
            seen += len(pairs)
    if not seen:
        raise ValueError(
            "there is no triplet to learn from: the paper's recipe needs three different moves "
            f"by one action within {NUM_PTS} steps of each other in one episode"
        )
    return triangular(factor), seen // PASSES
