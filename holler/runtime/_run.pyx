"""The C episode loop, and the tables through which it calls Python environments and policies."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from holler._c cimport HL_OK, address, c_bool, hl_env, hl_rng, hl_rng_seed, hl_status, hl_step
from holler._status cimport check, poll
from holler.runtime._core cimport (
    Core,
    experience_rows,
    hl_agent,
    hl_experience,
    hl_experience_clear,
    hl_transition,
    rng_from_array,
    rng_to_array,
    to_array,
)

import numpy as np


cdef extern from "runtime/run.h" nogil:
    ctypedef struct hl_episode:
        double total_reward
        int64_t length

    ctypedef struct hl_episodes:
        hl_episode *at
        size_t size

    ctypedef struct hl_run:
        hl_rng seeds, env_rng
        uint32_t seed
        c_bool running, faulty, unpaid
        double *state
        double *obs
        double *next_obs
        double *action
        double *q
        uint8_t *mask
        int64_t steps
        hl_episode current
        hl_episodes finished

    ctypedef struct hl_run_plan:
        int64_t steps, episodes, step_limit
        c_bool greedy
        hl_experience *recording
        hl_status (*poll)() except -1 nogil

    hl_status hl_run_episodes(hl_run *, const hl_env *, const hl_agent *, const hl_run_plan *)
    hl_status hl_run_count(hl_run *run, double reward, c_bool ended)
    hl_status hl_reserve(hl_episodes *array, size_t count)

cdef object EPISODE = np.dtype([("total_reward", np.float64), ("length", np.int64)])
cdef object DOUBT = np.dtype([("reward", np.float64), ("unpaid", bool), ("episode", np.int64)])


cdef class Run:
    """Where an agent stands in its episodes: the one in progress, and those that it finished."""

    cdef hl_run run
    cdef hl_env env
    cdef hl_experience recording
    cdef object owner, reset, step
    cdef object env_state, mask
    cdef dict doubts  # for each doubtful reward: whether it is left out, and its episodes
    cdef readonly object obs
    cdef public int64_t ingested

    def __cinit__(self, int obs_dim, int action_dim, uint32_t seed):
        hl_rng_seed(&self.run.seeds, seed)
        self.doubts = {}
        self.recording.obs_dim, self.recording.action_dim = obs_dim, action_dim
        self.env_state, self.obs, self.mask = np.zeros(0), np.zeros(obs_dim), np.ones(0, np.uint8)

    def __dealloc__(self):
        free(self.run.finished.at)
        hl_experience_clear(&self.recording)

    def use_table(self, env):
        """Step a C environment's table on a state of our own, and leave its live state alone."""
        self.env = (<const hl_env *>PyCapsule_GetPointer(env.table, "holler.env"))[0]
        self.owner = env

    def use_callbacks(self, reset, step):
        """Step a Python environment.

        ``reset(seed)`` gives (obs, mask), and ``step(action)`` gives (obs, mask, reward,
        terminated, truncated, a ``Screened``), with flat arrays.
        """
        self.env.model, self.env.reset, self.env.step = <void *>self, reset_python, step_python
        self.env.state_dim, self.env.contains = 0, NULL
        self.env.obs_dim, self.env.action_dim = self.recording.obs_dim, self.recording.action_dim
        self.reset, self.step = reset, step

    def advance(self, Core agent, steps, episodes, step_limit, greedy=False, bint record=False):
        """Run until ``steps`` or ``episodes`` are spent."""
        sizes = (self.env.obs_dim, self.env.action_dim)
        if sizes != (agent.table.obs_dim, agent.table.action_dim) or sizes[0] != len(self.obs):
            raise ValueError("the environment's spaces are not the agent's")
        if not self.can_go_on(agent.table.n_actions):
            self.abandon()
            self.env_state = np.zeros(self.env.state_dim)
            self.mask = np.ones(agent.table.n_actions, np.uint8)

        cdef hl_run_plan plan
        plan.steps, plan.episodes, plan.step_limit = steps, episodes, step_limit
        plan.greedy, plan.poll = greedy, poll
        plan.recording = &self.recording if record else NULL
        next_obs, action, q = np.empty(sizes[0]), np.empty(sizes[1]), np.empty(len(self.mask))
        self.run.state = <double *>address(self.env_state)
        self.run.obs, self.run.next_obs = <double *>address(self.obs), <double *>address(next_obs)
        self.run.action, self.run.q = <double *>address(action), <double *>address(q)
        self.run.mask = <uint8_t *>address(self.mask)
        with nogil:
            status = hl_run_episodes(&self.run, &self.env, &agent.table, &plan)
        check(status)

    cdef bint can_go_on(self, int n_actions) except -1:
        """Whether the unfinished episode, which may come from a file, fits this environment."""
        return (
            len(self.env_state) == self.env.state_dim
            and len(self.mask) == n_actions
            and (not self.run.running or self.mask.any())
            and (
                not self.run.running
                or self.env.contains == NULL
                or self.env.contains(self.env.model, <double *>address(self.env_state))
            )
        )

    def observe(self, Core agent, const double[::1] row, verdict):
        """Teach and count a step of a loop that the user owns. Ctrl-C cannot part the two."""
        cdef const double[::1] outcome = row[row.shape[0] - 3:]
        if self.run.running:
            self.abandon()
        if not verdict[0]:
            agent.learn_from(row)
        self.settle(outcome[0], verdict)
        cdef bint ended = outcome[1] != 0 or outcome[2] != 0
        check(hl_run_count(&self.run, 0 if self.run.unpaid else outcome[0], ended))

    cdef settle(self, double reward, verdict):
        """Take the verdict on a step. One on a doubtful reward holds for its earlier steps too."""
        self.run.faulty, self.run.unpaid, doubtful = verdict
        if not doubtful:
            return
        was_unpaid, episodes = self.doubts.get(reward, (self.run.unpaid, []))
        cdef double change = reward if was_unpaid else -reward
        cdef int64_t episode
        for episode in episodes if was_unpaid != self.run.unpaid else ():
            if episode < self.n_episodes:
                self.run.finished.at[episode].total_reward += change
            else:
                self.run.current.total_reward += change
        episodes.append(self.n_episodes)
        self.doubts[reward] = self.run.unpaid, episodes

    def ingest(self, Core agent, const double[:, ::1] rows):
        """Teach and count each row of a log."""
        for i in range(rows.shape[0]):
            agent.learn_from(rows[i])
            self.ingested += 1

    def abandon(self):
        """Give up the unfinished episode."""
        self.run.running = False
        self.run.current = hl_episode(0, 0)
        for _, episodes in self.doubts.values():
            while episodes and episodes[-1] == self.n_episodes:
                episodes.pop()

    @property
    def steps(self):
        return self.run.steps

    @property
    def n_episodes(self):
        return self.run.finished.size

    @property
    def episodes(self):
        return to_array(self.run.finished.at, self.run.finished.size, EPISODE)

    @property
    def recorded(self):
        return experience_rows(&self.recording)

    @property
    def running(self):
        return self.run.running

    def exchange(self, io):
        """Save or load, through a ``stored.Exchange``."""
        cdef hl_run *run = &self.run
        rng_from_array(&run.seeds, io("seeds", rng_to_array(&run.seeds)))
        rng_from_array(&run.env_rng, io("env_rng", rng_to_array(&run.env_rng)))
        self.env_state = io("env_state", self.env_state, None)
        self.obs, self.mask = io("obs", self.obs), io("mask", self.mask, None)
        run.running = io("running", bool(run.running))
        run.steps = io("steps", np.int64(run.steps), within=(0, 2**62))
        episodes = np.append(self.episodes, to_array(&run.current, 1, EPISODE))
        returns = io("returns", episodes["total_reward"], None)
        lengths = io("lengths", episodes["length"], len(returns), within=(0, 2**62))
        if io.loading:
            run.current = hl_episode(returns[-1], lengths[-1])
            check(hl_reserve(&run.finished, <size_t>len(returns)))
            run.finished.size = len(returns) - 1
            for i in range(run.finished.size):
                run.finished.at[i] = hl_episode(returns[i], lengths[i])

    def exchange_doubts(self, io):
        """The same for each step whose reward may yet leave its return, or come back to it."""
        steps = [(reward, out, n) for reward, (out, at) in self.doubts.items() for n in at]
        steps = io.records(np.array(steps, DOUBT), None, episode=(0, self.n_episodes))
        for reward, unpaid, episode in steps.tolist() if io.loading else ():
            self.doubts.setdefault(reward, (unpaid, []))[1].append(episode)


