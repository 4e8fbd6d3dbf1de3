"""The owner of a finite model in C. No number that could index outside it gets in."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from holler._c cimport HL_OK, address, hl_env, hl_status
from holler._status cimport check
from holler.runtime._core cimport to_array
from holler.index._casebase cimport hl_keys_at, hl_keys_find

import numpy as np

OUTCOME = np.dtype(
    [("next", np.int32), ("terminal", bool), ("probability", float), ("reward", float)], align=True
)


cdef class Mdp:
    """States, numbered as they are added, and the outcomes of each action in each."""

    def __cinit__(self, int32_t obs_dim, int32_t n_actions):
        if obs_dim < 1 or n_actions < 1:
            raise ValueError("a model needs observations and actions")
        self.c.states.dim, self.c.n_actions = obs_dim, n_actions

    def __dealloc__(self):
        hl_mdp_free(&self.c)

    def __len__(self):
        return self.c.states.size

    def copy_from(self, table):
        """Take a C environment's exact model, and give its start states; None if it has none."""
        cdef const hl_env *env = <const hl_env *>PyCapsule_GetPointer(table, "holler.env")
        cdef const finite_model *finite = <const finite_model *>env.finite
        if finite == NULL:
            return None
        if len(self) or (env.obs_dim, env.n_actions) != (self.c.states.dim, self.c.n_actions):
            raise ValueError("the environment's model does not fit its spaces")
        check(hl_mdp_copy(&self.c, env))
        return np.array([finite.is_start(env.model, i) for i in range(finite.n_states)], bool)

    def ask_with(self, asker):
        """Have ``asker(mdp, state, flat_obs)`` define each state when it is first needed."""
        self.asker = asker
        self.c.ask, self.c.context = ask, <void *>self

    def find(self, const double[::1] obs):
        """The state of an observation, or -1."""
        if obs.shape[0] != self.c.states.dim:
            raise ValueError("the observation does not fit the model")
        return hl_keys_find(&self.c.states, &obs[0])

    def add(self, const double[::1] obs):
        """The state of an observation, which is added if it is new."""
        cdef int32_t state = self.find(obs)
        if state < 0:
            check(hl_mdp_state(&self.c, &obs[0], &state))
        return state

    def define(self, int32_t first, const int32_t[:, ::1] counts, rows):
        """Set the outcomes of states from ``first`` on: ``counts[state, action]`` rows each."""
        rows, sizes = np.ascontiguousarray(rows, OUTCOME), np.asarray(counts)
        if (
            not 0 <= first <= len(self) - counts.shape[0]
            or counts.shape[1] != self.c.n_actions
            or sizes.min(initial=0) < 0
            or sizes.sum(dtype=np.int64) != rows.size
            or ((rows["next"] < 0) | (rows["next"] >= len(self))).any()
        ):
            raise ValueError("the outcomes do not fit the model's states and actions")
        cdef const hl_outcome *outcome = <const hl_outcome *>address(rows)
        cdef Py_ssize_t i, a
        for i in range(counts.shape[0]):
            check(hl_mdp_define(&self.c, first + i, &counts[i, 0], outcome))
            for a in range(counts.shape[1]):
                outcome += counts[i, a]

    def mark(self, const uint8_t[::1] defined, const int32_t[:, ::1] tries):
        """Put back what ``defined`` and ``tries`` gave."""
        if not defined.shape[0] == tries.shape[0] == len(self) or (
            tries.shape[1] != self.c.n_actions
        ):
            raise ValueError("the marks do not fit the model's states and actions")
        for state in range(tries.shape[0]):
            self.c.defined[state] = defined[state]
            for a in range(tries.shape[1]):
                hl_mdp_span(&self.c, state, a).tries = tries[state, a]

    def states(self):
        """The flat observation of each state."""
        return to_array(self.c.states.vectors, (len(self), self.c.states.dim), float)

    def state(self, int32_t state):
        """The flat observation of one state."""
        if not 0 <= state < len(self):
            raise IndexError(state)
        return to_array(hl_keys_at(&self.c.states, state), self.c.states.dim, float)

    def defined(self):
        """Whether each state's outcomes have been set."""
        return to_array(self.c.defined, len(self), np.uint8)

    def counts(self):
        """How many outcomes each action has in each state."""
        return span_fields(&self.c)[..., 1].copy()

    def tries(self):
        """How many transitions have been counted for each action in each state."""
        return span_fields(&self.c)[..., 3].copy()

    def outcomes(self):
        """Every outcome, by state and then by action."""
        rows = np.empty(self.counts().sum(dtype=np.int64), OUTCOME)
        cdef uint8_t[::1] raw = rows.view(np.uint8)
        cdef size_t i, size, done = 0
        for i in range(<size_t>self.c.states.size * self.c.n_actions):
            size = self.c.spans[i].count * sizeof(hl_outcome)
            if size:
                memcpy(&raw[done], &self.c.outcomes[self.c.spans[i].first], size)
                done += size
        return rows


cdef object span_fields(const hl_mdp *mdp):
    return to_array(mdp.spans, (mdp.states.size, mdp.n_actions, 4), np.int32)


cdef hl_status ask(void *context, int32_t state) except -1 with gil:
    mdp = <Mdp>context
    mdp.asker(mdp, state, mdp.state(state))
    return HL_OK
