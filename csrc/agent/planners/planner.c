#include "planner.h"

#include <math.h>

static void look_ahead(const hl_lookahead *policy, int32_t n_actions, const double *obs,
                       double *q) {
    if (!policy) {
        for (int32_t a = 0; a < n_actions; a++) q[a] = 0;
        return;
    }
    const hl_dynamics *model = policy->graph->model;
    double state[HL_MAX_STATE];
    hl_encode(model->variables, model->dim, obs, state);
    hl_lookahead_q_values(policy, state, q);
}

static hl_status q_values(void *self, const double *obs, const uint8_t *mask, double *q) {
    const hl_planner *planner = self;
    (void)mask;
    look_ahead(planner->greedy, planner->table.n_actions, obs, q);
    return HL_OK;
}

/* Writes the continuous action that does least: 0 clipped to the Box or, if the mask forbids
 * anything, the smallest that it allows. */
static void rest(const hl_agent *table, const uint8_t *mask, double *action) {
    const int32_t dim = table->action_dim, n_actions = table->n_actions;
    double smallness[HL_MAX_CHOICES] = {0};
    bool all_allowed = true;
    for (int32_t a = 0; a < n_actions; a++) {
        all_allowed &= mask[a] != 0;
        for (int32_t i = 0; i < dim; i++) smallness[a] -= fabs(table->grid[a * dim + i]);
    }
    hl_write_action(table, hl_best_action(smallness, mask, n_actions, NULL), action);
    const double *low = table->grid, *high = low + (n_actions - 1) * dim; /* the grid is sorted */
    for (int32_t i = 0; all_allowed && i < dim; i++) action[i] = fmin(fmax(0, low[i]), high[i]);
}

static hl_status greedy(void *self, const double *obs, const uint8_t *mask, double *action) {
    const hl_planner *planner = self;
    const hl_agent *table = &planner->table;
    if (!planner->greedy && table->grid) {
        rest(table, mask, action);
    } else {
        double q[HL_MAX_CHOICES];
        look_ahead(planner->greedy, table->n_actions, obs, q);
        hl_write_action(table, hl_best_action(q, mask, table->n_actions, NULL), action);
    }
    return HL_OK;
}

static hl_status act(void *self, const double *obs, const uint8_t *mask, double *action) {
    hl_planner *planner = self;
    const int32_t n_actions = planner->table.n_actions;
    int32_t choice;
    if (hl_rng_uniform(&planner->rng) < planner->epsilon) {
        choice = hl_random_action(mask, n_actions, &planner->rng);
    } else {
        double q[HL_MAX_CHOICES];
        look_ahead(planner->explorer, n_actions, obs, q);
        choice = hl_best_action(q, mask, n_actions, &planner->rng);
    }
    hl_write_action(&planner->table, choice, action);
    return HL_OK;
}

static hl_status observe(void *self, const hl_transition *transition) {
    hl_planner *planner = self;
    return hl_experience_add(&planner->experience, transition);
}

void hl_planner_start(hl_planner *planner, uint32_t seed) {
    hl_agent *table = &planner->table;
    table->self = planner;
    table->act = act;
    table->q_values = q_values;
    table->greedy = greedy;
    table->observe = observe;
    table->steps_per_poll = 16;
    planner->experience.obs_dim = table->obs_dim;
    planner->experience.action_dim = table->action_dim;
    hl_rng_seed(&planner->rng, seed);
}
