#include "planner.h"

#include <math.h>
#include <string.h>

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

static int32_t count(const uint8_t *mask, int32_t n_actions) {
    int32_t allowed = 0;
    for (int32_t a = 0; a < n_actions; a++) allowed += mask[a] != 0;
    return allowed;
}

static bool is_tried(const hl_planner *planner, int32_t choice) {
    const hl_agent *table = &planner->table;
    if (!planner->stand_ins) return true;
    const double *stand_in = planner->stand_ins + choice * table->action_dim;
    if (!table->grid) return *stand_in == choice;
    const double *own = table->grid + choice * table->action_dim;
    return !memcmp(stand_in, own, (size_t)table->action_dim * sizeof *own);
}

/* A continuous action is worth what its stand-in is, but a label is like no other. */
static hl_status q_values(void *self, const double *obs, const uint8_t *mask, double *q) {
    const hl_planner *planner = self;
    (void)mask;
    look_ahead(planner->greedy, planner->table.n_actions, obs, q);
    for (int32_t a = 0; a < planner->table.n_actions; a++)
        if (!planner->table.grid && !is_tried(planner, a)) q[a] = -INFINITY;
    return HL_OK;
}

/* Writes the policy's best action that has been tried. A mask speaks of the grid alone, so one that
 * forbids anything rules out stand-ins, and may leave only untried actions. */
static void follow(const hl_planner *planner, const hl_lookahead *policy, const double *obs,
                   const uint8_t *mask, hl_rng *rng, double *action) {
    const hl_agent *table = &planner->table;
    const int32_t n_actions = table->n_actions, dim = table->action_dim;
    double q[HL_MAX_CHOICES];
    look_ahead(policy, n_actions, obs, q);
    if (planner->stand_ins && count(mask, n_actions) == n_actions) {
        const int32_t best = hl_best_action(q, mask, n_actions, rng);
        memcpy(action, planner->stand_ins + best * dim, (size_t)dim * sizeof *action);
        return;
    }
    uint8_t tried[HL_MAX_CHOICES] = {0};
    for (int32_t a = 0; a < n_actions; a++) tried[a] = mask[a] && is_tried(planner, a);
    if (count(tried, n_actions)) mask = tried;
    hl_write_action(table, hl_best_action(q, mask, n_actions, rng), action);
}

/* Writes the continuous action that does least: 0 clipped to the Box or, if the mask forbids
 * anything, the smallest that it allows. */
static void rest(const hl_agent *table, const uint8_t *mask, double *action) {
    const int32_t dim = table->action_dim, n_actions = table->n_actions;
    double smallness[HL_MAX_CHOICES] = {0};
    const bool all_allowed = count(mask, n_actions) == n_actions;
    for (int32_t a = 0; a < n_actions; a++)
        for (int32_t i = 0; i < dim; i++) smallness[a] -= fabs(table->grid[a * dim + i]);
    hl_write_action(table, hl_best_action(smallness, mask, n_actions, NULL), action);
    const double *low = table->grid, *high = low + (n_actions - 1) * dim; /* the grid is sorted */
    for (int32_t i = 0; all_allowed && i < dim; i++) action[i] = fmin(fmax(0, low[i]), high[i]);
}

static hl_status greedy(void *self, const double *obs, const uint8_t *mask, double *action) {
    const hl_planner *planner = self;
    const hl_agent *table = &planner->table;
    if (!planner->greedy && table->grid)
        rest(table, mask, action);
    else
        follow(planner, planner->greedy, obs, mask, NULL, action);
    return HL_OK;
}

static hl_status act(void *self, const double *obs, const uint8_t *mask, double *action) {
    hl_planner *planner = self;
    const hl_agent *table = &planner->table;
    if (hl_rng_uniform(&planner->rng) < planner->epsilon)
        hl_write_action(table, hl_random_action(mask, table->n_actions, &planner->rng), action);
    else
        follow(planner, planner->explorer, obs, mask, &planner->rng, action);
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
