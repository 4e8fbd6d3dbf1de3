"""Learning from measurements: when to plan again, and what the latest plan rests on."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from holler.agent.choices import Choices
from holler.agent.evidence import FEWEST, Evidence
from holler.agent.planners._graph import Planner
from holler.agent.planners.graph import Plan, make_plan, with_new_goals
from holler.agent.planners.saving import exchange_plan
from holler.data.arrays import Floats
from holler.data.errors import InsufficientData
from holler.data.stored import Exchange
from holler.data.transitions import Transitions
from holler.index.kdtree import KDTree
from holler.model._dynamics import Dynamics, encode
from holler.model.fitting import fit_model
from holler.model.steps import Steps, find_variables, next_observation
from holler.runtime.rows import from_rows
from holler.runtime.spaces import LARGEST, Actions, Observations

EPSILON = 0.05  # the chance of a random action, at first
EPSILON_UNTRIED = 0.2  # while a log has left some action untried, which only chance will take


class Forecast(NamedTuple):
    """What the agent's model expects of one step.

    Attributes
    ----------
    next_observation : ndarray
        Flat. Columns that the agent has dropped are left as they were.
    reward : float
    termination : float
        The chance that the step ends the episode.
    distance : float
        From the observation and the action to those that the model was fitted on, where the data
        span about 2 in each variable. Beyond about 0.3 the forecast is an extrapolation.
    """

    next_observation: Floats
    reward: float
    termination: float
    distance: float


class Basis:
    """A model, and the evidence that it was fitted on.

    It is ``cautious`` if most of that came from logs, so that no trial has put it to the test.
    """

    def __init__(self, evidence: Evidence, dynamics: Dynamics, cautious: bool) -> None:
        self.evidence, self.dynamics, self.cautious = evidence, dynamics, cautious

    def forecasts(self, obs: Floats, actions: Floats) -> list[Forecast]:
        """One for each flat action, at a flat observation."""
        model, features = self.dynamics.model, self.evidence.choices.features_of(actions)
        state = encode(model.variables, obs[None])
        nearest = self._visited.query(self._places(state))[0]
        distances = np.hypot(nearest, self.evidence.strangeness(obs, actions))
        afters, *rest = self.dynamics.step(state.repeat(len(actions), 0), features)
        table = np.transpose([*rest, distances]).tolist()
        return [
            Forecast(next_observation(model.variables, after, obs), *numbers)
            for after, numbers in zip(afters, table, strict=True)
        ]

    def steps(self, evidence: Evidence) -> Steps:
        """Any evidence in this model's terms."""
        return Steps.of(evidence.log, self.dynamics.model.variables, evidence.features)

    def _places(self, states: Floats) -> Floats:
        # Unlike BLAS, this rounds a row alike in any batch, so a visited state is at distance 0.
        return np.einsum("ni,ji->nj", states, self.dynamics.model.to_place)

    @cached_property
    def _visited(self) -> KDTree:
        return KDTree(self._places(self.steps(self.evidence).states))


