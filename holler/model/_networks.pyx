"""Small networks in C, as in ``network.h`` and ``ensemble.h``. Arrays are float32.

Long calls release the GIL and heed Ctrl-C. They use up to ``plan_threads()`` threads, and give the
same bits on any number.
"""

from cpython.exc cimport PyErr_CheckSignals

from holler._c cimport address

import numpy as np

from holler._cores import plan_threads

MAX_VARIABLES, MAX_FEATURES = HL_MAX_VARIABLES, HL_MAX_FEATURES
FACTOR = np.dtype(
    [("input", "i4"), ("output", "i4")]
    + [(name, "f4") for name in ("slope", "offset", "floor", "coefficient")]
)


cdef int threads_for(double work) except -1:
    """How many threads this much work is worth."""
    if work < 2 * WORK_PER_THREAD:
        return 1
    return min(plan_threads(), int(work / WORK_PER_THREAD))


cdef object aligned_zeros(Py_ssize_t size):
    return aligned(np.zeros(size + HL_LANES, np.float32))


cdef bint within(const int32_t[:, ::1] indices, Py_ssize_t count) noexcept:
    """Whether there are any, and all are from 0 to below the count."""
    cdef Py_ssize_t i, size = indices.shape[0] * indices.shape[1]
    if not size:
        return False
    cdef const int32_t *each = &indices[0, 0]
    for i in range(size):
        if not 0 <= each[i] < count:
            return False
    return True


