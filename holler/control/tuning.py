"""Tuning by simulation, on the model and on plants that differ from it, and the margins found."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment, minimize

from holler.control._solver import PID, Solver
from holler.control.design import FASTER, Design, tuned
from holler.control.plant import Plant
from holler.data.arrays import Floats

NO_PIDS = np.zeros(0, PID)
GAIN_ERROR, DELAY_ERROR = 0.15, 0.1  # that a loop should perform well under
GAIN_MARGIN, DELAY_MARGIN, LAG_MARGIN = 0.5, 0.2, 0.15  # that it must be stable under
JITTER = 0.01  # the mean move that noise may cause in a sample, as a share of an action's range
TRAVEL = 0.03  # the power of an action's travel in the cost, beside the error's 1
LOAD = 0.6  # the size of a trial's loads, against that of the moves that its targets need
SEGMENT = 5  # spans from one event of a trial to the next
LEAST_SEGMENT = 60  # samples, or a quick plant's trial would show too little of its noise

# Cheap moves with a slow filter are as calm as dear moves with a quick one, and follow targets
# better. So the search starts at several points of that valley, and its first edge lies along it.
STARTS = [(-10, 3), (-10, 1), (-7, 3), (-7, 1), (-7, -1), (-3, 1), (-3, -1.5), (1, 0)]
EDGES = np.array([[-2.5, 0, -0.6, -0.6], [0, 1, 0, 0], [0, 0, 1, 1], [0, 0, -0.3, 1.8]])
CALMER = np.array([-FASTER, [0, 0, -3, -3], [4, 2, 0, 0]])  # all, the filter alone, the moves alone
SLOWINGS = (0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.4, 1.8, 2.4)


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
        aimed, read = (np.add(columns, m) for columns in (plant.wishes.targets, plant.read))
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


def _step(plant: Plant, signs: NDArray[Any], size: float) -> tuple[Floats, Floats]:
    """A change of the targets in about this direction that is well within reach, and its moves."""
    moves = np.linalg.pinv(plant.gains, 1e-2) @ signs
    moves *= size / max(np.abs(moves / plant.room).max(), np.abs(plant.gains @ moves).max(), 1e-9)
    return plant.gains @ moves, moves


def _segment(plant: Plant) -> int:
    return max(SEGMENT * plant.span, LEAST_SEGMENT)


def standard_trial(plant: Plant) -> Trial:
    """A step up, a load, a step down and the load's end. A bent plant is tried near its ends."""
    count = len(plant.wishes.targets)
    rest = plant.usual[np.add(plant.wishes.targets, plant.actions)]
    up, moves = _step(plant, np.ones(count), 0.45)
    down = _step(plant, -((-1.0) ** np.arange(count)), 0.45)[0]
    # The load relieves the first action, which may be near a bound after the step up.
    load = np.copysign(LOAD * np.abs(moves).max(), moves[0]) * (-1.0) ** np.arange(plant.actions)
    levels, loads = [0 * up, up, up, down, down], [0, 0, 1, 1, 0]
    if not plant.is_linear(0):
        up[0], down[0] = np.clip([0.75, -0.75], *plant.reach(0)) * 0.95 - rest[0]
        loads = [0, 0, 1, 0, -1]
        if count == 1:  # and in its middle, which several loops have no time for
            levels, loads = [0 * up, up, up, 0 * up, 0 * up, down, down], [0, 0, 1, 1, 0, 0, -1]
    lengths = [plant.span, *[_segment(plant)] * (len(loads) - 1)]
    rows = (np.repeat(part, lengths, axis=0) for part in (rest + levels, np.outer(loads, load)))
    return Trial(plant, plant.usual, *rows, noisy=True)


class Judge:
    """The cost of a loop in the standard trial: its error and its travel, on several plants."""

    def __init__(self, plant: Plant) -> None:
        self.plant, self.trial = plant, standard_trial(plant)
        gain = 1 + max(GAIN_ERROR, 2 * plant.doubt)
        self.variants = [plant.variant(gain, DELAY_ERROR), plant.variant(1 / gain, -DELAY_ERROR)]
        since = np.arange(len(self.trial.targets) - 1) - plant.span
        self.quiet = since % _segment(plant) > 0.6 * _segment(plant)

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


