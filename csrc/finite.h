/* The exact model of a task with finitely many states, numbered from 0.
 *
 * Its functions take the `model` of the task's hl_env and change nothing, so a search may call them
 * while episodes run. */
#ifndef HL_FINITE_H
#define HL_FINITE_H

#include <stdbool.h>
#include <stdint.h>

enum { HL_MAX_OUTCOMES = 3 };

/* One thing that an action may lead to. */
typedef struct {
    int32_t next;
    bool terminal;
    double probability, reward;
} hl_outcome;

typedef struct hl_finite {
    int32_t n_states;

    /* Writes the state's observation, which no other state shares. */
    void (*show)(const void *model, int32_t state, double *obs);

    /* Tells whether episodes may start here. All starts are equally likely. */
    bool (*is_start)(const void *model, int32_t state);

    /* Writes up to HL_MAX_OUTCOMES outcomes and returns how many: none if the action is masked. */
    int32_t (*outcomes)(const void *model, int32_t state, int32_t action, hl_outcome *out);
} hl_finite;

/* Tells whether a number from outside is a whole one from 0 to count - 1. */
static inline bool hl_is_index(double x, int32_t count) {
    return x >= 0 && x < count && x == (int32_t)x;
}

#endif
