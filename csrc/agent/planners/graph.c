#include "graph.h"

#include <math.h>
#include <stdbool.h>

#include "parallel.h"

enum {
    SWEEPS_PER_POLICY = 3,
    EDGES_PER_THREAD = 256, /* fewer do not repay the start of one */
};

void hl_graph_release(hl_graph *graph) {
    hl_kdtree_free(graph->places);
    free(graph->states.at);
    free(graph->edges.at);
    free(graph->shares.at);
}

static bool any_within(const hl_kdtree *tree, const hl_spot *spot, double distance) {
    hl_neighbour nearest;
    return hl_kdtree_nearest(tree, spot->place, 1, distance * distance, &nearest) > 0;
}

static void go_to_node(const hl_graph *graph, int32_t node, hl_spot *spot) {
    hl_graph_locate(graph, graph->states.at + (size_t)node * graph->model->dim, spot);
}

hl_status hl_graph_add(hl_graph *graph, const hl_spot *spot, double spacing) {
    if (spacing > 0 && any_within(graph->places, spot, spacing)) return HL_OK;
    HL_TRY(hl_reserve(&graph->states, graph->states.size + graph->model->dim));
    HL_TRY(hl_kdtree_add(graph->places, spot->place, 1));
    for (int32_t i = 0; i < graph->model->dim; i++) hl_push(&graph->states, spot->state[i]);
    graph->linked = 0;
    return HL_OK;
}

/* Does some work for each of `count` nodes. */
static void for_nodes(const hl_graph *graph, int32_t count, int32_t threads, hl_work *work,
                      void *context) {
    const int32_t worthwhile = count * graph->n_actions / EDGES_PER_THREAD;
    hl_parallel_for(count, threads < worthwhile ? threads : worthwhile, work, context);
}

/* Tells whether holding the action takes the spot away from its node before the episode ends. */
static bool leave(const hl_graph *graph, int32_t node, int32_t action, hl_spot *spot,
                  int32_t *steps) {
    const int32_t dim = graph->model->dim;
    const double *origin = hl_kdtree_points(graph->places) + (size_t)node * dim;
    go_to_node(graph, node, spot);
    for (*steps = 1; hl_graph_project(graph, spot, action, 1).discount > 0; ++*steps) {
        double moved2 = 0;
        for (int32_t i = 0; i < dim; i++) moved2 += pow(spot->place[i] - origin[i], 2);
        if (moved2 > graph->spacing * graph->spacing) return true;
        if (*steps == HL_MAX_HOLD) break;
    }
    return false;
}

typedef struct {
    int32_t steps;
    bool is_new;
    double state[]; /* [dim] */
} outcome;

typedef struct {
    const hl_graph *graph;
    const hl_kdtree *data;
    double stray;
    int32_t first;
    char *outcomes; /* [nodes][n_actions] */
    size_t size;    /* of one */
} expansion;

static void find_outcomes(void *context, int32_t item, int32_t worker) {
    const expansion *e = context;
    const hl_graph *graph = e->graph;
    (void)worker;
    for (int32_t a = 0; a < graph->n_actions; a++) {
        outcome *out = (outcome *)(e->outcomes + ((size_t)item * graph->n_actions + a) * e->size);
        hl_spot spot;
        out->is_new = leave(graph, e->first + item, a, &spot, &out->steps) &&
                      !any_within(graph->places, &spot, graph->spacing) &&
                      any_within(e->data, &spot, e->stray);
        memcpy(out->state, spot.state, graph->model->dim * sizeof(double));
    }
}

hl_status hl_graph_expand(hl_graph *graph, int32_t first, int32_t count, const hl_kdtree *data,
                          double stray, int32_t most, int32_t threads, double *steps) {
    const size_t edges = (size_t)count * graph->n_actions;
    const size_t size = sizeof(outcome) + graph->model->dim * sizeof(double);
    expansion e = {graph, data, stray, first, malloc(edges * size), size};
    if (!e.outcomes) return HL_NO_MEMORY;
    for_nodes(graph, count, threads, find_outcomes, &e);
    hl_status status = HL_OK;
    for (size_t i = 0; i < edges && status == HL_OK; i++) {
        const outcome *out = (const outcome *)(e.outcomes + i * size);
        *steps += out->steps;
        if (!out->is_new || hl_kdtree_size(graph->places) >= most) continue;
        hl_spot spot;
        hl_graph_locate(graph, out->state, &spot);
        status = hl_graph_add(graph, &spot, graph->spacing);
    }
    free(e.outcomes);
    return status;
}

