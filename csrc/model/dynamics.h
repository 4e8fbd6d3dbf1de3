/* The learned model of holler.Agent: a smooth trend, walls that stop it, a correction from the
 * most similar instances, and the chance that the episode ends.
 *
 * Its inputs are a state (the columns that matter, each scaled so that the data span [-1, 1]) and
 * the features of an action. Its outputs are the next state, then the reward.
 * holler/model fits all of it, and owns the arrays. */
#ifndef HL_DYNAMICS_H
#define HL_DYNAMICS_H

#include "filter.h"
#include "index/kdtree.h"

enum { HL_MAX_STATE = 64, HL_MAX_INPUTS = 96, HL_MAX_TERMS = 16384, HL_MAX_SIMILAR = 24 };
_Static_assert((int)HL_MAX_STATE <= (int)HL_MAX_FILTERED, "the filter must hold a state");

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
    double least, most; /* bounds on the trend: the change of a variable, or the reward */
    int64_t similar;    /* how many instances correct it */
    double doubt;       /* the weight of no correction, beside each instance's 1 / distance² */
} hl_output;

/* One effect of a wall: if side * variable would pass 1, output becomes keep * output + offset. */
typedef struct {
    int32_t variable, output;
    double side, keep, offset;
} hl_contact;

typedef struct {
    int32_t dim, n_inputs, n_terms, n_contacts, key_dim, similar, n_ending_terms;
    const hl_variable *variables; /* [dim] */
    const hl_term *terms;
    const hl_output *outputs; /* [dim + 1] */
    const hl_contact *contacts;
    const double *metric; /* [key_dim][n_inputs], from inputs to the points of `instances` */
    const hl_kdtree *instances;
    const double *residuals;     /* [instances][dim + 1], what trend and walls left unexplained */
    const hl_term *ending_terms; /* the log-odds of an ending, from the next state and the action */
    const hl_kdtree *endings;    /* those inputs, at each ending that was seen */
    const double *bonuses;       /* [endings], what each paid beyond the usual reward */
    double best_reward;          /* of those seen, which no forecast exceeds */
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

/* Turns an observation into a state of `dim` variables. */
void hl_encode(const hl_variable *variables, int32_t dim, const double *obs, double *state);

/* Moves `state` on by one step of the action that has these features. */
hl_forecast hl_dynamics_step(const hl_dynamics *model, double *state, const double *features);

#endif
