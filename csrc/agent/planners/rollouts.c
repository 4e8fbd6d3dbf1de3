#include "rollouts.h"

#include <string.h>

#include "choices.h"
#include "parallel.h"

typedef struct {
    hl_policy policy;
    hl_ensemble model;
    hl_rollouts out;
    int32_t first;
} job;

/* A block on its way. Inputs are its states and then its actions' features. */
typedef struct {
    hl_dice dice;
    hl_column inputs[HL_MAX_STEP_INPUTS], outcomes[HL_MAX_OUTCOME];
    hl_column draws[HL_MAX_VARIABLES], trend[HL_MAX_VARIABLES];
    hl_column spare[HL_MAX_OUTCOME];
} block;

HL_KERNEL void choose_amounts(const job *j, hl_dice *dice, const hl_column *outputs,
                              hl_column *choice, hl_column *features) {
    const ptrdiff_t n = j->policy.parts;
    const float daring = !j->out.greedy;
    for (ptrdiff_t i = 0; i < n; i++)
        HL_EACH_ROW (r) {
            const float z = daring * hl_bell(hl_dice_next(dice, r));
            const float width = log_spread(outputs[n + i].at[r]);
            choice[i].at[r] = outputs[i].at[r] + hl_exp(width) * z;
            features[i].at[r] = hl_clip(choice[i].at[r], -1, 1);
            choice[n].at[r] -= z * z / 2 + width;
        }
}

HL_KERNEL void choose_labels(const job *j, hl_dice *dice, const hl_column *logits,
                             hl_column *choice, hl_column *features) {
    hl_column *log_chance = choice + j->policy.parts;
    for (ptrdiff_t i = 0; i < j->policy.parts; i++) {
        const ptrdiff_t n = j->policy.labels[i];
        hl_column shift, label = {{0}}, mark = *logits, *chances = features;
        softmax(n, logits, chances, &shift);
        if (j->out.greedy) {
            for (ptrdiff_t a = 1; a < n; a++)
                HL_EACH_ROW (r) {
                    const float logit = logits[a].at[r], top = mark.at[r];
                    label.at[r] = logit > top ? (float)a : label.at[r];
                    mark.at[r] = logit > top ? logit : top;
                }
        } else {
            HL_EACH_ROW (r) mark.at[r] = hl_dice_uniform(dice, r);
            for (ptrdiff_t a = 0; a < n - 1; a++)
                HL_EACH_ROW (r) label.at[r] += (mark.at[r] -= chances[a].at[r]) >= 0 ? 1.0f : 0.0f;
        }
        for (ptrdiff_t a = 0; a < n; a++)
            HL_EACH_ROW (r) {
                features[a].at[r] = label.at[r] == (float)a ? 1.0f : 0.0f;
                log_chance->at[r] += features[a].at[r] * (logits[a].at[r] - shift.at[r]);
            }
        choice[i] = label;
        logits += n;
        features += n;
    }
}

/* Draws choices, or takes the best if greedy, and sets their features. */
HL_KERNEL void choose(const job *j, block *b, float *choices) {
    const ptrdiff_t parts = j->policy.parts;
    hl_column *outputs = b->outcomes, *choice = b->spare, *features = b->inputs + j->model.dim;
    hl_network_block(&j->policy.network, b->inputs, outputs);
    memset(choice + parts, 0, 2 * sizeof *choice);
    if (j->policy.labels) choose_labels(j, &b->dice, outputs, choice, features);
    if (!j->policy.labels) choose_amounts(j, &b->dice, outputs, choice, features);
    hl_to_rows(j->policy.network.kernels, HL_BLOCK, parts + 2, choice, choices);
}

/* Sets another member's step against the one that the block just took. */
HL_KERNEL void measure_doubt(const hl_ensemble *model, int32_t member, block *b, float *doubt) {
    const ptrdiff_t d = model->dim, n = d + model->features;
    hl_column squares = {{0}}, excess = {{0}};
    hl_ensemble_step(model, member, b->inputs, b->trend, b->draws, b->spare, &excess);
    float moving = 1e-6f;
    for (ptrdiff_t i = 0; i < d; i++) {
        if (model->is_flag[i]) continue; /* members often flip one a step apart */
        moving += model->most[i] > 0;
        HL_EACH_ROW (r) {
            const float gap = b->spare[n + i].at[r] - b->outcomes[n + i].at[r];
            squares.at[r] += gap * gap;
        }
    }
    HL_EACH_ROW (r) doubt[r] = sqrtf(squares.at[r] / moving);
}

