#include "policy.h"

#include <math.h>
#include <string.h>

#define TRUST 0.2f       /* how far a round may change the chance of a choice */
#define PERSISTENCE 0.7f /* the correlation of exploration's noise from one draw to the next */
/* The log of an amount's spread stays within MID ± SWING: from 0.06 to 1. */
#define MID (-1.4f)
#define SWING 1.4f
/* A pull on outputs beyond where they change the action, from which no gradient leads back. */
#define PULL 0.02f
#define SURE 4.0f /* logits beyond this are pulled */

static float log_spread(float output) { return MID + SWING * output / (1 + fabsf(output)); }

static float beyond(float x, float limit) { return x - hl_clip(x, -limit, limit); }

/* Writes the logs of a softmax, and the softmax. */
static void softmax(int32_t n, const float *logits, float *logs, float *chances) {
    float top = logits[0], total = 0;
    for (int32_t a = 1; a < n; a++) top = logits[a] > top ? logits[a] : top;
    for (int32_t a = 0; a < n; a++) total += chances[a] = expf(logits[a] - top);
    top += logf(total);
    for (int32_t a = 0; a < n; a++) {
        logs[a] = logits[a] - top;
        chances[a] /= total;
    }
}

static int32_t best_label(int32_t n, const float *scores, const uint8_t *mask) {
    int32_t best = -1;
    for (int32_t a = 0; a < n; a++)
        if ((!mask || mask[a]) && (best < 0 || scores[a] > scores[best])) best = a;
    return best;
}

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

/* Draws a choice, or takes the best if there is no generator, and writes its features. */
static void choose(const hl_policy *policy, const float *outputs, hl_rng *rng, float *choice,
                   float *features) {
    float log_chance = 0;
    for (int32_t i = 0; i < policy->parts; i++) {
        if (policy->labels) {
            const int32_t n = policy->labels[i];
            float logs[HL_MAX_FEATURES], chances[HL_MAX_FEATURES];
            softmax(n, outputs, logs, chances);
            int32_t label = rng ? 0 : best_label(n, outputs, NULL);
            if (rng)
                for (double left = hl_rng_uniform(rng); label < n - 1; label++)
                    if ((left -= chances[label]) < 0) break;
            for (int32_t a = 0; a < n; a++) features[a] = a == label;
            choice[i] = (float)label;
            log_chance += logs[label];
            outputs += n;
            features += n;
        } else {
            const float z = rng ? hl_rng_bell(rng) : 0;
            const float width = log_spread(outputs[policy->parts + i]);
            choice[i] = outputs[i] + expf(width) * z;
            features[i] = hl_clip(choice[i], -1, 1);
            log_chance -= z * z / 2 + width;
        }
    }
    choice[policy->parts] = log_chance;
}

static void imagine_block(const hl_policy *policy, const hl_ensemble *model, hl_rng *rng,
                          hl_rollouts *out, int64_t t, int32_t first) {
    const int32_t d = model->dim, n = d + model->features, member = first / HL_BLOCK;
    const int64_t at = t * out->count + first;
    const float *states = out->states + at * d;
    int32_t *lasted = out->lasted + at;
    _Alignas(64) float outputs[HL_BLOCK * HL_MAX_WIDTH];
    float inputs[HL_BLOCK * (HL_MAX_VARIABLES + HL_MAX_FEATURES)];
    float draws[HL_BLOCK * HL_MAX_VARIABLES];

    hl_network_forward(&policy->network, HL_BLOCK, states, d, outputs);
    for (int32_t r = 0; r < HL_BLOCK; r++) {
        memcpy(inputs + r * n, states + r * d, d * sizeof(float));
        choose(policy, outputs + r * policy->network.width, out->greedy ? NULL : rng,
               out->choices + (at + r) * (policy->parts + 2), inputs + r * n + d);
        lasted[r] = out->hold;
    }
    /* A model's errors last, so its noise is held along with the action. */
    for (int32_t i = 0; i < HL_BLOCK * d; i++) draws[i] = hl_rng_bell(rng);

    for (int32_t step = 0; step < out->hold; step++) {
        float *outcomes = out->outcomes + ((t * out->hold + step) * out->count + first) * (n + d);
        hl_ensemble_step(model, member % model->n_members, HL_BLOCK, inputs, draws, outcomes,
                         out->excess + at);
        if (!step)
            hl_ensemble_doubt(model, (member + 1) % model->n_members, inputs, draws, outcomes,
                              out->doubt + at);
        for (int32_t r = 0; r < HL_BLOCK; r++)
            memcpy(inputs + r * n, outcomes + r * (n + d), d * sizeof(float));
        if (!model->ending) continue;
        hl_network_forward(model->ending, HL_BLOCK, outcomes, n + d, outputs);
        for (int32_t r = 0; r < HL_BLOCK; r++)
            if (hl_rng_uniform(rng) < hl_chance(outputs[r * model->ending->width]) &&
                step < lasted[r])
                lasted[r] = step;
    }
    for (int32_t r = 0; r < HL_BLOCK; r++) {
        const float *next = lasted[r] == out->hold
                                ? inputs + r * n
                                : out->starts + (int64_t)hl_rng_below(rng, out->n_starts) * d;
        memcpy(out->states + (at + out->count + r) * d, next, d * sizeof(float));
    }
}

void hl_imagine(const hl_policy *policy, const hl_ensemble *model, hl_rng *rng, hl_rollouts *out) {
    for (int32_t first = 0; first < out->count; first += HL_BLOCK)
        for (int32_t t = 0; t < out->length; t++) imagine_block(policy, model, rng, out, t, first);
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
