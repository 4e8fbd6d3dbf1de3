"""Mountain car: the six tasks of the HOLLER paper, and the twin of Gymnasium's."""

import math
from collections import defaultdict
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from holler.envs.canvas import BLUE, GRASS, GREEN, INK, ORANGE, PAPER, Canvas, Frame, heading
from holler.envs.control import LOW_AND_HIGH, ControlEnv, Parameters, Spaces, box

VALLEY = -math.pi / 6
PHYSICS = {
    "force": 0.001,
    "gravity": 0.0025,
    "min_position": -1.2,
    "max_position": 0.6,
    "max_speed": 0.07,
    "goal_position": 0.5,
}


def height(x: Any) -> Any:
    """The hill whose slope gives gravity its cos 3x."""
    return 0.45 * np.sin(3 * x)


class _Car(ControlEnv):
    _positive = ("max_speed", "velocity_scale", "bands")
    _not_negative = ("start_spread", "sensor_noise", "velocity_noise", "irrelevant_range")

    def _starts(self, p: Parameters) -> tuple[float, float]:
        raise NotImplementedError

    def _model(self, p: Parameters) -> dict[str, Any]:
        low, high = self._starts(p)
        if p.min_position >= p.max_position:
            raise ValueError("min_position must be below max_position")
        if low < p.min_position or high > p.max_position:
            raise ValueError(
                f"starts from {low:g} to {high:g} are off the track, "
                f"which runs from {p.min_position:g} to {p.max_position:g}"
            )
        # The model also has fields that only other variants have parameters for.
        return defaultdict(float, vars(p), start_low=low, start_high=high)

    def _draw(self, state: NDArray[np.float64]) -> Frame:
        left, right = self.min_position, self.max_position
        canvas = Canvas(600, 400, ((left + right) / 2, 0.08), 1.1 * max(right - left, 1.8))
        x, y = canvas.x, canvas.y[:, None]
        above_ground = (y - height(x)) / np.hypot(1, 1.35 * np.cos(3 * x))
        canvas.fill(above_ground, GRASS)
        canvas.fill(abs(above_ground) - canvas.pixel, INK)

        pole = np.array([self.goal_position, height(self.goal_position)])
        canvas.line(pole + np.array([0.02, 0.14]), pole + np.array([0.06, 0.14]), 0.022, GREEN)
        canvas.line(pole, pole + np.array([0, 0.17]), 0.005, INK)

        slope = math.atan(1.35 * math.cos(3 * state[0]))
        ahead, up = heading(slope), heading(slope + math.pi / 2)
        ground = np.array([state[0], height(state[0])])
        body = ground + 0.055 * up
        canvas.line(body - 0.045 * ahead, body + 0.045 * ahead, 0.028, ORANGE)
        for side in (-1, 1):
            canvas.disc(ground + side * 0.04 * ahead + 0.022 * up, 0.02, INK)
        return canvas.frame


class MountainCar2D(_Car):
    """The standard task of the HOLLER paper: rock a weak car out of a valley.

    The state is (position, velocity), and the observation is that scaled to [-1, 1]. The actions
    are left, neutral and right. Every step pays -1.

    Parameters
    ----------
    force, gravity : float, default 0.001, 0.0025
    min_position, max_position, max_speed, goal_position : float, default -1.2, 0.6, 0.07, 0.5
    start_offset : float, optional
        The start's distance from the bottom of the valley. By default each reset draws one.
    start_spread : float, default 0.005
        The largest offset that is drawn.
    velocity_scale : float, default 1
        The observation of the greatest velocity.

    Examples
    --------
    >>> import gymnasium as gym, holler
    >>> env = gym.make("holler/MountainCar2D-v0")
    >>> env.reset(options={"state": [0.6, -0.035]})
    (array([ 1. , -0.5], dtype=float32), {})
    """

    defaults: ClassVar[dict[str, Any]] = PHYSICS | {
        "start_offset": None,
        "start_spread": 0.005,
        "velocity_scale": 1.0,
    }
    _kind = "car"

    def _starts(self, p: Parameters) -> tuple[float, float]:
        if p.start_offset is None:
            return VALLEY - p.start_spread, VALLEY + p.start_spread
        return VALLEY + p.start_offset, VALLEY + p.start_offset

    def _bounds(self, p: Parameters) -> list[float]:
        """Each column declares 1 if it can, so that the space does not give a variant away."""
        return [1, max(1, p.velocity_scale)]

    def _spaces(self, p: Parameters) -> Spaces:
        high = np.array(self._bounds(p))
        return box(-high, high), Discrete(3)


