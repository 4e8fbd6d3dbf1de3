"""The owner of a C agent. Each agent's own module subclasses ``Core`` and fills in its table.

``BaseAgent`` checks the values that come here, and lets one thread in at a time.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from holler._status cimport check

import numpy as np


cdef class Core:
    """Calls an agent's table on arrays.

    Acting and observing keep the GIL, since getting it back from a busy thread takes 5 ms.
    """

    @property
    def n_actions(self):
        return self.table.n_actions

    @property
    def rng(self):
        """The words of the agent's generator."""
        require(self.generator != NULL)
        return rng_to_array(self.generator)

    @rng.setter
    def rng(self, words):
        require(self.generator != NULL)
        rng_from_array(self.generator, words)

    @property
    def rows(self):
        """The transitions that the agent has stored."""
        require(self.experience != NULL)
        return experience_rows(self.experience)

    def act(self, const double[::1] obs, const uint8_t[::1] mask):
        """Choose an action while learning."""
        require(obs.shape[0] == self.table.obs_dim and mask.shape[0] == self.table.n_actions)
        action = np.empty(self.table.action_dim)
        cdef double[::1] out = action
        check(self.table.act(self.table.self, &obs[0], &mask[0], &out[0]))
        return action

    def q_values(self, const double[:, ::1] obs, const uint8_t[:, ::1] masks):
        """Value each action at each row of ``obs``."""
        return self.consult(obs, masks, False)

    def greedy(self, const double[:, ::1] obs, const uint8_t[:, ::1] masks):
        """The greedy action at each row of ``obs``."""
        return self.consult(obs, masks, True)

    cdef hl_agent *consulted(self):
        """The table that ``q_values`` and ``greedy`` ask."""
        return &self.table

    cdef object consult(self, const double[:, ::1] obs, const uint8_t[:, ::1] masks, bint acting):
        cdef hl_agent *agent = self.consulted()
        require(obs.shape[1] == agent.obs_dim and masks.shape[1] == agent.n_actions)
        require(obs.shape[0] == masks.shape[0])
        answers = np.empty((obs.shape[0], agent.action_dim if acting else agent.n_actions))
        cdef double[:, ::1] out = answers
        cdef double[::1] q = np.empty(agent.n_actions)
        cdef Py_ssize_t i
        for i in range(obs.shape[0]):
            with nogil:
                if acting:
                    status = hl_act_greedily(agent, &obs[i, 0], &masks[i, 0], &q[0], &out[i, 0])
                else:
                    status = agent.q_values(agent.self, &obs[i, 0], &masks[i, 0], &out[i, 0])
            check(status)
            PyErr_CheckSignals()
        return answers

    def feed(self, const double[:, ::1] rows):
        """Learn from rows laid out as in ``experience.h``, which a run has already counted."""
        for i in range(rows.shape[0]):
            self.learn_from(rows[i])

    cdef int learn_from(self, const double[::1] row) except -1:
        """Once the agent has the row, no Ctrl-C is raised before the caller can count it."""
        cdef int obs_dim = self.table.obs_dim, outcome = 2 * obs_dim + self.table.action_dim
        require(row.shape[0] == outcome + 3)
        cdef bytes all_allowed = b"\1" * self.table.n_actions
        cdef hl_transition t
        t.obs, t.next_obs, t.action = &row[0], &row[obs_dim], &row[2 * obs_dim]
        t.reward, t.next_mask = row[outcome], all_allowed
        t.terminated, t.truncated = row[outcome + 1] != 0, row[outcome + 2] != 0
        PyErr_CheckSignals()
        return check(self.table.observe(self.table.self, &t))


cdef int require(bint sizes_fit) except -1:
    if not sizes_fit:
        raise ValueError("the arrays are not of this agent's sizes")
    return 0


cdef object to_array(const void *data, object shape, object dtype):
    """Copy C memory into a new array."""
    array = np.empty(shape, dtype)
    cdef uint8_t[::1] raw = array.reshape(-1).view(np.uint8)
    if raw.shape[0]:
        memcpy(&raw[0], data, raw.shape[0])
    return array


cdef object experience_rows(const hl_experience *store):
    return to_array(store.rows.at, (hl_experience_size(store), hl_experience_width(store)), float)


cdef object rng_to_array(const hl_rng *rng):
    return to_array(rng.s, 4, np.uint64)


cdef int rng_from_array(hl_rng *rng, object words) except -1:
    cdef const uint64_t[::1] view = words
    require(view.shape[0] == 4)
    memcpy(rng.s, &view[0], sizeof(rng.s))
    return 0
