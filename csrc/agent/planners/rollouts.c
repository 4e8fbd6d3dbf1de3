#include "rollouts.h"

#include <string.h>

#include "choices.h"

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
