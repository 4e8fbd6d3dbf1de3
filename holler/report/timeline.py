"""Sensors, actions and rewards over time: of a log, or of one episode."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from holler.data.transitions import Transitions
from holler.report import figures
from holler.report.formatting import clock, count, shortened
from holler.report.page import Picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_SENSORS, _MOST_ACTIONS, _MOST_LABELS = 12, 4, 6
_BANDS = 1000  # a longer log is drawn as the range in each band, so that no spike is lost
_MOST_ENDS = 200  # more lines than this would hide the readings


@figures.style()
def timeline(log: Transitions) -> "Figure":
    """Draw one strip for each column. Episodes lie end to end."""
    if not len(log):
        raise ValueError("there are no steps to plot")
    frame, width = log.to_frame(), log.observations.shape[1]
    actions = list(frame.columns[2 : 2 + width + log.actions[0].size][width:])
    strips = [(name, figures.BLUE) for name in frame.columns[2 : 2 + width][:_MOST_SENSORS]]
    strips += [(name, figures.VERMILION) for name in actions[:_MOST_ACTIONS]]
    hidden = width + len(actions) - len(strips)
    strips += [(frame.columns[-3], figures.PALETTE[2])] * (log.rewards is not None)
    step, unit = clock(len(log), log.period)
    times = np.arange(len(log) + 1) * step

    title = f"{count(len(log), 'step')} in {count(len(log.episode_lengths), 'episode')}"
    title += f", with {count(hidden, 'column')} not shown" * bool(hidden)
    ends = np.flatnonzero(np.diff(log.episodes, append=log.episodes[-1] + log.terminated[-1]))
    title += " (too many ends to mark)" * (len(ends) > _MOST_ENDS)
    size = 7.5, 1.2 + 0.72 * len(strips)
    figure, column = _strips(strips, title, unit, times[-1], size)
    for axes, (name, colour) in zip(column, strips, strict=True):
        _trace(axes, times, frame[name].to_numpy(), ends, colour)
        for stopped, style in ((True, "-"), (False, ":")) if len(ends) <= _MOST_ENDS else ():
            if len(at := times[ends[log.terminated[ends] == stopped] + 1]):
                look: dict[str, Any] = {"color": figures.INK, "linewidth": 0.7, "linestyle": style}
                look["label"] = "terminated" if stopped else "timed out or cut"
                axes.vlines(at, 0, 1, transform=axes.get_xaxis_transform(), **look)
    figures.legend(column[0])
    return figure


def episode(
    sensors: Mapping[str, NDArray[Any]],
    actions: Mapping[str, NDArray[Any]],
    rewards: NDArray[Any],
    labels: Sequence[str],
) -> "Figure":
    """One episode, in the same manner. `labels` name the actions 0, 1, … if they are choices."""
    groups = [sensors, actions, {"reward": rewards}]
    colours = [figures.BLUE, figures.VERMILION, figures.PALETTE[2]]
    strips = [(name, c) for group, c in zip(groups, colours, strict=True) for name in group]
    size = 5.2, min(8, 1.2 + 1.5 * len(strips))  # beside two ordinary figures
    figure, column = _strips(strips, "One greedy episode", "steps", len(rewards), size)
    series = (values for group in groups for values in group.values())
    for axes, (_, colour), values in zip(column, strips, series, strict=True):
        times = np.minimum(np.arange(len(values) + 1), len(rewards))
        _trace(axes, times, values, np.zeros(0, int), colour)
    if labels:
        _name_levels(column[-2], labels)
    return figure


@figures.style()
def png(log: Transitions) -> bytes:
    """The picture as a file's bytes."""
    return Picture("log", timeline(log)).render("png")


def _strips(
    strips: Sequence[tuple[str, str]], title: str, unit: str, end: float, size: tuple[float, float]
) -> tuple["Figure", NDArray[Any]]:
    """An empty plot for each name and colour, above one axis of time."""
    figure = figures.blank(*size)
    column = figure.subplots(len(strips), sharex=True, squeeze=False)[:, 0]
    for axes, (name, colour) in zip(column, strips, strict=True):
        figures.titled(axes, "").grid(False)
        label = figures.plain(shortened(name, 42), 16)
        axes.set_ylabel(label, rotation=0, ha="right", va="center", fontsize=9, color=colour)
    column[0].set_title(title, loc="left", fontsize=11, fontweight="bold", color=figures.INK)
    column[-1].set_xlabel(unit, color=figures.INK)
    column[-1].set_xlim(0, end * 1.003)
    column[-1].locator_params("x", integer=unit == "steps")
    figure.align_ylabels()
    return figure, column


def _name_levels(axes: "Axes", words: Sequence[str]) -> None:
    shown = range(0, len(words), -(-len(words) // _MOST_LABELS))
    axes.set_yticks(shown, [figures.plain(shortened(words[level], 14)) for level in shown])


def _trace(axes: "Axes", times: NDArray[Any], values: NDArray[Any], ends: Any, colour: str) -> None:
    if named := values.dtype.kind == "O":
        words, values = np.unique(values.astype(str), return_inverse=True)
        _name_levels(axes, words.tolist())
    values = np.clip(values.astype(float), -1e300, 1e300)  # Matplotlib needs room for margins
    if len(values) > 4 * _BANDS:
        starts = np.linspace(0, len(values), _BANDS, endpoint=False).astype(int)
        low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        axes.fill_between(times[starts], low, high, color=colour, linewidth=0.7)
        return
    # Each episode's last value lasts for its step, and no line joins it to the next episode.
    after = np.union1d(ends, len(values) - 1).repeat(2) + 1
    closing = np.where(np.arange(len(after)) % 2, np.nan, values[after - 1])
    x, y = np.insert(times[:-1], after, times[after]), np.insert(values, after, closing)
    whole = bool((values == values.round()).all())  # a label or a count has nothing in between
    held = whole or colour != figures.BLUE  # nor has an action or a reward
    axes.plot(x, y, color=colour, linewidth=0.9, drawstyle="steps-post" if held else "default")
    if whole and not named:
        axes.locator_params("y", integer=True, min_n_ticks=1)
