/* An environment: a constant model, and functions over a small state that the caller owns.
 *
 * It never resets itself and never counts steps. Observations and actions are flat doubles; a
 * discrete action is one double, counted from 0. Callers check actions before they step. */
#ifndef HL_ENV_H
#define HL_ENV_H

#include <stdbool.h>
#include <stdint.h>

#include "rng.h"
#include "status.h"

/* What a reset or a step shows. The caller owns both arrays. */
typedef struct {
    double *obs;     /* [obs_dim], already rounded to the observation space's type */
    uint8_t *mask;   /* [n_actions], 1 where allowed; left alone by tasks that allow all */
    double reward;   /* set by step */
    bool terminated; /* set by step */
    bool truncated;  /* set only by Python environments, which bring their own time limit */
} hl_step;

typedef struct {
    const void *model;
    int32_t state_dim, obs_dim, action_dim;
    int32_t n_actions; /* 0 where actions are continuous */

    /* Draws a start state and shows it. */
    hl_status (*reset)(const void *model, double *state, hl_rng *rng, hl_step *out);

    /* Moves the state on by one action. */
    hl_status (*step)(const void *model, double *state, hl_rng *rng, const double *action,
                      hl_step *out);

    /* Shows a state that a user has set. NULL in Python environments, as is `contains`. */
    hl_status (*show)(const void *model, const double *state, hl_rng *rng, hl_step *out);

    /* Tells whether a state from outside, a user's or a file's, is safe to step. */
    bool (*contains)(const void *model, const double *state);

    /* The exact model of a task with finitely many states (finite.h), or NULL. */
    const struct hl_finite *finite;

    /* The same physics for many copies at once, one entry per instruction set (tile.h), or NULL. */
    const struct hl_kernels *kernels;
} hl_env;

#endif
