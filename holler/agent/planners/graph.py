"""Planning on the model: which states to consider, what they are worth, and where to explore."""

from typing import NamedTuple

import numpy as np

from holler._cores import plan_threads
from holler.agent.planners._graph import MAX_HOLD, Graph, Lookahead, rehearse, solve
from holler.data.arrays import Floats
from holler.index.kdtree import KDTree
from holler.model._dynamics import Dynamics, Points
from holler.model.costs import search_cost, step_cost
from holler.model.records import CHANGES, REWARD, Records
from holler.model.steps import GRID, Steps

STRAY = 0.8  # a long way from the data, where the data span [-1, 1]
FINEST = 0.005  # the least spacing of nodes
# The most nodes, and how far they stray. The best route may lie well away from the first ones that
# were found, but only a few variables leave nodes to spare for it, and only trials can test it.
TO_EXPLORE, TO_EXPLOIT, TO_IMPROVE = (8000, STRAY), (8000, 0.5), (8000, 1.0)
FEW_VARIABLES = 4
HOLDS = (1.3, 3.5, 9)  # lengths of edge to try, in the time that it takes to pass a node
DELAYS = (0, 2, 3)  # the least that each lasts, in the time that an action takes to have its effect
HEAT_TRIALS, HEAT_STEPS = 16, 3000  # a heat of rehearsals ends when either is spent
USUAL_STEPS = 10  # in an edge
FIELD = 12  # the most policies in a race
# The estimated nanoseconds that each of covering, linking and racing may take. Only a costly model
# with many actions meets this, and gets fewer nodes, shorter edges and a smaller race.
EFFORT = 1.5e9
CAUTION = 0.003  # the greedy policy's chance, each step, that the model fails at STRAY
CURIOSITY = 0.05  # the explorer's, at first and at the most novel nodes, that it finds something
MARGIN = 0.02  # how far it takes the unknown to beat the best known, as a share of a whole return
# A cautious plan's chance that the model fails within the horizon, for each half range that a node
# lies outside the data. Less lets a reward lure it out, and more keeps it from the data's edge.
OUTSIDE = 10.0
PULL = 1.0  # ranges of value that a cautious policy loses for each half range outside the data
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
    rough: bool,
    delay: int,
) -> Plan:
    """Plan afresh. ``actions`` holds the features of each action to choose among.

    A ``cautious`` greedy policy keeps within the range of the data, whatever may lie beyond.
    A ``rough`` plan is only to explore by, so no race picks its policy.
    An action may take ``delay`` steps to have its effect.
    """
    horizon = 1 / (1 - gamma)
    reward = dynamics.model.outputs[REWARD]
    stake = max(abs(reward["least"]), abs(reward["most"])) or np.abs(steps.rewards).max() or 1.0
    # Until some state has proved better than another there is only exploring to do, which needs
    # no race, and a large incentive.
    states = steps.thinned(2000).states
    rewards = dynamics.step(states, np.tile(actions[0], (len(states), 1)))[1]
    informed = bool(steps.terminated.any() or np.ptp(rewards) > 0.05 * stake)

    extent = TO_EXPLOIT if cautious or states.shape[1] > FEW_VARIABLES else TO_IMPROVE
    nodes = _cover(dynamics, actions, gamma, steps, *(extent if informed else TO_EXPLORE))
    holds, longest = _holds(nodes, steps, delay), int(min(horizon, 1000))
    # A field that is halved after each pair of runs makes four runs for each entrant.
    field = int(EFFORT / (4 * longest * _choice_cost(nodes, holds[1] // 2)))
    if rough or not informed or field < 2:
        greedy = _policies(nodes, gamma, steps, holds[1:2], cautious)[0]
    else:
        champion = last and _carried_over(last.greedy, dynamics, actions, gamma)
        if field < FIELD:
            holds = holds[1:2] if field < 8 else holds[:2]
        elif champion:  # edges far shorter or longer than its own have lost before
            holds = [h for h in holds if 0.25 <= h / champion.graph.hold <= 4] or holds
        entrants = _policies(nodes, gamma, steps, holds, cautious)[:field]
        greedy = _best_in_rehearsal(entrants, steps, longest)
        if champion:
            greedy = _best_in_rehearsal([greedy, champion], steps, longest)
    best = max(greedy.values.max(), reward["most"] * horizon)
    margin = MARGIN * np.abs(steps.rewards).mean() if informed and not rough else stake
    optimistic = best + horizon * margin
    return with_new_goals(Plan(greedy, greedy, optimistic), gamma, steps, rounds=40)


def with_new_goals(plan: Plan, gamma: float, steps: Steps, rounds: int = 10) -> Plan:
    """Point the explorer at what is still unvisited."""
    graph = plan.greedy.graph
    # Goals tend to lie far from the starts, so an edge of the data beats a hole in their middle.
    offsets = _places(graph, graph.states - steps.states[steps.first].mean(axis=0))
    novelty = _distances(graph, steps) * np.square(offsets).sum(axis=1)
    curiosity = CURIOSITY / (1 + len(steps.states) * (1 - gamma) / 2) ** 2
    hazards = curiosity * (novelty / max(np.quantile(novelty, 0.99), 0.1)) ** 4
    [values] = _solve([graph], plan.explorer.values, hazards, plan.optimistic_value, steps, rounds)
    return plan._replace(explorer=Lookahead(graph, values, plan.greedy.steps, plan.greedy.blend))


def _cover(
    dynamics: Dynamics, actions: Floats, gamma: float, steps: Steps, most: int, stray: float
) -> Graph:
    """Project forward from the data at ever finer spacings, until the nodes fill their budget."""
    count, dim = steps.states.shape
    step = step_cost(dynamics.model)
    node = len(actions) * (USUAL_STEPS * step + len(HOLDS) * _blend_cost(most, dim, 2 * dim))
    wanted = min(4 * count, 200 * 3**dim, most, 5 * most // len(actions), EFFORT // node)
    budget, spacing = max(300, int(wanted)), STRAY
    limit, seeds = int(1.5 * budget), _seeds(steps, dynamics.model.variables)
    while True:  # many variables need a wider spacing, for the data alone to fit
        graph = Graph(dynamics, actions, gamma, spacing, hold=1)
        graph.add(seeds, spacing, limit)
        if len(graph) < limit:
            break
        spacing *= 1.3
    data, allowed = Points(_places(graph, steps.nexts)), EFFORT / step
    while True:
        allowed -= graph.cover(spacing, data, stray, limit, allowed)
        spacing *= max(0.6, (len(graph) / budget) ** (1 / min(dim, 4)))
        if len(graph) >= 0.75 * budget or spacing <= FINEST:
            return graph
        graph.add(seeds, spacing, limit)


def _seeds(steps: Steps, variables: Records) -> Floats:
    """The visited states, starts first, and then with set-points that no action could reach."""
    visited = np.vstack([steps.states[steps.first], steps.states])
    plain = variables["frequency"] == 0
    if not (settings := steps.settings & plain & (steps.levels > GRID)).any():
        return visited
    drawn = np.random.default_rng(0).uniform(-1, 1, (2, *visited.shape))
    return np.vstack([visited, *np.where(settings, drawn, visited)])


def _holds(nodes: Graph, steps: Steps, delay: int) -> list[int]:
    """The lengths of edge that are worth trying, shortest first.

    Each edge ends in a blend of nodes, which blurs the state. Long edges blur it less often, and
    short ones can switch between actions more finely. No rule says which matters more.
    """
    speeds, errors = (
        np.linalg.norm(_places(nodes, changes), axis=1)
        for changes in (steps.nexts - steps.states, nodes.dynamics.model.residuals[:, CHANGES])
    )
    crossing = nodes.spacing / max(
        np.median(speeds), np.quantile(speeds, 0.9) / 3, nodes.spacing / 4
    )
    # Rehearsal cannot catch an edge that is longer than the model stays true.
    longest = np.clip(nodes.spacing / (2 * np.quantile(errors, 0.9) + 1e-9), 3, MAX_HOLD)
    each_step = len(nodes) * len(nodes.actions) * step_cost(nodes.dynamics.model)
    affordable = np.clip(EFFORT / each_step, 1, MAX_HOLD)
    holds = np.clip(crossing * np.array(HOLDS), 1, longest)
    # An action that is still on its way at the end of a trial is lost in the blur.
    holds = np.maximum(holds, (delay > 1) * (delay + 1) * np.array(DELAYS))
    return [round(min(hold, affordable)) for hold in holds]


def _policies(
    nodes: Graph, gamma: float, steps: Steps, holds: list[int], cautious: bool
) -> list[Lookahead]:
    """Solve the graph for each length of edge, and read each solution in several ways."""
    states, widest = nodes.states, _widest_blend(nodes)
    ongoing = steps.rewards[~steps.terminated] if not steps.terminated.all() else np.zeros(1)
    poor, usual = np.quantile(ongoing, (0.1, 0.5)) / (1 - gamma)
    pessimistic = steps.rewards[steps.terminated].min(initial=poor)
    hazards = CAUTION * (_distances(nodes, steps) / STRAY) ** 4
    pull = 0.0
    if cautious:
        # The readings span [-1, 1] even where the filtered steps do not. Part of a circle may not.
        arcs = nodes.dynamics.model.variables["frequency"] > 0
        reached = steps.states.min(axis=0), steps.states.max(axis=0)
        outside = np.abs(states - states.clip(*np.where(arcs, reached, [[-1], [1]])))
        hazards += OUTSIDE * (1 - gamma) * np.maximum(outside.max(axis=1) - SLACK, 0)
        pessimistic = min(pessimistic, 2 * poor - ongoing.max() / (1 - gamma))
        pull = PULL * max(np.ptp(ongoing) / (1 - gamma), np.ptp(steps.rewards)) or 1.0

    graphs = [
        Graph(nodes.dynamics, nodes.actions, gamma, nodes.spacing, hold)
        for hold in dict.fromkeys(holds)
    ]
    for graph in graphs:
        graph.add(states)
    solutions = _solve(graphs, np.full(len(nodes), usual), hazards, pessimistic, steps, rounds=40)
    return [
        Lookahead(graph, values, ahead, blend, pull)
        for graph, values in zip(graphs, solutions, strict=True)
        for ahead in sorted({max(1, graph.hold // 4), max(1, graph.hold // 2) + (graph.hold == 1)})
        for blend in (widest, widest // 2)
    ]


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
    return Lookahead(graph, policy.values, policy.steps, policy.blend, policy.pull)


def _best_in_rehearsal(policies: list[Lookahead], steps: Steps, horizon: int) -> Lookahead:
    """Race the policies in the model, halving the field after each heat. The earlier wins a tie."""
    rng = np.random.default_rng(len(steps.states))
    starts = steps.states[steps.first]
    # A rig that is seldom reset has few starts, and needs its policy everywhere.
    starts = np.vstack([starts, rng.choice(steps.states, max(0, 3 - len(starts)))])
    totals = np.zeros(len(policies))
    racing = np.arange(len(policies))
    cost = _choice_cost(policies[0].graph, max(policy.steps for policy in policies))
    while len(racing) > 1:
        spent = 0
        for _ in range(HEAT_TRIALS // 2):
            pair = rng.choice(starts, 2) + rng.normal(0, 0.005, (2, starts.shape[1]))
            returns, length = rehearse([policies[i] for i in racing], pair, horizon)
            totals[racing] += returns
            spent += length
            if spent > min(HEAT_STEPS, EFFORT / FIELD / cost):
                break
        racing = racing[np.argsort(-totals[racing], kind="stable")[: (len(racing) + 1) // 2]]
    return policies[racing[0]]


def _solve(
    graphs: list[Graph], guess: Floats, hazards: Floats, unknown: float, steps: Steps, rounds: int
) -> Floats:
    """Value iteration, where at each step the model fails with a node's hazard."""
    tolerance = 0.002 * np.abs(steps.rewards).mean()
    doubts = -np.expm1(-np.outer([graph.hold for graph in graphs], hazards))
    return solve(graphs, guess, doubts, unknown, tolerance, rounds)


def _widest_blend(graph: Graph) -> int:
    return max(4, min(8 * len(graph.dynamics.model.variables), 48, 160 // len(graph.actions)))


def _blend_cost(nodes: int, dim: int, count: int) -> float:
    return search_cost(nodes, dim, dim, count) + count * dim**2 / 2


def _choice_cost(graph: Graph, ahead: int) -> float:
    """Of one step of a policy that tries each action for some steps."""
    model = graph.dynamics.model
    blend = _blend_cost(len(graph), len(model.variables), _widest_blend(graph))
    return len(graph.actions) * (max(ahead, 1) * step_cost(model) + blend)


def _places(graph: Graph, states: Floats) -> Floats:
    return states @ graph.dynamics.model.to_place.T


def _distances(graph: Graph, steps: Steps) -> Floats:
    """From each node to the nearest state that has been visited."""
    visited = np.vstack([steps.nexts, steps.states[steps.first]])
    tree = KDTree(_places(graph, visited))
    return tree.query(_places(graph, graph.states), workers=plan_threads())[0]
