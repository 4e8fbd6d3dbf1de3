/* A Kalman filter in its steady state. Its owner predicts the next reading from the estimate, with
 * any model, and a fixed gain moves that prediction toward what the noisy sensors read. */
#ifndef HL_FILTER_H
#define HL_FILTER_H

#include <stdint.h>

enum { HL_MAX_FILTERED = 64 };

typedef struct {
    int32_t dim;
    const double *gains; /* [dim], which the caller owns */

    int32_t age; /* steps since the estimate was a bare reading */
    double estimate[HL_MAX_FILTERED];
    double surprise[HL_MAX_FILTERED]; /* the last reading less its prediction */
} hl_filter;

/* Starts afresh from a reading. */
static inline void hl_filter_start(hl_filter *filter, const double *reading) {
    for (int32_t i = 0; i < filter->dim; i++) filter->estimate[i] = reading[i];
    filter->age = 0;
}

/* Takes in the next reading, whose surprise the caller has written. */
static inline void hl_filter_correct(hl_filter *filter, const double *reading) {
    /* A young estimate rests on few readings, so it gives way to the new one more. */
    filter->age += filter->age < 1000;
    const double trust = 1 - 1.0 / ((filter->age + 1) * (filter->age + 1));
    for (int32_t i = 0; i < filter->dim; i++)
        filter->estimate[i] = reading[i] - trust * ((1 - filter->gains[i]) * filter->surprise[i]);
}

#endif
