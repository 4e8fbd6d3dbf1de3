/* holler.Agent between two plans: it stores transitions, and acts on the latest plan. That is
 * either a pair of lookaheads on a graph, or a pair of networks.
 *
 * A mask over the grid of a Box holds 1s alone if the user gave none, and else 0s and 2s. */
#ifndef HL_ACTOR_H
#define HL_ACTOR_H

#include "agent/planners/graph.h"
#include "agent/planners/policy.h"
#include "agent/recall.h"
#include "runtime/experience.h"

enum { HL_MAX_ACTION = 32 }; /* numbers in an action */

typedef struct {
    const hl_lookahead *greedy, *explorer;
    /* [n_actions][action_dim], or NULL if every action has been tried. Each is the action itself,
     * or else the nearest that has been tried, with which the policies were planned. */
    const double *stand_ins;
    double epsilon; /* the chance of a random action, which shows what the actions do */
} hl_on_graph;

typedef struct {
    const hl_policy *greedy, *explorer;
    const double *least, *most; /* the amounts between which the greedy policy stays */
    const uint8_t *tried;       /* the labels, of all parts in turn, that it may choose */
} hl_on_networks;

typedef struct {
    hl_agent table;   /* remembers what it has stored of the episode under way */
    hl_agent widened; /* only values and chooses, on observations that are already widened */
    const hl_remembered *memory; /* one for each number by which they are wider */
    hl_rng rng;
    hl_experience experience;
    const double *low, *high; /* the bounds of a flat action */
    bool discrete;            /* it is one label */
    bool whole;               /* its numbers are whole */
    hl_on_graph graph;        /* at most one of these two has a greedy policy */
    hl_on_networks networks;
    hl_wander wander;
} hl_actor;

/* Fills in the tables, given the first's sizes and grid. The actor must not move afterwards. */
void hl_actor_start(hl_actor *actor, uint32_t seed);

#endif
