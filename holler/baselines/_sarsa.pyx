"""The owner of a C Sarsa agent."""

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy

from holler._c cimport c_bool, hl_rng, hl_rng_seed, hl_status
from holler._status cimport check
from holler.runtime._core cimport (
    Core,
    experience_rows,
    hl_agent,
    hl_doubles,
    hl_experience,
    hl_experience_clear,
    rng_from_array,
    rng_to_array,
    to_array,
)
from holler.baselines._projection cimport as_projection, hl_projection

import numpy as np


cdef extern from "baselines/sarsa.h" nogil:
    ctypedef struct hl_sarsa_settings:
        int32_t n_actions, tilings, max_tiles
        double alpha, gamma, trace_decay "lambda", epsilon, epsilon_decay, horizon

    ctypedef struct hl_sarsa:
        hl_sarsa_settings settings
        hl_rng rng
        uint64_t *keys "tiles.numbers.keys.at"
        size_t n_tiles "tiles.numbers.keys.size"
        int32_t *eligible "eligible.at"
        hl_doubles weights, traces
        c_bool started, open, remembering
        double open_error, prior
        double *open_obs
        hl_experience experience

    hl_status hl_sarsa_init(
        hl_sarsa *, const hl_sarsa_settings *, const hl_projection *, hl_agent *)
    hl_status hl_reserve(hl_doubles *, size_t)
    void hl_sarsa_free(hl_sarsa *)
    hl_status hl_sarsa_restore(
        hl_sarsa *, size_t, const uint64_t *, const double *, size_t, const int32_t *,
        const double *)


cdef class SarsaCore(Core):
    """Sarsa over the unit tiles of ``matrix @ (obs - origin)``."""

    cdef hl_sarsa agent
    cdef readonly object matrix, origin

    def __cinit__(self, hl_sarsa_settings settings, matrix, origin, uint32_t seed):
        self.matrix, self.origin = matrix, origin
        cdef hl_projection projection = as_projection(matrix, origin)
        check(hl_sarsa_init(&self.agent, &settings, &projection, &self.table))
        hl_rng_seed(&self.agent.rng, seed)
        self.agent.remembering = True

    def __dealloc__(self):
        hl_sarsa_free(&self.agent)

    @property
    def rows(self):
        """The transitions so far, unless they have been forgotten."""
        return experience_rows(&self.agent.experience)

    @rows.setter
    def rows(self, const double[:, ::1] rows):
        cdef hl_doubles *kept = &self.agent.experience.rows
        check(hl_reserve(kept, rows.shape[0] * rows.shape[1]))
        kept.size = rows.shape[0] * rows.shape[1]
        if kept.size:
            memcpy(kept.at, &rows[0, 0], kept.size * sizeof(double))

    @property
    def rng(self):
        return rng_to_array(&self.agent.rng)

    @rng.setter
    def rng(self, words):
        rng_from_array(&self.agent.rng, words)

    def forget(self):
        """Keep no transitions from now on."""
        self.agent.remembering = False
        hl_experience_clear(&self.agent.experience)

    def state(self):
        """What ``restore`` takes."""
        cdef hl_sarsa *agent = &self.agent
        return {
            "keys": to_array(agent.keys, agent.n_tiles, np.uint64),
            "weights": to_array(agent.weights.at, (agent.n_tiles, self.n_actions), float),
            "eligible": to_array(agent.eligible, agent.traces.size, np.int32),
            "traces": to_array(agent.traces.at, agent.traces.size, float),
            "open_obs": to_array(agent.open_obs, (<int>agent.open, self.table.obs_dim), float),
            "open_error": to_array(&agent.open_error, <int>agent.open, float),
            "remembering": np.array(agent.remembering, bool),
            "prior": to_array(&agent.prior, <int>agent.started, float),
            "epsilon": np.array(agent.settings.epsilon),
        }

    def restore(
        self,
        const uint64_t[::1] keys,
        const double[:, ::1] weights,
        const int32_t[::1] eligible,
        const double[::1] traces,
        const double[:, ::1] open_obs,
        const double[::1] open_error,
        const double[::1] prior,
        double epsilon,
    ):
        """Give a new core a saved state, whose shapes the caller has checked."""
        cdef size_t n_tiles = keys.shape[0], n_eligible = eligible.shape[0]
        check(hl_sarsa_restore(
            &self.agent,
            n_tiles, &keys[0] if n_tiles else NULL, &weights[0, 0] if n_tiles else NULL,
            n_eligible, &eligible[0] if n_eligible else NULL, &traces[0] if n_eligible else NULL,
        ))
        self.agent.settings.epsilon = epsilon
        self.agent.started = prior.shape[0] > 0
        if self.agent.started:
            self.agent.prior = prior[0]
        self.agent.open = open_error.shape[0] > 0
        if self.agent.open:
            self.agent.open_error = open_error[0]
            for i in range(self.table.obs_dim):
                self.agent.open_obs[i] = open_obs[0, i]
