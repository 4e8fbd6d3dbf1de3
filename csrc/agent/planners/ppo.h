/* PPO's clipped loss (Schulman et al., 2017). */
#ifndef HL_PPO_H
#define HL_PPO_H

#include "policy.h"

/* Its settings are the policy, and its targets a row of choices, as in hl_rollouts, with the
 * advantage in the spare place. */
extern const hl_loss hl_policy_loss[HL_ISA_COUNT];

#endif
