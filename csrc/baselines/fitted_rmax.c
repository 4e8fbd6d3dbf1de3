#include "fitted_rmax.h"

#include <math.h>

#include "isa.h"

enum { MODELLED_PER_STEP = 256 };

/* A point's reach2 is guessed as this times the last one's. A search that falls short must be made
 * again, and a wider one takes longer. */
#define WIDER 1.25

static hl_status add_node(hl_rmax *agent, const double *point, const hl_simplex *simplex,
                          int32_t corner, int32_t *node) {
    const int32_t count = hl_lattice_size(&agent->lattice);
    if (count >= agent->settings.max_nodes) return HL_OK;
    HL_TRY(hl_sweeper_reserve(&agent->sweeper, count + 1));
    HL_TRY(hl_reserve(&agent->freshness, (size_t)(count + 1) * agent->settings.n_actions));
    HL_TRY(hl_reserve(&agent->successors, count + 1));
    HL_TRY(hl_reserve(&agent->places, count + 1));
    HL_TRY(hl_lattice_add(&agent->lattice, point, simplex, corner));
    hl_sweeper_add(&agent->sweeper);
    hl_push(&agent->places, -1);
    for (int32_t a = 0; a < agent->settings.n_actions; a++)
        hl_push(&agent->freshness, (hl_freshness){.reach2 = INFINITY});
    *node = count;
    return HL_OK;
}

/* Finds the node at a corner, making it if there is room, and gives -1 if there is not. */
static inline hl_status node_at(hl_rmax *agent, const double *point, const hl_simplex *simplex,
                                int32_t corner, int32_t *node) {
    *node = hl_keymap_find(&agent->lattice.numbers, simplex->keys[corner]);
    return *node >= 0 ? HL_OK : add_node(agent, point, simplex, corner, node);
}

hl_status hl_rmax_add_node(hl_rmax *agent, const double *point) {
    hl_simplex simplex;
    int32_t node;
    hl_lattice_locate(&agent->lattice, point, &simplex);
    return node_at(agent, point, &simplex, 0, &node);
}

/* Takes in a point where the agent has been. */
static hl_status surround(hl_rmax *agent, const double *point) {
    for (int32_t axis = 0; axis < agent->lattice.dim; axis++) {
        agent->low[axis] = fmin(agent->low[axis], point[axis]);
        agent->high[axis] = fmax(agent->high[axis], point[axis]);
    }
    hl_simplex simplex;
    hl_lattice_locate(&agent->lattice, point, &simplex);
    for (int32_t corner = 0, node; corner <= agent->lattice.dim; corner++)
        if (simplex.weights[corner] > 0) HL_TRY(node_at(agent, point, &simplex, corner, &node));
    return HL_OK;
}

/* Moves a point as an instance moved. */
static void displace(const hl_rmax *agent, const hl_instances *instances, int32_t index,
                     const double *from, double *to) {
    const double *move = instances->moves.at + (size_t)index * agent->lattice.dim;
    for (int32_t axis = 0; axis < agent->lattice.dim; axis++) {
        const double moved = from[axis] + move[axis];
        const double below = moved < agent->high[axis] ? moved : agent->high[axis];
        to[axis] = below > agent->low[axis] ? below : agent->low[axis];
    }
}

/* Shares a probability among the nodes around a point. Where the lattice is full, the share of a
 * missing node stays at `home`. */
static hl_status spread(hl_rmax *agent, const double *point, double probability, int32_t home) {
    hl_simplex simplex;
    hl_lattice_locate(&agent->lattice, point, &simplex);
    for (int32_t corner = 0, node; corner <= agent->lattice.dim; corner++) {
        if (simplex.weights[corner] == 0) continue;
        HL_TRY(node_at(agent, point, &simplex, corner, &node));
        if (node < 0) node = home;
        if (agent->places.at[node] < 0) {
            agent->places.at[node] = (int32_t)agent->successors.size;
            hl_push(&agent->successors, (hl_successor){.state = node});
            HL_PREFETCH(&agent->sweeper.states.at[node]);
        }
        agent->successors.at[agent->places.at[node]].probability +=
            probability * simplex.weights[corner];
    }
    return HL_OK;
}

