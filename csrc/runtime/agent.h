/* An agent, as the episode loop sees it. Observations, actions and masks are laid out as in env.h.
 *
 * Callers pass finite numbers, actions of the action space, and masks that allow some action. */
#ifndef HL_AGENT_H
#define HL_AGENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "rng.h"
#include "status.h"

typedef struct {
    const double *obs, *action, *next_obs;
    const uint8_t *next_mask; /* the actions allowed at next_obs */
    double reward;
    bool terminated, truncated;
} hl_transition;

typedef struct {
    void *self;
    int32_t obs_dim, action_dim;
    int32_t n_actions;      /* how many actions it chooses among */
    const double *grid;     /* [n_actions][action_dim], their values if continuous; else NULL */
    int32_t steps_per_poll; /* steps that take well under a second, between checks for Ctrl-C */

    /* Chooses an allowed action while learning, so it may explore. */
    hl_status (*act)(void *self, const double *obs, const uint8_t *mask, double *action);

    /* Values each action for the greedy policy. Nothing that it does changes later learning. */
    hl_status (*q_values)(void *self, const double *obs, const uint8_t *mask, double *q);

    /* Chooses an allowed action without exploring, and changes nothing. If NULL, that is the one
     * of highest value. An agent that sets it may choose a continuous action off its grid. */
    hl_status (*greedy)(void *self, const double *obs, const uint8_t *mask, double *action);

    /* Learns from one transition. It need not follow a call to act, nor the previous transition:
     * an episode may break off, which shows as an obs that is not the last next_obs. */
    hl_status (*observe)(void *self, const hl_transition *transition);
} hl_agent;

/* The allowed action of highest value. Ties go to the lowest, or at random if given a generator. */
static inline int32_t hl_best_action(const double *q, const uint8_t *mask, int32_t n_actions,
                                     hl_rng *rng) {
    int32_t best = -1, ties = 0;
    for (int32_t a = 0; a < n_actions; a++) {
        if (!mask[a]) continue;
        if (best < 0 || q[a] > q[best]) {
            best = a;
            ties = 1;
        } else if (rng && q[a] == q[best] && hl_rng_below(rng, ++ties) == 0) {
            best = a;
        }
    }
    return best;
}

/* An allowed action, drawn uniformly. */
static inline int32_t hl_random_action(const uint8_t *mask, int32_t n_actions, hl_rng *rng) {
    int32_t allowed = 0, a = 0;
    for (int32_t i = 0; i < n_actions; i++) allowed += mask[i] != 0;
    for (int32_t skip = hl_rng_below(rng, allowed); !mask[a] || skip-- > 0;) a++;
    return a;
}

/* Writes the flat form of the action that an agent chose by its index. */
static inline void hl_write_action(const hl_agent *agent, int32_t choice, double *action) {
    for (int32_t i = 0; i < agent->action_dim; i++)
        action[i] = agent->grid ? agent->grid[choice * agent->action_dim + i] : choice;
}

/* Writes the greedy action. `q` is room for a value of each action. */
static inline hl_status hl_act_greedily(const hl_agent *agent, const double *obs,
                                        const uint8_t *mask, double *q, double *action) {
    if (agent->greedy) return agent->greedy(agent->self, obs, mask, action);
    HL_TRY(agent->q_values(agent->self, obs, mask, q));
    hl_write_action(agent, hl_best_action(q, mask, agent->n_actions, NULL), action);
    return HL_OK;
}

#endif
