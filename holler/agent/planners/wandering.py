"""How far the real actions of a network policy stray from it, so that they teach the model."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from holler.data.arrays import Floats
from holler.model.scales import Singles

# Samples for each pair of a variable and an input, before which actions are largely random. A
# policy that trusts a younger model gets stuck in a corner, and shows the model nothing.
YOUTH, LONGEST_YOUTH = 5, 1000
NOISE = (0.1, 0.35)  # each plan draws from this range, so some data are precise and some are broad
SETTLED = 2500  # samples, past which noise falls, so that the data show what a greedy policy meets
BLIND_NOISE = 0.5  # while every reward has been the same
# After IDLE steps of rest comes this much noise, in pushes of so many steps if it is stuck.
IDLE, STIR, STIR_HOLD = 150, 0.85, 6
TOPPLES = 200  # the size of a problem past which such pushes may do what cannot be undone
STILL = 0.4  # the share of its spread within which a typical variable stays at rest


class Noise(NamedTuple):
    spread: float  # from 0, for greedy amounts, to 1, for random actions
    hold: int  # steps for which a draw lasts


def youth(size: int) -> int:
    """The samples for which actions are largely random, in a problem of this size."""
    return min(max(YOUTH * size, 1), LONGEST_YOUTH)


def next_noise(
    states: Singles, rewards: Floats, can_end: bool, size: int, hold: int, rng: Generator
) -> Noise:
    """Rest teaches nothing, on a goal or far from it. So it is stirred, unless episodes can end."""
    n, late, harmless = len(states), rewards[-IDLE:], not can_end
    stir = STIR * np.sqrt(min(4 * SETTLED / n, 1))
    if harmless and not np.ptp(rewards):
        spread = BLIND_NOISE
    elif harmless and late.min() == rewards.max():
        spread = stir
    elif (
        harmless
        and size <= TOPPLES
        and late.mean() < rewards.max() - rewards.std()
        and _is_still(states)
    ):
        spread, hold = stir, STIR_HOLD
    else:
        spread = rng.uniform(*NOISE) * np.sqrt(min(SETTLED / n, 1))
    return Noise(float(np.clip(2 - 2 * n / youth(size), spread, 1)), hold)


def _is_still(states: Singles) -> bool:
    spreads = states.std(axis=0)
    shares = states[-IDLE:].std(axis=0)[spreads > 0] / spreads[spreads > 0]
    return bool(len(shares) and np.median(shares) < STILL)
