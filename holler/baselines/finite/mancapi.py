"""The CAPI paper's control: the same agent, with cases retrieved by Manhattan distance."""

from typing import Any, Literal

from gymnasium import Space

from holler._checks import whole
from holler.baselines.finite.case_based import CaseBasedAgent, ModelSource
from holler.runtime.driver import Env


class ManCAPI(CaseBasedAgent):
    """CAPI with the nearest cases by Manhattan distance, weighted by 1/distance.

    Parameters
    ----------
    env : gymnasium.Env or str, optional
    neighbours : int
        How many cases it retrieves.
    backups : {"stored", "interpolated"}
        What a backup takes a state with no case to be worth. "stored" takes the floor, so stored
        values stay lower bounds. "interpolated" is the paper's, and keeps its overestimates.
    model, gamma, epsilon, online, learning_rate, min_reward, step_limit
        As for `CAPI`.
    observation_space, action_space, seed
        As for every agent.

    Examples
    --------
    >>> agent = holler.ManCAPI("holler/Maze-v0", seed=0).learn(2000)
    >>> len(agent.explain([3, 4]).cases)
    4
    """

    def __init__(
        self,
        env: Env | str | None = None,
        *,
        model: ModelSource = None,
        gamma: float | None = None,
        epsilon: float = 0.1,
        neighbours: int = 4,
        backups: Literal["stored", "interpolated"] = "stored",
        online: bool = False,
        learning_rate: float = 1.0,
        min_reward: float | None = None,
        step_limit: int | None = None,
        observation_space: Space[Any] | None = None,
        action_space: Space[Any] | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(
            env, observation_space=observation_space, action_space=action_space, seed=seed
        )
        if backups not in ("stored", "interpolated"):
            raise ValueError(f"backups must be 'stored' or 'interpolated', not {backups!r}")
        neighbours, guesses = whole(neighbours, "neighbours", 1, 64), backups == "interpolated"
        self._own = {"neighbours": neighbours, "backups": backups}
        search = {"retrieval": "manhattan", "reach": neighbours, "backs_up_guesses": guesses}
        self._set_up(model, search, gamma, epsilon, learning_rate, online, min_reward, step_limit)
