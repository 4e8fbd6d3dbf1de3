"""A policy plan as named arrays, and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from holler.agent.objectives import GivenReward, LearnedReward
from holler.agent.planners._policy import Policy
from holler.agent.planners.policy import HOLDS, PolicyPlan, PolicyPlanner
from holler.agent.planners.practice import ENTROPY, Learner, Value
from holler.data.stored import Arrays, fields, take, take_records
from holler.model._networks import FACTOR, Network
from holler.model.ensemble import MEMBERS, Ensemble
from holler.model.readout import Readout
from holler.model.scales import Scales


def to_arrays(thing: Any) -> dict[str, NDArray[Any]]:
    """Name every array and number in a plan or in a part of one. A user's function is left out."""
    if thing is None or isinstance(thing, GivenReward):
        return {}
    if isinstance(thing, Policy):
        return to_arrays(thing.network)
    if isinstance(thing, Network):
        return {"sizes": np.array(thing.sizes, np.int64), "weights": thing.weights.copy()}
    if isinstance(thing, np.ndarray):
        return fields(thing)
    if type(thing) is tuple:
        parts = {str(i): value for i, value in enumerate(thing)}
    else:
        parts = {name: getattr(thing, name) for name in thing.__match_args__}
    arrays = {}
    for name, value in parts.items():
        if isinstance(value, int | float):
            arrays[name] = np.array(value, np.int64 if isinstance(value, int) else float)
        elif isinstance(value, np.ndarray) and not value.dtype.names:
            arrays[name] = value.copy()
        else:
            arrays |= {f"{name}.{inner}": array for inner, array in to_arrays(value).items()}
    return arrays


def plan_from_arrays(arrays: Arrays, planner: PolicyPlanner, dim: int) -> PolicyPlan:
    """Undo ``to_arrays`` for observations of ``dim`` numbers, or raise ValueError."""
    model, actions = _ensemble(_part("model", arrays), dim), planner.actions
    if model.members[0].sizes[0] != dim + actions.features:
        raise ValueError("the model does not fit the actions")

    def learner(own: Arrays) -> Learner:
        policy = Policy(_network(own, "policy"), model.scales, actions, ENTROPY)
        network = _network(own, "value.network", (dim, 1))
        value = Value(network, *_numbers(own, "value.centre", "value.spread"))
        hold = int(take(own, "hold", np.int64, within=(1, max(HOLDS))))
        return Learner(policy, value, hold, float(take(own, "gamma", float, within=(0, 1))))

    return PolicyPlan(
        model,
        GivenReward(planner.reward, model.scales, actions)
        if planner.reward
        else _reward(_part("reward", arrays), dim),
        learner(_part("best", arrays)),
        learner(_part("learner", arrays)),
        float(take(arrays, "noise", float, within=(0, 1))),
        int(take(arrays, "number", np.int64, within=(0, 2**62))),
    )


def _part(prefix: str, arrays: Arrays) -> Arrays:
    start = f"{prefix}."
    return {name.removeprefix(start): arrays[name] for name in arrays if name.startswith(start)}


def _numbers(arrays: Arrays, *names: str) -> list[float]:
    return [float(take(arrays, name, float)) for name in names]


def _network(arrays: Arrays, name: str, ends: tuple[int, int] | None = None) -> Network:
    network = Network(*take(arrays, f"{name}.sizes", np.int64, 3, within=(1, 1024)).tolist())
    if ends and network.sizes[::2] != ends:
        raise ValueError(f"the network {name!r} has the wrong sizes")
    network.weights[:] = take(arrays, f"{name}.weights", np.float32, len(network.weights))
    return network


def _ensemble(arrays: Arrays, dim: int) -> Ensemble:
    factors = len(take(arrays, "trend.input", np.int32, None))
    model = Ensemble(
        Scales(*(take(arrays, f"scales.{name}", float, dim) for name in Scales._fields)),
        tuple(_network(arrays, f"members.{i}") for i in range(MEMBERS)),
        _network(arrays, "ending") if "ending.sizes" in arrays else None,
        take_records(_part("trend", arrays), FACTOR, factors, output=(-1, dim - 1)),
        take(arrays, "record", float, 4, dim),
        int(take(arrays, "rows", np.int64, within=(1, 2**62))),
    )
    _ = model.stepper  # which checks that the parts fit
    return model


def _reward(arrays: Arrays, dim: int) -> LearnedReward:
    usual, final, rest = (
        Readout(_network(own, "network"), *_numbers(own, *Readout._fields[1:]))
        for own in (_part(name, arrays) for name in LearnedReward._fields[:3])
    )
    potential, unit = _network(arrays, "potential", (dim, 1)), take(arrays, "unit", np.float32, dim)
    return LearnedReward(usual, final, rest, potential, _numbers(arrays, "height")[0], unit)
