#include "q_learning.h"

#include <math.h>

/* A noisy entry's learning rate halves over this many tries, and goes on falling as 1/n. */
#define TRIES_TO_HALVE 20.0

static hl_q_entry *entries_of(const hl_q_learning *agent, int32_t state) {
    return agent->entries.at + (size_t)state * agent->n_actions;
}

static double value_of(const hl_q_entry *entry) {
    return entry->masked && !entry->tries ? -INFINITY : entry->value;
}

hl_status hl_q_learning_state(hl_q_learning *agent, const double *obs, int32_t *state) {
    if ((*state = hl_keys_find(&agent->states, obs)) >= 0) return HL_OK;
    HL_TRY(hl_pad(&agent->entries, ((size_t)agent->states.size + 1) * agent->n_actions));
    return hl_keys_add(&agent->states, obs, state);
}

static hl_status act(void *self, const double *obs, const uint8_t *mask, double *action) {
    hl_q_learning *agent = self;
    int32_t state;
    HL_TRY(hl_q_learning_state(agent, obs, &state));
    hl_q_entry *entries = entries_of(agent, state);
    for (int32_t a = 0; a < agent->n_actions; a++) {
        entries[a].masked = !mask[a];
        agent->q.at[a] = entries[a].value;
    }
    *action = hl_rng_uniform(&agent->rng) < agent->epsilon
                  ? hl_random_action(mask, agent->n_actions, &agent->rng)
                  : hl_best_action(agent->q.at, mask, agent->n_actions, &agent->rng);
    return HL_OK;
}

static hl_status q_values(void *self, const double *obs, const uint8_t *mask, double *q) {
    (void)mask;
    hl_q_learning *agent = self;
    const int32_t state = hl_keys_find(&agent->states, obs);
    for (int32_t a = 0; a < agent->n_actions; a++)
        q[a] = state < 0 ? 0 : value_of(entries_of(agent, state) + a);
    return HL_OK;
}

/* An action that has always had the same outcome needs no averaging. */
static double learning_rate(const hl_q_learning *agent, const hl_q_entry *entry) {
    if (agent->learning_rate > 0) return agent->learning_rate;
    return entry->noisy ? 1 / (1 + entry->tries / TRIES_TO_HALVE) : 1;
}

static hl_status observe(void *self, const hl_transition *t) {
    hl_q_learning *agent = self;
    int32_t state, next = -1;
    HL_TRY(hl_q_learning_state(agent, t->obs, &state));
    double future = -INFINITY;
    if (!t->terminated) {
        HL_TRY(hl_q_learning_state(agent, t->next_obs, &next));
        hl_q_entry *entries = entries_of(agent, next);
        for (int32_t a = 0; a < agent->n_actions; a++) {
            entries[a].masked |= !t->next_mask[a];
            if (t->next_mask[a] && value_of(entries + a) > future) future = entries[a].value;
        }
    }

    hl_q_entry *entry = entries_of(agent, state) + (int32_t)*t->action;
    if (!entry->tries) {
        entry->reward = t->reward;
        entry->next = next;
    }
    entry->noisy |= entry->reward != t->reward || entry->next != next;
    const double target = t->reward + (future > -INFINITY ? agent->gamma * future : 0);
    entry->value += learning_rate(agent, entry) * (target - entry->value);
    entry->tries += entry->tries < INT32_MAX;
    return HL_OK;
}

hl_status hl_q_learning_start(hl_q_learning *agent, hl_agent *table) {
    *table = (hl_agent){
        .self = agent,
        .obs_dim = agent->states.dim,
        .action_dim = 1,
        .n_actions = agent->n_actions,
        .steps_per_poll = 4096,
        .act = act,
        .q_values = q_values,
        .observe = observe,
    };
    return hl_pad(&agent->q, (size_t)agent->n_actions);
}

void hl_q_learning_free(hl_q_learning *agent) {
    hl_keys_free(&agent->states);
    free(agent->entries.at);
    free(agent->q.at);
}
