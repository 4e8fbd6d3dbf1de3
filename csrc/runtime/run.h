/* The episode loop: it joins any agent to any environment, and can stop and go on at any step. */
#ifndef HL_RUN_H
#define HL_RUN_H

#include "agent.h"
#include "env.h"
#include "experience.h"

typedef struct {
    double total_reward;
    int64_t length;
} hl_episode;

typedef HL_ARRAY(hl_episode) hl_episodes;

/* Where a run stands. The caller owns the arrays, which are sized for the env and the agent. */
typedef struct {
    hl_rng seeds;   /* each episode's seed is drawn from this, so a new env can take over */
    uint32_t seed;  /* that of the current episode */
    hl_rng env_rng; /* seeded with it */
    bool running;   /* whether state, obs and mask belong to an unfinished episode */
    bool faulty;    /* set during a step, which is then counted but not learned from */
    bool unpaid;    /* set during a step whose reward is a fault code, and no part of a return */
    double *state, *obs, *next_obs, *action, *q;
    uint8_t *mask;
    int64_t steps;
    hl_episode current;
    hl_episodes finished;
} hl_run;

/* What to do in one call. */
typedef struct {
    int64_t steps, episodes;  /* it stops when either is spent */
    int64_t step_limit;       /* truncates each episode */
    bool greedy;              /* act greedily and learn nothing */
    hl_experience *recording; /* receives each transition, if not NULL */
    hl_status (*poll)(void);  /* a failure, such as Ctrl-C, stops the run between two steps */
} hl_run_plan;

/* Runs the agent. If the env or the agent fails, only the unfinished episode is given up. */
hl_status hl_run_episodes(hl_run *run, const hl_env *env, const hl_agent *agent,
                          const hl_run_plan *plan);

/* Counts one step into the current episode, and files the episode if the step ended it. */
hl_status hl_run_count(hl_run *run, double reward, bool ended);

#endif
