"""The shape sorter of the CAPI paper, whose state is seen only as a bitmap."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, MultiBinary
from numpy.typing import NDArray

from holler.envs._native import Simulator
from holler.envs._tasks import BabyToyTask
from holler.envs.base import NativeEnv
from holler.envs.canvas import INK, PAPER, Frame

BITMAP = (24, 24)
SCALE = 20


class BabyToy(NativeEnv):
    """``holler/BabyToy-v0``: move and turn a block onto the hole of its shape, and push it in.

    The observation is a 24×24 bitmap of three holes and the block, drawn by exclusive or. The
    actions are up, down, left, right, clockwise, counter-clockwise and push. A push pays 100 and
    ends the episode if the block fits, and otherwise −10. Any other action pays −0.1. A move off
    the board is masked in ``info["action_mask"]``; taken anyway, it stays put.

    The state is (shape, row, column, turn): 0 for the triangle, 1 the square or 2 the bar; the
    top left corner of its 9×9 sprite; and its clockwise turns of 30°, modulo 4, 3 or 6.

    Examples
    --------
    >>> env = gymnasium.make("holler/BabyToy-v0")
    >>> env.reset(options={"state": [0, 1, 1, 0]})[0].shape, env.step(6)[1:3]
    ((24, 24), (100.0, True))
    """

    metadata: dict[str, Any] = NativeEnv.metadata | {"render_fps": 8}
    masked = True

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(BabyToyTask(), MultiBinary(BITMAP), Discrete(7), render_mode)

    def _draw(self, state: NDArray[np.float64]) -> Frame:
        viewer = Simulator(self._task, BITMAP, np.int8, self.masked)
        viewer.place(state)
        pixels = np.array([PAPER, INK], np.uint8)[viewer.show()[0]]
        return pixels.repeat(SCALE, axis=0).repeat(SCALE, axis=1)
