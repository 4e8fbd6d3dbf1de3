"""Between ``Transitions`` and the rows of doubles that C stores (``csrc/runtime/experience.h``)."""

import numpy as np

from holler.data.arrays import Floats
from holler.data.stored import Exchange
from holler.data.task import require_transitions
from holler.data.transitions import Transitions, extremes_of, replaced
from holler.runtime import columns, screening
from holler.runtime.spaces import LARGEST, Actions, Observations, require_usable


def _require_numbers(log: Transitions, space: object) -> None:
    require_transitions(log)
    if log.actions.dtype.kind not in "biuf":
        raise ValueError(
            f"the log's actions are words ({', '.join(np.unique(log.actions)[:5])}): "
            f"replace each with its number in {space}"
        )


def admit(
    log: Transitions, observations: Observations, actions: Actions, keep_faults: bool
) -> Floats:
    """Lay a log out for an agent, if it fits the spaces, which then keep what it says of columns.

    Steps with a fault code are left out, unless the agent will ``keep_faults`` from its model.
    """
    log = _aligned(log, observations, actions)
    faults = screening.faults_in(log, observations, actions)
    sound, kept = np.ones((2, len(log)), bool)
    for fault in faults:
        sound[fault.rows] = False
        kept[fault.rows] &= keep_faults and fault.part != "action"
    part = log if kept.all() else log[kept]
    chosen = actions.flatten_batch(part.actions, "the log's action")
    outcome = np.asarray(part.rewards), part.terminated, part.truncated
    rows = np.column_stack([part.observations, part.next_observations, chosen, *outcome])
    rows = require_usable(np.ascontiguousarray(rows), "a value in the log")

    if screening.far_outside(observations, extremes_of(log)).any():
        # What an env shows once it has terminated need not be a state.
        seen = np.vstack([log.observations[sound], log.next_observations[sound & ~log.terminated]])
        what, stray = "the log's observations", screening.STRAY_READINGS
        screening.require_within(observations, seen, what, stray)
    done = chosen[sound[kept]] + actions.start
    screening.require_within(actions, done, "the log's actions", screening.STRAY_ACTIONS)
    screening.report(faults, log)
    observations.names, observations.periods = log.names, log.periods
    actions.names = log.action_names
    return rows


def _aligned(log: Transitions, observations: Observations, actions: Actions) -> Transitions:
    """The log with its columns in the agent's order, and with all that is known of them."""
    _require_numbers(log, actions.space)
    if log.rewards is None:
        raise ValueError("the log has no rewards, and an agent needs them, or Agent's reward=fn")
    if (width := log.observations.shape[1]) != observations.size:
        raise ValueError(
            f"the log has {width} state columns{f' {log.names}' if log.names else ''}, but the "
            f"agent's observations have {observations.size} {observations.names or ''}".rstrip()
        )
    chosen = log.actions[:, None] if log.discrete else log.actions
    if chosen.shape[1] != actions.size:
        raise ValueError(
            f"the log's action has shape {log.actions.shape[1:]}, but the space is {actions.space}"
        )
    seen = columns.order(observations.names, log.names, "the log")
    # A choice among labels is the same whatever its column is called.
    named = None if actions.discrete else log.action_names
    done = columns.order(actions.names, named, "the log's action")
    ours, theirs = observations.periods, log.periods[seen]
    if not np.allclose(ours * (theirs > 0), theirs * (ours > 0), rtol=1e-3, atol=0):
        raise ValueError(
            f"the log's columns have the periods {theirs.tolist()}, but the agent's have "
            f"{ours.tolist()}: convert its angles to the same units"
        )
    readings = {"observations": log.observations, "next_observations": log.next_observations}
    moved = {} if seen == slice(None) else {key: old[:, seen] for key, old in readings.items()}
    return replaced(
        log,
        **moved,
        actions=chosen[:, done],
        names=columns.merged(observations.names, log.names, "the log"),
        periods=np.where(ours > 0, ours, theirs),
        action_names=columns.merged(actions.names, named, "the log's action") or log.action_names,
    )


def from_rows(rows: Floats, observations: Observations, actions: Actions) -> Transitions:
    """Give rows back as a log."""
    size = observations.size
    chosen = rows[:, 2 * size : -3]
    return Transitions(
        rows[:, :size],
        actions.unflatten_batch(chosen) if actions.discrete else chosen,
        rows[:, size : 2 * size],
        rewards=rows[:, -3],
        terminated=rows[:, -2] != 0,
        truncated=rows[:, -1] != 0,
        names=observations.names,
        periods=observations.periods,
        action_names=actions.names,
    )


def exchange_rows(io: Exchange, rows: Floats, n_actions: int) -> Floats:
    """Save or load the transitions of an agent with discrete actions."""
    rows = io("rows", rows, None, within=(-LARGEST, LARGEST))
    if not np.isin(rows[:, -4], range(n_actions)).all():
        raise ValueError("a saved action is not in the action space")
    return rows
