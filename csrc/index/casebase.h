/* A case base: states with values, found exactly or by Manhattan distance.
 *
 * Cases are numbered in order of insertion, and ties between neighbours go to the lower number.
 * An empty base is all zeros but for `states.dim`. */
#ifndef HL_CASEBASE_H
#define HL_CASEBASE_H

#include <stdbool.h>

#include "kdtree.h"
#include "keys.h"

typedef struct {
    hl_keys states;
    HL_ARRAY(double) values;

    /* Indexes for nearest cases, which catch up with the states when a search needs them. */
    hl_kdtree *tree;          /* in few dimensions */
    hl_neighbours candidates; /* the tree's answers */
    HL_ARRAY(uint8_t) bytes;  /* in many: the states, then the query, while all fit in bytes */
    bool wide;                /* some state does not */
} hl_casebase;

typedef struct {
    double distance;
    int32_t index;
} hl_match;

/* Releases the memory. */
void hl_casebase_free(hl_casebase *base);

/* Adds a case, or keeps the higher value if the state has one, and writes the case's number. */
hl_status hl_casebase_retain(hl_casebase *base, const double *state, double value, int32_t *index);

/* Writes the min(k, size) nearest cases, nearest first. If `since` is not 0, `matches` holds the
 * answer from when the base had that many cases, which spares looking at those again. */
hl_status hl_casebase_nearest(hl_casebase *base, const double *query, int32_t k, int32_t since,
                              hl_match *matches);

#endif
