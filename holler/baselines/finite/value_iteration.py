"""The exact solution of a finite task: the yardstick for the agents that learn one."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from holler._checks import number
from holler.baselines.finite._mdp import Mdp
from holler.baselines.finite.models import (
    ASSUMED_STEP_LIMIT,
    ModelReader,
    can_always_end,
    default_gamma,
    pairs_of,
)
from holler.data.arrays import Floats
from holler.runtime.base import BaseAgent
from holler.runtime.driver import Env, as_env, step_limit
from holler.runtime.spaces import Actions, Observations, require_fit

TOLERANCE = 1e-13  # of the largest value; a sweep that changes none by more is the last
MAX_SWEEPS = 1_000_000


def value_iteration(env: Env | str, gamma: float | None = None) -> "Solution":
    """Solve a task that has a model: the maze, Baby Toy, or an env with Gymnasium's table ``P``.

    Parameters
    ----------
    env : gymnasium.Env or str
    gamma : float, optional
        The discount of ``values`` and ``policy``. By default, the one that `CAPI` would take.

    Examples
    --------
    >>> solution = holler.value_iteration("CliffWalking-v1")
    >>> solution.optimal_return
    -13.0
    >>> solution.greedy_return(holler.CAPI("CliffWalking-v1", seed=0).learn(1000))
    -13.0
    """
    env = as_env(env)
    actions = Actions(env.action_space)
    reader = ModelReader(Observations(env.observation_space), actions)
    found = reader.from_env(env) if actions.discrete else None
    if found is None:
        raise ValueError(
            "value iteration needs a model: the maze, Baby Toy, or Discrete observations with a "
            "table env.unwrapped.P, and no wrapper or overridden step that might change the task"
        )
    if gamma is None:
        gamma = default_gamma(found[0], step_limit(env))
    elif number(gamma, "gamma", 0, 1) == 1 and not can_always_end(found[0]):
        raise ValueError("some states cannot reach the end of an episode, so gamma must be below 1")
    return Solution(env, *found, gamma)


class Solution:
    """The optimal values of a task, and exact returns to compare with them.

    Attributes
    ----------
    states : ndarray
        Every observation, as a batch. A table's states come in increasing order.
    gamma : float
    """

    def __init__(self, env: Env, mdp: Mdp, starts: Floats | None, gamma: float) -> None:
        self.gamma, self._env, self._starts = gamma, env, starts
        self._limit = step_limit(env) or ASSUMED_STEP_LIMIT
        self._first_action = Actions(env.action_space).start
        space, counts, outcomes = env.observation_space, mdp.counts(), mdp.outcomes()
        self.states = mdp.states().reshape(-1, *space.shape or ()).astype(space.dtype)

        # Rows go by action and then by state, since a maximum over the first axis is the fastest.
        size, n_actions = counts.shape
        states, actions = np.divmod(pairs_of(counts), n_actions)
        rows, chances = actions * size + states, outcomes["probability"]
        self._moves = csr_array(
            (chances * ~outcomes["terminal"], (rows, outcomes["next"])), shape=(counts.size, size)
        )
        self._allowed = (counts > 0) | ~counts.any(axis=1, keepdims=True)
        rewards = np.bincount(rows, chances * outcomes["reward"], counts.size)
        self._rewards = np.where(self._allowed.T.ravel(), rewards, -np.inf)

    @cached_property
    def values(self) -> Floats:
        """The optimal discounted value of each state."""
        values, settled = _iterate(self._rewards, self.gamma * self._moves, MAX_SWEEPS)
        if not settled:
            raise ValueError(f"the values do not settle with gamma={self.gamma}: pass a lower one")
        return values

    @cached_property
    def policy(self) -> NDArray[np.int64]:
        """An optimal action in each state."""
        q = self._rewards + self.gamma * (self._moves @ self.values)
        return q.reshape(-1, len(self.states)).argmax(axis=0) + self._first_action

    @cached_property
    def optimal_return(self) -> float:
        """The highest expected return of an episode: undiscounted, and within the step limit."""
        return self._over_starts(_iterate(self._rewards, self._moves, self._limit)[0])

    def greedy_return(self, agent: BaseAgent) -> float:
        """The expected return of an agent's greedy policy, exactly and over all starts."""
        require_fit(self._env, agent.observation_space, agent.action_space)
        actions = agent.predict(self.states, action_mask=self._allowed)[0] - self._first_action
        rows = actions * len(actions) + np.arange(len(actions))
        rewards, moves = self._rewards[rows], self._moves[rows]
        if not np.isin(moves.data, (0, 1)).all():
            return self._over_starts(_iterate(rewards, moves, self._limit)[0])
        return self._over_starts(_leap(rewards, moves, self._limit))

    def _over_starts(self, returns: Floats) -> float:
        if self._starts is None:
            raise ValueError("a return needs the env's initial_state_distrib, and it has none")
        return float(self._starts @ returns)


def _iterate(rewards: Floats, moves: csr_array, sweeps: int) -> tuple[Floats, bool]:
    """Apply the Bellman equation up to ``sweeps`` times, and tell whether the values settled."""
    values = np.zeros(moves.shape[1])
    for _ in range(sweeps):
        old, values = values, (rewards + moves @ values).reshape(-1, len(values)).max(axis=0)
        if abs(values - old).max() <= TOLERANCE * abs(values).max():
            return values, True
    return values, False


def _leap(rewards: Floats, moves: csr_array, steps: int) -> Floats:
    """The returns of a policy with one successor a state, by leaps that double in length."""
    goes_on, returns = moves @ np.ones(len(rewards)), np.zeros(len(rewards))
    after = (moves @ np.arange(len(rewards))).astype(np.intp)
    while steps:
        if steps % 2:
            returns = rewards + goes_on * returns[after]
        rewards = rewards + goes_on * rewards[after]
        goes_on, after, steps = goes_on * goes_on[after], after[after], steps // 2
    return returns
