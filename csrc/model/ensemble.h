/* What happens next, by any one of several networks. It knows nothing of what is wanted.
 *
 * A state is scaled. An outcome is a row of the next state, the action's features, and the change
 * in units of the usual one: what endings and rewards are read from. */
#ifndef HL_ENSEMBLE_H
#define HL_ENSEMBLE_H

#include <stdbool.h>

#include "network.h"

enum { HL_MAX_VARIABLES = 64, HL_MAX_FEATURES = 64, HL_MAX_MEMBERS = 8 };

/* A network gives a mean for each target, and then the log of a spread for each. For a flag, which
 * is 0 or 1, the log odds take the place of the mean. */
typedef struct {
    int32_t count;
    const float *is_flag;
} hl_targets;

/* The negative log-likelihood, whose settings are an hl_targets. A Gaussian's is weighted by its
 * own spread (Seitzer et al., 2022), so that hard rows are not written off as noise. */
void hl_likelihood_loss(const void *settings, const float *outputs, const float *targets,
                        float *slopes);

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
} hl_ensemble;

/* Steps up to HL_BLOCK rows of inputs[rows][dim + features] by one member, writing their outcomes
 * and adding to `excess` how far they were clipped. draws[rows][dim] are standard normal. With
 * none, it gives the likeliest outcome. */
void hl_ensemble_step(const hl_ensemble *model, int32_t member, int32_t rows, const float *inputs,
                      const float *draws, float *outcomes, float *excess);

/* For a whole block that was just stepped, writes how far another member's changes differ from
 * those in `outcomes`: the root of the mean square, in usual changes. */
void hl_ensemble_doubt(const hl_ensemble *model, int32_t member, const float *inputs,
                       const float *draws, const float *outcomes, float *doubt);

#endif
