"""Reads the model of a finite task from an environment, a table or a function, and checks it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from holler.baselines.finite._mdp import OUTCOME, Mdp
from holler.data.arrays import Floats
from holler.envs.base import NativeEnv
from holler.runtime.discounting import discount
from holler.runtime.driver import Env, bare
from holler.runtime.spaces import Actions, Observations, as_reward

# As in Gymnasium's P: (probability, next observation, reward, terminated).
Outcomes = Sequence[tuple[float, Any, float, bool]]
ModelFunction = Callable[[Any, int], Outcomes]
ModelTable = Mapping[Any, Any] | Sequence[Any]

ASSUMED_STEP_LIMIT = 1000  # where the env states none
FORM = "a list of (probability, next observation, reward, terminated)"


class ModelReader:
    """Turns a model's answers into the states and outcomes of an ``Mdp``."""

    def __init__(
        self, observations: Observations, actions: Actions, min_reward: float | None = None
    ) -> None:
        self.observations, self.actions, self.min_reward = observations, actions, min_reward

    def empty(self) -> Mdp:
        return Mdp(self.observations.size, self.actions.count)

    def from_env(self, env: Env) -> tuple[Mdp, Floats | None] | None:
        """An environment's own model and the chance of each start, as far as it has them.

        A wrapper, or a subclass that overrides a task's step, may change it, so hides the model.
        """
        core = bare(env)
        if sum("step" in vars(kind) for kind in type(core).__mro__ if kind is not gym.Env) > 1:
            return None
        if isinstance(core, NativeEnv):
            mdp = self.empty()
            starts = mdp.copy_from(core.table)
            return None if starts is None else (mdp, starts / starts.sum())
        table = getattr(core, "P", None)
        if not isinstance(env.observation_space, Discrete) or not is_table(table):
            return None
        try:
            mdp = self.from_table(table)  # type: ignore[arg-type]
        except ValueError as error:
            error.add_note('This is in the env\'s table P. To do without it, pass model="learn".')
            raise
        chances = getattr(core, "initial_state_distrib", None)
        if np.shape(chances) != (env.observation_space.n,):  # type: ignore[arg-type]
            return mdp, None
        return mdp, np.array(chances, float)[
            (mdp.states() - self.observations.low).astype(int)[:, 0]
        ]

    def from_table(self, table: ModelTable) -> Mdp:
        """Read ``table[observation][action]``. An action that is left out is not allowed."""
        mdp, labels = self.empty(), self._labels()
        rows = _entries(table, int(self.observations.low[0]))
        if not rows:
            raise ValueError("the model's table is empty")
        what = "a state of the model"
        ordered = sorted(rows, key=lambda obs: self.observations.flatten(obs, what).tolist())
        states = {obs: self._state(mdp, obs, what) for obs in ordered}
        for obs, row in rows.items():
            if not is_table(row):
                raise ValueError(f"the model of state {obs} must give each action {FORM}")
            answers = _entries(row, labels.start)
            if strangers := [action for action in answers if action not in labels]:
                raise ValueError(
                    f"the model of state {obs} has the action {strangers[0]!r}, "
                    f"which is not in {self.actions.space}"
                )
            listed = (answers.get(action, ()) for action in labels)
            self._define(mdp, states[obs], obs, listed, states)
        self._require_no_dead_end(mdp)
        return mdp

    def ask(self, function: ModelFunction, mdp: Mdp, state: int, flat: Floats) -> None:
        """Define one state by calling ``function(observation, action)`` for each action."""
        obs = self.observations.unflatten(flat)
        answers = (function(deepcopy(obs), action) for action in self._labels())
        self._define(mdp, state, _plain(obs), answers, {})

    def _labels(self) -> range:
        return range(self.actions.start, self.actions.start + self.actions.count)

    def _define(
        self, mdp: Mdp, state: int, obs: Any, answers: Iterable[Outcomes], known: Mapping[Any, int]
    ) -> None:
        read = []
        for action, answer in zip(self._labels(), answers, strict=True):
            try:
                read.append(self._read(mdp, answer, known))
            except ValueError as error:
                raise ValueError(f"the model of state {obs}, action {action}: {error}") from None
        counts = np.array([[len(rows) for rows in read]], np.int32)
        mdp.define(state, counts, np.array([row for rows in read for row in rows], OUTCOME))

    def _read(
        self, mdp: Mdp, answer: Outcomes, known: Mapping[Any, int]
    ) -> list[tuple[int, bool, float, float]]:
        """Check an action's outcomes. A whole number that is `known` needs no checking again."""
        try:
            listed = [(float(p), obs, reward, end) for p, obs, reward, end in answer]
        except (TypeError, ValueError):
            raise ValueError(f"expected {FORM}, not {answer!r:.80}") from None
        for p, _, reward, end in listed:
            if self.min_reward is not None and as_reward(reward) < self.min_reward:
                raise ValueError(f"the reward {reward} is below min_reward, {self.min_reward:g}")
            if not 0 <= p <= 1 + 1e-6:
                raise ValueError(f"the probability {p:g} is not from 0 to 1")
            if type(end) is not bool and (np.ndim(end) or end not in (True, False)):
                raise ValueError(f"terminated must be True or False, not {end!r:.80}")
        total = math.fsum(p for p, *_ in listed)
        if listed and abs(total - 1) > 1e-6:
            raise ValueError(f"the probabilities sum to {total:.8g}, not 1")

        def state(obs: Any) -> int:
            seen = type(obs) is int and obs in known
            return known[obs] if seen else self._state(mdp, obs, "the next state")

        return [
            (state(obs), bool(end), p / total, as_reward(reward))
            for p, obs, reward, end in listed
            if p > 0
        ]

    def _state(self, mdp: Mdp, obs: Any, what: str) -> int:
        """The state of an observation, once rounded to the type that the env would give it."""
        observations = self.observations
        flat = observations.flatten(obs, what)
        if (state := mdp.find(flat)) >= 0:
            return state
        rounded = observations.flatten(observations.unflatten(flat))
        inside = (observations.low <= rounded) & (rounded <= observations.high)
        if not (inside & (abs(flat - rounded) <= 1e-6 * abs(flat))).all():
            raise ValueError(f"{what}, {_plain(obs)}, is not in {observations.space}")
        return mdp.add(rounded)

    def _require_no_dead_end(self, mdp: Mdp) -> None:
        counts, outcomes = mdp.counts(), mdp.outcomes()
        stuck = ~outcomes["terminal"] & (counts.sum(axis=1) == 0)[outcomes["next"]]
        if stuck.any():
            state, action = divmod(pairs_of(counts)[stuck.argmax()], self.actions.count)
            here, there = (
                _plain(self.observations.unflatten(mdp.state(number)))
                for number in (state, outcomes["next"][stuck.argmax()])
            )
            raise ValueError(
                f"the model of state {here}, action {self.actions.start + action}: the episode "
                f"goes on in state {there}, for which the table has no action"
            )


