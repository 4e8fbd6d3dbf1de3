"""Case-based approximate policy iteration, from Zang and Isbell."""

from typing import Any, Literal

from gymnasium import Space

from holler._checks import whole
from holler.baselines.finite.case_based import CaseBasedAgent, ModelSource
from holler.runtime.driver import Env

COMPILED_NEIGHBOURS = 4


class CAPI(CaseBasedAgent):
    """Values a state by the stored cases that a short search ahead of it reaches.

    Parameters
    ----------
    env : gymnasium.Env or str, optional
        A task whose states repeat and whose actions are Discrete.
    model : None, "learn", table or function
        By default the env's own: that of the maze or Baby Toy, or Gymnasium's table ``P``. If it
        has none, or a wrapper may have changed the task, the model is learned. A table is read as
        ``model[obs][action]`` and a function as ``model(obs, action)``. Either gives a list of
        (probability, next observation, reward, terminated), empty if the action is not allowed.
    gamma : float, optional
        The discount. By default it is 1 if the model shows a shortest-path problem, and otherwise
        looks as far ahead as an episode lasts.
    epsilon : float
        The chance of exploring: at random with ε², and else toward a less-visited state. Unless
        it is 0, an agent that no longer meets new states also walks to those that it has missed.
    expansions : int
        How many states a projection expands.
    retrieval : {"projection", "compiled"}
        "compiled" searches the whole model once, and from then on finds cases with a kd-tree.
    online : bool
        Also back values up after each step and each time-out.
    learning_rate : float
        With a learned model, the rate of a case's first revision. It falls with later ones.
    min_reward : float, optional
        The lowest reward of a model function. Without it, every state that can be reached is asked
        about first, to find out.
    step_limit : int, optional
        How long an episode can be. By default, what the env's ``TimeLimit`` says.
    observation_space, action_space, seed
        As for every agent.

    Examples
    --------
    >>> agent = holler.CAPI("CliffWalking-v1", seed=0).learn(1000)
    >>> holler.evaluate(agent, "CliffWalking-v1", episodes=1)
    array([-13.])
    """

    def __init__(
        self,
        env: Env | str | None = None,
        *,
        model: ModelSource = None,
        gamma: float | None = None,
        epsilon: float = 0.1,
        expansions: int = 32,
        retrieval: Literal["projection", "compiled"] = "projection",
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
        if retrieval not in ("projection", "compiled"):
            raise ValueError(f"retrieval must be 'projection' or 'compiled', not {retrieval!r}")
        expansions, projects = whole(expansions, "expansions", 1, 10_000), retrieval == "projection"
        self._own = {"expansions": expansions, "retrieval": retrieval}
        reach = expansions if projects else COMPILED_NEIGHBOURS
        search = {"retrieval": retrieval, "reach": reach, "backs_up_guesses": projects}
        self._set_up(model, search, gamma, epsilon, learning_rate, online, min_reward, step_limit)
