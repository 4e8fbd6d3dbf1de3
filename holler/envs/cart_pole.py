"""The twin of Gymnasium's CartPole-v1."""

import math
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from holler.envs.canvas import BLUE, GREY, INK, ORANGE, Canvas, Frame, heading
from holler.envs.control import LOW_AND_HIGH, ControlEnv, Parameters, Spaces, box, fixed


class CartPole(ControlEnv):
    """Balance a pole by pushing its cart left or right. Gymnasium's attributes are its parameters.

    The state and the observation are the cart's position and velocity, and the pole's angle and
    angular velocity.

    Parameters
    ----------
    gravity, masscart, masspole, length, force_mag, tau : float
    x_threshold, theta_threshold_radians : float
    sutton_barto_reward : bool, default False
        Whether to pay -1 for a fall and otherwise 0, in place of 1 for every step.
    start_low, start_high : float, default -0.05, 0.05
        The range of each number at the start. The reset options ``low`` and ``high`` override it.
    """

    metadata = ControlEnv.metadata | {"render_fps": 50}
    defaults: ClassVar[dict[str, Any]] = {
        "gravity": 9.8,
        "masscart": 1.0,
        "masspole": 0.1,
        "length": 0.5,
        "force_mag": 10.0,
        "tau": 0.02,
        "x_threshold": 2.4,
        "theta_threshold_radians": 12 * 2 * math.pi / 360,
        "sutton_barto_reward": False,
        "start_low": -0.05,
        "start_high": 0.05,
    }
    kinematics_integrator = fixed(lambda env: "euler")
    total_mass = fixed(lambda env: env.masspole + env.masscart)
    polemass_length = fixed(lambda env: env.masspole * env.length)

    _kind = "cart_pole"
    _positive = ("masscart", "masspole", "length", "tau", "x_threshold", "theta_threshold_radians")
    _start_options = LOW_AND_HIGH

    def _model(self, p: Parameters) -> dict[str, Any]:
        step, fall = (0, -1) if p.sutton_barto_reward else (1, 1)
        return vars(p) | {"step_reward": step, "fall_reward": fall}

    def _spaces(self, p: Parameters) -> Spaces:
        high = np.array([2 * p.x_threshold, np.inf, 2 * p.theta_threshold_radians, np.inf])
        return box(-high, high), Discrete(2)

    def _draw(self, state: NDArray[np.float64]) -> Frame:
        end = self.x_threshold
        canvas = Canvas(600, 400, (0, 0.7), 2 * end + 0.8)
        canvas.line((-end, -0.19), (end, -0.19), 0.02, GREY)
        x = state[0]
        canvas.line((x - 0.18, 0), (x + 0.18, 0), 0.11, BLUE)
        for side in (-1, 1):
            canvas.disc((x + side * 0.16, -0.11), 0.06, INK)
        hinge = np.array([x, 0.06])
        canvas.line(hinge, hinge + 2 * self.length * heading(math.pi / 2 - state[2]), 0.035, ORANGE)
        canvas.disc(hinge, 0.04, INK)
        return canvas.frame
