"""Plan by learning a policy inside the model.

Each plan refits the model and the reward, and goes on improving the last plan's learner. Now and
then a rival starts afresh at another pace. Rehearsals in the model choose who goes on and acts.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from holler.agent.objectives import (
    Flags,
    GivenReward,
    LearnedReward,
    learn_reward,
)
from holler.agent.planners.imitation import Advice, imitate
from holler.agent.planners.lessons import PLENTY, is_blind, living_pays, set_lesson, set_task
from holler.agent.planners.practice import Learner, practise
from holler.agent.planners.race import Race
from holler.agent.planners.wandering import STIR_HOLD, Noise, next_noise, youth
from holler.data.arrays import Floats
from holler.data.task import RewardFunction
from holler.data.transitions import Transitions, replaced
from holler.model.angles import counted_turns
from holler.model.ensemble import Ensemble, fit_ensemble
from holler.model.scales import ActionScales, Scales, Singles

FIRST_PLAN = 20  # samples, and the fewest between two plans
GROWTH = 0.15  # of the data between plans; less uses samples better and takes longer
# Rounds of practice at 1,000 samples. They grow as the root of the data, from half as many to
# twice, or to five times for a large problem. More use samples better, and take longer.
ROUNDS = 100
LARGE = 100  # pairs of a variable and an input, past which a problem is also planned more often
HUGE = 1000  # and past which a first plan has time for only one hold
OUTGROWN = 5  # the growth of the data, as in the background, past which a plan starts afresh
RIVAL_EVERY, RIVAL_EFFORT = 4, 3  # in plans, and in times the usual rounds
SUCCESS = 0.25  # the share of late steps with the best reward, past which no rival starts
RIVALS_THIN = 6000  # samples, after each of which rivals come more rarely, since they seldom win

HOLDS = (1, 2, 4)  # longer ones see further, and control more coarsely
STRIDE = 0.3  # the first hold moves a typical variable by at most this share of its spread
LONGEST_STRIDE = 1.8  # and no rival's by more than this
HORIZON = 100  # decisions; more finds slow gaits, and makes values noisier
# Where staying alive is paid, a far-sighted beginner stands still for good, and a near-sighted one
# dives. So there the horizon is this share of the samples, within these steps, times a swing that
# each plan draws anew, up to SWUNG samples.
FORESIGHT, SIGHT, SWINGS, SWUNG = 1 / 30, (120, 400), (0.5, 1, 2), 7200

# Units a layer. Narrow policies learn twice as fast, and do as well on few variables and samples.
NARROW, WIDE, FEW_VARIABLES = 32, 64, 8


class PolicyPlan(NamedTuple):
    """All that was learned, in the model's scales. Nothing in it is changed later."""

    model: Ensemble
    reward: LearnedReward | GivenReward
    best: Learner  # whose policy acts greedily
    holder: Learner  # the best that real steps have tested, to fall back on
    learner: Learner  # whose policy explores, and goes on learning
    noise: Noise  # of exploration
    promise: float  # the learner's mean return in rehearsal
    number: int  # of plans before it

    def foresee(self, obs: Floats, actions: Floats) -> tuple[Singles, Floats, Floats]:
        """Some outcomes of each flat action, with their mean rewards and chances of ending."""
        features, model = self.best.policy.actions.encode(actions), self.model
        if model.ending:  # which noise alone may bring about
            outcomes = model.possible_outcomes(obs, features)
        else:
            outcomes = np.concatenate(model.outcomes(np.tile(obs, (len(actions), 1)), features))
        ended, chances = np.ones(len(outcomes), bool), model.ending_chances(outcomes)
        final, usual = self.reward(outcomes, ended), self.reward(outcomes, ~ended)
        return outcomes, chances * final + (1 - chances) * usual, chances

    def q_values(self, obs: Floats, actions: Floats) -> Floats:
        """The value of each flat action at one observation, by a step in the model."""
        outcomes, rewards, chances = self.foresee(obs, actions)
        afters = outcomes[:, : len(obs)].copy()
        later = self.best.gamma * (self.best.value(afters) - self.reward.level(afters))
        return (rewards + (1 - chances) * later).reshape(-1, len(actions)).mean(axis=0)


