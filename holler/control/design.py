"""The numbers that the solver runs on: a plant, the user's wishes and a tuning, as one C struct."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from holler.control._solver import DESIGN, KNOTS, POINTS
from holler.control.plant import Plant
from holler.data.arrays import Floats
from holler.data.faults import KNOWN_CODES

Design = NDArray[Any]  # one DESIGN
PLANS_A_PACE = 24  # at least: more cost time, and gain nothing on an oversampled plant
KNOT_POINTS = (0, 1, 2, 4, 6, 9, 12, 16, 21, 27)  # where among the points each move starts
CAUTION = 1e4  # a limit's weight against a target's: more is firmer, and moves more near it
LEAP = 0.5  # in half ranges: the least change in one sample that counts as a spike
FLICKER = 6  # standard deviations of noise that two readings at rest seldom differ by
NO_LIMIT = 1e9

# A tuning is four logarithms: the price of a move, the damping, and the filter's readiness to
# believe in a change of load and in a drift. Each is relative to the plant's pace.
FASTER = np.array([-4.0, -1.0, 2.0, 1.0])  # the change that makes a loop about e times as fast


def untuned(plant: Plant) -> Design:
    """Everything but the tuning and the limits."""
    design, model, m = np.zeros((), DESIGN), plant.model, plant.actions
    count, wishes = len(plant.columns), plant.wishes
    design["actions"], design["signals"], design["outputs"] = m, len(plant.signals), count
    design["pace"], design["caution"] = plant.pace, CAUTION
    design["codes"][: len(KNOWN_CODES)] = KNOWN_CODES
    design["response"][:count] = plant.realised(plant.laws)

    quickest = plant.paces.min()
    hold = max(1, quickest / PLANS_A_PACE, min(quickest / 2, plant.leads.min() / PLANS_A_PACE / 2))
    hold = design["hold"] = 2 ** int(np.log2(hold))
    horizon = max(6 * plant.paces.max(), min(max(plant.memories), 20 * plant.paces.max()))
    design["times"] = hold * _grid((horizon + plant.delay - plant.leads.min()) / hold)
    design["knots"] = [*design["times"][list(KNOT_POINTS[:KNOTS])], 2**30]

    for i in range(m):
        rate = min(wishes.rates[i] * (1 - 1e-12), 1e300)  # so that rounding cannot pass it
        curved = [
            (o, law.sources.index(i))
            for o, law in enumerate(plant.laws[: len(wishes.targets)])
            if i in law.sources and law["input_bends"][law.sources.index(i)].any()
        ]
        place = curved[0] if curved else (-1, -1)
        bounds = wishes.low[i], wishes.high[i]
        design["actuator"][i] = (
            model.centre[i],
            model.scale[i],
            *bounds,
            rate,
            plant.usual[i],
            0,
            *place,
        )

    def sensor(signal: int, leap: float) -> tuple[float, ...]:
        return plant.read.index(signal - m), model.centre[signal], model.scale[signal], leap

    for i, signal in list(enumerate(plant.signals))[m:]:
        design["disturbance"][i] = sensor(signal, 2.5)  # it may step across its whole range
    for o, column in enumerate(plant.columns):
        readings = plant.table[m + column]
        largest = np.quantile(np.abs(np.diff(readings)), 0.999)
        design["sensor"][o] = sensor(m + column, max(LEAP, 2 * largest))
        aim = design["aim"][o]
        aim["target"] = o if o < len(wishes.targets) else -1
        aim["least"], aim["most"] = -np.inf, np.inf
        aim["floor"], aim["ceiling"] = -NO_LIMIT, NO_LIMIT
        aim["margin"] = NO_LIMIT  # so that no trial's own limits are ever backed off
        aim["lead"], aim["pace"] = plant.leads[o], plant.paces[o]
        aim["span"] = plant.paces[o] + plant.delays[o].max()
        aim["grain"] = np.diff(np.unique(readings)).min()
        aim["flicker"] = max(FLICKER * plant.noise[o], 1.5 * aim["grain"])
    return design


def _grid(horizon: float) -> NDArray[Any]:
    """Times from 0 to past the horizon, whose steps are powers of two that grow evenly."""
    for growth in np.arange(0, 1, 0.01):
        steps = 2 ** (growth * np.arange(POINTS)).astype(int)
        if steps.sum() >= horizon:
            break
    return np.append(0, np.cumsum(steps))


def tuned(design: Design, plant: Plant, tuning: Floats) -> Design:
    """A copy with this tuning."""
    design, count = design.copy(), len(plant.columns)
    effort, damping, load, drift = np.exp(tuning)
    strengths = np.sum(np.abs(plant.responses[0, : plant.span]).max(axis=0) ** 2, axis=0)
    strengths = np.maximum(strengths, 0.1 * strengths.max())
    design["actuator"]["effort"][: plant.actions] = effort * strengths
    design["damping"] = damping * plant.pace
    responses = design["response"][:count]
    responses["noise"] = plant.noise**2
    effects = [2 * law.load_effect(pace) for law, pace in zip(plant.laws, plant.paces, strict=True)]
    responses["load_noise"] = (plant.noise * load / plant.paces / effects) ** 2
    responses["drift_noise"] = (plant.noise * drift / plant.paces) ** 2
    return design


def limited(design: Design, plant: Plant, ranges: Floats, limits: dict[int, Floats]) -> Design:
    """A copy with the targets that may be set, and limits by output, all in the log's units."""
    design = design.copy()
    aims = design["aim"]
    aims["least"][: len(ranges)], aims["most"][: len(ranges)] = ranges.T
    for o, ends in limits.items():
        sensor = design["sensor"][o]
        states = np.clip((ends - sensor["centre"]) / sensor["scale"], -NO_LIMIT, NO_LIMIT)
        aims["floor"][o], aims["ceiling"][o] = states
        aims["margin"][o] = plant.margins[o]
    return design
