"""What happens next: several small networks, joined with the sparse trend where that does better.

Each network gives the mean and the spread of every variable's change. Where they disagree, the
model is unsure. It knows nothing of what is wanted.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import ndtri

from holler.data.arrays import Floats
from holler.data.transitions import Transitions
from holler.model._networks import FACTOR, Likelihood, Network, Optimiser, Stepper, learn_together
from holler.model.fences import with_fences
from holler.model.readout import BATCH, Readout, falling, fit_readout
from holler.model.scales import Scales, Singles, singles
from holler.model.terms import ONE
from holler.model.trend import fit_trends

MEMBERS = 4
STEPS = 5000  # the most for each member at each fit
RATE = 0.014
# Priors, which are divided by the number of rows, down to that for 1,500. Stronger ones generalise
# from fewer rows, and blur impacts.
DECAY, SPARSITY, FEW_ROWS = 90.0, 4.5, 1500
# The share of the networks' spread that is imagined. Most of it is their own error, and with all of
# it a plan dares too little.
NOISE = 0.6
DRAWS = 16  # of that noise in a forecast; more tell smaller chances, and take longer
MOST_SURPRISE = 4.0  # the most that the spread is widened where new rows showed it too narrow
WIDER_FROM = (1500, 50_000)  # rows times inputs, past each of which layers of 32 units double
TREND_WORK = 200_000  # rows times inputs times variables, past which the trend is too slow to fit


@dataclass(frozen=True)
class Ensemble:
    """A fitted model, which is never changed."""

    scales: Scales
    members: tuple[Network, ...]
    ending: Network | None  # the log odds that an outcome ends the episode
    trend: NDArray[np.void]  # FACTOR records that give the scaled changes
    # For each variable, over rows that came after each fit: the sums of the networks' squared
    # error, of the trend's, and of their product; and how many times their own spread the networks
    # were out. Older rows count for less.
    record: Floats
    rows: int  # how many it was fitted on
    noise: float = NOISE

    @cached_property
    def trend_share(self) -> Floats:
        """For each variable, the mixture that has done best on rows that neither had seen."""
        networks, trend, both, _ = self.record
        share = np.clip((networks - both) / (networks + trend - 2 * both + 1e-12), 0, 1)
        fitted = np.isin(np.arange(len(share)), self.trend["output"])
        return share * (fitted & (share > 0.1))

    @cached_property
    def stepper(self) -> Stepper:
        """The model in C."""
        share, (networks, trend, both, surprise) = self.trend_share, self.record
        mixed = (1 - share) ** 2 * networks + share**2 * trend + 2 * share * (1 - share) * both
        gain = np.sqrt((np.abs(mixed) + 1e-12) / (networks + 1e-12))
        return self._mixed(share, self.noise * gain * np.clip(surprise, 1, MOST_SURPRISE))

    def _mixed(self, share: Floats, noise: Floats, bounded: bool = True) -> Stepper:
        ends = np.flatnonzero(self.trend["output"] >= 0)
        weights = np.repeat(share[self.trend["output"][ends]], np.diff(ends, prepend=-1))
        factors = self.trend[weights > 0]
        factors["coefficient"] *= weights[weights > 0]
        s = self.scales
        low, high = np.where(bounded, [s.low, s.high], [[-np.inf], [np.inf]])
        table = [s.is_flag, s.unit, 1 - share, noise, low, high, s.least, s.most, s.turn]
        return Stepper(self.members, self.ending, factors, np.array(table, np.float32))

    def outcomes(self, observations: Floats, features: Singles) -> Singles:
        """Each member's likeliest outcome of each step. Their spread is the model's doubt."""
        return self.stepper.outcomes(singles(self.scales.states(observations), features))

    def possible_outcomes(self, observation: Floats, features: Singles) -> Singles:
        """For each member and each of some fixed draws of its noise, the outcome of each action."""
        draws, count = _draws(len(observation)), len(features)
        states = self.scales.states(observation[None]).repeat(len(draws) * count, axis=0)
        inputs = singles(states, np.tile(features, (len(draws), 1)))
        outcomes = self.stepper.outcomes(inputs, draws.repeat(count, axis=0) / self.noise)
        return outcomes.reshape(-1, outcomes.shape[2])

    def ending_chances(self, outcomes: Singles) -> Floats:
        """The chance that each outcome ends the episode."""
        return self.ending_readout(outcomes) if self.ending_readout else np.zeros(len(outcomes))

    @property
    def ending_readout(self) -> Readout | None:
        return Readout(self.ending, 0, 1, 0, 0) if self.ending else None

    def tested(self, log: Transitions, features: Singles) -> Floats:
        """The record, brought up to date with some rows that it has not seen."""
        dim = len(self.scales.unit)
        inputs = singles(self.scales.states(log.observations), features)
        changes = self.scales.outcomes(log, features)[:, -dim:]
        alone = (self._mixed(np.full(dim, share), np.ones(dim), False) for share in (0.0, 1.0))
        networks, trend = (part.outcomes(inputs)[..., -dim:] - changes for part in alone)
        sums = np.array([networks**2, trend**2, networks * trend], float).mean(axis=(1, 2))
        # Each test counts by the ratio of errors alone, since errors shrink as data grow.
        spreads = np.exp(np.minimum([member(inputs)[:, dim:] for member in self.members], 1.5))
        surprise = 1.25 * np.minimum(np.abs(networks) / (spreads + 0.003), 6).mean(axis=(0, 1))
        return (self.record + np.vstack([sums / (sums[0] + sums[1] + 1e-12), surprise])) / 2


@cache
def _draws(dim: int) -> Singles:
    """Evenly spread quantiles of the normal distribution, in another order for each variable."""
    quantiles = ndtri((np.arange(DRAWS) + 0.5) / DRAWS)
    return singles(np.random.default_rng(0).permuted(np.tile(quantiles, (dim, 1)), axis=1).T)


def fit_ensemble(
    log: Transitions,
    features: Singles,
    scales: Scales,
    last: Ensemble | None,
    rng: Generator,
    trend_rows: int = 0,
) -> Ensemble:
    """Fit a model, going on from a copy of one that was fitted on the log's first rows.

    A log that is too large for a trend has one fitted on ``trend_rows`` of it, if any.
    """
    n = len(log)
    if last is None and n >= 100:  # so that the rest of the rows can test it
        last = _fit(log[: 4 * n // 5], features[: 4 * n // 5], scales, None, rng, trend_rows)
    return _fit(log, features, scales, last, rng, trend_rows)


def _fit(
    log: Transitions,
    features: Singles,
    scales: Scales,
    last: Ensemble | None,
    rng: Generator,
    trend_rows: int,
) -> Ensemble:
    n, dim = log.observations.shape
    inputs = singles(scales.states(log.observations), features)
    outcomes = scales.outcomes(log, features)
    targets = singles(np.where(scales.is_flag, outcomes[:, :dim] > 0, outcomes[:, -dim:]))

    used = np.count_nonzero(scales.gain)
    size = n * (used + features.shape[1])
    sizes = inputs.shape[1], 32 << int(np.searchsorted(WIDER_FROM, size)), 2 * dim
    warm = last.members if last and last.members[0].sizes == sizes else ()
    members = tuple(warm[i].copy() if warm else Network.random(*sizes, rng) for i in range(MEMBERS))
    steps = min(STEPS, (200 + n // 3) * (1 if warm else 2))
    prior = 1 / max(n, FEW_ROWS)
    loss, rates = Likelihood(scales.is_flag), falling(RATE, steps)
    optimisers = [Optimiser(member, loss, DECAY * prior, SPARSITY * prior) for member in members]
    batches = rng.integers(n, size=(MEMBERS, steps, BATCH), dtype=np.int32)
    learn_together(
        [(o, inputs, targets, b, rates) for o, b in zip(optimisers, batches, strict=True)]
    )

    record = np.zeros((4, dim))
    if last:
        new = slice(last.rows, n)
        record = last.tested(log[new], features[new]) if last.rows < n else last.record
    rows = np.linspace(0, n - 1, n if size * used <= TREND_WORK else min(n, trend_rows), dtype=int)
    wanted = (scales.most > 0) & (scales.is_flag == 0) & (len(rows) > 0)
    trend = _fit_trend(inputs[rows], targets[rows], np.flatnonzero(wanted))

    ending = None
    if log.terminated.any():
        before = last.ending_readout if last else None
        examples, ended = with_fences(outcomes, log.terminated, dim, rng)
        ending = fit_readout(examples, ended.astype(float), before, rng).network
    return Ensemble(scales, members, ending, trend, record, n)


def _fit_trend(inputs: Singles, changes: Singles, outputs: NDArray[np.intp]) -> NDArray[np.void]:
    factors = []
    trends = fit_trends(inputs.astype(float), changes[:, outputs].astype(float), changes.shape[1])
    for output, fitted in zip(outputs, trends, strict=True):
        for product, coefficient in fitted.items():
            for left, f in reversed(list(enumerate(product or (ONE,)))):
                shape = f.slope, f.offset, max(f.floor, -1e30)
                factors.append((f.input, -1 if left else output, *shape, coefficient))
    return np.array(factors, FACTOR)
