"""Sharp bends of a reward along slanted lines, as in the distance of a reading from its set-point.

A polynomial rounds such a bend off just where control must be fine, and turns back up away from the
data. These are Breiman's hinging hyperplanes: each is a weight times the size of a linear function.
"""

import numpy as np

from holler.data.arrays import Floats

MOST_KINKS = 3
STARTS = (0.15, 0.5, 0.85)  # the shares of the rows on one side of a new kink
ROUNDS = 8
ROWS_A_NUMBER = 10  # that is fitted
GAIN = 1.25  # by which a kink must divide the error of a quadratic
EXACT = 1e-3  # an error of this share of the rewards' spread is not worth another


def fit_kinks(inputs: Floats, rewards: Floats) -> Floats:
    """A row for each kink: its weight, and then the slopes and the offset of its function."""
    count, width = inputs.shape
    plain = np.column_stack([inputs, np.ones(count)])
    left, right = np.triu_indices(width)
    smooth = np.hstack([inputs[:, left] * inputs[:, right], plain])
    kinks = np.zeros((0, width + 2))
    if count < ROWS_A_NUMBER * smooth.shape[1] or not np.ptp(rewards):
        return kinks
    error = np.abs(rewards - smooth @ _solve(smooth, rewards)).mean()
    while len(kinks) < MOST_KINKS and error > EXACT * rewards.std():
        # A quadratic curves most across a kink.
        fitted, curvature = (
            _solve(smooth, rewards - value_of_kinks(kinks, inputs)),
            np.zeros((width, width)),
        )
        curvature[left, right] = fitted[: len(left)]
        sizes, directions = np.linalg.eigh(curvature + curvature.T)
        across = directions[:, np.abs(sizes).argmax()]
        trials = [
            _settle(np.vstack([kinks[:, 1:], np.append(across, -place)]), plain, smooth, rewards)
            for place in np.quantile(inputs @ across, STARTS)
        ]
        trial, missed = min(trials, key=lambda trial: trial[1])
        if GAIN * missed > error:
            break
        kinks, error = trial, missed
    return kinks


def value_of_kinks(kinks: Floats, inputs: Floats) -> Floats:
    """Their sum, on each row of inputs."""
    return np.abs(inputs @ kinks[:, 1:-1].T + kinks[:, -1]) @ kinks[:, 0]


def _settle(lines: Floats, plain: Floats, smooth: Floats, rewards: Floats) -> tuple[Floats, float]:
    """Fit a plane to each side of each line, move it to where those meet, and so on."""
    for _ in range(ROUNDS):
        sides = np.sign(plain @ lines.T)
        design = np.hstack([*(side[:, None] * plain for side in sides.T), smooth])
        moved = _solve(design, rewards)[: lines.size].reshape(lines.shape)
        lines = moved / (np.linalg.norm(moved, axis=1, keepdims=True) + 1e-300)
        if (np.abs(np.sum(sides * np.sign(plain @ lines.T), axis=0)) == len(plain)).all():
            break
    design = np.hstack([np.abs(plain @ lines.T), smooth])
    weights = _solve(design, rewards)
    return np.column_stack([weights[: len(lines)], lines]), np.abs(
        rewards - design @ weights
    ).mean()


def _solve(design: Floats, values: Floats) -> Floats:
    gram = design.T @ design
    ridge = 1e-8 * len(design) * np.eye(len(gram))
    return np.asarray(np.linalg.solve(gram + ridge, design.T @ values))
