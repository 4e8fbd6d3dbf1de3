"""Episodes that drift or diverge far from all that matters, and never come back.

Their tails would set the scales of the model, the reward and the value, which would then be too
coarse to see what a good policy does.
"""

import numpy as np

from holler.data.transitions import Transitions, steps_into_episode

OPENING = 5  # steps of each episode, which show how far the task itself puts the reward from best
ASTRAY = 4.0  # times that far; less focuses more sharply, and forgets more
# That grows by this factor for each of the latest episodes in a row that has ended astray, since
# then no policy may be able to avoid it, unless the loss grows as only divergence makes it.
RELENT, DIVERGENT = 1.25, 1e5


def without_runaways(log: Transitions) -> Transitions:
    """The log, with each episode that is astray at its time-out cut short where it left."""
    rewards, age = np.asarray(log.rewards), steps_into_episode(log)
    losses = rewards.max() - rewards
    opening = losses[age < OPENING].max()
    usual = losses[(age == 0) | (np.roll(losses, 1) <= opening)].max()  # a set-point may jump
    ends = log.episode_lengths.cumsum() - 1
    if len(ends) == 1:  # with no reset in sight, it must learn its way back
        return log
    ends = ends[~log.terminated[ends]]
    in_a_row = np.cumprod(losses[ends[-2::-1]] > ASTRAY * usual).sum()
    diverges = losses.max() > DIVERGENT * usual
    astray = losses > ASTRAY * usual * RELENT ** min(in_a_row * (not diverges), 1000)
    rows = np.arange(len(log))
    last_kept = np.maximum.accumulate(np.where(astray & (age > 0), 0, rows)) + 1
    kept = np.ones(len(log), bool)
    for end in ends[astray[ends]]:
        kept[last_kept[end] + 1 : end + 1] = False
    return log if kept.all() else log[kept]
