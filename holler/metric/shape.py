"""The shape of the default metric: LogDet updates on triplets of nearest neighbours."""

from functools import partial
from operator import itemgetter

import numpy as np

from holler.data.arrays import Floats
from holler.metric.neighbours import Examples
from holler.metric.update import update

_NEIGHBOURS = 10
_ANCHORS = 1000  # in each round
_STRIDES = (1.0,) * 7 + (0.7, 0.5, 0.3)  # how far each round may move the metric
_STRETCH, _MOST_STRETCHED = 12, 16
_CLEARLY_BETTER = 0.85  # the best of several starts wins a little by luck alone
_RADIUS = 0.3  # of a neighbourhood, beside a margin of 1: the hinge stops only wild steps


def starts(states: Floats) -> tuple[Floats, Floats]:
    """The factors that standardise and that whiten, without directions that never vary."""
    variances, axes = np.linalg.eigh(states.T @ states / len(states))
    real = variances > 1e-10 * variances[-1]
    variances, axes = variances[real], axes[:, real].T
    return axes, axes / np.sqrt(variances)[:, None]


def learn(examples: Examples, rng: np.random.Generator) -> tuple[Floats, int]:
    """Return G, of no particular scale, and the number of triplets behind it."""
    spacing = -(-len(examples) // _ANCHORS)
    plain, white = starts(examples.states)
    # Detail finer than a neighbourhood gives the updates no lead, so try each column stretched.
    width = plain.shape[1]
    stretches = 1 + (_STRETCH - 1) * np.eye(width) if width <= _MOST_STRETCHED else ()
    stretched = [plain * stretch for stretch in stretches]
    error = partial(_error, examples, anchors=examples[::spacing])
    tried = [(error(plain), plain), *((error(start), start) for start in (white, *stretched))]
    least, start = min(tried, key=itemgetter(0))
    if least > _CLEARLY_BETTER * tried[0][0]:
        least, start = tried[0]
    factor, count = start, 0
    for turn, stride in enumerate(_STRIDES if len(factor) > 1 else ()):
        pairs, weights = _triplets(examples, factor, examples[turn % spacing :: spacing])
        order = rng.permutation(len(pairs))
        order = order[weights[order] > 0]
        if order.size:
            rates = weights[order] * (stride * len(factor) / _RADIUS**2 / weights.sum())
            factor = update(factor, pairs[order], rates)
            count += order.size
    return (factor if error(factor) <= least else start), count


def _error(examples: Examples, factor: Floats, anchors: Examples) -> float:
    others = examples.nearest(factor, anchors, 3)[:, 1:]
    return float(np.mean((examples.outcomes[others].mean(axis=1) - anchors.outcomes) ** 2))


def _triplets(examples: Examples, factor: Floats, anchors: Examples) -> tuple[Floats, Floats]:
    """Pair each anchor's neighbours that help to predict it with those that harm.

    Return the differences (anchor − closer, anchor − farther), and how clear each case is.
    """
    others = examples.nearest(factor, anchors, _NEIGHBOURS + 1)[:, 1:]
    gaps = anchors.states[:, None] - examples.states[others]
    distances = np.sum((gaps @ factor.T) ** 2, axis=2)
    radii = np.maximum(distances.mean(axis=1, keepdims=True), 1e-300)  # squared, like distances
    votes = np.exp(-2 * distances / radii)
    votes /= votes.sum(axis=1, keepdims=True)
    misses = examples.outcomes[others] - anchors.outcomes[:, None]
    error = np.einsum("nk,nko->no", votes, misses)
    # How fast the squared error of the vote would grow with each neighbour's say in it.
    harms = votes * np.einsum("no,nko->nk", error, misses - error[:, None])
    ranks = np.argsort(np.round(harms, 14), axis=1, kind="stable")
    half = _NEIGHBOURS // 2
    chosen = (
        np.arange(len(anchors))[:, None, None],
        np.dstack([ranks[:, :half], ranks[:, : half - 1 : -1]]),
    )
    clarity = np.maximum(np.diff(harms[chosen])[..., 0] - 1e-12, 0)
    clarity /= np.sqrt(clarity.sum(axis=1, keepdims=True) + 1e-300)  # no anchor may shout
    gaps *= (_RADIUS / np.sqrt(radii))[..., None]
    return gaps[chosen].reshape(-1, 2, gaps.shape[2]), clarity.ravel()
