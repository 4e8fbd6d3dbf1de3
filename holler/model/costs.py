"""What the graph's model costs to run, in nanoseconds of a present-day core.

A plan is kept short by these estimates and never by a clock, so that it repeats exactly.
"""

import numpy as np

from holler.model.records import DynamicsArrays

LEAF, SPREAD = 48, 1.7  # points in a leaf of a kd-tree, and the leaves searched for each dimension
THIN = 0.1  # a column with under this share of the widest spread does not slow a search
COORDINATE, NEIGHBOUR, TERM, STEP = 0.1, 50.0, 1.5, 40.0


def search_cost(points: int, dim: int, width: int, neighbours: int) -> float:
    """Finding and weighing neighbours, among points of ``width`` numbers that fill ``dim``."""
    scanned = min(points, (LEAF + neighbours) * SPREAD**dim)
    return COORDINATE * width * (scanned + 2 * width) + NEIGHBOUR * neighbours


def instances_cost(model: DynamicsArrays) -> float:
    """Consulting the instances."""
    if not (similar := model.outputs["similar"].max()):
        return 0.0
    spreads, (points, width) = model.keys.std(axis=0), model.keys.shape
    return search_cost(points, int(np.sum(spreads > THIN * spreads.max())), width, similar)


def step_cost(model: DynamicsArrays) -> float:
    """One step of ``dynamics.h``."""
    terms = STEP + TERM * (len(model.terms) + len(model.ending_terms))
    endings = search_cost(len(model.endings), len(model.variables), model.endings.shape[1], 0)
    return terms + instances_cost(model) + endings / 2
