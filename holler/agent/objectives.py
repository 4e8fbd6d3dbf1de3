"""What is wanted of a step's outcome: rewards, learned or given, and the pull of the unknown."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from holler.data.arrays import Floats
from holler.model.readout import Readout, fit_readout
from holler.model.scales import ActionScales, Scales, Singles

RewardFunction = Callable[[Floats, Floats, Floats], ArrayLike]
Flags = NDArray[np.bool_]

LANDMARKS = 256  # more measure novelty more finely, and slowly


class LearnedReward(NamedTuple):
    """Steps that end an episode are read apart, since their rewards often follow another rule."""

    usual: Readout
    final: Readout

    @classmethod
    def fit(
        cls,
        outcomes: Singles,
        rewards: Floats,
        ended: Flags,
        last: "LearnedReward | None",
        rng: Generator,
    ) -> "LearnedReward":
        """Fit the rewards, going on from the last fit."""
        fits = [
            fit_readout(outcomes[rows], rewards[rows], before, rng)
            for rows, before in zip((~ended, ended), last or (None, None), strict=True)
            if rows.any()
        ]
        return cls(fits[0], fits[-1])

    def __call__(self, outcomes: Singles, ended: Flags) -> Floats:
        """The reward of each outcome."""
        rewards = self.usual(outcomes)
        rewards[ended] = self.final(outcomes[ended])
        return rewards


class GivenReward(NamedTuple):
    """A user's ``function(obs, action, next_obs)``, which takes batches of flat rows."""

    function: RewardFunction
    scales: Scales
    actions: ActionScales

    def __call__(self, outcomes: Singles, ended: Flags) -> Floats:
        """The reward of each outcome."""
        dim, scales = len(self.scales.unit), self.scales
        after, features, changes = np.split(outcomes, [dim, -dim], axis=1)
        before = scales.observations(after - changes * scales.unit.astype(np.float32))
        given = self.function(before, self.actions.decode(features), scales.observations(after))
        rewards = np.array(given, float)
        if rewards.shape not in ((len(outcomes),), (len(outcomes), 1)):
            raise ValueError(
                f"reward must give one number for each of {len(outcomes)} rows, "
                f"not an array of shape {rewards.shape}"
            )
        if not np.isfinite(rewards).all():
            raise ValueError(f"reward must be finite, but gave {rewards[~np.isfinite(rewards)][0]}")
        return rewards.ravel()


class Novelty:
    """How far states are from experience, which is summed up by well-spread landmarks."""

    def __init__(self, states: Singles) -> None:
        gaps, chosen = np.full(len(states), np.inf, np.float32), [0]
        for _ in range(LANDMARKS - 1):
            offsets = states - states[chosen[-1]]
            gaps = np.minimum(gaps, np.einsum("ij,ij->i", offsets, offsets))
            chosen.append(int(gaps.argmax()))
        self.landmarks = states[chosen]
        self._lengths = np.square(self.landmarks).sum(axis=1)[:, None]
        self._radius = np.sqrt(gaps.max())  # every stored state is this near to a landmark

    def __call__(self, states: Singles) -> Singles:
        """The distance beyond experience, in units of the data's spread, up to 1."""
        squares = (-2 * self.landmarks) @ states.T
        squares += self._lengths
        nearest = squares.min(axis=0) + np.einsum("ij,ij->i", states, states)
        return np.clip(np.sqrt(np.abs(nearest)) - self._radius, 0, 1)
