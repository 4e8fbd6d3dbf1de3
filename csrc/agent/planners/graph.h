/* The states worth planning over: those that forward projection through the model reaches.
 *
 * Each node is a state. An edge holds one action for some steps, and ends in a blend of nodes.
 * Add the nodes, link them, then iterate until the values settle. The number of threads changes
 * no result. */
#ifndef HL_GRAPH_H
#define HL_GRAPH_H

#include "agent/planners/lookahead.h"

enum { HL_MAX_CHOICES = 32, HL_MAX_HOLD = 32 };

/* Releases what a graph owns, which is `places` and the three arrays. */
void hl_graph_release(hl_graph *graph);

/* Adds a node at the spot, unless `spacing` is positive and there is one within it. */
hl_status hl_graph_add(hl_graph *graph, const hl_spot *spot, double spacing);

/* Holds each action from `count` nodes, starting at `first`, until it leaves the node's
 * neighbourhood. Adds each outcome that is new, and within `stray` of a point of `data`, up to
 * `most` nodes in all. Adds the number of steps in the model to `steps`. */
hl_status hl_graph_expand(hl_graph *graph, int32_t first, int32_t count, const hl_kdtree *data,
                          double stray, int32_t most, int32_t threads, double *steps);

/* Gives edges to up to `count` more nodes. Adding a node undoes all linking. */
hl_status hl_graph_link(hl_graph *graph, int32_t count, int32_t threads);

/* Value iteration on one linked graph, until no value changes by more than `tolerance`.
 *
 * An edge from node i has the chance doubts[i] that the model is wrong, and what follows is then
 * worth `unknown`. */
typedef struct {
    const hl_graph *graph;
    double *values;       /* [nodes], a guess and afterwards the solution */
    const double *doubts; /* [nodes] */
    int32_t *policy;      /* [nodes], working space */
    double unknown, tolerance;
    int32_t rounds; /* the most to make */
} hl_iteration;

void hl_iterate_values(hl_iteration *iterations, int32_t count, int32_t threads);

/* One run of a policy in the model. */
typedef struct {
    const hl_lookahead *policy;
    const double *start;
    int32_t steps; /* the most to take, and afterwards the number taken */
    double total;  /* the discounted return that the model expects */
} hl_rehearsal;

void hl_rehearse(hl_rehearsal *rehearsals, int32_t count, int32_t threads);

#endif
