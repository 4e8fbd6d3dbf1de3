"""Puddle world."""

from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from holler.envs.canvas import BLUE, GREEN, INK, ORANGE, PAPER, WATER, Canvas, Frame
from holler.envs.control import LARGEST, ControlEnv, Parameters, Spaces, box


class PuddleWorld(ControlEnv):
    """Reach the top right corner of the unit square, from anywhere else, and keep out of puddles.

    The state and the observation are (x, y). The actions are left, right, down and up. A step pays
    -1, less `penalty` times the distance from where it ends to the edge of the deeper puddle there.

    Parameters
    ----------
    step_size : float, default 0.05
    noise : float, default 0.01
        The standard deviation of what each step adds to x and to y.
    puddles : array_like of shape (2, 4)
        The segments (x0, y0, x1, y1) that the two puddles lie around.
    radius, penalty : float, default 0.1, 400
    goal : float, default 1.9
        The episode ends where x + y is greater.
    """

    defaults: ClassVar[dict[str, Any]] = {
        "step_size": 0.05,
        "noise": 0.01,
        "puddles": ((0.1, 0.75, 0.45, 0.75), (0.45, 0.4, 0.45, 0.8)),
        "radius": 0.1,
        "penalty": 400.0,
        "goal": 1.9,
    }

    _kind = "puddles"
    _positive = ("step_size", "goal")
    _not_negative = ("noise", "radius")

    def _checked(self, name: str, value: Any) -> Any:
        if name != "puddles":
            return super()._checked(name, value)
        segments = np.array(value, float)
        if segments.shape != (2, 4) or not (abs(segments) <= LARGEST).all():
            raise ValueError(f"puddles must be two rows of (x0, y0, x1, y1), not {value!r}")
        return tuple(map(tuple, segments.tolist()))

    def _spaces(self, p: Parameters) -> Spaces:
        return box([0, 0], [1, 1]), Discrete(4)

    def _draw(self, state: NDArray[np.float64]) -> Frame:
        canvas = Canvas(400, 400, (0.5, 0.5), 1.1)
        x, y = canvas.x, canvas.y[:, None]
        for depth, shade in enumerate(np.linspace(WATER, BLUE, 3).astype(int)):
            for segment in self.puddles:
                canvas.line(segment[:2], segment[2:], self.radius * (1 - depth / 3), tuple(shade))
        canvas.fill((self.goal - x - y) / np.sqrt(2), GREEN)
        outside = np.maximum(abs(x - 0.5), abs(y - 0.5)) - 0.5
        canvas.fill(-outside, PAPER)
        canvas.fill(abs(outside) - canvas.pixel, INK)
        canvas.disc(state, 9 * canvas.pixel, INK)
        canvas.disc(state, 7 * canvas.pixel, ORANGE)
        return canvas.frame
