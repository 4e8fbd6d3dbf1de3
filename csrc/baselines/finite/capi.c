/* CAPI's policy, and its revise and retain steps. */
#include "capi.h"

#include <float.h>
#include <math.h>

#include "expedition.h"

enum { WORK_PER_POLL = 1 << 18 };

/* The learning rate halves over this many revisions of a case, and goes on falling as 1/n. */
#define REVISIONS_TO_HALVE 100.0

/* Values this close, relative to their size, differ only by rounding. */
#define ROUNDING 1e-12

typedef enum { PREDICTING, ACTING, REVISING } purpose;

static bool exceeds(double a, double b) { return a > b && a - b >= ROUNDING * fabs(b); }

static void count(int32_t *counter) { *counter += *counter < INT32_MAX; }

static void note_reward(hl_capi *capi, double reward) {
    if (reward >= capi->lowest_reward) return;
    capi->lowest_reward = reward;
    capi->value_version++;
}

static hl_status survey_queue(hl_capi *capi) {
    hl_mdp *mdp = capi->mdp;
    hl_search *search = &capi->search;
    for (size_t i = 0; i < search->order.size; i++) {
        const int32_t state = search->order.at[i];
        HL_TRY(hl_mdp_ask(mdp, state));
        HL_TRY(hl_capi_cover(capi));
        HL_TRY(hl_reserve(&search->order, (size_t)mdp->states.size));
        for (int32_t a = 0; a < mdp->n_actions; a++) {
            const hl_pair_span *span = hl_mdp_span(mdp, state, a);
            for (int32_t j = 0; j < span->count; j++) {
                const hl_outcome *outcome = &mdp->outcomes.at[span->first + j];
                note_reward(capi, outcome->reward);
                if (outcome->terminal || capi->records.at[outcome->next].consulted) continue;
                capi->records.at[outcome->next].consulted = true;
                hl_push(&search->order, outcome->next);
            }
        }
    }
    return HL_OK;
}

/* Lowers the floor to suit every reward that can follow a state, before any value rests on it. */
static hl_status survey(hl_capi *capi, int32_t state) {
    hl_search *search = &capi->search;
    HL_TRY(hl_reserve(&search->order, 1));
    search->order.size = 0;
    hl_push(&search->order, state);
    capi->records.at[state].consulted = true;
    const hl_status status = survey_queue(capi);
    for (size_t i = 0; status != HL_OK && i < search->order.size; i++)
        capi->records.at[search->order.at[i]].consulted = false;
    return status;
}

hl_status hl_capi_find(hl_capi *capi, const double *obs, int32_t *state) {
    hl_mdp *mdp = capi->mdp;
    if (mdp->asking) return HL_BAD_STATE; /* the model function has called its own agent */
    *state = hl_keys_find(&mdp->states, obs);
    if (*state < 0 && mdp->ask) HL_TRY(hl_mdp_state(mdp, obs, state));
    if (*state < 0 && !capi->settings.learns_model) return HL_BAD_STATE;
    return hl_capi_cover(capi);
}

/* Finds the state of an observation that learning has come to. */
static hl_status meet(hl_capi *capi, const double *obs, bool terminal, int32_t *state) {
    HL_TRY(hl_capi_find(capi, obs, state));
    if (*state < 0) {
        HL_TRY(hl_mdp_state(capi->mdp, obs, state));
        HL_TRY(hl_capi_cover(capi));
    }
    const bool unsurveyed = capi->settings.surveys && !capi->records.at[*state].consulted;
    return unsurveyed && !terminal ? survey(capi, *state) : HL_OK;
}

/* Writes each action's expected reward plus discounted value, or -inf if it has no outcomes. */
static hl_status look_ahead(hl_capi *capi, int32_t state, purpose why, double *q) {
    const hl_mdp *mdp = capi->mdp;
    HL_TRY(hl_mdp_ask(capi->mdp, state));
    HL_TRY(hl_capi_cover(capi));
    capi->records.at[state].consulted |= why != PREDICTING;
    for (int32_t a = 0; a < mdp->n_actions; a++) {
        const hl_pair_span span = *hl_mdp_span(mdp, state, a);
        q[a] = span.count ? 0 : -INFINITY;
        for (int32_t i = 0; i < span.count; i++) {
            const hl_outcome outcome = mdp->outcomes.at[span.first + i];
            double future = outcome.terminal ? 0 : hl_capi_stored(capi, outcome.next);
            if (!outcome.terminal && (why != REVISING || capi->settings.backs_up_guesses))
                HL_TRY(hl_capi_estimate(capi, outcome.next, why != PREDICTING, &future));
            q[a] += outcome.probability * (outcome.reward + capi->settings.gamma * future);
            if (++capi->work > WORK_PER_POLL) {
                capi->work = 0;
                HL_TRY(capi->poll());
            }
        }
    }
    return HL_OK;
}

