from typing import Any, Self

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

from holler.envs._native import Task

@disjoint_base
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
    @property
    def arrays(self) -> dict[str, NDArray[Any]]: ...
    @property
    def instruction_set(self) -> str: ...
    def reset(
        self, task: Task, chosen: NDArray[np.bool_], states: NDArray[np.float64] | None
    ) -> None: ...
    def checked_actions(self, actions: ArrayLike, leading: tuple[int, ...]) -> NDArray[Any]: ...
    def step(
        self, actions: ArrayLike, final_obs: NDArray[Any] | None, final_mask: NDArray[Any] | None
    ) -> tuple[NDArray[Any], NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]: ...
    def run(
        self, steps: int, by_step: dict[str, NDArray[Any]], total_reward: NDArray[np.float64] | None
    ) -> None: ...
