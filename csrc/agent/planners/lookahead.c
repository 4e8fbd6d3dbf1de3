#include "lookahead.h"

static double value_at(const hl_lookahead *policy, const hl_spot *spot) {
    /* The actions differ by less than the nodes' errors, so those have to be smoothed away. */
    const hl_graph *graph = policy->graph;
    const hl_blending blending = {policy->blend, 4 * graph->spacing, .softness = 1};
    hl_share shares[HL_MAX_BLEND];
    hl_blend(graph->places, graph->model->dim, spot->place, &blending, shares);
    return hl_blended(shares, policy->blend, policy->values);
}

void hl_lookahead_q_values(const hl_lookahead *policy, const double *state, double *q) {
    for (int32_t a = 0; a < policy->graph->n_actions; a++) {
        hl_spot spot;
        hl_graph_locate(policy->graph, state, &spot);
        const hl_edge edge = hl_graph_project(policy->graph, &spot, a, policy->steps);
        q[a] = edge.reward + edge.discount * value_at(policy, &spot);
    }
}

double hl_lookahead_rehearse(const hl_lookahead *policy, const double *start, int32_t *steps) {
    const hl_graph *graph = policy->graph;
    hl_spot spot;
    hl_graph_locate(graph, start, &spot);
    double total = 0, discount = 1, q[HL_MAX_CHOICES] = {0};
    const int32_t horizon = *steps;
    for (*steps = 0; *steps < horizon && discount > 1e-2; ++*steps) {
        hl_lookahead_q_values(policy, spot.state, q);
        int32_t best = 0;
        for (int32_t a = 1; a < graph->n_actions; a++)
            if (q[a] > q[best]) best = a;
        const hl_edge edge = hl_graph_project(graph, &spot, best, 1);
        total += discount * edge.reward;
        discount *= edge.discount;
    }
    return total;
}