/* Takes decision t, and holds it. */
HL_KERNEL void decide(const job *j, int32_t index, ptrdiff_t t, block *b) {
    const hl_ensemble *model = &j->model;
    const hl_rollouts *out = &j->out;
    const ptrdiff_t d = model->dim, width = 2 * d + model->features;
    const ptrdiff_t first = (ptrdiff_t)index * HL_BLOCK, at = t * out->count + first;
    const int32_t hold = out->hold;
    int32_t *lasted = out->lasted + at;
    hl_column excess = {{0}};

    choose(j, b, out->choices + at * (j->policy.parts + 2));
    /* A model's errors last, so its noise is held along with the action. */
    for (ptrdiff_t i = 0; i < d; i++)
        HL_EACH_ROW (r) b->draws[i].at[r] = hl_bell(hl_dice_next(&b->dice, r));
    HL_EACH_ROW (r) lasted[r] = hold;

    for (int32_t step = 0; step < hold; step++) {
        hl_ensemble_trend(model, b->inputs, b->trend);
        hl_ensemble_step(model, index % model->n_members, b->inputs, b->trend, b->draws,
                         b->outcomes, &excess);
        if (!step && out->doubt)
            measure_doubt(model, (index + 1) % model->n_members, b, out->doubt + at);
        hl_to_rows(model->members->kernels, HL_BLOCK, width, b->outcomes,
                   out->outcomes + ((t * hold + step) * out->count + first) * width);
        memcpy(b->inputs, b->outcomes, d * sizeof(hl_column));
        if (!model->ending) continue;
        hl_network_block(model->ending, b->outcomes, b->spare);
        HL_EACH_ROW (r) {
            const bool ends = hl_dice_uniform(&b->dice, r) < hl_chance(b->spare->at[r]);
            const int32_t until = ends ? step : hold;
            lasted[r] = until < lasted[r] ? until : lasted[r];
        }
    }
    memcpy(out->excess + at, excess.at, sizeof excess);
}
HL_COMPILE(decide, (const job *j, int32_t index, ptrdiff_t t, block *b), (j, index, t, b))

static void imagine_block(void *context, int32_t item, int32_t worker) {
    static void (*const versions[])(const job *, int32_t, ptrdiff_t, block *) = HL_VERSIONS(decide);
    (void)worker;
    const job *j = context;
    const hl_rollouts *out = &j->out;
    const hl_kernels *run = j->policy.network.kernels;
    const int32_t index = j->first + item;
    const ptrdiff_t d = j->model.dim;
    ptrdiff_t at = (ptrdiff_t)index * HL_BLOCK;
    block b;
    hl_rng rng;
    hl_rng_seed(&rng, out->seed); /* hashed first, lest nearby seeds share blocks */
    hl_rng_seed(&rng, (uint32_t)hl_rng_next(&rng) + (uint32_t)index);
    hl_dice_seed(&b.dice, &rng);

    hl_to_columns(run, HL_BLOCK, d, out->states + at * d, NULL, b.inputs);
    for (ptrdiff_t t = 0; t < out->length; t++, at += out->count) {
        versions[run->isa](j, index, t, &b);
        for (ptrdiff_t r = 0; r < HL_BLOCK; r++) {
            const bool lost = out->doubt && out->doubt[at + r] > out->most_doubt;
            if (out->lasted[at + r] == out->hold && !lost) continue;
            const float *start = out->starts + hl_rng_below(&rng, out->n_starts) * d;
            for (ptrdiff_t i = 0; i < d; i++) b.inputs[i].at[r] = start[i];
        }
        hl_to_rows(run, HL_BLOCK, d, b.inputs, out->states + (at + out->count) * d);
    }
}

void hl_imagine(const hl_policy *policy, const hl_ensemble *model, const hl_rollouts *out,
                int32_t first, int32_t blocks, int32_t threads, hl_pairs *room) {
    job j = {*policy, *model, *out, first};
    hl_network_rough(&j.policy.network, room);
    for (int32_t i = 0; i < model->n_members; i++) hl_network_rough(&j.model.members[i], ++room);
    hl_parallel_for(blocks, threads, imagine_block, &j);
}
