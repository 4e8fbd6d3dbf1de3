/* A policy: try each action in the model, and value where it leads by a solved graph. */
#ifndef HL_LOOKAHEAD_H
#define HL_LOOKAHEAD_H

#include "agent/planners/blend.h"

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
    hl_kdtree *places;
#ifndef HL_EXPORTED
    int32_t hold;              /* the number of steps in an edge */
    int32_t blend;             /* the number of nodes in which an edge ends */
    int32_t linked;            /* how many nodes have edges */
    HL_ARRAY(double) states;   /* [nodes][dim] */
    HL_ARRAY(hl_edge) edges;   /* [linked][n_actions] */
    HL_ARRAY(hl_share) shares; /* [linked][n_actions][blend] */
#endif
} hl_graph;

typedef struct {
    const hl_graph *graph;
    const double *values; /* [nodes] */
    int32_t steps;        /* for which each action is tried */
    int32_t blend;        /* how many nodes are smoothed into a value */
    double pull;          /* the value lost for each half range outside the data */
} hl_lookahead;

/* Puts a spot at a state. */
static inline void hl_graph_locate(const hl_graph *graph, const double *state, hl_spot *spot) {
    const int32_t dim = graph->model->dim;
    for (int32_t i = 0; i < dim; i++) spot->state[i] = state[i];
    hl_multiply(graph->to_place, spot->state, dim, dim, spot->place);
}

/* Moves a spot by holding an action for some steps, or until the episode has surely ended. */
static inline hl_edge hl_graph_project(const hl_graph *graph, hl_spot *spot, int32_t action,
                                       int32_t steps) {
    const double *features = graph->actions + action * (graph->model->n_inputs - graph->model->dim);
    hl_edge edge = {.discount = 1};
    for (; steps > 0 && edge.discount > 0; steps--) {
        const hl_forecast forecast = hl_dynamics_step(graph->model, spot->state, features);
        edge.reward += edge.discount * forecast.reward;
        edge.discount *= graph->gamma * (1 - forecast.ending);
    }
    hl_graph_locate(graph, spot->state, spot);
    return edge;
}

static inline double value_at(const hl_lookahead *policy, const hl_spot *spot) {
    /* The actions differ by less than the nodes' errors, so those have to be smoothed away. */
    const hl_graph *graph = policy->graph;
    const hl_blending blending = {policy->blend, 4 * graph->spacing, .softness = 1};
    hl_share shares[HL_MAX_BLEND];
    hl_blend(graph->places, graph->model->dim, spot->place, &blending, shares);
    /* Beyond the nodes every action finds the same one, so this alone shows the way back. */
    double outside = 0;
    for (int32_t i = 0; i < graph->model->dim; i++) outside += fmax(fabs(spot->state[i]) - 1, 0);
    return hl_blended(shares, policy->blend, policy->values) - policy->pull * outside;
}

/* The value of each action at any state. */
static inline void hl_lookahead_q_values(const hl_lookahead *policy, const double *state,
                                         double *q) {
    for (int32_t a = 0; a < policy->graph->n_actions; a++) {
        hl_spot spot;
        hl_graph_locate(policy->graph, state, &spot);
        const hl_edge edge = hl_graph_project(policy->graph, &spot, a, policy->steps);
        q[a] = edge.reward + edge.discount * value_at(policy, &spot);
    }
}

#endif
