"""What acts between two plans, as in ``actor.h``. Callers pass arrays of the right sizes."""

from libc.stdint cimport int32_t, uint8_t, uint32_t

from holler._c cimport address, c_bool, hl_rng
from holler.agent.planners._graph cimport Lookahead, hl_lookahead
from holler.agent.planners._policy cimport Policy, hl_policy, hl_wander
from holler.model._networks cimport HL_MAX_FEATURES
from holler.runtime._core cimport (
    Core,
    hl_agent,
    hl_experience,
    hl_experience_clear,
    hl_experience_size,
    hl_experience_width,
    require,
    to_array,
)

import numpy as np


cdef extern from "agent/actor.h" nogil:
    enum: HL_WIDEST, HL_DEPTH, HL_MAX_ACTION

    ctypedef struct hl_remembered:
        int32_t source, lag

    void hl_recall(
        const hl_remembered *, int32_t count, int32_t size, const double *const *past,
        int32_t known, const double *obs, double *wide)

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
        hl_agent table, widened
        const hl_remembered *memory
        hl_rng rng
        hl_experience experience
        const void *low
        const void *high
        c_bool discrete, whole
        hl_on_graph graph
        hl_on_networks networks
        hl_wander wander

    void hl_actor_start(hl_actor *, uint32_t seed)

WIDEST, DEPTH = HL_WIDEST, HL_DEPTH
REMEMBERED = np.dtype(
    [(name, "i4") for name in ("source", "lag", "is_label")]
    + [(name, "f8") for name in ("label", "period", "leap", "blank")],
    align=True,
)


def recall(
    table, const double[:, ::1] steps, const Py_ssize_t[:] latest, const Py_ssize_t[:] known,
    const double[:, ::1] observations,
):
    """Widen each observation with the ``known`` rows of ``steps`` that end at its ``latest``."""
    cdef int count = len(table), size = observations.shape[1], depth, back
    cdef const hl_remembered *memory = <const hl_remembered *>address(table)
    cdef const double *past[HL_DEPTH]
    cdef Py_ssize_t i
    for i in range(count):
        require(memory[i].source < steps.shape[1])
    widened = np.empty((observations.shape[0], size + count))
    cdef double[:, ::1] out = widened
    for i in range(observations.shape[0]):
        depth = min(known[i], HL_DEPTH)
        for back in range(depth):
            past[back] = &steps[latest[i] - back, 0]
        hl_recall(memory, count, size, past, depth, &observations[i, 0], &out[i, 0])
    return widened


cdef class Actor(Core):
    """Stores transitions, and acts on the latest plan."""

    cdef hl_actor c
    cdef object space, plan, memory  # keep alive what C points to
    cdef object next_memory

    def __cinit__(self, int obs_dim, actions, uint32_t seed):
        low, high, grid = actions.low - actions.start, actions.high - actions.start, actions.grid
        require(obs_dim <= HL_WIDEST and actions.size <= HL_MAX_ACTION)
        self.next_memory = np.empty(0, REMEMBERED)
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

    cdef hl_agent *consulted(self):
        return &self.c.widened

    @property
    def stored(self):
        """The number of ``rows``."""
        return hl_experience_size(&self.c.experience)

    def take(self, const Py_ssize_t[:] wanted):
        """Some of ``rows``, without a copy of the others."""
        cdef Py_ssize_t count = self.stored, width = hl_experience_width(&self.c.experience)
        return np.asarray(<double[:count, :width]>self.c.experience.rows.at)[np.asarray(wanted)]

    def remember(self, table):
        """Name the memory of the next plan. They take effect together, whenever Ctrl-C comes."""
        require(self.c.table.obs_dim + len(table) <= HL_WIDEST)
        self.next_memory = table

    cdef int _switch_memory(self) except -1:
        self.memory = self.next_memory
        self.c.memory = <const hl_remembered *>address(self.memory)
        self.c.widened.obs_dim = self.c.table.obs_dim + len(self.memory)
        return 0

    def follow_graph(
        self, Lookahead greedy not None, Lookahead explorer not None, stand_ins, double epsilon
    ):
        self._switch_memory()
        self.c.graph = hl_on_graph(&greedy.c, &explorer.c, address(stand_ins), epsilon)
        self.c.networks = hl_on_networks(NULL, NULL, NULL, NULL, NULL)
        self.plan = greedy, explorer, stand_ins

    def follow_networks(
        self, Policy greedy not None, Policy explorer not None, least, most,
        const uint8_t[::1] tried, int hold, float spread,
    ):
        self._switch_memory()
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
