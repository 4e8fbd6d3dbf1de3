/* A Kalman filter in its steady state: a linear model predicts the next point, and a fixed gain
 * moves the prediction toward what the noisy sensors read. */
#ifndef HL_FILTER_H
#define HL_FILTER_H

#include "index/projection.h"

typedef struct {
    int32_t dim;
    /* Rows of `dim`, which the caller owns: the gains, what each coordinate adds to the
     * prediction, and what each action adds to it. */
    const double *rows;

    int32_t age; /* steps since the estimate was a bare reading */
    double estimate[HL_MAX_DIM];
    double surprise[HL_MAX_DIM]; /* the last reading less its prediction */
} hl_filter;

/* Starts afresh from a reading. */
static inline void hl_filter_start(hl_filter *filter, const double *reading) {
    for (int32_t i = 0; i < filter->dim; i++) filter->estimate[i] = reading[i];
    filter->age = 0;
}

/* Follows an action to the next reading. */
static inline void hl_filter_step(hl_filter *filter, int32_t action, const double *reading) {
    const int32_t dim = filter->dim;
    const double *gains = filter->rows, *model = gains + dim;
    const double *push = model + (dim + action) * dim;
    for (int32_t i = 0; i < dim; i++) {
        filter->surprise[i] = reading[i] - push[i];
        for (int32_t j = 0; j < dim; j++)
            filter->surprise[i] -= model[j * dim + i] * filter->estimate[j];
    }
    /* A young estimate rests on few readings, so it gives way to the new one more. */
    filter->age += filter->age < 1000;
    const double trust = 1 - 1.0 / ((filter->age + 1) * (filter->age + 1));
    for (int32_t i = 0; i < dim; i++) {
        const double noise = (1 - gains[i]) * filter->surprise[i];
        filter->estimate[i] = hl_within_reach(reading[i] - trust * noise);
    }
}

#endif
