#include "actor.h"

#include <math.h>
#include <string.h>

enum { FILTERED_STEPS = 40 }; /* earlier readings would have next to no say */

static int32_t count(const uint8_t *mask, int32_t n_actions) {
    int32_t allowed = 0;
    for (int32_t a = 0; a < n_actions; a++) allowed += mask[a] != 0;
    return allowed;
}

static bool is_masked(const hl_agent *table, const uint8_t *mask) {
    return table->grid ? mask[0] != 1 : count(mask, table->n_actions) < table->n_actions;
}

/* The allowed choice that is nearest to an action. */
static int32_t choice_of(const hl_agent *table, const uint8_t *mask, const double *action) {
    double nearness[HL_MAX_CHOICES] = {0};
    const int32_t dim = table->action_dim;
    for (int32_t a = 0; a < table->n_actions; a++)
        for (int32_t i = 0; i < dim; i++)
            nearness[a] -= fabs((table->grid ? table->grid[a * dim + i] : a) - action[i]);
    return hl_best_action(nearness, mask, table->n_actions, NULL);
}

/* Makes amounts into an action of the space or, under a mask, the nearest that is allowed. */
static void settle(const hl_actor *actor, const uint8_t *mask, double *action) {
    const hl_agent *table = &actor->table;
    const int32_t dim = table->action_dim;
    for (int32_t i = 0; i < dim; i++) {
        const double amount = actor->whole ? round(action[i]) : action[i];
        action[i] = fmin(fmax(amount, actor->low[i]), actor->high[i]);
    }
    if (table->grid && is_masked(table, mask))
        hl_write_action(table, choice_of(table, mask, action), action);
}

static bool leads_to(const hl_transition *step, const double *obs, int32_t size) {
    bool same = !step->terminated && !step->truncated;
    for (int32_t i = 0; i < size; i++) same &= step->next_obs[i] == obs[i];
    return same;
}

/* Estimates the state behind noisy readings, from the stored steps that lead up to `obs`. */
static void filter(const hl_actor *actor, const hl_graph *graph, const double *obs, double *state) {
    const hl_dynamics *model = graph->model;
    const size_t end = hl_experience_size(&actor->experience);
    size_t i = end;
    for (; i && end - i < FILTERED_STEPS; i--) {
        const hl_transition step = hl_experience_get(&actor->experience, i - 1);
        if (!leads_to(&step, obs, actor->table.obs_dim)) break;
        obs = step.obs;
    }
    uint8_t any[HL_MAX_CHOICES];
    memset(any, 1, sizeof any);
    hl_filter own = {.dim = model->dim, .gains = model->gains};
    hl_encode(model->variables, model->dim, obs, state);
    for (hl_filter_start(&own, state); i < end; i++) {
        const hl_transition step = hl_experience_get(&actor->experience, i);
        const int32_t choice = choice_of(&actor->table, any, step.action);
        hl_encode(model->variables, model->dim, step.next_obs, state);
        hl_dynamics_follow(model, &own, graph->actions + choice * (model->n_inputs - model->dim),
                           state);
    }
    memcpy(state, own.estimate, (size_t)model->dim * sizeof *state);
}

/* Only the policy that takes the steps that are stored can look back on them. */
static void look_ahead(const hl_actor *actor, const hl_lookahead *policy, bool looks_back,
                       const double *obs, double *q) {
    if (!policy) {
        for (int32_t a = 0; a < actor->table.n_actions; a++) q[a] = 0;
        return;
    }
    const hl_dynamics *model = policy->graph->model;
    double state[HL_MAX_STATE];
    if (looks_back && model->gains && actor->widened.obs_dim == actor->table.obs_dim)
        filter(actor, policy->graph, obs, state);
    else
        hl_encode(model->variables, model->dim, obs, state);
    hl_lookahead_q_values(policy, state, q);
}

static bool is_tried(const hl_actor *actor, int32_t choice) {
    const hl_agent *table = &actor->table;
    if (!actor->graph.stand_ins) return true;
    const double *stand_in = actor->graph.stand_ins + choice * table->action_dim;
    if (!table->grid) return *stand_in == choice;
    const double *own = table->grid + choice * table->action_dim;
    return !memcmp(stand_in, own, (size_t)table->action_dim * sizeof *own);
}

/* Writes the policy's best action that has been tried. A mask speaks of the grid alone, so it rules
 * out stand-ins, and may leave only untried actions. */
static void follow_graph(const hl_actor *actor, const hl_lookahead *policy, const double *obs,
                         const uint8_t *mask, hl_rng *rng, double *action) {
    const hl_agent *table = &actor->table;
    const int32_t n_actions = table->n_actions, dim = table->action_dim;
    double q[HL_MAX_CHOICES];
    look_ahead(actor, policy, rng != NULL, obs, q);
    if (actor->graph.stand_ins && !is_masked(table, mask)) {
        const int32_t best = hl_best_action(q, mask, n_actions, rng);
        memcpy(action, actor->graph.stand_ins + best * dim, (size_t)dim * sizeof *action);
        return;
    }
    uint8_t tried[HL_MAX_CHOICES] = {0};
    for (int32_t a = 0; a < n_actions; a++) tried[a] = mask[a] && is_tried(actor, a);
    if (count(tried, n_actions)) mask = tried;
    hl_write_action(table, hl_best_action(q, mask, n_actions, rng), action);
}