@dataclass(frozen=True)
class PolicyPlanner:
    """Makes plans. The same log and last plan always give the same new one."""

    actions: ActionScales
    limit: int  # the steps in an episode, or a guess
    seed: int
    gamma: float | None = None  # by default it follows from the hold
    reward: RewardFunction | None = None  # by default it is learned
    cautious: bool = False  # stay near the data, since no more will come
    # Whether states hold past actions. Practice on long holds would never show those changing.
    remembers: bool = False

    def due(self, log: Transitions, plan: PolicyPlan) -> int:
        """At how many samples to make the next plan."""
        size = self._size(plan.model.scales)
        haste = np.clip(size / LARGE, 1, 2)
        n, episode = len(log), min(log.episode_lengths.mean() / 2, self.limit / 5)
        wait = np.clip(max(GROWTH * n, episode), FIRST_PLAN, max(500, n / 16 / haste) / haste)
        # While actions are wholly random, a plan would change none of them.
        return max(n + int(wait), min(2 * n, youth(size) // 2))

    def plan(
        self,
        log: Transitions,
        last: PolicyPlan | None = None,
        used: Flags | None = None,
        advice: Advice | None = None,
    ) -> PolicyPlan:
        """Plan on the ``used`` columns of a log, which begins with the last plan's rows.

        Its actions are flat, with labels counted from 0. A first plan may begin from ``advice``.
        """
        rng = np.random.default_rng([self.seed, len(log)])
        outgrown = last is not None and len(log) > OUTGROWN * last.model.rows
        last = None if outgrown else last
        features = self.actions.encode(log.actions.reshape(len(log), -1))
        turns = counted_turns(log, features, last.model.scales if last else None, rng)
        scales = Scales.of(log, used, turns)
        model = fit_ensemble(log, features, scales, last.model if last else None, rng)
        outcomes = scales.outcomes(log, features)
        reward, rewards = self._objective(log, outcomes, scales, last, rng)

        log = replaced(log, rewards=rewards)
        task = lesson = set_task(log, outcomes, model, reward, self.cautious)
        if not self.cautious:
            lesson = set_lesson(log, outcomes, model, reward, task, rng)
        if advice:
            shown = rng.choice(scales.states(advice.observations), len(lesson.states) // 2)
            lesson = lesson._replace(states=np.vstack([lesson.states, shown]))
        blind = is_blind(log) and not self.cautious

        number, size = last.number + 1 if last else 0, self._size(scales)
        most_effort = np.clip(2 * size / LARGE, 2, 5)
        rounds = int(ROUNDS * np.clip(np.sqrt(len(log) / 1000), 0.5, most_effort))
        gamma = partial(self._gamma, log, rng.choice(SWINGS))
        wide = len(log) > PLENTY or np.count_nonzero(scales.gain) > FEW_VARIABLES
        hidden = WIDE if wide else NARROW
        race, entrants = Race(task, self.limit, int(rng.integers(2**32))), []
        if last:
            failed = not blind and race.review(last.holder, last.learner, last.promise)
            # A learner that has fallen behind gets a plan or two to catch up.
            retreat = failed and number % 2 and lesson.reward is task.reward
            base = last.holder if retreat else last.learner
            hold = base.hold if number > RIVAL_EVERY and not blind else self._hold(scales)
            warm = base.moved(scales, exactly=False).widened(hidden, rng)
            entrants.append((warm._replace(hold=hold, gamma=gamma(hold)), rounds))
        centre = float(rewards.mean()), float(log.terminated.mean())
        for hold in self._rivals(log, scales, last, blind or _succeeding(rewards)):
            fresh = Learner.random(scales, self.actions, hidden, hold, gamma(hold), *centre, rng)
            effort = min(rounds, 2 * ROUNDS) * (RIVAL_EFFORT if len(log) > 200 or outgrown else 1)
            entrants.append((imitate(lesson, fresh, advice, rng) if advice else fresh, effort))
        learners = [practise(lesson, learner, effort, rng) for learner, effort in entrants]
        best, learner, promise = race.finish(learners)

        noise = next_noise(
            task.states, rewards, bool(log.terminated.any()), size, learner.hold, rng
        )
        return PolicyPlan(model, reward, best, race.holder or best, learner, noise, promise, number)

    def _objective(
        self,
        log: Transitions,
        outcomes: Singles,
        scales: Scales,
        last: PolicyPlan | None,
        rng: Generator,
    ) -> tuple[LearnedReward | GivenReward, Floats]:
        """The reward, and that of each stored step."""
        if self.reward:
            given = GivenReward(self.reward, scales, self.actions)
            return given, given(outcomes, log.terminated)
        if log.rewards is None:
            raise ValueError("these transitions have no rewards: give reward=fn")
        before = last.reward if last and isinstance(last.reward, LearnedReward) else None
        return learn_reward(outcomes, log.rewards, log.terminated, scales, before, rng), log.rewards

    def _size(self, scales: Scales) -> int:
        """The pairs of a variable and an input."""
        variables = int(np.count_nonzero(scales.gain))
        return variables * (variables + self.actions.features)

    def _holds(self, scales: Scales, stride: float) -> list[int]:
        """Those within a stride that leave an episode 50 decisions, and always the shortest."""
        moving = scales.unit[(scales.most > 0) & (scales.is_flag == 0)]
        longest = min(stride / np.median(moving), self.limit / 50) if len(moving) else 1
        return [hold for hold in HOLDS if hold <= max(longest, HOLDS[0])]

    def _hold(self, scales: Scales) -> int:
        return self._holds(scales, STRIDE)[-1]

    def _gamma(self, log: Transitions, swing: float, hold: int) -> float:
        if self.gamma is not None:
            return self.gamma
        horizon = float(HORIZON * hold)
        if living_pays(log):
            swing = swing if len(log) <= SWUNG else 1
            horizon = float(np.clip(FORESIGHT * len(log), *SIGHT) * swing)
        return 1 - 1 / min(max(self.limit / 2, 10), horizon)

    def _rivals(
        self, log: Transitions, scales: Scales, last: PolicyPlan | None, needless: bool
    ) -> list[int]:
        """The holds of the learners that start afresh."""
        holds = self._holds(scales, STRIDE if self.remembers else LONGEST_STRIDE)
        if last is None:
            return holds if len(log) > 1000 and self._size(scales) <= HUGE else [self._hold(scales)]
        if last.noise.hold == STIR_HOLD and not needless:  # the learner was stuck
            return holds[-1:]
        turn, wait = divmod(last.number + 1, RIVAL_EVERY * (1 + len(log) // RIVALS_THIN))
        if wait or turn < 2 or needless:
            return []
        others = [hold for hold in holds if hold != last.learner.hold] or [1]
        return [others[-1 - turn % len(others)]]


def _succeeding(rewards: Floats) -> bool:
    """Whether real steps now often earn the best reward. No rival's dream outweighs that."""
    late = rewards[-len(rewards) // 4 :]
    return len(rewards) > RIVALS_THIN and bool(np.mean(late == rewards.max()) > SUCCESS)
