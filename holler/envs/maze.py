"""The maze of the CAPI paper, with walls and several goals if it comes from a text map."""

import inspect
import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete
from gymnasium.wrappers import TimeLimit
from numpy.typing import NDArray

from holler._checks import number, whole
from holler.envs._tasks import GOAL, WALL, MazeTask
from holler.envs.base import NativeEnv
from holler.envs.canvas import BLUE, GRASS, GREEN, GREY, INK, PAPER, Frame
from holler.envs.maze_maps import MAX_SIDE, MINE_REWARD, STEP_REWARD, Layout, read_map, scatter
from holler.envs.vector import MAX_STEPS

MINE = (236, 170, 150)
PIXELS = 480  # along the longer side of a frame, unless the maze has more cells than that


class Maze(NativeEnv):
    """``holler/Maze-v0``: walk to a goal, past mines.

    The observation is (row, column), and the actions are up, down, left and right. Entering a cell
    pays −0.1, a mine −10, and a goal its worth. A move off the grid or into a wall is masked in
    ``info["action_mask"]``; taken anyway, it stays put and pays −0.1.

    Parameters
    ----------
    size : int, default 20
        The side of a random maze, which has one goal worth 100 and mines in a fifth of its cells.
    layout_seed : int, default 0
        Which random maze.
    slip : float
        The chance that a move veers, half of it to each side.
    layout : str, list of str or path, optional
        A text map, in place of ``size`` and ``layout_seed``: ``.`` floor, ``#`` wall, ``*`` mine,
        ``G`` goal, ``S`` start. With no ``S``, episodes start on any floor.
    goals : dict, optional
        The worth of each letter that marks a goal in the map. ``G`` is worth 100 unless named.
    step_limit : int, optional
        The longest episode, or -1 for no limit. By default it is 10 times the longer side, or in a
        map twice the number of open cells if that is more. ``max_episode_steps`` replaces
        that default; if both are given, the shorter applies.

    Examples
    --------
    >>> env = gymnasium.make("holler/Maze-v0", layout=["S.*", "#.G"])
    >>> env.reset(seed=0)[0], env.step(3)[:2]
    (array([0, 0]), (array([0, 1]), -0.1))
    """

    metadata: dict[str, Any] = NativeEnv.metadata | {"render_fps": 8}
    masked = True

    def __init__(
        self,
        size: int | None = None,
        layout_seed: int | None = None,
        slip: float = 0.0,
        *,
        layout: Layout | None = None,
        goals: Mapping[str, float] | None = None,
        step_limit: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        slip = number(slip, "slip", 0, 1)
        if layout is None:
            if goals is not None:
                raise ValueError("goals= names the letters of a map, so it needs layout=")
            size = 20 if size is None else whole(size, "size", 2, MAX_SIDE)
            seed = 0 if layout_seed is None else whole(layout_seed, "layout_seed", 0, 2**128)
            kinds, rewards = scatter(size, seed)
            limit = 10 * size
        elif size is not None or layout_seed is not None:
            raise ValueError("give either layout=, or size= and layout_seed=")
        else:
            kinds, rewards = read_map(layout, goals)
            # Walls can make the way far longer than a side.
            limit = max(10 * max(kinds.shape), 2 * int(np.count_nonzero(kinds != WALL)))

        if step_limit is None:
            self.step_limit = limit
        elif step_limit != -1:
            self.step_limit = whole(step_limit, "step_limit", 1, MAX_STEPS)
        self._kinds: NDArray[np.uint8] = kinds
        self._rewards: NDArray[np.float64] = rewards
        task = MazeTask(kinds, rewards, STEP_REWARD, slip)
        super().__init__(task, MultiDiscrete(list(kinds.shape)), Discrete(4), render_mode)

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of rows and of columns."""
        return self._kinds.shape

    def _draw(self, state: NDArray[np.float64]) -> Frame:
        cells = np.full((*self.shape, 3), PAPER, np.uint8)
        goals = self._kinds == GOAL
        cells[self._rewards == MINE_REWARD] = MINE
        cells[self._kinds == WALL] = INK
        cells[goals] = np.add(GRASS, GREEN) // 2
        cells[goals & (self._rewards == self._rewards[goals].max())] = GREEN
        cells[int(state[0]), int(state[1])] = BLUE

        scale = max(PIXELS // max(self.shape), 1)
        frame = cells.repeat(scale, axis=0).repeat(scale, axis=1)
        if scale >= 6:
            frame[::scale] = frame[:, ::scale] = GREY
        return frame


def make_maze(**parameters: Any) -> gym.Env[Any, Any]:
    """The registered entry point: a `Maze` under its own step limit."""
    maze = Maze(**parameters)
    if parameters.get("step_limit") is None and _make_sets_limit(sys._getframe(1)):
        maze.step_limit = None
    return maze if maze.step_limit is None else TimeLimit(maze, maze.step_limit)


def _make_sets_limit(caller: FrameType) -> bool:
    """Whether the caller is ``gymnasium.make`` with a step limit.

    It tells no environment: the spec that it sets has none, and -1 leaves no wrapper either. If its
    names change, this says no, and the shorter of the two limits applies.
    """
    if caller.f_globals is not vars(gym.envs.registration):  # `gym.make` itself may be patched
        return False
    known = caller.f_locals
    registered = getattr(known.get("env_spec"), "max_episode_steps", None)
    return known.get("max_episode_steps") is not None or registered is not None


# gym.make reads the render modes, and an experiment's arguments are checked against the signature.
vars(make_maze).update(metadata=Maze.metadata, __signature__=inspect.signature(Maze))