/* A network counts each part's labels from 0. */
static void finish(const hl_actor *actor, const uint8_t *mask, double *action) {
    for (int32_t i = 0; actor->networks.greedy->labels && i < actor->table.action_dim; i++)
        action[i] += actor->low[i];
    settle(actor, mask, action);
}

static void follow_network(const hl_actor *actor, const double *obs, const uint8_t *mask,
                           double *action) {
    const hl_on_networks *own = &actor->networks;
    const uint8_t *allowed = own->tried;
    uint8_t both[HL_MAX_CHOICES] = {0};
    if (actor->discrete) {
        for (int32_t a = 0; a < actor->table.n_actions; a++) both[a] = mask[a] && own->tried[a];
        allowed = count(both, actor->table.n_actions) ? both : mask;
    }
    hl_policy_act(own->greedy, obs, allowed, action);
    for (int32_t i = 0; !own->greedy->labels && i < actor->table.action_dim; i++)
        action[i] = fmin(fmax(action[i], own->least[i]), own->most[i]);
    finish(actor, mask, action);
}

static hl_status q_values(void *self, const double *obs, const uint8_t *mask, double *q) {
    const hl_actor *actor = self;
    (void)mask;
    look_ahead(actor, actor->graph.greedy, false, obs, q);
    return HL_OK;
}

static hl_status greedy(void *self, const double *obs, const uint8_t *mask, double *action) {
    const hl_actor *actor = self;
    if (actor->networks.greedy) {
        follow_network(actor, obs, mask, action);
    } else if (actor->graph.greedy || actor->discrete) {
        follow_graph(actor, actor->graph.greedy, obs, mask, NULL, action);
    } else { /* with no plan, it does as little as it can */
        for (int32_t i = 0; i < actor->table.action_dim; i++) action[i] = 0;
        settle(actor, mask, action);
    }
    return HL_OK;
}

static hl_status explore(void *self, const double *obs, const uint8_t *mask, double *action) {
    hl_actor *actor = self;
    const hl_agent *table = &actor->table;
    if (actor->networks.explorer) {
        hl_policy_explore(actor->networks.explorer, &actor->wander, &actor->rng, obs,
                          actor->discrete ? mask : NULL, action);
        finish(actor, mask, action);
    } else if (!actor->discrete && !table->grid) {
        for (int32_t i = 0; i < table->action_dim; i++) {
            const double width = actor->high[i] - actor->low[i] + actor->whole;
            action[i] = actor->low[i] + width * hl_rng_uniform(&actor->rng) - 0.5 * actor->whole;
        }
        settle(actor, mask, action);
    } else if (hl_rng_uniform(&actor->rng) < actor->graph.epsilon) {
        hl_write_action(table, hl_random_action(mask, table->n_actions, &actor->rng), action);
    } else {
        follow_graph(actor, actor->graph.explorer, obs, mask, &actor->rng, action);
    }
    return HL_OK;
}

/* Widens an observation with the latest stored steps, as far back as they lead up to it. */
static const double *widen(const hl_actor *actor, const double *obs, double *wide) {
    const int32_t size = actor->table.obs_dim, count = actor->widened.obs_dim - size;
    if (!count) return obs;
    double rows[HL_DEPTH][HL_WIDEST + HL_MAX_ACTION];
    const double *past[HL_DEPTH];
    int32_t known = 0;
    for (size_t i = hl_experience_size(&actor->experience); i && known < HL_DEPTH; known++) {
        const hl_transition step = hl_experience_get(&actor->experience, --i);
        if (!leads_to(&step, known ? rows[known - 1] : obs, size)) break;
        memcpy(rows[known], step.obs, (size_t)size * sizeof *obs);
        memcpy(rows[known] + size, step.action, (size_t)actor->table.action_dim * sizeof *obs);
        past[known] = rows[known];
    }
    hl_recall(actor->memory, count, size, past, known, obs, wide);
    return wide;
}

static hl_status act(void *self, const double *obs, const uint8_t *mask, double *action) {
    double wide[HL_WIDEST];
    return explore(self, widen(self, obs, wide), mask, action);
}

static hl_status act_greedily(void *self, const double *obs, const uint8_t *mask, double *action) {
    double wide[HL_WIDEST];
    return greedy(self, widen(self, obs, wide), mask, action);
}

static hl_status observe(void *self, const hl_transition *transition) {
    hl_actor *actor = self;
    return hl_experience_add(&actor->experience, transition);
}

void hl_actor_start(hl_actor *actor, uint32_t seed) {
    hl_agent *table = &actor->table;
    table->self = actor;
    actor->widened = *table;
    actor->widened.q_values = q_values;
    actor->widened.greedy = greedy;
    table->act = act;
    table->greedy = act_greedily;
    table->observe = observe;
    table->steps_per_poll = 16;
    actor->experience.obs_dim = table->obs_dim;
    actor->experience.action_dim = table->action_dim;
    hl_rng_seed(&actor->rng, seed);
}
