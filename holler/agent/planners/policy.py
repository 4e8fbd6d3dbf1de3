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
    Familiarity,
    Flags,
    GivenReward,
    LearnedReward,
    learn_reward,
)
from holler.agent.planners.practice import Learner, Problem, practise, rehearse
from holler.data.arrays import Floats
from holler.data.task import RewardFunction
from holler.data.transitions import Transitions
from holler.model.ensemble import Ensemble, fit_ensemble
from holler.model.scales import ActionScales, Scales, Singles

FIRST_PLAN = 20  # samples, and the fewest between two plans
GROWTH = 0.15  # of the data between plans; less uses samples better and takes longer
# Rounds of practice at 1,000 samples. They grow as the root of the data, from half as many to
# twice, or to five times for a large problem. More use samples better, and take longer.
ROUNDS = 100
LARGE = 100  # pairs of a variable and an input, past which a problem is also planned more often
RIVAL_EVERY, RIVAL_EFFORT = 4, 3  # in plans, and in times the usual rounds
SUCCESS = 0.25  # the share of late steps with the best reward, past which no rival starts
RIVALS_THIN = 6000  # samples, after each of which rivals come more rarely, since they seldom win

HOLDS = (1, 2, 4)  # longer ones see further, and control more coarsely
STRIDE = 0.3  # the first hold moves a typical variable by at most this share of its spread
LONGEST_STRIDE = 1.2  # and no rival's by more than this
HORIZON = 100  # decisions; more finds slow gaits, and makes values noisier
# Where staying alive is paid, a young model sees death in every move, and a far-sighted policy
# stands still for good. So there the horizon is this share of the samples, within these steps.
FORESIGHT, SIGHT = 1 / 30, (50, 400)

# Samples for each pair of a variable and an input, before which actions are largely random. A
# policy that trusts a younger model gets stuck in a corner, and shows the model nothing.
YOUTH, LONGEST_YOUTH = 5, 1000
NOISE = (0.1, 0.35)  # each plan draws from this range, so some data are precise and some are broad
SETTLED = 2500  # samples, past which noise falls, so that the data show what a greedy policy meets
BLIND_NOISE = 0.5  # while every reward has been the same
IDLE, STIR = 150, 0.85  # steps with the best reward, and the noise that follows them
CALM = 500  # steps without an ending, after which the learner tests whether its fear is founded
# The cost of a unit of disagreement in the model, in spreads of the reward. Less lets a policy
# chase the model's errors, and more keeps it to what it has done before.
DOUBT = 2.0
CAUTION = 3.0  # the cost of a unit of distance from the data, in spreads of the reward
OUTSIDE = 10.0  # the same for leaving a log's range; less lets a reward lure the policy out


