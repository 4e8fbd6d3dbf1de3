/* Prioritised sweeping over a finite model that grows, and is edited, as it is being solved.
 *
 * A choice is a state and an action, numbered state * n_actions + action. Its q always equals its
 * reward plus the discounted values of its successors: when a value changes, the change is passed
 * to the choices that lead there (the small backups of van Seijen and Sutton). A state whose best q
 * differs from its value by more than the tolerance waits in a queue, large differences first. */
#ifndef HL_SWEEPING_H
#define HL_SWEEPING_H

#include <stdbool.h>

#include "array.h"

enum { HL_PRIORITIES = 8 };

typedef struct {
    int32_t state;
    double probability;
} hl_successor;

/* A choice that leads to a state, and the share of that state's value that is in its q. */
typedef struct {
    int32_t state, choice;
    float share;
} hl_link;

typedef struct {
    HL_ARRAY(hl_link) links; /* in order of choice */
    bool stays;              /* whether it is still a successor of the choice being modelled */
} hl_state;

typedef struct {
    HL_ARRAY(int32_t) successors;
    bool known;
} hl_choice;

/* Set the first two lines' fields and zero the rest to make an empty one. */
typedef struct {
    int32_t n_actions;
    double gamma, tolerance, v_min, v_max;

    HL_ARRAY(hl_state) states;
    HL_ARRAY(hl_choice) choices;
    HL_ARRAY(double) values, q;

    /* The queue. Priority 0 is outside it, and states of equal priority take turns. */
    HL_ARRAY(uint8_t) priorities;
    HL_ARRAY(uint64_t) queued; /* [state / 64][priority], a bit for each state */
    int32_t counts[HL_PRIORITIES];
    int32_t cursor; /* the state last backed up */
} hl_sweeper;

void hl_sweeper_free(hl_sweeper *sweeper);

/* Makes room for `count` states in all. */
hl_status hl_sweeper_reserve(hl_sweeper *sweeper, size_t count);

/* Adds a state whose actions are all unknown, to a sweeper that has room. */
void hl_sweeper_add(hl_sweeper *sweeper);

/* Gives a choice a model. Its successors are distinct; the probability that they lack is that of
 * the episode's end. */
hl_status hl_sweeper_model(hl_sweeper *sweeper, int32_t state, int32_t action, double reward,
                           const hl_successor *successors, size_t count);

/* Takes a choice's model away, so that it is worth v_max. */
void hl_sweeper_forget(hl_sweeper *sweeper, int32_t state, int32_t action);

/* Moves the bounds on values. */
void hl_sweeper_bound(hl_sweeper *sweeper, double v_min, double v_max);

/* Backs states up until `budget` numbers have been updated, and returns how many were. */
int32_t hl_sweeper_run(hl_sweeper *sweeper, int32_t budget);

/* Sets a state's priority, which is 0 outside the queue. */
void hl_sweeper_queue(hl_sweeper *sweeper, int32_t state, int priority);

#endif
