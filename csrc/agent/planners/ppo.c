#include "ppo.h"

#include "choices.h"

#define TRUST 0.2f /* how far a round may change the chance of a choice */
/* A pull on outputs beyond where they change the action, from which no gradient leads back. */
#define PULL 0.02f
#define SURE 4.0f /* logits beyond this are pulled */

HL_KERNEL float beyond(float x, float limit) { return x - hl_clip(x, -limit, limit); }

/* Turns the log chance of each row's choice into the slope of the clipped objective in it. */
HL_KERNEL void push(hl_column *log_chance, const hl_column *old, const hl_column *advantage) {
    HL_EACH_ROW (r) {
        const float ratio = hl_exp(hl_clip(log_chance->at[r] - old->at[r], -20, 1));
        const float gone = advantage->at[r] > 0 ? ratio - 1 : 1 - ratio;
        log_chance->at[r] = gone > TRUST ? 0 : ratio * advantage->at[r];
    }
}

HL_KERNEL void amounts_loss(const hl_policy *policy, const hl_column *outputs,
                            const hl_column *targets, hl_column *slopes) {
    const ptrdiff_t n = policy->parts;
    const float bonus = policy->entropy;
    hl_column weight = {{0}};
    for (ptrdiff_t i = 0; i < n; i++) /* first the slopes of the log chance */
        HL_EACH_ROW (r) {
            const float width = log_spread(outputs[n + i].at[r]), narrowness = hl_exp(-width);
            const float z = (targets[i].at[r] - outputs[i].at[r]) * narrowness;
            weight.at[r] -= z * z / 2 + width;
            slopes[i].at[r] = z * narrowness;
            slopes[n + i].at[r] = z * z - 1;
        }
    push(&weight, targets + n, targets + n + 1);
    for (ptrdiff_t i = 0; i < n; i++)
        HL_EACH_ROW (r) {
            const float raw = outputs[n + i].at[r], soft = 1 + fabsf(raw);
            const float widen = weight.at[r] * slopes[n + i].at[r] + bonus;
            slopes[i].at[r] = PULL * beyond(outputs[i].at[r], 1) - weight.at[r] * slopes[i].at[r];
            slopes[n + i].at[r] = PULL * beyond(raw, SURE) - widen * SWING / (soft * soft);
        }
}

HL_KERNEL void labels_loss(const hl_policy *policy, const hl_column *outputs,
                           const hl_column *targets, hl_column *slopes) {
    const ptrdiff_t parts = policy->parts;
    const float bonus = policy->entropy;
    hl_column weight = {{0}}, *chances = slopes;
    for (ptrdiff_t i = 0, at = 0; i < parts; at += policy->labels[i++]) {
        hl_column shift;
        softmax(policy->labels[i], outputs + at, chances + at, &shift);
        for (ptrdiff_t a = 0; a < policy->labels[i]; a++)
            HL_EACH_ROW (r) {
                const float log_chance = outputs[at + a].at[r] - shift.at[r];
                weight.at[r] += targets[i].at[r] == (float)a ? log_chance : 0;
            }
    }
    push(&weight, targets + parts, targets + parts + 1);
    for (ptrdiff_t i = 0, at = 0; i < parts; at += policy->labels[i++]) {
        hl_column mean = {{0}}; /* a logit less this is its log chance plus the entropy */
        for (ptrdiff_t a = at; a < at + policy->labels[i]; a++)
            HL_EACH_ROW (r) mean.at[r] += chances[a].at[r] * outputs[a].at[r];
        for (ptrdiff_t a = 0; a < policy->labels[i]; a++)
            HL_EACH_ROW (r) {
                const float logit = outputs[at + a].at[r], pushed = weight.at[r];
                slopes[at + a].at[r] =
                    chances[at + a].at[r] * (pushed + bonus * (logit - mean.at[r])) +
                    PULL / 10 * beyond(logit, SURE) - (targets[i].at[r] == (float)a ? pushed : 0);
            }
    }
}

HL_KERNEL void policy_loss(HL_LOSS_PARAMETERS) {
    const hl_policy *policy = settings;
    if (policy->labels) labels_loss(policy, outputs, targets, slopes);
    if (!policy->labels) amounts_loss(policy, outputs, targets, slopes);
}
HL_LOSS(policy_loss)
