"""Learning a task whose observations are labels, where no metric applies: CAPI does it."""

from typing import Any

from gymnasium import Space
from gymnasium.spaces import Discrete

from holler.baselines.finite.capi import CAPI
from holler.data.stored import Exchange
from holler.runtime._core import Core
from holler.runtime.spaces import count_values
from holler.runtime.support import require_aim, require_choice

MOST_LABELS = 10_000  # discrete observations that are learned one by one
LONGEST = 2**31 - 1  # of the step limits that CAPI takes


def are_labels(observations: Space[Any], actions: Space[Any]) -> bool:
    return isinstance(actions, Discrete) and count_values(observations) <= MOST_LABELS


class LabelLearner:
    """A CAPI that counts its own model, and whose core the agent drives."""

    memory = None

    def __init__(
        self,
        observations: Space[Any],
        actions: Space[Any],
        gamma: float | None,
        step_limit: int | None,
        seed: int,
    ) -> None:
        self._settings: dict[str, Any] = {
            "observation_space": observations,
            "action_space": actions,
            "seed": seed,
        }
        self._start(gamma, min(step_limit or 0, LONGEST))

    @property
    def core(self) -> Core:
        return self.capi._core

    def require_support(self) -> None:
        """Raise ``InsufficientData`` unless the samples alone can support a policy."""
        mdp = self.capi._core.mdp
        require_aim(mdp.outcomes()["reward"], mdp.outcomes()["terminal"])
        require_choice(int(mdp.tries().any(axis=0).sum()), mdp.tries().shape[1])

    def exchange(self, io: Exchange, samples: int) -> None:
        step_limit = io("step_limit", self._step_limit, within=(0, LONGEST))
        if io.loading:
            self._start(self.gamma, step_limit)
        self.capi._exchange(io)

    def _start(self, gamma: float | None, step_limit: int) -> None:
        self.capi = CAPI(
            model="learn", gamma=gamma, step_limit=step_limit or None, **self._settings
        )
        self.gamma: float = self.capi.gamma
        self._step_limit = step_limit
