"""Which cases a state retrieves and what they make it worth, as data and as a picture."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from holler.baselines.finite._capi import CapiCore
from holler.data.arrays import Floats
from holler.runtime.driver import Env
from holler.runtime.spaces import Actions, Observations

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
class Retrieval:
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
        from holler.report.retrieval import draw

        return draw(self, env, axes)


def by_projection(
    core: CapiCore, flat: Floats, observations: Observations, actions: Actions
) -> Retrieval:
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
    return Retrieval(observations.unflatten(flat), core.estimate(flat), cases, expanded)


def by_distance(
    core: CapiCore, flat: Floats, observations: Observations, is_cost: bool
) -> Retrieval:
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
    return Retrieval(observations.unflatten(flat), core.estimate(flat), cases)
