/* A network that chooses actions: a Gaussian over amounts in [-1, 1], or a softmax over the labels
 * of each discrete part. An action's features are those amounts, or a 1 at each chosen label. */
#ifndef HL_POLICY_H
#define HL_POLICY_H

#include "model/ensemble.h"

typedef struct {
    hl_network network;
    int32_t parts;         /* the numbers in an action */
    const int32_t *labels; /* how many each part has; NULL for amounts */
    float entropy;         /* the weight of the bonus for keeping choices open */
    /* A state is (obs - centre) * gain, less whole turns if any, clipped to [low, high]. */
    const double *centre, *gain, *turn;
    const float *low, *high;
    const double *middle, *reach; /* an amount's action is middle + reach * amount */
} hl_policy;

/* The greedy action. A mask, which may be NULL, is over the labels of all parts in turn. */
void hl_policy_act(const hl_policy *policy, const double *obs, const uint8_t *mask, double *action);

/* Exploration's memory, which starts as zeros apart from its settings. */
typedef struct {
    int32_t hold; /* steps for which a draw of noise lasts */
    float spread; /* from 0, for greedy amounts, to 1, for random actions */
    int32_t age;
    float noise[HL_MAX_FEATURES];
} hl_wander;

/* An action whose noise lasts a while, so that its effect shows and adds up. */
void hl_policy_explore(const hl_policy *policy, hl_wander *wander, hl_rng *rng, const double *obs,
                       const uint8_t *mask, double *action);

#endif
