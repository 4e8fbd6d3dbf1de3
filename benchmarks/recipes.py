"""Holler's recipes, each with a part left out: Fitted R-max's cumulative reward on the cars."""

from unittest.mock import patch

import numpy as np

import holler
from benchmarks.harness import report
from holler.experiments.papers.mountain_car import DESCRIPTION, RESCUED
from holler.experiments.runner import Experiment
from holler.experiments.trial import run_trial
from holler.metric import revised, shape

TRIALS = 5
TIME, SPACE = revised._in_time, revised._in_space
CHANGES = {
    "nothing": {"_GAP": revised._GAP},
    "the relative rate": {"_rates": lambda pairs: 0.05},
    "the gap": {"_GAP": 0},
    "midpoints": {"_STAGES": ((TIME, 0), (SPACE, 0))},
    "neighbours in space": {"_STAGES": ((TIME, 0.5), (TIME, 0))},
    "neighbours in time": {"_STAGES": ((SPACE, 0.5), (SPACE, 0))},
}
PARTS = {
    "nothing": {"_STRIDES": shape._STRIDES},
    "the choice of a start": {"_CLEARLY_BETTER": 0},
    "the LogDet rounds": {"_STRIDES": ()},
}


def cumulative(task, agent):
    cells = Experiment.of(DESCRIPTION, TRIALS, None).cells
    (setup,) = (cell.setup for cell in cells if (cell.task, cell.agent) == (task, agent))
    return np.mean([run_trial(setup, trial).returns.sum() for trial in range(TRIALS)]) / 1000


def main():
    for name, patches in CHANGES.items():
        with patch.multiple(revised, **patches):
            for task in RESCUED:
                work = f"revised-5 without {name}: {task}"
                report(work, cumulative(task, "revised-5"), "thousand")
    logs = [holler.collect("CartPole-v1", steps=1000, seed=seed) for seed in range(TRIALS)]
    for name, patches in PARTS.items():
        with patch.multiple(shape, **patches):
            for task in "standard", "convoluted":
                report(f"holler-1 without {name}: {task}", cumulative(task, "holler-1"), "thousand")
            errors = [holler.Holler().fit(log).held_out_errors_["learned"] for log in logs]
            report(f"Holler without {name}: CartPole's held-out error", 100 * np.mean(errors), "%")
