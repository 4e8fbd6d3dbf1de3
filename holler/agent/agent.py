"""The agent with nothing to tune."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from numpy.typing import ArrayLike, NDArray

from holler._checks import whole
from holler.agent.basis import Basis, Brief, Forecast
from holler.agent.evidence import FEWEST
from holler.agent.explaining import Explanation
from holler.agent.exporting import Exporter
from holler.agent.labels import LabelLearner, are_labels
from holler.agent.learner import ModelLearner
from holler.agent.memory import NOT_GIVEN, Histories, Memory
from holler.agent.migrations import FORMAT
from holler.agent.rewards import SAVED, user_reward
from holler.agent.scheduling import Scheduler
from holler.baselines.finite.explanation import Retrieval
from holler.data.archive import StrPath
from holler.data.arrays import Floats
from holler.data.errors import InsufficientData
from holler.data.stored import Arrays, Exchange
from holler.data.task import RewardFunction, spaces_of
from holler.data.transitions import Transitions, replaced
from holler.index.casebase import CaseBase
from holler.metric.learner import Holler
from holler.model.model import Model
from holler.runtime.base import BaseAgent
from holler.runtime.discounting import discount
from holler.runtime.driver import Env
from holler.runtime.screening import Screen


class Agent(BaseAgent):
    """Learn to control a task from few samples, with nothing to tune.

    It learns which sensors matter and which transitions are alike, fits a model to its stored
    transitions, and finds a policy in that model.

    A task with Discrete actions and at most 10,000 discrete observations has labels, and no
    measurements to compare. It learns one of those state by state, as ``CAPI(env, model="learn")``
    does, and then has ``cases`` in place of a metric, stored experience and forecasts.

    Parameters
    ----------
    env : gymnasium.Env or str, optional
        Observations are up to 64 numbers, in a Box or any Dict or Tuple. Actions are a bounded Box
        of up to 16 numbers, or Discrete or MultiDiscrete with up to 32 labels in all.
    observation_space, action_space : gymnasium.Space, optional
        In place of ``env``, for ``act``, ``observe`` and ``ingest``.
    gamma : float, optional
        The discount. By default the agent chooses it.
    reward : callable, optional
        ``reward(obs, action, next_obs)`` gives one number for each row of a batch, whose
        observations are flat. The agent then seeks this, whatever rewards it is paid.
    background : bool
        Plan on a thread, so that ``act`` and ``observe`` never wait for a plan.
    memory : bool
        Let the policy remember earlier steps, if the data show that one observation is not the
        whole state. ``predict`` then needs its ``state``.
    seed : int, optional

    Examples
    --------
    >>> agent = holler.Agent("MountainCar-v0", seed=0).learn(800)
    >>> bool(holler.evaluate(agent, "MountainCar-v0").mean() > -110)
    True
    """

    _observation_kinds = (Box, Dict, Tuple, Discrete, MultiBinary, MultiDiscrete)
    _action_kinds = (Discrete, Box, MultiDiscrete)
    _format = FORMAT

    def __init__(
        self,
        env: Env | str | None = None,
        *,
        observation_space: Space[Any] | None = None,
        action_space: Space[Any] | None = None,
        gamma: float | None = None,
        reward: RewardFunction | None = None,
        background: bool = False,
        memory: bool = True,
        seed: int | None = None,
    ) -> None:
        super().__init__(
            env, observation_space=observation_space, action_space=action_space, seed=seed
        )
        self._reward = user_reward(reward, self._observations.size, self._actions)
        self._learner: ModelLearner | LabelLearner
        if are_labels(self.observation_space, self.action_space):
            if self._reward:
                raise ValueError(
                    "reward= is for measured observations: wrap an env of labels instead"
                )
            spaces = self.observation_space, self.action_space
            self._learner = LabelLearner(*spaces, gamma, self._step_limit, self.seed)
        else:
            usual = discount(gamma, max(self._step_limit or 200, 20))
            if usual == 1:
                raise ValueError("gamma must be less than 1")
            limit = min(self._step_limit or 0, 2**62)
            brief = Brief(usual, gamma is not None, limit, self._core_seed, self._reward)
            self._learner = ModelLearner(self._observations, self._actions, brief, bool(memory))
            self._next_refit = FEWEST
            self._screen = Screen(self._observations, self._actions, guards=False)
        self._core, self._first_gamma = self._learner.core, self._learner.gamma
        self._shortfall: str | None = None  # why its logs alone cannot support a policy
        self._scheduler, self._may_remember = Scheduler(bool(background)), bool(memory)
        self._histories = Histories(self._observations.size + self._actions.size)

    @classmethod
    def from_log(
        cls,
        log: Transitions,
        *,
        reward: RewardFunction | None = None,
        gamma: float | None = None,
        memory: bool = True,
        seed: int | None = None,
    ) -> Self:
        """Learn from a log alone. The actions that it spans become the action space."""
        observations, actions = spaces_of(log)
        agent = cls(
            observation_space=observations,
            action_space=actions,
            gamma=gamma,
            reward=reward,
            memory=memory,
            seed=seed,
        )
        return agent.ingest(log)

    @property
    def gamma(self) -> float:
        """The discount of the present plan."""
        return self._learner.gamma

    @property
    def actions(self) -> NDArray[Any]:
        """What ``q_values`` and ``action_mask`` speak of: labels, or a grid over a small Box."""
        if not self._actions.choices:
            raise AttributeError(
                f"{self.action_space} has no list of actions: pass some to q_values"
            )
        return self._actions.unflatten_batch(self._actions.listed)

    @property
    def experience(self) -> Transitions:
        """Every transition that it has stored."""
        with self._lock:
            return self._measuring("experience").experience

    @property
    def memory(self) -> Memory | None:
        """What the present policy remembers, or None if one observation is all that it needs."""
        return self._learner.memory if self._present_basis() else None

    @property
    def metric(self) -> Holler | None:
        """The metric behind the present plan, or None while the data show no state.

        Its ``feature_importances_`` and ``dropped_`` are for the columns of a flat observation,
        and then those of any ``memory``. Every plan leaves out the dropped ones. Its distances
        serve ``explain`` and the graph, but not a graph with wrapping angles or stacked frames.
        """
        return basis.evidence.metric if (basis := self._present_basis()) else None

    @property
    def model(self) -> Model | None:
        """What the present plan has learned of the task, or None before the first plan.

        A plan on a graph has no ensemble, so one is fitted to the same steps when first asked for.
        With ``memory``, it takes logs from ``agent.memory.widen``.
        """
        basis = self._present_basis()
        return Model._of(basis.evidence.log, basis.predictor, self.seed) if basis else None

    @property
    def cases(self) -> CaseBase:
        """Where observations are labels, a copy of the stored states and their values."""
        if not isinstance(self._learner, LabelLearner):
            raise AttributeError("only an agent whose observations are labels has cases")
        with self._lock:
            return self._learner.capi.cases

    def learn(self, steps: int | None = None, *, episodes: int | None = None) -> Self:
        """Learn from exactly ``steps`` more steps, or until ``episodes`` more have ended.

        It goes on with the unfinished episode, so two calls equal one of their sum. With
        ``background=True`` no step waits, and it plans on them all before it returns.
        """
        with self._lock:
            super()._catch_up()
            super().learn(steps, episodes=episodes)
            if self._scheduler.background:
                self._plan_on_everything()
        return self

    def ingest(self, log: Transitions) -> Self:
        """Learn from a log, without any step in the environment, and plan afresh.

        With a reward function, the log needs no rewards.
        """
        if self._reward and isinstance(log, Transitions) and log.rewards is None:
            log = replaced(log, rewards=np.zeros(len(log)))
        return super().ingest(log)

    def use_reward(self, function: RewardFunction) -> None:
        """Give a loaded agent the reward function that it was made with."""
        if not (self._reward and callable(function)):
            raise TypeError("use_reward takes a function, for an agent that was made with one")
        if self._reward.function not in (None, function):
            raise ValueError("this agent has its reward function: for another, make a new agent")
        self._reward.function = function

    def predict(
        self,
        observation: Any,
        state: Any = NOT_GIVEN,
        episode_start: Any = None,
        deterministic: bool = True,
        *,
        action_mask: ArrayLike | None = None,
    ) -> tuple[Any, Any]:
        """The greedy action for one observation or for each of a batch, and the next ``state``.

        The signature is Stable-Baselines3's. An agent with ``memory`` needs the state that it last
        returned, or None to begin an episode; ``episode_start`` begins one in some rows of a batch.
        Any other agent ignores both, and returns None. Nothing in the agent changes.
        """
        rows, batched = self._observations.flatten_batch(observation)
        with self._lock:
            self._prepare_to_predict(rows)
            if memory := self._learner.memory:
                past = self._histories.read(state, episode_start, len(rows))
                self._histories.watch(state, episode_start)
            flat = self._greedy(memory.recall(rows, past) if memory else rows, action_mask)
        actions = self._actions.unflatten_batch(flat)
        state = self._histories.after(past, rows, flat) if memory else None
        return (actions if batched else actions[0]), state

    def q_values(
        self, obs: Any, actions: ArrayLike | None = None, *, state: Any = NOT_GIVEN
    ) -> Floats:
        """The value of each of ``actions``, for one observation or for each of a batch.

        By default those are ``agent.actions``. ``state`` is what ``predict`` would be given.
        """
        if actions is None and not self._actions.choices:
            raise ValueError(f"in {self.action_space}, give q_values a batch of actions to value")
        flat = (
            self._actions.listed
            if actions is None
            else self._actions.flatten_batch(actions, "the action")
        )
        if isinstance(self._learner, LabelLearner):
            return super().q_values(obs)[..., flat[:, 0].astype(int)]
        rows, batched = self._observations.flatten_batch(obs)
        with self._lock:
            self._catch_up()
            q = self._learner.q_values(self._widened(rows, state), flat)
        return q if batched else q[0]

    def forecast(self, obs: Any, action: Any, *, state: Any = NOT_GIVEN) -> Forecast:
        """What the model expects of an action, and how far from the data it has to guess."""
        flat, taken = self._observations.flatten(obs), self._actions.flatten(action)
        with self._lock:
            return self._basis().forecasts(self._widened(flat[None], state)[0], taken[None])[0]

    def explain(self, obs: Any, k: int = 5, *, state: Any = NOT_GIVEN) -> Explanation | Retrieval:
        """The greedy action, with the values, forecasts and ``k`` stored transitions behind it.

        Where observations are labels, it gives the cases retrieved, as ``CAPI.explain`` does.
        """
        flat, k = self._observations.flatten(obs), whole(k, "k")
        with self._lock:
            if isinstance(self._learner, LabelLearner):
                return self._learner.capi.explain(obs)
            basis, wide = self._basis(), self._widened(flat[None], state)
            action = self._greedy(wide)
            valued = self._actions.listed if self._actions.choices else action
            q = self._learner.q_values(wide, valued)[0]
            similar = self._learner.similar(wide[0], action[0], k)
        chosen = self._actions.unflatten_batch(action)[0]
        return Explanation(chosen, q, basis.forecasts(wide[0], valued), *similar)

    def export(self, path: StrPath) -> list[Path]:
        """Write the greedy policy as a C99 file and its header, and return both paths.

        ``policy.c`` has ``policy_act(observation, action)``, which does what ``predict`` does with
        no mask. With ``memory`` it has ``policy_init`` and ``policy_step`` instead. It allocates
        nothing, and needs no library but libm.
        """
        exporter = Exporter(path, self._observations, self._actions)
        with self._lock:
            self._catch_up()
            self._require_policy()
            if isinstance(self._learner, LabelLearner) and self._samples:
                exporter.follow_table(self._greedy)
            elif isinstance(self._learner, ModelLearner) and self._learner.basis:
                self._learner.direct(exporter, self._learner.basis)
            else:
                raise InsufficientData("the agent has no policy yet: let it learn, or ingest a log")
        return exporter.written

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), self._reward and self._reward.function

    def __setstate__(self, function: RewardFunction) -> None:
        self.use_reward(function)

    def _measuring(self, wanted: str) -> ModelLearner:
        if not isinstance(self._learner, ModelLearner):
            raise AttributeError(f"an agent whose observations are labels has no {wanted}")
        return self._learner

    def _present_basis(self) -> Basis | None:
        with self._lock:
            self._catch_up()
            return self._learner.basis if isinstance(self._learner, ModelLearner) else None

    def _widened(self, rows: Floats, state: Any) -> Floats:
        memory = self._learner.memory
        return memory.recall(rows, self._histories.read(state, None, len(rows))) if memory else rows

    @property
    def _needs_predict(self) -> bool:
        return super()._needs_predict or bool(self._learner.memory)

    def _basis(self) -> Basis:
        self._catch_up()
        if (basis := self._measuring("forecasts").basis) is None:
            raise ValueError(f"the agent has no model yet: it needs {FEWEST} usable samples")
        return basis

    @property
    def _cautious(self) -> bool:
        return self._samples > 2 * self.steps

    def _refit(self) -> int:
        return self._scheduler.refit(self._measuring("plan"), self._cautious)

    def _catch_up(self) -> None:
        if self._reward and self._reward.function is None and not self._digesting:
            return  # it acts on its saved plan, and only a new step asks for the function
        if self._scheduler.ready:
            self._next_refit = self._samples
        super()._catch_up()

    def _plan_on_everything(self) -> None:
        if isinstance(learner := self._learner, ModelLearner):
            self._next_refit = self._scheduler.finish(learner, self._cautious, self._next_refit)

    def _after_ingest(self) -> None:
        # A log may be all that the agent ever gets, so none of it waits for a later plan.
        self._plan_on_everything()
        self._shortfall = None
        if self._samples and not self.steps:
            try:
                self._learner.require_support()
            except InsufficientData as error:
                self._shortfall = str(error)

    def _require_policy(self) -> None:
        if self._shortfall and not self.steps:
            raise InsufficientData(self._shortfall)

    def _settings(self) -> dict[str, Any]:
        return {
            "gamma": self._first_gamma,
            "reward": SAVED if self._reward else None,
            "background": self._scheduler.background,
            "memory": self._may_remember,
        }

    def _exchange(self, io: Exchange) -> None:
        self._learner.exchange(io, self._samples)
        self._core = self._learner.core

    def _snapshot(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        with self._lock:
            header, arrays = super()._snapshot()
            return header | {"shortfall": self._shortfall}, arrays

    @classmethod
    def _from_snapshot(cls, header: dict[str, Any], arrays: Arrays, env: Env | None) -> Self:
        agent = super()._from_snapshot(header, arrays, env)
        agent._shortfall = header["shortfall"] and str(header["shortfall"])
        # A plan that the file lacks is made now if it can be, before any step waits for it.
        agent._digesting |= (
            isinstance(agent._learner, ModelLearner) and agent._learner.basis is None
        )
        if agent._digesting and not agent._reward:
            agent._catch_up()
        return agent