class MountainCarScaled(MountainCar2D):
    """The standard task with a `velocity_scale` of 0.01."""

    defaults = MountainCar2D.defaults | {"velocity_scale": 0.01}


class MountainCarNoisy(MountainCar2D):
    """The standard task with normal noise.

    Parameters
    ----------
    sensor_noise : float, default 0.1
        The standard deviation of what is added to each observation.
    velocity_noise : float, default 0.01
        That of the factor, with mean 1, by which each step multiplies the velocity.
    """

    defaults = MountainCar2D.defaults | {"sensor_noise": 0.1, "velocity_noise": 0.01}
    _kind = "car_noisy"

    def _bounds(self, p: Parameters) -> list[float]:
        return [np.inf, np.inf]


class MountainCarConvoluted(MountainCar2D):
    """The standard task, in which action a does (a + band) mod 3.

    Parameters
    ----------
    bands : int, default 99
        The number of equal bands that the range of velocities is cut into.
    """

    defaults = MountainCar2D.defaults | {"bands": 99}
    _kind = "car_convoluted"


class MountainCarIrrelevant(MountainCar2D):
    """The standard task with a third observation that is uniform noise.

    Parameters
    ----------
    irrelevant_range : float, default 0.025
        Its largest size.
    """

    defaults = MountainCar2D.defaults | {"irrelevant_range": 0.025}
    _kind = "car_irrelevant"

    def _bounds(self, p: Parameters) -> list[float]:
        return [*super()._bounds(p), max(1, p.irrelevant_range)]


class MountainCar4D(MountainCar2D):
    """The standard task on two axes at once, both of which must reach the goal.

    The state is (x, its velocity, y, its velocity). The actions are neutral, west, east, south and
    north. Both walls of an axis stop the car.
    """

    _kind = "car_4d"

    def _spaces(self, p: Parameters) -> Spaces:
        high = np.tile(self._bounds(p), 2)
        return box(-high, high), Discrete(5)

    def _draw(self, state: NDArray[np.float64]) -> Frame:
        """A map from above, darker where the ground is lower."""
        middle = (self.min_position + self.max_position) / 2
        half = (self.max_position - self.min_position) / 2
        canvas = Canvas(400, 400, (middle, middle), 2.2 * half)
        x, y = canvas.x, canvas.y[:, None]
        shades = np.linspace(BLUE, GRASS, 13).astype(np.uint8)
        canvas.frame[:] = shades[np.rint((height(x) + height(y) + 0.9) / 0.15).astype(int)]
        canvas.fill(self.goal_position - np.minimum(x, y), GREEN)
        outside = np.maximum(abs(x - middle), abs(y - middle)) - half
        canvas.fill(-outside, PAPER)
        canvas.fill(abs(outside) - canvas.pixel, INK)

        position, velocity = state[::2], state[1::2]
        canvas.line(position, position - 4 * velocity, 2 * canvas.pixel, PAPER)
        canvas.disc(position, 10 * canvas.pixel, INK)
        canvas.disc(position, 8 * canvas.pixel, ORANGE)
        return canvas.frame


class MountainCar(_Car):
    """The twin of Gymnasium's MountainCar-v0, whose attributes are its parameters.

    Parameters
    ----------
    force, gravity, min_position, max_position, max_speed, goal_position, goal_velocity : float
    start_low, start_high : float, default -0.6, -0.4
        The range of starts. The reset options ``low`` and ``high`` override it.
    """

    defaults: ClassVar[dict[str, Any]] = PHYSICS | {
        "goal_velocity": 0.0,
        "start_low": -0.6,
        "start_high": -0.4,
    }
    _kind = "car_twin"
    _start_options = LOW_AND_HIGH

    def _starts(self, p: Parameters) -> tuple[float, float]:
        return p.start_low, p.start_high

    def _spaces(self, p: Parameters) -> Spaces:
        return box([p.min_position, -p.max_speed], [p.max_position, p.max_speed]), Discrete(3)