static void link_node(void *context, int32_t item, int32_t worker) {
    const hl_graph *graph = context;
    const int32_t node = graph->linked + item;
    /* Exact at the nodes: smoothing would blur the values a little more at every backup. */
    const hl_blending blending = {graph->blend, 4 * graph->spacing, .softness = 1e-6};
    (void)worker;
    for (int32_t a = 0; a < graph->n_actions; a++) {
        const size_t edge = (size_t)node * graph->n_actions + a;
        hl_spot spot;
        go_to_node(graph, node, &spot);
        graph->edges.at[edge] = hl_graph_project(graph, &spot, a, graph->hold);
        hl_blend(graph->places, graph->model->dim, spot.place, &blending,
                 graph->shares.at + edge * graph->blend);
    }
}

hl_status hl_graph_link(hl_graph *graph, int32_t count, int32_t threads) {
    const int32_t n_nodes = hl_kdtree_size(graph->places);
    HL_TRY(hl_reserve(&graph->edges, (size_t)n_nodes * graph->n_actions));
    HL_TRY(hl_reserve(&graph->shares, (size_t)n_nodes * graph->n_actions * graph->blend));
    if (count > n_nodes - graph->linked) count = n_nodes - graph->linked;
    for_nodes(graph, count, threads, link_node, graph);
    graph->linked += count;
    return HL_OK;
}

static double back_up(const hl_graph *graph, int32_t node, int32_t action, const double *values,
                      double doubt, double unknown) {
    const size_t index = (size_t)node * graph->n_actions + action;
    const hl_edge *edge = &graph->edges.at[index];
    const double after = hl_blended(graph->shares.at + index * graph->blend, graph->blend, values);
    return doubt * unknown + (1 - doubt) * (edge->reward + edge->discount * after);
}

/* One round of value iteration, in place. Returns the greatest change. */
static double improve(const hl_graph *graph, double *values, const double *doubts, double unknown,
                      int32_t *policy) {
    /* Later nodes were reached from earlier ones, so values flow best backwards. */
    double change = 0;
    for (int32_t i = graph->linked - 1; i >= 0; i--) {
        double best = 0;
        for (int32_t a = 0; a < graph->n_actions; a++) {
            const double q = back_up(graph, i, a, values, doubts[i], unknown);
            if (a > 0 && q <= best) continue;
            best = q;
            policy[i] = a;
        }
        if (fabs(best - values[i]) > change) change = fabs(best - values[i]);
        values[i] = best;
    }
    /* Sweeps that keep the policy carry values as far, for a fraction of the work. */
    for (int sweep = 0; sweep < SWEEPS_PER_POLICY; sweep++)
        for (int32_t i = graph->linked - 1; i >= 0; i--)
            values[i] = back_up(graph, i, policy[i], values, doubts[i], unknown);
    return change;
}

static void iterate(void *context, int32_t item, int32_t worker) {
    const hl_iteration *own = (hl_iteration *)context + item;
    (void)worker;
    for (int32_t round = 0; round < own->rounds; round++)
        if (improve(own->graph, own->values, own->doubts, own->unknown, own->policy) <=
            own->tolerance)
            break;
}

void hl_iterate_values(hl_iteration *iterations, int32_t count, int32_t threads) {
    hl_parallel_for(count, threads, iterate, iterations);
}

static void rehearse(void *context, int32_t item, int32_t worker) {
    hl_rehearsal *own = (hl_rehearsal *)context + item;
    const hl_graph *graph = own->policy->graph;
    (void)worker;
    hl_spot spot;
    hl_graph_locate(graph, own->start, &spot);
    double total = 0, discount = 1, q[HL_MAX_CHOICES] = {0};
    int32_t steps = 0;
    for (; steps < own->steps && discount > 1e-2; steps++) {
        hl_lookahead_q_values(own->policy, spot.state, q);
        int32_t best = 0;
        for (int32_t a = 1; a < graph->n_actions; a++)
            if (q[a] > q[best]) best = a;
        const hl_edge edge = hl_graph_project(graph, &spot, best, 1);
        total += discount * edge.reward;
        discount *= edge.discount;
    }
    own->steps = steps, own->total = total;
}

void hl_rehearse(hl_rehearsal *rehearsals, int32_t count, int32_t threads) {
    hl_parallel_for(count, threads, rehearse, rehearsals);
}
