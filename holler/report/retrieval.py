"""The cases that CAPI or ManCAPI retrieves, drawn on their maze."""

from typing import TYPE_CHECKING, Any

import numpy as np

from holler.envs.maze import Maze
from holler.report.figures import INK, VERMILION, halo
from holler.runtime.driver import Env

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from holler.baselines.finite.explanation import Retrieval

MOST_LABELS = 8


def draw(explanation: "Retrieval", env: Env, axes: "Axes | None") -> "Axes":
    """See `Retrieval.draw`."""
    maze = env.unwrapped
    if not isinstance(maze, Maze):
        raise TypeError(f"an explanation can be drawn on a holler/Maze-v0, not on {maze}")
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(layout="constrained")[1]
    rows, columns = maze.shape
    extent = (-0.5, columns - 0.5, rows - 0.5, -0.5)
    axes.imshow(maze._draw(np.asarray(explanation.state, float)), extent=extent)
    shade = np.zeros((rows, columns, 4))
    for cell in explanation.expanded:
        shade[tuple(cell)] = 0.2, 0.45, 0.9, 0.2
    axes.imshow(shade, extent=extent, interpolation="nearest")

    for rank, case in reversed(list(enumerate(explanation.cases))):
        colour, (y, x) = INK if rank else VERMILION, case.state
        ys, xs = np.transpose(case.path or [explanation.state, case.state])
        axes.plot(xs, ys, "-" if case.path else ":", color=colour, linewidth=1 if rank else 2.2)
        axes.plot(x, y, "o", color=colour, markersize=4 if rank else 6)
        if not rank or len(explanation.cases) <= MOST_LABELS:
            label = "end" if case.terminal else f"{case.value:.1f}"
            place: Any = {"xytext": (0, 5), "textcoords": "offset points", "ha": "center"}
            axes.annotate(label, (x, y), color=colour, size=8, path_effects=halo(), **place)
    axes.set(xticks=[], yticks=[], title=f"estimated value {explanation.value:.1f}")
    return axes
