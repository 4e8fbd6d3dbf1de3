"""The owner of a C Q-learning agent."""

from libc.stdint cimport int32_t, uint32_t

from holler._c cimport copy_into, hl_rng, hl_rng_seed, hl_status
from holler._status cimport check
from holler.runtime._core cimport Core, hl_agent, to_array
from holler.index._casebase cimport hl_keys

import numpy as np

from holler.baselines.finite.tabular import exchange_states


cdef extern from "baselines/finite/q_learning.h" nogil:
    ctypedef struct hl_q_learning:
        hl_keys states
        int32_t n_actions
        double gamma, epsilon, learning_rate
        hl_rng rng
        void *entries "entries.at"

    hl_status hl_q_learning_start(hl_q_learning *agent, hl_agent *table)
    hl_status hl_q_learning_state(hl_q_learning *agent, const double *obs, int32_t *state)
    void hl_q_learning_free(hl_q_learning *agent)

cdef object ENTRY = np.dtype(
    [
        ("value", float), ("reward", float), ("next", np.int32), ("tries", np.int32),
        ("noisy", bool), ("masked", bool),
    ],
    align=True,
)


cdef class QLearningCore(Core):
    """A table with an ``ENTRY`` for each action in each state seen."""

    cdef hl_q_learning c

    def __cinit__(self, obs_dim, n_actions, gamma, epsilon, learning_rate, uint32_t seed):
        self.c.states.dim, self.c.n_actions = obs_dim, n_actions
        self.c.gamma, self.c.epsilon, self.c.learning_rate = gamma, epsilon, learning_rate
        self.generator = &self.c.rng
        hl_rng_seed(self.generator, seed)
        check(hl_q_learning_start(&self.c, &self.table))

    def __dealloc__(self):
        hl_q_learning_free(&self.c)

    def exchange(self, io):
        """Save, or load into a new core, through a ``stored.Exchange``."""
        cdef int32_t state, size = self.c.states.size
        cdef const double[:, ::1] states = exchange_states(
            io, to_array(self.c.states.vectors, (size, self.c.states.dim), float))
        entries = to_array(self.c.entries, (size, self.c.n_actions), ENTRY)
        entries = io.records(entries, len(states), tries=(0, 1e300))
        self.rng = io("rng", self.rng)
        if not io.loading:
            return
        for i in range(states.shape[0]):
            check(hl_q_learning_state(&self.c, &states[i, 0], &state))
            if state != i:
                raise ValueError("a state is listed twice")
        copy_into(self.c.entries, entries)
