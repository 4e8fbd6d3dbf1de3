"""The owner of a C Sarsa agent."""

from libc.stdint cimport int32_t, uint32_t, uint64_t

from holler._c cimport address, c_bool, copy_into, hl_rng, hl_rng_seed, hl_status
from holler._status cimport check
from holler.runtime._core cimport (
    Core, hl_agent, hl_doubles, hl_experience, hl_experience_clear, to_array
)
from holler.baselines._projection cimport as_projection, hl_projection

import numpy as np

from holler.runtime.rows import exchange_rows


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
        self.generator, self.experience = &self.agent.rng, &self.agent.experience
        hl_rng_seed(self.generator, seed)
        self.agent.remembering = True

    def __dealloc__(self):
        hl_sarsa_free(&self.agent)

    def forget(self):
        """Keep no transitions from now on."""
        self.agent.remembering = False
        hl_experience_clear(&self.agent.experience)

    def exchange(self, io):
        """Save, or load into a new core, through a ``stored.Exchange``."""
        cdef hl_sarsa *agent = &self.agent
        cdef size_t n = agent.n_tiles, n_eligible = agent.traces.size
        keys = io("keys", to_array(agent.keys, n, np.uint64), None)
        weights = io("weights", to_array(agent.weights.at, (n, self.n_actions), float), len(keys))
        eligible = io("eligible", to_array(agent.eligible, n_eligible, np.int32), None)
        traces = io(
            "traces", to_array(agent.traces.at, n_eligible, float), len(eligible), within=(0, 1))
        rows = exchange_rows(io, self.rows, self.n_actions)
        # These three are empty until they mean something.
        prior = io("prior", to_array(&agent.prior, <int>agent.started, float), None)
        error = io("open_error", to_array(&agent.open_error, <int>agent.open, float), None)
        shape = <int>agent.open, self.table.obs_dim
        open_obs = io("open_obs", to_array(agent.open_obs, shape, float), len(error))
        agent.settings.epsilon = io("epsilon", agent.settings.epsilon, within=(0, 1))
        agent.remembering = io("remembering", bool(agent.remembering))
        self.rng = io("rng", self.rng)
        if not io.loading:
            return

        check(hl_sarsa_restore(
            agent, len(keys), <uint64_t *>address(keys), <double *>address(weights),
            len(eligible), <int32_t *>address(eligible), <double *>address(traces)))
        agent.started, agent.open = len(prior) > 0, len(error) > 0
        if agent.started:
            agent.prior = prior[0]
        if agent.open:
            agent.open_error = error[0]
            copy_into(agent.open_obs, open_obs[0])
        if agent.remembering:
            check(hl_reserve(&agent.experience.rows, rows.size))
            agent.experience.rows.size = rows.size
            copy_into(agent.experience.rows.at, rows)
