"""Compiles projections down into a similarity function: the CAPI paper's future work."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from holler.baselines.finite._mdp import Mdp
from holler.baselines.finite.models import pairs_of
from holler.data.arrays import Floats

LANDMARKS = 64
OUT_OF_REACH = 1e120  # above any real cost, and its square is finite
MAX_STATES = 250_000


def embed(mdp: Mdp, gamma: float) -> Floats:
    """Give each state's cost to each landmark, so that states with like futures lie close.

    Each landmark is the state that is furthest from those before it, so each sealed room gets one.
    """
    if len(mdp) > MAX_STATES:
        raise ValueError(f"compiling takes up to {MAX_STATES:,} states, not {len(mdp):,}")
    backward = _backward_graph(mdp, gamma)
    gap = np.where(mdp.counts().any(axis=1), np.inf, -1)
    columns: list[Floats] = []
    while len(columns) < LANDMARKS and (not columns or gap.max() > 0):
        columns.append(dijkstra(backward, indices=gap.argmax()))
        gap = np.minimum(gap, columns[-1])
    return np.minimum(np.column_stack(columns), OUT_OF_REACH)


def _backward_graph(mdp: Mdp, gamma: float) -> csr_array:
    """The projection's edges, reversed. A step also costs what the discount would take."""
    counts, outcomes = mdp.counts(), mdp.outcomes()
    rewards = outcomes["reward"]
    delay = (1 - gamma) * abs(rewards).max(initial=0)
    costs = np.maximum(-rewards, 0) - np.log(outcomes["probability"]) + delay
    sources = pairs_of(counts) // counts.shape[1]

    # SciPy would add up parallel edges, so keep only the cheapest.
    edges = np.flatnonzero(~outcomes["terminal"])
    edges = edges[costs[edges].argsort()]
    edges = edges[np.unique(sources[edges] * len(mdp) + outcomes["next"][edges], True)[1]]
    ends = outcomes["next"][edges], sources[edges].astype(np.int32)
    return csr_array((costs[edges], ends), shape=(len(mdp), len(mdp)))
