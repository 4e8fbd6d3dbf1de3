"""A policy in C, as in ``policy.h``."""

from libc.stdint cimport uint32_t

from holler._c cimport address, hl_rng_seed
from holler.model._networks cimport HL_BLOCK, HL_MAX_FEATURES, HL_MAX_VARIABLES, Stepper

import numpy as np


cdef class Policy(Loss):
    """A network with the scales of its inputs and the layout of its actions.

    It is also the loss that improves that network.
    """

    def __cinit__(self, Network network not None, scales, actions, float entropy=0):
        self.network, self.scales, self.actions = network, scales, actions
        dim, parts = network.c.inputs, actions.parts
        inputs = np.array([scales.centre, scales.gain], float)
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
        uint32_t seed, bint greedy=False,
    ):
        """Give the arrays of ``hl_rollouts``, from ``states`` on."""
        count, dim = first.shape
        if (
            count % HL_BLOCK or not len(starts) or hold < 1
            or not dim == starts.shape[1] == model.c.dim == self.c.network.inputs
            or model.c.features != self.actions.features
        ):
            raise ValueError("the rollouts do not fit the policy and the model")
        states = np.empty((length + 1, count, dim), np.float32)
        states[0] = first
        choices = np.zeros((length, count, self.targets), np.float32)
        outcomes = np.empty((length, hold, count, 2 * dim + model.c.features), np.float32)
        lasted, excess = np.empty((length, count), np.int32), np.zeros((length, count), np.float32)
        doubt = np.empty_like(excess)
        cdef hl_rollouts out
        out.count, out.length, out.hold, out.greedy = count, length, hold, greedy
        out.n_starts, out.starts = len(starts), &starts[0, 0]
        out.states, out.choices = <float *>address(states), <float *>address(choices)
        out.outcomes, out.excess = <float *>address(outcomes), <float *>address(excess)
        out.lasted, out.doubt = <int32_t *>address(lasted), <float *>address(doubt)
        cdef hl_rng rng
        hl_rng_seed(&rng, seed)
        with nogil:
            hl_imagine(&self.c, &model.c, &rng, &out)
        return states, choices, outcomes, lasted, excess, doubt
