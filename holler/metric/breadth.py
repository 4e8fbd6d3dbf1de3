"""How far one step's lesson carries.

An agent has to tell its actions apart. So it may lump states together until that blurs a step's
outcome by a fair part of what a change of action does to it. This distance belongs to the
dynamics: it is much the same whether the log roamed widely or stayed near its start.
"""

import numpy as np
from scipy.spatial.distance import cdist

from holler.data.arrays import Floats
from holler.metric.neighbours import Examples
from holler.metric.sample import Indices, Sample, rms

MODEL_BREADTH = 0.03  # of Fitted R-max's kernel, in the paper and by default

_BLUR = 0.32  # that fair part
_OVERREACH = 1.5  # a kernel is broader, since an agent leans on the nearest instances within it
_ANCHORS, _OTHERS = 250, 1000
_FEWEST_PAIRS = 100
_FEWEST_CELLS, _MOST_CELLS = 75, 750
_NEAREST = 2.0**-12  # the radius of the first ring, in standard deviations
_RINGS_PER_OCTAVE, _RINGS = 8, 104


def breadth(steps: Sample, columns: Indices, factor: Floats, eventful: bool) -> float:
    """The breadth of a Gaussian kernel under G, for these columns.

    A log is `eventful` if it has endings or unequal rewards. Values then differ within the region
    that it covers, however plain the dynamics, so the kernel must divide that region.
    """
    points = steps.states[:, columns] @ factor.T
    sides = 4 * np.linalg.svd(points, compute_uv=False) / np.sqrt(len(points))
    reach, scatter = _lengths(steps, columns, factor)
    # The cost of exploring grows as the power of the dimension, so more blur is worth bearing.
    wanted = _OVERREACH * max(reach, scatter) * max(1, len(factor) / 2) ** 1.5
    widest = max(_cell(sides, _FEWEST_CELLS), scatter / 2) if eventful else 2 * sides[0]
    return float(max(min(wanted, widest), _cell(sides, _MOST_CELLS)))


def _cell(sides: Floats, count: int) -> float:
    """The size of cube that divides a box, with its longest sides first, into `count` cells."""
    volumes = np.cumsum(np.log(sides + 1e-300))  # a side shorter than the cube counts once
    return float(np.exp(((volumes - np.log(count)) / np.arange(1, len(sides) + 1)).max()))


def _lengths(steps: Sample, columns: Indices, factor: Floats) -> tuple[float, float]:
    """The distance at which blur sets in, and that between two actions' outcomes from one state."""
    points, moves = steps.states[:, columns] @ factor.T, steps.changes[:, columns] @ factor.T
    spread = float(np.linalg.norm(rms(points)))
    examples = Examples.of(steps, columns, moves)
    rows = np.arange(len(steps))
    left, right = (rows[:: -(-len(rows) // most)] for most in (_ANCHORS, _OTHERS))
    different = (left[:, None] != right).ravel()

    def gaps(values: Floats) -> Floats:
        """The distance within each pair of different rows."""
        return cdist(values[left], values[right]).ravel()[different]

    distances = gaps(points) + 1e-9 * spread
    rings = np.ceil(_RINGS_PER_OCTAVE * np.log2(distances / spread / _NEAREST))
    rings = rings.clip(0, _RINGS - 1).astype(np.intp)
    if steps.labels is None:  # `examples` has taken the action's effect out of its outcomes
        alike = unlike = np.ones(len(rings), dtype=bool)
    else:
        alike = gaps(examples.actions) < 1
        unlike = ~alike if not alike.all() else alike
    least = 1e-3 * np.linalg.norm(rms(moves)) + 1e-12 * spread
    blur = _typical(rings[alike], gaps(examples.outcomes)[alike] + least)
    effect = _typical(rings[unlike], gaps(moves)[unlike] + least)
    ring = np.argmax(np.append(blur[:-2] > _BLUR * effect[:-2], True))
    # The log may be too narrow for blur to set in, but blur grows in step with distance.
    radius = _typical(rings[alike], distances[alike])[ring] * np.exp(1 / len(factor))
    reach = radius * _BLUR * effect[ring] / blur[ring]
    return float(reach), float(effect[0])


def _typical(rings: Indices, values: Floats) -> Floats:
    """The geometric mean of the values within each radius, which a collision cannot sway.

    A radius that holds too few pairs takes the mean of the first that holds enough.
    """
    counts, sums = (np.cumsum(np.bincount(rings, w, _RINGS)) for w in (None, np.log(values)))
    first = np.searchsorted(counts, min(_FEWEST_PAIRS, counts[-1]))
    enough = np.maximum(np.arange(_RINGS), first)
    return np.exp(sums[enough] / np.maximum(counts[enough], 1))
