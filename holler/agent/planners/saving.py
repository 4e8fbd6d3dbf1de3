"""A plan as named arrays, and back. Every size and index is checked before C follows it."""

from operator import attrgetter
from typing import Any

import numpy as np

from holler.agent.planners._graph import MAX_BLEND, MAX_HOLD, Graph, Lookahead
from holler.agent.planners.graph import Plan
from holler.data.arrays import Floats
from holler.data.stored import FINITE, Bounds, Exchange
from holler.model._dynamics import MAX_INPUTS, MAX_SIMILAR, MAX_STATE, MAX_TERMS, Dynamics
from holler.model.records import CONTACT, OUTPUT, TERM, VARIABLE, DynamicsArrays, Records
from holler.runtime.spaces import LARGEST

COORDINATE, USABLE = (-1e6, 1e6), (-LARGEST, LARGEST)


def exchange_plan(
    io: Exchange, plan: Plan | None, n_columns: int, actions: Floats, gamma: float
) -> Plan:
    """Save a plan, or with None load one."""

    def field(name: str, path: str, blank: Any, *shape: int | None, within: Bounds = FINITE) -> Any:
        return io(name, attrgetter(path)(plan) if plan else blank, *shape, within=within)

    model = _exchange_model(io, plan.dynamics.model if plan else None, n_columns, actions.shape[1])
    dim = len(model.variables)
    nodes = field("nodes", "greedy.graph.states", 0.0, None, dim, within=COORDINATE)
    spacing = field("spacing", "greedy.graph.spacing", 0.0, within=(1e-6, 1e6))
    hold = field("hold", "greedy.graph.hold", 0, within=(1, MAX_HOLD))
    ahead = field("ahead", "greedy.steps", 0, within=(1, MAX_HOLD))
    blend = field("blend", "greedy.blend", 0, within=(1, MAX_BLEND))
    pull = field("pull", "greedy.pull", 0.0, within=(0, 1e300))
    values = field("values", "values", 0.0, 2, len(nodes))
    optimistic_value = field("optimistic_value", "optimistic_value", 0.0)
    if plan:
        return plan
    if not len(nodes):
        raise ValueError("the plan has no nodes")
    graph = Graph(Dynamics(model), actions, gamma, spacing, hold)
    graph.add(nodes)
    greedy, explorer = (
        Lookahead(graph, values[0], ahead, blend, pull),
        Lookahead(graph, values[1], ahead, blend),
    )
    return Plan(greedy, explorer, optimistic_value)


def _exchange_model(
    io: Exchange, model: DynamicsArrays | None, n_columns: int, n_features: int
) -> DynamicsArrays:
    found: dict[str, Any] = {}

    def floats(name: str, *shape: int | None, within: Bounds = FINITE) -> Floats:
        found[name] = np.asarray(io(name, getattr(model, name, 0.0), *shape, within=within))
        return found[name]

    def records(name: str, dtype: np.dtype[Any], length: int | None, **counts: int) -> Records:
        """``counts`` bounds each field that is an index."""
        with io.part(name) as own:
            bounds = {key: (0, count - 1) for key, count in counts.items()}
            given = getattr(model, name, np.zeros(0, dtype))
            found[name] = own.records(given, length, FINITE, **bounds)
        return found[name]

    variables = records("variables", VARIABLE, None, column=n_columns, base=n_columns)
    dim, n_inputs = len(variables), len(variables) + n_features
    key_dim = len(floats("metric", None, n_inputs, within=COORDINATE))
    if not (1 <= dim <= MAX_STATE and 1 <= key_dim <= MAX_INPUTS and all(variables["scale"] > 0)):
        raise ValueError("the model's variables or metric are not valid")
    for name, inputs, outputs in (
        ("terms", n_inputs, dim + 2),
        ("impact_terms", n_inputs + dim, 1),
        ("ending_terms", n_inputs, 1),
    ):
        terms = records(name, TERM, None, parent=MAX_TERMS, input=inputs, output=outputs)
        if len(terms) > MAX_TERMS or (terms["parent"][1:] >= np.arange(1, len(terms))).any():
            raise ValueError(f"the model's {name} are too many, or out of order")
    floats("kinks", None, n_inputs + 2)
    records("outputs", OUTPUT, dim + 2, similar=MAX_SIMILAR + 1)
    records("contacts", CONTACT, None, variable=dim, output=dim)
    floats("to_place", dim, dim, within=COORDINATE)
    floats("residuals", len(floats("keys", None, key_dim, within=USABLE)), dim + 2)
    floats("bonuses", len(floats("endings", None, n_inputs, within=USABLE)))
    floats("best_reward")
    floats("gains", dim, within=(0, 1))
    return DynamicsArrays(**found)
