"""The owner of a C agent of the CAPI family."""

from libc.stdint cimport int32_t, int64_t, uint32_t

from holler._c cimport c_bool, copy_into, hl_rng, hl_rng_seed, hl_status
from holler._status cimport check, poll
from holler.runtime._core cimport Core, hl_agent, to_array
from holler.baselines.finite._mdp cimport Mdp, hl_mdp
from holler.index._casebase cimport hl_match

import numpy as np

from holler.runtime import spaces


cdef extern from "baselines/finite/capi.h" nogil:
    const double HL_OUT_OF_REACH

    ctypedef enum hl_retrieval:
        HL_BY_PROJECTION
        HL_BY_MANHATTAN
        HL_BY_LANDMARKS

    ctypedef struct hl_capi_settings:
        hl_retrieval retrieval
        int32_t reach, step_limit
        double gamma, epsilon, horizon, learning_rate
        c_bool learns_model, surveys, online, backs_up_guesses

    ctypedef struct hl_schedule:
        int64_t idle, seeking, backoff

    ctypedef struct hl_node:
        int32_t state, parent, action
        double cost, reward, discount
        c_bool terminal, expanded

    ctypedef struct integers:  # an HL_ARRAY, whose type has no name in C
        int32_t *at
        size_t size

    ctypedef struct hl_search:
        hl_node *nodes "nodes.at"
        size_t n_nodes "nodes.size"

    ctypedef struct hl_capi:
        hl_capi_settings settings
        hl_mdp *mdp
        hl_status (*poll)() except -1 nogil
        hl_rng rng
        double *values "cases.values.at"
        integers case_states, episode
        void *records "records.at"
        c_bool explored, earned, ventured, sought
        hl_schedule schedule
        double lowest_reward
        const int32_t *landmarks
        const double *embedding
        int32_t n_landmarks
        hl_search search

    hl_status hl_reserve(integers *array, size_t count)
    hl_status hl_search_from(hl_search *, hl_mdp *, int32_t root, int32_t expansions, double gamma)
    hl_status hl_capi_start(hl_capi *capi, hl_agent *table)
    void hl_capi_free(hl_capi *capi)
    hl_status hl_capi_cover(hl_capi *capi)
    hl_status hl_capi_find(hl_capi *capi, const double *obs, int32_t *state)
    hl_status hl_capi_store(hl_capi *capi, int32_t state, double value)
    hl_status hl_capi_estimate(hl_capi *capi, int32_t state, c_bool learning, double *value)
    hl_status hl_capi_neighbours(hl_capi *, int32_t state, const hl_match **, int32_t *count)
    double hl_capi_floor(const hl_capi *capi)

RETRIEVALS = {
    "projection": HL_BY_PROJECTION, "manhattan": HL_BY_MANHATTAN, "compiled": HL_BY_LANDMARKS
}
cdef object RECORD = np.dtype(
    [
        ("case", np.int32), ("visits", np.int32), ("revisions", np.int32),
        ("consulted", bool), ("noisy", bool), ("tried", bool),
    ],
    align=True,
)


