from typing import Final

from typing_extensions import disjoint_base

from holler.data.arrays import Floats
from holler.data.stored import Exchange
from holler.runtime._core import Core

@disjoint_base
class SarsaCore(Core):
    def __new__(
        cls, settings: dict[str, float], matrix: Floats, origin: Floats, seed: int
    ) -> SarsaCore: ...
    matrix: Final[Floats]
    origin: Final[Floats]
    def forget(self) -> None: ...
    def exchange(self, io: Exchange) -> None: ...
