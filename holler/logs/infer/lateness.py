"""Tell from the readings whether each row holds the action taken from it, or the one before."""

import numpy as np

from holler.data.arrays import Floats

_ENOUGH = 30  # steps, below which the readings cannot tell


def action_comes_late(
    states: Floats, changes: Floats, own: Floats, following: Floats, earlier: Floats, hinted: bool
) -> bool:
    """Whether each row holds the action that led to it, not the one taken from it.

    An action cannot move the state before it is taken. So if changes follow the next row's action
    and not their own row's, it was logged late, unless a controller chose it from those changes.
    A controller gives itself away: the state, its last action and the `earlier` change foretell it.
    Where blank cells have `hinted` at it, it is enough that the readings do not disagree.
    """
    if len(states) < _ENOUGH + 5 * (states.shape[1] + own.shape[1]):
        return hinted
    states, changes, own, following, earlier = map(
        _standardised, (states, changes, own, following, earlier)
    )

    def unexplained(targets: Floats, *inputs: Floats) -> Floats:
        design = np.column_stack([states, *inputs])
        weights = np.linalg.lstsq(design.T @ design, design.T @ targets, rcond=1e-13)[0]
        rest = targets - design @ weights
        return np.mean(rest**2, axis=0) + 1e-9

    with_both = unexplained(changes, own, following)
    needs_own = (1 - with_both / unexplained(changes, following)).max()
    needs_following = (1 - with_both / unexplained(changes, own)).max()
    if hinted:
        return bool(needs_own < max(needs_following, 0.2))
    is_free = unexplained(own).min() > 0.5
    is_random = (unexplained(following, own, earlier) / unexplained(following)).min() > 0.9
    return bool(is_free and is_random and needs_following > 0.5 and needs_own < 0.1)


def _standardised(values: Floats) -> Floats:
    values = values / np.maximum(np.abs(values).max(axis=0), 1e-300)
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 1e-12, spread, 1)
