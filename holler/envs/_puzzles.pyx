"""The owners of the maze's and Baby Toy's models."""

from libc.stdint cimport int32_t, uint8_t

from holler._c cimport address, hl_env
from holler.envs._native cimport Task

import numpy as np


cdef extern from "envs/maze.h" nogil:
    enum:
        HL_FLOOR
        HL_START
        HL_WALL
        HL_GOAL

    ctypedef struct hl_maze:
        int32_t rows, columns, n_starts
        const uint8_t *kinds
        const double *rewards
        const int32_t *starts
        double stay_reward, slip

    hl_env hl_maze_env(hl_maze *maze)

cdef extern from "envs/baby_toy.h" nogil:
    ctypedef struct hl_baby_toy:
        pass

    hl_env hl_baby_toy_env(hl_baby_toy *toy)

FLOOR, START, WALL, GOAL = HL_FLOOR, HL_START, HL_WALL, HL_GOAL


cdef class MazeTask(Task):
    """A grid of kinds of cell, and of the rewards for entering them."""

    cdef hl_maze maze
    cdef object kinds, rewards, starts

    def __cinit__(self, kinds, rewards, double stay_reward, double slip):
        self.kinds = np.array(kinds, np.uint8, order="C")
        self.rewards = np.array(rewards, float, order="C")
        self.starts = np.flatnonzero(self.kinds == START).astype(np.int32)
        if self.rewards.shape != self.kinds.shape or not len(self.starts) or not 0 <= slip <= 1:
            raise ValueError("a maze needs a reward for each cell, a start, and a slip from 0 to 1")
        self.maze.rows, self.maze.columns = self.kinds.shape
        self.maze.kinds = <uint8_t *>address(self.kinds)
        self.maze.rewards = <double *>address(self.rewards)
        self.maze.starts, self.maze.n_starts = <int32_t *>address(self.starts), len(self.starts)
        self.maze.stay_reward, self.maze.slip = stay_reward, slip
        self.env = hl_maze_env(&self.maze)

    def __reduce__(self):
        return MazeTask, (self.kinds, self.rewards, self.maze.stay_reward, self.maze.slip)


cdef class BabyToyTask(Task):
    """The sprites and the board."""

    cdef hl_baby_toy toy

    def __cinit__(self):
        self.env = hl_baby_toy_env(&self.toy)

    def __reduce__(self):
        return BabyToyTask, ()
