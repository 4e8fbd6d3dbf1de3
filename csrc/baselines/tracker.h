/* The filter with a linear model, whose rows follow its gains in memory: what each coordinate adds
 * to the prediction, and then what each action adds. */
#ifndef HL_TRACKER_H
#define HL_TRACKER_H

#include "filter.h"
#include "index/projection.h"

_Static_assert((int)HL_MAX_DIM <= (int)HL_MAX_FILTERED, "the filter must hold a point");

/* Follows an action to the next reading. */
static inline void hl_track(hl_filter *filter, int32_t action, const double *reading) {
    const int32_t dim = filter->dim;
    const double *model = filter->gains + dim, *push = model + (dim + action) * dim;
    for (int32_t i = 0; i < dim; i++) {
        filter->surprise[i] = reading[i] - push[i];
        for (int32_t j = 0; j < dim; j++)
            filter->surprise[i] -= model[j * dim + i] * filter->estimate[j];
    }
    hl_filter_correct(filter, reading);
    for (int32_t i = 0; i < dim; i++) filter->estimate[i] = hl_within_reach(filter->estimate[i]);
}

#endif
