"""The twin of Gymnasium's Acrobot-v1."""

import math
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from holler.envs.canvas import BLUE, GREEN, INK, ORANGE, Canvas, Frame, heading
from holler.envs.control import LOW_AND_HIGH, ControlEnv, Parameters, Spaces, box, fixed


class Acrobot(ControlEnv):
    """Swing two links over a line with a motor between them. The parameters are Gymnasium's.

    The state is the angles of the two joints and their angular velocities. The observation has the
    cosine and sine of each angle.

    Parameters
    ----------
    dt, LINK_LENGTH_1, LINK_LENGTH_2, LINK_MASS_1, LINK_MASS_2, LINK_MOI : float
    LINK_COM_POS_1, LINK_COM_POS_2, MAX_VEL_1, MAX_VEL_2, gravity : float
    start_low, start_high : float, default -0.1, 0.1
        The range of each number at the start. The reset options ``low`` and ``high`` override it.
    """

    metadata = ControlEnv.metadata | {"render_fps": 15}
    defaults: ClassVar[dict[str, Any]] = {
        "dt": 0.2,
        "LINK_LENGTH_1": 1.0,
        "LINK_LENGTH_2": 1.0,
        "LINK_MASS_1": 1.0,
        "LINK_MASS_2": 1.0,
        "LINK_COM_POS_1": 0.5,
        "LINK_COM_POS_2": 0.5,
        "LINK_MOI": 1.0,
        "MAX_VEL_1": 4 * math.pi,
        "MAX_VEL_2": 9 * math.pi,
        "gravity": 9.8,
        "start_low": -0.1,
        "start_high": 0.1,
    }
    AVAIL_TORQUE = fixed(lambda env: [-1.0, 0.0, 1.0])
    book_or_nips = fixed(lambda env: "book")
    torque_noise_max = fixed(lambda env: 0.0)

    _kind = "acrobot"
    _positive = ("dt", *(name for name in defaults if name.isupper()))
    _start_options = LOW_AND_HIGH

    def _model(self, p: Parameters) -> dict[str, Any]:
        if max(-p.start_low, p.start_high) > min(p.MAX_VEL_1, p.MAX_VEL_2):
            raise ValueError("the range of starts must be within MAX_VEL_1 and MAX_VEL_2")
        return vars(p)

    def _spaces(self, p: Parameters) -> Spaces:
        high = np.array([1, 1, 1, 1, p.MAX_VEL_1, p.MAX_VEL_2])
        return box(-high, high), Discrete(3)

    def _draw(self, state: NDArray[np.float64]) -> Frame:
        reach = self.LINK_LENGTH_1 + self.LINK_LENGTH_2
        canvas = Canvas(500, 500, (0, 0), 2.2 * reach)
        canvas.line((-reach, 1), (reach, 1), canvas.pixel, GREEN)
        elbow = self.LINK_LENGTH_1 * heading(state[0] - math.pi / 2)
        hand = elbow + self.LINK_LENGTH_2 * heading(state[0] + state[1] - math.pi / 2)
        canvas.line((0, 0), elbow, 0.08, BLUE)
        canvas.line(elbow, hand, 0.08, ORANGE)
        canvas.disc((0, 0), 0.045, INK)
        canvas.disc(elbow, 0.045, INK)
        return canvas.frame