class Learner:
    """Stores transitions, fits a model to them from time to time, and plans on it."""

    def __init__(
        self, observations: Observations, actions: Actions, gamma: float, seed: int
    ) -> None:
        self.observations, self.choices, self.gamma = observations, Choices(actions), gamma
        self.core = Planner(observations.size, len(self.choices.flat), self.choices.grid, seed)
        self._latest: tuple[Basis, Plan] | None = None

    @property
    def experience(self) -> Transitions:
        return from_rows(self.core.rows, self.observations, self.choices.actions)

    @property
    def basis(self) -> Basis | None:
        return self._latest and self._latest[0]

    @property
    def planned_at(self) -> int:
        """How many samples there were at the latest plan."""
        return self.basis.evidence.count if self.basis else 0

    def evidence(self) -> Evidence:
        return Evidence(self.experience, self.choices)

    def refit(self, cautious: bool, afresh: bool = False) -> int:
        """Plan afresh or only renew the explorer's goals, and say at what count to do so again."""
        evidence = self.evidence()
        epsilon = EPSILON / (1 + evidence.count / 1000)
        if self._latest and not afresh:
            basis, plan = self._latest
            steps = basis.steps(evidence)
            afresh = _outdated(basis, evidence, steps)
            if not afresh:
                self._follow(basis, with_new_goals(plan, self.gamma, steps), epsilon)
        if (afresh or not self._latest) and len(evidence.log) >= FEWEST:
            self._follow(*self._plan_afresh(evidence, cautious), epsilon)
        return evidence.count + max(10, evidence.count // 24)

    def require_support(self) -> None:
        """Raise ``InsufficientData`` unless the samples alone can support a policy."""
        if self.basis is None:
            raise InsufficientData(
                f"a policy needs at least {FEWEST} usable steps, and the log has fewer: record "
                "some hundreds, with the actions varied at random"
            )
        columns = np.unique(self.basis.dynamics.model.variables["column"])
        self.basis.evidence.require_support(columns.tolist())

    def exchange(self, io: Exchange, samples: int) -> None:
        """Save or load the experience and, as a cache that a file may lack, the plan."""
        actions, size = self.choices.actions, self.observations.size
        rows = io("experience", self.core.rows, samples, within=(-LARGEST, LARGEST))
        self.core.rng = io("rng", self.core.rng)
        if io.loading:
            actions.flatten_batch(rows[:, 2 * size : -3] + actions.start, "the stored action")
            self.core.feed(rows)
        with io.part("plan") as cache:
            if not (cache.arrays or self._latest):
                return
            basis, plan = self._latest or (None, None)
            count = cache("planned_at", self.planned_at, within=(FEWEST, samples))
            cautious = cache("cautious", bool(basis and basis.cautious))
            epsilon = cache("epsilon", self.core.epsilon, within=(0, 1))
            evidence = basis.evidence if basis else Evidence(self.experience[:count], self.choices)
            plan = exchange_plan(cache, plan, size, self._features(evidence, cautious), self.gamma)
        if io.loading:
            self._follow(Basis(evidence, plan.dynamics, cautious), plan, epsilon)

    def _plan_afresh(self, evidence: Evidence, cautious: bool) -> tuple[Basis, Plan]:
        variables = find_variables(evidence.log, evidence.columns)
        similarity = np.eye(len(variables))
        # The metric is for columns as they are, so it does not fit angles or differences.
        plain = (variables["frequency"] == 0) & (variables["base"] == variables["column"])
        if evidence.metric and plain.all():
            similarity = evidence.metric.components_[:, variables["column"]] * variables["scale"]
            similarity /= np.linalg.norm(similarity, 2)
        steps = Steps.of(evidence.log, variables, evidence.features)
        model, steps = fit_model(variables, steps, similarity, 1 / (1 - self.gamma))
        basis = Basis(evidence, Dynamics(model), cautious)
        # A bold plan would beat a cautious one in rehearsal, by going where the model only guesses.
        last = self._latest[1] if self._latest and self._latest[0].cautious >= cautious else None
        actions = self._features(evidence, cautious)
        return basis, make_plan(basis.dynamics, actions, self.gamma, steps, last, cautious)

    def _features(self, evidence: Evidence, cautious: bool) -> Floats:
        """Those of the actions to plan with."""
        return self.choices.features_of(evidence.stand_ins) if cautious else self.choices.features

    def _follow(self, basis: Basis, plan: Plan, epsilon: float) -> None:
        untried = basis.cautious and not basis.evidence.all_tried
        stand_ins = basis.evidence.stand_ins if untried else None
        self.core.follow(
            plan.greedy, plan.explorer, stand_ins, EPSILON_UNTRIED if untried else epsilon
        )
        self._latest = basis, plan


def _outdated(basis: Basis, evidence: Evidence, steps: Steps) -> bool:
    """Whether to plan afresh: when the data have grown much, or sooner after a surprise."""
    if basis.cautious and evidence.all_tried and not basis.evidence.all_tried:
        return True
    planned_at, model = basis.evidence.count, basis.dynamics.model
    new = steps.take(np.flatnonzero(evidence.rows >= planned_at))
    seen = model.outputs[-1]
    first_ending = new.terminated.any() and not len(model.endings)
    first_reward = (
        seen["least"] == seen["most"] and (new.rewards != seen["most"])[~new.terminated].any()
    )
    if first_ending or first_reward:
        return len(new.states) >= 0.12 * planned_at

    endings = basis.dynamics.step(new.states, new.features)[2]
    if (np.abs(endings - new.terminated) > 0.6).any():
        growth = 0.12 if np.count_nonzero(steps.terminated) < 4 else 0.2
    else:
        growth = 0.12 if np.abs(new.nexts).max(initial=0) > 1.15 else 0.25
    # With much data, a little more changes little.
    return len(new.states) >= growth * planned_at * (3 if planned_at > 4000 else 1)
