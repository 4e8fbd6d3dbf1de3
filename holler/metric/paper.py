"""The published recipe: the triplets of Algorithms 1 and 2, fed to Algorithm 3."""

from typing import NamedTuple

import numpy as np

from holler.data.arrays import Floats
from holler.data.faults import Mask
from holler.data.transitions import Transitions
from holler.metric.sample import Indices
from holler.metric.update import decayed, triangular, update

_PAIRS_AT_ONCE = 50_000  # bounds the memory that a long episode takes


class Settings(NamedTuple):
    """What §4.2 of the paper tunes, and the decay of η that it leaves to future work."""

    eta: float = 0.05
    decay: float = 0.0
    num_pts: int = 10
    passes: int = 2


def relatedness(u: Floats, v: Floats) -> Floats:
    """Algorithm 2, for displacements mapped by G: their cosine times their ratio of lengths."""
    return np.sum(u * v, axis=-1) / np.maximum(np.sum(u * u, axis=-1), np.sum(v * v, axis=-1))


def numbered_actions(log: Transitions, chosen: Mask) -> Indices:
    """Each step's action, counted from 0, or −1 if the step takes no part."""
    if not log.discrete:
        raise ValueError("the paper's recipe needs discrete actions, and these are continuous")
    actions = np.unique(log.actions, return_inverse=True)[1]
    actions[~(chosen & log.changes.any(axis=1))] = -1  # a step that goes nowhere has no direction
    return actions


def near_in_time(log: Transitions, actions: Indices, anchors: Indices, num_pts: int) -> Indices:
    """Lines 18, 19 and 22: the steps around each anchor, or the anchor for one that is unlike."""
    own = anchors[:, None]
    others = own + np.delete(np.arange(-num_pts, num_pts + 1), num_pts)
    others = np.where((others >= 0) & (others < len(log)), others, own)
    alike = (actions[others] == actions[own]) & (log.episodes[others] == log.episodes[own])
    return np.where(alike, others, own)


def triplets(
    moves: Floats, factor: Floats, anchors: Indices, others: Indices, gap: float
) -> Indices:
    """Lines 20 to 30: rows (anchor, more related, less related) that differ by over the gap."""
    own, theirs = moves[anchors, None], moves[others]
    distinct = (own != theirs).any(axis=-1)
    related = relatedness(own @ factor.T, theirs @ factor.T)
    left, right = np.triu_indices(others.shape[1], 1)
    lead = related[:, left] - related[:, right]
    row, pair = np.nonzero(distinct[:, left] & distinct[:, right] & (np.abs(lead) > gap))
    more, less = np.where(lead[row, pair] > 0, (left[pair], right[pair]), (right[pair], left[pair]))
    return np.column_stack([anchors[row], others[row, more], others[row, less]])


def learn(log: Transitions, chosen: Mask, settings: Settings) -> tuple[Floats, int]:
    """Algorithm 1 on the chosen steps: return G and the number of triplets behind it."""
    actions, moves, states = numbered_actions(log, chosen), log.changes, log.observations
    usable = np.flatnonzero(actions >= 0)
    episodes = np.split(usable, np.flatnonzero(np.diff(log.episodes[usable])) + 1)
    batch = 1 + _PAIRS_AT_ONCE // (2 * settings.num_pts**2)
    factor, seen = np.eye(moves.shape[1]), 0
    for episode in [steps for steps in episodes if len(steps) >= 3] * settings.passes:
        judge = factor  # an episode's triplets are all chosen before its updates
        for anchors in np.split(episode, range(batch, len(episode), batch)):
            others = near_in_time(log, actions, anchors, settings.num_pts)
            steps = triplets(moves, judge, anchors, others, gap=0)
            # The less related step is called closer, since only that gives the published matrix.
            pairs = states[steps[:, :1]] - states[steps[:, [2, 1]]]
            factor = update(factor, pairs, decayed(settings.eta, settings.decay, seen, len(pairs)))
            seen += len(pairs)
    if not seen:
        raise ValueError(
            "there is no triplet to learn from: the paper's recipe needs three different moves "
            f"by one action within {settings.num_pts} steps of each other in one episode"
        )
    return triangular(factor), seen // settings.passes
