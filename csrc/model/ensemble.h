/* What happens next, by any one of several networks. It knows nothing of what is wanted.
 *
 * A state is scaled. An outcome is a row of the next state, the action's features, and the change
 * in units of the usual one: what endings and rewards are read from. */
#ifndef HL_ENSEMBLE_H
#define HL_ENSEMBLE_H

#include "network.h"

enum { HL_MAX_VARIABLES = 64, HL_MAX_FEATURES = 64, HL_MAX_MEMBERS = 8 };
enum { HL_MAX_STEP_INPUTS = HL_MAX_VARIABLES + HL_MAX_FEATURES };
enum { HL_MAX_OUTCOME = HL_MAX_STEP_INPUTS + HL_MAX_VARIABLES };

/* A network gives a mean for each target, and then the log of a spread for each. For a flag, which
 * is 0 or 1, the log odds take the place of the mean. */
typedef struct {
    int32_t count;
    const float *is_flag;
} hl_targets;

/* The negative log-likelihood, whose settings are an hl_targets. A Gaussian's is weighted by its
 * own spread (Seitzer et al., 2022), so that hard rows are not written off as noise. */
extern const hl_loss hl_likelihood_loss[HL_ISA_COUNT];

/* One factor, max(slope * input + offset, floor), of a term of a trend. The last factor of a term
 * names the output that gains the product times the coefficient. The others name -1. */
typedef struct {
    int32_t input, output;
    float slope, offset, floor, coefficient;
} hl_factor;

typedef struct {
    int32_t dim, features, n_members, n_factors;
    hl_network members[HL_MAX_MEMBERS];
    const hl_network *ending; /* the log odds, given an outcome; NULL if none was ever seen */
    const hl_factor *factors; /* the trend, already multiplied by its share */
    /* Each has one number for each variable. */
    const float *is_flag;      /* whether it is only ever -1 or 1 */
    const float *unit;         /* the usual change */
    const float *share;        /* of the networks in the mean */
    const float *noise;        /* a factor on their spread */
    const float *low, *high;   /* what a state is clipped to */
    const float *least, *most; /* what a change is clipped to */
    const float *turn; /* if not 0, high - low: it is an angle, and wraps from one to the other */
} hl_ensemble;

/* The trend's part of each variable's change, for a block of states and features. */
void hl_ensemble_trend(const hl_ensemble *model, const hl_column *inputs, hl_column *trend);

/* Steps a block by one member, writing its outcomes and adding to `excess` how far they were
 * clipped. There is a standard normal draw for each variable; zeros give the likeliest outcome. */
void hl_ensemble_step(const hl_ensemble *model, int32_t member, const hl_column *inputs,
                      const hl_column *trend, const hl_column *draws, hl_column *outcomes,
                      hl_column *excess);

/* The same for every member, by rows: inputs[rows][dim + features], draws[rows][dim] or NULL, and
 * outcomes[rows][2 * dim + features], which are `apart` from one member to the next. */
void hl_ensemble_outcomes(const hl_ensemble *model, int64_t rows, const float *inputs,
                          const float *draws, float *outcomes, int64_t apart);

#endif
