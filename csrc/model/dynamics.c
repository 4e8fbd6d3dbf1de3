#include "dynamics.h"

#include <math.h>

/* How far a state may lie from the middle of the data, so that no power of it overflows. */
static const double FARTHEST = 3;

/* Log-odds beyond this count as certainty. */
static const double SURE = 7;

/* NaN becomes `least`. */
static double clamp(double x, double least, double most) {
    return x > least ? (x < most ? x : most) : least;
}

void hl_encode(const hl_variable *variables, int32_t dim, const double *obs, double *state) {
    for (int32_t i = 0; i < dim; i++) {
        const hl_variable *v = &variables[i];
        const double reading = obs[v->column] - (v->base == v->column ? 0 : obs[v->base]);
        const double x = v->frequency ? cos(v->frequency * reading + v->phase) : reading;
        state[i] = clamp((x - v->centre) / v->scale, -FARTHEST, FARTHEST);
    }
}

static void add_terms(const hl_term *terms, int32_t count, const double *inputs, double *sums) {
    double values[HL_MAX_TERMS];
    values[0] = 1;
    for (int32_t t = 1; t < count;) {
        /* The terms of an output come together, so their sum can stay in a register. */
        const int64_t output = terms[t].output;
        double sum = 0;
        for (; t < count && terms[t].output == output; t++) {
            const hl_term *term = &terms[t];
            const double factor = term->slope * inputs[term->input] + term->offset;
            values[t] = values[term->parent] * (factor > term->floor ? factor : term->floor);
            sum += term->coefficient * values[t];
        }
        sums[output] += sum;
    }
}

static void follow_trend(const hl_dynamics *model, const double *inputs, double *outputs) {
    double sums[HL_MAX_STATE + 1];
    for (int32_t o = 0; o <= model->dim; o++) sums[o] = 0;
    add_terms(model->terms, model->n_terms, inputs, sums);
    for (int32_t o = 0; o <= model->dim; o++) {
        const double change = clamp(sums[o], model->outputs[o].least, model->outputs[o].most);
        outputs[o] = o < model->dim ? inputs[o] + change : change;
    }
}

/* A wall's effect on its own variable comes last among its contacts. */
static void stop_at_walls(const hl_dynamics *model, double *outputs) {
    for (int32_t c = 0; c < model->n_contacts; c++) {
        const hl_contact *contact = &model->contacts[c];
        if (contact->side * outputs[contact->variable] > 1)
            outputs[contact->output] = contact->keep * outputs[contact->output] + contact->offset;
    }
}

static void consult_instances(const hl_dynamics *model, const double *inputs, double *outputs) {
    double key[HL_MAX_INPUTS], weights[HL_MAX_SIMILAR];
    hl_neighbour found[HL_MAX_SIMILAR];
    hl_multiply(model->metric, inputs, model->key_dim, model->n_inputs, key);
    const int32_t count = hl_kdtree_nearest(model->instances, key, model->similar, INFINITY, found);
    for (int32_t n = 0; n < count; n++) weights[n] = 1 / (found[n].distance2 + 1e-12);

    for (int32_t o = 0; o <= model->dim; o++) {
        double sum = 0, total = model->outputs[o].doubt;
        for (int32_t n = 0; n < count && n < model->outputs[o].similar; n++) {
            sum += weights[n] * model->residuals[(size_t)found[n].index * (model->dim + 1) + o];
            total += weights[n];
        }
        if (total > 0) outputs[o] += sum / total;
    }
}

static hl_forecast foresee_ending(const hl_dynamics *model, const double *inputs, double reward) {
    double log_odds = 0;
    add_terms(model->ending_terms, model->n_ending_terms, inputs, &log_odds);
    hl_neighbour like;
    if (!(log_odds > -SURE) || !hl_kdtree_nearest(model->endings, inputs, 1, INFINITY, &like))
        return (hl_forecast){reward, 0};
    /* A few endings fit many boundaries, so believe ours only near those that were seen. */
    log_odds = fmin(log_odds, 2 * SURE - 64 * like.distance2 / model->dim);
    const double chance = log_odds > SURE ? 1 : 1 / (1 + exp(-log_odds));
    reward += chance * model->bonuses[like.index];
    return (hl_forecast){fmin(reward, model->best_reward), chance};
}

hl_forecast hl_dynamics_step(const hl_dynamics *model, double *state, const double *features) {
    const int32_t dim = model->dim;
    double inputs[HL_MAX_INPUTS], outputs[HL_MAX_STATE + 1];
    for (int32_t i = 0; i < model->n_inputs; i++)
        inputs[i] = i < dim ? state[i] : features[i - dim];

    follow_trend(model, inputs, outputs);
    stop_at_walls(model, outputs);
    if (model->similar) consult_instances(model, inputs, outputs);

    for (int32_t i = 0; i < dim; i++) inputs[i] = state[i] = clamp(outputs[i], -FARTHEST, FARTHEST);
    const hl_output *reward = &model->outputs[dim];
    return foresee_ending(model, inputs, clamp(outputs[dim], reward->least, reward->most));
}
