/* The learned model of holler.Agent: a smooth trend, walls that stop it, a correction from the
 * most similar instances, and the chance that the episode ends.
 *
 * Its inputs are a state (the columns that matter, each scaled so that the data span [-1, 1]) and
 * the features of an action. Its outputs are the next state, the reward for going on, and the bonus
 * that an ending pays beyond that. The fit is in Python, which owns the arrays. */
#ifndef HL_DYNAMICS_H
#define HL_DYNAMICS_H

#include <math.h>
#include <stddef.h>

#include "filter.h"
#include "index/kdtree.h"

#ifndef HL_EXPORTED
enum { HL_MAX_STATE = 64, HL_MAX_INPUTS = 96, HL_MAX_TERMS = 16384, HL_MAX_SIMILAR = 24 };
typedef double hl_stored; /* a number of a point or an instance */
_Static_assert((int)HL_MAX_STATE <= (int)HL_MAX_FILTERED, "the filter must hold a state");
#endif

/* One state variable: (x - centre) / scale. x is a column of the observation, less the column
 * `base` if that is another one; or, for an angle, cos(frequency * column + phase). */
typedef struct {
    int32_t column, base;
    double frequency, phase, centre, scale;
} hl_variable;

/* One term of a sum: an earlier term times max(slope * input + offset, floor). Term 0 is 1. */
typedef struct {
    int32_t parent, input;
    double slope, offset, floor;
    int64_t output;
    double coefficient;
} hl_term;

typedef struct {
    double least, most; /* bounds on the trend: a variable's change, a reward or a bonus */
    int64_t similar;    /* how many instances correct it */
    double doubt;       /* the weight of no correction, beside each instance's 1 / distance2 */
} hl_output;

/* One effect of a wall: if side * variable would pass 1, output becomes keep * output + offset. */
typedef struct {
    int32_t variable, output;
    double side, keep, offset;
} hl_contact;

typedef struct {
    int32_t dim, n_inputs, n_terms, n_kinks, n_contacts, n_impact_terms, key_dim, similar,
        n_ending_terms;
    const hl_variable *variables; /* [dim] */
    const hl_term *terms;
    const double
        *kinks; /* [n_kinks][n_inputs + 2]: the reward adds weight * |slopes . x + offset| */
    const hl_output *outputs; /* [dim + 2] */
    const hl_contact *contacts;
    const hl_term *impact_terms; /* what walls add to the reward, from the inputs and their push */
    const double *metric;        /* [key_dim][n_inputs], from inputs to the points of `instances` */
    const hl_kdtree *instances;
    const hl_stored *residuals;  /* [instances][dim + 2], what trend and walls left unexplained */
    const hl_term *ending_terms; /* the log-odds of an ending, from the next state and the action */
    const hl_kdtree *endings;    /* those inputs, at each ending that was seen */
    const double *bonuses;       /* [endings], where the arrival decides the bonus, or else 0 */
    double best_reward;          /* of those seen, which no forecast exceeds */
    const double *gains;         /* [dim], of the filter for noisy sensors, or NULL */
} hl_dynamics;

/* What the model expects of one step, besides the next state. */
typedef struct {
    double reward, ending; /* ending is the chance of termination */
} hl_forecast;

/* Writes matrix * vector, for a matrix of `rows` by `columns`. */
static inline void hl_multiply(const double *matrix, const double *vector, int32_t rows,
                               int32_t columns, double *out) {
    for (int32_t i = 0; i < rows; i++) {
        double sum = 0;
        for (int32_t j = 0; j < columns; j++) sum += matrix[i * columns + j] * vector[j];
        out[i] = sum;
    }
}

/* How far a state may lie from the middle of the data, so that no power of it overflows. */
static const double FARTHEST = 3;

/* Log-odds beyond this count as certainty. */
static const double SURE = 7;

/* NaN becomes `least`. */
static inline double clamp(double x, double least, double most) {
    return x > least ? (x < most ? x : most) : least;
}

/* Turns an observation into a state of `dim` variables. */
static inline void hl_encode(const hl_variable *variables, int32_t dim, const double *obs,
                             double *state) {
    for (int32_t i = 0; i < dim; i++) {
        const hl_variable *v = &variables[i];
        const double reading = obs[v->column] - (v->base == v->column ? 0 : obs[v->base]);
        const double x = v->frequency ? cos(v->frequency * reading + v->phase) : reading;
        state[i] = clamp((x - v->centre) / v->scale, -FARTHEST, FARTHEST);
    }
}

