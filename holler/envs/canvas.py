"""Smooth shapes on an RGB array, with nothing but NumPy."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Frame = NDArray[np.uint8]
Colour = tuple[int, int, int]

PAPER: Colour = (250, 250, 247)
INK: Colour = (45, 52, 64)
GREY: Colour = (205, 209, 214)
BLUE: Colour = (52, 116, 190)
WATER: Colour = (170, 208, 238)
GREEN: Colour = (64, 160, 104)
GRASS: Colour = (208, 228, 196)
ORANGE: Colour = (230, 126, 48)


class Canvas:
    """A picture of the plane, with y upwards and the same scale on both axes.

    Parameters
    ----------
    width, height : int
        In pixels.
    centre : (float, float)
        The point in the middle of the picture.
    span : float
        The length that fits across it.
    """

    def __init__(self, width: int, height: int, centre: tuple[float, float], span: float) -> None:
        self.pixel = span / width
        self.x = centre[0] + (np.arange(width) - (width - 1) / 2) * self.pixel
        self.y = centre[1] - (np.arange(height) - (height - 1) / 2) * self.pixel
        self.frame: Frame = np.tile(np.array(PAPER, np.uint8), (height, width, 1))

    def line(self, start: ArrayLike, end: ArrayLike, radius: float, colour: Colour) -> None:
        """Paint what is within `radius` of a segment."""
        (x0, y0), (x1, y1) = np.asarray(start), np.asarray(end)
        reach = radius + self.pixel
        columns = np.flatnonzero(abs(self.x - (x0 + x1) / 2) < abs(x1 - x0) / 2 + reach)
        rows = np.flatnonzero(abs(self.y - (y0 + y1) / 2) < abs(y1 - y0) / 2 + reach)
        if columns.size and rows.size:
            x, y, dx, dy = self.x[columns] - x0, self.y[rows, None] - y0, x1 - x0, y1 - y0
            along = np.clip((x * dx + y * dy) / (dx * dx + dy * dy or 1), 0, 1)
            window = self.frame[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
            self._blend(window, np.hypot(x - along * dx, y - along * dy) - radius, colour)

    def disc(self, centre: ArrayLike, radius: float, colour: Colour) -> None:
        """Paint what is within `radius` of a point."""
        self.line(centre, centre, radius, colour)

    def fill(self, distance: NDArray[np.float64], colour: Colour) -> None:
        """Paint where `distance`, each pixel's from the edge of a shape, is negative."""
        self._blend(self.frame, distance, colour)

    def _blend(self, window: Frame, distance: NDArray[np.float64], colour: Colour) -> None:
        window[distance <= -self.pixel / 2] = colour
        edge = abs(distance) < self.pixel / 2
        cover = 0.5 - distance[edge, None] / self.pixel
        window[edge] = np.rint(window[edge] * (1 - cover) + np.multiply(colour, cover))


def heading(angle: float) -> NDArray[np.float64]:
    """The unit vector at an angle anticlockwise from the x axis."""
    return np.array([np.cos(angle), np.sin(angle)])
