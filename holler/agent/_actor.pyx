"""What acts between two plans, as in ``actor.h``. Callers pass arrays of the right sizes."""

from libc.stdint cimport uint8_t, uint32_t

from holler._c cimport address, c_bool, hl_rng
from holler.agent.planners._graph cimport Lookahead, hl_lookahead
from holler.agent.planners._policy cimport Policy, hl_policy, hl_wander
from holler.model._networks cimport HL_MAX_FEATURES
from holler.runtime._core cimport Core, hl_agent, hl_experience, hl_experience_clear, to_array

import numpy as np


cdef extern from "agent/actor.h" nogil:
    ctypedef struct hl_on_graph:
        const hl_lookahead *greedy
        const hl_lookahead *explorer
        const void *stand_ins
        double epsilon

    ctypedef struct hl_on_networks:
        const hl_policy *greedy
        const hl_policy *explorer
        const void *least
        const void *most
        const void *tried

    ctypedef struct hl_actor:
        hl_agent table
        hl_rng rng
        hl_experience experience
        const void *low
        const void *high
        c_bool discrete, whole
        hl_on_graph graph
        hl_on_networks networks
        hl_wander wander

    void hl_actor_start(hl_actor *, uint32_t seed)


cdef class Actor(Core):
    """Stores transitions, and acts on the latest plan."""

    cdef hl_actor c
    cdef object space, plan  # keep alive what C points to

    def __cinit__(self, int obs_dim, actions, uint32_t seed):
        low, high, grid = actions.low - actions.start, actions.high - actions.start, actions.grid
        self.space = low, high, grid
        self.c.low, self.c.high = address(low), address(high)
        self.c.discrete, self.c.whole = actions.discrete, actions.space.dtype.kind != "f"
        self.c.table.obs_dim, self.c.table.action_dim = obs_dim, actions.size
        self.c.table.n_actions = max(actions.choices, 1)
        self.c.table.grid = <const double *>address(grid)
        hl_actor_start(&self.c, seed)
        self.table, self.generator, self.experience = self.c.table, &self.c.rng, &self.c.experience

    def __dealloc__(self):
        hl_experience_clear(&self.c.experience)

    def follow_graph(
        self, Lookahead greedy not None, Lookahead explorer not None, stand_ins, double epsilon
    ):
        self.c.graph = hl_on_graph(&greedy.c, &explorer.c, address(stand_ins), epsilon)
        self.c.networks = hl_on_networks(NULL, NULL, NULL, NULL, NULL)
        self.plan = greedy, explorer, stand_ins

    def follow_networks(
        self, Policy greedy not None, Policy explorer not None, least, most,
        const uint8_t[::1] tried, int hold, float spread,
    ):
        self.c.networks = hl_on_networks(
            &greedy.c, &explorer.c, address(least), address(most), address(tried))
        self.c.graph = hl_on_graph(NULL, NULL, NULL, 0)
        self.c.wander.hold, self.c.wander.spread = hold, spread
        self.plan = greedy, explorer, least, most, tried

    def exchange(self, io):
        """Save or load the state of exploration."""
        self.rng = io("rng", self.rng)
        self.c.wander.age = io("noise_age", int(self.c.wander.age), within=(0, 1000))
        cdef const float[::1] noise = io(
            "noise", to_array(self.c.wander.noise, HL_MAX_FEATURES, np.float32), within=(-1e6, 1e6))
        for i in range(HL_MAX_FEATURES):
            self.c.wander.noise[i] = noise[i]