static inline void add_terms(const hl_term *terms, int32_t count, const double *inputs,
                             double *sums) {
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

static inline void follow_trend(const hl_dynamics *model, const double *inputs, double *outputs) {
    double sums[HL_MAX_STATE + 2];
    for (int32_t o = 0; o < model->dim + 2; o++) sums[o] = 0;
    add_terms(model->terms, model->n_terms, inputs, sums);
    for (int32_t k = 0; k < model->n_kinks; k++) {
        const double *kink = model->kinks + k * (model->n_inputs + 2);
        double along;
        hl_multiply(kink + 1, inputs, 1, model->n_inputs, &along);
        sums[model->dim] += kink[0] * fabs(along + kink[model->n_inputs + 1]);
    }
    for (int32_t o = 0; o < model->dim + 2; o++) {
        const double change = clamp(sums[o], model->outputs[o].least, model->outputs[o].most);
        outputs[o] = o < model->dim ? inputs[o] + change : change;
    }
    outputs[model->dim] = sums[model->dim]; /* a wall may take back what lies past its bounds */
}

/* A wall's effect on its own variable comes last among its contacts. How far the walls push each
 * variable is written after the inputs. */
static inline void stop_at_walls(const hl_dynamics *model, double *inputs, double *outputs) {
    double *pushes = inputs + model->n_inputs;
    for (int32_t i = 0; i < model->dim; i++) pushes[i] = outputs[i];
    for (int32_t c = 0; c < model->n_contacts; c++) {
        const hl_contact *contact = &model->contacts[c];
        if (contact->side * outputs[contact->variable] > 1)
            outputs[contact->output] = contact->keep * outputs[contact->output] + contact->offset;
    }
    int hit = 0;
    for (int32_t i = 0; i < model->dim; i++) hit |= (pushes[i] = outputs[i] - pushes[i]) != 0;
    if (hit) add_terms(model->impact_terms, model->n_impact_terms, inputs, outputs + model->dim);
}

static inline void consult_instances(const hl_dynamics *model, const double *inputs,
                                     double *outputs) {
    double key[HL_MAX_INPUTS], weights[HL_MAX_SIMILAR];
    hl_neighbour found[HL_MAX_SIMILAR];
    hl_multiply(model->metric, inputs, model->key_dim, model->n_inputs, key);
    const int32_t count = hl_kdtree_nearest(model->instances, key, model->similar, INFINITY, found);
    for (int32_t n = 0; n < count; n++) weights[n] = 1 / (found[n].distance2 + 1e-12);

    for (int32_t o = 0; o < model->dim + 2; o++) {
        double sum = 0, total = model->outputs[o].doubt;
        for (int32_t n = 0; n < count && n < model->outputs[o].similar; n++) {
            sum += weights[n] * model->residuals[(size_t)found[n].index * (model->dim + 2) + o];
            total += weights[n];
        }
        if (total > 0) outputs[o] += sum / total;
    }
}

static inline hl_forecast foresee_ending(const hl_dynamics *model, const double *inputs,
                                         double reward, double bonus) {
    double log_odds = 0;
    add_terms(model->ending_terms, model->n_ending_terms, inputs, &log_odds);
    hl_neighbour like;
    if (!(log_odds > -SURE) || !hl_kdtree_nearest(model->endings, inputs, 1, INFINITY, &like))
        return (hl_forecast){reward, 0};
    /* A few endings fit many boundaries, so believe ours only near those that were seen. */
    log_odds = fmin(log_odds, 2 * SURE - 64 * like.distance2 / model->dim);
    const double chance = log_odds > SURE ? 1 : 1 / (1 + exp(-log_odds));
    reward += chance * (bonus + model->bonuses[like.index]);
    return (hl_forecast){fmin(reward, model->best_reward), chance};
}

/* Moves `state` on by one step of the action that has these features. */
static inline hl_forecast hl_dynamics_step(const hl_dynamics *model, double *state,
                                           const double *features) {
    const int32_t dim = model->dim;
    double inputs[HL_MAX_INPUTS + HL_MAX_STATE], outputs[HL_MAX_STATE + 2];
    for (int32_t i = 0; i < model->n_inputs; i++)
        inputs[i] = i < dim ? state[i] : features[i - dim];

    follow_trend(model, inputs, outputs);
    if (model->n_contacts) stop_at_walls(model, inputs, outputs);
    const hl_output *reward = &model->outputs[dim];
    outputs[dim] = clamp(outputs[dim], reward->least, reward->most);
    if (model->similar) consult_instances(model, inputs, outputs);

    for (int32_t i = 0; i < dim; i++) inputs[i] = state[i] = clamp(outputs[i], -FARTHEST, FARTHEST);
    const double usual = clamp(outputs[dim], reward->least, reward->most);
    return foresee_ending(model, inputs, usual, outputs[dim + 1]);
}

#ifndef HL_EXPORTED
/* Moves a filter on by one step, and takes in the state that the sensors then read. */
static inline void hl_dynamics_follow(const hl_dynamics *model, hl_filter *filter,
                                      const double *features, const double *reading) {
    hl_dynamics_step(model, filter->estimate, features);
    for (int32_t i = 0; i < model->dim; i++) filter->surprise[i] = reading[i] - filter->estimate[i];
    hl_filter_correct(filter, reading);
}
#endif

#endif
