from typing import Final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from holler.agent.planners._graph import Lookahead
from holler.agent.planners._policy import Policy
from holler.data.arrays import Floats
from holler.data.stored import Exchange
from holler.runtime._core import Core
from holler.runtime.spaces import Actions, Mask

WIDEST: Final[int]
DEPTH: Final[int]
REMEMBERED: Final[np.dtype[np.void]]

def recall(
    table: NDArray[np.void],
    steps: Floats,
    latest: NDArray[np.intp],
    known: NDArray[np.intp],
    observations: Floats,
) -> Floats: ...

@disjoint_base
class Actor(Core):
    stored: Final[int]
    def __new__(cls, obs_dim: int, actions: Actions, seed: int) -> Actor: ...
    def take(self, wanted: NDArray[np.intp]) -> Floats: ...
    def remember(self, table: NDArray[np.void]) -> None: ...
    def follow_graph(
        self, greedy: Lookahead, explorer: Lookahead, stand_ins: Floats | None, epsilon: float
    ) -> None: ...
    def follow_networks(
        self,
        greedy: Policy,
        explorer: Policy,
        least: Floats,
        most: Floats,
        tried: Mask,
        hold: int,
        spread: float,
    ) -> None: ...
    def exchange(self, io: Exchange) -> None: ...