hl_status hl_rmax_model_choice(hl_rmax *agent, int32_t node, int32_t action) {
    const int32_t dim = agent->lattice.dim;
    const hl_instances *instances = &agent->instances[action];
    hl_neighbourhood *near = &agent->near;
    double from[HL_MAX_DIM], to[HL_MAX_DIM], reward = 0;
    memcpy(from, hl_kdtree_points(agent->lattice.nodes) + (size_t)node * dim, dim * sizeof *from);
    hl_freshness *freshness = &agent->freshness.at[node * agent->settings.n_actions + action];
    HL_PREFETCH(&agent->sweeper.choices.at[node * agent->settings.n_actions + action]);
    hl_instances_near(instances, &agent->kernel, from, freshness->reach2, near);
    *freshness = (hl_freshness){
        .lightest = (float)near->lightest,
        .reach2 = (float)near->reach2,
        .slack = (float)(near->total <= 1 ? 0.999999 - near->total
                                          : agent->settings.staleness * near->total),
        .samples = (int32_t)hl_experience_size(&agent->experience),
    };
    if (near->total <= 1) {
        hl_sweeper_forget(&agent->sweeper, node, action);
        return HL_OK;
    }

    while (agent->successors.size)
        agent->places.at[agent->successors.at[--agent->successors.size].state] = -1;
    for (int32_t i = 0; i < near->count; i++) {
        const hl_payoff payoff = instances->payoffs.at[near->members[i].index];
        const double probability = near->weights[i] / near->total;
        reward += probability * payoff.reward;
        if (payoff.terminal) continue;
        displace(agent, instances, near->members[i].index, from, to);
        HL_TRY(spread(agent, to, probability, node));
    }
    return hl_sweeper_model(&agent->sweeper, node, action, reward, agent->successors.at,
                            agent->successors.size);
}

hl_status hl_rmax_model(hl_rmax *agent, int32_t count) {
    for (; agent->modelled < count && agent->modelled < hl_lattice_size(&agent->lattice);
         agent->modelled++)
        for (int32_t a = 0; a < agent->settings.n_actions; a++)
            HL_TRY(hl_rmax_model_choice(agent, agent->modelled, a));
    return HL_OK;
}

/* Tells the nodes near `start` of a new instance, and models its action anew at those that have now
 * missed too much. */
static hl_status remodel(hl_rmax *agent, const double *start, int32_t action) {
    hl_neighbours *nodes = &agent->nodes_near;
    nodes->size = 0;
    HL_TRY(hl_kdtree_within(agent->lattice.nodes, start, agent->kernel.radius2, nodes));
    const int32_t n_actions = agent->settings.n_actions;
    hl_freshness *choices = agent->freshness.at + action;
    for (size_t i = 0; i < nodes->size; i++) HL_PREFETCH(&choices[nodes->at[i].index * n_actions]);
    size_t count = 0;
    for (size_t i = 0; i < nodes->size; i++) {
        const hl_neighbour node = nodes->at[i];
        hl_freshness *choice = &choices[node.index * n_actions];
        if (node.distance2 > choice->reach2 || node.index >= agent->modelled) continue;
        const double weight = exp(-node.distance2 / agent->kernel.breadth2);
        if (weight < choice->lightest) continue;
        choice->slack -= (float)weight;
        if (choice->slack < 0) nodes->at[count++] = node;
    }
    /* The tree's order would not survive a reload. */
    hl_sort_by_index(nodes->at, count);
    for (size_t i = 0; i < count; i++)
        HL_TRY(hl_rmax_model_choice(agent, nodes->at[i].index, action));
    return HL_OK;
}

/* Takes the bounds on values, and the scale of the tolerance, from the rewards seen. */
static void note_reward(hl_rmax *agent, double reward, bool terminal) {
    const hl_rmax_settings *settings = &agent->settings;
    hl_rewards_seen *seen = &agent->rewards;
    double *highest = terminal ? &seen->highest_last : &seen->highest;
    *highest = fmax(*highest, reward);
    seen->lowest = fmin(seen->lowest, reward);
    seen->total_size += fabs(reward);

    double v_max = fmax(seen->highest, 0) * settings->horizon + fmax(seen->highest_last, 0);
    /* Where steps are free, only a prize for the unknown makes the agent look for it. */
    if (v_max == 0 && seen->highest == 0) v_max = seen->lowest < 0 ? -seen->lowest : 1;
    if (!isnan(settings->v_max)) v_max = settings->v_max;
    hl_sweeper_bound(&agent->sweeper, fmin(seen->lowest * settings->horizon, v_max), v_max);

    const double size = seen->total_size / (double)hl_experience_size(&agent->experience);
    agent->sweeper.tolerance = settings->tolerance * fmax(size, fabs(v_max) / settings->horizon);
}

