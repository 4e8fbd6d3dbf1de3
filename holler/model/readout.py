"""One number read from a step's outcome: the chance of an ending, or a reward."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from holler.data.arrays import Floats
from holler.model._networks import Likelihood, Loss, Network, Optimiser
from holler.model.scales import Singles, singles

BATCH = 128
STEPS, STEPS_EACH = 2000, 10  # the most, and for each row
RATE = 5e-3
DECAY = 0.02
SPARSITY = 5e-4  # more finds the few inputs that matter sooner, and blurs fine detail
HIDDEN = 32
HUGE = 30.0  # median deviations, past which a value would drown the others


def falling(rate: float, steps: int) -> Floats:
    """Rates of learning that fall to nearly nothing, so that the last steps add no noise."""
    return rate * np.linspace(1, 0.02, steps)


class Readout(NamedTuple):
    """A network whose output is scaled, or is the log odds of the higher of two values."""

    network: Network
    low: float
    high: float
    centre: float
    spread: float  # 0 if the values were all ``low`` or ``high``

    def __call__(self, outcomes: Singles) -> Floats:
        """The value expected of each outcome."""
        if self.low == self.high:
            return np.full(len(outcomes), self.low)
        outputs, span = self.network(outcomes)[:, 0].astype(float), self.high - self.low
        if not self.spread:
            return self.low + span * expit(outputs)
        values = self.centre + self.spread * outputs
        return np.clip(values, self.low - 0.2 * span, self.high + 0.2 * span)


def fit_readout(outcomes: Singles, values: Floats, last: Readout | None, rng: Generator) -> Readout:
    """Fit a readout, going on from a copy of the last if that is of the same kind."""
    low, high = float(values.min()), float(values.max())
    is_flag = bool(((values == low) | (values == high)).all())
    centre, spread = float(values.mean()), 0.0 if is_flag else float(values.std())
    sizes = outcomes.shape[1], HIDDEN, 2 if is_flag else 1
    if last and last.network.sizes == sizes:
        network = last.network.copy()
    else:
        network = Network.random(*sizes, rng)
    if low < high:
        targets = values == high if is_flag else (values - centre) / spread
        # A rare event brings little loss to set against the penalty.
        sparsity = SPARSITY * (2 * targets.std() if is_flag else 1)
        optimiser = Optimiser(network, Likelihood([1]) if is_flag else Loss(), DECAY, sparsity)
        steps = min(STEPS, 200 + STEPS_EACH * len(values))
        batches = rng.integers(len(values), size=(steps, min(BATCH, len(values))), dtype=np.int32)
        optimiser.learn(outcomes, singles(targets), batches, falling(RATE, steps))
    return Readout(network, low, high, centre, spread)


class Mixture(NamedTuple):
    """Values of which a few may be huge. Those are read apart, with their chance."""

    bulk: Readout
    chance: Readout
    huge: Readout

    def __call__(self, outcomes: Singles) -> Floats:
        """The value expected of each outcome."""
        values = self.bulk(outcomes)
        if self.chance.high:
            values += self.chance(outcomes) * (self.huge(outcomes) - values)
        return values


def fit_mixture(outcomes: Singles, values: Floats, last: Mixture | None, rng: Generator) -> Mixture:
    """Fit a mixture, going on from a copy of the last."""
    sizes = np.abs(values - np.median(values))
    huge = sizes > (HUGE * np.median(sizes) or np.inf)
    bulk = fit_readout(outcomes[~huge], values[~huge], last.bulk if last else None, rng)
    if not huge.any():
        return Mixture(bulk, bulk._replace(low=0.0, high=0.0), bulk)
    before = last if last and last.chance.high else None
    return Mixture(
        bulk,
        fit_readout(outcomes, huge.astype(float), before.chance if before else None, rng),
        fit_readout(outcomes[huge], values[huge], before.huge if before else None, rng),
    )
