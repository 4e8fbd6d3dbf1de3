/* Many copies of one environment, with a time limit and Gymnasium's three kinds of autoreset.
 *
 * The caller owns every array. Each copy has its own generators and work is shared out by tile,
 * so results depend on neither the number of threads nor the instruction set. */
#ifndef HL_BATCH_H
#define HL_BATCH_H

#include "tile.h"

typedef enum { HL_NEXT_STEP, HL_SAME_STEP, HL_NO_AUTORESET } hl_autoreset;

typedef enum { HL_FLOAT32, HL_INT8, HL_INT64 } hl_obs_type;

typedef struct {
    const hl_env *env;         /* one of holler's own, with one number for an action */
    const void *const *models; /* [count] to replace the env's, or NULL if the copies share that */
    hl_isa isa;
    hl_autoreset autoreset;
    hl_obs_type obs_type; /* float32 if the environment has kernels */
    int32_t count, threads, step_limit;
    double action_low, action_high; /* the range of random actions, if they are continuous */

    size_t stride;        /* at least count */
    double *state;        /* [state_dim][stride] */
    uint64_t *rng;        /* [4][stride] */
    uint64_t *action_rng; /* [4][stride], apart so that replaying random actions repeats a run */
    uint32_t *steps;      /* [count], since each copy's reset */
    uint8_t *ended;       /* [count], 1 where a copy awaits its reset */
    void *obs;            /* [count][obs_dim], the latest after a reset or an unrecorded step */
    uint8_t *mask;        /* [count][n_actions], the latest */
} hl_batch;

/* Some steps of every copy. Any array may be NULL. */
typedef struct {
    int32_t steps;
    const void *actions; /* [steps][count], int64 if discrete, else double; NULL for random */

    void *drawn;                     /* [steps][count], the random actions, as int64 or float */
    void *obs;                       /* [steps][count][obs_dim] */
    void *final_obs;                 /* likewise, before a reset in the same step */
    uint8_t *final_mask;             /* [steps][count][n_actions], likewise */
    double *rewards;                 /* [steps][count] */
    uint8_t *terminated, *truncated; /* [steps][count], both or neither */
    double *total_reward;            /* [count], added to */
} hl_rollout;

/* Whether all of `count` actions are safe to take: in range if discrete, else finite. */
bool hl_batch_accepts(const hl_batch *batch, const void *actions, size_t count);

/* Resets the copies whose byte in `chosen` is 1 and not 0. Unless `states` is NULL, copy i starts
 * from its row i, which the environment must contain. */
hl_status hl_batch_reset(const hl_batch *batch, const uint8_t *chosen, const double *states);

/* Steps every copy. The actions must be accepted ones. */
hl_status hl_batch_run(const hl_batch *batch, const hl_rollout *rollout);

/* A rough cost of one step of one copy, where the cheapest task's is 1. */
int32_t hl_batch_cost(const hl_batch *batch);

#endif