cdef class CallbackPolicy(Core):
    """An agent that learns nothing, and asks ``choose(obs, mask)`` for each flat action."""

    cdef object choose

    def __cinit__(self, choose, int obs_dim, int action_dim, int n_actions):
        self.choose = choose
        self.table.self, self.table.act, self.table.observe = <void *>self, act_python, ignore
        self.table.obs_dim, self.table.action_dim = obs_dim, action_dim
        self.table.n_actions, self.table.steps_per_poll = n_actions, 64


cdef int copy_out(const double[::1] values, double *out, int count) except -1:
    if values.shape[0] != count:
        raise ValueError(f"expected {count} numbers, not {values.shape[0]}")
    memcpy(out, &values[0], count * sizeof(double))
    return 0


cdef hl_status reset_python(
    const void *model, double *state, hl_rng *rng, hl_step *out
) except -1 with gil:
    cdef Run run = <Run>model
    run.abandon()
    obs, run.mask[:] = run.reset(run.run.seed)
    return copy_out(obs, out.obs, run.env.obs_dim)


cdef hl_status step_python(
    const void *model, double *state, hl_rng *rng, const double *action, hl_step *out
) except -1 with gil:
    cdef Run run = <Run>model
    obs, run.mask[:], out.reward, out.terminated, out.truncated, verdict = run.step(
        [action[i] for i in range(run.env.action_dim)])
    run.settle(out.reward, verdict)
    return copy_out(obs, out.obs, run.env.obs_dim)


cdef hl_status act_python(
    void *self, const double *obs, const uint8_t *mask, double *action
) except -1 with gil:
    cdef CallbackPolicy policy = <CallbackPolicy>self
    chosen = policy.choose(
        to_array(obs, policy.table.obs_dim, float),
        to_array(mask, policy.table.n_actions, np.uint8))
    return copy_out(chosen, action, policy.table.action_dim)


cdef hl_status ignore(void *self, const hl_transition *transition) except -1 nogil:
    return HL_OK
