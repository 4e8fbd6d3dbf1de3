#include "policy.h"

#include <math.h>
#include <stddef.h>

#define PERSISTENCE 0.7f /* the correlation of exploration's noise from one draw to the next */

static int32_t best_label(int32_t n, const float *scores, const uint8_t *mask) {
    int32_t best = -1;
    for (int32_t a = 0; a < n; a++)
        if ((!mask || mask[a]) && (best < 0 || scores[a] > scores[best])) best = a;
    return best;
}

static void look(const hl_policy *policy, const double *obs, float *outputs) {
    float state[HL_MAX_VARIABLES];
    for (int32_t i = 0; i < policy->network.inputs; i++) {
        double scaled = (obs[i] - policy->centre[i]) * policy->gain[i];
        if (policy->turn[i]) scaled = remainder(scaled, policy->turn[i]);
        state[i] = (float)fmin(fmax(scaled, policy->low[i]), policy->high[i]);
    }
    hl_network_row(&policy->network, state, outputs);
}

static void write_action(const hl_policy *policy, const float *outputs, const uint8_t *mask,
                         double *action) {
    for (int32_t i = 0, at = 0; i < policy->parts; i++) {
        if (policy->labels) {
            action[i] = best_label(policy->labels[i], outputs + at, mask ? mask + at : NULL);
            at += policy->labels[i];
        } else {
            action[i] = policy->middle[i] + policy->reach[i] * hl_clip(outputs[i], -1, 1);
        }
    }
}

void hl_policy_act(const hl_policy *policy, const double *obs, const uint8_t *mask,
                   double *action) {
    float outputs[HL_MAX_WIDTH];
    look(policy, obs, outputs);
    write_action(policy, outputs, mask, action);
}

void hl_policy_explore(const hl_policy *policy, hl_wander *wander, hl_rng *rng, const double *obs,
                       const uint8_t *mask, double *action) {
    float outputs[HL_MAX_WIDTH], *noise = wander->noise;
    look(policy, obs, outputs);
    const float trust = 1 - wander->spread * wander->spread;
    const bool draw = wander->age == 0;
    wander->age = (wander->age + 1) % wander->hold;
    for (int32_t i = 0, at = 0; i < policy->parts; i++) {
        if (policy->labels) { /* the largest of logits plus Gumbel noise is a draw of the softmax */
            const bool random = draw && hl_rng_uniform(rng) >= trust;
            for (const int32_t end = at + policy->labels[i]; at < end; at++) {
                if (draw) noise[at] = (float)-log(1e-12 - log(hl_rng_uniform(rng) + 1e-300));
                if (random) noise[at] *= 100;
                outputs[at] += noise[at];
            }
        } else {
            const float kept = PERSISTENCE * trust; /* wild pushes that last topple things */
            if (draw) noise[i] = kept * noise[i] + sqrtf(1 - kept * kept) * hl_rng_bell(rng);
            outputs[i] = trust * hl_clip(outputs[i], -1, 1) + wander->spread * noise[i];
        }
    }
    write_action(policy, outputs, mask, action);
}
