from typing import Self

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
