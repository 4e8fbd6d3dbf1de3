"""The solver in C. Its callers pass consistent designs, and arrays of the right sizes."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdlib cimport calloc, free

from holler._c cimport address

import numpy as np

from holler.model._identify import RESPONSE as _RESPONSE, struct


cdef extern from "control/loop.h" nogil:
    enum:
        HL_ACTIONS, HL_OUTPUTS, HL_SIGNALS, HL_MEMORY, HL_POINTS, HL_KNOTS, HL_CODES
        HL_FAULTY_READING, HL_STUCK_READING
    ctypedef struct hl_sensor:
        pass
    ctypedef struct hl_actuator:
        pass
    ctypedef struct hl_aim:
        pass
    ctypedef struct hl_pid:
        pass
    ctypedef struct hl_response:
        pass
    ctypedef struct hl_history:
        pass
    ctypedef struct hl_design:
        int actions
    ctypedef struct hl_state:
        int culprit, has_move
        double move[HL_ACTIONS]
    ctypedef struct hl_trial:
        Py_ssize_t samples
        int width, aims
        const double *targets
        const double *loads
        double *readings
        double *actions
    void hl_reset(hl_state *)
    int hl_override(const hl_design *, hl_state *, const double *)
    int hl_control(const hl_design *, hl_state *, const double *, const double *)
    int hl_close_loop(
        const hl_design *, hl_state *, const hl_pid *, int, const hl_response *, hl_history *,
        const hl_trial *,
    )

ACTIONS, OUTPUTS, SIGNALS, MEMORY = HL_ACTIONS, HL_OUTPUTS, HL_SIGNALS, HL_MEMORY
POINTS, KNOTS = HL_POINTS, HL_KNOTS
FAULTY_READING, STUCK_READING = HL_FAULTY_READING, HL_STUCK_READING

_INT = ("i",)
_SENSOR = struct(sizeof(hl_sensor), place=_INT, centre=(), scale=(), leap=())
_ACTUATOR = struct(
    sizeof(hl_actuator), centre=(), scale=(), low=(), high=(), rate=(), usual=(), effort=(),
    output=_INT, input=_INT,
)
_AIM = struct(
    sizeof(hl_aim), target=_INT, lead=_INT, least=(), most=(), floor=(), ceiling=(), pace=(),
    span=(), margin=(), grain=(), flicker=(),
)
PID = struct(sizeof(hl_pid), output=_INT, action=_INT, gain=(), integral=(), derivative=())
DESIGN = struct(
    sizeof(hl_design), actions=_INT, signals=_INT, outputs=_INT, hold=_INT,
    times=("i", POINTS + 1), knots=("i", KNOTS + 1), pace=(), damping=(), caution=(),
    codes=("f", HL_CODES), actuator=(_ACTUATOR, ACTIONS), disturbance=(_SENSOR, SIGNALS),
    sensor=(_SENSOR, OUTPUTS), aim=(_AIM, OUTPUTS), response=(_RESPONSE, OUTPUTS),
)


cdef class Solver:
    """A design, and the state of one loop that runs it."""

    cdef hl_state *state
    cdef const hl_design *c
    cdef readonly object design

    def __cinit__(self, design):
        self.design, self.c = design, <const hl_design *>address(design)
        self.state = <hl_state *>calloc(1, sizeof(hl_state))
        if self.state == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.state)

    def __reduce__(self):
        return Solver, (self.design,), (<char *>self.state)[:sizeof(hl_state)]

    def __setstate__(self, bytes state):
        cdef unsigned char[::1] own = <unsigned char[:sizeof(hl_state)]><unsigned char *>self.state
        np.asarray(own)[:] = np.frombuffer(state, np.uint8)

    @property
    def culprit(self):
        return self.state.culprit

    @property
    def move(self):
        """The last move, or None."""
        return [self.state.move[i] for i in range(self.c.actions)] if self.state.has_move else None

    def reset(self):
        hl_reset(self.state)

    def applied(self, const double[::1] actions):
        return hl_override(self.c, self.state, &actions[0])

    def step(self, const double[::1] readings, const double[::1] targets):
        return hl_control(self.c, self.state, &readings[0], &targets[0])

    def close_loop(
        self, pids, plant, const double[:, ::1] targets, const double[:, ::1] loads,
        double[:, ::1] readings, double[:, ::1] actions,
    ):
        """Fill in the readings and actions, and return the solver's status."""
        cdef hl_trial trial = hl_trial(
            targets.shape[0], readings.shape[1], targets.shape[1], &targets[0, 0], &loads[0, 0],
            &readings[0, 0], &actions[0, 0],
        )
        cdef const hl_pid *loops = <const hl_pid *>address(pids)
        cdef const hl_response *responses = <const hl_response *>address(plant)
        cdef hl_history *history = <hl_history *>calloc(1, sizeof(hl_history))
        if history == NULL:
            raise MemoryError
        status = hl_close_loop(self.c, self.state, loops, len(pids), responses, history, &trial)
        free(history)
        PyErr_CheckSignals()
        return status
