"""Planning on the model: which states to consider, what they are worth, and where to explore."""

from typing import NamedTuple

import numpy as np

from holler.agent.planners._graph import MAX_HOLD, Graph, Lookahead
from holler.data.arrays import Floats
from holler.index.kdtree import KDTree
from holler.model._dynamics import Dynamics, Points
from holler.model.steps import Steps

STRAY = 0.8  # how far from the data a node may lie, where the data span [-1, 1]
FINEST = 0.005  # the least spacing of nodes
TO_EXPLORE, TO_EXPLOIT = (2500, STRAY), (8000, 0.5)  # the most nodes, and how far they stray
HOLDS = (1.3, 3.5, 9)  # lengths of edge to try, in the time that it takes to pass a node
HEAT_TRIALS, HEAT_STEPS = 16, 3000  # a heat of rehearsals ends when either is spent
CAUTION = 0.003  # the greedy policy's chance, each step, that the model fails at STRAY
CURIOSITY = 0.05  # the explorer's, at first and at the most novel nodes, that it finds something
MARGIN = 0.02  # how far it takes the unknown to beat the best known, as a share of a whole return
# A cautious plan's chance that the model fails within the horizon, for each half range that a node
# lies outside the data. Less lets a reward lure it out, and more keeps it from the data's edge.
OUTSIDE = 10.0
SLACK = 0.02  # half ranges outside that cost nothing, since a goal may lie at the very edge


class Plan(NamedTuple):
    """Two policies on one graph. They differ in what they take the unknown to be worth."""

    greedy: Lookahead
    explorer: Lookahead
    optimistic_value: float  # the explorer's, for the unknown

    @property
    def dynamics(self) -> Dynamics:
        return self.greedy.graph.dynamics

    @property
    def values(self) -> Floats:
        return np.array([self.greedy.values, self.explorer.values])


def make_plan(
    dynamics: Dynamics,
    actions: Floats,
    gamma: float,
    steps: Steps,
    last: Plan | None,
    cautious: bool,
) -> Plan:
    """Plan afresh. ``actions`` holds the features of each action to choose among.

    A ``cautious`` greedy policy keeps within the range of the data, whatever may lie beyond.
    """
    horizon = 1 / (1 - gamma)
    reward = dynamics.model.outputs[-1]
    stake = max(abs(reward["least"]), abs(reward["most"])) or np.abs(steps.rewards).max() or 1.0
    # Until some state has proved better than another there is only exploring to do, which needs
    # a rough plan and a large incentive.
    rewards = dynamics.step(steps.states, np.tile(actions[0], (len(steps.states), 1)))[1]
    informed = bool(steps.terminated.any() or np.ptp(rewards) > 0.05 * stake)

    nodes = _cover(dynamics, actions, gamma, steps, *(TO_EXPLOIT if informed else TO_EXPLORE))
    holds = _holds(nodes, steps)
    if informed:
        champion = last and _carried_over(last.greedy, dynamics, actions, gamma)
        if champion:  # edges far shorter or longer than its own have lost before
            holds = [h for h in holds if 0.25 <= h / champion.graph.hold <= 4] or holds
        longest = int(min(horizon, 1000))
        greedy = _best_in_rehearsal(_policies(nodes, gamma, steps, holds, cautious), steps, longest)
        if champion:
            greedy = _best_in_rehearsal([greedy, champion], steps, longest)
    else:
        greedy = _policies(nodes, gamma, steps, holds[1:2], cautious)[0]
    best = max(greedy.values.max(), reward["most"] * horizon)
    optimistic = best + horizon * (MARGIN * np.abs(steps.rewards).mean() if informed else stake)
    return with_new_goals(Plan(greedy, greedy, optimistic), gamma, steps, rounds=40)


def with_new_goals(plan: Plan, gamma: float, steps: Steps, rounds: int = 10) -> Plan:
    """Point the explorer at what is still unvisited."""
    graph = plan.greedy.graph
    # Goals tend to lie far from the starts, so an edge of the data beats a hole in their middle.
    offsets = _places(graph, graph.states - steps.states[steps.first].mean(axis=0))
    novelty = _distances(graph, steps) * np.square(offsets).sum(axis=1)
    curiosity = CURIOSITY / (1 + len(steps.states) * (1 - gamma) / 2) ** 2
    hazards = curiosity * (novelty / max(np.quantile(novelty, 0.99), 0.1)) ** 4
    values = _solve(graph, plan.explorer.values, hazards, plan.optimistic_value, steps, rounds)
    return plan._replace(explorer=Lookahead(graph, values, plan.greedy.steps, plan.greedy.blend))


