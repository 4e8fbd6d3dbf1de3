"""What is wanted of a step's outcome: rewards, learned or given, and the pull of the unknown."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.task import RewardFunction
from holler.model._networks import Difference, Network, Optimiser
from holler.model.readout import (
    BATCH,
    DECAY,
    HIDDEN,
    RATE,
    STEPS,
    Mixture,
    Readout,
    falling,
    fit_mixture,
    fit_readout,
)
from holler.model.scales import ActionScales, Scales, Singles, singles

Flags = NDArray[np.bool_]

UNEXPLAINED = 0.1  # a potential is used if it leaves less than this share of the rewards' variance
PRECISE = 0.02  # and is not tried if the error without one is under this share of their spread
LANDMARKS = 256  # more measure novelty more finely, and slowly
SUMMED_UP = 20_000  # the most states that they are chosen from


class LearnedReward(NamedTuple):
    """The rise of a potential, plus what is read from the outcome.

    A shaped reward is mostly such a rise. Learned as one, its errors cancel round any loop, where a
    plan would otherwise collect them for ever. Steps that end an episode are read apart, since
    their rewards often follow another rule.
    """

    usual: Mixture
    final: Readout
    rest: Readout  # what the potential leaves of the usual reward
    potential: Network
    height: float  # of the potential's unit, or 0 if ``usual`` does as well alone
    unit: Singles  # as in Scales

    def __call__(self, outcomes: Singles, ended: Flags) -> Floats:
        """The reward of each outcome."""
        if self.height:
            rise = _rise(self.potential, _both_ends(outcomes, self.unit))
            rewards = self.height * rise + self.rest(outcomes)
        else:
            rewards = self.usual(outcomes)
        rewards[ended] = self.final(outcomes[ended])
        return rewards

    def level(self, states: Singles) -> Floats:
        """The potential of each state."""
        return self.height * self.potential(states)[:, 0].astype(float)

    def unshaped(self, outcomes: Singles, ended: Flags, gamma: float) -> Floats:
        """Rewards with the same best policy (Ng et al., 1999), and values higher by ``level``.

        A value then has no need to mirror the potential, whose kinks would drown small rewards.
        """
        if not self.height:
            return self(outcomes, ended)
        after = np.ascontiguousarray(outcomes[:, : len(self.unit)])
        rewards = self.rest(outcomes) + (1 - gamma) * self.level(after)
        last = outcomes[ended]
        rewards[ended] = self.final(last) + self.level(_both_ends(last, self.unit)[: len(last)])
        return rewards


def learn_reward(
    outcomes: Singles,
    rewards: Floats,
    ended: Flags,
    scales: Scales,
    last: LearnedReward | None,
    rng: Generator,
) -> LearnedReward:
    """Fit the rewards, going on from the last fit."""
    rows, unit = ended if ended.all() else ~ended, scales.unit.astype(np.float32)
    usual = fit_mixture(outcomes[rows], rewards[rows], last.usual if last else None, rng)
    final = usual.bulk
    if ended.any():
        final = fit_readout(outcomes[ended], rewards[ended], last.final if last else None, rng)
    potential = last.potential if last else Network.random(len(unit), HIDDEN, 1, rng)
    plain = LearnedReward(usual, final, last.rest if last else usual.bulk, potential, 0.0, unit)
    outcomes, rewards = outcomes[rows], rewards[rows]

    def error(reward: LearnedReward) -> float:
        return float(np.abs(reward(outcomes, np.zeros(len(rewards), bool)) - rewards).mean())

    spread = float(rewards.std())
    if len(np.unique(rewards)) <= 2 or error(plain) < PRECISE * spread:
        return plain
    potential, height = potential.copy(), spread / float(unit.max())
    states, n = _both_ends(outcomes, unit), len(rewards)
    # The median is a cost of living, which no potential could give.
    targets = singles(np.tile(rewards - np.median(rewards), 2) / height)
    pairs = rng.integers(n, size=(STEPS, BATCH, 1), dtype=np.int32) + np.array([0, n], np.int32)
    optimiser = Optimiser(potential, Difference(), DECAY)
    optimiser.learn(states, targets, pairs.reshape(STEPS, -1), falling(2 * RATE, STEPS))
    potential.layers[2][-1, 0] -= potential(states).mean()
    plain, left = plain._replace(potential=potential), rewards - height * _rise(potential, states)
    if left.var() > UNEXPLAINED * rewards.var():
        return plain
    shaped = plain._replace(rest=fit_readout(outcomes, left, plain.rest, rng), height=height)
    return min(plain, shaped, key=error)


def _both_ends(outcomes: Singles, unit: Singles) -> Singles:
    """The states before each step, and then those after."""
    after = outcomes[:, : len(unit)]
    return np.concatenate([after - outcomes[:, -len(unit) :] * unit, after])


def _rise(potential: Network, states: Singles) -> Floats:
    before, after = potential(states).reshape(2, -1)
    return (after - before).astype(float)


class GivenReward(NamedTuple):
    """A user's ``function(obs, action, next_obs)``, which takes batches of flat rows."""

    function: RewardFunction
    scales: Scales
    actions: ActionScales

    def __call__(self, outcomes: Singles, ended: Flags) -> Floats:
        """The reward of each outcome."""
        unit = self.scales.unit.astype(np.float32)
        before, after = np.split(self.scales.observations(_both_ends(outcomes, unit)), 2)
        given = self.function(
            before, self.actions.decode(outcomes[:, len(unit) : -len(unit)]), after
        )
        return np.asarray(given, float).ravel()

    def level(self, states: Singles) -> Floats:
        return np.zeros(len(states))

    def unshaped(self, outcomes: Singles, ended: Flags, gamma: float) -> Floats:
        return self(outcomes, ended)


