/* A growable store of transitions.
 *
 * A row is: obs, next_obs, action, reward, terminated, truncated. */
#ifndef HL_EXPERIENCE_H
#define HL_EXPERIENCE_H

#include "agent.h"
#include "array.h"

typedef HL_ARRAY(double) hl_doubles;

/* Set both sizes and zero the rest to make an empty one. */
typedef struct {
    int32_t obs_dim, action_dim;
    hl_doubles rows;
} hl_experience;

/* The number of doubles in a row. */
static inline size_t hl_experience_width(const hl_experience *store) {
    return 2 * (size_t)store->obs_dim + (size_t)store->action_dim + 3;
}

/* The number of transitions. */
static inline size_t hl_experience_size(const hl_experience *store) {
    return store->rows.size / hl_experience_width(store);
}

/* Transition `i`, without a mask. Its pointers last until the next addition. */
hl_transition hl_experience_get(const hl_experience *store, size_t i);

/* Copies a transition in. */
hl_status hl_experience_add(hl_experience *store, const hl_transition *transition);

/* Releases the rows and leaves the store empty. */
void hl_experience_clear(hl_experience *store);

#endif