cdef class CapiCore(Core):
    """Takes the fields of ``hl_capi_settings`` in a dict."""

    cdef hl_capi c
    cdef readonly Mdp mdp
    cdef const int32_t[::1] landmarks
    cdef const double[:, ::1] embedding

    def __cinit__(self, Mdp mdp not None, settings, lowest_reward, compiled, uint32_t seed):
        self.c.settings = settings
        if self.c.settings.retrieval == HL_BY_LANDMARKS:
            landmarks, costs = compiled
            if self.c.settings.learns_model or mdp.c.ask != NULL or len(costs) != len(mdp):
                raise ValueError("landmarks need the whole model")
            self.landmarks, self.embedding = landmarks, np.minimum(costs, HL_OUT_OF_REACH)
            self.c.landmarks, self.c.n_landmarks = &self.landmarks[0], len(landmarks)
            self.c.embedding = &self.embedding[0, 0]
        self.mdp, self.c.mdp, self.c.poll = mdp, &mdp.c, poll
        self.c.lowest_reward = lowest_reward
        self.generator = &self.c.rng
        hl_rng_seed(self.generator, seed)
        check(hl_capi_start(&self.c, &self.table))

    def __dealloc__(self):
        hl_capi_free(&self.c)

    @property
    def floor(self):
        """The value of a state of which nothing is known."""
        return hl_capi_floor(&self.c)

    def cases(self):
        """The state of each case, and its value."""
        size = self.c.case_states.size
        return (
            to_array(self.c.case_states.at, size, np.int32),
            to_array(self.c.values, size, float),
        )

    def consulted_states(self):
        """Whether learning has read each state's outcomes from the model."""
        return self.records()["consulted"]

    def exchange(self, io):
        """Save, or load into a new core, all but the model, through a ``stored.Exchange``."""
        cdef hl_capi *c = &self.c
        records, (states, values), known = self.records(), self.cases(), (0, len(self.mdp) - 1)
        for name in RECORD.names[1:]:  # the cases are numbered as they are stored
            column = records[name].view(np.uint8) if RECORD[name] == bool else records[name]
            records[name] = io(name, column, within=(0, 2**31))
        states = io("case_states", states, None, within=known)
        values = io("case_values", values, len(states))
        episode = to_array(c.episode.at, c.episode.size, np.int32)
        episode = io("episode", episode, None, within=known)
        flags = io("episode_flags", np.uint8([c.explored, c.earned, c.ventured, c.sought]))
        c.explored, c.earned, c.ventured, c.sought = flags.astype(bool).tolist()
        c.schedule.idle, c.schedule.seeking, c.schedule.backoff = io(
            "schedule", to_array(&c.schedule, 3, np.int64), within=(0, 2**60))
        c.lowest_reward, = io("lowest_reward", [c.lowest_reward], within=(-spaces.LARGEST, 0))
        self.rng = io("rng", self.rng)
        if not io.loading:
            return

        copy_into(c.records, records)
        for state, value in zip(states.tolist(), values.tolist()):
            check(hl_capi_store(c, state, value))
        check(hl_reserve(&c.episode, len(episode)))
        copy_into(c.episode.at, episode)
        c.episode.size = len(episode)

    def estimate(self, const double[::1] obs):
        """The value that retrieval and reuse give an observation."""
        cdef int32_t state = self.find(obs)
        cdef double value = self.floor
        if state >= 0:
            check(hl_capi_estimate(&self.c, state, False, &value))
        return value

    def project(self, const double[::1] obs):
        """The nodes of a projection, each a dict of the fields of ``hl_node``."""
        cdef int32_t state = self.find(obs)
        if state < 0:
            return []
        cdef const hl_capi_settings *s = &self.c.settings
        check(hl_search_from(&self.c.search, self.c.mdp, state, s.reach, s.gamma))
        return [self.c.search.nodes[i] for i in range(self.c.search.n_nodes)]

    def neighbours(self, const double[::1] obs):
        """The (case, distance) of each case that Manhattan or landmark retrieval finds."""
        cdef int32_t count = 0, state = self.find(obs)
        cdef const hl_match *matches = NULL
        if state >= 0 and self.c.settings.retrieval != HL_BY_PROJECTION:
            check(hl_capi_neighbours(&self.c, state, &matches, &count))
        return [(matches[i].index, matches[i].distance) for i in range(count)]

    cdef int32_t find(self, const double[::1] obs) except -2:
        cdef int32_t state
        if obs.shape[0] != self.table.obs_dim:
            raise ValueError("the observation does not fit the model")
        check(hl_capi_find(&self.c, &obs[0], &state))
        return state

    cdef object records(self):
        check(hl_capi_cover(&self.c))
        return to_array(self.c.records, len(self.mdp), RECORD)
