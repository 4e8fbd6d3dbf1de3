"""What the agent asks of a plan, whichever planner made it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from holler.agent._actor import Actor
from holler.agent.evidence import Evidence
from holler.agent.exporting import Exporter
from holler.data.arrays import Floats
from holler.data.stored import Exchange
from holler.data.task import RewardFunction
from holler.index.kdtree import KDTree
from holler.model.markov import Coding, Markov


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


@dataclass(frozen=True)
class Brief:
    """What a planner is told of the task."""

    gamma: float
    gamma_is_given: bool  # or else a planner may choose its own
    step_limit: int  # 0 if there is none
    seed: int
    reward: RewardFunction | None  # of flat rows


@dataclass(frozen=True)
class Basis(ABC):
    """A plan with its model, and the evidence that they rest on. None of it changes later.

    It is ``cautious`` if most of that came from logs, so that no trial has put it to the test.
    """

    evidence: Evidence
    cautious: bool

    @classmethod
    @abstractmethod
    def make(
        cls, brief: Brief, evidence: Evidence, cautious: bool, last: "Basis | None", afresh: bool
    ) -> tuple[Self, int]:
        """Plan on the evidence, and say at how many samples to do so again.

        ``last`` may be of either kind. Unless ``afresh``, its model may be kept if it still serves.
        """

    @classmethod
    @abstractmethod
    def exchange(
        cls, io: Exchange, own: Self | None, brief: Brief, evidence: Evidence, cautious: bool
    ) -> Self:
        """Save ``own``, or load one if that is None."""

    @abstractmethod
    def direct(self, actor: Actor | Exporter) -> None:
        """Have the actor follow this plan."""

    @property
    @abstractmethod
    def columns(self) -> list[int]:
        """Those of an observation that the model reads."""

    @abstractmethod
    def step(self, obs: Floats, actions: Floats) -> tuple[Floats, Floats, Floats]:
        """For each flat action: the next observation, the reward paid and the chance of ending."""

    @abstractmethod
    def q_values(self, actor: Actor, observations: Floats, actions: Floats) -> Floats:
        """The value of each flat action at each observation."""

    @abstractmethod
    def places(self, observations: Floats) -> Floats:
        """Observations in a space where the data span about 2, rounded alike in any batch."""

    @abstractmethod
    def keys(self, observations: Floats, actions: Floats) -> Floats:
        """Steps in a space where those with like outcomes are near."""

    def forecasts(self, obs: Floats, actions: Floats) -> list[Forecast]:
        """One for each flat action, at a widened observation."""
        nearest = self._visited.query(self.places(obs[None]))[0]
        distances = np.hypot(nearest, self.evidence.strangeness(obs, actions))
        afters, rewards, chances = self.step(obs, actions)
        table = np.transpose([rewards + self.evidence.base_reward, chances, distances]).tolist()
        afters = afters[:, : self.evidence.memory.size]  # less what is remembered
        return [Forecast(after, *numbers) for after, numbers in zip(afters, table, strict=True)]

    @cached_property
    def predictor(self) -> Markov:
        """The plan's ensemble or, if it has none, one that is fitted to the same evidence."""
        log, choices = self.evidence.log, self.evidence.choices
        first = choices.actions.low * choices.actions.categorical
        return self._predictor(Coding.of(log)._replace(actions=choices.scales, first=first))

    def _predictor(self, coding: Coding) -> Markov:
        return Markov.on(self.evidence.log, coding, self.columns, np.random.default_rng(0))

    @cached_property
    def _visited(self) -> KDTree:
        return KDTree(self.places(self.evidence.log.observations))
