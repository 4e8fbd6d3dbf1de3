/* CAPI's retrieve and reuse steps: by projection, by Manhattan distance, or by landmarks. */
#include "retrieval.h"

#include <math.h>

enum { SWEEPS = 4 };
enum { MAX_REACHED = 1 << 23 }; /* past this, stored projections are dropped to bound memory */

static double larger(double a, double b) { return a > b ? a : b; }

/* Projects from a state, and writes what reuse needs of that just past the end of `reached`. */
static hl_status project(hl_capi *capi, int32_t state, bool learning) {
    const hl_search *search = &capi->search;
    HL_TRY(hl_search_from(&capi->search, capi->mdp, state, capi->settings.reach,
                          capi->settings.gamma));
    HL_TRY(hl_capi_cover(capi));
    if (capi->reached.size > MAX_REACHED) {
        capi->reached.size = 0;
        capi->model_version++;
    }
    HL_TRY(hl_reserve(&capi->reached, capi->reached.size + search->nodes.size));

    hl_reached *const first = capi->reached.at + capi->reached.size, *end = first;
    for (size_t i = 0; i < search->order.size; i++) {
        const hl_node *node = &search->nodes.at[search->order.at[i]];
        *end++ = (hl_reached){node->state, node->depth, node->reward};
        capi->records.at[node->state].consulted |= learning;
    }
    hl_memo *memo = &capi->memos.at[state];
    memo->ending = -INFINITY;
    for (size_t i = 0; i < search->nodes.size; i++) {
        const hl_node *node = &search->nodes.at[i];
        if (node->terminal)
            memo->ending = larger(memo->ending, node->reward);
        else if (!node->expanded)
            *end++ = (hl_reached){node->state, node->depth, node->reward};
    }
    memo->stochastic = search->stochastic;
    memo->first = (int32_t)capi->reached.size;
    memo->n_expanded = (int32_t)search->order.size;
    memo->n_reached = (int32_t)(end - first);

    /* A prediction keeps nothing, so measuring an agent does not make its learning look faster. */
    if (learning) {
        memo->projection_version = capi->model_version;
        capi->reached.size += memo->n_reached;
    }
    return HL_OK;
}

/* The paper's reuse: the best, over the cases found, of the path's reward plus the case's value. */
static double reuse_paths(const hl_capi *capi, const hl_memo *memo) {
    const hl_reached *reached = capi->reached.at + memo->first;
    double best = larger(hl_capi_floor(capi), memo->ending);
    for (int32_t i = 0; i < memo->n_reached; i++) {
        const int32_t number = capi->records.at[reached[i].state].case_number;
        if (!number) continue;
        const double value = capi->cases.values.at[number - 1];
        best = larger(best, reached[i].reward + capi->discounts.at[reached[i].depth] * value);
    }
    return best;
}

static void sweep_state(hl_capi *capi, int32_t state) {
    const hl_mdp *mdp = capi->mdp;
    hl_memo *memos = capi->memos.at;
    double best = -INFINITY;
    for (int32_t a = 0; a < mdp->n_actions; a++) {
        const hl_pair_span *span = hl_mdp_span(mdp, state, a);
        double q = span->count ? 0 : -INFINITY;
        for (int32_t i = 0; i < span->count; i++) {
            const hl_outcome *o = &mdp->outcomes.at[span->first + i];
            const double future = o->terminal ? 0 : capi->settings.gamma * memos[o->next].swept;
            q += o->probability * (o->reward + future);
        }
        best = larger(best, q);
    }
    /* Under a learned model a stored value may be too high, so it is replaced. */
    if (best > memos[state].swept || (capi->settings.learns_model && best > -INFINITY))
        memos[state].swept = best;
}

/* A path's reward counts on luck where the model is stochastic. Bellman sweeps do not. */
static double reuse_sweeps(hl_capi *capi, const hl_memo *memo) {
    const hl_reached *reached = capi->reached.at + memo->first;
    bool found = memo->ending > -INFINITY;
    for (int32_t i = 0; i < memo->n_reached; i++) {
        found |= capi->records.at[reached[i].state].case_number > 0;
        capi->memos.at[reached[i].state].swept = hl_capi_stored(capi, reached[i].state);
    }
    if (!found) return hl_capi_floor(capi);
    for (int32_t sweep = 0; sweep < SWEEPS; sweep++)
        for (int32_t i = memo->n_expanded; i-- > 0;) sweep_state(capi, reached[i].state);
    return memo->swept;
}

