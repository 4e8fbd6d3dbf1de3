"""The models of the control tasks."""

from holler._c cimport hl_env
from holler.envs._native cimport Task


cdef extern from "envs/tasks.h":
    ctypedef struct hl_car:
        double force, gravity, min_position, max_position, max_speed, goal_position, goal_velocity
        double start_low, start_high, velocity_scale
        double sensor_noise, velocity_noise, bands, irrelevant_range

    ctypedef struct hl_cart_pole:
        double gravity, cart_mass, pole_mass, half_length, force, dt, max_position, max_angle
        double step_reward, fall_reward, start_low, start_high

    ctypedef struct hl_acrobot:
        double gravity, length1, mass1, mass2, centre1, centre2, inertia, max_speed1, max_speed2, dt
        double start_low, start_high

    ctypedef struct hl_pendulum:
        double gravity, mass, length, max_speed, max_torque, dt, start_angle, start_speed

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
    cdef dict fields

    def __cinit__(self, str kind not None, dict fields not None):
        self.kind = kind
        if kind == "car":
            self.env = hl_car_standard(&self.model.car)
        elif kind == "car_noisy":
            self.env = hl_car_noisy(&self.model.car)
        elif kind == "car_convoluted":
            self.env = hl_car_convoluted(&self.model.car)
        elif kind == "car_irrelevant":
            self.env = hl_car_irrelevant(&self.model.car)
        elif kind == "car_4d":
            self.env = hl_car_4d(&self.model.car)
        elif kind == "car_twin":
            self.env = hl_car_twin(&self.model.car)
        elif kind == "cart_pole":
            self.env = hl_cart_pole_twin(&self.model.cart_pole)
        elif kind == "acrobot":
            self.env = hl_acrobot_twin(&self.model.acrobot)
        elif kind == "pendulum":
            self.env = hl_pendulum_twin(&self.model.pendulum)
        elif kind == "puddles":
            self.env = hl_puddle_world(&self.model.puddles)
        else:
            raise ValueError(f"there is no task of the kind {kind!r}")
        self.configure(fields)

    def __reduce__(self):
        return ControlTask, (self.kind, self.fields)

    def configure(self, dict fields not None):
        """Replaces the model in place, so that the table stays valid."""
        if self.kind == "cart_pole":
            self.model.cart_pole = fields
        elif self.kind == "acrobot":
            self.model.acrobot = fields
        elif self.kind == "pendulum":
            self.model.pendulum = fields
        elif self.kind == "puddles":
            self.model.puddles = fields
        else:
            self.model.car = fields
        self.fields = fields
