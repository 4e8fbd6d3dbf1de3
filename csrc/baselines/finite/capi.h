/* Case-based approximate policy iteration (Zang and Isbell), with three ways to retrieve cases.
 *
 * capi.c acts, revises and retains. It calls retrieval.c, which retrieves and reuses, and
 * expedition.c, which seeks out what has not been tried. */
#ifndef HL_CAPI_H
#define HL_CAPI_H

#include "retrieval.h"

/* Sets up an agent that is all zeros but for its settings, mdp, poll, rng and lowest_reward. */
hl_status hl_capi_start(hl_capi *capi, hl_agent *table);

/* Releases the memory, but not the MDP's. */
void hl_capi_free(hl_capi *capi);

/* Writes the state of an observation, or -1 if the model is learned and has not met it. */
hl_status hl_capi_find(hl_capi *capi, const double *obs, int32_t *state);

/* Stores a value for a state, in a new case or in the one that it has. */
hl_status hl_capi_store(hl_capi *capi, int32_t state, double value);

#endif
