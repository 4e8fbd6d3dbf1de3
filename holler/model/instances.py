"""How much the most similar stored transitions should correct the trend, by leave-one-out error."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from holler._cores import plan_threads
from holler.data.arrays import Floats
from holler.index.kdtree import KDTree
from holler.model._dynamics import MAX_SIMILAR

TRIALS = 600  # rows that are left out in turn
MOST_STRETCHED = 12  # variables
STRETCHES = (6, 36)
DOUBTS = np.array([0.03, 0.3, 3])  # the weights of no correction, beside a usual neighbour's
WORTHWHILE = 0.1  # the gain in log error that a stretch must bring
NEGLIGIBLE = 0.01  # an error of this share of an output's spread is not worth a look-up


class Neighbourhoods(NamedTuple):
    """For each output, the fields of ``hl_output``; and the sum of their log errors."""

    similar: Floats
    doubt: Floats
    loss: float


def choose_instances(
    inputs: Floats, similarity: Floats, residuals: Floats, spreads: Floats
) -> tuple[Floats, Neighbourhoods]:
    """Extend a metric on states to one on inputs that suits the residuals, and size look-ups."""
    dim = similarity.shape[1]
    metric = block_diag(similarity, 0.02 * np.eye(inputs.shape[1] - dim))
    chosen = _choose_neighbourhoods(inputs @ metric.T, residuals, spreads)
    # What the trend misses may differ with each action and, if it is much, vary quickly along one
    # variable. Neither stretch need help without the other, so they are tried together.
    much = (residuals.std(axis=0) > 0.2 * spreads).any() and dim <= MOST_STRETCHED
    flawless = np.log((NEGLIGIBLE * spreads) ** 2 + 1e-300).sum()
    for variable in [None, *range(dim * much)]:
        if chosen.loss - WORTHWHILE <= flawless:
            break
        before = metric
        for stretch in (1,) if variable is None else STRETCHES:
            wider = before.copy()
            if variable is not None:
                wider[:, variable] *= stretch
            wider[dim:, dim:] = np.abs(wider[:dim]).max() * np.eye(len(wider) - dim)
            trial = _choose_neighbourhoods(inputs @ wider.T, residuals, spreads)
            if trial.loss < chosen.loss - WORTHWHILE:
                metric, chosen = wider, trial
    return metric, chosen


def _choose_neighbourhoods(keys: Floats, residuals: Floats, spreads: Floats) -> Neighbourhoods:
    """Choose, for each output, how many neighbours to average and how fast their say fades."""
    rows = np.arange(len(keys))[:: 1 + len(keys) // TRIALS]
    most = min(MAX_SIMILAR, len(keys) - 1)
    if most < 2:
        return Neighbourhoods(np.zeros(len(spreads)), np.zeros(len(spreads)), 0.0)
    distances, near = KDTree(keys).query(keys[rows], most + 1, workers=plan_threads())
    weights = np.where(near == rows[:, None], 0, 1 / (distances**2 + 1e-12))
    # The nearest is the row itself, so one more is taken.
    counts = np.array([0, *(count for count in (1, 3, 8, MAX_SIMILAR) if count <= most)])
    taken = weights[:, None] * (np.arange(most + 1) < (counts + (counts > 0))[:, None])
    # A policy that repeats itself stores copies, which say nothing of how far apart states lie.
    gaps = distances[distances[:, 1] > 1e-6, 2]
    doubts = DOUBTS / max(np.median(gaps) ** 2 if len(gaps) else 0, 1e-6)
    shrinkage = 1 / (taken.sum(axis=2)[:, :, None] + doubts)  # [row, count, doubt]
    corrections = (taken @ residuals[near])[:, :, None] * shrinkage[..., None]
    errors = np.mean((residuals[rows, None, None] - corrections) ** 2, axis=0)
    losses = np.log(errors + (NEGLIGIBLE * spreads) ** 2 + 1e-300)
    losses += 0.03 * np.log1p(counts)[:, None, None]  # more neighbours take longer
    count, doubt = np.divmod(losses.reshape(-1, len(spreads)).argmin(axis=0), len(doubts))
    return Neighbourhoods(counts[count], doubts[doubt] * (count > 0), losses.min(axis=(0, 1)).sum())