/* Whether the filter has an estimate for an observation, since the last transition led there. */
static bool tracking(const hl_rmax *agent, const double *obs) {
    const size_t count = hl_experience_size(&agent->experience);
    if (!agent->filter.gains || !count) return false;
    const hl_transition last = hl_experience_get(&agent->experience, count - 1);
    return !last.terminated && !last.truncated &&
           hl_same_obs(&agent->projection, obs, last.next_obs);
}

/* Where the agent believes that it is. */
static void locate(const hl_rmax *agent, const double *obs, double *point) {
    if (tracking(agent, obs))
        memcpy(point, agent->filter.estimate, agent->lattice.dim * sizeof *point);
    else
        hl_project(&agent->projection, obs, point);
}

hl_status hl_rmax_remember(hl_rmax *agent, const hl_transition *t) {
    const int32_t action = (int32_t)*t->action, dim = agent->lattice.dim;
    double start[HL_MAX_DIM], end[HL_MAX_DIM];
    locate(agent, t->obs, start);
    hl_project(&agent->projection, t->next_obs, end);
    if (agent->filter.gains) {
        if (!tracking(agent, t->obs)) hl_filter_start(&agent->filter, start);
        hl_track(&agent->filter, action, end);
        memcpy(end, agent->filter.estimate, dim * sizeof *end);
    }
    HL_TRY(surround(agent, start));
    if (!t->terminated) HL_TRY(surround(agent, end));
    HL_TRY(hl_instances_reserve(&agent->instances[action], dim));
    HL_TRY(hl_experience_add(&agent->experience, t));
    hl_instances_add(&agent->instances[action], dim, start, end,
                     (hl_payoff){t->reward, t->terminated});
    note_reward(agent, t->reward, t->terminated);
    return agent->modelled ? remodel(agent, start, action) : HL_OK;
}

static hl_status observe(void *self, const hl_transition *transition) {
    hl_rmax *agent = self;
    HL_TRY(hl_rmax_remember(agent, transition));
    HL_TRY(hl_rmax_model(agent, agent->modelled + MODELLED_PER_STEP));
    hl_sweeper_run(&agent->sweeper, agent->settings.planning_steps);
    return HL_OK;
}

/* Interpolates between those of a simplex's nodes that exist, and says whether all do. */
static bool interpolate(const hl_rmax *agent, const hl_simplex *simplex, double *value) {
    double sum = 0, total = 0;
    int32_t found = 0;
    for (int32_t corner = 0; corner <= agent->lattice.dim; corner++) {
        const int32_t node = hl_keymap_find(&agent->lattice.numbers, simplex->keys[corner]);
        if (node < 0) continue;
        sum += simplex->weights[corner] * agent->sweeper.values.at[node];
        total += simplex->weights[corner];
        found++;
    }
    *value = total > 0 ? sum / total : agent->sweeper.v_max;
    return found > agent->lattice.dim;
}

/* Values are linear within a simplex, so successors that share one are worth what their mean is.
 * They do so more often as data crowd, which offsets the cost of fuller neighbourhoods. */
static bool pooled_q_value(const hl_rmax *agent, const hl_instances *instances, const double *point,
                           double *q) {
    const int32_t dim = agent->lattice.dim;
    hl_average average;
    if (!hl_instances_average(instances, dim, &agent->near, &average)) return false;
    double next[HL_MAX_DIM], future;
    for (int32_t axis = 0; axis < dim; axis++) {
        next[axis] = point[axis] + average.move[axis];
        const double room = fmin(next[axis] - agent->low[axis], agent->high[axis] - next[axis]);
        if (room < average.reach[axis]) return false;
    }
    hl_simplex simplex;
    hl_lattice_locate(&agent->lattice, next, &simplex);
    if (!hl_simplex_holds(&simplex, dim, average.reach)) return false;
    if (!interpolate(agent, &simplex, &future)) return false;
    *q = average.reward + agent->settings.gamma * future;
    return true;
}

