"""Tests of dependence that hold for time series.

Two slow signals correlate by accident, however long the log. So a correlation is weighed by the
number of independent samples behind it, which Bartlett's formula takes from the two spectra.
Evidence is a chi-squared value: about −2 ln p.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincc

from holler.data.arrays import Floats
from holler.metric.sample import Indices, rms, standardised

_OUTLIER = 3.0  # standard deviations
_FEWEST_SAMPLES = 11  # so that a near-perfect match counts, however smooth the signals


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
    """Least squares on fixed features and a constant."""

    def __init__(self, features: Floats) -> None:
        self.features = standardised(features)
        gram = self.features.T @ self.features
        self.inverse = np.linalg.inv(gram + 1e-10 * len(features) * np.eye(len(gram)))

    def residuals(self, targets: Floats) -> Floats:
        """What the features leave unexplained."""
        targets = targets - targets.mean(axis=0)
        return targets - self.features @ (self.inverse @ (self.features.T @ targets))

    def robust_residuals(self, targets: Floats) -> Floats:
        """The same, with outliers clipped so that they do not bend the fit."""
        for _ in range(2):
            targets = tamed(self.residuals(targets))
        return self.residuals(targets)


def deviance(features: Floats, events: NDArray[np.bool_]) -> float:
    """−2 ln likelihood of a lightly penalised logistic regression, by Newton's method."""
    design = np.column_stack([np.ones(len(events)), standardised(features)])
    ridge = 1e-3 * np.eye(design.shape[1])
    signs = np.where(events, 1.0, -1.0)

    def cost(weights: Floats) -> float:
        return 2 * np.logaddexp(0, -signs * (design @ weights)).sum() + weights @ ridge @ weights

    weights = np.zeros(design.shape[1])
    best = cost(weights)
    for _ in range(25):
        chances = 0.5 + 0.5 * np.tanh(design @ weights / 2)
        curvature = design.T @ (design * (chances * (1 - chances))[:, None]) + ridge
        step = np.linalg.solve(curvature, design.T @ (events - chances) - ridge @ weights)
        while (found := cost(weights + step)) > best + 1e-9:
            step /= 2
        weights, gain, best = weights + step, best - found, found
        if gain < 0.5:
            break
    return float(best)
