"""What CAPI and ManCAPI share: the choice of a model, defaults from the task, and saving."""

from typing import Any, Literal

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from holler._checks import number, whole
from holler.baselines.finite._capi import RETRIEVALS, CapiCore
from holler.baselines.finite._mdp import Mdp
from holler.baselines.finite.explanation import Retrieval, by_distance, by_projection
from holler.baselines.finite.landmarks import embed
from holler.baselines.finite.models import (
    ASSUMED_STEP_LIMIT,
    ModelFunction,
    ModelReader,
    ModelTable,
    default_gamma,
    is_table,
)
from holler.baselines.finite.tabular import TabularAgent, exchange_states
from holler.data.arrays import Floats
from holler.data.stored import Exchange
from holler.index.casebase import CaseBase
from holler.runtime.driver import Env
from holler.runtime.spaces import LARGEST

ModelSource = Literal["learn"] | ModelTable | ModelFunction | None

MAX_SURVEYED = 20_000
MAX_COUNT = 2**31 - 1

# A saved agent's settings name where its model came from, and its arrays hold the model.
SAVED = {"saved env": "env", "saved table": "table", "saved function": "function"}


class CaseBasedAgent(TabularAgent):
    """An agent of the CAPI family. A subclass calls ``_set_up``."""

    _core: CapiCore
    _own: dict[str, Any]  # the subclass's settings

    def _set_up(
        self,
        model: ModelSource,
        retrieval: dict[str, Any],
        gamma: float | None,
        epsilon: float,
        learning_rate: float,
        online: bool,
        min_reward: float | None,
        step_limit: int | None,
    ) -> None:
        if step_limit is None and self._step_limit is not None:
            step_limit = min(self._step_limit, MAX_COUNT)
        if step_limit is not None:
            step_limit = whole(step_limit, "step_limit", 1, MAX_COUNT)
        if min_reward is not None:
            min_reward = number(min_reward, "min_reward", -LARGEST, LARGEST)
        if online not in (True, False):
            raise ValueError(f"online must be True or False, not {online!r}")
        self._reader = ModelReader(self._observations, self._actions, min_reward)
        self._retrieval, self._min_reward = retrieval, min_reward
        self._function: ModelFunction | None = model if callable(model) else None
        self._source, mdp = self._find_model(model)
        if self._source == "learned":
            self._require_repeating_states()
        else:
            self._logged = None  # its policy rests on the model

        self.gamma = (
            default_gamma(mdp, step_limit) if gamma is None else number(gamma, "gamma", 0, 1)
        )
        self._shared: dict[str, Any] = {
            "gamma": self.gamma,
            "epsilon": number(epsilon, "epsilon", 0, 1),
            "learning_rate": number(learning_rate, "learning_rate", 1e-9, 1),
            "online": bool(online),
            "min_reward": min_reward,
            "step_limit": step_limit,
        }
        self._start(mdp, float(mdp.outcomes()["reward"].min(initial=min(min_reward or 0, 0))))

    def _find_model(self, model: ModelSource) -> tuple[str, Mdp]:
        reader = self._reader
        if model is None and self.env is not None and (found := reader.from_env(self.env)):
            return "env", found[0]
        if callable(model):
            return "function", reader.empty()
        if is_table(model):
            return "table", reader.from_table(model)  # type: ignore[arg-type]
        if model is None or (isinstance(model, str) and model in ("learn", *SAVED)):
            return SAVED.get(model or "learn", "learned"), reader.empty()
        raise ValueError(
            f'model must be None, "learn", a table like Gymnasium\'s P, or a function, '
            f"not {model!r:.80}"
        )

    def _start(self, mdp: Mdp, lowest_reward: float) -> None:
        step_limit = self._shared["step_limit"] or ASSUMED_STEP_LIMIT
        # Without a discount, the floor must allow for the longest path that visits no state twice.
        longest = max(step_limit, len(mdp) if self._source in ("env", "table") else 0)
        settings = self._shared | self._retrieval
        settings |= {
            "step_limit": step_limit,
            "horizon": longest if self.gamma == 1 else 1 / (1 - self.gamma),
            "learns_model": self._source == "learned",
            "surveys": self._source == "function" and self._min_reward is None,
        }
        if self._source == "function":
            mdp.ask_with(self._ask)
        compiled = None
        if settings["retrieval"] == "compiled":
            if self._source not in ("env", "table"):
                raise ValueError("compiled retrieval needs the whole model: the env's, or a table")
            if not len(mdp):
                return  # it comes with the saved arrays
            compiled = embed(mdp, self.gamma)
        settings["retrieval"] = RETRIEVALS[settings["retrieval"]]
        self._core = CapiCore(mdp, settings, lowest_reward, compiled, self._core_seed)

    def _ask(self, mdp: Mdp, state: int, flat: Floats) -> None:
        if self._function is None:
            raise ValueError(
                "this needs the model function, which a saved file cannot hold: "
                "give it again with `agent.use_model(function)`"
            )
        if self._min_reward is None and len(mdp) > MAX_SURVEYED:
            raise ValueError(
                f"the model function has over {MAX_SURVEYED:,} states, too many to search for "
                "the lowest reward: state it with min_reward="
            )
        self._reader.ask(self._function, mdp, state, flat)

    @property
    def cases(self) -> CaseBase:
        """A copy of the case base: flat observations, and their stored values."""
        with self._lock:
            states, values = self._core.cases()
            cases = CaseBase(self._observations.size)
            cases.retain(self._core.mdp.states()[states], values)
        return cases

    @property
    def model_calls(self) -> int:
        """How many pairs of a state and an action learning has looked up in a given model.

        Each counts once, since the answer is kept. With a learned model it is 0.
        """
        with self._lock:
            allowed = np.count_nonzero(self._core.mdp.counts(), axis=1)
            if self._retrieval["retrieval"] != "compiled":  # which reads them all
                allowed = allowed[self._core.consulted_states()]
        return 0 if self._source == "learned" else int(allowed.sum())

    def use_model(self, function: ModelFunction) -> None:
        """Give a loaded agent the model function that it was made with."""
        if self._source != "function" or not callable(function):
            raise TypeError("use_model takes a function, for an agent that was made with one")
        self._function = function

    def explain(self, obs: Any) -> Retrieval:
        """Show which cases an observation retrieves, and what they make it worth.

        Examples
        --------
        >>> agent = holler.CAPI("holler/Maze-v0", seed=0).learn(500)
        >>> best = agent.explain([3, 4]).cases[0]
        >>> best.estimate == best.reward + best.value
        True
        """
        flat, retrieval = self._observations.flatten(obs), self._retrieval["retrieval"]
        with self._lock:
            if retrieval == "projection":
                return by_projection(self._core, flat, self._observations, self._actions)
            return by_distance(self._core, flat, self._observations, retrieval == "compiled")

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"_function": self._function}

    def _require_fit(self, env: Env) -> None:
        super()._require_fit(env)
        self._require_same_model(env, self._core.mdp)

    def _require_same_model(self, env: Env, mdp: Mdp) -> bool:
        """Refuse an env that contradicts a model read from an env, and tell whether it has one."""
        found = self._source == "env" and self._reader.from_env(env)
        if found and not _same(found[0], mdp):
            raise ValueError("the env's model is not the one that the agent has learned with")
        return bool(found)

    def _settings(self) -> dict[str, Any]:
        model = "learn" if self._source == "learned" else f"saved {self._source}"
        return {"model": model, **self._shared, **self._own}

    def _exchange(self, io: Exchange) -> None:
        mdp = self._reader.empty() if io.loading else self._core.mdp
        states = exchange_states(io, mdp.states())
        counts = io("counts", mdp.counts(), len(states), within=(0, MAX_COUNT))
        tries = io("tries", mdp.tries(), len(states), within=(0, MAX_COUNT))
        defined = io("defined", mdp.defined(), len(states))
        size, usable = len(io("next", mdp.outcomes()["next"], None)), (-LARGEST, LARGEST)
        outcomes = io.records(mdp.outcomes(), size, usable, probability=(5e-324, 1))
        if io.loading:
            if [mdp.add(state) for state in states] != list(range(len(states))):
                raise ValueError("a state is listed twice")
            mdp.define(0, counts, outcomes)
            mdp.mark(defined, tries)
            self._resume(mdp)
        self._core.exchange(io)

    def _resume(self, mdp: Mdp) -> None:
        if not len(mdp) and self._source in ("env", "table"):
            raise ValueError("the model is empty")
        found = self.env is not None and self._require_same_model(self.env, mdp)
        run = self._driver.run
        if found and run.running and mdp.find(run.obs) < 0:
            raise ValueError("the unfinished episode is in a state that the model lacks")
        self._start(mdp, 0)  # the lowest reward is loaded with the cases


def _same(one: Mdp, other: Mdp) -> bool:
    """Up to rounding, since one Gymnasium's 1/3 is another's (1 - 1/3) / 2."""
    if not all(np.array_equal(part(one), part(other)) for part in (Mdp.states, Mdp.counts)):
        return False
    ours, theirs = (structured_to_unstructured(mdp.outcomes()) for mdp in (one, other))
    return np.allclose(ours, theirs, rtol=1e-12, atol=0)
