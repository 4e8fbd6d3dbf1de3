#include "mdp.h"

void hl_mdp_free(hl_mdp *mdp) {
    hl_keys_free(&mdp->states);
    free(mdp->spans.at);
    free(mdp->defined.at);
    free(mdp->outcomes.at);
}

hl_status hl_mdp_state(hl_mdp *mdp, const double *obs, int32_t *state) {
    const size_t most = (size_t)mdp->states.size + 1;
    HL_TRY(hl_pad(&mdp->spans, most * mdp->n_actions));
    HL_TRY(hl_pad(&mdp->defined, most));
    return hl_keys_add(&mdp->states, obs, state);
}

static hl_status reserve_outcomes(hl_mdp *mdp, size_t more) {
    if (more > INT32_MAX - mdp->outcomes.size) return HL_TOO_LARGE;
    return hl_reserve(&mdp->outcomes, mdp->outcomes.size + more);
}

hl_status hl_mdp_define(hl_mdp *mdp, int32_t state, const int32_t *counts,
                        const hl_outcome *outcomes) {
    size_t total = 0;
    for (int32_t a = 0; a < mdp->n_actions; a++) total += counts[a];
    HL_TRY(reserve_outcomes(mdp, total));
    for (int32_t a = 0; a < mdp->n_actions; a++) {
        *hl_mdp_span(mdp, state, a) =
            (hl_pair_span){(int32_t)mdp->outcomes.size, counts[a], counts[a], 0};
        for (int32_t i = 0; i < counts[a]; i++) hl_push(&mdp->outcomes, *outcomes++);
    }
    mdp->defined.at[state] = 1;
    return HL_OK;
}

static hl_status copy_states(hl_mdp *mdp, const hl_env *env, double *obs, int32_t *counts,
                             hl_outcome *outcomes) {
    const hl_finite *finite = env->finite;
    HL_TRY(hl_keys_reserve(&mdp->states, (size_t)finite->n_states + 1));
    for (int32_t number = 0, state; number < finite->n_states; number++) {
        finite->show(env->model, number, obs);
        HL_TRY(hl_mdp_state(mdp, obs, &state));
        if (state != number) return HL_BAD_STATE;
        hl_outcome *end = outcomes;
        for (int32_t a = 0; a < mdp->n_actions; a++)
            end += counts[a] = finite->outcomes(env->model, state, a, end);
        HL_TRY(hl_mdp_define(mdp, state, counts, outcomes));
    }
    return HL_OK;
}

hl_status hl_mdp_copy(hl_mdp *mdp, const hl_env *env) {
    double *obs = calloc(env->obs_dim, sizeof *obs);
    int32_t *counts = calloc(env->n_actions, sizeof *counts);
    hl_outcome *outcomes = calloc((size_t)env->n_actions * HL_MAX_OUTCOMES, sizeof *outcomes);
    const hl_status status =
        obs && counts && outcomes ? copy_states(mdp, env, obs, counts, outcomes) : HL_NO_MEMORY;
    free(obs);
    free(counts);
    free(outcomes);
    return status;
}

hl_status hl_mdp_ask(hl_mdp *mdp, int32_t state) {
    if (!mdp->ask || mdp->defined.at[state]) return HL_OK;
    mdp->asking = true;
    const hl_status status = mdp->ask(mdp->context, state);
    mdp->asking = false;
    return status;
}

/* Moves a full span to the end of the outcomes, with twice the room. */
static hl_status widen(hl_mdp *mdp, hl_pair_span *span) {
    const size_t room = span->room ? 2 * (size_t)span->room : 1;
    HL_TRY(reserve_outcomes(mdp, room));
    hl_outcome *all = mdp->outcomes.at;
    memcpy(all + mdp->outcomes.size, all + span->first, span->count * sizeof *all);
    span->first = (int32_t)mdp->outcomes.size;
    span->room = (int32_t)room;
    mdp->outcomes.size += room;
    return HL_OK;
}

hl_status hl_mdp_count(hl_mdp *mdp, int32_t state, int32_t action, hl_outcome seen, bool *changed) {
    hl_pair_span *span = hl_mdp_span(mdp, state, action);
    int32_t hit = 0;
    for (; hit < span->count; hit++) {
        const hl_outcome *known = &mdp->outcomes.at[span->first + hit];
        if (known->next == seen.next && known->terminal == seen.terminal) break;
    }
    *changed = hit == span->count;
    if (*changed) {
        if (span->count == span->room) HL_TRY(widen(mdp, span));
        seen.probability = 0;
        mdp->outcomes.at[span->first + span->count++] = seen;
    }

    hl_outcome *outcomes = &mdp->outcomes.at[span->first];
    const double before = span->tries, hits = outcomes[hit].probability * before + 1;
    *changed |= span->count > 1 || outcomes[hit].reward != seen.reward;
    outcomes[hit].reward += (seen.reward - outcomes[hit].reward) / hits;
    for (int32_t i = 0; i < span->count; i++)
        outcomes[i].probability = (outcomes[i].probability * before + (i == hit)) / (before + 1);
    span->tries += span->tries < INT32_MAX;
    return HL_OK;
}
