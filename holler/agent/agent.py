"""The agent with nothing to tune."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from numpy.typing import NDArray

from holler._checks import whole
from holler.agent.choices import Choices
from holler.agent.planners._graph import Planner
from holler.agent.planners.graph import Plan, make_plan, with_new_goals
from holler.agent.planners.saving import plan_from_arrays, plan_to_arrays
from holler.baselines.finite.capi import CAPI
from holler.data.arrays import Floats
from holler.data.stored import Arrays, part, prefixed, take
from holler.data.transitions import Transitions
from holler.metric.learner import Holler
from holler.model._dynamics import Dynamics, encode
from holler.model.fitting import fit_model
from holler.model.records import Records
from holler.model.steps import (
    Steps,
    find_variables,
    next_observation,
    without_glitches,
)
from holler.runtime.base import BaseAgent
from holler.runtime.discounting import discount
from holler.runtime.driver import Env, as_env
from holler.runtime.rows import from_rows
from holler.runtime.spaces import LARGEST, count_values

FIRST_PLAN = 20  # samples; actions are random until then
MOST_LABELS = 10_000  # discrete observations that are learned one by one


class Forecast(NamedTuple):
    """What the agent's model expects of one step.

    Attributes
    ----------
    next_observation : ndarray
        Flat. Columns that the agent has dropped are left as they were.
    reward : float
    termination : float
        The chance that the step ends the episode.
    distance : float
        From the observation to the nearest that the model was fitted on, where the data span
        about 2 in each variable. Beyond about 0.3 the forecast is an extrapolation.
    """

    next_observation: Floats
    reward: float
    termination: float
    distance: float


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
    measurements to compare. For one of those this gives ``CAPI(env, model="learn")``.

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
    _keeps_faults = True
    _core: Planner

    def __new__(cls, env: Any = None, *more: Any, **settings: Any) -> Any:
        agent = super().__new__(cls)
        if cls is not Agent:
            return agent
        if isinstance(env, str):
            env = vars(agent)["_made"] = as_env(env)  # for __init__: making one may be costly
        observations, actions = (
            getattr(env, name, None) if settings.get(name) is None else settings[name]
            for name in ("observation_space", "action_space")
        )
        labelled = isinstance(actions, Discrete) and count_values(observations) <= MOST_LABELS
        return CAPI(env, *more, model="learn", **settings) if labelled else agent

    def __init__(
        self,
        env: Env | str | None = None,
        *,
        observation_space: Space[Any] | None = None,
        action_space: Space[Any] | None = None,
        gamma: float | None = None,
        seed: int | None = None,
    ) -> None:
        env = vars(self).pop("_made", env)
        super().__init__(
            env, observation_space=observation_space, action_space=action_space, seed=seed
        )
        self.gamma: float = discount(gamma, max(self._step_limit or 200, 20))
        if self.gamma == 1:
            raise ValueError("gamma must be less than 1")
        choices = Choices(self._actions)
        self._choices: Choices = choices
        self._core = Planner(
            self._observations.size, len(choices.flat), choices.grid, self._core_seed
        )
        self._next_refit = FIRST_PLAN
        self._plan: Plan | None = None
        self._planned_at: int = 0
        self._metric: Holler | None = None

    @property
    def actions(self) -> NDArray[Any]:
        """The actions that it chooses among, in the order of ``q_values`` and ``action_mask``."""
        return self._actions.unflatten_batch(self._choices.flat)

    @property
    def experience(self) -> Transitions:
        """Every transition that it has stored."""
        with self._lock:
            return from_rows(self._core.rows, self._observations, self._actions)

    @property
    def metric(self) -> Holler | None:
        """The metric behind the present plan, or None while the data show no state.

        Its ``feature_importances_`` and ``dropped_`` are for the columns of a flat observation.
        """
        with self._lock:
            if self._metric is None and self._planned_at:
                self._metric = _learn_metric(without_glitches(self.experience[: self._planned_at]))
            return self._metric

    def forecast(self, obs: Any, action: Any) -> Forecast:
        """What the model expects of an action, and how far from the data it has to guess."""
        return self._forecasts(obs, self._actions.flatten(action)[None])[0]

    def explain(self, obs: Any, k: int = 5) -> Explanation:
        """The greedy action, with the values, forecasts and ``k`` stored transitions behind it."""
        with self._lock:
            forecasts, q = self._forecasts(obs, self._choices.flat), self.q_values(obs)
            log, model = self.experience, self._dynamics.model
        state = encode(model.variables, self._observations.flatten(obs)[None])[0]
        step = np.concatenate([state, self._choices.features[q.argmax()]])
        inputs = self._steps(log, model.variables).inputs
        distances = np.linalg.norm((inputs - step) @ model.metric.T, axis=1)
        nearest = np.argsort(distances, kind="stable")[: whole(k, "k")]
        return Explanation(self.actions[q.argmax()], q, forecasts, log[nearest], distances[nearest])

    @property
    def _dynamics(self) -> Dynamics:
        if self._plan is None:
            raise ValueError(f"the agent has no model yet: it needs {FIRST_PLAN} samples")
        return self._plan.dynamics

    def _forecasts(self, obs: Any, actions: Floats) -> list[Forecast]:
        flat = self._observations.flatten(obs)
        with self._lock:
            dynamics, log = self._dynamics, self.experience[: self._planned_at]
        variables, to_place = dynamics.model.variables, dynamics.model.to_place
        state = encode(variables, flat[None])
        offsets = encode(variables, np.ascontiguousarray(log.observations)) - state
        distance = float(np.linalg.norm(offsets @ to_place.T, axis=1).min())
        outcomes = dynamics.step(state.repeat(len(actions), 0), self._choices.features_of(actions))
        return [
            Forecast(
                next_observation(variables, after, flat), float(reward), float(ending), distance
            )
            for after, reward, ending in zip(*outcomes, strict=True)
        ]

    def _refit(self, afresh: bool = False) -> int:
        log, plan, metric, planned_at = self.experience, self._plan, self._metric, self._planned_at
        steps = plan and self._steps(log, plan.dynamics.model.variables)
        if plan and steps and not (afresh or _outdated(plan, steps, planned_at)):
            plan = with_new_goals(plan, self.gamma, steps)
        else:
            usable, planned_at = without_glitches(log), len(log)
            metric = _learn_metric(usable)
            plan = self._plan_afresh(usable, metric)
        self._follow(plan, epsilon=0.05 / (1 + len(log) / 1000))
        self._metric, self._planned_at = metric, planned_at
        return len(log) + max(10, len(log) // 24)

    def _after_ingest(self) -> None:
        # A log may be all that the agent ever gets, so none of it waits for a later plan.
        if self._samples >= max(FIRST_PLAN, self._planned_at + 1):
            self._next_refit = self._refit(afresh=True)

    def _plan_afresh(self, log: Transitions, metric: Holler | None) -> Plan:
        columns = range(self._observations.size)
        variables = find_variables(
            log, [c for c in columns if not metric or c not in metric.dropped_]
        )
        similarity = np.eye(len(variables))
        # The metric is for columns as they are, so it does not fit angles or differences.
        plain = (variables["frequency"] == 0) & (variables["base"] == variables["column"])
        if metric and plain.all():
            similarity = metric.components_[:, variables["column"]] * variables["scale"]
            similarity /= np.linalg.norm(similarity, 2)
        steps = self._steps(log, variables)
        model, steps = fit_model(variables, steps, similarity, 1 / (1 - self.gamma))
        return make_plan(Dynamics(model), self._choices.features, self.gamma, steps, self._plan)

    def _steps(self, log: Transitions, variables: Records) -> Steps:
        flat = self._actions.flatten_batch(log.actions, "the action")
        return Steps.of(log, variables, self._choices.features_of(flat))

    def _follow(self, plan: Plan, epsilon: float) -> None:
        self._core.follow(plan.greedy, plan.explorer, epsilon)
        self._plan = plan

    def _settings(self) -> dict[str, Any]:
        return {"gamma": self.gamma}

    def _state(self) -> Arrays:
        return {
            "experience": self._core.rows,
            "rng": self._core.rng,
            "epsilon": np.array(self._core.epsilon),
            "planned_at": np.array(self._planned_at, np.int64),
            **(prefixed("plan", plan_to_arrays(self._plan)) if self._plan else {}),
        }

    def _restore(self, arrays: Arrays) -> None:
        width = self._core.rows.shape[1]
        rows = take(arrays, "experience", float, self._samples, width, within=(-LARGEST, LARGEST))
        chosen = rows[:, 2 * self._observations.size : -3] + self._actions.start
        self._actions.flatten_batch(chosen, "the stored action")
        self._core.feed(rows)
        self._core.rng = take(arrays, "rng", np.uint64, 4)
        self._planned_at = int(take(arrays, "planned_at", np.int64, within=(0, len(rows))))
        if self._planned_at:
            sizes = self._observations.size, self._choices.features, self.gamma
            plan = plan_from_arrays(part("plan", arrays), *sizes)
            self._follow(plan, float(take(arrays, "epsilon", float, within=(0, 1))))


def _learn_metric(log: Transitions) -> Holler | None:
    try:
        return Holler().fit(log)
    except ValueError:  # too few samples, or nothing in them that moves
        return None


def _outdated(plan: Plan, steps: Steps, planned_at: int) -> bool:
    """Whether to plan afresh: when the data have grown much, or sooner after a surprise."""
    new = steps.take(np.arange(planned_at, len(steps.states)))
    model = plan.dynamics.model
    seen = model.outputs[-1]
    first_ending = new.terminated.any() and not len(model.endings)
    first_reward = (
        seen["least"] == seen["most"] and (new.rewards != seen["most"])[~new.terminated].any()
    )
    if first_ending or first_reward:
        return len(new.states) >= 0.12 * planned_at

    endings = plan.dynamics.step(new.states, new.features)[2]
    if (np.abs(endings - new.terminated) > 0.6).any():
        growth = 0.12 if np.count_nonzero(steps.terminated) < 4 else 0.2
    else:
        growth = 0.12 if np.abs(new.nexts).max(initial=0) > 1.15 else 0.25
    # With much data, a little more changes little.
    return len(new.states) >= growth * planned_at * (3 if planned_at > 4000 else 1)
