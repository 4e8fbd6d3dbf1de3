"""Many copies of a task: the arrays that csrc/envs/batch.c works on."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from holler._c cimport address, c_bool, hl_env, hl_status
from holler._status cimport check
from holler.envs._native cimport Task

import numpy as np
from gymnasium.error import ResetNeeded


cdef extern from "envs/batch.h" nogil:
    ctypedef int hl_isa
    ctypedef int hl_autoreset
    ctypedef int hl_obs_type
    enum:
        HL_NEXT_STEP
        HL_SAME_STEP
        HL_NO_AUTORESET
        HL_FLOAT32
        HL_INT8
        HL_INT64

    ctypedef struct hl_batch:
        const hl_env *env
        const void **models
        hl_isa isa
        hl_autoreset autoreset
        hl_obs_type obs_type
        int32_t count, threads, step_limit
        double action_low, action_high
        size_t stride
        double *state
        uint64_t *rng
        uint64_t *action_rng
        uint32_t *steps
        uint8_t *ended
        void *obs
        uint8_t *mask

    ctypedef struct hl_rollout:
        int32_t steps
        const void *actions
        void *drawn
        void *obs
        void *final_obs
        uint8_t *final_mask
        double *rewards
        uint8_t *terminated
        uint8_t *truncated
        double *total_reward

    hl_isa hl_isa_chosen()
    const char *hl_isa_name(hl_isa isa)
    c_bool hl_batch_accepts(const hl_batch *batch, const void *actions, size_t count)
    hl_status hl_batch_reset(const hl_batch *batch, const uint8_t *chosen, const double *states)
    hl_status hl_batch_run(const hl_batch *batch, const hl_rollout *rollout)
    int32_t hl_batch_cost(const hl_batch *batch)


cdef dict AUTORESETS = {
    "NextStep": HL_NEXT_STEP, "SameStep": HL_SAME_STEP, "Disabled": HL_NO_AUTORESET
}
cdef dict OBS_TYPES = {"float32": HL_FLOAT32, "int8": HL_INT8, "int64": HL_INT64}
cdef Py_ssize_t COST_PER_POLL = 1 << 23  # at most a quarter of a second

# Bound once, since a step of a small batch is mostly look-ups.
cdef object asarray = np.asarray, empty = np.empty
cdef object FLOAT64 = np.dtype(np.float64), INT64 = np.dtype(np.int64), BOOL = np.dtype(bool)


cdef object aligned_zeros(shape, dtype):
    """Zeros that begin on a cache line, so that no vector straddles two."""
    size = np.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    skip = -memory.ctypes.data % 64
    return memory[skip : skip + size].view(dtype).reshape(shape)


cdef object point_to(hl_batch *batch, list tasks):
    """Gives a batch one task for all copies, or one for each. Keep them and the result alive."""
    cdef Task task = tasks[0]
    cdef Py_ssize_t i
    models = empty(batch.count, np.uintp) if len(tasks) > 1 else None
    cdef const void **each = <const void **>address(models)
    if models is not None:
        for i in range(batch.count):
            each[i] = (<Task?>tasks[i]).env.model
    batch.env, batch.models = &task.env, each  # last, so that an error leaves the old ones
    return models


@cython.final
cdef class Batch:
    cdef hl_batch c
    cdef list tasks
    cdef object models
    cdef tuple settings, obs_shape, action_shape
    cdef object count, obs_type, action_type
    cdef bint busy
    cdef public bint started
    cdef readonly dict arrays

    def __cinit__(
        self, Task task not None, int32_t count, observation_space, action_space,
        int32_t step_limit, str autoreset, int32_t threads,
    ):
        self.settings = (
            task, count, observation_space, action_space, step_limit, autoreset, threads
        )
        self.tasks, self.count, self.obs_type = [task], count, observation_space.dtype
        self.obs_shape = (count, *observation_space.shape)
        self.action_shape = (count, *action_space.shape)
        self.action_type = INT64 if task.env.n_actions else FLOAT64

        self.c.env, self.c.isa = &task.env, hl_isa_chosen()
        self.c.autoreset, self.c.obs_type = AUTORESETS[autoreset], OBS_TYPES[self.obs_type.name]
        self.c.count, self.c.threads, self.c.step_limit = count, threads, step_limit
        if not task.env.n_actions:
            self.c.action_low, self.c.action_high = action_space.low[0], action_space.high[0]

        # Rows a power of two apart would compete for the same few cache lines.
        self.c.stride = (count + 7) // 8 * 8 + 264
        self.arrays = {
            "state": aligned_zeros((task.env.state_dim, self.c.stride), np.float64),
            "generator": aligned_zeros((4, self.c.stride), np.uint64),
            "action_generator": aligned_zeros((4, self.c.stride), np.uint64),
            "steps": aligned_zeros(count, np.uint32),
            "ended": aligned_zeros(count, bool),
            "obs": aligned_zeros(self.obs_shape, self.obs_type),
            "mask": np.ones((count, task.env.n_actions), np.int8),
        }
        self.c.state = <double *>address(self.arrays["state"])
        self.c.rng = <uint64_t *>address(self.arrays["generator"])
        self.c.action_rng = <uint64_t *>address(self.arrays["action_generator"])
        self.c.steps = <uint32_t *>address(self.arrays["steps"])
        self.c.ended = <uint8_t *>address(self.arrays["ended"])
        self.c.obs = address(self.arrays["obs"])
        self.c.mask = <uint8_t *>address(self.arrays["mask"])

    def __reduce__(self):
        return Batch, self.settings, (self.tasks, self.started, self.arrays)

    def __setstate__(self, progress):
        tasks, started, arrays = progress
        self.use(tasks)
        if started:
            self.checked_states(arrays["state"][:, : self.count].T)
        for name, array in self.arrays.items():
            array[...] = arrays[name]
        self.started = started

    @property
    def instruction_set(self):
        return hl_isa_name(self.c.isa).decode()

    def use(self, list tasks not None):
        """Goes on with other parameters: one task for all copies, or one for each."""
        self.check_idle()
        self.models, self.tasks = point_to(&self.c, tasks), tasks

    def checked_states(self, states):
        """A float64 copy of `states`, if it has a row for each copy that its task contains."""
        if len(self.tasks) == 1 or len(states) != self.count:
            return self.tasks[0].checked_states(states, (self.count,))
        return np.array([task.checked_states(row, ()) for task, row in zip(self.tasks, states)])

    def reset(self, list tasks, chosen, states):
        """Starts the chosen copies from checked states, or as `tasks` do, by default their own."""
        self.check_idle()
        cdef hl_batch starting = self.c
        _models = None if tasks is None else point_to(&starting, tasks)
        check(hl_batch_reset(&starting, <uint8_t *>address(chosen), <double *>address(states)))
        self.started = True

    cpdef checked_actions(self, actions, tuple leading):
        """`actions` as C reads them, if they are allowed and have the shape `leading` of steps."""
        actions = asarray(actions)
        if actions.shape != leading + self.action_shape:
            raise ValueError(
                f"the actions must have shape {leading + self.action_shape}, not {actions.shape}"
            )
        cdef int choices = self.c.env.n_actions
        if actions.dtype is not self.action_type and (
            actions.dtype.kind not in ("iub" if choices else "iuf")
        ):
            raise ValueError(
                f"the actions must be {'integers' if choices else 'numbers'}, "
                f"not {actions.dtype}: {np.array2string(actions, threshold=6)}"
            )
        plain = asarray(actions, self.action_type, "C")
        if <size_t>address(plain) % 8:
            plain = plain.copy()
        if not hl_batch_accepts(&self.c, address(plain), plain.size):
            bad = (plain < 0) | (plain >= choices) if choices else ~np.isfinite(plain)
            where = np.argwhere(bad)[0].tolist()
            wanted = f"an integer from 0 to {choices - 1}" if choices else "a finite number"
            raise ValueError(f"the action {actions[tuple(where)]} at {where} is not {wanted}")
        return plain

    def step(self, actions, final_obs=None, final_mask=None):
        actions = self.checked_actions(actions, ())
        obs, rewards = empty(self.obs_shape, self.obs_type), empty(self.count)
        terminated, truncated = empty(self.count, BOOL), empty(self.count, BOOL)
        cdef hl_rollout rollout = hl_rollout(
            steps=1,
            actions=address(actions),
            drawn=NULL,
            obs=address(obs),
            final_obs=address(final_obs),
            final_mask=<uint8_t *>address(final_mask),
            rewards=<double *>address(rewards),
            terminated=<uint8_t *>address(terminated),
            truncated=<uint8_t *>address(truncated),
            total_reward=NULL,
        )
        self.run_once(&rollout)
        return obs, rewards, terminated, truncated, {}

    def run(self, steps, dict by_step not None, total_reward):
        """Takes many steps. `by_step` holds those arrays of an hl_rollout that are wanted."""
        cdef hl_rollout rollout
        stretch = max(1, COST_PER_POLL // hl_batch_cost(&self.c) // self.c.count)
        for first in range(0, steps, stretch):
            part = {name: array[first : first + stretch] for name, array in by_step.items()}
            rollout = hl_rollout(
                steps=min(stretch, steps - first),
                actions=address(part.get("actions")),
                drawn=address(part.get("drawn")),
                obs=address(part.get("obs")),
                final_obs=address(part.get("final_obs")),
                final_mask=NULL,
                rewards=<double *>address(part.get("rewards")),
                terminated=<uint8_t *>address(part.get("terminated")),
                truncated=<uint8_t *>address(part.get("truncated")),
                total_reward=<double *>address(total_reward),
            )
            self.run_once(&rollout)
            PyErr_CheckSignals()

    cdef int check_idle(self) except -1:
        if self.busy:
            raise RuntimeError("another thread is stepping this vector environment")
        return 0

    cdef int run_once(self, const hl_rollout *rollout) except -1:
        cdef hl_status status
        if not self.started:
            raise ResetNeeded("call reset() before step()")
        if self.c.autoreset == HL_NO_AUTORESET and self.arrays["ended"].any():
            raise ResetNeeded(
                f"copy {self.arrays['ended'].argmax()} has ended and autoreset is disabled: "
                "call reset(options={'reset_mask': terminated | truncated})"
            )
        self.check_idle()
        self.busy = True
        with nogil:
            status = hl_batch_run(&self.c, rollout)
        self.busy = False
        return check(status)
