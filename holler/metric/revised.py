"""The published recipe, changed until it rescues Fitted R-max as the paper says that it does.

Triplets and LogDet updates are still its only learning. It starts from the identity and calls the
more related step closer, as §3.3 does, so W grows until unrelated steps are a margin apart.
docs/papers/mountain-car.md shows what is lost without each change.
"""

import numpy as np

from holler.data.arrays import Floats
from holler.data.faults import Mask
from holler.data.transitions import Transitions
from holler.index.kdtree import KDTree
from holler.metric.breadth import MODEL_BREADTH
from holler.metric.paper import Settings, near_in_time, numbered_actions, triplets
from holler.metric.sample import Indices
from holler.metric.update import triangular, update

_GAP = 0.5  # in relatedness; closer calls would ask for a margin between steps that are alike
_RATE = 0.005  # η times a triplet's squared lengths: more grows a small column sooner, but jitters
_AT_ONE_RATE = 100  # triplets, over which W changes too little to measure their lengths anew
_NEAREST = 5  # more reach past fine detail, and fewer leave the kernel too wide
_STRETCH, _TURNS = 500, 15  # each stage takes this many stretches of the log, round and round
_MARGIN = MODEL_BREADTH * 2 / 3  # its final length: more sharpens the kernel, at a cost in steps


def learn(log: Transitions, chosen: Mask) -> tuple[Floats, int]:
    """Return G and the number of triplets behind it."""
    actions, moves = numbered_actions(log, chosen), log.changes
    usable = np.flatnonzero(actions >= 0)[: _STRETCH * _TURNS]
    stretches = np.array_split(usable, max(1, round(len(usable) / _STRETCH)))
    factor, seen = np.eye(moves.shape[1]), 0
    for neighbours, along in _STAGES:
        places = log.observations + along * moves
        for anchors in (stretches * _TURNS)[:_TURNS]:
            others = neighbours(log, actions, anchors, factor)
            steps = triplets(moves, factor, anchors, others, _GAP)
            pairs = places[steps[:, :1]] - places[steps[:, 1:]]
            for some in np.split(pairs, range(_AT_ONE_RATE, len(pairs), _AT_ONE_RATE)):
                factor = update(factor, some, _rates(some @ factor.T))
            seen += len(pairs)
    if not seen:
        raise ValueError(
            "there is no triplet to learn from: the revised recipe needs an action whose moves "
            "clearly differ from place to place"
        )
    return triangular(factor) * _MARGIN, seen


def _rates(pairs: Floats) -> Floats:
    """η relative to each triplet's size, so that W grows at one pace whatever its scale."""
    sizes = np.sum(pairs**2, axis=(1, 2))
    return _RATE / np.where(sizes > 0, sizes, np.inf)


def _in_time(log: Transitions, actions: Indices, anchors: Indices, factor: Floats) -> Indices:
    return near_in_time(log, actions, anchors, Settings().num_pts)


def _in_space(log: Transitions, actions: Indices, anchors: Indices, factor: Floats) -> Indices:
    """The anchors nearest to each that took the same action, or itself where they are too few."""
    others = np.empty((len(anchors), _NEAREST), dtype=np.intp)
    for action in np.unique(actions[anchors]):
        alike = actions[anchors] == action
        rows = anchors[alike]
        points = log.observations[rows] @ factor.T
        found = KDTree(points).query(points, k=_NEAREST + 1)[1][:, 1:]
        others[alike] = rows[np.where(found < len(rows), found, np.arange(len(rows))[:, None])]
    return others


# Where a stage seeks neighbours, and how far along its move it places a step. Noise moves back to
# its mean, so its start foretells its move, but its midpoint does not. Once that has discounted
# it, there is a metric to find the nearest steps by, and their starts show fine detail.
_STAGES = ((_in_time, 0.5), (_in_space, 0.0))
