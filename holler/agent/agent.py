"""The agent with nothing to tune."""

from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from numpy.typing import NDArray

from holler._checks import whole
from holler.agent.evidence import FEWEST
from holler.agent.labels import LabelLearner, are_labels
from holler.agent.learner import Basis, Forecast, Learner
from holler.agent.migrations import FORMAT
from holler.baselines.finite.explanation import Retrieval
from holler.data.arrays import Floats
from holler.data.errors import InsufficientData
from holler.data.stored import Arrays, Exchange
from holler.data.transitions import Transitions
from holler.index.casebase import CaseBase
from holler.metric.learner import Holler
from holler.model._dynamics import encode
from holler.runtime.base import BaseAgent
from holler.runtime.discounting import discount
from holler.runtime.driver import Env


class Explanation(NamedTuple):
    """What lies behind a choice.

    Attributes
    ----------
    action
        The greedy action.
    q_values : ndarray
    forecasts : list of Forecast
        Like ``q_values``, one for each of ``Agent.actions``.
    similar : Transitions
        The stored transitions most like this step under the learned metric, nearest first.
    distances : ndarray
        Theirs, under that metric.
    """

    action: Any
    q_values: Floats
    forecasts: list[Forecast]
    similar: Transitions
    distances: Floats


class Agent(BaseAgent):
    """Learn to control a task from few samples, with nothing to tune.

    It learns which sensors matter and which transitions are alike, fits a model to its stored
    transitions, and plans over the states that the model says it can reach.

    A task with Discrete actions and at most 10,000 discrete observations has labels, and no
    measurements to compare. It learns one of those state by state, as ``CAPI(env, model="learn")``
    does, and then has ``cases`` in place of a metric, stored experience and forecasts.

    Parameters
    ----------
    env : gymnasium.Env or str, optional
        Observations are up to 64 numbers, in a Box or any Dict or Tuple. Actions are up to 32
        Discrete ones, or a Box of one or two numbers.
    observation_space, action_space : gymnasium.Space, optional
        In place of ``env``, for ``act``, ``observe`` and ``ingest``.
    gamma : float, optional
        The discount. By default it looks as far ahead as the env's step limit, or 200 steps.
    seed : int, optional

    Examples
    --------
    >>> agent = holler.Agent("MountainCar-v0", seed=0).learn(800)
    >>> bool(holler.evaluate(agent, "MountainCar-v0").mean() > -110)
    True
    """

    _observation_kinds = (Box, Dict, Tuple, Discrete, MultiBinary, MultiDiscrete)
    _action_kinds = (Discrete, Box)
    _format = FORMAT

    def __init__(
        self,
        env: Env | str | None = None,
        *,
        observation_space: Space[Any] | None = None,
        action_space: Space[Any] | None = None,
        gamma: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(
            env, observation_space=observation_space, action_space=action_space, seed=seed
        )
        self._learner: Learner | LabelLearner
        if are_labels(self.observation_space, self.action_space):
            spaces = self.observation_space, self.action_space
            self._learner = LabelLearner(*spaces, gamma, self._step_limit, self.seed)
        else:
            gamma = discount(gamma, max(self._step_limit or 200, 20))
            if gamma == 1:
                raise ValueError("gamma must be less than 1")
            self._learner = Learner(self._observations, self._actions, gamma, self._core_seed)
            self._next_refit, self._keeps_faults = FEWEST, True
        self.gamma: float = self._learner.gamma
        self._core = self._learner.core
        self._shortfall: str | None = None  # why its logs alone cannot support a policy

    @property
    def actions(self) -> NDArray[Any]:
        """The actions that it chooses among, in the order of ``q_values`` and ``action_mask``."""
        grid = self._actions.grid
        labels = np.arange(self._actions.count, dtype=float)[:, None]
        return self._actions.unflatten_batch(labels if grid is None else grid)

    @property
    def experience(self) -> Transitions:
        """Every transition that it has stored."""
        with self._lock:
            return self._measuring("experience").experience

    @property
    def metric(self) -> Holler | None:
        """The metric behind the present plan, or None while the data show no state.

        Its ``feature_importances_`` and ``dropped_`` are for the columns of a flat observation.
        """
        with self._lock:
            self._catch_up()
            basis = self._learner.basis if isinstance(self._learner, Learner) else None
            return basis.evidence.metric if basis else None

    @property
    def cases(self) -> CaseBase:
        """Where observations are labels, a copy of the stored states and their values."""
        if not isinstance(self._learner, LabelLearner):
            raise AttributeError("only an agent whose observations are labels has cases")
        with self._lock:
            return self._learner.capi.cases

    def forecast(self, obs: Any, action: Any) -> Forecast:
        """What the model expects of an action, and how far from the data it has to guess."""
        flat, taken = self._observations.flatten(obs), self._actions.flatten(action)
        with self._lock:
            return self._basis().forecasts(flat, taken[None])[0]

    def explain(self, obs: Any, k: int = 5) -> Explanation | Retrieval:
        """The greedy action, with the values, forecasts and ``k`` stored transitions behind it.

        Where observations are labels, it gives the cases retrieved, as ``CAPI.explain`` does.
        """
        flat, k = self._observations.flatten(obs), whole(k, "k")
        with self._lock:
            if isinstance(self._learner, LabelLearner):
                return self._learner.capi.explain(obs)
            basis, choices, q = self._basis(), self._learner.choices, self.q_values(obs)
            action = self._core.greedy(flat[None], np.ones((1, len(q)), np.uint8))
            forecasts = basis.forecasts(flat, choices.flat)
            stored = self._learner.evidence()
        model = basis.dynamics.model
        step = np.hstack([encode(model.variables, flat[None]), choices.features_of(action)])
        distances = np.linalg.norm((basis.steps(stored).inputs - step) @ model.metric.T, axis=1)
        nearest = np.argsort(distances, kind="stable")[:k]
        chosen = self._actions.unflatten_batch(action)[0]
        return Explanation(chosen, q, forecasts, stored.log[nearest], distances[nearest])

    def _measuring(self, wanted: str) -> Learner:
        if not isinstance(self._learner, Learner):
            raise AttributeError(f"an agent whose observations are labels has no {wanted}")
        return self._learner

    def _basis(self) -> Basis:
        self._catch_up()
        if (basis := self._measuring("forecasts").basis) is None:
            raise ValueError(f"the agent has no model yet: it needs {FEWEST} usable samples")
        return basis

    def _refit(self, afresh: bool = False) -> int:
        return self._measuring("plan").refit(self._samples > 2 * self.steps, afresh)

    def _after_ingest(self) -> None:
        # A log may be all that the agent ever gets, so none of it waits for a later plan.
        learner = self._learner
        if isinstance(learner, Learner) and self._samples >= max(FEWEST, learner.planned_at + 1):
            self._next_refit = self._refit(afresh=True)
        self._shortfall = None
        if self._samples and not self.steps:
            try:
                learner.require_support()
            except InsufficientData as error:
                self._shortfall = str(error)

    def _require_policy(self) -> None:
        if self._shortfall and not self.steps:
            raise InsufficientData(self._shortfall)

    def _settings(self) -> dict[str, Any]:
        return {"gamma": self.gamma}

    def _exchange(self, io: Exchange) -> None:
        self._learner.exchange(io, self._samples)
        self._core = self._learner.core

    @classmethod
    def _from_snapshot(cls, header: dict[str, Any], arrays: Arrays, env: Env | None) -> Self:
        agent = super()._from_snapshot(header, arrays, env)
        # Logs are judged again, and a plan that the file lacks is made before any step waits.
        unplanned = isinstance(agent._learner, Learner) and agent._learner.basis is None
        agent._digesting |= not agent.steps or unplanned
        agent._catch_up()
        return agent
