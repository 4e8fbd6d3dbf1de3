from typing import Any, Self

from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from holler.envs._native import Task

FLOOR: int
START: int
WALL: int
GOAL: int

@disjoint_base
class MazeTask(Task):
    def __new__(
        cls, kinds: ArrayLike, rewards: ArrayLike, stay_reward: float, slip: float
    ) -> Self: ...

@disjoint_base
class BabyToyTask(Task): ...

@disjoint_base
class ControlTask(Task):
    def __new__(cls, kind: str, fields: dict[str, Any]) -> Self: ...
    def configure(self, fields: dict[str, Any]) -> None: ...