class PolicyPlan(NamedTuple):
    """All that was learned, in the model's scales. Nothing in it is changed later."""

    model: Ensemble
    reward: LearnedReward | GivenReward
    best: Learner  # whose policy acts greedily
    learner: Learner  # whose policy explores, and goes on learning
    noise: float  # of exploration, from 0 to 1
    number: int  # of plans before it

    def foresee(self, obs: Floats, actions: Floats) -> tuple[Singles, Floats, Floats]:
        """Each member's outcome of each flat action, its mean reward and its chance of ending."""
        features = self.best.policy.actions.encode(actions)
        outcomes = np.concatenate(self.model.outcomes(np.tile(obs, (len(actions), 1)), features))
        ended, chances = np.ones(len(outcomes), bool), self.model.ending_chances(outcomes)
        final, usual = self.reward(outcomes, ended), self.reward(outcomes, ~ended)
        return outcomes, chances * final + (1 - chances) * usual, chances

    def q_values(self, obs: Floats, actions: Floats) -> Floats:
        """The value of each flat action at one observation, by a step in the model."""
        outcomes, rewards, chances = self.foresee(obs, actions)
        later = self.best.gamma * self.best.value(outcomes[:, : len(obs)].copy())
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

    def due(self, log: Transitions, used: Flags | None = None) -> int:
        """At how many samples to plan next."""
        size = self._size(Scales.of(log, used))
        haste = np.clip(size / LARGE, 1, 2)
        n, episode = len(log), min(log.episode_lengths.mean() / 2, self.limit / 5)
        wait = np.clip(max(GROWTH * n, episode), FIRST_PLAN, max(500, n / 16 / haste) / haste)
        # While actions are wholly random, a plan would change none of them.
        return max(n + int(wait), min(2 * n, _youth(size) // 2))

    def plan(
        self, log: Transitions, last: PolicyPlan | None = None, used: Flags | None = None
    ) -> PolicyPlan:
        """Plan on the ``used`` columns of a log, which begins with the last plan's rows.

        Its actions are flat, with labels counted from 0.
        """
        rng = np.random.default_rng([self.seed, len(log)])
        scales = Scales.of(log, used)
        features = self.actions.encode(log.actions.reshape(len(log), -1))
        model = fit_ensemble(log, features, scales, last.model if last else None, rng)
        outcomes = scales.outcomes(log, features)
        reward, rewards = self._objective(log, outcomes, scales, last, rng)

        states, usual = scales.states(log.observations), rewards[~log.terminated]
        starts = states[np.flatnonzero(np.diff(log.episodes, prepend=-1))]
        spread = float(usual.std() if len(usual) and np.ptp(usual) else np.abs(rewards).max() or 1)
        wariness = DOUBT * _stakes(reward, usual)
        task = lesson = Problem(model, reward.__call__, spread, states, starts, wariness=wariness)
        blind = not (np.ptp(rewards) or log.terminated.any() or self.cautious)
        if self.cautious:
            known = Familiarity(outcomes[:, : -states.shape[1]])
            most = np.inf if self.reward else rewards.max()
            task = lesson = task._replace(
                reward=lambda o, ended: np.minimum(reward(o, ended), most),
                bonus=lambda o: -spread * (CAUTION * known.distance(o) + OUTSIDE * known.excess(o)),
            )
        elif blind:
            lesson = task._replace(bonus=Familiarity(states).rarity, spread=0.2)
        elif _fearful(log, rewards, spread):
            lesson = task._replace(reward=lambda o, ended: reward(o, np.zeros_like(ended)))

        number, size = last.number + 1 if last else 0, self._size(scales)
        most_effort = np.clip(2 * size / LARGE, 2, 5)
        rounds = int(ROUNDS * np.clip(np.sqrt(len(log) / 1000), 0.5, most_effort))
        gamma = partial(self._gamma, log, usual)
        centre = float(rewards.mean()), float(log.terminated.mean())
        entrants = []
        if last:
            hold = last.learner.hold if number > RIVAL_EVERY and not blind else self._hold(scales)
            warm = last.learner.moved(scales, exactly=False)
            entrants.append((warm._replace(hold=hold, gamma=gamma(hold)), rounds))
        for hold in self._rivals(log, scales, last, blind or _succeeding(rewards)):
            fresh = Learner.random(scales, self.actions, hold, gamma(hold), *centre, rng)
            effort = min(rounds, 2 * ROUNDS) * (RIVAL_EFFORT if len(log) > 200 else 1)
            entrants.append((fresh, effort))
        learners = [practise(lesson, learner, effort, rng) for learner, effort in entrants]

        learner = best = learners[0]
        if (last and not blind) or len(learners) > 1:
            holder = last.best.moved(scales, exactly=True) if last else None
            learner, best = self._race(task, learners, holder, rng)
        noise = BLIND_NOISE if blind else _noise(log, rewards, rng)
        noise = max(2 - 2 * len(log) / _youth(size), noise)
        return PolicyPlan(model, reward, best, learner, min(noise, 1.0), number)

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

    def _gamma(self, log: Transitions, usual: Floats, hold: int) -> float:
        if self.gamma is not None:
            return self.gamma
        horizon = float(HORIZON * hold)
        if log.terminated.any() and len(usual) and usual.mean() > usual.std() / 2 > 0:
            horizon = float(np.clip(FORESIGHT * len(log), *SIGHT))
        return 1 - 1 / min(max(self.limit / 2, 10), horizon)

    def _rivals(
        self, log: Transitions, scales: Scales, last: PolicyPlan | None, needless: bool
    ) -> list[int]:
        """The holds of the learners that start afresh."""
        holds = self._holds(scales, LONGEST_STRIDE)
        if last is None:
            return holds if len(log) > 1000 else [self._hold(scales)]
        turn, wait = divmod(last.number + 1, RIVAL_EVERY * (1 + len(log) // RIVALS_THIN))
        if wait or turn < 2 or needless:
            return []
        others = [hold for hold in holds if hold != last.learner.hold] or [1]
        return [others[-1 - turn % len(others)]]

    def _race(
        self, task: Problem, learners: list[Learner], holder: Learner | None, rng: Generator
    ) -> tuple[Learner, Learner]:
        """Who goes on learning, and who acts.

        The best dream is often the worst abuse of the model. So rehearsals are cautious, and a
        rival acts only in a later plan, once real steps have tested it.
        """
        if not task.bonus:
            known, cost = Familiarity(task.states), CAUTION * task.spread
            task = task._replace(bonus=lambda outcomes: -cost * known.distance(outcomes))
        seed = int(rng.integers(2**32))
        returns = [rehearse(task, learner, self.limit, seed) for learner in learners]
        winner = learners[int(np.mean(returns, axis=1).argmax())]
        if holder is None:
            return winner, winner
        lead = rehearse(task, holder, self.limit, seed) - returns[0]
        clear = lead.mean() > 2 * lead.std() / np.sqrt(len(lead))
        return winner, holder if clear else learners[0]


def _youth(size: int) -> int:
    return min(max(YOUTH * size, 1), LONGEST_YOUTH)


def _noise(log: Transitions, rewards: Floats, rng: Generator) -> float:
    """Resting on a goal teaches nothing. So it is stirred if nothing ends."""
    if rewards[-IDLE:].min() < rewards.max() or log.terminated.any():
        return float(rng.uniform(*NOISE) * np.sqrt(min(SETTLED / len(log), 1)))
    return float(STIR * np.sqrt(min(4 * SETTLED / len(log), 1)))


def _succeeding(rewards: Floats) -> bool:
    """Whether real steps now often earn the best reward. No rival's dream outweighs that."""
    late = rewards[-len(rewards) // 4 :]
    return len(rewards) > RIVALS_THIN and bool(np.mean(late == rewards.max()) > SUCCESS)


def _stakes(reward: LearnedReward | GivenReward, usual: Floats) -> float:
    """How much most steps' rewards differ. Rare ones must be sought boldly, and shaping cancels."""
    if isinstance(reward, LearnedReward) and reward.height:
        return reward.rest.spread
    if not len(usual):
        return 0.0
    return float(min(usual.std(), np.ptp(np.quantile(usual, [0.25, 0.75])) / 1.35))


def _fearful(log: Transitions, rewards: Floats, spread: float) -> bool:
    """Whether a few costly endings may be keeping it from somewhere good, such as the ground."""
    costs = np.median(rewards) - rewards[log.terminated]
    return 0 < int(np.count_nonzero(costs > 5 * spread)) < 30 and not log.terminated[-CALM:].any()
