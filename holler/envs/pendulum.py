"""The twin of Gymnasium's Pendulum-v1."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from holler.envs.canvas import GREEN, INK, ORANGE, Canvas, Frame, heading
from holler.envs.control import ControlEnv, Parameters, Spaces, box


class Pendulum(ControlEnv):
    """Swing a rod upright and hold it there. Gymnasium's attributes are its parameters.

    The state is the angle from upright and the angular velocity. The observation has the angle's
    cosine and sine. As in Gymnasium, a torque past `max_torque` is clipped.

    Parameters
    ----------
    g, m, l, dt, max_speed, max_torque : float
    x_init, y_init : float, default pi, 1
        The largest angle and angular velocity at the start. They are reset options too.
    """

    defaults: ClassVar[dict[str, Any]] = {
        "g": 10.0,
        "m": 1.0,
        "l": 1.0,
        "dt": 0.05,
        "max_speed": 8.0,
        "max_torque": 2.0,
        "x_init": math.pi,
        "y_init": 1.0,
    }

    _kind = "pendulum"
    _positive = ("m", "l", "dt", "max_speed", "max_torque")
    _not_negative = ("x_init", "y_init")
    _start_options: ClassVar[dict[str, str]] = {"x_init": "x_init", "y_init": "y_init"}

    def _model(self, p: Parameters) -> dict[str, Any]:
        if p.y_init > p.max_speed:
            raise ValueError(f"y_init ({p.y_init:g}) must not be above max_speed ({p.max_speed:g})")
        return vars(p)

    def _spaces(self, p: Parameters) -> Spaces:
        high = np.array([1, 1, p.max_speed])
        return box(-high, high), box([-p.max_torque], [p.max_torque])

    def _draw(self, state: NDArray[np.float64]) -> Frame:
        canvas = Canvas(500, 500, (0, 0), 2.8)
        canvas.line((0, 1.15), (0, 1.28), 0.012, GREEN)
        canvas.line((0, 0), heading(state[0] + math.pi / 2), 0.08, ORANGE)
        canvas.disc((0, 0), 0.04, INK)
        return canvas.frame
