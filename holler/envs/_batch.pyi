from typing import Any, Final, Self, final

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike, NDArray

from holler.data.arrays import Floats
from holler.envs._native import Task

@final
class Batch:
    started: bool
    def __new__(
        cls,
        task: Task,
        count: int,
        observation_space: Space[Any],
        action_space: Space[Any],
        step_limit: int,
        autoreset: str,
        threads: int,
    ) -> Self: ...
    arrays: Final[dict[str, NDArray[Any]]]
    instruction_set: Final[str]
    def use(self, tasks: list[Task]) -> None: ...
    def checked_states(self, states: ArrayLike) -> Floats: ...
    def reset(
        self, tasks: list[Task] | None, chosen: NDArray[np.bool_], states: Floats | None
    ) -> None: ...
    def checked_actions(self, actions: ArrayLike, leading: tuple[int, ...]) -> NDArray[Any]: ...
    def step(
        self,
        actions: ArrayLike,
        final_obs: NDArray[Any] | None = None,
        final_mask: NDArray[Any] | None = None,
    ) -> tuple[NDArray[Any], Floats, NDArray[np.bool_], NDArray[np.bool_], dict[str, Any]]: ...
    def run(
        self, steps: int, by_step: dict[str, NDArray[Any]], total_reward: Floats | None
    ) -> None: ...
