"""Planning by search: a graph over the states that a model with instances says can be reached."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from holler.agent._actor import Actor
from holler.agent.basis import Basis, Brief
from holler.agent.evidence import Evidence
from holler.agent.exporting import Exporter
from holler.agent.planners.graph import Plan, make_plan, with_new_goals
from holler.agent.planners.saving import exchange_plan
from holler.data.arrays import Floats
from holler.data.stored import Exchange
from holler.model._dynamics import Dynamics, encode
from holler.model.arrivals import with_true_arrivals
from holler.model.fitting import MOST_INSTANCES, fit_model
from holler.model.records import REWARD
from holler.model.steps import Steps, find_variables, next_observation, observations_of

EPSILON = 0.05  # the chance of a random action, at first
EPSILON_UNTRIED = 0.2  # while a log has left some action untried, which only chance will take
ROUGH = 200  # samples below which, until something ends, a race would only compare guesses
METRIC_GROWTH = 2.0  # of the data between fits of the metric, each as slow as a small plan
EAGER = 500  # samples below which, until something ends, every step's news is worth a new plan


@dataclass(frozen=True)
class GraphBasis(Basis):
    plan: Plan
    epsilon: float

    @classmethod
    def make(
        cls, brief: Brief, evidence: Evidence, cautious: bool, last: Basis | None, afresh: bool
    ) -> tuple[Self, int]:
        last = last if isinstance(last, cls) else None
        epsilon = EPSILON / (1 + evidence.count / 1000)
        due = evidence.count + max(10, evidence.count * _patience(evidence.count) // 24)
        if last and not afresh:
            steps = Steps.of(evidence.paid, last.plan.dynamics.model.variables, evidence.features)
            if not _outdated(last, evidence, steps):
                plan = with_new_goals(last.plan, brief.gamma, steps.thinned(MOST_INSTANCES))
                return replace(last, plan=plan, epsilon=epsilon), due
            young = len(evidence.log) < METRIC_GROWTH * last.evidence.judged
            # A column that was dropped by mistake must be judged again at once.
            if young and last.evidence.metric and not last.evidence.metric.dropped_:
                evidence.keep_metric(last.evidence)
        dynamics, steps = _fit(evidence, brief.gamma)
        # A bold plan would beat a cautious one in rehearsal, by going where the model only guesses.
        rival = last.plan if last and last.cautious >= cautious else None
        rough = evidence.count < ROUGH and not (cautious or afresh or steps.terminated.any())
        actions = _actions(evidence, cautious)
        delay = evidence.memory.actions
        plan = make_plan(dynamics, actions, brief.gamma, steps, rival, cautious, rough, delay)
        return cls(evidence, cautious, plan, epsilon), due

    @classmethod
    def exchange(
        cls, io: Exchange, own: Self | None, brief: Brief, evidence: Evidence, cautious: bool
    ) -> Self:
        epsilon = io("epsilon", own.epsilon if own else 0.0, within=(0, 1))
        evidence.judged = io("judged", evidence.judged, within=(1, evidence.count))
        size, actions = evidence.log.observations.shape[1], _actions(evidence, cautious)
        plan = exchange_plan(io, own.plan if own else None, size, actions, brief.gamma)
        return cls(evidence, cautious, plan, epsilon)

    def direct(self, actor: Actor | Exporter) -> None:
        untried = self.cautious and not self.evidence.all_tried
        stand_ins = self.evidence.stand_ins if untried else None
        epsilon = EPSILON_UNTRIED if untried else self.epsilon
        actor.follow_graph(self.plan.greedy, self.plan.explorer, stand_ins, epsilon)

    @property
    def columns(self) -> list[int]:
        return np.unique(self.plan.dynamics.model.variables["column"]).tolist()

    def step(self, obs: Floats, actions: Floats) -> tuple[Floats, Floats, Floats]:
        dynamics, features = self.plan.dynamics, self.evidence.choices.features_of(actions)
        states, rewards, endings = dynamics.step(
            self._states(obs[None].repeat(len(actions), 0)), features
        )
        afters = [next_observation(dynamics.model.variables, state, obs) for state in states]
        return np.array(afters), rewards, endings

    def q_values(self, actor: Actor, observations: Floats, actions: Floats) -> Floats:
        """The graph knows the choices alone, so each action has the value of the nearest."""
        choices = self.evidence.choices
        gaps = choices.features_of(actions)[:, None] - choices.features
        masks = np.ones((len(observations), choices.actions.choices), np.uint8)
        return actor.q_values(observations, masks)[:, np.square(gaps).sum(axis=2).argmin(axis=1)]

    def advice(self) -> tuple[Floats, Floats]:
        """An observation for each node, and the greedy flat action there."""
        graph, space = self.plan.greedy.graph, self.evidence.choices.actions
        usual = self.evidence.log.observations.mean(axis=0)
        seen = observations_of(graph.dynamics.model.variables, graph.states, usual)
        actor = Actor(len(usual), space, 0)
        self.direct(actor)
        return seen, space.listed[self.q_values(actor, seen, space.listed).argmax(axis=1)]

    def places(self, observations: Floats) -> Floats:
        to_place = self.plan.dynamics.model.to_place
        return np.einsum("ni,ji->nj", self._states(observations), to_place)

    def keys(self, observations: Floats, actions: Floats) -> Floats:
        inputs = [self._states(observations), self.evidence.choices.features_of(actions)]
        return np.hstack(inputs) @ self.plan.dynamics.model.metric.T

    def _states(self, observations: Floats) -> Floats:
        return encode(self.plan.dynamics.model.variables, np.ascontiguousarray(observations))


def _fit(evidence: Evidence, gamma: float) -> tuple[Dynamics, Steps]:
    log = with_true_arrivals(evidence.paid, evidence.features)
    variables = find_variables(log, evidence.columns)
    similarity = np.eye(len(variables))
    # The metric is for columns as they are, so it does not fit angles or differences.
    plain = (variables["frequency"] == 0) & (variables["base"] == variables["column"])
    if evidence.metric and plain.all():
        similarity = evidence.metric.components_[:, variables["column"]] * variables["scale"]
        similarity /= np.linalg.norm(similarity, 2)
    steps = Steps.of(log, variables, evidence.features)
    model, steps = fit_model(variables, steps, similarity, 1 / (1 - gamma))
    return Dynamics(model), steps


def _actions(evidence: Evidence, cautious: bool) -> Floats:
    """The features of the actions to plan with."""
    choices = evidence.choices
    return choices.features_of(evidence.stand_ins) if cautious else choices.features


def _outdated(basis: GraphBasis, evidence: Evidence, steps: Steps) -> bool:
    """Whether to plan afresh: when the data have grown much, or sooner after a surprise."""
    if basis.cautious and evidence.all_tried and not basis.evidence.all_tried:
        return True
    planned_at, model = basis.evidence.count, basis.plan.dynamics.model
    if evidence.count < EAGER and evidence.is_search and not len(model.endings):
        return True
    new = steps.take(np.flatnonzero(evidence.rows >= planned_at))
    seen = model.outputs[REWARD]
    first_ending = new.terminated.any() and not len(model.endings)
    first_reward = (
        seen["least"] == seen["most"] and (new.rewards != seen["most"])[~new.terminated].any()
    )
    if first_ending or first_reward:
        return True

    tests = new.thinned(2000)
    endings = basis.plan.dynamics.step(tests.states, tests.features)[2]
    if (np.abs(endings - tests.terminated) > 0.6).any():
        growth = 0.12 if np.count_nonzero(steps.terminated) < 4 else 0.2
    else:
        growth = 0.12 if np.abs(new.nexts).max(initial=0) > 1.15 else 0.25
    return len(new.states) >= growth * planned_at * _patience(planned_at)


def _patience(samples: int) -> int:
    """How many times as long to wait. With much data, a little more changes little."""
    return 3 if samples > 4000 else 1
