#include "experience.h"

hl_transition hl_experience_get(const hl_experience *store, size_t i) {
    const double *obs = store->rows.at + i * hl_experience_width(store);
    const double *action = obs + 2 * store->obs_dim, *outcome = action + store->action_dim;
    return (hl_transition){
        .obs = obs,
        .next_obs = obs + store->obs_dim,
        .action = action,
        .reward = outcome[0],
        .terminated = outcome[1] != 0,
        .truncated = outcome[2] != 0,
    };
}

hl_status hl_experience_add(hl_experience *store, const hl_transition *t) {
    HL_TRY(hl_reserve(&store->rows, store->rows.size + hl_experience_width(store)));
    for (int32_t i = 0; i < store->obs_dim; i++) hl_push(&store->rows, t->obs[i]);
    for (int32_t i = 0; i < store->obs_dim; i++) hl_push(&store->rows, t->next_obs[i]);
    for (int32_t i = 0; i < store->action_dim; i++) hl_push(&store->rows, t->action[i]);
    hl_push(&store->rows, t->reward);
    hl_push(&store->rows, t->terminated);
    hl_push(&store->rows, t->truncated);
    return HL_OK;
}

void hl_experience_clear(hl_experience *store) {
    free(store->rows.at);
    *store = (hl_experience){.obs_dim = store->obs_dim, .action_dim = store->action_dim};
}
