"""Improve a policy and its value by PPO, on rollouts that the model imagines."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from holler._cores import plan_threads
from holler.agent.objectives import Flags
from holler.agent.planners._policy import Policy
from holler.data.arrays import Floats
from holler.model._networks import Loss, Network, Optimiser, learn_together
from holler.model.ensemble import Ensemble
from holler.model.readout import falling
from holler.model.scales import ActionScales, Scales, Singles, singles

ROLLOUTS, LENGTH, BATCH = 256, 16, 256
# The share of rollouts that go on in the next round, so that values are learned there. Fewer do of
# those that have moved less than RESTING spreads in a round, which would crowd out the rest.
GO_ON, GO_ON_RESTING, RESTING = 0.75, 0.4, 0.3
TRACE = 0.9  # λ: more trusts the model's rollouts, and less the value
POLICY_RATE, VALUE_RATE = 1.5e-3, 3e-3
DECAY = 0.01
OUTLIER = 2.5  # spreads past which an advantage counts no more, lest a model's errors steer a round
DARING = 2.0  # a beginner's output for its amounts' spread; more finds gaits, and learns slower
SMALL = 4  # variables, up to which there are few such errors and no gaits, so neither is needed
ENTROPY = 0.01  # more escapes poor habits, and blurs fine control
# Where members differ by this many usual changes, a rollout is lost: what follows is nonsense,
# which would drown the rest. It forfeits this share of its future, as if to the worst rewards.
LOST, FORFEIT = 1.5, 0.15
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
        hidden: int,
        hold: int,
        gamma: float,
        reward: float,
        ending: float,
        rng: Generator,
    ) -> "Learner":
        """A beginner, who expects this reward and chance of an ending at every step."""
        dim = len(scales.gain)
        network = Network.random(dim, hidden, int(actions.labels.sum()) or 2 * actions.parts, rng)
        if not len(actions.labels) and np.count_nonzero(scales.gain) > SMALL:
            network.layers[2][-1, actions.parts :] = DARING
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

    def widened(self, hidden: int, rng: Generator) -> "Learner":
        """With at least so many units a layer, of which the new ones have no effect yet."""
        policy, value = self[:2]
        if policy.network.sizes[1] >= hidden:
            return self
        actor, critic = (_widened(part.network, hidden, rng) for part in (policy, value))
        policy = Policy(actor, policy.scales, policy.actions, ENTROPY)
        return self._replace(policy=policy, value=value._replace(network=critic))


def _widened(network: Network, hidden: int, rng: Generator) -> Network:
    inputs, old, outputs = network.sizes
    wide = Network.random(inputs, hidden, outputs, rng)
    (first, second, last, linear), before = wide.layers, network.layers
    kept = [*range(old), hidden]  # the last row holds the biases
    first[:, :old], second[:, :old] = before[0], 0
    second[kept, :old], last[kept], linear[:] = before[1:]
    return wide


class Problem(NamedTuple):
    """A model with an objective laid over it."""

    model: Ensemble
    reward: Callable[[Singles, Flags, float], Floats]  # unshaped for a discount, as in objectives
    level: Callable[[Singles], Floats]  # by which that raises each state's value
    spread: float  # of a step's reward
    worst: float  # what a step is taken to pay where the model knows nothing
    states: Singles  # from experience, where rollouts start
    starts: Singles  # those among them that began an episode
    bonus: Callable[[Singles], Floats] | None = None  # a step's, by a decision's last outcome
    wariness: float = 0.0  # a step's cost for each unit by which the model's members differ

    def imagine(
        self, learner: Learner, first: Singles, length: int, seed: int, greedy: bool = False
    ) -> "Rollouts":
        """Follow a policy for so many decisions."""
        policy, _, hold, gamma = learner
        states, choices, outcomes, lasted, excess, doubt = policy.imagine(
            self.model.stepper, first, self.states, length, hold, seed, greedy, plan_threads(), LOST
        )
        step = np.arange(hold)[:, None]
        ended = (step == lasted[:, None]).ravel()
        each = self.reward(outcomes.reshape(len(ended), -1), ended, gamma)
        weights = (step <= lasted[:, None]) * gamma**step
        rewards = (each.reshape(weights.shape) * weights).sum(axis=1)
        going = lasted == hold
        lost = going & (doubt > LOST)
        costs = STRAY * self.spread * np.minimum(excess, hold)
        costs += self.wariness * hold * np.minimum(doubt, LOST)
        if self.bonus:
            costs -= hold * self.bonus(outcomes[:, -1].reshape(lasted.size, -1)).reshape(lost.shape)
        rewards[lost] = self.worst * np.sum(gamma**step)
        return Rollouts(states, choices, rewards - costs * going, going * gamma**hold, lost)


class Rollouts(NamedTuple):
    """For each decision and rollout, and ``states`` for one decision more."""

    states: Singles
    choices: Singles
    rewards: Floats
    discounts: Floats  # on what follows
    lost: Flags  # where the model knew nothing, after which the rollout starts anew


def practise(
    task: Problem, learner: Learner, rounds: int, rng: Generator, waiting: int = 3
) -> Learner:
    """Change the learner's networks in place, and give it with its value in new units.

    The policy stays as it is for ``waiting`` rounds, while the value catches up with the model.
    """
    policy, value = learner[:2]
    actor = Optimiser(policy.network, policy, DECAY)
    critic = Optimiser(value.network, Loss(), DECAY)
    ends = task.states[rng.integers(len(task.states), size=ROLLOUTS)]
    outlier = OUTLIER if np.count_nonzero(policy.scales.gain) > SMALL else np.inf
    least, most, chances = np.inf, -np.inf, np.zeros(ROLLOUTS)
    for turn, pace in enumerate(np.minimum(falling(2, rounds), 1)):
        first = task.states[rng.integers(len(task.states), size=ROLLOUTS)]
        first[::4] = task.starts[rng.integers(len(task.starts), size=ROLLOUTS // 4)]
        first = np.where((rng.random(ROLLOUTS) < chances)[:, None], ends, first)
        first = rng.permutation(first)  # among the members
        states, choices, rewards, discounts, lost = task.imagine(
            learner, first, LENGTH, int(rng.integers(2**32))
        )
        rewards += lost * FORFEIT * discounts * task.worst / (1 - learner.gamma)
        discounts *= 1 - FORFEIT * lost
        ends, inputs = states[-1], states.reshape(-1, states.shape[2])
        chances = np.where(np.abs(ends - first).max(axis=1) < RESTING, GO_ON_RESTING, GO_ON)

        # Values that feed on themselves can diverge, so they are held to what rewards allow.
        forever = rewards / (1 - discounts)
        least, most = min(least, forever.min()), max(most, forever.max())
        values = np.clip(value(inputs), least, most).reshape(LENGTH + 1, ROLLOUTS)
        # A step that is lost leads nowhere: what it does not forfeit is its own state's value.
        advantages = rewards + discounts * np.where(lost, values[:-1], values[1:]) - values[:-1]
        traces = TRACE * discounts * ~lost
        for t in reversed(range(LENGTH - 1)):
            advantages[t] += traces[t] * advantages[t + 1]
        returns = (values[:-1] + advantages).ravel()

        if turn % 8 == 0:
            value = value.rescaled(returns.mean(), returns.std() + task.spread)
        batches = rng.permutation(len(returns)).reshape(-1, BATCH)
        targets = singles((returns - value.centre) / value.spread)
        lessons = [(critic, inputs, targets, batches, pace * VALUE_RATE)]
        if turn >= waiting:
            advantages -= advantages.mean()
            advantages /= advantages.std() + 1e-3 * task.spread
            choices[..., -1] = advantages.clip(-outlier, outlier)
            choices = choices.reshape(len(returns), -1)
            lessons.append((actor, inputs, choices, batches, pace * POLICY_RATE))
        learn_together(lessons)
    return learner._replace(value=value)