def _cover(
    dynamics: Dynamics, actions: Floats, gamma: float, steps: Steps, most: int, stray: float
) -> Graph:
    """Project forward from the data at ever finer spacings, until the nodes fill their budget."""
    count, dim = steps.states.shape
    budget = max(300, min(4 * count, 200 * 3**dim, most, 5 * most // len(actions)))
    graph, spacing = Graph(dynamics, actions, gamma, STRAY, hold=1), STRAY
    data = Points(_places(graph, steps.nexts))
    while len(graph) < 0.75 * budget and spacing > FINEST:
        graph.add(steps.states[steps.first], spacing)
        graph.add(steps.states, spacing)
        graph.cover(spacing, data, stray, int(1.5 * budget))
        spacing *= max(0.6, (len(graph) / budget) ** (1 / min(dim, 4)))
    return graph


def _holds(nodes: Graph, steps: Steps) -> list[int]:
    """The lengths of edge that are worth trying, shortest first.

    Each edge ends in a blend of nodes, which blurs the state. Long edges blur it less often, and
    short ones can switch between actions more finely. No rule says which matters more.
    """
    speeds, errors = (
        np.linalg.norm(_places(nodes, changes), axis=1)
        for changes in (steps.nexts - steps.states, nodes.dynamics.model.residuals[:, :-1])
    )
    crossing = nodes.spacing / max(np.median(speeds), nodes.spacing / 4)
    # Rehearsal cannot catch an edge that is longer than the model stays true.
    longest = np.clip(nodes.spacing / (2 * np.quantile(errors, 0.9) + 1e-9), 3, MAX_HOLD)
    return [round(np.clip(crossing * factor, 1, longest)) for factor in HOLDS]


def _policies(
    nodes: Graph, gamma: float, steps: Steps, holds: list[int], cautious: bool
) -> list[Lookahead]:
    """Solve the graph for each length of edge, and read each solution in several ways."""
    states, (_, dim) = nodes.states, steps.states.shape
    ongoing = steps.rewards[~steps.terminated] if not steps.terminated.all() else np.zeros(1)
    poor, usual = np.quantile(ongoing, (0.1, 0.5)) / (1 - gamma)
    pessimistic = steps.rewards[steps.terminated].min(initial=poor)
    hazards = CAUTION * (_distances(nodes, steps) / STRAY) ** 4
    if cautious:
        # The readings span [-1, 1] even where the filtered steps do not. Part of a circle may not.
        arcs = nodes.dynamics.model.variables["frequency"] > 0
        reached = steps.states.min(axis=0), steps.states.max(axis=0)
        outside = np.abs(states - states.clip(*np.where(arcs, reached, [[-1], [1]])))
        hazards += OUTSIDE * (1 - gamma) * np.maximum(outside.max(axis=1) - SLACK, 0)
        pessimistic = min(pessimistic, 2 * poor - ongoing.max() / (1 - gamma))
    widest = max(4, min(8 * dim, 48, 160 // len(nodes.actions)))

    policies = []
    for hold in dict.fromkeys(holds):
        graph = Graph(nodes.dynamics, nodes.actions, gamma, nodes.spacing, hold)
        graph.add(states)
        values = _solve(graph, np.full(len(graph), usual), hazards, pessimistic, steps, rounds=40)
        policies += [
            Lookahead(graph, values, ahead, blend)
            for ahead in sorted({max(1, hold // 4), max(1, hold // 2) + (hold == 1)})
            for blend in (widest, widest // 2)
        ]
    return policies


def _carried_over(
    policy: Lookahead, dynamics: Dynamics, actions: Floats, gamma: float
) -> Lookahead | None:
    """The last plan's policy on the new model, unless the data have outgrown its nodes.

    Plans vary by luck, so a good one stays until a new one beats it.
    """
    old, model = policy.graph, dynamics.model
    before, after = old.dynamics.model.variables, model.variables
    identity = ["column", "base", "frequency"]
    if before[identity].tolist() != after[identity].tolist():
        return None
    growth = after["scale"] / before["scale"]
    if not np.allclose(growth, 1, atol=0.15):
        return None
    same_places = Dynamics(model._replace(to_place=old.dynamics.model.to_place * growth))
    graph = Graph(same_places, actions, gamma, old.spacing, old.hold)
    graph.add(old.states / growth + (before["centre"] - after["centre"]) / after["scale"])
    return Lookahead(graph, policy.values, policy.steps, policy.blend)


def _best_in_rehearsal(policies: list[Lookahead], steps: Steps, horizon: int) -> Lookahead:
    """Race the policies in the model, halving the field after each heat. The earlier wins a tie."""
    rng = np.random.default_rng(len(steps.states))
    starts = steps.states[steps.first]
    # A rig that is seldom reset has few starts, and needs its policy everywhere.
    starts = np.vstack([starts, rng.choice(steps.states, max(0, 3 - len(starts)))])
    totals = np.zeros(len(policies))
    racing = np.arange(len(policies))
    while len(racing) > 1:
        spent = 0
        for trial in range(HEAT_TRIALS):
            start = rng.choice(starts) + rng.normal(0, 0.005, starts.shape[1])
            returns, lengths = np.array([policies[i].rehearse(start, horizon) for i in racing]).T
            totals[racing] += returns
            spent += lengths.sum()
            if trial and spent > HEAT_STEPS:
                break
        racing = racing[np.argsort(-totals[racing], kind="stable")[: (len(racing) + 1) // 2]]
    return policies[racing[0]]


def _solve(
    graph: Graph, guess: Floats, hazards: Floats, unknown: float, steps: Steps, rounds: int
) -> Floats:
    """Value iteration, where at each step the model fails with a node's hazard."""
    tolerance = 0.002 * np.abs(steps.rewards).mean()
    return graph.solve(guess, -np.expm1(-hazards * graph.hold), unknown, tolerance, rounds)


def _places(graph: Graph, states: Floats) -> Floats:
    return states @ graph.dynamics.model.to_place.T


def _distances(graph: Graph, steps: Steps) -> Floats:
    """From each node to the nearest state that has been visited."""
    visited = np.vstack([steps.nexts, steps.states[steps.first]])
    return KDTree(_places(graph, visited)).query(_places(graph, graph.states))[0]
