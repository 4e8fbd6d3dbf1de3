#include "sarsa.h"

#include <math.h>

#define SMALLEST_TRACE 0.01
#define LARGEST_ERROR 1e150 /* keeps weights finite under a step size that diverges */

/* Makes room for `n_tiles` tiles, and for one more step's traces. */
static hl_status reserve(hl_sarsa *agent, size_t n_tiles) {
    const size_t n_weights = n_tiles * agent->settings.n_actions;
    const size_t n_traces = agent->traces.size + agent->settings.tilings;
    HL_TRY(hl_reserve(&agent->weights, n_weights));
    HL_TRY(hl_reserve(&agent->places, n_weights));
    HL_TRY(hl_reserve(&agent->eligible, n_traces));
    HL_TRY(hl_reserve(&agent->traces, n_traces));
    while (agent->weights.size < n_weights) {
        hl_push(&agent->weights, 0);
        hl_push(&agent->places, -1);
    }
    return HL_OK;
}

/* Sets `active` to the tiles at an observation. */
static hl_status code(hl_sarsa *agent, const double *obs) {
    const int32_t obs_dim = agent->projection.obs_dim;
    HL_TRY(reserve(agent, agent->tiles.numbers.keys.size + agent->settings.tilings));
    if (agent->coded && hl_same_obs(&agent->projection, obs, agent->coded_obs)) return HL_OK;
    double point[HL_MAX_DIM];
    hl_project(&agent->projection, obs, point);
    HL_TRY(hl_tiles_use(&agent->tiles, point, agent->active));
    memcpy(agent->coded_obs, obs, obs_dim * sizeof *obs);
    agent->coded = true;
    return HL_OK;
}

static double value(const hl_sarsa *agent, const int32_t *active, int32_t action) {
    double sum = agent->prior;
    for (int32_t t = 0; t < agent->settings.tilings; t++)
        if (active[t] >= 0)
            sum += agent->weights.at[active[t] * agent->settings.n_actions + action];
    return sum;
}

static hl_status q_values(void *self, const double *obs, const uint8_t *mask, double *q) {
    (void)mask;
    const hl_sarsa *agent = self;
    double point[HL_MAX_DIM];
    int32_t active[HL_MAX_TILINGS];
    hl_project(&agent->projection, obs, point);
    hl_tiles_find(&agent->tiles, point, active);
    for (int32_t a = 0; a < agent->settings.n_actions; a++) q[a] = value(agent, active, a);
    return HL_OK;
}

static hl_status act(void *self, const double *obs, const uint8_t *mask, double *action) {
    hl_sarsa *agent = self;
    const int32_t n_actions = agent->settings.n_actions;
    HL_TRY(code(agent, obs));
    if (hl_rng_uniform(&agent->rng) < agent->settings.epsilon) {
        *action = hl_random_action(mask, n_actions, &agent->rng);
    } else {
        for (int32_t a = 0; a < n_actions; a++) agent->q[a] = value(agent, agent->active, a);
        *action = hl_best_action(agent->q, mask, n_actions, &agent->rng);
    }
    return HL_OK;
}

/* Sets a weight's trace, in arrays that have room. */
static void mark(hl_sarsa *agent, int32_t weight, double trace) {
    if (agent->places.at[weight] < 0) {
        agent->places.at[weight] = (int32_t)agent->traces.size++;
        hl_push(&agent->eligible, weight);
    }
    agent->traces.at[agent->places.at[weight]] = trace;
}

/* Closes the open transition: moves each weight along its trace, then decays the traces. */
static void update(hl_sarsa *agent, double next_value, double decay) {
    const hl_sarsa_settings *settings = &agent->settings;
    const double error = agent->open_error + settings->gamma * next_value;
    const double step =
        fabs(error) < LARGEST_ERROR ? settings->alpha / settings->tilings * error : 0;
    double *restrict weights = agent->weights.at, *restrict traces = agent->traces.at;
    int32_t *eligible = agent->eligible.at;
    size_t count = agent->traces.size;
    for (size_t i = count; i-- > 0;) {
        weights[eligible[i]] += step * traces[i];
        traces[i] *= decay;
        if (traces[i] >= SMALLEST_TRACE) continue;
        count--;
        agent->places.at[eligible[count]] = (int32_t)i;
        agent->places.at[eligible[i]] = -1;
        eligible[i] = eligible[count], traces[i] = traces[count];
    }
    agent->traces.size = agent->eligible.size = count;
    agent->open = false;
}

