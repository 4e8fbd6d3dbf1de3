"""Tuning by simulation, on the model and on plants that differ from it."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment, minimize

from holler.control._solver import PID
from holler.control.design import Design, tuned
from holler.control.plant import Plant
from holler.control.trials import NO_PIDS, segment, standard_trial
from holler.data.arrays import Floats

GAIN_ERROR, DELAY_ERROR = 0.15, 0.1  # that a loop should perform well under
JITTER = 0.01  # the mean move that noise may cause in a sample, as a share of an action's range
TRAVEL = 0.03  # the power of an action's travel in the cost, beside the error's 1

# Cheap moves with a slow filter are as calm as dear moves with a quick one, and follow targets
# better. So the search starts at several points of that valley, and its first edge lies along it.
# Each start is the price of a move and the filter's pace, as a tuning has them.
STARTS = [(-10, 3), (-10, 1), (-7, 3), (-7, 1), (-7, -1), (-3, 1), (-3, -1.5), (1, 0)]
EDGES = np.array([[-2.5, 0, -0.6, -0.6], [0, 1, 0, 0], [0, 0, 1, 1], [0, 0, -0.3, 1.8]])


class Judge:
    """The cost of a loop in the standard trial: its error and its travel, on several plants."""

    def __init__(self, plant: Plant) -> None:
        self.plant, self.trial = plant, standard_trial(plant)
        gain = 1 + max(GAIN_ERROR, 2 * plant.doubt)
        self.variants = [plant.variant(gain, DELAY_ERROR), plant.variant(1 / gain, -DELAY_ERROR)]
        since = np.arange(len(self.trial.targets) - 1) - plant.span
        self.quiet = since % segment(plant) > 0.6 * segment(plant)

    def __call__(self, design: Design, pids: NDArray[Any] = NO_PIDS) -> float:
        plant, cost = self.plant, 0.0
        ranges = np.minimum(plant.high - plant.low, 10) * plant.model.scale[: plant.actions]
        for variant in self.variants:
            run = self.trial.run(design, variant, pids)
            errors = (
                np.abs(run.outputs[:, : run.targets.shape[1]] - run.targets) / self.trial.scales
            )
            moves = np.abs(np.diff(run.actions, axis=0)) / ranges
            jitter = np.mean(1 + (moves[self.quiet].mean(axis=0) / JITTER) ** 6) ** (1 / 6)
            cost += np.log(errors.mean() * (moves.mean() + 1e-9) ** TRAVEL * jitter + 1e-12)
            if run.failed or not np.isfinite(cost):
                return 1e3
        return cost / len(self.variants)


def _search(cost: Callable[[Floats], float], start: Floats, steps: Floats, tries: int) -> Floats:
    """Nelder and Mead's method, from a simplex with these edges."""

    def near(x: Floats) -> Floats:
        return np.clip(x, start - 8, start + 8)

    options = {"initial_simplex": np.vstack([start, start + steps]), "maxfev": tries}
    options |= {"xatol": 0.5, "fatol": 0.003}
    return near(minimize(lambda x: cost(near(x)), start, method="Nelder-Mead", options=options).x)


def tune(design: Design, plant: Plant) -> Floats:
    """The tuning with the least cost."""
    judge = Judge(plant)

    def cost(tuning: Floats) -> float:
        return judge(tuned(design, plant, tuning))

    start = min((np.array([effort, -2.5, load, load - 2]) for effort, load in STARTS), key=cost)
    return _search(cost, start, EDGES, 56 if plant.actions == 1 else 36)


def tune_pids(design: Design, plant: Plant) -> NDArray[Any]:
    """A PID for each target, paired by the relative gain array, and judged as the controller is."""
    gains, judge, model = plant.gains, Judge(plant), plant.model
    outputs, actions = linear_sum_assignment(np.abs(gains * np.linalg.pinv(gains).T - 1))
    units = model.scale[actions] / judge.trial.scales[outputs] / gains[outputs, actions]

    def pids(x: Floats) -> NDArray[Any]:
        gain, integral, derivative = np.exp(x).reshape(3, -1)
        derivative[derivative * plant.span < 0.2] = 0  # too short to be worth setting
        rows = zip(
            outputs,
            actions,
            gain * units,
            integral * plant.span,
            derivative * plant.span,
            strict=True,
        )
        return np.array(list(rows), PID)

    def cost(x: Floats) -> float:
        return judge(design, pids(x))

    count = len(outputs)
    starts = [np.repeat(x, count) for x in product((-3.0, -1.5, 0, 1), (-1.5, 0, 1), (-3, -1.5))]
    best = min(starts, key=cost)
    for _ in range(2):
        best = _search(cost, best, np.eye(3 * count), 100 * count)
    return pids(best)
