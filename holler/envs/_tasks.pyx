"""The owners of the tasks' models."""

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

# A field is named for its parameter, and then, in quotes, for what C calls it.
cdef extern from "envs/tasks.h":
    ctypedef struct hl_car:
        double force, gravity, min_position, max_position, max_speed, goal_position, goal_velocity
        double start_low, start_high, velocity_scale
        double sensor_noise, velocity_noise, bands, irrelevant_range

    ctypedef struct hl_cart_pole:
        double gravity, masscart "cart_mass", masspole "pole_mass", length "half_length", tau "dt"
        double force_mag "force", x_threshold "max_position", theta_threshold_radians "max_angle"
        double step_reward, fall_reward, start_low, start_high

    ctypedef struct hl_acrobot:
        double LINK_LENGTH_1 "length1", LINK_MASS_1 "mass1", LINK_MASS_2 "mass2"
        double LINK_COM_POS_1 "centre1", LINK_COM_POS_2 "centre2", LINK_MOI "inertia"
        double MAX_VEL_1 "max_speed1", MAX_VEL_2 "max_speed2", gravity, dt, start_low, start_high

    ctypedef struct hl_pendulum:
        double g "gravity", m "mass", l "length", max_speed, max_torque, dt
        double x_init "start_angle", y_init "start_speed"

    ctypedef struct hl_puddles:
        double step_size, noise, radius, penalty, goal
        double puddles[2][4]

    hl_env hl_car_standard(const hl_car *model)
    hl_env hl_car_noisy(const hl_car *model)
    hl_env hl_car_convoluted(const hl_car *model)
    hl_env hl_car_irrelevant(const hl_car *model)
    hl_env hl_car_4d(const hl_car *model)
    hl_env hl_car_twin(const hl_car *model)
    hl_env hl_cart_pole_twin(const hl_cart_pole *model)
    hl_env hl_acrobot_twin(const hl_acrobot *model)
    hl_env hl_pendulum_twin(const hl_pendulum *model)
    hl_env hl_puddle_world(const hl_puddles *model)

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


cdef union Model:
    hl_car car
    hl_cart_pole cart_pole
    hl_acrobot acrobot
    hl_pendulum pendulum
    hl_puddles puddles


cdef class ControlTask(Task):
    """A kind of task, and the fields of its model by name."""

    cdef Model model
    cdef str kind
    cdef object fields

    def __cinit__(self, str kind not None, fields):
        self.kind = kind
        self.configure(fields)

    def __reduce__(self):
        return ControlTask, (self.kind, self.fields)

    def configure(self, fields):
        """Replaces the model in place, so that the table stays valid."""
        cdef Model *m = &self.model
        if self.kind == "cart_pole":
            m.cart_pole, self.env = fields, hl_cart_pole_twin(&m.cart_pole)
        elif self.kind == "acrobot":
            m.acrobot, self.env = fields, hl_acrobot_twin(&m.acrobot)
        elif self.kind == "pendulum":
            m.pendulum, self.env = fields, hl_pendulum_twin(&m.pendulum)
        elif self.kind == "puddles":
            m.puddles, self.env = fields, hl_puddle_world(&m.puddles)
        elif self.kind == "car":
            m.car, self.env = fields, hl_car_standard(&m.car)
        elif self.kind == "car_noisy":
            m.car, self.env = fields, hl_car_noisy(&m.car)
        elif self.kind == "car_convoluted":
            m.car, self.env = fields, hl_car_convoluted(&m.car)
        elif self.kind == "car_irrelevant":
            m.car, self.env = fields, hl_car_irrelevant(&m.car)
        elif self.kind == "car_4d":
            m.car, self.env = fields, hl_car_4d(&m.car)
        elif self.kind == "car_twin":
            m.car, self.env = fields, hl_car_twin(&m.car)
        else:
            raise ValueError(f"there is no task of the kind {self.kind!r}")
        self.fields = fields