static hl_status by_projection(hl_capi *capi, int32_t state, bool learning, double *value) {
    if (capi->memos.at[state].projection_version != capi->model_version)
        HL_TRY(project(capi, state, learning));
    const hl_memo *memo = &capi->memos.at[state];
    *value = memo->stochastic ? reuse_sweeps(capi, memo) : reuse_paths(capi, memo);
    capi->work += memo->n_reached;
    return HL_OK;
}

/* By the triangle inequality, no path between two states costs less than this. */
static double least_cost(const hl_capi *capi, int32_t from, int32_t to) {
    const double *a = hl_capi_embedded(capi, from), *b = hl_capi_embedded(capi, to);
    double cost = 0;
    for (int32_t i = 0; i < capi->n_landmarks; i++) cost = larger(cost, a[i] - b[i]);
    return cost;
}

static hl_status nearest_by_landmarks(hl_capi *capi, int32_t state, hl_match *matches) {
    if (!capi->tree && !(capi->tree = hl_kdtree_new(capi->n_landmarks))) return HL_NO_MEMORY;
    for (int32_t i = hl_kdtree_size(capi->tree); i < capi->cases.states.size; i++)
        HL_TRY(hl_kdtree_add(capi->tree, hl_capi_embedded(capi, capi->case_states.at[i]), 1));
    HL_TRY(hl_reserve(&capi->neighbours, (size_t)capi->settings.reach));
    const int32_t found = hl_kdtree_nearest(capi->tree, hl_capi_embedded(capi, state),
                                            capi->settings.reach, INFINITY, capi->neighbours.at);
    for (int32_t i = 0; i < found; i++) {
        const int32_t index = capi->neighbours.at[i].index;
        matches[i] = (hl_match){least_cost(capi, state, capi->case_states.at[index]), index};
    }
    return HL_OK;
}

hl_status hl_capi_neighbours(hl_capi *capi, int32_t state, const hl_match **matches,
                             int32_t *count) {
    const int32_t k = capi->settings.reach, n_cases = capi->cases.states.size;
    HL_TRY(hl_pad(&capi->matches, capi->memos.size * k));
    hl_match *own = capi->matches.at + (size_t)state * k;
    int32_t *seen = &capi->memos.at[state].cases_seen;
    if (*seen < n_cases) {
        const double *obs = hl_keys_at(&capi->mdp->states, state);
        HL_TRY(capi->settings.retrieval == HL_BY_MANHATTAN
                   ? hl_casebase_nearest(&capi->cases, obs, k, *seen, own)
                   : nearest_by_landmarks(capi, state, own));
        capi->work += n_cases - *seen;
        *seen = n_cases;
    }
    *matches = own;
    *count = n_cases < k ? n_cases : k;
    capi->work += k;
    return HL_OK;
}

/* ManCAPI's reuse: the mean of the cases' values, weighted by 1/distance. */
static double interpolate(const hl_capi *capi, const hl_match *matches, int32_t count) {
    double sum = 0, weights = 0;
    for (int32_t i = 0; i < count; i++) {
        const double weight = matches[0].distance / matches[i].distance;
        sum += weight * capi->cases.values.at[matches[i].index];
        weights += weight;
    }
    return sum / weights;
}

/* The paper's reuse again, with the landmarks' estimate of each path in place of the path. */
static double reuse_costs(const hl_capi *capi, const hl_match *matches, int32_t count) {
    double best = hl_capi_floor(capi);
    for (int32_t i = 0; i < count; i++)
        best = larger(best, capi->cases.values.at[matches[i].index] - matches[i].distance);
    return best;
}

/* Neighbours only suggest a value. A state's own case overrules them, or a state that they
 * overrate would hold the agent for ever. */
static hl_status by_neighbours(hl_capi *capi, int32_t state, double *value) {
    *value = hl_capi_stored(capi, state);
    if (capi->records.at[state].case_number || !capi->cases.states.size) return HL_OK;
    const hl_match *matches;
    int32_t count;
    HL_TRY(hl_capi_neighbours(capi, state, &matches, &count));
    *value = capi->settings.retrieval == HL_BY_MANHATTAN ? interpolate(capi, matches, count)
                                                         : reuse_costs(capi, matches, count);
    return HL_OK;
}

hl_status hl_capi_estimate(hl_capi *capi, int32_t state, bool learning, double *value) {
    const hl_memo *known = &capi->memos.at[state];
    if (known->estimate_version == capi->value_version && !(learning && known->predicted)) {
        *value = known->estimate;
        return HL_OK;
    }
    HL_TRY(capi->settings.retrieval == HL_BY_PROJECTION
               ? by_projection(capi, state, learning, value)
               : by_neighbours(capi, state, value));
    hl_memo *memo = &capi->memos.at[state];
    memo->estimate = *value;
    memo->estimate_version = capi->value_version;
    memo->predicted = !learning;
    return HL_OK;
}
