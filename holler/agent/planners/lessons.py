"""The task by which policies are judged, and the lesson that a learner practises in its place."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from holler.agent.objectives import Familiarity, GivenReward, LearnedReward
from holler.agent.planners.practice import Problem
from holler.agent.planners.starts import early_states, likely_starts, unseen_starts
from holler.data.arrays import Floats
from holler.data.transitions import Transitions
from holler.model.ensemble import Ensemble
from holler.model.readout import fit_readout
from holler.model.scales import Singles, singles

# The cost of a unit of disagreement in the model, in spreads of the reward. Less lets a policy
# chase the model's errors, and more keeps it to what it has done before.
DOUBT = 2.0
WORST = 0.05  # the quantile of the rewards that a step pays where the model knows nothing
# Where episodes can end, the imagined noise doubles by this many samples, so that policies leave a
# margin. Where living pays, a gait must be dared: a lesson has no margin, and BOLD of the doubt.
MARGIN_BY, BOLD = 8000, 0.25
CAUTION = 3.0  # the cost of a unit of distance from a log, in spreads of the reward
OUTSIDE = 10.0  # the same for leaving its range; less lets a reward lure the policy out
# A shaped reward leads to a goal, which may lie among costly endings, as a landing does. So after
# CALM steps with no ending, the learner hopes that one will pay, until MOST_CRASHES have not.
CALM, MOST_CRASHES = 500, 60
FAINT = 1e-6  # of the best reward, which only a tail that falls exponentially is mostly below
PLANE = 2  # variables, whose whole range can be practised, wherever the few episodes began
PLENTY = 3000  # samples, from which a model is trusted with states that it has not seen


def set_task(
    log: Transitions,
    outcomes: Singles,
    model: Ensemble,
    reward: LearnedReward | GivenReward,
    cautious: bool,
) -> Problem:
    """The log's rewards are those that count. A ``cautious`` task keeps near its steps."""
    rewards, can_end = np.asarray(log.rewards), log.terminated.any()
    states, usual = model.scales.states(log.observations), rewards[~log.terminated]
    starts = states[np.flatnonzero(np.diff(log.episodes, prepend=-1))]
    spread = float(usual.std() if len(usual) and np.ptp(usual) else np.abs(rewards).max() or 1)
    worst = float(np.quantile(reward.unshaped(outcomes, log.terminated, 1), WORST))
    worst = min(worst, 0) if can_end else worst  # the unknown may be an ending
    rough = replace(model, noise=model.noise * (1 + can_end * min(len(log) / MARGIN_BY, 1)))
    task = Problem(rough, reward.unshaped, reward.level, spread, worst, states, starts)
    task = task._replace(wariness=DOUBT * _stakes(reward, usual))
    if not cautious:
        return task
    known = Familiarity(outcomes[:, : -states.shape[1]])
    most = rewards.max() if isinstance(reward, LearnedReward) and not reward.height else np.inf
    return task._replace(
        reward=lambda *step: np.minimum(reward.unshaped(*step), most),
        bonus=lambda o: -spread * (CAUTION * known.distance(o) + OUTSIDE * known.excess(o)),
    )


def set_lesson(
    log: Transitions,
    outcomes: Singles,
    model: Ensemble,
    reward: LearnedReward | GivenReward,
    task: Problem,
    rng: Generator,
) -> Problem:
    """The task, changed so that the learner's real steps will teach the most."""
    if is_blind(log):
        return task._replace(bonus=Familiarity(task.states).rarity, spread=0.2)
    if (scent := _scent(log)) is not None:
        guide = fit_readout(outcomes, scent, None, rng)
        return task._replace(
            reward=lambda outcomes, *_: guide(outcomes), spread=guide.spread, worst=guide.low
        )
    if isinstance(reward, LearnedReward) and reward.height and _fearful(log, task.spread):
        hope = -reward.final.low / 2
        hopeful = reward._replace(final=reward.final._replace(low=hope, high=hope))
        return task._replace(model=model, reward=hopeful.unshaped, wariness=0.0)
    drawn = [early_states(task.states, log.episode_lengths, rng)]
    if np.count_nonzero(model.scales.gain) <= PLANE:
        scales = model.scales
        drawn.append(singles(rng.uniform(scales.low, scales.high, task.states.shape)))
    elif len(log) > PLENTY:
        drawn.append(unseen_starts(model, outcomes, task.states, task.starts, rng))
    else:
        drawn.append(likely_starts(drawn[0], task.starts, rng))
    if living_pays(log):
        task = task._replace(model=model, wariness=BOLD * task.wariness)
    return task._replace(states=np.vstack(drawn))


def is_blind(log: Transitions) -> bool:
    """Whether nothing has yet shown one step to be better than another."""
    return not (np.ptp(np.asarray(log.rewards)) or log.terminated.any())


def living_pays(log: Transitions) -> bool:
    """Whether there is pay for going on, more for some steps than others, until an ending."""
    usual = np.asarray(log.rewards)[~log.terminated]
    return bool(log.terminated.any() and len(usual) and usual.mean() > usual.std() / 2 > 0)


def _scent(log: Transitions) -> Floats | None:
    """The rewards' logarithm, while most are the far tail of a narrow peak, to which it leads."""
    gains = np.asarray(log.rewards) - np.min(np.asarray(log.rewards))
    some = gains[gains > 0]
    if log.terminated.any() or np.median(some) >= FAINT * some.max():
        return None
    return np.log(np.maximum(gains, some.min()))


def _stakes(reward: LearnedReward | GivenReward, usual: Floats) -> float:
    """How much most steps' rewards differ. A goal must be sought boldly, and shaping cancels."""
    if isinstance(reward, LearnedReward) and reward.height:
        return reward.rest.spread
    if len(np.unique(usual)) <= 2:
        return 0.0
    return float(min(usual.std(), np.ptp(np.quantile(usual, [0.25, 0.75])) / 1.35))


def _fearful(log: Transitions, spread: float) -> bool:
    """Whether costly endings may be keeping it from a good one."""
    rewards = np.asarray(log.rewards)
    costs = np.median(rewards) - rewards[log.terminated]
    crashes = int(np.count_nonzero(costs > 5 * spread))
    return 0 < crashes < MOST_CRASHES and not log.terminated[-CALM:].any()