class Margins:
    """Whether a loop comes to rest on plants that differ from the model."""

    def __init__(self, design: Design, plant: Plant, start: Floats | None = None) -> None:
        """The trial is a small step from ``start``, by default the log's usual signals."""
        self.design, self.plant = design, plant
        start = plant.usual if start is None else start
        count, n = len(plant.wishes.targets), 30 * plant.span
        rest = start[np.add(plant.wishes.targets, plant.actions)]
        change = _step(plant, np.linspace(1, -0.5, count), 0.1)[0] * (-1 if rest[0] > 0 else 1)
        targets, loads = np.tile(rest + change, (n, 1)), np.zeros((n, plant.actions))
        self.trial = Trial(plant, start, targets, loads, noisy=False)

    def is_stable(self, responses: NDArray[Any]) -> bool:
        run = self.trial.run(self.design, responses)
        ranges = self.plant.room * self.plant.model.scale[: self.plant.actions]
        thirds = np.array_split(np.diff(run.actions, axis=0) / ranges, 3)
        first, middle, last = (np.abs(moves).sum() for moves in thirds)
        errors = np.abs(
            (run.outputs[:, : run.targets.shape[1]] - run.targets) / self.trial.scales
        ).max(axis=1)
        has_run_away = errors[-len(errors) // 6 :].max() > 1.5 * errors[0]
        # An action may creep on for long, to hold a reading still against a slow lag.
        is_held = np.ptp(errors[-len(errors) // 3 :]) < 0.02 * errors[0]
        if is_held and last < middle:
            last -= np.abs(thirds[-1].sum(axis=0)).sum()
        return not (run.failed or has_run_away) and (last < 0.7 * middle or last < 0.01 * first)

    def hold(self, speed: float) -> bool:
        """Whether it does so under the errors that it must bear. Speed gives up to half."""
        plant, share = self.plant, np.clip(speed**-0.5, 0.5, 1)
        gain, delay = 1 + max(share * GAIN_MARGIN, 4 * plant.doubt), share * DELAY_MARGIN
        uneven = np.sqrt(gain) ** ((-1.0) ** np.arange(plant.actions))
        errors = [(gain, 0.0, 1.0), (1.1, delay, 1.0), (1.1, -delay, 1.0)]
        errors += [(1.0, 0.0, 1 + sign * share * LAG_MARGIN) for sign in (-1, 1)]
        variants = [plant.variant(*error) for error in errors] + plant.folds()
        variants += [plant.variant(uneven), plant.variant(1 / uneven)] * (plant.actions > 1)
        return all(map(self.is_stable, variants))

    def furthest(self, variant: Callable[[float], NDArray[Any]], errors: Iterable[float]) -> float:
        """The last of these errors before the loop first fails. The first is taken to be borne."""
        borne, *errors = errors
        for error in errors:
            if not self.is_stable(variant(error)):
                break
            borne = error
        return borne


def pinned(design: Design, plant: Plant, o: int, room: float) -> Design:
    """A copy in which limits hold an output this near to its usual value."""
    design, at = design.copy(), plant.usual[plant.actions + plant.columns[o]]
    design["aim"]["floor"][o], design["aim"]["ceiling"][o] = at - room, at + room
    return design


def _calmer(design: Design, plant: Plant, tuning: Floats, speed: float) -> Iterator[Floats]:
    """The tuning at this speed, and then ever calmer ones, in the order of their cost."""
    yield from (tuning + pace * FASTER for pace in np.arange(np.log(speed), 0, -0.1))
    yield (tuning := tuning + np.log(min(speed, 1)) * FASTER)
    judge, ways = Judge(plant), (tuning + np.outer(SLOWINGS, way) for way in CALMER)
    yield from heapq.merge(*ways, key=lambda calmer: judge(tuned(design, plant, calmer)))


def made_safe(design: Design, plant: Plant, tuning: Floats, speed: float) -> Floats | None:
    """The tuning at this speed, calmed until its margins hold, or None if they never do.

    A bent plant must also be stable near each end of the log, and any against a limit that binds.
    """
    count, rough = len(plant.wishes.targets), plant.variant(1 + GAIN_ERROR, DELAY_ERROR)
    is_linear = all(map(plant.is_linear, range(count)))
    ends = [plant.resting(np.full(count, end)) for end in (-0.7, 0.7) if not is_linear]
    for calmer in _calmer(design, plant, tuning, speed):
        calm = tuned(design, plant, calmer)
        others = [Margins(calm, plant, start) for start in ends]
        others += [
            Margins(pinned(calm, plant, o, 0.01), plant) for o in range(count, len(plant.columns))
        ]
        if Margins(calm, plant).hold(speed) and all(other.is_stable(rough) for other in others):
            return calmer
    return None
