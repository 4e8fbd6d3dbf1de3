"""The default recipe: drop junk, learn a shape, check it, and choose a breadth."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from holler.data.arrays import Floats
from holler.data.faults import Mask
from holler.data.transitions import Transitions, refresh_interval
from holler.metric import shape
from holler.metric.breadth import MODEL_BREADTH, breadth
from holler.metric.columns import FEWEST_STEPS, sift
from holler.metric.evidence import Regression, tamed
from holler.metric.neighbours import Examples
from holler.metric.sample import Indices, Sample, standardised
from holler.metric.update import triangular

_MOST_STEPS = 5000
_DETAIL = 1.2  # the extra weight of what a linear model misses
_STATE_SHARE, _PAYOFF_SHARE = 0.015, 0.1  # what their errors weigh, beside those in the changes


class Learned(NamedTuple):
    """G, and the account of how it came about."""

    factor: Floats
    triplets: int
    dropped: dict[int, str]
    errors: dict[str, float]


class Selection(NamedTuple):
    """The columns that carry state, and the rows on which their shape is to be learned."""

    log: Transitions
    sound: Mask
    rows: Indices
    steps: Sample
    kept: Indices
    dropped: dict[int, str]
    rng: np.random.Generator


def select(log: Transitions, sound: Mask, chosen: Mask, seed: int | None) -> Selection:
    """Sample the chosen steps. The other sound ones only help to tell state from junk."""
    rng = np.random.default_rng(seed)
    rows = np.flatnonzero(chosen)
    if len(rows) < FEWEST_STEPS:
        raise ValueError(
            f"the log is too short to learn from: it has {len(rows)} transitions, "
            f"and at least {FEWEST_STEPS} are needed"
        )
    (kept, dropped), steps = sift(log, sound)
    if len(rows) > _MOST_STEPS:
        rows = np.sort(rng.choice(rows, _MOST_STEPS, replace=False))
    if not len(steps) == len(rows) == np.count_nonzero(sound):
        steps = Sample.of(log, rows)
    kept = kept[steps.states[:, kept].any(axis=0)]
    if not steps.changes[:, kept].any() and not (kept.size and steps.rewards):
        raise ValueError(
            "there is no state to learn from: every column is noise or a clock, or never moves"
        )
    for column in np.setdiff1d(np.arange(len(steps.scales)), [*kept, *dropped]):
        dropped[int(column)] = "nearly constant"
    return Selection(log, sound, rows, steps, kept, dropped, rng)


def learn(selection: Selection) -> Learned:
    """Find the shape and the breadth. The same selection always gives the same ones."""
    log, sound, rows, steps, kept, dropped, rng = selection
    # An order of the columns' own making, so that not even rounding depends on theirs.
    kept = kept[np.argsort(np.abs(steps.states[:, kept]).sum(axis=0), kind="stable")]
    # A slow sensor's repeats are no readings, so its changes are not there to be predicted.
    fresh = [
        c for c, moves in enumerate(log[:_MOST_STEPS].changes.T) if not refresh_interval(moves)
    ]
    targets = kept[np.isin(kept, fresh)]
    changes = standardised(steps.changes[:, targets if steps.changes[:, targets].any() else kept])
    # A fifth of the rows, in eight stretches: a lone row would be given away by the next.
    held = np.arange(len(steps)) * 40 // len(steps) % 5 == 2

    examples = Examples.of(steps, kept, changes)
    plain = shape.starts(examples.states)[0]
    payoffs = [log.terminated[rows], *steps.rewards]
    lessons = _enriched(Examples.of(steps, kept, tamed(changes)), payoffs, plain, held)
    factor, triplets = shape.learn(lessons[~held], deepcopy(rng))
    learned, baseline = (_error(examples, candidate, held) for candidate in (factor, plain))
    if baseline < learned:
        factor, learned = plain, baseline

    eventful = log.terminated.any() or (log.rewards is not None and np.ptp(log.rewards[sound]) > 0)
    full = np.zeros((len(factor), len(steps.scales)))
    full[:, kept] = factor * (MODEL_BREADTH / breadth(steps, kept, factor, bool(eventful)))
    full[:, np.sort(kept)] = triangular(full[:, np.sort(kept)])
    errors = {"learned": learned, **_baselines(steps, changes, held)}
    return Learned(full / steps.scales, triplets, dict(dropped), errors)


def _error(examples: Examples, factor: Floats, held: Mask) -> float:
    return examples[~held].error(factor, examples[held])


def _baselines(steps: Sample, changes: Floats, held: Mask) -> dict[str, float]:
    examples = Examples.of(steps, np.arange(len(steps.scales)), changes)
    varying = steps.states.any(axis=0)
    units = {"standardised": 1.0 * varying, "euclidean": steps.scales / steps.scales[varying].max()}
    return {name: _error(examples, np.diag(scales), held) for name, scales in units.items()}


def _enriched(examples: Examples, payoffs: list[Any], plain: Floats, held: Mask) -> Examples:
    """Add to the outcomes what matters more to an agent than its share of the error shows.

    A column may bear on no change, like a cart's position, and still decide the value: so rewards,
    endings and the state itself get a small weight. And fine detail, which is what limits an agent
    once it has plenty of data, hides in a short log behind the linear trend.
    """
    known, asked = np.flatnonzero(~held), np.flatnonzero(held)
    nearest = known[examples[~held].nearest(plain, examples[held], 1)[:, 0]]

    def error(values: Floats) -> float:
        return float(np.sum((values[nearest] - values[asked]) ** 2)) + 1e-6

    def weighted(values: Floats, share: float) -> Floats:
        return values * np.sqrt(min(1.0, share * error(examples.outcomes) / error(values)))

    groups = [
        examples.outcomes,
        weighted(examples.states, _STATE_SHARE),
        tamed(weighted(standardised(np.column_stack(payoffs) * 1.0), _PAYOFF_SHARE)),
        _DETAIL * Regression(examples.states).residuals(examples.outcomes),
    ]
    return Examples(examples.states, examples.actions, np.hstack(groups))
