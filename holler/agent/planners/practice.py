"""Improve a policy and its value by PPO, on rollouts that the model imagines."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from holler.agent.objectives import Flags, Novelty
from holler.agent.planners._policy import Policy
from holler.data.arrays import Floats
from holler.model._networks import Loss, Network, Optimiser
from holler.model.ensemble import Ensemble
from holler.model.readout import falling
from holler.model.scales import Singles, singles

ROLLOUTS, LENGTH, BATCH = 256, 16, 256
GO_ON = 0.75  # the share of rollouts that go on in the next round, so that values are learned there
TRACE = 0.9  # λ: more trusts the model's rollouts, and less the value
POLICY_RATE, VALUE_RATE = 1.5e-3, 3e-3
DECAY = 0.01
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


class Task(NamedTuple):
    """A model with an objective laid over it."""

    model: Ensemble
    reward: Callable[[Singles, Flags], Floats]
    spread: float  # of a step's reward
    gamma: float  # for each step
    hold: int  # steps for which an imagined action lasts
    states: Singles  # from experience, where rollouts start
    novelty: Novelty | None = None
    curiosity: float = 0.0  # a step's reward for novelty; below 0 it is caution

    def imagine(
        self, policy: Policy, first: Singles, length: int, seed: int, greedy: bool = False
    ) -> tuple[Singles, Singles, Floats, Floats]:
        """Give the states, and each decision's choice, reward, and discount on what follows."""
        states, choices, outcomes, lasted, excess = policy.imagine(
            self.model.stepper, first, self.states, length, self.hold, seed, greedy
        )
        step = np.arange(self.hold)[:, None]
        ended = (step == lasted[:, None]).ravel()
        each = self.reward(outcomes.reshape(len(ended), -1), ended).reshape(outcomes.shape[:3])
        rewards = (each * (step <= lasted[:, None]) * self.gamma**step).sum(axis=1)
        going = lasted == self.hold
        rewards -= STRAY * self.spread * np.minimum(excess, self.hold) * going
        if self.novelty:
            novelty = self.novelty(states[1:].reshape(lasted.size, -1)).reshape(lasted.shape)
            rewards += self.curiosity * self.hold * novelty * going
        return states, choices, rewards, going * self.gamma**self.hold


def practise(task: Task, policy: Policy, value: Value, rounds: int, rng: Generator) -> Value:
    """Change both networks in place, and give the value in its new units."""
    actor = Optimiser(policy.network, policy, DECAY)
    critic = Optimiser(value.network, Loss(), DECAY)
    ends = task.states[rng.integers(len(task.states), size=ROLLOUTS)]
    least, most = np.inf, -np.inf
    for turn, pace in enumerate(np.minimum(falling(2, rounds), 1)):
        first = task.states[rng.integers(len(task.states), size=ROLLOUTS)]
        first = np.where(rng.random((ROLLOUTS, 1)) < GO_ON, ends, first)
        states, choices, rewards, discounts = task.imagine(
            policy, first, LENGTH, int(rng.integers(2**32))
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
    return value


def rehearse(task: Task, policy: Policy, first: Singles, steps: int, seed: int) -> Floats:
    """The return of one greedy episode in the model from each first state, with no holding."""
    _, _, rewards, going = task._replace(hold=1, gamma=1.0).imagine(policy, first, steps, seed, True)
    return rewards[0] + (rewards[1:] * np.cumprod(going, axis=0)[:-1]).sum(axis=0)
