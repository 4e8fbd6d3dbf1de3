"""Tabular Q-learning, the baseline of the CAPI paper."""

from typing import Any

from gymnasium import Space

from holler._checks import number
from holler.baselines.finite._q_learning import QLearningCore
from holler.baselines.finite.tabular import TabularAgent
from holler.data.stored import Exchange
from holler.runtime.discounting import discount
from holler.runtime.driver import Env


class QLearning(TabularAgent):
    """Q-learning with a table of values that start at 0, and ε-greedy exploration.

    Parameters
    ----------
    env : gymnasium.Env or str, optional
        A task whose states repeat and whose actions are Discrete.
    gamma : float, optional
        The discount. By default it looks as far ahead as an episode lasts.
    epsilon : float
        The chance of a random action.
    learning_rate : float, optional
        A constant rate. By default it is 1 for an action that has always had the same outcome in
        a state, and otherwise falls with the number of tries.
    observation_space, action_space, seed
        As for every agent.

    Examples
    --------
    >>> agent = holler.QLearning("CliffWalking-v1", seed=0).learn(20_000)
    >>> holler.evaluate(agent, "CliffWalking-v1", episodes=1)
    array([-13.])
    """

    _core: QLearningCore

    def __init__(
        self,
        env: Env | str | None = None,
        *,
        gamma: float | None = None,
        epsilon: float = 0.1,
        learning_rate: float | None = None,
        observation_space: Space[Any] | None = None,
        action_space: Space[Any] | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(
            env, observation_space=observation_space, action_space=action_space, seed=seed
        )
        self._require_repeating_states()
        self.gamma = discount(gamma, self._step_limit)
        if learning_rate is not None:
            learning_rate = number(learning_rate, "learning_rate", 1e-9, 1)
        epsilon = number(epsilon, "epsilon", 0, 1)
        self._own = {"gamma": self.gamma, "epsilon": epsilon, "learning_rate": learning_rate}
        sizes = self._observations.size, self._actions.count
        self._core = QLearningCore(*sizes, self.gamma, epsilon, learning_rate or 0, self._core_seed)

    def _settings(self) -> dict[str, Any]:
        return dict(self._own)

    def _exchange(self, io: Exchange) -> None:
        self._core.exchange(io)
