"""Planning by practice: a policy that is learned inside an ensemble of small networks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from holler.agent._actor import Actor
from holler.agent.basis import Basis, Brief
from holler.agent.evidence import SPAN, TRIES, Evidence
from holler.agent.exporting import Exporter
from holler.agent.on_graph import GraphBasis
from holler.agent.planners.imitation import Advice
from holler.agent.planners.policy import PolicyPlan, PolicyPlanner
from holler.agent.planners.policy_saving import exchange_policy_plan
from holler.agent.planners.runaways import without_runaways
from holler.data.arrays import Floats
from holler.data.stored import Exchange
from holler.data.transitions import replaced, short_way
from holler.model.angles import SEEN
from holler.model.arrivals import with_true_arrivals
from holler.model.markov import Coding, Markov
from holler.runtime.spaces import Actions

LONG_EPISODE = 1000  # steps that one is taken to last, until a time-out shows otherwise
ACTION_WEIGHT = 0.05  # beside a state's, in the distance between two steps


@dataclass(frozen=True)
class NetworkBasis(Basis):
    plan: PolicyPlan

    @classmethod
    def make(
        cls, brief: Brief, evidence: Evidence, cautious: bool, last: Basis | None, afresh: bool
    ) -> tuple[Self, int]:
        planner = _planner(brief, evidence, cautious)
        first, advice = _first_labels(evidence.choices.actions), None
        # A bold plan would beat a cautious one in rehearsal, by going where the model only guesses.
        trusted = last if last and last.cautious >= cautious else None
        if isinstance(trusted, GraphBasis) and set(evidence.columns) <= set(trusted.columns):
            seen, chosen = trusted.advice()
            advice = Advice(seen, chosen - first)
        log = with_true_arrivals(evidence.paid, evidence.features)
        # A column that is dropped by mistake would undo what the networks know, so it takes twice.
        kept = [*evidence.columns, *(last.evidence.columns if isinstance(last, cls) else ())]
        used = np.isin(np.arange(log.observations.shape[1]), kept)
        log = without_runaways(replaced(log, actions=evidence.actions - first, action_names=None))
        plan = planner.plan(log, trusted.plan if isinstance(trusted, cls) else None, used, advice)
        return cls(evidence, cautious, plan), evidence.count + planner.due(log, plan) - len(log)

    @classmethod
    def exchange(
        cls, io: Exchange, own: Self | None, brief: Brief, evidence: Evidence, cautious: bool
    ) -> Self:
        planner, size = _planner(brief, evidence, cautious), evidence.log.observations.shape[1]
        return cls(
            evidence, cautious, exchange_policy_plan(io, own.plan if own else None, planner, size)
        )

    def direct(self, actor: Actor | Exporter) -> None:
        space, plan = self.evidence.choices.actions, self.plan
        scales, least, most = plan.best.policy.actions, space.low, space.high
        tried = np.ones(scales.features, np.uint8)
        if self.cautious:
            ranked = np.sort(self.evidence.actions, axis=0)
            least, most = ranked[TRIES - 1].copy(), ranked[-TRIES].copy()
            tries = scales.encode(self._counted(self.evidence.actions)).sum(axis=0)
            parts = np.split(tries, scales.labels.cumsum()[:-1])
            tried[:] = np.concatenate([part >= min(TRIES, part.max()) for part in parts])
        policies = plan.best.policy, plan.learner.policy
        actor.follow_networks(*policies, least, most, tried, plan.noise.hold, plan.noise.spread)

    @property
    def columns(self) -> list[int]:
        return np.flatnonzero(self.plan.model.scales.gain).tolist() or [0]

    def _predictor(self, coding: Coding) -> Markov:
        if self._counted_turns.any():  # the plan's own would lose count of them
            return super()._predictor(coding)
        plain = coding._replace(periods=np.zeros_like(coding.periods))
        return Markov.around(self.plan.model, plain, self.evidence.log)

    def step(self, obs: Floats, actions: Floats) -> tuple[Floats, Floats, Floats]:
        outcomes, rewards, chances = self.plan.foresee(obs, self._counted(actions))
        scales, shape = self.plan.model.scales, (-1, len(actions))
        states = scales.mean(outcomes[:, : len(obs)].reshape(*shape, len(obs)))
        reward, chance = (each.reshape(shape).mean(axis=0) for each in (rewards, chances))
        afters = np.where(scales.gain, scales.observations(states), obs)
        afters = obs + short_way(afters - obs, self._counted_turns)
        return afters, np.minimum(reward, self.evidence.best_reward), chance

    def q_values(self, actor: Actor, observations: Floats, actions: Floats) -> Floats:
        counted = self._counted(actions)
        values = [self.plan.q_values(obs, counted) for obs in observations]
        return np.reshape(values, (len(observations), len(actions)))

    def places(self, observations: Floats) -> Floats:
        return (observations[:, self.columns] * self._gains).clip(-1e100, 1e100)

    def keys(self, observations: Floats, actions: Floats) -> Floats:
        states = self.places(observations) if self._to_key is None else observations @ self._to_key
        return np.hstack([states, ACTION_WEIGHT * self.evidence.choices.features_of(actions)])

    @cached_property
    def _counted_turns(self) -> Floats:
        """The period of each column that the plan folds, though its readings count on."""
        turns = self.plan.model.scales.periods
        return turns * (np.ptp(self.evidence.log.observations, axis=0) > SEEN * turns)

    @cached_property
    def _gains(self) -> Floats:
        spans = np.ptp(self.evidence.log.observations[:, self.columns], axis=0)
        return SPAN / np.where(spans, spans, np.inf)

    @cached_property
    def _to_key(self) -> Floats | None:
        if not self.evidence.metric:
            return None
        factor = self.evidence.metric.components_.T
        return (
            factor * SPAN / np.linalg.norm(np.ptp(self.evidence.log.observations @ factor, axis=0))
        )

    def _counted(self, actions: Floats) -> Floats:
        return actions - _first_labels(self.evidence.choices.actions)


def _first_labels(space: Actions) -> Floats:
    """What to take from a flat action, so that each part counts its labels from 0."""
    return (space.low - space.start) * space.categorical


def _planner(brief: Brief, evidence: Evidence, cautious: bool) -> PolicyPlanner:
    space, log = evidence.choices.actions, evidence.log
    limit = brief.step_limit or (log.episode_lengths.max() if log.truncated.any() else LONG_EPISODE)
    gamma, given, first = (
        brief.gamma if brief.gamma_is_given else None,
        brief.reward,
        _first_labels(space),
    )
    reward = given and (
        lambda obs, actions, after: (
            np.asarray(given(obs, actions + first, after)) - evidence.base_reward
        )
    )
    scales, remembers = evidence.choices.scales, evidence.memory.actions > 0
    return PolicyPlanner(scales, int(limit), brief.seed, gamma, reward, cautious, remembers)
