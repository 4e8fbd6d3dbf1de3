"""What each sensor is good for: which outcomes of a step are predicted worse without it.

The metric's weights do not say. They stretch a column for its fine detail, and are all equal where
no shape predicts better than a round one.
"""

from collections.abc import Sequence

import numpy as np

from holler.data.arrays import Floats
from holler.data.faults import Mask, sound_steps
from holler.data.transitions import Transitions
from holler.metric.sample import Sample, in_runs, products, squares, standardised

_MOST_STEPS = 10_000
_STRETCHES, _FOLDS = 30, 5  # whole stretches are held out: a lone row is given away by the next
_ROWS_A_TERM, _MOST_TERMS = 8, 300
_KNOTS = (0.02, 0.1, 0.35, 0.65, 0.9, 0.98)  # quantiles; the outer ones catch a rare ending
_RIDGE = 1e-4
_FLOOR = 1e-3  # of an outcome's variance, added to each error: less is not worth a sensor
# A gain counts from this share and this many standard errors. Lower bars would credit luck.
_LEAST, _CLEAR = 0.02, 3.0


def uses(log: Transitions, columns: Sequence[int]) -> Floats:
    """The share of the held-out error that each column removes, given the others and the actions.

    There is a row for each of the columns. In it are each one's change, the reward and the ending.
    """
    rows = in_runs(sound_steps(log), _MOST_STEPS)
    steps = Sample.of(log, rows)
    before, changes = steps.states[:, columns], steps.changes[:, columns]
    rewards = steps.rewards[-1] if steps.rewards else np.zeros(len(rows))
    effects = _shares(before, steps.controls, np.column_stack([changes, rewards]))
    # An ending follows from where the step leads.
    endings = _shares(before + changes, steps.controls, log.terminated[rows, None].astype(float))
    return np.hstack([effects, endings])


def _shares(values: Floats, actions: Floats, outcomes: Floats) -> Floats:
    outcomes = standardised(outcomes / np.maximum(np.abs(outcomes).max(axis=0), 1e-300))
    errors = np.array([_errors(*model, outcomes) for model in _models(values, actions)]) + _FLOOR
    # Each set of columns gets the model that suits it best.
    best = errors.mean(axis=2, keepdims=True).argmin(axis=0, keepdims=True)
    errors = np.take_along_axis(errors, best, axis=0)[0]
    shares = 1 - errors[0].mean(axis=0) / errors[1:].mean(axis=1)
    gains = np.log(errors[1:] / errors[0])  # so that no one stretch decides
    clear = gains.mean(axis=1) > _CLEAR * gains.std(axis=1) / np.sqrt(_STRETCHES)
    return np.where(clear & (shares >= _LEAST), shares, 0.0)


def _models(values: Floats, actions: Floats) -> list[tuple[Floats, Mask]]:
    """Ever richer tables of terms, each with which of its terms need each column."""
    (count, width), own = values.shape, np.eye(values.shape[1])
    none, room = np.zeros((width, actions.shape[1])), min(count // _ROWS_A_TERM, _MOST_TERMS)
    groups = [(np.hstack([values, actions]), np.hstack([own, none]))]
    if width * len(_KNOTS) <= room:
        hinges = [np.maximum(values, knots) for knots in np.quantile(values, _KNOTS, axis=0)]
        groups.append((np.hstack(hinges), np.tile(own, len(hinges))))
    if width * (width + 1) // 2 + none.size <= room:
        # The same products of 2 for a column and 1 for the rest pass 1 where they need it.
        marks = squares(1 + own), products(1 + own, 1 + none)
        terms = squares(values), products(values, actions)
        groups.append((np.hstack(terms), np.hstack(marks) - 1))
    tables, needs = zip(*groups, strict=True)
    return [
        (standardised(np.hstack(tables[:end])), np.hstack(needs[:end]) > 0)
        for end in range(1, len(groups) + 1)
    ]


def _errors(terms: Floats, needs: Mask, outcomes: Floats) -> Floats:
    """Held-out squared errors, with all columns and then without each, by stretch and outcome."""
    terms = np.column_stack([np.ones(len(terms)), terms])
    needs = np.pad(needs, ((1, 0), (1, 0)))
    stretches = np.arange(len(terms)) * _STRETCHES // len(terms)
    errors = np.zeros((len(needs), _STRETCHES, outcomes.shape[1]))
    for fold in range(_FOLDS):
        held = stretches % _FOLDS == fold
        known, asked = terms[~held], terms[held]
        inverse = np.linalg.inv(known.T @ known + _RIDGE * len(known) * np.eye(known.shape[1]))
        weights = inverse @ (known.T @ outcomes[~held])
        misses = outcomes[held] - asked @ weights
        totals = (stretches[held] == np.arange(_STRETCHES)[:, None]) * (_STRETCHES / len(terms))
        for error, out in zip(errors, needs, strict=True):
            # The fit without some terms follows from that with them, with no new regression.
            shift = np.linalg.solve(inverse[np.ix_(out, out)], weights[out])
            error += totals @ np.square(misses + asked @ inverse[:, out] @ shift)
    return errors
