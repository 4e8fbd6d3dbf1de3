/* A policy that is a table, with a row for each observation. */
#ifndef HL_TABLE_H
#define HL_TABLE_H

#include <math.h>
#include <stdint.h>

/* The row of an observation whose parts have so many `labels` from `first` up, or -1. */
static int32_t hl_row(const double *first, const int32_t *labels, const double *seen) {
    int32_t row = 0;
    for (int i = 0; i < HL_OBSERVATIONS; i++) {
        const double label = seen[i] - first[i];
        if (label < 0 || label >= labels[i] || label != floor(label)) return -1;
        row = row * labels[i] + (int32_t)label;
    }
    return row;
}

#endif
