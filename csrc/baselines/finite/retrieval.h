/* The value that CAPI's cases give a state. */
#ifndef HL_RETRIEVAL_H
#define HL_RETRIEVAL_H

#include "memory.h"

/* Retrieves cases for a state and reuses them: the paper's V-hat. */
hl_status hl_capi_estimate(hl_capi *capi, int32_t state, bool learning, double *value);

/* Points at the min(reach, cases) cases that Manhattan or landmark retrieval finds for a state.
 * With landmarks, a distance is the estimated cost of getting there. */
hl_status hl_capi_neighbours(hl_capi *capi, int32_t state, const hl_match **matches,
                             int32_t *count);

#endif