class Familiarity:
    """Experience, summed up by well-spread landmarks and how many states are nearest to each.

    It is given the first columns of outcomes, and judges others by those columns.
    """

    def __init__(self, states: Singles) -> None:
        self._gain = 1 / np.maximum(states.std(axis=0), 0.1)  # a log's actions may vary little
        self._range = states.min(axis=0) * self._gain, states.max(axis=0) * self._gain
        states = states[:: -(-len(states) // SUMMED_UP)] * self._gain
        gaps, chosen = np.full(len(states), np.inf, np.float32), [0]
        for _ in range(min(LANDMARKS, len(states) // 4)):
            offsets = states - states[chosen[-1]]
            gaps = np.minimum(gaps, np.einsum("ij,ij->i", offsets, offsets))
            chosen.append(int(gaps.argmax()))
        self._landmarks = states[chosen]
        self._radius = np.sqrt(gaps.max())  # each of those states is this near to a landmark
        self._visits = np.bincount(self._nearest(states), minlength=len(chosen))

    def _scaled(self, outcomes: Singles) -> Singles:
        return outcomes[:, : len(self._gain)] * self._gain

    def _nearest(self, rows: Singles) -> NDArray[np.intp]:
        closeness = rows @ self._landmarks.T
        closeness -= np.square(self._landmarks).sum(axis=1) / 2
        return closeness.argmax(axis=1)

    def rarity(self, outcomes: Singles) -> Floats:
        """From 0 to 1. Unlike a distance, it is used up by real visits, whatever the model says."""
        return np.maximum(self._visits, 1)[self._nearest(self._scaled(outcomes))] ** -0.5

    def distance(self, outcomes: Singles) -> Floats:
        """How far beyond experience each outcome is, in spreads of the data."""
        rows = self._scaled(outcomes)
        offsets = rows - self._landmarks[self._nearest(rows)]
        return np.maximum(np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) - self._radius, 0)

    def excess(self, outcomes: Singles) -> Floats:
        """How far outside the range of experience each outcome is, in its worst column."""
        rows = self._scaled(outcomes)
        return np.abs(rows - rows.clip(*self._range)).max(axis=1).astype(float)
