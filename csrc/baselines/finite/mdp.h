/* What an agent knows of a finite task: its states, and the outcomes of each action in each.
 *
 * It is copied from an exact model, asked of a user's function state by state, or counted from
 * transitions. An action with no outcomes is masked or untried. Predictions may add states, so
 * nothing that learns may depend on their numbers. An empty one is all zeros but for its sizes. */
#ifndef HL_MDP_H
#define HL_MDP_H

#include "env.h"
#include "finite.h"
#include "index/keys.h"

/* Where the outcomes of one action in one state lie. */
typedef struct {
    int32_t first, count, room;
    int32_t tries; /* the transitions counted into them */
} hl_pair_span;

typedef struct {
    hl_keys states;
    int32_t n_actions;
    HL_ARRAY(hl_pair_span) spans; /* [states][n_actions] */
    HL_ARRAY(uint8_t) defined;    /* [states], 1 once hl_mdp_define has filled the state in */
    HL_ARRAY(hl_outcome) outcomes;

    /* Calls hl_mdp_define on a state, or is NULL if there is nobody to ask. */
    hl_status (*ask)(void *context, int32_t state);
    void *context;
    bool asking;
} hl_mdp;

/* Releases the memory. */
void hl_mdp_free(hl_mdp *mdp);

/* Writes the state of an observation, after adding it if it is new. */
hl_status hl_mdp_state(hl_mdp *mdp, const double *obs, int32_t *state);

/* Sets a state's outcomes: counts[a] of them for each action a, one action after another. */
hl_status hl_mdp_define(hl_mdp *mdp, int32_t state, const int32_t *counts,
                        const hl_outcome *outcomes);

/* Fills an empty MDP from an environment's exact model, keeping its numbers. */
hl_status hl_mdp_copy(hl_mdp *mdp, const hl_env *env);

/* Asks about a state if that is needed and possible. Pointers into the MDP do not survive it. */
hl_status hl_mdp_ask(hl_mdp *mdp, int32_t state);

/* Counts a transition into the probabilities and mean rewards, and tells whether any changed. */
hl_status hl_mdp_count(hl_mdp *mdp, int32_t state, int32_t action, hl_outcome seen, bool *changed);

static inline hl_pair_span *hl_mdp_span(const hl_mdp *mdp, int32_t state, int32_t action) {
    return &mdp->spans.at[(size_t)state * mdp->n_actions + action];
}

#endif
