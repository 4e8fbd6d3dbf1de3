"""A plan as named arrays, and back. Every size and index is checked before C follows it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from holler.agent.planners._graph import MAX_BLEND, MAX_HOLD, Graph, Lookahead
from holler.agent.planners.graph import Plan
from holler.data.arrays import Floats
from holler.data.stored import Arrays, fields, part, prefixed, take, take_records
from holler.model._dynamics import MAX_INPUTS, MAX_SIMILAR, MAX_STATE, MAX_TERMS, Dynamics
from holler.model.records import CONTACT, OUTPUT, TERM, VARIABLE, Model, Records
from holler.runtime.spaces import LARGEST

COORDINATE = (-1e6, 1e6)


def plan_to_arrays(plan: Plan) -> dict[str, NDArray[Any]]:
    greedy, graph = plan.greedy, plan.greedy.graph
    arrays = {
        "nodes": graph.states,
        "spacing": np.array(graph.spacing),
        "hold": np.array(graph.hold, np.int64),
        "ahead": np.array(greedy.steps, np.int64),
        "blend": np.array(greedy.blend, np.int64),
        "values": np.array([greedy.values, plan.explorer.values]),
        "optimistic_value": np.array(plan.optimistic_value, np.float64),
    }
    for name, array in plan.dynamics.model._asdict().items():
        arrays |= prefixed(name, fields(array)) if array.dtype.names else {name: array}
    return arrays


def plan_from_arrays(arrays: Arrays, n_columns: int, actions: Floats, gamma: float) -> Plan:
    def count(name: str, most: int) -> int:
        return int(take(arrays, name, np.int64, within=(1, most)))

    model = _model(arrays, n_columns, actions.shape[1])
    nodes = take(arrays, "nodes", float, None, len(model.variables), within=COORDINATE)
    if not len(nodes):
        raise ValueError("the plan has no nodes")
    spacing = float(take(arrays, "spacing", float, within=(1e-6, 1e6)))
    graph = Graph(Dynamics(model), actions, gamma, spacing, count("hold", MAX_HOLD))
    graph.add(nodes)
    reading = count("ahead", MAX_HOLD), count("blend", MAX_BLEND)
    greedy, explorer = (
        Lookahead(graph, values, *reading)
        for values in take(arrays, "values", float, 2, len(nodes))
    )
    return Plan(greedy, explorer, float(take(arrays, "optimistic_value", float)))


def _model(arrays: Arrays, n_columns: int, n_features: int) -> Model:
    variables = _records(arrays, "variables", VARIABLE, None, column=n_columns, base=n_columns)
    dim = len(variables)
    if not 1 <= dim <= MAX_STATE or (variables["scale"] <= 0).any():
        raise ValueError("the model's variables are not valid")
    n_inputs = dim + n_features
    metric = take(arrays, "metric", float, None, n_inputs, within=COORDINATE)
    if not 1 <= len(metric) <= MAX_INPUTS:
        raise ValueError("the model's metric is not valid")
    keys = take(arrays, "keys", float, None, len(metric), within=(-LARGEST, LARGEST))
    endings = take(arrays, "endings", float, None, n_inputs, within=(-LARGEST, LARGEST))
    return Model(
        variables,
        to_place=take(arrays, "to_place", float, dim, dim, within=COORDINATE),
        terms=_terms(arrays, "terms", n_inputs, dim + 1),
        outputs=_records(arrays, "outputs", OUTPUT, dim + 1, similar=MAX_SIMILAR + 1),
        contacts=_records(arrays, "contacts", CONTACT, None, variable=dim, output=dim),
        metric=metric,
        keys=keys,
        residuals=take(arrays, "residuals", float, len(keys), dim + 1),
        ending_terms=_terms(arrays, "ending_terms", n_inputs, 1),
        endings=endings,
        bonuses=take(arrays, "bonuses", float, len(endings)),
        best_reward=take(arrays, "best_reward", float),
    )


def _terms(arrays: Arrays, name: str, n_inputs: int, n_outputs: int) -> Records:
    most = MAX_TERMS
    terms = _records(arrays, name, TERM, None, parent=most, input=n_inputs, output=n_outputs)
    if len(terms) > most or (terms["parent"][1:] >= np.arange(1, len(terms))).any():
        raise ValueError(f"the model's {name} are too many, or out of order")
    return terms


def _records(
    arrays: Arrays, name: str, dtype: np.dtype[np.void], length: int | None, **counts: int
) -> Records:
    """Gather an array of structs from its fields. ``counts`` bounds each field that is an index."""
    own = part(name, arrays)
    if length is None:
        length = max((array.size for array in own.values()), default=0)
    return take_records(own, dtype, length, **{key: (0, n - 1) for key, n in counts.items()})
