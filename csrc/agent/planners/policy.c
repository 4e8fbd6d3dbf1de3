#include "policy.h"

#include <math.h>
#include <stddef.h>

#include "choices.h"

#define TRUST 0.2f       /* how far a round may change the chance of a choice */
#define PERSISTENCE 0.7f /* the correlation of exploration's noise from one draw to the next */
/* A pull on outputs beyond where they change the action, from which no gradient leads back. */
#define PULL 0.02f
#define SURE 4.0f /* logits beyond this are pulled */

static float beyond(float x, float limit) { return x - hl_clip(x, -limit, limit); }

static void look(const hl_policy *policy, const double *obs, float *outputs) {
    float state[HL_MAX_VARIABLES];
    for (int32_t i = 0; i < policy->network.inputs; i++) {
        const double scaled = (obs[i] - policy->centre[i]) * policy->gain[i];
        state[i] = (float)fmin(fmax(scaled, policy->low[i]), policy->high[i]);
    }
    hl_network_forward(&policy->network, 1, state, 0, outputs);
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

/* The slope of the clipped objective in the log chance of a choice. */
static float push(float log_chance, const float *old_and_advantage) {
    const float ratio = expf(hl_clip(log_chance - old_and_advantage[0], -20, 1));
    const float advantage = old_and_advantage[1];
    return (advantage > 0 ? ratio > 1 + TRUST : ratio < 1 - TRUST) ? 0 : ratio * advantage;
}

static void amounts_loss(const hl_policy *policy, const float *outputs, const float *targets,
                         float *slopes) {
    const int32_t n = policy->parts;
    float z[HL_MAX_FEATURES], narrowness[HL_MAX_FEATURES], log_chance = 0;
    for (int32_t i = 0; i < n; i++) {
        const float width = log_spread(outputs[n + i]);
        narrowness[i] = expf(-width);
        z[i] = (targets[i] - outputs[i]) * narrowness[i];
        log_chance -= z[i] * z[i] / 2 + width;
    }
    const float weight = push(log_chance, targets + n);
    for (int32_t i = 0; i < n; i++) {
        const float soft = 1 + fabsf(outputs[n + i]);
        slopes[i] = PULL * beyond(outputs[i], 1) - weight * z[i] * narrowness[i];
        slopes[n + i] = PULL * beyond(outputs[n + i], SURE) -
                        (weight * (z[i] * z[i] - 1) + policy->entropy) * SWING / (soft * soft);
    }
}

static void labels_loss(const hl_policy *policy, const float *outputs, const float *targets,
                        float *slopes) {
    float logs[HL_MAX_FEATURES], chances[HL_MAX_FEATURES], log_chance = 0;
    for (int32_t i = 0, at = 0; i < policy->parts; at += policy->labels[i++]) {
        softmax(policy->labels[i], outputs + at, logs + at, chances + at);
        log_chance += logs[at + (int32_t)targets[i]];
    }
    const float weight = push(log_chance, targets + policy->parts);
    for (int32_t i = 0, at = 0; i < policy->parts; at += policy->labels[i++]) {
        const int32_t end = at + policy->labels[i];
        float entropy = 0;
        for (int32_t a = at; a < end; a++) entropy -= chances[a] * logs[a];
        for (int32_t a = at; a < end; a++)
            slopes[a] = chances[a] * (weight + policy->entropy * (logs[a] + entropy)) +
                        PULL / 10 * beyond(outputs[a], SURE);
        slopes[at + (int32_t)targets[i]] -= weight;
    }
}

void hl_policy_loss(const void *settings, const float *outputs, const float *targets,
                    float *slopes) {
    const hl_policy *policy = settings;
    (policy->labels ? labels_loss : amounts_loss)(policy, outputs, targets, slopes);
}
