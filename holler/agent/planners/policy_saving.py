"""A policy plan as named arrays, and back. Every size and index is checked before C follows it."""

from typing import NoReturn

import numpy as np

from holler.agent.objectives import GivenReward, LearnedReward
from holler.agent.planners._policy import Policy
from holler.agent.planners.policy import HOLDS, PolicyPlan, PolicyPlanner
from holler.agent.planners.practice import ENTROPY, Learner, Value
from holler.agent.planners.wandering import STIR_HOLD, Noise
from holler.data.stored import Exchange
from holler.model.readout import Mixture
from holler.model.saving import exchange_ensemble, exchange_network, exchange_readout
from holler.model.scales import ActionScales, Scales


def exchange_policy_plan(
    io: Exchange, plan: PolicyPlan | None, planner: PolicyPlanner, dim: int
) -> PolicyPlan:
    """Save a plan for observations of ``dim`` numbers, or with None load one.

    A user's reward function is not saved. Without it a loaded plan acts, but gives no values.
    """
    actions = planner.actions
    with io.part("model") as own:
        model = exchange_ensemble(own, plan.model if plan else None, dim, actions.features)
    learned = plan.reward if plan and isinstance(plan.reward, LearnedReward) else None
    if io("reward_is_learned", learned is not None):
        with io.part("reward") as own:
            learned = _exchange_reward(own, learned, dim, 2 * dim + actions.features)
    given = GivenReward(planner.reward or _not_saved, model.scales, actions)
    best, holder, learner = (
        _exchange_learner(io, name, getattr(plan, name, None), model.scales, actions)
        for name in ("best", "holder", "learner")
    )
    with io.part("noise") as own:
        noise = Noise(
            own.field(plan and plan.noise, "spread", float, within=(0, 1)),
            own.field(plan and plan.noise, "hold", int, within=(1, STIR_HOLD)),
        )
    promise = io.field(plan, "promise", float)
    number = io.field(plan, "number", int, within=(0, 2**62))
    reward = given if planner.reward or learned is None else learned
    return plan or PolicyPlan(model, reward, best, holder, learner, noise, promise, number)


def _not_saved(*steps: object) -> NoReturn:
    raise ValueError("this agent was given reward=fn, and a file does not hold a function")


def _exchange_reward(
    io: Exchange, reward: LearnedReward | None, dim: int, inputs: int
) -> LearnedReward:
    mixture = reward.usual if reward else None
    usual = Mixture._make(
        exchange_readout(io, name, getattr(mixture, name, None), inputs) for name in Mixture._fields
    )
    final, rest = (
        exchange_readout(io, name, getattr(reward, name, None), inputs)
        for name in ("final", "rest")
    )
    potential = exchange_network(io, "potential", reward.potential if reward else None, dim, 1)
    height, unit = io.field(reward, "height", float), io.field(reward, "unit", np.float32, dim)
    return LearnedReward(usual, final, rest, potential, height, unit)


def _exchange_learner(
    io: Exchange, name: str, learner: Learner | None, scales: Scales, actions: ActionScales
) -> Learner:
    dim, outputs = len(scales.gain), int(actions.labels.sum()) or 2 * actions.parts
    policy, value = (learner.policy.network, learner.value) if learner else (None, None)
    with io.part(name) as own:
        return Learner(
            Policy(exchange_network(own, "policy", policy, dim, outputs), scales, actions, ENTROPY),
            Value(
                exchange_network(own, "value", value.network if value else None, dim, 1),
                own.field(value, "centre", float),
                own.field(value, "spread", float, within=(1e-300, 1e300)),
            ),
            own.field(learner, "hold", int, within=(1, max(HOLDS))),
            own.field(learner, "gamma", float, within=(0, 1)),
        )
