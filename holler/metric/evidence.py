"""Tests of dependence that hold for time series.

Two slow signals correlate by accident, however long the log. So a correlation is weighed by the
number of independent samples behind it, which Bartlett's formula takes from the two spectra.
Evidence is a chi-squared value: about −2 ln p.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, gammaincc

from holler.data.arrays import Floats
from holler.metric.sample import Indices, rms, standardised

_OUTLIER = 3.0  # standard deviations
_FEWEST_SAMPLES = 11  # so that a near-perfect match counts, however smooth the signals
_REVERSAL = -0.25  # halfway from the echo of noise in the process, 0, to that of a sensor's


class Signals:
    """Series (n, m) made ready to be tested against others."""

    def __init__(self, values: Floats) -> None:
        self.values = standardised(tamed(standardised(values).astype(np.float32)))
        self.squares = self.values**2
        length = 1 << (len(values) - 1).bit_length()
        spectrum = np.fft.rfft(np.ascontiguousarray(self.values.T), length).T
        self.power = (spectrum.real**2 + spectrum.imag**2) * ((2 / length) ** 0.5 / len(values))

    def against(self, other: "Signals") -> tuple[Floats, Floats]:
        """Return the evidence and the squared correlation for each of ours with each of theirs."""
        count = len(self.values)
        r2 = np.minimum((self.values.T @ other.values / count) ** 2, 1 - 1e-5)
        slowness = np.maximum(self.power.T @ other.power, 1)
        # Signals that swell together, as they do late in episodes, also correlate more by chance.
        swelling = np.maximum(self.squares.T @ other.squares / count / (1 + 2 * r2), 1)
        samples = np.maximum(np.maximum(count / slowness, _FEWEST_SAMPLES) / swelling - 3, 0)
        return -samples * np.log1p(-r2), r2


def needed(chance: float, tests: int) -> float:
    """The evidence that the best of some tests reaches by accident with this chance."""
    bound = 2 * np.log(max(tests, 1) / chance)
    return float(bound - np.log(np.pi / 2 * bound))


def coincidence(sizes: Floats, rows: Indices) -> float:
    """The chance that in some column these rows are as large by accident, by Fisher's method."""
    tails = [1 - np.searchsorted(np.sort(column), column[rows]) / len(column) for column in sizes.T]
    return float(gammaincc(len(rows), -np.log(tails).sum(axis=1).min()) * len(tails))


def tamed(residuals: Floats) -> Floats:
    """Clip the rare large values that a collision or a wrapped angle leaves."""
    for _ in range(2):
        limits = _OUTLIER * rms(residuals)
        residuals = np.minimum(np.maximum(residuals, -limits), limits)
    return residuals


class Regression:
    """Least squares on fixed features (n, k) and a constant, or on each of a stack (n, m, k)."""

    def __init__(self, features: Floats) -> None:
        self.rows = features.ndim - 2  # the axis on which matrix products want them
        self.features = standardised(features).swapaxes(0, self.rows)
        gram = self.features.swapaxes(-1, -2) @ self.features
        self.inverse = np.linalg.inv(gram + 1e-10 * len(features) * np.eye(gram.shape[-1]))

    def residuals(self, targets: Floats) -> Floats:
        """What the features leave unexplained of targets (n,), (n, t) or (n, m, t)."""
        targets = targets - targets.sum(axis=0) / len(targets)
        weights = self.inverse @ (self.features.swapaxes(-1, -2) @ targets.swapaxes(0, self.rows))
        return targets - (self.features @ weights).swapaxes(0, self.rows)

    def robust_residuals(self, targets: Floats) -> Floats:
        """The same, with outliers clipped so that they do not bend the fit."""
        for _ in range(2):
            targets = tamed(self.residuals(targets))
        return self.residuals(targets)


def are_noise(
    errors: Floats, first: NDArray[np.bool_], echo: float = _REVERSAL
) -> NDArray[np.bool_]:
    """Whether each column of a model's errors correlates less than ``echo`` with the step before.

    A model that is merely too simple errs smoothly. Noise in a reading shows in two errors in a
    row, with opposite signs. ``first`` marks the steps that begin an episode.
    """
    products = np.sum(errors[1:] * errors[:-1] * ~first[1:, None], axis=0)
    return products < echo * np.sum(errors**2, axis=0)


def logistic(
    design: Floats,
    events: NDArray[np.bool_],
    variances: Floats,
    guess: Floats,
    tolerance: float,
    weight: float = 1.0,
) -> tuple[Floats, float]:
    """Logistic regression by Newton's method, until a step gains less than the ``tolerance``.

    Give the coefficients, which have a Gaussian prior, and their −2 ln posterior. An event counts
    ``weight`` times.
    """
    weights, signs = np.where(events, weight, 1.0), np.where(events, -1.0, 1.0)

    def cost(w: Floats) -> float:
        return float(2 * weights @ np.logaddexp(0, signs * (design @ w)) + w**2 @ (1 / variances))

    best = cost(guess)
    for _ in range(30):
        chances = expit(design @ guess)
        gradient = design.T @ (weights * (chances - events)) + guess / variances
        curvature = weights * chances * (1 - chances)
        doubtful = design[curvature > 1e-6]
        hessian = (doubtful.T * curvature[curvature > 1e-6]) @ doubtful
        step = np.linalg.solve(hessian + np.diag(1 / variances), gradient)
        while (found := cost(guess - step)) > best + 1e-9:
            step /= 2
        guess, gain, best = guess - step, best - found, found
        if gain < tolerance:
            break
    return guess, best


def deviance(features: Floats, events: NDArray[np.bool_]) -> float:
    """−2 ln likelihood of a lightly penalised logistic regression."""
    design = np.column_stack([np.ones(len(events)), standardised(features)])
    blank = np.zeros(design.shape[1])
    return logistic(design, events, blank + 1e3, blank, tolerance=0.5)[1]
