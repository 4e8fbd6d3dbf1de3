/* Expeditions: episodes spent walking to states that CAPI has not tried, or with compiled
 * retrieval to such landmarks.
 *
 * The paper's rule strays only a few steps from the greedy path, so the first goal that it finds
 * would hide any better one beyond the reach of a projection. */
#include "expedition.h"

void hl_capi_schedule(hl_capi *capi, int64_t steps) {
    hl_schedule *schedule = &capi->schedule;
    const hl_capi_settings *settings = &capi->settings;
    if (settings->retrieval == HL_BY_MANHATTAN || settings->epsilon == 0) return;
    if (capi->ventured) schedule->backoff = 1;
    if (schedule->seeking > 0) {
        schedule->seeking -= steps < schedule->seeking ? steps : schedule->seeking;
        return;
    }
    /* A new state widens what projections see, but brings no landmark any nearer. */
    const bool progress = capi->ventured && settings->retrieval == HL_BY_PROJECTION;
    schedule->idle = progress ? 0 : schedule->idle + steps;
    if (schedule->idle / settings->step_limit >= schedule->backoff)
        *schedule =
            (hl_schedule){.seeking = settings->step_limit, .backoff = 2 * schedule->backoff};
}

/* The first action on the way to the first untried state that a search found, or -1. */
static int32_t toward_untried(const hl_capi *capi) {
    const hl_node *nodes = capi->search.nodes.at;
    for (size_t i = 1; i < capi->search.nodes.size; i++) {
        const hl_node *node = &nodes[i];
        if (node->terminal || capi->records.at[node->state].tried) continue;
        while (node->parent > 0) node = &nodes[node->parent];
        return node->action;
    }
    return -1;
}

/* The first action on the way to the first untried landmark within reach, or -1. The embedding
 * holds the cost of the rest of the way, so there is nothing to search. */
static int32_t toward_landmark(const hl_capi *capi, int32_t state) {
    int32_t target = 0, action = -1;
    while (capi->records.at[capi->landmarks[target]].tried ||
           hl_capi_embedded(capi, state)[target] >= HL_OUT_OF_REACH)
        if (++target == capi->n_landmarks) return -1;
    double least = INFINITY;
    for (int32_t a = 0; a < capi->mdp->n_actions; a++) {
        const hl_pair_span *span = hl_mdp_span(capi->mdp, state, a);
        for (int32_t i = 0; i < span->count; i++) {
            const hl_outcome *outcome = &capi->mdp->outcomes.at[span->first + i];
            if (outcome->terminal || outcome->next == state) continue;
            const double rest = hl_capi_embedded(capi, outcome->next)[target];
            const double cost = hl_outcome_cost(outcome) + rest;
            if (cost < least) least = cost, action = a;
        }
    }
    return action;
}

hl_status hl_capi_seek(hl_capi *capi, int32_t state, int32_t *action) {
    if (capi->settings.retrieval == HL_BY_LANDMARKS) {
        *action = toward_landmark(capi, state);
        return HL_OK;
    }
    const hl_search *search = &capi->search;
    for (int32_t expansions = 1;; expansions *= 2) {
        HL_TRY(hl_search_from(&capi->search, capi->mdp, state, expansions, capi->settings.gamma));
        HL_TRY(hl_capi_cover(capi));
        capi->work += (int64_t)search->nodes.size;
        *action = toward_untried(capi);
        if (*action >= 0 || search->heap.size == 0 || expansions > INT32_MAX / 2) break;
    }
    for (size_t i = 0; i < search->order.size; i++)
        capi->records.at[search->nodes.at[search->order.at[i]].state].consulted = true;
    return HL_OK;
}
