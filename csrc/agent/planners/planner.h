/* holler.Agent between two plans: it stores transitions, and acts on the latest plan. */
#ifndef HL_PLANNER_H
#define HL_PLANNER_H

#include "lookahead.h"
#include "runtime/experience.h"

typedef struct {
    hl_agent table;
    hl_rng rng;
    hl_experience experience;
    const hl_lookahead *greedy, *explorer; /* NULL until the first plan */
    /* [n_actions][action_dim], or NULL if every action has been tried. Each is the action itself,
     * or else the nearest that has been tried, with which the policies were planned. */
    const double *stand_ins;
    double epsilon; /* the chance of a random action, which shows what the actions do */
} hl_planner;

/* Fills in the table, whose sizes and grid are set. The planner must not move afterwards. */
void hl_planner_start(hl_planner *planner, uint32_t seed);

#endif
