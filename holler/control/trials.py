"""Closed loops in simulation, and the trial on which a tuning is judged."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from holler.control._solver import PID, Solver
from holler.control.design import Design
from holler.control.plant import Plant
from holler.data.arrays import Floats

NO_PIDS = np.zeros(0, PID)
LOAD = 0.6  # the size of a trial's loads, against that of the moves that its targets need
SEGMENT = 5  # spans from one event of a trial to the next
LEAST_SEGMENT = 60  # samples, or a quick plant's trial would show too little of its noise


class Trace(NamedTuple):
    """A closed loop over time, in the log's units."""

    targets: Floats
    outputs: Floats  # their true values
    actions: Floats
    failed: bool


class Trial:
    """Steps in the targets and the loads, from rest, with the log's noise if ``noisy``."""

    def __init__(self, plant: Plant, start: Floats, targets: Floats, loads: Floats, noisy: bool):
        """``start`` has every signal, and ``targets`` and ``loads`` a row for each sample."""
        model, m, n = plant.model, plant.actions, len(targets)
        self.plant, self.loads = plant, np.ascontiguousarray(loads)
        self.places = [plant.read.index(column) for column in plant.columns]
        aimed, read = plant.aimed, np.add(plant.read, m)
        self.scales = model.scale[aimed]
        self.targets = np.ascontiguousarray(model.centre[aimed] + self.scales * targets)
        rest = model.centre + model.scale * start
        self.actions, self.readings = np.tile(rest[:m], (n, 1)), np.tile(rest[read], (n, 1))
        noise = np.random.default_rng(0).normal(size=(n - 1, len(self.places))) * noisy
        self.readings[1:, self.places] = noise * plant.noise * model.scale[read][self.places]

    def run(self, design: Design, responses: NDArray[Any], pids: NDArray[Any] = NO_PIDS) -> Trace:
        readings, actions = self.readings.copy(), self.actions.copy()
        status = Solver(design).close_loop(
            pids, responses, self.targets, self.loads, readings, actions
        )
        return Trace(self.targets, readings[:, self.places], actions, bool(status))


def reachable_step(plant: Plant, signs: NDArray[Any], size: float) -> tuple[Floats, Floats]:
    """A change of the targets in about this direction that is well within reach, and its moves."""
    moves = np.linalg.pinv(plant.gains, 1e-2) @ signs
    moves *= size / max(np.abs(moves / plant.room).max(), np.abs(plant.gains @ moves).max(), 1e-9)
    return plant.gains @ moves, moves


def segment(plant: Plant) -> int:
    return max(SEGMENT * plant.span, LEAST_SEGMENT)


def standard_trial(plant: Plant) -> Trial:
    """A step up, a load, a step down and the load's end. A bent plant is tried near its ends."""
    count = len(plant.wishes.targets)
    rest = plant.usual[plant.aimed]
    up, moves = reachable_step(plant, np.ones(count), 0.45)
    down = reachable_step(plant, -((-1.0) ** np.arange(count)), 0.45)[0]
    # The load relieves the first action, which may be near a bound after the step up.
    load = np.copysign(LOAD * np.abs(moves).max(), moves[0]) * (-1.0) ** np.arange(plant.actions)
    levels, loads = [0 * up, up, up, down, down], [0, 0, 1, 1, 0]
    if not plant.is_linear(0):
        up[0], down[0] = np.clip([0.75, -0.75], *plant.reach(0)) * 0.95 - rest[0]
        loads = [0, 0, 1, 0, -1]
        if count == 1:  # and in its middle, which several loops have no time for
            levels, loads = [0 * up, up, up, 0 * up, 0 * up, down, down], [0, 0, 1, 1, 0, 0, -1]
    lengths = [plant.span, *[segment(plant)] * (len(loads) - 1)]
    events = np.repeat(np.arange(len(loads)), lengths)
    targets, upsets = (rest + levels)[events], np.outer(loads, load)[events]
    return Trial(plant, plant.usual, targets, upsets, noisy=True)