static hl_status q_values(void *self, const double *obs, const uint8_t *mask, double *q) {
    (void)mask;
    hl_capi *capi = self;
    int32_t state;
    HL_TRY(hl_capi_find(capi, obs, &state));
    if (state >= 0) HL_TRY(look_ahead(capi, state, PREDICTING, q));
    for (int32_t a = 0; capi->settings.learns_model && a < capi->mdp->n_actions; a++)
        if (state < 0 || q[a] == -INFINITY) q[a] = hl_capi_floor(capi);
    return HL_OK;
}

/* Scores an action by how little its outcomes have been visited. */
static double novelty(const hl_capi *capi, int32_t state, int32_t action) {
    const hl_pair_span *span = hl_mdp_span(capi->mdp, state, action);
    double visits = span->count ? 0 : DBL_MAX;
    for (int32_t i = 0; i < span->count; i++) {
        const hl_outcome *outcome = &capi->mdp->outcomes.at[span->first + i];
        visits += outcome->probability * capi->records.at[outcome->next].visits;
    }
    return -visits;
}

/* Writes the least-tried action, and tells whether the learned model needs more tries of it: one,
 * or where chance has shown, the root of twice the state's. One unlucky try would bury an action.
 */
static bool needs_trying(hl_capi *capi, int32_t state, const uint8_t *mask, double *action) {
    double *fewest = capi->q.at, total = 0;
    for (int32_t a = 0; a < capi->mdp->n_actions; a++) {
        fewest[a] = -(double)hl_mdp_span(capi->mdp, state, a)->tries;
        total -= fewest[a];
    }
    const int32_t least = hl_best_action(fewest, mask, capi->mdp->n_actions, &capi->rng);
    const double tries = -fewest[least];
    *action = least;
    capi->records.at[state].tried |= tries > 0;
    return tries == 0 || (capi->records.at[state].noisy && tries * tries < 2 * total);
}

/* The paper's rule: at random with probability e^2, toward a less-visited state with e(1 - e), and
 * else greedily. Ties between greedy actions also go to the less-visited state. Trying actions for
 * a learned model comes first, and then an expedition. */
static hl_status act(void *self, const double *obs, const uint8_t *mask, double *action) {
    hl_capi *capi = self;
    const int32_t n_actions = capi->mdp->n_actions;
    const double epsilon = capi->settings.epsilon;
    double *q = capi->q.at;
    int32_t state;
    HL_TRY(meet(capi, obs, false, &state));
    capi->ventured |= !capi->records.at[state].tried;
    if (capi->settings.learns_model && needs_trying(capi, state, mask, action)) return HL_OK;
    capi->records.at[state].tried = true;
    HL_TRY(look_ahead(capi, state, ACTING, q));

    if (capi->schedule.seeking > 0) {
        int32_t onward;
        HL_TRY(hl_capi_seek(capi, state, &onward));
        if (onward >= 0 && mask[onward]) {
            capi->sought = true;
            *action = onward;
            return HL_OK;
        }
        capi->schedule.seeking = 0;
    }

    const double chance = hl_rng_uniform(&capi->rng);
    const double best = q[hl_best_action(q, mask, n_actions, NULL)];
    for (int32_t a = 0; a < n_actions; a++) {
        if (chance < epsilon * epsilon)
            q[a] = q[a] > -INFINITY; /* all that the model allows tie */
        else
            q[a] = chance < epsilon || !exceeds(best, q[a]) ? novelty(capi, state, a) : -INFINITY;
    }
    *action = hl_best_action(q, mask, n_actions, &capi->rng);
    return HL_OK;
}

hl_status hl_capi_store(hl_capi *capi, int32_t state, double value) {
    int32_t *number = &capi->records.at[state].case_number;
    if (!*number) {
        int32_t index;
        HL_TRY(hl_reserve(&capi->case_states, capi->case_states.size + 1));
        HL_TRY(
            hl_casebase_retain(&capi->cases, hl_keys_at(&capi->mdp->states, state), value, &index));
        hl_push(&capi->case_states, state);
        *number = index + 1;
    }
    capi->cases.values.at[*number - 1] = value;
    capi->value_version++;
    return HL_OK;
}

/* Backs a state up. Under a given model the higher value is kept. Under a learned one, which may
 * have been wrong, the value moves toward the new one by the learning rate. */
