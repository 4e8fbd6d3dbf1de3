"""Compiles projections down into a similarity function: the CAPI paper's future work."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from holler.baselines.finite._mdp import Mdp
from holler.baselines.finite.models import pairs_of
from holler.data.arrays import Floats

LANDMARKS = 64
MOST_PRIZES = 32  # of the landmarks: more find more goals, and leave fewer to measure the rest by
MAX_STATES = 250_000


def embed(mdp: Mdp, gamma: float) -> tuple[NDArray[np.int32], Floats]:
    """Give the landmarks, and each state's cost to each, so that like futures lie close.

    The first are the states that pay best, so that expeditions pass them. Each of the others is the
    furthest from those before it, so each sealed room gets one.
    """
    if len(mdp) > MAX_STATES:
        raise ValueError(f"compiling takes up to {MAX_STATES:,} states, not {len(mdp):,}")
    backward = _backward_graph(mdp, gamma)
    gap = np.where(mdp.counts().any(axis=1), np.inf, -1)
    prizes, columns = _prizes(mdp), dict[int, Floats]()
    while len(columns) < LANDMARKS and (prizes or not columns or gap.max() > 0):
        landmark = prizes.pop(0) if prizes else int(gap.argmax())
        columns[landmark] = dijkstra(backward, indices=landmark)
        gap = np.minimum(gap, columns[landmark])
    return np.array(list(columns), dtype=np.int32), np.column_stack(list(columns.values()))


def _sources(mdp: Mdp) -> NDArray[np.intp]:
    """The state that each outcome follows."""
    counts = mdp.counts()
    return pairs_of(counts) // counts.shape[1]


def _prizes(mdp: Mdp) -> list[int]:
    """The states from which a step can earn something or end the episode, the best paid first."""
    outcomes = mdp.outcomes()
    worthwhile = np.flatnonzero((outcomes["reward"] > 0) | outcomes["terminal"])
    ranked = worthwhile[np.argsort(-outcomes["reward"][worthwhile], kind="stable")]
    return list(dict.fromkeys(_sources(mdp)[ranked].tolist()))[:MOST_PRIZES]


def _backward_graph(mdp: Mdp, gamma: float) -> csr_array:
    """The projection's edges, reversed. A step also costs what the discount would take."""
    sources, outcomes = _sources(mdp), mdp.outcomes()
    rewards = outcomes["reward"]
    delay = (1 - gamma) * abs(rewards).max(initial=0)
    costs = np.maximum(-rewards, 0) - np.log(outcomes["probability"]) + delay

    # SciPy would add up parallel edges, so keep only the cheapest.
    edges = np.flatnonzero(~outcomes["terminal"])
    edges = edges[costs[edges].argsort()]
    edges = edges[np.unique(sources[edges] * len(mdp) + outcomes["next"][edges], True)[1]]
    ends = outcomes["next"][edges], sources[edges].astype(np.int32)
    return csr_array((costs[edges], ends), shape=(len(mdp), len(mdp)))
