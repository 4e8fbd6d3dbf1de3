"""Improve a policy and its value by PPO, on rollouts that the model imagines."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from holler.agent.objectives import Flags
from holler.agent.planners._policy import Policy
from holler.data.arrays import Floats
from holler.model._networks import Loss, Network, Optimiser
from holler.model.ensemble import Ensemble
from holler.model.readout import falling
from holler.model.scales import ActionScales, Scales, Singles, singles

ROLLOUTS, LENGTH, BATCH = 256, 16, 256
GO_ON = 0.75  # the share of rollouts that go on in the next round, so that values are learned there
TRACE = 0.9  # λ: more trusts the model's rollouts, and less the value
POLICY_RATE, VALUE_RATE = 1.5e-3, 3e-3
DECAY = 0.01
ENTROPY = 0.01  # more escapes poor habits, and blurs fine control
NARROW_UP_TO = 8  # variables, for which 32 units a layer do as well as 64 in half the time
REHEARSAL = 500  # the most steps of an episode that are rehearsed
UNSEEN_STARTS = 5  # other stored states stand in for so many, lest a policy win on the few seen
MOST_DOUBT = 2.0  # in usual changes; a flag that one member flips would count for far more
STRAY = 1.0  # the cost of leaving the model's range by one unit, in spreads of the reward


class Value(NamedTuple):
    """A state's discounted return is ``centre + spread * network(state)``."""

    network: Network
    centre: float
    spread: float

    def __call__(self, states: Singles) -> Floats:
        """The value of each state."""
        return self.centre + self.spread * self.network(states)[:, 0].astype(float)

    def rescaled(self, centre: float, spread: float) -> "Value":
        """The same values in other units (van Hasselt et al., 2016). It changes the network."""
        _, _, last, linear = self.network.layers
        last *= self.spread / spread
        linear *= self.spread / spread
        last[-1, 0] += (self.centre - centre) / spread
        return Value(self.network, centre, spread)


class Learner(NamedTuple):
    """A policy, its value, and the pace at which they learn."""

    policy: Policy
    value: Value
    hold: int  # steps for which an imagined action lasts
    gamma: float  # for each step

    @classmethod
    def random(
        cls,
        scales: Scales,
        actions: ActionScales,
        hold: int,
        gamma: float,
        reward: float,
        ending: float,
        rng: Generator,
    ) -> "Learner":
        """A beginner, who expects this reward and chance of an ending at every step."""
        dim = len(scales.gain)
        hidden = 32 if np.count_nonzero(scales.gain) <= NARROW_UP_TO else 64
        network = Network.random(dim, hidden, int(actions.labels.sum()) or 2 * actions.parts, rng)
        value = Value(Network.random(dim, hidden, 1, rng), reward / (1 - gamma * (1 - ending)), 1.0)
        return cls(Policy(network, scales, actions, ENTROPY), value, hold, gamma)

    def moved(self, scales: Scales, exactly: bool) -> "Learner":
        """A copy for new scales. An exact one acts as before, but its weights may grow large."""
        old, networks = self.policy.scales, (self.policy.network.copy(), self.value.network.copy())
        if exactly:
            slope = old.gain / np.where(scales.gain, scales.gain, np.inf)
            offset = (scales.centre - old.centre) * old.gain
            for first, _, last, linear in (network.layers for network in networks):
                for weights, biases in ((first[:-1], first[-1]), (linear, last[-1])):
                    biases += offset @ weights
                    weights *= slope[:, None]
        policy = Policy(networks[0], scales, self.policy.actions, ENTROPY)
        return self._replace(policy=policy, value=self.value._replace(network=networks[1]))


