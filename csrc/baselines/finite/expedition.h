/* When CAPI sets out for untried states, and by which way. */
#ifndef HL_EXPEDITION_H
#define HL_EXPEDITION_H

#include "memory.h"

/* Counts an episode that has ended, and decides whether the next is part of an expedition. */
void hl_capi_schedule(hl_capi *capi, int64_t steps);

/* Writes the first action on the way to the nearest untried state, or with compiled retrieval to an
 * untried landmark; or -1 if there is none. */
hl_status hl_capi_seek(hl_capi *capi, int32_t state, int32_t *action);

#endif
