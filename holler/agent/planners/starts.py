"""Where imagined rollouts start."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from holler.model.ensemble import Ensemble
from holler.model.scales import Singles, singles

EARLY = 20  # steps into an episode, at which a state is drawn half as often as the first
TRIED = 8192  # the most that are made up
VARIED = 0.5  # the spread among episodes' starts, in spreads of the data, that marks a setting
FEW = 10  # episodes, at which half as many are made up as at first
TRUSTED = 3.0  # the most that members may differ on one, in times what they do on real states


def early_states(states: Singles, lengths: NDArray[np.int64], rng: Generator) -> Singles:
    """As many again, drawn mostly from early in the episodes, which have these lengths.

    A robot that fell on its back has spent most of its time there, and must not learn only that.
    """
    chances = 1 / (EARLY + np.arange(len(states)) - np.repeat(lengths.cumsum() - lengths, lengths))
    return rng.choice(states, len(states), p=chances / chances.sum())


def likely_starts(states: Singles, starts: Singles, rng: Generator) -> Singles:
    """For each state: a start, with that state's values in the columns in which starts differ.

    A pendulum that has begun at rest at three angles may next begin at rest at any.
    """
    varied = _varied(starts)
    return np.where(varied, states, rng.choice(starts, len(states))) if varied.any() else states[:0]


def unseen_starts(
    model: Ensemble, outcomes: Singles, states: Singles, starts: Singles, rng: Generator
) -> Singles:
    """Stored states with some settings drawn anew, where the model still seems to know its way.

    A policy that practises only on the few targets that it has met may fail on the next.
    """
    dim, low, high = states.shape[1], starts.min(axis=0), starts.max(axis=0)
    varied = _varied(starts) & (model.scales.is_flag == 0)
    if not varied.any():
        return states[:0]
    rows = rng.integers(len(states), size=min(TRIED, 3 * len(states) * FEW // (FEW + len(starts))))
    redrawn = varied & (rng.random((len(rows), dim)) < 0.5)
    others = singles(np.where(redrawn, rng.uniform(low, high, redrawn.shape), states[rows]))

    def doubt(some: Singles) -> Singles:
        changes = model.stepper.outcomes(singles(some, outcomes[rows, dim:-dim]))[..., -dim:]
        return np.sqrt(changes.var(axis=0).mean(axis=1))

    return others[doubt(others) <= TRUSTED * np.quantile(doubt(states[rows]), 0.9)]


def _varied(starts: Singles) -> NDArray[np.bool_]:
    return starts.std(axis=0) > VARIED
