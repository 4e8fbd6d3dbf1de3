/* How a block of a policy's outputs becomes the chances of its choices. */
#ifndef HL_CHOICES_H
#define HL_CHOICES_H

#include <math.h>

#include "model/columns.h"

/* The log of an amount's spread stays within MID ± SWING: from 0.06 to 1. */
#define MID (-1.4f)
#define SWING 1.4f

HL_KERNEL float log_spread(float output) { return MID + SWING * output / (1 + fabsf(output)); }

/* Writes the softmax of n logits, and what each must lose to become its log. */
HL_KERNEL void softmax(ptrdiff_t n, const hl_column *logits, hl_column *chances, hl_column *shift) {
    hl_column total = {{0}};
    *shift = *logits;
    for (ptrdiff_t a = 1; a < n; a++)
        HL_EACH_ROW (r)
            shift->at[r] = logits[a].at[r] > shift->at[r] ? logits[a].at[r] : shift->at[r];
    for (ptrdiff_t a = 0; a < n; a++)
        HL_EACH_ROW (r) total.at[r] += chances[a].at[r] = hl_exp(logits[a].at[r] - shift->at[r]);
    HL_EACH_ROW (r) {
        shift->at[r] += hl_log(total.at[r]);
        total.at[r] = 1 / total.at[r];
    }
    for (ptrdiff_t a = 0; a < n; a++)
        HL_EACH_ROW (r) chances[a].at[r] *= total.at[r];
}

#endif
