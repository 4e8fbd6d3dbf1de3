"""A policy in C, as in ``policy.h``."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint32_t

from holler._c cimport address
from holler.model._networks cimport (
    HL_BLOCK, HL_LANES, HL_MAX_FEATURES, HL_MAX_VARIABLES, WORK_PER_POLL, WORK_PER_THREAD, Stepper,
    aligned, hl_network_size,
)

import numpy as np


cdef class Policy(Loss):
    """A network with the scales of its inputs and the layout of its actions.

    It is also the loss that improves that network.
    """

    def __cinit__(self, Network network not None, scales, actions, float entropy=0):
        self.network, self.scales, self.actions = network, scales, actions
        dim, parts = network.c.inputs, actions.parts
        inputs = np.array([scales.centre, scales.gain, scales.turn], float)
        limits = np.array([scales.low, scales.high], np.float32)
        amounts = np.array([actions.middle, actions.reach], float)
        labels = np.array(actions.labels, np.int32)
        if (
            not inputs.shape[1] == limits.shape[1] == dim <= HL_MAX_VARIABLES
            or not 0 < actions.features <= HL_MAX_FEATURES or (labels < 1).any()
            or network.outputs != (labels.sum() or 2 * parts)
        ):
            raise ValueError("the policy does not fit its observations and actions")
        self.kept = inputs, limits, amounts, labels
        self.c.network, self.c.parts, self.c.entropy = network.c, parts, entropy
        self.c.centre, self.c.gain = <double *>address(inputs[0]), <double *>address(inputs[1])
        self.c.turn = <double *>address(inputs[2])
        self.c.low, self.c.high = <float *>address(limits[0]), <float *>address(limits[1])
        self.c.middle, self.c.reach = <double *>address(amounts[0]), <double *>address(amounts[1])
        self.c.labels = <int32_t *>address(labels) if len(labels) else NULL
        self.function, self.settings = hl_policy_loss, &self.c
        self.targets, self.outputs = parts + 2, network.outputs

    cdef const uint8_t *checked(self, const double[::1] obs, const uint8_t[::1] mask) except? NULL:
        if len(obs) != self.c.network.inputs or (mask is not None and len(mask) != self.outputs):
            raise ValueError("the observation or the mask does not fit the policy")
        if mask is None:
            return NULL
        return &mask[0]

    def act(self, const double[::1] obs, const uint8_t[::1] mask=None):
        """The flat greedy action."""
        action = np.empty(self.c.parts)
        hl_policy_act(&self.c, &obs[0], self.checked(obs, mask), <double *>address(action))
        return action

    def imagine(
        self, Stepper model not None, first, const float[:, ::1] starts, int length, int hold,
        uint32_t seed, bint greedy=False, int threads=1, float most_doubt=np.inf,
    ):
        """Give the arrays of ``hl_rollouts``, from ``states`` on.

        They are the same on any number of ``threads``.
        """
        count, dim = first.shape
        if (
            count % HL_BLOCK or not len(starts) or hold < 1 or length < 0
            or not dim == starts.shape[1] == model.c.dim == self.c.network.inputs
            or model.c.features != self.actions.features
        ):
            raise ValueError("the rollouts do not fit the policy and the model")
        states = np.empty((length + 1, count, dim), np.float32)
        states[0] = first
        choices = np.empty((length, count, self.targets), np.float32)
        outcomes = np.empty((length, hold, count, 2 * dim + model.c.features), np.float32)
        lasted, excess = np.empty((length, count), np.int32), np.empty((length, count), np.float32)
        doubt = np.zeros((length, count), np.float32)
        cdef hl_rollouts out
        out.count, out.length, out.hold, out.greedy = count, length, hold, greedy
        out.n_starts, out.starts = len(starts), &starts[0, 0]
        out.states, out.choices = <float *>address(states), <float *>address(choices)
        out.outcomes, out.excess = <float *>address(outcomes), <float *>address(excess)
        out.lasted, out.seed = <int32_t *>address(lasted), seed
        out.doubt = <float *>address(doubt)
        out.most_doubt = most_doubt
        room = aligned(np.empty(HL_IMAGINE_ROOM * sizeof(hl_pairs) // 4 + HL_LANES, np.float32))
        cdef hl_pairs *pairs = <hl_pairs *>address(room)
        cdef double work = 1 + length * (
            hl_network_size(&self.c.network) + <double>hl_network_size(model.c.members) * (hold + 1)
        )
        cdef int done, some, blocks = count // HL_BLOCK
        threads = max(1, <int>min(threads, blocks, blocks * work / WORK_PER_THREAD))
        cdef int stride = threads * (1 + <int>min(blocks, WORK_PER_POLL / work))
        for done in range(0, blocks, stride):
            some = min(stride, blocks - done)
            with nogil:
                hl_imagine(&self.c, &model.c, &out, done, some, threads, pairs)
            PyErr_CheckSignals()
        return states, choices, outcomes, lasted, excess, doubt
