"""Choose who acts and who goes on learning, by rehearsing whole episodes in the model.

A new policy's best dream is often its worst abuse of the model. The last learner shows by how much:
it has since acted for real, and the model has learned from what happened.
"""

import numpy as np

from holler.agent.planners.practice import ROLLOUTS, Learner, Problem
from holler.data.arrays import Floats

REHEARSAL = (128, 500)  # steps of an episode that are rehearsed: as many as samples, within these
CHUNK = 32  # steps that are imagined at once, before it looks whether any episode is left
UNSEEN_STARTS = 5  # other stored states stand in for so many, lest a policy win on the few seen
# Samples up to which a model improves so fast that a new policy beats an old one, boast or not.
NAIVE = 1000


class Race:
    """Every policy in it meets the same starts and the same noise."""

    def __init__(self, task: Problem, steps: int, seed: int) -> None:
        self.task, self.steps, self.seed = (
            task,
            min(steps, int(np.clip(len(task.states), *REHEARSAL))),
            seed,
        )
        self.holder: Learner | None = None  # the best of those that real steps have tested
        self.held = np.zeros(ROLLOUTS)
        self.boast = 0.0  # how much more the last learner promised than it now seems to give

    def review(self, holder: Learner, learner: Learner, promise: float) -> bool:
        """Enter the last plan's policies, and say whether its learner has proved clearly worse."""
        both = [one.moved(self.task.model.scales, exactly=True) for one in (holder, learner)]
        held, tried = (self.returns(one) for one in both)
        self.holder, self.held = (both[0], held) if held.mean() > tried.mean() else (both[1], tried)
        self.boast = max(promise - tried.mean(), 0)
        return _clearly_above(held, tried)

    def finish(self, learners: list[Learner]) -> tuple[Learner, Learner, float]:
        """Who acts, who goes on learning, and the return that it promises.

        After a review, the first is the old learner. A rival acts only in a later plan.
        """
        returns = [self.returns(learner) for learner in learners]
        winner = int(np.mean(returns, axis=1).argmax())
        best = learners[winner]
        if self.holder:
            winner *= _clearly_above(returns[winner] - self.boast / 2, returns[0])
            boast = self.boast * (len(self.task.states) > NAIVE)
            best = self.holder if _clearly_above(self.held, returns[0] - boast) else learners[0]
        return best, learners[winner], float(returns[winner].mean())

    def returns(self, learner: Learner) -> Floats:
        """Of greedy episodes, with a choice at every step. One that is lost pays the worst."""
        task, learner = self.task, learner._replace(hold=1, gamma=1.0)
        rng = np.random.default_rng(self.seed)
        first = rng.choice(task.starts, ROLLOUTS)
        others = ROLLOUTS * UNSEEN_STARTS // (UNSEEN_STARTS + len(task.starts))
        first[rng.permutation(ROLLOUTS)[:others]] = rng.choice(task.states, others)
        returns, alive = -task.level(first), np.ones(ROLLOUTS)
        for done in range(0, self.steps, CHUNK):
            left = self.steps - 1 - np.arange(done, min(done + CHUNK, self.steps))
            run = task.imagine(learner, first, len(left), self.seed ^ done, greedy=True)
            lives = np.cumprod([alive, *(run.discounts * ~run.lost)], axis=0)
            rewards = run.rewards + run.lost * task.worst * left[:, None]
            returns += (rewards * lives[:-1]).sum(axis=0)
            when, rollout = np.nonzero(run.lost * lives[:-1])
            returns[rollout] += task.level(run.states[when, rollout])
            first, alive = run.states[-1], lives[-1]
            if not alive.any():
                break
        return returns + alive * task.level(first)


def _clearly_above(some: Floats, others: Floats) -> bool:
    lead = some - others
    return bool(lead.mean() > 2 * lead.std() / np.sqrt(len(lead)))
