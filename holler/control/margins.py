"""Whether a loop is stable on plants that differ from the model, and calming it until it is."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holler.control.design import FASTER, Design, tuned
from holler.control.plant import Plant
from holler.control.trials import Trial, reachable_step
from holler.control.tuning import DELAY_ERROR, GAIN_ERROR, Judge
from holler.data.arrays import Floats

GAIN_MARGIN, DELAY_MARGIN, LAG_MARGIN = 0.5, 0.2, 0.15  # that a loop must be stable under
CALMER = np.array([-FASTER, [0, 0, -3, -3], [4, 2, 0, 0]])  # all, the filter alone, the moves alone
SLOWINGS = (0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.4, 1.8, 2.4)


class Margins:
    """Whether a loop comes to rest on plants that differ from the model."""

    def __init__(self, design: Design, plant: Plant, start: Floats | None = None) -> None:
        """The trial is a small step from ``start``, by default the log's usual signals."""
        self.design, self.plant = design, plant
        start = plant.usual if start is None else start
        count, n = len(plant.wishes.targets), 30 * plant.span
        rest = start[plant.aimed]
        change = reachable_step(plant, np.linspace(1, -0.5, count), 0.1)[0]
        change *= -1 if rest[0] > 0 else 1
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