def is_table(model: Any) -> bool:
    return isinstance(model, Mapping | list | tuple)


def pairs_of(counts: NDArray[np.int32]) -> NDArray[np.intp]:
    """For each of a model's outcomes, its state times the number of actions, plus its action."""
    return np.repeat(np.arange(counts.size), counts.ravel())


def can_always_end(mdp: Mdp) -> bool:
    """Whether every state that has an action has a path to the end of the episode."""
    sizes, outcomes, end = mdp.counts().sum(axis=1), mdp.outcomes(), len(mdp)
    targets = np.where(outcomes["terminal"], end, outcomes["next"])
    bounds = np.r_[0, sizes.cumsum(), len(outcomes)].astype(np.int32)
    forward = csr_array((np.ones(len(targets)), targets, bounds), shape=(end + 1, end + 1))
    ending = breadth_first_order(forward.T, end, return_predecessors=False)
    return len(ending) - 1 == np.count_nonzero(sizes)


def default_gamma(mdp: Mdp, step_limit: int | None) -> float:
    """1 for a shortest-path problem: certain moves, each with a cost, to an end. Else less."""
    outcomes = mdp.outcomes()
    costly = outcomes["terminal"] | (outcomes["reward"] < 0)
    if mdp.counts().max(initial=0) == 1 and costly.all() and can_always_end(mdp):
        return 1.0
    return discount(None, step_limit)


def _entries(table: ModelTable, start: int) -> Mapping[Any, Any]:
    return table if isinstance(table, Mapping) else dict(enumerate(table, start))


def _plain(obs: Any) -> Any:
    """An observation that prints on one line, and without NumPy's type names."""
    if isinstance(obs, tuple):
        return tuple(map(_plain, obs))
    return obs.tolist() if isinstance(obs, np.ndarray | np.generic) else obs
