from typing_extensions import disjoint_base

from holler.agent.planners._graph import Lookahead
from holler.agent.planners._policy import Policy
from holler.data.arrays import Floats
from holler.data.stored import Exchange
from holler.runtime._core import Core
from holler.runtime.spaces import Actions, Mask

@disjoint_base
class Actor(Core):
    def __new__(cls, obs_dim: int, actions: Actions, seed: int) -> Actor: ...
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