class Problem(NamedTuple):
    """A model with an objective laid over it."""

    model: Ensemble
    reward: Callable[[Singles, Flags], Floats]
    spread: float  # of a step's reward
    states: Singles  # from experience, where rollouts start
    starts: Singles  # those among them that began an episode
    bonus: Callable[[Singles], Floats] | None = None  # a step's, by a decision's last outcome
    wariness: float = 0.0  # a step's cost for each unit by which the model's members differ

    def imagine(
        self, learner: Learner, first: Singles, length: int, seed: int, greedy: bool = False
    ) -> tuple[Singles, Singles, Floats, Floats]:
        """Give the states, and each decision's choice, reward, and discount on what follows."""
        policy, _, hold, gamma = learner
        states, choices, outcomes, lasted, excess, doubt = policy.imagine(
            self.model.stepper, first, self.states, length, hold, seed, greedy
        )
        step = np.arange(hold)[:, None]
        ended = (step == lasted[:, None]).ravel()
        each = self.reward(outcomes.reshape(len(ended), -1), ended).reshape(outcomes.shape[:3])
        rewards = (each * (step <= lasted[:, None]) * gamma**step).sum(axis=1)
        going = lasted == hold
        rewards -= STRAY * self.spread * np.minimum(excess, hold) * going
        rewards -= self.wariness * hold * np.minimum(doubt, MOST_DOUBT) * going
        if self.bonus:
            bonus = self.bonus(outcomes[:, -1].reshape(lasted.size, -1))
            rewards += hold * bonus.reshape(lasted.shape) * going
        return states, choices, rewards, going * gamma**hold


def practise(task: Problem, learner: Learner, rounds: int, rng: Generator) -> Learner:
    """Change the learner's networks in place, and give it with its value in new units."""
    policy, value = learner[:2]
    actor = Optimiser(policy.network, policy, DECAY)
    critic = Optimiser(value.network, Loss(), DECAY)
    ends = task.states[rng.integers(len(task.states), size=ROLLOUTS)]
    least, most = np.inf, -np.inf
    for turn, pace in enumerate(np.minimum(falling(2, rounds), 1)):
        first = task.states[rng.integers(len(task.states), size=ROLLOUTS)]
        first[::4] = task.starts[rng.integers(len(task.starts), size=ROLLOUTS // 4)]
        first = np.where(rng.random((ROLLOUTS, 1)) < GO_ON, ends, first)
        states, choices, rewards, discounts = task.imagine(
            learner, first, LENGTH, int(rng.integers(2**32))
        )
        ends, inputs = rng.permutation(states[-1]), states.reshape(-1, states.shape[2])

        # Values that feed on themselves can diverge, so they are held to what rewards allow.
        forever = rewards / (1 - discounts)
        least, most = min(least, forever.min()), max(most, forever.max())
        values = np.clip(value(inputs), least, most).reshape(LENGTH + 1, ROLLOUTS)
        advantages = rewards + discounts * values[1:] - values[:-1]
        for t in reversed(range(LENGTH - 1)):
            advantages[t] += TRACE * discounts[t] * advantages[t + 1]
        returns = (values[:-1] + advantages).ravel()

        if turn % 8 == 0:
            value = value.rescaled(returns.mean(), returns.std() + task.spread)
        batches = rng.permutation(len(returns)).reshape(-1, BATCH)
        targets = singles((returns - value.centre) / value.spread)
        critic.learn(inputs, targets, batches, pace * VALUE_RATE)
        if turn >= 3:  # the value first catches up with the new model
            advantages -= advantages.mean()
            choices[..., -1] = advantages / (advantages.std() + 1e-3 * task.spread)
            actor.learn(inputs, choices.reshape(len(returns), -1), batches, pace * POLICY_RATE)
    return learner._replace(value=value)


def rehearse(task: Problem, learner: Learner, steps: int, seed: int) -> Floats:
    """The returns of greedy episodes in the model, with a choice at every step."""
    rng, learner = np.random.default_rng(seed), learner._replace(hold=1, gamma=1.0)
    first = rng.choice(task.starts, ROLLOUTS)
    others = ROLLOUTS * UNSEEN_STARTS // (UNSEEN_STARTS + len(task.starts))
    first[rng.permutation(ROLLOUTS)[:others]] = rng.choice(task.states, others)
    returns, alive = np.zeros(ROLLOUTS), np.ones(ROLLOUTS)
    for done in range(0, min(steps, REHEARSAL), LENGTH):
        length = min(LENGTH, steps - done)
        states, _, rewards, going = task.imagine(learner, first, length, seed ^ done, greedy=True)
        first, lives = states[-1], np.cumprod([alive, *going], axis=0)
        returns, alive = returns + (rewards * lives[:-1]).sum(axis=0), lives[-1]
        if not alive.any():
            break
    return returns
