"""The owner of an environment's model, and one running copy of it."""

from cpython.number cimport PyNumber_Index
from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport isfinite
from libc.stdint cimport uint8_t

from holler._c cimport address, hl_rng, hl_rng_seed, hl_step
from holler._status cimport check

import numpy as np
from gymnasium.error import ResetNeeded


def seed_generators(seeds):
    """One generator's four words for each seed, as NumPy's SeedSequence gives them."""
    words = np.empty((len(seeds), 4), np.uint64)
    cdef hl_rng *rng = <hl_rng *>address(words)
    cdef Py_ssize_t i
    for i, seed in enumerate(seeds):
        if 0 <= seed < 2**32:
            hl_rng_seed(&rng[i], seed)
        else:
            words[i] = np.random.SeedSequence(seed).generate_state(4, np.uint64)
    return words


cdef class Task:
    """An environment's constant model. A subclass fills `env`, and defines `__reduce__`."""

    @property
    def table(self):
        return PyCapsule_New(&self.env, "holler.env", NULL)

    def checked_states(self, states, tuple leading):
        """A float64 copy of `states`, if it has the shape `leading` of states of this task."""
        shape = (*leading, self.env.state_dim)
        try:
            result = np.array(states, np.float64, order="C")
        except (TypeError, ValueError):
            raise ValueError(f"the state must be numbers, not {states!r}") from None
        if result.shape != shape:
            raise ValueError(f"the state must have shape {shape}, not {result.shape}")

        rows = result.reshape(-1, self.env.state_dim)
        cdef const double *first = <double *>address(rows)
        cdef Py_ssize_t i
        for i in range(len(rows)):
            if not self.env.contains(self.env.model, first + i * self.env.state_dim):
                raise ValueError(f"the state {rows[i].tolist()} is not one of this task's")
        return result


cdef class Simulator:
    """One copy of a task: its state and its generator."""

    cdef Task task
    cdef object dtype
    cdef bint masked
    cdef readonly bint started
    cdef readonly object state, generator
    cdef object obs, mask
    cdef double *state_data
    cdef hl_rng *rng
    cdef hl_step out

    def __cinit__(self, Task task not None, shape, dtype, bint masked):
        self.task, self.dtype, self.masked = task, np.dtype(dtype), masked
        self.state = np.zeros(task.env.state_dim)
        self.generator = np.random.SeedSequence().generate_state(4, np.uint64)
        self.obs = np.zeros(task.env.obs_dim).reshape(shape)
        self.mask = np.ones(task.env.n_actions, np.int8)
        self.state_data = <double *>address(self.state)
        self.rng = <hl_rng *>address(self.generator)
        self.out.obs = <double *>address(self.obs)
        self.out.mask = <uint8_t *>address(self.mask)

    def __reduce__(self):
        progress = {"state": self.state if self.started else None, "generator": self.generator}
        return Simulator, (self.task, self.obs.shape, self.dtype, self.masked), progress

    def __setstate__(self, progress):
        self.generator[:] = progress["generator"]
        if progress["state"] is not None:
            self.place(progress["state"])

    def place(self, state):
        self.state[:] = self.task.checked_states(state, ())
        self.started = True

    def reset(self, Task task not None):
        """Starts as `task` does, which is this one or differs from it only in its parameters."""
        check(task.env.reset(task.env.model, self.state_data, self.rng, &self.out))
        self.started = True
        return self.obs.astype(self.dtype), self.info()

    def show(self):
        check(self.task.env.show(self.task.env.model, self.state_data, self.rng, &self.out))
        return self.obs.astype(self.dtype), self.info()

    def step(self, action):
        if not self.started:
            raise ResetNeeded("call reset() before step()")
        cdef int choices = self.task.env.n_actions
        cdef double value = discrete(action, choices) if choices else continuous(action)
        check(self.task.env.step(self.task.env.model, self.state_data, self.rng, &value, &self.out))
        return self.obs.astype(self.dtype), self.out.reward, self.out.terminated, False, self.info()

    cdef dict info(self):
        return {"action_mask": self.mask.copy()} if self.masked else {}


cdef double discrete(action, int choices) except -1:
    cdef long long index
    try:
        index = PyNumber_Index(action)
    except (TypeError, OverflowError):
        index = -1
    if not 0 <= index < choices:
        raise ValueError(f"the action {action!r} is not an integer from 0 to {choices - 1}")
    return index


cdef double continuous(action) except? -1:
    cdef double value
    try:
        value = np.asarray(action).item()
        if isfinite(value):
            return value
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"the action {action!r} is not one finite number")
