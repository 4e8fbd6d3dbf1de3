"""Learning from measurements: the stored experience, the latest plan, and who makes the next."""

from dataclasses import replace

import numpy as np

from holler.agent._actor import Actor
from holler.agent.basis import Basis, Brief
from holler.agent.choices import Choices
from holler.agent.evidence import FEWEST, Evidence
from holler.agent.explaining import Precedents
from holler.agent.exporting import Exporter
from holler.agent.hindsight import Reach
from holler.agent.memory import Memory, exchange_reach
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
REVIEW = 1.25  # the growth of the data between two choices of memory; less takes longer


class ModelLearner:
    """Stores transitions, fits a model to them from time to time, and plans on it."""

    def __init__(
        self, observations: Observations, actions: Actions, brief: Brief, remembers: bool
    ) -> None:
        self.remembers = remembers
        self.observations, self.choices, self.brief = observations, Choices(actions), brief
        self.core = Actor(observations.size, actions, brief.seed)
        self.basis: Basis | None = None
        self._precedents: Precedents | None = None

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

    @property
    def memory(self) -> Memory | None:
        """That of the present plan, if it has any."""
        return (self.basis and self.basis.evidence.memory) or None

    @property
    def reach(self) -> Reach:
        return self.basis.evidence.memory.reach if self.basis else Reach()

    @property
    def _base_reward(self) -> float:
        return self.basis.evidence.base_reward if self.basis else 0.0

    def evidence(self, rows: Floats, reach: Reach | None = None) -> Evidence:
        log = from_rows(rows, self.observations, self.choices.actions)
        return Evidence(log, self.choices, self.brief.reward, reach)

    def plan(self, rows: Floats, cautious: bool, afresh: bool) -> tuple[Basis | None, int]:
        """Make the next plan aside, and say at how many samples to make another."""
        stages = np.log([max(self.planned_at, 1), len(rows)]) // np.log(REVIEW)
        reviewing = self.remembers and (afresh or stages[0] != stages[1])
        evidence, last = self.evidence(rows, None if reviewing else self.reach), self.basis
        if len(evidence.log) < FEWEST:
            return last, evidence.count + FEWEST // 2
        if reviewing:
            evidence = evidence.with_hindsight(self.reach)
        if evidence.memory.reach != self.reach or evidence.base_reward != self._base_reward:
            last = None  # it has other columns, or other values
        kind = KINDS[0 if suits_graph(evidence, cautious, last) else 1]
        return kind.make(self.brief, evidence, cautious, last, afresh)

    def adopt(self, basis: Basis | None) -> None:
        """Act on a plan from now on."""
        if basis:
            self.direct(self.core, basis)
            self.basis = basis

    @staticmethod
    def direct(actor: Actor | Exporter, basis: Basis) -> None:
        """Have an actor follow a plan, with its memory."""
        actor.remember(basis.evidence.memory.table)
        basis.direct(actor)

    def similar(self, obs: Floats, action: Floats, k: int) -> tuple[Transitions, Floats]:
        """The ``k`` stored steps most like a flat one, and their distances. It needs a plan."""
        assert self.basis is not None
        index, self._precedents = self._precedents, None  # Ctrl-C must not leave half of one
        if index is None or index.basis.evidence is not self.basis.evidence:
            index = Precedents(self.basis)
        index.catch_up(self.core.stored, lambda at: self.evidence(self.core.take(at), self.reach))
        self._precedents = index
        rows, distances = index.nearest(obs, action, k)
        return from_rows(self.core.take(rows), self.observations, self.choices.actions), distances

    def q_values(self, observations: Floats, actions: Floats) -> Floats:
        """The value of each flat action at each widened observation. An untried label has none."""
        if self.basis is None:
            return np.zeros((len(observations), len(actions)))
        values = self.basis.q_values(self.core, observations, actions)
        values += self._base_reward / (1 - self.gamma)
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
            kind = KINDS[
                cache("kind", place, within=(not self.choices.actions.choices, len(KINDS) - 1))
            ]
            count = cache("planned_at", self.planned_at, within=(FEWEST, samples))
            cautious = cache("cautious", bool(basis and basis.cautious))
            with cache.part("memory") as own:
                reach = exchange_reach(own, self.reach, size, actions)
            evidence = basis.evidence if basis else self.evidence(rows[:count], reach)
            if len(evidence.log) < FEWEST:
                raise ValueError("the saved plan rests on too few steps")
            evidence.base_reward = cache(
                "base_reward", self._base_reward, within=(-LARGEST, LARGEST)
            )
            basis = kind.exchange(cache, basis, self.brief, evidence, cautious)
        if io.loading:
            self.adopt(basis)
