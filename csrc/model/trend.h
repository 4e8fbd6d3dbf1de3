/* Forward selection of a sparse sum of products, by orthogonal least squares (FROLS).
 *
 * The products are numbered: 1 itself, each input, the square of each variable, then those chosen.
 * A candidate is any product but the first times an input, or 1 or an input times a hinge. */
#ifndef HL_TREND_H
#define HL_TREND_H

#include <stdint.h>

#include "status.h"

typedef struct {
    int32_t rows, variables, inputs, hinges;
    const double *factors; /* [inputs + hinges][rows], the variables first */
    int32_t extra;         /* the most terms to choose, besides 1 and the inputs */
    double ridge;          /* on their coefficients */
    double precision;      /* the share of the values' spread that is no error worth a term */
    double evidence;       /* the gain in 2 * log-likelihood that a term must bring */
    double hinge_credit;   /* the share of its gain with which a hinge competes */

    /* The rest have one row for each sum. */
    const double *values, *weights; /* [rows] */
    double *errors;                 /* [rows] */
    int32_t *chosen;                /* [extra][2], a product and a factor; -1 past the last */
    double *coefficients;           /* [1 + inputs + extra], which must start as zeros */
} hl_selection;

/* Fits `count` sums. The number of threads changes no bit of them. */
hl_status hl_select_terms(const hl_selection *selection, int32_t count, int32_t threads);

#endif
