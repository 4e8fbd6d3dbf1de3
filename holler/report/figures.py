"""The figures of a report, in one style. Nothing here touches pyplot or its global settings."""

import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from holler.data.results import Results
from holler.data.store import Outcome
from holler.report.formatting import shortened
from holler.report.statistics import mean_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which survive colour blindness, then four more.
PALETTE = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#222222", "#7B4FB5", "#8C564B", "#8A9A20", "#8D949C"),
)
BLUE, VERMILION, GREY = PALETTE[0], PALETTE[1], PALETTE[-1]
INK, RULE = "#39424e", "#d9dde3"
MAX_POINTS = 250
LEARNING, GREEDY = "return while learning", "greedy return"  # what the curves of agents show


@contextmanager
def style() -> Iterator[None]:
    """Draw and save under these settings: the user's own might hand names to LaTeX."""
    import matplotlib.style

    saving = {"svg.fonttype": "none", "svg.hashsalt": "holler", "pdf.fonttype": 42}
    with matplotlib.style.context(["default", saving]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has other fonts
        yield


def plain(text: str, width: int = 46) -> str:
    """Wrap a user's text, and keep Matplotlib from reading it as mathematics or hiding it."""
    text = "".join(c if c.isprintable() else " " for c in text)  # SVG has no control characters
    wrapped = textwrap.fill(text, width, max_lines=3, placeholder="…").replace("$", r"\$")
    return f" {wrapped}" if wrapped.startswith("_") else wrapped


def blank(width: float = 5.2, height: float = 3.7) -> "Figure":
    """An empty figure, by default of a size whose text is still legible on a phone."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def canvas(title: str, xlabel: str, ylabel: str) -> tuple["Figure", "Axes"]:
    """A figure with one empty plot."""
    figure = blank()
    return figure, titled(figure.add_subplot(), title, xlabel, ylabel)


def titled(axes: "Axes", title: str, xlabel: str = "", ylabel: str = "") -> "Axes":
    """Label a plot, and give it the look that all have."""
    axes.set_title(plain(title), loc="left", fontsize=11, fontweight="bold", color=INK)
    axes.set_xlabel(plain(xlabel), color=INK)
    axes.set_ylabel(plain(ylabel, 36), color=INK)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(RULE)
    axes.tick_params(which="both", color=RULE, labelcolor=INK, labelsize=9)
    axes.grid(color=RULE, linewidth=0.5)
    axes.set_axisbelow(True)
    if xlabel in ("steps", "episodes"):
        axes.locator_params(axis="x", integer=True, nbins=6)
    return axes


def logarithmic(axis: "Axis") -> None:
    """Give an axis a logarithmic scale in plain numbers; typesetting powers of ten is slow."""
    from matplotlib.ticker import LogLocator

    axis.axes.set(**{"xscale" if axis is axis.axes.xaxis else "yscale": "log"})
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
    axis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    axis.set_ticks([], minor=True)


def halo() -> list[Any]:
    """Path effects that edge a line or a label in white, so that it shows on any colour."""
    from matplotlib.patheffects import withStroke

    return [withStroke(linewidth=2.6, foreground="white")]


def scale(figure: "Figure", axes: "Axes", label: str) -> Any:
    """Add the colour bar of a plot's last image."""
    bar = figure.colorbar(axes.images[-1], aspect=28, pad=0.02)
    bar.set_label(plain(label), color=INK)
    bar.ax.spines[:].set_visible(False)
    bar.ax.tick_params(labelsize=9, labelcolor=INK, length=0)
    return bar


def colour(results: Results, agent: str) -> str:
    """An agent's colour, the same in every figure."""
    return PALETTE[results.agents.index(agent) % len(PALETTE)]


def legend(axes: "Axes") -> None:
    """List what has a label below the plot, where it hides no data."""
    handles, labels = axes.get_legend_handles_labels()
    if labels:
        figure = cast("Figure", axes.figure)
        columns = int(np.clip(64 // (max(map(len, labels)) + 6), 1, min(4, len(labels))))
        columns = -(-len(labels) // -(-len(labels) // columns))  # as many rows, evenly filled
        rows = -(-sum(label.count("\n") + 1 for label in labels) // columns)
        figure.set_figheight(figure.get_figheight() + 0.19 * (rows - 1))
        look: dict[str, Any] = {"frameon": False, "fontsize": 9, "columnspacing": 1.2}
        figure.legend(handles, labels, loc="outside lower center", ncols=columns, **look)


def band(axes: "Axes", x: ArrayLike, runs: ArrayLike, label: str, colour: str) -> None:
    """Draw the mean of `runs`, which has a row for each trial, and its bootstrap interval."""
    mean, low, high = mean_interval(np.asarray(runs, float))
    marker = "o" if len(mean) == 1 else None
    axes.plot(x, mean, color=colour, linewidth=1.5, marker=marker, label=plain(label, 56))
    axes.fill_between(x, low, high, color=colour, alpha=0.16, linewidth=0)


def has_curve(figure: "Figure", task: str, agent: str) -> bool:
    """Whether a figure has an agent's `band` on a task."""
    return any(
        axes.get_title("left") == plain(task) and line.get_label() == plain(agent, 56)
        for axes in figure.axes
        for line in axes.lines
        if axes.get_ylabel() in (LEARNING, GREEDY)
    )


def bars(
    axes: "Axes",
    values: Sequence[float],
    names: Sequence[str],
    notes: Sequence[str],
    colours: str | Sequence[str] = BLUE,
) -> None:
    """Draw a bar for each value, from the top down, between its name and a note."""
    drawn = axes.barh(range(len(values)), values, height=0.62, color=colours)
    axes.bar_label(drawn, [plain(note, 60) for note in notes], padding=4, color=INK, fontsize=9)
    axes.set_yticks(range(len(names)), [plain(shortened(name, 36)) for name in names])
    axes.set(xticks=[], xlim=(0, 1.15 * max(values) or 1), ylim=(len(names) - 0.5, -0.5))
    axes.spines["bottom"].set_visible(False)
    axes.grid(False)


def _unit(results: Results, task: str) -> str:
    """Episodes if that is how every agent's budget on the task is given, and otherwise steps."""
    settings = [results.outcomes(task, agent)[0].settings for agent in results.agents_on(task)]
    return "episodes" if all("episodes" in each for each in settings) else "steps"


def _colours(results: Results, agents: Sequence[str]) -> Sequence[str]:
    usual = [colour(results, agent) for agent in agents]
    return usual if len(set(usual)) == len(usual) else PALETTE * len(agents)


def _binned(outcome: Outcome, unit: str, edges: NDArray[Any]) -> NDArray[Any]:
    """The mean return of the episodes under way in each bin; the last one's, after the end."""
    widths = outcome.lengths if unit == "steps" else np.ones(len(outcome.lengths))
    widths, returns = np.append(widths, edges[-1]), np.append(outcome.returns, outcome.returns[-1])
    area = np.interp(
        edges, np.append(0, np.cumsum(widths)), np.append(0, np.cumsum(widths * returns))
    )
    return np.diff(area) / np.diff(edges)


def learning_curves(results: Results, task: str, agents: Sequence[str] | None = None) -> "Figure":
    """The return of each episode while learning."""
    unit = _unit(results, task)
    figure, axes = canvas(task, unit, LEARNING)
    agents = [agent for agent in agents or results.agents if results.outcomes(task, agent)]
    for agent, tint in zip(agents, _colours(results, agents), strict=False):
        if trials := [trial for trial in results.outcomes(task, agent) if len(trial.returns)]:
            end = max(trial.steps if unit == "steps" else len(trial.returns) for trial in trials)
            edges = np.linspace(0, end, min(end, MAX_POINTS) + 1)
            band(axes, edges[1:], [_binned(trial, unit, edges) for trial in trials], agent, tint)
    legend(axes)
    return figure


def evaluation_curves(results: Results, task: str, agents: Sequence[str]) -> "Figure":
    """The return at each evaluation. A trial that has stopped keeps its last value."""
    unit = _unit(results, task)
    figure, axes = canvas(task, unit, GREEDY)
    geometric = False
    for agent, tint in zip(agents, _colours(results, agents), strict=False):
        trials = results.outcomes(task, agent)
        series = [[(r[unit], r["return"]) for r in t.evaluations if "return" in r] for t in trials]
        if not (points := [np.array(each).T for each in series if each]):
            continue
        x = np.unique(np.concatenate([at for at, _ in points]))
        if trials[0].settings["evaluation"].get("growth", 1) > 1 and x[-1] > 0:
            geometric, x = True, x[x > 0]
        x = x[np.unique(np.linspace(0, len(x) - 1, MAX_POINTS).astype(int))]
        runs = [values[np.maximum(np.searchsorted(at, x, "right") - 1, 0)] for at, values in points]
        band(axes, x, runs, agent, tint)
    if geometric:
        logarithmic(axes.xaxis)
    legend(axes)
    return figure
