"""Which cases a state retrieves and what they make it worth, as data and as a picture."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from holler.baselines.finite._capi import CapiCore
from holler.data.arrays import Floats
from holler.runtime.driver import Env
from holler.runtime.spaces import Actions, Observations

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK, BEST = "#1b2a49", "#d9480f"
MOST_LABELS = 8


@dataclass(frozen=True)
class Retrieved:
    """One retrieved case. Only a projection finds paths, so otherwise their fields are None.

    Attributes
    ----------
    state
        Its observation.
    value : float
        Its stored value, or 0 if the episode ends there.
    estimate : float
        What it alone makes the query worth.
    distance : float
        The path's cost, the Manhattan distance, or the landmarks' estimate of the cost.
    terminal : bool
        Whether the episode ends there.
    path, actions : list
        The observations from the query to the case, and the actions between them.
    reward : float
        The discounted reward along the path.
    """

    state: Any
    value: float
    estimate: float
    distance: float
    terminal: bool = False
    path: list[Any] | None = field(default=None, repr=False)
    actions: list[int] | None = None
    reward: float | None = None


@dataclass(frozen=True)
class Explanation:
    """What ``agent.explain(obs)`` gives.

    Attributes
    ----------
    state
        The observation that was asked about.
    value : float
        What the agent takes it to be worth. Where a projection meets chance, this comes from
        Bellman sweeps, and the estimates of lucky paths may be higher.
    cases : list of Retrieved
        The best estimate first; under Manhattan distance, the nearest first.
    expanded : list
        The observations that the projection expanded.
    """

    state: Any
    value: float
    cases: list[Retrieved]
    expanded: list[Any] = field(default_factory=list, repr=False)

    def draw(self, env: Env, axes: "Axes | None" = None) -> "Axes":
        """Draw the retrieval on the maze that it was made in, with Matplotlib.

        Dots are cases, and lines lead to them: solid along a path, and dotted where there is
        none. The first case is in orange, and the states that were expanded are shaded.
        """
        from matplotlib.patheffects import withStroke

        from holler.envs.maze import Maze

        maze = env.unwrapped
        if not isinstance(maze, Maze):
            raise TypeError(f"an explanation can be drawn on a holler/Maze-v0, not on {maze}")
        if axes is None:
            from matplotlib import pyplot

            axes = pyplot.subplots(layout="constrained")[1]
        rows, columns = maze.shape
        extent = (-0.5, columns - 0.5, rows - 0.5, -0.5)
        axes.imshow(maze._draw(np.asarray(self.state, float)), extent=extent)
        shade = np.zeros((rows, columns, 4))
        for cell in self.expanded:
            shade[tuple(cell)] = 0.2, 0.45, 0.9, 0.2
        axes.imshow(shade, extent=extent, interpolation="nearest")

        halo = [withStroke(linewidth=2.5, foreground="white")]
        for rank, case in reversed(list(enumerate(self.cases))):
            colour, (y, x) = INK if rank else BEST, case.state
            ys, xs = np.transpose(case.path or [self.state, case.state])
            axes.plot(xs, ys, "-" if case.path else ":", color=colour, linewidth=1 if rank else 2.2)
            axes.plot(x, y, "o", color=colour, markersize=4 if rank else 6)
            if not rank or len(self.cases) <= MOST_LABELS:
                label = "end" if case.terminal else f"{case.value:.1f}"
                place: Any = {"xytext": (0, 5), "textcoords": "offset points", "ha": "center"}
                axes.annotate(label, (x, y), color=colour, size=8, path_effects=halo, **place)
        axes.set(xticks=[], yticks=[], title=f"estimated value {self.value:.1f}")
        return axes


def by_projection(
    core: CapiCore, flat: Floats, observations: Observations, actions: Actions
) -> Explanation:
    """Explain CAPI's estimate. A state's own case is the one with the empty path."""
    nodes, (states, values) = core.project(flat), core.cases()
    stored = dict(zip(states.tolist(), values.tolist(), strict=True))
    shown = [observations.unflatten(core.mdp.state(node["state"])) for node in nodes]
    found: dict[tuple[int, bool], Retrieved] = {}
    for index, node in enumerate(nodes):
        value = 0.0 if node["terminal"] else stored.get(node["state"])
        if value is None:
            continue
        trail = [index]
        while trail[-1]:
            trail.append(nodes[trail[-1]]["parent"])
        case = Retrieved(
            shown[index],
            value,
            estimate=node["reward"] + node["discount"] * value,
            distance=node["cost"],
            terminal=node["terminal"],
            path=[shown[i] for i in reversed(trail)],
            actions=[nodes[i]["action"] + actions.start for i in reversed(trail[:-1])],
            reward=node["reward"],
        )
        key = node["state"], node["terminal"]  # several paths may end in the same place
        if key not in found or case.estimate > found[key].estimate:
            found[key] = case
    # Every case on the best path gives its estimate, up to rounding. The furthest shows most.
    cases = sorted(found.values(), key=lambda c: (-float(f"{c.estimate:.12g}"), -len(c.path or ())))
    expanded = [obs for obs, node in zip(shown, nodes, strict=True) if node["expanded"]]
    return Explanation(observations.unflatten(flat), core.estimate(flat), cases, expanded)


def by_distance(
    core: CapiCore, flat: Floats, observations: Observations, is_cost: bool
) -> Explanation:
    """Explain an estimate from neighbours, whose distance may be the cost of getting there."""
    states, values = (array.tolist() for array in core.cases())
    cases = [
        Retrieved(
            observations.unflatten(core.mdp.state(states[index])),
            values[index],
            estimate=values[index] - is_cost * distance,
            distance=distance,
        )
        for index, distance in core.neighbours(flat)
        if not is_cost or values[index] - distance > core.floor
    ]
    if is_cost:
        cases.sort(key=lambda case: -case.estimate)
    return Explanation(observations.unflatten(flat), core.estimate(flat), cases)