static double value_at(const hl_rmax *agent, const double *point) {
    hl_simplex simplex;
    double value;
    hl_lattice_locate(&agent->lattice, point, &simplex);
    interpolate(agent, &simplex, &value);
    return value;
}

/* Evaluates the kernel model at the point itself, and only its successors on the lattice. */
static double q_value(hl_rmax *agent, const double *point, int32_t action) {
    hl_instances *instances = &agent->instances[action];
    hl_neighbourhood *near = &agent->near;
    hl_instances_near(instances, &agent->kernel, point, WIDER * instances->reach2, near);
    instances->reach2 = near->reach2;
    if (near->total <= 1) return agent->sweeper.v_max;
    double pooled, sum = 0, next[HL_MAX_DIM];
    if (pooled_q_value(agent, instances, point, &pooled)) return pooled;
    for (int32_t i = 0; i < near->count; i++) {
        const hl_payoff payoff = instances->payoffs.at[near->members[i].index];
        displace(agent, instances, near->members[i].index, point, next);
        const double future = payoff.terminal ? 0 : agent->settings.gamma * value_at(agent, next);
        sum += near->weights[i] * (payoff.reward + future);
    }
    return sum / near->total;
}

static hl_status q_values(void *self, const double *obs, const uint8_t *mask, double *q) {
    (void)mask;
    hl_rmax *agent = self;
    double point[HL_MAX_DIM];
    hl_project(&agent->projection, obs, point);
    for (int32_t a = 0; a < agent->settings.n_actions; a++) q[a] = q_value(agent, point, a);
    return HL_OK;
}

static hl_status act(void *self, const double *obs, const uint8_t *mask, double *action) {
    hl_rmax *agent = self;
    double point[HL_MAX_DIM];
    locate(agent, obs, point);
    for (int32_t a = 0; a < agent->settings.n_actions; a++) agent->q[a] = q_value(agent, point, a);
    *action = hl_best_action(agent->q, mask, agent->settings.n_actions, &agent->rng);
    return HL_OK;
}

hl_status hl_rmax_init(hl_rmax *agent, const hl_rmax_settings *settings,
                       const hl_projection *projection, hl_agent *table) {
    agent->settings = *settings;
    agent->projection = *projection;
    agent->kernel = hl_kernel_make(settings->breadth, settings->min_fraction);
    agent->filter.dim = projection->dim;
    agent->experience = (hl_experience){.obs_dim = projection->obs_dim, .action_dim = 1};
    agent->rewards = (hl_rewards_seen){.highest = -INFINITY};
    agent->sweeper.n_actions = settings->n_actions;
    agent->sweeper.gamma = settings->gamma;
    agent->sweeper.v_max = isnan(settings->v_max) ? 0 : settings->v_max;
    *table = (hl_agent){
        .self = agent,
        .obs_dim = projection->obs_dim,
        .action_dim = 1,
        .n_actions = settings->n_actions,
        .steps_per_poll = 1,
        .act = act,
        .q_values = q_values,
        .observe = observe,
    };
    agent->q = malloc(sizeof *agent->q * settings->n_actions);
    agent->instances = calloc(settings->n_actions, sizeof *agent->instances);
    if (!agent->q || !agent->instances) return HL_NO_MEMORY;
    for (int32_t a = 0; a < settings->n_actions; a++)
        if (!(agent->instances[a].starts = hl_kdtree_new(projection->dim))) return HL_NO_MEMORY;
    return hl_lattice_init(&agent->lattice, projection->dim);
}

void hl_rmax_free(hl_rmax *agent) {
    for (int32_t a = 0; agent->instances && a < agent->settings.n_actions; a++)
        hl_instances_free(&agent->instances[a]);
    hl_experience_clear(&agent->experience);
    hl_lattice_free(&agent->lattice);
    hl_sweeper_free(&agent->sweeper);
    free(agent->instances);
    free(agent->freshness.at);
    free(agent->nodes_near.at);
    free(agent->successors.at);
    free(agent->places.at);
    free(agent->q);
}
