"""Say in words how a log was understood, so that a wrong guess is seen."""

import numpy as np

from holler.data.transitions import Transitions, refresh_interval
from holler.logs import names
from holler.logs.infer.steps import StepFinder
from holler.logs.infer.timeline import is_even
from holler.logs.names import counted
from holler.logs.table import Column

_SAMPLE = 20_000  # steps that stand for a long log


def describe(steps: StepFinder, log: Transitions) -> str:
    """Return one line for each decision."""
    table, roles, timeline = steps.table, steps.roles, steps.roles.timeline
    episodes, terminated = len(log.episode_lengths), int(log.terminated.sum())
    marks = roles.episode + [column for flags in roles.flags.values() for column in flags]
    sensors, gaps = log.names or (), int(timeline.gaps.sum())
    lines = [
        ("format", f"{table.format}; {counted(len(steps.steps), 'row')}"),
        ("steps", f"{counted(len(log), 'transition')} in {counted(episodes, 'episode')}"),
        ("endings", f"{terminated:,} terminated, {episodes - terminated:,} timed out or cut"),
        ("state", names.listing(sensors)),
        ("next state", _listing(roles.next_state) or "the next row"),
        ("action", f"{_listing(roles.action)} ({_action_values(log)})"),
        ("reward", roles.reward.name if roles.reward else "none"),
        ("episodes by", _listing(marks)),
        ("time", _listing(timeline.columns) + f" ({counted(gaps, 'gap')})" * bool(gaps)),
        ("period", f"{log.period:g} s" if log.period else ""),
    ]
    for period in np.unique(log.periods[log.periods > 0]):
        angles = [name for name, p in zip(sensors, log.periods, strict=True) if p == period]
        lines.append(("angles", f"{names.listing(angles)} (a turn is {period:.4g})"))
    for reason in dict.fromkeys(roles.left_out.values()):
        columns = [name for name, why in roles.left_out.items() if why == reason]
        lines.append(("left out", f"{names.listing(columns)}: {reason}"))
    for name, changes in zip(sensors, log[:_SAMPLE].changes.T, strict=True):
        if rows := refresh_interval(changes):
            lines.append(("note", f"{name} is fresh only every {rows} rows, and held in between"))
        elif is_even(changes, 0.9, 0.2) and not timeline.columns:
            lines.append(("note", f"{name} rises evenly, as a clock does, but is read as a sensor"))
    actions = log.actions.reshape(len(log), -1).T
    for name, taken in zip(log.action_names or (), actions, strict=True):
        if (taken == taken[0]).all():
            lines.append(("note", f"{name} never changes, so the log cannot show what it does"))
    lines += [("note", note) for note in table.notes]
    return "\n".join(f"  {title:<12} {text}" for title, text in lines if text)


def _listing(columns: list[Column]) -> str:
    return names.listing([column.name for column in columns])


def _action_values(log: Transitions) -> str:
    if not log.discrete:
        return f"continuous, from {log.actions.min():.4g} to {log.actions.max():.4g}"
    labels = np.unique(log.actions).tolist()
    return f"{counted(len(labels), 'choice')}: {names.listing(list(map(repr, labels)), most=8)}"
