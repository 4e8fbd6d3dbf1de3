"""Learning from measurements: the stored experience, the latest plan, and who makes the next."""

from dataclasses import replace

import numpy as np

from holler.agent._actor import Actor
from holler.agent.basis import Basis, Brief
from holler.agent.choices import Choices
from holler.agent.evidence import FEWEST, Evidence
from holler.agent.on_graph import GraphBasis
from holler.agent.on_networks import NetworkBasis
from holler.agent.routing import suits_graph
from holler.data.arrays import Floats
from holler.data.errors import InsufficientData
from holler.data.stored import Exchange
from holler.data.transitions import Transitions
from holler.runtime.rows import from_rows
from holler.runtime.spaces import LARGEST, Actions, Observations

KINDS: tuple[type[Basis], ...] = (GraphBasis, NetworkBasis)  # a file names one by its place


class ModelLearner:
    """Stores transitions, fits a model to them from time to time, and plans on it."""

    def __init__(self, observations: Observations, actions: Actions, brief: Brief) -> None:
        self.observations, self.choices, self.brief = observations, Choices(actions), brief
        self.core = Actor(observations.size, actions, brief.seed)
        self.basis: Basis | None = None

    @property
    def gamma(self) -> float:
        """The discount of the present plan."""
        if isinstance(self.basis, NetworkBasis):
            return self.basis.plan.best.gamma
        return self.brief.gamma

    @property
    def experience(self) -> Transitions:
        return from_rows(self.core.rows, self.observations, self.choices.actions)

    @property
    def planned_at(self) -> int:
        """How many samples there were at the latest plan."""
        return self.basis.evidence.count if self.basis else 0

    def evidence(self, rows: Floats) -> Evidence:
        log = from_rows(rows, self.observations, self.choices.actions)
        return Evidence(log, self.choices, self.brief.reward)

    def plan(self, rows: Floats, cautious: bool, afresh: bool) -> tuple[Basis | None, int]:
        """Make the next plan aside, and say at how many samples to make another."""
        evidence, last = self.evidence(rows), self.basis
        if len(evidence.log) < FEWEST:
            return last, evidence.count + FEWEST // 2
        kind = KINDS[0 if suits_graph(evidence, cautious, last) else 1]
        last = last if type(last) is kind else None
        return kind.make(self.brief, evidence, cautious, last, afresh)

    def adopt(self, basis: Basis | None) -> None:
        """Act on a plan from now on."""
        if basis:
            basis.direct(self.core)
            self.basis = basis

    def q_values(self, observations: Floats, actions: Floats) -> Floats:
        """The value of each flat action at each observation. An untried label has none."""
        if self.basis is None:
            return np.zeros((len(observations), len(actions)))
        values = self.basis.q_values(self.core, observations, actions)
        if self.basis.cautious and self.choices.actions.discrete:
            labels = actions[:, 0].astype(int)
            values[:, self.basis.evidence.stand_ins[labels, 0] != labels] = -np.inf
        return values

    def require_support(self) -> None:
        """Raise ``InsufficientData`` unless the samples alone can support a policy."""
        if self.basis is None:
            raise InsufficientData(
                f"a policy needs at least {FEWEST} usable steps, and the log has fewer: record "
                "some hundreds, with the actions varied at random"
            )
        self.basis.evidence.require_support(self.basis.columns)

    def exchange(self, io: Exchange, samples: int) -> None:
        """Save or load the experience and, as a cache that a file may lack, the plan."""
        actions, size, basis = self.choices.actions, self.observations.size, self.basis
        rows = io("experience", self.core.rows, samples, within=(-LARGEST, LARGEST))
        self.brief = replace(
            self.brief,
            gamma_is_given=io("gamma_is_given", self.brief.gamma_is_given),
            step_limit=io("step_limit", self.brief.step_limit, within=(0, 2**62)),
        )
        self.core.exchange(io)
        if io.loading:
            actions.flatten_batch(rows[:, 2 * size : -3] + actions.start, "the stored action")
            self.core.feed(rows)
        with io.part("plan") as cache:
            if not (cache.arrays or basis):
                return
            place = KINDS.index(type(basis)) if basis else 0
            kind = KINDS[cache("kind", place, within=(not len(self.choices.flat), len(KINDS) - 1))]
            count = cache("planned_at", self.planned_at, within=(FEWEST, samples))
            cautious = cache("cautious", bool(basis and basis.cautious))
            evidence = basis.evidence if basis else self.evidence(rows[:count])
            basis = kind.exchange(cache, basis, self.brief, evidence, cautious)
        if io.loading:
            self.adopt(basis)