cdef class Network:
    """Two hidden layers and a linear path. Its weights are a copy of those given, or zeros."""

    def __cinit__(self, int inputs, int hidden, int outputs, weights=None):
        if not (
            0 < inputs <= HL_MAX_NETWORK_INPUTS and 0 < outputs <= HL_MAX_WIDTH
            and 0 < hidden <= HL_MAX_HIDDEN and hidden % HL_LANES == 0
        ):
            raise ValueError(f"a network cannot have sizes {inputs}, {hidden} and {outputs}")
        self.c.kernels, self.outputs = hl_kernels_chosen(), outputs
        self.c.inputs, self.c.hidden, self.c.outputs = inputs, hidden, outputs
        self.weights = aligned_zeros(hl_network_size(&self.c))
        self.c.weights = <float *>address(self.weights)
        if weights is not None:
            self.weights[:] = weights

    @staticmethod
    def random(inputs, hidden, outputs, rng):
        """A network that is ready to learn, and whose outputs are all 0."""
        network = Network(inputs, hidden, outputs)
        first, second, _, _ = network.layers
        first[:] = rng.normal(0, (inputs + 1) ** -0.5, first.shape)
        second[:-1] = rng.normal(0, (2 / hidden) ** 0.5, (hidden, hidden))
        return network

    @property
    def sizes(self):
        return self.c.inputs, self.c.hidden, self.outputs

    @property
    def instructions(self):
        """The name of the vector instructions that run it."""
        return self.c.kernels.name.decode()

    @property
    def layers(self):
        """Views of the first, second, last and linear weights."""
        d, h, width = self.c.inputs, self.c.hidden, hl_top_width(&self.c)
        hidden = self.weights[: (d + h + 2) * h].reshape(-1, h)
        top = self.weights[hidden.size :].reshape(-1, width).T
        return [hidden[: d + 1], hidden[d + 1 :], top[: h + 1], top[h + 1 : h + 1 + d]]

    def copy(self):
        return Network(*self.sizes, self.weights)

    def __call__(self, const float[:, ::1] inputs):
        if inputs.shape[1] != self.c.inputs:
            raise ValueError(f"the network takes {self.c.inputs} inputs, not {inputs.shape[1]}")
        outputs = np.empty((inputs.shape[0], self.outputs), np.float32)
        cdef float[:, ::1] out = outputs
        cdef Py_ssize_t i, rows, size = hl_network_size(&self.c)
        cdef Py_ssize_t stride = HL_BLOCK * (WORK_PER_POLL // size)
        cdef int threads = threads_for(size * (out.shape[0] // HL_BLOCK))
        for i in range(0, out.shape[0], stride):
            rows = min(stride, out.shape[0] - i)
            with nogil:
                hl_network_forward(&self.c, rows, &inputs[i, 0], &out[i, 0], threads)
            PyErr_CheckSignals()
        return outputs


cdef class Loss:
    """Half the squared error of one output."""

    def __cinit__(self, *settings):
        self.function, self.targets, self.outputs, self.together = hl_squared_loss, 1, 1, 1
        self.settings = &self.outputs


cdef class Squares(Loss):
    """The same, summed over several."""

    def __cinit__(self, int outputs):
        self.targets = self.outputs = outputs


cdef class Difference(Loss):
    """For pairs of rows in a batch: the output should rise by the first one's target."""

    def __cinit__(self, *settings):
        self.function, self.together = hl_difference_loss, 2


cdef class Likelihood(Loss):
    """For a mean and a log spread of each target, or the log odds of one that is a flag."""

    cdef hl_targets kinds
    cdef object is_flag

    def __cinit__(self, is_flag):
        self.is_flag = np.array(is_flag, np.float32)
        self.kinds.count, self.kinds.is_flag = len(is_flag), <const float *>address(self.is_flag)
        self.function, self.settings = hl_likelihood_loss, &self.kinds
        self.targets, self.outputs = len(is_flag), 2 * len(is_flag)


cdef class Optimiser:
    """Changes a network in place, by Adam."""

    cdef hl_optimiser c
    cdef Network network
    cdef Loss loss
    cdef object memory

    def __cinit__(self, Network network not None, Loss loss not None, decay=0.0, sparsity=0.0):
        if loss.outputs != network.outputs:
            raise ValueError(f"the loss is for {loss.outputs} outputs, not {network.outputs}")
        self.network, self.loss = network, loss
        self.memory = aligned_zeros(hl_optimiser_size(&network.c))
        self.c.memory = <float *>address(self.memory)
        self.c.decay, self.c.sparsity = decay, sparsity

    @property
    def gradient(self):
        """Of the loss summed over the last batch."""
        return self.memory[: len(self.network.weights)].copy()

    def learn(self, inputs, targets, batches, rates):
        """Take one step for each row of indices in ``batches``, each at its own rate."""
        learn_together([(self, inputs, targets, batches, rates)])

    cdef object prepare(
        self, hl_lesson *lesson, const float[:, ::1] inputs, const float[:, ::1] targets, batches,
        rates,
    ):
        """Fill in a lesson, and give the arrays that it needs kept."""
        cdef const int32_t[:, ::1] chosen = np.ascontiguousarray(batches, np.int32)
        cdef const float[::1] rate = np.full(len(chosen), rates, np.float32)
        if inputs.shape[1] != self.network.c.inputs or targets.shape[1] != self.loss.targets:
            raise ValueError("the examples do not fit the network and its loss")
        if chosen.shape[1] % self.loss.together:
            raise ValueError("this loss takes rows in pairs")
        if not within(chosen, min(len(inputs), len(targets))):
            raise IndexError("a batch names an example that is not there")
        lesson[0] = hl_lesson(
            &self.network.c, &self.c, self.loss.function, self.loss.settings, &inputs[0, 0],
            &targets[0, 0], self.loss.targets, len(chosen), chosen.shape[1], &chosen[0, 0], &rate[0]
        )
        return self, inputs, targets, chosen, rate


def learn_together(lessons):
    """Side by side, ``optimiser.learn(*arguments)`` for each ``(optimiser, *arguments)``."""
    cdef Optimiser optimiser
    cdef int i, count = len(lessons)
    if len({(<Optimiser?>lesson[0]).network for lesson in lessons}) < count:
        raise ValueError("lessons that are taken together must be for different networks")
    kept = [np.empty(count * sizeof(hl_lesson), np.uint8)]
    cdef hl_lesson *each = <hl_lesson *>address(kept[0])
    cdef double work = 1  # of one step of each, forward and twice back
    cdef Py_ssize_t first, steps = 0
    for i in range(count):
        optimiser, inputs, targets, batches, rates = lessons[i]
        kept.append(optimiser.prepare(&each[i], inputs, targets, batches, rates))
        work += 3 * hl_network_size(each[i].network) * ((each[i].batch - 1) // HL_BLOCK + 1)
        steps = max(steps, each[i].steps)
    cdef int threads = threads_for(work * steps) if count > 1 else 1
    cdef Py_ssize_t stride = 1 + <Py_ssize_t>(WORK_PER_POLL / work)
    for first in range(0, steps, stride):
        with nogil:
            hl_learn(each, count, first, first + stride, threads)
        PyErr_CheckSignals()


cdef class Stepper:
    """An ``Ensemble`` that C can step."""

    def __cinit__(self, members, Network ending, factors, const float[:, ::1] table):
        """The table's rows are the arrays of ``hl_ensemble``, in order."""
        cdef Network member
        inputs, dim = members[0].sizes[0], table.shape[1]
        if (
            table.shape[0] != 9 or len(members) > HL_MAX_MEMBERS or factors.dtype != FACTOR
            or not (0 < dim <= HL_MAX_VARIABLES and 0 <= inputs - dim <= HL_MAX_FEATURES)
            or any([member.sizes[::2] != (inputs, 2 * dim) for member in members])
            or (ending is not None and ending.c.inputs != inputs + dim)
            or ((factors["input"] < 0) | (factors["input"] >= inputs)).any()
            or (factors["output"] >= dim).any()
        ):
            raise ValueError("the parts of the model do not fit each other")
        self.kept = tuple(members), ending, factors, table
        self.c.dim, self.c.features, self.c.n_members = dim, inputs - dim, len(members)
        for i, member in enumerate(members):
            self.c.members[i] = member.c
        self.c.ending = NULL if ending is None else &ending.c
        self.c.n_factors, self.c.factors = len(factors), <const hl_factor *>address(factors)
        self.c.is_flag, self.c.unit = &table[0, 0], &table[1, 0]
        self.c.share, self.c.noise = &table[2, 0], &table[3, 0]
        self.c.low, self.c.high = &table[4, 0], &table[5, 0]
        self.c.least, self.c.most, self.c.turn = &table[6, 0], &table[7, 0], &table[8, 0]

    def outcomes(self, const float[:, ::1] inputs, const float[:, ::1] draws=None):
        """Each member's outcome of each row of a state and an action's features.

        It is the likeliest, or the one given by ``draws``: a standard normal for each variable.
        """
        if inputs.shape[1] != self.c.dim + self.c.features or (
            draws is not None and (len(draws), draws.shape[1]) != (len(inputs), self.c.dim)
        ):
            raise ValueError("the inputs do not fit the model")
        cdef Py_ssize_t i, n = inputs.shape[0]
        outcomes = np.empty((self.c.n_members, n, inputs.shape[1] + self.c.dim), np.float32)
        cdef float[:, :, ::1] out = outcomes
        cdef Py_ssize_t rows, size = self.c.n_members * hl_network_size(self.c.members)
        cdef Py_ssize_t stride = HL_BLOCK * (WORK_PER_POLL // (size + self.c.n_factors) + 1)
        cdef const float *noise = NULL
        for i in range(0, n, stride):
            rows = min(stride, n - i)
            if draws is not None:
                noise = &draws[i, 0]
            with nogil:
                hl_ensemble_outcomes(
                    &self.c, rows, &inputs[i, 0], noise, &out[0, i, 0], n * out.shape[2]
                )
            PyErr_CheckSignals()
        return outcomes