/* Closes the open transition of an episode that stopped without ending. */
static void break_off(hl_sarsa *agent, const uint8_t *mask) {
    double best = -INFINITY;
    q_values(agent, agent->open_obs, mask, agent->q);
    for (int32_t a = 0; a < agent->settings.n_actions; a++)
        if ((!mask || mask[a]) && agent->q[a] > best) best = agent->q[a];
    update(agent, best, 0);
}

static hl_status observe(void *self, const hl_transition *t) {
    hl_sarsa *agent = self;
    hl_sarsa_settings *settings = &agent->settings;
    const int32_t action = (int32_t)*t->action, obs_dim = agent->projection.obs_dim;
    HL_TRY(code(agent, t->obs));
    if (agent->remembering) HL_TRY(hl_experience_add(&agent->experience, t));
    if (!agent->started)
        agent->prior = fmax(t->reward, 0) * (t->terminated ? 1 : settings->horizon);
    agent->started = true;

    if (agent->open && hl_same_obs(&agent->projection, t->obs, agent->open_obs))
        update(agent, value(agent, agent->active, action), settings->gamma * settings->lambda);
    else if (agent->open)
        break_off(agent, NULL);

    for (int32_t i = 0; i < settings->tilings; i++)
        mark(agent, agent->active[i] * settings->n_actions + action, 1);
    agent->open = true;
    agent->open_error = t->reward - value(agent, agent->active, action);
    memcpy(agent->open_obs, t->next_obs, obs_dim * sizeof *t->next_obs);

    if (t->terminated)
        update(agent, 0, 0);
    else if (t->truncated)
        break_off(agent, t->next_mask);
    if (!agent->open) settings->epsilon *= settings->epsilon_decay;
    return HL_OK;
}

hl_status hl_sarsa_init(hl_sarsa *agent, const hl_sarsa_settings *settings,
                        const hl_projection *projection, hl_agent *table) {
    agent->settings = *settings;
    agent->projection = *projection;
    agent->experience = (hl_experience){.obs_dim = projection->obs_dim, .action_dim = 1};
    *table = (hl_agent){
        .self = agent,
        .obs_dim = projection->obs_dim,
        .action_dim = 1,
        .n_actions = settings->n_actions,
        .steps_per_poll = 128,
        .act = act,
        .q_values = q_values,
        .observe = observe,
    };
    agent->q = malloc(sizeof *agent->q * settings->n_actions);
    if (!agent->q) return HL_NO_MEMORY;
    return hl_tiles_init(&agent->tiles, projection->dim, settings->tilings, settings->max_tiles);
}

void hl_sarsa_free(hl_sarsa *agent) {
    hl_tiles_free(&agent->tiles);
    hl_experience_clear(&agent->experience);
    free(agent->weights.at);
    free(agent->places.at);
    free(agent->eligible.at);
    free(agent->traces.at);
    free(agent->q);
}

hl_status hl_sarsa_restore(hl_sarsa *agent, size_t n_tiles, const uint64_t *keys,
                           const double *weights, size_t n_eligible, const int32_t *eligible,
                           const double *traces) {
    const size_t n_weights = n_tiles * agent->settings.n_actions;
    if (n_tiles > (size_t)agent->settings.max_tiles) return HL_DAMAGED;
    HL_TRY(hl_keymap_reserve(&agent->tiles.numbers, n_tiles));
    HL_TRY(reserve(agent, n_tiles));
    for (size_t i = 0; i < n_tiles; i++) {
        if (hl_keymap_find(&agent->tiles.numbers, keys[i]) >= 0) return HL_DAMAGED;
        hl_keymap_add(&agent->tiles.numbers, keys[i]);
    }
    for (size_t i = 0; i < n_weights; i++) agent->weights.at[i] = weights[i];
    for (size_t i = 0; i < n_eligible; i++) {
        if (eligible[i] < 0 || (size_t)eligible[i] >= n_weights) return HL_DAMAGED;
        HL_TRY(reserve(agent, n_tiles));
        mark(agent, eligible[i], traces[i]);
    }
    return HL_OK;
}
