/* The states worth planning over: those that forward projection through the model reaches.
 *
 * Each node is a state. An edge holds one action for some steps, and ends in a blend of nodes.
 * Add the nodes, link them, then sweep until the values settle. */
#ifndef HL_GRAPH_H
#define HL_GRAPH_H

#include "blend.h"

enum { HL_MAX_CHOICES = 32, HL_MAX_HOLD = 32 };

/* A state, and its place: the linear map of it in which the graph measures distance. */
typedef struct {
    double state[HL_MAX_STATE], place[HL_MAX_STATE];
} hl_spot;

/* What holding an action brings. */
typedef struct {
    double reward;   /* discounted and summed */
    double discount; /* of what follows, the chance of getting that far included */
} hl_edge;

typedef struct {
    const hl_dynamics *model;
    int32_t n_actions;
    const double *actions;  /* [n_actions][n_inputs - dim], their features */
    const double *to_place; /* [dim][dim] */
    double gamma;
    double spacing; /* the least distance between the latest nodes */
    int32_t hold;   /* the number of steps in an edge */
    int32_t blend;  /* the number of nodes in which an edge ends */
    int32_t linked; /* how many nodes have edges */
    hl_kdtree *places;
    HL_ARRAY(double) states;   /* [nodes][dim] */
    HL_ARRAY(hl_edge) edges;   /* [linked][n_actions] */
    HL_ARRAY(hl_share) shares; /* [linked][n_actions][blend] */
} hl_graph;

/* Releases what a graph owns, which is `places` and the three arrays. */
void hl_graph_release(hl_graph *graph);

/* Puts a spot at a state. */
void hl_graph_locate(const hl_graph *graph, const double *state, hl_spot *spot);

/* Moves a spot by holding an action for some steps, or until the episode has surely ended. */
hl_edge hl_graph_project(const hl_graph *graph, hl_spot *spot, int32_t action, int32_t steps);

/* Adds a node at the spot, unless `spacing` is positive and there is one within it. */
hl_status hl_graph_add(hl_graph *graph, const hl_spot *spot, double spacing);

/* Holds each action from `count` nodes, starting at `first`, until it leaves the node's
 * neighbourhood. Adds each outcome that is new, and within `stray` of a point of `data`. */
hl_status hl_graph_expand(hl_graph *graph, int32_t first, int32_t count, const hl_kdtree *data,
                          double stray);

/* Gives edges to up to `count` more nodes. Adding a node undoes all linking. */
hl_status hl_graph_link(hl_graph *graph, int32_t count);

/* One round of value iteration on a linked graph, in place; returns the greatest change.
 *
 * An edge from node i has the chance doubts[i] that the model is wrong, and what follows is then
 * worth `unknown`. `policy` is room for one number a node. */
double hl_graph_sweep(const hl_graph *graph, double *values, const double *doubts, double unknown,
                      int32_t *policy);

#endif
