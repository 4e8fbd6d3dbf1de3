"""Metrics with a learned metric's breadth but not its shape, to show what the shape is worth."""

from typing import Any

import numpy as np

from holler.data.arrays import Floats


def _diagonal_like(learned: Floats, scales: Floats) -> Floats:
    """A multiple of diag(1/scales²) with the volume of `learned`, over the directions it keeps."""
    eigenvalues = np.linalg.eigvalsh(learned * np.outer(scales, scales))
    kept = eigenvalues[eigenvalues > 1e-12 * eigenvalues.max()]
    return np.diag(np.exp(np.log(kept).mean()) / scales**2)


def isotropic(learner: Any, log: Any) -> Floats:
    """The multiple of the identity with the learned metric's determinant."""
    learned = learner.get_mahalanobis_matrix()
    return _diagonal_like(learned, np.ones(len(learned)))


def standardised(learner: Any, log: Any) -> Floats:
    """Each column divided by its standard deviation, at the learned metric's breadth."""
    spread = np.where(np.ptp(log.observations, axis=0) > 0, log.observations.std(axis=0), 1.0)
    return _diagonal_like(learner.get_mahalanobis_matrix(), spread)


CONTROLS = {"isotropic": isotropic, "standardised": standardised}
