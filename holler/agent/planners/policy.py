"""Plan by learning a policy inside the model."""

from dataclasses import dataclass

import numpy as np

from holler.agent.objectives import GivenReward, LearnedReward, Novelty, RewardFunction
from holler.agent.planners._policy import Policy
from holler.agent.planners.practice import Task, Value, practise, rehearse
from holler.data.transitions import Transitions
from holler.model._networks import Network
from holler.model.ensemble import Ensemble, fit_ensemble
from holler.model.scales import ActionScales, Scales

ROUNDS = 100
HIDDEN = 64
ENTROPY = 0.01
LEAST_SPREAD = 0.25
HOLD = 0
HORIZON = 100
STRIDE = 0.5
CURIOSITY = 1.0
GROWTH = 0.15
CAUTION = 0


@dataclass(frozen=True)
class PolicyPlan:
    model: Ensemble
    reward: LearnedReward | GivenReward
    greedy: Policy
    learner: Policy
    value: Value
    gamma: float
    hold: int
    info: str = ""


def next_plan_at(log, limit):
    n = len(log)
    episode = min(log.episode_lengths.mean() / 2, limit / 5)
    return n + int(np.clip(max(GROWTH * n, episode), 20, max(500, n // 16)))


def choose_hold(scales, limit):
    moving = scales.unit[(scales.most > 0) & (scales.is_flag == 0)]
    return HOLD or int(np.clip(min(STRIDE / np.median(moving), limit / 100), 1, 4))


def make_policy_plan(log, actions, last, *, seed, limit, reward=None):
    rng = np.random.default_rng([seed, len(log)])
    scales = Scales.of(log)
    features = actions.encode(log.actions.reshape(len(log), -1))
    model = fit_ensemble(log, features, scales, last and last.model, rng)
    outcomes = scales.outcomes(log, features)
    objective = LearnedReward.fit(outcomes, log.rewards, log.terminated, last and last.reward, rng)
    hold = choose_hold(scales, limit)
    gamma = 1 - 1 / min(limit / 2, HORIZON * hold)
    states = scales.states(log.observations)
    dim = states.shape[1]
    spread = log.rewards.std() or 1.0
    task = Task(model, objective, spread, gamma, hold, states)
    if not log.rewards.std() and not log.terminated.any():
        task = task._replace(novelty=Novelty(states), curiosity=CURIOSITY * 4)
    elif CAUTION:
        task = task._replace(novelty=Novelty(states), curiosity=-CAUTION * spread)
    if last:
        network, value = last.learner.network.copy(), last.value
        value = value._replace(network=value.network.copy())
    else:
        network = Network.random(dim, HIDDEN, int(actions.labels.sum()) or 2 * actions.parts, rng)
        centre = log.rewards.mean() / (1 - gamma * (1 - log.terminated.mean()))
        value = Value(Network.random(dim, HIDDEN, 1, rng), centre, spread)
    learner = Policy(network, scales, actions, ENTROPY)
    value = practise(task, learner, value, ROUNDS, rng)
    starts = states[np.flatnonzero(np.diff(log.episodes, prepend=-1))]
    dream = rehearse(task, learner, starts[rng.integers(len(starts), size=64)], min(limit, 1000), 0)
    info = f"hold {hold} unit {np.quantile(scales.unit,[.25,.5]).round(2)} dream {dream.mean():.0f} share {model.trend_share.mean():.2f}"
    return PolicyPlan(model, objective, learner, learner, value, gamma, hold, info)
