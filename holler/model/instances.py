"""How much the most similar stored transitions should correct the trend, by leave-one-out error."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from holler.data.arrays import Floats
from holler.index.kdtree import KDTree
from holler.model._dynamics import MAX_SIMILAR

TRIALS = 600  # rows that are left out in turn
MOST_STRETCHED = 12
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
    # variable. Stretch each in turn for as long as that helps.
    groups = [slice(dim, None)]
    if (residuals.std(axis=0) > 0.2 * spreads).any() and dim <= MOST_STRETCHED:
        groups += [slice(i, i + 1) for i in range(dim)] + groups
    for columns in groups:
        for _ in range(2):
            wider = metric.copy()
            wider[:, columns] *= 50 if columns.stop is None else 6
            trial = _choose_neighbourhoods(inputs @ wider.T, residuals, spreads)
            if trial.loss > chosen.loss - 0.1:
                break
            metric, chosen = wider, trial
    return metric, chosen


def _choose_neighbourhoods(keys: Floats, residuals: Floats, spreads: Floats) -> Neighbourhoods:
    """Choose, for each output, how many neighbours to average and how fast their say fades."""
    rows = np.arange(len(keys))[:: 1 + len(keys) // TRIALS]
    most = min(MAX_SIMILAR, len(keys) - 1)
    if most < 2:
        return Neighbourhoods(np.zeros(len(spreads)), np.zeros(len(spreads)), 0.0)
    distances, near = KDTree(keys).query(keys[rows], most + 1)
    weights = np.where(near == rows[:, None], 0, 1 / (distances**2 + 1e-12))[:, :, None]
    sums, totals = np.cumsum(weights * residuals[near], axis=1), np.cumsum(weights, axis=1)

    usual = 1 / max(np.median(distances[:, 2]) ** 2, 1e-6)
    options = [(0, 0.0)] + [
        (similar, doubt * usual)
        for similar in (1, 3, 8, MAX_SIMILAR)
        if similar <= most
        for doubt in (0.03, 0.3, 3)
    ]
    losses = []
    for similar, doubt in options:
        correction = sums[:, similar] / (totals[:, similar] + doubt) if similar else 0
        error = np.mean((residuals[rows] - correction) ** 2, axis=0) + (NEGLIGIBLE * spreads) ** 2
        # More neighbours take longer, and have to earn it.
        losses.append(np.log(error + 1e-300) + 0.03 * np.log1p(similar))
    similar, doubt = np.array(options)[np.argmin(losses, axis=0)].T
    return Neighbourhoods(similar, doubt, np.min(losses, axis=0).sum())
