#include "ensemble.h"

#include <math.h>
#include <string.h>

#define LEAST_SPREAD 0.003f /* of the usual change; less lets easy rows drown the others */
#define WILD 6.0f           /* errors of more spreads than this pull no harder */

HL_KERNEL float spread_of(float output) {
    return LEAST_SPREAD + hl_exp(output < 1.5f ? output : 1.5f);
}

HL_KERNEL void likelihood_loss(HL_LOSS_PARAMETERS) {
    const hl_targets *kinds = settings;
    const ptrdiff_t n = kinds->count;
    for (ptrdiff_t i = 0; i < n; i++) {
        const float *mean = outputs[i].at, *width = outputs[n + i].at, *target = targets[i].at;
        if (kinds->is_flag[i]) {
            HL_EACH_ROW (r) {
                slopes[i].at[r] = 4 * (hl_chance(mean[r]) - target[r]);
                slopes[n + i].at[r] = 0;
            }
            continue;
        }
        HL_EACH_ROW (r) {
            const float spread = spread_of(width[r]);
            const float z = hl_clip((mean[r] - target[r]) / spread, -WILD, WILD);
            const float widen = (spread - LEAST_SPREAD) * (z * z - 1);
            slopes[i].at[r] = z;
            slopes[n + i].at[r] = (width[r] > 1.5f) & (widen > 0) ? 0 : -widen;
        }
    }
}
HL_LOSS(likelihood_loss)

HL_KERNEL void sum_terms(const hl_ensemble *model, const hl_column *inputs, hl_column *trend) {
    hl_column term;
    HL_EACH_ROW (r) term.at[r] = 1;
    for (ptrdiff_t i = 0; i < model->n_factors; i++) {
        const hl_factor f = model->factors[i];
        HL_EACH_ROW (r) {
            const float value = f.slope * inputs[f.input].at[r] + f.offset;
            term.at[r] *= value > f.floor ? value : f.floor;
        }
        if (f.output < 0) continue;
        HL_EACH_ROW (r) {
            trend[f.output].at[r] += f.coefficient * term.at[r];
            term.at[r] = 1;
        }
    }
}
#define TREND_PARAMETERS const hl_ensemble *model, const hl_column *inputs, hl_column *trend
HL_COMPILE(sum_terms, (TREND_PARAMETERS), (model, inputs, trend))

void hl_ensemble_trend(TREND_PARAMETERS) {
    static void (*const versions[])(TREND_PARAMETERS) = HL_VERSIONS(sum_terms);
    memset(trend, 0, model->dim * sizeof *trend);
    versions[model->members->kernels->isa](model, inputs, trend);
}

#define STEP_PARAMETERS                                                                            \
    const hl_ensemble *model, int32_t member, const hl_column *inputs, const hl_column *trend,     \
        const hl_column *draws, hl_column *outcomes, hl_column *excess

HL_KERNEL void step(STEP_PARAMETERS) {
    const ptrdiff_t d = model->dim, n = d + model->features;
    hl_column outputs[2 * HL_MAX_VARIABLES];
    hl_network_block(&model->members[member], inputs, outputs);
    memcpy(outcomes + d, inputs + d, model->features * sizeof *inputs);
    for (ptrdiff_t i = 0; i < d; i++) {
        const float *state = inputs[i].at, *draw = draws[i].at;
        float *next = outcomes[i].at, *change = outcomes[n + i].at, *mean = outputs[i].at;
        const float share = model->share[i], noise = model->noise[i], unit = model->unit[i];
        const float least = model->least[i], most = model->most[i];
        const float low = model->low[i], high = model->high[i], turn = model->turn[i];
        HL_EACH_ROW (r) mean[r] = share * mean[r] + trend[i].at[r];
        if (model->is_flag[i]) {
            HL_EACH_ROW (r) {
                next[r] =
                    mean[r] > 1.7f * draw[r] ? 1 : -1; /* 1.7 normal draws are near logistic */
                change[r] = (next[r] - state[r]) / unit;
            }
            continue;
        }
        HL_EACH_ROW (r) {
            const float spread = noise * spread_of(outputs[d + i].at[r]);
            const float wanted = hl_clip(mean[r] + spread * draw[r], least, most);
            const float moved = state[r] + unit * wanted;
            const float free = moved + (moved > high ? -turn : moved < low ? turn : 0);
            next[r] = hl_clip(free, low, high);
            /* Or else a reward for moving would be paid for ever at the edge of the range. */
            change[r] = hl_clip(wanted + (next[r] - free) * (1 / unit), least, most);
            excess->at[r] += fabsf(free - next[r]);
        }
    }
}
HL_COMPILE(step, (STEP_PARAMETERS), (model, member, inputs, trend, draws, outcomes, excess))

void hl_ensemble_step(STEP_PARAMETERS) {
    static void (*const versions[])(STEP_PARAMETERS) = HL_VERSIONS(step);
    versions[model->members->kernels->isa](model, member, inputs, trend, draws, outcomes, excess);
}

void hl_ensemble_outcomes(const hl_ensemble *model, int64_t rows, const float *inputs,
                          const float *draws, float *outcomes, int64_t apart) {
    const hl_kernels *run = model->members->kernels;
    const ptrdiff_t d = model->dim, n = d + model->features;
    hl_column x[HL_MAX_STEP_INPUTS], y[HL_MAX_OUTCOME], excess = {{0}};
    hl_column trend[HL_MAX_VARIABLES], z[HL_MAX_VARIABLES];
    memset(z, 0, d * sizeof *z);
    for (int64_t i = 0; i < rows; i += HL_BLOCK) {
        const ptrdiff_t count = rows - i < HL_BLOCK ? rows - i : HL_BLOCK;
        hl_to_columns(run, count, n, inputs + i * n, NULL, x);
        if (draws) hl_to_columns(run, count, d, draws + i * d, NULL, z);
        hl_ensemble_trend(model, x, trend);
        for (int32_t member = 0; member < model->n_members; member++) {
            hl_ensemble_step(model, member, x, trend, z, y, &excess);
            hl_to_rows(run, count, n + d, y, outcomes + member * apart + i * (n + d));
        }
    }
}