static hl_status revise(hl_capi *capi, int32_t state, bool may_add) {
    if (!may_add && !capi->records.at[state].case_number) return HL_OK;
    HL_TRY(look_ahead(capi, state, REVISING, capi->q.at));
    double value = -INFINITY;
    for (int32_t a = 0; a < capi->mdp->n_actions; a++) value = fmax(value, capi->q.at[a]);

    hl_record *record = &capi->records.at[state];
    const double old = hl_capi_stored(capi, state);
    if (!capi->settings.learns_model || !record->case_number)
        return exceeds(value, old) ? hl_capi_store(capi, state, value) : HL_OK;
    const double rate = capi->settings.learning_rate / (1 + record->revisions / REVISIONS_TO_HALVE);
    count(&record->revisions);
    if (value == old || value == -INFINITY) return HL_OK;
    return hl_capi_store(capi, state, old + rate * (value - old));
}

/* Backs up an episode from its last state to its first, and forgets it.
 *
 * The paper learns only from episodes that terminate, and so nothing in a task that never does.
 * We also learn from an expedition and, with a discount, from a time-out that earned something or
 * met nothing new. Others would only make the states already seen look better than the floor, and
 * hold the agent there. */
static hl_status retain(hl_capi *capi, bool terminated) {
    const hl_capi_settings *settings = &capi->settings;
    const bool may_add = terminated || settings->online || capi->sought ||
                         (settings->gamma < 1 && (capi->earned || !capi->explored));
    hl_status status = HL_OK;
    hl_capi_schedule(capi, (int64_t)--capi->episode.size);
    while ((may_add || settings->learns_model) && status == HL_OK && capi->episode.size > 0)
        status = revise(capi, capi->episode.at[--capi->episode.size], may_add);
    capi->episode.size = 0;
    capi->earned = capi->explored = capi->ventured = capi->sought = false;
    return status;
}

static void visit(hl_capi *capi, int32_t state) {
    capi->explored |= capi->records.at[state].visits == 0;
    count(&capi->records.at[state].visits);
    hl_push(&capi->episode, state);
}

static hl_status learn_model(hl_capi *capi, int32_t state, int32_t next, const hl_transition *t) {
    bool changed;
    const int32_t action = (int32_t)*t->action;
    const hl_outcome seen = {next, t->terminated, 1, t->reward};
    HL_TRY(hl_mdp_count(capi->mdp, state, action, seen, &changed));
    note_reward(capi, t->reward);
    if (changed) {
        capi->records.at[state].noisy |= hl_mdp_span(capi->mdp, state, action)->tries > 1;
        capi->reached.size = 0;
        capi->model_version++;
        capi->value_version++;
    }
    return HL_OK;
}

static hl_status observe(void *self, const hl_transition *t) {
    hl_capi *capi = self;
    int32_t state, next;
    HL_TRY(meet(capi, t->obs, false, &state));
    HL_TRY(meet(capi, t->next_obs, t->terminated, &next));
    if (capi->episode.size > 0 && capi->episode.at[capi->episode.size - 1] != state)
        HL_TRY(retain(capi, false)); /* the last episode broke off */

    HL_TRY(hl_reserve(&capi->episode, capi->episode.size + 2));
    if (capi->settings.learns_model) HL_TRY(learn_model(capi, state, next, t));
    if (capi->episode.size == 0) visit(capi, state);
    visit(capi, next);
    capi->earned |= t->reward > 0;

    if (t->terminated || t->truncated || capi->episode.size > (size_t)capi->settings.step_limit)
        return retain(capi, t->terminated);
    return capi->settings.online ? revise(capi, state, true) : HL_OK;
}

hl_status hl_capi_start(hl_capi *capi, hl_agent *table) {
    const hl_mdp *mdp = capi->mdp;
    capi->cases.states.dim = mdp->states.dim;
    capi->value_version = capi->model_version = 1;
    capi->schedule.backoff = 1;
    HL_TRY(hl_pad(&capi->q, (size_t)mdp->n_actions));
    HL_TRY(hl_pad(&capi->discounts, (size_t)capi->settings.reach + 1));
    for (size_t depth = 0; depth < capi->discounts.size; depth++)
        capi->discounts.at[depth] =
            depth ? capi->discounts.at[depth - 1] * capi->settings.gamma : 1;
    *table = (hl_agent){
        .self = capi,
        .obs_dim = mdp->states.dim,
        .action_dim = 1,
        .n_actions = mdp->n_actions,
        .steps_per_poll = 1024,
        .act = act,
        .q_values = q_values,
        .observe = observe,
    };
    return hl_capi_cover(capi);
}

void hl_capi_free(hl_capi *capi) {
    hl_casebase_free(&capi->cases);
    hl_search_free(&capi->search);
    hl_kdtree_free(capi->tree);
    void *arrays[] = {capi->case_states.at, capi->records.at, capi->episode.at,
                      capi->memos.at,       capi->reached.at, capi->matches.at,
                      capi->discounts.at,   capi->q.at,       capi->neighbours.at};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
}
