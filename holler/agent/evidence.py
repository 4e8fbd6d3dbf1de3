"""What stored experience supports. None of this depends on who plans, or how."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from holler.agent.choices import Choices
from holler.agent.hindsight import Reach, find_reach
from holler.agent.memory import Memory, action_terms
from holler.data.arrays import Floats
from holler.data.faults import sound_steps
from holler.data.task import RewardFunction
from holler.data.transitions import Transitions, periods_of, replaced
from holler.index.kdtree import KDTree
from holler.metric.default import Selection, select
from holler.metric.evidence import Regression
from holler.metric.learner import Holler
from holler.metric.sample import products, squares, standardised
from holler.model.excitation import require_excitation
from holler.runtime.support import require_aim

FEWEST = 20  # samples that a model is fitted on
SPAN = 2.0  # of the data in each variable, and so the distance of what they say nothing about
# An action counts as tried once this many stored ones lie within NEAR of it, where its space spans
# 2. One reading may be a slip, and a random draw never lands on the very end of a Box.
TRIES, NEAR = 3, 0.1
LONG_WHILE = 100  # steps
USUAL = 0.25  # the share of steps with the very same reward that makes it a cost of living
DWARFS = 10.0  # times the rewards' range; a smaller constant costs plans no precision
# Rewards are noise if the states leave this share of their variance, and none lies so many median
# deviations from the rest.
NOISY, SPIKE = 0.8, 10.0
NOISE_ROWS = 2000  # that are looked at


class Evidence:
    """The steps that a model may rest on: the first ``count`` stored, less those with faults.

    Those are ``sound``. In ``log`` they are widened with the ``memory``, and ``rows`` numbers them.
    """

    def __init__(
        self,
        experience: Transitions,
        choices: Choices,
        reward: RewardFunction | None = None,
        reach: Reach | None = None,
    ) -> None:
        self.count, self.choices, self._reward = len(experience), choices, reward
        self._experience, self.rows = experience, np.flatnonzero(sound_steps(experience))
        sound = experience if len(self.rows) == self.count else experience[self.rows]
        self.memory = Memory.of(reach if reach and sound else Reach(), sound, choices.actions)
        self.sound, self.log = sound, self.memory.widen(sound)
        if self.memory:
            self.rows = self.rows[self.memory.informed(sound)]
        self.actions = choices.actions.flatten_batch(self.log.actions, "the action")
        self.features = choices.features_of(self.actions)

    def with_hindsight(self, last: Reach) -> "Evidence":
        """This evidence, which has no memory, with as much as it shows to be needed."""
        terms = [values for *_, values in action_terms(self.log, self.choices.actions)]
        features = np.reshape(terms, (-1, len(self.log))).T
        reach = find_reach(self.log, features, periods_of(self.log), lambda: self.columns, last)
        if not reach.steps:
            return self
        widened = Evidence(self._experience, self.choices, self._reward, reach)
        return widened if len(widened.log) >= FEWEST else self

    @cached_property
    def paid(self) -> Transitions:
        """The steps with the rewards that plans count: those earned, less the base."""
        if self._reward is None and not self.base_reward:
            return self.log
        return replaced(self.log, rewards=self._earned - self.base_reward)

    @cached_property
    def base_reward(self) -> float:
        """A constant that dwarfs the rewards' differences, and changes no policy's rank, or else 0.

        It matters once episodes end, and a cost of living may be there to hasten an unseen ending.
        """
        earned = self._earned
        dwarfs = abs(earned[0]) > DWARFS * np.ptp(earned) and not self.log.terminated.any()
        return float(earned[0]) if dwarfs and not self._leads_nowhere(earned) else 0.0

    @cached_property
    def _earned(self) -> Floats:
        """The user's function's rewards, if there is one."""
        if self._reward is None:
            return np.asarray(self.log.rewards)
        log = self.log
        return np.asarray(self._reward(log.observations, self.actions, log.next_observations))

    @cached_property
    def best_reward(self) -> float:
        """Which no forecast of a learned reward exceeds."""
        return np.inf if self._reward else float(np.max(np.asarray(self.paid.rewards)))

    @cached_property
    def is_search(self) -> bool:
        """Whether going on costs or pays nothing, and no reward shows a way to anything better."""
        return self._leads_nowhere(np.asarray(self.paid.rewards))

    def _leads_nowhere(self, rewards: Floats) -> bool:
        """A cost for the action leads nowhere; nor does noise, or penalties beside a steady one."""
        going = ~self.log.terminated
        rewards, features = rewards[going], self.features[going]
        if not len(rewards) or rewards.mean() > 0:
            return False
        if (best := rewards.max()) < 0 and np.mean(rewards == best) > USUAL:
            return True
        costs = Regression(np.hstack([features, features**2, np.abs(features)]))
        left = costs.residuals(rewards)
        if np.abs(left).max() <= 1e-3 * np.ptp(rewards) - 1e-7 * rewards.min():  # as in float32
            return bool(best <= 0)
        return self._is_noise(left[-NOISE_ROWS:], np.flatnonzero(going)[-NOISE_ROWS:])

    def _is_noise(self, values: Floats, rows: NDArray[np.intp]) -> bool:
        """Whether they have no spikes, and neither their steps nor the ones before explain them."""
        log, sizes = self.log, np.abs(values)
        steps = log.observations[rows], self.features[rows], log.next_observations[rows]
        before, features, after = map(standardised, steps)
        terms = after, squares(after), products(before, features), np.roll(values, 1)
        clues = np.column_stack(terms)
        free = 1 - clues.shape[1] / len(values)
        if free < 0.5 or sizes.max() > SPIKE * np.median(sizes):
            return False
        return bool(Regression(clues).residuals(values).var() > NOISY * free * values.var())

    @property
    def found_goal(self) -> bool:
        """Whether some ending has paid more than a long while of going on."""
        rewards, ended = np.asarray(self.paid.rewards), self.log.terminated
        return bool((rewards[ended] > LONG_WHILE * np.median(rewards)).any())

    @cached_property
    def metric(self) -> Holler | None:
        """The learned metric, unless the samples are too few or nothing in them moves."""
        try:
            return Holler._of(self._selection) if self._selection else None
        except ValueError:
            return None

    @cached_property
    def _selection(self) -> Selection | None:
        """The metric's choice of columns, which is all that networks need of it."""
        log = self.paid if self.judged == len(self.paid) else self.paid[: self.judged]
        sound = sound_steps(log)
        try:
            return select(log, sound, sound, seed=0)
        except ValueError:
            return None

    @cached_property
    def judged(self) -> int:
        """How many of the first steps the metric rests on."""
        return len(self.log)

    def keep_metric(self, earlier: "Evidence") -> None:
        """Take that of fewer steps, unless this has its own already."""
        if "_selection" not in vars(self):
            self._selection, self.judged = earlier._selection, earlier.judged
            self.metric = earlier.metric

    @property
    def columns(self) -> list[int]:
        """The columns of an observation that matter. Earlier actions do, though they seem noise."""
        dropped = self._selection.dropped if self._selection else {}
        width = self.log.observations.shape[1]
        actions = np.count_nonzero(self.memory.table["source"] >= self.memory.size)
        return [c for c in range(width) if c not in dropped or c >= width - actions]

    @cached_property
    def stand_ins(self) -> Floats:
        """Each of the choices if it has been tried, and otherwise the nearest action that has."""
        choices = self.choices
        gaps, rows = self._nearest_tried(choices.features, TRIES)
        flat = np.where(gaps[:, None] <= NEAR, choices.actions.listed, self.actions[rows])
        return flat.clip(choices.actions.listed.min(axis=0), choices.actions.listed.max(axis=0))

    @property
    def all_tried(self) -> bool:
        return np.array_equal(self.stand_ins, self.choices.actions.listed)

    def strangeness(self, obs: Floats, actions: Floats) -> Floats:
        """For each flat action, how far it lies from those taken, at a flat observation.

        A sensor that has never moved is no part of any model, so a new reading of it counts too.
        """
        gaps = self._nearest_tried(self.choices.features_of(actions), 1)[0]
        fixed, readings = self._fixed
        moved = not np.allclose(obs[fixed], readings, rtol=1e-6, atol=0)
        # Among many numbers, a step's nearest neighbour is far even in a log of random actions.
        usual = max(NEAR, SPAN * len(self.log) ** (-1 / actions.shape[1]) * (actions.shape[1] > 2))
        return np.maximum(np.where(gaps > usual, gaps, 0), SPAN * moved)

    def require_support(self, columns: list[int]) -> None:
        """Raise ``InsufficientData`` unless a policy on these columns can rest on the steps."""
        require_aim(self._earned, self.log.terminated)
        if (self.choices.actions.low < self.choices.actions.high).all():
            require_excitation(self.sound, [c for c in columns if c < self.memory.size] or [0])

    def _nearest_tried(self, features: Floats, rank: int) -> tuple[Floats, NDArray[np.intp]]:
        gaps, rows = self._taken.query(features, rank)
        return gaps.reshape(-1, rank)[:, -1], rows.reshape(-1, rank)[:, -1]

    @cached_property
    def _taken(self) -> KDTree:
        return KDTree(self.features)

    @cached_property
    def _fixed(self) -> tuple[NDArray[np.bool_], Floats]:
        """The columns that never moved, and their readings."""
        first = self.log.observations[0]
        fixed = ((self.log.observations == first) & (self.log.next_observations == first)).all(0)
        return fixed, first[fixed]
