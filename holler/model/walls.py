"""End stops and saturations: values that a variable reaches again and again, and never passes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.model.records import CONTACT, Records
from holler.model.steps import Steps

FEWEST_LEVELS = 20  # a variable with fewer is a switch or a count, whose ends are ordinary values
BLURRED = 0.03  # of the rows; fewer that stop for no known reason are left to the instances


class Wall(NamedTuple):
    variable: int
    side: float
    touching: NDArray[np.bool_]


def find_walls(steps: Steps) -> tuple[list[Wall], NDArray[np.bool_]]:
    """The ends of the data that might be walls, and the rows that touch none of them."""
    walls, free = [], np.ones(len(steps.nexts), bool)
    moving = (steps.levels >= FEWEST_LEVELS) & ~steps.settings
    for variable, values in enumerate(steps.nexts.T):
        if moving[variable]:
            for side in (-1.0, 1.0):
                touching = side * values > 1 - 1e-12
                # The trend is learned from the free rows, so enough of them must be left.
                if np.count_nonzero(touching) >= 2 and np.mean(free & ~touching) > 0.2:
                    walls.append(Wall(variable, side, touching))
                    free &= ~touching
    return walls, free


def fit_contacts(walls: list[Wall], expected: Floats, nexts: Floats, noise: Floats) -> Records:
    """What each wall does to steps that were ``expected`` to pass it: a stop, or a bounce."""
    contacts, expected = [], expected.copy()
    # Commonest first, so that a wall gets no blame for another that was hit at the same time.
    for variable, side, touching in sorted(walls, key=lambda wall: -wall.touching.sum()):
        hits = touching & (side * expected[:, variable] > 1 + noise[variable])
        if np.count_nonzero(hits) < 2:
            continue
        for output, (free, actual) in enumerate(zip(expected[hits].T, nexts[hits].T, strict=True)):
            # A wall's own effect shows in nearly every hit.
            if output == variable or np.quantile(np.abs(actual - free), 0.3) <= noise[output]:
                continue
            keep = np.clip(np.cov(free, actual)[0, 1] / (free.var(ddof=1) + 1e-12), -1, 1)
            if np.var(actual - keep * free) < np.mean((actual - free) ** 2) / 4:
                contacts.append((variable, output, side, keep, np.mean(actual - keep * free)))
                expected[hits, output] = actual
        contacts.append((variable, variable, side, 0.0, side))
        expected[hits, variable] = side
    return np.array(contacts, CONTACT)


def with_blurred(
    walls: list[Wall], contacts: Records, free: NDArray[np.bool_]
) -> tuple[Records, NDArray[np.bool_]]:
    """Add a plain stop at each wall that is often touched, though no step was sure to pass it.

    Noise blurs such a wall, as demand does an empty stock, into a bend. So its rows are set free.
    """
    stops = contacts.tolist()
    proven = contacts[["variable", "side"]].tolist()
    for variable, side, touching in walls:
        if (variable, side) not in proven and touching.mean() > BLURRED:
            stops.append((variable, variable, side, 0.0, side))
            free = free | touching
    return np.array(stops, CONTACT), free
