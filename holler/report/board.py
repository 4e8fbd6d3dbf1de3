"""A grid world's values and policy, cell by cell on the task's own picture."""

import io
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from holler.envs._tasks import GOAL, WALL
from holler.envs.maze import Maze
from holler.report import figures
from holler.report.formatting import number
from holler.report.page import Picture
from holler.runtime.base import BaseAgent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CELLS = 4096  # on a larger board an arrow is a speck
_SHADES = 8
_UP, _DOWN, _LEFT, _RIGHT = (-1, 0), (1, 0), (0, -1), (0, 1)
_MOVES = {  # by the module of the env's class
    "holler.envs.maze": [_UP, _DOWN, _LEFT, _RIGHT],
    "gymnasium.envs.toy_text.frozen_lake": [_LEFT, _DOWN, _RIGHT, _UP],
    "gymnasium.envs.toy_text.cliffwalking": [_UP, _RIGHT, _DOWN, _LEFT],
}


class Board(NamedTuple):
    """The move of each action, the actions that can be taken in each cell, and the goals."""

    moves: NDArray[Any]
    allowed: NDArray[np.bool_]
    goals: NDArray[np.bool_]

    @classmethod
    def of(cls, env: Any) -> "Board | None":
        """None, unless the env is one of the known grid worlds, with its own spaces."""
        task = env.unwrapped
        own = (
            env.observation_space == task.observation_space
            and env.action_space == task.action_space
        )
        if (home := type(task).__module__) not in _MOVES or not own:
            return None
        moves = np.array(_MOVES[home])
        rows, columns = np.shape(task.desc) if hasattr(task, "desc") else task.shape
        if rows * columns > MOST_CELLS:
            return None
        if isinstance(task, Maze):
            free = np.pad(task._kinds != WALL, 1)
            allowed = np.dstack([np.roll(free, -move, (0, 1)) for move in moves])[1:-1, 1:-1]
            allowed[np.isin(task._kinds, [WALL, GOAL])] = False
            goals = task._kinds == GOAL
        else:
            outcomes = [each for state in task.P.values() for of in state.values() for each in of]
            allowed = np.zeros((rows, columns, len(moves)), bool)
            allowed.reshape(-1, len(moves))[[to for _, to, _, ends in outcomes if not ends]] = True
            best = max((reward for _, _, reward, ends in outcomes if ends), default=None)
            goals = np.zeros((rows, columns), bool)
            goals.flat[[to for _, to, reward, ends in outcomes if ends and reward == best]] = True
        return cls(moves, allowed, goals)

    def inspect(self, agent: Any, path: NDArray[Any], numbered: bool) -> dict[str, Any]:
        """The arrays to draw from. An observation is a cell's number, or its row and column."""
        shape = self.allowed.shape[:2]
        values, arrows = np.full(shape, np.nan), np.zeros((*shape, 2), np.int8)
        for row, column in np.argwhere(self.allowed.any(axis=2)):
            obs = row * shape[1] + column if numbered else np.array([row, column])
            mask = self.allowed[row, column]
            q = np.ravel(agent.q_values(obs))[mask]
            if np.ptp(q) > 0 or len(q) == 1:  # or it knows nothing of this cell
                masked = {"action_mask": mask} if isinstance(agent, BaseAgent) else {}
                action, _ = agent.predict(obs, deterministic=True, **masked)
                values[row, column], arrows[row, column] = q.max(), self.moves[action]
        return {
            "board_open": self.allowed.any(axis=2),
            "board_goals": self.goals,
            "board_values": values,
            "board_arrows": arrows,
            "board_path": np.hstack(np.divmod(path, shape[1])) if numbered else path,
        }


def pictures(found: dict[str, Any]) -> list[Picture]:
    """The values, and the policy."""
    return [_values(found), _policy(found)]


def _backdrop(found: dict[str, Any], title: str, frame: bool) -> tuple["Figure", "Axes"]:
    """The animation's first `frame`, or else the cells where the agent can be."""
    from PIL import Image

    rows, columns = found["board_open"].shape
    figure = figures.blank(height=1 + 3.6 * min(1, rows / columns))
    figure.set_layout_engine("compressed")
    axes = figures.titled(figure.add_subplot(), title, "column", "row")
    axes.grid(False)
    axes.locator_params(integer=True)
    picture: Any = np.where(found["board_open"][..., None], (247, 245, 240), (141, 148, 156))
    if frame:
        picture = Image.open(io.BytesIO(found["animation"].tobytes())).convert("RGB")
    axes.imshow(picture, extent=(-0.5, columns - 0.5, rows - 0.5, -0.5))
    if not frame:
        size = min(14, 220 / max(rows, columns))
        look: dict[str, Any] = {"markerfacecolor": "white", "markeredgecolor": figures.INK}
        axes.plot(*np.nonzero(found["board_goals"])[::-1], "*", markersize=size, **look)
    return figure, axes


def _values(found: dict[str, Any]) -> Picture:
    from matplotlib.colors import BoundaryNorm

    figure, axes = _backdrop(found, "Value", frame=False)  # its colours would pass for values
    values = np.ma.masked_invalid(found["board_values"])
    if values.count():
        # By rank, because a pessimist's few unsolved cells would take up all of an even scale.
        edges = np.unique(np.quantile(values.compressed(), np.linspace(0, 1, _SHADES + 1)))
        norm = BoundaryNorm(edges, 256, clip=True) if len(edges) > 2 else None
        axes.imshow(values, norm=norm, cmap="viridis", interpolation="nearest")
        bar = figures.scale(figure, axes, "value of the best action")
        bar.set_ticks(edges.tolist(), labels=[number(edge) for edge in edges])
    caption = (
        "Colours go by rank. A star is a goal, grey a wall or an ending, and a blank cell has no "
        "best action yet."
    )
    return Picture("value", figure, caption)


def _policy(found: dict[str, Any]) -> Picture:
    figure, axes = _backdrop(found, "Policy", frame="animation" in found)
    path, arrows = found["board_path"], found["board_arrows"]
    axes.plot(*path.T[::-1], color=figures.VERMILION, linewidth=2, alpha=0.8, zorder=1)
    rows, columns = np.nonzero(arrows.any(axis=2))
    down, right = arrows[rows, columns].T
    if len(rows):
        look: dict[str, Any] = {"units": "xy", "angles": "xy", "scale": 1.6, "width": 0.08}
        look |= {"pivot": "mid", "headwidth": 4, "headlength": 3.5, "headaxislength": 3}
        axes.quiver(columns, rows, right, down, color=figures.INK, zorder=2, **look)
    line = " The line is one episode." * bool(len(path))
    return Picture("policy", figure, f"The greedy action, where one is best.{line}")
